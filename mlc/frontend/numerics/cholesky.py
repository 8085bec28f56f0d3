"""Cholesky's factorisation, a block of rows at a time."""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.triangular import BLOCK


def factor(a: Array) -> tuple[Array, np.bool]:
    """U with U.conj().T @ U == a, from a's upper triangle, and whether a is positive definite."""
    u = a.copy()
    n = len(u)
    is_definite = np.True_
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        if n > BLOCK:
            u[start:stop, start:] -= u[:start, start:stop].conj().T @ u[:start, start:]
        for i in range(start, stop):
            for k in range(start, i):
                above = u[k, i].conj()
                for j in range(i, n):
                    u[i, j] -= above * u[k, j]
            is_definite &= ~(u[i, i].real <= 0)
            root = np.sqrt(u[i, i].real)
            u[i, i] = root
            for j in range(i + 1, n):
                u[i, j] /= root
    return np.triu(u), is_definite
