"""The changes that a function makes to captured lists, dicts and objects, as calls that Python makes after each run."""

from typing import Any, cast

from mlc.frontend.python import captures, heap
from mlc.frontend.python.guards import Test
from mlc.frontend.python.heap import Record
from mlc.frontend.python.session import session
from mlc.frontend.python.values import UNBOUND, Deferred, type_of


def pending_stores() -> list[Deferred]:
    """The calls that leave in captured objects what the function has put there. Each takes its object first."""
    captured = [record for record in session().records.values() if record.source is not None]
    stores: list[Deferred] = []
    for record in captured:
        record.require_current()
        own = _stores_of_list(record) if record.items is not None else _stores_of_entries(record)
        if own or record.is_appended_to:
            _guard_distinct(record, captured)
        stores += own
    return stores


def _stores_of_list(record: Record) -> list[Deferred]:
    """A list that has changed gets all its items anew."""
    items = cast(list[Any], record.value)
    is_unread = record.fill is not None
    if is_unread or heap.are_identical(items, record.initial):
        return []
    return [Deferred(type(None), _replace_items, (items, heap.made(items.copy())))]


def _stores_of_entries(record: Record) -> list[Deferred]:
    """A dict or an object gets only the items or the attributes that have changed."""
    store = _store_key if issubclass(type_of(record.value), dict) else _store_attribute
    changed = [key for key, entry in record.entries.items() if not heap.is_unchanged(entry)]
    return [Deferred(type(None), store, (record.value, key, record.get(key))) for key in changed]


def _guard_distinct(changed: Record, captured: list[Record]) -> None:
    """Guard that a changed object is none of the others that are captured, through which the change would show."""
    assert changed.source is not None
    for other in captured:
        if other is not changed and type_of(other.value) is type_of(changed.value):
            captures.guard(changed.source, Test.IS_NOT_SAME_AS, other.source)


def _replace_items(items: list[Any], new: list[Any]) -> None:
    items[:] = new


def _store_key(table: dict[Any, Any], key: Any, value: Any) -> None:
    if value is UNBOUND:
        table.pop(key, None)
    else:
        table[key] = value


def _store_attribute(target: Any, name: str, value: Any) -> None:
    if value is not UNBOUND:
        object.__setattr__(target, name, value)
    elif hasattr(target, name):
        object.__delattr__(target, name)
