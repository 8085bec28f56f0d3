"""Functions that give one array's elements another shape or order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, Expr, Shape
from mlc.base.dtypes import DType, as_dtype
from mlc.base.errors import ShapeError
from mlc.dialects import control as ctl
from mlc.dialects.tensor.base import broadcastable
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.arguments import Axes, IntLike, ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, described
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer, format_shape, number

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "expand_dims",
    "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis", "ndim", "permute_dims", "ravel", "reshape",
    "result_type", "roll", "rollaxis", "rot90", "shape", "size", "squeeze", "swapaxes", "transpose",
]  # fmt: skip


@array_function
def shape(a: ArrayLike) -> tuple[Any, ...]:
    return described(a).shape


@array_function
def ndim(a: ArrayLike) -> int:
    return described(a).ndim


@array_function
def size(a: ArrayLike, axis: int | None = None) -> Any:
    x = described(a)
    return x.size if axis is None else x.shape[arguments.axis(axis, x.ndim)]


@array_function
def result_type(*arrays_and_dtypes: Any) -> DType:
    def key(item: Any) -> DType | type:
        if isinstance(item, Tracer | bool | int | float | complex) and not isinstance(item, np.generic):
            return promotion.promotion_key(promotion.operand(item))
        return as_dtype(described(item).dtype if isinstance(item, np.ndarray | np.generic) else item)

    return promotion.promote_keys(map(key, arguments.sequence(arrays_and_dtypes, "result_type's arguments")))


@array_function
def reshape(a: ArrayLike, /, shape: ShapeLike, order: str = "C") -> Tracer:
    x = array(a)
    wanted = [arguments.integer(size, "a size") for size in arguments.items(shape)]
    sizes = _with_inferred_size(x, wanted)
    if arguments.choice(order or "C", "order", ("C", "F")) == "F":
        return ops.reshape(x.T, sizes[::-1]).T
    return ops.reshape(x, sizes)


def _with_inferred_size(x: Tracer, wanted: list[Expr]) -> Shape:
    """The wanted shape, in which a negative size is replaced by the one that keeps x's number of elements."""
    unknown = [axis for axis, size in enumerate(wanted) if size.value is not None and size.value < 0]
    total = algebra.product(x.sizes)
    known = algebra.product(n for axis, n in enumerate(wanted) if axis not in unknown)
    problem = f"cannot reshape an array of shape {format_shape(x.sizes)} into {format_shape(tuple(wanted))}"
    if len(unknown) > 1 or (unknown and known == 0):
        raise ShapeError(f"{problem}: the size to infer is ambiguous")
    if total.value is not None and known.value is not None and (total % known != 0 if unknown else total != known):
        raise ShapeError(problem)
    if not unknown:
        return tuple(wanted)
    inferred = total // known
    if inferred * known != total:
        check(ctl.Requirement(known, 1, INT_MAX, "shape", f"{problem}: the other sizes multiply to {{0}}"))
    return ops.resized(tuple(wanted), unknown[0], inferred)


@array_function
def ravel(a: ArrayLike, order: str = "C") -> Tracer:
    return reshape(a, -1, order)


@array_function
def transpose(a: ArrayLike, axes: Axes = None) -> Tracer:
    x = array(a)
    order = list(reversed(range(x.ndim))) if axes is None else arguments.axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"axes {axes} are not a permutation for an array of rank {x.ndim}")
    return ops.transpose(x, order)


permute_dims = transpose


@defines("matrix_transpose", "linalg.matrix_transpose")
def matrix_transpose(x: ArrayLike, /) -> Tracer:
    return swapaxes(arguments.require_rank(array(x), "matrix_transpose", 2), -1, -2)


