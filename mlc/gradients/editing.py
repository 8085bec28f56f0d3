"""Changing ops that have been traced already. Their results stay the same values, so tracers of them stay valid."""

from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import Expr, Shape
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.dialects.walking import walk
from mlc.frontend.tracing.places import location
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.lowering.rewriting import blocks, captured


def ops_from(first: Operation | None) -> list[Operation]:
    """An op and those that follow it in its block."""
    found: list[Operation] = []
    while first is not None:
        found.append(first)
        first = first.next_op
    return found


def all_ops(roots: Iterable[Operation]) -> Iterator[Operation]:
    return (op for root in roots for op in walk(root))


def block_of(value: SSAValue) -> Block:
    owner = value.owner
    return owner if isinstance(owner, Block) else cast(Block, owner.parent)


def used_inside(op: Operation) -> list[SSAValue]:
    """The values from outside that an op's regions use."""
    used = (value for block in blocks(op) for inner in block.ops for value in captured(inner))
    return [value for value in dict.fromkeys(used) if not op.is_ancestor(value.owner)]


def used_by(forward_ops: Sequence[Operation]) -> list[SSAValue]:
    """The values that some consecutive ops use and do not define."""
    defined = {result for op in forward_ops for result in op.results}
    return list(dict.fromkeys(value for op in forward_ops for value in captured(op) if value not in defined))


def copy_of(x: Tracer) -> Tracer:
    """The same tensor as a new value, whose uses can be told from those of the old."""
    trace = current()
    return trace.tensor(trace.add(ten.AsShapeOp(trace.value(x), x.sizes)).result, x.sizes)


def is_defined_inside(op: Operation, sizes: Iterable[Expr]) -> bool:
    """Whether any of the sizes depends on a value from inside the op."""
    return any(op.is_ancestor(var.payload.owner) for size in sizes for var in size.vars)


@contextmanager
def inserting(point: InsertPoint, like: Operation) -> Generator[Block]:
    """Trace into the middle of a block. The new ops belong to the same line as another."""
    trace = current()
    scope = Scope(trace)
    with trace.discarding_on_error(scope), trace.inside(scope), location(place_of(like)):
        yield scope.block
    Rewriter.inline_block(scope.block, point)


def after(value: SSAValue) -> InsertPoint:
    """Behind a value's definition, and behind the ops that give its sizes."""
    owner = value.owner
    following = owner.first_op if isinstance(owner, Block) else owner.next_op
    while isinstance(following, ten.DimOp):
        following = following.next_op
    return InsertPoint(block_of(value), following)


def before_end(block: Block) -> InsertPoint:
    return InsertPoint.before(ctl.terminator(block))


def typed_like(x: Tracer, like: SSAValue) -> SSAValue:
    """The tensor, with a `?` in its type wherever another has one."""
    trace = current()
    value = trace.value(x)
    if types.static_shape(value) == types.static_shape(like):
        return value
    return trace.add(ten.AsShapeOp(value, x.sizes, types.static_shape(like))).result


def steady_sizes(op: Operation, position: int) -> tuple[Expr | None, ...]:
    """The sizes of a carry or of a branch's result, with None for each that is not the same on every way there."""
    if isinstance(op, ctl.LoopOp):
        incoming = [op.inits[position], ctl.yielded(op.body.block)[position]]
    else:
        incoming = [ctl.yielded(block)[position] for block in blocks(op)]
    shapes: list[Shape] = [current().sizes.shape(value) for value in incoming]
    return tuple(
        first if all(other == first for other in others) and not is_defined_inside(op, [first]) else None
        for first, *others in zip(*shapes, strict=True)
    )


def add_result(op: Operation, like: SSAValue) -> OpResult:
    """Give an op one more result. The caller makes each region yield one more value."""
    result = OpResult(like.type, op, len(op.results))
    op.results = SSAValues([*op.results, result])
    return result


def add_carry(loop: ctl.LoopOp, init: SSAValue) -> tuple[BlockArgument, OpResult]:
    """Give a loop one more carry, and return its argument in the body and its result.

    The caller makes the body yield it.
    """
    count = len(loop.results)
    loop.operands = [*loop.operands[:count], init, *loop.operands[count:]]
    arguments = [block.insert_arg(init.type, len(block.args)) for block in blocks(loop)]
    return arguments[-1], add_result(loop, init)


def yield_too(block: Block, value: SSAValue) -> None:
    """Let a block yield one more value."""
    end = ctl.terminator(block)
    end.operands = [*end.operands, value]


def erase_values(ops: Sequence[Operation], values: Container[SSAValue]) -> None:
    """Erase these values: the ops that give them, and their places among the carries and results of the others."""
    for op in reversed(list(all_ops(ops))):
        dropped = {result.index for result in op.results if result in values}
        if op.regions and dropped and (len(dropped) < len(op.results) or not isinstance(op, ten.MapOp)):
            _drop_results(op, dropped)
        elif dropped:
            op.detach()
            op.drop_all_references()


def _drop_results(op: Operation, dropped: set[int]) -> None:
    """Remove the results at these positions from an op with regions, and their carries and yields."""

    def kept(values: Iterable[SSAValue]) -> list[SSAValue]:
        return [value for position, value in enumerate(values) if position not in dropped]

    for block in blocks(op):
        if isinstance(end := ctl.terminator(block), ctl.YieldOp):
            end.operands = kept(end.operands)
    if isinstance(op, ctl.LoopOp):
        for argument in [argument for position in dropped for argument in ctl.carry_arguments(op, position)]:
            argument.block.erase_arg(argument, safe_erase=False)
        op.operands = kept(op.operands)
    if isinstance(op, ten.MapOp):
        count, *rows = current().sizes.read(op)
        op.rebind([count, *(row for position, row in enumerate(rows) if position not in dropped)])
    op.results = SSAValues([result for result in op.results if result.index not in dropped])
    for position, result in enumerate(op.results):
        result.index = position
