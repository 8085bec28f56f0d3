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
from mlc.frontend.tracing.variables import now

_innermost: ContextVar[LoopSite | None] = ContextVar("mlc.loop", default=None)


class LoopSite:
    """One loop, through all attempts at the loops around it. A line that is run twice in an attempt has two sites."""

    def __init__(self, outer: LoopSite | None = None) -> None:
        self.learnt: Any = None
        self._outer = outer
        self._start = 0  # the time at which its latest attempt began
        self._learnt_in: list[int] = []  # the starts of the attempts around it, outermost first
        self._inner: dict[tuple[Place, int], LoopSite] = {}
        self._seen = Counter[Place]()

    @staticmethod
    def here() -> LoopSite:
        """The site of the loop that starts at the current line, which is the same in each attempt at the outer loop."""
        outer = _innermost.get()
        place = current_place()
        if outer is None:
            return LoopSite()
        outer._seen[place] += 1
        return outer._inner.setdefault((place, outer._seen[place]), LoopSite(outer))

    def _starts_around(self) -> list[int]:
        return [] if self._outer is None else [*self._outer._starts_around(), self._outer._start]

    def note_attempts(self) -> None:
        """Note that what `learnt` refers to exists in the attempts that are now being made."""
        self._learnt_in = self._starts_around()

    @property
    def abandoned_since(self) -> int:
        """The variables in `learnt` that were made after this time belong to an attempt that has been given up."""
        pairs = zip(self._learnt_in, self._starts_around(), strict=False)
        return next((then for then, present in pairs if then != present), 0)

    @contextmanager
    def attempt(self) -> Generator[None]:
        """Wrap one tracing of the loop's body, so that the loops inside find their sites under this one."""
        self._seen.clear()
        self._start = now()
        token = _innermost.set(self)
        try:
            yield
        finally:
            _innermost.reset(token)
