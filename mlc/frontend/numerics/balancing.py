"""Balancing, as in LAPACK's `gebal`: a similar matrix whose eigenvalues suffer less from rounding."""
# pyright: basic

import numpy as np

from mlc.base.dtypes import Array

_WORTHWHILE = 0.95  # what a scaling must bring the norms of a row and its column down to
_MAX_FACTOR = 2.0**400


def balance(a: Array) -> tuple[Array, Array]:
    """Permute and scale in place. Row i of an eigenvector belongs in row `order[i]`, times `factors[i]`."""
    order = np.arange(len(a))
    first, stop = _isolate(a, order)
    return order, _equalize(a, first, stop)


def _isolate(a: Array, order: Array) -> tuple[int, int]:
    """Move each eigenvalue that can be read off the diagonal to an end. Gives the range of the other rows."""
    first = 0
    stop = len(a)
    for takes_rows in (True, False):
        has_moved = True
        while has_moved:
            has_moved = False
            start = stop - 1 if takes_rows else first
            count = stop - first
            for step in range(count):
                i = start - step if takes_rows else start + step
                if _is_alone(a if takes_rows else a.T, i, first, stop):
                    _swap(a, order, i, stop - 1 if takes_rows else first)
                    first, stop = (first, stop - 1) if takes_rows else (first + 1, stop)
                    has_moved = True
    return first, stop


def _is_alone(a: Array, i: int, first: int, stop: int) -> bool:
    """Whether row i has nothing but its diagonal element in a range of columns."""
    return not any(a[i, j] != 0 and j != i for j in range(first, stop))


def _swap(a: Array, order: Array, i: int, j: int) -> None:
    order[i], order[j] = order[j], order[i]
    for k in range(len(a)):
        a[i, k], a[j, k] = a[j, k], a[i, k]
    for k in range(len(a)):
        a[k, i], a[k, j] = a[k, j], a[k, i]


def _equalize(a: Array, first: int, stop: int) -> Array:
    """Scale by powers of two, until each row has about the norm of its column."""
    factors = np.ones(len(a))
    has_scaled = True
    while has_scaled:
        has_scaled = False
        for i in range(first, stop):
            column = row = np.float64(0)
            for k in range(first, stop):
                column, row = np.hypot(column, abs(a[k, i])), np.hypot(row, abs(a[i, k]))
            factor = _factor(column, row)
            is_in_range = 1 / _MAX_FACTOR < factors[i] * factor < _MAX_FACTOR
            if is_in_range and column * factor + row / factor < _WORTHWHILE * (column + row):
                factors[i] *= factor
                for k in range(len(a)):
                    a[i, k] /= factor
                    a[k, i] *= factor
                has_scaled = True
    return factors


def _factor(column: float, row: float) -> float:
    """The power of two that brings the norms `column * factor` and `row / factor` close together."""
    factor = np.float64(1)
    if column > 0 and row > 0:
        while column * factor < row / factor / 2 and factor < _MAX_FACTOR:
            factor *= 2
        while column * factor / 2 >= row / factor and factor > 1 / _MAX_FACTOR:
            factor /= 2
    return factor
