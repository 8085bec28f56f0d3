"""The registry of TensorFlow's operators, and how a rule is called.

A rule's signature says what it needs. Its positional parameters take the node's operands: one annotated `Tracer` gets a
traced array, and any other the value as it is, which may be known. Its keyword-only parameters take the attributes of
the same names, except `site`. Any that it reads through `site` are listed in `reads`, and the rest are refused.

    @operator("MatMul")
    def _matmul(a: Tracer, b: Tracer, *, transpose_a: bool = False, transpose_b: bool = False) -> Tracer: ...
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.registry import Registry, printable
from mlc.importers.tensorflow import attributes
from mlc.importers.tensorflow.nodes import Node
from mlc.importers.tensorflow.protos import Text
from mlc.importers.values import folded, tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Functions(Protocol):
    """What rules can ask of the function library."""

    operators: Collection[str]
    """Those that the file uses anywhere."""

    def call(self, name: str, operands: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        """Trace a function, for the results at these positions."""
        ...

    def read_arguments(self, name: str, wanted: Sequence[int]) -> set[int]:
        """The positions of the arguments that such a call reads."""
        ...

    def passes_on(self, name: str, position: int) -> bool:
        """Whether a function's result at this position is its argument there."""
        ...


class Site(NamedTuple):
    """The node that a rule is applied to, and its surroundings."""

    node: Node
    wanted: list[int]  # the outputs that something reads
    functions: Functions


@dataclass(frozen=True)
class Rule:
    """The function that traces an operator, and what `apply` must know to call it."""

    function: Callable[..., Any]
    signature: inspect.Signature
    results: Sequence[str]  # their names, which a function's edges use, if there are several
    folds: bool  # whether it is computed at once when its operands are known
    reads: Collection[str]  # the attributes that it follows


OPERATORS: Registry[Rule] = Registry("TensorFlow")


def operator(*names: str, results: str = "", folds: bool = True, reads: str = "") -> Callable[[_Function], _Function]:
    """Register a rule for these operators.

    `results` and `reads` are the `Rule`'s lists of names, separated by spaces.
    """

    def register(function: _Function) -> _Function:
        signature = inspect.signature(function)
        followed = {*_keywords(signature), *reads.split()} - {"site"}
        rule = Rule(function, signature, results.split(), folds, followed)
        for name in names:
            OPERATORS.add(name, rule)
        return function

    return register


def _keywords(signature: inspect.Signature) -> list[str]:
    return [parameter.name for parameter in signature.parameters.values() if parameter.kind == parameter.KEYWORD_ONLY]


def apply(site: Site, operands: Sequence[Any]) -> Mapping[int, Any]:
    """A node's outputs, by position. A rule returns one value, a list or tuple of all, or a dict of those wanted."""
    node = site.node
    if (rule := OPERATORS.get(node.op)) is None:
        raise UnsupportedError(f"{printable(node.op)} is not supported")
    if rule.folds and any(isinstance(operand, Text) for operand in operands):
        raise UnsupportedError("strings are not supported")
    parameters = rule.signature.parameters.values()
    keywords = _keywords(rule.signature)
    attributes.refuse_unread(node, rule.reads)
    options = {name: node.attributes[name] for name in keywords if name in node.attributes}
    if "site" in keywords:
        options["site"] = site
    try:
        rule.signature.bind(*operands, **options)
    except TypeError as mismatch:
        raise ArgumentError(f"the operands or attributes do not fit {node.op}: {mismatch}") from None
    annotations = [parameter.annotation for parameter in parameters if parameter.name not in keywords]

    def call() -> Any:
        is_traced = [annotations[min(k, len(annotations) - 1)] is Tracer for k in range(len(operands))]
        return rule.function(*(tensor(x) if t else x for x, t in zip(operands, is_traced, strict=True)), **options)

    results: object = folded(call, operands) if rule.folds else call()
    if isinstance(results, dict):
        return cast(dict[int, Any], results)
    return dict(enumerate(cast(Sequence[Any], results) if isinstance(results, list | tuple) else [results]))
