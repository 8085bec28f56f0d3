"""Split a loop that tests its counter into a bulk, where every test is true, and the borders around it.

    for j < n: y[j] = x[j - 1] if 0 < j else 0    =>    for j in 1..n: y[j] = x[j - 1]
                                                        for the others: as before

Only the deepest such loop of a nest is split. Tests of outer counters are the same in every lane, so cost little.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Call, Expr
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.cleanup import remove_dead_code
from mlc.lowering.dsl import KernelBuilder, Val, combining
from mlc.lowering.loops.nests import inline_body, partial_results
from mlc.lowering.rewriting import KernelPass, rewrite, take_branch


def _guards(op: ctl.CountedOp, symbols: Symbols) -> Iterator[tuple[ctl.IfOp, Expr, int]]:
    """Each branch that is taken if `margin + stride * counter` is not negative, with that margin and stride."""
    counter = symbols.variable(op.counter)
    for inner in walk(op.body):
        if isinstance(inner, ctl.IfOp) and isinstance(test := inner.selector.owner, arith.IndexCastOp):
            if not isinstance(call := symbols(test.input).atom, Call) or call.name != "lt":
                continue
            slack = call.args[1] - call.args[0] - 1
            if (stride := slack.stride(counter)) is not None and stride.value:
                margin = slack - stride * counter.expr
                if not any(op.is_ancestor(var.payload.owner) for var in margin.vars):
                    yield inner, margin, stride.value


class PeelLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp | loop.ReduceOp, rewriter: PatternRewriter) -> None:
        if ctl.REPLAYED in op.attributes:  # whose iterations must be able to run in their order
            return
        k = KernelBuilder.before(op)
        deeper = (inner for inner in walk(op.body) if isinstance(inner, loop.ParallelOp | loop.ReduceOp))
        if not (guards := list(_guards(op, k.symbols))) or any(any(_guards(inner, k.symbols)) for inner in deeper):
            return
        start, stop = k.symbols.read(op)[0]
        low = algebra.maximum(start, *(-(margin // stride) for _, margin, stride in guards if stride > 0))
        high = algebra.minimum(stop, *(margin // -stride + 1 for _, margin, stride in guards if stride < 0))
        low = algebra.minimum(low, stop)
        high = algebra.maximum(high, low)

        def part(begin: Expr, end: Expr, is_bulk: bool) -> list[Val]:
            copy = k.insert(op.clone())
            if is_bulk:
                copies = dict[Operation, Operation](zip(walk(op), walk(copy), strict=True))
                for guard, _, _ in reversed(guards):
                    take_branch(copies[guard], 0, rewriter)
            copy.rebind([[begin, end]])
            return partial_results(k, copy, copy.results) if isinstance(copy, loop.ReduceOp) else []

        if isinstance(op, loop.ReduceOp):  # in order, because the first of equal extremes wins
            parts = [part(*span) for span in ((start, low, False), (low, high, True), (high, stop, False))]
            totals = combining.combine(op.kind, combining.combine(op.kind, parts[0], parts[1]), parts[2])
            rewriter.replace(op, [], [total.ssa for total in totals])
            return
        part(low, high, is_bulk=True)
        with k.range(start, stop - (high - low)) as i:
            inline_body(k, op, i + algebra.less(low - 1, i) * (high - low))
        rewriter.erase(op)


@dataclass(frozen=True)
class PeelBorders(KernelPass):
    """Take the tests for the borders of pads and rolls out of the bulk of each loop."""

    name = "peel-borders"

    def run(self, function: func.FuncOp) -> None:
        if any(isinstance(op, ctl.IfOp) for op in walk(function)):
            rewrite(function, PeelLoop())
            remove_dead_code(function)
