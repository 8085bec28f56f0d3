"""Tracing a region, op by op, by the rule that each op has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.dtypes import DType
from mlc.base.limits import FRAMES_PER_LEVEL, deeper_stack
from mlc.base.spec import Spec
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.registry import Registry, at_place
from mlc.importers.stablehlo.graph import Edge, Node, Region
from mlc.importers.stablehlo.symbolic import SizeArithmetic
from mlc.importers.values import Value, tensor

Rule: TypeAlias = Callable[..., Any]
"""Takes the `Call` and the operands, and gives a result or a list of them. None is a result that was not asked for."""

OPERATORS = Registry[Rule]("StableHLO")


def computes(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule that takes its operands as tracers, whatever is known of them."""

    def register(rule: Rule) -> Rule:
        @OPERATORS.register(*names)
        def _(call: Call, *operands: Value) -> Any:
            return rule(call, *map(tensor, operands))

        return rule

    return register


@dataclass(frozen=True)
class Body:
    """A region, which can be traced any number of times."""

    region: Region
    interpreter: Interpreter

    def __call__(self, *arguments: Value) -> list[Value]:
        return self.interpreter.run(self.region, arguments)

    def on_tracers(self, *arguments: Value) -> list[Tracer]:
        return [tensor(result) for result in self(*arguments)]

    def on_arrays(self, *arrays: Tracer) -> list[Tracer]:
        """Apply a body of scalars to each element of arrays of one shape."""
        shape = arrays[0].sizes
        results = vmap(self.on_tracers)(*map(ops.flatten, arrays))
        return [ops.reshape(result, shape) for result in results]

    def returning(self, edges: Sequence[Edge]) -> Body:
        """The same region, for other values than those that it returns."""
        return Body(replace(self.region, returned=list(edges)), self.interpreter)


@dataclass(frozen=True)
class Call:
    """An op as its rule sees it. Indexing gives an attribute."""

    node: Node
    interpreter: Interpreter

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    @property
    def dtype(self) -> DType:
        """The dtype of the first result."""
        return self.node.results[0].type.dtype

    @property
    def shape(self) -> Shape:
        """The shape of the first result, for the ops that StableHLO requires to have a static one."""
        return tuple(algebra.expr(cast(int, size)) for size in self.node.results[0].type.shape)

    @property
    def bodies(self) -> list[Body]:
        return [Body(region, self.interpreter) for region in self.node.regions]


def sizes(value: Value) -> Shape:
    """The elements of an operand that gives sizes or positions."""
    return tuple(values.expressions(value).flat)


def clamped_starts(x: Tracer, starts: Sequence[algebra.Expr], shape: Sequence[algebra.Expr]) -> list[algebra.Expr]:
    """The nearest starts from which a window of this shape lies inside the array."""
    lasts = [whole - size for whole, size in zip(x.sizes, shape, strict=True)]
    return [algebra.maximum(algebra.minimum(start, last), 0) for start, last in zip(starts, lasts, strict=True)]


class Interpreter:
    def __init__(self) -> None:
        self.values: dict[Edge, Value] = {}
        self.arithmetic = SizeArithmetic()

    def run(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        self.values.update(zip(region.parameters, arguments, strict=True))
        with deeper_stack(FRAMES_PER_LEVEL):
            for node in region.nodes:
                with at_place(node.place, node.name):
                    self.values.update(zip(node.results, self._results(node), strict=True))
        return [self.values[edge] for edge in region.returned]

    def _results(self, node: Node) -> list[Value]:
        operands = [self.values[edge] for edge in node.operands]
        if (symbolic := self.arithmetic.result(node, operands)) is not None:
            return [symbolic]
        if node.results and all(_element_count(edge.type) == 0 for edge in node.results):
            return [_zeros(edge.type, None) for edge in node.results]
        # A custom call with dynamic results is told their shapes by its last operands.
        shape_positions: list[int] = node.attributes.get("indices_of_shape_operands", [])
        shapes = [operands[position] for position in shape_positions] or [None] * len(node.results)
        arguments = [x for position, x in enumerate(operands) if position not in shape_positions]

        def apply_rule() -> Any:
            return OPERATORS[node.name](Call(node, self), *arguments)

        returned = values.folded(apply_rule, operands) if _is_worth_folding(node) else apply_rule()
        results = cast(list[Any], returned) if isinstance(returned, list) else [returned]
        return [
            _zeros(edge.type, shape) if result is None else _with_static_sizes(result, edge.type)
            for result, edge, shape in zip(results, node.results, shapes, strict=True)
        ]


def _element_count(spec: Spec) -> int | None:
    return None if None in spec.shape else math.prod(cast(tuple[int, ...], spec.shape))


def _is_worth_folding(node: Node) -> bool:
    """Whether the op may help to decide a size or a loop's form. The compiler's passes fold all the others."""
    counts = [_element_count(edge.type) for edge in (*node.operands, *node.results)]
    is_small = all(count is not None and count <= values.MAX_SYMBOLIC for count in counts)
    return is_small and bool(node.operands) and not node.regions and not node.name.startswith("@")


def _zeros(spec: Spec, shape: Value | None) -> Tracer:
    stated = tuple(algebra.expr(cast(int, size)) for size in spec.shape) if shape is None else sizes(shape)
    return ops.full(stated, 0, spec.dtype)


def _with_static_sizes(result: Value, spec: Spec) -> Value:
    """The result, with the sizes that its type states."""
    return ops.with_static_sizes(result, spec.shape) if isinstance(result, Tracer) else result
