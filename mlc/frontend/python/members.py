"""Writes to the arrays, lists and objects inside a list that is kept in columns, as in `table[i][j] = v`.

Such a list hands out copies of its items. A copy remembers where it came from, and each write to it is made in the
columns too. That is what Python does, provided that the position still holds the item, and that no other position does.
Otherwise the write makes the list stale.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.frontend.arrays.storage import Staleness, Storage
from mlc.frontend.python import forms, heap
from mlc.frontend.python.containers import Rows, is_mutable, item_form
from mlc.frontend.python.describing import Describer
from mlc.frontend.python.forms import Failed, Form
from mlc.frontend.tracing.trace import current, library_code


def form_of(value: Any) -> Form:
    """The form of a value as an item of a list."""
    return Describer(start=0)(value)


class Member:
    """An item that has been taken from a position of a list. It is the `Holder` of all memory in the item."""

    def __init__(self, items: list[Any], rows: Callable[[], Rows], position: Expr) -> None:
        self.record = heap.record_of(items)
        self.rows = rows
        self.position = position
        self.has_left = Staleness(None)  # unless None, the position may hold another item by now
        self.storages: list[Storage] = []
        with current().collecting_copies(self.storages):
            self.item = rows().get(position)
        for storage in self.storages:
            storage.holder = self
        self.record.members.append(self)

    def leave(self) -> None:
        """Note that the list has changed, so that this item may no longer be at its position."""
        if self.has_left.load() is None:
            self.has_left.assign(True)

    def unaffected(self) -> set[Storage]:
        """The memory that a write to this item leaves current.

        That is its own, that of the items around it, and that of the items which are known to be at other positions.
        """
        found = {storage for other in self.record.members if self._is_apart(other) for storage in other.storages}
        outer = self.record.holder
        return found | set(self.storages) | (set() if outer is None else outer.unaffected())

    def _is_apart(self, other: "Member") -> bool:
        """Whether another item is still at its position, and that is proved to differ from this one's."""
        gap = other.position - self.position
        return other.has_left.load() is None and (algebra.proves_le(1, gap) or algebra.proves_le(gap, -1))

    def prepare(self, stored: Any) -> Callable[[], None] | None:
        """A function that repeats in the list the write to this item that is about to be made, or None if none can."""
        if self.has_left.load() is not None or is_mutable(form_of(stored)):
            return None
        with library_code():
            rows = self.rows()
            if rows.may_repeat or isinstance(form := self._common_form(rows), Failed):
                return None
            rows = rows.widened(form)
            before = forms.put(rows.item, self.item)
        return lambda: self._write_back(rows, before)

    def _common_form(self, rows: Rows) -> Form:
        return item_form([rows.item, form_of(self.item)])

    def _write_back(self, rows: Rows, before: list[Any]) -> None:
        """Store the item at its position in the columns. `before` holds its tensors from before the write."""
        with library_code():
            wider = rows.widened(self._common_form(rows))
            after = forms.put(wider.item, self.item)
            if wider.has_layout_of(rows):
                changes = zip(wider.columns, before, after, strict=True)
                held = [column.changed(self.position, old, new) for column, old, new in changes]
            else:
                held = [column.set(self.position, new) for column, new in zip(wider.columns, after, strict=True)]
            self.record.replace(replace(wider, columns=tuple(held)).renewed(), stored=(), moves_items=False)
