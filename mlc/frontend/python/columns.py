"""The arrays that hold a list which changes at run time. There is one column for each tensor of an item.

A column has room to spare and doubles when it is full, so appending takes amortised constant time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import I64
from mlc.dialects import tensor as ten
from mlc.frontend.control.branches import cond
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.promotion import Operand
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer

_FIRST_CAPACITY = 8
_COUNT = TensorForm.of(0)


@dataclass(frozen=True)
class Column:
    """Tensors of one shape, as the rows of an array."""

    tensor_form: TensorForm
    data: Tracer

    @property
    def parts(self) -> list[Operand]:
        """The tensors that hold the column."""
        return [self.data]

    def get(self, position: Expr) -> Tracer:
        row = ops.reshape(ops.narrow(self.data, 0, position, 1), self.data.sizes[1:])
        return row.with_weak(self.tensor_form.weak, self.tensor_form.bounds)

    def set(self, position: Expr, value: Operand) -> Column:
        return replace(self, data=_with_row(self.data, position, promotion.convert(value, self.tensor_form.dtype)))

    def changed(self, position: Expr, old: Operand, new: Operand) -> Column:
        """Like `set`, for a position that holds `old`. If a part of that has been updated, only the part is written."""
        if _is_same(old, new):
            return self
        if (patch := _patch(old, new)) is None:
            return self.set(position, new)
        update = ops.expand(patch.update, [0])
        return replace(self, data=ops.update_window(self.data, update, [position, *patch.starts], [1, *patch.steps]))

    def with_room_for(self, count: Expr) -> Column:
        return replace(self, data=_with_room(self.data, count))

    def stacked(self, count: Expr) -> Tracer:
        """The first `count` tensors, along a new first axis."""
        return ops.narrow(self.data, 0, 0, count)

    def concatenated(self, count: Expr) -> Tracer:
        """The first `count` tensors, end to end along their first axis."""
        _, rows, *others = self.data.sizes
        return ops.reshape(self.stacked(count), (count * rows, *others))

    def selected(self, positions: Tracer) -> Column:
        return replace(self, data=ops.gather(self.data, [positions], [0]))


@dataclass(frozen=True)
class RaggedColumn(Column):
    """Tensors whose sizes differ. Their elements follow one another, and a table has the start and sizes of each."""

    table: Tracer
    used: Operand

    @property
    def parts(self) -> list[Operand]:
        return [self.data, self.table, self.used]

    def get(self, position: Expr) -> Tracer:
        start, sizes = self._entry(position)
        return ops.reshape(ops.narrow(self.data, 0, start, algebra.product(sizes)), sizes)

    def set(self, position: Expr, value: Operand) -> Column:
        return self._set_at(
            position, promotion.array(value, self.tensor_form.dtype), arguments.integer(self.used, "an offset")
        )

    def changed(self, position: Expr, old: Operand, new: Operand) -> Column:
        if _is_same(old, new):
            return self
        start, sizes = self._entry(position)
        if len(sizes) == 1 and (patch := _patch(old, new)) is not None:
            return replace(
                self, data=ops.update_window(self.data, patch.update, [start + patch.starts[0]], patch.steps)
            )
        elements = promotion.array(new, self.tensor_form.dtype)
        has_grown = algebra.less(algebra.product(sizes), algebra.product(elements.sizes))
        moved_start = start + has_grown * (arguments.integer(self.used, "an offset") - start)
        return self._set_at(position, elements, current().shortened(moved_start))

    def _set_at(self, position: Expr, elements: Tracer, start: Expr) -> Column:
        end = start + algebra.product(elements.sizes)
        data = ops.update_window(_with_room(self.data, end), ops.flatten(elements), [start], [1])
        entry = promotion.array([ops.from_expr(e) for e in (start, *elements.sizes)])
        used = ops.from_expr(algebra.maximum(end, arguments.integer(self.used, "an offset"))).with_weak(
            True, _COUNT.bounds
        )
        return replace(self, data=data, table=_with_row(self.table, position, entry), used=used)

    def with_room_for(self, count: Expr) -> Column:
        return replace(self, table=_with_room(self.table, count))

    def stacked(self, count: Expr) -> Tracer:
        table = ops.narrow(self.table, 0, 0, count)
        sizes = self._common_sizes(table, 0)
        offsets = table[:, :1] + ops.iota((ONE, algebra.product(sizes)), 1)
        return ops.reshape(ops.gather(self.data, [offsets], [0]), (count, *sizes))

    def concatenated(self, count: Expr) -> Tracer:
        table = ops.narrow(self.table, 0, 0, count)
        others = self._common_sizes(table, 1)
        starts = table[:, 0]
        lengths = table[:, 1]
        row_size = ops.from_expr(algebra.product(others))
        first_rows = lengths.cumsum() - lengths
        shifts = (starts - first_rows * row_size).repeat(lengths)
        row_starts = shifts + ops.iota(shifts.sizes) * row_size
        offsets = ops.expand(row_starts, [1]) + ops.iota((algebra.product(others),))
        return ops.reshape(ops.gather(self.data, [offsets], [0]), (shifts.sizes[0], *others))

    def _common_sizes(self, table: Tracer, first_axis: int) -> Shape:
        """The sizes from an axis on, in which all the tensors must agree."""
        sizes = self._sizes([table[:, axis + 1].max(initial=0) for axis in range(len(self.tensor_form.sizes))])
        for axis in range(first_axis, len(sizes)):
            is_equal = table[:, axis + 1] == ops.from_expr(sizes[axis])
            arguments.require(is_equal, f"the arrays of this list differ in size on axis {axis}", "shape")
        return sizes[first_axis:]

    def selected(self, positions: Tracer) -> Column:
        return replace(self, table=ops.gather(self.table, [positions], [0]))

    def _entry(self, position: Expr) -> tuple[Expr, Shape]:
        """Where the elements of one tensor start, and its sizes."""

        def field(k: int) -> Tracer:
            return ops.reshape(ops.window(self.table, [position, k], (ONE, ONE), [1, 1]), ())

        start, *sizes = map(field, range(self.table.shape[1]))
        return current().expr(start), self._sizes(sizes)

    def _sizes(self, found: Sequence[Tracer]) -> Shape:
        """A tensor's sizes: the form's where it has them, and elsewhere those found in the table."""
        pairs = zip(self.tensor_form.sizes, found, strict=True)
        return tuple(
            current().expr(size.with_weak(True, (0, MAX_SIZE))) if fixed is None else fixed for fixed, size in pairs
        )


class _Patch(NamedTuple):
    """An update of a slice."""

    update: Tracer
    starts: Shape
    steps: Sequence[int]


def _source(x: Operand) -> SSAValue | None:
    """The value of an array, whatever has been stated of its shape since."""
    return _before_shapes(current().value(x)) if isinstance(x, Tracer) and x.ndim else None


def _before_shapes(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, ten.AsShapeOp):
        value = op.input
    return value


def _is_same(old: Operand, new: Operand) -> bool:
    return old is new or (_source(old) is not None and _source(old) is _source(new))


def _patch(old: Operand, new: Operand) -> _Patch | None:
    """The one update that makes an array into another, if there is one."""
    source = _source(new)
    op = None if source is None else source.owner
    if not isinstance(op, ten.UpdateSliceOp) or _before_shapes(op.input) is not _source(old):
        return None
    trace = current()
    return _Patch(trace.tensor(op.update), trace.sizes.read(op)[0], op.steps.data)


def part_forms(tensor_form: TensorForm) -> list[TensorForm]:
    """The types of the `parts` of a column."""
    if None not in tensor_form.sizes:
        return [TensorForm((None, *tensor_form.sizes), tensor_form.dtype, False)]
    return [
        TensorForm((None,), tensor_form.dtype, False),
        TensorForm((None, algebra.expr(1 + len(tensor_form.sizes))), I64, False),
        _COUNT,
    ]


def from_parts(tensor_form: TensorForm, parts: Iterator[Tracer]) -> Column:
    """The column that the next of these tensors hold."""
    if None not in tensor_form.sizes:
        return Column(tensor_form, next(parts))
    return RaggedColumn(tensor_form, next(parts), next(parts), next(parts))


def holding(tensor_form: TensorForm, values: Sequence[Operand]) -> Column:
    """A new column with these values."""
    if values and None not in tensor_form.sizes:
        if not any(isinstance(value, Tracer) for value in values):
            return Column(tensor_form, promotion.array(list(values), tensor_form.dtype))
        rows = [ops.expand(promotion.convert(value, tensor_form.dtype), [0]) for value in values]
        return Column(tensor_form, ops.concat(rows, 0))
    column = from_parts(tensor_form, (part.blank() for part in part_forms(tensor_form)))
    for position, value in enumerate(values):
        column = column.with_room_for(algebra.expr(position + 1)).set(algebra.expr(position), value)
    return column


def items_of(tensor_form: TensorForm, parts: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
    """The tensors of a column that a call has returned. They share no memory with each other."""
    data = next(parts)
    if None not in tensor_form.sizes:
        return list(data[:count])
    table = next(parts)
    _ = next(parts)
    return [data[start : start + np.prod(sizes)].reshape(sizes).copy() for start, *sizes in table[:count].tolist()]


def _with_row(array: Tracer, position: Expr, row: Tracer) -> Tracer:
    row = ops.reshape(ops.as_shape(row, array.sizes[1:]), (ONE, *array.sizes[1:]))
    return ops.update_window(array, row, [position, *[ZERO] * (array.ndim - 1)], [1] * array.ndim)


def _with_room(array: Tracer, count: Expr) -> Tracer:
    """The array with at least so many rows."""

    def doubled() -> Tracer:
        added = algebra.maximum(array.sizes[0], count, _FIRST_CAPACITY)
        spare = ops.full((added, *array.sizes[1:]), 0, array.dtype)
        return ops.concat([array, spare], 0)

    is_full = algebra.less(array.sizes[0], count)
    if is_full.value is not None:
        return doubled() if is_full.value else array
    return cond(ops.from_expr(is_full), doubled, lambda: array)
