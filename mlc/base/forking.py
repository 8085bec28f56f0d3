"""What a child of fork needs in order to compile: it has none of the threads that held its parent's locks."""

import functools
import os
import threading
import weakref
from typing import Any

_locks = weakref.WeakSet[Any]()


def lock() -> threading.RLock:
    """A re-entrant lock that a child finds free. What it guards must be usable at any point of the work."""
    _locks.add(made := threading.RLock())
    return made


def _free_locks() -> None:
    for inherited in _locks:
        if inherited.acquire(blocking=False):
            inherited.release()
        else:
            inherited._at_fork_reinit()


os.register_at_fork(after_in_child=_free_locks)


def waits_for(*locks: Any) -> None:
    """Make fork wait for these, in order, because what they guard is unusable in the middle of the work."""
    for held in reversed(locks):  # the hooks that come before a fork run last to first
        leave = functools.partial(held.__exit__, None, None, None)
        os.register_at_fork(before=held.__enter__, after_in_parent=leave, after_in_child=leave)
