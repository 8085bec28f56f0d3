"""Processes that run programs, so that a crash or a hang is one more way to fail."""

import contextlib
import dataclasses
import faulthandler
import gc
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).parents[2]
CPU_LIMIT = 60  # seconds for one program; one that sleeps instead gets ten times that


@dataclasses.dataclass(frozen=True)
class Outcome:
    kind: str  # "passed", "wrong", "crash", "hang", or the name of an exception
    details: str = ""
    seconds: float = 0.0  # of CPU time


class Workers(contextlib.ExitStack):
    """One process for each number of threads, started when it is needed, and again after it has died."""

    def __init__(self, cpu_limit=CPU_LIMIT):
        super().__init__()
        self.cpu_limit, self.running = cpu_limit, {}

    def _start(self, threads):
        errors = self.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115 (closed with the stack)
        settings = {"MLC_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-m", __name__, str(self.cpu_limit)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        process = self.enter_context(subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, text=True, **pipes))
        self.callback(process.kill)
        return process, errors

    def run(self, source, threads=1):
        process, errors = self.running.pop(threads, None) or self._start(threads)
        errors.truncate(0)
        print(json.dumps(source), file=process.stdin, flush=True)
        answered, _, _ = select.select([process.stdout], [], [], 10 * self.cpu_limit)
        if answered and (line := process.stdout.readline()):
            self.running[threads] = process, errors
            return Outcome(*json.loads(line))
        if not answered:
            process.send_signal(signal.SIGPROF)
        status = process.wait()
        errors.seek(0)
        if status == -signal.SIGPROF:
            return Outcome("hang", f"no answer within the time limit\n{errors.read()}")
        return Outcome(
            "crash", f"{signal.Signals(-status).name if status < 0 else f'status {status}'}\n{errors.read()}"
        )


def _run(source):
    start = time.process_time()
    try:
        exec(compile(source, "program.py", "exec"), {"__name__": "__main__"})
    except Exception as error:
        is_wrong = isinstance(error, AssertionError) and "comparison" in traceback.format_tb(error.__traceback__)[-1]
        kind, details = ("wrong", str(error)) if is_wrong else (type(error).__name__, traceback.format_exc(-12))
        return Outcome(kind, details, time.process_time() - start)
    return Outcome("passed", "", time.process_time() - start)


def _serve(cpu_limit):
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # which then ends the process, even inside native code
    answers, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
    os.dup2(2, 1)
    importlib.import_module("tests.differential.comparison")
    gc.freeze()
    gc.set_threshold(200_000)  # which saves a tenth of the time
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, cpu_limit)
        print(json.dumps(dataclasses.astuple(_run(json.loads(line)))), file=answers, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
