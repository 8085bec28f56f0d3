"""Matrix products, blocked for the caches and the registers.

Each task takes one block of the result. For each block of the inner axis it packs its part of both operands, reading
through whatever was fused into them, so that transposes cost nothing more. The register tile is a parallel loop over
columns around one reduction with an accumulator for each row; the vectoriser turns that into the usual FMA kernel.
"""

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, ceildiv, minimum
from mlc.base.target import Target
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import Combiner
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements, widened

DEPTH_BLOCK = 256  # with a panel's width, it fits the first-level cache
ROW_BLOCK = 96
COLUMN_BLOCK = 256  # with DEPTH_BLOCK, it fits the second
MAX_TILE_ROWS = 6


def matmul(elements: Elements, op: ten.ProductOp, out: Buffer, target: Target) -> None:
    shape, depth = elements.sizes.shape(op.result), elements.sizes.shape(op.lhs)[-1]
    if 0 in shape:
        return
    product = _Product(elements, op, out, target)
    (m, n), k = shape[-2:], elements.k
    with k.grid((*shape[:-2], ceildiv(m, product.row_block), ceildiv(n, product.column_block))) as (*outer, i, j):
        start, stop = ZERO, depth
        if isinstance(op, ten.PartialDotOp):
            start = outer[0] * op.block.data
            stop = minimum(start + op.block.data, depth)
        product.block(tuple(outer), i * product.row_block, j * product.column_block, start, stop - start)


def _even_block(size: Expr, limit: int, unit: int) -> int:
    """A multiple of `unit`, near the limit, that cuts the size into nearly equal parts."""
    if size.value is None:
        return max(limit // unit, 1) * unit
    parts = max(-(-size.value // limit), 1)
    return max(-(-size.value // (parts * unit)), 1) * unit


class _Product:
    def __init__(self, elements: Elements, op: ten.ProductOp, out: Buffer, target: Target) -> None:
        self.elements, self.k, self.op, self.out = elements, elements.k, op, out
        self.shape = elements.sizes.shape(op.result)
        self.dtype = widened(op.dtype)
        m, n = self.shape[-2:]
        lanes = target.vector_bytes // max(self.dtype.itemsize, 4)
        self.tile_columns = lanes if n.bounds[1] <= lanes else 2 * lanes
        self.tile_rows = _even_block(m, MAX_TILE_ROWS, 1)
        self.row_block = _even_block(m, ROW_BLOCK, self.tile_rows)
        self.column_block = _even_block(n, COLUMN_BLOCK * 4 // max(self.dtype.itemsize, 4), self.tile_columns)
        self.depth_block = _even_block(elements.sizes.shape(op.lhs)[-1], DEPTH_BLOCK, 1)
        if isinstance(op, ten.PartialDotOp):
            self.depth_block = min(op.block.data, DEPTH_BLOCK)

    def block(self, outer: Index, top: Expr, left: Expr, start: Expr, depth: Expr) -> None:
        """One block of the result, from `depth` terms that begin at `start`."""
        k, (m, n) = self.k, self.shape[-2:]
        rows, columns = minimum(self.row_block, m - top), minimum(self.column_block, n - left)
        batch = outer[isinstance(self.op, ten.PartialDotOp) :]
        right = k.scratch(self.depth_block * self.column_block, self.dtype)
        strip = k.scratch(self.tile_rows * self.depth_block, self.dtype)
        sums = k.scratch(self.row_block * self.column_block, self.dtype)
        # At least one step, so that an empty inner axis gives zeros.
        with k.range(0, algebra.maximum(ceildiv(depth, self.depth_block), 1)) as step:
            first, terms = start + step * self.depth_block, minimum(self.depth_block, depth - step * self.depth_block)
            self.pack_right(right, batch, first, terms, left, columns)
            with k.range(0, ceildiv(rows, self.tile_rows)) as tile:
                row = tile * self.tile_rows
                with k.range(0, self.tile_rows) as r, k.parallel(0, terms) as t:
                    source = (*batch, minimum(top + row + r, m - 1), first + t)  # past the edge, repeat the last row
                    strip[r * self.depth_block + t] = self.elements.at(self.op.lhs, source).astype(self.dtype)
                with k.range(0, ceildiv(columns, self.tile_columns)) as panel:
                    self.multiply(strip, right, sums, row, panel, terms, step)
        with k.range(0, rows) as r, k.parallel(0, columns) as c:
            offset = algebra.linearize((*outer, top + r, left + c), self.shape)
            self.out[offset] = sums[r * self.column_block + c].astype(self.op.dtype)

    def pack_right(self, packed: Buffer, batch: Index, first: Expr, terms: Expr, left: Expr, columns: Expr) -> None:
        """As panels of a tile's width, each [term, column], the last filled up with zeros."""
        k, width = self.k, self.tile_columns

        def pack(t: Expr, panel: Expr, count: Expr | int) -> None:
            with k.parallel(0, count) as c:
                element = self.elements.at(self.op.rhs, (*batch, first + t, left + panel * width + c))
                packed[(panel * self.depth_block + t) * width + c] = element.astype(self.dtype)

        whole, rest = columns // width, columns % width
        if whole != 0:
            with k.range(0, terms) as t, k.range(0, whole) as panel:
                pack(t, panel, width)
        if rest != 0:
            with k.range(0, terms * algebra.less(0, rest)) as t:
                with k.parallel(0, width) as c:
                    packed[(whole * self.depth_block + t) * width + c] = 0
                pack(t, whole, rest)

    def multiply(
        self, strip: Buffer, right: Buffer, sums: Buffer, row: Expr, panel: Expr, terms: Expr, step: Expr
    ) -> None:
        k, width = self.k, self.tile_columns
        with k.parallel(0, width) as c:

            def products(t: Expr) -> list[Val]:
                b = right[(panel * self.depth_block + t) * width + c]
                return [strip[r * self.depth_block + t] * b for r in range(self.tile_rows)]

            for r, total in enumerate(k.reduce(Combiner.ADD, 0, terms, products)):
                offset = (row + r) * self.column_block + panel * width + c
                sums[offset] = total if step == 0 else Val.of_index(k, step).eq(0).select(total, sums[offset] + total)
