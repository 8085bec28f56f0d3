"""jit: a function that is traced and compiled on its first call with each kind of arguments."""

import functools
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast, overload

import numpy as np

from mlc.base import forking
from mlc.base.errors import ArgumentError, Error
from mlc.compiler import check_target, new_program, shared_program
from mlc.frontend import calls
from mlc.frontend.tracing import trace
from mlc.frontend.tracing.places import placed, placing
from mlc.frontend.tracing.trees import LEAF, Structure
from mlc.modules.module import Module
from mlc.runtime.cuda.arrays import View, view_of
from mlc.runtime.program import Program

Specs = Sequence[Any] | Mapping[str, Any] | None

_SHORTCUTS = 16
_GPU_SHORTCUTS = 1024
_UNDECORATED = "._undecorated"


class _Compiled(NamedTuple):
    run: Callable[..., Any]  # from the leaves of the arguments to a sequence of the results
    results: Structure


class Jitted:
    """A function that runs as native code. Called inside a trace, it is inlined."""

    def __init__(self, function: Callable[..., Any], target: str, static_argnames: Any, specs: Specs) -> None:
        self._wrap(function, target, static_argnames, specs)
        self._parameters = self._read_parameters()  # now, so that a wrong option is reported where it is given

    def _wrap(self, function: Callable[..., Any], target: str, static_argnames: Any, specs: Specs) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._target = function, target
        self._options = (target, static_argnames, specs)
        self._compiled: dict[Hashable, _Compiled] = {}
        self._shortcut: Callable[..., Any] = self._general if target == "cpu" else self._on_gpu
        self._seen: dict[Hashable, _Compiled] = {}  # on a GPU, by the types of plain arguments
        self._recent = deque[Callable[[Callable[..., Any]], Callable[..., Any]]](maxlen=_SHORTCUTS)
        self._lock = forking.lock()
        self._methods: dict[int, Jitted] = {}  # by the identity of the instance
        self._load = new_program

    def _read_parameters(self) -> calls.Parameters:
        target, static_argnames, specs = self._options
        return calls.Parameters(self._function, static_argnames, specs, functools.partial(view_of, target))

    # While it is being unpickled, a function that refers to itself is not complete enough to be read.
    _parameters = functools.cached_property(_read_parameters)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self._general if trace.state.traces else self._shortcut)(*args, **kwargs)

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            call = self._parameters.bind(args, kwargs)
            if call.is_traced or trace.active() is not None:
                return calls.inline(self._function, call)
            compiled = self._compiled.get(call.key) or self._compile(call)
            if self._target != "cpu" and call.is_plain:
                if len(self._seen) >= _GPU_SHORTCUTS:
                    self._seen.clear()
                self._seen[_types_of(call.leaves)] = compiled
            return compiled.results.build(compiled.run(*call.leaves))
        except Error as error:
            placed(error)
            raise

    def _on_gpu(self, /, *args: Any, **kwargs: Any) -> Any:
        """Arrays and numbers of types that have been seen before need not be bound to the parameters again."""
        if kwargs or self._parameters.static:
            return self._general(*args, **kwargs)
        try:
            values = [view_of(self._target, value) or value for value in args]
        except Error:
            values = args  # binding them says which is at fault
        if (compiled := self._seen.get(_types_of(values))) is None:
            return self._general(*values)
        try:
            return compiled.results.build(compiled.run(*values))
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
                if not isinstance(program := self._load(module, self._target), Program):
                    return self._compiled.setdefault(call.key, _Compiled(program.function(as_tuple=True), results))
                kinds = [kind if isinstance(kind, type) else np.ndarray for kind in call.types]
                self._compiled[call.key] = _Compiled(program.function(kinds, as_tuple=True), results)
                if call.is_plain and (results == LEAF or (results.kind is tuple and results.is_flat)):
                    self._add_shortcut(functools.partial(program.bind, kinds, as_tuple=results != LEAF))
            return self._compiled[call.key]

    def _add_shortcut(self, bind: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        """Each of the newest programs checks the arguments in native code, and passes on those not its own."""
        self._recent.append(bind)
        shortcut = self._general
        for bind_to in self._recent:
            shortcut = bind_to(shortcut)
        self._shortcut = shortcut

    def __reduce__(self) -> Any:
        """By name if it decorates a function that a worker can import. Compiled code is not pickled."""
        name, function = getattr(self, "__qualname__", ""), self._function
        if _find(self.__module__, name) is self:
            if self.__module__ != "__main__" or not isinstance(function, types.FunctionType):
                return name
            function = self._undecorated
        return _unpickle, (function,), (function, self._options)

    @functools.cached_property
    def _undecorated(self) -> Callable[..., Any]:
        """The function under a name of its own, by which pickle can refer to it. cloudpickle sends it whole."""
        f = cast(types.FunctionType, self._function)
        copy = types.FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        functools.update_wrapper(copy, f)
        copy.__qualname__, copy.__kwdefaults__ = f.__qualname__ + _UNDECORATED, f.__kwdefaults__
        return copy

    def __setstate__(self, state: tuple[Callable[..., Any], tuple[str, Any, Specs]]) -> None:
        """Each copy traces for itself, as what the function captures may differ, but equal traces share their code."""
        function, options = state
        if function is not vars(self).get("_undecorated"):
            self._wrap(function, *options)
            self._load = shared_program

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a method, it is compiled for each instance, and the code is dropped with the instance."""
        if instance is None:
            return self
        if (method := self._methods.get(id(instance))) is None:
            method = self._methods.setdefault(id(instance), self._bound_to(instance))
        return _Method(method, instance, self)

    def _bound_to(self, instance: Any) -> "Jitted":
        method = Jitted(types.MethodType(self._function, instance), *self._options)
        method._load = self._load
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


def _find(module: str, qualified_name: str) -> Any:
    return functools.reduce(lambda x, name: getattr(x, name, None), qualified_name.split("."), sys.modules.get(module))


def _unpickle(function: Callable[..., Any]) -> Jitted:
    """The one that decorates the function here, or else one that is yet to get its state."""
    name = getattr(function, "__qualname__", "").removesuffix(_UNDECORATED)
    found = _find(getattr(function, "__module__", ""), name)
    is_owner = isinstance(found, Jitted) and vars(found).get("_undecorated") is function
    return found if is_owner else Jitted.__new__(Jitted)


def _types_of(values: Iterable[Any]) -> Hashable:
    return tuple([(x.shape, x.dtype) if x.__class__ in (View, np.ndarray) else x.__class__ for x in values])


class _Method(NamedTuple):
    """A jitted method, which keeps its instance alive as a bound method does."""

    jitted: Jitted
    instance: Any
    unbound: Jitted

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.jitted(*args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        return self.jitted.trace(*args, **kwargs)

    def __reduce__(self) -> Any:
        return _unpickle_method, (self.unbound, self.instance)


def _unpickle_method(unbound: Jitted, instance: Any) -> _Method:
    """Each task brings an instance of its own, for which the method is traced again."""
    method: _Method = unbound.__get__(instance)
    method.jitted._load = shared_program  # pyright: ignore[reportPrivateUsage]
    return method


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
