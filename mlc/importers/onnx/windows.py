"""Cutting and padding. Bounds that are made of sizes stay in the algebra, and others are resolved as tensors."""

from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, Expr
from mlc.base.dtypes import I64
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers.onnx.node import ALL, Node, as_tensor, axes_of, rule
from mlc.importers.onnx.shapes import computed_size, listed, rearranged, sizes_of
from mlc.importers.operators import slicing
from mlc.importers.values import Symbolic, Value

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


def _is_data(e: Expr) -> bool:
    """Whether an expression has a variable that may be negative, so is not made of sizes alone."""
    return any(var.bounds[0] < 0 for var in e.vars)


def _number(e: Expr) -> Any:
    return number(current().scope, e)


def _positive_part(e: Expr) -> Expr:
    return computed_size(fn.maximum(ops.from_expr(e), 0)) if _is_data(e) else algebra.maximum(e, 0)


def _clamped(e: Expr, limit: Expr) -> Expr:
    """The nearest value from 0 to a limit."""
    if any(var.bounds[1] > MAX_SIZE for var in e.vars | limit.vars):
        return computed_size(fn.clip(ops.from_expr(e), 0, ops.from_expr(limit)))
    return algebra.minimum(algebra.maximum(e, 0), limit)


@rule("Split", values=ALL)
def split(node: Node, x: Value, sizes: Value | None = None) -> list[Value]:
    axis = arguments.axis(node.integer("axis", 0), x.ndim)
    count = len(node.outputs)
    if sizes is not None or "split" in node:
        stated = listed(np.array(node.integers("split"), I64) if sizes is None else sizes)
    else:
        whole = sizes_of(x)[axis]
        each = algebra.ceildiv(whole, count) if "num_outputs" in node else whole // count
        stated = [algebra.maximum(algebra.minimum(each, whole - k * each), 0) for k in range(count)]
    if {len(stated), node.integer("num_outputs", count)} != {count}:
        raise ShapeError(f"Split has {count} outputs, which is not its number of pieces")
    lengths = [_number(_positive_part(arguments.count(_number(n), "the size of a piece"))) for n in stated]
    if isinstance(x, Symbolic):
        return [rearranged(x, lambda x, k=k: slicing.split_by_sizes(x, lengths, axis)[k], sizes) for k in range(count)]
    return list(slicing.split_by_sizes(as_tensor(x, "the input"), lengths, axis))


@rule("Slice", values=ALL)
def slice_(node: Node, x: Value, *operands: Any) -> Value:
    if node.opset < 10:
        operands = tuple(np.array(node.integers(name), I64) for name in ("starts", "ends"))
    starts, ends = operands[:2]
    axes, steps = (*operands[2:], None, None)[:2]
    firsts = listed(starts)
    lasts = listed(ends)
    chosen = axes_of(node, axes) if axes is not None or "axes" in node else range(len(firsts))
    strides = [algebra.ONE] * len(firsts) if steps is None else listed(steps)
    if not len(firsts) == len(lasts) == len(chosen) == len(strides):
        raise ShapeError("Slice's starts, ends, axes and steps differ in length")

    def cut(x: Tracer) -> Tracer:
        for axis, first, last, step in zip(arguments.axes(chosen, x.ndim), firsts, lasts, strides, strict=True):
            x = _cut(x, axis, first, last, step)
        return x

    return rearranged(x, cut, *operands)


def _cut(x: Tracer, axis: int, first: Expr, last: Expr, step: Expr) -> Tracer:
    """x sliced along one axis.

    Unlike Python's, a backward slice that starts before the axis starts at its first element. An end of `_OPEN_ENDS`
    means the end of the axis in either direction.
    """
    if step.value is not None and not _is_data(first) and not _is_data(last):
        first = algebra.maximum(first, -x.sizes[axis]) if step.value < 0 else first
        end = None if last.value in _OPEN_ENDS else _number(last)
        return x[(*[slice(None)] * axis, slice(_number(first), end, step.value))]
    n, start, stop, stride = map(ops.from_expr, (x.sizes[axis], first, last, step))
    arguments.require(stride != 0 if step.value is None else step != 0, "the step of a slice cannot be zero")
    backwards = ops.cast(stride < 0, I64)
    start = fn.clip(fn.where(start < 0, start + n, start), 0, n - backwards)
    is_open = (stop == _OPEN_ENDS[0]) | (stop == _OPEN_ENDS[1])
    stop = fn.where(is_open & (stride < 0), -n - 1, stop)
    stop = fn.clip(fn.where(stop < 0, stop + n, stop), -backwards, n - backwards)
    length = computed_size(fn.maximum(-((start - stop) // stride), 0))
    if step == 1:
        return ops.narrow(x, axis, computed_size(start), length)
    return fn.take(x, start + ops.iota((length,)) * stride, axis)


@rule("Pad", values=[1, 3])
def pad(node: Node, x: Tracer, pads: Value | None = None, fill: Any = None, axes: Value | None = None) -> Tracer:
    """Pad the chosen axes. A negative width cuts, before the other side is padded."""
    amounts = listed(np.array(node.integers("pads"), I64) if pads is None else pads)
    chosen = arguments.axes(None if axes is None else axes_of(node, axes), x.ndim)
    if len(amounts) != 2 * len(chosen):
        raise ShapeError(f"Pad has {len(amounts)} widths for {len(chosen)} axes")
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    widths: list[Any] = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        whole = x.sizes[axis]
        size = _positive_part(arguments.count(_number(whole + before + after), "the size that Pad leaves"))
        if algebra.proves_le(0, before) and algebra.proves_le(0, after):
            widths[axis] = (_number(before), _number(after))
            continue
        start = _clamped(-before, whole)
        stop = _clamped(whole + after, whole)
        kept = _clamped(stop - start, whole)
        low = _clamped(before, size)
        x = ops.narrow(x, axis, start, kept)
        widths[axis] = (_number(low), _number(_clamped(size - low - kept, size)))
    if mode != "constant":
        node.ignore("value")
        return fn.pad(x, widths, mode) if x.ndim else x
    fill = ops.scalar(node.real("value", 0), x.dtype) if fill is None or fill.sizes == (0,) else ops.reshape(fill, ())
    return fn.pad(x, widths, constant_values=fill) if x.ndim else x
