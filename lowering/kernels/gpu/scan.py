"""Running totals on a GPU.

A team of threads goes along each line. In one turn each member scans a run of its own, and the team scans the runs'
totals: by shuffles within a warp, and through shared memory between warps. A short line has a small team, so that a
block takes many lines. Where lines lie side by side in memory, the members of their teams alternate, so that
neighbouring threads still read neighbouring elements.

Lines too few to fill a card are cut into pieces. One launch totals the pieces, a second scans those totals, and a
third scans each piece from there; so no block ever waits for another.
"""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr, ceildiv, floordiv, less, maximum, minimum
from mlc.base.dtypes import BOOL, F64, DType, is_float, widened
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects.gpx import WARP
from mlc.lowering.analysis.access import Index, interleave
from mlc.lowering.dsl import Buffer, KernelBuilder, Val, combining
from mlc.lowering.dsl.threads import BLOCK, Threads, launch
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu import vectors
from mlc.lowering.kernels.gpu.vectors import Run

LANES = 4
ENOUGH_THREADS = 1 << 17  # to fill the largest cards
FEW_LINES = 512  # up to which a team of the largest size for each line wastes little
FEW_TURNS = 4  # which cost less than more launches


def power_of_two(k: KernelBuilder, count: Expr, limit: int) -> Expr:
    """The least power of two that is at least `count`, but no more than `limit`, which is a power of two."""
    count = k.let(count)
    return k.let(1 + algebra.total(less(1 << bit, count) * (1 << bit) for bit in range(limit.bit_length() - 1)))


def runs_to_plan_for(lines: Expr, length: Expr) -> Expr:
    """How many runs to suppose that a line has.

    A few lines count as the longest possible, so their teams get a static size.
    """
    return ceildiv(length.bounds[1] if lines.bounds[1] <= FEW_LINES else length, LANES)


def cut(k: KernelBuilder, threads: Expr, turns: Expr) -> tuple[Expr, Expr]:
    """Into how many pieces to cut each line so as to fill a card, and the turns that a piece takes.

    Uncut, the lines keep `threads` threads busy for `turns` turns.
    """
    turns = k.let(turns)
    most = k.let(maximum(floordiv(ENOUGH_THREADS, k.let(maximum(threads, 1))), 1))
    if most == 1 or turns.bounds[1] <= FEW_TURNS:
        return ONE, turns
    each = k.let(maximum(ceildiv(turns, most), minimum(turns, FEW_TURNS), 1))
    return k.let(minimum(ceildiv(turns, each), most)), each


def scan(elements: Elements, op: ten.ScanOp, out: Buffer) -> None:
    """Compute a `ten.scan`: in one launch, or in three if its lines are cut into pieces."""
    k = elements.k
    axis = op.axis.data
    shape = elements.sizes.shape(op.result)
    if 0 in shape:
        return
    others = (*shape[:axis], *shape[axis + 1 :])
    stride = algebra.product(shape[axis + 1 :])
    dtype = F64 if op.kind == Combiner.ADD and is_float(op.dtype) else widened(op.dtype)  # as on a CPU
    lines = _Lines(k, op.kind, dtype, algebra.product(others), shape[axis], stride)

    def index(line: Expr, position: Expr) -> Index:
        return interleave(algebra.delinearize(line, others), [axis], (position,))

    def read(run: Run, line: Expr, first: Expr) -> Val:
        fill = _identity(k, op.kind, op.dtype)  # converted later, so that nothing waits for a single load
        return vectors.read(elements, run, op.input, lambda lane: index(line, first + lane), fill).astype(dtype)

    def write(run: Run, line: Expr, first: Expr, totals: Val) -> None:
        start = algebra.linearize(index(line, first), shape)
        vectors.write(k, run, out, start, totals.astype(widened(op.dtype)).astype(op.dtype), stride)

    pieces, turns = cut(k, lines.count * lines.team, lines.turns)
    totals = None
    if pieces != 1:
        totals = k.scratch(less(1, pieces) * pieces * lines.count, dtype)
        with k.provided(less(1, pieces)):
            with lines.teams(pieces) as team:
                total = team.sweep(turns, lines.identity, read, None)
                with k.provided(team.exists * less(team.member, 1)):
                    totals[team.line * pieces + team.piece] = total
            scan_in_place(k, op.kind, totals, lines.count, pieces)
    with lines.teams(pieces) as team:
        earlier = k.var(lines.identity)
        if totals is not None:
            with k.provided(team.exists * less(0, team.piece)):
                earlier.value = totals[team.line * pieces + team.piece - 1]
        team.sweep(turns, earlier.value, read, write)


def scan_in_place(k: KernelBuilder, kind: Combiner, table: Buffer, rows: Expr, length: Expr) -> None:
    """Scan each row of a table in one launch. The rows hold the totals of pieces, so are never long."""
    lines = _Lines(k, kind, table.dtype, rows, length, ONE)
    with lines.teams(ONE) as team:
        team.sweep(
            lines.turns,
            lines.identity,
            lambda run, row, first: vectors.gather(k, run, lambda i: table[row * length + first + i], lines.identity),
            lambda run, row, first, totals: vectors.write(k, run, table, row * length + first, totals),
        )


