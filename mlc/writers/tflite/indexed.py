"""Gathers, scatters, and the ops that order or choose elements."""

import math

import numpy as np
from xdsl.ir import SSAValue

from mlc.base import algebra, dtypes
from mlc.base.algebra import ONE, ZERO, Expr
from mlc.base.dtypes import BOOL, F32, I32
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.elementwise import widened
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.movement import padded, sliced
from mlc.writers.tflite.translator import Translator, writes
from mlc.writers.tflite.views import View

_SEGMENTS = {
    Combiner.ADD: ("UNSORTED_SEGMENT_SUM", "ADD"),
    Combiner.MUL: ("UNSORTED_SEGMENT_PROD", "MUL"),
    Combiner.MIN: ("UNSORTED_SEGMENT_MIN", "MINIMUM"),
    Combiner.MAX: ("UNSORTED_SEGMENT_MAX", "MAXIMUM"),
    Combiner.OR: ("UNSORTED_SEGMENT_MAX", "MAXIMUM"),
    Combiner.AND: ("UNSORTED_SEGMENT_MIN", "MINIMUM"),
}


def _wrapped(translator: Translator, indices: SSAValue, size: Expr) -> Tensor:
    """Indices with each negative one counted from the end, which the format does not do itself."""
    builder = translator.builder
    x = builder.narrowed(translator.tensor(indices))
    if translator.signs.is_natural(indices):
        return x
    from_end = builder.elementwise("ADD", x, builder.index(size, x.dtype))
    return builder.elementwise("SELECT_V2", builder.elementwise("LESS", x, 0), from_end, x)


def _is_own_position(translator: Translator, indices: SSAValue, axis: int) -> bool:
    """Whether each index is its own position along an axis."""
    view = translator.views[indices]
    x = view.tensor.operands[0] if view.tensor.kind == "CAST" else view.tensor
    is_range = x.kind == "RANGE" or (x.data is not None and np.array_equal(x.data.ravel(), np.arange(x.data.size)))
    return is_range and view.stored_axes == ([] if view.shape[axis] == 1 else [axis])


@writes(ten.GatherOp)
def _gather(translator: Translator, op: ten.GatherOp) -> View | Tensor:
    builder = translator.builder
    shape = translator.shape(op.input)
    axes = op.axes.data
    index_shape = translator.shape(op.indices[0])
    rank = len(index_shape)
    if len(axes) == 1:
        order = translator.views[op.input].layout
        position = order.index(axes[0])
        indices = _wrapped(translator, op.indices[0], shape[axes[0]])
        found = _gathered(builder, translator.tensor(op.input, order), indices, position, 0)
        others = [rank + axis - 1 if axis > axes[0] else rank + axis for axis in order if axis != axes[0]]
        return View.of(found, [*others[:position], *range(rank), *others[position:]])
    x = translator.tensor(op.input, [*axes, *(axis for axis in range(len(shape)) if axis not in axes)])
    indices = [_wrapped(translator, each, shape[axis]) for each, axis in zip(op.indices, axes, strict=True)]
    last = len(axes) - 1
    has_batch = rank >= last and x.shape[:last] == index_shape[:last]
    if has_batch and all(_is_own_position(translator, op.indices[k], k) for k in range(last)):
        return _gathered(builder, x, indices[-1], last, last)
    dtype = np.result_type(*(each.dtype for each in indices))
    coordinates = builder.pack([builder.cast(each, dtype) for each in indices], rank)
    return builder.emit("GATHER_ND", [x, coordinates], translator.shape(op.result))


def _gathered(builder: Builder, x: Tensor, indices: Tensor, axis: int, batch_rank: int) -> Tensor:
    """A gather. At the indices that TOPK_V2 has given, it is that operator's own values."""
    ranking = indices.producer
    if (
        ranking is not None
        and indices.kind == "TOPK_V2"
        and ranking.inputs[0] is x
        and axis == batch_rank == x.rank - 1
    ):
        return ranking.outputs[0]
    return builder.gather(x, indices, axis, batch_rank)


@writes(ten.ScatterOp)
def _scatter(translator: Translator, op: ten.ScatterOp) -> View:
    """The updates of each element are combined first, as segments. To set one, the last update for it is looked up."""
    builder = translator.builder
    apply = builder.elementwise
    axes = op.axes.data
    order = [*axes, *(axis for axis in range(types.rank(op.input)) if axis not in axes)]
    x = translator.tensor(op.input, order)
    row_shape = x.shape[len(axes) :]
    row_count = algebra.product(x.shape[: len(axes)])
    targets = _row_numbers(translator, op)
    rows = widened(builder, builder.reshape(x, (row_count, *row_shape)))
    updates = widened(builder, builder.reshape(translator.tensor(op.update), (*targets.shape, *row_shape)))

    def by_row(kind: str, values: Tensor) -> Tensor:
        return builder.emit(kind, [values, targets, builder.index(row_count, I32)], (row_count, *values.shape[1:]))

    last_update = by_row("UNSORTED_SEGMENT_MAX", builder.iota(targets.shape[0]))
    is_updated = builder.reshape(apply("GREATER_EQUAL", last_update, 0), (row_count, *[ONE] * len(row_shape)))
    if op.kind == Combiner.SET:
        result = apply("SELECT_V2", is_updated, builder.gather(updates, apply("MAXIMUM", last_update, 0), 0), rows)
    else:
        segment_kind, combiner = _SEGMENTS[op.kind]
        result = apply(combiner, rows, by_row(segment_kind, updates))
        if op.kind in (Combiner.MIN, Combiner.MAX):  # an empty segment is a finite number
            result = apply("SELECT_V2", is_updated, result, rows)
        elif op.kind in (Combiner.OR, Combiner.AND) and op.dtype != BOOL:
            result = builder.refused("it has no such operator", [], result.shape, result.dtype)
    return View.of(builder.reshape(builder.cast(result, op.dtype), x.shape), order)


