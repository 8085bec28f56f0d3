"""Lists, dicts and objects, as variables that loops and branches can see change.

One that the function makes is a real Python object, which holds traced values. One that it captures is never touched
while tracing: a shadow stands in for it, is filled as it is read, and is written back after every call.
"""

from __future__ import annotations

import copyreg
import operator
from collections.abc import Callable, Collection, Generator, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from mlc.frontend.arrays.storage import Storage
from mlc.frontend.python.guards import Source
from mlc.frontend.python.session import needs_unrolling, session
from mlc.frontend.python.values import UNBOUND, Choice, RunTime, Same, type_of
from mlc.frontend.tracing.variables import Variable, innermost_journal


class Listed(NamedTuple):
    """The items of a list whose length is known while tracing."""

    items: tuple[Any, ...]


class Growing(RunTime):
    """The items of a list that is kept in arrays. The Python list then holds this and nothing else."""


class _Items(Variable):
    """The items of a list, as one variable."""

    def __init__(self, items: list[Any], birth: int) -> None:
        super().__init__(None, "a list", birth)
        self._items = items

    def load(self) -> Any:
        rows = growing(self._items)
        return Listed(tuple(self._items)) if rows is None else rows

    def store(self, value: Any) -> None:
        self._items[:] = value.items if isinstance(value, Listed) else [value]


class _Entry(Variable):
    """One item of a dict or one attribute of an object, as a variable."""

    def __init__(self, record: Record, key: Any) -> None:
        is_dict = isinstance(record.value, dict)
        super().__init__(None, f"the key {key!r}" if is_dict else f"the attribute {key!r}", record.birth)
        self._fields = record.fields
        self._key = key
        self._is_dict = is_dict
        self.initial = self.load()

    def load(self) -> Any:
        return self._fields.get(self._key, UNBOUND)

    def store(self, value: Any) -> None:
        if self._is_dict and isinstance(value, Choice) and value.may_be_unbound:
            raise needs_unrolling(f"{self.name} exists on some paths only", "Give it a value beforehand.", self.birth)
        if value is UNBOUND:
            self._fields.pop(self._key, None)
        else:
            self._fields[self._key] = value


class _Attributes(MutableMapping[str, Any]):
    """The attributes of an object that the function has made, in its dict or in slots."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._slots: list[str] = vars(copyreg)["_slotnames"](type_of(value))  # pickle's list, with those of the bases
        self._dict: dict[str, Any] = getattr(value, "__dict__", {})

    def __getitem__(self, name: str) -> Any:
        try:
            return object.__getattribute__(self._value, name) if name in self._slots else self._dict[name]
        except AttributeError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._value, name, value)

    def __delitem__(self, name: str) -> None:
        object.__delattr__(self._value, name)

    def __iter__(self) -> Iterator[str]:
        return iter([*self._dict, *(name for name in self._slots if name in self)])

    def __len__(self) -> int:
        return len(list(iter(self)))


class Record(Storage):
    """What the interpreter knows of one mutable object."""

    def __init__(self, value: Any, source: Source | None = None) -> None:
        super().__init__()
        self.value = value
        self.source = source  # None unless it is captured
        self.entries: dict[Any, _Entry] = {}
        self.fetch: Callable[[Any], Any] | None = None  # captures an entry that has not been read yet
        self.fill: Callable[[], None] | None = None  # captures all the rest of a list or a dict
        self.initial: tuple[Any, ...] = ()  # the items of a captured list
        self.is_appended_to = False  # whether effects append to this captured list, which nothing had read
        self.members: list[Any] = []  # the copies of its items that a list in columns has handed out
        self.items = _Items(cast(list[Any], value), self.birth) if isinstance(value, list) else None
        self._fields: MutableMapping[Any, Any] | None = None

    @property
    def fields(self) -> MutableMapping[Any, Any]:
        """The items of a dict or the attributes of an object, as far as they have been read."""
        if self._fields is None:
            value = self.value
            if isinstance(value, dict):
                self._fields = cast(dict[Any, Any], value)
            elif self.source is not None:
                self._fields = {}
            else:
                self._fields = _Attributes(value)
        return self._fields

    def entry(self, key: Any) -> _Entry:
        """The variable for a key or an attribute. A captured object's entry is captured when it is first asked for."""
        if key not in self.entries:
            if self.fetch is not None and (value := self.fetch(key)) is not UNBOUND:
                self.fields[key] = value
            self.entries[key] = _Entry(self, key)
        return self.entries[key]

    def get(self, key: Any) -> Any:
        self.require_current()
        return self.entry(key).load()

    def set(self, key: Any, value: Any) -> None:
        with self.writing(value):
            self.entry(key).assign(value)

    def contents(self) -> Listed | Growing:
        """The items of the list that this is the record of."""
        assert self.items is not None
        self.require_current()
        return self.items.load()

    def replace(self, contents: Listed | Growing, *, stored: Any = None, moves_items: bool = True) -> None:
        """Give the list new items, in a way that the open loop or branch can see.

        `stored` is what is new among them, by default all. Unless `moves_items`, each old one keeps its position.
        """
        assert self.items is not None
        for member in self.members if moves_items else ():
            member.leave()
        with self.writing(contents if stored is None else stored):
            self.items.assign(contents)

    @property
    def is_older_than_region(self) -> bool:
        """Whether the object was made before the innermost open loop or branch began."""
        journal = innermost_journal()
        return journal is not None and self.birth < journal.start


