"""Make an update in a loop the last use of its input, so that it can write over it.

Functional code may read the old tensor after it has made the new one, and each such read costs a copy of the whole.
Two rewrites remove the usual ones. An update moves down, behind the reads that do not depend on it:

    %b = ten.update_slice %a, %x ...            %y = ten.slice %a ...
    %y = ten.slice %a ...               =>      %b = ten.update_slice %a, %x ...

And a choice between a tensor and its update becomes an update with a choice of elements:

    where(p, update(a, x), a)           =>      update(a, where(p, x, slice(a)))
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis import updates
from mlc.lowering.analysis.access import Update
from mlc.lowering.rewriting import TensorPass, ancestor_in, blocks, captured, erase, insert_before
from mlc.lowering.tensor.check_sizes import check_sizes


def _move(ops: list[Operation], point: InsertPoint) -> None:
    for op in ops:
        op.detach()
    Rewriter.insert_op(ops, point)


def _up_to_last_reader(update: Update) -> list[Operation]:
    """The ops that follow an update, as far as the last that reads its input."""
    block = update.parent
    assert block is not None
    readers = {ancestor_in(block, use.operation) for use in update.input.uses}
    following: list[Operation] = []
    op = update.next_op
    while op is not None and op is not block.last_op:
        following.append(op)
        op = op.next_op
    while following and following[-1] not in readers:
        following.pop()
    return following


def _sink(update: Update) -> None:
    """Move an update, and what depends on it, behind the last read of its input that does not."""
    moved: list[Operation] = [update]
    dependent: set[SSAValue] = {update.result}
    last_read: tuple[Operation, int] | None = None  # with how many of `moved` come before it
    for op in _up_to_last_reader(update):
        used = captured(op)
        if not dependent.isdisjoint(used):
            if not isinstance(op, ten.TensorOp):  # it may be a check, which must stay before what it guards
                break
            moved.append(op)
            dependent.add(op.result)
        elif update.input in used and not isinstance(op, Update):
            last_read = op, len(moved)
    if last_read is not None:
        reader, count = last_read
        _move(moved[:count], InsertPoint.after(reader))


def _is_maskable(op: object) -> bool:
    return isinstance(op, ten.UpdateSliceOp) or (isinstance(op, ten.ScatterOp) and op.kind == Combiner.SET)


def _made_only_for(value: SSAValue, user: Operation) -> list[Operation]:
    """The tensor ops of the user's block that serve only to compute the value for it, in order."""
    found: list[Operation] = []
    members: set[Operation] = set()
    op = user.prev_op
    while op is not None:
        if isinstance(op, ten.TensorOp) and op.result.first_use is not None:
            allowed = members | {user} if op.result is value else members
            if all(use.operation in allowed for use in op.result.uses):
                found.append(op)
                members.add(op)
        op = op.prev_op
    return found[::-1]


class _Side:
    """One operand of a `where`: a chain of updates of some base, which nothing else needs."""

    def __init__(self, value: SSAValue, where: ten.WhereOp) -> None:
        self.value = self.base = value
        self.ops = _made_only_for(value, where) if _is_maskable(value.owner) else []
        self.updates: list[Update] = []
        while isinstance(op := self.base.owner, Update) and _is_maskable(op) and op in self.ops:
            self.updates.append(op)
            self.base = op.input

    def mask(self, flag: SSAValue, sizes: ten.Sizes, *, is_taken_if: bool) -> None:
        """Let each update write what was there before, unless this side is the one that is taken."""
        for op in self.updates:
            shape, like = sizes.shape(op.update), types.static_shape(op.update)
            if isinstance(op, ten.UpdateSliceOp):
                old = insert_before(ten.SliceOp(op.input, sizes.read(op)[0], shape, op.steps.data), op).result
            else:
                old = insert_before(ten.GatherOp(op.input, op.indices, op.axes.data), op).result
            old = insert_before(ten.AsShapeOp(old, shape, like), op).result
            condition = insert_before(ten.BroadcastOp(flag, shape, like), op).result
            options = (op.update, old) if is_taken_if else (old, op.update)
            op.operands[list(op.operands).index(op.update, 1)] = insert_before(
                ten.WhereOp(condition, *options), op
            ).result


def _sole_condition(where: ten.WhereOp, sizes: ten.Sizes) -> SSAValue | None:
    """The condition, if one element decides for all."""
    spread = where.operands[0].owner
    if isinstance(spread, ten.BroadcastOp) and algebra.product(sizes.shape(spread.input)) == 1:
        return spread.input
    return None


def _mask_updates(where: ten.WhereOp, sizes: ten.Sizes) -> None:
    """Turn a choice between two chains of updates of one tensor into one chain, whose updates choose their elements."""
    if (condition := _sole_condition(where, sizes)) is None:
        return
    first, second = (_Side(value, where) for value in where.operands[1:])
    if first.base is not second.base or not (first.updates or second.updates) or first.base.type != where.result.type:
        return
    if first.updates and any(isinstance(op, ten.GatherScatterOp) for op in second.ops):
        return  # it would see the first side's updates, and might raise for what it then finds
    flag = insert_before(ten.ReshapeOp(condition, []), where).result
    _move([*first.ops, *second.ops], InsertPoint.before(where))
    for op in second.ops:
        op.operands = [first.value if operand is first.base else operand for operand in op.operands]
    first.mask(flag, sizes, is_taken_if=True)
    second.mask(flag, sizes, is_taken_if=False)
    where.result.replace_all_uses_with(second.value if second.updates else first.value)
    erase(where)


def _order_block(block: Block, sizes: ten.Sizes, *, is_in_loop: bool) -> None:
    for op in list(block.ops):
        if is_in_loop and isinstance(op, ten.WhereOp):
            _mask_updates(op, sizes)
        for inner in blocks(op):
            _order_block(inner, sizes, is_in_loop=is_in_loop or isinstance(op, ctl.LoopOp))
    for op in list(block.ops) if is_in_loop else ():
        if isinstance(op, Update) and not updates.is_nearly_all(op.update, op.input, sizes):
            _sink(op)


@dataclass(frozen=True)
class OrderUpdates(TensorPass):
    """In loops, let an update be the last use of its input."""

    name = "order-updates"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        _order_block(function.body.block, ten.Sizes(), is_in_loop=False)
