"""The two sides of a product, as its register kernel reads them.

Each is read where it lies if that is fast. Otherwise a part of it is first copied into scratch memory, through whatever
was fused into it.
"""

import functools
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TypeAlias

from xdsl.ir import SSAValue

from mlc.base import algebra, dtypes
from mlc.base.algebra import ONE, ZERO, Expr, Var, ceildiv, minimum
from mlc.base.dtypes import I32, widened
from mlc.base.target import LINE_BYTES
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Index
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.layout import Layout, contiguous_run, viewed, views
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.shuffles import transposed
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.matmul import decoding
from mlc.lowering.kernels.matmul.blocking import MAX_STEP_TERMS, RegisterTile, Step
from mlc.lowering.kernels.matmul.decoding import Decoder

Rows: TypeAlias = Callable[[int, Expr, Expr], Val]  # (row of the tile, run, term) -> a scalar, or a word of terms
Panels: TypeAlias = Callable[[Expr, Expr, int], Val]  # (panel, term, column of the panel) -> a vector
Fetch: TypeAlias = Callable[[Expr], None]  # (term) -> prefetches what is due at that term

COMPACT_BYTES = 16 * 1024  # a matrix that the first-level cache holds, whatever its layout
NEAR_BYTES = 256 * 1024  # one that may be in the second-level cache already
PREFETCHING_TILES = 3  # in a block, from which on there is time to fetch the next panels while these are used
UNROLLED_TERMS = 4  # of weights that are decoded, so that it is known where in its byte each lies


class _Factor:
    def __init__(self, elements: Elements, value: SSAValue, tile: RegisterTile) -> None:
        self.elements = elements
        self.k = elements.k
        self.value = value
        self.tile = tile
        self.shape = elements.sizes.shape(value)
        self.dtype = widened(types.dtype_of(value))
        self.strides = Layout.of(value, elements.sizes).strides[-2:]
        self.can_load = self.dtype == types.dtype_of(value) and isinstance(viewed(value).owner, ten.ViewOp)

    def split(self, axis: int = -1, length: Expr = ONE) -> Layout:
        return Layout.of(self.value, self.elements.sizes, axis, length)

    def buffer(self, layout: Layout) -> Buffer:
        view = layout.source.owner
        assert isinstance(view, ten.ViewOp)
        return Buffer(self.k, view.buffer, self.dtype)

    def load(self, layout: Layout, index: Index, lanes: int = 1, further: Expr = ZERO) -> Val:
        return self.buffer(layout).load(layout.at(index) + further, lanes)

    def element(self, index: Index) -> Val:
        return self.elements.at(self.value, index).astype(self.dtype)


