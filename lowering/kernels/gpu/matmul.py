"""Matrix products on a GPU: a block for each tile of the result.

While a block multiplies one pair of panels in shared memory, the next pair is on its way into registers, and from there
into a second buffer in shared memory; so a step needs one barrier. If there are too few tiles to fill a card, blocks
share the inner axis too, and a second kernel adds up their parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape, ceildiv, floordiv, less, maximum, minimum
from mlc.base.dtypes import F16, DType, is_float, widened
from mlc.base.errors import IRError
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, KernelBuilder, Val
from mlc.lowering.dsl.threads import BLOCK, each, launch
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu import vectors
from mlc.lowering.kernels.gpu.mma import MmaTile
from mlc.lowering.kernels.gpu.tiles import MOST_TERMS, BlockTile, Panel, ScalarTile
from mlc.lowering.kernels.gpu.vectors import Run

ENOUGH_TILES = 128  # about one for each multiprocessor of a large card
SHORTEST_PART = 256  # the fewest terms that are worth a block of their own
SMALL, MEDIUM, LARGE = 32, 64, 128  # the sides that a tile can have

Store: TypeAlias = Callable[[Run, Index, Val], None]
"""Takes a run of results along a row, and the (*batch, row, column) where it begins."""


class Factor:
    """Matrices whose elements a function gives, at (*batch, row, column). It is never asked for one out of range."""

    def __init__(self, k: KernelBuilder, at: Callable[[Index], Val], *, along_rows: bool = True) -> None:
        self.k = k
        self.at = at
        self.along_rows = along_rows  # whether the neighbours in a row are close in memory, or those in a column

    def read(self, run: Run, index: Callable[[Expr], Index], fill: Val) -> Val:
        return vectors.gather(self.k, run, lambda lane: self.at(index(lane)).astype(fill.dtype), fill)


class TensorFactor(Factor):
    """A factor that is a tensor of the kernel, so whose runs can be read with wide loads."""

    def __init__(self, elements: Elements, tensor: SSAValue) -> None:
        along_rows = vectors.is_contiguous(elements, tensor, -1) or not vectors.is_contiguous(elements, tensor, -2)
        super().__init__(elements.k, lambda index: elements.at(tensor, index), along_rows=along_rows)
        self.elements = elements
        self.tensor = tensor

    def read(self, run: Run, index: Callable[[Expr], Index], fill: Val) -> Val:
        return vectors.read(self.elements, run, self.tensor, index, fill)


def matmul(elements: Elements, op: ten.ProductOp, out: Buffer) -> None:
    if isinstance(op, ten.IntegerDotOp):
        raise IRError(f"{op.name} is for a CPU: start from the module as it was before it was lowered", place_of(op))
    k = elements.k
    shape = elements.sizes.shape(op.result)
    if 0 in shape:
        return
    *batch, m, depth = elements.sizes.shape(op.lhs)
    factors = TensorFactor(elements, op.lhs), TensorFactor(elements, op.rhs)
    product = Product(k, *factors, op.dtype, (*batch, m, shape[-1]), depth)
    if isinstance(op, ten.PartialDotOp):
        product.in_parts(shape[0], algebra.expr(op.block.data), store_in(k, out, shape))
    else:
        product.compute(store_in(k, out, shape))


def store_in(k: KernelBuilder, out: Buffer, shape: Shape) -> Store:
    """A `Store` that writes to a row-major buffer of this shape."""

    def store(run: Run, index: Index, sums: Val) -> None:
        vectors.write(k, run, out, algebra.linearize(index, shape), sums.astype(out.dtype))

    return store


def _without_part(store: Store) -> Store:
    return lambda run, index, sums: store(run, index[1:], sums)


@dataclass
class Product:
    """Builds the host code that launches one product. The sums that a `Store` gets may be wider than the factors."""

    k: KernelBuilder
    lhs: Factor
    rhs: Factor
    dtype: DType
    shape: Shape  # (*batch, m, n)
    depth: Expr

    def compute(self, store: Store) -> None:
        """Use large tiles if there are enough of them to fill a card, and otherwise smaller ones."""
        k = self.k
        is_large = ZERO
        if self.dtype.itemsize < 8 and self.sides(LARGE) != self.sides(MEDIUM):
            is_large = k.let(self.suits(LARGE, ONE))
        if is_large != 0:
            with k.provided(is_large):
                self.launch_tiles(self.sides(LARGE), ONE, self.depth, _without_part(store))
        if is_large != 1:
            with k.provided(1 - is_large):
                self.share_inner_axis(store)

    def share_inner_axis(self, store: Store) -> None:
        """Cut the inner axis into as many parts as it takes to fill a card, and add up their partial products."""
        k = self.k
        count = algebra.product(self.shape)
        most = floordiv(ENOUGH_TILES, k.let(maximum(self.tiles(self.sides(MEDIUM)), 1)))
        if (wanted := k.let(maximum(minimum(most, self.depth // SHORTEST_PART), 1))) == 1:
            self.in_parts(ONE, self.depth, _without_part(store))
            return
        length = k.let(maximum(ceildiv(ceildiv(self.depth, wanted), MOST_TERMS), 1)) * MOST_TERMS
        parts = k.let(maximum(minimum(ceildiv(self.depth, length), wanted), 1))
        is_split = k.let(less(1, parts))
        partials = k.scratch(is_split * parts * count, widened(self.dtype))

        def store_part(run: Run, index: Index, sums: Val) -> None:
            with k.provided(is_split):
                store_in(k, partials, (parts, *self.shape))(run, index, sums)
            if is_split != 1:
                with k.provided(1 - is_split):
                    store(run, index[1:], sums)

        self.in_parts(parts, length, store_part)
        with each(k, is_split * count) as (_, item):
            (total,) = k.reduce(Combiner.ADD, 0, parts, lambda part: [partials[part * count + item]])
            store(Run(1, ONE), algebra.delinearize(item, self.shape), total)

    def in_parts(self, parts: Expr, length: Expr, store: Store) -> None:
        """Compute a partial product for each `length` terms. Its number comes first in the index that `store` gets."""
        self.launch_tiles(self.sides(SMALL if self.suits(MEDIUM, parts) == 0 else MEDIUM), parts, length, store)

    def sides(self, limit: int) -> tuple[int, int]:
        """The height and width of a tile. They are powers of two, and no longer than the result needs."""
        least = (MmaTile if self.dtype == F16 else ScalarTile).LEAST_SIDE
        m, n = (min(max(1 << (size.bounds[1] - 1).bit_length(), least), limit) for size in self.shape[-2:])
        return m, n

    def tiles(self, sides: tuple[int, int]) -> Expr:
        """How many tiles of these sides cover the result."""
        *batch, m, n = self.shape
        return algebra.product([*batch, ceildiv(m, sides[0]), ceildiv(n, sides[1])])

    def suits(self, side: int, parts: Expr) -> Expr:
        """1 if tiles that large would fill a card, and not lie half outside the result."""
        sides = self.sides(side)
        are_used = (less(side // 2, size) for own, size in zip(sides, self.shape[-2:], strict=True) if own == side)
        return less(ENOUGH_TILES - 1, parts * self.tiles(sides)) * algebra.product(are_used)

    def launch_tiles(self, sides: tuple[int, int], parts: Expr, length: Expr, store: Store) -> None:
        """Launch a block for each tile of each part. It sums its terms, and stores its results a run at a time."""
        k = self.k
        *batch, m, n = self.shape
        grid = [k.let(size) for size in (parts, *batch, ceildiv(m, sides[0]), ceildiv(n, sides[1]))]
        panels = Panel(sides[0], self.lhs.along_rows), Panel(sides[1], not self.rhs.along_rows)
        with launch(k, algebra.product(grid)) as t:
            part, *outer, i, j = map(k.let, algebra.delinearize(t.block, grid))
            tile = MmaTile(t, *panels) if self.dtype == F16 else ScalarTile(t, *panels, self.dtype, length)
            corner = (*outer, i * sides[0], j * sides[1])
            count = length
            if self.depth % length != 0:  # then the last part is shorter, though perhaps still whole runs
                unit = tile.LANES if self.depth % tile.LANES == length % tile.LANES == 0 else 1
                count = k.let(minimum(length // unit, (self.depth - part * length) // unit)) * unit
            sums = self.sum_tile(tile, corner, part * length, count)
            with vectors.pieces(k, tile.results(sums), tile.width) as (number, results):
                down, across = tile.result_start(number)
                row = k.let(corner[-2] + down)
                column = corner[-1] + across
                store(Run(tile.width, n - column, less(row, m)), (part, *outer, row, column), results)

    def sum_tile(self, tile: BlockTile, corner: Index, first: Expr, count: Expr) -> list[Val]:
        """A tile's sums over `count` terms from `first`. A long sum of floats is made of short ones, as on a CPU."""
        k = self.k
        sizes = [tile.size(panel) for panel in tile.panels]
        memory = tile.t.shared(2 * sum(sizes), tile.dtype)
        steps = ceildiv(count, tile.terms) + 1

        def bases(step: Expr) -> tuple[Expr, Expr]:
            base = k.let(step % 2) * sum(sizes)
            return base, base + sizes[0]

        def chain(start: Expr, stop: Expr) -> list[Val]:
            """Each step multiplies the panels that the one before it fetched."""
            sums = [k.var(zero) for zero in tile.sums]
            with k.range(start, stop) as step:
                done = step * tile.terms
                fetched = [self.fetch(tile, side, corner, first + done, count - done) for side in range(2)]
                with k.provided(less(0, step)):
                    added = tile.accumulate(memory, bases(step + 1), [variable.value for variable in sums])
                    for variable, value in zip(sums, added, strict=True):
                        variable.value = value
                for panel, base, runs in zip(tile.panels, bases(step), fetched, strict=True):
                    for is_own, line, term, values in runs:
                        with k.provided(is_own):
                            tile.put(panel, memory, base, line, term, values)
                tile.t.barrier()
            return [variable.value for variable in sums]

        if not is_float(self.dtype) or count.bounds[1] <= 2 * tile.CHAIN:
            return chain(ZERO, steps)
        totals = [k.var(zero) for zero in tile.sums]
        in_chain = tile.CHAIN // tile.terms
        with k.range(0, steps, in_chain) as start:
            for total, value in zip(totals, chain(start, minimum(start + in_chain, steps)), strict=True):
                total.value += value
        return [total.value for total in totals]

    def fetch(
        self, tile: BlockTile, side: int, corner: Index, first: Expr, left: Expr
    ) -> list[tuple[Expr, Expr, Expr, Val]]:
        """Read this thread's runs of the left (0) or the right (1) panel, with zeros past the factor's edges.

        The panel starts at the term `first`, with `left` terms to go. Each run comes as whether this thread has it, its
        line, its first term and its elements.
        """
        panel = tile.panels[side]
        factor = (self.lhs, self.rhs)[side]
        origin = corner[side - 2]
        size = self.shape[side - 2]
        count = panel.lines * tile.terms // tile.LANES

        def fetch_run(number: Expr) -> tuple[Expr, Expr, Expr, Val]:
            is_own = less(number, count)
            line, term = tile.run_start(panel, number)
            ahead = left - term
            beside = size - origin - line
            if not panel.along_terms:
                ahead, beside = beside, ahead

            def index(lane: Expr) -> Index:
                along_lines, along_terms = (ZERO, lane) if panel.along_terms else (lane, ZERO)
                pair = origin + line + along_lines, first + term + along_terms
                return (*corner[:-2], *(pair[::-1] if side else pair))

            run = Run(tile.LANES, ahead, is_own * less(0, beside))
            return is_own, line, term, factor.read(run, index, self.k.const(0, tile.dtype))

        return [fetch_run(tile.t.thread + start) for start in range(0, count, BLOCK)]
