"""The values that the interpreter has besides Python's own, tracers and traced arrays."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from mlc.base.errors import Error, UnsupportedError
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.places import placed
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


class Absent(enum.Enum):
    """The two ways in which a variable can be without a value."""

    UNBOUND = "a name, an attribute or a key that has no value"
    DEAD = "a value that nothing will read, and so can be anything"


UNBOUND = Absent.UNBOUND
DEAD = Absent.DEAD

type_of: Callable[[object], type[Any]] = type
"""`type(value)`, declared so that a type checker accepts any value and assumes nothing of the result."""

_SINGLETON_TYPES = (types.NoneType, types.EllipsisType, types.NotImplementedType)
_NUMBER_TYPES: tuple[type[Any], ...] = (bool, int, float, complex, np.generic)
_INEXACT_TYPES: tuple[type[Any], ...] = (float, complex, np.inexact)
ATOMS: tuple[type[Any], ...] = (*_SINGLETON_TYPES, *_NUMBER_TYPES, str, bytes, range, np.dtype, enum.Enum)
"""Immutable values that hold nothing else. Equal ones of one type can stand in for each other."""


class Same:
    """A value as a key: equal only to one that Python could not tell from it, where 1, 1.0 and True differ."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = _exact_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def matches(self, value: Any) -> bool:
        """Whether a value is this one, or one that Python could not tell from it."""
        return value is self.value or Same(value) == self


def _exact_key(value: Any) -> Hashable:
    kind = type_of(value)
    if isinstance(value, Tracer):
        return (kind, id(value.value)) if value.expr is None else (kind, value.expr, value.dtype)
    if isinstance(value, types.MethodType):
        return kind, _exact_key(value.__func__), id(value.__self__)
    if issubclass(kind, _INEXACT_TYPES):
        return kind, repr(value)  # which tells 0.0 from -0.0, and makes a NaN equal itself
    if issubclass(kind, tuple):
        return type_of(value), tuple(map(_exact_key, value))
    if issubclass(kind, frozenset):
        return type_of(value), frozenset(map(_exact_key, value))
    return (kind, value) if issubclass(kind, ATOMS) else id(value)


class RunTime:
    """A value that only the interpreter understands. Any other code that looks into it is refused."""

    def refusal(self) -> Error:
        raise NotImplementedError

    def _refuse(self, *args: Any) -> NoReturn:
        raise placed(self.refusal())

    __bool__ = __len__ = __iter__ = __index__ = __float__ = __array__ = __deepcopy__ = _refuse
    __lt__ = __gt__ = __getitem__ = __add__ = __radd__ = __mul__ = __rmul__ = _refuse

    def __eq__(self, other: object) -> bool:
        self._refuse()

    def __hash__(self) -> int:
        self._refuse()

    def __str__(self) -> str:
        self._refuse()


@dataclass(frozen=True, eq=False)
class Choice(RunTime):
    """One of several values that have no type in common. The tag tells at run time which it is."""

    tag: Tracer
    options: Mapping[int, Any]

    @property
    def may_be_unbound(self) -> bool:
        return any(option is UNBOUND for option in self.options.values())

    def mapped(self, function: Callable[[Any], Any]) -> Any:
        """The choice among what a function makes of each option. An option that becomes DEAD is ruled out."""
        options = {number: new for number, old in self.options.items() if (new := function(old)) is not DEAD}
        if len(set(map(Same, options.values()))) > 1:
            return Choice(self.tag, options)
        return next(iter(options.values()), DEAD)

    def refusal(self) -> Error:
        hint = "Give it the same rank and dtype on every path."
        return UnknownValueError("the type of this value depends on the path that the program takes", hint=hint)


@dataclass(frozen=True, eq=False)
class Unusable(RunTime):
    """What a name has after paths have met whose values cannot be joined. It is an error only if it is used."""

    problem: str
    hint: str

    def refusal(self) -> Error:
        return UnknownValueError(self.problem, hint=self.hint)


@dataclass(frozen=True, eq=False)
class Deferred(RunTime):
    """A call that Python makes once the run-time values among its arguments exist: a text, an exception, a print."""

    result_type: type[Any]
    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict[str, Any])

    def refusal(self) -> Error:
        hint = "A text made of run-time values can be printed, raised and returned."
        return UnsupportedError(f"this {self.result_type.__name__} is not known until the program runs", hint=hint)


@dataclass(frozen=True, eq=False)
class Range(RunTime):
    """A range with a bound or a step that is a traced Python int."""

    start: Any
    stop: Any
    step: Any

    def refusal(self) -> Error:
        hint = "Loop over it, or use np.arange."
        return UnsupportedError("this range is not known until the program runs", hint=hint)


@dataclass(frozen=True, eq=False)
class Method:
    """A method of a list, a dict or a traced value, which is resolved when it is called."""

    receiver: Any
    name: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().host.call(self, args, kwargs)


class Inlined:
    """A jitted function. A call of it while tracing is a call of the function that it wraps."""

    def unwrapped(self) -> Callable[..., Any]:
        raise NotImplementedError

    def prepared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of a call, converted as the wrapped function is to get them."""
        raise NotImplementedError


class Intrinsic:
    """A function of mlc's own that works on the interpreter's values as they are, as a gradient does."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().host.call(self, args, kwargs)

    def interpret(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class BoundInlined:
    """A jitted method."""

    __func__: Inlined
    __self__: Any


class Transient:
    """An iterator or a closure. It refers to values of the region that made it, so cannot leave that."""

    birth: int
    python_type: type[Any]


class Drawing(Transient):
    """A generator of random numbers."""

    source: Any  # where it comes from, if that is outside the function

    def lend(self, wanted: str) -> Any:
        """NumPy's own generator in the same state, for code that runs while tracing."""
        raise NotImplementedError

    def take_back(self) -> None:
        """Continue from the state in which the code that was lent NumPy's generator has left it."""
        raise NotImplementedError
