"""Map one step of a kernel to a grid of threads.

A nest of parallel loops takes a thread for each item, or a block if there are long loops inside to share: along a row,
neighbouring threads then read neighbouring elements. Where only the sizes can tell, both are built.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import cast

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, less
from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop
from mlc.dialects.index import Symbols
from mlc.dialects.loop import OrderFree
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.dsl.threads import BLOCK, Threads, launch
from mlc.lowering.gpu.spaces import Space, order_free_loops, widen
from mlc.lowering.gpu.teams import MIN_SHARED_LOOP, Team, has_large_scratch, team_size
from mlc.lowering.loops.nests import partial_results
from mlc.lowering.rewriting import erase

MAX_BLOCKS = 1 << 20  # after which each takes several turns
FEW_BLOCKS = 1024  # enough to fill a card, where each block has a cost of its own
ENOUGH_COLUMNS = 8192  # for a thread each
SHORT_REDUCTION = 8192  # elements, which each block that needs the result can reduce for itself
_MIN_WIDE_ITEMS = 256  # below which more threads are better than wider ones


class Grid:
    """Builds launches before an op. Each begins by computing `prelude`, the ops on the device's data that it needs."""

    def __init__(self, anchor: Operation, prelude: Sequence[Operation]) -> None:
        self.k = KernelBuilder.before(anchor)
        self.prelude = prelude
        self.reductions = list(order_free_loops(prelude))

    @contextmanager
    def _launch(self, blocks: Expr, threads: Expr) -> Generator[tuple[Threads, dict[SSAValue, SSAValue]]]:
        """A launch that starts with the prelude. It yields the threads, and the copies of the prelude's values.

        Ops that are added to `team_ops` meanwhile are run by whole blocks.
        """
        k = self.k
        copies = dict[SSAValue, SSAValue]()
        self.team_ops: list[Operation] = []
        self.wide: list[OrderFree] = []
        with launch(k, blocks, threads) as t:
            location = k.location
            for op in self.prelude:
                k.location = op.location
                self.team_ops.append(k.insert(op.clone(copies)))
            k.location = location
            body = k.scopes[-1].block
            yield t, copies
        built = cast(gpx.LaunchOp, body.parent_op())
        if threads != 1:
            Team(built, self.wide).run(self.team_ops)
        for op in self.wide:
            widen(op)
        for scratch in [op for op in walk(built) if isinstance(op, loop.ScratchOp)]:  # which are a thread's own
            scratch.rebind([[Symbols().read(scratch)[0][0].bounds[1]]])

    def run_once(self, ops: Sequence[Operation]) -> None:
        """Launch sequential code: on one thread, or on one block if it has loops to share."""
        k = self.k
        loops = [*self.reductions, *order_free_loops(ops)]
        is_small = not loops and not any(has_large_scratch(op, k.symbols) for op in ops)
        with self._launch(ONE, ONE if is_small else algebra.expr(BLOCK)) as (_, copies):
            for op in ops:
                k.location = op.location
                self.team_ops.append(k.insert(op.clone(copies)))

    def run_parallel(self, op: loop.ParallelOp) -> None:
        k = self.k
        by_thread = k.let(_prefers_threads(Space(op, k.symbols)))
        if by_thread != 0:
            with k.provided(by_thread):
                self._thread_for_each(op)
        if by_thread != 1:
            with k.provided(1 - by_thread):
                self._block_for_each(op)

    def _thread_for_each(self, op: loop.ParallelOp) -> None:
        space = Space(op, self.k.symbols)
        space.use_lanes(_MIN_WIDE_ITEMS)
        threads = BLOCK if self.reductions else min(max(-(-space.items.bounds[1] // gpx.WARP), 1) * gpx.WARP, BLOCK)
        with self._turns(ceildiv(space.items, threads), algebra.expr(threads), op) as (t, copy, turn):
            own = Space(copy, self.k.symbols)
            item = turn * threads + t.thread
            own.lanes = space.lanes
            with self.k.provided(less(item, space.items) if space.items % threads != 0 else ONE):
                own.run(self.k, item, self.wide)

    def _block_for_each(self, op: loop.ParallelOp) -> None:
        k = self.k
        space = Space(op, k.symbols)
        inner = [*space.inner_spaces(), *(Space(reduction, k.symbols) for reduction in self.reductions)]
        threads = k.let(team_size(inner, op) // gpx.WARP) * gpx.WARP
        with self._turns(space.size, threads, op) as (_, copy, turn):
            own = Space(copy, k.symbols)
            inside = [inner for inner in own.body.ops if inner is not own.body.last_op]
            own.run(k, turn, self.wide)
            self.team_ops += inside

    @contextmanager
    def _turns(
        self, count: Expr, threads: Expr, op: loop.ParallelOp
    ) -> Generator[tuple[Threads, loop.ParallelOp, Expr]]:
        """A launch in which some block takes each turn from 0 to count, with a copy of the loop to take apart."""
        k = self.k
        count = self.k.let(count)
        limit = FEW_BLOCKS if self.reductions or _needs_device_scratch(op, k.symbols) else MAX_BLOCKS
        blocks = k.let(algebra.minimum(count, limit))
        with self._launch(blocks, threads) as (t, copies):
            copy = k.insert(op.clone(copies))
            if count.bounds[1] <= limit:
                yield t, copy, t.block
            else:
                with k.range(0, ceildiv(count - t.block, limit)) as turn:
                    yield t, copy, k.let(turn * limit + t.block)
            erase(copy)


def _needs_device_scratch(op: Operation, symbols: Symbols) -> bool:
    """Whether the op may need more scratch memory than a block's shared memory holds."""
    scratches = [inner for inner in walk(op) if isinstance(inner, loop.ScratchOp)]
    sizes = (symbols.read(s)[0][0].bounds[1] * loop.stored_dtype(s.result).itemsize for s in scratches)
    return sum(sizes) > gpx.MAX_SHARED_BYTES // 2


def _prefers_threads(space: Space) -> Expr:
    """1 if a thread should take each item, 0 if a block should."""
    if has_large_scratch(space.op, space.symbols):
        return ZERO
    if not (inner := space.inner_spaces()):
        return ONE
    trip_count = algebra.maximum(*(_longest(nested, space.op) for nested in inner))
    is_short = less(trip_count, MIN_SHARED_LOOP)
    along_rows = sum(len(nested.contiguous_accesses()) for nested in inner)
    if along_rows >= sum(op.parent is not space.body for op, _ in space.contiguous_accesses()):
        return is_short
    return algebra.maximum(is_short, less(ENOUGH_COLUMNS - 1, space.size))


def _longest(space: Space, root: Operation) -> Expr:
    return algebra.maximum(space.size_outside(root), *(_longest(inner, root) for inner in space.inner_spaces()))


def share_among_blocks(op: loop.ReduceOp) -> None:
    """Rewrite a reduction that may be long as a parallel loop over chunks, and a short reduction of their results."""
    k = KernelBuilder.before(op)
    space = Space(op, k.symbols)
    each = [_longest(inner, op) for inner in space.inner_spaces()]
    if (space.size * algebra.maximum(1, *each)).bounds[1] <= SHORT_REDUCTION:
        return
    unit = 1 if any(estimate(size) >= MIN_SHARED_LOOP for size in each) else SHORT_REDUCTION // 2
    length = k.let(algebra.maximum(ceildiv(space.size, FEW_BLOCKS * unit), 1)) * unit
    chunks = k.let(algebra.minimum(ceildiv(space.size, length), FEW_BLOCKS))
    partials = [k.scratch(FEW_BLOCKS, value.dtype) for value in partial_results(k, op, op.results)]
    block, chunk = k.counted_block(0, chunks)  # a loop even if there is one chunk, so that it is a step of its own
    with k.inside(block, guarded=True):
        count = length if space.size % length == 0 else algebra.minimum(length, space.size - chunk * length)
        results = k.reduce(op.kind, 0, count, lambda i: space.run(k, chunk * length + i, []))
        for partial, result in zip(partials, results, strict=True):
            partial[chunk] = result
        k.insert(ctl.YieldOp())
    k.insert(loop.ParallelOp(0, chunks, block))
    totals = k.reduce(op.kind, 0, chunks, lambda chunk: [partial[chunk] for partial in partials])
    for old, total in zip(op.results, totals, strict=True):
        old.replace_all_uses_with(total.ssa)
    erase(op)
