"""Views: which elements of an array's memory a name stands for.

A view is a chain of steps. Reading it applies them in order. Writing it applies their inverses, last first, and gives
the new contents of the whole memory. Windows that follow one another are merged, so `a[i][2:].T[j]` is one slice of
`a`, and a write through it is one update of that slice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from xdsl.ir import Operation

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import Array, DType
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.frontend.arrays.reinterpreting import reinterpret
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


class Axis(NamedTuple):
    """One axis of a window. It runs along an axis of the base, or is a new one of size 1."""

    base: int | None
    size: Expr
    step: Expr = ONE


NEW_AXIS = Axis(None, ONE)


@dataclass(frozen=True)
class Window:
    """What basic indexing and transposing select. A base axis that no axis runs along is fixed at its start."""

    starts: Shape
    axes: tuple[Axis, ...]

    @staticmethod
    def whole(sizes: Shape, order: Iterable[int] | None = None) -> Window:
        """All of an array, with its axes in the given order."""
        bases = range(len(sizes)) if order is None else order
        return Window((ZERO,) * len(sizes), tuple(Axis(base, sizes[base]) for base in bases))

    @property
    def sizes(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @property
    def exprs(self) -> list[Expr]:
        """The numbers that tell it from another window with the same axes."""
        return [*self.starts, *(e for axis in self.axes for e in (axis.size, axis.step))]

    def with_exprs(self, exprs: Sequence[Expr]) -> Window:
        rank = len(self.starts)
        sizes_and_steps = zip(self.axes, exprs[rank::2], exprs[rank + 1 :: 2], strict=True)
        return Window(tuple(exprs[:rank]), tuple(Axis(axis.base, size, step) for axis, size, step in sizes_and_steps))

    def then(self, inner: Window, base_sizes: Shape) -> Window | None:
        """The one window that selects what `inner` selects of this one, if there is one."""
        starts = list(self.starts)
        for axis, start in zip(self.axes, inner.starts, strict=True):
            if axis.base is not None:
                starts[axis.base] += start * axis.step
        axes: list[Axis] = []
        for axis in inner.axes:
            outer = NEW_AXIS if axis.base is None else self.axes[axis.base]
            if outer.base is None:
                if axis.size != 1:
                    return None
                axes.append(NEW_AXIS)
                continue
            step = limited_step(outer.step * axis.step)
            may_be_empty = not algebra.proves_le(1, axis.size)
            if may_be_empty and (outer.step != 1 or axis.step != 1):  # then its start can lie outside the base
                backwards = algebra.less(step, 0)
                inside = algebra.maximum(starts[outer.base], -backwards)
                starts[outer.base] = algebra.minimum(inside, base_sizes[outer.base] - backwards)
            axes.append(Axis(outer.base, axis.size, step))
        return Window(tuple(map(current().shortened, starts)), tuple(axes))

    def read(self, base: Tracer) -> Tracer:
        """The window's elements of the base. An axis whose step is known only at run time takes a gather."""
        along = self._along_base()
        starts = list(self.starts)
        extents = [axis.size for axis in along]
        for k in self._run_time_steps():
            starts[k] = ZERO
            extents[k] = base.sizes[k]
        found = ops.window(base, starts, tuple(extents), [axis.step.value or 1 for axis in along])
        for k in self._run_time_steps():
            found = ops.move_axes(ops.gather(found, [self._positions(k)], [k]), [0], [k])
        return ops.reshape(ops.transpose(found, self._base_order()), self.sizes)

    def write(self, base: Tracer, update: Tracer) -> Tracer:
        """The base with the window replaced by an array of the window's sizes."""
        if self._run_time_steps():
            return self.scatter(base, {}, update, Combiner.SET)
        along = self._along_base()
        order = self._base_order()
        update = ops.reshape(update, [along[k].size for k in order])
        update = ops.transpose(update, np.argsort(order).tolist())
        return ops.update_window(base, update, self.starts, [axis.step.value or 1 for axis in along])

    def scatter(self, base: Tracer, indices: dict[int, Tracer], update: Tracer, kind: Combiner) -> Tracer:
        """The base with an update combined into what arrays of indices select on some of the window's axes.

        The update has the shape of the indices, then the other axes. Every base axis that the window does not cover
        whole gets indices too, so that the scatter is on the base itself and touches only the elements that it changes.
        """
        along = self._along_base()
        shape = ops.common_shape([(), *(index.sizes for index in indices.values())])
        others = [axis for position, axis in enumerate(self.axes) if position not in indices]

        def is_whole(k: int | None) -> bool:
            return k is not None and self.starts[k] == 0 and along[k] == Axis(k, base.sizes[k])

        partial = [axis for axis in others if not is_whole(axis.base)]
        whole = sorted((cast(int, axis.base), position) for position, axis in enumerate(others) if is_whole(axis.base))
        order = [position for position, axis in enumerate(others) if not is_whole(axis.base)] + [p for _, p in whole]
        update = ops.transpose(update, [*range(len(shape)), *(len(shape) + position for position in order)])

        positions = {k: ops.from_expr(self.starts[k]) for k, axis in enumerate(along) if axis.base is None}
        for position, index in indices.items():
            if (k := self.axes[position].base) is not None:
                found = index if is_whole(k) else ops.gather(self._positions(k), [index], [0])
                positions[k] = ops.reshape(found, (*found.sizes, *[ONE] * len(partial)))
        for number, axis in enumerate(partial):
            if axis.base is not None:
                sizes = (axis.size, *[ONE] * (len(partial) - number - 1))
                positions[axis.base] = ops.reshape(self._positions(axis.base), sizes)
        grid = (*shape, *(axis.size for axis in partial))
        axes = sorted(positions)
        return ops.scatter(base, [ops.broadcast(positions[k], grid) for k in axes], axes, update, kind)

    def of_array(self, base: Array) -> Array:
        """The window of a NumPy array. Its numbers must be constants."""
        cuts: list[slice] = []
        for start, axis in zip(_numbers(self.starts), self._along_base(), strict=True):
            size, step = _numbers((axis.size, axis.step))
            stop = start + size * step
            cuts.append(slice(start, None if stop < 0 else stop, step) if size else slice(0))
        return base[(*cuts, ...)].transpose(self._base_order()).reshape(_numbers(self.sizes))

    def _along_base(self) -> list[Axis]:
        """For each axis of the base, the window's axis along it, or one of size 1 if it is fixed."""
        by_base = {axis.base: axis for axis in self.axes}
        return [by_base.get(k, NEW_AXIS) for k in range(len(self.starts))]

    def _base_order(self) -> list[int]:
        """The axes of the base in the window's order. The fixed ones stay where they are."""
        running = [axis.base for axis in self.axes if axis.base is not None]
        in_order = iter(running)
        return [next(in_order) if k in running else k for k in range(len(self.starts))]

    def _run_time_steps(self) -> list[int]:
        """The axes of the base along which the step is known only at run time."""
        return [axis.base for axis in self.axes if axis.base is not None and axis.step.value is None]

    def _positions(self, base_axis: int) -> Tracer:
        """The indices that the window selects on one axis of the base."""
        axis = self._along_base()[base_axis]
        counted = ops.iota((axis.size,))
        stepped = counted if axis.step == 1 else ops.apply("mul", counted, ops.from_expr(axis.step))
        return ops.apply("add", stepped, ops.from_expr(self.starts[base_axis]))


