"""Linear algebra: StableHLO's own two ops, and the LAPACK routines that JAX calls on a CPU.

Each is computed in double precision by mlc's own routine. None raises: its last result, `info`, is not 0 after a
failure, and JAX then fills the others with NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import ZERO
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import factorizations, routines, systems
from mlc.frontend.functions.systems import adjoint
from mlc.frontend.numerics import cholesky, lapack, schur, triangular
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.stablehlo.interpreter import Call, Rule, computes


def _in_double(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule that takes its operands in double precision, and may give its results so."""

    def register(rule: Rule) -> Rule:
        @computes(*names)
        def converting(call: Call, *operands: Tracer) -> list[Tracer | None]:
            wide = [ops.cast(x, dtypes.C128 if dtypes.is_complex(x.dtype) else dtypes.F64) for x in operands]
            pairs = zip(rule(call, *wide), call.node.results, strict=True)
            return [None if x is None else ops.cast(x, edge.type.dtype) for x, edge in pairs]

        return rule

    return register


def _lapack(real_name: str, complex_name: str | None = None) -> Callable[[Rule], Rule]:
    routines_by_type = {"s": real_name, "d": real_name, "c": complex_name or real_name, "z": complex_name or real_name}
    return _in_double(*(f"@lapack_{letter}{name}_ffi" for letter, name in routines_by_type.items()))


def _letter(call: Call, option: str) -> str:
    """LAPACK's options are letters, which JAX passes as numbers."""
    return chr(call[option])


def _is_lower_triangle(a: Tracer) -> Tracer:
    return fn.tri(a.shape[-1], dtype=bool)


def _cholesky(a: Tracer, is_lower: bool) -> tuple[Tracer, Tracer]:
    """The factor of the matrix that one triangle stands for, and whether that is positive definite."""
    upper, is_definite = routines.on_stacks(cholesky.factor, [a.mT if is_lower else a], [a.sizes[-2:], ()])
    is_definite = is_definite & ~fn.isnan(upper.diagonal(0, -2, -1)).any(-1)
    return upper.mT if is_lower else upper, is_definite


@_in_double("cholesky")
def _stablehlo_cholesky(call: Call, a: Tracer) -> list[Tracer]:
    factor, is_definite = _cholesky(a, call.get("lower", False))
    return [fn.where(is_definite[..., None, None], factor, np.nan)]


@_lapack("potrf")
def _potrf(call: Call, a: Tracer) -> list[Tracer]:
    is_lower = _letter(call, "uplo") == "L"
    factor, is_definite = _cholesky(a, is_lower)
    is_written = _is_lower_triangle(a) if is_lower else _is_lower_triangle(a).T
    return [fn.where(is_written, factor, a), ~is_definite]


def _substituted(a: Tracer, b: Tracer, *, is_left: bool, is_lower: bool, is_unit: bool, transposition: str) -> Tracer:
    """The x with op(a) @ x == b, or x @ op(a) == b. The op is N for none, T to transpose, or C to conjugate too."""
    if transposition != "N":
        a = adjoint(a) if transposition == "C" else a.mT
        is_lower = not is_lower
    if not is_left:
        return _substituted(a.mT, b.mT, is_left=True, is_lower=not is_lower, is_unit=is_unit, transposition="N").mT
    return routines.on_stacks(triangular.solved, [a, b], [b.sizes[-2:]], is_lower, is_unit)[0]


@_in_double("triangular_solve")
def _triangular_solve(call: Call, a: Tracer, b: Tracer) -> list[Tracer]:
    transposition = {"NO_TRANSPOSE": "N", "TRANSPOSE": "T", "ADJOINT": "C"}[call["transpose_a"]]
    options = {"is_left": call["left_side"], "is_lower": call["lower"], "is_unit": call["unit_diagonal"]}
    return [_substituted(a, b, transposition=transposition, **options)]


@_lapack("trsm")
def _trsm(call: Call, a: Tracer, b: Tracer, factor: Tracer | None = None) -> list[Tracer]:
    x = _substituted(
        a,
        b if factor is None else b * factor,
        is_left=_letter(call, "side") == "L",
        is_lower=_letter(call, "uplo") == "L",
        is_unit=_letter(call, "diag") == "U",
        transposition=_letter(call, "trans_x"),
    )
    return [x]


@_lapack("getrf")
def _getrf(call: Call, a: Tracer) -> list[Tracer]:
    """Pivots count from 1, and so does `info`, which is the first zero on the diagonal."""
    factors, pivots = systems.factorized(a)
    [factors] = ops.with_rule("lu", [factors], [a, pivots])
    is_zero = factors.diagonal(0, -2, -1) == 0
    return [factors, pivots[..., 0] + 1, fn.where(is_zero.any(-1), is_zero.argmax(-1) + 1, 0)]


@_lapack("geqrf")
def _geqrf(call: Call, a: Tracer) -> list[Tracer]:
    shape = a.sizes[-2:]
    return routines.on_stacks(lapack.packed_qr, [a], [shape, (algebra.minimum(*shape),)])


@_lapack("geqp3")
def _geqp3(call: Call, a: Tracer, fixed_columns: Tracer) -> list[Tracer]:
    arguments.require(fixed_columns == 0, "a pivoted QR factorisation cannot keep columns in front", "unsupported")
    shape = a.sizes[-2:]
    packed, order, taus = routines.on_stacks(lapack.pivoted_qr, [a], [shape, shape[1:], (algebra.minimum(*shape),)])
    return [packed, order + 1, taus]


def _times_q(packed: Tracer, taus: Tracer, c: Tracer) -> Tracer:
    return routines.on_stacks(lapack.times_q, [packed, taus[..., None], c], [c.sizes[-2:]])[0]


