"""The operators whose indices are data. Only `index` and `index_put` count a negative one from the end."""

import math
from collections.abc import Sequence
from typing import Any

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL, I64, U8
from mlc.base.errors import UnsupportedError
from mlc.base.functions import Combiner
from mlc.frontend import functions as fn
from mlc.frontend.functions import reductions
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.lookups import not_negative
from mlc.importers.torch.interpreter import Call, converted, rule, shape, with_axis
from mlc.importers.torch.symbols import evaluated

_COMBINERS = {
    None: Combiner.SET,
    "add": Combiner.ADD,
    "sum": Combiner.ADD,
    "mean": Combiner.ADD,
    "multiply": Combiner.MUL,
    "prod": Combiner.MUL,
    "amin": Combiner.MIN,
    "amax": Combiner.MAX,
}
_SUM, _MEAN, _MAX = range(3)  # the modes of an embedding bag


def _numpy_index(indices: Sequence[Tracer | None]) -> tuple[Any, ...]:
    """PyTorch's list of indices as NumPy's. None takes a whole axis, and bytes are a mask."""
    return tuple(slice(None) if i is None else ops.cast(i, BOOL) if i.dtype == U8 else i for i in indices)


@rule("index", "_unsafe_index")
def _index(call: Call, x: Tracer, indices: Sequence[Tracer | None]) -> Tracer:
    return x[_numpy_index(indices)]


@rule("index_put", "_unsafe_index_put")
def _index_put(
    call: Call, x: Tracer, indices: Sequence[Tracer | None], values: Tracer, accumulate: bool = False
) -> Tracer:
    target = x.at[_numpy_index(indices)]
    return (target.add if accumulate else target.set)(converted(values, x.dtype))


@rule("index_select")
def _index_select(call: Call, given: Tracer, dim: int, index: Tracer) -> Tracer:
    x, axis = with_axis(given, dim)
    return fn.take(x, not_negative(ops.flatten(index)), axis)


@rule("embedding")
def _embedding(call: Call, table: Tracer, indices: Tracer, *options_of_gradient: Any) -> Tracer:
    return ops.gather(table, [not_negative(indices)], [0])


def _coordinates(index: Tracer, axis: int) -> list[Tracer]:
    """The index on one axis, and each element's own position on the others."""
    return [not_negative(index) if other == axis else ops.iota(index.sizes, other) for other in range(index.ndim)]


@rule("gather")
def _gather(call: Call, given: Tracer, dim: int, index: Tracer, sparse_grad: bool = False) -> Tracer:
    x, axis = with_axis(given, dim)
    if algebra.product(index.sizes) == 0:
        return ops.full(index.sizes, 0, x.dtype)
    return ops.gather(x, _coordinates(with_axis(index, dim)[0], axis), range(x.ndim))


