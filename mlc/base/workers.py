"""Python threads for work that releases the GIL, such as LLVM's."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_BYTES_PER_READER = 8 << 20
_MAX_READERS = 8  # Memory cannot feed more threads than these.


def readers(size: int) -> int:
    """How many threads are worth starting to hash so many bytes."""
    return max(min(size // _BYTES_PER_READER, os.cpu_count() or 1, _MAX_READERS), 1)


def share_out(work: Callable[[T, int], R], items: Sequence[T], threads: int) -> list[R]:
    """`work(item, thread)` for each item. No thread outlives the call, even if it raises.

    The caller is thread 0, and does all the work if the system refuses it others, as Python does while it exits.
    """
    pending = deque(enumerate(items))
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def serve(thread: int) -> None:
        while not errors:
            try:
                position, item = pending.popleft()
            except IndexError:
                return
            try:
                results[position] = work(item, thread)
            except BaseException as error:
                errors.append(error)

    started: list[threading.Thread] = []
    try:
        with contextlib.suppress(RuntimeError):
            for thread in range(1, min(threads, len(items))):
                helper = threading.Thread(target=serve, args=(thread,), name="mlc-compiler")
                helper.start()
                started.append(helper)
        serve(0)
    finally:
        pending.clear()
        _join(started)
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]


def _join(threads: Sequence[threading.Thread]) -> None:
    """Wait for all the threads. An interrupt is raised only once they have all ended."""
    try:
        for thread in threads:
            thread.join()
    except BaseException:
        _join(threads)
        raise
