"""The derivatives of solves and factorisations, from their defining equations and not from their algorithms.

The formulas are those of Giles, "Collected matrix derivative results" (2008), and of Townsend (2016) for the SVD. Each
takes stacks, and complex matrices. Where they call a factorisation it has its own rule, so they can be differentiated
again.
"""

import functools
from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.dtypes import BOOL, is_complex
from mlc.frontend import functions as fn
from mlc.frontend.functions import factorizations, scipy_linalg, systems
from mlc.frontend.functions.systems import adjoint
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.sites import LinearCall, Rule, Site, total

Tangents = list[Tracer | None]

_TRANSPOSED = {"general": "transposed", "transposed": "general", "lower": "upper", "upper": "lower"}


def _solution(site: Site, kind: str, a: Tracer, rhs: Tracer, factors: Sequence[Tracer] = ()) -> Tracer:
    """The x with a @ x == rhs, for a right side that is a tangent."""

    def solve(sides: Sequence[Tracer], known: Sequence[Tracer]) -> list[Tracer]:
        return [systems.solved(kind, known[0], sides[0], known[1:])]

    def solve_transposed(sides: Sequence[Tracer], known: Sequence[Tracer]) -> list[Tracer]:
        return [systems.solved(_TRANSPOSED[kind], known[0].mT, sides[0], known[1:])]

    return site.call(LinearCall(solve, solve_transposed), [rhs], [a, *factors], [rhs])[0]


def _over_upper(site: Site, rhs: Tracer, upper: Tracer) -> Tracer:
    """rhs @ inv(upper)"""
    return _solution(site, "lower", upper.mT, rhs.mT).mT


def _is_diagonal(a: Tracer) -> Tracer:
    return fn.eye(a.shape[-1], dtype=BOOL)


def _diagonal(a: Tracer) -> Tracer:
    return fn.diagonal(a, 0, -2, -1)


def _masked(a: Tracer, mask: Tracer) -> Tracer:
    return a * ops.cast(mask, a.dtype)


def _reciprocal_gaps(values: Tracer) -> Tracer:
    """1 / (values[j] - values[i]), and 0 on the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return fn.where(_is_diagonal(gaps), 0, 1 / fn.where(_is_diagonal(gaps), 1, gaps))


def _solve(kind: str, site: Site) -> Tangents:
    """From a @ x == b follows a @ dx == db - da @ x."""
    a, _, *factors = site.operands
    da, db, *_ = site.tangents
    [x] = site.results
    rhs = total([None if db is None else ops.broadcast(db, x.sizes), None if da is None else -(da @ x)])
    return [None if rhs is None else _solution(site, kind, a, ops.as_shape(rhs, x.sizes), factors)]


def _slogdet(site: Site) -> Tangents:
    a, *factors = site.operands
    sign = site.results[0]
    inverse = systems.solved("general", a, fn.eye(a.shape[-1], dtype=a.dtype), factors)
    change = (site.tangent(0) * inverse.mT).sum((-2, -1))
    return [sign * 1j * change.imag if is_complex(a.dtype) else None, change.real]


def _det(site: Site) -> Tangents:
    """The tangent of a determinant is trace(adjugate(a) @ da), which holds for a singular matrix too."""
    a, *factors = site.operands
    return [(site.tangent(0) * systems.adjugate(a, factors).mT).sum((-2, -1))]


def _adjugate(site: Site) -> Tangents:
    [adjugate] = site.results
    change = site.results[0] @ site.tangent(0)
    trace = _diagonal(change).sum(-1)[..., None, None]
    return [(trace * adjugate - change @ adjugate) / factorizations.det(site.operands[0])[..., None, None]]


def _lu(site: Site) -> Tangents:
    """With F = inv(L) @ P @ da @ inv(U), dL is L times F's strict lower triangle, and dU its upper triangle times U."""
    a, pivots = site.operands
    [factors] = site.results
    arguments.require(a.shape[-2] == a.shape[-1], "lu_factor has a derivative only for a square matrix", "unsupported")
    is_below = fn.tri(a.shape[-1], k=-1, dtype=BOOL)
    lower = fn.where(is_below, factors, _is_diagonal(a))
    upper = fn.triu(factors)
    permuted = fn.take_along_axis(site.tangent(0), systems.permutation(pivots), -2)
    change = _over_upper(site, _solution(site, "lower", lower, ops.as_shape(permuted, a.sizes)), upper)
    return [lower @ _masked(change, is_below) + _masked(change, ~is_below) @ upper]


