"""Operations on lists and tuples whose length or index may be a run-time value."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import BOOL, F64, I64, as_dtype
from mlc.base.errors import ArgumentError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import indexing
from mlc.frontend.arrays.array import TracedArray, thawed
from mlc.frontend.arrays.methods import plain_value
from mlc.frontend.arrays.storage import Storage
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.python import branching, errors, heap
from mlc.frontend.python.columns import Column
from mlc.frontend.python.containers import Container, Rows, StaticItems, is_mutable, item_form, lineage_of
from mlc.frontend.python.forms import NOTHING, Array, Composite, Either, Failed, Form, Scalar
from mlc.frontend.python.heap import Listed
from mlc.frontend.python.members import Member, form_of
from mlc.frontend.python.session import session
from mlc.frontend.python.values import Choice, type_of
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.provenance import provenance_of
from mlc.frontend.tracing.trace import check, current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer, number

MAX_CHOSEN_ITEMS = 16  # in a list whose item at a run-time index is a choice; a longer one gives a copy
MAX_UNROLLED_FOR_ITEMS = 256  # iterations of a loop whose counter picks among arrays or objects


def _rows(items: Any) -> Rows | None:
    """The columns of a list that is kept in them, else None. A list that has missed a write is refused."""
    rows = heap.growing(heap.filled(items))
    if type(items) is list:
        heap.record_of(items).require_current()
    return rows if isinstance(rows, Rows) else None


def as_rows(items: Sequence[Any]) -> Rows:
    """The items in columns, whether or not the list keeps them so."""
    if (rows := _rows(items)) is not None:
        return rows
    each = [form_of(item) for item in items]
    if isinstance(form := item_form(each), Failed):
        raise UnknownValueError(form.problem, hint=form.hint)
    with library_code():
        return Rows.of(form, items, lineage_of(each))


def length(items: Sequence[Any]) -> Expr:
    rows = _rows(items)
    return algebra.expr(len(items)) if rows is None else rows.length


def static_items(items: Sequence[Any]) -> list[Any]:
    """The items as a Python list. The length must be known while tracing."""
    if (rows := _rows(items)) is None:
        return list(items)
    count = number(current().scope, rows.length)
    count = plain_value(count, "the length of a list") if isinstance(count, Tracer) else count
    return [item_at(items, algebra.expr(position)) for position in range(count)]


def _position(items: Sequence[Any], index: Any, problem: str = "index {0} is out of range for a list of {1}") -> Expr:
    """The position from the start that an index stands for. The program raises if it is out of range."""
    if isinstance(index, Traced) and index.dtype == BOOL and not index.ndim:
        index = index.astype(I64)
    if not isinstance(index, Traced):
        index = errors.natively(operator.index, index)
    position = arguments.integer(index[()] if isinstance(index, TracedArray) else index, "a list index")
    count = length(items)
    required = ctl.Requirement(position, -count, count - 1, "bounds", problem, (count,))
    if required.is_broken:
        errors.throw(IndexError(problem.format(position, count)))
    check(required)
    return ctl.wrapped(position, count)


def get(items: Sequence[Any], index: Any) -> Any:
    """`items[index]`"""
    if isinstance(index, slice):
        return _sliced(items, index)
    return item_at(items, _position(items, index))


def item_at(items: Sequence[Any], position: Expr) -> Any:
    """The item at a position that is known to be in range."""
    rows = _rows(items)
    if rows is None and position.value is not None:
        return heap.filled(items[position.value])
    if rows is None and not all(_is_made_of_numbers(form_of(item)) for item in items):
        return _picked(items, position)
    return _copy_of_item(items, position)


def _copy_of_item(items: Sequence[Any], position: Expr) -> Any:
    """A copy of an item, read from the columns. A write to the copy is made in the columns too."""
    with library_code():
        rows = as_rows(items)
        if type(items) is not list or not is_mutable(rows.item):
            return rows.get(position)
        listed = cast(list[Any], items)
        return Member(listed, lambda: as_rows(listed), position).item


def _is_made_of_numbers(form: Form) -> bool:
    if isinstance(form, Composite) and not isinstance(form, StaticItems):
        return all(map(_is_made_of_numbers, form.members))
    return isinstance(form, Scalar)


def _picked(items: Sequence[Any], position: Expr) -> Any:
    """The array or object at a run-time position.

    If unrolling short loops or compiling inputs in can make the position known, that is done. Otherwise a short list
    gives a choice among its items, and a long one gives a copy.
    """
    state = session()
    with library_code():
        tag = ops.from_expr(position)
    provenance = provenance_of(tag)
    counts = [count for body, _, count in state.loops if body in provenance.bodies]
    is_short = all(count is not None and count <= MAX_UNROLLED_FOR_ITEMS for count in counts)
    can_be_known = state.can_fix(provenance) and is_short
    if not can_be_known and len(items) <= MAX_CHOSEN_ITEMS:
        return Choice(tag, dict(enumerate(map(heap.filled, items)))).mapped(lambda item: item)
    if not can_be_known and not isinstance(item_form([*map(form_of, items)]), Failed):
        return _copy_of_item(items, position)
    return heap.filled(items[plain_value(tag, "the index of a list of arrays or objects")])


def _sliced(items: Sequence[Any], cut: Any) -> Any:
    """`items[cut]`. A list is sliced in columns if it is kept in them, or if a bound is a run-time value."""
    has_traced_bound = any(isinstance(bound, Tracer) for bound in (cut.start, cut.stop, cut.step))
    needs_columns = _rows(items) is not None or (type_of(items) is list and has_traced_bound)
    if not needs_columns:
        return _new(errors.natively(operator.getitem, items, cut))
    rows = as_rows(items)
    with library_code():
        start, count, step = indexing.slice_window(cut, rows.length)
        positions = ops.iota((count,)) * ops.from_expr(step) + ops.from_expr(start)
        return heap.made([rows.selected(positions)])


def _new(items: Any) -> Any:
    """Note a slice of a list as a new object, and give it."""
    return heap.made(items) if type(items) is list else items


def assign(items: list[Any], index: Any, value: Any) -> None:
    """`items[index] = value`"""
    if isinstance(index, slice):
        edit(items, lambda plain: operator.setitem(plain, cast(Any, index), static_items(value)))
        return
    position = _position(items, index, "assignment to index {0} of a list of {1}")
    if _rows(items) is None and (known := position.value) is not None:
        edit(items, lambda plain: operator.setitem(plain, known, value))
    else:
        with library_code():
            heap.record_of(items).replace(as_rows(items).set(position, value, form_of(value)))


def edit(items: list[Any], change: Callable[[list[Any]], Any]) -> Any:
    """Change a list whose length is known with Python's own code."""
    plain = static_items(items)
    result = errors.natively(change, plain)
    heap.record_of(items).replace(Listed(tuple(plain)))
    return result


