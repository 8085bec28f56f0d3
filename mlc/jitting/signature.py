"""A jitted function's parameters: which argument is which, and which are static or have a declared type."""

import inspect
import itertools
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from mlc.base.errors import ArgumentError
from mlc.base.spec import Spec
from mlc.frontend.python.programs import Call
from mlc.frontend.tracing import trees

_Parameter = inspect.Parameter
_ANYTHING = inspect.Signature(
    [_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
)


class Parameters:
    """A function's signature, with the names that are static and the specs that are declared."""

    def __init__(self, function: Callable[..., Any], static_argnames: Any, specs: Any, *, is_method: bool) -> None:
        """Check the options against the signature. With `is_method`, a list of specs skips the instance."""
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            self.signature = inspect.signature(function)
        except ValueError:  # a built-in function
            self.signature = _ANYTHING
        parameters = self.signature.parameters.values()
        self.by_position = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
        self.static = frozenset(self._known_names(static_argnames, "static_argnames"))
        self.specs = self._named_specs(specs, skipped=1 if is_method else 0)

    def _known_names(self, names: Any, option: str) -> list[str]:
        """The names that an option gives, each of which must be a parameter."""
        listed = list(cast(Iterable[Any], names)) if isinstance(names, list | tuple | set | frozenset) else [names]
        takes_any = any(p.kind == p.VAR_KEYWORD for p in self.signature.parameters.values())
        for name in listed:
            if not isinstance(name, str) or not (takes_any or name in self.signature.parameters):
                raise ArgumentError(f"{option} names {name!r}, which is not a parameter of {self.name}")
        return listed

    def _named_specs(self, specs: Any, skipped: int) -> dict[str, Any]:
        """The specs by parameter. A list of them leaves out the first `skipped` parameters and the static ones."""
        if isinstance(specs, Mapping):
            named = dict(cast(Mapping[str, Any], specs))
            self._known_names(list(named), "specs")
        elif isinstance(specs, list | tuple | Spec | None):
            listed = [specs] if isinstance(specs, Spec) else list(cast(Sequence[Any], specs or ()))
            keyword_only = [p.name for p in self.signature.parameters.values() if p.kind == p.KEYWORD_ONLY]
            names = self._positional_names(len(self.by_position) + len(listed) + skipped)[skipped:] + keyword_only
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
        """The names of so many arguments by position. Those that `*args` takes are "args.0", "args.1" and so on."""
        extra = range(count - len(self.by_position)) if self.rest else ()
        return self.by_position[:count] + [f"{self.rest}.{position}" for position in extra]

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The arguments in the order of the parameters. Those left to their defaults are not among them."""
        fills_every_parameter = len(args) == len(self.by_position) == len(self.signature.parameters)
        if kwargs or not fills_every_parameter:
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as error:
                raise ArgumentError(f"{self.name}: {error}") from None
            args = bound.args
            kwargs = bound.kwargs
        names = (*self._positional_names(len(args)), *kwargs)
        return Call(self.function, (*args, *kwargs.values()), names, len(args))

    def with_options(self, call: Call) -> Call:
        """The call with its static positions and its specs filled in.

        A static argument must be hashable, and one with a spec must be nested as the spec is.
        """
        static = frozenset(k for k, name in enumerate(call.names) if name.partition(".")[0] in self.static)
        for position in static:
            _require_hashable(call.names[position], call.values[position])
        specs = {k: self.specs[name] for k, name in enumerate(call.names) if name in self.specs and k not in static}
        for position, nest in specs.items():
            name = call.names[position]
            _, structure = trees.flatten({name: nest})
            trees.flatten_like(structure, {name: call.values[position]}, self._complaint, opaque_leaves=True)
        return call._replace(static=static, specs=specs)

    def with_specs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments for `trace`, in which a parameter's spec stands in for an argument that is left out."""
        names = self._positional_names(len(args) + len(self.specs))
        filled = list(args)
        for name in itertools.takewhile(lambda name: name in self.specs and name not in kwargs, names[len(args) :]):
            filled.append(self.specs[name])
        passed = {*names[: len(filled)], *kwargs}
        return filled, {**kwargs, **{name: spec for name, spec in self.specs.items() if name not in passed}}

    def _complaint(self, path: trees.Path, expected: str, found: str) -> str:
        argument = trees.subscripted(str(path[0]), path[1:])
        return f"argument {argument} of {self.name} is {found}, but its spec is {expected}"


def _require_hashable(name: str, value: Any) -> None:
    try:
        hash(value)
    except TypeError:
        raise ArgumentError(f"static argument '{name}' must be hashable, and a {type(value).__name__} is not") from None