@array_function
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tracer:
    x = array(a)
    first = arguments.axis(axis1, x.ndim)
    second = arguments.axis(axis2, x.ndim)
    return ops.transpose(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@array_function
def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Tracer:
    x = array(a)
    sources = arguments.axes(source, x.ndim)
    destinations = arguments.axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ShapeError(f"moveaxis has {len(sources)} sources but {len(destinations)} destinations")
    return ops.move_axes(x, sources, destinations)


@array_function
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tracer:
    """Move an axis to just before the one that is now at `start`."""
    x = array(a)
    source = arguments.axis(axis, x.ndim)
    before = arguments.static_int(start, "start")
    before = before if before == x.ndim else arguments.axis(before, x.ndim)
    return ops.move_axes(x, [source], [before - 1 if source < before else before])


@array_function
def expand_dims(a: ArrayLike, axis: int | Sequence[int] = 0) -> Tracer:
    x = array(a)
    new = arguments.items(axis)
    return ops.expand(x, arguments.axes(new, x.ndim + len(new)))


@array_function
def squeeze(a: ArrayLike, axis: Axes = None) -> Tracer:
    """Without `axis`, a dynamic size is taken not to be 1, and it is an error if it turns out to be."""
    x = array(a)
    if axis is None:
        message = "squeeze needs axis= here: the dynamic axis {} has size 1, and a rank cannot be dynamic"
        axes = [k for k, size in enumerate(x.sizes) if arguments.is_one(size, message.format(k))]
    else:
        axes = arguments.axes(axis, x.ndim)
    for k in axes:
        arguments.require_equal(x.sizes[k], ONE, f"cannot squeeze axis {k}, which has size {{0}}")
    return ops.reshape(x, [size for k, size in enumerate(x.sizes) if k not in axes])


def at_least(x: Tracer, rank: int) -> Tracer:
    """x with axes of size 1 added up to a rank. As in NumPy, they go in front up to rank 2, and a third goes last."""
    x = ops.expand(x, range(min(rank, 2) - x.ndim))
    return ops.expand(x, range(x.ndim, rank))


def _at_least(rank: int) -> Callable[..., Any]:
    def function(*arys: ArrayLike) -> Any:
        results = tuple(at_least(array(a), rank) for a in arys)
        return results[0] if len(results) == 1 else results

    return defines(f"atleast_{rank}d")(function)


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (1, 2, 3))


@array_function
def broadcast_to(array: ArrayLike, shape: ShapeLike) -> Tracer:
    return ops.broadcast(promotion.array(array), arguments.shape(shape))


@array_function
def broadcast_arrays(*args: ArrayLike) -> tuple[Tracer, ...]:
    return tuple(ops.broadcast_all([array(a) for a in args])) if args else ()


@array_function
def broadcast_shapes(*args: ShapeLike) -> tuple[Any, ...]:
    shapes = [arguments.shape(item) for item in args]
    common = ops.common_shape([(), *shapes])
    for required in (required for item in shapes for required in broadcastable(item, common)):
        check(required)
    return tuple(number(current().scope, size) for size in common)


@array_function
def flip(m: ArrayLike, axis: Axes = None) -> Tracer:
    x = array(m)
    axes = arguments.axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim))]


@array_function
def flipud(m: ArrayLike) -> Tracer:
    return flip(m, 0)


@array_function
def fliplr(m: ArrayLike) -> Tracer:
    return flip(m, 1)


@array_function
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tracer:
    x = array(m)
    turns = arguments.static_int(k, "k") % 4
    if len(plane := arguments.axes(axes, x.ndim)) != 2:
        raise ShapeError(f"rot90 needs two axes, not {axes}")
    x = flip(x, [[], plane[1:], plane, plane[:1]][turns])
    return swapaxes(x, *plane) if turns % 2 else x


@array_function
def roll(a: ArrayLike, shift: IntLike | Sequence[IntLike], axis: Axes = None) -> Tracer:
    x = array(a)
    if axis is None:
        return ops.reshape(roll(ops.flatten(x), shift, 0), x.sizes)
    shifts, axes = arguments.items(shift), arguments.items(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"roll has {len(shifts)} shifts for {len(axes)} axes")
    for step in range(len(axes) if len(shifts) == 1 else len(shifts)):
        along = arguments.axis(axes[step % len(axes)], x.ndim)
        sizes = x.sizes
        n = sizes[along]
        moved = algebra.minimum(arguments.integer(shifts[step % len(shifts)], "a shift") % algebra.maximum(n, 1), n)
        if moved != 0:
            x = ops.concat([ops.narrow(x, along, n - moved, moved), ops.narrow(x, along, 0, n - moved)], along)
            x = ops.as_shape(x, sizes)
    return x
