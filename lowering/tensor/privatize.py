"""Give each iteration a scratch array of its own, where the program allocates one before the loop to save time.

    work = np.empty(m)                              for i in range(n):
    for i in range(n):                                  work = np.empty(m)
        for j in range(m): work[j] = f(i, j)    =>      for j in range(m): work[j] = f(i, j)
        out[i] = g(work)                                out[i] = g(work)

The loop then no longer carries the array, and may be independent. Nothing may read the array after the loop, and an
iteration must write each element before it reads it. That is proved by following how far from its start the array has
been filled.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import ZERO, Expr, proves_le
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.rewriting import TensorPass
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.raise_loops import plain_loops
from mlc.lowering.tensor.unswitch import forward_unchanged_carries


def _users(tensor: SSAValue) -> list[tuple[Operation, int]]:
    """The ops that need the tensor's elements, with the number of the operand."""
    found: list[tuple[Operation, int]] = []
    for use in tensor.uses:
        if isinstance(use.operation, ten.AsShapeOp):
            found += _users(use.operation.result)
        elif not isinstance(use.operation, ten.DimOp):
            found.append((use.operation, use.index))
    return found


def _is_read_afterwards(loop: ctl.ForOp, position: int) -> bool:
    """Whether anything reads the loop's result at this position.

    A result that the enclosing loops only carry back to the start of this loop does not count as read.
    """
    users = _users(loop.results[position])
    outer = loop.parent_op()
    if not users:
        return False
    (user, passed), *others = users
    if others or not isinstance(outer, ctl.ForOp) or user is not ctl.terminator(outer.body.block):
        return True
    return _users(outer.carries[passed]) != [(loop, position)] or _is_read_afterwards(outer, passed)


@dataclass(frozen=True)
class _Filling:
    """Follows the versions of a vector, each of which has been written in this iteration up to some index."""

    sizes: ten.Sizes
    length: Expr

    def fills(self, tensor: SSAValue, filled: Expr) -> bool:
        """Whether this version and the later ones are written in full before any other element is read."""
        while not proves_le(self.length, filled):
            if (step := self._step(tensor, filled)) is None:
                return False
            tensor, filled = step
        return True

    def _step(self, tensor: SSAValue, filled: Expr) -> tuple[SSAValue, Expr] | None:
        """The next version and how far that is filled, if nothing reads this one beyond `filled`."""
        others = [(user, operand) for user, operand in _users(tensor) if not self._reads_below(user, filled)]
        if len(others) != 1:
            return None
        ((writer, operand),) = others
        if isinstance(writer, ctl.ForOp):
            return self._through_loop(writer, operand, filled)
        if isinstance(writer, ten.InsertOp) and self.sizes.read(writer)[0] == (filled,):
            return writer.result, filled + 1
        if isinstance(writer, ten.UpdateSliceOp) and operand == 0 and writer.steps.data == (1,):
            is_adjacent = self.sizes.read(writer)[0] == (filled,)
            return (writer.result, filled + self.sizes.shape(writer.update)[0]) if is_adjacent else None
        return None

    def _reads_below(self, op: Operation, limit: Expr) -> bool:
        return isinstance(op, ten.ExtractOp) and proves_le(self.sizes.read(op)[0][0] + 1, limit)

    def _through_loop(self, loop: ctl.ForOp, position: int, filled: Expr) -> tuple[SSAValue, Expr] | None:
        """The version after a loop that starts where the filling has got to, and fills one element each time."""
        start, stop = self.sizes.read(loop)[0]
        counter = self.sizes(loop.counter)
        step = self._step(loop.carries[position], counter) if start == filled and loop.step.data == 1 else None
        if step is None or step[1] != counter + 1:
            return None
        rest = [user for user in _users(step[0]) if not self._reads_below(user[0], counter + 1)]
        return (loop.results[position], stop) if rest == [(ctl.terminator(loop.body.block), position)] else None


def _privatize(loop: ctl.ForOp, position: int, sizes: ten.Sizes) -> bool:
    carry = loop.carries[position]
    passed_on = ctl.yielded(loop.body.block)[position]
    if not types.is_tensor(carry) or types.rank(carry) != 1 or _is_read_afterwards(loop, position):
        return False
    shape = sizes.shape(loop.inits[position])
    stated = [use.operation.result for use in carry.uses if isinstance(use.operation, ten.AsShapeOp)]
    keeps_size = all(sizes.shape(value) == shape for value in (passed_on, *stated))
    if not keeps_size or not _Filling(sizes, shape[0]).fills(carry, ZERO):
        return False
    own = ten.EmptyOp(shape, types.dtype_of(carry))
    typed = ten.AsShapeOp(own.result, shape, types.static_shape(carry))
    own.location = typed.location = loop.location
    for use in [use for use in carry.uses if not isinstance(use.operation, ten.DimOp)]:
        use.operation.operands[use.index] = typed.result
    ctl.terminator(loop.body.block).operands[position] = carry
    loop.results[position].replace_all_uses_with(loop.inits[position])
    Rewriter.insert_op([own, typed], InsertPoint.at_start(loop.body.block))
    return True


@dataclass(frozen=True)
class PrivatizeArrays(TensorPass):
    """Allocate inside a loop each vector that every iteration fills before it reads it."""

    name = "privatize-arrays"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        loops = [op for op in plain_loops(function.body.block) if isinstance(op, ctl.ForOp)]
        changes = [_privatize(loop, position, ten.Sizes()) for loop in loops for position in range(len(loop.results))]
        if any(changes):
            forward_unchanged_carries(function)
