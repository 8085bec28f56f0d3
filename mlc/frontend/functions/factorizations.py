"""The part of `numpy.linalg` that factorises matrices. As in NumPy, it always computes in double precision."""

from typing import Any, NamedTuple

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import C64, C128, F32, F64, I32, DType, complex_dtype, is_complex, is_half, part_dtype
from mlc.base.errors import ArgumentError, DomainError, LinAlgError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import defines, traced
from mlc.frontend.functions import routines, systems
from mlc.frontend.functions.arithmetic import exp
from mlc.frontend.functions.creation import eye, tri
from mlc.frontend.functions.floats import isfinite
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.lookups import take_along_axis
from mlc.frontend.functions.systems import adjoint
from mlc.frontend.numerics import cholesky as cholesky_routines
from mlc.frontend.numerics import reflections, schur, singular, symmetric
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, promote
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

_EPSILON = float(np.finfo(F64).eps)
_MAX_FOR_ROTATIONS = 64  # rows, up to which the QR iteration finds eigenvectors sooner than divide and conquer


class SlogdetResult(NamedTuple):
    sign: Tracer
    logabsdet: Tracer


class QRResult(NamedTuple):
    Q: Tracer
    R: Tracer


class EighResult(NamedTuple):
    eigenvalues: Tracer
    eigenvectors: Tracer


class EigResult(NamedTuple):
    eigenvalues: Tracer
    eigenvectors: Tracer


class SVDResult(NamedTuple):
    U: Tracer
    S: Tracer
    Vh: Tracer


def result_dtype(*given: ArrayLike) -> DType:
    """The dtype of a `linalg` result: single precision only if every array is, and complex if any array is."""
    dtypes = [array(x).dtype for x in given]
    if half := next(filter(is_half, dtypes), None):
        raise ArgumentError(f"{half} is not supported in linalg", hint="Convert the array to float32.")
    real = F32 if all(dtype in (F32, C64) for dtype in dtypes) else F64
    return complex_dtype(real) if any(map(is_complex, dtypes)) else real


def _in_double(x: Tracer) -> Tracer:
    return ops.cast(x, C128 if is_complex(x.dtype) else F64)


def _narrowed(x: Tracer, *given: ArrayLike) -> Tracer:
    """A result in the precision of what was given."""
    dtype = result_dtype(*given)
    return ops.cast(x, dtype if is_complex(x.dtype) else part_dtype(dtype))


def matrices(a: ArrayLike) -> Tracer:
    """A matrix or a stack of them, in double precision."""
    if (x := array(a)).ndim < 2:
        raise LinAlgError(f"expected a matrix or a stack of them, not an array of rank {x.ndim}")
    return _in_double(x)


def square_matrices(a: ArrayLike) -> Tracer:
    x = matrices(a)
    rows, columns = x.sizes[-2:]
    check(ctl.Requirement(columns, rows, rows, "linalg", "the matrix must be square, not {1} by {0}", (rows,)))
    return ops.as_shape(x, (*x.sizes[:-1], rows))


def right_sides(b: ArrayLike, rows: Expr, error: str = "shape") -> Tracer:
    """The right sides of a system as matrices in double precision, with this many rows. A vector is one column."""
    x = _in_double(arguments.require_rank(array(b), "the right side", 1))
    x = x[:, None] if x.ndim == 1 else x
    check(ctl.Requirement(x.sizes[-2], rows, rows, error, "the right side has {0} rows, and the matrix {1}", (rows,)))
    return ops.as_shape(x, ops.resized(x.sizes, x.ndim - 2, rows))


@defines("linalg.solve")
def solve(a: ArrayLike, b: ArrayLike) -> Tracer:
    matrix = square_matrices(a)
    x, is_regular = systems.solved_if_regular(matrix, right_sides(b, matrix.sizes[-1]))
    arguments.require(is_regular, "Singular matrix", "linalg")
    return ops.cast(x[..., 0] if array(b).ndim == 1 else x, result_dtype(a, b))


