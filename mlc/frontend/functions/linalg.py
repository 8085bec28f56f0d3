"""`mlc.linalg`: the norms, powers and products of `numpy.linalg`."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from mlc.base.dtypes import part_dtype
from mlc.base.errors import DomainError, ShapeError
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions import factorizations, lookups
from mlc.frontend.functions.arithmetic import sqrt
from mlc.frontend.functions.creation import eye
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.products import cross, matmul, outer, tensordot, vecdot
from mlc.frontend.functions.shaping import matrix_transpose
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes, IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "cross", "diagonal", "matmul", "matrix_norm", "matrix_power", "matrix_transpose", "multi_dot", "norm", "outer",
    "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


@defines("linalg.vector_norm")
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Tracer:
    values = inexact(array(x))
    if not isinstance(ord, numbers.Real):
        raise DomainError(f"{ord!r} is not the order of a vector norm: that is a number, known while tracing")
    if ord == 2:
        return sqrt((values * ops.conj(values)).real.sum(axis, keepdims=keepdims))
    if ord == math.inf:
        return abs(values).max(axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return abs(values).min(axis, keepdims=keepdims)
    if ord == 0:
        return (values != 0).sum(axis, part_dtype(values.dtype), keepdims=keepdims)
    return (abs(values) ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


@defines("linalg.matrix_norm")
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


@defines("linalg.norm")
def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tracer:
    values = inexact(array(x))
    axes = arguments.axes(axis, values.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ShapeError(f"a norm is over one axis or two, not {len(axes)}")
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return vector_norm(values, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(values, axis=axes, keepdims=keepdims, ord=ord)
    if ord in (2, -2, "nuc"):
        singular = factorizations.svdvals(ops.move_axes(values, axes, [values.ndim - 2, values.ndim - 1]))
        result = singular.sum(-1) if ord == "nuc" else singular.max(-1, initial=0) if ord == 2 else singular.min(-1)
        return ops.expand(result, sorted(axes)) if keepdims else result
    if ord not in (1, -1, math.inf, -math.inf):
        raise DomainError(f"{ord!r} is not the order of a matrix norm", hint="Choose 'fro', 'nuc', ±1, ±2 or ±inf.")
    sums = abs(values).sum(axes[0 if abs(ord) == 1 else 1], keepdims=True)
    return sums.max(axes, keepdims=keepdims, initial=0) if ord > 0 else sums.min(axes, keepdims=keepdims)


@defines("linalg.cond")
def cond(x: ArrayLike, p: Any = None) -> Tracer:
    """A singular matrix gives infinity."""
    a = factorizations.matrices(x)
    arguments.require((a.shape[-2] > 0) & (a.shape[-1] > 0), "cond is not defined on empty arrays", "linalg")
    if p in (None, 2, -2):
        singular = factorizations.svdvals(x)
        ratio = singular[..., -1] / singular[..., 0] if p == -2 else singular[..., 0] / singular[..., -1]
    else:
        inverse, is_regular = factorizations.inverse(factorizations.square_matrices(a))
        inverse_norm = norm(where(is_regular[..., None, None], inverse, 0), p, (-2, -1))
        ratio = where(is_regular, norm(a, p, (-2, -1)) * inverse_norm, math.nan)
    is_singular = (ratio != ratio) & (a == a).all((-2, -1))
    return ops.cast(where(is_singular, math.inf, ratio), part_dtype(factorizations.result_dtype(x)))


@defines("linalg.matrix_power")
def matrix_power(a: ArrayLike, n: int) -> Tracer:
    x = arguments.require_rank(array(a), "matrix_power", 2)
    exponent = arguments.static_int(n, "the exponent")
    arguments.require_equal(x.sizes[-2], x.sizes[-1], "matrix_power needs square matrices, not {0} by {1}")
    if exponent < 0:
        x = factorizations.inv(x)
        exponent = -exponent
    result = x if exponent else ops.broadcast(eye(x.shape[-1], dtype=x.dtype), x.sizes)
    for bit in format(exponent, "b")[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


@defines("linalg.multi_dot")
def multi_dot(arrays: Sequence[ArrayLike]) -> Tracer:
    """The product of a chain of matrices, of which the first and the last may be vectors."""
    chain = [arguments.require_rank(array(x), "multi_dot", 1, 2) for x in arguments.sequence(arrays, "the matrices")]
    if len(chain) < 2 or any(x.ndim != 2 for x in chain[1:-1]):
        raise ShapeError("multi_dot needs two arrays or more, and only the first and the last can be vectors")
    while len(chain) > 1:  # The pair that shares the longest axis is multiplied first.
        k = max(range(len(chain) - 1), key=lambda k: chain[k].sizes[-1].bounds[1])
        chain[k : k + 2] = [chain[k] @ chain[k + 1]]
    return chain[0]


@defines("linalg.diagonal")
def diagonal(x: ArrayLike, /, *, offset: IntLike = 0) -> Tracer:
    return lookups.diagonal(x, offset, -2, -1)


@defines("linalg.trace")
def trace(x: ArrayLike, /, *, offset: IntLike = 0, dtype: Any = None) -> Tracer:
    return lookups.trace(x, offset, -2, -1, dtype)