@rule("scatter", "scatter_reduce")
def _scatter(
    call: Call,
    given: Tracer,
    dim: int,
    index: Tracer,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tracer:
    """The source is a number, or a tensor that may be larger than the index."""
    if algebra.product(index.sizes) == 0:
        return given
    x, axis = with_axis(given, dim)
    index = with_axis(index, dim)[0]
    updates = converted(source, x.dtype)
    updates = ops.window(updates, [0] * x.ndim, index.sizes, [1] * x.ndim) if updates.ndim else updates
    coordinates = _coordinates(index, axis)
    kind = _COMBINERS[reduce]

    def combined(into: Tracer, values: Tracer, how: Combiner) -> Tracer:
        return ops.scatter(into, coordinates, range(x.ndim), ops.broadcast(values, index.sizes), how)

    start = x if include_self else combined(x, reductions.identity(kind, x.dtype), Combiner.SET)
    result = combined(start, updates, kind)
    if reduce != "mean":
        return result
    counts = combined(ops.full(x.sizes, int(include_self), I64), ops.scalar(1, I64), Combiner.ADD)
    divisors = ops.cast(fn.maximum(counts, 1), x.dtype)
    return result / divisors if dtypes.is_inexact(x.dtype) else result // divisors


@rule("scatter_add")
def _scatter_add(call: Call, x: Tracer, dim: int, index: Tracer, source: Tracer) -> Tracer:
    return _scatter(call, x, dim, index, source, "add")


@rule("masked_scatter")
def _masked_scatter(call: Call, given: Tracer, mask: Tracer, source: Tracer) -> Tracer:
    x, mask = ops.broadcast_all([given, mask])
    arguments.require(fn.count_nonzero(mask) <= source.size, "the source has fewer elements than the mask selects")
    return x.at[mask].set(ops.flatten(source)[: fn.count_nonzero(mask)])


@rule("masked_scatter_backward")
def _masked_scatter_backward(call: Call, grad: Tracer, mask: Tracer, source_shape: Sequence[Any]) -> Tracer:
    sizes = shape(source_shape)
    selected = ops.flatten(ops.broadcast(mask, grad.sizes))
    return ops.reshape(ops.compress(ops.flatten(grad), selected, algebra.product(sizes)), sizes)


@rule("masked_select")
def _masked_select(call: Call, x: Tracer, mask: Tracer) -> Tracer:
    x, mask = ops.broadcast_all([x, mask])
    return x[mask]


@rule("nonzero")
def _nonzero(call: Call, x: Tracer) -> Tracer:
    return fn.argwhere(x)


@rule("repeat_interleave.Tensor")
def _repeat_interleave(call: Call, repeats: Tracer, output_size: Any = None) -> Tracer:
    return fn.repeat(ops.iota(repeats.sizes), repeats)


@rule("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Tracer,
    indices: Tracer,
    offsets: Tracer,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tracer | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Tracer]:
    """An empty bag gives zeros. The other results are for the gradient, which needs only the last: the chosen rows."""
    count = offsets.shape[0] - int(include_last_offset)
    rows = at_least_float32(table[not_negative(indices)])
    rows = rows if weights is None else rows * weights[:, None]
    bags, sizes = _bags(indices, offsets, count, padding_idx)
    unused = [fn.zeros([evaluated(call, n) for n in fake.shape], I64) for fake in call.node.meta["val"][1:]]
    if mode != _MAX:
        sums = fn.zeros((count + 1, table.shape[1]), rows.dtype).at[bags].add(rows)
        return [(sums / ops.cast(fn.maximum(sizes, 1), sums.dtype) if mode == _MEAN else sums)[:-1], *unused]
    maxima = fn.full((count + 1, table.shape[1]), -math.inf, rows.dtype).at[bags].max(rows)
    candidates = fn.where(rows == maxima[bags], ops.iota(rows.sizes, 0), indices.size)
    firsts = fn.full(maxima.shape, indices.size, I64).at[bags].min(candidates)
    return [fn.where(sizes > 0, maxima, 0)[:-1], *unused[:2], fn.append(indices, 0)[firsts[:-1]]]


def _bags(indices: Tracer, offsets: Tracer, count: Any, padding_idx: int) -> tuple[Tracer, Tracer]:
    """The bag of each index, and a column of the bags' sizes. A spare bag after the others takes the padding."""
    bags = fn.where(indices == padding_idx, count, fn.searchsorted(offsets, ops.iota(indices.sizes), "right") - 1)
    return bags, fn.zeros(count + 1, I64).at[bags].add(1)[:, None]


@rule("_embedding_bag_backward")
def _embedding_bag_backward(
    call: Call,
    grad: Tracer,
    indices: Tracer,
    offsets: Tracer,
    offset2bag: Tracer,
    bag_size: Tracer,
    chosen: Tracer,
    row_count: Any,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tracer | None,
    padding_idx: int = -1,
) -> Tracer:
    if sparse or scale_grad_by_freq:
        raise UnsupportedError("the gradient of an embedding bag is not supported with sparse or scale_grad_by_freq")
    bags, sizes = _bags(indices, offsets, grad.shape[0], padding_idx)
    wide = at_least_float32(grad)
    zeros = fn.zeros((row_count, grad.shape[1]), wide.dtype)
    if mode == _MAX:
        return zeros.at[chosen, ops.iota(chosen.sizes, 1)].add(fn.where(sizes[:-1] > 0, wide, 0))
    shares = fn.pad(wide, ((0, 1), (0, 0)))
    shares = shares / ops.cast(fn.maximum(sizes, 1), wide.dtype) if mode == _MEAN else shares
    return zeros.at[indices].add(shares[bags] if weights is None else shares[bags] * weights[:, None])


@rule("index_reduce")
def _index_reduce(
    call: Call, given: Tracer, dim: int, index: Tracer, source: Tracer, reduce: str, include_self: bool = True
) -> Tracer:
    updates, axis = with_axis(source, dim)
    spread = ops.expand(ops.flatten(index), [other for other in range(updates.ndim) if other != axis])
    return _scatter(call, given, dim, ops.broadcast(spread, updates.sizes), updates, reduce, include_self)


@rule("put")
def _put(call: Call, x: Tracer, index: Tracer, source: Tracer, accumulate: bool = False) -> Tracer:
    return ops.reshape(_index_put(call, ops.flatten(x), [ops.flatten(index)], ops.flatten(source), accumulate), x.sizes)