def inverse(a: Tracer) -> tuple[Tracer, Tracer]:
    """The inverse of each matrix, and whether each has one."""
    return systems.solved_if_regular(a, eye(a.shape[-1]))


@defines("linalg.inv")
def inv(a: ArrayLike) -> Tracer:
    x, is_regular = inverse(square_matrices(a))
    arguments.require(is_regular, "Singular matrix", "linalg")
    return ops.cast(x, result_dtype(a))


@defines("linalg.slogdet")
def slogdet(a: ArrayLike) -> SlogdetResult:
    results = systems.signed_logarithm(square_matrices(a))
    return SlogdetResult(*(_narrowed(x, a) for x in results))


@defines("linalg.det")
def det(a: ArrayLike) -> Tracer:
    """Through its logarithm, as in NumPy, so that only a result out of range overflows."""
    x = square_matrices(a)
    sign, logarithm = systems.signed_logarithm(x)
    [determinant] = ops.with_rule("det", [sign * exp(logarithm)], [x, *systems.shared_factors(x)])
    return ops.cast(determinant, result_dtype(a))


def upper_cholesky(a: Tracer) -> Tracer:
    upper, is_definite = routines.on_stacks(cholesky_routines.factor, [a], [a.sizes[-2:], ()])
    arguments.require(is_definite, "Matrix is not positive definite", "linalg")
    return ops.with_rule("cholesky", [upper], [a])[0]


@defines("linalg.cholesky")
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tracer:
    x = square_matrices(a)
    return ops.cast(upper_cholesky(x) if upper else upper_cholesky(x.mT).mT, result_dtype(a))


@defines("linalg.qr")
def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | Tracer:
    if mode == "raw":
        raise UnsupportedError("qr with mode='raw' is not supported")
    x = matrices(a)
    dtype = result_dtype(a)
    m, n = x.sizes[-2:]
    is_complete = arguments.choice(mode, "mode", ("reduced", "complete", "r")) == "complete"
    width = m if is_complete else algebra.minimum(m, n)
    q, r = ops.with_rule("qr", routines.on_stacks(reflections.qr, [x], [(m, width), (width, n)], is_complete), [x])
    return ops.cast(r, dtype) if mode == "r" else QRResult(ops.cast(q, dtype), ops.cast(r, dtype))


def hermitian_from(a: Tracer) -> Tracer:
    """The Hermitian matrix that has this lower triangle."""
    whole = where(tri(a.shape[-1], dtype=bool), a, adjoint(a))
    return where(eye(a.shape[-1], dtype=bool), whole.real, whole) if is_complex(a.dtype) else whole


def _with_rule(rule: str, a: Tracer, values: Tracer, vectors: Tracer, has_vectors: bool) -> list[Tracer]:
    """Give eigenvalues their rule for the derivative, and the vectors too if they were computed."""
    if has_vectors:
        return ops.with_rule(rule, [values, vectors], [a])
    return [*ops.with_rule(rule, [values], [a]), vectors]


def hermitian_eigen(a: Tracer, wants_vectors: bool) -> list[Tracer]:
    """The eigenvalues and the vectors of Hermitian matrices in double precision, and whether they have converged."""
    n = a.sizes[-1]
    shapes = [(n,), (n if wants_vectors else ZERO, n), ()]
    is_small = n.bounds[1] <= _MAX_FOR_ROTATIONS
    values, vectors, has_converged = routines.on_stacks(symmetric.eigen, [a], shapes, wants_vectors, is_small)
    return [*_with_rule("eigh", a, values, vectors, wants_vectors), has_converged]


