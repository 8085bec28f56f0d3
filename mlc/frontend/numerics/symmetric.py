"""The eigenvalues of a Hermitian matrix, by way of its tridiagonal form, as in LAPACK's `syev` and `syevd`."""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.conquering import conquer
from mlc.frontend.numerics.reflections import reflect_back, reflection
from mlc.frontend.numerics.rotations import diagonalize, rotate, rotation
from mlc.frontend.numerics.scaling import divided, magnitude


def eigen(a: Array, wants_vectors: bool, is_small: bool) -> tuple[Array, Array, bool]:
    """The rising eigenvalues, the eigenvectors as columns (empty unless wanted), and whether they have converged."""
    n = len(a)
    scale = magnitude(a)
    diagonal, beside, vs, taus = tridiagonal(divided(a, scale))
    if wants_vectors and not is_small:
        vectors = conquer(diagonal, beside)
        has_converged = n < 2 or not np.isnan(scale)
    else:
        vectors = np.eye(n, n if wants_vectors else 0)
        has_converged = _diagonalize(diagonal, beside, vectors)
    order = np.argsort(diagonal)
    vectors = vectors[order].astype(a.dtype)
    if wants_vectors:
        reflect_back(vectors, vs, taus)
    return diagonal[order] * scale, vectors.T, has_converged


def tridiagonal(a: Array) -> tuple[Array, Array, Array, Array]:
    """Reduce a to tridiagonal form, overwriting it.

    Return the diagonal, the elements beside it, and the reflections.
    """
    n = len(a)
    beside = np.zeros(n)
    vs = np.zeros((n, n), a.dtype)
    taus = np.zeros(n, a.dtype)
    for k in range(n - 1):
        v, tau, beta = reflection(a[k, k + 1 :].conj())
        vs[k, k + 1 :], taus[k], beside[k] = v, tau, beta
        rest = a[k + 1 :, k + 1 :]
        p = tau.conj() * (rest @ v)
        w = p - tau / 2 * np.vdot(v, p) * v
        rest -= np.outer(v, w.conj()) + np.outer(w, v.conj())
    return np.real(np.diagonal(a)).copy(), beside, vs, taus


def _diagonalize(diagonal: Array, beside: Array, vectors: Array) -> bool:
    """Diagonalise a tridiagonal matrix in place by QR with Wilkinson's shift. Return whether it converged."""
    turns = np.zeros((len(diagonal), 2))

    def sweep(first: int, last: int) -> None:
        _sweep(diagonal, beside, turns, first, last)
        rotate(vectors, turns, first, last)

    return diagonalize(diagonal, beside, sweep)


def _sweep(d: Array, e: Array, turns: Array, first: int, last: int) -> None:
    """One implicit QR step: the first rotation makes a bulge, and the others chase it off the end."""
    half_gap = (d[last - 1] - d[last]) / 2
    corner = e[last - 1]
    shift = d[last] - corner * (corner / (half_gap + np.copysign(np.hypot(half_gap, corner), half_gap)))
    above = d[first] - shift
    bulge = e[first]
    for k in range(first, last):
        cosine, sine, length = rotation(above, bulge)
        if k > first:
            e[k - 1] = length
        mixed = (d[k + 1] - d[k]) * sine + 2 * cosine * e[k]
        d[k] += sine * mixed
        d[k + 1] -= sine * mixed
        above = cosine * mixed - e[k]
        bulge = sine * e[k + 1]
        e[k + 1] *= cosine
        turns[k, 0], turns[k, 1] = cosine, sine
    e[last - 1] = above
