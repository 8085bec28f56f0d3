"""Where the elements of a view lie in the tensor that it is a view of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Shape, Var
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index, Movement, Reshaping, operand_index


def views(value: SSAValue) -> Iterator[Movement]:
    """The ops that only move a value's elements, last first."""
    while isinstance(op := value.owner, Movement):
        yield op
        value = op.input


def viewed(value: SSAValue) -> SSAValue:
    """The tensor behind a chain of views."""
    return [value, *(op.input for op in views(value))][-1]


@dataclass(frozen=True)
class Layout:
    """The offset of each element of a view, in the flat memory of the tensor behind it."""

    source: SSAValue
    count: Expr  # the number of elements in the source
    shape: Shape
    counters: tuple[Var, ...]  # one variable for each axis of the view
    offset: Expr  # in terms of those

    @staticmethod
    def of(value: SSAValue, sizes: ten.Sizes, axis: int = -1, length: Expr | None = None) -> Layout:
        """The layout of a value.

        With a `length`, the axis is split in two: pieces of that length, and a position in each.
        """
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
            index = operand_index(op, op.input, index, sizes)
            value = op.input
        whole = sizes.shape(value)
        return Layout(value, algebra.product(whole), shape, counters, algebra.linearize(index, whole))

    def at(self, index: Index) -> Expr:
        return self.offset.substitute(dict(zip(self.counters, index, strict=True)).get)

    @property
    def strides(self) -> list[Expr | None]:
        """The distance between neighbours along each axis, or None where they are not evenly spaced."""
        return [self.offset.stride(counter) for counter in self.counters]

    @property
    def is_inside(self) -> bool:
        """Whether every index lies in the source, even those that pad the last piece of a split axis."""
        if not all(stride is not None and algebra.proves_le(0, stride) for stride in self.strides):
            return False
        return algebra.proves_le(self.at(tuple(size - 1 for size in self.shape)) + 1, self.count)


def contiguous_run(value: SSAValue, sizes: ten.Sizes) -> int | None:
    """The length of the longest pieces of the last axis that are contiguous in memory, if it merges several axes."""
    length = sizes.shape(value)[-1].value
    merged = value
    while isinstance(op := merged.owner, Reshaping):
        merged = op.input
    shape = sizes.shape(merged)
    for run in (algebra.product(shape[axis:]) for axis in range(len(shape))):
        if length and run.value and length % run.value == 0 and Layout.of(value, sizes, -1, run).strides[-1] == 1:
            return run.value
    return None
