"""The runner's handle on one peer's process (POSIX)."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Setup:
    """What a peer's process starts with."""

    workloads: Path
    scratch: Path  # goes when the run ends
    compilations: Path  # stays, for the peers that are slow to compile
    timeout: float = 60.0
    verbose: bool = False
    mlc_cache: Path | None = None

    def environment(self) -> dict[str, str]:
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "PYTHONDONTWRITEBYTECODE": "",  # as when installed, or first calls would compile Python source too
            "TMPDIR": str(self.scratch),
            "MLC_CACHE": "1" if self.mlc_cache else "0",
            "MLC_CACHE_DIR": str(self.mlc_cache or self.scratch),
            "PEER_CACHE_DIR": str(self.compilations),
            "TORCHINDUCTOR_CACHE_DIR": str(self.compilations / "inductor"),
            "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # or TVM imports PyTorch as well
        }


class PeerProcess:
    """Runs only while it serves a request, so its spinning threads cannot disturb another peer."""

    def __init__(self, peer: str, setup: Setup) -> None:
        self.command = [sys.executable, "-P", "-m", "harness.worker", peer, str(setup.workloads)]
        self.env = setup.environment()
        self.timeout = setup.timeout
        self.stderr = None if setup.verbose else subprocess.DEVNULL
        self.child: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
