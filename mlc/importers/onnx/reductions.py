"""Reductions, running totals, softmax, and choosing the best elements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL, F16, F32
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


def _limits(x: Tracer) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if x.dtype.kind == "f" else dtypes.limits(x.dtype)


def _max(x: Tracer, axes: Sequence[int]) -> Tracer:
    return fn.any(x, axes) if x.dtype == BOOL else fn.max(x, axes, initial=_for_empty(x, axes, _limits(x)[0]))


def _min(x: Tracer, axes: Sequence[int]) -> Tracer:
    return fn.all(x, axes) if x.dtype == BOOL else fn.min(x, axes, initial=_for_empty(x, axes, _limits(x)[1]))


def _for_empty(x: Tracer, axes: Sequence[int], identity: Any) -> Any:
    return None if all(algebra.proves_le(1, x.sizes[axis]) for axis in axes) else identity


def _log_sum_exp(x: Tracer, axes: Sequence[int]) -> Tracer:
    peak = _max(x := inexact(x), axes)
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
    "ReduceMax": _max,
    "ReduceMean": fn.mean,
    "ReduceMin": _min,
    "ReduceProd": lambda x, axes: fn.prod(x, axes, x.dtype),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


@rule(*_REDUCTIONS, values=[0, 1])
def reduce(node: Node, x: Value, axes: Value | None = None) -> Value:
    stated, keeps = axes_of(node, axes), node.integer("keepdims", 1)
    chosen = sorted(arguments.axes(stated or ([] if node.integer("noop_with_empty_axes", 0) else None), x.ndim))
    if node.operator == "ReduceProd" and isinstance(x, Symbolic) and x.ndim == len(chosen) == 1 and are_sizes([x]):
        product = algebra.product(x.exprs)
        return values.symbolic([product] if keeps else product, x.dtype)
    result = _REDUCTIONS[node.operator](at_least_float32(as_tensor(x, "the input")), chosen)
    return ops.cast(ops.expand(result, chosen) if keeps else result, x.dtype)


@rule("ArgMax", "ArgMin")
def position(node: Node, x: Tracer) -> Tracer:
    find = fn.argmax if node.operator == "ArgMax" else fn.argmin
    axis, keeps = arguments.axis(node.integer("axis", 0), x.ndim), bool(node.integer("keepdims", 1))
    if node.integer("select_last_index", 0):
        return x.shape[axis] - 1 - find(fn.flip(x, axis), axis, keepdims=keeps)
    return find(x, axis, keepdims=keeps)


@rule("CumSum", "CumProd", values=[1])
def running(node: Node, x: Tracer, axis: Value) -> Tracer:
    along = arguments.axis(values.known(axis, "the axis").item(), x.ndim)
    flipped = [along] if node.integer("reverse", 0) else []
    scan = fn.cumulative_sum if node.operator == "CumSum" else fn.cumulative_prod
    wide = at_least_float32(fn.flip(x, flipped))
    totals = scan(wide, axis=along, dtype=wide.dtype, include_initial=bool(node.integer("exclusive", 0)))
    return ops.cast(fn.flip(ops.narrow(totals, along, 0, x.sizes[along]), flipped), x.dtype)


def _softmax(x: Tracer, axis: int) -> Tracer:
    """ONNX defines it by steps, each of which rounds to float16. The sum stays wide where it would overflow."""
    if x.dtype != F16:
        return fn.softmax(x, axis)
    weights = fn.exp(x - ops.expand(_max(x, [axis]), [axis]))
    total = fn.sum(weights, axis, F32, keepdims=True)
    return ops.cast(weights / fn.where(fn.isinf(rounded := ops.cast(total, F16)), total, rounded), F16)


def _log_softmax(x: Tracer, axis: int) -> Tracer:
    shifted = at_least_float32(x) - ops.expand(_max(x, [axis]), [axis])
    return ops.cast(shifted - ops.expand(_log_sum_shifted(shifted, [axis]), [axis]), x.dtype)


def _hardmax(x: Tracer, axis: int) -> Tracer:
    return ops.cast(ops.iota(x.sizes, axis) == fn.argmax(x, axis, keepdims=True), x.dtype)


_NORMALISERS: dict[str, Callable[[Tracer, int], Tracer]] = {
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}


@rule(*_NORMALISERS)
def normalise(node: Node, x: Tracer) -> Tracer:
    """Before opset 13, the axis and all that follow it count as one."""
    axis = arguments.axis(node.integer("axis", -1 if node.opset >= 13 else 1), x.ndim)
    rows = x if node.opset >= 13 else ops.reshape(x, [*x.sizes[:axis], algebra.product(x.sizes[axis:])])
    return ops.reshape(_NORMALISERS[node.operator](rows, axis), x.sizes)


@rule("TopK", values=[1])
def top_k(node: Node, x: Tracer, k: Value | None = None) -> tuple[Tracer, Tracer]:
    count = node.integer("k") if k is None else scalar_integer(k)
    return fn.top_k(x, count, node.integer("axis", -1), bool(node.integer("largest", 1)))


@rule("Unique")
def unique(node: Node, x: Tracer) -> tuple[Tracer, ...]:
    axis = node.integer("axis") if "axis" in node else None
    distinct, firsts, inverse, counts = fn.unique(x, True, True, True, axis)
    if node.integer("sorted", 1):
        return distinct, firsts, inverse.ravel(), counts
    order = fn.argsort(firsts)
    return fn.take(distinct, order, axis), firsts[order], fn.argsort(order)[inverse.ravel()], counts[order]
