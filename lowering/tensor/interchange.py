"""Swap two nested loops, if the inner one is independent but walks down columns.

    for j in range(1, m):                           for i in range(n):
        for i in range(n):                  =>          for j in range(1, m):
            a[i, j] += a[i, j - 1]                          a[i, j] += a[i, j - 1]

The iterations of the inner loop must keep apart over the whole nest. Then all that touch one element have the same `i`,
and stay in their order. The nest then reads memory in order, and its independent loop starts once.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis import dependence
from mlc.lowering.analysis.cost import is_cheap_arithmetic
from mlc.lowering.rewriting import TensorPass
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.raise_loops import plain_loops


def _can_sink(op: Operation) -> bool:
    """Whether an op between two nested loops only does arithmetic, so that it may move into the inner one."""
    return isinstance(op, ten.AsShapeOp) or is_cheap_arithmetic(op)


def _inner_loop(outer: ctl.ForOp) -> ctl.ForOp | None:
    """The loop that the body consists of, if it has the same range each time and passes all carries through."""
    inner, *others = [op for op in outer.body.block.ops if not _can_sink(op)]
    if not isinstance(inner, ctl.ForOp) or len(others) != 1 or inner.step.data != 1 or outer.step.data != 1:
        return None
    if any(outer.is_ancestor(operand.owner) for operand in inner.symbol_values):
        return None
    restated = (op.symbol_values for op in outer.body.block.ops if isinstance(op, ten.AsShapeOp))
    if any(outer.is_ancestor(symbol.owner) for symbols in restated for symbol in symbols):
        return None
    takes_carries = [_unshaped(init) for init in inner.inits] == list(outer.carries)
    gives_results = [_unshaped(value) for value in ctl.yielded(outer.body.block)] == list(inner.results)
    return inner if takes_carries and gives_results else None


def _unshaped(value: SSAValue) -> SSAValue:
    return _unshaped(op.input) if isinstance(op := value.owner, ten.AsShapeOp) else value


def _strided_accesses(nest: ctl.ForOp, counter: Var, sizes: ten.Sizes) -> int:
    """How many reads and writes go to another row when the counter moves."""
    indices = (sizes.read(op)[0] for op in walk(nest) if isinstance(op, ten.ExtractOp | ten.InsertOp))
    return sum(any(counter in position.vars for position in index[:-1]) for index in indices)


def _should_swap(outer: ctl.ForOp, inner: ctl.ForOp, sizes: ten.Sizes) -> bool:
    if not all(map(types.is_tensor, outer.carries)) or dependence.error_kinds(outer):
        return False
    if any(isinstance(op, ctl.SendOp | ctl.LoopOp) for op in walk(inner.body)):
        return False
    down, along = (_strided_accesses(outer, sizes.variable(loop.counter), sizes) for loop in (inner, outer))
    if down <= along:
        return False
    accesses = dependence.tensor_accesses(outer, sizes)
    return all(found is not None and dependence.are_independent(found, inner, sizes, scope=outer) for found in accesses)


def _swap(outer: ctl.ForOp, inner: ctl.ForOp, sizes: ten.Sizes) -> None:
    """Let the two loops trade their ranges and counters. The scalar ops between them move into the inner one."""
    scalars = [op for op in outer.body.block.ops if _can_sink(op) and not isinstance(op, ten.AsShapeOp)]
    for op in reversed(scalars):
        op.detach()
        Rewriter.insert_op(op, InsertPoint.at_start(inner.body.block))
    ranges = [sizes.read(loop) for loop in (outer, inner)]
    uses = [list(loop.counter.uses) for loop in (outer, inner)]
    for loop, own_range, own_uses in zip((inner, outer), ranges, uses, strict=True):
        loop.rebind(own_range)
        for use in own_uses:
            use.operation.operands[use.index] = loop.counter
    outer.location, inner.location = inner.location, outer.location
    outer.attributes, inner.attributes = inner.attributes, outer.attributes


@dataclass(frozen=True)
class InterchangeLoops(TensorPass):
    """Move an independent loop that walks down columns outside the loop around it."""

    name = "interchange-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        for outer in list(plain_loops(function.body.block)):
            sizes = ten.Sizes()
            if isinstance(outer, ctl.ForOp) and (inner := _inner_loop(outer)) and _should_swap(outer, inner, sizes):
                _swap(outer, inner, sizes)
