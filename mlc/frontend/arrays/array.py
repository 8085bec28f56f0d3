"""The array that users see while tracing: a cell, which holds the current contents of its memory, and a view of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ZERO, Shape
from mlc.base.dtypes import Array, DType, as_dtype, part_dtype
from mlc.base.errors import DomainError, Place, UnsupportedError
from mlc.dialects import tensor as ten
from mlc.frontend.arrays import layouts
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.arrays.storage import Copying, Storage
from mlc.frontend.arrays.views import Part, ReadOnly, Reinterpret, Reshape, Step, View, Window
from mlc.frontend.tracing import ops, promotion, trees
from mlc.frontend.tracing.places import current_place
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer, format_shape
from mlc.frontend.tracing.variables import Variable

# An array of known values is made and written while tracing, if it has at most this many elements.
MAX_KNOWN = 1 << 16
_BY_LAYOUT = Copying(
    None,
    "NumPy gives a view or a copy here, depending on a layout that is not known while tracing",
    "Call .copy() to say which, or reshape the result of np.ascontiguousarray.",
)


class Contents(Variable):
    """Holds the elements of a cell: a tracer, or a NumPy array for as long as they are known while tracing."""

    def __init__(self, value: Tracer | Array, birth: int) -> None:
        super().__init__(value, birth=birth)
        self.sizes: Shape = value.sizes if isinstance(value, Tracer) else tuple(map(algebra.expr, value.shape))
        self.dtype = as_dtype(value.dtype)


class Cell(Storage):
    """The memory of an array, which all of its views share."""

    def __init__(self, value: Tracer | Array) -> None:
        super().__init__()
        self.contents = Contents(value, self.birth)
        self.is_input = False
        """Whether it is the caller's memory. Then each version is an update of the last, so can be made in place."""
        self.is_swapped: bool | None = None if self.contents.dtype in current().swapped_dtypes else False
        """Whether NumPy would hold it in the other byte order. None if it may be a copy of such an array."""
        self.first_write: Place | None = None
        self.owner = ""
        """What to call it in refusing a write, if it belongs to the caller but is a constant of the program."""

    def set_byte_order(self, dtype: DType) -> None:
        """Note that NumPy would hold the elements in the byte order of this dtype."""
        self.is_swapped = not dtype.isnative
        if self.is_swapped:
            current().swapped_dtypes.add(as_dtype(dtype))

    def read(self) -> Tracer:
        self.require_current()
        return promotion.array(self.contents.load())

    def write(self, value: Tracer | Array) -> None:
        """Replace all elements, which makes stale any copy that Python would have shared them with."""
        if self.owner:
            hint = "Pass it as an argument. A module gives what it writes to an argument as one more result."
            raise UnsupportedError(f"{self.owner} is a constant here, so cannot be written", hint=hint)
        if self.is_input:
            value = self._as_update(value)
        with self.writing():
            self.contents.assign(ops.as_shape(value, self.contents.sizes) if isinstance(value, Tracer) else value)
        self.first_write = self.first_write or current_place()
        current().layout_matters = True

    def _as_update(self, value: Tracer | Array) -> Tracer | Array:
        """New contents as an update of the present ones, if they are not one already."""
        new = promotion.array(value)
        old = self.read()
        if _is_update(new, old):
            return value
        trace = current()
        update = trace.value(new)
        return trace.emit(ten.UpdateSliceOp(trace.value(old), update, [ZERO] * old.ndim, [1] * old.ndim))


def _is_update(new: Tracer, old: Tracer) -> bool:
    """Whether one tensor comes from another by a single update of a slice or a scatter."""

    def without_reshapes(value: Any) -> Any:
        while isinstance(op := value.owner, ten.ReshapeOp | ten.AsShapeOp):
            value = op.input
        return value

    update = without_reshapes(current().value(new)).owner
    is_update = isinstance(update, ten.UpdateSliceOp | ten.ScatterOp)
    return is_update and without_reshapes(update.input) is without_reshapes(current().value(old))


