"""Joining, splitting and repeating arrays."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, MAX_SIZE, ONE, Expr
from mlc.base.dtypes import BOOL, I64, is_inexact, is_signed
from mlc.base.errors import ArgumentError, BoundsError, DomainError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import indexing, masks
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions.shaping import at_least
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.arguments import ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, optional_dtype, promote
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer, format_shape

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit", "dstack", "hsplit",
    "hstack", "insert", "repeat", "split", "stack", "tile", "unstack", "vsplit", "vstack",
]  # fmt: skip


def _pieces(arrays: Any, function: str) -> list[Tracer]:
    return [array(x) for x in arguments.sequence(arrays, f"the arrays to {function}")]


def _require_same_rank(pieces: Sequence[Tracer], function: str) -> None:
    if len({x.ndim for x in pieces}) > 1:
        shapes = " ".join(dict.fromkeys(format_shape(x.sizes) for x in pieces))
        raise ShapeError(f"the arrays to {function} differ in rank: their shapes are {shapes}")


@array_function
def concatenate(arrays: Sequence[ArrayLike], /, axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    pieces = _pieces(arrays, "concatenate")
    if axis is None:
        pieces = [ops.flatten(x) for x in pieces]
        axis = 0
    _require_same_rank(pieces, "concatenate")
    along = arguments.axis(axis, arguments.require_rank(pieces[0], "concatenate", 1).ndim)
    if (target := optional_dtype(dtype)) is None:
        return ops.concat(promote(pieces), along)
    for x in pieces:
        if not np.can_cast(x.dtype, target, "same_kind"):
            raise ArgumentError(f"cannot concatenate {x.dtype} into {target}", hint="Cast it with astype.")
    return ops.concat([ops.cast(x, target) for x in pieces], along)


concat = concatenate


@array_function
def stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: Any = None) -> Tracer:
    pieces = _pieces(arrays, "stack")
    _require_same_rank(pieces, "stack")
    along = arguments.axis(axis, pieces[0].ndim + 1)
    return concatenate([ops.expand(x, [along]) for x in pieces], along, dtype=dtype)


@array_function
def hstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Tracer:
    pieces = [at_least(x, 1) for x in _pieces(tup, "stack")]
    return concatenate(pieces, min(pieces[0].ndim - 1, 1), dtype=dtype)


@array_function
def vstack(tup: Sequence[ArrayLike], *, dtype: Any = None) -> Tracer:
    return concatenate([at_least(x, 2) for x in _pieces(tup, "stack")], 0, dtype=dtype)


@array_function
def dstack(tup: Sequence[ArrayLike]) -> Tracer:
    return concatenate([at_least(x, 3) for x in _pieces(tup, "stack")], 2)


@array_function
def column_stack(tup: Sequence[ArrayLike]) -> Tracer:
    return concatenate([x if x.ndim >= 2 else at_least(x, 2).T for x in _pieces(tup, "stack")], 1)


@array_function
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tracer:
    return concatenate([arr, values], axis)


def _is_several(positions: Any) -> bool:
    return arguments.is_sequence(positions) or isinstance(positions, slice)


def _is_traced(value: Any) -> bool:
    """Whether a value is a tracer, or is a slice or a container that holds one."""
    parts = [getattr(value, part) for part in ("start", "stop", "step")] if type(value) is slice else value
    return any(isinstance(leaf, Tracer) for leaf in trees.flatten(parts)[0])


@array_function
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tracer:
    """Positions are those of the array before anything is inserted. A mask or a slice stands for its positions."""
    x, along = arguments.along(arr, axis)
    if _is_several(obj):
        return _inserted(x, along, _insertion_points(obj, x.sizes[along], along), array(values, x.dtype))
    n = x.sizes[along]
    position = arguments.integer(obj, "the position")
    check(ctl.index_in_range(position, n, f"axis {along}")._replace(high=n))
    new = array(values, x.dtype)
    cut = ctl.wrapped(position, n)
    new = ops.move_axes(ops.expand(new, range(x.ndim - new.ndim)), [0], [along])
    new = ops.broadcast(new, ops.resized(x.sizes, along, new.sizes[along]))
    return ops.concat([ops.narrow(x, along, 0, cut), new, ops.narrow(x, along, cut, n - cut)], along)


def _insertion_points(obj: Any, n: Expr, axis: int) -> Tracer:
    """Several positions on an axis of size n, as numbers from 0 to n."""
    if isinstance(obj, slice):
        return ops.iota((n,))[obj]
    is_empty_list = isinstance(obj, list | tuple | range) and not obj
    given = arguments.require_rank(array(obj, I64 if is_empty_list else None), "insert's positions", 1, 1)
    if given.dtype == BOOL:
        return masks.positions(given)
    if is_inexact(given.dtype):
        raise BoundsError(f"insert's positions must be integers, not {given.dtype}")
    size = ops.from_expr(n)
    is_inside = (given >= -size) & (given <= size)
    arguments.require(is_inside, f"a position to insert at is out of range for axis {axis}", "bounds")
    positions = ops.cast(given, I64)
    return ops.where(positions < 0, positions + size, positions)


def _inserted(x: Tracer, axis: int, positions: Tracer, values: Tracer) -> Tracer:
    """x with the values inserted before these positions of an axis.

    Each element of x moves on by the number of values that go before it. Values at one position keep their order.
    """
    values = ops.expand(values, range(x.ndim - values.ndim))
    (count,) = ops.common_shape([positions.sizes, (values.sizes[axis - x.ndim],)])  # a lone position takes all values
    values = indexing.stretched(values, ops.resized(x.sizes, axis, count))
    positions = ops.broadcast(positions, (count,))
    n = x.sizes[axis]
    order = ops.argsort(positions, 0, False, count)
    new_positions = positions.at[order].add(ops.iota((count,)))
    arrivals = ops.full((n + 1,), 0, I64).at[positions].add(1)
    old_positions = ops.iota((n,)) + ops.narrow(arrivals, 0, 0, n).cumsum()
    before = [slice(None)] * axis
    result = ops.full(ops.resized(x.sizes, axis, n + count), 0, x.dtype)
    return result.at[(*before, old_positions)].set(x).at[(*before, new_positions)].set(values)


@array_function
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tracer:
    x, along = arguments.along(arr, axis)
    n = x.sizes[along]
    if _is_several(obj):
        return x[(*[slice(None)] * along, _remaining(n, obj))]
    position = arguments.integer(obj, "the position")
    check(ctl.index_in_range(position, n, f"axis {along}"))
    cut = ctl.wrapped(position, n)
    return ops.concat([ops.narrow(x, along, 0, cut), ops.narrow(x, along, cut + 1, n - cut - 1)], along)


def _remaining(n: Expr, deleted: Any) -> ArrayLike:
    """An index that selects what `deleted` leaves of an axis of size n. It is static if n and `deleted` are."""
    if n.value is None or _is_traced(deleted):
        return ops.full((n,), True, BOOL).at[(deleted,)].set(False)
    try:
        return np.delete(np.arange(n.value), deleted)
    except (IndexError, ValueError) as error:
        raise BoundsError(f"delete: {error}") from None


@array_function
def block(arrays: Any) -> Tracer:
    def build(node: Any) -> tuple[Tracer, int]:
        """The array, and how deep the lists were."""
        if not isinstance(node, list):
            return array(node), 0
        pieces, depths = zip(*map(build, arguments.sequence(node, "a list of blocks")), strict=True)
        if len(set(depths)) > 1:
            raise ShapeError("block's lists must be nested to the same depth")
        depth = depths[0] + 1
        rank = max(depth, *(x.ndim for x in pieces))
        return concatenate([ops.expand(x, range(rank - x.ndim)) for x in pieces], -depth), depth

    return build(arrays)[0]


@array_function
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tracer, ...]:
    whole = array(x)
    return tuple(ops.move_axes(whole, [arguments.axis(axis, whole.ndim)], [0]))


@array_function
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    x = array(ary)
    along = arguments.axis(axis, x.ndim)
    if arguments.is_sequence(indices_or_sections):
        cuts = pairwise([None, *indices_or_sections, None])
        return [x[(*[slice(None)] * along, slice(*cut))] for cut in cuts]
    sections = _section_count(indices_or_sections)
    each = x.sizes[along] // sections
    extra = x.sizes[along] % sections
    return [
        ops.narrow(x, along, each * k + algebra.minimum(extra, k), each + algebra.less(k, extra))
        for k in range(sections)
    ]


def _section_count(value: Any) -> int:
    if (sections := arguments.static_int(value, "the number of sections")) < 1:
        raise DomainError(f"the number of sections must be positive, not {sections}")
    return sections


@array_function
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    if arguments.is_sequence(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    x = array(ary)
    sections = _section_count(indices_or_sections)
    along = arguments.axis(axis, x.ndim)
    each = x.sizes[along] // sections
    arguments.require_equal(x.sizes[along], each * sections, f"cannot split size {{0}} into {sections} equal sections")
    return [ops.narrow(x, along, each * k, each) for k in range(sections)]


def _split_along(name: str, axis: int, rank: int) -> Callable[..., Any]:
    def function(ary: ArrayLike, indices_or_sections: Any) -> list[Tracer]:
        x = arguments.require_rank(array(ary), name, rank)
        return split(x, indices_or_sections, min(axis, x.ndim - 1))

    return defines(name)(function)


vsplit = _split_along("vsplit", 0, 2)
hsplit = _split_along("hsplit", 1, 1)
dsplit = _split_along("dsplit", 2, 3)


@array_function
def tile(A: ArrayLike, reps: ShapeLike) -> Tracer:
    x = array(A)
    counts = arguments.shape(reps)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((*[ONE] * (rank - len(counts)), *counts), (*[ONE] * (rank - x.ndim), *x.sizes), strict=True))
    spread = ops.reshape(x, [n for _, size in pairs for n in (ONE, size)])
    return ops.reshape(ops.broadcast(spread, tuple(n for pair in pairs for n in pair)), [a * b for a, b in pairs])


@defines("resize")
def numpy_resize(a: ArrayLike, new_shape: ShapeLike) -> Tracer:
    """The elements over and over until they fill the shape, or zeros if there are none. `mlc.resize` is for images."""
    x = ops.flatten(array(a))
    sizes = arguments.shape(new_shape)
    for size in sizes:
        check(ctl.Requirement(size, 0, INT_MAX, "shape", "a size cannot be negative: {0}"))
    period = algebra.maximum(x.sizes[0], 1)
    cycle = ops.update_window(ops.full((period,), 0, x.dtype), x, [0], [1])
    return ops.reshape(cycle[ops.iota((algebra.product(sizes),)) % ops.from_expr(period)], sizes)


@array_function
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Tracer:
    x = array(a)
    x = ops.flatten(x) if axis is None or not x.ndim else x
    along = 0 if axis is None else arguments.axis(axis, x.ndim)
    if _is_traced(repeats) and algebra.product((traced := array(repeats)).sizes) != 1:
        return x[(*[slice(None)] * along, _repeated_positions(traced, x.sizes[along]))]
    if len(counts := arguments.items(repeats)) == 1:
        times = arguments.count(counts[0], "the number of repeats")
        spread = ops.expand(x, [along + 1])
        spread = ops.broadcast(spread, ops.resized(spread.sizes, along + 1, times))
        return ops.reshape(spread, ops.resized(x.sizes, along, x.sizes[along] * times))
    arguments.require_equal(algebra.expr(len(counts)), x.sizes[along], "repeat has {0} counts for {1} elements")
    numbers = [arguments.count(count, "the number of repeats").value or 0 for count in counts]
    return x[(*[slice(None)] * along, np.repeat(np.arange(len(numbers)), numbers))]


def _repeated_positions(counts: Tracer, n: Expr) -> Tracer:
    """`np.repeat(np.arange(n), counts)` for traced counts.

    Element i of the result is the number of runs that end at or before i.
    """
    if is_inexact(arguments.require_rank(counts, "repeat's counts", 1, 1).dtype):
        raise ArgumentError(f"the number of repeats must be an integer, not {counts.dtype}")
    trace = current()
    (given,) = counts.sizes
    if given != n:
        fits = (ops.from_expr(given) == 1) | (ops.from_expr(given) == ops.from_expr(n))
        message = "repeat has {1} counts for {2} elements"
        check(ctl.Requirement(trace.expr(ops.cast(fits, I64)), 1, INT_MAX, "shape", message, (given, n)))
    arguments.count(counts.min(initial=0) if is_signed(counts.dtype) else 0, "the number of repeats")
    counts = ops.broadcast(ops.cast(counts, I64), (n,))
    ends = counts.cumsum()
    arguments.require((counts >= 0) & (ends >= 0) & (ends < MAX_SIZE), "the result of repeat is too large", "memory")
    total = masks.as_size(counts.sum(), algebra.expr(MAX_SIZE))
    return ops.narrow(ops.full((total + 1,), 0, I64).at[ends].add(1), 0, 0, total).cumsum()
