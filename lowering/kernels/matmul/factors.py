"""The two sides of a product, as its register kernel reads them.

Each is read where it lies if that is fast. Otherwise a part of it is first copied into scratch memory, through whatever
was fused into it.
"""

from collections.abc import Callable
from typing import TypeAlias

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, minimum
from mlc.base.dtypes import widened
from mlc.base.target import LINE_BYTES
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.layout import Place, contiguous_run
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.shuffles import transposed
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.matmul.blocking import Step, Tile

Rows: TypeAlias = Callable[[int, Expr, Expr], Val]  # (row of the tile, run, term) -> a scalar
Panels: TypeAlias = Callable[[Expr, Expr, int], Val]  # (panel, term, column of the panel) -> a vector
Fetch: TypeAlias = Callable[[Expr], None]  # (term) -> prefetches what is due at that term

COMPACT_BYTES = 16 * 1024  # a matrix that the first-level cache holds, whatever its layout
NEAR_BYTES = 256 * 1024  # one that may be in the second-level cache already
PREFETCHING_TILES = 3  # in a block, from which on there is time to fetch the next panels while these are used


class _Factor:
    def __init__(self, elements: Elements, value: SSAValue, tile: Tile, op: ten.ProductOp) -> None:
        self.elements, self.k, self.value, self.tile = elements, elements.k, value, tile
        self.shape, self.dtype = elements.sizes.shape(value), widened(op.dtype)
        self.strides = Place.of(value, elements.sizes).strides[-2:]
        self.can_load = self.dtype == op.dtype and isinstance(self.split().source.owner, ten.ViewOp)

    def split(self, axis: int = -1, length: Expr = ONE) -> Place:
        return Place.of(self.value, self.elements.sizes, axis, length)

    def buffer(self, place: Place) -> Buffer:
        view = place.source.owner
        assert isinstance(view, ten.ViewOp)
        return Buffer(self.k, view.buffer, self.dtype)

    def load(self, place: Place, index: Index, lanes: int = 1, further: Expr = ZERO) -> Val:
        return self.buffer(place).load(place.at(index) + further, lanes)

    def element(self, index: Index) -> Val:
        return self.elements.at(self.value, index).astype(self.dtype)


class Left(_Factor):
    """Read an element at a time, so in place wherever its rows consist of runs, as a convolution's patches do."""

    def __init__(self, elements: Elements, op: ten.ProductOp, tile: Tile) -> None:
        super().__init__(elements, op.lhs, tile, op)
        is_plain = self.strides[1] == 1 or isinstance(op, ten.PartialDotOp)
        self.run = None if is_plain else contiguous_run(op.lhs, elements.sizes)
        self.place = None
        if self.can_load and (self.run or self.strides[1] == 1):
            self.place = self.split(-1, self.shape[-1] if self.run is None else algebra.expr(self.run))

    def rows(self, batch: Index, step: Step, top: Expr) -> Rows:
        k, height, place = self.k, self.tile.rows, self.place

        def row(r: Expr | int) -> Expr:
            return minimum(top + r, self.shape[-2] - 1) if self.shape[-2] % height != 0 else top + r

        if place is not None:  # past the edge, the last row is repeated
            rows = [row(r) if self.run is None else k.let(row(r)) for r in range(height)]
            return lambda r, run, t: self.load(
                place, (*batch, rows[r], step.first_run + run, ZERO), further=step.skipped + t
            )
        strip = k.scratch(height * step.most, self.dtype)
        if self.strides[0] == 1 and self.strides[1] != 1 and algebra.proves_le(height, self.shape[-2]):
            first = minimum(top, self.shape[-2] - height)  # transposed. The last tile overlaps the one before it.
            with k.range(0, step.runs * step.terms) as t, k.parallel(0, height) as r:
                strip[t * height + r] = self.element((*batch, first + r, step.first + t))
            return lambda r, run, t: strip[(run * step.terms + t) * height + row(r) - first]
        with k.range(0, height) as r, k.range(0, step.runs) as run, k.parallel(0, step.terms) as t:
            term = run * step.terms + t
            strip[r * step.most + term] = self.element((*batch, k.let(row(r)), step.first + term))
        return lambda r, run, t: strip[r * step.most + run * step.terms + t]


