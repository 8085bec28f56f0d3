"""A tile of a float16 product, on the tensor cores.

The block's warps are 2 x 4, and a warp's lanes are 8 groups of 4 members. `mma` wants from each lane a few terms of
its group's lines. Which terms and lines those are is ours to choose, as long as the factors and the result agree:
so each lane takes a patch of neighbouring lines and 8 neighbouring terms, which it reads with wide accesses whichever
way the panel lies. Panels are therefore stored as they are read, and never transposed.
"""

from mlc.base.algebra import Expr
from mlc.base.dtypes import F16, F32
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.threads import Threads
from mlc.lowering.kernels.gpu.tiles import BlockTile, Panel
from mlc.lowering.kernels.gpu.vectors import joined

_GROUPS = 8
_MEMBERS = 4
_WARP_ROWS = 2
_WARP_COLUMNS = 4


class MmaTile(BlockTile):
    """A tile whose sums are added up in float32 by `mma.sync`, 16 terms at a time."""

    LANES = 8
    LEAST_SIDE = 32
    CHAIN = 4096

    def __init__(self, t: Threads, left: Panel, right: Panel) -> None:
        super().__init__(t, left, right)
        k = t.k
        self.dtype = F16
        self.terms = _MEMBERS * self.LANES
        self.rows = left.lines // (_WARP_ROWS * _GROUPS)
        self.columns = right.lines // (_WARP_COLUMNS * _GROUPS)
        self.group = k.let(t.lane // _MEMBERS)
        self.member = k.let(t.lane % _MEMBERS)
        self.y = k.let(t.warp // _WARP_COLUMNS) * _GROUPS
        self.x = k.let(t.warp % _WARP_COLUMNS) * _GROUPS
        self.sums = [k.const(0, F32).spread(4)] * (self.rows // 2 * self.columns)  # for each pair of rows, and column
        self.width = 2 * self.columns

    def patch_lines(self, panel: Panel) -> int:
        """How many neighbouring lines of a panel one lane takes."""
        return self.rows if panel is self.panels[0] else self.columns

    def offset(self, panel: Panel, line: Expr, term: Expr) -> Expr:
        """Where an element of a panel lies.

        Padding after each patch puts the lanes that read together in different banks.
        """
        if not panel.along_terms:
            return term * panel.lines + term // self.LANES * 2 * self.LANES + line
        count = self.patch_lines(panel)
        return (line + (line // count if count > 1 else 0)) * self.terms + term

    def size(self, panel: Panel) -> int:
        if not panel.along_terms:
            return self.terms * (panel.lines + 2)
        return (panel.lines + panel.lines // self.patch_lines(panel)) * self.terms

    def put(self, panel: Panel, memory: Buffer, base: Expr, line: Expr, term: Expr, run: Val) -> None:
        memory[base + self.offset(panel, line, term)] = run

    def patch(self, panel: Panel, memory: Buffer, base: Expr, number: Expr) -> list[Val]:
        """This lane's 8 terms, for each line of a patch."""
        count = self.patch_lines(panel)
        terms = range(self.LANES)
        start = base + self.offset(panel, number * count, self.member * self.LANES)
        if panel.along_terms:
            return [memory.load(start + line * self.terms, self.LANES) for line in range(count)]
        by_term = joined([memory.load(start + term * panel.lines, count) for term in terms])
        return [by_term.shuffle([term * count + line for term in terms]) for line in range(count)]

    def accumulate(self, memory: Buffer, bases: tuple[Expr, Expr], sums: list[Val]) -> list[Val]:
        left = self.patch(self.panels[0], memory, bases[0], self.y + self.group)
        right = self.patch(self.panels[1], memory, bases[1], self.x + self.group)
        for first in (0, 4):  # terms
            picks = [first + lane for lane in (0, 1, 8, 9, 2, 3, 10, 11)]
            pairs = [upper.shuffle(picks, lower) for upper, lower in zip(left[::2], left[1::2], strict=True)]
            factors = [(a, b.shuffle(range(first, first + 4))) for a in pairs for b in right]
            sums = [self.t.mma(a, b, c) for (a, b), c in zip(factors, sums, strict=True)]
        return sums

    def results(self, sums: list[Val]) -> Val:
        """Put this lane's sums in row-major order.

        It has its own group's rows, and the columns of two neighbouring groups.
        """
        return joined(sums).shuffle(
            [
                (row // 2 * self.columns + column) * 4 + row % 2 * 2 + group
                for row in range(self.rows)
                for group in range(2)
                for column in range(self.columns)
            ]
        )

    def result_start(self, number: Expr) -> tuple[Expr, Expr]:
        return (self.y + self.group) * self.rows + number, (self.x + self.member * 2) * self.columns
