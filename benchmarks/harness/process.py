"""The runner's handle on one peer's process (POSIX)."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


class PeerProcess:
    """Runs only while it serves a request, so its spinning threads cannot disturb another peer."""

    def __init__(self, peer: str, workloads: Path, scratch: Path, timeout: float, verbose: bool) -> None:
        self.command = [sys.executable, "-B", "-P", "-m", "harness.worker", peer, str(workloads)]
        self.env = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "TMPDIR": str(scratch),  # compilers' temporary files go when the run ends
        }
        self.timeout = timeout
        self.stderr = None if verbose else subprocess.DEVNULL
        self.child: subprocess.Popen[str] | None = None

    def start(self) -> dict[str, Any]:
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(
            self.command, env=self.env, stdin=pipe, stdout=pipe, stderr=self.stderr, text=True, process_group=0
        )
        return self.request("load")

    def request(self, method: str, **arguments: object) -> dict[str, Any]:
        """Call a method of the worker. After a crash or time-out, the next request restarts it."""
        if self.child is None and (reply := self.start())["status"] != "ok":
            return reply
        child = self.child
        assert child and child.stdin and child.stdout
        self._signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), json.dumps([method, arguments]).encode() + b"\n")
        if not select.select([child.stdout], [], [], self.timeout)[0]:
            self.close()
            return {"status": "timeout", "note": f"{method} took more than {self.timeout:g} s"}
        line = child.stdout.readline()
        if not line:
            self.close()
            return {"status": "crashed", "note": f"exit status {child.returncode}"}
        self._signal(signal.SIGSTOP)
        return json.loads(line)

    def close(self) -> None:
        if self.child is not None:
            self._signal(signal.SIGKILL)
            self.child.communicate()
            self.child = None

    def _signal(self, number: int) -> None:
        assert self.child
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)
