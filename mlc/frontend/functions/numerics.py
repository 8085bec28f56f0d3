"""Convolution of vectors, Vandermonde matrices and covariance."""

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO
from mlc.base.dtypes import F64, I64, is_complex
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.joining import concatenate
from mlc.frontend.functions.lookups import diagonal
from mlc.frontend.functions.shaping import at_least
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import (
    ArrayLike,
    array,
    at_least_float32,
    promote,
)
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["convolve", "corrcoef", "correlate", "cov", "vander"]


@array_function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tracer:
    return _slide("convolve", a, v, mode)


@array_function
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tracer:
    return _slide("correlate", a, v, mode)


def _slide(name: str, a: ArrayLike, v: ArrayLike, mode: str) -> Tracer:
    """The part of the full convolution that the mode asks for."""
    x, kernel = (ops.flatten(arguments.require_rank(z, name, 0, 1)) for z in promote([array(a), array(v)]))
    (n,) = x.sizes
    (m,) = kernel.sizes
    dtype = x.dtype
    short = algebra.minimum(n, m)
    long = algebra.maximum(n, m)
    check(ctl.Requirement(short, 1, INT_MAX, "shape", f"{name} needs arrays that are not empty"))
    centre = (short - 1 + (algebra.less(n, m) if name == "correlate" else 0)) // 2
    parts = {"full": (ZERO, n + m - 1), "same": (centre, long), "valid": (short - 1, long - short + 1)}
    start, count = parts[arguments.choice(mode, "mode", list(parts))]
    grid = (algebra.maximum(count, 0), m)
    padded = ops.update_window(ops.full((algebra.maximum(n + 2 * m - 2, n),), 0, dtype), x, [m - 1], [1])
    positions = ops.iota(grid, 0) + ops.iota(grid, 1) + ops.from_expr(start)
    terms = at_least_float32(padded[positions]) * at_least_float32(
        ops.conj(kernel) if name == "correlate" else kernel[::-1]
    )
    # The padding is left out of the sum, since 0 * inf is NaN.
    is_inside = (positions >= ops.from_expr(m - 1)) & (positions < ops.from_expr(m - 1 + n))
    reads_no_padding = mode == "valid" and long == n
    return ops.cast(terms.sum(1, terms.dtype, where=True if reads_no_padding else is_inside), dtype)


@array_function
def vander(x: ArrayLike, N: IntLike = None, increasing: bool = False) -> Tracer:
    points = promote([arguments.require_rank(array(x), "vander", 1, 1), ops.scalar(1, I64)])[0]
    columns = ops.iota((points.sizes[0] if N is None else arguments.count(N, "N"),))
    powers = ops.where(columns > 0, points[:, None], ops.scalar(1, points.dtype)).cumprod(1)
    return powers if increasing else powers[:, ::-1]


@array_function
def cov(m: ArrayLike, y: ArrayLike = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Tracer:
    *given, _ = promote(
        [*(arguments.require_rank(array(x), "cov", 0, 2) for x in (m, y) if x is not None), ops.scalar(0, F64)]
    )
    rows = concatenate([at_least(x, 2) if rowvar or x.ndim < 2 else x.T for x in given])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = algebra.maximum(rows.sizes[1] - (int(not bias) if ddof is None else arguments.integer(ddof, "ddof")), 0)
    result = centred @ ops.conj(centred).T / ops.from_expr(freedom)
    message = "the covariance of one variable is a scalar, and a rank cannot be dynamic: pass it as a vector"
    return ops.reshape(result, ()) if arguments.is_one(result.sizes[0], message) else result


@array_function
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True) -> Tracer:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    deviations = ops.apply("sqrt", diagonal(covariance).real)
    result = covariance / deviations[:, None] / deviations
    return (
        ops.complex_(result.real.clip(-1, 1), result.imag.clip(-1, 1))
        if is_complex(result.dtype)
        else result.clip(-1, 1)
    )
