"""Compute before a loop what each of its iterations would compute again.

    for i:                              e = exp(w)
        x = exp(w) @ x          =>      for i:
                                            x = e @ x

A cheap op stays, since it fuses into its user and would otherwise have to be stored. So does an op that can raise,
since the loop may run zero times, and one that may rely on a check inside the loop.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import effects
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Selection
from mlc.lowering.analysis.cost import element_count
from mlc.lowering.analysis.epilogues import is_pad
from mlc.lowering.rewriting import TensorPass, blocks
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.fusion_plan import CHEAP

MAX_GROWTH = 4  # of a hoisted result, over the largest tensor that it is computed from
SMALL_RESULT = 1 << 16  # elements, which are kept whatever the growth


class _Invariants:
    def __init__(self, loop: ctl.LoopOp, block: Block, sizes: ten.Sizes) -> None:
        self.sizes = sizes
        self.movable: dict[SSAValue, int] = {}  # with the size of the largest tensor that each is computed from
        self.ops: list[ten.TensorOp] = []
        for op in list(block.ops):
            if not isinstance(op, ten.TensorOp) or not self._is_safe(op):
                continue
            if all(value in self.movable or not loop.is_ancestor(value.owner) for value in op.operands):
                sources = [self.movable.get(tensor, self._count(tensor)) for tensor in op.tensors]
                own_memory = self._count(op.result) if isinstance(op, ten.ConstantOp) else 0
                self.movable[op.result] = max(sources, default=own_memory)
                self.ops.append(op)

    def _count(self, value: SSAValue) -> int:
        return element_count(value, self.sizes)

    def _is_safe(self, op: ten.TensorOp) -> bool:
        return effects.is_pure(op) and not op.checks_elements and not self.sizes.requirements(op)

    def _is_costly(self, op: ten.TensorOp) -> bool:
        if self._count(op.result) > max(MAX_GROWTH * self.movable[op.result], SMALL_RESULT):
            return False
        if isinstance(op, ten.FunctionOp):
            return op.FUNCTION.cost > CHEAP
        if isinstance(op, ten.UpdateSliceOp):
            return is_pad(op, op.update) and any(isinstance(use.operation, ten.WindowOp) for use in op.result.uses)
        return isinstance(op, ten.CombiningOp | ten.ProductOp | ten.KeepOp | Selection)

    def chosen(self) -> list[ten.TensorOp]:
        """The costly ops, and what they need."""
        needed: set[Operation | Block] = set()
        for op in reversed(self.ops):
            if op in needed or self._is_costly(op):
                needed.update([op, *(operand.owner for operand in op.operands)])
        return [op for op in self.ops if op in needed]


@dataclass(frozen=True)
class Hoist(TensorPass):
    """Move costly tensor ops that are loop-invariant out of their loops."""

    name = "hoist"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        sizes = ten.Sizes()
        for loop in [op for op in function.walk(region_first=True) if isinstance(op, ctl.LoopOp)]:
            for block in blocks(loop):
                for op in _Invariants(loop, block, sizes).chosen():
                    op.detach()
                    Rewriter.insert_op(op, InsertPoint.before(loop))