def _row_numbers(translator: Translator, op: ten.ScatterOp) -> Tensor:
    """For each update, the row-major position of its indices. A lookup in 0, 1, 2, ... checks each of those."""
    builder = translator.builder
    shape = translator.shape(op.input)
    number: Tensor | None = None
    for indices, axis in zip(op.indices, op.axes.data, strict=True):
        checked = builder.gather(builder.iota(shape[axis]), _wrapped(translator, indices, shape[axis]), 0)
        earlier = number and builder.elementwise("MUL", number, builder.index(shape[axis], I32))
        number = checked if earlier is None else builder.elementwise("ADD", earlier, checked)
    assert number is not None
    return builder.reshape(number, (algebra.product(number.shape),))


@writes(ten.OrderingOp)
def _order(translator: Translator, op: ten.OrderingOp) -> View:
    """TOPK_V2 is a stable, descending sort along the last axis. An ascending one sorts the opposites."""
    builder = translator.builder
    axis = op.axis.data
    order = [*(other for other in translator.views[op.operands[0]].layout if other != axis), axis]
    x = widened(builder, translator.tensor(op.operands[0], order))
    count = translator.shape(op.result)[axis]
    shape = (*x.shape[:-1], count)

    def directed(y: Tensor) -> Tensor:
        return y if op.is_descending else builder.elementwise("SUB", -0.0 if dtypes.is_float(y.dtype) else -1, y)

    values, positions = builder.emit_all(
        "TOPK_V2", [directed(x), builder.index(count, I32)], [(shape, x.dtype), (shape, I32)]
    )
    return View.of(builder.cast(directed(values) if isinstance(op, ten.SortOp) else positions, op.dtype), order)


@writes(ten.CompressOp)
def _compress(translator: Translator, op: ten.CompressOp) -> Tensor:
    """A stable sort of the mask brings the kept elements to the front of each row."""
    builder = translator.builder
    x = translator.tensor(op.input)
    keep = translator.tensor(op.keep)
    shape = translator.shape(op.result)
    zero = builder.constant(0, x.dtype)
    ranked = [builder.cast(keep, I32), builder.index(x.shape[-1], I32)]
    positions = builder.emit_all("TOPK_V2", ranked, [(x.shape, I32)] * 2)[1]
    kept = builder.gather(builder.elementwise("SELECT_V2", keep, x, zero), positions, x.rank - 1, x.rank - 1)
    corner = (ZERO,) * x.rank
    kept = padded(builder, kept, zero, corner, (*corner[1:], algebra.maximum(shape[-1] - x.shape[-1], 0)))
    return sliced(builder, kept, corner, shape, [1] * x.rank)


@writes(ten.NmsOp)
def _nms(translator: Translator, op: ten.NmsOp) -> Tensor:
    """LiteRT's operator gives indices, also drops a box whose overlap equals the threshold, and repeats one of no area.

    A box of no area overlaps nothing, so it is taken out beforehand, and kept.
    """
    builder = translator.builder
    apply = builder.elementwise
    boxes = translator.tensor(op.boxes)
    if boxes.rank > 2:
        return builder.refused("it has no batch of suppressions", [], translator.shape(op.result), BOOL)
    count = boxes.shape[0]
    limit = builder.index(algebra.minimum(translator.sizes.read(op)[0][0], count), I32)
    corners = [builder.gather(boxes, builder.constant(k, I32), 1) for k in range(4)]
    is_empty = apply("LOGICAL_OR", apply("EQUAL", corners[0], corners[2]), apply("EQUAL", corners[1], corners[3]))
    positions = builder.iota(count)
    scores = apply("SELECT_V2", is_empty, -math.inf, apply("NEG", builder.cast(positions, F32)))
    just_above = apply("ADD", apply("MUL", translator.tensor(op.threshold), 1 + 2.0**-23), float(np.finfo(F32).tiny))
    operands = [
        boxes,
        scores,
        builder.index(count, I32),
        apply("MINIMUM", just_above, 1),
        builder.constant(-math.inf, F32),
    ]
    chosen, chosen_count = builder.emit_all("NON_MAX_SUPPRESSION_V4", operands, [((count,), I32), ((), I32)])
    is_valid = builder.cast(apply("LESS", positions, chosen_count), I32)
    votes = builder.emit("UNSORTED_SEGMENT_SUM", [is_valid, chosen, builder.index(count, I32)], (count,))
    survives = apply("LOGICAL_OR", is_empty, apply("GREATER", votes, 0))
    ranks = builder.emit("CUMSUM", [builder.cast(survives, I32), builder.constant(0, I32)], (count,), exclusive=False)
    return apply("LOGICAL_AND", survives, apply("LESS_EQUAL", ranks, limit))


@writes(ten.WithRuleOp)
def _named(translator: Translator, op: ten.WithRuleOp) -> list[Tensor]:
    """The importer marks the results of a NON_MAX_SUPPRESSION_V4, so that they can be written as one again."""
    operands = [translator.tensor(x) for x in op.arguments]
    return translator.builder.emit_all(op.rule.data, operands, [translator.type_of(x) for x in op.results])