def append(items: list[Any], value: Any) -> None:
    record = heap.record_of(heap.filled(items))
    if (rows := _rows(items)) is None:
        if record.is_older_than_region or record.source is not None:
            record.replace(Listed((*items, value)), moves_items=False)
        else:  # The list is as new as the open region, so no journal has to undo the change.
            with record.writing(value):
                items.append(value)
        return
    form = form_of(value)
    with library_code():
        longer = rows.widened(item_form([rows.item, form])).with_length(rows.length + 1)
        record.replace(longer.set(rows.length, value, form), moves_items=False)


def pop(items: list[Any]) -> Any:
    position = _position(items, -1, "pop from an empty list")
    item = item_at(items, position)
    truncate(items, length(items) - 1)
    return item


def truncate(items: list[Any], count: Any) -> None:
    """`del items[count:]`, for a count that is not more than the length."""
    size = count if isinstance(count, Expr) else arguments.integer(count, "a length")
    if _rows(items) is None and size.value is not None:
        heap.record_of(items).replace(Listed(tuple(items[: size.value])))
    else:
        heap.record_of(items).replace(replace(as_rows(items), length=size))


def copied(items: list[Any]) -> list[Any]:
    """`items.copy()`. Rows are immutable, so two lists can hold the same."""
    _rows(items)  # This reads a captured list, and refuses a stale one.
    return heap.made(items.copy())


def repeated(items: list[Any], times: Any) -> list[Any]:
    """`items * times`"""
    rows = as_rows(items)
    with library_code():
        count = algebra.maximum(arguments.integer(times, "a count"), 0)
        positions = ops.iota((rows.length * count,))
        period = ops.from_expr(algebra.maximum(rows.length, 1))
        return heap.made([rows.selected(positions % period).repeating()])


def rows_of(vector: Tracer, *, is_weak: bool) -> Rows:
    """The elements of a vector as the items of a list."""
    tensor_form = TensorForm((), vector.dtype, is_weak)
    return Rows(Scalar(tensor_form), vector.sizes[0], (Column(tensor_form, vector),), Storage())


def as_array(items: list[Any], dtype: Any = None) -> Any:
    """`np.array(items)` for a list that is kept in columns.

    NumPy makes a float64 vector of an empty list. Where the items would give another type, the program branches on the
    length.
    """
    rows = as_rows(items)
    empty = TracedArray.of(np.zeros(0, dtype))
    if rows.item == NOTHING:
        return empty

    def stacked() -> Any:
        return thawed(stack(rows, dtype))

    has_type_of_empty = isinstance(rows.item, Scalar) and (dtype is not None or rows.item.tensor_form.dtype == F64)
    if has_type_of_empty or session().plan.is_module:
        return stacked()
    return branching.branch(number(current().scope, rows.length) > 0, stacked, lambda: empty)


def stack(rows: Rows, dtype: Any = None) -> Tracer:
    """The items of a list, stacked along a new first axis."""
    rows.storage.require_current()
    with library_code():
        columns = iter([column.stacked(rows.length) for column in rows.columns])
        stacked = _stacked(rows.item, columns)
        return stacked if dtype is None else ops.cast(stacked, as_dtype(dtype))


def _stacked(form: Form, columns: Iterator[Tracer]) -> Tracer:
    """The array of all items of a form, made from the next of its stacked columns."""
    if isinstance(form, Scalar | Array):
        return next(columns)
    if isinstance(form, Container) and isinstance(form.contents, StaticItems):
        form = form.contents
    if isinstance(form, Composite) and form.members:
        members = promotion.promote([_stacked(member, columns) for member in form.members])
        return ops.concat([ops.expand(member, [1]) for member in members], 1)
    if not isinstance(form, Either):
        raise UnknownValueError("the items of this list are not numbers or arrays, so cannot become an array")
    tags = next(columns)
    found, *others = promotion.promote([_stacked(case, columns) for case in form.cases])
    for case, option in enumerate(others, 1):
        found = ops.where(ops.expand(tags == case, range(1, found.ndim)), option, found)
    return found


def concatenated(rows: Rows) -> Tracer:
    """`np.concatenate(items)`"""
    rows.storage.require_current()
    if not isinstance(rows.item, Array) or not rows.item.tensor_form.sizes:
        raise ArgumentError("concatenate needs arrays with at least one axis")
    with library_code():
        check(ctl.Requirement(rows.length, 1, INT_MAX, "domain", "need at least one array to concatenate"))
        return rows.columns[0].concatenated(rows.length)
