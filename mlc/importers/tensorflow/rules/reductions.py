"""Reductions, running totals, and operators that order or count."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.dtypes import I32, I64, DType, is_float, is_inexact
from mlc.frontend import functions as fn
from mlc.frontend.control.branches import cond
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import extremes, lookups, segments
from mlc.importers.tensorflow.operators import operator
from mlc.importers.tensorflow.rules.arithmetic import are_sizes
from mlc.importers.values import Value, expressions, integers, known, symbolic, tensor


def _axes(axes: Value, rank: int) -> list[int]:
    """The distinct axes of a reduction, in order. The operand may give an axis twice."""
    return sorted({arguments.axis(axis, rank) for axis in known(axes, "the axes of a reduction").flat})


def _mean(x: Tracer, axes: list[int]) -> Tracer:
    """The mean along axes. That of integers is rounded towards zero."""
    if is_inexact(x.dtype):
        return fn.mean(x, axes)
    total = fn.sum(x, axes)
    count = algebra.product(x.sizes[axis] for axis in axes)
    divisor = ops.from_expr(count, total.dtype)
    return ops.cast((total - fn.fmod(total, divisor)) // divisor, x.dtype)


def _extremum(function: Callable[..., Tracer], end: int) -> Callable[[Tracer, list[int]], Tracer]:
    """A minimum or a maximum as TensorFlow has it, which for no elements gives the far end of the dtype's range."""

    def reduce(x: Tracer, axes: list[int]) -> Tracer:
        ends = (-np.inf, np.inf) if is_float(x.dtype) else dtypes.limits(x.dtype)
        may_be_empty = any(x.sizes[axis].bounds[0] < 1 for axis in axes)
        return function(x, axes, initial=ends[end] if may_be_empty else None)

    return reduce


_REDUCTIONS: dict[str, Callable[[Tracer, list[int]], Tracer]] = {
    "All": fn.all,
    "Any": fn.any,
    "EuclideanNorm": lambda x, axes: ops.cast(fn.sqrt(fn.sum(x * fn.conj(x), axes)), x.dtype),
    "Max": _extremum(fn.max, 0),
    "Mean": _mean,
    "Min": _extremum(fn.min, 1),
    "Prod": lambda x, axes: fn.prod(x, axes, x.dtype),
    "Sum": lambda x, axes: fn.sum(x, axes, x.dtype),
}
_ON_SIZES: dict[str, Callable[..., Any]] = {"Prod": algebra.product, "Sum": algebra.total}


