"""Make explicit what tensor ops require of dynamic sizes, so that later passes may assume it.

    %sum = ten.add %a, %b : tensor<?xf32>       ctl.check %n == %m shape "the operands of add differ ..."
                                            =>  %sum = ten.add %a, %b : tensor<?xf32>

What the algebra proves, and what has been checked on every path to the op, costs nothing.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import Expr
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.lowering.rewriting import TensorPass, blocks

CHECKED = "mlc.sizes_checked"

Fact = tuple[Expr, Expr | int, Expr | int]


def check_sizes(function: func.FuncOp) -> None:
    """Does nothing the second time, so each pass that relies on the checks can ask for them."""
    if CHECKED not in function.attributes:
        function.attributes[CHECKED] = UnitAttr()
        _check_block(function.body.block, ten.Sizes(), set())


def _check_block(block: Block, sizes: ten.Sizes, facts: set[Fact]) -> None:
    learned: list[Fact] = []

    def is_new(required: ctl.Requirement) -> bool:
        if required[:3] in facts:
            return False
        facts.add(required[:3])
        learned.append(required[:3])
        return True

    for op in list(block.ops):
        needs: list[ctl.Requirement] = []
        if isinstance(op, ctl.CheckOp):
            is_new(op.requirement(sizes.read(op)))
        elif isinstance(op, ten.TensorOp | ten.ExtractOp):
            needs = sizes.requirements(op)
        for required in filter(is_new, needs):
            check = ctl.CheckOp(required)
            check.location = op.location
            Rewriter.insert_op(check, InsertPoint.before(op))
        for inner in blocks(op):
            _check_block(inner, sizes, facts)
    facts.difference_update(learned)


@dataclass(frozen=True)
class CheckSizes(TensorPass):
    """Insert a run-time check for each requirement on sizes that cannot be proved."""

    name = "check-sizes"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
