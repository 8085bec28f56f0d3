"""Read transposed operands through a tile in the cache, which is filled a square of vectors at a time.

`loops/tiling.py` has the rewrite. This pass says how large a CPU's tile is, and how to fill it:

    for each square of n x n:  tile[square] = transpose(n vector loads), in registers
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import func

from mlc.base import algebra, target
from mlc.base.algebra import Expr, ceildiv, minimum
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.dsl.shuffles import transposed
from mlc.lowering.loops.tiling import TileExtent, TileNest
from mlc.lowering.rewriting import KernelPass, rewrite


class TileInCache(TileNest):
    ROWS = 128
    COLUMNS = 256
    PITCH = COLUMNS + 16  # so that the rows do not compete for the same cache sets

    def fill(
        self, k: KernelBuilder, tile: Buffer, source: Buffer, offset: Callable[[Expr, Expr], Expr], part: TileExtent
    ) -> None:
        n = min(target.current().vector_bytes // max(source.dtype.itemsize, 4), 8)
        rows, columns = part
        fits = algebra.less(n - 1, minimum(rows, columns))
        with k.range(0, ceildiv(columns, n) * fits) as across, k.range(0, ceildiv(rows, n)) as down:
            row, column = minimum(down * n, rows - n), minimum(across * n, columns - n)  # the last squares overlap
            for c in range(n):  # the runs are too short for the CPU to see them coming
                source.prefetch(offset(row, column + n + c))
            for r, vector in enumerate(transposed([source.load(offset(row, column + c), n) for c in range(n)])):
                tile[(row + r) * self.PITCH + column] = vector
        if fits != 1:
            with k.range(0, rows * (1 - fits)) as row, k.range(0, columns) as column:
                tile[row * self.PITCH + column] = source[offset(row, column)]

    def walk(
        self, k: KernelBuilder, part: TileExtent, start_row: Callable[[Expr], None], visit: Callable[[Expr, Expr], None]
    ) -> None:
        with k.range(0, part.rows) as row:
            start_row(row)
            with k.parallel(0, part.columns) as column:
                visit(row, column)


@dataclass(frozen=True)
class TileTransposes(KernelPass):
    """Stage transposed operands in cache-sized tiles."""

    name = "tile-transposes"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, TileInCache())
