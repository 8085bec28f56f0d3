"""Matrix products, blocked for the caches and the registers. A convolution is one whose left side is a view of patches.

    for each block of the result, in parallel:
        for each step along the inner axis:
            pack that part of the right side into panels, unless it lies in panels already
            for each tile of rows:
                for each panel: sums += tile @ panel, in registers
                after the last step: finish the tile's rows

Finishing computes whatever elementwise ops were fused after the product, while the sums are in the first-level cache.
A product of one row has no use for tiles, and takes the way of `single_row` to its sums.
"""

from collections.abc import Callable

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, minimum
from mlc.base.dtypes import widened
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.matmul import single_row
from mlc.lowering.kernels.matmul.arithmetic import multiply_add
from mlc.lowering.kernels.matmul.blocking import MAX_STEP_TERMS, Blocks, RegisterTile, Step, Steps
from mlc.lowering.kernels.matmul.factors import Fetch, Left, Panels, Right, Rows


def matmul(elements: Elements, op: ten.ProductOp, finish: Callable[[Index, Val], None], target: Target) -> None:
    """Build the loops of a product. `finish` builds what is done with each element of the result."""
    if 0 not in elements.sizes.shape(op.result):
        _Product(elements, op, finish, target).run()


class _Product:
    def __init__(
        self, elements: Elements, op: ten.ProductOp, finish: Callable[[Index, Val], None], target: Target
    ) -> None:
        self.k = elements.k
        self.op = op
        self.finish = finish
        self.dtype = widened(op.dtype)
        *self.outer, self.m, self.n = elements.sizes.shape(op.result)
        self.depth = elements.sizes.shape(op.lhs)[-1]
        self.tile = RegisterTile.of(op, elements.sizes, target)
        self.left = Left(elements, op, self.tile)
        self.right = Right(elements, op, self.tile, self.left.run)
        packs = self.right.layout is None
        has_weights = self.right.is_in_panels and self.n.value is not None
        self.blocks = Blocks.of(self.outer, self.m, self.n, self.tile, packs=packs, has_weights=has_weights)
        self.is_single = algebra.less(self.m, 2) if single_row.suits(op, self.left, self.right) else ZERO

    def run(self) -> None:
        """Build the parallel loop over the blocks.

        Neighbouring tasks share their part of the larger side, so that each thread reads only its own part of it.
        """
        k, blocks = self.k, self.blocks
        width = k.let(blocks.width // self.tile.columns) * self.tile.columns
        down = blocks.row_blocks
        across = ceildiv(self.n, width)
        is_wide = algebra.proves_le(self.m + 1, self.n)
        grid = (*self.outer, *((across, down) if is_wide else (down, across)))
        with k.parallel(0, algebra.product(grid)) as task:
            *outer, i, j = map(k.let, algebra.delinearize(task, grid))
            row, column = (j, i) if is_wide else (i, j)
            left = k.let(column * width // self.tile.columns) * self.tile.columns
            self.block(tuple(outer), row, left, minimum(width, self.n - left))

    def steps(self, outer: Index) -> Steps:
        unit = self.right.unit
        if isinstance(self.op, ten.PartialDotOp):
            start = outer[0] * self.op.block.data
            return Steps(start, minimum(self.op.block.data, self.depth - start), unit=unit)
        return Steps(ZERO, self.depth, self.left.run, unit, MAX_STEP_TERMS * self.tile.group)

    def block(self, outer: Index, down: Expr, left: Expr, columns: Expr) -> None:
        """Build one block: the one in row `down` of the grid, which has `columns` columns from `left` on."""
        k = self.k
        tile = self.tile
        blocks = self.blocks
        steps = self.steps(outer)
        batch = outer[1:] if isinstance(self.op, ten.PartialDotOp) else outer
        is_single = self.is_single
        first_tile, tiles = map(k.let, blocks.tiles(down))
        kept_tiles = 1 if steps.count == 1 else blocks.most_tiles
        sums = k.scratch(kept_tiles * tile.rows * blocks.columns, self.dtype)
        if is_single != 0:
            with k.provided(is_single):
                single_row.multiply(self.op, self.left, self.right, batch, left, columns, sums)
        if is_single == 1:
            self.finish_rows(outer, ZERO, left, columns, sums, ZERO)
            return
        with k.range(is_single * (steps.count - 1), steps.count) as number:  # a single row is only finished here
            step = steps.at(number)
            tiled = columns if is_single == 0 else k.let(columns * (1 - is_single))
            panels = self.right.panels(batch, step, left, tiled, blocks.columns)
            is_last = algebra.less(steps.count - 2, number)  # then the next task begins, most likely to the right
            next_term = k.let((step.first + step.runs * step.terms) * (1 - is_last))
            next_panel = k.let(left // tile.columns + is_last * ceildiv(columns, tile.columns))
            with k.range(0, tiles) as i:
                top = (first_tile + i) * tile.rows
                start = i * tile.rows * blocks.columns if kept_tiles > 1 else ZERO  # of this tile in `sums`
                rows, read = self.left.rows(batch, step, top, ONE - is_single)
                with k.range(0, ceildiv(tiled, tile.columns)) as panel:
                    fetch = self.right.prefetch(batch, next_term, step.most, next_panel + panel, i, tiles)
                    for (r, c), total in self.multiply(rows, panels, panel, read, fetch).items():
                        offset = start + r * blocks.columns + panel * tile.columns + c
                        if steps.count != 1:
                            total = Val.of_index(k, number).eq(0).select(total, sums.load(offset, tile.lanes) + total)
                        sums[offset] = total
                with k.provided(is_last):
                    self.finish_rows(outer, top, left, columns, sums, start)

    def finish_rows(self, outer: Index, top: Expr, left: Expr, columns: Expr, sums: Buffer, start: Expr) -> None:
        with self.k.range(0, minimum(self.tile.rows, self.m - top)) as r, self.k.parallel(0, columns) as c:
            total = sums[start + r * self.blocks.columns + c]
            self.finish((*outer, top + r, left + c), total.astype(self.op.dtype))

    def multiply(self, rows: Rows, panels: Panels, panel: Expr, step: Step, fetch: Fetch) -> dict[tuple[int, int], Val]:
        """One step's sums for a tile, by the row and the first column of each vector."""
        k, tile = self.k, self.tile
        zero = k.const(0, self.dtype).spread(tile.lanes)
        groups = ceildiv(step.terms, tile.group)
        totals = {(r, c): k.var(zero) for r in range(tile.rows) for c in tile.starts}
        with k.range(0, step.runs) as run, k.range(0, groups) as group:
            t = group * tile.group
            fetch(run * step.terms + t)
            vectors = {c: panels(panel, run * step.terms + t, c) for c in tile.starts}
            for r in range(tile.rows):
                a = rows(r, run, t).spread(tile.lanes)
                for c, b in vectors.items():
                    totals[r, c].value = multiply_add(self.op, a, b, totals[r, c].value)
        return {key: total.value for key, total in totals.items()}
