"""The operators that a format supports, and the errors that name a model's nodes."""

import importlib
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, TypeAlias, TypeVar

from mlc.base.errors import DomainError, Error, Place, UnsupportedError
from mlc.frontend.tracing.places import location

_Rule = TypeVar("_Rule")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Operand = TypeVar("_Operand")
_Result = TypeVar("_Result")

Formula: TypeAlias = (
    Callable[[_Operand], _Result]
    | Callable[[_Operand, _Operand], _Result]
    | Callable[[_Operand, _Operand, _Operand], _Result]
)
"""A function of up to three operands of one type. In a table of these, a lambda's parameters have that type."""


def without_context(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Make a rule of a function. The rule drops its first argument, the operator that is being imported."""

    def rule(_: object, *operands: Any) -> _Result:
        return function(*operands)

    return rule


class Registry(dict[str, _Rule], Generic[_Rule]):
    """The rule for each operator, by the name that the format has for it."""

    def __init__(self, format: str) -> None:
        super().__init__()
        self.format = format

    def add(self, name: str, rule: Any) -> None:
        assert name not in self, f"{name} is defined twice"
        self[name] = rule

    def register(self, *names: str) -> Callable[[_Function], _Function]:
        """A decorator that makes a function the rule of these operators."""

        def decorate(function: _Function) -> _Function:
            for name in names:
                self.add(name, function)
            return function

        return decorate

    def require(self, file: str, nodes: Iterable[tuple[str, str]]) -> None:
        """Refuse, in one error, every operator that has no rule. `nodes` are pairs of an operator and a node's name."""
        users: dict[str, list[str]] = {}
        for operator, node in nodes:
            if operator not in self:
                users.setdefault(operator, []).append(node)
        if users:
            raise self._refusal(file, [_with_users(operator, names) for operator, names in sorted(users.items())])

    def require_at(self, file: str, nodes: Iterable[tuple[str, Place]]) -> None:
        """Refuse, in one error at the first one's place, every operator that has no rule.

        This is `require` for a format whose nodes have places instead of names.
        """
        missing = [(operator, place) for operator, place in nodes if operator not in self]
        if missing:
            raise self._refusal(file, sorted({printable(operator) for operator, _ in missing}), missing[0][1])

    def _refusal(self, file: str, operators: list[str], place: Place | None = None) -> UnsupportedError:
        message = f"{file} has unsupported {self.format} operators: {', '.join(operators)}"
        return UnsupportedError(message, place, "docs/operators.md lists the operators that compile.")


def _with_users(operator: str, nodes: list[str]) -> str:
    others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return f"{printable(operator)} (node {nodes[0]!r}{others})" if nodes[0] else printable(operator)


def printable(name: str) -> str:
    """A name from a file, safe to show on a terminal."""
    return name if name.isprintable() else repr(name)


def node_place(file: str, node: str, operator: str) -> Place:
    return Place(f"{file}: node {node!r} ({printable(operator)})", 0)


def at_node(file: str, node: str, operator: str) -> AbstractContextManager[None]:
    return at_place(node_place(file, node, operator), operator)


@contextmanager
def at_place(place: Place, operator: str) -> Generator[None]:
    """Attribute the ops and the errors that arise inside to a node.

    Rules take for granted that a node has the operands, ranks and attributes that its format prescribes. Where it does
    not, they fail with one of Python's own errors, which becomes the user's here.
    """
    try:
        with location(place):
            yield
    except Error as error:
        error.place = error.place or place
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"the operands or attributes do not fit {printable(operator)} ({type(error).__name__}: {error})"
        raise DomainError(message, place) from error


def parser(module: str, extra: str, file: str) -> Any:
    """Import a module of an optional extra, in order to read a file."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"reading {file} needs the Python module {error.name or module}, which cannot be imported: {error}",
            hint=f'Install it with pip install ".[{extra}]" in a clone of mlc.',
        ) from None
