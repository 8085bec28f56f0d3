"""Whether the iterations of a `ctl.for` can run in any order, and give the bits that they give in order.

They can if the loop carries nothing but tensors that it updates, and no iteration touches an element that another one
writes. For each write and each access of the same tensor, the algebra must find an axis on which the two lie apart:

    for i in range(k + 1, n):           Row `i` is written, and rows `i` and `k` are read. No other iteration has
        for j in range(1, m):           row `i`, and `k < i`, so the outer loop is independent.
            a[i, j] -= a[k, j] * a[i, j - 1]        `j - 1` is what the iteration before wrote, so the inner one is not.

This file has the tests for tensors and for errors. `raise-loops` combines them with its own test of scalar carries.
"""

from collections.abc import Container, Iterator
from itertools import chain, product
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import blocks

MAX_PAIRS = 200  # the most pairs of a write and an access that are compared


class Access(NamedTuple):
    """A box of elements. On each axis it reaches from `first` to `last`."""

    first: tuple[Expr, ...]
    last: tuple[Expr, ...]
    writes: bool


class _NotAnAccessError(Exception):
    """A use of a tensor is not one of a box of elements, so the analysis cannot follow it."""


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
    """The values that this use turns the tensor into: an update's result, a carry, or a region's result."""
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


def accesses(loop: ctl.ForOp, position: int, sizes: ten.Sizes) -> set[Access] | None:
    """The reads and writes of one carry. It is None if the carry is used as a whole, or is mixed with another value."""
    try:
        return set(_accesses(loop, position, sizes))
    except _NotAnAccessError:
        return None


def _accesses(loop: ctl.ForOp, position: int, sizes: ten.Sizes) -> Iterator[Access]:
    uses = list(versions(loop.carries[position], loop))
    own = {value for value, _, _ in uses}
    if ctl.yielded(loop.body.block)[position] not in own:
        raise _NotAnAccessError
    for _, user, operand in uses:
        match user:
            case ten.ExtractOp() | ten.InsertOp() if operand == 0:
                index = sizes.read(user)[0]
                yield Access(index, index, writes=isinstance(user, ten.InsertOp))
            case ten.SliceOp() | ten.UpdateSliceOp() if operand == 0:
                yield _window(user, sizes)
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


def _window(op: ten.SliceOp | ten.UpdateSliceOp, sizes: ten.Sizes) -> Access:
    writes = isinstance(op, ten.UpdateSliceOp)
    extents = sizes.shape(op.update if isinstance(op, ten.UpdateSliceOp) else op.result)
    first: list[Expr] = []
    last: list[Expr] = []
    for start, extent, step in zip(sizes.read(op)[0], extents, op.steps.data, strict=True):
        end = start + (extent - 1) * step
        first.append(start if step >= 0 else end)
        last.append(end if step >= 0 else start)
    return Access(tuple(first), tuple(last), writes)


def _only_joins(op: Operation | None, position: int, own: Container[SSAValue]) -> bool:
    """Whether a result of a loop or a branch is a version of one tensor on every path."""
    if isinstance(op, ctl.LoopOp):
        return op.inits[position] in own and ctl.yielded(op.body.block)[position] in own
    return isinstance(op, ctl.BranchOp) and all(ctl.yielded(block)[position] in own for block in blocks(op))


class _Iteration:
    """Renames the index values inside `scope`, so that two iterations of a loop can be compared."""

    def __init__(self, scope: Operation, counter: Var, value: Expr) -> None:
        self.scope = scope
        self.own: dict[Var, Expr] = {counter: value}

    def __call__(self, e: Expr) -> Expr:
        return e.substitute(self._variable)

    def _variable(self, var: Var) -> Expr | None:
        if var not in self.own and self.scope.is_ancestor(var.payload.owner):
            between = var.between and (self(var.between[0]), self(var.between[1]))
            self.own[var] = Var(var.payload, *var.bounds, between).expr  # a new unknown, equal to no other
        return self.own.get(var)


def are_independent(found: set[Access], loop: ctl.ForOp, sizes: ten.Sizes, scope: Operation | None = None) -> bool:
    """Whether no iteration of the loop touches an element that another one writes, among these accesses of a tensor.

    With a `scope` around the loop, two iterations with different counters may also belong to different runs of the
    loop.
    """
    counter = sizes.variable(loop.counter)
    start, stop = sizes.read(loop)[0]
    some = Var.counter(loop.counter, start, stop - 1).expr
    earlier = _Iteration(scope or loop, counter, some)
    later = _Iteration(scope or loop, counter, Var.counter(loop.counter, some + 1, stop).expr)

    def lie_apart(a: Access, b: Access) -> bool:
        """`a` is in the earlier iteration, and `b` in the later."""
        before = ((earlier(last), later(first)) for last, first in zip(a.last, b.first, strict=True))
        after = ((later(last), earlier(first)) for last, first in zip(b.last, a.first, strict=True))
        return any(algebra.proves_le(end + 1, beginning) for end, beginning in chain(before, after))

    pairs = [(a, b) for a, b in product(found, repeat=2) if a.writes or b.writes]
    rank = len(next(iter(found)).first) if found else 0
    if any(_is_own_axis(found, axis, counter, scope or loop) for axis in range(rank)):
        return True
    return len(pairs) <= MAX_PAIRS and all(lie_apart(a, b) for a, b in pairs)


def _is_own_axis(found: set[Access], axis: int, counter: Var, scope: Operation) -> bool:
    """Whether all accesses have one index on the axis, which the counter moves and nothing else in the scope does."""
    index, *others = {index for access in found for index in (access.first[axis], access.last[axis])}
    stride = index.stride(counter)
    is_invariant = all(var is counter or not scope.is_ancestor(var.payload.owner) for var in index.vars)
    return not others and stride is not None and bool(stride.value) and is_invariant


def error_kinds(op: Operation) -> set[str]:
    """The kinds of error that an op may raise, not counting a lack of memory."""
    kinds: set[str] = set()
    for inner in walk(op):
        if isinstance(inner, ctl.CheckOp):
            kinds.add(inner.error.data)
        elif isinstance(inner, ten.GatherScatterOp | ctl.SwitchOp):
            kinds.add("bounds")
        elif isinstance(inner, ten.FunctionOp) and inner.checks_elements:
            kinds.add("domain")
    return kinds - {"memory"}


def tensor_accesses(loop: ctl.ForOp, sizes: ten.Sizes) -> list[set[Access] | None]:
    """The accesses of each carry that is a tensor."""
    return [accesses(loop, k, sizes) for k, carry in enumerate(loop.carries) if types.is_tensor(carry)]
