"""Names: where each is found, and the functions that are defined while tracing."""

from __future__ import annotations

import builtins
import inspect
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mlc.base.errors import Place, UnsupportedError
from mlc.frontend.python import branching, errors, heap
from mlc.frontend.python.definitions import Definition, Names
from mlc.frontend.python.heap import Record
from mlc.frontend.python.session import Activation, call
from mlc.frontend.python.status import Status
from mlc.frontend.python.values import DEAD, UNBOUND, Choice, Transient
from mlc.frontend.tracing import places
from mlc.frontend.tracing.variables import Variable, now

CONTENTS = "cell_contents"


class Environment:
    """The globals and the closure cells of a function that existed before the trace."""

    def __init__(self, function: types.FunctionType, names: Record, cells: Mapping[str, Callable[[], Record]]) -> None:
        self.function = function
        self.globals = names
        self.cells = cells
        """For each free variable, a function that gives the record of its cell."""


class Frame:
    """The names of one call, or of a comprehension or a class body inside it."""

    def __init__(self, definition: Definition, names: Iterable[str], parent: Frame | Environment) -> None:
        self.definition = definition
        self.birth = now()
        self.variables = {name: Variable(UNBOUND, f"the name {name!r}") for name in names}
        self.parent = parent
        self.environment: Environment = parent.environment if isinstance(parent, Frame) else parent
        self.status = Status()
        self.activation: Activation | None = None  # none for mlc's own code, whose errors are its caller's
        self.handling: list[BaseException] = []  # the exceptions of the `except` clauses that are running

    def inner(self, names: Iterable[str]) -> Frame:
        """A frame with these names of its own, which sees this one's too."""
        frame = Frame(self.definition, names, self)
        frame.activation = self.activation
        return frame

    def at(self, line: int) -> None:
        """Attribute the ops and the errors that follow to a line of this function."""
        if self.activation is not None:
            self.activation.place = Place(self.definition.file, line)
            places.move_to(self.activation.place)

    def variable(self, name: str) -> Variable | None:
        """The variable of a name in this frame or one around it, or None for a global or a captured cell."""
        frame = self
        while isinstance(frame, Frame):
            if name in frame.variables:
                return frame.variables[name]
            if name in frame.definition.globals:
                return None
            frame = frame.parent
        return None

    def _outside(self, name: str) -> tuple[Record, str]:
        """The record and the key under which a name that no frame has is kept."""
        cells = self.environment.cells
        is_cell = name in cells and name not in self.definition.globals
        return (cells[name](), CONTENTS) if is_cell else (self.environment.globals, name)

    def look_up(self, name: str) -> Any:
        """The value of a name, or UNBOUND. A captured list or dict that it gives may not have been read yet."""
        if (variable := self.variable(name)) is not None:
            return variable.load()
        record, key = self._outside(name)
        value = record.get(key)
        return getattr(builtins, name, UNBOUND) if value is UNBOUND and key == name else value

    def load(self, name: str) -> Any:
        """The value of a name. The program raises on the paths on which it has none."""
        value = self.look_up(name)
        if value is DEAD:
            raise UnsupportedError(f"the name {name!r} may have no value here", hint="Give it one beforehand.")
        if value is UNBOUND:
            self._raise_unbound(name)
        if isinstance(value, Choice) and value.may_be_unbound:
            is_unbound = branching.satisfies(value, lambda option: option is UNBOUND)
            branching.branch(is_unbound, lambda: self._raise_unbound(name), lambda: None)
            return value.mapped(lambda option: DEAD if option is UNBOUND else option)
        return value

    def _raise_unbound(self, name: str) -> None:
        if name in self.variables:
            problem = f"cannot access local variable {name!r} where it is not associated with a value"
            errors.throw(UnboundLocalError(problem))
        errors.throw(NameError(f"name {name!r} is not defined", name=name))

    def store(self, name: str, value: Any) -> None:
        """Assign to a name, wherever it is kept: in a frame, a captured cell or the globals."""
        if (variable := self.variable(name)) is not None:
            variable.assign(value)
        else:
            record, key = self._outside(name)
            record.set(key, value)

    def keep_only(self, live: Names) -> None:
        """Forget the names that will not be read, so that no loop or branch has to carry them."""
        for name, variable in self.variables.items():
            if name not in live and variable.load() is not DEAD:
                variable.assign(DEAD)


class Closure(Transient):
    """A function that a `def` or a `lambda` has made while tracing."""

    python_type = types.FunctionType

    def __init__(
        self, definition: Definition, frame: Frame, defaults: Sequence[Any], kwdefaults: dict[str, Any]
    ) -> None:
        self.definition = definition
        self.frame = frame
        self.__defaults__ = tuple(defaults)
        self.__kwdefaults__ = kwdefaults
        self.__name__ = self.__qualname__ = definition.name
        self.__module__ = frame.environment.function.__module__
        self.birth = now() if defaults or kwdefaults else frame.birth

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self, *args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def bind(
    definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any], defaults: Callable[[str], Any]
) -> dict[str, Any]:
    """The value of each parameter. `defaults` gives the attribute `__defaults__` or `__kwdefaults__` by its name."""
    spec = definition.node.args
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    if len(args) == len(positional) and not (kwargs or spec.vararg or spec.kwonlyargs or spec.kwarg):
        return dict(zip(positional, args, strict=True))
    try:
        given = _signature(definition).bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        errors.throw(TypeError(f"{definition.name}(): {error}"))
    if spec.vararg:
        given.setdefault(spec.vararg.arg, ())
    if spec.kwarg:
        given[spec.kwarg.arg] = heap.made(given.get(spec.kwarg.arg, {}))
    missing = [name for name in (*positional, *(parameter.arg for parameter in spec.kwonlyargs)) if name not in given]
    available: dict[str, Any] = {}
    if set(missing) & set(positional):
        available |= zip(reversed(positional), reversed(defaults("__defaults__") or ()), strict=False)
    if set(missing) - set(positional):
        available |= heap.filled(defaults("__kwdefaults__")) or {}
    for name in missing:
        if name not in available:
            errors.throw(TypeError(f"{definition.name}() missing a required argument: {name!r}"))
        given[name] = available[name]
    return given


def _signature(definition: Definition) -> inspect.Signature:
    """The signature of a function, without its defaults."""
    spec = definition.node.args
    parameter = inspect.Parameter
    groups = [
        (spec.posonlyargs, parameter.POSITIONAL_ONLY),
        (spec.args, parameter.POSITIONAL_OR_KEYWORD),
        ([spec.vararg], parameter.VAR_POSITIONAL),
        (spec.kwonlyargs, parameter.KEYWORD_ONLY),
        ([spec.kwarg], parameter.VAR_KEYWORD),
    ]
    return inspect.Signature([parameter(each.arg, kind) for group, kind in groups for each in group if each])