class Left(_Factor):
    """The left side, which is read an element at a time. That is done in place if its rows consist of contiguous runs.

    Otherwise a strip of rows is copied first. Narrow integers are read a word of several terms at a time, which must
    not straddle two runs. A strip fills its last word with zeros.
    """

    def __init__(self, elements: Elements, op: ten.ProductOp, tile: RegisterTile) -> None:
        super().__init__(elements, op.lhs, tile)
        self.is_patches = any(isinstance(view, ten.WindowOp) for view in views(op.lhs))
        is_plain = self.strides[1] == 1 or isinstance(op, ten.PartialDotOp)
        self.run = None if is_plain else contiguous_run(op.lhs, elements.sizes)
        length = self.shape[-1] if self.run is None else algebra.expr(self.run)
        has_whole_words = length % tile.group == 0
        if not has_whole_words and not algebra.proves_le(self.shape[-1], MAX_STEP_TERMS):
            self.run = None  # or a step would end inside a word
        self.layout = None
        if self.can_load and has_whole_words and (self.run or self.strides[1] == 1):
            self.layout = self.split(-1, length)

    def word(self, buffer: Buffer, offset: Expr) -> Val:
        loaded = buffer.load(offset, self.tile.group)
        return loaded if self.tile.group == 1 else loaded.words()

    def end_with_zeros(self, strip: Buffer, end: Expr) -> None:
        if self.tile.group > 1:
            strip[end] = self.k.const(0, self.dtype).spread(self.tile.group)

    def single_row(self, batch: Index) -> Callable[[Expr], Val]:
        """A function from a term's number to that term of the first row."""
        layout = self.layout
        depth = self.shape[-1]
        if layout is not None and self.run is None:
            return lambda t: self.word(self.buffer(layout), layout.at((*batch, ZERO, ZERO, ZERO)) + t)
        row = self.k.scratch(depth + self.tile.group, self.dtype)
        with self.k.parallel(0, depth) as t:
            row[t] = self.element((*batch, ZERO, t))
        self.end_with_zeros(row, depth)
        return lambda t: self.word(row, t)

    def rows(self, batch: Index, step: Step, top: Expr, is_needed: Expr) -> tuple[Rows, Step]:
        """The rows of a tile, and the step with the runs that they are to be read by. `is_needed` is 1 or 0."""
        k = self.k
        height = self.tile.rows
        layout = self.layout
        group = self.tile.group

        def row(r: Expr | int) -> Expr:
            return minimum(top + r, self.shape[-2] - 1) if self.shape[-2] % height != 0 else top + r

        if layout is not None:  # past the edge, the last row is repeated
            rows = [row(r) if self.run is None else k.let(row(r)) for r in range(height)]

            def in_place(r: int, run: Expr, t: Expr) -> Val:
                start = layout.at((*batch, rows[r], step.first_run + run, ZERO))
                return self.word(self.buffer(layout), start + step.skipped + t)

            return in_place, step
        terms = step.runs * step.terms
        pitch = step.most + (group if group > 1 else 0)
        strip = k.scratch(height * pitch, self.dtype)
        is_transposed = self.strides[0] == 1 and self.strides[1] != 1
        if is_transposed and group == 1 and algebra.proves_le(height, self.shape[-2]):
            first = minimum(top, self.shape[-2] - height)  # the last tile overlaps the one before it
            with k.range(0, terms) as t, k.parallel(0, height) as r:
                strip[t * height + r] = self.element((*batch, first + r, step.first + t))
            return lambda r, run, t: strip[(run * step.terms + t) * height + row(r) - first], step
        with k.range(0, height * is_needed) as r:
            with k.range(0, step.runs) as run, k.parallel(0, step.terms) as t:
                term = run * step.terms + t
                strip[r * pitch + term] = self.element((*batch, k.let(row(r)), step.first + term))
            self.end_with_zeros(strip, r * pitch + terms)
        return lambda r, run, t: self.word(strip, r * pitch + t), step._replace(runs=ONE, terms=terms)


