"""Moving the elements that a mask keeps to the front of each row, on a GPU.

A team of up to a warp goes along each row, and ballots tell each member how many elements are kept before its own.
Rows too few to fill a card are cut into pieces, which are counted first, so that each knows where its elements go.
"""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, ceildiv, floordiv, less, maximum, minimum
from mlc.base.dtypes import I64, U32
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.gpx import WARP
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.threads import BLOCK, launch
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu import vectors
from mlc.lowering.kernels.gpu.scan import LANES, cut, power_of_two, runs_to_plan_for, scan_in_place
from mlc.lowering.kernels.gpu.vectors import Run


def compress(elements: Elements, op: ten.CompressOp, out: Buffer) -> None:
    """Count each piece of a row if rows are cut, scan those counts, and then move the kept elements into position."""
    if 0 in elements.sizes.shape(op.result):
        return
    k = elements.k
    rows = _Rows(elements, op)
    counts = None
    if rows.pieces != 1:
        counts = k.scratch(less(1, rows.pieces) * rows.pieces * rows.count, I64)
        with k.provided(less(1, rows.pieces)):
            rows.count_pieces(counts)
            scan_in_place(k, Combiner.ADD, counts, rows.count, rows.pieces)
    rows.pack(counts, out)


class _Rows:
    """How the rows of one `ten.compress` are shared out: a team of threads takes one piece of one row.

    The pieces cover the longer of a row and its result, so that writing the zeros after the kept elements is shared
    too.
    """

    def __init__(self, elements: Elements, op: ten.CompressOp) -> None:
        self.elements = elements
        self.op = op
        self.k = k = elements.k
        *self.outer, self.length = elements.sizes.shape(op.input)
        self.size = elements.sizes.shape(op.result)[-1]
        self.count = k.let(algebra.product(self.outer))
        extent = k.let(maximum(self.length, self.size))
        self.team = power_of_two(k, runs_to_plan_for(self.count, extent), WARP)
        self.pieces, self.turns = cut(k, self.count * self.team, ceildiv(extent, self.team * LANES))

    @contextmanager
    def teams(self) -> Generator[None]:
        """A launch with a team for each piece of each row.

        A team whose row does not exist still runs, with nothing to read, because every lane of a warp must join a
        ballot.
        """
        k = self.k
        with launch(k, ceildiv(self.count * self.pieces * self.team, BLOCK)) as t:
            self.t = t
            self.member = k.let(t.thread % self.team)
            self.number = k.let(t.block * (floordiv(BLOCK, self.team)) + t.thread // self.team)
            self.row = k.let(self.number // self.pieces)
            self.piece = k.let(self.number % self.pieces)
            self.exists = less(self.row, self.count)
            yield

    def read(self, tensor: SSAValue, turn: Expr) -> Val:
        """The run of elements that this thread takes in one turn, with zeros past the end of the row."""
        k = self.k
        row = algebra.delinearize(self.row, self.outer)
        first = k.let((self.piece * self.turns + turn) * self.team + self.member) * LANES
        run = Run(LANES, self.length - first, self.exists)
        zero = k.const(0, types.dtype_of(tensor))
        return vectors.read(self.elements, run, tensor, lambda lane: (*row, first + lane), zero)

    def tally(self, keep: Val) -> tuple[Val, Val]:
        """How many elements of this turn the earlier members of the team keep, and how many the whole team keeps."""
        k = self.k
        t = self.t
        ballots = [t.ballot(keep.lane(lane)) for lane in range(LANES)]

        def among(members: Expr) -> Val:
            ones = (k.const(1, I64) << Val.of_index(k, members)) - 1
            mask = (ones << Val.of_index(k, t.lane - self.member)).astype(U32)
            return sum(((ballot & mask).intrinsic("ctpop") for ballot in ballots), k.const(0, U32)).astype(I64)

        return among(self.member), among(self.team)

    def count_pieces(self, counts: Buffer) -> None:
        """Store how many elements each piece keeps."""
        k = self.k
        with self.teams():
            kept = k.var(k.const(0, I64))
            with k.range(0, self.turns) as turn:
                kept.value += self.tally(self.read(self.op.keep, turn))[1]
            with k.provided(self.exists * less(self.member, 1)):
                counts[self.number] = kept.value

    def pack(self, counts: Buffer | None, out: Buffer) -> None:
        """Store each kept element after those that are kept before it.

        `counts` has the running totals of the pieces.
        """
        k = self.k
        size = self.size
        with self.teams():
            kept = k.var(k.const(0, I64))
            if counts is not None:
                with k.provided(self.exists * less(0, self.piece)):
                    kept.value = counts[self.number - 1]
            with k.range(0, self.turns) as turn:
                keep = self.read(self.op.keep, turn)
                values = self.read(self.op.input, turn)
                before, total = self.tally(keep)
                position = kept.value + before
                for lane in range(LANES):
                    with k.when(keep.lane(lane) & (position < Val.of_index(k, size))):
                        out[self.row * size + position.as_index()] = values.lane(lane)
                    position += keep.lane(lane).astype(I64)
                kept.value += total
            with k.provided(self.exists):
                if counts is not None:
                    with k.provided(less(1, self.pieces)):
                        kept.value = counts[(self.row + 1) * self.pieces - 1]
                self.fill_up(out, kept.value.as_index())

    def fill_up(self, out: Buffer, kept: Expr) -> None:
        """Write zeros to this piece's share of what lies past the row's `kept` elements."""
        k = self.k
        length = self.turns * self.team * LANES
        start = k.let(maximum(kept, self.piece * length) + self.member)
        stop = k.let(minimum(self.size, (self.piece + 1) * length))
        with k.range(0, ceildiv(stop - start, self.team)) as turn:
            out[self.row * self.size + start + turn * self.team] = 0
