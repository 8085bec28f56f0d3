"""Reading and writing attributes, by Python's rules."""

from __future__ import annotations

import functools
import types
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import Flags, Flat, python_type
from mlc.frontend.python import branching, captures, errors, exports, heap, libraries
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.guards import Source
from mlc.frontend.python.origins import is_users_class, package_of
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import UNBOUND, Choice, Deferred, Inlined, Method, Range, Transient
from mlc.frontend.tracing.tracer import Traced

# Nobody rebinds the attributes of these, so reading one needs no guard.
_STEADY_PACKAGES = frozenset("numpy math cmath mlc operator itertools functools builtins".split())
_ARRAY_PROPERTIES = frozenset("shape ndim size itemsize nbytes dtype T mT real imag flags at flat".split())


class Super(NamedTuple):
    """`super()`"""

    after: type[Any]
    instance: Any


def get(value: Any, name: str) -> Any:
    """`value.name`. A captured list or dict that it gives may not have been read yet."""
    return branching.by_cases(lambda each: _get(each, name), value)


def _get(value: Any, name: str) -> Any:
    match value:
        case Traced():
            return _of_traced(value, name)
        case types.ModuleType():
            return _of_module(value, name)
        case type():
            return _of_class(value, name)
        case Super():
            kind = value.instance if isinstance(value.instance, type) else type(value.instance)
            return _bound(_class_member(kind, name, after=value.after), value.instance, name)
        case Deferred():
            return Method(value, name) if hasattr(value.result_type, name) else _missing(value.result_type, name)
        case Range() | Flat() | Flags() | Transient() | np.ufunc():
            return errors.natively(getattr, value, name)
        case list() | dict() | tuple() if isinstance(_raw_member(type(cast(Any, value)), name), _C_METHOD):
            return Method(value, name)
        case _ if heap.source_of(value) is not None or is_users_class(type(value)) or is_own_object(value):
            return _of_instance(value, name)
        case _ if isinstance(_raw_member(type(value), name), _C_METHOD):
            return Method(value, name)
        case tuple() if (member := _raw_member(type(cast(Any, value)), name)) and isinstance(member, _INTERPRETABLE):
            return _bound(_class_member(type(cast(Any, value)), name), value, name)
        case _:
            return exports.adopted(errors.natively(getattr, heap.filled(value), name))


_C_METHOD = (types.MethodDescriptorType, types.WrapperDescriptorType)
_INTERPRETABLE = (types.FunctionType, property, Transient, Inlined)


def _missing(kind: type[Any], name: str) -> Any:
    errors.throw(AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))


def _of_traced(x: Traced, name: str) -> Any:
    if name == "__class__":
        return python_type(x)
    if name == "dtype" and isinstance(x, TracedArray) and x.stored_dtype is not None:
        return x.stored_dtype
    if name in _ARRAY_PROPERTIES:
        return getattr(x, name)
    if callable(getattr(python_type(x), name, None)) or (name in vars(Traced) and not name.startswith("_")):
        return Method(x, name)
    if hasattr(python_type(x), name):
        raise UnsupportedError(f"the attribute {name} of a traced value is not supported")
    return _missing(python_type(x), name)


def _of_module(module: types.ModuleType, name: str) -> Any:
    if package_of(module.__name__) in _STEADY_PACKAGES:
        return errors.natively(getattr, module, name)
    value = captures.namespace(vars(module)).get(name)
    if value is UNBOUND:  # the module may make it on demand
        value = captures.capture(Source.of(module).attribute(name), errors.natively(getattr, module, name))
    return value


