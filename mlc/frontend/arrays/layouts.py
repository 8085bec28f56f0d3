"""Where NumPy would have put an array's elements in memory.

Compiled code lays every array out as it likes. NumPy's layout is followed all the same, because it decides whether
`reshape` and `ravel` give a view or a copy, and so whether a later write is seen through both names.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.frontend.arrays.views import Window


class Layout(NamedTuple):
    """The strides that NumPy would give an array, and the order of its axes in memory."""

    strides: Shape  # in elements
    order: tuple[int, ...]  # the axes that can have several elements, from the largest stride to the smallest

    @staticmethod
    def dense(sizes: Shape, order: Sequence[int] | None = None, innermost: Expr = ONE) -> Layout:
        """A layout without gaps, by default in row-major order."""
        axes = [axis for axis in (range(len(sizes)) if order is None else order) if sizes[axis] != 1]
        strides = [ZERO] * len(sizes)
        stride = innermost
        for axis in reversed(axes):
            strides[axis] = stride
            stride *= sizes[axis]
        return Layout(tuple(strides), tuple(axes))

    @staticmethod
    def column_major(sizes: Shape) -> Layout:
        return Layout.dense(sizes, range(len(sizes))[::-1])

    @staticmethod
    def strided(shape: Sequence[int], strides: Sequence[int]) -> Layout:
        """The layout of an array that exists, given its strides in elements."""
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        kept = tuple(algebra.expr(stride if axis in axes else 0) for axis, stride in enumerate(strides))
        return Layout(kept, tuple(sorted(axes, key=lambda axis: -abs(strides[axis]))))

    @property
    def is_row_major(self) -> bool:
        """Whether the axes are in C's order, with or without gaps."""
        return list(self.order) == sorted(self.order)

    def through(self, window: Window) -> Layout:
        """The layout of a window of this array."""
        running = {axis.base: k for k, axis in enumerate(window.axes) if axis.base is not None and axis.size != 1}
        strides = [ZERO] * len(window.axes)
        for base, k in running.items():
            strides[k] = self.strides[base] * window.axes[k].step
        return Layout(tuple(strides), tuple(running[base] for base in self.order if base in running))

    def reshaped(self, old: Shape, new: Shape) -> Layout | None:
        """The layout of a reshape that needs no copy, or None if none can be found.

        Axes that follow one another in memory form a run, which can be cut up in any way. A new axis cannot span two.
        """
        if 0 in old:
            return Layout.dense(new)
        strides = [ZERO] * len(new)
        pending = [axis for axis, size in enumerate(new) if size != 1]
        for count, stride in reversed(self._runs(old)):
            covered = ONE
            while pending and covered != count:
                axis = pending.pop()
                strides[axis] = stride * covered
                covered *= new[axis]
            if covered != count and len(self._runs(old)) > 1:
                return None
        axes = [axis for axis, size in enumerate(new) if size != 1]
        if self.is_row_major:
            return Layout(tuple(strides), tuple(axes))
        return Layout(tuple(strides), tuple(sorted(axes, key=lambda axis: -max(map(abs, strides[axis].bounds)))))

    def _runs(self, sizes: Shape) -> list[tuple[Expr, Expr]]:
        """The number of elements and the stride of each run of axes that follow one another in memory."""
        runs: list[tuple[Expr, Expr]] = []
        for size, stride in zip(sizes, self.strides, strict=True):
            if size == 1:
                continue
            if runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            else:
                runs.append((size, stride))
        return runs


def is_contiguous(layout: Layout | None, sizes: Shape, order: str = "C") -> bool | None:
    """Whether the array has no gaps and is in C's or Fortran's order. None if that is known only at run time."""
    if 0 in sizes or all(size == 1 for size in sizes):
        return True
    if layout is None:
        return None
    if layout == (Layout.dense(sizes) if order == "C" else Layout.column_major(sizes)):
        return True
    return False if is_static(layout, sizes) else None


def is_static(layout: Layout | None, sizes: Shape) -> bool:
    """Whether the sizes and the strides are all known while tracing."""
    return layout is not None and all(e.value is not None for e in (*sizes, *layout.strides))


def following(operands: Iterable[tuple[Layout | None, Shape]], sizes: Shape) -> Layout | None:
    """The layout of an elementwise result, which keeps the order of axes that its operands agree on."""
    matrices = [(layout, own) for layout, own in operands if sum(size != 1 for size in own) > 1]
    if sum(size != 1 for size in sizes) < 2 or all(layout and layout.is_row_major for layout, _ in matrices):
        return Layout.dense(sizes)
    if any(layout and layout.is_row_major and own == sizes and 0 not in layout.strides for layout, own in matrices):
        return Layout.dense(sizes)  # where operands disagree, C's order wins
    orders = {layout.order if layout and own == sizes else None for layout, own in matrices}
    order = orders.pop()
    return None if orders or order is None else Layout.dense(sizes, order)
