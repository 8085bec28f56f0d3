"""Reductions, running totals, softmax, and choosing the best elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL, F16, F32, finfo, is_float
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32, inexact
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.elementwise import are_sizes
from mlc.importers.onnx.node import Node, as_tensor, axes_of, rule, scalar_integer
from mlc.importers.values import Symbolic, Value

_Reduction = Callable[[Tracer, Sequence[int]], Tracer]


def _sum(x: Tracer, axes: Sequence[int]) -> Tracer:
    return fn.sum(x, axes, x.dtype)


def _mean(x: Tracer, axes: Sequence[int]) -> Tracer:
    """The mean along the axes, which for no elements is 0."""
    count = algebra.product(x.sizes[axis] for axis in axes)
    mean = fn.mean(x, axes)
    return mean if algebra.proves_le(1, count) else fn.where(ops.from_expr(count) == 0, 0, mean)


def _limits(x: Tracer) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if is_float(x.dtype) else dtypes.limits(x.dtype)


def _max(x: Tracer, axes: Sequence[int]) -> Tracer:
    return fn.any(x, axes) if x.dtype == BOOL else fn.max(x, axes, initial=_for_empty(x, axes, _limits(x)[0]))


def _min(x: Tracer, axes: Sequence[int]) -> Tracer:
    return fn.all(x, axes) if x.dtype == BOOL else fn.min(x, axes, initial=_for_empty(x, axes, _limits(x)[1]))


def _without_nan(x: Tracer, largest: bool) -> Tracer:
    """The array, with each NaN replaced by a number that never beats another."""
    return fn.where(fn.isnan(x), -np.inf if largest else np.inf, x) if is_float(x.dtype) else x


def _starts_with_nan(x: Tracer, axes: Sequence[int]) -> Tracer:
    """For each row along these axes, whether its first element is NaN."""
    for axis in axes:
        x = ops.narrow(x, axis, 0, algebra.minimum(x.sizes[axis], 1))
    return fn.any(fn.isnan(x), axes)


def _extreme(x: Tracer, axes: Sequence[int], largest: bool) -> Tracer:
    """The maximum or the minimum along the axes, where a NaN counts only if it comes first.

    That is because ONNX Runtime keeps the first element until another beats it.
    """
    best = (_max if largest else _min)(_without_nan(x, largest), axes)
    return fn.where(_starts_with_nan(x, axes), np.nan, best) if is_float(x.dtype) else best


def extreme_position(x: Tracer, axis: int, largest: bool, takes_last: bool = False) -> Tracer:
    """Where the `_extreme` element of each row is."""
    if takes_last:
        is_best = x == ops.expand(_extreme(x, [axis], largest), [axis])
        found = x.shape[axis] - 1 - fn.argmax(fn.flip(is_best, axis), axis)
    else:
        found = (fn.argmax if largest else fn.argmin)(_without_nan(x, largest), axis)
    return fn.where(_starts_with_nan(x, [axis]), 0, found) if is_float(x.dtype) else found


def _for_empty(x: Tracer, axes: Sequence[int], identity: Any) -> Any:
    """The `initial` of a reduction: its identity, or None if the axes are provably not empty."""
    return None if all(algebra.proves_le(1, x.sizes[axis]) for axis in axes) else identity


def _log_sum_exp(x: Tracer, axes: Sequence[int]) -> Tracer:
    x = inexact(x)
    peak = _max(x, axes)
    peak = fn.where(fn.isfinite(peak), peak, 0)
    return _log_sum_shifted(x - ops.expand(peak, axes), axes) + peak


def _log_sum_shifted(x: Tracer, axes: Sequence[int]) -> Tracer:
    """log(sum(exp(x))) where the greatest x is 0. Its term of 1 is kept apart, as it would absorb small ones."""
    return fn.log1p(_sum(fn.where(x == 0, 0, fn.exp(x)), axes) + (_sum(ops.cast(x == 0, x.dtype), axes) - 1))


_REDUCTIONS: dict[str, _Reduction] = {
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceL2": lambda x, axes: fn.sqrt(_sum(inexact(x) ** 2, axes)),
    "ReduceLogSum": lambda x, axes: fn.log(_sum(inexact(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda x, axes: _extreme(x, axes, largest=True),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, axes: _extreme(x, axes, largest=False),
    "ReduceProd": lambda x, axes: fn.prod(x, axes, x.dtype),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


@rule(*_REDUCTIONS, values=[0, 1])
def reduce(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = _reduced_axes(node, x, axes)
    keeps = node.integer("keepdims", 1)
    if node.operator == "ReduceProd" and isinstance(x, Symbolic) and x.ndim == len(chosen) == 1 and are_sizes([x]):
        product = algebra.product(x.exprs)
        return values.symbolic([product] if keeps else product, x.dtype)
    result = _REDUCTIONS[node.operator](at_least_float32(as_tensor(x, "the input")), chosen)
    return ops.cast(ops.expand(result, chosen) if keeps else result, x.dtype)


def _reduced_axes(node: Node, x: Value, axes: Value | None) -> list[int]:
    by_default = [] if node.integer("noop_with_empty_axes", 0) else list(range(x.ndim))
    return sorted(arguments.axes(axes_of(node, axes) or by_default, x.ndim))


def log_of_sum_of_exp(node: Node, x: Tracer, axes: Value | None = None) -> Tracer:
    """Log(ReduceSum(Exp(x))), for the ReduceSum node. It rounds less than the three would, and overflows as they do."""
    chosen = _reduced_axes(node, x, axes)
    result = _log_sum_exp(at_least_float32(x), chosen)
    limits = finfo(result.dtype)
    result = fn.where(result > math.log(limits.max), np.inf, result)
    result = fn.where(result < math.log(limits.smallest_subnormal) - math.log(2), -np.inf, result)
    return ops.cast(ops.expand(result, chosen) if node.integer("keepdims", 1) else result, x.dtype)


@rule("ArgMax", "ArgMin")
def position(node: Node, x: Tracer) -> Tracer:
    axis = arguments.axis(node.integer("axis", 0), x.ndim)
    found = extreme_position(x, axis, node.operator == "ArgMax", bool(node.integer("select_last_index", 0)))
    return ops.expand(found, [axis]) if node.integer("keepdims", 1) else found


@rule("CumSum", "CumProd", values=[1])
def running(node: Node, x: Tracer, axis: Value) -> Tracer:
    along = arguments.axis(values.known(axis, "the axis").item(), x.ndim)
    flipped = [along] if node.integer("reverse", 0) else []
    scan = fn.cumulative_sum if node.operator == "CumSum" else fn.cumulative_prod
    wide = at_least_float32(fn.flip(x, flipped))
    totals = scan(wide, axis=along, dtype=wide.dtype, include_initial=bool(node.integer("exclusive", 0)))
    return ops.cast(fn.flip(ops.narrow(totals, along, 0, x.sizes[along]), flipped), x.dtype)


def _softmax(x: Tracer, axis: int) -> Tracer:
    """The softmax along an axis. In float16 each step rounds, as ONNX defines it, except a sum that would overflow."""
    if x.dtype != F16:
        return fn.softmax(x, axis)
    weights = fn.exp(x - ops.expand(_max(x, [axis]), [axis]))
    total = fn.sum(weights, axis, F32, keepdims=True)
    rounded = ops.cast(total, F16)
    return ops.cast(weights / fn.where(fn.isinf(rounded), total, rounded), F16)


def _log_softmax(x: Tracer, axis: int) -> Tracer:
    shifted = at_least_float32(x) - ops.expand(_max(x, [axis]), [axis])
    return ops.cast(shifted - ops.expand(_log_sum_shifted(shifted, [axis]), [axis]), x.dtype)


def _hardmax(x: Tracer, axis: int) -> Tracer:
    """1 at the first maximum of each row, and 0 elsewhere. A row that starts with NaN gives only zeros."""
    is_best = ops.iota(x.sizes, axis) == ops.expand(extreme_position(x, axis, largest=True), [axis])
    return ops.cast(is_best & ~fn.isnan(x), x.dtype)


_NORMALISERS: dict[str, Callable[[Tracer, int], Tracer]] = {
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}


@rule(*_NORMALISERS)
def normalise(node: Node, x: Tracer) -> Tracer:
    """Softmax and its relatives. Before opset 13, the axis and all that follow it count as one."""
    axis = arguments.axis(node.integer("axis", -1 if node.opset >= 13 else 1), x.ndim)
    rows = x if node.opset >= 13 else ops.reshape(x, [*x.sizes[:axis], algebra.product(x.sizes[axis:])])
    return ops.reshape(_NORMALISERS[node.operator](rows, axis), x.sizes)


@rule("TopK", values=[1])
def top_k(node: Node, x: Tracer, k: Value | None = None) -> tuple[Tracer, Tracer]:
    """The k largest or smallest elements and their indices. NaN is the largest, and ties go to the lower index."""
    count = node.integer("k") if k is None else scalar_integer(k)
    axis = node.integer("axis", -1)
    largest = bool(node.integer("largest", 1))
    node.ignore("sorted")  # without it, any order will do
    if not is_float(x.dtype) or not largest:
        return fn.top_k(x, count, axis, largest)
    indices = fn.top_k(_ranks(x), count, axis)[1]
    return fn.take_along_axis(x, indices, axis), indices


def _ranks(x: Tracer) -> Tracer:
    """Integers that are ordered as these floats are, with NaN above infinity."""
    integer = np.dtype(f"int{8 * x.dtype.itemsize}")
    magnitudes = abs(x).view(integer)
    return fn.where(fn.isnan(x), np.iinfo(integer).max, fn.where(x < 0, -magnitudes, magnitudes))


@rule("Unique")
def unique(node: Node, x: Tracer) -> tuple[Tracer, ...]:
    axis = node.integer("axis") if "axis" in node else None
    distinct, firsts, inverse, counts = fn.unique(x, True, True, True, axis)
    if node.integer("sorted", 1):
        return distinct, firsts, inverse.ravel(), counts
    order = fn.argsort(firsts)
    return fn.take(distinct, order, axis), firsts[order], fn.argsort(order)[inverse.ravel()], counts[order]