class Right(_Factor):
    """The right side, which is read as panels: each is [term, column], and as wide as a tile.

    A panel of narrow integers is [word, column, term], so that the terms of one instruction lie side by side.
    """

    def __init__(self, elements: Elements, op: ten.ProductOp, tile: RegisterTile, run: int | None) -> None:
        """`run` is the length of the left side's contiguous runs, if it has such."""
        super().__init__(elements, op.rhs, tile)
        self.word_dtype = types.dtype_of(op.lhs)  # of the terms in a word
        layout = self.split(-1, algebra.expr(tile.columns))
        self.layout = layout if self.can_load and self.lies_in_panels(layout) else None
        is_decoded = not self.can_load and tile.group == 1
        is_decoded = is_decoded and decoding.is_in_panels(op.rhs, elements.sizes, tile.columns)
        self.decoder = Decoder(elements, tile.lanes) if is_decoded else None
        self.is_in_panels = self.layout is not None or is_decoded
        length = op.block.data if isinstance(op, ten.PartialDotOp) else run or 0
        is_unrolled = is_decoded and self.shape[-2] % UNROLLED_TERMS == 0 and length % UNROLLED_TERMS == 0
        self.unit = UNROLLED_TERMS if is_unrolled else tile.group  # that the terms of a step must be a multiple of
        self.loads: list[tuple[Buffer, Expr]] = [] if self.decoder is None else self.decoder.loaded
        down, _, across = layout.strides[-3:]
        is_far = self.can_load and estimate(layout.count) * self.dtype.itemsize > NEAR_BYTES
        is_even = across == 1 and down is not None and tile.group == 1
        self.distant = layout if is_far and (is_even or self.layout is not None) else None

    def lies_in_panels(self, layout: Layout) -> bool:
        group = self.tile.group
        width = self.tile.columns
        depth = self.shape[-2]
        if group == 1:
            down, _, across = layout.strides[-3:]
            is_small = down is not None and (down * depth * self.tile.itemsize).bounds[1] <= COMPACT_BYTES
            return across == 1 and (down == width or is_small) and layout.is_inside
        *batch, _, panel, column = (counter.expr for counter in layout.counters)
        word, term = (Var.counter(None, ZERO, algebra.expr(size)).expr for size in (ceildiv(depth, group), group))
        offset = layout.at((*batch, word * group + term, panel, column))
        is_packed = offset == layout.at((*batch, ZERO, panel, ZERO)) + (word * width + column) * group + term
        return is_packed and offset.bounds[1] < layout.count.bounds[0]

    def offset(self, layout: Layout, batch: Index, t: Expr, panel: Expr, column: int) -> Expr:
        if self.tile.group == 1:
            return layout.at((*batch, t, panel, algebra.expr(column)))
        return layout.at((*batch, ZERO, panel, ZERO)) + t * self.tile.columns + column * self.tile.group

    def vector(self, batch: Index, t: Expr, panel: Expr, column: int) -> Val:
        """One term, or one word of terms, for a vector of columns of a panel. The side must be in panels."""
        if self.layout is None:
            assert self.decoder is not None
            return self.decoder.vector(self.value, (*batch, t, panel * self.tile.columns + column)).astype(self.dtype)
        buffer = self.buffer(self.layout)
        offset = self.offset(self.layout, batch, t, panel, column)
        self.loads.append((buffer, offset))
        loaded = buffer.load(offset, self.tile.lanes * self.tile.group)
        return loaded if self.tile.group == 1 else loaded.astype(self.word_dtype).words()

    @contextmanager
    def noting_loads(self) -> Generator[list[tuple[Buffer, Expr]]]:
        """Yield a list, to which `vector` adds each address that it loads from meanwhile."""
        self.loads.clear()
        yield self.loads

    def prefetch(self, batch: Index, first: Expr, terms: int, panel: Expr, tile: Expr, tiles: Expr) -> Fetch:
        """One tile's share of some terms of a panel, which the block's next step or the next block will read.

        Many requests in a row would stall the processor. So if the panel is contiguous they are left to the result,
        which makes a few at each term.
        """
        k = self.k
        distant = self.distant
        width = self.tile.columns
        line = LINE_BYTES // self.dtype.itemsize
        if distant is None or tiles.bounds[1] < PREFETCHING_TILES:
            return lambda _: None
        buffer = self.buffer(distant)
        group = self.tile.group
        sharers = algebra.maximum(tiles, 1)
        if group == 1 and distant.strides[-3] != width:
            share = k.let(ceildiv(terms, algebra.maximum(tiles - 1, 1)))
            with k.range(0, share) as t:
                for c in range(0, width, line):
                    buffer.prefetch(self.offset(distant, batch, first + tile * share + t, panel, c))
            return lambda _: None
        pace = k.let(ceildiv(width, sharers))  # the elements that are fetched for each term
        start = k.let(self.offset(distant, batch, first, panel, 0) + tile * pace * terms)
        lines = -(-width * group // (line * max(tiles.bounds[0], PREFETCHING_TILES)))

        def fetch(term: Expr) -> None:
            for n in range(lines):
                buffer.prefetch(start + term * pace + n * line)

        return fetch

    def panels(self, batch: Index, step: Step, left: Expr, columns: Expr, most: int) -> Panels:
        """The panels of one step, for `columns` columns from `left` on. They are packed now, unless they lie so
        already.

        `most` is a static bound on `columns`.
        """
        width = self.tile.columns
        lanes = self.tile.lanes
        group = self.tile.group
        if self.layout is not None:
            return lambda panel, t, c: self.vector(batch, step.first + t, left // width + panel, c)
        words = -(-step.most // group)
        packed = self.k.scratch(words * most, self.dtype if group == 1 else I32)
        if self.decoder is not None:
            self.decode(packed, batch, step, left, columns)
        elif group == 1:
            self.pack(packed, batch, step, left, columns)
        else:
            self.pack_words(packed, batch, step, left, columns)
        return lambda panel, t, c: packed.load((panel * words + t // group) * width + c, lanes)

    def decode(self, packed: Buffer, batch: Index, step: Step, left: Expr, columns: Expr) -> None:
        k = self.k
        width = self.tile.columns
        units = step.runs * step.terms // self.unit
        with k.range(0, ceildiv(columns, width)) as panel, k.range(0, units, rolled=True) as i:
            for t in (i * self.unit + term for term in range(self.unit)):
                for c in self.tile.starts:
                    vector = self.vector(batch, step.first + t, left // width + panel, c)
                    packed[(panel * step.most + t) * width + c] = vector

    def pack_words(self, packed: Buffer, batch: Index, step: Step, left: Expr, columns: Expr) -> None:
        """Like `pack`, for narrow integers.

        Past the last term a word repeats that term, where the left side has zeros.
        """
        k = self.k
        width = self.tile.columns
        group = self.tile.group
        bits = dtypes.bits(self.word_dtype)
        words = -(-step.most // group)
        with k.range(0, ceildiv(columns, width)) as panel, k.range(0, ceildiv(step.runs * step.terms, group)) as word:
            start = (panel * words + word) * width
            with k.parallel(0, width) as c:
                packed[start + c] = 0
            terms = [k.let(minimum(step.first + word * group + n, self.shape[-2] - 1)) for n in range(group)]
            with k.parallel(0, minimum(width, columns - panel * width)) as c:
                elements = (self.element((*batch, t, left + panel * width + c)).astype(I32) for t in terms)
                fields = ((element & (1 << bits) - 1) << n * bits for n, element in enumerate(elements))
                packed[start + c] = functools.reduce(Val.__or__, fields)

    def pack(self, packed: Buffer, batch: Index, step: Step, left: Expr, columns: Expr) -> None:
        """Copy one step of the side into panels. The last panel is filled up with zeros."""
        k = self.k
        width = self.tile.columns
        terms = step.runs * step.terms

        def offset(t: Expr, panel: Expr, c: Expr) -> Expr:
            return (panel * step.most + t) * width + c

        def copy(t: Expr, panel: Expr, count: Expr | int) -> None:
            with k.parallel(0, count) as c:
                packed[offset(t, panel, c)] = self.element((*batch, step.first + t, left + panel * width + c))

        whole = columns // width
        rest = columns % width
        done = ZERO
        if whole != 0 and self.can_load and self.strides[0] == 1 and self.strides[1] != 1:
            side = min(self.tile.lanes, 8)
            layout = self.split()  # transposed, so a square of vectors at a time
            done = terms // side * side
            with k.range(0, whole) as panel, k.range(0, width // side) as part, k.range(0, terms // side) as i:
                t = step.first + i * side
                column = left + panel * width + part * side
                square = [self.load(layout, (*batch, t, column + c, ZERO), side) for c in range(side)]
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
