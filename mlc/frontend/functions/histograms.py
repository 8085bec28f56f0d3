"""Counting the elements that fall into each bin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, MAX_SIZE, Expr
from mlc.base.dtypes import BOOL, F64, I64, U8, is_complex, is_float, is_inexact
from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.creation import linspace
from mlc.frontend.functions.searching import searchsorted
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, Operand, array, inexact, operand, promote, result_type
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _totals(bins: Tracer, count: Expr, weights: Tracer | None) -> Tracer:
    """For each of `count` bins, the sum of the weights of its elements, or without weights their number."""
    amounts = ops.full(bins.sizes, 1, I64) if weights is None else weights
    return ops.scatter(ops.full((count,), 0, amounts.dtype), [bins], [0], amounts, Combiner.ADD)


def _real_weights(weights: ArrayLike) -> Tracer:
    return ops.cast(arguments.require_real(array(weights), "a count with weights"), F64)


def _ordered(a: ArrayLike) -> Tracer:
    if is_complex((x := array(a)).dtype):
        raise UnsupportedError("a histogram of complex numbers is not supported", hint="Take their real parts.")
    return x


@array_function
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: IntLike = 0) -> Tracer:
    bins = arguments.require_rank(array(x, I64 if isinstance(x, list) and not x else None), "bincount", 1, 1)
    if is_inexact(bins.dtype):
        raise ArgumentError(f"bincount counts integers, not {bins.dtype}")
    trace = current()
    bins = ops.cast(bins, U8) if bins.dtype == BOOL else bins
    if weights is not None:
        weights = arguments.with_shape(_real_weights(weights), bins.sizes, "bincount's array and its weights")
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
    x = _ordered(a)
    given = _extent(x) if range is None else [operand(end) for end in arguments.items(range)]
    edges = _even_edges(given, bins)
    dtype = result_type([x, *given])
    edges = ops.cast(edges, dtype if is_float(dtype) else F64)
    arguments.require(edges[:-1] < edges[1:], "a histogram's range is too narrow for its number of bins")
    return edges


def _even_edges(given: Sequence[Operand], bins: IntLike) -> Tracer:
    """The edges of equal bins between two ends. Ends that are equal move apart by 1."""
    count = arguments.integer(bins, "the number of bins")
    check(ctl.Requirement(count, 1, MAX_SIZE, "domain", "a histogram cannot have {0} bins"))
    if len(given) != 2:
        raise ArgumentError(f"a histogram's range must be two numbers, not {len(given)}")
    first, last = (inexact(arguments.scalar(end, "each end of a histogram's range")) for end in promote(given))
    is_range = (-np.inf < first) & (first <= last) & (last < np.inf)
    arguments.require(is_range, "a histogram's range must be finite, and must not decrease")
    margin = ops.cast(first == last, first.dtype) / 2
    return linspace(first - margin, last + margin, ops.from_expr(count + 1))


def _extent(x: Tracer) -> list[Tracer]:
    """The least and the greatest element, or 0 and 1 if there is none."""
    values = inexact(_ordered(x))
    is_empty = array(x.size == 0)
    ends = (values.min(initial=np.inf), values.max(initial=-np.inf))
    return [ops.where(is_empty, ops.scalar(default, values.dtype), end) for default, end in enumerate(ends)]


def _bin_indices(x: Tracer, edges: Tracer) -> Tracer:
    """The bin of each element, where a spare bin at either end takes what is outside. The last edge is inside."""
    return ops.where(x == edges[-1], ops.from_expr(edges.sizes[0] - 1), searchsorted(edges, x, "right"))


@array_function
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Tracer, Tracer]:
    x = _ordered(a)
    dtype = I64
    edges = histogram_bin_edges(x, bins, range)
    if weights is not None:
        given = ops.flatten(arguments.with_shape(array(weights), x.sizes, "a histogram's array and its weights"))
        weights = ops.cast(given, F64) if is_float(given.dtype) else given
        dtype = given.dtype
    counts = ops.cast(_totals(_bin_indices(ops.flatten(x), edges), edges.sizes[0] + 1, weights)[1:-1], dtype)
    return counts / ops.cast(edges[1:] - edges[:-1], F64) / counts.sum() if density else counts, edges


@array_function
def histogramdd(
    sample: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Tracer, list[Tracer]]:
    """The sample is a matrix with a row for each point, or a sequence with an array for each coordinate."""
    coordinates = _coordinates(sample, bins, range)
    rank = len(coordinates)
    all_bins = _for_each_axis(bins, rank, "bins") if arguments.is_sequence(bins) else [bins] * rank
    ranges = [None] * rank if range is None else _for_each_axis(range, rank, "ranges")
    all_edges = [_axis_edges(*axis) for axis in zip(coordinates, all_bins, ranges, strict=True)]
    sizes = [edges.sizes[0] + 1 for edges in all_edges]
    flat_bins = ops.scalar(0, I64)
    for x, edges, size in zip(coordinates, all_edges, sizes, strict=True):
        flat_bins = flat_bins * ops.from_expr(size) + _bin_indices(x, edges)
    if weights is not None:
        what = "a histogram's points and their weights"
        weights = arguments.with_shape(_real_weights(weights), flat_bins.sizes, what)
    totals = ops.reshape(_totals(flat_bins, algebra.product(sizes), weights), sizes)
    counts = ops.cast(totals[(slice(1, -1),) * rank], F64)
    return _density(counts, all_edges) if density else counts, all_edges


def _coordinates(sample: ArrayLike, *per_axis: Any) -> list[Tracer]:
    """The points' coordinates, as an array for each axis of the histogram.

    If the number of axes is dynamic, it is taken from the length of the first list among `per_axis`.
    """
    points = arguments.require_rank(array(sample), "histogramdd", 0, 2)
    if points.ndim < 2:
        return [ops.flatten(points)]
    rows = points if isinstance(sample, list | tuple) else points.T
    lists: list[Sequence[Any]] = [given for given in per_axis if isinstance(given, list | tuple)]
    if rows.sizes[0].value is None and lists:
        rank = len(lists[0])
    else:
        rank = arguments.static_int(rows.shape[0], "the number of a histogram's axes")
    arguments.require_equal(rows.sizes[0], algebra.expr(rank), "the points have {0} coordinates for {1} axes")
    if not rank:
        raise ShapeError("the points of a histogram need at least one coordinate")
    return list(ops.as_shape(rows, ops.resized(rows.sizes, 0, rank)))


def _for_each_axis(given: Any, rank: int, what: str) -> list[Any]:
    count = given.sizes[0] if isinstance(given, Tracer) and given.ndim else algebra.expr(len(arguments.items(given)))
    arguments.require_equal(count, algebra.expr(rank), f"a histogram of {{1}} axes cannot take {what} for {{0}}")
    return [given[axis] for axis in range(rank)]


def _axis_edges(x: Tracer, bins: Any, ends: Any) -> Tracer:
    """The edges on one axis of `histogramdd`: those given, or else of equal bins over `ends` or the extent of x."""
    if arguments.is_sequence(bins):
        return histogram_bin_edges(x, bins)
    if ends is not None:
        return _even_edges([operand(end) for end in arguments.items(ends)], bins)
    return _even_edges([0, 1] if x.sizes[0] == 0 else _extent(x), bins)


def _density(counts: Tracer, all_edges: list[Tracer]) -> Tracer:
    """The share of all counts that each bin has, for each unit of its volume."""
    result = counts
    for axis, edges in enumerate(all_edges):
        result = result / ops.expand(edges[1:] - edges[:-1], range(1, counts.ndim - axis))
    return result / counts.sum()


@array_function
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tracer, Tracer, Tracer]:
    """A sequence of two bins has one for each axis. A longer one is the edges of both."""
    xs = arguments.require_rank(array(x), "histogram2d", 1, 1)
    ys = arguments.with_shape(array(y), xs.sizes, "histogram2d's x and y")
    if isinstance(bins, Tracer) and bins.ndim == 1 and bins.sizes[0].value is None:
        message = "histogram2d takes an array of a dynamic size as edges, of which it needs 3. For fewer, pass a list"
        check(ctl.Requirement(bins.sizes[0], 3, INT_MAX, "unsupported", message))
        bins = [bins, bins]
    elif arguments.is_sequence(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd([xs, ys], bins, range, density, weights)
    return counts, x_edges, y_edges
