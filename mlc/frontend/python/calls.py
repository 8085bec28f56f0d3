"""What a call does, by what is called."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from mlc.base.errors import UnsupportedError
from mlc.frontend.python import (
    attributes,
    branching,
    builtin_functions,
    captures,
    cmath_functions,
    copying,
    definitions,
    effects,
    eigenvalues,
    errors,
    exports,
    frames,
    generators,
    heap,
    libraries,
    math_functions,
    method_calls,
    models,
    numpy_calls,
    operations,
    source,
    sourceless,
    statements,
)
from mlc.frontend.python.frames import Closure, Environment, Frame
from mlc.frontend.python.guards import Source, Step
from mlc.frontend.python.heap import Record
from mlc.frontend.python.origins import is_interpreted, is_users_class, is_users_function, package_of
from mlc.frontend.python.session import call
from mlc.frontend.python.values import BoundInlined, Choice, Deferred, Inlined, Intrinsic, Method, Unusable, type_of
from mlc.frontend.tracing.places import placed
from mlc.modules.compiled import Compiled
from mlc.modules.module import Module

_HANDLERS = (
    builtin_functions.HANDLERS
    | copying.HANDLERS
    | math_functions.HANDLERS
    | cmath_functions.HANDLERS
    | numpy_calls.HANDLERS
    | generators.HANDLERS
    | eigenvalues.HANDLERS
)
# The functions of these modules arrange their arguments without computing with them, so they can take traced values.
_ARRANGING = frozenset(
    "itertools functools _functools collections _collections types typing dataclasses contextlib".split()
)
_CACHED = type(functools.cache(len))


def invoke(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call anything as the program would. This is what `session.call` does."""
    if isinstance(function, Choice | Unusable):
        return branching.by_cases(functools.partial(invoke, args=args, kwargs=kwargs), function)
    handler = _HANDLERS.get(id(function))
    if handler is not None and (result := handler(*args, **kwargs)) is not NotImplemented:
        return result
    match function:
        case Closure():
            return _call_closure(function, args, kwargs)
        case Method():
            return method_calls.call_method(function, args, kwargs)
        case types.MethodType() | BoundInlined():
            return invoke(function.__func__, (function.__self__, *args), kwargs)
        case Inlined():
            return invoke(function.unwrapped(), *function.prepared(tuple(args), dict(kwargs)))
        case Intrinsic():
            return function.interpret(args, kwargs)
        case Module() | Compiled():
            return _call_mlc(models.call, (function, *args), kwargs)
        case functools.partial():
            partial = cast(Any, function)
            return invoke(partial.func, (*partial.args, *args), {**partial.keywords, **kwargs})
        case type():
            return _instantiate(function, args, kwargs)
        case _:
            return _call_other(function, args, kwargs)


