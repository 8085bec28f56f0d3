"""Gaussian elimination with partial pivoting, as in LAPACK's `getrf`."""
# pyright: basic

from typing import Any

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.triangular import BLOCK, solve_lower, solve_upper


def factor(matrix: Array) -> tuple[Array, Array]:
    """The LU factors in one matrix, with L below the diagonal, and the row that each step has swapped with its own."""
    a = matrix.copy()
    m, n = a.shape
    pivots = np.zeros(min(m, n), np.int64)
    if max(m, n) <= BLOCK:
        _eliminate(a.T, pivots)
        return a, pivots
    for start in range(0, len(pivots), BLOCK):
        stop = min(start + BLOCK, len(pivots))
        panel = a[start:, start:stop].T.copy()
        _eliminate(panel, pivots[start:stop])
        pivots[start:stop] += start
        _swap_rows(a, pivots, start, stop)
        a[start:, start:stop] = panel.T
        right = a[start:stop, stop:].copy()
        solve_lower(panel.T, right, True)
        a[start:stop, stop:] = right
        a[stop:, stop:] -= panel[:, stop - start :].T @ right
    return a, pivots


def _size(x: Any) -> float:
    """The magnitude by which LAPACK chooses a pivot. For a complex number it is |real| + |imag|."""
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)


def _eliminate(columns: Array, pivots: Array) -> None:
    """Factor in place a matrix that is given transposed, and fill in `pivots`. A column of zeros is left as it is."""
    width, height = columns.shape
    for k in range(len(pivots)):
        best = k
        pivot = columns[k, k]
        for i in range(k + 1, height):
            if _size(columns[k, i]) > _size(pivot):
                best = i
                pivot = columns[k, i]
        pivots[k] = best
        for j in range(width):
            columns[j, k], columns[j, best] = columns[j, best], columns[j, k]
        divisor = pivot if pivot != 0 else columns.dtype.type(1)
        for i in range(k + 1, height):
            columns[k, i] /= divisor
        for j in range(k + 1, width):
            above = columns[j, k]
            for i in range(k + 1, height):
                columns[j, i] -= above * columns[k, i]


def _swap_rows(a: Array, pivots: Array, start: int, stop: int) -> None:
    for k in range(start, stop):
        other = pivots[k]
        if other > k:
            for j in range(a.shape[1]):
                a[k, j], a[other, j] = a[other, j], a[k, j]


def permutation(pivots: Array) -> Array:
    """The row of the matrix that each row of its factors stands for. The pivots are a column."""
    rows = np.arange(len(pivots))
    for k in range(len(pivots)):
        other = pivots[k, 0]
        rows[k], rows[other] = rows[other], rows[k]
    return rows


def solve_factored(factors: Array, pivots: Array, b: Array, is_transposed: bool) -> Array:
    """Solve a @ x == b, or a.T @ x == b if `is_transposed`, from a's LU factors and its pivots as a column."""
    y = b.copy()
    if not is_transposed:
        _swap_rows(y, pivots[:, 0], 0, len(pivots))
        solve_lower(factors, y, True)
        solve_upper(factors, y, False)
        return y
    solve_lower(factors.T, y, False)
    solve_upper(factors.T, y, True)
    x = np.empty_like(y)
    x[permutation(pivots)] = y
    return x


def solve(a: Array, b: Array) -> tuple[Array, np.bool]:
    """The solutions for the columns of b, and whether a is regular."""
    factors, pivots = factor(a)
    return solve_factored(factors, pivots[:, None], b, False), np.all(np.diagonal(factors) != 0)


def determinant(a: Array) -> tuple[Any, float]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    factors, pivots = factor(a)
    return determinant_of_factors(factors, pivots[:, None])


def determinant_of_factors(factors: Array, pivots: Array) -> tuple[Any, float]:
    """The determinant's sign and the logarithm of its magnitude, from the LU factors and the pivots as a column."""
    sign = factors.dtype.type(1)
    logarithm = np.float64(0)
    for k in range(len(pivots)):
        pivot = factors[k, k]
        if pivot == 0:
            return factors.dtype.type(0), np.float64(-np.inf)
        if np.iscomplexobj(factors):
            sign *= np.sign(pivot)
        elif pivot < 0:
            sign = -sign
        if pivots[k, 0] != k:
            sign = -sign
        logarithm += np.log(abs(pivot))
    return sign, logarithm


def adjugate(factors: Array, pivots: Array) -> Array:
    """The determinant times the inverse, from the LU factors.

    That is continuous even at a singular matrix, so a pivot of zero is replaced by one below the rounding error.
    """
    nudged = factors.copy()
    tiny = max(np.abs(factors).max(initial=0) * 2.0**-60, 1e-150)
    for k in range(len(pivots)):
        if nudged[k, k] == 0:
            nudged[k, k] = tiny
    sign, logarithm = determinant_of_factors(nudged, pivots)
    return sign * np.exp(logarithm) * solve_factored(nudged, pivots, np.eye(len(pivots), dtype=factors.dtype), False)
