"""NumPy's indexing of immutable values: `x[index]`, and `x.at[index]` for updates.

An index comes apart into a window, which is one ten.slice, and arrays of indices on some of its axes, which are one
ten.gather. A transpose and a reshape then put the axes where NumPy does. An update takes the same steps backwards.
A mask stands for its positions, once the axes that it covers have been reshaped into one.
"""

import reprlib
from dataclasses import dataclass
from typing import Any, TypeGuard, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, MAX_SIZE, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, I64, is_inexact, is_integer
from mlc.base.errors import ArgumentError, BoundsError, DomainError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.arrays.views import NEW_AXIS, Axis, Window, limited_step
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.promotion import ArrayLike, array, concrete, convert, operand, promote, result_type
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Traced, Tracer

_Entry = slice | int | Tracer | None


def entries_of(index: Any) -> tuple[Any, ...]:
    """The entries between the commas of an index."""
    return cast(tuple[Any, ...], index) if isinstance(index, tuple) else (index,)


def _parse(index: Any, rank: int) -> tuple[list[_Entry], int | None]:
    """An index as entries that cover every axis, and the position of an ellipsis that stands for no axis."""
    given = entries_of(index)
    ellipses = [position for position, item in enumerate(given) if item is Ellipsis]
    if len(ellipses) > 1:
        raise BoundsError("an index can have only one ellipsis")
    entries = [_entry(item) for item in given if item is not Ellipsis]
    if (used := sum(map(_axes_used, entries))) > rank:
        raise BoundsError(f"too many indices: the array has rank {rank}, but {used} axes were indexed")
    gap = ellipses[0] if ellipses else len(entries)
    entries[gap:gap] = [slice(None)] * (rank - used)
    return entries, gap if used == rank else None


def _entry(item: Any) -> _Entry:
    """One item of an index as None, a slice, an int, or a tracer of integers or bools."""
    if item is None or isinstance(item, slice):
        return cast(slice | None, item)
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        if not INT_MIN <= (position := arguments.static_int(item, "an index")) <= INT_MAX:
            raise BoundsError(f"index {position} does not fit in 64 bits")
        return position
    found = array(item if trees.flatten(item)[0] else concrete(item).astype(I64))
    if is_inexact(found.dtype):
        raise BoundsError(f"an index must be an integer or an array of integers, not {reprlib.repr(item)}")
    return found


def _is_mask(entry: _Entry) -> TypeGuard[Tracer]:
    return isinstance(entry, Tracer) and entry.dtype == BOOL


def _axes_used(entry: _Entry) -> int:
    if entry is None:
        return 0
    return entry.ndim if _is_mask(entry) else 1


def _merged(sizes: Shape, entries: list[_Entry]) -> Shape:
    """The sizes with one axis for each mask, in place of the axes that the mask covers, however many they are."""
    merged: list[Expr] = []
    axis = 0
    for entry in entries:
        if _is_mask(entry):
            _require_mask_fits(sizes, axis, entry.sizes)
        if entry is not None:
            merged.append(algebra.product(sizes[axis : axis + _axes_used(entry)]))
            axis += _axes_used(entry)
    return tuple(merged)


