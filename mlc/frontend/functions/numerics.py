"""Differences, integrals, convolution of vectors, polynomials and covariance."""

from typing import Any

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO
from mlc.base.dtypes import BOOL, F64, I64
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.loops import scan
from mlc.frontend.functions.joining import concatenate
from mlc.frontend.functions.lookups import diagonal
from mlc.frontend.functions.shaping import at_least
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes, IntLike
from mlc.frontend.tracing.promotion import (
    ArrayLike,
    Operand,
    array,
    at_least_float32,
    inexact,
    operand,
    promote,
    weak_scalar,
)
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["convolve", "corrcoef", "correlate", "cov", "diff", "gradient", "polyval", "trapezoid", "vander"]


def _cut(x: Tracer, axis: int, start: int | None, stop: int | None) -> Tracer:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@array_function
def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> Tracer:
    x, order = arguments.require_rank(array(a), "diff", 1), arguments.static_int(n, "the order of diff")
    along = arguments.axis(axis, x.ndim)
    if order < 0:
        raise DomainError(f"the order of diff cannot be negative: {order}")
    if order:
        pieces = [array(piece) for piece in (prepend, x, append) if piece is not None]
        x = concatenate([y if y.ndim else ops.broadcast(y, ops.resized(x.sizes, along, 1)) for y in pieces], along)
    for _ in range(order):
        x = ops.apply("ne" if x.dtype == BOOL else "sub", _cut(x, along, 1, None), _cut(x, along, None, -1))
    return x


@array_function
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The spacing along each axis must be a scalar."""
    x = inexact(array(f))
    axes, spacings = arguments.axes(axis, x.ndim), [operand(spacing) for spacing in varargs or [1.0]]
    if any(isinstance(spacing, Tracer) and spacing.ndim for spacing in spacings):
        raise UnsupportedError("gradient with arrays of coordinates is not supported")
    if len(spacings) not in (1, len(axes)):
        raise ArgumentError(f"gradient has {len(spacings)} spacings for {len(axes)} axes")
    if (order := arguments.static_int(edge_order, "edge_order")) not in (1, 2):
        raise DomainError(f"edge_order must be 1 or 2, not {order}")
    slopes = tuple(_slope(x, along, h, order) for along, h in zip(axes, spacings * len(axes), strict=False))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(x: Tracer, axis: int, spacing: Operand, order: int) -> Tracer:
    n, h = x.sizes[axis], spacing if isinstance(spacing, Tracer) else weak_scalar(spacing)
    check(ctl.Requirement(n, order + 1, INT_MAX, "shape", f"gradient needs {order + 1} elements on an axis, not {{0}}"))
    head = [ops.narrow(x, axis, k, 1) for k in range(order + 1)]
    tail = [ops.narrow(x, axis, n - 1 - k, 1) for k in range(order + 1)]
    if order == 1:
        first, last = (head[1] - head[0]) / h, (tail[0] - tail[1]) / h
    else:
        first = -1.5 / h * head[0] + 2.0 / h * head[1] - 0.5 / h * head[2]
        last = 0.5 / h * tail[2] - 2.0 / h * tail[1] + 1.5 / h * tail[0]
    inside = (_cut(x, axis, 2, None) - _cut(x, axis, None, -2)) / (2.0 * h)
    return ops.as_shape(ops.cast(concatenate([first, inside, last], axis), x.dtype), x.sizes)


@array_function
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tracer:
    heights = array(y)
    along, widths = arguments.axis(axis, heights.ndim), operand(dx)
    if x is not None:
        points = array(x)
        widths = (
            diff(points, axis=axis) if points.ndim > 1 else ops.expand(diff(points), range(1, heights.ndim - along))
        )
    return (widths * (_cut(heights, along, 1, None) + _cut(heights, along, None, -1)) / 2.0).sum(axis)


@array_function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tracer:
    return _slide("convolve", a, v, mode)


@array_function
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tracer:
    return _slide("correlate", a, v, mode)


def _slide(name: str, a: ArrayLike, v: ArrayLike, mode: str) -> Tracer:
    """The part of the full convolution that the mode asks for."""
    x, kernel = (ops.flatten(arguments.require_rank(z, name, 0, 1)) for z in promote([array(a), array(v)]))
    (n,), (m,), dtype = x.sizes, kernel.sizes, x.dtype
    short, long = algebra.minimum(n, m), algebra.maximum(n, m)
    check(ctl.Requirement(short, 1, INT_MAX, "shape", f"{name} needs arrays that are not empty"))
    centre = (short - 1 + (algebra.less(n, m) if name == "correlate" else 0)) // 2
    parts = {"full": (ZERO, n + m - 1), "same": (centre, long), "valid": (short - 1, long - short + 1)}
    start, count = parts[arguments.choice(mode, "mode", list(parts))]
    grid = (algebra.maximum(count, 0), m)
    padded = ops.update_window(ops.full((algebra.maximum(n + 2 * m - 2, n),), 0, dtype), x, [m - 1], [1])
    positions = ops.iota(grid, 0) + ops.iota(grid, 1) + ops.from_expr(start)
    terms = at_least_float32(padded[positions]) * at_least_float32(kernel if name == "correlate" else kernel[::-1])
    is_inside = (positions >= ops.from_expr(m - 1)) & (positions < ops.from_expr(m - 1 + n))  # as 0 * inf is NaN
    return ops.cast(terms.sum(1, terms.dtype, where=True if mode == "valid" and long == n else is_inside), dtype)


@array_function
def vander(x: ArrayLike, N: IntLike = None, increasing: bool = False) -> Tracer:
    points = promote([arguments.require_rank(array(x), "vander", 1, 1), ops.scalar(1, I64)])[0]
    columns = ops.iota((points.sizes[0] if N is None else arguments.count(N, "N"),))
    powers = ops.where(columns > 0, points[:, None], ops.scalar(1, points.dtype)).cumprod(1)
    return powers if increasing else powers[:, ::-1]


@array_function
def polyval(p: ArrayLike, x: ArrayLike) -> Tracer:
    coefficients, points = promote([arguments.require_rank(array(p), "polyval", 1), array(x)])

    def horner(total: Tracer, coefficient: Tracer) -> tuple[Tracer, None]:
        return total * points + coefficient, None

    result = ops.full(ops.common_shape([points.sizes, coefficients.sizes[1:]]), 0, points.dtype)
    if coefficients.sizes[0].value is None:
        return scan(horner, result, coefficients)[0]
    for coefficient in coefficients:  # unrolled, so that it fuses into one pass over the points
        result = horner(result, coefficient)[0]
    return result


@array_function
def cov(m: ArrayLike, y: ArrayLike = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Tracer:
    given = [arguments.require_rank(array(x, F64), "cov", 0, 2) for x in (m, y) if x is not None]
    rows = concatenate([at_least(x, 2) if rowvar or x.ndim < 2 else x.T for x in given])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = algebra.maximum(rows.sizes[1] - (int(not bias) if ddof is None else arguments.integer(ddof, "ddof")), 0)
    result = centred @ centred.T / ops.from_expr(freedom)
    return ops.reshape(result, ()) if result.sizes[0] == 1 else result


@array_function
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True) -> Tracer:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    deviations = ops.apply("sqrt", diagonal(covariance))
    return (covariance / deviations[:, None] / deviations).clip(-1, 1)
