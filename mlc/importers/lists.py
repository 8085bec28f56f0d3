"""Lists of tensors (TensorArray, TensorList, ONNX's sequence) as tensors with a growing first axis.

A list is immutable. It may be created before the shape of its elements is known, and then has no tensors yet;
`mlc.importers.flow` gives it some when it meets a list that has, where control flow joins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr
from mlc.base.dtypes import I64, DType
from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.branches import cond
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer

Pattern: TypeAlias = tuple[int | None, ...]
"""The sizes of an element, with None for those that are not static or not the same in all."""

_NO_SHAPE = "the shape of this list's elements is unknown: none is declared, and nothing was written to it"


@dataclass(frozen=True, eq=False)
class Stack:
    """A list whose elements have one shape. Those never written are zeros."""

    rows: Tracer  # [length, *element], or [length, 0] while the element's rank is unknown
    is_shaped: bool = True

    @staticmethod
    def reserve(length: Any, dtype: DType, element: Sequence[Any] | None = None) -> Stack:
        """A list of `length` zero elements. `element` is their shape, if known, with None for an unknown size."""
        sizes = [0] if element is None else [0 if size is None else size for size in element]
        return Stack(fn.zeros((length, *sizes), dtype), element is not None)

    @property
    def dtype(self) -> DType:
        return self.rows.dtype

    @property
    def length(self) -> Any:
        return self.rows.shape[0]

    def stacked(self) -> Tracer:
        if not self.is_shaped:
            raise UnsupportedError(_NO_SHAPE)
        return self.rows

    def get(self, index: Any) -> Tracer:
        return self.stacked()[index]

    def set(self, index: Any, element: Tracer) -> Stack:
        """Replace an element, or with a vector of indices several, which are then the rows of `element`."""
        rows = self._rows_for(element.sizes[fn.ndim(index) :], element.dtype)
        return Stack(rows.at[index].set(element))

    def append(self, element: Tracer) -> Stack:
        return Stack(ops.concat([self._rows_for(element.sizes, element.dtype), ops.expand(element, [0])], 0))

    def grown(self, length: Any) -> Stack:
        """The list with zero elements appended until it has at least this length."""
        added = algebra.maximum(arguments.integer(length, "a list's length") - self.rows.sizes[0], ZERO)
        if added == ZERO:
            return self
        return replace(self, rows=ops.concat([self.rows, ops.full((added, *self.rows.sizes[1:]), 0, self.dtype)], 0))

    def _rows_for(self, element: Sequence[Expr], dtype: DType) -> Tracer:
        """The rows, with this shape of element. A list that holds no data yet takes any."""
        _require_dtype(self.dtype, dtype)
        rows = self.rows
        sizes = (self.rows.sizes[0], *element)
        if not self.is_shaped or (rows.ndim == len(sizes) and ZERO in rows.sizes):
            return ops.full(sizes, 0, dtype)
        if rows.ndim == len(sizes) and rows.sizes != sizes:
            rows = cond(rows.size > 0, lambda: self.rows, lambda: ops.full(sizes, 0, dtype))
        return arguments.with_shape(rows, sizes, "a list and the element written to it")

    # `flow` carries a list through control flow with the three members below.

    @property
    def parts(self) -> list[Tracer]:
        return [self.rows]

    def with_parts(self, parts: Sequence[Tracer]) -> Stack:
        return replace(self, rows=parts[0])

    def joined(self, other: Stack) -> Stack:
        """This list in a form that also suits the other: itself, if its own does.

        A size of 0 stands for one that is unknown. It takes a static size of the other's, which keeps a carry static.
        """
        if not other.is_shaped or (self.is_shaped and self.rows.ndim != other.rows.ndim):
            return self
        theirs = other.rows.sizes[1:]
        own = self.rows.sizes[1:] if self.is_shaped else (ZERO,) * len(theirs)
        element = tuple(algebra.expr(b.value or 0) if a == ZERO else a for a, b in zip(own, theirs, strict=True))
        if self.is_shaped and element == own:
            return self
        return Stack(ops.full((self.rows.sizes[0], *element), 0, self.dtype))


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list whose elements have one rank, and may differ in size."""

    flat: Tracer  # every element's data, in the order they were inserted
    table: Tracer  # for each element a row: where it starts in `flat`, then its sizes
    pattern: Pattern | None  # None while the list has never had an element

    @staticmethod
    def empty(dtype: DType, pattern: Pattern | None = None) -> Ragged:
        return Ragged(fn.zeros(0, dtype), fn.zeros((0, 1 + len(pattern or ())), I64), pattern)

    @staticmethod
    def of(elements: Sequence[Tracer], dtype: DType) -> Ragged:
        items = Ragged.empty(dtype)
        for element in elements:
            items = items.insert(element)
        return items

    @property
    def dtype(self) -> DType:
        return self.flat.dtype

    @property
    def length(self) -> Any:
        return self.table.shape[0]

    def get(self, index: Any) -> Tracer:
        if self.pattern is None:
            raise UnsupportedError(_NO_SHAPE)
        row = self.table[index]
        sizes = arguments.shape([row[1 + axis] if size is None else size for axis, size in enumerate(self.pattern)])
        start = arguments.integer(row[0], "an offset")
        return ops.reshape(ops.narrow(self.flat, 0, start, algebra.product(sizes)), sizes)

    def insert(self, element: Tracer, index: Any = None) -> Ragged:
        """Add an element before the one at `index`, which is in [-length, length], or by default at the end."""
        _require_dtype(self.dtype, element.dtype)
        items = self._widened(tuple(size.value for size in element.sizes))
        entry = [ops.reshape(ops.from_expr(size), [ONE, ONE]) for size in (items.flat.sizes[0], *element.sizes)]
        row = ops.concat(entry, 1)
        table = items.table
        if index is not None:
            arguments.require(
                (-self.length <= index) & (index <= self.length), "the position is out of range", "bounds"
            )
        pieces = [table, row] if index is None else [table[:index], row, table[index:]]
        return Ragged(ops.concat([items.flat, ops.flatten(element)], 0), ops.concat(pieces, 0), items.pattern)

    def erase(self, index: Any) -> Ragged:
        return replace(self, table=fn.delete(self.table, index, axis=0))

    def _widened(self, pattern: Pattern) -> Ragged:
        """This list with a pattern that also admits elements of the given one: itself, if its own does."""
        if self.pattern is None:
            return Ragged.empty(self.dtype, pattern)
        if len(pattern) != len(self.pattern):
            raise ShapeError(f"the elements of a list differ in rank: {len(self.pattern)} and {len(pattern)}")
        common = tuple(a if a == b else None for a, b in zip(self.pattern, pattern, strict=True))
        return self if common == self.pattern else replace(self, pattern=common)

    def concatenated(self, axis: int, *, new_axis: bool = False) -> Tracer:
        """The elements joined along one of their axes, or stacked along a new one."""
        if self.pattern is None:
            raise UnsupportedError(_NO_SHAPE)
        rank = len(self.pattern) + 1 if new_axis else len(self.pattern)
        axis = arguments.axis(axis, rank)
        starts = self.table[:, 0]
        sizes = self.table[:, 1:]
        pattern = list(self.pattern)
        if new_axis:
            sizes = fn.concatenate([sizes[:, :axis], fn.ones((self.length, 1), I64), sizes[:, axis:]], 1)
            pattern.insert(axis, 1)
        shape: list[Any] = [sizes[0, k] if size is None else size for k, size in enumerate(pattern)]
        for k, size in enumerate(pattern):
            if size is None and k != axis:
                arguments.require(
                    sizes[:, k] == shape[k], f"the elements of a list differ in size on axis {k}", "shape"
                )
        # For each position along the axis: the element that it lies in, and the position within that element.
        if (extent := pattern[axis]) is not None:
            positions = fn.arange(self.length * extent)
            owner = positions // max(extent, 1)
            within = positions % max(extent, 1)
        else:
            owner = fn.repeat(fn.arange(self.length), sizes[:, axis])
            within = fn.arange(owner.shape[0]) - (fn.cumsum(sizes[:, axis]) - sizes[:, axis])[owner]
        outer, inner = (algebra.product(arguments.shape(part)) for part in (shape[:axis], shape[axis + 1 :]))
        before = ops.iota((outer, ONE, ONE))
        after = ops.iota((inner,))
        offsets = (before * sizes[owner, axis][:, None] + within[:, None]) * ops.from_expr(inner) + after
        return self.flat[starts[owner][:, None] + offsets].reshape((*shape[:axis], owner.shape[0], *shape[axis + 1 :]))

    # `flow` carries a list through control flow with the three members below.

    @property
    def parts(self) -> list[Tracer]:
        return [self.flat, self.table]

    def with_parts(self, parts: Sequence[Tracer]) -> Ragged:
        return replace(self, flat=parts[0], table=parts[1])

    def joined(self, other: Ragged) -> Ragged:
        """This list in a form that also suits the other: itself, if its own does."""
        return self if other.pattern is None else self._widened(other.pattern)


def _require_dtype(held: DType, given: DType) -> None:
    if held != given:
        raise ArgumentError(f"a list of {held} cannot take an element of {given}")
