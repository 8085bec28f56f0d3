"""Subscripts of a user's arrays: `x[index]`, which may be a view, and `x[index] = value`."""

from typing import Any, cast

import numpy as np

from mlc.base.dtypes import DType
from mlc.base.errors import ArgumentError, DomainError
from mlc.dialects.attributes import Combiner
from mlc.frontend.arrays import indexing, scalars, sharing
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.dispatch import on_arrays
from mlc.frontend.tracing import ops, promotion
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer


def _entries(index: Any) -> tuple[Any, ...]:
    return cast(tuple[Any, ...], index) if isinstance(index, tuple) else (index,)


@on_arrays
def get(x: TracedArray, index: Any) -> Any:
    entries, given = _entries(index), frozen(index)
    with library_code():
        if not indexing.is_basic(index):
            return _gathered(x, given)
        # In a map, a gather lets the compiler work on the whole batch at once, and checks the index itself.
        is_gather = current().scope.in_map and any(isinstance(entry, Tracer) for entry in _entries(given))
        view = x.viewed(indexing.basic_window(x.sizes, given, is_checked=not is_gather))
        if is_gather:
            view.remember(indexing.getitem(x.read(), given))
        if not view.ndim and not any(entry is Ellipsis for entry in entries):
            known = view.known
            return view.read() if known is None else known[()]
        is_copy = any(isinstance(entry, TracedArray | np.ndarray) for entry in entries)
        return sharing.new_array(view.read()) if is_copy else view


def _gathered(x: TracedArray, index: Any) -> Any:
    result = indexing.getitem(x.read(), index)
    is_row_major = x.layout is not None and x.layout.is_row_major and not isinstance(_entries(index)[0], slice)
    return sharing.new_array(result) if is_row_major or result.ndim < 2 else TracedArray.holding(result, None)


@on_arrays
def assign(x: TracedArray, index: Any, value: Any) -> None:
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
        if update.ndim and not target.ndim and not any(entry is Ellipsis for entry in _entries(index)):
            raise DomainError("setting an array element with a sequence")
        target.write(indexing.stretched(update, target.sizes))


def stored(value: Any, dtype: DType, *, is_strict: bool = True) -> Tracer:
    """A value in the dtype of the array that it is assigned to.

    An array is cast. A Python number must fit an integer dtype, and with `is_strict` a NumPy scalar a signed one.
    """
    if value is None or isinstance(value, str):
        raise ArgumentError(f"cannot assign {value!r} to an element of {dtype}")
    is_scalar = isinstance(value, np.generic) or (isinstance(value, Traced) and not value.ndim)
    must_fit = scalars.is_python_scalar(value) or (is_strict and is_scalar and dtype.kind == "i")
    if not must_fit or dtype.kind not in "iu":
        return promotion.array(value, dtype)
    if not isinstance(value, Tracer):
        return promotion.array(value.item() if isinstance(value, np.generic) else value, dtype)
    if np.can_cast(value.dtype, dtype):
        return ops.cast(value, dtype)
    return promotion.convert(scalars.to_int(value), dtype)
