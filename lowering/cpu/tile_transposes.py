"""Read transposed operands through a tile, so that both they and the result are walked along their rows.

for i: for j: y[i, j] = x[j, i] + ...    =>    for each tile: tile = transpose(x's block), in registers
                                                              for i: for j: y[i, j] = tile[i, j] + ...
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra, target
from mlc.base.algebra import Expr, Var, ceildiv, minimum
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.lowering.analysis.cost import expected_trips
from mlc.lowering.dsl import Buffer, Kernel, Val
from mlc.lowering.loops.nests import inline_body, sole_inner_loop
from mlc.lowering.rewriting import KernelPass, rewrite

TILE_ROWS, TILE_COLUMNS = 64, 256
_PADDING = 16  # elements after each row of a tile, so that its rows do not compete for the same cache sets
_MIN_TRIPS = 16
_MAX_TILES = 3


def _transposed(rows: list[Val]) -> list[Val]:
    """Of a square of vectors. Each round interleaves row r with row r + n/2."""
    n = len(rows)
    halves = [[lane // 2 + lane % 2 * n + offset for lane in range(n)] for offset in (0, n // 2)]
    for _ in range(n.bit_length() - 1):
        rows = [rows[r].shuffle(half, rows[r + n // 2]) for r in range(n // 2) for half in halves]
    return rows


def _fill(
    k: Kernel, tile: Buffer, source: Buffer, offset: Callable[[Expr, Expr], Expr], rows: Expr, columns: Expr
) -> None:
    n, pitch = min(target.host().vector_bytes // max(source.dtype.itemsize, 4), 8), TILE_COLUMNS + _PADDING
    fits = algebra.less(n - 1, minimum(rows, columns))
    with k.range(0, ceildiv(columns, n) * fits) as across, k.range(0, ceildiv(rows, n)) as down:
        row, column = minimum(down * n, rows - n), minimum(across * n, columns - n)  # the last squares overlap
        for r, vector in enumerate(_transposed([source.load(offset(row, column + c), n) for c in range(n)])):
            tile[(row + r) * pitch + column] = vector
    if fits != 1:
        with k.range(0, rows * (1 - fits)) as row, k.range(0, columns) as column:
            tile[row * pitch + column] = source[offset(row, column)]


class TileNest(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        k, nest = Kernel.before(op), list[ctl.CountedOp]([op])
        while (inner := sole_inner_loop(nest[-1])) is not None:
            nest.append(inner)
        symbols, innermost = k.symbols, nest[-1]
        ranges = [symbols.read(level)[0] for level in nest]
        counters = [symbols.variable(level.counter) for level in nest]
        if any(start != 0 or not stop.vars.isdisjoint(counters) for start, stop in ranges):
            return
        i, j = counters[0], counters[-1]
        offsets = {load: symbols.read(load)[0][0] for load in innermost.body.block.ops if isinstance(load, loop.LoadOp)}
        loads = [load for load, offset in offsets.items() if self.is_transposed(op, offset, i, j, counters)]
        if (
            not 0 < len(loads) <= _MAX_TILES
            or min(expected_trips(level, symbols) for level in (op, innermost)) < _MIN_TRIPS
        ):
            return

        (height, *between, width) = (stop for _, stop in ranges)
        with k.grid((*between, ceildiv(height, TILE_ROWS), ceildiv(width, TILE_COLUMNS))) as (*middle, down, across):
            top, left = down * TILE_ROWS, across * TILE_COLUMNS
            rows, columns = minimum(TILE_ROWS, height - top), minimum(TILE_COLUMNS, width - left)
            tiles = [k.scratch(TILE_ROWS * (TILE_COLUMNS + _PADDING), loop.stored_dtype(load.buffer)) for load in loads]
            for load, tile in zip(loads, tiles, strict=True):

                def offset(row: Expr, column: Expr, original: Expr = offsets[load]) -> Expr:
                    return original.substitute(
                        dict(zip(counters, (top + row, *middle, left + column), strict=True)).get
                    )

                _fill(k, tile, Buffer(k, load.buffer), offset, rows, columns)
            with k.range(0, rows) as row:
                for level, inner, position in zip(nest, nest[1:], (top + row, *middle), strict=False):
                    inline_body(k, level, position, until=inner)
                with k.parallel(0, columns) as column:
                    for load, tile in zip(loads, tiles, strict=True):
                        rewriter.replace(load, [], [tile[row * (TILE_COLUMNS + _PADDING) + column].ssa])
                    inline_body(k, innermost, left + column)
        rewriter.erase(op)

    @staticmethod
    def is_transposed(op: loop.ParallelOp, offset: Expr, i: Var, j: Var, counters: list[Var]) -> bool:
        across = offset.stride(j)
        known_before = all(var in counters or not op.is_ancestor(var.payload.owner) for var in offset.vars)
        return (
            known_before and offset.stride(i) == 1 and across is not None and max(map(abs, across.bounds)) >= _MIN_TRIPS
        )


@dataclass(frozen=True)
class TileTransposes(KernelPass):
    """Stage transposed operands in cache-sized tiles."""

    name = "tile-transposes"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, TileNest())
