"""Householder's reflections, and the QR factorisation that they give.

A reflection is I - tau * outer(v, v.conj()). The columns of a matrix are kept as rows, so that they are runs of memory.
"""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.scaling import divided
from mlc.frontend.numerics.triangular import BLOCK, solve_lower


def reflection(x: Array) -> tuple[Array, Array, Array]:
    """v, tau and beta, such that x is reflected to (beta, 0, ..., 0). As in LAPACK's `larfg`, v starts with 1.

    beta is real, whatever x is.
    """
    first = x[0]
    largest = np.max(abs(x[1:]), initial=0)
    is_done = (largest == 0) & (first.imag == 0)
    scale = np.where(is_done, 1, np.maximum(largest, abs(first)))  # so that no square overflows or is lost
    v = divided(x, scale)
    length = np.copysign(np.sqrt(np.vdot(v, v).real), first.real)
    divisor = np.where(is_done, 1, v[0] + length)
    v /= divisor
    v[0] = 1
    return v, np.where(is_done, 0, divisor.conj() / length), np.where(is_done, first.real, -length * scale)


def reflect(rows: Array, vs: Array, taus: Array) -> None:
    """Put each row through the reflections in turn, by matrix products.

    What reflection k takes off a row is a multiple of vs[k]. Those multiples solve a triangular system.
    """
    multiples = taus[:, None] * (vs.conj() @ rows.T)
    solve_lower(taus[:, None] * (vs.conj() @ vs.T), multiples, True)
    rows -= multiples.T @ vs


def reflect_back(rows: Array, vs: Array, taus: Array) -> None:
    """Undo the reflections on each row, the last first. Reflection k leaves the first k elements alone."""
    for stop in range(len(taus), 0, -BLOCK):
        start = max(stop - BLOCK, 0)
        reflect(rows[:, start:], vs[start:stop, start:][::-1], taus[start:stop][::-1].conj())


def triangularize(columns: Array, count: int) -> tuple[Array, Array]:
    """Reflect all the columns so that the first `count` become those of R. Gives the reflections."""
    vs = np.zeros((count, columns.shape[1]), columns.dtype)
    taus = np.zeros(count, columns.dtype)
    for start in range(0, count, BLOCK):
        stop = min(start + BLOCK, count)
        end = stop if len(columns) > BLOCK else len(columns)
        for k in range(start, stop):
            v, tau, beta = reflection(columns[k, k:])
            vs[k, k:], taus[k] = v, tau
            columns[k, k:] = 0
            columns[k, k] = beta
            rest = columns[k + 1 : end, k:]
            rest -= np.outer(rest @ v.conj(), tau * v)
        if len(columns) > BLOCK:
            reflect(columns[stop:, start:], vs[start:stop, start:], taus[start:stop])
    return vs, taus


def qr(a: Array, is_complete: bool) -> tuple[Array, Array]:
    """Q and R. Q is square if `is_complete`, and otherwise has min(m, n) columns."""
    m, n = a.shape
    columns = a.T.copy()
    vs, taus = triangularize(columns, min(m, n))
    width = m if is_complete else min(m, n)
    q = np.eye(width, m, dtype=a.dtype)
    reflect_back(q, vs, taus)
    return q.T, columns.T[:width]


def reduced(a: Array, b: Array) -> tuple[Array, Array]:
    """The R of a's QR factorisation, and Q.conj().T @ b for the complete Q, which is never formed."""
    m, n = a.shape
    columns = np.concatenate([a.T, b.T])
    triangularize(columns, min(m, n))
    return columns[:n, : min(m, n)].T, columns[n:].T