def _eigen(a: ArrayLike, triangle: str, *, wants_vectors: bool) -> EighResult:
    """`eigh` of the Hermitian matrices that have a's lower ("L") or upper ("U") triangle."""
    x = square_matrices(a)
    dtype = result_dtype(a)
    if (name := str(triangle).upper()) not in ("L", "U"):
        raise DomainError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    values, vectors, has_converged = hermitian_eigen(hermitian_from(x if name == "L" else adjoint(x)), wants_vectors)
    arguments.require(has_converged, "Eigenvalues did not converge", "linalg")
    return EighResult(ops.cast(values, part_dtype(dtype)), ops.cast(vectors, dtype))


@defines("linalg.eigh")
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    return _eigen(a, UPLO, wants_vectors=True)


@defines("linalg.eigvalsh")
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tracer:
    return _eigen(a, UPLO, wants_vectors=False).eigenvalues


@traced
def complex_eig(a: ArrayLike, wants_vectors: bool) -> EigResult:
    """NumPy's `eig`, but complex even if every eigenvalue is real."""
    x = square_matrices(a)
    dtype = complex_dtype(result_dtype(a))
    n = x.sizes[-1]
    arguments.require(isfinite(x), "Array must not contain infs or NaNs", "linalg")
    shapes = [(n,), (n if wants_vectors else ZERO, n), ()]
    values, vectors, has_converged = routines.on_stacks(schur.eigen, [x], shapes, wants_vectors)
    arguments.require(has_converged, "Eigenvalues did not converge", "linalg")
    values, vectors = _with_rule("eig", x, values, vectors, wants_vectors)
    return EigResult(ops.cast(values, dtype), ops.cast(vectors, dtype))


def may_give_reals(a: ArrayLike) -> bool:
    """Whether NumPy gives the eigenvalues of this matrix as reals if they all are. That depends on its version."""
    return not is_complex(array(a).dtype) and not is_complex(np.linalg.eigvals(np.eye(1)).dtype)


def _of_one_dtype(a: ArrayLike, *, wants_vectors: bool) -> EigResult:
    """`eig` with complex results. It raises if the dtype of NumPy's results would depend on the eigenvalues.

    The interpreter can branch on the dtype of a result, so it has its own versions of `eig` and `eigvals`.
    """
    if may_give_reals(a):
        hint = "Convert the matrix to a complex dtype."
        raise UnsupportedError("whether the eigenvalues of a real matrix are real is known only at run time", hint=hint)
    return complex_eig(a, wants_vectors)


@defines("linalg.eig")
def eig(a: ArrayLike) -> EigResult:
    return _of_one_dtype(a, wants_vectors=True)


@defines("linalg.eigvals")
def eigvals(a: ArrayLike) -> Tracer:
    return _of_one_dtype(a, wants_vectors=False).eigenvalues


def _hermitian_svd(a: ArrayLike, *, wants_vectors: bool) -> SVDResult | Tracer:
    """The SVD of Hermitian matrices, whose singular values are the magnitudes of their eigenvalues."""
    values, vectors = _eigen(a, "L", wants_vectors=wants_vectors)
    order = abs(values).argsort(-1)[..., ::-1]
    values = take_along_axis(values, order, -1)
    if not wants_vectors:
        return abs(values)
    u = take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(where(values[..., None, :] < 0, -u, u)))


def singular_triplets(a: Tracer, wants_vectors: bool, is_full: bool) -> list[Tracer]:
    """U, the values and Vh of matrices in double precision, and whether they have converged."""
    m, n = a.sizes[-2:]
    count = algebra.minimum(m, n)
    u_shape, vt_shape = ((m, m), (n, n)) if is_full else ((m, count), (count, n))
    shapes = [u_shape, (count,), vt_shape, ()] if wants_vectors else [(count, ZERO), (count,), (count, ZERO), ()]
    return routines.on_stacks(singular.decompose, [a], shapes, wants_vectors, is_full)


