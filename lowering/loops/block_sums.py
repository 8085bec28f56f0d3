"""Keep long float sums accurate, where one running float32 total would lose the small terms.

sum(x[i] for i < n)     =>      sum(float64(sum(x[i] for i in block)) for each block)
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import F64, is_float
from mlc.base.functions import Combiner
from mlc.dialects import loop, types
from mlc.dialects.index import Symbols
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.loops.nests import inline_body
from mlc.lowering.rewriting import KernelPass, rewrite

BLOCK = 2048  # terms, which vectors spread over some 32 accumulators


def _sums_blocks(op: loop.ReduceOp) -> bool:
    """Whether the reduction already adds up other sums in float64."""
    return types.dtype_of(op.results[0]) == F64 and any(isinstance(inner, loop.ReduceOp) for inner in op.body.block.ops)


class BlockLongSum(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ReduceOp, rewriter: PatternRewriter) -> None:
        if op.kind != Combiner.ADD or not is_float(types.dtype_of(op.results[0])):
            return
        k = KernelBuilder.before(op, Symbols())
        start, stop = k.symbols.read(op)[0]
        if algebra.proves_le(stop - start, BLOCK) or _sums_blocks(op):
            return

        def block_sum(block: Expr) -> list[Val]:
            first = start + block * BLOCK
            count = algebra.minimum(BLOCK, stop - first)
            sums = k.reduce(Combiner.ADD, 0, count, lambda i: [k.wrap(v) for v in inline_body(k, op, first + i)])
            return [total.astype(F64) for total in sums]

        totals = k.reduce(Combiner.ADD, 0, algebra.ceildiv(stop - start, BLOCK), block_sum)
        results = [total.astype(types.dtype_of(old)).ssa for total, old in zip(totals, op.results, strict=True)]
        rewriter.replace(op, [], results)


@dataclass(frozen=True)
class BlockSums(KernelPass):
    """Split long float sums into blocks, for accuracy."""

    name = "block-sums"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, BlockLongSum())