def _reduction(name: str) -> Callable[..., Value]:
    def rule(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        reduced = _axes(axes, x.ndim)
        if name in _ON_SIZES and len(reduced) == x.ndim == 1 and are_sizes(x):
            total = _ON_SIZES[name](expressions(x))
            return symbolic([total] if keep_dims else total, x.dtype)
        result = _REDUCTIONS[name](tensor(x), reduced)
        return ops.expand(result, reduced) if keep_dims else result

    return rule


for _name in _REDUCTIONS:
    operator(_name)(_reduction(_name))


@operator("ArgMax")
def arg_max(x: Tracer, axis: Value, *, output_type: DType = I64) -> Tracer:
    return ops.cast(fn.argmax(extremes.from_finite_start(x, "max"), known(axis, "the axis").item()), output_type)


@operator("ArgMin")
def arg_min(x: Tracer, axis: Value, *, output_type: DType = I64) -> Tracer:
    return ops.cast(fn.argmin(extremes.from_finite_start(x, "min"), known(axis, "the axis").item()), output_type)


def _running(function: Callable[..., Tracer]) -> Callable[..., Tracer]:
    def rule(x: Tracer, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Tracer:
        along = arguments.axis(known(axis, "the axis").item(), x.ndim)
        flipped = [along] if reverse else []
        totals = function(fn.flip(x, flipped), axis=along, dtype=x.dtype, include_initial=exclusive)
        return fn.flip(ops.narrow(totals, along, 0, x.sizes[along]), flipped)

    return rule


operator("Cumsum")(_running(fn.cumulative_sum))
operator("Cumprod")(_running(fn.cumulative_prod))


def _sorted_segments(combine: str) -> Callable[..., Tracer]:
    def rule(data: Tracer, ids: Tracer) -> Tracer:
        return segments.sorted_segments(data, ids, combine)

    return rule


def _unsorted_segments(combine: str) -> Callable[..., Tracer]:
    def rule(data: Tracer, ids: Tracer, count: Value) -> Tracer:
        return segments.unsorted_segments(data, ids, integers(count)[0], combine)

    return rule


operator("SegmentMean")(_sorted_segments("mean"))
for _name, _combine in {"Sum": "add", "Prod": "multiply", "Min": "min", "Max": "max"}.items():
    operator(f"Segment{_name}")(_sorted_segments(_combine))
    operator(f"UnsortedSegment{_name}")(_unsorted_segments(_combine))


@operator("SegmentSumV2")
def segment_sum_v2(data: Tracer, ids: Tracer, count: Value) -> Tracer:
    return segments.unsorted_segments(data, ids, integers(count)[0])


@operator("SparseSegmentSum")
def sparse_segment_sum(data: Tracer, indices: Tracer, ids: Tracer) -> Tracer:
    return segments.sorted_segments(data[lookups.not_negative(indices)], ids)


@operator("SparseSegmentMean")
def sparse_segment_mean(data: Tracer, indices: Tracer, ids: Tracer) -> Tracer:
    return segments.sorted_segments(data[lookups.not_negative(indices)], ids, "mean")


@operator("Bincount")
def bincount(values: Tracer, size: Value, weights: Tracer) -> Tracer:
    return dense_bincount(ops.flatten(values), size, ops.flatten(weights))


@operator("DenseBincount")
def dense_bincount(values: Tracer, size: Value, weights: Tracer, *, binary_output: bool = False) -> Tracer:
    """For each row of values, the total weight in each of `size` bins.

    Values beyond the size are dropped, and empty weights mean ones.
    """
    (bins,) = integers(size)
    arguments.require(values >= 0, "the values to count cannot be negative")
    rows = fn.atleast_2d(values)
    ones = fn.ones(rows.shape, weights.dtype)
    has_weights = algebra.less(0, algebra.product(weights.sizes))
    if binary_output or has_weights == 0:
        amounts = ones
    elif has_weights == 1:
        amounts = fn.reshape(weights, rows.shape)
    else:
        amounts = cond(ops.from_expr(has_weights), lambda: fn.reshape(weights, rows.shape), lambda: ones)
    counts = fn.zeros((rows.shape[0], bins + 1), weights.dtype).at[ops.iota(rows.sizes), fn.minimum(rows, bins)]
    totals = counts.max(amounts) if binary_output else counts.add(amounts)
    return totals[:, :bins].reshape((*values.shape[:-1], bins))


@operator("TopKV2", results="values indices")
def top_k_v2(x: Tracer, k: Value, *, index_type: DType = I32) -> tuple[Tracer, Tracer]:
    values, indices = fn.top_k(x, *integers(k))
    return values, ops.cast(indices, index_type)


@operator("TopK", results="values indices")
def top_k(x: Tracer, *, k: int) -> tuple[Tracer, Tracer]:
    return top_k_v2(x, np.array(k))


@operator("InTopKV2")
def in_top_k(predictions: Tracer, targets: Tracer, k: Tracer) -> Tracer:
    """Whether each row's target is among its k highest predictions.

    A target that is out of range, or in a row that is not finite, is not.
    """
    is_valid = (targets >= 0) & (targets < predictions.shape[1])
    own = fn.take_along_axis(predictions, fn.where(is_valid, targets, 0)[:, None], 1)
    return is_valid & fn.all(fn.isfinite(predictions), 1) & (fn.count_nonzero(predictions > own, 1) < k)


@operator("UniqueWithCounts", results="y idx count")
def unique_with_counts(x: Tracer, *, out_idx: DType = I32) -> tuple[Tracer, Tracer, Tracer]:
    """The distinct elements in the order of their first occurrence, each element's number, and their counts."""
    _, firsts, inverse, counts = fn.unique_all(arguments.require_rank(x, "Unique", 1, 1))
    order = fn.argsort(firsts)
    ranks = fn.zeros_like(order).at[order].set(ops.iota(order.sizes))
    return x[firsts[order]], ops.cast(ranks[inverse], out_idx), ops.cast(counts[order], out_idx)


@operator("Unique", results="y idx")
def unique(x: Tracer, *, out_idx: DType = I32) -> tuple[Tracer, Tracer]:
    return unique_with_counts(x, out_idx=out_idx)[:2]


@operator("InvertPermutation")
def invert_permutation(x: Tracer) -> Tracer:
    inverse = fn.full_like(x, -1).at[lookups.not_negative(x)].set(ops.iota(x.sizes, 0, x.dtype))
    arguments.require(inverse >= 0, "a permutation cannot have an index twice")
    return inverse


@operator("ListDiff", results="out idx")
def list_diff(x: Tracer, y: Tracer, *, out_idx: DType = I32) -> tuple[Tracer, Tracer]:
    kept = fn.flatnonzero(~fn.any(x[:, None] == y, 1))
    return x[kept], ops.cast(kept, out_idx)


@operator("LowerBound")
def lower_bound(rows: Tracer, values: Tracer, *, out_type: DType = I32) -> Tracer:
    return ops.cast(vmap(fn.searchsorted)(rows, extremes.without_nan(values, "max")), out_type)


@operator("UpperBound")
def upper_bound(rows: Tracer, values: Tracer, *, out_type: DType = I32) -> Tracer:
    return ops.cast(vmap(partial(fn.searchsorted, side="right"))(rows, values), out_type)
