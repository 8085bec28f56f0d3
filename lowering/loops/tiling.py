"""Read transposed operands through a tile, so that both they and the result are walked along their rows.

for i: for j: y[i, j] = x[j, i] + ...    =>    for each tile: tile = transpose(x's block)
                                                              for i: for j: y[i, j] = tile[i, j] + ...
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.algebra import Expr, Var, ceildiv, minimum
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import expected_trip_count
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.loops.nests import inline_body, sole_inner_loop, stored_buffers

_MIN_SIDE = 16  # the least trip count, and the least stride, at which a tile pays
_MAX_TILES = 3  # transposed operands in one nest


class TileExtent(NamedTuple):
    """How much of a tile lies inside the result."""

    rows: Expr
    columns: Expr


class TileNest(RewritePattern):
    """The rewrite of a nest with transposed loads. A subclass says how large a tile is, and how to fill and walk it."""

    ROWS: ClassVar[int]
    COLUMNS: ClassVar[int]
    PITCH: ClassVar[int]  # from one row of the tile to the next

    def fill(
        self, k: KernelBuilder, tile: Buffer, source: Buffer, offset: Callable[[Expr, Expr], Expr], part: TileExtent
    ) -> None:
        raise NotImplementedError

    def walk(
        self, k: KernelBuilder, part: TileExtent, start_row: Callable[[Expr], None], visit: Callable[[Expr, Expr], None]
    ) -> None:
        raise NotImplementedError

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        k = KernelBuilder.before(op)
        nest = list[ctl.CountedOp]([op])
        while (inner := sole_inner_loop(nest[-1])) is not None:
            nest.append(inner)
        symbols = k.symbols
        innermost = nest[-1]
        ranges = [symbols.read(level)[0] for level in nest]
        counters = [symbols.variable(level.counter) for level in nest]

        def is_from_inside(e: Expr) -> bool:
            return any(op.is_ancestor(var.payload.owner) for var in e.vars)

        if any(start != 0 or is_from_inside(stop) for start, stop in ranges):
            return
        i = counters[0]
        j = counters[-1]
        offsets = {load: symbols.read(load)[0][0] for load in innermost.body.block.ops if isinstance(load, loop.LoadOp)}
        loads = [load for load, offset in offsets.items() if self.is_transposed(op, offset, i, j, counters)]
        loads = [load for load in loads if load.buffer not in stored_buffers(op)]
        shorter_side = min(expected_trip_count(level, symbols) for level in (op, innermost))
        if not 0 < len(loads) <= _MAX_TILES or shorter_side < _MIN_SIDE:
            return

        checked = (symbols.read(check)[0][0] for check in walk(op) if isinstance(check, ctl.CheckOp))
        if any(not value.vars.isdisjoint(counters) or not is_from_inside(value) for value in checked):
            return  # a tile would be filled before its positions are checked

        (height, *between, width) = (stop for _, stop in ranges)
        with k.grid((*between, ceildiv(height, self.ROWS), ceildiv(width, self.COLUMNS))) as (*middle, down, across):
            top, left = down * self.ROWS, across * self.COLUMNS
            part = TileExtent(minimum(self.ROWS, height - top), minimum(self.COLUMNS, width - left))
            tiles = [k.scratch(self.ROWS * self.PITCH, loop.stored_dtype(load.buffer)) for load in loads]
            for load, tile in zip(loads, tiles, strict=True):

                def offset(row: Expr, column: Expr, original: Expr = offsets[load]) -> Expr:
                    index = dict(zip(counters, (top + row, *middle, left + column), strict=True))
                    return original.substitute(index.get)

                self.fill(k, tile, Buffer(k, load.buffer), offset, part)

            def start_row(row: Expr) -> None:
                for level, inner, position in zip(nest, nest[1:], (top + row, *middle), strict=False):
                    inline_body(k, level, position, until=inner)

            def visit(row: Expr, column: Expr) -> None:
                for load, tile in zip(loads, tiles, strict=True):
                    rewriter.replace(load, [], [tile[row * self.PITCH + column].ssa])
                inline_body(k, innermost, left + column)

            self.walk(k, part, start_row, visit)
        rewriter.erase(op)

    @staticmethod
    def is_transposed(op: loop.ParallelOp, offset: Expr, i: Var, j: Var, counters: list[Var]) -> bool:
        across = offset.stride(j)
        known_before = all(var in counters or not op.is_ancestor(var.payload.owner) for var in offset.vars)
        has_long_stride = across is not None and max(map(abs, across.bounds)) >= _MIN_SIDE
        return known_before and offset.stride(i) == 1 and has_long_stride
