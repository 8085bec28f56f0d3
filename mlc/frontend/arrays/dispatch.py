"""How a call reaches an array function, and finds its trace.

It records into the open trace, else into that of its operands, else into a scratch one that is evaluated at once.
A user's call also crosses the boundary between mutable arrays and the immutable tracers that the functions work on.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from mlc.base.dtypes import Array, as_dtype
from mlc.base.errors import AllocationError, Error, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.frontend.arrays import boundary
from mlc.frontend.arrays.array import frozen, thawed
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.places import placed
from mlc.frontend.tracing.trace import Trace, active, current, library_code, recording, state
from mlc.frontend.tracing.tracer import Tracer
from mlc.reference import evaluate
from mlc.reference.interpreter import Watch

_P = ParamSpec("_P")
_F = TypeVar("_F", bound=Callable[..., Any])

DEFINITIONS: dict[str, Callable[..., Any]] = {}
"""mlc's version of each NumPy function, by NumPy's name for it: "sum", "linalg.norm", "ufunc.reduce"."""

UNSUPPORTED_HINT = "docs/numpy.md lists the functions that compile."


def scipy_name(function: Any) -> str | None:
    """The full name of a function of SciPy's that mlc has. A program that holds one has imported its package."""
    name = getattr(function, "__name__", None) if isinstance(function, np.ufunc | FunctionType) else None
    for package in ("scipy.linalg", "scipy.special"):
        if f"{package}.{name}" in DEFINITIONS and getattr(sys.modules.get(package), str(name), None) is function:
            return f"{package}.{name}"
    return None


def numpy_name(function: Any) -> str:
    """The name under which `DEFINITIONS` has a function of NumPy's, or one of SciPy's."""
    if (name := scipy_name(function)) is not None:
        return name
    if isinstance(function, np.ufunc):
        return function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"ufunc.{function.__name__}"
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def definition(name: str) -> Callable[..., Any]:
    """mlc's version of the NumPy function of this name, which is refused if there is none."""
    if name not in DEFINITIONS:
        raise placed(UnsupportedError(f"numpy.{name} is not supported on traced arrays", hint=UNSUPPORTED_HINT))
    return DEFINITIONS[name]


def traced(function: Callable[_P, Any], name: str | None = None) -> Callable[_P, Any]:
    """Run the function with a current trace, and give its errors the user's line."""
    entry = boundary.Entry(function, name or function.__name__)

    @functools.wraps(function)
    def call(*args: _P.args, **options: _P.kwargs) -> Any:
        try:
            if state.in_library and active() is not None:
                return function(*args, **options)
            return in_trace(entry.call, args, options)
        except Error as error:
            placed(error)
            raise
        except TypeError:
            entry.require_matching(args, options)
            raise

    call.__name__ = call.__qualname__ = entry.name.rpartition(".")[2]
    return call


def on_arrays(function: _F) -> _F:
    """Decorate a function that takes a user's mutable arrays as they are.

    It runs with a current trace, and its errors get the user's line.
    """

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return in_trace(function, args, options)
        except Error as error:
            placed(error)
            raise

    return cast(_F, call)


def defines(*names: str) -> Callable[[Callable[_P, Any]], Callable[_P, Any]]:
    """Decorate a function with `traced`, and register it as mlc's version of the NumPy functions of these names."""

    def register(function: Callable[_P, Any]) -> Callable[_P, Any]:
        wrapped = traced(function, names[0])
        DEFINITIONS.update(dict.fromkeys(names, wrapped))
        return wrapped

    return register


def array_function(function: Callable[_P, Any]) -> Callable[_P, Any]:
    """Decorate a function with `traced`, and register it as mlc's version of the NumPy function of the same name."""
    return defines(function.__name__)(function)


def calls_back(*parameters: str) -> Callable[[_F], _F]:
    """Decorate a function that calls the user's functions in these parameters, so that those get writable arrays."""

    def decorate(function: _F) -> _F:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            if state.in_library:
                return function(*args, **options)
            by_position = dict(zip(signature.parameters, range(len(args)), strict=False))
            positional = list(args)
            for name in parameters:
                if name in by_position:
                    positional[by_position[name]] = trees.mapped(_callback, args[by_position[name]])
                elif name in options:
                    options[name] = trees.mapped(_callback, options[name])
            return function(*positional, **options)

        return cast(_F, call)

    return decorate


def _callback(function: Any) -> Any:
    """A user's function as the array functions call it: on tracers, and giving tracers."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with library_code(False):
            return frozen(current().host.call(function, thawed(args), thawed(kwargs)))

    return functools.update_wrapper(call, function, (), ()) if callable(function) else function


def in_trace(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call a function in the open trace, or compute it at once if none is open."""
    if active() is not None:
        return function(*args, **options)
    return run_alone(lambda: function(*args, **options))


class _Redirect(BaseException):
    """A call that was to be computed at once has met a tracer, so belongs in that tracer's trace."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


class _Scratch(Trace):
    """A trace that is evaluated and thrown away. Arrays are its arguments, which saves copying and hashing them."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[Array] = []

    def constant(self, array: Array) -> Tracer:
        dtype = as_dtype(array.dtype)
        block = self.root.block
        self.arguments.append(array.astype(dtype, copy=False))
        return self.tensor(block.insert_arg(types.tensor_type(array.shape, dtype), len(block.args)))

    def refuse(self, tracer: Tracer) -> None:
        if tracer.scope.is_open:
            raise _Redirect(cast(Trace, tracer.scope.trace))
        super().refuse(tracer)

    def evaluate(self, nest: Any, watch: Watch | None) -> Any:
        """The nest with each tracer replaced by its elements, which the reference interpreter computes."""
        leaves, structure = trees.flatten(frozen(nest))
        self.add(ctl.YieldOp([self.value(leaf) for leaf in leaves if isinstance(leaf, Tracer)]))
        try:
            arrays = iter([np.array(array, order="C") for array in evaluate(self.root.block, self.arguments, watch)])
        except MemoryError as error:
            raise AllocationError(error.args[0] if isinstance(error, Error) else str(error)) from None
        return structure.build(next(arrays) if isinstance(leaf, Tracer) else leaf for leaf in leaves)


def run_alone(thunk: Callable[[], Any], watch: Watch | None = None) -> Any:
    """What the function returns, computed at once unless it meets a tracer."""
    scratch = _Scratch()
    try:
        with recording(scratch):
            return scratch.evaluate(thunk(), watch)
    except _Redirect as redirect:
        trace = redirect.trace
    finally:
        scratch.root.is_open = False
    with recording(trace):
        return thunk()
