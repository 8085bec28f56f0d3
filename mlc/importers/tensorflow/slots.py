"""A list of tensors that differ in size, with the random writes that TensorFlow's lists allow."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import I64, DType
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.lists import Pattern, Ragged

_UNWRITTEN = -1  # in place of an element's start


class Slots(Ragged):
    """A list of tensors of differing shapes, with the methods of a `Stack`. Reading an unwritten one is an error."""

    @staticmethod
    def reserve(length: Any, dtype: DType) -> Slots:
        return Slots(fn.zeros(0, dtype), fn.full((length, 1), _UNWRITTEN, I64), None)

    @staticmethod
    def split(x: Tracer, lengths: Tracer) -> Slots:
        """A list of consecutive pieces of an array's first axis, which have these lengths."""
        lengths = ops.cast(lengths, I64)
        inner = x.sizes[1:]
        arguments.require((fn.sum(lengths) == x.shape[0]) & (lengths >= 0), "the lengths do not add up", "shape")
        starts = (fn.cumsum(lengths) - lengths) * ops.from_expr(algebra.product(inner))
        columns = ops.broadcast_all([starts, lengths, *map(ops.from_expr, inner)])
        return Slots(ops.flatten(x), fn.stack(columns, 1), (None, *(size.value for size in inner)))

    def get(self, index: Any) -> Tracer:
        _require_written(self.table[index])
        return super().get(index)

    def picked(self, indices: Tracer) -> Slots:
        return replace(self, table=self.table[indices])

    def stacked(self) -> Tracer:
        return self.concatenated(0, new_axis=True)

    def concatenated(self, axis: int, *, new_axis: bool = False) -> Tracer:
        _require_written(self.table)
        return super().concatenated(axis, new_axis=new_axis)

    def set(self, index: Any, element: Tracer) -> Slots:
        """Replace an element, or with a vector of indices several, which are then the rows of `element`."""
        batch = element.sizes[: fn.ndim(index)]
        sizes = element.sizes[fn.ndim(index) :]
        items = self._widened(tuple(size.value for size in sizes))
        offsets = ops.iota(batch) * ops.from_expr(algebra.product(sizes)) if batch else ops.scalar(0, I64)
        entries = fn.stack(ops.broadcast_all([offsets + items.flat.shape[0], *map(ops.from_expr, sizes)]), -1)
        return replace(
            items, flat=ops.concat([items.flat, ops.flatten(element)], 0), table=items.table.at[index].set(entries)
        )

    def append(self, element: Tracer) -> Slots:
        return self.grown(self.length + 1).set(self.length, element)

    def grown(self, length: Any) -> Slots:
        """The list with unwritten elements appended until it has at least this length."""
        added = algebra.maximum(arguments.integer(length, "a list's length") - self.table.sizes[0], 0)
        return replace(self, table=ops.concat([self.table, ops.full((added, self.table.sizes[1]), _UNWRITTEN, I64)], 0))

    def _widened(self, pattern: Pattern) -> Any:
        if self.pattern is None:
            return replace(self, table=fn.full((self.length, 1 + len(pattern)), _UNWRITTEN, I64), pattern=pattern)
        return super()._widened(pattern)


def _require_written(entries: Tracer) -> None:
    arguments.require(entries[..., 0] != _UNWRITTEN, "an element of the list is read, but was never written")
