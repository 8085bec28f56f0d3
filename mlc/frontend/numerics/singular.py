"""The singular value decomposition, by Golub and Kahan's QR iteration, as in LAPACK's `gesvd`."""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.reflections import reflect_back, reflection
from mlc.frontend.numerics.rotations import EPSILON, diagonalize, rotate, rotation
from mlc.frontend.numerics.scaling import divided, magnitude


def decompose(a: Array, wants_vectors: bool, is_complete: bool) -> tuple[Array, Array, Array, bool]:
    """u, the values in falling order, vt, and whether they have converged. Unless wanted, u and vt are empty."""
    is_wide = a.shape[0] < a.shape[1]
    scale = magnitude(a)
    columns = divided((a if is_wide else a.T).copy(), scale)
    n, m = columns.shape
    diagonal, beside, left_reflections, right_reflections = _bidiagonal(columns)
    left, right = np.eye(n, n if wants_vectors else 0), np.eye(n, n if wants_vectors else 0)
    has_converged = _diagonalize(diagonal, beside, left, right)
    order = np.argsort(-abs(diagonal), stable=True)
    values = abs(diagonal[order]) * scale
    if not wants_vectors:
        return left.astype(a.dtype), values, right.astype(a.dtype), has_converged
    ut = np.eye(m if is_complete else n, m, dtype=a.dtype)
    ut[:n, :n] = left[order]
    vt = (right[order] * np.copysign(1, diagonal[order])[:, None]).astype(a.dtype)
    reflect_back(ut, *left_reflections)
    reflect_back(vt, *right_reflections)
    return (vt if is_wide else ut).T, values, ut if is_wide else vt, has_converged


def _bidiagonal(columns: Array) -> tuple[Array, Array, tuple[Array, Array], tuple[Array, Array]]:
    """Reduce a tall matrix to bidiagonal form. Return both diagonals, and the reflections from each side."""
    n, m = columns.shape
    diagonal, beside = np.zeros(n), np.zeros(n)
    vs = np.zeros((n, m), columns.dtype)
    v_taus = np.zeros(n, columns.dtype)
    ws = np.zeros((n, n), columns.dtype)
    w_taus = np.zeros(n, columns.dtype)
    for k in range(n):
        v, tau, beta = reflection(columns[k, k:])
        vs[k, k:], v_taus[k], diagonal[k] = v, tau, beta
        if k + 1 < n:
            rest = columns[k + 1 :, k:]
            rest -= np.outer(rest @ v.conj(), tau * v)
            w, tau, beta = reflection(columns[k + 1 :, k])
            ws[k, k + 1 :], w_taus[k], beside[k] = w, tau, beta
            rest = columns[k + 1 :, k + 1 :]
            rest -= np.outer(tau * w, w.conj() @ rest)
    return diagonal, beside, (vs, v_taus), (ws, w_taus)


def _diagonalize(diagonal: Array, beside: Array, left: Array, right: Array) -> bool:
    """Diagonalise a bidiagonal matrix in place, rotating `left` and `right` with it. Return whether it converged."""
    left_turns, right_turns = np.zeros((len(diagonal), 2)), np.zeros((len(diagonal), 2))

    def sweep(first: int, last: int) -> None:
        if _is_nearly_singular(diagonal, beside, first, last):
            _sweep_without_shift(diagonal, beside, left_turns, right_turns, first, last)
        else:
            _sweep(diagonal, beside, left_turns, right_turns, first, last)
        rotate(left, left_turns, first, last)
        rotate(right, right_turns, first, last)

    return diagonalize(diagonal, beside, sweep)


def _is_nearly_singular(d: Array, e: Array, first: int, last: int) -> bool:
    least = greatest = abs(d[last])
    for k in range(first, last):
        least = min(least, abs(d[k]))
        greatest = max(greatest, abs(d[k]), abs(e[k]))
    return least <= EPSILON * greatest


def _sweep(d: Array, e: Array, left: Array, right: Array, first: int, last: int) -> None:
    """One implicit QR step, shifted by the smaller singular value of the last two rows and columns.

    It notes the cosine and the sine of each rotation in `left` and `right`.
    """
    upper = abs(d[last - 1])
    corner = e[last - 1]
    lower = abs(d[last])
    greater = (np.hypot(upper + lower, corner) + np.hypot(upper - lower, corner)) / 2
    shift = upper * (lower / greater)
    kept = (abs(d[first]) - shift) * (np.copysign(1, d[first]) + shift / d[first])
    bulge = e[first]
    for k in range(first, last):
        cosine, sine, length = rotation(kept, bulge)
        right[k, 0], right[k, 1] = cosine, sine
        if k > first:
            e[k - 1] = length
        kept = cosine * d[k] + sine * e[k]
        above = cosine * e[k] - sine * d[k]
        bulge, following = sine * d[k + 1], cosine * d[k + 1]
        cosine, sine, d[k] = rotation(kept, bulge)
        left[k, 0], left[k, 1] = cosine, sine
        kept = cosine * above + sine * following
        d[k + 1] = cosine * following - sine * above
        bulge = sine * e[k + 1]
        e[k + 1] *= cosine
    e[last - 1] = kept


def _sweep_without_shift(d: Array, e: Array, left: Array, right: Array, first: int, last: int) -> None:
    """One QR step with no shift, after Demmel and Kahan.

    It subtracts nothing, so a zero on the diagonal reaches the end exactly.
    """
    cosine = left_cosine = np.float64(1)
    left_sine = np.float64(0)
    for k in range(first, last):
        cosine, sine, length = rotation(d[k] * cosine, e[k])
        right[k, 0], right[k, 1] = cosine, sine
        if k > first:
            e[k - 1] = left_sine * length
        left_cosine, left_sine, d[k] = rotation(left_cosine * length, d[k + 1] * sine)
        left[k, 0], left[k, 1] = left_cosine, left_sine
    remainder = d[last] * cosine
    d[last], e[last - 1] = remainder * left_cosine, remainder * left_sine
