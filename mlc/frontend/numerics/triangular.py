"""Triangular systems, by substitution."""
# pyright: basic

from mlc.base.dtypes import Array

BLOCK = 48  # Plain loops work on this many rows at a time. Matrix products bring in all the others.


def solve_lower(lower: Array, b: Array, has_unit_diagonal: bool) -> None:
    """Overwrite the columns of b with their solutions. Nothing above the diagonal is read."""
    n, count = b.shape
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        if n > BLOCK:
            b[start:stop] -= lower[start:stop, :start] @ b[:start]
        for i in range(start, stop):
            for k in range(start, i):
                factor = lower[i, k]
                for j in range(count):
                    b[i, j] -= factor * b[k, j]
            if not has_unit_diagonal:
                pivot = lower[i, i]
                for j in range(count):
                    b[i, j] /= pivot


def solve_upper(upper: Array, b: Array, has_unit_diagonal: bool) -> None:
    """Solve an upper triangular system in place, as a lower one with its unknowns and equations reversed."""
    solve_lower(upper[::-1, ::-1], b[::-1], has_unit_diagonal)


def solved(a: Array, b: Array, is_lower: bool, has_unit_diagonal: bool) -> Array:
    x = b.copy()
    (solve_lower if is_lower else solve_upper)(a, x, has_unit_diagonal)
    return x
