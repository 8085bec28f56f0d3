"""How a matrix product is cut up, at three levels.

- A register tile is the few rows and columns of the result whose sums stay in registers.
- A step is the stretch of the inner axis that a tile adds up before it goes back to memory.
- A block is a rectangle of tiles. A thread takes one at a time, and its part of the right side stays in the cache.

    for each block, in parallel:
        for each step along the inner axis:
            for each tile of the block:
                result[tile] += lhs[tile's rows, step] @ rhs[step, tile's columns]

Only the steps decide the order of the additions, and they follow from the operands' types alone. So a result does not
depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, minimum
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.dialects import types

MAX_STEP_TERMS = 256  # the most terms in a step
BLOCK_BYTES = 512  # the width of a block, at which one step of the right side fits the second-level cache
NARROW_BYTES = 128  # the least width of a tall block that packs its right side
BLOCK_TILES = 24  # the usual height of a block, in tiles
PACKING_TILES = 48  # the height of a block that packs its right side, which more rows must pay for
ENOUGH_TASKS = 16  # for threads to share evenly
TILE_ROWS = (6, 5, 4)  # the heights to choose from: each row takes an address register, and fewer leave FMAs waiting
PAIRED_BYTES_ROWS = 4  # the height where multiplying bytes takes two instructions, and so more registers
_TILE_OVERHEAD = 0.2  # what a tile costs beyond its rows, in rows
_REGISTERS_PER_VECTOR = 8  # one column of vectors takes 6 for its sums, and 2 for operands
_TALL_TILES = 8  # from this height on, a product that packs may have narrow blocks
_FEW_TASKS = 4 * ENOUGH_TASKS  # below this, one odd task is a noticeable share of the time
_MIN_TILES_TO_ADD_BLOCK = 4  # that each block must have, before one more is cut to make the tasks even


def _round_up_div(a: int, b: int) -> int:
    return -(-a // b)


def _even_piece(size: Expr, limit: int, unit: int = 1) -> int:
    """A multiple of `unit`, near the limit, that cuts the size into nearly equal pieces."""
    if size.value is None:
        units = min(limit // unit, _round_up_div(size.bounds[1], unit))
    else:
        pieces = max(_round_up_div(size.value, limit), 1)
        units = _round_up_div(size.value, pieces * unit)
    return max(units, 1) * unit


class RegisterTile(NamedTuple):
    """The rows and columns of the result whose sums stay in registers."""

    rows: int
    columns: int
    lanes: int  # in one vector of sums
    itemsize: int  # of one sum
    group: int  # how many terms one instruction adds to a sum

    @staticmethod
    def of(op: ten.ProductOp, sizes: ten.Sizes, target: Target) -> RegisterTile:
        """As wide as the registers allow, and of the height that wastes the fewest rows in the last tile."""
        most_rows, most_columns = (max(size.bounds[1], 1) for size in sizes.shape(op.result)[-2:])
        itemsize = max(op.dtype.itemsize, 4)
        lanes = target.vector_bytes // itemsize
        vectors = min(target.vector_registers // _REGISTERS_PER_VECTOR, _round_up_div(most_columns, lanes))
        group = itemsize // types.dtype_of(op.lhs).itemsize if isinstance(op, ten.IntegerDotOp) else 1
        is_short_of_registers = group == 4 and target.vector_registers == 16 and not target.has_vnni
        heights = (PAIRED_BYTES_ROWS,) if is_short_of_registers else TILE_ROWS
        rows = min(heights, key=lambda height: _round_up_div(most_rows, height) * (height + _TILE_OVERHEAD))
        return RegisterTile(min(rows, most_rows), vectors * lanes, lanes, itemsize, group)

    @property
    def starts(self) -> range:
        """The first column of each vector."""
        return range(0, self.columns, self.lanes)


class Step(NamedTuple):
    """Some consecutive terms of the inner axis, as `runs` runs of `terms` terms each."""

    first: Expr  # the position of its first term
    runs: Expr
    terms: Expr
    most: int  # a static bound on runs * terms
    first_run: Expr  # the number of its first run
    skipped: Expr  # how many terms of that run come before `first`, plus the axis's `start`


class Steps:
    """The steps along the inner axis.

    A run is a stretch of terms that are neighbours in the left side's memory, such as one row of a convolution's patch.
    A step is several whole runs, or a piece of one. An axis without such structure is a single run.
    """

    def __init__(
        self, start: Expr, depth: Expr, run: int | None = None, unit: int = 1, most: int = MAX_STEP_TERMS
    ) -> None:
        """The axis has `depth` terms from `start`. A step has up to about `most`, and a piece a multiple of `unit`."""
        self.start = start
        self.run = depth if run is None else algebra.expr(run)
        self.runs = ONE if run is None else depth // run
        self.piece = _even_piece(self.run, most, unit) if run is None or run > most else run
        self.runs_per_step = _even_piece(self.runs, max(most // (run or most), 1))
        self.pieces_per_run = algebra.maximum(ceildiv(self.run, self.piece), 1)  # an empty axis takes one, for zeros
        self.count = ceildiv(self.runs, self.runs_per_step) * self.pieces_per_run

    def at(self, number: Expr) -> Step:
        """The step of this number."""
        if self.runs == 1:
            first_run = ZERO
            skipped = number * self.piece
        else:
            first_run = number // self.pieces_per_run * self.runs_per_step
            skipped = number % self.pieces_per_run * self.piece
        return Step(
            first=self.start + first_run * self.run + skipped,
            runs=minimum(self.runs_per_step, self.runs - first_run),
            terms=minimum(self.piece, self.run - skipped),
            most=self.runs_per_step * self.piece,
            first_run=first_run,
            skipped=self.start + skipped,
        )


class Blocks(NamedTuple):
    """The grid of blocks that covers each matrix of the result. A block is one task."""

    columns: int  # a static bound on `width`
    width: Expr  # the columns of each block but the last
    row_blocks: Expr  # how many blocks lie one below the other
    most_tiles: int  # a static bound on the height of a block, in tiles
    row_tiles: Expr  # the height of the whole result, in tiles

    @staticmethod
    def of(batch: Sequence[Expr], m: Expr, n: Expr, tile: RegisterTile, *, packs: bool, has_weights: bool) -> Blocks:
        """The blocks of an m x n result: as large as the caches allow, unless that makes too few to share evenly.

        With `packs`, each block first copies its columns of the right side into panels. With `has_weights`, the right
        side is a layer's constant weights.
        """
        row_tiles = ceildiv(m, tile.rows)
        most_tiles = PACKING_TILES if packs else BLOCK_TILES
        columns = _even_piece(n, max(BLOCK_BYTES // tile.itemsize, tile.columns), tile.columns)
        largest = Blocks(columns, algebra.expr(columns), ceildiv(row_tiles, most_tiles), most_tiles, row_tiles)
        matrices = algebra.product(batch)
        if row_tiles.value is not None:
            return largest._halved_for_threads(matrices.value or 1, n, tile, packs=packs)
        return largest._narrowed_at_run_time(matrices, n, tile) if has_weights else largest

    def _halved_for_threads(self, matrices: int, n: Expr, tile: RegisterTile, *, packs: bool) -> Blocks:
        """Halve the blocks of a static height, across or down, until there are enough tasks or they would be too small.

        Blocks that lie one below the other each pack the same panels, so those that pack are narrowed first.
        """
        row_tiles = self.row_tiles.value or 0
        row_blocks = self.row_blocks.value or 0
        columns = self.columns
        may_be_narrow = packs and row_tiles >= _TALL_TILES
        narrowest = max(tile.columns, NARROW_BYTES // tile.itemsize) if may_be_narrow else 2 * tile.columns
        while (tasks := matrices * row_blocks * (ceildiv(n, columns).value or 1)) < ENOUGH_TASKS:
            height = row_tiles * tile.rows // row_blocks
            prefers_narrowing = columns >= height or (packs and bool(n.value))
            can_halve_height = height >= 2 * _fewest_tiles(tasks, packs=packs) * tile.rows
            if columns > narrowest and prefers_narrowing:
                columns = _even_piece(n, columns // 2, tile.columns)
            elif can_halve_height:
                row_blocks *= 2
            else:
                break
        leaves_a_thread_idle = tasks % 2 == 1 and tasks < _FEW_TASKS
        can_split_rows = row_tiles >= _MIN_TILES_TO_ADD_BLOCK * row_blocks
        if leaves_a_thread_idle and can_split_rows:
            row_blocks += 1
        most_tiles = _round_up_div(row_tiles, row_blocks)
        return Blocks(columns, algebra.expr(columns), algebra.expr(row_blocks), most_tiles, self.row_tiles)

    def _narrowed_at_run_time(self, matrices: Expr, n: Expr, tile: RegisterTile) -> Blocks:
        """Make the blocks two tiles wide in each call that has too few rows to give enough tasks."""
        tasks = matrices * self.row_blocks * ceildiv(n, self.columns)
        has_few_tasks = algebra.less(tasks, ENOUGH_TASKS)  # 1 or 0
        narrow = min(2 * tile.columns, self.columns)
        panels = (self.columns - has_few_tasks * (self.columns - narrow)) // tile.columns
        return self._replace(width=panels * tile.columns)

    def tiles(self, number: Expr) -> tuple[Expr, Expr]:
        """The first row of tiles in the block that is this far down, and how many such rows it has."""
        if self.row_blocks.value is None:
            each = minimum(ceildiv(self.row_tiles, algebra.maximum(self.row_blocks, 1)), self.most_tiles)
            return number * each, minimum(self.row_tiles - number * each, each)
        first = self.row_tiles * number // self.row_blocks
        stop = self.row_tiles * (number + 1) // self.row_blocks
        return first, minimum(stop - first, self.most_tiles)


def _fewest_tiles(tasks: int, *, packs: bool) -> int:
    """The least height of a block, in tiles. One that packs gets low only if threads would otherwise be idle."""
    if not packs:
        return 2
    return 4 if 2 * tasks < ENOUGH_TASKS else BLOCK_TILES
