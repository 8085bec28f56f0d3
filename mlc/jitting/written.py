"""The arrays that a call writes. Each must be writable, and must share memory with no other input."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mlc.base.dtypes import Array
from mlc.base.errors import Place, UnsupportedError
from mlc.frontend.python.captures import is_writable
from mlc.frontend.python.programs import Program
from mlc.frontend.python.session import Plan
from mlc.jitting.guards import is_alias
from mlc.runtime.cuda import strided
from mlc.runtime.cuda.arrays import DeviceArray, View

_MAX_WORK = 1 << 16  # of NumPy's search for a shared element, after which one is assumed


def _overlap(a: Any, b: Any) -> bool:
    """Whether two arrays may share an element, in the host's memory or in that of one device."""
    if isinstance(a, View) and isinstance(b, View) and a.device is b.device:
        a, b = strided.stand_in(a), strided.stand_in(b)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return False
    try:
        return np.shares_memory(cast(Array, a), cast(Array, b), max_work=_MAX_WORK)  # pyright: ignore[reportArgumentType]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(value: Any) -> bool:
    """Whether two elements of an array may be the same memory: a stride is less than what the smaller ones span."""
    value = strided.stand_in(value) if isinstance(value, View) else value
    if not isinstance(value, np.ndarray):
        return False
    array = cast(Array, value)
    if array.flags.forc or not array.size:
        return False
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def can_write(inputs: Sequence[Any], written: Sequence[int]) -> bool:
    """Whether the inputs at these positions are writable, and overlap neither themselves nor any other."""
    for position in written:
        array = inputs[position]
        if not is_writable(array) or _overlaps_itself(array):
            return False
        if any(_overlap(array, other) for k, other in enumerate(inputs) if k != position):
            return False
    return True


def replan(traced: Program, plan: Plan) -> bool:
    """Note in the plan each written input that is read-only or aliased, and say whether any of that is new."""
    known = len(plan.read_only) + len(plan.aliases)
    for position, place in traced.written.items():
        target = traced.inputs[position]
        if is_writable(target.example):
            _note_aliases(traced, position, place, plan)
        else:
            plan.read_only.add(target.source)
    return len(plan.read_only) + len(plan.aliases) > known


def _note_aliases(traced: Program, position: int, place: Place | None, plan: Plan) -> None:
    """Note the inputs that are the same array as a written one, so that they share its cell. Refuse other overlaps."""
    target = traced.inputs[position]
    hint = "Pass a copy, or pass the whole array once and take the views inside the function."
    if _overlaps_itself(target.example):
        raise UnsupportedError(f"{target.name} is written, and its elements share memory with each other", place, hint)
    for other_position, other in enumerate(traced.inputs):
        if other_position == position or not _overlap(target.example, other.example):
            continue
        can_share_cell = other.array is not None and not (other.is_declared or target.is_declared)
        if not (can_share_cell and _is_same(target.example, other.example)):
            raise UnsupportedError(f"{target.name} is written, and overlaps {other.name}", place, hint)
        first, second = (target, other) if position < other_position else (other, target)
        plan.aliases.setdefault(second.source, first.source)


def _is_same(a: Any, b: Any) -> bool:
    return is_alias(*(strided.stand_in(x) if isinstance(x, View) else x for x in (a, b)))


def copy_back(contents: Any, array: Any) -> None:
    """Give the caller's array what the program has written to a copy of it."""
    if isinstance(array, View):
        strided.assign(array, contents)
    elif isinstance(array, np.ndarray) and contents is not array:
        np.copyto(cast(Array, array), contents.numpy() if isinstance(contents, DeviceArray) else contents)