def record_of(value: Any) -> Record:
    """The record of a mutable object. One that has none yet has just been made."""
    records = session().records
    if id(value) not in records:
        records[id(value)] = Record(value)
    return records[id(value)]


def made(value: Any) -> Any:
    """Give an object its record now, which dates it to the open loop or branch, and return the object."""
    record_of(value)
    return value


def source_of(value: Any) -> Source | None:
    """Where a mutable object or a function was captured, if it was."""
    record = session().records.get(id(value))
    return None if record is None else record.source


def growing(value: Any) -> Growing | None:
    """The run-time items of a list that is kept in arrays, or None for any other value."""
    if type(value) is not list or len(items := cast(list[Any], value)) != 1:
        return None
    return items[0] if isinstance(items[0], Growing) else None


def filled(value: Any) -> Any:
    """The value, after every captured list and dict in it has been read in full."""
    if isinstance(value, list | dict):
        record = session().records.get(id(cast(Any, value)))
        if record is not None and record.fill is not None:
            fill = record.fill
            record.fill = None
            fill()
    return cast(Any, value)


@contextmanager
def changing(container: list[Any] | dict[Any, Any]) -> Generator[None]:
    """Let Python's own code change a list or a dict, and make the same changes again through its variables."""
    record = record_of(container)
    before = container.copy()
    record.require_current()
    try:
        yield
    finally:
        after: Any = container.copy()
        if isinstance(container, list):
            if not are_identical(after, before):
                container[:] = before
                record.replace(Listed(tuple(after)))
        else:
            old = cast(dict[Any, Any], before)
            changed = [key for key in {**old, **after} if old.get(key, UNBOUND) is not after.get(key, UNBOUND)]
            for key in changed:
                _replay(record, key, old.get(key, UNBOUND), after.get(key, UNBOUND))


def _replay(record: Record, key: Any, old: Any, new: Any) -> None:
    """Undo a change that Python has made to a dict, and make it again through the entry's variable."""
    if old is UNBOUND:
        del record.fields[key]
    else:
        record.fields[key] = old
    record.set(key, new)


def are_identical(items: Collection[Any], others: Collection[Any]) -> bool:
    """Whether two sequences hold the very same objects in the same order."""
    return len(items) == len(others) and all(map(operator.is_, items, others))


def is_unchanged(entry: _Entry) -> bool:
    return Same(entry.load()) == Same(entry.initial)
