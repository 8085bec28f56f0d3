"""Reductions, running totals and sorts. PyTorch takes NaN for the largest number."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from mlc.base import dtypes
from mlc.base.dtypes import I64
from mlc.base.functions import FINDS, Combiner
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import scan
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import complexes, reductions
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32, promote, truth
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.arithmetic import in_total_order
from mlc.importers.torch.interpreter import OPERATORS, Call, converted, rule, with_axis

Dims: TypeAlias = int | Sequence[int] | None


def _axes(x: Tracer, dim: Dims) -> tuple[int, ...]:
    """The axes that a `dim` argument names. None and an empty list both stand for all of them."""
    is_all = dim is None or (not isinstance(dim, int) and not dim) or not x.ndim
    return tuple(range(x.ndim) if is_all else arguments.axes(dim, x.ndim))


def _accumulated(call: Call, x: Tracer) -> Tracer:
    """An operand in the result's dtype, or in float32 if that is a narrower float."""
    return ops.cast(converted(x, call.dtype), dtypes.widened(call.dtype))


def _define_reduction(kind: Combiner, *names: str) -> None:
    @rule(*names)
    def reduce(call: Call, x: Tracer, dim: Dims = None, keepdim: bool = False, **dtype: Any) -> Tracer:
        return reductions.reduce(_accumulated(call, x), kind, _axes(x, dim), keepdim)


_define_reduction(Combiner.ADD, "sum")
_define_reduction(Combiner.MUL, "prod")
_define_reduction(Combiner.MAX, "amax", "max.default")
_define_reduction(Combiner.MIN, "amin", "min.default")


@rule("prims.sum")
def _prims_sum(call: Call, x: Tracer, dims: Sequence[int], **dtype: Any) -> Tracer:
    return ops.reduce(_accumulated(call, x), dims, Combiner.ADD)


@rule("any")
def _any(call: Call, x: Tracer, dim: Dims = None, keepdim: bool = False) -> Tracer:
    """Here an empty list does stand for no axis."""
    return reductions.reduce(truth(x), Combiner.OR, () if dim == [] else _axes(x, dim), keepdim)


@rule("mean")
def _mean(call: Call, x: Tracer, dim: Dims = None, keepdim: bool = False, **dtype: Any) -> Tracer:
    return fn.mean(_accumulated(call, x), _axes(x, dim), keepdims=keepdim)


@rule("var.correction")
def _variance(call: Call, x: Tracer, dim: Dims = None, *, correction: Any = None, keepdim: bool = False) -> Tracer:
    return fn.var(at_least_float32(x), _axes(x, dim), ddof=1 if correction is None else correction, keepdims=keepdim)


@rule("prims.var")
def _prims_variance(call: Call, x: Tracer, dims: Dims, correction: Any = 1, **dtype: Any) -> Tracer:
    return _variance(call, x, dims, correction=correction)


def _define_extreme(kind: Combiner) -> None:
    @rule(f"arg{kind.value}")
    def position(call: Call, given: Tracer, dim: int | None = None, keepdim: bool = False) -> Tracer:
        return reductions.reduce(given, FINDS[kind], _axes(given, dim), keepdim)

    @rule(f"{kind.value}.dim")
    def with_position(call: Call, x: Tracer, dim: int, keepdim: bool = False) -> list[Tracer]:
        return [reductions.reduce(x, kind, _axes(x, dim), keepdim), position(call, x, dim, keepdim)]

    @rule(f"cum{kind.value}")
    def running(call: Call, given: Tracer, dim: int) -> list[Tracer]:
        """The running extremes and their positions. Of equal elements, the last counts."""
        x, axis = with_axis(given, dim)
        extremes = ops.scan(x, axis, kind)
        is_record = (x == extremes) | (x != x)
        return [extremes, ops.scan(fn.where(is_record, ops.iota(x.sizes, axis), 0), axis, Combiner.MAX)]


_define_extreme(Combiner.MAX)
_define_extreme(Combiner.MIN)


def _scan(kind: Combiner, call: Call, x: Tracer, dim: int, dtype: Any = None) -> Tracer:
    x, axis = with_axis(_accumulated(call, x), dim)
    return complexes.scan(x, axis, kind)


OPERATORS.add("cumsum", partial(_scan, Combiner.ADD))
OPERATORS.add("cumprod", partial(_scan, Combiner.MUL))


