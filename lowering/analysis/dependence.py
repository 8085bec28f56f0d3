"""Whether the iterations of a `ctl.for` can run in any order, and give the bits that they give in order.

They can if the loop carries nothing but tensors that it updates, and each iteration keeps to a part of its own. That is
so if all reads and writes of a tensor have one and the same index on some axis, and that index moves with the counter:

    for i in range(n):                  Axis 0 of `out` is always `i`, so the outer loop is independent.
        for j in range(1, m):           Axis 1 is both `j` and `j - 1`, so the inner one is not.
            out[i, j] += out[i, j - 1]
"""

from collections.abc import Container, Iterator

from xdsl.ir import Operation, SSAValue

from mlc.base.algebra import Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import blocks

Access = tuple[Expr | None, ...]  # the index on each axis, or None where it covers several elements


class _NotAnAccessError(Exception):
    """A tensor is used as a whole."""


def versions(tensor: SSAValue, root: Operation) -> Iterator[tuple[SSAValue, Operation, int]]:
    """Each use inside an op of the tensor and of its updates: the value, its user and the operand's number."""
    seen = {tensor}
    pending = [tensor]
    while pending:
        value = pending.pop()
        for use in value.uses:
            if use.operation is not root and root.is_ancestor(use.operation):
                yield value, use.operation, use.index
                later = set(_next_versions(use.operation, use.index, root)) - seen
                seen |= later
                pending += later


def _next_versions(user: Operation, operand: int, root: Operation) -> list[SSAValue]:
    parent = user.parent_op()
    match user:
        case ten.InsertOp() | ten.UpdateSliceOp() | ten.ScatterOp() | ten.ResizeOp() if operand == 0:
            return [user.result]
        case ctl.ForOp() | ctl.WhileOp():
            return [user.results[operand], *ctl.carry_arguments(user, operand)]
        case ctl.YieldOp() if parent is not root and isinstance(parent, ctl.LoopOp):
            return [parent.results[operand], *ctl.carry_arguments(parent, operand)]
        case ctl.YieldOp() if parent is not root and parent is not None:
            return [parent.results[operand]]
        case _:
            return []


def _accesses(loop: ctl.ForOp, position: int, sizes: ten.Sizes) -> Iterator[Access]:
    """The reads and writes of one carry, which must go on as that carry and no other."""
    uses = list(versions(loop.carries[position], loop))
    own = {value for value, _, _ in uses}
    if ctl.yielded(loop.body.block)[position] not in own:
        raise _NotAnAccessError
    for _, user, operand in uses:
        match user:
            case ten.ExtractOp() | ten.InsertOp() if operand == 0:
                yield sizes.read(user)[0]
            case ten.SliceOp() | ten.UpdateSliceOp() if operand == 0:
                extents = sizes.shape(user.result if isinstance(user, ten.SliceOp) else user.update)
                starts = sizes.read(user)[0]
                yield tuple(start if extent == 1 else None for start, extent in zip(starts, extents, strict=True))
            case ten.DimOp() | ten.AsShapeOp():
                pass
            case ctl.YieldOp() if user.parent_op() is loop and operand == position:
                pass
            case ctl.YieldOp() if user.parent_op() is not loop and _only_joins(user.parent_op(), operand, own):
                pass
            case ctl.ForOp() | ctl.WhileOp() if _only_joins(user, operand, own):
                pass
            case _:
                raise _NotAnAccessError


def _only_joins(op: Operation | None, position: int, own: Container[SSAValue]) -> bool:
    """Whether a result of a loop or a branch is a version of one tensor on every path."""
    if isinstance(op, ctl.LoopOp):
        return op.inits[position] in own and ctl.yielded(op.body.block)[position] in own
    return isinstance(op, ctl.BranchOp) and all(ctl.yielded(block)[position] in own for block in blocks(op))


def _has_own_part(loop: ctl.ForOp, position: int, sizes: ten.Sizes) -> bool:
    """Whether no two iterations touch the same element of a carry."""
    counter = sizes.variable(loop.counter)

    def is_invariant(var: Var) -> bool:
        return var is counter or not loop.is_ancestor(var.payload.owner)

    def differs_in_each_iteration(index: Expr | None) -> bool:
        stride = None if index is None else index.stride(counter)
        return index is not None and stride is not None and bool(stride.value) and all(map(is_invariant, index.vars))

    try:
        by_axis = zip(*_accesses(loop, position, sizes), strict=True)
        return any(len(set(indices)) == 1 and differs_in_each_iteration(indices[0]) for indices in by_axis)
    except _NotAnAccessError:
        return False


def error_kinds(op: Operation) -> set[str]:
    """The kinds of error that an op may raise, not counting a lack of memory."""
    kinds: set[str] = set()
    for inner in walk(op):
        if isinstance(inner, ctl.CheckOp):
            kinds.add(inner.error.data)
        elif isinstance(inner, ten.LookupOp | ctl.SwitchOp):
            kinds.add("bounds")
        elif isinstance(inner, ten.FunctionOp) and inner.FUNCTION.name == "pow" and inner.dtype.kind != "f":
            kinds.add("domain")
    return kinds - {"memory"}


def obstacle(loop: ctl.ForOp, sizes: ten.Sizes, *, writes_arguments: bool) -> str | None:
    """Why the iterations must run in order, or None if they need not.

    Out of order, a later iteration may be the one that raises, and others may have written by then. So all errors must
    be of one kind, and a loop that may raise must not write to what the caller can see. The user's
    promise that the iterations are independent settles all of that.
    """
    if not all(map(types.is_tensor, loop.carries)):
        return "a value is carried from one iteration to the next"
    if any(isinstance(op, ctl.SendOp) for op in walk(loop)):
        return "it prints or raises through Python"
    if ctl.PROMISED in loop.attributes:
        return None
    if not all(_has_own_part(loop, position, sizes) for position in range(len(loop.carries))):
        return "an iteration may touch an element that another one writes"
    if len(kinds := error_kinds(loop)) > 1:
        return "it may raise different kinds of error"
    return "it writes to an argument, and may raise" if kinds and writes_arguments else None