class Right(_Factor):
    """Read as panels, each [term, column] and as wide as a tile."""

    def __init__(self, elements: Elements, op: ten.ProductOp, tile: Tile) -> None:
        super().__init__(elements, op.rhs, tile, op)
        place = self.split(-1, algebra.expr(tile.columns))
        down, _, across = place.strides[-3:]
        is_compact = down == tile.columns or (
            down is not None and (down * self.shape[-2] * tile.itemsize).bounds[1] <= COMPACT_BYTES
        )
        self.place = place if self.can_load and across == 1 and is_compact and place.is_inside else None
        is_far = self.can_load and estimate(place.count) * self.dtype.itemsize > NEAR_BYTES
        self.distant = place if is_far and across == 1 and down is not None else None

    def prefetch(self, batch: Index, first: Expr, terms: int, panel: Expr, tile: Expr, tiles: int) -> Fetch:
        """One tile's share of some terms of a panel.

        It is fetched at once, unless the panel is contiguous and several lines wide. So many requests in a row would
        stall the processor, so they are left to the result, which makes a few at each term.
        """
        k, distant, width, line = self.k, self.distant, self.tile.columns, LINE_BYTES // self.dtype.itemsize
        if distant is None or tiles < PREFETCHING_TILES:
            return lambda _: None
        buffer, lines = self.buffer(distant), -(-width // line)
        if lines == 1 or distant.strides[-3] != width:
            share = -(-terms // (tiles - 1))
            with k.range(0, share) as t:
                for c in range(0, width, line):
                    buffer.prefetch(distant.at((*batch, first + tile * share + t, panel, algebra.expr(c))))
            return lambda _: None
        each = -(-lines // (tiles - 1))
        start = k.let(distant.at((*batch, first, panel, ZERO)) + minimum(tile * each, lines) * terms * line)

        def fetch(term: Expr) -> None:
            for n in range(each):
                buffer.prefetch(start + (term * each + n) * line)

        return fetch

    def panels(self, batch: Index, step: Step, left: Expr, columns: Expr, most: int) -> Panels:
        """Of `columns` columns from `left` on, which are `most` at most."""
        width, lanes, place = self.tile.columns, self.tile.lanes, self.place
        if place is not None:
            return lambda panel, t, c: self.load(
                place, (*batch, step.first + t, left // width + panel, algebra.expr(c)), lanes
            )
        packed = self.k.scratch(step.most * most, self.dtype)
        self.pack(packed, batch, step, left, columns)
        return lambda panel, t, c: packed.load((panel * step.most + t) * width + c, lanes)

    def pack(self, packed: Buffer, batch: Index, step: Step, left: Expr, columns: Expr) -> None:
        """The last panel is filled up with zeros."""
        k, width, terms = self.k, self.tile.columns, step.runs * step.terms

        def offset(t: Expr, panel: Expr, c: Expr) -> Expr:
            return (panel * step.most + t) * width + c

        def copy(t: Expr, panel: Expr, count: Expr | int) -> None:
            with k.parallel(0, count) as c:
                packed[offset(t, panel, c)] = self.element((*batch, step.first + t, left + panel * width + c))

        whole, rest, done = columns // width, columns % width, ZERO
        if whole != 0 and self.can_load and self.strides[0] == 1 and self.strides[1] != 1:
            side, place = min(self.tile.lanes, 8), self.split()  # transposed, so a square of vectors at a time
            done = terms // side * side
            with k.range(0, whole) as panel, k.range(0, width // side) as part, k.range(0, terms // side) as i:
                t, column = step.first + i * side, left + panel * width + part * side
                square = [self.load(place, (*batch, t, column + c, ZERO), side) for c in range(side)]
                for r, vector in enumerate(transposed(square)):
                    packed[offset(i * side + r, panel, part * side)] = vector
        if whole != 0 and done != terms:
            with k.range(done, terms) as t, k.range(0, whole) as panel:
                copy(t, panel, width)
        if rest != 0:
            with k.range(0, terms * ceildiv(rest, width)) as t:
                with k.parallel(0, width) as c:
                    packed[offset(t, whole, c)] = 0
                copy(t, whole, rest)
