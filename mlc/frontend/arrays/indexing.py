"""NumPy's indexing: `x[index]`, and `x.at[index]` for updates.

An index comes apart into a window, which is one ten.slice, and lookups on some of its axes, which are one
ten.gather. A transpose and a reshape then put the axes where NumPy does. An update takes the same steps backwards.
A mask is a lookup too, of its positions, once the axes that it covers have been reshaped into one.
"""

import reprlib
from dataclasses import dataclass
from typing import Any, TypeGuard, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, MAX_SIZE, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, I64
from mlc.base.errors import ArgumentError, BoundsError, DomainError
from mlc.dialects import control as ctl
from mlc.dialects.attributes import Combiner
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import defines, traced
from mlc.frontend.registry import DEFINITIONS
from mlc.frontend.tracing import arguments, ops, trees
from mlc.frontend.tracing.promotion import ArrayLike, array, concrete, convert, operand, promote, result_type
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

_Entry = slice | int | Tracer | None


def _parse(index: Any, rank: int) -> tuple[list[_Entry], int | None]:
    """An index as entries that cover every axis, and the position of an ellipsis that stands for no axis."""
    given = cast(tuple[Any, ...], index) if isinstance(index, tuple) else (index,)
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
    if item is None or isinstance(item, slice):
        return cast(slice | None, item)
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        if not INT_MIN <= (position := arguments.static_int(item, "an index")) <= INT_MAX:
            raise BoundsError(f"index {position} does not fit in 64 bits")
        return position
    found = array(item if trees.flatten(item)[0] else concrete(item).astype(I64))
    if found.dtype.kind == "f":
        raise BoundsError(f"an index must be an integer or an array of integers, not {reprlib.repr(item)}")
    return found


def _is_mask(entry: _Entry) -> TypeGuard[Tracer]:
    return isinstance(entry, Tracer) and entry.dtype == BOOL


def _axes_used(entry: _Entry) -> int:
    return entry.ndim if _is_mask(entry) else int(entry is not None)


def _merged(x: Tracer, entries: list[_Entry]) -> Tracer:
    """The array with one axis for each mask, in place of the axes that the mask covers, however many they are."""
    sizes: list[Expr] = []
    axis = 0
    for entry in entries:
        if _is_mask(entry):
            _require_mask_fits(x, axis, entry.sizes)
        if entry is not None:
            sizes.append(algebra.product(x.sizes[axis : axis + _axes_used(entry)]))
            axis += _axes_used(entry)
    return ops.reshape(x, sizes)


def slice_window(cut: slice, size: Expr) -> tuple[Expr, Expr, int]:
    """The start, the size and the step that a slice selects on an axis, with Python's wrapping and clamping."""
    step = 1 if cut.step is None else arguments.static_int(cut.step, "the step of a slice")
    if step == 0:
        raise DomainError("the step of a slice cannot be zero")
    step = min(max(step, -MAX_SIZE), MAX_SIZE)
    first, last = (ZERO, size) if step > 0 else (algebra.expr(-1), size - 1)

    def bound(value: Any, default: Expr) -> Expr:
        if value is None:
            return default
        position = arguments.integer(value, "the bound of a slice", saturate=True)
        if position.value is not None:
            position = algebra.expr(min(max(position.value, -MAX_SIZE - 1), MAX_SIZE))
        return current().shortened(algebra.minimum(algebra.maximum(ctl.wrapped(position, size), first), last))

    start = bound(cut.start, first if step > 0 else last)
    stop = bound(cut.stop, last if step > 0 else first)
    span = algebra.maximum(stop - start if step > 0 else start - stop, 0)
    return start, algebra.ceildiv(span, abs(step)), step


class _Selection:
    """The elements of an array that an index selects."""

    def __init__(self, x: Tracer, index: Any, *, scalars_in_window: bool) -> None:
        """With `scalars_in_window`, a traced scalar moves the window instead of being a lookup."""
        entries, empty_ellipsis = _parse(index, x.ndim)
        self.original_sizes, self.x = x.sizes, _merged(x, entries)
        self.starts: list[Expr] = []
        self.extents: list[Expr] = []
        self.steps: list[int] = []
        self.lookups: dict[int, Tracer] = {}
        kept: list[Expr] = []  # the result's sizes, without those of the lookups
        advanced: list[int] = []
        self.window_position = result_position = 0  # of the lookups' axes
        for position, entry in enumerate(entries):
            if entry is None:
                kept.append(ONE)
            elif isinstance(entry, slice):
                self._add_axis(*slice_window(entry, self.x.sizes[len(self.starts)]))
                kept.append(self.extents[-1])
            else:
                if not advanced:
                    self.window_position, result_position = len(self.starts), len(kept)
                advanced.append(position)
                self._add_advanced(entry, scalars_in_window)
        if advanced and (
            advanced[-1] - advanced[0] >= len(advanced) or advanced[0] < (empty_ellipsis or 0) <= advanced[-1]
        ):
            self.window_position = result_position = 0  # lookups that are not adjacent come first
        self.lookup_shape = ops.common_shape([(), *(i.sizes for i in self.lookups.values())])
        self.shape: Shape = (*kept[:result_position], *self.lookup_shape, *kept[result_position:])

    def _add_axis(self, start: Expr, extent: Expr, step: int = 1) -> None:
        self.starts.append(start)
        self.extents.append(current().shortened(extent))
        self.steps.append(step)

    def _add_advanced(self, entry: int | Tracer, scalars_in_window: bool) -> None:
        axis = len(self.starts)
        size = self.x.sizes[axis]
        if _is_mask(entry):
            entry = masks.positions(entry)
        if isinstance(entry, Tracer) and (entry.ndim or not scalars_in_window):
            self.lookups[axis] = entry
            self._add_axis(ZERO, size)
        else:
            position = arguments.integer(entry, "an index")
            check(required := ctl.index_in_range(position, size, f"axis {axis}"))
            if required.is_broken:  # in code that may not be reached, so the slice must still verify
                position = current().expr(ops.scalar(0, I64))
            self._add_axis(ctl.wrapped(position, size), ONE)

    def window(self) -> Tracer:
        return ops.window(self.x, self.starts, tuple(self.extents), self.steps)

    def with_window(self, window: Tracer) -> Tracer:
        return ops.reshape(ops.update_window(self.x, window, self.starts, self.steps), self.original_sizes)

    def read(self) -> Tracer:
        found = self.window()
        if self.lookups:
            found = ops.gather(found, list(self.lookups.values()), list(self.lookups))
            found = ops.move_axes(found, range(len(self.lookup_shape)), self._lookup_axes)
        return ops.reshape(found, self.shape)

    def arrange(self, update: Tracer) -> Tracer:
        """An update in the layout of the lookups, or of the window if there are none."""
        rest = [extent for axis, extent in enumerate(self.extents) if axis not in self.lookups]
        sizes = (*rest[: self.window_position], *self.lookup_shape, *rest[self.window_position :])
        update = ops.reshape(_stretched(update, self.shape), sizes)
        return ops.move_axes(update, self._lookup_axes, range(len(self.lookup_shape)))

    @property
    def _lookup_axes(self) -> range:
        return range(self.window_position, self.window_position + len(self.lookup_shape))


