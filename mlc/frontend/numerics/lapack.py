"""Factorisations in LAPACK's packed forms, for programs that were written against them.

The reflections lie in the part of the matrix that they have cleared, without their leading 1. LAPACK's factor tau is
the conjugate of the one in `reflections.py`.
"""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics import schur, symmetric
from mlc.frontend.numerics.reflections import reflect_back, reflection, triangularize


def packed_qr(a: Array) -> tuple[Array, Array]:
    """The QR factorisation, packed as LAPACK's `geqrf` gives it."""
    columns = a.T.copy()
    vs, taus = triangularize(columns, min(a.shape))
    columns[: len(vs)] += np.triu(vs, 1)
    return columns.T, taus.conj()


def pivoted_qr(a: Array) -> tuple[Array, Array, Array]:
    """The QR factorisation of `geqp3`, which takes the longest remaining column first, and the columns' order."""
    columns = a.T.copy()
    order = np.arange(len(columns))
    taus = np.zeros(min(a.shape), a.dtype)
    for k in range(len(taus)):
        longest = k + np.argmax(np.linalg.norm(columns[k:, k:], axis=1))
        column = columns[longest].copy()
        columns[longest] = columns[k]
        order[k], order[longest] = order[longest], order[k]
        v, tau, beta = reflection(column[k:])
        column[k:] = v
        column[k] = beta
        columns[k] = column
        taus[k] = tau
        rest = columns[k + 1 :, k:]
        rest -= np.outer(rest @ v.conj(), tau * v)
    return columns.T, order, taus.conj()


def times_q(packed: Array, taus: Array, c: Array) -> Array:
    """Q @ c, for the Q of a packed factorisation. The factors are one column."""
    count = len(taus)
    vs = np.triu(packed.T[:count], 1) + np.eye(count, len(packed))
    columns = c.T.copy()
    reflect_back(columns, vs, taus[:, 0].conj())
    return columns.T


def packed_hessenberg(a: Array) -> tuple[Array, Array]:
    """The reduction to Hessenberg form, packed as LAPACK's `gehrd` gives it."""
    h = a.copy()
    vs, taus = schur.hessenberg(h)
    return h + np.tril(vs.T, -2), taus[:-1].conj()


def packed_tridiagonal(a: Array) -> tuple[Array, Array, Array, Array]:
    """As `sytrd` on a Hermitian matrix's lower triangle: that triangle, the diagonal, the subdiagonal and tau."""
    diagonal, beside, vs, taus = symmetric.tridiagonal(a.copy())
    packed = np.tril(vs.T, -2) + np.diag(diagonal) + np.diag(beside[:-1], -1)
    return packed, diagonal, beside[:-1], taus[:-1].conj()


def solve_tridiagonal(below: Array, diagonal: Array, above: Array, b: Array) -> tuple[Array, np.bool]:
    """As `gtsv`, by elimination with row swaps. Each diagonal is a column, in which row i has the element of row i.

    Also gives whether the matrix is regular.
    """
    n = len(b)
    bands = np.zeros((n, 3), b.dtype)  # row i of U, from its diagonal on
    x = b.copy()
    bands[0, 0] = diagonal[0, 0]
    bands[0, 1] = above[0, 0]
    for i in range(1, n):
        row = np.array([below[i, 0], diagonal[i, 0], above[i, 0]])
        if abs(row[0]) > abs(bands[i - 1, 0]):
            row, bands[i - 1] = bands[i - 1].copy(), row
            x[i], x[i - 1] = x[i - 1].copy(), x[i].copy()
        factor = row[0] / bands[i - 1, 0]
        bands[i, :2] = row[1:] - factor * bands[i - 1, 1:]
        x[i] -= factor * x[i - 1]
    for i in range(n - 1, -1, -1):
        for distance in range(1, min(3, n - i)):
            x[i] -= bands[i, distance] * x[i + distance]
        x[i] /= bands[i, 0]
    return x, np.all(abs(bands[:, 0]) > 0)