@_lapack("orgqr", "ungqr")
def _orgqr(call: Call, packed: Tracer, taus: Tracer) -> list[Tracer]:
    return [_times_q(packed, taus, fn.eye(*packed.shape[-2:], dtype=packed.dtype))]


@_lapack("ormqr", "unmqr")
def _ormqr(call: Call, packed: Tracer, taus: Tracer, c: Tracer) -> list[Tracer]:
    q = _times_q(packed, taus, fn.eye(packed.shape[-2], dtype=packed.dtype))
    q = adjoint(q) if call["transpose"] else q
    return [q @ c if call["left"] else c @ q]


def _hermitian(call: Call, a: Tracer) -> Tracer:
    return factorizations.hermitian_from(a if _letter(call, "uplo") == "L" else adjoint(a))


@_lapack("syevd", "heevd")
def _syevd(call: Call, a: Tracer) -> list[Tracer | None]:
    wants_vectors = _letter(call, "mode") == "V"
    values, vectors, has_converged = factorizations.hermitian_eigen(_hermitian(call, a), wants_vectors)
    return [vectors if wants_vectors else None, values, ~has_converged]


def _is_finite(a: Tracer) -> Tracer:
    return fn.isfinite(a).all((-2, -1))


def _eigenvalue_results(a: Tracer, values: Tracer) -> list[Tracer]:
    """The routines for real matrices give the two parts of the eigenvalues apart."""
    return [values] if dtypes.is_complex(a.dtype) else [values.real, values.imag]


@_lapack("geev")
def _geev(call: Call, a: Tracer) -> list[Tracer | None]:
    wants_left = _letter(call, "compute_left") == "V"
    wants_vectors = wants_left or _letter(call, "compute_right") == "V"
    n = a.sizes[-1]
    shapes = [(n,), (n if wants_vectors else ZERO, n), ()]
    values, right, has_converged = routines.on_stacks(schur.eigen, [a], shapes, wants_vectors)
    left = None
    if wants_left:
        left = adjoint(factorizations.inverse(right)[0])
        left = left / fn.sqrt((abs(left) ** 2).sum(-2, keepdims=True))
    return [*_eigenvalue_results(a, values), left, right if wants_vectors else None, ~(has_converged & _is_finite(a))]


@_lapack("gees")
def _gees(call: Call, a: Tracer) -> list[Tracer | None]:
    if _letter(call, "sort") != "N":
        raise UnsupportedError("a Schur form with sorted eigenvalues is not supported")
    t, z, has_converged = routines.on_stacks(schur.decompose, [a], [a.sizes[-2:], a.sizes[-2:], ()])
    return [t, z, *_eigenvalue_results(a, _block_eigenvalues(t)), None, ~(has_converged & _is_finite(a))]


def _block_eigenvalues(t: Tracer) -> Tracer:
    """The eigenvalues of a Schur form. A real block [[a, b], [c, a]] gives a + sqrt(b * c) and its conjugate."""
    diagonal = t.diagonal(0, -2, -1)
    if dtypes.is_complex(t.dtype):
        return diagonal
    heights = fn.sqrt(abs(t.diagonal(1, -2, -1) * t.diagonal(-1, -2, -1)))
    zero = ops.full((*heights.sizes[:-1], algebra.ONE), 0, t.dtype)
    return ops.complex_(diagonal, fn.concatenate([heights, zero], -1) - fn.concatenate([zero, heights], -1))


@_lapack("gesdd")
@_lapack("gesvd")
def _svd(call: Call, a: Tracer) -> list[Tracer | None]:
    """The mode is A for all the vectors, S for one for each value, and N for none."""
    mode = _letter(call, "mode")
    u, values, vt, has_converged = factorizations.singular_triplets(a, mode != "N", mode == "A")
    has_failed = ~(has_converged & _is_finite(a))
    return [None, values, None, None, has_failed] if mode == "N" else [None, values, u, vt, has_failed]


@_lapack("gehrd")
def _gehrd(call: Call, a: Tracer) -> list[Tracer | None]:
    if (call["low"], call["high"]) != (1, a.shape[-1]):
        raise UnsupportedError("a Hessenberg form of only a part of a matrix is not supported")
    return [*routines.on_stacks(lapack.packed_hessenberg, [a], [a.sizes[-2:], (a.sizes[-1] - 1,)]), None]


@_lapack("sytrd", "hetrd")
def _sytrd(call: Call, a: Tracer) -> list[Tracer | None]:
    """LAPACK's reduction to tridiagonal form. That of an upper triangle is that of a lower one, in reverse order."""
    is_lower = _letter(call, "uplo") == "L"
    ordered = a if is_lower else fn.flip(a, (-2, -1))
    n = a.sizes[-1]
    whole = factorizations.hermitian_from(ordered)
    packed, *vectors = routines.on_stacks(lapack.packed_tridiagonal, [whole], [(n, n), (n,), (n - 1,), (n - 1,)])
    packed = fn.where(_is_lower_triangle(a), packed, ordered)
    if is_lower:
        return [packed, *vectors, None]
    return [fn.flip(packed, (-2, -1)), *(fn.flip(vector, -1) for vector in vectors), None]


@_lapack("gtsv")
def _gtsv(call: Call, below: Tracer, diagonal: Tracer, above: Tracer, b: Tracer) -> list[Any]:
    columns = [band[..., None] for band in (below, diagonal, above)]
    x, is_regular = routines.on_stacks(lapack.solve_tridiagonal, [*columns, b], [b.sizes[-2:], ()])
    return [None, None, None, x, ~is_regular]
