"""Take what does not change out of loops over scalars: first values, then the branches on them.

Names that trade arrays (`u, v = v, u`) leave a branch at each access, which hides that the loop is independent:

    for i:                                      if swapped:
        if swapped: u[i] = f(v[i])      =>          for i: u[i] = f(v[i])
        else:       v[i] = f(u[i])              else:
                                                    for i: v[i] = f(u[i])
"""

from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import effects, types
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.cleanup import remove_dead_code, share_subexpressions
from mlc.lowering.rewriting import TensorPass, blocks, take_branch
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.raise_loops import plain_loops
from mlc.lowering.tensor.simplify import ForwardUnchangedValues

MAX_SHARED_OPS = 100  # of a loop that lie outside its branches on one condition, and so are compiled twice

_DIVISIONS = (arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)


def _can_run_early(op: Operation) -> bool:
    """Whether the op may run ahead of its place: it gives a scalar, cannot fail, and relies on no check."""
    if isinstance(op, ten.ExtractOp):
        return not types.rank(op.input)
    return effects.is_arithmetic(op) and not isinstance(op, _DIVISIONS)


def _is_invariant(value: SSAValue, loop: Operation) -> bool:
    return not loop.is_ancestor(value.owner)


def _hoist_scalars(loop: ctl.LoopOp) -> None:
    for block in blocks(loop):
        for op in list(block.ops):
            if _can_run_early(op) and all(_is_invariant(operand, loop) for operand in op.operands):
                op.detach()
                Rewriter.insert_op(op, InsertPoint.before(loop))


def _branches_on(loop: Operation, condition: SSAValue) -> list[ctl.IfOp]:
    """The `if`s in the loop that test this condition, inner before outer."""
    return [op for op in walk(loop) if isinstance(op, ctl.IfOp) and op.selector is condition][::-1]


def _condition_to_test_first(loop: ctl.ForOp) -> SSAValue | None:
    """An invariant condition that chooses which tensors the loop updates, if little of the loop lies outside that."""
    for op in walk(loop.body):
        if isinstance(op, ctl.IfOp) and any(map(types.is_tensor, op.results)) and _is_invariant(op.selector, loop):
            inside = {inner for branch in _branches_on(loop, op.selector) for inner in walk(branch)}
            if sum(inner not in inside for inner in walk(loop)) <= MAX_SHARED_OPS:
                return op.selector
    return None


def _unswitch(loop: ctl.ForOp, condition: SSAValue) -> None:
    arms: list[Block] = []
    for taken in range(2):
        copy = loop.clone()
        arms.append(Block([copy, ctl.YieldOp(copy.results)]))
        for branch in _branches_on(copy, condition):
            take_branch(branch, taken, PatternRewriter(branch))
    outer = ctl.IfOp(condition, arms)
    outer.location = loop.location
    Rewriter.replace_op(loop, outer)


@dataclass(frozen=True)
class UnswitchLoops(TensorPass):
    """Compute invariant scalars before their loops, and test an invariant condition there too."""

    name = "unswitch-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        loops = list(plain_loops(function.body.block))
        for loop in reversed(loops):
            _hoist_scalars(loop)
        has_changed = False
        for loop in loops:
            is_gone = not function.is_ancestor(loop)  # with a loop around it
            if isinstance(loop, ctl.ForOp) and not is_gone and (condition := _condition_to_test_first(loop)):
                _unswitch(loop, condition)
                has_changed = True
        if has_changed:
            forward_unchanged_carries(function)


def forward_unchanged_carries(function: func.FuncOp) -> None:
    """Drop each carry that its loop only passes on. Inner loops come first, which frees those of outer ones."""
    forward = ForwardUnchangedValues(ten.Sizes())
    for loop in reversed(list(plain_loops(function.body.block))):
        forward.match_and_rewrite(loop, PatternRewriter(loop))
    share_subexpressions(function)
    remove_dead_code(function)
