"""Tensors of the IR as views of the model's tensors.

The IR spells out every broadcast, and transposes an image before and after each layer. The format broadcasts by itself,
and has the channels last throughout. So a transpose or a broadcast only changes a view, and the ops after it work on
the stored tensor as it lies. Its elements move only when an operator needs them in one particular order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlc.base import algebra
from mlc.base.algebra import ONE, Shape
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.kernels import MAX_RANK
from mlc.writers.tflite.model import Tensor

Order: TypeAlias = Sequence[int | None]
"""For each axis of a tensor, the view's axis that it holds. None is a further axis of size 1."""


@dataclass(frozen=True)
class View:
    """Axis i is axis `axes[i]` of the tensor. It has None if it is broadcast, or is of size 1."""

    tensor: Tensor
    axes: tuple[int | None, ...]
    shape: Shape

    @staticmethod
    def of(tensor: Tensor, order: Order | None = None, shape: Shape | None = None) -> View:
        """A view of a tensor. By default it has the tensor's own axes, in their order, and broadcasts none."""
        order = list(range(tensor.rank) if order is None else order)
        if shape is None:
            shape = tuple(tensor.shape[order.index(axis)] for axis in range(tensor.rank))
        positions = (order.index(axis) if axis in order else None for axis in range(len(shape)))
        return View(tensor, tuple(None if k is None or tensor.shape[k] == 1 else k for k in positions), shape)

    @property
    def order(self) -> list[int | None]:
        """For each axis of the tensor as it is stored, the axis of the view that it is."""
        return [self.axes.index(k) if k in self.axes else None for k in range(self.tensor.rank)]

    @property
    def stored_axes(self) -> list[int]:
        """The axes along which the elements differ, from the outermost in memory to the innermost."""
        return [axis for axis in self.order if axis is not None]

    @property
    def layout(self) -> list[int]:
        """An order of all the axes, for which no element has to move."""
        if self.tensor.rank == len(self.axes):
            others = (axis for axis, stored in enumerate(self.axes) if stored is None)
            return [next(others) if axis is None else axis for axis in self.order]
        stored = iter(self.stored_axes)
        return [axis if held is None else next(stored) for axis, held in enumerate(self.axes)]

    def transposed(self, axes: Sequence[int]) -> View:
        return View(self.tensor, tuple(self.axes[k] for k in axes), tuple(self.shape[k] for k in axes))


def arranged(builder: Builder, view: View, order: Order) -> Tensor:
    """The stored elements with their axes in an order. A broadcast axis has size 1."""
    x = view.tensor
    positions = [None if axis is None else view.axes[axis] for axis in order]
    shape = tuple(ONE if k is None else x.shape[k] for k in positions)
    ones = [k for k in range(x.rank) if k not in positions]
    if len(order) == x.rank:
        spare = iter(ones)
        return builder.transpose(x, [next(spare) if k is None else k for k in positions])
    long_axes = [k for k in positions if k is not None]
    return builder.reshape(x if long_axes == sorted(long_axes) else builder.transpose(x, [*ones, *long_axes]), shape)


def whole(builder: Builder, view: View, order: Order | None = None) -> Tensor:
    """Like `arranged`, with every element stored. By default the axes are in the view's own order."""
    order = range(len(view.shape)) if order is None else order
    shape = tuple(ONE if axis is None else view.shape[axis] for axis in order)
    is_stored = all(view.axes[axis] is not None or size == 1 for axis, size in enumerate(view.shape))
    if view.stored_axes or is_stored:
        x = arranged(builder, view, order)
        return x if is_stored else builder.broadcast(x, shape)
    return builder.broadcast(view.tensor, shape)


def aligned(builder: Builder, views: Sequence[View]) -> tuple[list[Tensor], Order]:
    """Operands that broadcast, in one order of axes. That is the order of the largest computed one, if possible."""
    needed = {axis for view in views for axis in view.stored_axes}
    complete = [view for view in views if len(view.stored_axes) == len(needed)]
    leader = next((view for view in complete if view.tensor.data is None), None)
    order = sorted(needed) if leader is None else leader.order

    def operand(view: View) -> Tensor:
        """Leading axes of size 1 are left to the operator, unless the tensor has them anyway."""
        leading = next((k for k, axis in enumerate(order) if axis in view.stored_axes), len(order))
        missing = len(order) - view.tensor.rank
        keeps_rank = view.tensor.data is None and 0 <= missing <= leading
        return arranged(builder, view, order[missing if keeps_rank else leading :])

    return [operand(view) for view in views], order


def reshaped(builder: Builder, view: View, shape: Shape) -> View:
    """Axes that are merged or split stay where they lie in memory, if those that are merged lie side by side."""
    groups = list(_groups(view.shape, shape))
    stored = view.stored_axes

    def lies_together(axes: list[int]) -> bool:
        if not set(axes) & set(stored):
            return True
        start = stored.index(axes[0]) if axes[0] in stored else 0
        return stored[start : start + len(axes)] == axes

    if not all(old and new and lies_together(old) for old, new in groups):
        long_axes = [axis for axis, size in enumerate(view.shape) if size != 1]
        x = whole(builder, view, None if len(view.shape) == view.tensor.rank else long_axes)
        return _stored_as(builder, x, [axis for axis, size in enumerate(shape) if size != 1], shape)
    successors = {old[0]: new for old, new in groups if old}
    if all(len(old) == len(new) == 1 and view.shape[old[0]] == shape[new[0]] for old, new in groups):
        return View.of(view.tensor, [None if axis is None else successors[axis][0] for axis in view.order], shape)
    return _stored_as(builder, view.tensor, [new for axis in stored for new in successors.get(axis, ())], shape)


def _stored_as(builder: Builder, x: Tensor, order: list[int], shape: Shape) -> View:
    """The tensor holds these axes of a shape. Where that is simple, the axes of size 1 get their places too."""
    if order == sorted(order) and len(shape) <= MAX_RANK:
        order = [axis for axis, size in enumerate(shape) if axis in order or size == 1]
    return View.of(builder.reshape(x, tuple(shape[axis] for axis in order)), order, shape)


def _groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes on each side that have as many elements. Axes of size 1 are in none."""
    sources = [axis for axis, size in enumerate(old) if size != 1]
    targets = [axis for axis, size in enumerate(new) if size != 1]
    while sources or targets:
        lengths = ((m, n) for m in range(1, len(sources) + 1) for n in range(1, len(targets) + 1))
        matching = (
            (m, n)
            for m, n in lengths
            if algebra.product(old[k] for k in sources[:m]) == algebra.product(new[k] for k in targets[:n]) != 0
        )
        m, n = next(matching, (len(sources), len(targets)))
        yield sources[:m], targets[:n]
        del sources[:m], targets[:n]
