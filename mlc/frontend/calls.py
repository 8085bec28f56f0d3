"""From a call of a Python function to a module: which arguments are inputs, of what type, and under what name."""

import inspect
import itertools
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.algebra import INT_MAX, INT_MIN
from mlc.base.errors import ArgumentError, Error, RangeError
from mlc.base.spec import Spec
from mlc.frontend.arrays.dispatch import calls_back, traced
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import promotion, trees
from mlc.frontend.tracing.promotion import PYTHON_DTYPES
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Traced, Tracer
from mlc.modules.module import Module

_Parameter = inspect.Parameter
_ANYTHING = inspect.Signature(
    [_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
)


class Call(NamedTuple):
    """The arguments of one call. Those left to their defaults are not among them, so stay Python values."""

    positional: tuple[str, ...]  # the names of the arguments that are passed by position
    static: dict[str, Any]
    structure: trees.Structure  # of a dict from name to argument, for the others
    leaves: list[Any]
    types: list[Any]  # for each leaf a Spec, a Python scalar's type, or an array's shape and dtype

    @property
    def key(self) -> Hashable:
        """Equal for two calls that one module serves."""
        static = tuple([(name, _static_key(name, value)) for name, value in self.static.items()])
        return self.structure, tuple(self.types), static

    @property
    def is_plain(self) -> bool:
        """Whether the arguments are the leaves themselves, passed by position."""
        return not self.static and self.structure.is_flat and self.structure.keys == self.positional

    @property
    def is_traced(self) -> bool:
        return Tracer in self.types

    def apply(self, function: Callable[..., Any], leaves: Iterable[Any]) -> Any:
        """Call the function with these in place of the leaves."""
        values = self.static | self.structure.build(leaves)
        return function(*[values.pop(name) for name in self.positional], **values)


class Parameters:
    """A function's parameters, some of them static and some with a declared type."""

    def __init__(
        self, function: Callable[..., Any], static_argnames: Any, specs: Any, on_device: Callable[[Any], Any]
    ) -> None:
        """`on_device` gives something with a shape and a dtype for an array on a GPU, and None for any other value."""
        self.on_device = on_device
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            self.signature = inspect.signature(function)
        except ValueError:  # a built-in function
            self.signature = _ANYTHING
        parameters = self.signature.parameters.values()
        self.by_position = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
        self.static = frozenset(self._known_names(static_argnames, "static_argnames"))
        self.specs = self._named_specs(specs)

    def _known_names(self, names: Any, option: str) -> list[str]:
        listed = list(cast(Iterable[Any], names)) if isinstance(names, list | tuple | set | frozenset) else [names]
        takes_any = any(p.kind == p.VAR_KEYWORD for p in self.signature.parameters.values())
        for name in listed:
            if not isinstance(name, str) or not (takes_any or name in self.signature.parameters):
                raise ArgumentError(f"{option} names {name!r}, which is not a parameter of {self.name}")
        return listed

    def _named_specs(self, specs: Any) -> dict[str, Any]:
        if isinstance(specs, Mapping):
            named = dict(cast(Mapping[str, Any], specs))
            self._known_names(list(named), "specs")
        elif isinstance(specs, list | tuple | Spec | None):
            listed = [] if specs is None else [specs] if isinstance(specs, Spec) else list(cast(Sequence[Any], specs))
            keyword_only = [p.name for p in self.signature.parameters.values() if p.kind == p.KEYWORD_ONLY]
            names = self._positional_names(len(self.by_position) + len(listed)) + keyword_only
            names = [name for name in names if name not in self.static]
            if len(listed) > len(names):
                raise ArgumentError(f"there are {len(listed)} specs, but {self.name} takes {len(names)} arrays")
            named = dict(zip(names, listed, strict=False))
        else:
            raise ArgumentError(f"specs must be a list or a dict of mlc.Spec, not {reprlib.repr(specs)}")
        for name, nest in named.items():
            if not all(isinstance(leaf, Spec) for leaf in trees.flatten(nest)[0]):
                raise ArgumentError(f"the spec of '{name}' must be an mlc.Spec, not {reprlib.repr(nest)}")
        return {name: nest for name, nest in named.items() if nest is not None}

    def _positional_names(self, count: int) -> list[str]:
        extra = range(count - len(self.by_position)) if self.rest else ()
        return self.by_position[:count] + [f"{self.rest}.{position}" for position in extra]

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], *, abstract: bool = False) -> Call:
        """An abstract call is only to be traced. It can pass specs, and leave out the arguments that have one."""
        if abstract:
            args, kwargs = self._with_specs(args, kwargs)
        if kwargs or not len(args) == len(self.by_position) == len(self.signature.parameters):
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as error:
                raise ArgumentError(f"{self.name}: {error}") from None
            args, kwargs = bound.args, bound.kwargs
        positional = self._positional_names(len(args))
        values = {**dict(zip(positional, args, strict=True)), **kwargs}
        static = {name: values.pop(name) for name in list(values) if name.partition(".")[0] in self.static}
        expected, structure = trees.flatten({name: self.specs.get(name, value) for name, value in values.items()})
        leaves = trees.flatten_like(structure, values, self._complaint, opaque_leaves=True) if self.specs else expected
        call = Call(tuple(positional), static, structure, [], [])
        for position, (leaf, declared) in enumerate(zip(leaves, expected, strict=True)):
            try:
                value, kind = _classify(leaf, declared, abstract, self.on_device)
            except Error as error:
                path = structure.paths()[position]
                hint = error.hint or f"To pass a value that is fixed while tracing, use static_argnames={path[0]!r}."
                raise type(error)(f"{self._describe(path)}: {error.message}", hint=hint) from None
            call.leaves.append(value)
            call.types.append(kind)
        return call

    def _with_specs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        names, filled = self._positional_names(len(args) + len(self.specs)), list(args)
        for name in itertools.takewhile(lambda name: name in self.specs and name not in kwargs, names[len(args) :]):
            filled.append(self.specs[name])
        passed = {*names[: len(filled)], *kwargs}
        return filled, {**kwargs, **{name: spec for name, spec in self.specs.items() if name not in passed}}

    def _complaint(self, path: trees.Path, expected: str, found: str) -> str:
        return f"{self._describe(path)} is {found}, but its spec is {expected}"

    def _describe(self, path: trees.Path) -> str:
        return f"argument {trees.subscripted(str(path[0]), path[1:])} of {self.name}"


