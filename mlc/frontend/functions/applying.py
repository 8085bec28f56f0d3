"""Applying a user's function to the rows, the axes, the indices or the pieces of an array."""

from collections.abc import Callable
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import as_dtype
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.array import frozen, thawed
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.control.branches import cond
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions.creation import asarray
from mlc.frontend.functions.shaping import expand_dims
from mlc.frontend.functions.user_level import Callback, user_level
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes, ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, truth
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise"]


@user_level
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Any:
    """The function is mapped over the rows as by `vmap`, so cannot change its row or anything outside it."""
    function = Callback(func1d, "apply_along_axis's func1d", args, kwargs)
    return traced(_map_rows, "apply_along_axis")(function, axis, arr)


def _map_rows(function: Callback, axis: int, arr: ArrayLike) -> Tracer:
    """Map the function over each vector along an axis. The axes of its result take the place of that axis."""
    x = array(arr)
    along = arguments.axis(axis, x.ndim)
    others = (*x.sizes[:along], *x.sizes[along + 1 :])
    count = algebra.product(others)
    check(ctl.Requirement(count, 1, INT_MAX, "shape", "apply_along_axis needs at least one row to apply to"))

    def on_row(elements: Tracer) -> Tracer:
        row = thawed(elements)
        before = row.cell.contents.load()
        result = function(row)
        if row.cell.contents.load() is not before:
            raise UnsupportedError("apply_along_axis's function cannot write its row", hint="Write a copy of the row.")
        return array(frozen(result))

    if not others:
        return on_row(x)
    rows = ops.reshape(ops.move_axes(x, [along], [x.ndim - 1]), (count, x.sizes[along]))
    results = vmap(on_row)(rows)
    results = ops.reshape(results, (*others, *results.sizes[1:]))
    own_axes = range(len(others), results.ndim)
    return ops.move_axes(results, own_axes, range(along, along + len(own_axes)))


@user_level
def apply_over_axes(func: Callable[..., Any], a: ArrayLike, axes: Axes) -> Any:
    """Call `func(a, axis)` for each axis in turn. If it drops the axis, that comes back with size 1."""
    function = Callback(func, "apply_over_axes's func")
    result = asarray(a)
    rank = result.ndim
    for given in arguments.items(frozen(axes)):
        axis = arguments.axis(given, rank)
        result = asarray(function(result, axis))
        if result.ndim == rank - 1:
            result = expand_dims(result, axis)
        if result.ndim != rank:
            raise ShapeError(f"apply_over_axes's function must give rank {rank} or {rank - 1}, not {result.ndim}")
    return result


@user_level
def fromfunction(function: Callable[..., Any], shape: ShapeLike, *, dtype: Any = float, **kwargs: Any) -> Any:
    """The function is called once, with an array of indices for each axis."""
    if kwargs.pop("like", None) is not None:
        raise UnsupportedError("fromfunction does not support like=")
    return Callback(function, "fromfunction's function", (), kwargs)(*_index_grids(shape, dtype))


@traced
def _index_grids(shape: ShapeLike, dtype: Any) -> list[Tracer]:
    sizes = arguments.shape(shape)
    return [ops.cast(ops.iota(sizes, axis), as_dtype(dtype)) for axis in range(len(sizes))]


@user_level
def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """A function gets the elements that its condition selects, and runs only if there are some."""
    given = arguments.sequence(frozen(funclist), "piecewise's functions")
    pieces = [Callback(f, "a piece", args, kw) if callable(f) else f for f in given]
    return traced(_from_pieces, "piecewise")(x, condlist, pieces)


def _from_pieces(values: ArrayLike, condlist: Any, pieces: list[Any]) -> Tracer:
    """Evaluate `piecewise`.

    Later pieces overwrite earlier ones, and an extra piece applies where no condition holds.
    """
    x = array(values)
    conditions = _conditions(condlist, x.ndim)
    if len(pieces) == conditions.shape[0] + 1:
        conditions = ops.concat([conditions, ~conditions.any(0, keepdims=True)], 0)
    if len(pieces) != conditions.shape[0]:
        n = conditions.shape[0]
        raise DomainError(f"piecewise has {n} conditions, so needs {n} or {n + 1} functions, not {len(pieces)}")
    result = ops.full(x.sizes, 0, x.dtype)
    for mask, piece in zip(conditions, pieces, strict=True):
        result = _with_piece(result, x, mask, piece)
    return result


def _conditions(condlist: Any, rank: int) -> Tracer:
    """The conditions along a first axis of static size. One condition need not be in a list."""
    conditions = truth(condlist)
    is_lone = conditions.ndim == 0 or (conditions.ndim == 1 and rank > 0)
    if is_lone:
        return ops.expand(conditions, [0])
    count = arguments.static_int(conditions.shape[0], "the number of piecewise's conditions")
    return ops.as_shape(conditions, ops.resized(conditions.sizes, 0, count))


def _with_piece(result: Tracer, x: Tracer, mask: Tracer, piece: Any) -> Tracer:
    """The result, with a constant or a function of x where the mask holds."""
    if not isinstance(piece, Callback):
        return result.at[mask].set(piece)
    selected = x[mask]

    def evaluated() -> Tracer:
        return result.at[mask].set(frozen(piece(thawed(selected))))

    return cond(selected.size > 0, evaluated, lambda: result)
