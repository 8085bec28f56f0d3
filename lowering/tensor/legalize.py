"""Rewrite two things that are legal on tensors, but would mean something else as machine instructions.

ten.reduce add %flags : i1      =>      ten.reduce or %flags
ten.where %c, %a, %scalar       =>      ten.where %c, %a, (ten.broadcast %scalar)
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import WordAttr
from mlc.lowering.rewriting import TensorPass, rewrite


class BoolArithmeticIsLogic(RewritePattern):
    """Adding in i1 keeps only the low bit, so an even count of True would give False."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.CombiningOp, rewriter: PatternRewriter) -> None:
        if op.is_bool_arithmetic:
            op.combiner = WordAttr((Combiner.OR if op.kind == Combiner.ADD else Combiner.AND).value)
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class BoolReduceToOr(TensorPass):
    """Turn a sum over bool into OR, and a product into AND."""

    name = "bool-reduce-to-or"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, BoolArithmeticIsLogic())


@dataclass
class BroadcastWhereOperands(RewritePattern):
    sizes: ten.Sizes

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.WhereOp, rewriter: PatternRewriter) -> None:
        if op.is_uniform:
            return
        shape = self.sizes.shape(op.result)
        like = types.static_shape(op.result)
        for position, operand in enumerate(op.operands):
            if types.static_shape(operand) != like:
                op.operands[position] = rewriter.insert(ten.BroadcastOp(operand, shape, like)).result


@dataclass(frozen=True)
class BroadcastWhere(TensorPass):
    """Broadcast each operand of a where to the result's shape."""

    name = "broadcast-where"

    def run(self, function: func.FuncOp) -> None:
        rewrite(function, BroadcastWhereOperands(ten.Sizes()))


def missing_rewrite(op: Operation) -> str | None:
    """Why the op cannot become loops or scalars yet, if it cannot."""
    if isinstance(op, ten.CombiningOp) and op.is_bool_arithmetic:
        return f"cannot lower '{op.kind.value}' on i1: run {BoolReduceToOr.name} first"
    if isinstance(op, ten.WhereOp) and not op.is_uniform:
        return f"cannot lower operands of different shapes: run {BroadcastWhere.name} first"
    return None
