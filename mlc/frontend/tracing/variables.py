"""What a traced program can change: the contents of an array, a name, an attribute.

The IR has only immutable values, so a change makes a variable stand for a new one. A loop or a branch traces its body
under a journal. The journal tells which older variables the body has changed, which become its carries or results, and
it restores them for the next branch or the next attempt at the loop.
"""

import itertools
import threading
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

_clock = itertools.count(1)


def now() -> int:
    """The time on a clock that ticks at each call, which tells what was made first. It is 0 under `from_the_start`."""
    return 0 if _state.is_early else next(_clock)


@contextmanager
def from_the_start() -> Generator[None]:
    """Make what is created inside count as older than every region, as it existed before the call."""
    before = _state.is_early
    _state.is_early = True
    try:
        yield
    finally:
        _state.is_early = before


class Variable:
    """Holds one value at a time. A subclass can keep the value elsewhere, with `load` and `store`."""

    def __init__(self, value: Any, name: str = "", birth: int | None = None) -> None:
        self.name = name  # for errors
        self.birth = now() if birth is None else birth
        self._value = value

    def load(self) -> Any:
        return self._value

    def store(self, value: Any) -> None:
        """Change the value without telling the journal."""
        self._value = value

    def assign(self, value: Any) -> None:
        """Change the value. The innermost journal notes the old one, if the variable is older than its region."""
        journal = innermost_journal()
        if journal is not None and self.birth < journal.start and self not in journal.before:
            journal.before[self] = self.load()
        self.store(value)


Changes: TypeAlias = dict[Variable, Any]


class Journal:
    """The changes that one region makes to the variables that are older than it."""

    def __init__(self) -> None:
        self.start = now()
        self.before: Changes = {}
        self.changes: Changes = {}
        """The value that each changed variable had when the region was left."""

    @contextmanager
    def opened(self) -> Generator[None]:
        """Enter the region, replaying its earlier changes. Leaving it records the changes and undoes them."""
        _state.journals.append(self)
        try:
            assign_all(self.changes)
            yield
        finally:
            _state.journals.pop()
            after = {variable: variable.load() for variable in self.before}
            self.changes = {variable: value for variable, value in after.items() if value is not self.before[variable]}
            for variable, value in self.before.items():
                variable.store(value)
            self.before = {}


def assign_all(changes: Mapping[Variable, Any]) -> None:
    for variable, value in changes.items():
        variable.assign(value)


@contextmanager
def outside_regions() -> Generator[None]:
    """Suspend the open journals, for a trace that starts while another is inside a loop or a branch."""
    journals = _state.journals
    _state.journals = []
    try:
        yield
    finally:
        _state.journals = journals


def innermost_journal() -> Journal | None:
    return _state.journals[-1] if _state.journals else None


class _State(threading.local):
    def __init__(self) -> None:
        self.journals: list[Journal] = []
        self.is_early = False


_state = _State()