def _identity(k: KernelBuilder, kind: Combiner, dtype: DType) -> Val:
    """The value that the combiner leaves all others alone with. For a sum of floats it is -0, as 0 would change -0."""
    is_float_sum = kind == Combiner.ADD and is_float(dtype)
    return k.const(-0.0, dtype) if is_float_sum else combining.identities(k, kind, [dtype])[0]


class _Lines:
    """The host's plan for `count` lines, of which `stride` lie side by side."""

    def __init__(self, k: KernelBuilder, kind: Combiner, dtype: DType, count: Expr, length: Expr, stride: Expr) -> None:
        self.k = k
        self.kind = kind
        self.identity = _identity(k, kind, dtype)
        self.count = k.let(count)
        self.length = length
        self.abreast = power_of_two(k, stride, WARP)  # teams whose members alternate
        # With many lines, no team needs to be larger than its share of a warp.
        wanted = maximum(floordiv(ENOUGH_THREADS, k.let(maximum(self.count, 1))), floordiv(WARP, self.abreast))
        self.team = power_of_two(
            k, minimum(runs_to_plan_for(count, length), wanted, floordiv(BLOCK, self.abreast)), BLOCK
        )
        self.span = k.let(minimum(self.team * self.abreast, BLOCK))  # the threads of those teams
        self.turns = k.let(ceildiv(length, self.team * LANES))

    @contextmanager
    def teams(self, pieces: Expr) -> Generator["_Team"]:
        """A launch with a team for each piece of each line."""
        k = self.k
        abreast = self.abreast
        in_block = k.let(floordiv(BLOCK, self.team))
        with launch(k, k.let(ceildiv(self.count, in_block)) * pieces) as t:
            seat = k.let(t.thread % self.span)
            line = k.let(t.block // pieces * in_block + t.thread // self.span * abreast + seat % abreast)
            yield _Team(self, t, line, k.let(t.block % pieces), seat, k.let(seat // abreast), less(line, self.count))


@dataclass
class _Team:
    """The threads that scan one piece of one line, as one of them sees it.

    A team whose line does not exist still runs, with nothing to read, because all threads must join shuffles and
    barriers.
    """

    lines: _Lines
    t: Threads
    line: Expr
    piece: Expr
    seat: Expr  # among the threads of the teams that are abreast
    member: Expr
    exists: Expr

    def merge(self, earlier: Val, later: Val) -> Val:
        return combining.merge(self.lines.kind, earlier, later)

    def sweep(
        self,
        turns: Expr,
        start: Val,
        read: Callable[[Run, Expr, Expr], Val],
        write: Callable[[Run, Expr, Expr, Val], None] | None,
    ) -> Val:
        """Scan the piece, and give its last total."""
        k = self.t.k
        lines = self.lines
        carry = k.var(start)
        with k.range(0, turns) as turn:
            first = k.let((self.piece * turns + turn) * lines.team + self.member) * LANES
            run = Run(LANES, lines.length - first, self.exists)
            values = read(run, self.line, first)
            own = [values.lane(0)]
            for lane in range(1, LANES):
                own.append(self.merge(own[-1], values.lane(lane)))
            before, total = self.across_members(own[-1])
            if write is not None:
                write(run, self.line, first, self.merge(self.merge(carry.value, before), vectors.joined(own)))
            carry.value = self.merge(carry.value, total)
        return carry.value

    def across_members(self, value: Val) -> tuple[Val, Val]:
        """The total of the values that earlier members pass, and of all."""
        t = self.t
        k = self.t.k
        lines = self.lines
        if lines.team == 1:
            return lines.identity, value
        abreast = lines.abreast
        span = lines.span
        seat = k.let(self.seat % WARP)
        for distance in (1, 2, 4, 8, 16):
            if (is_teammate := less(abreast, distance + 1) * less(distance - 1, seat)) != 0:
                merged = self.merge(t.shuffle(value, t.thread - distance), value)
                value = Val(k, BOOL, is_teammate).select(merged, value)
        before = k.var(lines.identity)
        if (has_earlier := less(abreast - 1, seat)) != 0:
            before.value = Val(k, BOOL, has_earlier).select(t.shuffle(value, t.thread - abreast), lines.identity)
        last = t.thread - self.seat + minimum(span, WARP) - abreast + self.seat % abreast  # in the team's first warp
        total = k.var(t.shuffle(value, last) if span.bounds[0] <= WARP else lines.identity)
        if (has_warps := less(WARP, span)) != 0:
            with k.provided(has_warps):
                totals = t.shared(BLOCK, value.dtype)
                earlier = k.var(lines.identity)
                totals[t.thread] = value
                total.value = lines.identity
                t.barrier()
                with k.range(0, span // WARP) as warp:
                    earlier.value = Val.of_index(k, self.seat // WARP - warp).eq(0).select(total.value, earlier.value)
                    total.value = self.merge(total.value, totals[last + warp * WARP])
                t.barrier()
                before.value = self.merge(earlier.value, before.value)
        return before.value, total.value
