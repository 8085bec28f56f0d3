"""Taking elements by index, diagonals and triangles."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr
from mlc.base.dtypes import BOOL, I64, is_inexact
from mlc.base.errors import ArgumentError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions.creation import diagonal_offsets
from mlc.frontend.functions.joining import stack
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes, IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array, promote
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["choose", "diag", "diagflat", "diagonal", "take", "take_along_axis", "trace", "tril", "triu"]


def checked_indices(value: ArrayLike, size: Expr, mode: str = "raise") -> Tracer:
    """Indices for an axis of this size, checked to be integers, and wrapped or clipped if `mode` says so.

    In mode "raise", their range is not checked here.
    """
    positions = array(value, I64 if isinstance(value, list) and not value else None)
    if is_inexact(positions.dtype):
        raise ArgumentError(f"indices must be integers, not {positions.dtype}")
    if arguments.choice(mode, "mode", ("raise", "wrap", "clip")) == "raise":
        return ops.cast(positions, I64) if positions.dtype == BOOL else positions
    positions = ops.cast(positions, I64)
    return positions % ops.from_expr(size) if mode == "wrap" else positions.clip(0, ops.from_expr(size - 1))


@array_function
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> Tracer:
    x = array(a)
    x = ops.flatten(x) if axis is None or not x.ndim else x
    along = 0 if axis is None else arguments.axis(axis, x.ndim)
    return x[(*[slice(None)] * along, checked_indices(indices, x.sizes[along], mode))]


@array_function
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tracer:
    x = ops.flatten(array(arr)) if axis is None else array(arr)
    along = 0 if axis is None else arguments.axis(axis, x.ndim)
    positions = checked_indices(indices, x.sizes[along])
    if positions.ndim != x.ndim:
        raise ShapeError(f"take_along_axis needs indices of rank {x.ndim}, not {positions.ndim}")
    grids = [
        positions if k == along else ops.iota(ops.resized((ONE,) * x.ndim, k, n), k) for k, n in enumerate(x.sizes)
    ]
    return ops.gather(x, grids, range(x.ndim))


@array_function
def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Tracer:
    options = promote(arguments.sequence(choices, "choose's choices"))
    chosen, *options = ops.broadcast_all([checked_indices(a, algebra.expr(len(options)), mode), *options])
    if mode == "raise":
        arguments.require((chosen >= 0) & (chosen < len(options)), "an index of choose names no choice")
    return take_along_axis(stack(options), chosen[None], 0)[0]


@array_function
def diagonal(a: ArrayLike, offset: IntLike = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    x = arguments.require_rank(array(a), "diagonal", 2)
    k = arguments.integer(offset, "the offset")
    axes = arguments.axes([axis1, axis2], x.ndim)
    row = algebra.maximum(-k, 0)
    column = algebra.maximum(k, 0)
    steps = ops.iota((algebra.maximum(algebra.minimum(x.sizes[axes[0]] - row, x.sizes[axes[1]] - column), 0),))
    lines = {
        axis: steps if first == 0 else steps + ops.from_expr(first)
        for axis, first in zip(axes, (row, column), strict=True)
    }
    found = ops.gather(x, [lines[axis] for axis in sorted(axes)], sorted(axes))
    return ops.move_axes(found, [0], [found.ndim - 1])


@array_function
def trace(a: ArrayLike, offset: IntLike = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tracer:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@array_function
def diag(v: ArrayLike, k: IntLike = 0) -> Tracer:
    x = arguments.require_rank(array(v), "diag", 1, 2)
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@array_function
def diagflat(v: ArrayLike, k: IntLike = 0) -> Tracer:
    x = ops.flatten(array(v))
    offset = arguments.integer(k, "k")
    above = algebra.maximum(offset, 0)
    below = algebra.maximum(-offset, 0)
    n = x.sizes[0] + above + below
    columns = ops.update_window(ops.full((n,), 0, x.dtype), x, [above], [1])
    return ops.where(diagonal_offsets(n, n) == ops.from_expr(offset), columns, ops.scalar(0, x.dtype))


def _triangle(m: ArrayLike, k: IntLike, name: str, comparison: str) -> Tracer:
    """The matrices with zeros, except on each diagonal whose number compares with k as `comparison` says."""
    x = arguments.require_rank(array(m), name, 1)
    offsets = diagonal_offsets(x.sizes[max(x.ndim - 2, 0)], x.sizes[-1])
    return ops.where(
        ops.apply(comparison, offsets, ops.from_expr(arguments.integer(k, "k"))), x, ops.scalar(0, x.dtype)
    )


@array_function
def tril(m: ArrayLike, k: IntLike = 0) -> Tracer:
    return _triangle(m, k, "tril", "le")


@array_function
def triu(m: ArrayLike, k: IntLike = 0) -> Tracer:
    return _triangle(m, k, "triu", "ge")


@defines("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: ArrayLike, window_shape: Any, axis: Axes = None) -> Tracer:
    result = array(x)
    widths = arguments.shape(window_shape)
    rank = result.ndim
    axes = list(range(rank)) if axis is None else [arguments.axis(k, rank) for k in arguments.items(axis)]
    if len(axes) != len(widths):
        raise ShapeError(f"sliding_window_view has {len(widths)} widths for {len(axes)} axes")
    for along, width in zip(axes, widths, strict=True):
        message = "a window of {0} elements does not fit an axis of size {1}"
        check(ctl.Requirement(width, 0, result.sizes[along], "shape", message, (result.sizes[along],)))
        result = ops.slide(result, [along], (width,), [1], [1])
    return result
