"""Rearranging lanes among several vectors."""

from mlc.lowering.dsl.values import Val


def transposed(rows: list[Val]) -> list[Val]:
    """The transpose of a square of n vectors. Each round interleaves row r with row r + n/2."""
    n = len(rows)
    halves = [[lane // 2 + lane % 2 * n + offset for lane in range(n)] for offset in (0, n // 2)]
    for _ in range(n.bit_length() - 1):
        rows = [rows[r].shuffle(half, rows[r + n // 2]) for r in range(n // 2) for half in halves]
    return rows
