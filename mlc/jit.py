"""jit: a function that is traced and compiled on its first call with each kind of arguments."""

import functools
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, overload

from mlc.base.errors import ArgumentError, Error
from mlc.compiler import Executable, check_target, compile
from mlc.frontend import calls, trace
from mlc.frontend.module import Module
from mlc.frontend.places import placed, placing
from mlc.frontend.trees import Structure

Specs = Sequence[Any] | Mapping[str, Any] | None


class _Compiled(NamedTuple):
    executable: Executable
    results: Structure


class Jitted:
    """A function that runs as native code. Called inside a trace, it is inlined."""

    def __init__(self, function: Callable[..., Any], target: str, static_argnames: Any, specs: Specs) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = (target, static_argnames, specs)
        self._target = target
        self._parameters = calls.Parameters(function, static_argnames, specs)
        self._compiled: dict[Hashable, _Compiled] = {}
        self._lock = threading.RLock()
        self._methods: dict[int, Jitted] = {}  # by the identity of the instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            call = self._parameters.bind(args, kwargs)
            if call.is_traced or trace.active() is not None:
                return calls.inline(self._function, call)
            compiled = self._compiled.get(call.key) or self._compile(call)
            return compiled.results.build(compiled.executable.call(call.leaves))
        except Error as error:
            placed(error)
            raise

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        """The module for these arrays or specs. Its inputs are named after the parameters."""
        with placing():
            return calls.trace_call(self._function, self._parameters.bind(args, kwargs, abstract=True))[0]

    def _compile(self, call: calls.Call) -> _Compiled:
        with self._lock:
            if call.key not in self._compiled:
                module, results = calls.trace_call(self._function, call)
                self._compiled[call.key] = _Compiled(compile(module, target=self._target), results)
            return self._compiled[call.key]

    def __reduce__(self) -> Any:
        """By name if it decorates a function of a module. Compiled code is not pickled."""
        name = getattr(self, "__name__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Jitted, (self._function, *self._options))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a method, it is compiled for each instance, and the code is dropped with the instance."""
        if instance is None:
            return self
        if (method := self._methods.get(id(instance))) is None:
            method = self._methods.setdefault(id(instance), self._bound_to(instance))
        return _Method(method, instance)

    def _bound_to(self, instance: Any) -> "Jitted":
        method = Jitted(types.MethodType(self._function, instance), *self._options)
        try:
            reference = weakref.ref(instance)
        except TypeError:  # so it lives as long as this function does
            return method
        weakref.finalize(instance, self._methods.pop, id(instance), None)

        def function(*args: Any, **kwargs: Any) -> Any:
            return self._function(reference(), *args, **kwargs)

        method._function = function
        del vars(method)["__wrapped__"]
        return method


class _Method(NamedTuple):
    """A jitted method, which keeps its instance alive as a bound method does."""

    jitted: Jitted
    instance: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.jitted(*args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        return self.jitted.trace(*args, **kwargs)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    target: str = ...,
    static_argnames: str | Iterable[str] = ...,
    specs: Specs = ...,
) -> Jitted: ...
@overload
def jit(
    *, target: str = ..., static_argnames: str | Iterable[str] = ..., specs: Specs = ...
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Any = None, /, *, target: str = "cpu", static_argnames: str | Iterable[str] = (), specs: Specs = None
) -> Any:
    """Compile a function of arrays, once for each structure, dtypes and shapes of its arguments.

    The arguments in `static_argnames` stay Python values, and each new value compiles again. `specs` declares the
    types of the others, in order or by name, so that one compilation serves every size that it leaves dynamic.
    """
    if function is None:
        return functools.partial(jit, target=target, static_argnames=static_argnames, specs=specs)
    with placing():
        if not callable(function):
            raise ArgumentError(f"jit takes a function, not {type(function).__name__}")
        check_target(target)
        return Jitted(function, target, static_argnames, specs)
