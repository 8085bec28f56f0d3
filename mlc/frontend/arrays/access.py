"""Subscripts of a user's arrays: `x[index]`, which may be a view, and `x[index] = value`."""

from typing import Any, cast

import numpy as np

from mlc.base.algebra import ONE, ZERO
from mlc.base.dtypes import DType, as_dtype, is_integer, is_signed
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.frontend.arrays import indexing, reinterpreting, scalars, sharing
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.dispatch import on_arrays
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.arrays.views import Reinterpret, Window
from mlc.frontend.tracing import arguments, index_checks, ops, promotion
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer


@on_arrays
def get(x: TracedArray, index: Any) -> Any:
    """`x[index]`: a view for a basic index, a scalar for one element, and otherwise a new array."""
    entries = indexing.entries_of(index)
    given = frozen(index)
    with library_code():
        if not indexing.is_basic(index):
            return _gathered(x, given)
        # In a map, a gather lets the compiler work on the whole batch at once, and checks the index itself.
        is_gather = current().scope.in_map and any(isinstance(entry, Tracer) for entry in indexing.entries_of(given))
        view = x.viewed(indexing.basic_window(x.sizes, given, is_checked=not is_gather))
        if is_gather:
            view.remember(indexing.getitem(x.read(), given))
        if not view.ndim and not any(entry is Ellipsis for entry in entries):
            known = view.known
            return view.read() if known is None else known[()]
        is_copy = any(isinstance(entry, TracedArray | np.ndarray) for entry in entries)
        return sharing.new_array(view.read()) if is_copy else view


def _holds_positions(entry: Any) -> bool:
    """Whether an entry of an index holds integer positions. Unlike a mask, those can be out of range."""
    if isinstance(entry, Tracer | np.ndarray):
        return is_integer(cast(Any, entry).dtype)
    return isinstance(entry, list | tuple)


def _gathered(x: TracedArray, index: Any) -> Any:
    """The new array that an index with arrays or masks selects."""
    result = indexing.getitem(x.read(), index)
    if any(map(_holds_positions, indexing.entries_of(index))):
        index_checks.prepare(result)
    starts_with_slice = isinstance(indexing.entries_of(index)[0], slice)
    is_row_major = x.layout is not None and x.layout.is_row_major and not starts_with_slice
    return sharing.new_array(result) if is_row_major or result.ndim < 2 else TracedArray.holding(result, None)


@on_arrays
def assign(x: TracedArray, index: Any, value: Any) -> None:
    """`x[index] = value`"""
    x.require_writeable()
    given = frozen(index)
    with library_code():
        if not indexing.is_basic(index):
            update = stored(frozen(value), x.dtype, is_strict=False)
            x.change(lambda base, window: indexing.updated(base, window, given, update, Combiner.SET))
            return
        target = x.viewed(indexing.basic_window(x.sizes, given))
        if isinstance(value, TracedArray) and value.cell is x.cell and value.path == target.path:
            return  # as after `x[1:] += y`, which has written through the view already
        update = stored(frozen(value), x.dtype)
        if update.ndim and not target.ndim and not any(entry is Ellipsis for entry in indexing.entries_of(index)):
            raise DomainError("setting an array element with a sequence")
        target.write(indexing.stretched(update, target.sizes))


@on_arrays
def view(x: Traced, dtype: Any = None) -> Any:
    """`x.view(dtype)`"""
    if not isinstance(x, TracedArray):
        with library_code():
            array = TracedArray.holding(promotion.array(x), Layout.dense(x.sizes))
            array.cell.set_byte_order(x.dtype)
            return view(array, dtype).read()
    if dtype is None or dtype is np.ndarray:
        return x.viewed(Window.whole(x.sizes))
    if (source := x.stored_dtype) is None:
        hint = "State it first, as in x.astype('<f8') or x.astype('>f8')."
        raise UnsupportedError("the byte order of this array is not known while tracing", hint=hint)
    target = as_dtype(dtype)
    target = target if np.dtype(dtype).isnative else target.newbyteorder()
    if not target.isnative:
        current().swapped_dtypes.add(as_dtype(target))
    if source.itemsize != target.itemsize:
        _require_whole_rows(x, target)
    return x.viewed(Reinterpret(reinterpreting.sizes_as(x.sizes, source, target), source, target))


def _require_whole_rows(x: TracedArray, target: DType) -> None:
    """Check that x can be viewed as a dtype of another width: its last axis has no gaps and no bytes left over."""
    if not x.ndim:
        raise DomainError("an array of rank 0 can be viewed only as a dtype of the same width")
    message = "to view an array in another width, its last axis must be contiguous"
    if x.sizes[-1] != 1:
        arguments.require_equal(x.seen_layout().strides[-1], ONE, message)
    message = f"the last axis has {{0}} bytes left over as {target}"
    arguments.require_equal(x.sizes[-1] * x.itemsize % target.itemsize, ZERO, message)


def stored(value: Any, dtype: DType, *, is_strict: bool = True) -> Tracer:
    """A value in the dtype of the array that it is assigned to.

    An array is cast. A Python number must fit an integer dtype, and with `is_strict` a NumPy scalar a signed one.
    """
    if value is None or isinstance(value, str):
        raise ArgumentError(f"cannot assign {value!r} to an element of {dtype}")
    is_scalar = isinstance(value, np.generic) or (isinstance(value, Traced) and not value.ndim)
    must_fit = scalars.is_python_scalar(value) or (is_strict and is_scalar and is_signed(dtype))
    if not must_fit or not is_integer(dtype):
        return promotion.array(value, dtype)
    if not isinstance(value, Tracer):
        return promotion.array(value.item() if isinstance(value, np.generic) else value, dtype)
    if np.can_cast(value.dtype, dtype):
        return ops.cast(value, dtype)
    return promotion.convert(scalars.to_int(value), dtype)
