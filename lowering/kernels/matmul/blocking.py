"""How a product is cut up: into tiles for the registers, steps along its inner axis, and blocks for the threads.

Only the steps decide the order of the additions, and they follow from the operands alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, minimum
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.dialects import types

DEPTH_BLOCK = 256  # terms that are added in one register
BLOCK_BYTES = 512  # of one row of a block: with DEPTH_BLOCK, the right side's part fits the second-level cache
NARROW_BYTES = 128  # the same, at least, for a block that packs
BLOCK_TILES = 24  # one below the other
PACKING_TILES = 48  # the same, for a block that has to pay for packing
ENOUGH_TASKS = 16
TILE_ROWS = (6, 5, 4)  # each row takes an address register, and eight sums hide the latency of an FMA
PAIRED_BYTES_ROWS = 4  # where bytes are multiplied in two steps, which need more registers and bound the speed alone


def _even_block(size: Expr, limit: int, unit: int = 1) -> int:
    """A multiple of `unit`, near the limit, that cuts the size into nearly equal parts."""
    if size.value is None:
        return max(min(limit // unit, -(-size.bounds[1] // unit)), 1) * unit
    parts = max(-(-size.value // limit), 1)
    return max(-(-size.value // (parts * unit)), 1) * unit


class Tile(NamedTuple):
    """The sums that stay in registers."""

    rows: int
    columns: int
    lanes: int
    itemsize: int
    group: int  # the terms that one instruction adds to a sum

    @staticmethod
    def of(op: ten.ProductOp, sizes: ten.Sizes, target: Target) -> Tile:
        m, n = sizes.shape(op.result)[-2:]
        itemsize = max(op.dtype.itemsize, 4)
        lanes = target.vector_bytes // itemsize
        vectors = min(target.vector_registers // 8, max(-(-n.bounds[1] // lanes), 1))
        group = itemsize // types.dtype_of(op.lhs).itemsize if isinstance(op, ten.IntegerDotOp) else 1
        is_short_of_registers = group == 4 and target.vector_registers == 16 and not target.has_vnni
        most, choices = max(m.bounds[1], 1), (PAIRED_BYTES_ROWS,) if is_short_of_registers else TILE_ROWS
        rows = min(choices, key=lambda rows: -(-most // rows) * (rows + 0.2))  # a tile costs a little beyond its rows
        return Tile(min(rows, most), vectors * lanes, lanes, itemsize, group)

    @property
    def starts(self) -> range:
        """The first column of each vector."""
        return range(0, self.columns, self.lanes)


class Step(NamedTuple):
    """Some consecutive terms, as runs of equal length."""

    first: Expr
    runs: Expr
    terms: Expr  # in each run
    most: int  # in all the runs
    first_run: Expr  # of the whole inner axis
    skipped: Expr  # terms of that run before `first`


class Steps:
    """A step is several whole runs, or a part of one. Where the terms have no runs, they are all one."""

    def __init__(
        self, start: Expr, depth: Expr, run: int | None = None, unit: int = 1, most: int = DEPTH_BLOCK
    ) -> None:
        """A part of a run is a multiple of `unit`, and a step has about `most` terms at most."""
        self.start = start
        self.run, self.runs = (depth, ONE) if run is None else (algebra.expr(run), depth // run)
        self.piece = _even_block(self.run, most, unit) if run is None or run > most else run
        self.group = _even_block(self.runs, max(most // (run or most), 1))
        self.parts = algebra.maximum(ceildiv(self.run, self.piece), 1)  # an empty axis takes a step, to give zeros
        self.count = ceildiv(self.runs, self.group) * self.parts

    def at(self, number: Expr) -> Step:
        group, part = (ZERO, number) if self.runs == 1 else (number // self.parts, number % self.parts)
        first_run, skipped = group * self.group, part * self.piece
        runs, terms = minimum(self.group, self.runs - first_run), minimum(self.piece, self.run - skipped)
        first = self.start + first_run * self.run + skipped
        return Step(first, runs, terms, self.group * self.piece, first_run, self.start + skipped)


class Blocks(NamedTuple):
    """The parts of the result that are a task each."""

    columns: int  # at most
    width: Expr  # the columns of each block but the last, which may depend on the number of rows
    down: Expr  # how many lie one below the other
    most_tiles: int  # in one block
    all_tiles: Expr

    @staticmethod
    def of(batch: Sequence[Expr], m: Expr, n: Expr, tile: Tile, *, packs: bool, has_weights: bool) -> Blocks:
        """As large as the caches allow, unless there would be too few to share evenly.

        Blocks that lie one below the other each pack the same panels, so those that pack are cut that way last.
        """
        tiles, most = ceildiv(m, tile.rows), PACKING_TILES if packs else BLOCK_TILES
        columns = _even_block(n, max(BLOCK_BYTES // tile.itemsize, tile.columns), tile.columns)
        if tiles.value is None:
            return Blocks._of_any_height(batch, n, tile, columns, tiles, most, has_weights=has_weights)
        down, matrices = -(-tiles.value // most), algebra.product(batch).value or 1
        narrowest = max(tile.columns, NARROW_BYTES // tile.itemsize) if packs and tiles.value >= 8 else 2 * tile.columns
        while (tasks := matrices * down * (ceildiv(n, columns).value or 1)) < ENOUGH_TASKS:
            height = tiles.value * tile.rows // down
            fewest_tiles = 2 if not packs else 4 if 2 * tasks < ENOUGH_TASKS else BLOCK_TILES
            if columns > narrowest and (columns >= height or (packs and n.value)):
                columns = _even_block(n, columns // 2, tile.columns)
            elif height >= 2 * fewest_tiles * tile.rows:
                down *= 2
            else:
                break
        leaves_a_thread_idle = tasks % 2 == 1 and tasks < 4 * ENOUGH_TASKS
        if leaves_a_thread_idle and tiles.value >= 4 * down:
            down += 1
        return Blocks(columns, algebra.expr(columns), algebra.expr(down), -(-tiles.value // down), tiles)

    @staticmethod
    def _of_any_height(
        batch: Sequence[Expr], n: Expr, tile: Tile, columns: int, tiles: Expr, most: int, *, has_weights: bool
    ) -> Blocks:
        """A layer's blocks are narrow in a call that has too few rows to make enough wide ones."""
        down, narrow = ceildiv(tiles, most), min(2 * tile.columns, columns)
        if not has_weights:
            return Blocks(columns, algebra.expr(columns), down, most, tiles)
        is_few = algebra.less(algebra.product(batch) * down * ceildiv(n, columns), ENOUGH_TASKS)
        panels = (columns - is_few * (columns - narrow)) // tile.columns
        return Blocks(columns, panels * tile.columns, down, most, tiles)

    def tiles(self, number: Expr) -> tuple[Expr, Expr]:
        """The first tile of the block that is this far down, and how many it has."""
        if self.down.value is None:
            each = minimum(ceildiv(self.all_tiles, algebra.maximum(self.down, 1)), self.most_tiles)
            return number * each, minimum(self.all_tiles - number * each, each)
        first, stop = (self.all_tiles * i // self.down for i in (number, number + 1))
        return first, minimum(stop - first, self.most_tiles)
