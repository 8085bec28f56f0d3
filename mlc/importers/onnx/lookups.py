"""Reading and writing elements by index or by condition."""

import math
from collections.abc import Callable
from typing import Any

from mlc.base.dtypes import BOOL, I64, is_float
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32, widest
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import ALL, Node, rule, scalar_integer
from mlc.importers.onnx.shapes import rearranged
from mlc.importers.operators import lookups
from mlc.importers.values import Value

_COMBINERS = {"none": "set", "add": "add", "mul": "multiply", "min": "min", "max": "max"}


@rule("Gather", values=ALL)
def gather(node: Node, x: Value, indices: Value) -> Value:
    axis = arguments.axis(node.integer("axis", 0), x.ndim)

    def take(x: Tracer) -> Tracer:
        is_single = values.is_known(indices) and not indices.ndim
        return x[(*[slice(None)] * axis, scalar_integer(indices) if is_single else values.tensor(indices))]

    return rearranged(x, take, indices)


def _along_axis(node: Node, x: Tracer, indices: Tracer) -> tuple[Tracer, ...]:
    """The NumPy index that is `indices` on the node's axis, and each element's own position on the others.

    On those others, `indices` may be smaller than x.
    """
    if indices.ndim != x.ndim:
        raise ShapeError(f"the data and the indices differ in rank: {x.ndim} and {indices.ndim}")
    axis = arguments.axis(node.integer("axis", 0), x.ndim)
    return tuple(indices if k == axis else ops.iota(indices.sizes, k) for k in range(x.ndim))


@rule("GatherElements")
def gather_elements(node: Node, x: Tracer, indices: Tracer) -> Tracer:
    return x[_along_axis(node, x, indices)]


@rule("GatherND")
def gather_nd(node: Node, x: Tracer, indices: Tracer) -> Tracer:
    return lookups.gather_nd(x, indices, node.integer("batch_dims", 0))


def _scattered_extremes(
    x: Tracer, updates: Tracer, reduction: str, scatter: Callable[[Tracer, Tracer, str], Tracer]
) -> Tracer:
    """Scatter a minimum or a maximum as ONNX Runtime does, where a NaN stays only if no update follows it."""
    worst = math.inf if reduction == "min" else -math.inf
    extremes = scatter(fn.where(fn.isnan(x), worst, x), fn.where(fn.isnan(updates), worst, updates), reduction)
    return fn.where(scatter(fn.isnan(x), fn.isnan(updates), "set"), math.nan, extremes)


def _scattered(node: Node, x: Tracer, updates: Tracer, scatter: Callable[[Tracer, Tracer, str], Tracer]) -> Tracer:
    """x with the updates scattered into it, combined as the node's `reduction` says.

    A mean counts the element that was there, and for integers rounds down.
    """
    reduction = node.choice("reduction", *_COMBINERS, "mean")
    if reduction in ("min", "max") and is_float(x.dtype):
        return _scattered_extremes(x, updates, reduction, scatter)
    if reduction != "mean":
        return scatter(x, updates, _COMBINERS[reduction])
    if x.dtype == BOOL:
        raise ArgumentError("a scatter cannot take the mean of bools")
    wide = widest(at_least_float32(x).dtype)
    totals = scatter(ops.cast(x, wide), ops.cast(updates, wide), "add")
    counts = ops.cast(scatter(fn.ones(x.shape, I64), fn.ones(updates.shape, I64), "add"), wide)
    return ops.cast(totals / counts if is_float(wide) else totals // counts, x.dtype)


@rule("Scatter", "ScatterElements")
def scatter_elements(node: Node, x: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
    index = _along_axis(node, x, indices)
    updates = arguments.with_shape(updates, indices.sizes, "the updates and the indices")
    return _scattered(node, x, updates, lambda x, updates, combine: getattr(x.at[index], combine)(updates))


@rule("ScatterND")
def scatter_nd(node: Node, x: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
    if arguments.require_rank(indices, "ScatterND", 1).sizes[-1] == 0:  # each update is for the whole of x
        return scatter_nd(node, x[None], fn.zeros((*indices.shape[:-1], 1), I64), updates)[0]
    return _scattered(node, x, updates, lambda x, updates, combine: lookups.scatter_nd(x, indices, updates, combine))


@rule("TensorScatter")
def tensor_scatter(node: Node, cache: Tracer, update: Tracer, starts: Tracer | None = None) -> Tracer:
    """The cache with each item's update written along an axis, from that item's start."""
    if (axis := arguments.axis(node.integer("axis", -2), cache.ndim)) == 0:
        raise DomainError("TensorScatter cannot write along the batch axis")
    update = arguments.with_shape(
        update, ops.resized(cache.sizes, axis, update.sizes[axis]), "the update and the cache"
    )
    grid = (update.sizes[0], update.sizes[axis])
    positions = ops.iota(grid, 1)
    if starts is not None:
        positions = positions + arguments.with_shape(starts, grid[:1], "the write indices and the batch")[:, None]
    if node.choice("mode", "linear", "circular") == "circular":
        positions = positions % cache.shape[axis]
    arguments.require(positions >= 0, "a write index cannot be negative", "bounds")
    written = fn.moveaxis(cache, axis, 1).at[ops.iota(grid, 0), positions].set(fn.moveaxis(update, axis, 1))
    return fn.moveaxis(written, 1, axis)


@rule("OneHot", values=[1])
def one_hot(node: Node, indices: Tracer, depth: Value, choices: Tracer) -> Tracer:
    count: Any = scalar_integer(values.folded(lambda: ops.cast(values.tensor(depth), I64), [depth]))
    positions = ops.cast(indices, I64)
    off, on = ops.reshape(choices, [2])
    positions = fn.where(positions < 0, positions + count, positions)
    return lookups.one_hot(positions, count, on, off, node.integer("axis", -1))


@rule("Compress")
def compress(node: Node, x: Tracer, condition: Tracer) -> Tracer:
    """The slices for which the condition holds. What the condition has past the end of the axis is ignored."""
    x, axis = arguments.along(x, node.integer("axis") if "axis" in node else None)
    return fn.compress(arguments.require_rank(condition, "Compress's condition", 1, 1)[: x.shape[axis]], x, axis)


@rule("NonZero")
def nonzero(node: Node, x: Tracer) -> Tracer:
    """The indices of the elements that are not zero, a row for each axis. A scalar counts as a vector of one."""
    return fn.stack(fn.nonzero(fn.atleast_1d(x)))


@rule("Trilu", values=[1])
def triangle(node: Node, x: Tracer, k: Value | None = None) -> Tracer:
    keep = fn.triu if node.integer("upper", 1) else fn.tril
    return keep(arguments.require_rank(x, "Trilu", 2), 0 if k is None else scalar_integer(k))


@rule("ReverseSequence")
def reverse_sequence(node: Node, x: Tracer, lengths: Tracer) -> Tracer:
    return lookups.reverse_sequence(x, lengths, node.integer("time_axis", 0), node.integer("batch_axis", 1))
