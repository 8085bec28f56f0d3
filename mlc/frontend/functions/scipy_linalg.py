"""The functions of `scipy.linalg` that keep a factorisation for later, and `expm`. SciPy itself is never imported."""

from typing import Any

from mlc.base.dtypes import F32, I32, I64, DType, widened
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions import routines, systems
from mlc.frontend.functions.creation import eye, tri
from mlc.frontend.functions.factorizations import matrices, right_sides, square_matrices, upper_cholesky
from mlc.frontend.functions.floats import isfinite
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.lookups import take_along_axis
from mlc.frontend.functions.systems import adjoint
from mlc.frontend.numerics import exponential, triangular
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact, promote, promote_keys
from mlc.frontend.tracing.tracer import Tracer

_IS_TRANSPOSED = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}


def _dtype(*given: ArrayLike) -> DType:
    """The dtype that SciPy computes in: single precision if that holds every value of each array, and else double."""
    return promote_keys([F32, *(widened(array(x).dtype) for x in given)])


def _require_finite(check_finite: bool, *given: Tracer) -> None:
    for x in given if check_finite else ():
        arguments.require(isfinite(x), "array must not contain infs or NaNs")


def _is_transposed(trans: Any) -> bool:
    if trans not in _IS_TRANSPOSED:
        raise DomainError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return _IS_TRANSPOSED[trans]


def _is_conjugated(trans: Any) -> bool:
    return trans in (2, "C")


def _like(b: ArrayLike, solution: Tracer, a: ArrayLike) -> Tracer:
    """The solution as SciPy returns it: a vector if b is one, and in the dtype that a and b are computed in."""
    return ops.cast(solution[..., 0] if array(b).ndim == 1 else solution, _dtype(a, b))


def _substituted(a: Tracer, b: Tracer, *, is_lower: bool, has_unit_diagonal: bool = False) -> Tracer:
    """Solve with one triangle of a matrix. The rule for the derivative gets that triangle, with zeros in the other."""
    results = routines.on_stacks(triangular.solved, promote([a, b]), [b.sizes[-2:]], is_lower, has_unit_diagonal)
    is_below = tri(a.shape[-1], dtype=bool)
    read = where(is_below if is_lower else is_below.T, a, 0)
    if has_unit_diagonal:
        read = where(eye(a.shape[-1], dtype=bool), 1, read)
    return ops.with_rule("solve.lower" if is_lower else "solve.upper", results, [read, b])[0]


@defines("scipy.linalg.solve_triangular")
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tracer:
    matrix = square_matrices(a)
    sides = right_sides(b, matrix.sizes[-1])
    _require_finite(check_finite, matrix, sides)
    if not unit_diagonal:
        arguments.require(matrix.diagonal(0, -2, -1) != 0, "singular matrix: its diagonal has a zero", "linalg")
    if _is_transposed(trans):
        matrix = adjoint(matrix) if _is_conjugated(trans) else matrix.mT
        lower = not lower
    return _like(b, _substituted(matrix, sides, is_lower=bool(lower), has_unit_diagonal=bool(unit_diagonal)), a)


@defines("scipy.linalg.cho_factor")
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tracer, bool]:
    """The other triangle stays as it was."""
    if array(a).ndim > 2:
        raise UnsupportedError("cho_factor of a stack is not supported", hint="Use np.linalg.cholesky.")
    matrix = square_matrices(a).mT if lower else square_matrices(a)
    _require_finite(check_finite, matrix)
    factor = where(tri(matrix.shape[-1], k=-1, dtype=bool), matrix, upper_cholesky(matrix))
    return ops.cast(factor.mT if lower else factor, _dtype(a)), lower


@defines("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True) -> Tracer:
    c, lower = c_and_lower
    factor = square_matrices(c) if lower else adjoint(square_matrices(c))
    sides = right_sides(b, factor.sizes[-1])
    _require_finite(check_finite, factor, sides)
    return _like(b, _substituted(adjoint(factor), _substituted(factor, sides, is_lower=True), is_lower=False), c)


@defines("scipy.linalg.lu_factor")
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tracer, Tracer]:
    matrix = matrices(a)
    _require_finite(check_finite, matrix)
    factors, pivots = systems.factorized(matrix)
    [factors] = ops.with_rule("lu", [factors], [matrix, pivots])
    return ops.cast(factors, _dtype(a)), ops.cast(pivots[..., 0], I32)


@defines("scipy.linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: ArrayLike, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Tracer:
    given, pivots = lu_and_piv
    factors = square_matrices(given)
    sides = right_sides(b, factors.sizes[-1])
    _require_finite(check_finite, sides)
    factors, sides = promote([factors.conj() if _is_conjugated(trans) else factors, sides])
    swaps = arguments.with_shape(array(pivots, I64), factors.sizes[:-1], "the pivots and the factors")[..., None]
    rows = systems.permutation(swaps)
    if _is_transposed(trans):
        partial = _substituted(factors.mT, sides, is_lower=True)
        permuted = _substituted(factors.mT, partial, is_lower=False, has_unit_diagonal=True)
        return _like(b, _rows_at(permuted, rows.argsort(-2)), given)
    partial = _substituted(factors, _rows_at(sides, rows), is_lower=True, has_unit_diagonal=True)
    return _like(b, _substituted(factors, partial, is_lower=False), given)


def _rows_at(x: Tracer, rows: Tracer) -> Tracer:
    shape = ops.common_shape([x.sizes, rows.sizes])
    return ops.as_shape(take_along_axis(ops.broadcast(x, shape), ops.broadcast(rows, shape), -2), shape)


@defines("scipy.linalg.expm")
def expm(A: ArrayLike) -> Tracer:
    x = array(A)
    matrix = square_matrices(x.reshape(1, 1) if x.ndim < 2 and x.size == 1 else x)
    [result] = ops.with_rule(
        "expm", routines.on_stacks(exponential.exponential, [matrix], [matrix.sizes[-2:]]), [matrix]
    )
    return ops.cast(result, widened(inexact(x).dtype))
