"""Share the outermost loops of kernels among threads.

    loop.parallel %i = 0 to %n { ... }      =>      loop.launch @task0(...) [items, work]
                                                    func.func @task0(%begin, %end, ...) { loop.parallel ... }

An item is one vector's worth of iterations, and the thread pool hands out runs of items. A reduction first becomes a
parallel loop over chunks. Their number depends on its length alone, so its result does not depend on the threads.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra, target
from mlc.base.abi import PARALLEL_WORK
from mlc.base.algebra import ceildiv, minimum
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import estimate, expected_trip_count, trip_count, work
from mlc.lowering.cpu.vector_plan import VectorPlanner
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.loops.nests import accumulator, inline_body, partial_results, sole_inner_loop
from mlc.lowering.rewriting import Names, Outliner, ancestors, captured, functions, rewrite

CHUNKS = 64  # enough items to balance the threads of a large machine


def _is_worth_sharing(op: loop.ParallelOp | loop.ReduceOp, symbols: Symbols) -> bool:
    """Whether the loop has enough work for threads.

    It is enough that an outermost loop may be long. One inside a counted loop is launched over and over, so must be
    expected to be.
    """
    around = list(ancestors(op))[:-1]
    if any(isinstance(outer, loop.ParallelOp | loop.ReduceOp) or isinstance(op, loop.ReduceOp) for outer in around):
        return False
    total = work(op, symbols)
    repeats = any(isinstance(outer, ctl.ForOp) for outer in around)
    return (estimate(total) if repeats else total.bounds[1]) >= PARALLEL_WORK


def _lanes(op: loop.ParallelOp | loop.ReduceOp, symbols: Symbols) -> int:
    """The iterations in one item. An item is a whole vector of the loop, so that only the last has a tail."""
    return VectorPlanner(target.current(), symbols).plan(op).lanes


def _least_piece(op: loop.ParallelOp | loop.ReduceOp, symbols: Symbols) -> int:
    """How many iterations are worth handing to a thread."""
    each = estimate(work(op, symbols)) // expected_trip_count(op, symbols)
    lanes = _lanes(op, symbols)
    return max(PARALLEL_WORK // (8 * lanes * max(each, 1)), 1) * lanes


class ChunkReduction(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ReduceOp, rewriter: PatternRewriter) -> None:
        k = KernelBuilder.before(op)
        if not _is_worth_sharing(op, k.symbols):
            return
        start, stop = k.symbols.read(op)[0]
        lanes = _lanes(op, k.symbols)
        length = algebra.maximum(ceildiv(stop - start, CHUNKS * lanes) * lanes, _least_piece(op, k.symbols))
        chunks = minimum(ceildiv(stop - start, length), CHUNKS)
        partials = [k.scratch(CHUNKS, value.dtype) for value in partial_results(k, op, op.results)]
        with k.parallel(0, chunks) as chunk:
            first = start + chunk * length
            count = minimum(length, stop - first)
            results = k.reduce(op.kind, 0, count, lambda i: partial_results(k, op, inline_body(k, op, first + i)))
            for partial, result in zip(partials, results, strict=True):
                partial[chunk] = result
        totals = accumulator(k, op)
        with k.range(0, chunks) as chunk:
            totals.add([partial[chunk] for partial in partials])
        rewriter.replace(op, [], [value.ssa for value in totals.values])


class ShareInnerLoop(RewritePattern):
    """Merge an outer loop that may be too short to keep the threads busy with pieces of the loop inside it."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        k = KernelBuilder.before(op)
        inner = sole_inner_loop(op)
        if not isinstance(inner, loop.ParallelOp) or not _is_worth_sharing(op, k.symbols):
            return
        rows = trip_count(op, k.symbols)
        start, stop = k.symbols.read(inner)[0]
        if rows.bounds[0] >= CHUNKS // 2 or work(inner, k.symbols).bounds[1] < PARALLEL_WORK // 8:
            return
        if _lanes(op, k.symbols) > 1 or any(op.is_ancestor(var.payload.owner) for var in start.vars | stop.vars):
            return
        length = _least_piece(inner, k.symbols)
        top = k.symbols.read(op)[0][0]
        pieces = ceildiv(stop - start, length)
        with k.parallel(0, rows * pieces) as item:
            inline_body(k, op, top + item // pieces, until=inner)
            first = start + item % pieces * length
            with k.parallel(0, minimum(length, stop - first)) as i:
                inline_body(k, inner, first + i)
        rewriter.erase(op)


@dataclass
class LaunchLoop(RewritePattern):
    module: ModuleOp
    names: Names

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        symbols = Symbols()
        if not _is_worth_sharing(op, symbols):
            return
        start, stop = symbols.read(op)[0]
        lanes = _lanes(op, symbols)
        items = ceildiv(stop - start, lanes)
        total = work(op, symbols)
        if items.bounds[1] <= 1:
            return
        outliner = Outliner()
        begin, end = (algebra.Var(outliner.parameter(op.counter, (0, items.bounds[1]))).expr for _ in range(2))
        last = start + end * lanes
        op.rebind([[start + begin * lanes, last if (stop - start) % lanes == 0 else minimum(last, stop)]])
        for value in captured(op):
            if value.owner is not outliner.block:
                outliner.pass_in(value, symbols(value).bounds if types.is_index(value) else None)
        name = self.names.fresh("task")
        rewriter.insert(loop.LaunchOp(name, outliner.arguments, [items, total]))
        outliner.adopt([op])
        self.module.body.block.add_op(outliner.finish(name, [], op))


@dataclass(frozen=True)
class Parallelize(ModulePass):
    """Turn the outermost loops of kernels into tasks for the thread pool, where there may be enough work."""

    name = "parallelize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tasks = {inner.callee.data for inner in walk(op) if isinstance(inner, loop.LaunchOp)}
        launch = LaunchLoop(op, Names(op))
        for function in functions(op):
            if signature.symbol_name(function) not in tasks and _has_loops(function):
                rewrite(function, ChunkReduction(), ShareInnerLoop())
                rewrite(function, launch)


def _has_loops(function: Operation) -> bool:
    return any(isinstance(op, loop.ParallelOp | loop.ReduceOp) for op in walk(function))
