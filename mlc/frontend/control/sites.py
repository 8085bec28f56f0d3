"""What tracing a loop has shown, kept for the next time that the same loop is traced.

A loop is traced until the types of its carries hold, which usually takes two attempts. If each attempt started its
inner loops afresh, a nest of depth d would be traced 2**d times. So an inner loop starts from its earlier types.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mlc.base.errors import Place
from mlc.frontend.tracing.places import current_place

_innermost: ContextVar[LoopSite | None] = ContextVar("mlc.loop", default=None)


class LoopSite:
    """One loop, through all attempts at the loops around it. A line that is run twice in an attempt has two sites."""

    def __init__(self) -> None:
        self.learnt: Any = None
        self._inner: dict[tuple[Place, int], LoopSite] = {}
        self._seen = Counter[Place]()

    @staticmethod
    def here() -> LoopSite:
        outer, place = _innermost.get(), current_place()
        if outer is None:
            return LoopSite()
        outer._seen[place] += 1
        return outer._inner.setdefault((place, outer._seen[place]), LoopSite())

    @contextmanager
    def attempt(self) -> Generator[None]:
        self._seen.clear()
        token = _innermost.set(self)
        try:
            yield
        finally:
            _innermost.reset(token)
