"""Run order-free loops across SIMD lanes.

A loop becomes a main loop on whole vectors, several registers wide, and a tail. With a static count the tail is one
vector of just the right length; with a dynamic count it is a masked loop, or the scalar one where masks are slow.

    parallel i < n: y[i] = f(x[i])      =>      for v < n // 32: y[32 v : 32 v + 32] = f(x[32 v : 32 v + 32])
                                                the last n % 32 elements, under a mask

`vector_plan.py` chooses the loop and the lanes, and `loops/widen.py` rebuilds the body.
"""

import functools
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects import func
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra, target
from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import I32, I64
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.cleanup import remove_dead_code
from mlc.lowering.cpu.vector_plan import VectorPlanner
from mlc.lowering.dsl import Accumulator, KernelBuilder, Val
from mlc.lowering.loops.nests import accumulator, inline_body, partial_results
from mlc.lowering.loops.widen import Widener
from mlc.lowering.rewriting import KernelPass, rewrite

VECTORS_PER_TEST = 8
FEW_VECTORS = 4  # a loop over that many is best unrolled in full


def _can_stop_early(op: loop.ParallelOp | loop.ReduceOp, vectors: Expr) -> bool:
    """Whether the loop is a long `any` or `all`, with no check that its remaining iterations might fail."""
    if not isinstance(op, loop.ReduceOp) or op.kind not in (Combiner.OR, Combiner.AND) or set(op.result_types) != {i1}:
        return False
    return vectors.bounds[1] >= 4 * VECTORS_PER_TEST and not any(isinstance(inner, ctl.CheckOp) for inner in walk(op))


@contextmanager
def _until_decided(k: KernelBuilder, vectors: Expr, totals: Accumulator) -> Generator[Expr]:
    """Like `k.range(0, vectors)`, but it stops soon after one lane has settled each answer."""
    done = k.var(k.const(0, I64))

    def is_open() -> Val:
        settled = [(total if totals.kind == Combiner.OR else ~total).any() for total in totals.values]
        return (done.value < Val.of_index(k, vectors)) & ~functools.reduce(Val.__and__, settled)

    with k.while_(is_open):
        first = done.value.as_index()
        with k.range(0, algebra.minimum(VECTORS_PER_TEST, vectors - first)) as i:
            yield first + i
        done.value += VECTORS_PER_TEST


@dataclass
class WidenLoop(RewritePattern):
    planner: VectorPlanner
    leftovers: set[Operation] = field(default_factory=set[Operation])  # inside scalar tails, so not worth the code

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp | loop.ReduceOp, rewriter: PatternRewriter) -> None:
        if op in self.leftovers:
            return
        plan = self.planner.plan(op)
        symbols = self.planner.symbols
        if plan.lanes == 1:
            return
        k = KernelBuilder.before(op, symbols)
        variation = Variation(op, symbols)
        start, stop = symbols.read(op)[0]
        count = algebra.maximum(stop - start, 0)
        lanes = plan.lanes
        while lanes >= 2 * count.bounds[1] and lanes > 2:
            lanes //= 2
        totals = accumulator(k, op, lanes) if isinstance(op, loop.ReduceOp) else None

        def run(first: Expr, width: int, mask: Val | None = None) -> None:
            widener = Widener(k, variation, first, width, mask)
            widener.run(op.body.block)
            if isinstance(op, loop.ReduceOp) and totals:
                widener.accumulate(op, totals, masked=True, fresh=count.value is not None and count.value <= lanes)

        whole = count // lanes
        rest = ZERO if (stop - start) % lanes == 0 else count % lanes
        if whole != 0:
            is_unrolled = lanes > plan.native_lanes and whole.bounds[1] > FEW_VECTORS
            if totals and _can_stop_early(op, whole):
                vectors = _until_decided(k, whole, totals)
            else:
                vectors = k.range(0, whole, rolled=is_unrolled)
            with vectors as i:
                run(start + i * lanes, lanes)
        done = start + whole * lanes
        is_scalar = rest == 1 or (rest.value is None and plan.tail_lanes == 1)
        if rest.value is None and not is_scalar:
            width = min(plan.tail_lanes, lanes)
            with k.range(0, algebra.ceildiv(rest, width), rolled=True) as i:
                run(done + i * width, width, k.step(I32, width) < Val.of_index(k, rest - i * width, I32))
        elif rest.value and not is_scalar:
            run(done, rest.value)

        if totals:
            totals.merge_lanes()
        if is_scalar:
            self.leftovers.update(walk(op.body))
            with k.range(0, rest, rolled=True) as i:
                terms = inline_body(k, op, done + i)
                if isinstance(op, loop.ReduceOp) and totals:
                    totals.add(partial_results(k, op, terms))
        rewriter.replace(op, [], [value.ssa for value in totals.values] if totals else [])


@dataclass(frozen=True)
class Vectorize(KernelPass):
    """Run one loop of each nest across SIMD lanes."""

    name = "vectorize"

    def run(self, function: func.FuncOp) -> None:
        pattern = WidenLoop(VectorPlanner(target.current(), Symbols()))
        rewrite(function, pattern)
        remove_dead_code(function)
