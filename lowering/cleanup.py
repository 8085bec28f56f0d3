"""Eliminate common subexpressions and dead code, at any level above the llvm dialect.

    %a = ten.exp %x
    %b = ten.exp %x             =>      %a = ten.exp %x
    %unused = ten.sin %x

xDSL's own `cse` and `dce` are right on these ops too, but do less. They keep a check that repeats another, and a loop's
carry or a branch's result that nothing needs.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import effects
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import FunctionPass, blocks, erase, take_regions


def share_subexpressions(function: func.FuncOp) -> None:
    _share(function.body.block, {})


def _share(block: Block, seen: dict[Hashable, Operation]) -> None:
    added: list[Hashable] = []
    for op in list(block.ops):
        for inner in blocks(op):
            _share(inner, seen)
        if effects.is_pure(op) or isinstance(op, ctl.CheckOp):  # a check that has passed would pass again
            key = (op.name, *op.operands, frozenset(op.properties.items()))
            if (first := seen.get(key)) is not None and first.result_types != op.result_types:
                key = (*key, op.result_types)  # rare, and types are slow to hash
            if (first := seen.setdefault(key, op)) is op:
                added.append(key)
            else:
                Rewriter.replace_op(op, [], first.results)
    for key in added:
        del seen[key]


class _Liveness:
    """Marks what the function's results and effects need, following each carry through its loop separately.

    A check is an effect, so the loops and branches around it stay even if nothing needs their results.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.ops: set[Operation] = {function}
        self.values: set[SSAValue] = set()
        self.pending: list[Operation | SSAValue] = [ctl.terminator(function.body.block)]
        self.pending += [op for op in walk(function) if op is not function and not effects.is_removable(op)]
        while self.pending:
            item = self.pending.pop()
            if isinstance(item, SSAValue) and item not in self.values:
                self._need_value(item)
            elif isinstance(item, Operation) and item not in self.ops:
                self._need_op(item)

    def _need_op(self, op: Operation) -> None:
        self.ops.add(op)
        if (parent := op.parent_op()) is not None:
            self.pending.append(parent)
        self.pending += op.operands[len(op.results) if isinstance(op, ctl.LoopOp) else 0 :]
        if isinstance(op, ctl.WhileOp):
            self.pending.append(ctl.terminator(op.test.block))
        elif op.regions and not isinstance(op, ctl.LoopOp | ctl.BranchOp):
            self.pending += op.results

    def _need_value(self, value: SSAValue) -> None:
        self.values.add(value)
        if isinstance(value, OpResult):
            op, position = value.op, value.index
        else:
            assert isinstance(value, BlockArgument)
            op = value.block.parent_op()
            position = value.index - 1 if isinstance(op, ctl.ForOp) else value.index  # after the counter
            if not isinstance(op, ctl.LoopOp) or position < 0:
                return
        self.pending.append(op)
        if isinstance(op, ctl.LoopOp):
            self.pending += [op.results[position], op.operands[position], ctl.yielded(op.body.block)[position]]
        else:
            self.pending += [ctl.yielded(block)[position] for block in blocks(op)]


def remove_dead_code(function: func.FuncOp) -> None:
    live = _Liveness(function)
    for op in list(function.walk(reverse=True, region_first=True)):
        if op not in live.ops:
            if not isinstance(op, ctl.YieldOp):
                erase(op)
        elif isinstance(op, ctl.LoopOp | ctl.BranchOp) and not live.values.issuperset(op.results):
            drop_results(op, [result.index for result in op.results if result not in live.values])


def drop_results(op: ctl.LoopOp | ctl.BranchOp, positions: list[int]) -> Operation:
    """Replace a loop or a branch by one without these results, which nothing else may use."""
    dropped = set(positions)
    for block in blocks(op):
        if isinstance(end := ctl.terminator(block), ctl.YieldOp):
            end.operands = [value for position, value in enumerate(end.operands) if position not in dropped]
    operands = list(op.operands)
    if isinstance(op, ctl.LoopOp):
        operands = [value for position, value in enumerate(operands) if position not in dropped]
        for argument in [argument for position in positions for argument in ctl.carry_arguments(op, position)]:
            argument.block.erase_arg(argument, safe_erase=False)
    kept = [result for result in op.results if result.index not in dropped]
    smaller = type(op).create(
        operands=operands,
        result_types=[result.type for result in kept],
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        regions=take_regions(op),
    )
    Rewriter.insert_op(smaller, InsertPoint.before(op))
    for old, new in zip(kept, smaller.results, strict=True):
        old.replace_all_uses_with(new)
    erase(op)
    return smaller


@dataclass(frozen=True)
class EliminateCommonSubexpressions(FunctionPass):
    """Replace an op by an equal one that comes before it."""

    name = "cse"

    def run(self, function: func.FuncOp) -> None:
        share_subexpressions(function)


@dataclass(frozen=True)
class EliminateDeadCode(FunctionPass):
    """Remove the ops, loop carries and branch results that nothing needs."""

    name = "dce"

    def run(self, function: func.FuncOp) -> None:
        remove_dead_code(function)
