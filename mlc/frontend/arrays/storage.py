"""The identity of mutable memory, and how mlc notices that it has copied something that Python would have shared.

Where paths meet, a name may stand for a different array on each. It is simplest and fastest to let it stand for a new
array that holds a copy, and that is right unless one of the two is written and the other one read afterwards. So a copy
remembers its origins. A write makes everything that shares an origin stale, and reading what is stale sends the trace
back to keep the arrays apart at that join, or is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from mlc.base.errors import Place, UnsupportedError
from mlc.frontend.tracing.places import current_place
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.variables import Variable, now


class Copying(NamedTuple):
    """One place where memory was copied although Python might have shared it."""

    join: Hashable | None  # the join that can be traced again without the copy, if there is one
    explanation: str
    hint: str


class Staleness(Variable):
    """Holds None, or the line of a write that this memory may have missed and the copies that are to blame."""


class Lineage(NamedTuple):
    """The memory that something may really be, and the copies through which it came."""

    origins: frozenset[Storage] = frozenset()
    copyings: frozenset[Copying] = frozenset()

    def __or__(self, other: Lineage) -> Lineage:
        return Lineage(self.origins | other.origins, self.copyings | other.copyings)


class Holder(Protocol):
    """The place in a list that some memory was copied from, and to which its writes are passed on."""

    def prepare(self, stored: Any) -> Callable[[], None] | None:
        """Before a write, give a function that passes it on afterwards, or None if it cannot be passed on."""
        ...

    def unaffected(self) -> set[Storage]:
        """The copies from the list that stay current when a write is passed on."""
        ...


class Storage:
    """An array's memory, or a list, a dict or an object."""

    def __init__(self) -> None:
        self.birth = now()
        self.lineage = Lineage(frozenset([self]))
        self.is_asleep = False  # whether it belongs to a `PendingResult`
        self.holder: Holder | None = None
        self._copies: list[Storage] = []
        self._stale = Staleness(None, birth=self.birth)

    def may_be(self, source: Lineage, copying: Copying) -> None:
        """Note that this is a copy, where Python may have the source itself."""
        for origin in source.origins - self.lineage.origins:
            origin._copies.append(self)
        if (copies := current().copies) is not None:
            copies.append(self)
        self.lineage |= source | Lineage(copyings=frozenset([copying]))

    @contextmanager
    def writing(self, stored: Any = ()) -> Generator[None]:
        """Wrap a change to this memory. Afterwards, everything else that Python may have as the same memory is stale.

        `stored` is what the change puts into a list, a dict or an object.
        """
        trace = current()
        start = now()
        is_outermost = trace.written is None
        pass_on = None if self.holder is None else self.holder.prepare(stored)
        yield
        written = [] if trace.written is None else trace.written
        written.append((self, pass_on is not None))
        trace.written = written
        try:
            if pass_on is not None:
                pass_on()
        finally:
            if is_outermost:
                trace.written = None
        if is_outermost:
            has_arrived = all(was_passed_on for storage, was_passed_on in written if storage.holder is not None)
            current_ones = self.holder.unaffected() if self.holder is not None and has_arrived else set[Storage]()
            for storage, _ in written:
                storage._make_others_stale(current_ones, start if has_arrived else None)

    def _make_others_stale(self, spared: set[Storage], spared_from: int | None) -> None:
        """Mark as stale the other memory that shares an origin with this.

        It leaves out what is in `spared`, what is asleep, and what was made after the time `spared_from`.
        """
        for origin in self.lineage.origins:
            for other in (origin, *origin._copies):
                is_new = spared_from is not None and other.birth > spared_from
                is_spared = other is self or other.is_asleep or other in spared or is_new
                if not is_spared and other._stale.load() is None:
                    other._stale.assign((current_place(), (self.lineage | other.lineage).copyings))

    def require_current(self) -> None:
        """Trace again or refuse, if this memory may have missed a write."""
        if (stale := self._stale.load()) is not None:
            place, copyings = stale
            _refuse(f"this may have been changed by the write at {_briefly(place)}", copyings)

    def require_distinct(self, other: Storage) -> None:
        """Trace again or refuse, if Python may have the two as one object."""
        if other is not self and self.lineage.origins & other.lineage.origins:
            copyings = (self.lineage | other.lineage).copyings
            _refuse("whether these are the same object is known only at run time", copyings)


class PendingResult(Variable):
    """Holds what a function has returned on some paths, while the rest of it is traced for the others.

    No write on those other paths can concern the result. So the copies that joins make of it do not go stale, until
    code is traced that runs after the `return`.
    """

    def __init__(self, nothing: object) -> None:
        super().__init__(nothing, "the result")
        self._sleepers: list[Storage] = []

    @contextmanager
    def joining(self) -> Generator[None]:
        """Put the copies that are made inside to sleep, so that no write makes them stale until `wake`."""
        copies: list[Storage] = []
        with current().collecting_copies(copies):
            yield
        for copy in copies:
            copy.is_asleep = True
        self._sleepers += copies

    def wake(self) -> None:
        while self._sleepers:
            self._sleepers.pop().is_asleep = False


def _refuse(problem: str, copyings: frozenset[Copying]) -> None:
    """Trace again without the copies that a join can avoid. If there are none, refuse and blame one of the others."""
    current().host.separate(frozenset(copying.join for copying in copyings if copying.join is not None))
    blamed = min(copyings, key=lambda copying: (copying.join is not None, -len(copying.explanation)))
    raise UnsupportedError(f"{problem}: {blamed.explanation}", hint=blamed.hint)


def _briefly(place: Place) -> str:
    return f"line {place.line}" if place.file == current_place().file else str(place)