def _classify(leaf: Any, declared: Any, abstract: bool, on_device: Callable[[Any], Any]) -> tuple[Any, Any]:
    """A leaf as it is passed to compiled code, and its type."""
    if isinstance(leaf, Traced):
        return leaf, Tracer
    if isinstance(leaf, Spec):
        if not abstract:
            raise ArgumentError("a Spec has no elements to compute with", hint="Pass specs to the function's trace.")
        return leaf, leaf
    if isinstance(declared, Spec):
        return leaf, declared
    if (kind := cast(type[Any], type(leaf))) in PYTHON_DTYPES:
        if kind is int and not INT_MIN <= leaf <= INT_MAX:
            raise RangeError(f"Python integer {leaf} is out of bounds for int64")
        return leaf, kind
    array = on_device(leaf) or promotion.concrete(leaf)
    return array, (array.shape, array.dtype.newbyteorder("="))


def _static_key(name: str, value: Any) -> Hashable:
    """Tells apart values that are equal but trace differently, such as 1, 1.0 and True, or 0.0 and -0.0."""
    kind = cast(type[Any], type(value))
    if isinstance(value, tuple):
        return kind, *(_static_key(name, item) for item in cast(tuple[Any, ...], value))
    try:
        hash(value)
    except TypeError:
        raise ArgumentError(f"static argument '{name}' must be hashable, and a {kind.__name__} is not") from None
    return kind, repr(cast(Any, value)) if isinstance(value, float | np.floating) else value


def trace_call(function: Callable[..., Any], call: Call) -> tuple[Module, trees.Structure]:
    """The function as a module with an input for each leaf, and the structure that its outputs belong in."""
    if call.is_traced:
        raise ArgumentError("a function is traced on arrays or specs, not on arrays that are themselves traced")
    with Builder() as builder:
        trace = current()
        try:
            names = [".".join(map(str, path)) for path in call.structure.paths()]
            returned = call.apply(function, [_input(builder, *port) for port in zip(names, call.types, strict=True)])
            leaves, structure = trees.flatten(returned)
            if hasattr(returned, "_asdict"):
                returned = returned._asdict()
            if isinstance(returned, dict) and all(
                isinstance(key, str) and key for key in cast(Iterable[Any], returned)
            ):
                return builder.finish(**returned), structure
            return builder.finish(*leaves), structure
        finally:
            trace.root.is_open = False


def _input(builder: Builder, name: str, kind: Any) -> Tracer:
    if isinstance(kind, type):
        return builder.input(name, (), PYTHON_DTYPES[kind]).with_weak(True)
    shape, dtype = (kind.shape, kind.dtype) if isinstance(kind, Spec) else kind
    return builder.input(name, shape, dtype)


@calls_back("function")
@traced
def inline(function: Callable[..., Any], call: Call) -> Any:
    """Record the function into the trace around it. It sees tracers, just as when it is traced alone."""
    return call.apply(function, map(_inlined, call.leaves, call.types))


def _inlined(leaf: Any, kind: Any) -> Tracer:
    if isinstance(leaf, Tracer):
        return current().admit(leaf)
    if isinstance(kind, Spec):
        return promotion.array(leaf, kind.dtype)
    return promotion.weak_scalar(leaf) if isinstance(kind, type) else promotion.array(leaf)