def slice_window(cut: slice, size: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, the size and the step that a slice selects on an axis, with Python's wrapping and clamping."""
    step = ONE if cut.step is None else limited_step(arguments.integer(cut.step, "the step of a slice", saturate=True))
    if step == 0:
        raise DomainError("the step of a slice cannot be zero")
    backwards = algebra.less(step, 0)
    if step.value is None:
        check(ctl.Requirement(backwards + algebra.less(0, step), 1, 1, "domain", "the step of a slice cannot be zero"))
    first = -backwards
    last = size - backwards

    def bound(value: Any, default: Expr) -> Expr:
        if value is None:
            return default
        position = arguments.integer(value, "the bound of a slice", saturate=True)
        if position.value is not None:
            position = algebra.expr(min(max(position.value, -MAX_SIZE - 1), MAX_SIZE))
        return current().shortened(algebra.minimum(algebra.maximum(ctl.wrapped(position, size), first), last))

    start = bound(cut.start, backwards * (size - 1))
    stop = bound(cut.stop, size - backwards * (size + 1))
    span = algebra.maximum((stop - start) * (1 - 2 * backwards), 0)
    return start, current().shortened(algebra.ceildiv(span, algebra.maximum(step, -step, 1))), step


def _position(entry: int | Tracer, size: Expr, axis: int, *, is_checked: bool = True) -> Expr:
    """The element that a scalar index selects on an axis."""
    position = arguments.integer(entry, "an index")
    required = ctl.index_in_range(position, size, f"axis {axis}")
    if is_checked or position.value is not None:
        check(required)
    if required.is_broken:  # This code may never be reached, so the slice must still verify.
        position = current().expr(ops.scalar(0, I64))
    return ctl.wrapped(position, size)


def is_basic(index: Any) -> bool:
    """Whether an index holds only integers, slices, None and an ellipsis, so that it selects a window."""

    def is_basic_entry(item: Any) -> bool:
        if isinstance(item, Traced | np.ndarray | np.generic):
            scalar = cast(Any, item)
            return scalar.ndim == 0 and is_integer(scalar.dtype)
        if isinstance(item, bool):  # A bool is a mask.
            return False
        return item is None or item is Ellipsis or isinstance(item, slice | int)

    return all(map(is_basic_entry, entries_of(index)))


def basic_window(sizes: Shape, index: Any, *, is_checked: bool = True) -> Window:
    """What a basic index selects. Unless `is_checked`, a traced integer is checked only when the window is used."""
    starts: list[Expr] = []
    axes: list[Axis] = []
    for entry in _parse(index, len(sizes))[0]:
        axis = len(starts)
        if entry is None:
            axes.append(NEW_AXIS)
        elif isinstance(entry, slice):
            start, size, step = slice_window(entry, sizes[axis])
            starts.append(start)
            axes.append(Axis(axis, size, step))
        else:
            starts.append(_position(entry, sizes[axis], axis, is_checked=is_checked))
    return Window(tuple(starts), tuple(axes))


class _Selection:
    """The elements of an array that any index selects."""

    def __init__(self, sizes: Shape, index: Any, *, scalars_in_window: bool) -> None:
        """With `scalars_in_window`, a traced scalar moves the window instead of being an array of indices."""
        entries, empty_ellipsis = _parse(index, len(sizes))
        self.sizes = _merged(sizes, entries)
        self.starts: list[Expr] = []
        self.axes: list[Axis] = []
        self.indices: dict[int, Tracer] = {}
        kept: list[Expr] = []  # the result's sizes, without those of the indices
        advanced: list[int] = []
        self.window_position = result_position = 0  # where the axes of the indices go
        for position, entry in enumerate(entries):
            if entry is None:
                kept.append(ONE)
            elif isinstance(entry, slice):
                self._add_axis(*slice_window(entry, self.sizes[len(self.starts)]))
                kept.append(self.axes[-1].size)
            else:
                if not advanced:
                    self.window_position = len(self.starts)
                    result_position = len(kept)
                advanced.append(position)
                self._add_advanced(entry, scalars_in_window)
        if advanced and not _are_adjacent(advanced, empty_ellipsis):
            self.window_position = result_position = 0  # then the axes of the indices come first
        self.window = Window(tuple(self.starts), tuple(self.axes))
        self.index_shape = ops.common_shape([(), *(i.sizes for i in self.indices.values())])
        self.shape: Shape = (*kept[:result_position], *self.index_shape, *kept[result_position:])

    def _add_axis(self, start: Expr, size: Expr, step: Expr = ONE) -> None:
        self.axes.append(Axis(len(self.starts), size, step))
        self.starts.append(start)

    def _add_advanced(self, entry: int | Tracer, scalars_in_window: bool) -> None:
        """Take in an entry that is no slice: as an array of indices, or as a window of one element on its axis."""
        axis = len(self.starts)
        if _is_mask(entry):
            entry = masks.positions(entry)
        if isinstance(entry, Tracer) and (entry.ndim or not scalars_in_window):
            self.indices[axis] = entry
            self._add_axis(ZERO, self.sizes[axis])
        else:
            self._add_axis(_position(entry, self.sizes[axis], axis), ONE)

    def read(self, x: Tracer) -> Tracer:
        """The selected elements of x, in the shape that NumPy gives them."""
        found = self.window.read(ops.reshape(x, self.sizes))
        if self.indices:
            found = ops.gather(found, list(self.indices.values()), list(self.indices))
            found = ops.move_axes(found, range(len(self.index_shape)), self._index_axes)
        return ops.reshape(found, self.shape)

    def arrange(self, update: Tracer) -> Tracer:
        """An update with the axes of the indices first, and then the window's other axes."""
        rest = [axis.size for k, axis in enumerate(self.axes) if k not in self.indices]
        sizes = (*rest[: self.window_position], *self.index_shape, *rest[self.window_position :])
        update = ops.reshape(stretched(update, self.shape), sizes)
        return ops.move_axes(update, self._index_axes, range(len(self.index_shape)))

    @property
    def _index_axes(self) -> range:
        return range(self.window_position, self.window_position + len(self.index_shape))


def _are_adjacent(positions: list[int], empty_ellipsis: int | None) -> bool:
    """Whether nothing lies between the entries at these positions, not even an ellipsis that stands for no axis."""
    first = positions[0]
    last = positions[-1]
    has_ellipsis_between = empty_ellipsis is not None and first < empty_ellipsis <= last
    return last - first < len(positions) and not has_ellipsis_between


def _require_mask_fits(sizes: Shape, first: int, mask: Shape) -> None:
    for axis, size in enumerate(mask, first):
        message = f"a mask of size {{0}} does not fit axis {axis} of size {{1}}"
        check(ctl.Requirement(size, sizes[axis], sizes[axis], "bounds", message, (sizes[axis],)))


def stretched(update: Tracer, sizes: Shape) -> Tracer:
    """An update broadcast to these sizes as an assignment does it, which can also drop leading axes of size 1."""
    extra = max(update.ndim - len(sizes), 0)
    if all(size.value in (1, None) for size in update.sizes[:extra]):
        update = ops.reshape(update, update.sizes[extra:])
    return ops.broadcast(update, sizes)


@traced
def getitem(x: Tracer, index: Any) -> Tracer:
    x = array(x)
    if isinstance(index, Tracer) and index.dtype == BOOL and index.ndim == x.ndim:  # A full mask needs no positions.
        _require_mask_fits(x.sizes, 0, index.sizes)
        return masks.select(x, current().admit(index))
    return _Selection(x.sizes, index, scalars_in_window=False).read(x)


def updated(base: Tracer, window: Window, index: Any, update: Tracer, kind: Combiner) -> Tracer:
    """The base, with an update combined into what an index selects of one of its windows."""

    def combined(old: Tracer, new: Tracer) -> Tracer:
        return new if kind == Combiner.SET else ops.cast(ops.apply(kind.value, *promote([old, new])), base.dtype)

    if (found := _lone_mask(window.sizes, index, update.ndim)) is not None:
        mask, trailing = found
        old = window.read(base)
        return window.write(base, ops.where(mask, combined(old, stretched(update, trailing)), old))
    selection = _Selection(window.sizes, index, scalars_in_window=True)

    def through(base: Tracer, selected: Window) -> Tracer:
        if selection.indices:
            return selected.scatter(base, selection.indices, selection.arrange(ops.cast(update, base.dtype)), kind)
        new = selection.arrange(update)
        return selected.write(base, new if kind == Combiner.SET else combined(selected.read(base), new))

    if selection.sizes == window.sizes and (merged := window.then(selection.window, base.sizes)) is not None:
        return through(base, merged)
    whole = through(ops.reshape(window.read(base), selection.sizes), selection.window)
    return window.write(base, ops.reshape(whole, window.sizes))


@traced
def _update(x: Tracer, index: Any, value: ArrayLike, kind: Combiner) -> Tracer:
    x = array(x)
    given = operand(array(value, x.dtype) if kind == Combiner.SET else value)
    if not np.can_cast(dtype := result_type([x, given]), x.dtype, "same_kind"):
        problem = f"the {dtype} result of an update does not fit an array of {x.dtype}"
        raise ArgumentError(problem, hint="Cast one of them.")
    return updated(x, Window.whole(x.sizes), index, convert(given, dtype), kind)


def _lone_mask(sizes: Shape, index: Any, update_rank: int) -> tuple[Tracer, Shape] | None:
    """The mask and the sizes after it, if the index is just a traced mask and the update does not vary along it."""
    if not any(isinstance(leaf, Tracer) and leaf.dtype == BOOL for leaf in trees.flatten(index)[0]):
        return None
    entries = _parse(index, len(sizes))[0]
    (axis, mask), *others = [(axis, entry) for axis, entry in enumerate(entries) if not _is_everything(entry)]
    if others or not _is_mask(mask) or update_rank > len(sizes) - axis - mask.ndim:
        return None
    _require_mask_fits(sizes, axis, mask.sizes)
    masked = sizes[axis : axis + mask.ndim]
    trailing = sizes[axis + mask.ndim :]
    return ops.reshape(ops.as_shape(mask, masked), (*masked, *[ONE] * len(trailing))), trailing


def _is_everything(entry: _Entry) -> bool:
    return isinstance(entry, slice) and entry.start is None and entry.stop is None and entry.step is None


@dataclass(frozen=True, eq=False)
class Updater:
    """`x.at[index]`. Each method gives an updated copy of x. Every occurrence of a repeated index counts."""

    x: Any
    index: Any

    def set(self, value: ArrayLike) -> Tracer:
        """A copy of the array with these elements replaced. If an index repeats, the last value wins."""
        return _update(self.x, self.index, value, Combiner.SET)

    def add(self, value: ArrayLike) -> Tracer:
        return _update(self.x, self.index, value, Combiner.ADD)

    def multiply(self, value: ArrayLike) -> Tracer:
        return _update(self.x, self.index, value, Combiner.MUL)

    def min(self, value: ArrayLike) -> Tracer:
        return _update(self.x, self.index, value, Combiner.MIN)

    def max(self, value: ArrayLike) -> Tracer:
        return _update(self.x, self.index, value, Combiner.MAX)


@dataclass(frozen=True, eq=False)
class At:
    """`x.at`"""

    x: Any

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self.x, index)
