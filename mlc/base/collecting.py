"""Pausing Python's collector of reference cycles."""

import gc
import os
from collections.abc import Generator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def without_cycle_collection() -> Generator[None]:
    """Turn the cycle collector off for a while.

    IR is one large web of cycles that stays alive, so collecting during a compilation only costs time.
    """
    global _is_paused
    if was_enabled := gc.isenabled():
        _is_paused = True
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            _resume()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


os.register_at_fork(after_in_child=_resume)  # The thread that paused it may not exist in the child.