def _raw_member(kind: type[Any], name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _of_class(kind: type[Any], name: str) -> Any:
    member = _class_member(kind, name)
    if member is UNBOUND or isinstance(member, types.GetSetDescriptorType | types.ClassMethodDescriptorType):
        return exports.adopted(errors.natively(getattr, kind, name))
    if isinstance(member, classmethod | staticmethod):
        return _bound(member, kind, name)
    return member


def _class_member(kind: type[Any], name: str, after: type[Any] | None = None) -> Any:
    """What a class or one of its bases has under a name, before it is bound to anything."""
    bases = kind.__mro__ if after is None else kind.__mro__[kind.__mro__.index(after) + 1 :]
    owner = next((base for base in bases if name in vars(base)), None)
    if owner is None:
        return UNBOUND
    member = vars(owner)[name]
    if not is_guarded(owner) or isinstance(
        member, (*_C_METHOD, types.MemberDescriptorType, types.GetSetDescriptorType)
    ):
        return member
    source = Source.of(owner).attribute(name)
    if isinstance(member, classmethod):
        return classmethod(captures.capture(source.attribute("__func__"), cast(Any, member).__func__))
    if isinstance(member, staticmethod):
        return staticmethod(captures.capture(source, cast(Any, member).__func__))
    if isinstance(member, property):
        return property(*(captures.capture(source.attribute(part), getattr(member, part)) for part in ("fget", "fset")))
    if isinstance(member, functools.cached_property) or (name.startswith("__") and not callable(member)):
        return cast(Any, member)
    return captures.capture(source, member)


def is_guarded(kind: type[Any]) -> bool:
    """Whether it is a class of the user's from before the call, whose members may be rebound."""
    return id(kind) not in session().records and is_users_class(kind, allows_hidden_state=True)


def _bound(member: Any, instance: Any, name: str) -> Any:
    if member is UNBOUND:
        return _missing(cast(type[Any], type(instance)), name)
    if isinstance(member, property):
        return call(member.fget, instance)
    if isinstance(member, staticmethod):
        return cast(Any, member).__func__
    if isinstance(member, classmethod):
        return types.MethodType(cast(Any, member).__func__, instance if isinstance(instance, type) else type(instance))
    if isinstance(member, functools.cached_property):
        heap.record_of(instance).set(name, value := call(cast(Any, member).func, instance))
        return value
    is_function = isinstance(member, (*_C_METHOD, *_INTERPRETABLE))
    return types.MethodType(member, instance) if is_function else member


def _of_instance(instance: Any, name: str) -> Any:
    kind, record = cast(type[Any], type(instance)), heap.record_of(instance)
    raw = _raw_member(kind, name)
    if name == "__class__":
        return kind
    if name == "__dict__" and record.source is not None:
        return _dict_of(instance)
    if isinstance(raw, property) and exports.is_interpreted(raw.fget):
        return _bound(_class_member(kind, name), instance, name)
    if isinstance(raw, _C_METHOD):
        return Method(instance, name)
    value = record.get(name)
    if value is not UNBOUND and not isinstance(value, Choice):
        return value
    return (
        branching.by_cases(lambda each: _fallback(instance, name) if each is UNBOUND else each, value)
        if _may_be_unbound(value)
        else value
    )


def _may_be_unbound(value: Any) -> bool:
    return value is UNBOUND or any(option is UNBOUND for option in value.options.values())


def _dict_of(instance: Any) -> Any:
    record = heap.record_of(instance)
    assert record.source is not None
    if not all(map(heap.is_unchanged, record.entries.values())):
        raise UnsupportedError("the __dict__ of an object cannot be read after an attribute of it has been set")
    return captures.capture(record.source.attribute("__dict__"), vars(instance))


def _fallback(instance: Any, name: str) -> Any:
    """An attribute that the instance does not have itself."""
    kind = cast(type[Any], type(instance))
    member = _class_member(kind, name)
    if isinstance(member, types.GetSetDescriptorType):
        return exports.adopted(errors.natively(getattr, instance, name))
    if member is not UNBOUND and not isinstance(member, types.MemberDescriptorType):
        return _bound(member, instance, name)
    handler = _class_member(kind, "__getattr__")
    return _missing(kind, name) if handler is UNBOUND or heap.source_of(instance) else call(handler, instance, name)


def special_method(value: Any, name: str) -> Any:
    """A method such as `__add__`, bound, if the value's class is the user's or has one that is written in Python."""
    kind = cast(type[Any], type(value))
    if isinstance(value, Traced | Flat | Flags | Transient | np.generic) or kind.__module__.startswith("mlc."):
        return None
    raw = _raw_member(kind, name)
    return _bound(_class_member(kind, name), value, name) if isinstance(raw, _INTERPRETABLE) else None


def assign(target: Any, name: str, value: Any) -> None:
    """`target.name = value`, or `del target.name` for UNBOUND."""
    branching.by_cases(lambda each: _assign(each, name, value), target)


def _assign(target: Any, name: str, value: Any) -> None:
    if (handler := special_method(target, "__delattr__" if value is UNBOUND else "__setattr__")) is not None:
        call(handler, name, *([] if value is UNBOUND else [value]))
    else:
        assign_directly(target, name, value)


def assign_directly(target: Any, name: str, value: Any) -> None:
    """`object.__setattr__(target, name, value)`"""
    kind = cast(type[Any], type(target))
    member = _class_member(kind, name) if isinstance(_raw_member(kind, name), property) else None
    if isinstance(target, TracedArray) and name in ("flat", "real"):
        (target.flat if name == "flat" else target)[...] = value
    elif isinstance(target, types.ModuleType):
        captures.namespace(vars(target)).set(name, value)
    elif isinstance(target, Traced | Flags) or (isinstance(target, type) and id(target) not in session().records):
        what = "a class" if isinstance(target, type) else "an array"
        raise UnsupportedError(
            f"the attribute {name} of {what} cannot be set", hint="Make a new array, or use an object."
        )
    elif member is not None and exports.is_interpreted(member.fset):
        call(member.fset, target, value)
    elif member is None and (heap.source_of(target) is not None or is_own_object(target)) and _has_room(target, name):
        heap.record_of(target).set(name, value)
    elif isinstance(target, Transient | type | BaseException):
        errors.natively(setattr, target, name, value)
    else:
        libraries.call_library(setattr, (target, name, value), {})


def _has_room(instance: Any, name: str) -> bool:
    return hasattr(instance, "__dict__") or isinstance(
        _raw_member(cast(type[Any], type(instance)), name), types.MemberDescriptorType
    )