def _cholesky(site: Site) -> Tangents:
    """The tangent of a Cholesky factor. Only the operand's upper triangle is read, so only that counts."""
    [upper] = site.results
    is_diagonal = _is_diagonal(site.results[0])
    weights = fn.where(is_diagonal, 0.5, ~fn.tri(upper.shape[-1], dtype=BOOL))
    half = site.tangent(0) * weights
    change = _over_upper(site, _solution(site, "lower", adjoint(upper), half + adjoint(half)), upper)
    return [(change * weights) @ upper]


def _require_square(a: Tracer, what: str) -> None:
    message = f"{what} has a derivative only for a square matrix, because its further vectors are not unique"
    arguments.require(a.shape[-2] == a.shape[-1], message, "unsupported")


def _qr(site: Site) -> Tangents:
    """The tangents of Q and R. Q turns by a skew-Hermitian matrix, which keeps R's tangent upper triangular."""
    [a] = site.operands
    q, r = site.results
    da = site.tangent(0)
    count = algebra.minimum(*a.sizes[-2:])
    if q.sizes[-1] != count:
        _require_square(q[..., : a.shape[-1]], "the complete Q")
    q, r = ops.narrow(q, q.ndim - 1, 0, count), ops.narrow(r, r.ndim - 2, 0, count)
    scaled = _over_upper(site, ops.narrow(da, a.ndim - 1, 0, count), ops.narrow(r, a.ndim - 1, 0, count))
    change = adjoint(q) @ scaled
    below = change * fn.where(_is_diagonal(change), 0.5, fn.tri(change.shape[-1], dtype=BOOL))
    turn = below - adjoint(below)
    return [q @ (turn - change) + scaled, adjoint(q) @ da - turn @ r]


def _eigh(site: Site) -> Tangents:
    """An eigenvalue changes by v* @ da @ v, and its vector along each other one, divided by the gap between their
    values.
    """
    values, vectors = site.results if len(site.results) == 2 else factorizations.eigh(site.operands[0])
    moved = site.tangent(0) @ vectors
    tangents: Tangents = [(vectors.conj() * moved).real.sum(-2), None]
    if site.is_wanted[1:] == [True]:
        tangents[1] = vectors @ (adjoint(vectors) @ moved * _reciprocal_gaps(values))
    return tangents[: len(site.results)]


def _eig(site: Site) -> Tangents:
    """The tangents of eigenvalues and eigenvectors.

    Each vector keeps the length 1, and its largest element stays real.
    """
    values, vectors = site.results if len(site.results) == 2 else factorizations.complex_eig(site.operands[0], True)
    change = _solution(site, "general", vectors, site.tangent(0) @ vectors)
    tangents: Tangents = [_diagonal(change), None]
    if site.is_wanted[1:] == [True]:
        free = vectors @ (change * _reciprocal_gaps(values))
        largest = abs(vectors).argmax(-2, keepdims=True)
        turn = fn.take_along_axis(free, largest, -2).imag / fn.take_along_axis(vectors, largest, -2).real
        tangents[1] = free - vectors * ((vectors.conj() * free).real.sum(-2, keepdims=True) + 1j * turn)
    return tangents[: len(site.results)]


def _singular_values(site: Site) -> Tangents:
    u, _, vh = factorizations.svd(site.operands[0], full_matrices=False)
    return [(u.conj() * (site.tangent(0) @ adjoint(vh))).real.sum(-2)]


