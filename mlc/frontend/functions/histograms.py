"""Counting the elements that fall into each bin."""

from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, MAX_SIZE, Expr
from mlc.base.dtypes import BOOL, F64, I64, U8
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects.attributes import Combiner
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.creation import linspace
from mlc.frontend.functions.searching import searchsorted
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact, operand, promote, result_type
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["bincount", "histogram", "histogram_bin_edges"]


def _totals(bins: Tracer, count: Expr, weights: Tracer | None) -> Tracer:
    amounts = ops.full(bins.sizes, 1, I64) if weights is None else weights
    return ops.scatter(ops.full((count,), 0, amounts.dtype), [bins], [0], amounts, Combiner.ADD)


@array_function
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: IntLike = 0) -> Tracer:
    bins = arguments.require_rank(array(x, I64 if isinstance(x, list) and not x else None), "bincount", 1, 1)
    if bins.dtype.kind == "f":
        raise ArgumentError(f"bincount counts integers, not {bins.dtype}")
    trace, bins = current(), ops.cast(bins, U8) if bins.dtype == BOOL else bins
    if weights is not None:
        weights = arguments.with_shape(array(weights, F64), bins.sizes, "bincount's array and its weights")
    message = "bincount cannot count a negative number: {0}"
    check(ctl.Requirement(trace.expr(bins.min(initial=0)), 0, INT_MAX, "domain", message))
    needed = algebra.minimum(trace.expr(bins.max(initial=0)), MAX_SIZE) + algebra.minimum(bins.sizes[0], 1)
    return _totals(bins, algebra.maximum(needed, arguments.count(minlength, "minlength"), 0), weights)


@array_function
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Tracer:
    if isinstance(bins, str):
        hint = "Give the number of bins, or their edges."
        raise UnsupportedError(f"a histogram with bins={bins!r} is not supported", hint=hint)
    if arguments.is_sequence(bins):
        edges = arguments.require_rank(array(bins), "a histogram's bins", 1, 1)
        check(ctl.Requirement(edges.sizes[0], 1, INT_MAX, "shape", "a histogram needs at least one edge"))
        arguments.require(~(edges[:-1] > edges[1:]), "the edges of a histogram's bins must not decrease")
        return edges
    x, count = array(a), arguments.integer(bins, "the number of bins")
    check(ctl.Requirement(count, 1, MAX_SIZE, "domain", "a histogram cannot have {0} bins"))
    given = _extent(x) if range is None else [operand(end) for end in arguments.items(range)]
    if len(given) != 2:
        raise ArgumentError(f"a histogram's range must be two numbers, not {len(given)}")
    first, last = (inexact(arguments.scalar(end, "each end of a histogram's range")) for end in promote(given))
    is_range = (-np.inf < first) & (first <= last) & (last < np.inf)
    arguments.require(is_range, "a histogram's range must be finite, and must not decrease")
    margin, dtype = ops.cast(first == last, first.dtype) / 2, result_type([x, *given])
    edges = linspace(first - margin, last + margin, ops.from_expr(count + 1), dtype=dtype if dtype.kind == "f" else F64)
    arguments.require(edges[:-1] < edges[1:], "a histogram's range is too narrow for its number of bins")
    return edges


def _extent(x: Tracer) -> list[Tracer]:
    """The least and the greatest element, or 0 and 1 if there is none."""
    x, is_empty = inexact(x), array(x.size == 0)
    ends = (x.min(initial=np.inf), x.max(initial=-np.inf))
    return [ops.where(is_empty, ops.scalar(default, x.dtype), end) for default, end in enumerate(ends)]


@array_function
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Tracer, Tracer]:
    x, dtype = array(a), I64
    edges = histogram_bin_edges(x, bins, range)
    if weights is not None:
        given = ops.flatten(arguments.with_shape(array(weights), x.sizes, "a histogram's array and its weights"))
        weights, dtype = ops.cast(given, F64) if given.dtype.kind == "f" else given, given.dtype
    x, (n,) = ops.flatten(x), edges.sizes
    # There is a spare bin at either end for what is outside. The last edge itself is inside.
    slots = ops.where(x == edges[-1], ops.from_expr(n - 1), searchsorted(edges, x, "right"))
    counts = ops.cast(_totals(slots, n + 1, weights)[1:-1], dtype)
    return counts / ops.cast(edges[1:] - edges[:-1], F64) / counts.sum() if density else counts, edges
