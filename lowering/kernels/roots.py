"""The loops that write a kernel's results."""

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Shape, ceildiv, minimum
from mlc.base.dtypes import widened
from mlc.base.functions import Combiner
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Index, interleave, unreshape, window_index
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.dsl import Buffer, Val, combining
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.matmul import matmul

LONG_ROW_BYTES = 1024
STRIP_BYTES = 16 * 1024
ROWS_AT_ONCE = 4  # more streams than this compete for the same cache sets


def elementwise(elements: Elements, values: Sequence[SSAValue], outs: Sequence[Buffer]) -> None:
    shape = elements.sizes.shape(values[0])
    if 0 not in shape:
        with elements.k.grid(shape) as index:
            results = [elements.at(value, index) for value in values]  # all before any store, which may overwrite
            for out, result in zip(outs, results, strict=True):
                out[algebra.linearize(index, shape)] = result


def _copy_box(elements: Elements, value: SSAValue, out: Buffer, starts: Shape, extents: Shape) -> None:
    if 0 not in extents:
        with elements.k.grid(extents) as counters:
            index = tuple(start + counter for start, counter in zip(starts, counters, strict=True))
            out[algebra.linearize(index, elements.sizes.shape(value))] = elements.at(value, index)


def concat(elements: Elements, op: ten.ConcatOp, out: Buffer) -> None:
    axis = op.axis.data
    shape = elements.sizes.shape(op.result)
    start = ZERO
    if axis == len(shape) - 1 and 0 not in shape and all(elements.sizes.shape(x)[-1] == 1 for x in op.inputs):
        _interleave(elements, op, out)
        return
    for piece in op.inputs:
        if 0 not in (extents := elements.sizes.shape(piece)):
            with elements.k.grid(extents) as index:
                placed = (*index[:axis], start + index[axis], *index[axis + 1 :])
                out[algebra.linearize(placed, shape)] = elements.at(piece, index)
        start += extents[axis]


def _interleave(elements: Elements, op: ten.ConcatOp, out: Buffer) -> None:
    """Join columns in one pass that stores them side by side, as for the two parts of a complex result."""
    shape = elements.sizes.shape(op.result)
    with elements.k.grid(shape[:-1]) as index:
        row = [elements.at(column, (*index, ZERO)) for column in op.inputs]
        for position, element in enumerate(row):
            out[algebra.linearize((*index, algebra.expr(position)), shape)] = element


def _copy_surroundings(elements: Elements, op: ten.UpdateSliceOp, out: Buffer) -> None:
    """Copy the elements that an update leaves as they are."""
    sizes = elements.sizes
    shape = sizes.shape(op.result)
    starts = sizes.read(op)[0]
    extents = sizes.shape(op.update)
    for axis, (start, extent, size) in enumerate(zip(starts, extents, shape, strict=True)):
        for low, high in ((ZERO, start), (start + extent, size)):
            corner = (*starts[:axis], low, *[ZERO] * (len(shape) - axis - 1))
            _copy_box(elements, op.input, out, corner, (*extents[:axis], high - low, *shape[axis + 1 :]))


def product(elements: Elements, op: ten.ProductOp, end: ten.TensorOp, out: Buffer, target: Target) -> None:
    """Build a product with its epilogue. `end` is the last op of that, or else the product itself."""
    sizes, value = elements.sizes, end.result
    if isinstance(end, ten.UpdateSliceOp):
        _copy_surroundings(elements, end, out)
        value = end.update

    def finish(position: Index, total: Val) -> None:
        elements.finished = total
        index = unreshape(position, sizes.shape(op.result), sizes.shape(value))
        placed = window_index(end, index, sizes) if isinstance(end, ten.UpdateSliceOp) else index
        out[algebra.linearize(placed, sizes.shape(end.result))] = elements.at(value, index)

    matmul(elements, op, finish, target)


def update_slice(elements: Elements, op: ten.UpdateSliceOp, out: Buffer, in_place: bool) -> None:
    sizes = elements.sizes
    shape, extents = sizes.shape(op.result), sizes.shape(op.update)
    if not in_place and set(op.steps.data) <= {1}:
        _copy_surroundings(elements, op, out)
    elif not in_place:
        elementwise(elements, [op.input], [out])
    if 0 not in extents:
        with elements.k.grid(extents) as index:
            out[algebra.linearize(window_index(op, index, sizes), shape)] = elements.at(op.update, index)


def scatter(elements: Elements, op: ten.ScatterOp, out: Buffer, in_place: bool) -> None:
    k = elements.k
    shape = elements.sizes.shape(op.result)
    extents = elements.sizes.shape(op.update)
    if not in_place:
        elementwise(elements, [op.input], [out])
    if 0 in extents:
        return
    rank = types.rank(op.indices[0])
    with ExitStack() as loops:
        # These loops run in order, because the indices may repeat.
        counters = tuple(loops.enter_context(k.range(0, extent)) for extent in extents[:rank])
        positions = elements.checked_positions(op, counters)
        with k.grid(extents[rank:]) as rest:
            offset = algebra.linearize(interleave(rest, op.axes.data, positions), shape)
            update = elements.at(op.update, (*counters, *rest))
            if op.kind != Combiner.SET:
                wide = widened(op.dtype)
                update = combining.merge(op.kind, out[offset].astype(wide), update.astype(wide)).astype(op.dtype)
            out[offset] = update


def has_long_rows(value: SSAValue, axis: int, sizes: ten.Sizes) -> bool:
    """Whether the rows are long enough for `partial_reduction` to reduce the value along this axis."""
    shape, dtype = sizes.shape(value), types.dtype_of(value)
    return axis < len(shape) - 1 and dtype == widened(dtype) and estimate(shape[-1]) * dtype.itemsize >= LONG_ROW_BYTES


def partial_reduction(elements: Elements, op: ten.PartialReduceOp, out: Buffer) -> None:
    """Reduce blocks of long rows. A few at a time are added to the result's row, so memory is read nearly in order."""
    k = elements.k
    axis = op.axis.data
    shape = elements.sizes.shape(op.result)
    if 0 in shape:
        return
    rows = elements.sizes.shape(op.input)[axis]
    width = STRIP_BYTES // op.dtype.itemsize
    is_even = rows % ROWS_AT_ONCE == 0 and op.block.data % ROWS_AT_ONCE == 0
    with k.grid((*shape[:-1], ceildiv(shape[-1], width))) as (*index, strip):
        top = index[axis] * op.block.data
        height = minimum(op.block.data, rows - top)
        with (
            k.range(0, ceildiv(height, ROWS_AT_ONCE)) as group,
            k.parallel(0, minimum(width, shape[-1] - strip * width)) as c,
        ):
            first = group * ROWS_AT_ONCE
            column = strip * width + c

            def element(r: Expr) -> list[Val]:
                return [elements.at(op.input, (*index[:axis], top + first + r, *index[axis + 1 :], column))]

            count = algebra.expr(ROWS_AT_ONCE) if is_even else minimum(ROWS_AT_ONCE, height - first)
            part = elements.reduce(op.kind, ZERO, count, element)[0]
            offset = algebra.linearize((*index, column), shape)
            out[offset] = Val.of_index(k, group).eq(0).select(part, combining.merge(op.kind, out[offset], part))
