"""Reading and writing attributes, by Python's rules."""

from __future__ import annotations

import functools
import types
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.dtypes import is_complex
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import Flags, Flat, python_type
from mlc.frontend.python import branching, captures, errors, exports, heap, libraries
from mlc.frontend.python.describing import is_own_object
from mlc.frontend.python.guards import Source
from mlc.frontend.python.origins import is_users_class, package_of
from mlc.frontend.python.session import call, session
from mlc.frontend.python.values import UNBOUND, Choice, Deferred, Inlined, Method, Range, Transient, type_of
from mlc.frontend.tracing.tracer import Traced

# Nobody rebinds the attributes of these, so reading one needs no guard.
_STEADY_PACKAGES = frozenset("numpy math cmath mlc operator itertools functools builtins".split())
_ARRAY_PROPERTIES = frozenset("shape ndim size itemsize nbytes dtype T mT real imag flags at flat".split())
_ABOUT_MEMORY = "Compiled code lays arrays out as it likes. For windows, use np.lib.stride_tricks.sliding_window_view."
_C_METHOD = (types.MethodDescriptorType, types.WrapperDescriptorType)
_C_MEMBER = (*_C_METHOD, types.MemberDescriptorType, types.GetSetDescriptorType)
_INTERPRETABLE = (types.FunctionType, property, Transient, Inlined)
_BINDABLE: tuple[type[Any], ...] = (*_C_METHOD, *_INTERPRETABLE)


class Super(NamedTuple):
    """`super()`"""

    after: type[Any]
    instance: Any


def get(value: Any, name: str) -> Any:
    """`value.name`. A captured list or dict that it gives may not have been read yet."""
    return branching.by_cases(functools.partial(_get, name=name), value)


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
        case _:
            return _of_object(value, name)


def _of_object(value: Any, name: str) -> Any:
    """An attribute of a container, of an instance that has a record, or else of a library's object."""
    kind = type_of(value)
    raw = _raw_member(kind, name)
    is_c_method = isinstance(raw, _C_METHOD)
    if is_c_method and isinstance(value, list | dict | tuple):
        return Method(value, name)
    if heap.source_of(value) is not None or is_users_class(kind) or is_own_object(value):
        return _of_instance(value, name)
    if is_c_method:
        return Method(value, name)
    if isinstance(value, tuple) and isinstance(raw, _INTERPRETABLE):  # a method of a named tuple
        return _bound(_class_member(kind, name), value, name)
    return exports.adopted(errors.natively(getattr, heap.filled(value), name))


def _missing(kind: type[Any], name: str) -> Any:
    errors.throw(AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))


def _of_traced(x: Traced, name: str) -> Any:
    if name == "__class__":
        return python_type(x)
    if name == "dtype" and isinstance(x, TracedArray) and x.stored_dtype is not None:
        return x.stored_dtype
    if name in _ARRAY_PROPERTIES:
        return getattr(x, name)
    is_mlcs_own = name in vars(Traced) and not name.startswith("_")
    if is_mlcs_own or callable(getattr(python_type(x), name, None)):
        return Method(x, name)
    if hasattr(python_type(x), name):
        raise UnsupportedError(f"the attribute {name} of a traced value is not supported", hint=_ABOUT_MEMORY)
    return _missing(python_type(x), name)


def _of_module(module: types.ModuleType, name: str) -> Any:
    if package_of(module.__name__) in _STEADY_PACKAGES:
        return errors.natively(getattr, module, name)
    value = captures.namespace(vars(module)).get(name)
    if value is UNBOUND:  # the module may make it on demand
        value = captures.capture(Source.of(module).attribute(name), errors.natively(getattr, module, name))
    return value


def _raw_member(kind: type[Any], name: str) -> Any:
    """What a class or one of its bases has under a name, or None. Unlike `_class_member`, it adds no guard."""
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
    if not is_guarded(owner) or isinstance(member, _C_MEMBER):
        return member
    source = Source.of(owner).attribute(name)
    if isinstance(member, classmethod):
        return classmethod(captures.capture(source.attribute("__func__"), cast(Any, member).__func__))
    if isinstance(member, staticmethod):
        return staticmethod(captures.capture(source, cast(Any, member).__func__))
    if isinstance(member, property):
        return property(*(captures.capture(source.attribute(part), getattr(member, part)) for part in ("fget", "fset")))
    is_special_data = name.startswith("__") and not callable(member)
    if is_special_data or isinstance(member, functools.cached_property):
        return cast(Any, member)
    return captures.capture(source, member)


def is_guarded(kind: type[Any]) -> bool:
    """Whether it is a class of the user's from before the call, whose members may be rebound."""
    return id(kind) not in session().records and is_users_class(kind, allows_hidden_state=True)


