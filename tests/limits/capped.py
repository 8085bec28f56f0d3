"""Running jobs in a process of their own, under caps on memory and on CPU time, so that a crash is only a result."""

import faulthandler
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import mlc

MIB = 1 << 20


class Outcome(NamedTuple):
    kind: str  # what the job returned, "refused" for an mlc.Error, or one of FAULTS
    detail: str = ""


FAULTS = ("exception", "crash", "hang", "memory")


def each_capped(job, items, *, seconds, mebibytes):
    """The outcome of `job(item)` for each item. The caps are for one job, and a worker serves until its first fault."""
    done = 0
    while done < len(items):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        with receiver, tempfile.TemporaryFile() as log:
            with sender, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of idle threads
                if not (worker := os.fork()):
                    _serve(job, items[done:], sender, log, seconds, mebibytes)
            try:
                for outcome in _received(receiver):
                    done += 1
                    yield outcome
            except BaseException:
                os.kill(worker, signal.SIGKILL)
                raise
            finally:
                status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            if status:
                log.seek(0)
                done += 1
                kind = "hang" if status == -signal.SIGPROF else "crash"
                yield Outcome(kind, f"status {status}\n{log.read().decode(errors='replace')}")


def capped(job, *, seconds=5, mebibytes=256):
    (outcome,) = each_capped(lambda _: job(), [None], seconds=seconds, mebibytes=mebibytes)
    return outcome


def _received(receiver):
    try:
        while True:
            yield receiver.recv()
    except EOFError:
        return


def _serve(job, items, sender, log, seconds, mebibytes):
    status = 1
    try:
        os.dup2(log.fileno(), 2)
        faulthandler.enable(log, all_threads=False)
        faulthandler.register(signal.SIGPROF, log, all_threads=False, chain=True)  # and then the signal ends the worker
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for item in items:
            sender.send(outcome := _attempt(job, item, seconds, mebibytes))
            if outcome.kind in FAULTS:
                break
        status = 0
    finally:
        os._exit(status)


def _attempt(job, item, seconds, mebibytes):
    """Running into the cap on memory is a fault even where mlc reports it: without a cap, nothing would have."""
    size = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (size + mebibytes * MIB, resource.getrlimit(resource.RLIMIT_AS)[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return Outcome(job(item))
    except Exception as error:
        if _ran_out_of_memory(error):
            return Outcome("memory", _traceback(error))
        return (
            Outcome("refused", str(error)) if isinstance(error, mlc.Error) else Outcome("exception", _traceback(error))
        )
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _ran_out_of_memory(error):
    while error is not None and (isinstance(error, mlc.Error) or not isinstance(error, MemoryError)):
        error = error.__context__
    return error is not None


def _traceback(error):
    return "".join(traceback.format_exception(error, limit=-12))
