"""`copy.copy` and `copy.deepcopy` of the interpreter's values."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.frontend.python import attributes, exports, heap, lists
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.handlers import Handlers
from mlc.frontend.python.origins import is_users_class
from mlc.frontend.python.session import call
from mlc.frontend.python.values import UNBOUND, type_of
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.tracer import Traced

HANDLERS = Handlers()

_PICKLING_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


@HANDLERS.handles(copy.copy)
def _copy(value: Any) -> Any:
    if (own := attributes.special_method(value, "__copy__")) is not None:
        return call(own)
    return copied(value, lambda item: item)


@HANDLERS.handles(copy.deepcopy)
def _deep_copy(value: Any, memo: Any = None) -> Any:
    """What is reached twice is copied once. `memo` holds the copies by the identity of their originals."""
    key = id(value)
    if exports.is_plain([value]) and not isinstance(value, list | dict | tuple | Traced):
        return _by_python(value, memo)
    copies: dict[int, Any] = {} if memo is None else memo
    if key not in copies:
        if (own := attributes.special_method(value, "__deepcopy__")) is not None:
            made = call(own, copies)
        else:
            made = copied(value, lambda item: call(copy.deepcopy, item, copies))
        if made is NotImplemented:
            return _by_python(value, memo)
        copies[key] = made
        copies.setdefault(id(copies), []).append(value)  # which keeps its identity from being given to another
    return copies[key]


def _by_python(value: Any, memo: Any) -> Any:
    """Leave a deep copy to Python, which cannot take a memo that holds traced values."""
    return NotImplemented if memo is None else call(copy.deepcopy, value)


def copied(value: Any, each: Callable[[Any], Any]) -> Any:
    """A copy of a value, which holds what `each` makes of its items or attributes."""
    if isinstance(value, Traced):
        return copy.copy(value)
    if heap.growing(value) is not None:
        return lists.copied(value)
    if isinstance(value, list | dict):
        return heap.made(copy.copy(trees.mapped_once(each, value)))
    if isinstance(value, tuple):
        return trees.mapped_once(each, value)
    is_captured_instance = heap.source_of(value) is not None and is_users_class(type_of(value))
    if not (is_own_object(value) or is_captured_instance):
        return NotImplemented
    _require_plain_state(type_of(value))
    made = heap.made(object.__new__(type_of(value)))
    record = heap.record_of(value)
    for name in dict.fromkeys([*getattr(value, "__dict__", ()), *record.entries]):
        member = record.get(name)
        if member is not UNBOUND and not isinstance(member, types.MethodType):
            attributes.assign_directly(made, name, each(heap.filled(member)))
    return made


def _require_plain_state(kind: type[Any]) -> None:
    """Python copies an object the way it pickles it, which its class can change."""
    for name in _PICKLING_METHODS:
        if exports.is_interpreted(getattr(kind, name, None)):
            hint = "Give the class a __copy__ and a __deepcopy__, or make the copy by calling it."
            raise UnsupportedError(f"a {kind.__name__} cannot be copied, because it defines {name}", hint=hint)
