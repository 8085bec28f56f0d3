"""The forms of lists, dicts and objects, and lists whose length or items change at run time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.errors import Error, UnsupportedError
from mlc.frontend.arrays.storage import Copying, Lineage, Storage
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.python import columns, forms, heap
from mlc.frontend.python.columns import Column
from mlc.frontend.python.forms import NOTHING, Array, Composite, Either, Failed, Fit, Form, Outcome, Reference
from mlc.frontend.python.heap import Growing, Listed
from mlc.frontend.python.values import Same
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.promotion import Operand
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number

_LENGTH = TensorForm.of(0)
IN_A_LIST = Copying(
    None,
    "a list that changes at run time holds copies of its items",
    "Put a copy into the list, as in `items.append(x.copy())`, and write to an item by replacing it.",
)
_REPEATED = Copying(
    None,
    "a list that changes at run time holds copies of its items, and this one may hold the same item twice",
    "Make each item on its own, as in `[[0] * m for _ in range(n)]`.",
)
_NO_LINEAGE = Lineage()
_WITH_REPEATS = Lineage(copyings=frozenset([_REPEATED]))


@dataclass(frozen=True, eq=False)
class Rows(Growing):
    """The items of a list, in columns. An immutable value: each change gives new rows."""

    item: Form
    length: Expr
    columns: tuple[Column, ...]
    storage: Storage  # which goes stale if an array is written that Python would have in the list

    def refusal(self) -> Error:
        hint = "Index it, loop over it, or make an array of it with np.array."
        return UnknownValueError("this list changes at run time, so Python's own code cannot take it", hint=hint)

    @staticmethod
    def of(item: Form, values: Sequence[Any], lineage: Lineage = _NO_LINEAGE) -> Rows:
        """Rows that hold these values in the form `item`. `lineage` is that of all the values."""
        parts = [forms.put(item, value) for value in values]
        held = tuple(
            columns.holding(tensor_form, [each[k] for each in parts]) for k, tensor_form in enumerate(item.tensor_forms)
        )
        return Rows(_without_lineage(item), algebra.expr(len(values)), held, _storage(lineage))

    def get(self, position: Expr) -> Any:
        self.storage.require_current()
        item = _with_lineage(self.item, self.storage.lineage)
        return item.take(column.get(position) for column in self.columns)

    def set(self, position: Expr, value: Any, form: Form) -> Rows:
        """The rows with a value at a position that is in range. `form` is the form of that value."""
        rows = self.widened(item_form([self.item, form]))
        parts = forms.put(rows.item, value)
        held = tuple(column.set(position, part) for column, part in zip(rows.columns, parts, strict=True))
        return replace(rows, columns=held, storage=_storage(_together([self.storage.lineage, lineage_of([form])])))

    @property
    def may_repeat(self) -> bool:
        """Whether one array, list or object may be in the list twice, at any depth."""
        return _REPEATED in self.storage.lineage.copyings

    def repeating(self) -> Rows:
        """The same rows, with a note that several may be one object."""
        return replace(self, storage=_storage(self.storage.lineage | _WITH_REPEATS)) if is_mutable(self.item) else self

    def renewed(self) -> Rows:
        """The same rows, which stay current when the write that is in progress makes the old ones stale."""
        return replace(self, storage=_storage(self.storage.lineage))

    def has_layout_of(self, other: Rows) -> bool:
        return _without_bounds(self.item.tensor_forms) == _without_bounds(other.item.tensor_forms)

    def with_length(self, length: Expr) -> Rows:
        """The rows with another length. Any items that this adds are yet to be set."""
        is_shorter = algebra.proves_le(length, self.length)
        held = self.columns if is_shorter else tuple(column.with_room_for(length) for column in self.columns)
        return replace(self, length=length, columns=held)

    def selected(self, positions: Tracer) -> Rows:
        """The items at these positions, which must be in range."""
        held = tuple(column.selected(positions) for column in self.columns)
        return replace(self, length=positions.sizes[0], columns=held)

    def widened(self, item: Form) -> Rows:
        """The same items, held as a form that theirs has been joined into."""
        self.storage.require_current()
        if isinstance(item, Failed):
            raise UnsupportedError(item.problem, hint=item.hint)
        item = _without_lineage(item)
        if _without_bounds(item.tensor_forms) != _without_bounds(self.item.tensor_forms):
            return self._copied_as(item)
        held = tuple(
            replace(column, tensor_form=tensor_form)
            for column, tensor_form in zip(self.columns, item.tensor_forms, strict=True)
        )
        return replace(self, item=item, columns=held)

    def _copied_as(self, item: Form) -> Rows:
        """The same items in new columns, into which a loop copies them one by one."""
        empty = Rows.of(item, []).with_length(self.length)
        if self.length == 0:
            return empty

        def copy_item(position: Tracer, parts: list[Tracer]) -> list[Operand]:
            at = current().expr(position)
            held = _columns_of(item, iter(parts))
            tensors = forms.put(item, self.get(at))
            return _parts_of(column.set(at, tensor) for column, tensor in zip(held, tensors, strict=True))

        count = number(current().scope, self.length)
        filled = fori_loop(0, count, copy_item, _parts_of(empty.columns))
        return Rows(item, self.length, _columns_of(item, iter(filled)), self.storage)


def _without_bounds(tensor_forms: Sequence[TensorForm]) -> list[TensorForm]:
    """The forms with the same bounds for all, as bounds make no difference to how a column is stored."""
    return [replace(tensor_form, bounds=_LENGTH.bounds) for tensor_form in tensor_forms]


def _parts_of(held: Iterable[Column]) -> list[Operand]:
    return [part for column in held for part in column.parts]


def _columns_of(item: Form, parts: Iterator[Tracer]) -> tuple[Column, ...]:
    return tuple(columns.from_parts(tensor_form, parts) for tensor_form in item.tensor_forms)


def item_form(items: Sequence[Form]) -> Form:
    """The one form in which a list holds items of these forms."""
    item = functools.reduce(forms.join, (form.varying() for form in items), NOTHING)
    if isinstance(item, Either) and any(tensor_form.sizes for tensor_form in item.tensor_forms):
        problem = "the items of a list that changes at run time must have one rank and one dtype"
        return Failed(problem, "Cast or reshape them, or keep them in separate lists.")
    return item


def _storage(lineage: Lineage) -> Storage:
    storage = Storage()
    storage.may_be(lineage, IN_A_LIST)
    return storage


def is_mutable(form: Form) -> bool:
    """Whether a value of the form is or holds an array, a list, a dict or an object."""
    if isinstance(form, GrowingItems):
        return is_mutable(form.item)
    return isinstance(form, Array | Reference | Container) or any(map(is_mutable, form.children))


def lineage_of(each: Sequence[Form]) -> Lineage:
    """The memory that any array or container in some forms may really be."""
    return _together([_lineage(form.varying()) for form in each])


def _lineage(form: Form) -> Lineage:
    has_own = isinstance(form, Array | Container) or (isinstance(form, GrowingItems) and is_mutable(form))
    inner = _together([_lineage(child) for child in form.children])
    return cast(Array, form).lineage | inner if has_own else inner


def _together(lineages: Sequence[Lineage]) -> Lineage:
    """The union, with a note if two have an origin in common."""
    origins = frozenset[Storage]().union(*(each.origins for each in lineages))
    union = Lineage(origins, frozenset[Copying]().union(*(each.copyings for each in lineages)))
    return union if len(origins) == sum(len(each.origins) for each in lineages) else union | _WITH_REPEATS


def _with_lineage(form: Form, lineage: Lineage) -> Form:
    form = form.mapped(lambda inner: _with_lineage(inner, lineage))
    if isinstance(form, GrowingItems):
        return replace(form, lineage=lineage if is_mutable(form.item) else _NO_LINEAGE)
    return replace(form, lineage=lineage, copying=IN_A_LIST) if isinstance(form, Array | Container) else form


def _without_lineage(form: Form) -> Form:
    return _with_lineage(form, Lineage())


@dataclass(frozen=True)
class StaticItems(Composite):
    """The form of `Listed`. Joined with one of another length, it becomes that of `Rows`."""

    @staticmethod
    def of(members: Sequence[Form]) -> StaticItems:
        return StaticItems(Listed, tuple(members), lambda value: value.items, lambda items: Listed(tuple(items)), list)

    @property
    def kind(self) -> Hashable:
        return Listed

    def joined(self, other: Any) -> Form:
        if isinstance(other, StaticItems) and len(other.members) == len(self.members):
            return super().joined(other)
        rows = self.as_rows()
        return rows.joined(other) if isinstance(rows, GrowingItems) else rows

    def as_rows(self) -> Form:
        """The form of the same items in columns, or `Failed` if they have no form in common."""
        item = item_form(self.members)
        if isinstance(item, Failed):
            return item
        return GrowingItems(_without_lineage(item), algebra.expr(len(self.members)), lineage_of(self.members))

    def learnt_from(self, earlier: Any) -> Form:
        return self


@dataclass(frozen=True)
class GrowingItems(Form):
    """The form of `Rows`."""

    item: Form
    length: Expr | None
    lineage: Lineage

    @property
    def kind(self) -> Hashable:
        return Listed

    @property
    def tensor_forms(self) -> list[TensorForm]:
        held = [part for tensor_form in self.item.tensor_forms for part in columns.part_forms(tensor_form)]
        return [_LENGTH, *held] if self.length is None else held

    def parts(self, value: Listed | Rows) -> list[Operand]:
        rows = Rows.of(self.item, value.items) if isinstance(value, Listed) else value.widened(self.item)
        held = _parts_of(rows.columns)
        return [number(current().scope, rows.length), *held] if self.length is None else held

    def take(self, parts: Iterator[Tracer]) -> Any:
        length = current().expr(next(parts)) if self.length is None else self.length
        held = _columns_of(self.item, parts)
        return Rows(self.item, length, held, _storage(self.lineage))

    def build(self, outcome: Outcome) -> Any:
        assert self.length is None or self.length.value is not None
        count = int(next(outcome.tensors)) if self.length is None else self.length.value or 0
        if isinstance(self.item, forms.Scalar):
            numbers = next(outcome.tensors)[:count]
            return numbers.tolist() if self.item.tensor_form.weak else list(numbers)
        held = [columns.items_of(tensor_form, outcome.tensors, count) for tensor_form in self.item.tensor_forms]
        return [self.item.build(Outcome((each[k] for each in held), outcome.objects)) for k in range(count)]

    def joined(self, other: Any) -> Form:
        other = other.as_rows() if isinstance(other, StaticItems) else other
        if not isinstance(other, GrowingItems):
            return other
        if isinstance(item := item_form([self.item, other.item]), Failed):
            return item
        return GrowingItems(item, self.length if self.length == other.length else None, self.lineage | other.lineage)

    def varying(self) -> Form:
        is_constant = self.length is not None and self.length.value is not None
        return replace(self, length=self.length if is_constant else None)


@dataclass(frozen=True)
class Container(Form):
    """A list, a dict or an object. Unless it is one object on every path, the join makes a copy, as for an array."""

    type: type[Any]
    keys: Same  # of a dict or of an object's attributes
    contents: Form
    lineage: Lineage
    copying: Copying
    value: Same | None  # if it is one object on every path, and older than the join
    is_exact: bool = field(default=False, compare=False)

    @property
    def kind(self) -> Hashable:
        return self.value if self.is_exact and self.value else (self.type, self.keys)

    @property
    def tensor_forms(self) -> list[TensorForm]:
        return [] if self.value else self.contents.tensor_forms

    def fit(self, value: Any) -> int:
        if self.value:
            return Fit.AS_IT_IS if value is self.value.value else Fit.NONE
        is_alike = type(value) is self.type and keys_of(value) == self.keys
        return Fit.CONVERTED if is_alike else Fit.NONE

    def parts(self, value: Any) -> list[Operand]:
        return forms.put(self.contents, contents_of(value))

    def take(self, parts: Iterator[Tracer]) -> Any:
        if self.value:
            return self.value.value
        contents = self.contents.take(parts)
        if self.type is list:
            made = list(contents.items) if isinstance(contents, Listed) else [contents]
        else:
            made = self._assembled(contents)
        heap.record_of(made).may_be(self.lineage, self.copying)
        return made

    def build(self, outcome: Outcome) -> Any:
        contents = self.contents.build(outcome)
        return contents if self.type is list else self._assembled(contents)

    def _assembled(self, values: Sequence[Any]) -> Any:
        """A new dict or object with these values under its keys."""
        fields = zip(self.keys.value, values, strict=True)
        kind: Any = self.type
        if issubclass(self.type, dict):
            return kind(fields)
        made = kind.__new__(kind)
        for name, value in fields:
            object.__setattr__(made, name, value)
        return made

    def joined(self, other: Container) -> Form:
        if self.value and self.value == other.value:
            return self
        if isinstance(contents := forms.join(self.contents, other.contents), Failed):
            return contents
        return replace(self, contents=contents, lineage=self.lineage | other.lineage, value=None)

    def mapped(self, function: Callable[[Form], Form]) -> Form:
        return replace(self, contents=function(self.contents))

    def varying(self) -> Form:
        return replace(self, contents=self.contents.varying(), value=None)


def keys_of(value: Any) -> Same:
    """The keys of a dict or the names of an object's attributes, in order. A list has none."""
    return Same(() if isinstance(value, list) else tuple(heap.record_of(heap.filled(value)).fields))


def contents_of(value: Any) -> Any:
    """The items of a list, or the values of a dict or of an object's attributes."""
    record = heap.record_of(heap.filled(value))
    record.require_current()
    return record.contents() if isinstance(value, list) else tuple(record.fields.values())
