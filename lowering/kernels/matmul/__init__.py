"""Matrix products, blocked for the caches and the registers. A convolution is one whose left side is a view of patches.

    for each block of the result, in parallel:
        for each step along the inner axis:
            pack that part of the right side into panels, unless it lies in panels already
            for each tile of rows:
                for each panel: sums += tile @ panel, in registers
                after the last step: finish the tile's rows

Finishing computes whatever elementwise ops were fused after the product, while the sums are in the first-level cache.
"""

from collections.abc import Callable

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, ceildiv, minimum
from mlc.base.dtypes import is_float, widened
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Val
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.matmul.blocking import Blocks, Step, Steps, Tile
from mlc.lowering.kernels.matmul.factors import Fetch, Left, Panels, Right, Rows


def matmul(elements: Elements, op: ten.ProductOp, finish: Callable[[Index, Val], None], target: Target) -> None:
    """Calls `finish` for each element of the result."""
    if 0 not in elements.sizes.shape(op.result):
        _Product(elements, op, finish, target).run()


class _Product:
    def __init__(
        self, elements: Elements, op: ten.ProductOp, finish: Callable[[Index, Val], None], target: Target
    ) -> None:
        self.k, self.op, self.finish, self.dtype = elements.k, op, finish, widened(op.dtype)
        *self.outer, self.m, self.n = elements.sizes.shape(op.result)
        self.depth = elements.sizes.shape(op.lhs)[-1]
        self.tile = Tile.of(self.m, self.n, self.dtype, target)
        self.left, self.right = Left(elements, op, self.tile), Right(elements, op, self.tile)
        self.blocks = Blocks.of(self.outer, self.m, self.n, self.tile, packs=self.right.place is None)

    def run(self) -> None:
        """Neighbouring tasks share their part of the larger side, so that each thread reads only its own part of it."""
        k, blocks = self.k, self.blocks
        down, across = blocks.down, ceildiv(self.n, blocks.columns)
        is_wide = algebra.proves_le(self.m + 1, self.n)
        grid = (*self.outer, *((across, down) if is_wide else (down, across)))
        with k.parallel(0, algebra.product(grid)) as task:
            *outer, i, j = map(k.let, algebra.delinearize(task, grid))
            self.block(tuple(outer), *((j, i) if is_wide else (i, j)))

    def steps(self, outer: Index) -> Steps:
        if isinstance(self.op, ten.PartialDotOp):
            start = outer[0] * self.op.block.data
            return Steps(start, minimum(self.op.block.data, self.depth - start))
        return Steps(ZERO, self.depth, self.left.run)

    def block(self, outer: Index, down: Expr, across: Expr) -> None:
        k, tile, blocks, steps = self.k, self.tile, self.blocks, self.steps(outer)
        batch, left = outer[isinstance(self.op, ten.PartialDotOp) :], across * blocks.columns
        first_tile, tiles = map(k.let, blocks.tiles(down))
        columns = minimum(blocks.columns, self.n - left)
        kept_tiles = 1 if steps.count == 1 else blocks.most_tiles
        sums = k.scratch(kept_tiles * tile.rows * blocks.columns, self.dtype)
        with k.range(0, steps.count) as number:
            step = steps.at(number)
            panels = self.right.panels(batch, step, left, columns, blocks.columns)
            is_last = algebra.less(steps.count - 2, number)  # then the next task begins, most likely to the right
            next_term = k.let((step.first + step.runs * step.terms) * (1 - is_last))
            next_panel = k.let((left + is_last * blocks.columns) // tile.columns)
            with k.range(0, tiles) as i:
                top, start = (first_tile + i) * tile.rows, i * tile.rows * blocks.columns * int(kept_tiles > 1)
                rows = self.left.rows(batch, step, top)
                with k.range(0, ceildiv(columns, tile.columns)) as panel:
                    fetch = self.right.prefetch(batch, next_term, step.most, next_panel + panel, i, blocks.most_tiles)
                    for (r, c), total in self.multiply(rows, panels, panel, step, fetch).items():
                        offset = start + r * blocks.columns + panel * tile.columns + c
                        if steps.count != 1:
                            total = Val.of_index(k, number).eq(0).select(total, sums.load(offset, tile.lanes) + total)
                        sums[offset] = total
                height = minimum(tile.rows, self.m - top)
                with k.provided(is_last), k.range(0, height) as r, k.parallel(0, columns) as c:
                    total = sums[start + r * blocks.columns + c]
                    self.finish((*outer, top + r, left + c), total.astype(self.op.dtype))

    def multiply(self, rows: Rows, panels: Panels, panel: Expr, step: Step, fetch: Fetch) -> dict[tuple[int, int], Val]:
        """One step's sums for a tile, by the row and the first column of each vector."""
        k, tile = self.k, self.tile
        zero, starts = k.const(0, self.dtype).spread(tile.lanes), range(0, tile.columns, tile.lanes)
        totals = {(r, c): k.var(zero) for r in range(tile.rows) for c in starts}
        with k.range(0, step.runs) as run, k.range(0, step.terms) as t:
            fetch(run * step.terms + t)
            vectors = {c: panels(panel, run * step.terms + t, c) for c in starts}
            for r in range(tile.rows):
                a = rows(r, run, t).spread(tile.lanes)
                for c, b in vectors.items():
                    total = totals[r, c]
                    total.value = a.fma(b, total.value) if is_float(self.dtype) else a * b + total.value
        return {place: total.value for place, total in totals.items()}
