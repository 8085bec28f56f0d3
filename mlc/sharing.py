"""What has come to this process by pickle, so that a worker compiles once what it is sent with each task."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

KEPT = 16  # a worker drops all that a task has used, so the most recent values are held for the next

_all: list["Shared[Any]"] = []


class Shared(Generic[T]):
    """One value for each key, for as long as it is in use or is among the most recent."""

    def __init__(self) -> None:
        self._values = weakref.WeakValueDictionary[Hashable, T]()
        self._recent = deque[T](maxlen=KEPT)
        self._reset_locks()
        os.register_at_fork(after_in_child=self._reset_locks)
        _all.append(self)

    def _reset_locks(self) -> None:
        self._lock = threading.Lock()
        self._making = weakref.WeakValueDictionary[Hashable, threading.RLock]()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value for a key, which `make` gives if there is none.

        Threads that want the same value wait for the first to make it. The others do not wait.
        """
        with self._lock:
            making = self._making.setdefault(key, threading.RLock())
        with making:
            if (value := self._values.get(key)) is None:
                value = self._values[key] = make()
        with self._lock:
            if value in self._recent:
                self._recent.remove(value)
            self._recent.append(value)
        return value

    def forget_recent(self) -> None:
        with self._lock:
            self._recent.clear()


def forget_recent() -> None:
    """Let go of every shared value that is not in use."""
    for shared in _all:
        shared.forget_recent()
