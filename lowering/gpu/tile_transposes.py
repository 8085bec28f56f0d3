"""Read transposed operands through a tile in shared memory, so that loads and stores are both coalesced.

`loops/tiling.py` has the rewrite. A block of 32 x 32 threads takes each tile:

    tile[row, column] = x[column, row]; barrier; y[row, column] = tile[row, column] + ...
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import func

from mlc.base.algebra import Expr, expr, less
from mlc.dialects import gpx
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.loops.tiling import TileExtent, TileNest
from mlc.lowering.rewriting import KernelPass, rewrite

_SQUARE = (expr(gpx.WARP),) * 2


class TileInSharedMemory(TileNest):
    """Both steps are loops over the whole tile, so that no thread's index takes a division by a size."""

    ROWS = COLUMNS = gpx.WARP
    PITCH = gpx.WARP + 1  # a column of the tile then lies in 32 different banks

    def fill(
        self, k: KernelBuilder, tile: Buffer, source: Buffer, offset: Callable[[Expr, Expr], Expr], part: TileExtent
    ) -> None:
        with k.grid(_SQUARE) as (column, row), k.provided(less(row, part.rows) * less(column, part.columns)):
            tile[row * self.PITCH + column] = source[offset(row, column)]

    def walk(
        self, k: KernelBuilder, part: TileExtent, start_row: Callable[[Expr], None], visit: Callable[[Expr, Expr], None]
    ) -> None:
        with k.grid(_SQUARE) as (row, column), k.provided(less(row, part.rows) * less(column, part.columns)):
            start_row(row)
            visit(row, column)


@dataclass(frozen=True)
class TileTransposesForGPU(KernelPass):
    """Stage transposed operands in tiles that become shared memory."""

    name = "tile-transposes-for-gpu"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, TileInSharedMemory())
