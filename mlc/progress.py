"""A line on the terminal that says what a long compilation is doing. Where there is no terminal, there is nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


DELAY = 2.0  # seconds before the line appears
_INTERVAL = 0.2
_WIDTH = 79
_ERASE = "\r\x1b[K"


class _Line(threading.Thread):
    """The thread that redraws the line, from `DELAY` seconds after its start until `finished` is set."""

    def __init__(self, activity: str) -> None:
        super().__init__(name="mlc-progress", daemon=True)
        self.activity = activity
        self.step = ""
        self.finished = threading.Event()

    def run(self) -> None:
        started = time.monotonic()
        stream = sys.stderr
        if self.finished.wait(DELAY):
            return
        with suppress(OSError, ValueError):  # the terminal may go away
            while not self.finished.is_set():
                step = f": {self.step}" if self.step else ""
                text = f"mlc: {self.activity}, {time.monotonic() - started:.0f} s{step}"
                print(_ERASE + text[:_WIDTH], end="", file=stream, flush=True)
                self.finished.wait(_INTERVAL)
            print(_ERASE, end="", file=stream, flush=True)


_line: ContextVar[_Line | None] = ContextVar("mlc.progress", default=None)


@contextmanager
def shown(activity: str) -> Generator[None]:
    """Show the line while the block runs, if it runs for long. Inside another such block, that one's line serves."""
    if _line.get() is not None or not _is_terminal():
        yield
        return
    token = _line.set(line := _Line(activity))
    line.start()
    try:
        yield
    finally:
        line.finished.set()
        _line.reset(token)
        line.join()


def counted(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    """The passes, each named on the line while it runs."""
    line = _line.get() or _Line("")
    steps = list(passes)
    for number, step in enumerate(steps, 1):
        line.step = f"pass {number} of {len(steps)}, {step.name}"
        yield step
    line.step = "generating code"


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