def limited_step(step: Expr) -> Expr:
    """A step clamped to `MAX_SIZE` either way. That changes nothing, as any such step selects one element at most."""
    return current().shortened(algebra.minimum(algebra.maximum(step, -MAX_SIZE), MAX_SIZE))


@dataclass(frozen=True)
class Reshape:
    """A step of a view that gives the same elements, in row-major order, other sizes."""

    sizes: Shape

    @property
    def exprs(self) -> list[Expr]:
        return list(self.sizes)

    def read(self, base: Tracer) -> Tracer:
        return ops.reshape(base, self.sizes)

    def write(self, base: Tracer, update: Tracer) -> Tracer:
        return ops.reshape(update, base.sizes)

    def of_array(self, base: Array) -> Array:
        return base.reshape(_numbers(self.sizes))


@dataclass(frozen=True)
class Reinterpret:
    """The same bytes as another dtype. Both dtypes have the byte order of the memory."""

    sizes: Shape
    source: DType
    target: DType

    @property
    def exprs(self) -> list[Expr]:
        return list(self.sizes)

    def read(self, base: Tracer) -> Tracer:
        return reinterpret(base, self.source, self.target)

    def write(self, base: Tracer, update: Tracer) -> Tracer:
        return ops.as_shape(reinterpret(update, self.target, self.source), base.sizes)


@dataclass(frozen=True)
class Part:
    """The real or the imaginary parts of complex numbers."""

    sizes: Shape
    is_imaginary: bool

    @property
    def exprs(self) -> list[Expr]:
        return list(self.sizes)

    def read(self, base: Tracer) -> Tracer:
        return ops.imag(base) if self.is_imaginary else ops.real(base)

    def write(self, base: Tracer, update: Tracer) -> Tracer:
        return ops.complex_(ops.real(base), update) if self.is_imaginary else ops.complex_(update, ops.imag(base))

    def of_array(self, base: Array) -> Array:
        return np.imag(base) if self.is_imaginary else np.real(base)