class TracedArray(Traced):
    """A NumPy array whose elements exist only when the compiled program runs. It has views, and can be written."""

    __slots__ = ("_last_read", "cell", "layout", "path", "writeable")

    def __init__(self, cell: Cell, view: View, dtype: DType, layout: Layout | None, writeable: bool = True) -> None:
        self.cell = cell
        self.path = view  # not `view`, which is a method of arrays
        self.dtype = dtype
        self.layout = layout  # None if it is not known
        self.writeable = writeable
        self.sizes = view.sizes
        self.scope = current().scope
        self._last_read: tuple[object, Tracer] | None = None  # the contents of the cell then, and what was read

    @staticmethod
    def holding(value: Tracer, layout: Layout | None) -> TracedArray:
        """A new array with the elements of a tracer."""
        return TracedArray(Cell(value.with_weak(False)), View(value.sizes), value.dtype, layout)

    @staticmethod
    def of(array: Array) -> TracedArray:
        """A new array whose elements are known. Nothing else may change the NumPy array."""
        cell = Cell(array.astype(as_dtype(array.dtype), copy=False))
        if not array.dtype.isnative:
            cell.set_byte_order(array.dtype)
        layout = Layout.strided(array.shape, [stride // array.itemsize for stride in array.strides])
        return TracedArray(cell, View(cell.contents.sizes), cell.contents.dtype, layout)

    def __repr__(self) -> str:
        return f"Tracer({self.dtype}{format_shape(self.sizes)})"

    @property
    def known(self) -> Array | None:
        """The elements as a NumPy array if they are known while tracing, and otherwise None."""
        contents = self.cell.contents.load()
        if isinstance(contents, Tracer) or not self.path.is_static:
            return None
        self.cell.require_current()
        return self.path.of_array(contents)

    @property
    def stored_dtype(self) -> DType | None:
        """The dtype with the byte order that NumPy would have, if that is known."""
        if reinterpreted := [step.target for step in self.path.steps if isinstance(step, Reinterpret)]:
            return self.dtype if reinterpreted[-1].isnative else self.dtype.newbyteorder()
        if self.cell.is_swapped is None:
            return None
        return self.dtype.newbyteorder() if self.cell.is_swapped else self.dtype

    @property
    def is_cheap_to_copy(self) -> bool:
        """Whether the elements are known, and few enough for a write of known values to be made while tracing."""
        return self.known is not None and self.cell.contents.load().size <= MAX_KNOWN

    def read(self) -> Tracer:
        """The elements as they are now."""
        if (known := self.known) is not None:
            return promotion.array(known)
        self.cell.require_current()
        last = self._last_read
        if last is None or last[0] is not self.cell.contents.load() or not last[1].scope.is_open:
            with library_code():
                return self.remember(self.path.read(self.cell.read()))
        return current().admit(last[1])

    def remember(self, elements: Tracer) -> Tracer:
        """Let `read` give these until the cell changes."""
        self._last_read = self.cell.contents.load(), elements
        return elements

    def require_writeable(self) -> None:
        if not self.writeable:
            raise DomainError("assignment destination is read-only")
        self.cell.first_write = self.cell.first_write or current_place()  # even if it turns out to write nothing

    def write(self, elements: Tracer | Array) -> None:
        """Replace all elements by an array of the same sizes and dtype."""
        self.require_writeable()
        contents = self.cell.contents.load()
        if isinstance(elements, np.ndarray) and self.is_cheap_to_copy:
            changed = contents.copy(order="K")
            self.path.of_array(changed)[...] = elements
            self.cell.write(changed)
        else:
            self.change(lambda base, window: window.write(base, ops.as_shape(promotion.array(elements), self.sizes)))

    def change(self, change: Callable[[Tracer, Window], Tracer]) -> None:
        """Write through a function, which gets this array as a window of a base and gives the new base."""
        self.require_writeable()
        outer, window = self.path.split()
        with library_code():
            self.cell.write(outer.changed(self.cell.read(), lambda base: change(base, window)))

    def viewed(self, step: Step) -> TracedArray:
        """A view of this array, or a copy where NumPy's reshape would have to make one."""
        if isinstance(step, Window):
            layout = self.layout and self.layout.through(step)
        elif isinstance(step, Reshape):
            current().has_asked_layout = True
            layout = self.layout and self.layout.reshaped(self.sizes, step.sizes)
            if layout is None:
                return self.copied(step.read(self.read()), is_sure=layouts.is_static(self.layout, self.sizes))
        elif isinstance(step, Part):
            layout = self.layout and self.layout._replace(strides=tuple(2 * stride for stride in self.layout.strides))
        elif isinstance(step, Reinterpret) and step.sizes == self.sizes:
            layout = self.layout
        else:
            layout = Layout.dense(step.sizes) if isinstance(step, Reinterpret) and self.is_contiguous("C") else None
        dtype = as_dtype(step.target) if isinstance(step, Reinterpret) else self.dtype
        dtype = part_dtype(dtype) if isinstance(step, Part) else dtype
        writeable = self.writeable and not isinstance(step, ReadOnly)
        return TracedArray(self.cell, self.path.then(step), dtype, layout, writeable)

    def is_contiguous(self, order: str) -> bool | None:
        """Whether the array is contiguous in order "C" or "F", or None if that is known only at run time."""
        current().has_asked_layout = True
        return layouts.is_contiguous(self.layout, self.sizes, order)

    def seen_layout(self) -> Layout:
        """The layout, for a caller whose result depends on it. It refuses one that is not known while tracing."""
        current().has_asked_layout = current().layout_matters = True
        if self.layout is None:
            raise UnsupportedError("the layout of this array is not known while tracing", hint="Use order='C' or 'F'.")
        return self.layout

    def copied(self, elements: Tracer, *, is_sure: bool) -> TracedArray:
        """A row-major copy. Unless `is_sure`, NumPy might have given a view instead."""
        copy = TracedArray.holding(elements, Layout.dense(elements.sizes))
        if not is_sure:
            copy.cell.may_be(self.cell.lineage, _BY_LAYOUT)
        return copy


def frozen(nest: Any) -> Any:
    """What the array functions take for a user's values: each array is replaced by its present elements."""

    def freeze(value: Any) -> Any:
        if not isinstance(value, TracedArray):
            return value
        known = value.known
        return value.read() if known is None else known

    return trees.mapped(freeze, nest)


def thawed(nest: Any) -> Any:
    """What a user gets for the values of an array function: each tracer with an axis becomes a new array."""

    def thaw(value: Any) -> Any:
        is_array = isinstance(value, Tracer) and value.ndim > 0
        return TracedArray.holding(value, Layout.dense(value.sizes)) if is_array else value

    return trees.mapped(thaw, nest)
