"""Choose the form of each matrix product and reduction for a GPU, which needs many more independent pieces.

sum(x, axis=0), for few long columns    =>      sum(partial sums of 64 rows, axis=0)
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.constants import Constant
from mlc.base.dtypes import F32, I64, is_half
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Elementwise, Reshaping
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.rewriting import TensorPass, ancestors, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.simplify import SizedPattern
from mlc.lowering.tensor.split_reductions import SplitDeepProduct, ThinProductIsReduction

ENOUGH_THREADS = 1 << 17  # to fill the largest cards
ENOUGH_BLOCKS = 512  # likewise
ROW_PIECE = 8192  # elements for one block
COLUMN_PIECE = 64  # elements for one thread
MAX_MAPPED_PRODUCT = 4096  # elements of a result that the threads of one map iteration compute by themselves


def _is_mapped(op: Operation) -> bool:
    return any(isinstance(outer, ten.MapOp) for outer in ancestors(op))


class SmallProductIsReduction(ThinProductIsReduction):
    def is_thin(self, op: ten.DotOp) -> bool:
        is_small = algebra.product(self.sizes.shape(op.result)).bounds[1] <= MAX_MAPPED_PRODUCT
        return super().is_thin(op) or (is_small and _is_mapped(op))


def _is_spread_again(value: SSAValue, depth: int = 8) -> bool:
    """Whether the value is soon broadcast, as in softmax, which is one kernel only while its reductions are whole."""
    users = [use.operation for use in value.uses]
    followed = (user.results[0] for user in users if depth and isinstance(user, Elementwise | Reshaping))
    is_broadcast = any(isinstance(user, ten.BroadcastOp) for user in users)
    return is_broadcast or any(_is_spread_again(result, depth - 1) for result in followed)


class SplitLongAxis(SizedPattern):
    """A block takes each row and a thread each column. If there may be too few of those, reduce pieces of them first.

    A reduction to one element is left whole: `convert-loops-to-gpu` shares that among blocks.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ReduceOp, rewriter: PatternRewriter) -> None:
        shape = self.sizes.shape(op.input)
        results = algebra.product(self.sizes.shape(op.result))
        if not op.axes.data or results.bounds[1] <= 1 or op.is_bool_arithmetic or op.is_ordered or _is_mapped(op):
            return
        axis = max(reversed(op.axes.data), key=lambda axis: estimate(shape[axis]))
        if all(later in op.axes.data or shape[later] == 1 for later in range(axis, len(shape))):
            piece = max(ROW_PIECE // max(estimate(algebra.product(shape[axis + 1 :])), 1), 1)
            may_be_few = results.bounds[0] < ENOUGH_BLOCKS
            is_wanted = may_be_few and (shape[axis].value is not None or not _is_spread_again(op.result))
        else:
            piece = COLUMN_PIECE
            is_wanted = results.bounds[0] < ENOUGH_THREADS
        if not is_wanted or shape[axis].bounds[1] <= 4 * piece or isinstance(op.input.owner, ten.PartialReduceOp):
            return
        if op.kind.finds_position:
            self.find_in_two_passes(op, shape, axis, piece, rewriter)
        elif is_half(op.dtype):
            wide = rewriter.insert(ten.CastOp(op.input, F32)).result
            total = rewriter.insert(op.applied_to(wide, op.axes.data)).result
            self.replace(op, rewriter.insert(ten.CastOp(total, op.dtype)).result, rewriter)
        else:
            op.operands[0] = rewriter.insert(ten.PartialReduceOp(op.input, axis, piece, op.kind)).result
            rewriter.notify_op_modified(op)

    def find_in_two_passes(
        self, op: ten.ReduceOp, shape: Shape, long: int, piece: int, rewriter: PatternRewriter
    ) -> None:
        """Replace an argmin or an argmax by two reductions: the extreme, and then the least position that holds it."""
        axes = op.axes.data
        like = types.static_shape(op.input)

        def add(new: ten.TensorOp) -> SSAValue:
            return rewriter.insert(new).result

        def spread(value: SSAValue, own: list[algebra.Expr | int]) -> SSAValue:
            return add(ten.BroadcastOp(add(ten.ReshapeOp(value, own)), shape, like))

        def reduce(value: SSAValue, kind: Combiner) -> SSAValue:
            return add(ten.ReduceOp(add(ten.PartialReduceOp(value, long, piece, kind)), axes, kind))

        best = reduce(op.input, Combiner.MIN if op.kind == Combiner.ARGMIN else Combiner.MAX)
        best = spread(best, [1 if axis in axes else size for axis, size in enumerate(shape)])
        equal, nan = (add(ten.FUNCTION_OPS[name](op.input, x)) for name, x in (("eq", best), ("ne", op.input)))
        positions = add(ten.IotaOp([algebra.product(shape[axis] for axis in axes)], 0, I64))
        positions = spread(positions, [size if axis in axes else 1 for axis, size in enumerate(shape)])
        nowhere = spread(add(ten.ConstantOp(Constant.of(np.array(algebra.INT_MAX)))), [])
        found = add(ten.WhereOp(add(ten.FUNCTION_OPS["or"](equal, nan)), positions, nowhere))
        self.replace(op, reduce(found, Combiner.MIN), rewriter)


@dataclass(frozen=True)
class SplitReductionsForGPU(TensorPass):
    """Turn thin matrix products into sums, and split long reductions among the blocks of a GPU."""

    name = "split-reductions-for-gpu"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        if any(isinstance(op, ten.DotOp | ten.ReduceOp) for op in walk(function)):
            sizes = ten.Sizes()
            patterns = (SmallProductIsReduction, SplitDeepProduct, SplitLongAxis)
            rewrite(function, *(pattern(sizes) for pattern in patterns), repeat=True)