@dataclass(frozen=True)
class ReadOnly:
    """A view that NumPy lets nobody write, such as a broadcast or a diagonal. Reading it calls its function again."""

    sizes: Shape
    function: Callable[[Tracer], Tracer]

    @property
    def exprs(self) -> list[Expr]:
        return list(self.sizes)

    def read(self, base: Tracer) -> Tracer:
        return self.function(base)


Step: TypeAlias = Window | Reshape | Part | Reinterpret | ReadOnly


@dataclass(frozen=True)
class View:
    """The steps that lead from the whole memory, which has `base_sizes`, to what an array shows of it."""

    base_sizes: Shape
    steps: tuple[Step, ...] = ()

    @property
    def sizes(self) -> Shape:
        return self.steps[-1].sizes if self.steps else self.base_sizes

    @property
    def is_static(self) -> bool:
        """Whether `of_array` can apply it."""
        numbers = (e for step in self.steps for e in step.exprs)
        only_moves = all(isinstance(step, Window | Reshape | Part) for step in self.steps)
        return only_moves and all(e.value is not None for e in numbers)

    def then(self, step: Step) -> View:
        """The view of a view."""
        last = self.steps[-1] if self.steps else None
        outer = replace(self, steps=self.steps[:-1])
        if isinstance(last, Window) and isinstance(step, Window) and (merged := last.then(step, outer.sizes)):
            return outer.then_unmerged(merged)
        if isinstance(last, Part) and isinstance(step, Window | Reshape):  # so that a write stays one of a window
            return outer.then(step).then_unmerged(replace(last, sizes=step.sizes))
        if isinstance(last, Reshape) and isinstance(step, Reshape):
            return outer.then_unmerged(step)
        return self.then_unmerged(step)

    def then_unmerged(self, step: Step) -> View:
        """The view with one more step, unless that does nothing."""
        does_nothing = step in (Window.whole(self.sizes), Reshape(self.sizes))
        return self if does_nothing else replace(self, steps=(*self.steps, step))

    def split(self) -> tuple[View, Window]:
        """This view as an outer view and a last window, which is the whole array if the last step is no window."""
        if self.steps and isinstance(last := self.steps[-1], Window):
            return replace(self, steps=self.steps[:-1]), last
        return self, Window.whole(self.sizes)

    def read(self, base: Tracer) -> Tracer:
        for step in self.steps:
            base = step.read(base)
        return base

    def changed(self, base: Tracer, change: Callable[[Tracer], Tracer]) -> Tracer:
        """The base after a function has given the viewed elements new values."""
        if not self.steps:
            return change(base)
        first = self.steps[0]
        rest = View(self.steps[0].sizes, self.steps[1:])
        assert not isinstance(first, ReadOnly)
        return first.write(base, rest.changed(first.read(base), change))

    def of_array(self, base: Array) -> Array:
        for step in self.steps:
            assert isinstance(step, Window | Reshape | Part)
            base = step.of_array(base)
        return base


def steps_between(base: Tracer, result: Tracer) -> list[Step] | None:
    """How an array function got its result from an operand, if it did nothing but move elements."""
    trace = current()
    steps: list[Step] = []
    value = trace.value(result)
    while value is not trace.value(base):
        op = value.owner
        if not isinstance(op, ten.SliceOp | ten.TransposeOp | ten.ReshapeOp | ten.AsShapeOp | ten.PartOp):
            return None
        steps.append(_step_of(op, trace.sizes.shape(op.input), trace.sizes.shape(value)))
        value = op.input
    return steps[::-1]


def _step_of(op: Operation, before: Shape, after: Shape) -> Step:
    """The step that does what an op does, given the sizes of its operand and of its result."""
    if isinstance(op, ten.SliceOp):
        sizes_and_steps = zip(after, op.steps.data, strict=True)
        axes = (Axis(k, size, algebra.expr(step)) for k, (size, step) in enumerate(sizes_and_steps))
        return Window(current().sizes.read(op)[0], tuple(axes))
    if isinstance(op, ten.PartOp):
        return Part(after, isinstance(op, ten.ImagOp))
    if isinstance(op, ten.TransposeOp):
        return Window.whole(before, op.axes.data)
    if isinstance(op, ten.AsShapeOp):
        return Window((ZERO,) * len(after), tuple(Axis(k, size) for k, size in enumerate(after)))
    kept = [k for k, size in enumerate(before) if size != 1]
    if [before[k] for k in kept] != [size for size in after if size != 1]:
        return Reshape(after)
    bases = iter(kept)  # it only adds or drops axes of size 1
    return Window((ZERO,) * len(before), tuple(NEW_AXIS if size == 1 else Axis(next(bases), size) for size in after))


def _numbers(exprs: Iterable[Expr]) -> list[Any]:
    return [e.value for e in exprs]
