"""One block's part of a matrix product: a tile of the result, whose sums its threads keep in registers.

At each step the block copies a panel of each factor into shared memory, and multiplies the panels. An element of a
panel is at (line, term), where a line is a row of the left factor or a column of the right one.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import DType, is_float
from mlc.dialects.gpx import ACCESS_BYTES
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.threads import BLOCK, Threads
from mlc.lowering.kernels.gpu.vectors import joined

MOST_TERMS = 32  # the most terms in a panel


class Panel(NamedTuple):
    """The part of a factor that one step multiplies: some rows of the left factor, or some columns of the right."""

    lines: int
    along_terms: bool  # the direction of the runs in which it is read from the factor


class BlockTile(ABC):
    """How a block lays out its panels in shared memory, and how its threads multiply them."""

    LANES: int  # in a run of a factor
    LEAST_SIDE: int
    CHAIN: int  # the terms that one accumulator can take without losing accuracy

    terms: int  # in a panel
    dtype: DType  # of the panels
    sums: list[Val]  # a thread's, at the start
    width: int  # of a run of results

    def __init__(self, t: Threads, left: Panel, right: Panel) -> None:
        self.t = t
        self.k = t.k
        self.panels = (left, right)

    @abstractmethod
    def size(self, panel: Panel) -> int:
        """How many elements of shared memory a panel takes."""

    def run_start(self, panel: Panel, number: Expr) -> tuple[Expr, Expr]:
        """The line and the term where a run of the panel begins."""
        runs = (self.terms if panel.along_terms else panel.lines) // self.LANES
        across = self.k.let(number // runs)
        along = self.k.let(number % runs) * self.LANES
        return (across, along) if panel.along_terms else (along, across)

    @abstractmethod
    def put(self, panel: Panel, memory: Buffer, base: Expr, line: Expr, term: Expr, run: Val) -> None:
        """Store a run in a panel that begins at `base`."""

    @abstractmethod
    def accumulate(self, memory: Buffer, bases: tuple[Expr, Expr], sums: list[Val]) -> list[Val]:
        """Add the product of the two panels."""

    @abstractmethod
    def results(self, sums: list[Val]) -> Val:
        """A thread's sums as runs along the rows."""

    @abstractmethod
    def result_start(self, number: Expr) -> tuple[Expr, Expr]:
        """The row and the column where one of those runs begins."""


class ScalarTile(BlockTile):
    """16 x 16 threads, each with up to 8 x 8 sums, to which it adds an outer product for each term.

    Panels are stored [term, line]. A thread's lines are groups of 16 bytes, next to those of its neighbours, and a
    warp is 4 x 8 threads: so each of its reads takes at most 128 bytes, from different banks.
    """

    LANES = 4
    LEAST_SIDE = 16
    CHAIN = 256
    SIDE = 16  # threads

    def __init__(self, t: Threads, left: Panel, right: Panel, dtype: DType, depth: Expr) -> None:
        super().__init__(t, left, right)
        self.dtype = dtype if dtype.itemsize >= 4 else dtypes.sized(dtypes.family(dtype), 4)
        self.terms = min(BLOCK * self.LANES // max(left.lines, right.lines), MOST_TERMS)  # one run for each thread
        while self.terms > 8 and algebra.proves_le(depth, self.terms // 2):
            self.terms //= 2
        self.group = ACCESS_BYTES // self.dtype.itemsize
        self.rows = left.lines // self.SIDE
        self.columns = right.lines // self.SIDE
        self.y = t.k.let(t.warp // 2 * 4 + t.lane // 8)
        self.x = t.k.let(t.warp % 2 * 8 + t.lane % 8)
        self.sums = [t.k.const(0, self.dtype).spread(self.rows * self.columns)]
        self.width = min(self.columns, self.group)

    def pitch(self, panel: Panel) -> int:
        """The distance between two terms of a line.

        It is padded so that terms four apart begin half the banks apart.
        """
        return panel.lines + self.group

    def size(self, panel: Panel) -> int:
        return self.terms * self.pitch(panel)

    def run_start(self, panel: Panel, number: Expr) -> tuple[Expr, Expr]:
        """To transpose, a warp takes two runs from each of 16 lines: whole sectors of memory, and all 32 banks."""
        if not panel.along_terms:
            return super().run_start(panel, number)
        run = number // (2 * panel.lines) * 2 + number % 2
        return self.k.let(number // 2 % panel.lines), self.k.let(run) * self.LANES

    def put(self, panel: Panel, memory: Buffer, base: Expr, line: Expr, term: Expr, run: Val) -> None:
        start = base + term * self.pitch(panel) + line
        if panel.along_terms:
            for lane in range(run.lanes):
                memory[start + lane * self.pitch(panel)] = run.lane(lane)
        else:
            memory[start] = run

    def position(self, thread: Expr, count: int, number: Expr | int) -> Expr:
        """The position in the tile of one of the `count` rows or columns that a thread has."""
        width = min(count, self.group)
        return (algebra.floordiv(number, width) * self.SIDE + thread) * width + algebra.mod(number, width)

    def accumulate(self, memory: Buffer, bases: tuple[Expr, Expr], sums: list[Val]) -> list[Val]:
        def own(start: Expr, thread: Expr, count: int) -> Val:
            width = min(count, self.group)
            return joined([memory.load(start + self.position(thread, count, i), width) for i in range(0, count, width)])

        total = self.k.var(sums[0])
        cells = range(sums[0].lanes)
        with self.k.range(0, self.terms) as term:
            left, right = (base + term * self.pitch(panel) for base, panel in zip(bases, self.panels, strict=True))
            a, b = own(left, self.y, self.rows), own(right, self.x, self.columns)
            a = a.shuffle([cell // self.columns for cell in cells]) if a.lanes > 1 else a
            b = b.shuffle([cell % self.columns for cell in cells]) if b.lanes > 1 else b
            total.value = a.fma(b, total.value) if is_float(self.dtype) else a * b + total.value
        return [total.value]

    def results(self, sums: list[Val]) -> Val:
        return sums[0]

    def result_start(self, number: Expr) -> tuple[Expr, Expr]:
        runs = self.columns // self.width
        row = number // runs
        column = number % runs * self.width
        return self.position(self.y, self.rows, row), self.position(self.x, self.columns, column)
