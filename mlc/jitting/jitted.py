"""The jitted function: its compilations, and the way of a call to the right one."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast, overload

from mlc.base import forking
from mlc.base.collecting import without_cycle_collection
from mlc.base.errors import ArgumentError, Error, UnsupportedError
from mlc.base.spec import Spec
from mlc.compiler import explain
from mlc.frontend import functions
from mlc.frontend.arrays.dispatch import on_arrays
from mlc.frontend.python import effects, programs, source
from mlc.frontend.python.programs import Call
from mlc.frontend.python.session import History, Plan
from mlc.frontend.python.values import BoundInlined, Inlined
from mlc.frontend.tracing import trace, trees
from mlc.frontend.tracing.places import placed, placing
from mlc.frontend.tracing.tracer import Traced
from mlc.jitting import pickling, written
from mlc.jitting.signature import Parameters
from mlc.jitting.variants import Variant
from mlc.modules.module import Module
from mlc.programs import check_target, new_program, shared_program
from mlc.runtime.cuda.arrays import view_of
from mlc.runtime.guards import DECLINED, while_empty

Specs = Sequence[Any] | Mapping[str, Any] | None

MAX_VARIANTS = 64  # compilations that a function keeps
_SHORTCUTS = 16  # how many of the most recent ones native code tries in turn

_compiled = weakref.WeakSet["Jitted"]()  # the functions that have compilations
_listing = forking.lock()


class Jitted(Inlined):
    """A function that runs as native code. Called inside a trace, it is inlined."""

    # `__call__` is a slot, so that a call goes straight to native code with no Python frame on the way.
    __slots__ = ("__call__",)
    __call__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], target: str, static_argnames: Any, specs: Specs) -> None:
        self._wrap(function, target, static_argnames, specs)
        self._parameters = self._read_parameters()  # now, so that a wrong option is reported where it is given
        if isinstance(function, types.FunctionType):
            source.remember(function.__code__, function.__globals__)  # before anyone edits the file

    def _wrap(self, function: Callable[..., Any], target: str, static_argnames: Any, specs: Specs) -> None:
        """Set up the wrapper of a function, with no compilation yet."""
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._target = target
        self.options = (target, static_argnames, specs)
        self._variants: tuple[Variant, ...] = ()  # the most recently needed first
        self._history = History()
        self._shortcut: Callable[..., Any] = self._general
        self.__call__ = self._general
        self._lock = forking.lock()
        self._load = new_program
        self._is_method = False

    def _read_parameters(self) -> Parameters:
        return Parameters(self._function, *self.options[1:], is_method=self._is_method)

    # While it is being unpickled, a function that refers to itself is not complete enough to be read.
    _parameters = functools.cached_property(_read_parameters)

    def _while_tracing(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serve a call while some thread, perhaps this one, is recording a trace."""
        return (self._general if trace.state.traces else self._shortcut)(*args, **kwargs)

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serve any call that no shortcut has: inline it, find its compilation, or compile for it."""
        try:
            if trace.active() is not None:
                return self._inline(args, kwargs)
            call = self._parameters.bind(args, kwargs)
            result = self._attempt(call, self._variants)
            return self._first_call(call, args, kwargs) if result is DECLINED else result
        except Error as error:
            placed(error)
            raise
        except effects.Raised as raised:
            own = raised.args[0]
            traceback = raised.args[0].__traceback__
        raise own.with_traceback(traceback)

    def _attempt(self, call: Call, variants: Sequence[Variant]) -> Any:
        """The result from the first compilation that serves the call, or DECLINED."""
        for position, variant in enumerate(variants):
            if (result := variant.attempt(call)) is not DECLINED:
                if position >= _SHORTCUTS:
                    self._prefer(variant)
                return result
        return DECLINED

    def _first_call(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Serve a call that no compilation does: inline it if an argument is traced, else compile for it and run it."""
        if any(isinstance(leaf, Traced) for leaf in trees.flatten(call.values)[0]):
            return self._inline(args, kwargs)
        while True:  # another thread may change what the function captures between the compilation and the call
            if (result := self._compile(call).attempt(call)) is not DECLINED:
                return result

    def _compile(self, call: Call) -> Variant:
        """A compilation that serves the call, which later calls then try first."""
        with self._lock, without_cycle_collection():
            made = next((each for each in self._variants if each.serves(call)), None)
            if made is not None:  # Another thread has compiled it meanwhile.
                return made
            call = self._described(call)
            traced = _traced(call, self._history)
            compiled = self._load(traced.module, self._target, writes_in_place=self._target == "cpu")
            variant = Variant(call, traced, compiled, self._target)
            self._prefer(variant)
            if not variant.serves(call):
                hint = "Read it once outside the jitted function, and pass it as an argument."
                raise UnsupportedError("something that the function captures changes each time it is read", hint=hint)
            return variant

    def _described(self, call: Call) -> Call:
        """The call with what tracing needs to know besides its arguments."""
        return self._parameters.with_options(call)._replace(on_device=functools.partial(view_of, self._target))

    def _prefer(self, variant: Variant) -> None:
        """Let calls try a compilation first.

        The most recent compilations form a chain of native functions. Each checks a call, and passes on one that it
        does not serve.
        """
        variants = (variant, *(other for other in self._variants if other is not variant))[:MAX_VARIANTS]
        shortcut = self._general
        for each in reversed(variants[:_SHORTCUTS]):
            shortcut = each.shortcut(shortcut) if each.has_shortcut else shortcut
        self._variants = variants
        self._shortcut = shortcut
        self.__call__ = while_empty(trace.recordings, shortcut, self._while_tracing)
        with _listing:
            _compiled.add(self)

    def forget_compilations(self) -> None:
        self._variants = ()
        self._shortcut = self.__call__ = self._general

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        """The module for these arrays or specs. Its inputs are named after the parameters."""
        try:
            with placing():
                call = self._described(self._parameters.bind(*self._parameters.with_specs(args, kwargs)))
                if any(isinstance(leaf, Traced) for leaf in trees.flatten(call.values)[0]):
                    problem = "a function is traced on arrays or specs, not on arrays that are themselves traced"
                    raise ArgumentError(problem)
                if self._is_method:  # A method's instance is not an input of the module.
                    call = call._replace(static=call.static | {0})
                return programs.trace_module(call, self._history)
        except effects.Raised as raised:
            own = raised.args[0]
            traceback = raised.args[0].__traceback__
        raise own.with_traceback(traceback)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Say, by source line, which loops of such a call get lanes or threads, and why others do not. Nothing runs."""
        if self._target != "cpu":
            raise UnsupportedError(f"explain describes loops on a CPU, and the target is {self._target!r}")
        try:
            with placing():
                call = self._described(self._parameters.bind(args, kwargs))
                return explain(_traced(call, self._history.copy()).module, writes_in_place=True)
        except effects.Raised as raised:
            own = raised.args[0]
            traceback = raised.args[0].__traceback__
        raise own.with_traceback(traceback)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _inlined(self, args, kwargs, self._history)

    def unwrapped(self) -> Callable[..., Any]:
        return self._function

    def prepared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of an inlined call. A list or a number that has a spec becomes an array of its dtype."""
        if not self._parameters.specs:
            return args, kwargs
        call = self._parameters.with_options(self._parameters.bind(args, kwargs))
        values = [_converted(value, call.specs.get(position)) for position, value in enumerate(call.values)]
        converted = call._replace(values=values)
        return converted.args, converted.kwargs

    def __reduce__(self) -> Any:
        """Pickle by name if a worker can import the decorated function, and else by source.

        Compiled code is left out.
        """
        name = getattr(self, "__qualname__", "")
        function = self._function
        if pickling.find(self.__module__, name) is self:
            if self.__module__ != "__main__" or not isinstance(function, types.FunctionType):
                return name
            function = self._undecorated
        return _unpickle, (function,), (function, self.options, pickling.source_texts(function))

    @functools.cached_property
    def _undecorated(self) -> Callable[..., Any]:
        return pickling.renamed(cast(types.FunctionType, self._function))

    def __setstate__(self, state: tuple[Callable[..., Any], tuple[str, Any, Specs], list[tuple[str, str]]]) -> None:
        """Fill a blank wrapper from a pickle. A wrapper that this process has already is left as it is.

        Each copy traces for itself, as what the function captures may differ, but equal traces share their code.
        """
        function, options, texts = state
        if function is not vars(self).get("_undecorated"):
            self._wrap(function, *options)
            self._load = shared_program
            for file, text in texts:
                source.add_text(file, text)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """Bind a method. It takes the instance like any other object, so instances that are alike share their code."""
        return self if instance is None else _Method(self, instance)

    @functools.cached_property
    def as_method(self) -> Jitted:
        """The same function, whose options do not count its first parameter."""
        method = Jitted.__new__(Jitted)
        method._wrap(self._function, *self.options)
        method._load = self._load
        method._is_method = True
        return method


