"""Where the elements of a view lie in the tensor that it is a view of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Shape, Var
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index, Movement, Relabelling, operand_index


def views(value: SSAValue) -> Iterator[Movement]:
    """The ops that only move a value's elements, last first."""
    while isinstance(op := value.owner, Movement):
        yield op
        value = op.input


def viewed(value: SSAValue) -> SSAValue:
    return [value, *(op.input for op in views(value))][-1]


@dataclass(frozen=True)
class Place:
    source: SSAValue
    count: Expr  # of its elements
    shape: Shape
    counters: tuple[Var, ...]  # for each axis of the view
    offset: Expr

    @staticmethod
    def of(value: SSAValue, sizes: ten.Sizes, axis: int = -1, length: Expr | None = None) -> Place:
        """With a length, one axis is seen as two: pieces of that length, the last filled up, and the place in each."""
        shape = sizes.shape(value)
        axis %= len(shape)
        if length is not None:
            pieces = algebra.ONE if length == shape[axis] else algebra.ceildiv(shape[axis], length)
            shape = (*shape[:axis], pieces, length, *shape[axis + 1 :])
        counters = tuple(Var.counter(None, ZERO, size) for size in shape)
        index = tuple(ZERO if size == 1 else counter.expr for size, counter in zip(shape, counters, strict=True))
        if length is not None:
            index = (*index[:axis], index[axis] * length + index[axis + 1], *index[axis + 2 :])
        for op in views(value):
            index, value = operand_index(op, op.input, index, sizes), op.input
        whole = sizes.shape(value)
        return Place(value, algebra.product(whole), shape, counters, algebra.linearize(index, whole))

    def at(self, index: Index) -> Expr:
        return self.offset.substitute(dict(zip(self.counters, index, strict=True)).get)

    @property
    def strides(self) -> list[Expr | None]:
        """None for an axis whose elements are not evenly spaced."""
        return [self.offset.stride(counter) for counter in self.counters]

    @property
    def is_inside(self) -> bool:
        """Whether even what fills up the last piece lies in the source."""
        if not all(stride is not None and algebra.proves_le(0, stride) for stride in self.strides):
            return False
        return algebra.proves_le(self.at(tuple(size - 1 for size in self.shape)) + 1, self.count)


def contiguous_run(value: SSAValue, sizes: ten.Sizes) -> int | None:
    """If the last axis merges several, the length of the longest pieces of it whose elements are neighbours."""
    length, merged = sizes.shape(value)[-1].value, value
    while isinstance(op := merged.owner, Relabelling):
        merged = op.input
    shape = sizes.shape(merged)
    for run in (algebra.product(shape[axis:]) for axis in range(len(shape))):
        if length and run.value and length % run.value == 0 and Place.of(value, sizes, -1, run).strides[-1] == 1:
            return run.value
    return None
