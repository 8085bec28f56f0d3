"""Matrix and tensor products. Each contraction is one ten.dot between transposes and reshapes."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.errors import DomainError, ShapeError
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions.ufuncs import converted
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, promote
from mlc.frontend.tracing.tracer import Tracer, format_shape

__all__ = ["cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot", "vecmat"]


def contract(a: Tracer, b: Tracer, batch: int, summed: int) -> Tracer:
    """[batch..., rows..., summed...] times [batch..., summed..., columns...] is [batch..., rows..., columns...]."""
    rows = a.sizes[batch : a.ndim - summed]
    columns = b.sizes[batch + summed :]
    lhs = ops.reshape(a, (*a.sizes[:batch], algebra.product(rows), algebra.product(a.sizes[a.ndim - summed :])))
    rhs = ops.reshape(b, (*b.sizes[:batch], algebra.product(b.sizes[batch:][:summed]), algebra.product(columns)))
    return ops.reshape(ops.dot(lhs, rhs), (*a.sizes[:batch], *rows, *columns))


def _mismatch(name: str, a: Tracer, b: Tracer) -> str:
    shapes = f"{format_shape(a.sizes)} and {format_shape(b.sizes)}"
    return f"{name}: shapes {shapes} are not aligned: the summed axes have sizes {{0}} and {{1}}"


@defines("matmul", "linalg.matmul")
def matmul(x1: ArrayLike, x2: ArrayLike, /, *, dtype: Any = None) -> Tracer:
    a, b = (arguments.require_rank(x, "matmul", 1) for x in converted("matmul", [array(x1), array(x2)], dtype))
    depth = a.sizes[-1]
    other = b.sizes[max(b.ndim - 2, 0)]
    if depth.value is not None and other.value is not None:  # else ten.dot has its own check
        arguments.require_equal(depth, other, _mismatch("matmul", a, b))
    if b.ndim <= 2:  # a's batches are just more rows
        return contract(a, b, 0, 1)
    batch = ops.common_shape([a.sizes[:-2], b.sizes[:-2]])
    a, b = (ops.broadcast(x, (*batch, *x.sizes[-2:])) for x in (a, b))
    return contract(a, b, len(batch), 1)


@defines("tensordot", "linalg.tensordot")
def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[Any] = 2) -> Tracer:
    x, y = promote([array(a), array(b)])
    if not arguments.is_sequence(axes):
        count = arguments.static_int(axes, "tensordot's axes")
        if not 0 <= count <= min(x.ndim, y.ndim):
            raise ShapeError(f"tensordot cannot sum over {count} axes of arrays of rank {x.ndim} and {y.ndim}")
        axes = [list(range(-count, 0)), list(range(count))]
    if len(pair := arguments.items(axes)) != 2:
        raise DomainError(f"tensordot's axes are a count or a pair, not {axes}")
    return _sum_over("tensordot", x, y, arguments.axes(pair[0], x.ndim), arguments.axes(pair[1], y.ndim))


def _sum_over(name: str, a: Tracer, b: Tracer, a_axes: Sequence[int], b_axes: Sequence[int]) -> Tracer:
    """The tensor product of a and b, summed over each pair of an axis in `a_axes` and one in `b_axes`."""
    if (count := len(a_axes)) != len(b_axes):
        raise ShapeError(f"{name} cannot pair {count} axes with {len(b_axes)}")
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        arguments.require_equal(a.sizes[a_axis], b.sizes[b_axis], _mismatch(name, a, b))
    if not count:
        return ops.expand(a, range(a.ndim, a.ndim + b.ndim)) * b
    a = ops.move_axes(a, a_axes, range(a.ndim - count, a.ndim))
    b = ops.move_axes(b, b_axes, range(count))
    return contract(a, b, 0, count)


@array_function
def dot(a: ArrayLike, b: ArrayLike) -> Tracer:
    x, y = promote([array(a), array(b)])
    return _sum_over("dot", x, y, [x.ndim - 1], [max(y.ndim - 2, 0)]) if x.ndim and y.ndim else x * y


@array_function
def inner(a: ArrayLike, b: ArrayLike, /) -> Tracer:
    x, y = promote([array(a), array(b)])
    return _sum_over("inner", x, y, [x.ndim - 1], [y.ndim - 1]) if x.ndim and y.ndim else x * y


@array_function
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tracer:
    x, y = map(ops.flatten, promote([array(a), array(b)]))
    return _sum_over("vdot", ops.conj(x), y, [0], [0])


@defines("outer", "linalg.outer")
def outer(a: ArrayLike, b: ArrayLike) -> Tracer:
    return ops.expand(ops.flatten(array(a)), [1]) * ops.flatten(array(b))


def _axis_last(x: Tracer, axis: int) -> Tracer:
    return ops.move_axes(x, [arguments.axis(axis, x.ndim)], [x.ndim - 1])


@defines("vecdot", "linalg.vecdot")
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, dtype: Any = None) -> Tracer:
    a, b = (_axis_last(x, axis) for x in converted("vecdot", [array(x1), array(x2)], dtype))
    arguments.require_equal(a.sizes[-1], b.sizes[-1], _mismatch("vecdot", a, b))
    batch = ops.common_shape([a.sizes[:-1], b.sizes[:-1]])
    a, b = (ops.broadcast(x, (*batch, x.sizes[-1])) for x in (ops.conj(a), b))
    return contract(a, b, len(batch), 1)


@array_function
def matvec(x1: ArrayLike, x2: ArrayLike, /, *, dtype: Any = None) -> Tracer:
    matrix = arguments.require_rank(array(x1), "matvec", 2)
    vector = arguments.require_rank(array(x2), "matvec", 1)
    return matmul(matrix, vector[..., None], dtype=dtype)[..., 0]


@array_function
def vecmat(x1: ArrayLike, x2: ArrayLike, /, *, dtype: Any = None) -> Tracer:
    vector = arguments.require_rank(array(x1), "vecmat", 1)
    matrix = arguments.require_rank(array(x2), "vecmat", 2)
    return matmul(ops.conj(vector)[..., None, :], matrix, dtype=dtype)[..., 0, :]


@array_function
def kron(a: ArrayLike, b: ArrayLike) -> Tracer:
    x, y = array(a), array(b)
    rank = max(x.ndim, y.ndim)
    x, y = (ops.expand(z, range(rank - z.ndim)) for z in (x, y))
    blocks = ops.expand(x, range(1, 2 * rank, 2)) * ops.expand(y, range(0, 2 * rank, 2))
    return ops.reshape(blocks, [m * n for m, n in zip(x.sizes, y.sizes, strict=True)])


@defines("cross", "linalg.cross")
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tracer:
    if axis is not None:
        axisa = axisb = axisc = axis
    x = _axis_last(array(a), axisa)
    y = _axis_last(array(b), axisb)
    for z in (x, y):
        if z.sizes[-1] != 2:
            arguments.require_equal(z.sizes[-1], algebra.expr(3), "cross needs vectors of size 2 or 3, not {0}")
    u, v = ([z[..., k] if z.sizes[-1] != k else ops.scalar(0, z.dtype) for k in range(3)] for z in (x, y))
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    if x.sizes[-1] == y.sizes[-1] == 2:
        return parts[2]
    along = arguments.axis(axisc, parts[2].ndim + 1)
    return ops.concat([ops.expand(part, [along]) for part in ops.broadcast_all(parts)], along)