@rule("logcumsumexp")
def _running_log_sum(call: Call, given: Tracer, dim: int) -> Tracer:
    def take(total: Tracer, row: Tracer) -> tuple[Tracer, Tracer]:
        following = fn.logaddexp(total, row)
        return following, following

    x, axis = with_axis(at_least_float32(given), dim)
    rows = ops.move_axes(x, [axis], [0])
    return ops.move_axes(scan(take, ops.full(rows.sizes[1:], -math.inf, x.dtype), rows)[1], [0], [axis])


def _ranking(x: Tracer, axis: int, descending: bool, count: Any) -> Tracer:
    """The first `count` positions of a sort in which NaN is the largest number.

    mlc's sort has NaN last in both directions, so a descending one sorts integers in its place.
    """
    if descending and dtypes.is_float(x.dtype):
        x = fn.where(x != x, dtypes.limits(dtypes.sized("i", x.itemsize))[1], in_total_order(fn.where(x == 0, 0, x)))
    return ops.argsort(x, axis, descending, arguments.count(count, "k"))


@rule("sort")
def _sort(call: Call, given: Tracer, dim: int = -1, descending: bool = False, stable: Any = None) -> list[Tracer]:
    x, axis = with_axis(given, dim)
    order = _ranking(x, axis, descending, x.shape[axis])
    return [fn.take_along_axis(x, order, axis) if descending else ops.sort(x, axis, False), order]


@rule("topk")
def _top_k(call: Call, given: Tracer, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Tracer]:
    x, axis = with_axis(given, dim)
    order = _ranking(x, axis, largest, k)
    return [fn.take_along_axis(x, order, axis), order]


@rule("kthvalue")
def _kth_value(call: Call, given: Tracer, k: Any, dim: int = -1, keepdim: bool = False) -> list[Tracer]:
    x, axis = with_axis(given, dim)
    return _chosen(x, fn.take(_ranking(x, axis, False, k), [k - 1], axis), axis, keepdim)


@rule("median.dim")
def _median_along(call: Call, given: Tracer, dim: int, keepdim: bool = False) -> list[Tracer]:
    """The lower of two middle elements, or the first NaN."""
    x, axis = with_axis(given, dim)
    middle = fn.take(_ranking(x, axis, False, x.shape[axis]), [(x.shape[axis] - 1) // 2], axis)
    is_nan = x != x
    position = fn.where(is_nan.any(axis, keepdims=True), is_nan.argmax(axis, keepdims=True), middle)
    return _chosen(x, position, axis, keepdim)


@rule("median.default")
def _median(call: Call, x: Tracer) -> Tracer:
    return _median_along(call, ops.flatten(x), 0)[0]


def _chosen(x: Tracer, position: Tracer, axis: int, keepdim: bool) -> list[Tracer]:
    results = [fn.take_along_axis(x, position, axis), position]
    return results if keepdim else [fn.squeeze(result, axis) for result in results]


@rule("searchsorted")
def _searchsorted(
    call: Call,
    rows: Tracer,
    wanted: Any,
    *,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
    **dtype: Any,
) -> Tracer:
    rows = rows if sorter is None else fn.take_along_axis(rows, sorter, -1)

    def search(row: Tracer, values: Tracer) -> Tracer:
        if row.ndim > 1:
            return vmap(search)(row, values)
        return fn.searchsorted(row, values, side or ("right" if right else "left"))

    return search(*promote([rows, wanted]))


@rule("bucketize")
def _bucketize(call: Call, x: Any, boundaries: Tracer, **options: Any) -> Tracer:
    return _searchsorted(call, boundaries, x, **options)


def _norms(differences: Tracer, p: float) -> Tracer:
    """The p-norm of each vector along the last axis."""
    sizes = abs(at_least_float32(differences))
    if p == 0:
        return ops.cast(sizes != 0, I64).sum(-1)
    if p == math.inf:
        return sizes.max(-1, initial=0)
    return fn.sqrt((sizes * sizes).sum(-1)) if p == 2 else (sizes**p).sum(-1) ** (1 / p)


@rule("_cdist_forward")
def _cdist(call: Call, a: Tracer, b: Tracer, p: float, compute_mode: int | None = None) -> Tracer:
    return _norms(a[..., :, None, :] - b[..., None, :, :], p)


@rule("_pdist_forward")
def _pdist(call: Call, x: Tracer, p: float = 2) -> Tracer:
    firsts, seconds = fn.triu_indices(x.shape[0], 1)
    return _norms(x[firsts] - x[seconds], p)