def _svd(site: Site) -> Tangents:
    """The tangents of U, the singular values and Vh. Those of the vectors are computed only if they are wanted."""
    [a] = site.operands
    whole_u, s, whole_vh = site.results
    da = site.tangent(0)
    m, n = a.sizes[-2:]
    count = s.sizes[-1]
    u, v = (ops.narrow(x, a.ndim - 1, 0, count) for x in (whole_u, adjoint(whole_vh)))
    change = adjoint(u) @ da @ v
    row = s[..., None, :]
    gaps = _reciprocal_gaps(s * s)
    reciprocals = fn.where(row == 0, 0, 1 / fn.where(row == 0, 1, row))
    tangents: Tangents = [None, _diagonal(change).real, None]
    if site.is_wanted[0]:
        if whole_u.sizes[-1] != count:
            _require_square(whole_u[..., : a.shape[-1]], "the full U")
        phases = _masked(change - adjoint(change), _is_diagonal(change)) * (reciprocals / 2)
        du = u @ ((change * row + adjoint(change * row)) * gaps + phases)
        tangents[0] = du if m == count else du + (da @ v - u @ change) * reciprocals
    if site.is_wanted[2]:
        if whole_vh.sizes[-2] != count:
            _require_square(whole_vh[..., : a.shape[-2], :], "the full Vh")
        dv = v @ ((change * row.mT + adjoint(change * row.mT)) * gaps)
        tangents[2] = adjoint(dv if n == count else dv + (adjoint(da) @ u - v @ adjoint(change)) * reciprocals)
    return tangents


def _change_of_pseudoinverse(a: Tracer, inverse: Tracer, da: Tracer) -> Tracer:
    """Golub and Pereyra's formula, which holds while the rank stays the same."""
    left = inverse @ adjoint(inverse) @ adjoint(da)
    right = adjoint(da) @ adjoint(inverse) @ inverse
    return left - left @ a @ inverse + right - inverse @ a @ right - inverse @ da @ inverse


def _pinv(site: Site) -> Tangents:
    return [_change_of_pseudoinverse(site.operands[0], site.results[0], site.tangent(0))]


def _lstsq(site: Site) -> Tangents:
    """The tangents of a least-squares solution. Matrices are only applied to vectors, so no large square is formed."""
    a, b, cutoff = site.operands
    x = site.results[0]
    da = site.tangent(0)
    inverse = factorizations.pinv(a, cutoff)
    misfit = b - a @ x
    change = site.tangent(1) - da @ x
    free = adjoint(da) @ (adjoint(inverse) @ x)
    dx = inverse @ (change + adjoint(inverse) @ (adjoint(da) @ misfit) - a @ free) + free
    of_values = _singular_values(site)[0] if site.is_wanted[2] else None
    return [dx, 2 * (misfit.conj() * change).real.sum(0), of_values]


def _frechet(a: Tracer, direction: Tracer) -> Tracer:
    """The derivative of the exponential is a corner of the exponential of a matrix of twice the size."""
    n = a.sizes[-1]
    whole = scipy_linalg.expm(fn.block([[a, direction], [fn.zeros_like(a), a]]))
    return ops.narrow(ops.narrow(whole, a.ndim - 2, 0, n), a.ndim - 1, n, n)


def _expm(site: Site) -> Tangents:
    call = LinearCall(lambda d, known: [_frechet(known[0], d[0])], lambda d, known: [_frechet(known[0].mT, d[0])])
    return [site.call(call, [site.tangent(0)], site.operands, site.results)[0]]


RULES: dict[str, Rule] = {
    **{f"solve.{kind}": functools.partial(_solve, kind) for kind in _TRANSPOSED},
    "slogdet": _slogdet,
    "det": _det,
    "adjugate": _adjugate,
    "lu": _lu,
    "cholesky": _cholesky,
    "qr": _qr,
    "eigh": _eigh,
    "eig": _eig,
    "svdvals": _singular_values,
    "svd": _svd,
    "pinv": _pinv,
    "lstsq": _lstsq,
    "expm": _expm,
}
