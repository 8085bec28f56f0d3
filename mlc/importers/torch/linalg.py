"""The common functions of `torch.linalg`. One that ends in `_ex` returns an error code, and does not raise."""

from typing import Any

from mlc.frontend import functions as fn
from mlc.frontend.functions import factorizations, routines, scipy_linalg, systems
from mlc.frontend.functions.factorizations import matrices
from mlc.frontend.numerics import cholesky, triangular
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.torch.interpreter import Call, rule


@rule("_linalg_check_errors")
def _check_errors(call: Call, codes: Tracer, function: str, **options: Any) -> None:
    arguments.require(codes == 0, f"{function}: the matrix is singular, or is not positive definite", "linalg")


def _first_true(flags: Tracer) -> Tracer:
    """The position of the first true flag along the last axis, counted from 1, or 0 if there is none."""
    positions = fn.arange(1, flags.shape[-1] + 1)
    return fn.where(flags.any(-1), fn.where(flags, positions, positions.size).min(-1, initial=positions.size), 0)


def _checked(call: Call, codes: Tracer, check_errors: bool) -> Tracer:
    if check_errors:
        _check_errors(call, codes, str(call.node.target))
    return codes


@rule("linalg_cholesky_ex")
def _cholesky(call: Call, a: Tracer, *, upper: bool = False, check_errors: bool = False) -> list[Tracer]:
    """The code is the order of the first leading minor that is not positive definite."""
    x = matrices(a if upper else a.mT)
    factor, _ = routines.on_stacks(cholesky.factor, [x], [x.sizes[-2:], ()])
    codes = _first_true(~(factor.diagonal(0, -2, -1).real > 0))
    return [factor if upper else factor.mT, _checked(call, codes, check_errors)]


def _factorized(call: Call, a: Tracer, check_errors: bool = False) -> list[Tracer]:
    """The LU factors, the pivots counted from 1, and the first zero on the diagonal."""
    factors, pivots = systems.factorized(matrices(a))
    return [factors, pivots[..., 0] + 1, _checked(call, _first_true(factors.diagonal(0, -2, -1) == 0), check_errors)]


@rule("linalg_inv_ex")
def _inverse(call: Call, a: Tracer, *, check_errors: bool = False) -> list[Tracer]:
    return [factorizations.inverse(matrices(a))[0], _factorized(call, a, check_errors)[2]]


@rule("_linalg_solve_ex")
def _solve(call: Call, a: Tracer, b: Tracer, *, left: bool = True, check_errors: bool = False) -> list[Tracer]:
    is_vector = b.ndim == 1 or b.sizes == a.sizes[:-1]
    sides = b[..., None] if is_vector else b
    matrix, right_sides = (matrices(m if left else m.mT) for m in (a, sides))
    x = systems.solved("general", matrix, right_sides)
    return [x[..., 0] if is_vector else x if left else x.mT, *_factorized(call, a, check_errors)]


@rule("linalg_lu_solve")
def _lu_solve(
    call: Call, factors: Tracer, pivots: Tracer, b: Tracer, *, left: bool = True, adjoint: bool = False
) -> Tracer:
    if not left:
        return systems.adjoint(_lu_solve(call, factors, pivots, systems.adjoint(b), adjoint=not adjoint))
    return scipy_linalg.lu_solve((factors, pivots - 1), b, "C" if adjoint else "N", check_finite=False)


@rule("linalg_solve_triangular")
def _solve_triangular(
    call: Call, a: Tracer, b: Tracer, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tracer:
    if not left:
        return _solve_triangular(call, a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    return routines.on_stacks(triangular.solved, [matrices(a), matrices(b)], [b.sizes[-2:]], not upper, unitriangular)[
        0
    ]


@rule("_linalg_det")
def _determinant(call: Call, a: Tracer) -> list[Tracer]:
    return [factorizations.det(a), *_factorized(call, a)[:2]]


@rule("_linalg_slogdet")
def _signed_logarithm(call: Call, a: Tracer) -> list[Tracer]:
    return [*factorizations.slogdet(a), *_factorized(call, a)[:2]]


@rule("linalg_qr")
def _qr(call: Call, a: Tracer, mode: str = "reduced") -> list[Any]:
    return [fn.zeros(0), factorizations.qr(a, mode)] if mode == "r" else list(factorizations.qr(a, mode))


@rule("_linalg_eigh")
def _eigh(call: Call, a: Tracer, triangle: str = "L", wants_vectors: bool = True) -> list[Tracer]:
    return (
        list(factorizations.eigh(a, triangle)) if wants_vectors else [factorizations.eigvalsh(a, triangle), fn.zeros(0)]
    )


@rule("_linalg_svd")
def _svd(call: Call, a: Tracer, is_full: bool = False, wants_vectors: bool = True, driver: Any = None) -> list[Tracer]:
    return (
        list(factorizations.svd(a, is_full)) if wants_vectors else [fn.zeros(0), factorizations.svdvals(a), fn.zeros(0)]
    )
