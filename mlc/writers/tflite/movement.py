"""The ops that make tensors and scalars, or move elements."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, F32, I32, I64, U64
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.index import ExprOp
from mlc.writers.tflite import views
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.translator import Translator, writes
from mlc.writers.tflite.views import View

_Item = TypeVar("_Item")


def picked(items: Sequence[_Item], order: Sequence[int]) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in order)


@writes(ten.ConstantOp)
def _constant(translator: Translator, op: ten.ConstantOp) -> View | Tensor:
    constant = op.value.data
    if constant.is_splat and constant.array.size:
        return View.of(translator.builder.constant(constant.array.flat[0], op.dtype), [], translator.shape(op.result))
    return translator.builder.constant(constant.array)


@writes(ten.EmptyOp)
def _empty(translator: Translator, op: ten.EmptyOp) -> View:
    return View.of(translator.builder.constant(0, op.dtype), [], translator.shape(op.result))


@writes(ten.IotaOp)
def _iota(translator: Translator, op: ten.IotaOp) -> View:
    builder = translator.builder
    shape = translator.shape(op.result)
    return View.of(builder.cast(builder.iota(shape[op.axis.data]), op.dtype), [op.axis.data], shape)


@writes(ten.FromElementsOp)
def _from_elements(translator: Translator, op: ten.FromElementsOp) -> Tensor:
    builder = translator.builder
    elements = [builder.cast(translator.tensor(element), op.dtype) for element in op.elements]
    return builder.reshape(builder.pack(elements, 0) if len(elements) > 1 else elements[0], translator.shape(op.result))


@writes(ten.DimOp)
def _dim(translator: Translator, op: ten.DimOp) -> Tensor:
    builder = translator.builder
    x = translator.tensor(op.input)
    shape = builder.emit("SHAPE", [x], (algebra.expr(x.rank),), I32, outType=I32)
    return builder.gather(shape, builder.constant(op.axis.data, I32), 0)


@writes(ExprOp)
def _size(translator: Translator, op: ExprOp) -> Tensor:
    return translator.builder.index(translator.sizes.read(op)[0][0], I64)


@writes(ten.ExtractOp)
def _extract(translator: Translator, op: ten.ExtractOp) -> View | Tensor:
    builder = translator.builder
    if (mask := _counted_mask(op.input)) is not None:
        x = builder.cast(translator.tensor(mask, translator.views[mask].layout), I32)
        return builder.emit("SUM", [x, builder.integers(range(x.rank))], (), keepDims=False)
    (position,) = translator.sizes.read(op)
    if not position:
        return translator.views[op.input]
    element = sliced(builder, translator.tensor(op.input), position, (ONE,) * len(position), [1] * len(position))
    return View.of(element, [None] * element.rank, ())


def _counted_mask(value: SSAValue) -> SSAValue | None:
    """The mask whose true elements a value counts, if it is such a sum.

    That is in uint64, which the format cannot add.
    """
    total = value.owner
    if not isinstance(total, ten.ReduceOp) or (total.kind, total.dtype, types.rank(value)) != (Combiner.ADD, U64, 0):
        return None
    ones = total.input.owner
    return ones.input if isinstance(ones, ten.CastOp) and types.dtype_of(ones.input) == BOOL else None


@writes(ten.InsertOp)
def _insert(translator: Translator, op: ten.InsertOp) -> Tensor:
    builder = translator.builder
    x = translator.tensor(op.input)
    element = builder.reshape(builder.cast(translator.tensor(op.element), x.dtype), (ONE,) * x.rank)
    return _updated(builder, x, element, translator.sizes.read(op)[0])


@writes(ten.TransposeOp)
def _transpose(translator: Translator, op: ten.TransposeOp) -> View:
    return translator.views[op.input].transposed(op.axes.data)


@writes(ten.AsShapeOp)
def _as_shape(translator: Translator, op: ten.AsShapeOp) -> View:
    return translator.views[op.input]


@writes(ten.ReshapeOp)
def _reshape(translator: Translator, op: ten.ReshapeOp) -> View:
    return views.reshaped(translator.builder, translator.views[op.input], translator.shape(op.result))


@writes(ten.BroadcastOp)
def _broadcast(translator: Translator, op: ten.BroadcastOp) -> View | Tensor:
    view = translator.views[op.input]
    shape = translator.shape(op.result)
    new_axes = len(shape) - len(view.shape)
    may_stretch = any(view.shape[axis] != shape[new_axes + axis] for axis in view.stored_axes)
    if may_stretch:  # a dynamic size that may be 1
        return translator.builder.broadcast(translator.tensor(op.input), shape)
    return View(view.tensor, (None,) * new_axes + view.axes, shape)


@writes(ten.ConcatOp)
def _concat(translator: Translator, op: ten.ConcatOp) -> View:
    computed = [view for x in op.inputs if (view := translator.views[x]).tensor.data is None]
    order = max(computed or [translator.views[op.inputs[0]]], key=lambda view: len(view.stored_axes)).layout
    filled = [x for x in op.inputs if translator.shape(x)[op.axis.data] != 0] or op.inputs
    pieces = [translator.tensor(x, order) for x in filled]
    shape = picked(translator.shape(op.result), order)
    return View.of(translator.builder.emit("CONCATENATION", pieces, shape, axis=order.index(op.axis.data)), order)


def sliced(builder: Builder, x: Tensor, starts: Shape, shape: Shape, steps: Sequence[int]) -> Tensor:
    """A slice of a tensor. An axis that is taken to its end is marked so, since its size may be dynamic."""
    if set(steps) == {1}:
        sizes = [
            -1 if start + size == whole else size for start, size, whole in zip(starts, shape, x.shape, strict=True)
        ]
        return builder.emit("SLICE", [x, builder.integers(starts), builder.integers(sizes)], shape)
    # A negative end counts from the end of the axis, and so can also stand before the first element.
    stops = [start + size * step for start, size, step in zip(starts, shape, steps, strict=True)]
    ends = [stop if step > 0 else stop - whole for stop, step, whole in zip(stops, steps, x.shape, strict=True)]
    is_open = [
        (start, size, step) == (ZERO, whole, 1)
        for start, size, step, whole in zip(starts, shape, steps, x.shape, strict=True)
    ]
    bounds = [starts, [0 if flag else end for flag, end in zip(is_open, ends, strict=True)], steps]
    end_mask = sum(1 << axis for axis, flag in enumerate(is_open) if flag)
    return builder.emit("STRIDED_SLICE", [x, *map(builder.integers, bounds)], shape, endMask=end_mask)


@writes(ten.SliceOp)
def _slice(translator: Translator, op: ten.SliceOp) -> View:
    order = translator.views[op.input].layout
    x = translator.tensor(op.input, order)
    starts, shape = (picked(group, order) for group in translator.sizes.read(op))
    piece = _piece_of_split(translator, op, x, starts, shape)
    return View.of(piece or sliced(translator.builder, x, starts, shape, picked(op.steps.data, order)), order)


def _piece_of_split(translator: Translator, op: ten.SliceOp, x: Tensor, starts: Shape, shape: Shape) -> Tensor | None:
    """Where a tensor's slices cut it into equal pieces along an axis, one SPLIT gives them all."""
    cut_axes = [axis for axis in range(x.rank) if shape[axis] != x.shape[axis]]
    if len(cut_axes) != 1 or set(op.steps.data) != {1} or x.dtype not in (I32, I64, F32):
        return None
    (axis,) = cut_axes
    start = starts[axis].value
    size = shape[axis].value
    whole = x.shape[axis].value
    if start is None or not size or whole is None or start % size or whole % size:
        return None
    count = whole // size
    if sum(isinstance(use.operation, ten.SliceOp) for use in op.input.uses) < count:
        return None
    builder = translator.builder
    split = builder.emit_all("SPLIT", [builder.constant(axis, I32), x], [(shape, x.dtype)] * count, numSplits=count)
    return split[start // size]


def padded(builder: Builder, x: Tensor, fill: Tensor, lows: Shape, highs: Shape) -> Tensor:
    shape = tuple(low + size + high for low, size, high in zip(lows, x.shape, highs, strict=True))
    if shape == x.shape:
        return x
    flat = builder.integers([width for pair in zip(lows, highs, strict=True) for width in pair])
    widths = builder.reshape(flat, (algebra.expr(x.rank), algebra.expr(2)))
    if fill.number == 0:
        return builder.emit("PAD", [x, widths], shape)
    return builder.emit("PADV2", [x, widths, builder.reshape(fill, ())], shape)


def _updated(builder: Builder, x: Tensor, update: Tensor, starts: Sequence[Expr]) -> Tensor:
    return builder.emit("DYNAMIC_UPDATE_SLICE", [x, update, builder.integers(starts)], x.shape)


@writes(ten.UpdateSliceOp)
def _update_slice(translator: Translator, op: ten.UpdateSliceOp) -> View:
    builder = translator.builder
    base = translator.views[op.input]
    order = (base if base.stored_axes else translator.views[op.update]).layout
    update = translator.tensor(op.update, order)
    starts = picked(translator.sizes.read(op)[0], order)
    steps = picked(op.steps.data, order)
    if set(steps) != {1}:
        return View.of(_with_strided_update(builder, translator.tensor(op.input, order), update, starts, steps), order)
    if base.stored_axes:
        return View.of(_updated(builder, translator.tensor(op.input, order), update, starts), order)
    shape = picked(base.shape, order)
    highs = tuple(whole - start - size for whole, start, size in zip(shape, starts, update.shape, strict=True))
    return View.of(padded(builder, update, base.tensor, starts, highs), order)


def _with_strided_update(builder: Builder, x: Tensor, update: Tensor, starts: Shape, steps: Sequence[int]) -> Tensor:
    """Each element takes the nearest one of the update, and keeps that where the slice has it."""
    op = builder.elementwise
    masks: list[Tensor] = []
    for axis, (start, step, count) in enumerate(zip(starts, steps, update.shape, strict=True)):
        if (start, step, count) != (ZERO, 1, x.shape[axis]):
            offsets = op("SUB", builder.iota(x.shape[axis]), builder.index(start, I32))
            nearest = op("MAXIMUM", op("MINIMUM", op("FLOOR_DIV", offsets, step), builder.index(count - 1, I32)), 0)
            update = builder.gather(update, nearest, axis)
            is_updated = op("EQUAL", op("MUL", nearest, step), offsets)
            masks.append(builder.reshape(is_updated, (x.shape[axis], *[ONE] * (x.rank - axis - 1))))
    return op("SELECT_V2", builder.folded("LOGICAL_AND", masks), update, x)


@writes(ten.WindowOp)
def _window(translator: Translator, op: ten.WindowOp) -> View:
    """Outside a convolution or a pool, each axis is looked up in a table of positions."""
    builder = translator.builder
    shape = translator.shape(op.result)
    order = translator.views[op.input].layout
    x = translator.tensor(op.input, order)
    for own_axis, (axis, step, dilation) in enumerate(op.slides, len(order)):
        starts = builder.reshape(builder.elementwise("MUL", builder.iota(shape[axis]), step), (shape[axis], ONE))
        offsets = builder.elementwise("MUL", builder.iota(shape[own_axis]), dilation)
        x = builder.gather(x, builder.elementwise("ADD", starts, offsets), order.index(axis))
        order.insert(order.index(axis) + 1, own_axis)
    return View.of(x, order)
