"""Reduce several rows of a large matrix side by side.

    for i: y[i] = f(sum_j x[i, j])    =>    for each group: totals = sum_j (x[a, j], x[b, j], x[c, j], x[d, j])
                                                            for each of its rows i: y[i] = f(its total)

One stream of loads leaves a core waiting for memory, where several keep it busy. The rows of a group lie a quarter of
the matrix apart, so that each stream is long however short a row is. Every row is summed by the same code, so equal
rows give equal results.
"""

from dataclasses import dataclass
from itertools import takewhile

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.algebra import Expr, ceildiv, less, minimum
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.index import Symbols
from mlc.lowering.analysis.cost import op_cost, trip_count
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.dsl.values import index_value
from mlc.lowering.loops.nests import inline_body, partial_results
from mlc.lowering.rewriting import KernelPass, rewrite

GROUP = 4
MIN_ROWS = 64  # so that threads still have enough groups to share
MIN_ROW_BYTES = 512
MIN_BYTES = 1 << 20
MAX_COST = 8  # of a term; a dearer one takes longer to compute than to fetch
MAX_STREAMS = 2  # in each row


def _setup(op: loop.ParallelOp, inner: loop.ReduceOp) -> list[Operation]:
    return list(takewhile(lambda other: other is not inner, op.body.block.ops))


def _only_computes(op: Operation) -> bool:
    return bool(op.results) and not op.regions and not isinstance(op, loop.ScratchOp | loop.SlotOp)


def _streamed_reduction(op: loop.ParallelOp, symbols: Symbols) -> tuple[loop.ReduceOp, int] | None:
    """The body's one inner loop, if that is a cheap reduction along rows, and the bytes that it reads for each term.

    A body with a check is left alone, so that the first row to fail is the one reported.
    """
    loops = [inner for inner in op.body.block.ops if inner.regions or isinstance(inner, ctl.CheckOp)]
    if len(loops) != 1 or not isinstance(inner := loops[0], loop.ReduceOp) or len(inner.results) != 1:
        return None
    *terms, _ = inner.body.block.ops
    start, stop = symbols.read(inner)[0]
    if start != 0 or any(op.is_ancestor(var.payload.owner) for var in stop.vars):
        return None
    if not all(map(_only_computes, (*_setup(op, inner), *terms))) or sum(map(op_cost, terms)) > MAX_COST:
        return None
    down, along = (symbols.variable(level.counter) for level in (op, inner))
    offsets = {load: symbols.read(load)[0][0] for load in terms if isinstance(load, loop.LoadOp)}
    streams = [load for load, offset in offsets.items() if offset.stride(down) != 0 and offset.stride(along) != 0]
    if not 0 < len(streams) <= MAX_STREAMS or any(offsets[stream].stride(along) != 1 for stream in streams):
        return None
    return inner, sum(loop.stored_dtype(stream.buffer).itemsize for stream in streams)


def _is_large(rows: Expr, row_bytes: Expr) -> Expr:
    """1 if the matrix is large enough, and else 0."""
    needs = ((rows, MIN_ROWS), (row_bytes, MIN_ROW_BYTES), (rows * row_bytes, MIN_BYTES))
    return minimum(*(less(least - 1, size) for size, least in needs))


class GroupReductions(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        k = KernelBuilder.before(op)
        is_outermost = isinstance(op.parent_op(), func.FuncOp)
        if (found := _streamed_reduction(op, k.symbols)) is None:
            return
        inner, term_bytes = found
        is_large = _is_large(trip_count(op, k.symbols), trip_count(inner, k.symbols) * term_bytes)
        if is_large == 0 or (is_large != 1 and not is_outermost):
            return
        if is_large != 1:  # with dynamic sizes, a small matrix keeps the loop as it is
            with k.provided(1 - is_large):
                k.insert(op.clone())
        with k.provided(is_large):
            self.group(k, op, inner, rewriter)
        rewriter.erase(op)

    def group(self, k: KernelBuilder, op: loop.ParallelOp, inner: loop.ReduceOp, rewriter: PatternRewriter) -> None:
        start, stop = k.symbols.read(op)[0]
        length = k.symbols.read(inner)[0][1]
        groups = ceildiv(stop - start, GROUP)

        def term(row: Expr, column: Expr) -> Val:
            copies: dict[SSAValue, SSAValue] = {op.counter: index_value(k, row), inner.counter: index_value(k, column)}
            for original in (*_setup(op, inner), *list(inner.body.block.ops)[:-1]):
                k.location = original.location
                k.insert(original.clone(copies))
            return partial_results(k, inner, [copies.get(value, value) for value in ctl.yielded(inner.body.block)])[0]

        with k.parallel(0, groups) as group:
            rows = [minimum(start + group + member * groups, stop - 1) for member in range(GROUP)]
            results = k.reduce(inner.kind, 0, length, lambda column: [term(row, column) for row in rows])
            totals = k.scratch(GROUP, results[0].dtype)
            for member, result in enumerate(results):
                totals[member] = result
            with k.range(0, ceildiv(stop - start - group, groups)) as member:
                rewriter.replace(inner, [], [totals[member].ssa])
                inline_body(k, op, start + group + member * groups)


@dataclass(frozen=True)
class GroupRows(KernelPass):
    """Reduce four rows of a large matrix at a time, to have more loads under way."""

    name = "group-rows"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, GroupReductions())
