"""Remove what only differentiation reads, so that no later pass need know of it.

    %y = ten.with_rule "erfc" (%series, %x)        =>        func.return %series
    func.return %y

The mark of a tape moves to the function, where it lets a failed allocation name the remedy.
"""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.rewriter import Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import TensorPass


def drop_derivative_marks(function: func.FuncOp, kept: Container[str] = ()) -> None:
    """A `ten.with_rule` stays if its rule is among those to be `kept`."""
    for op in list(walk(function)):
        if isinstance(op, ten.WithRuleOp) and op.rule.data not in kept:
            Rewriter.replace_op(op, [], list(op.values))
        elif op.attributes:
            op.attributes.pop(ctl.CHECKPOINT, None)
            if op.attributes.pop(ten.TAPE, None) is not None:
                function.attributes[ten.TAPE] = ctl.MARK


@dataclass(frozen=True)
class DropDerivativeMarks(TensorPass):
    """Remove the ops and attributes that say how to differentiate the program."""

    name = "drop-derivative-marks"

    def run(self, function: func.FuncOp) -> None:
        drop_derivative_marks(function)
