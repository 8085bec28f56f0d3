"""The few neighbouring elements that one thread takes at a time, as the lanes of a vector.

A run that is whole and aligned is one wide access. Any other takes an access for each element, in a loop that moves
the lanes along rather than indexing them, so the vector stays in registers whether or not the loop is unrolled.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Var, less
from mlc.base.dtypes import BOOL
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Elementwise, Index, Movement, operand_index
from mlc.lowering.dsl import Buffer, KernelBuilder, Val
from mlc.lowering.kernels.elements import Elements


class Run(NamedTuple):
    """Some neighbouring elements along one axis, of which those past its end do not exist."""

    lanes: int
    left: Expr  # elements from the first lane to the end of the axis; negative beyond it
    exists: Expr = ONE  # 0 if the run is out of range on another axis

    def has(self, lane: Expr | int) -> Expr:
        """1 if the element in this lane exists, and otherwise 0."""
        return self.exists * less(lane, self.left)

    @property
    def is_all_or_nothing(self) -> bool:
        """Whether either all of the lanes exist or none does."""
        return self.left % self.lanes == 0 or algebra.proves_le(self.lanes, self.left)


def joined(parts: Sequence[Val]) -> Val:
    """The lanes of equal vectors, or scalars, one after the other. Their number is a power of two."""
    if len(parts) == 1:
        return parts[0]
    first = joined(parts[: len(parts) // 2])
    second = joined(parts[len(parts) // 2 :])
    return (
        first.spread(2).shuffle([0, 2], second) if first.lanes == 1 else first.shuffle(range(2 * first.lanes), second)
    )


@contextmanager
def pieces(k: KernelBuilder, vector: Val, lanes: int = 1) -> Generator[tuple[Expr, Val]]:
    """A loop over a vector, that many lanes at a time. Gives the number of each piece, and the piece."""
    rest = k.var(vector)
    with k.range(0, vector.lanes // lanes) as number:
        yield number, rest.value.shuffle(range(lanes))
        rest.value = rest.value.shuffle([(lane + lanes) % vector.lanes for lane in range(vector.lanes)])


def _either(k: KernelBuilder, flag: Expr, if_true: Callable[[], Val], if_false: Callable[[], Val]) -> Val:
    """A branch on a flag, of which only one side is built if the flag is known."""
    if flag.value is not None:
        return if_true() if flag.value else if_false()
    return k.branch(Val(k, BOOL, flag), lambda: [if_true()], lambda: [if_false()])[0]


def gather(k: KernelBuilder, run: Run, element: Callable[[Expr], Val], fill: Val) -> Val:
    """`element(lane)` in each lane that is in range, and `fill` in the others."""
    vector = k.var(fill.spread(run.lanes))
    with k.range(0, run.lanes) as lane:
        value = _either(k, run.has(lane), lambda: element(lane), lambda: fill)
        vector.value = vector.value.shuffle(range(1, run.lanes + 1), value)
    return vector.value


def read(elements: Elements, run: Run, tensor: SSAValue, index: Callable[[Expr], Index], fill: Val) -> Val:
    """Like `gather`, for a tensor at `index(lane)`, converted to the dtype of `fill`."""
    k = elements.k
    wide = _WideElements(elements, run.lanes)

    def one_by_one() -> Val:
        return gather(k, run, lambda lane: elements.at(tensor, index(lane)).astype(fill.dtype), fill)

    def at_once() -> Val:
        return wide.at(tensor, index(wide.lane.expr)).astype(fill.dtype).spread(run.lanes)

    if (starts := wide.starts(tensor, index(wide.lane.expr))) is None:
        return one_by_one()
    is_aligned = algebra.product(less(start % run.lanes, 1) for start in starts)
    otherwise = (lambda: fill.spread(run.lanes)) if is_aligned == 1 and run.is_all_or_nothing else one_by_one
    return _either(k, is_aligned * run.has(run.lanes - 1), at_once, otherwise)


def write(k: KernelBuilder, run: Run, out: Buffer, start: Expr, vector: Val, stride: Expr = ONE) -> None:
    """Store the lanes that are in range."""
    is_aligned = less(start % run.lanes, 1) if stride == 1 else ZERO
    if (at_once := is_aligned * run.has(run.lanes - 1)) != 0:
        with k.provided(at_once):
            out[_aligned(k, start, run.lanes)] = vector
    if is_aligned != 1 or not run.is_all_or_nothing:
        with k.provided(1 - at_once), pieces(k, vector) as (lane, value), k.provided(run.has(lane)):
            out[start + lane * stride] = value


def is_contiguous(elements: Elements, tensor: SSAValue, axis: int) -> bool:
    """Whether neighbours on an axis are known to come from neighbours in memory."""
    wide = _WideElements(elements, 2)
    shape = elements.sizes.shape(tensor)
    index = [Var.counter(None, ZERO, size).expr for size in shape]
    index[axis] = index[axis] * 2 + wide.lane.expr
    return bool(wide.starts(tensor, tuple(index)))


def _aligned(k: KernelBuilder, offset: Expr, lanes: int) -> Expr:
    """An offset that is a multiple of `lanes`, in a form that shows it."""
    return offset if offset % lanes == 0 else k.let(offset // lanes) * lanes


class _WideElements(Elements):
    """At an index in terms of `lane`, gives the elements of all lanes as one vector."""

    def __init__(self, elements: Elements, lanes: int) -> None:
        super().__init__(elements.k, elements.sizes)
        self.lanes = lanes
        self.lane = Var(None, 0, lanes - 1)

    def varies(self, value: SSAValue, index: Index) -> bool:
        return not isinstance(value.owner, ten.ConstantOp) and any(self.lane in e.vars for e in index)

    def start(self, view: ten.ViewOp, index: Index) -> Expr | None:
        """The offset of the first lane's element, if the lanes' elements are neighbours in the buffer."""
        offset = algebra.linearize(index, self.sizes.shape(view.result))
        return offset - self.lane.expr if offset.stride(self.lane) == 1 else None

    def starts(self, value: SSAValue, index: Index) -> set[Expr] | None:
        """Where each vector load would begin. None if the lanes cannot be computed together."""
        starts = set[Expr]()
        pending = [(value, index)]
        seen = set[tuple[SSAValue, Index]]()
        while pending:
            value, index = element = pending.pop()
            if element in seen or not self.varies(value, index):
                continue
            seen.add(element)
            if isinstance(op := value.owner, ten.ViewOp) and (start := self.start(op, index)) is not None:
                starts.add(start)
            elif isinstance(op, Elementwise | Movement) and not isinstance(op, ten.FUNCTION_OPS["pow"]):  # it checks
                pending += [(operand, operand_index(op, operand, index, self.sizes)) for operand in op.tensors]
            else:
                return None
        return starts

    def at(self, value: SSAValue, index: Index) -> Val:
        if not isinstance(view := value.owner, ten.ViewOp) or (start := self.start(view, index)) is None:
            return super().at(value, index)
        k = self.k
        buffer = Buffer(self.k, view.buffer, view.dtype, fixed=True)
        return k.shared((value, index), k.depth, lambda: buffer.load(_aligned(k, start, self.lanes), self.lanes))
