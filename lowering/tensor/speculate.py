"""Compute both arms of a cheap scalar branch, and select.

`a < b and b < c` is two branches, each of which the CPU may mispredict. With both comparisons made, one is left:

    %both = ctl.if %first -> i1 {                       %c = ten.extract %x[%i + 1]
      %c = ten.extract %x[%i + 1]                       %second = arith.cmpf olt, %b, %c
      %second = arith.cmpf olt, %b, %c          =>      %both = arith.select %first, %second, %false
      ctl.yield %second
    } else { ctl.yield %false }

An element that might not exist has a check in its arm, which keeps the branch. A check for overflow does not: it tests
0 in place of its value if its arm is not taken.
"""

from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.dtypes import BOOL
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.cost import is_cheap_arithmetic
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.rewriting import TensorPass, blocks
from mlc.lowering.tensor.check_sizes import check_sizes

MAX_OPS = 8  # in both arms, which is less work than one misprediction

_DIVISIONS = (arith.DivfOp, arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)


def _is_cheap(op: Operation, is_condition: bool) -> bool:
    """Whether the op is cheap enough to run when its arm is not taken.

    A load can miss the cache, which is worth the risk only to save a branch that another one depends on.
    """
    if isinstance(op, ten.ExtractOp):
        return is_condition
    if isinstance(op, ctl.CheckOp):
        (_, low, high), details = op.exprs.data
        return op.error.data == "range" and not details and (low.value or 1) < 0 < (high.value or 0)
    return is_cheap_arithmetic(op) and not isinstance(op, _DIVISIONS)


def _can_speculate(op: ctl.IfOp) -> bool:
    if not op.results or any(types.is_tensor(result) or types.is_index(result) for result in op.results):
        return False
    is_condition = all(types.dtype_of(result) == BOOL for result in op.results)
    inner = [each for block in blocks(op) for each in block.ops if each is not block.last_op]
    return len(inner) <= MAX_OPS and all(_is_cheap(each, is_condition) for each in inner)


def _check_only_if(check: ctl.CheckOp, condition: SSAValue, wanted: bool) -> None:
    """Make a check test 0, which passes, unless the condition has this value."""
    k = KernelBuilder.before(check, ten.Sizes())
    (value, low, high), _ = k.symbols.read(check)
    number = Val.of_index(k, value)
    tested = k.wrap(condition).select(number, 0) if wanted else k.wrap(condition).select(0, number)
    check.rebind([[tested.as_index(), low, high], []])


def _speculate(op: ctl.IfOp) -> None:
    if_true, if_false = (ctl.yielded(block) for block in blocks(op))
    selects = [arith.SelectOp(op.selector, a, b) for a, b in zip(if_true, if_false, strict=True)]
    for select in selects:
        select.location = op.location
    for block, is_taken_if in zip(blocks(op), (True, False), strict=True):
        for check in [inner for inner in block.ops if isinstance(inner, ctl.CheckOp)]:
            _check_only_if(check, op.selector, is_taken_if)
        Rewriter.erase_op(ctl.terminator(block))
        Rewriter.inline_block(block, InsertPoint.before(op))
    Rewriter.replace_op(op, selects, [select.result for select in selects])


def speculate_in(block: Block) -> None:
    """Speculate each `if` of the block that allows it, inner before outer."""
    for op in list(block.ops):
        if isinstance(op, ctl.BranchOp | ctl.LoopOp):  # in a map, the vectoriser masks the arms itself
            for inner in blocks(op):
                speculate_in(inner)
        if isinstance(op, ctl.IfOp) and _can_speculate(op):
            _speculate(op)


@dataclass(frozen=True)
class Speculate(TensorPass):
    """Turn cheap branches on scalars into selects."""

    name = "speculate"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        speculate_in(function.body.block)
