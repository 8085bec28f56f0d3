"""Choose the form of each matrix product and reduction, before fusion decides what to store.

matrix @ vector                 =>      sum(matrix * vector), which fuses
a small product of long axes    =>      sum(partial products), so that threads can share the blocks
sum down a large matrix         =>      sum(sums of blocks of rows), which stays in the cache
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.dtypes import is_half, widened
from mlc.base.functions import Combiner
from mlc.base.limits import MAX_WIDENED_BYTES
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.layout import views
from mlc.lowering.analysis.weights import Derivation
from mlc.lowering.kernels.matmul.blocking import MAX_STEP_TERMS
from mlc.lowering.kernels.roots import has_long_rows
from mlc.lowering.rewriting import TensorPass, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.simplify import SizedPattern

SMALL_PRODUCT = 512  # multiplications for each matrix, below which packing them costs more than it saves
SMALL_SIDE = 96  # of a result that has too few blocks to share
CACHED_BYTES = 512 * 1024  # an operand up to this size stays in cache whichever way it is walked
BLOCK_ROWS = 16  # that a prefetcher can follow at once
BLOCK_ELEMENTS = 4096
STREAMED_COLUMNS = 64  # of weights, from which on their panels give threads enough to share
STREAMED_ROWS = 64  # long ones, which the kernel takes a few at a time


def is_too_small_for_tiles(op: ten.DotOp, sizes: ten.Sizes) -> bool:
    m, depth = sizes.shape(op.lhs)[-2:]
    n = sizes.shape(op.rhs)[-1]
    return n == 1 or (m * depth * n).bounds[1] <= SMALL_PRODUCT or depth.bounds[1] <= 4


def _streams_weights(op: ten.DotOp, sizes: ten.Sizes) -> bool:
    """Whether the op multiplies one row by large constant weights, which are read fastest once they are packed."""
    *batch, depth, n = sizes.shape(op.rhs)
    is_large = (depth * n).bounds[0] * op.dtype.itemsize > MAX_WIDENED_BYTES and n.bounds[0] >= STREAMED_COLUMNS
    return not batch and is_large and sizes.shape(op.lhs)[-2] == 1 and Derivation.of(op.rhs) is not None


class ThinProductIsReduction(SizedPattern):
    """With a vector on one side no element is used twice, so a product is a multiply and a sum, which fuse."""

    def is_thin(self, op: ten.DotOp) -> bool:
        return self.sizes.shape(op.lhs)[-2] == 1 or is_too_small_for_tiles(op, self.sizes)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.DotOp, rewriter: PatternRewriter) -> None:
        if not self.is_thin(op):
            return
        *batch, m, depth = self.sizes.shape(op.lhs)
        n = self.sizes.shape(op.rhs)[-1]

        def spread(operand: SSAValue, shape: list[algebra.Expr | int]) -> SSAValue:
            if is_half(op.dtype):
                operand = rewriter.insert(ten.CastOp(operand, widened(op.dtype))).result
            return rewriter.insert(ten.BroadcastOp(rewriter.insert(ten.ReshapeOp(operand, shape)).result, full)).result

        full = [*batch, m, depth, n]
        factors = spread(op.lhs, [*batch, m, depth, 1]), spread(op.rhs, [*batch, 1, depth, n])
        terms = rewriter.insert(ten.FUNCTION_OPS["mul"](*factors)).result
        total = rewriter.insert(ten.ReduceOp(terms, [len(batch) + 1], Combiner.ADD)).result
        self.replace(op, rewriter.insert(ten.CastOp(total, op.dtype)).result if is_half(op.dtype) else total, rewriter)


class SplitDeepProduct(SizedPattern):
    """A small result gives threads nothing to share, unless each takes a part of the long inner axis."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.DotOp, rewriter: PatternRewriter) -> None:
        shape = self.sizes.shape(op.result)
        depth = self.sizes.shape(op.lhs)[-1]
        count = algebra.product(shape)
        is_convolution = any(isinstance(view, ten.WindowOp) for view in views(op.lhs))
        is_small = count.bounds[1] <= SMALL_SIDE**2 and shape[-1].bounds[1] <= 2 * SMALL_SIDE
        if not is_half(op.dtype) and is_small and not is_convolution and depth.bounds[1] >= 8 * MAX_STEP_TERMS:
            block = MAX_STEP_TERMS * (1 if count.bounds[1] <= 4 * MAX_STEP_TERMS else 4)
            parts = rewriter.insert(ten.PartialDotOp(op.lhs, op.rhs, block)).result
            self.replace(op, rewriter.insert(ten.ReduceOp(parts, [0], Combiner.ADD)).result, rewriter)


class SplitColumnReduction(SizedPattern):
    """Walking down whole columns of a large matrix defeats the cache. Reduce blocks of rows first."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ReduceOp, rewriter: PatternRewriter) -> None:
        shape = self.sizes.shape(op.input)
        if not op.axes.data or op.kind.finds_position or is_half(op.dtype) or op.is_bool_arithmetic or op.is_ordered:
            return
        axis = op.axes.data[-1]
        rows = estimate(shape[axis])
        columns = estimate(algebra.product(shape[axis + 1 :]))
        block = max(BLOCK_ROWS, BLOCK_ELEMENTS // max(columns, 1))
        if has_long_rows(op.input, axis, self.sizes) and rows >= 8 * STREAMED_ROWS:
            block = STREAMED_ROWS
        if columns <= 1 or rows < 4 * block or rows * columns * op.dtype.itemsize <= CACHED_BYTES:
            return
        if isinstance(op.input.owner, ten.PartialReduceOp) and None in types.static_shape(op.input):
            return
        op.operands[0] = rewriter.insert(ten.PartialReduceOp(op.input, axis, block, op.kind)).result
        rewriter.notify_op_modified(op)


@dataclass
class _UnlessStreamed(SizedPattern):
    pattern: SizedPattern

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (isinstance(op, ten.DotOp) and _streams_weights(op, self.sizes)):
            self.pattern.match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class SplitReductions(TensorPass):
    """Turn thin matrix products into sums, and split long reductions into blocks."""

    name = "split-reductions"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        if any(isinstance(op, ten.DotOp | ten.ReduceOp) for op in walk(function)):
            sizes = ten.Sizes()
            patterns = (ThinProductIsReduction, SplitDeepProduct, SplitColumnReduction)
            rewrite(function, *(_UnlessStreamed(sizes, pattern(sizes)) for pattern in patterns), repeat=True)