def _bound(member: Any, instance: Any, name: str) -> Any:
    """What a member of a class gives when it is read through an instance, by Python's rules for descriptors."""
    if member is UNBOUND:
        return _missing(type_of(instance), name)
    if isinstance(member, property):
        return call(member.fget, instance)
    if isinstance(member, staticmethod):
        return cast(Any, member).__func__
    if isinstance(member, classmethod):
        owner = instance if isinstance(instance, type) else type_of(instance)
        return types.MethodType(cast(Any, member).__func__, owner)
    if isinstance(member, functools.cached_property):
        value = call(cast(Any, member).func, instance)
        heap.record_of(instance).set(name, value)
        return value
    return types.MethodType(member, instance) if isinstance(member, _BINDABLE) else member


def _of_instance(instance: Any, name: str) -> Any:
    """An attribute of an object whose record holds its attributes. A property comes first, and the class last."""
    kind = type_of(instance)
    record = heap.record_of(instance)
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
    may_be_unbound = value is UNBOUND or (isinstance(value, Choice) and value.may_be_unbound)
    if not may_be_unbound:
        return value
    return branching.by_cases(functools.partial(_own_or_inherited, instance, name), value)


def _own_or_inherited(instance: Any, name: str, own: Any) -> Any:
    return _fallback(instance, name) if own is UNBOUND else own


def _dict_of(instance: Any) -> Any:
    """The `__dict__` of a captured object, which shows none of the function's changes, so must have none."""
    record = heap.record_of(instance)
    assert record.source is not None
    if not all(map(heap.is_unchanged, record.entries.values())):
        raise UnsupportedError("the __dict__ of an object cannot be read after an attribute of it has been set")
    return captures.capture(record.source.attribute("__dict__"), vars(instance))


def _fallback(instance: Any, name: str) -> Any:
    """An attribute that the instance does not have itself."""
    kind = type_of(instance)
    member = _class_member(kind, name)
    if isinstance(member, types.GetSetDescriptorType):
        return exports.adopted(errors.natively(getattr, instance, name))
    if member is not UNBOUND and not isinstance(member, types.MemberDescriptorType):
        return _bound(member, instance, name)
    handler = _class_member(kind, "__getattr__")
    if handler is UNBOUND or heap.source_of(instance) is not None:  # capturing has asked `__getattr__` already
        return _missing(kind, name)
    return call(handler, instance, name)


def special_method(value: Any, name: str) -> Any:
    """A method such as `__add__`, bound, if the value's class is the user's or has one that is written in Python."""
    kind = type_of(value)
    if isinstance(value, Traced | Flat | Flags | Transient | np.generic) or kind.__module__.startswith("mlc."):
        return None
    raw = _raw_member(kind, name)
    return _bound(_class_member(kind, name), value, name) if isinstance(raw, _INTERPRETABLE) else None


def assign(target: Any, name: str, value: Any) -> None:
    """`target.name = value`, or `del target.name` for UNBOUND."""
    branching.by_cases(functools.partial(_assign, name=name, value=value), target)


def _assign(target: Any, name: str, value: Any) -> None:
    handler = special_method(target, "__delattr__" if value is UNBOUND else "__setattr__")
    if handler is None:
        assign_directly(target, name, value)
    elif value is UNBOUND:
        call(handler, name)
    else:
        call(handler, name, value)


def assign_directly(target: Any, name: str, value: Any) -> None:
    """`object.__setattr__(target, name, value)`"""
    kind = type_of(target)
    member = _class_member(kind, name) if isinstance(_raw_member(kind, name), property) else None
    if isinstance(target, TracedArray) and name in ("flat", "real", "imag"):
        if name == "imag" and not is_complex(target.dtype):
            raise ArgumentError("an array of reals has no imaginary part to set")
        elements: Any = getattr(target, name)
        elements[...] = value
    elif isinstance(target, types.ModuleType):
        captures.namespace(vars(target)).set(name, value)
    elif isinstance(target, Traced | Flags) or (isinstance(target, type) and id(target) not in session().records):
        what = "a class" if isinstance(target, type) else "an array"
        hint = "Make a new array, or use an object."
        raise UnsupportedError(f"the attribute {name} of {what} cannot be set", hint=hint)
    elif member is not None and exports.is_interpreted(member.fset):
        call(member.fset, target, value)
    elif member is None and _can_record(target, name):
        heap.record_of(target).set(name, value)
    elif isinstance(target, Transient | type | BaseException):
        errors.natively(setattr, target, name, value)
    else:
        libraries.call_library(setattr, (target, name, value), {})


def _can_record(instance: Any, name: str) -> bool:
    """Whether the interpreter keeps the attributes of an object, and that has a dict or a slot for this one."""
    if heap.source_of(instance) is None and not is_own_object(instance):
        return False
    if hasattr(instance, "__dict__"):
        return True
    return isinstance(_raw_member(type_of(instance), name), types.MemberDescriptorType)
