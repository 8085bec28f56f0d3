"""Merge two nested loops into one when nothing inside can tell the difference.

    for i < 100: for j < 3: y[i*3 + j] = x[i*3 + j]    =>    for t < 300: y[t] = x[t]

One long loop fills vectors and splits among threads better than many short ones.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.algebra import ZERO, Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects.index import IndexedOp, Symbols, substitute
from mlc.dialects.walking import walk
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.loops.nests import inline_body, sole_inner_loop
from mlc.lowering.rewriting import KernelPass, rewrite


class CollapseNest(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp | loop.ReduceOp, rewriter: PatternRewriter) -> None:
        if (inner := sole_inner_loop(op)) is not None and self.collapse(op, inner):
            rewriter.erase(inner)
            rewriter.notify_op_modified(op)

    def collapse(self, outer: ctl.CountedOp, inner: ctl.CountedOp) -> bool:
        symbols = Symbols()
        outer_start, rows = symbols.read(outer)[0]
        inner_start, columns = symbols.read(inner)[0]
        i, j = symbols.variable(outer.counter), symbols.variable(inner.counter)
        if inner is not outer.body.block.first_op or (outer_start, inner_start) != (0, 0) or i in columns.vars:
            return False
        if inner.properties.get("combiner") != outer.properties.get("combiner"):
            return False
        if tuple(ctl.yielded(outer.body.block)) != tuple(inner.results) or columns.bounds[0] < 0:
            return False

        def is_flat(e: Expr) -> bool:
            """Whether it depends on i and j through i * columns + j alone."""
            if i not in e.vars and j not in e.vars:
                return True
            outer_stride, inner_stride = e.stride(i), e.stride(j)
            return (
                inner_stride is not None and not inner_stride.vars & {i, j} and outer_stride == inner_stride * columns
            )

        for op in walk(inner.body):
            exprs = [e for group in symbols.read(op) for e in group] if isinstance(op, IndexedOp) else []
            plain = op.plain_operands if isinstance(op, IndexedOp) else op.operands
            if not all(map(is_flat, [*exprs, *(symbols(value) for value in plain if types.is_index(value))])):
                return False
        # The outer counter now runs over both ranges, and takes the inner one's place.
        flat = {i: ZERO, j: Var(outer.counter).expr}
        restated = {op: symbols.read(op) for op in walk(inner.body) if isinstance(op, IndexedOp)}
        for op, groups in restated.items():
            op.rebind(substitute(groups, flat.get))
        outer.rebind([[0, rows * columns]])
        ctl.terminator(outer.body.block).operands = inline_body(KernelBuilder.before(inner), inner, i.expr)
        return True


@dataclass(frozen=True)
class CollapseLoops(KernelPass):
    """Merge nested loops that walk memory as one."""

    name = "collapse-loops"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, CollapseNest(), repeat=True)
