"""What a rule sees of an operator, and the ways to write one."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mlc.base.algebra import Expr
from mlc.base.dtypes import I32, I64
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.base.limits import MAX_RANK
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.registry import Registry
from mlc.importers.tflite.model import Tensor
from mlc.importers.tflite.options import Options
from mlc.importers.tflite.quantization import dequantized, stored
from mlc.importers.tflite.variables import Variables
from mlc.importers.values import Value

Call: TypeAlias = Callable[[Sequence[Any]], list[Value]]
"""Traces a subgraph on these arguments."""

_ACTIVATIONS: dict[int, Callable[[Tracer], Tracer]] = {
    0: lambda x: x,
    1: lambda x: fn.maximum(x, 0),
    2: lambda x: fn.clip(x, -1, 1),
    3: lambda x: fn.clip(x, 0, 6),
    4: fn.tanh,
}


@dataclass(frozen=True)
class Node:
    """An operator with the values of its operands, as a rule sees it. `node[k]` is operand k as a traced array."""

    operands: list[Any]  # a Value, or None where one is left out
    inputs: list[Any]  # the Tensor of each
    outputs: list[Any]
    intermediates: list[Tensor]
    options: Options
    subgraphs: list[Call]
    invariant: list[bool]  # for each input of the last subgraph, whether it is the output at the same position
    variables: Variables

    def __getitem__(self, position: int) -> Tracer:
        return values.tensor(self.value(position))

    def has(self, position: int) -> bool:
        return position < len(self.operands) and self.operands[position] is not None

    def value(self, position: int) -> Value:
        if not self.has(position):
            raise DomainError(f"operand {position} is missing")
        return self.operands[position]

    @property
    def tensors(self) -> list[Tracer]:
        return [self[position] for position in range(len(self.operands))]

    def sizes(self, position: int) -> list[Any]:
        """An operand's integers, which may be traced."""
        count = (listed := self.value(position)).size
        if isinstance(count, int) and count > max(2 * MAX_RANK, len(self.outputs)):
            raise ShapeError(f"operand {position} has {count} elements, too many for a list of sizes")
        return values.integers(listed)

    def exprs(self, position: int) -> list[Expr]:
        return [arguments.integer(size, "a size") for size in self.sizes(position)]

    def pairs(self, position: int) -> list[list[Any]]:
        flat = self.sizes(position)
        return [flat[start : start + 2] for start in range(0, len(flat), 2)]

    def ints(self, position: int, what: str) -> list[int]:
        """An operand's integers, which must be known when the model is loaded. `what` names them in the error."""
        return values.known(self.value(position), what).ravel().tolist()

    def axis(self, position: int) -> int:
        (axis,) = self.ints(position, "the axis")
        return axis

    def option(self, name: str, default: Any = 0) -> Any:
        return self.options.get(name, default)

    def accept(self, *names: str) -> None:
        """Let these options have any value, because LiteRT does not heed them in the case at hand."""
        for name in names:
            self.option(name)

    def activated(self, x: Tracer) -> Tracer:
        """Apply the activation function that is fused into the operator."""
        if (code := self.option("fusedActivationFunction")) not in _ACTIVATIONS:
            raise UnsupportedError(f"the fused activation function {code} is not supported")
        return _ACTIVATIONS[code](x)


Rule: TypeAlias = Callable[[Node], Any]
"""Gives a value or a sequence of them. In the registry, it takes and gives quantized tensors as their integers."""
_MAX_BOUNDS = 8  # one for each axis
_Rule = TypeVar("_Rule", bound=Rule)

OPERATORS = Registry[Rule]("TFLite")


def as_list(results: Any) -> list[Any]:
    return [*results] if type(results) in (list, tuple) else [results]


def on_reals(rule: Rule) -> Rule:
    """A rule that sees real numbers in place of quantized ones, and whose results take the file's types."""

    def wrapped(node: Node) -> Any:
        operands = [
            x if x is None else dequantized(x, form) for x, form in zip(node.operands, node.inputs, strict=True)
        ]

        def results() -> list[Any]:
            found = as_list(rule(replace(node, operands=operands)))
            return [stored(x, form) if form else x for x, form in zip(found, node.outputs, strict=True)]

        return values.folded(results, operands)

    return wrapped


def computes(*names: str) -> Callable[[_Rule], _Rule]:
    """Register a rule that computes on real numbers, by wrapping it in `on_reals`."""

    def decorate(rule: _Rule) -> _Rule:
        OPERATORS.register(*names)(on_reals(rule))
        return rule

    return decorate


def moves(*names: str, data: slice = slice(1)) -> Callable[[_Rule], _Rule]:
    """Register a rule that only rearranges the elements of some operands, so can leave them quantized or symbolic."""

    def decorate(rule: _Rule) -> _Rule:
        def wrapped(node: Node) -> Any:
            if not _quantized_alike([*node.inputs[data], *node.outputs]):
                return on_reals(rule)(node)
            others = [x for position, x in enumerate(node.operands) if position not in range(len(node.operands))[data]]
            are_sizes = values.is_symbolic(node.operands[data]) or _are_partly_known_sizes(node.operands[data])
            if are_sizes and all(x is None or values.is_known(x) for x in others):
                return _move_sizes(rule, node, data)
            return values.folded(lambda: rule(node), node.operands)

        OPERATORS.register(*names)(wrapped)
        return rule

    return decorate


def _are_partly_known_sizes(pieces: Sequence[Value]) -> bool:
    """Whether these are a few wide integers, of which some are constants, as in the bounds [i, 0, 0] of a slice."""
    if not all(x.dtype in (I32, I64) and isinstance(x.size, int) for x in pieces):
        return False
    known = [values.is_known(x) for x in pieces]
    return any(known) and not all(known) and sum(x.size for x in pieces) <= _MAX_BOUNDS


def _quantized_alike(tensors: Sequence[Tensor]) -> bool:
    """Whether none of the tensors is quantized, or all are, with the same single scale and zero point."""
    first, *others = (form.quantization for form in tensors)
    if first is None:
        return not any(others)
    return first.scale.ndim == 0 and all(other is not None and first.equals(other) for other in others)


def _move_sizes(rule: Rule, node: Node, data: slice) -> list[Value]:
    """Apply a rule that rearranges elements to operands that are sizes, so that its results stay symbolic.

    The rule moves the positions of the elements, which then pick their expressions.
    """
    moved = node.operands[data]
    operands = list[Any](node.operands)
    exprs = np.concatenate([values.expressions(x).ravel() for x in moved])
    ends = itertools.accumulate(int(x.size) for x in moved)
    operands[data] = [np.arange(end - int(x.size), end).reshape(x.shape) for x, end in zip(moved, ends, strict=True)]
    positions = as_list(values.folded(lambda: rule(replace(node, operands=operands)), operands))
    if not all(map(values.is_known, positions)):
        return rule(node)
    return [values.symbolic(exprs[at.ravel()].reshape(at.shape), moved[0].dtype) for at in positions]