@defines("linalg.svd")
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        return _hermitian_svd(a, wants_vectors=bool(compute_uv))
    x = matrices(a)
    *factors, has_converged = singular_triplets(x, bool(compute_uv), bool(full_matrices))
    arguments.require(x == x, "SVD did not converge", "linalg")
    arguments.require(has_converged | (abs(x) == np.inf).any((-2, -1)), "SVD did not converge", "linalg")
    if not compute_uv:
        return _narrowed(ops.with_rule("svdvals", [factors[1]], [x])[0], a)
    return SVDResult(*(_narrowed(factor, a) for factor in ops.with_rule("svd", factors, [x])))


@defines("linalg.svdvals")
def svdvals(x: ArrayLike, /) -> Tracer:
    return svd(x, compute_uv=False)


def _longer_side(a: Tracer) -> Tracer:
    return ops.from_expr(algebra.maximum(*a.sizes[-2:]), F64)


@defines("linalg.pinv")
def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NotImplemented) -> Tracer:
    if rcond is not None and rtol is not NotImplemented:
        raise DomainError("pinv takes rcond or rtol, not both")
    u, values, vt = svd(a, full_matrices=False, hermitian=hermitian)
    if rcond is None and rtol is None:
        rcond = _longer_side(array(a)) * float(np.finfo(values.dtype).eps)
    elif rcond is None:
        rcond = 1e-15 if rtol is NotImplemented else rtol
    is_kept = values > array(rcond)[..., None] * values.max(-1, keepdims=True, initial=0)
    result = adjoint(vt) @ (where(is_kept, 1 / values, 0)[..., None] * adjoint(u))
    return ops.with_rule("pinv", [result], [hermitian_from(array(a, u.dtype)) if hermitian else array(a, u.dtype)])[0]


@defines("linalg.matrix_rank")
def matrix_rank(A: ArrayLike, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tracer:
    if tol is not None and rtol is not None:
        raise DomainError("matrix_rank takes tol or rtol, not both")
    if (x := array(A)).ndim < 2:
        return (x != 0).any().astype(int)
    values = svd(x, compute_uv=False, hermitian=hermitian)
    if tol is None:
        relative = _longer_side(x) * float(np.finfo(values.dtype).eps) if rtol is None else array(rtol)
        tol = values.max(-1, initial=0) * relative
    return (values > array(tol)[..., None]).sum(-1, int)


@defines("linalg.lstsq")
def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """Solve least squares as LAPACK's `gelss` does: QR makes the matrix small, and its SVD gives the rank."""
    if array(a).ndim != 2 or array(b).ndim not in (1, 2):
        raise LinAlgError("lstsq takes one matrix, and a vector or a matrix of right sides")
    x = matrices(a)
    dtype = result_dtype(a, b)
    m, n = x.sizes
    sides = right_sides(b, m, "linalg")
    count = algebra.minimum(m, n)
    r, rotated = routines.on_stacks(reflections.reduced, promote([x, sides]), [(count, n), sides.sizes])
    u, values, vt = svd(r, full_matrices=False)
    asked = _longer_side(x) * _EPSILON if rcond is None else array(rcond, F64)
    relative = where((asked > 0) & (asked < 1), asked, _EPSILON / 2)
    is_kept = values > relative * values.max(initial=0)
    solution = adjoint(vt) @ where(is_kept[:, None], adjoint(u) @ ops.narrow(rotated, 0, 0, count) / values[:, None], 0)
    rank = is_kept.sum(dtype=I32)
    misfit = (abs(ops.narrow(rotated, 0, count, m - count)) ** 2).sum(0)
    solution, misfit, values = ops.with_rule("lstsq", [solution, misfit, values], [*promote([x, sides]), relative])
    has_residuals = (rank == x.shape[1]) & (x.shape[0] > x.shape[1])
    residuals = misfit[: where(has_residuals, misfit.shape[0], 0)]
    solution = solution[:, 0] if array(b).ndim == 1 else solution
    return ops.cast(solution, dtype), _narrowed(residuals, a, b), rank, _narrowed(values, a, b)
