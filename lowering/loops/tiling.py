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
from mlc.lowering.analysis.cost import expected_trips
from mlc.lowering.dsl import Buffer, Kernel
from mlc.lowering.loops.nests import inline_body, sole_inner_loop, stored_buffers

_MIN_TRIPS = 16
_MAX_TILES = 3


class Tile(NamedTuple):
    """How much of a tile lies inside the result."""

    rows: Expr
    columns: Expr


class TileNest(RewritePattern):
    """Each target says how large a tile is, how to fill it, and how to go through it."""

    ROWS: ClassVar[int]
    COLUMNS: ClassVar[int]
    PITCH: ClassVar[int]  # from one row of the tile to the next

    def fill(self, k: Kernel, tile: Buffer, source: Buffer, offset: Callable[[Expr, Expr], Expr], part: Tile) -> None:
        raise NotImplementedError

    def walk(
        self, k: Kernel, part: Tile, start_row: Callable[[Expr], None], visit: Callable[[Expr, Expr], None]
    ) -> None:
        raise NotImplementedError

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        k, nest = Kernel.before(op), list[ctl.CountedOp]([op])
        while (inner := sole_inner_loop(nest[-1])) is not None:
            nest.append(inner)
        symbols, innermost = k.symbols, nest[-1]
        ranges = [symbols.read(level)[0] for level in nest]
        counters = [symbols.variable(level.counter) for level in nest]

        def is_from_inside(e: Expr) -> bool:
            return any(op.is_ancestor(var.payload.owner) for var in e.vars)

        if any(start != 0 or is_from_inside(stop) for start, stop in ranges):
            return
        i, j = counters[0], counters[-1]
        offsets = {load: symbols.read(load)[0][0] for load in innermost.body.block.ops if isinstance(load, loop.LoadOp)}
        loads = [load for load, offset in offsets.items() if self.is_transposed(op, offset, i, j, counters)]
        loads = [load for load in loads if load.buffer not in stored_buffers(op)]
        if (
            not 0 < len(loads) <= _MAX_TILES
            or min(expected_trips(level, symbols) for level in (op, innermost)) < _MIN_TRIPS
        ):
            return

        checked = (symbols.read(check)[0][0] for check in walk(op) if isinstance(check, ctl.CheckOp))
        if any(not value.vars.isdisjoint(counters) or not is_from_inside(value) for value in checked):
            return  # a tile would be filled before its positions are checked

        (height, *between, width) = (stop for _, stop in ranges)
        with k.grid((*between, ceildiv(height, self.ROWS), ceildiv(width, self.COLUMNS))) as (*middle, down, across):
            top, left = down * self.ROWS, across * self.COLUMNS
            part = Tile(minimum(self.ROWS, height - top), minimum(self.COLUMNS, width - left))
            tiles = [k.scratch(self.ROWS * self.PITCH, loop.stored_dtype(load.buffer)) for load in loads]
            for load, tile in zip(loads, tiles, strict=True):

                def offset(row: Expr, column: Expr, original: Expr = offsets[load]) -> Expr:
                    return original.substitute(
                        dict(zip(counters, (top + row, *middle, left + column), strict=True)).get
                    )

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
        return (
            known_before and offset.stride(i) == 1 and across is not None and max(map(abs, across.bounds)) >= _MIN_TRIPS
        )