def _traced(call: Call, history: History) -> programs.Program:
    """Trace a call, and trace it again while the arrays that it writes turn out to be read-only or aliased."""
    plan = Plan()
    traced = programs.trace_program(call, plan, history)
    while written.replan(traced, plan):
        traced = programs.trace_program(call, plan, history)
    return traced


def forget_compilations() -> None:
    """Make every jitted function compile again at its next call."""
    with _listing:
        compiled = list(_compiled)
    for jitted in compiled:
        jitted.forget_compilations()


@on_arrays
def _inlined(jitted: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any], history: History) -> Any:
    """Record a call of a jitted function into the open trace."""
    for leaf in trees.flatten((args, kwargs))[0]:
        if isinstance(leaf, Traced) and leaf.scope.trace is not trace.current():
            trace.current().admit(cast(Any, leaf))
    return programs.inline(jitted, args, kwargs, history)


def _converted(value: Any, spec: Any) -> Any:
    """An argument with each part that has a spec made an array of that spec's dtype."""
    if isinstance(spec, Spec):
        has_dtype = isinstance(value, Traced) and value.dtype == spec.dtype
        return value if has_dtype else functions.asarray(value, spec.dtype)
    if isinstance(spec, dict):
        return {key: _converted(item, cast(Any, spec)[key]) for key, item in value.items()}
    return value if spec is None else type(value)(map(_converted, value, spec))


def _unpickle(function: Callable[..., Any]) -> Jitted:
    """This process's own jitted wrapper of the function if it has one, else a blank one for pickle to fill."""
    name = getattr(function, "__qualname__", "").removesuffix(pickling.UNDECORATED)
    found = pickling.find(getattr(function, "__module__", ""), name)
    is_owner = isinstance(found, Jitted) and vars(found).get("_undecorated") is function
    return found if is_owner else Jitted.__new__(Jitted)


class _Method(BoundInlined):
    """A jitted method, bound to an instance."""

    __slots__ = ("__func__", "__self__", "_unbound")

    def __init__(self, unbound: Jitted, instance: Any) -> None:
        self.__func__ = unbound.as_method
        self.__self__ = instance
        self._unbound = unbound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return cast(Jitted, self.__func__)(self.__self__, *args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        return cast(Jitted, self.__func__).trace(self.__self__, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        return cast(Jitted, self.__func__).explain(self.__self__, *args, **kwargs)

    def __reduce__(self) -> Any:
        return _Method, (self._unbound, self.__self__)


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
    """Compile a Python function. Calling it does what the function does, or raises UnsupportedError.

    It compiles for the dtypes and ranks of its arguments, and for their sizes until those have changed twice.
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