def _require_mask_fits(x: Tracer, first: int, mask: Shape) -> None:
    for axis, size in enumerate(mask, first):
        message = f"a mask of size {{0}} does not fit axis {axis} of size {{1}}"
        check(ctl.Requirement(size, x.sizes[axis], x.sizes[axis], "bounds", message, (x.sizes[axis],)))


def _stretched(update: Tracer, sizes: Shape) -> Tracer:
    """Broadcasting for an assignment, which can also drop leading axes of size 1."""
    extra = max(update.ndim - len(sizes), 0)
    if all(size == 1 for size in update.sizes[:extra]):
        update = ops.reshape(update, update.sizes[extra:])
    return ops.broadcast(update, sizes)


@defines("ndarray.__getitem__")
def getitem(x: Tracer, index: Any) -> Tracer:
    x = array(x)
    if isinstance(index, Tracer) and index.dtype == BOOL and index.ndim == x.ndim:  # which needs no positions
        _require_mask_fits(x, 0, index.sizes)
        return masks.select(x, current().admit(index))
    return _Selection(x, index, scalars_in_window=False).read()


@traced
def _update(x: Tracer, index: Any, value: ArrayLike, kind: Combiner) -> Tracer:
    x, given = array(x), operand(array(value, x.dtype) if kind == Combiner.SET else value)
    if not np.can_cast(dtype := result_type([x, given]), x.dtype, "same_kind"):
        raise ArgumentError(
            f"the {dtype} result of an update does not fit an array of {x.dtype}", hint="Cast one of them."
        )
    update = convert(given, dtype)

    def combined(old: Tracer, new: Tracer) -> Tracer:
        return new if kind == Combiner.SET else ops.cast(ops.apply(kind.value, *promote([old, new])), x.dtype)

    if (found := _lone_mask(x, index, update.ndim)) is not None:
        mask, trailing = found
        return ops.where(mask, combined(x, _stretched(update, trailing)), x)
    selection = _Selection(x, index, scalars_in_window=True)
    if lookups := selection.lookups:
        update = selection.arrange(ops.cast(update, x.dtype))
        return selection.with_window(
            ops.scatter(selection.window(), list(lookups.values()), list(lookups), update, kind)
        )
    update = selection.arrange(update)
    return selection.with_window(update if kind == Combiner.SET else combined(selection.window(), update))


def _lone_mask(x: Tracer, index: Any, update_rank: int) -> tuple[Tracer, Shape] | None:
    """The mask and the sizes after it, if the index is just a traced mask and the update does not vary along it."""
    if not any(isinstance(leaf, Tracer) and leaf.dtype == BOOL for leaf in trees.flatten(index)[0]):
        return None
    entries = _parse(index, x.ndim)[0]
    (axis, mask), *others = [(axis, entry) for axis, entry in enumerate(entries) if not _is_everything(entry)]
    if others or not _is_mask(mask) or update_rank > x.ndim - axis - mask.ndim:
        return None
    _require_mask_fits(x, axis, mask.sizes)
    masked, trailing = x.sizes[axis : axis + mask.ndim], x.sizes[axis + mask.ndim :]
    return ops.reshape(ops.as_shape(mask, masked), (*masked, *[ONE] * len(trailing))), trailing


def _is_everything(entry: _Entry) -> bool:
    return isinstance(entry, slice) and entry.start is None and entry.stop is None and entry.step is None


@dataclass(frozen=True, eq=False)
class Updater:
    """`x.at[index]`. Each method gives an updated copy of x. Every occurrence of a repeated index counts."""

    x: Tracer
    index: Any

    def set(self, value: ArrayLike) -> Tracer:
        """With repeated indices, the last one wins."""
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

    x: Tracer

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self.x, index)


DEFINITIONS["ndarray.at"] = At
