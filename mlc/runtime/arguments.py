"""Turning what a caller passes into the arrays that compiled code takes, or saying why it cannot be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mlc.base import dtypes
from mlc.base.algebra import MAX_SIZE
from mlc.base.dtypes import Array, family, is_integer, is_same
from mlc.base.errors import AllocationError, ArgumentError, RangeError, ShapeError
from mlc.base.spec import Port

if TYPE_CHECKING:
    from mlc.runtime.cuda.arrays import View


def checked(ports: Sequence[Port], values: Sequence[Any]) -> list[Array]:
    """Arrays in any layout, each with the dtype and the shape of its input."""
    arrays = [cast(Array, convert(port, value, "cpu")) for port, value in zip(ports, values, strict=True)]
    check_shapes(ports, [array.shape for array in arrays])
    return arrays


def check_shapes(ports: Sequence[Port], shapes: Sequence[tuple[int, ...]]) -> None:
    """Raise unless each shape is that of its input, and all sizes of one name are equal."""
    named: dict[str, tuple[int, str]] = {}
    for port, shape in zip(ports, shapes, strict=True):
        fits = len(shape) == len(port.shape)
        if not fits or any(isinstance(n, int) and n != size for n, size in zip(port.shape, shape, strict=True)):
            raise ShapeError(f"input {port.name!r} must have shape {port.shape}, not {shape}")
        for name, size in zip(port.shape, shape, strict=True):
            if size > MAX_SIZE:
                raise AllocationError(f"input {port.name!r} has size {size}: the limit is {MAX_SIZE}")
            if isinstance(name, str) and (first := named.setdefault(name, (size, port.name)))[0] != size:
                raise ShapeError(
                    f"size {name!r} is {size} in input {port.name!r}, but {first[0]} in input {first[1]!r}"
                )


def contiguous(port: Port, array: Array) -> Array:
    """The array, or a copy that is contiguous, aligned and in native byte order."""
    if array.dtype is port.dtype and array.flags.carray:
        return array
    try:
        return np.require(array, port.dtype, ["C", "A", "E"]).view(port.dtype)
    except MemoryError:
        raise AllocationError(f"cannot allocate a contiguous copy of input {port.name!r}") from None


def convert(port: Port, value: Any, target: str) -> Array | View:
    """An array of the input's dtype, which is on a device only if the target is a GPU."""
    if value.__class__ is np.ndarray and value.dtype is port.dtype:
        return value
    if value.__class__ in (bool, int, float, complex) and (scalar := np.array(value)).dtype is port.dtype:
        return scalar
    if isinstance(value, np.ndarray | np.generic | list | tuple | int | float | complex):
        return _on_host(port, cast(Any, value))
    from mlc.runtime.cuda.arrays import view_of

    try:
        view = view_of(target, value)
    except ArgumentError as error:
        raise ArgumentError(f"input {port.name!r}: {error.message}", hint=error.hint) from error.__cause__
    if view is None:
        return _on_host(port, value)
    if view.dtype != port.dtype:
        raise ArgumentError(f"input {port.name!r} must be an array of {port.dtype}, but has dtype {view.dtype}")
    return view


def _on_host(port: Port, value: Any) -> Array:
    """A host array for an input.

    An array must have the right dtype already. Lists and Python scalars are converted, unless that would lose their
    kind, as from a float to an integer.
    """
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(f"input {port.name!r} is a masked array", hint="Pass its data and its mask separately.")
    kind = cast(type[object], type(value))
    is_literal = issubclass(kind, list | tuple | range | int | float | complex) and not issubclass(kind, np.generic)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"input {port.name!r} is not an array: {error}") from None
    if is_same(array.dtype, port.dtype):
        return array
    if not is_literal:
        found = f"has dtype {array.dtype}" if family(array.dtype) in "biufc" else f"is a {kind.__name__}"
        raise ArgumentError(f"input {port.name!r} must be an array of {port.dtype}, but {found}")
    items = np.asarray(value, object)  # as written: integers past int64 have become floats or objects in `array`
    allowed = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}[family(port.dtype)]
    for item in items.flat if family(array.dtype) not in allowed else ():
        if ("i" if type(item) is int else family(np.asarray(item).dtype)) not in allowed:
            raise ArgumentError(f"input {port.name!r} must hold {port.dtype}, which {item!r} is not")
    try:
        if is_integer(port.dtype) and items.size:
            low, high = dtypes.limits(port.dtype)
            if not low <= int(items.min()) <= int(items.max()) <= high:
                raise OverflowError
        with np.errstate(over="ignore"):
            return items.astype(port.dtype)
    except OverflowError:
        raise RangeError(f"input {port.name!r} holds a number that does not fit {port.dtype}") from None