def _call_other(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function or a callable object, by whose it is: the user's, NumPy's, mlc's or another library's."""
    is_python = isinstance(function, types.FunctionType)
    module = function.__globals__.get("__name__") if is_python else getattr(function, "__module__", None)
    if is_python and sourceless.is_bridged(function):
        return exports.adopted(errors.natively(function, *args, **kwargs))
    if is_python and (is_interpreted(module) or is_users_function(function)):
        return _call_function(function, args, kwargs)
    if args and getattr(function, "__objclass__", None) is operations.kind_of(args[0]):  # as in `np.ndarray.sum(x)`
        return method_calls.call_method(Method(args[0], function.__name__), args[1:], kwargs)
    if numpy_calls.is_numpys(function):
        return numpy_calls.call_numpy(function, args, kwargs)
    if package_of(module) == "mlc" and args and isinstance(args[0], Compiled) and "." in function.__qualname__:
        return _call_method_of_executable(function, args, kwargs)
    if package_of(module) == "mlc":
        return _call_mlc(function, args, kwargs)
    if (method := attributes.special_method(function, "__call__")) is not None:
        return invoke(method, args, kwargs)
    if _is_users_cached_function(function):
        return invoke(heap.filled(attributes.get(function, "__wrapped__")), args, kwargs)
    if not callable(function):
        errors.throw(TypeError(f"{operations.kind_of(function).__name__!r} object is not callable"))
    return _call_library(function, package_of(module), args, kwargs)


def _is_users_cached_function(function: Any) -> bool:
    return isinstance(function, _CACHED) and is_users_function(cast(Any, function).__wrapped__)


def _call_mlc(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return exports.adopted(operations.with_arrays(function, *args, **kwargs))


def _call_method_of_executable(method: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if method.__name__ != "run":
        raise placed(UnsupportedError(f"{method.__qualname__} cannot be called inside jit"))
    return _call_mlc(models.run, args, kwargs)


def _call_library(function: Any, package: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A library's function is called if its arguments are known, and otherwise interpreted if it is in Python."""
    is_python = isinstance(function, types.FunctionType)
    takes_instance = bool(args) and not isinstance(args[0], type)
    reads_fields = is_python and package == "dataclasses" and takes_instance  # as `replace` and `asdict` do
    if package in _ARRANGING and not reads_fields:
        return method_calls.call_arranging(function, args, kwargs)
    is_interpretable = is_python and package not in ("scipy", "numpy")
    has_own_object = any(map(exports.holds_traced_state, branching.leaves((args, kwargs))))
    if is_interpretable and (has_own_object or not exports.can_be_known((args, kwargs))):
        return _call_function(function, args, kwargs)
    return branching.by_all_cases(functools.partial(libraries.call_library, function), tuple(args), dict(kwargs))


def _call_closure(function: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function that was defined while tracing. Python itself runs a generator's code."""
    definition = function.definition
    frame = function.frame
    defaults = functools.partial(getattr, function)
    if definition.is_generator:
        everything = source.nested_code(frame.environment.function.__code__)
        code = next(each for each in everything if source.starts_like(definition.node, each))
        return sourceless.run(code, frame, defaults, args, kwargs)
    values = frames.bind(definition, args, kwargs, defaults)
    return statements.run_function(definition, frame, values, is_own=frame.activation is None)


def _call_function(function: types.FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function that existed before the trace. Its globals, cells and defaults are captured as it reads them."""
    is_own = is_interpreted(function.__module__)
    code = function.__code__
    origin = heap.source_of(function) or Source.of(function)

    def member(name: str) -> Any:
        value = getattr(function, name)
        return value if is_own else captures.capture(origin.attribute(name), value)

    def cell(position: int) -> Record:
        assert function.__closure__ is not None
        way = origin.attribute("__closure__").then(Step.ITEM, position)
        return heap.record_of(captures.capture(way, function.__closure__[position]))

    names = heap.record_of(function.__globals__) if is_own else captures.namespace(function.__globals__)
    cells = {name: functools.partial(cell, position) for position, name in enumerate(code.co_freevars)}
    environment = Environment(function, names, cells)
    if (definition := definitions.definition_of(code, function.__globals__)) is None:
        return sourceless.run(code, Frame(definitions.EMPTY, (), environment), member, args, kwargs)
    values = frames.bind(definition, args, kwargs, member)
    return statements.run_function(definition, environment, values, is_own=is_own)


def _instantiate(kind: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a class. The interpreter makes the instances of the user's classes and of dataclasses."""
    if issubclass(kind, BaseException):
        return _exception(kind, args, kwargs)
    if issubclass(kind, np.generic):
        return numpy_calls.call_scalar_type(cast(Any, kind), args, kwargs)
    if _is_named_tuple(kind):
        return errors.natively(kind, *args, **kwargs)
    has_plain_metaclass = type_of(kind).__call__ is type.__call__
    if has_plain_metaclass and (is_users_class(kind) or dataclasses.is_dataclass(kind)):
        return _construct(kind, args, kwargs)
    if has_plain_metaclass and _is_made_by_python_new(kind) and not exports.is_known((args, kwargs)):
        return _call_function(kind.__new__, (kind, *args), kwargs)
    return _call_library(kind, package_of(kind.__module__), args, kwargs)


def _is_named_tuple(kind: Any) -> bool:
    return hasattr(kind, "_fields") and issubclass(kind, tuple)


def _is_made_by_python_new(kind: Any) -> bool:
    """Whether a `__new__` that is written in Python does all the work of making an instance."""
    return isinstance(kind.__new__, types.FunctionType) and kind.__init__ is object.__init__


def _construct(kind: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`type.__call__`: run `__new__`, and then `__init__` if that has given an instance of the class."""
    if kind.__new__ is object.__new__:
        instance = heap.made(errors.natively(object.__new__, kind))
    else:
        instance = call(kind.__new__, kind, *args, **kwargs)
    if isinstance(instance, kind):
        _initialize(instance, args, kwargs)
    return instance


def _initialize(instance: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Run an instance's `__init__`, which may be written in Python or in C, or be generated for a dataclass."""
    kind = type_of(instance)
    code = getattr(kind.__init__, "__code__", None)
    is_generated = code is not None and dataclasses.is_dataclass(kind) and code.co_qualname.startswith("__create_fn__.")
    if is_generated:
        _initialize_dataclass(instance, args, kwargs)
        return
    initializer = attributes.special_method(instance, "__init__") or types.MethodType(errors.natively, kind.__init__)
    if code is None:  # so it is not bound to the instance yet
        args = (instance, *args)
    call(initializer, *args, **kwargs)


def _initialize_dataclass(instance: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Do what the `__init__` that Python has generated does. That has no source to interpret."""
    kind = type_of(instance)
    signature = inspect.signature(kind.__init__)
    given = errors.natively(signature.bind, instance, *args, **kwargs).arguments
    fields = {field.name: field for field in dataclasses.fields(kind)}
    assign = attributes.assign_directly if cast(Any, kind).__dataclass_params__.frozen else attributes.assign
    for name, field in fields.items():
        if name in given or field.default is not dataclasses.MISSING:
            assign(instance, name, given.get(name, field.default))
        elif field.default_factory is not dataclasses.MISSING:
            assign(instance, name, call(field.default_factory))
    if (finish := attributes.special_method(instance, "__post_init__")) is not None:
        _, *parameters = signature.parameters.values()
        init_only = [given.get(each.name, each.default) for each in parameters if each.name not in fields]
        call(finish, *init_only)


def _exception(kind: type[BaseException], args: Sequence[Any], kwargs: Mapping[str, Any]) -> BaseException:
    """Make an exception. With run-time values for arguments, it is a stand-in that says how to make the real one."""
    if exports.is_known((args, kwargs)):
        return libraries.call_pure(kind, args, kwargs)
    error = kind.__new__(kind, *args)
    setattr(error, effects.DEFERRED, Deferred(kind, kind, tuple(args), dict(kwargs)))
    return error
