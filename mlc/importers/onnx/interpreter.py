"""Tracing a graph, node by node."""

from __future__ import annotations

import reprlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from onnx import AttributeProto, FunctionProto, ModelProto, helper

from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.onnx import randomness, schemas, strings, tensors
from mlc.importers.onnx.functions import instantiate, opsets_of
from mlc.importers.onnx.graph import Graph, Step, operator_name
from mlc.importers.onnx.guesses import Guesses
from mlc.importers.onnx.node import OPERATORS, Declared, Node, Rule, as_tensor
from mlc.importers.operators.randomness import Stream
from mlc.importers.registry import at_node
from mlc.importers.values import folded


class Model:
    """What all graphs of a file share."""

    def __init__(self, proto: ModelProto, file: str, path: Path | None) -> None:
        self.file = file
        self.path = path
        self.opsets = opsets_of(proto.opset_import)
        self._functions = {(operator_name(f.domain, f.name), f.overload): f for f in proto.functions}

    def function(self, step: Step) -> FunctionProto | None:
        """The model's own function that a node calls."""
        return self._functions.get((step.operator, step.proto.overload))

    def require_operators(self, main: Graph) -> None:
        """Refuse every operator that has neither a rule nor a body, and calls that would never finish inlining."""
        nodes: list[tuple[str, str]] = []
        weights: dict[str, int] = {}  # for each distinct call, its number of nodes once it is inlined

        def visit(graph: Graph, opsets: Mapping[str, int], callers: tuple[str, ...]) -> int:
            weight = 0
            budget.require_size(self.file, weight, len(callers))
            for step in graph.walk():
                if (function := self.function(step)) is not None:
                    weight += visit_call(step, function, callers)
                elif not _has_body(step, opsets):
                    nodes.append((step.operator, step.name))
                weight += 1
                budget.require_size(self.file, weight)
            return weight

        def visit_call(step: Step, function: FunctionProto, callers: tuple[str, ...]) -> int:
            if (name := f"{step.operator}:{function.overload}".rstrip(":")) in callers:
                raise DomainError(f"{self.file} has a cycle: function {name!r} calls itself")
            passed = [sum(1 for _ in graph.walk()) for graph in step.graphs.values()]  # which the body may repeat
            key = repr((name, list(map(bool, step.proto.output)), passed))
            if key not in weights:
                with at_node(self.file, step.name, step.operator):
                    body = instantiate(function, step, self.file)
                weights[key] = visit(body, {**self.opsets, **opsets_of(function.opset_import)}, (*callers, name))
            return weights[key]

        visit(main, self.opsets, ())
        OPERATORS.require(self.file, nodes)


def _has_body(step: Step, opsets: Mapping[str, int]) -> bool:
    schema = schemas.find(step.domain, step.proto.op_type, opsets.get(step.domain, 0))
    return schema is not None and schema.has_body


@dataclass(frozen=True)
class Frame:
    """The values in scope, and the context of the graph that they belong to."""

    model: Model
    guesses: Guesses
    stream: Stream
    opsets: Mapping[str, int]
    iterations: tuple[Any, ...] = ()  # of the loops around the graph, where it may draw random numbers
    values: ChainMap[str, Any] = field(default_factory=ChainMap[str, Any])
    prefix: str = ""  # of node names: the calls that lead here
    blamed: tuple[str, str] | None = None  # in the body of a standard operator, its node and its name

    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs of a graph that lies inside this frame's."""
        with budget.current().inside(len(graph.steps)):
            return self._run(graph, inputs)

    def _run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        frame = replace(self, values=self.values.new_child(dict(inputs)))
        for name, proto in graph.initializers.items():
            if name in graph.used and name not in inputs:
                frame.values[name] = tensors.to_array(proto, self.model.path)
        for step in graph.steps:
            if graph is self.guesses.graph:
                self.guesses.begin(step)
            with at_node(self.model.file, *self._identify(step)):
                results = frame._apply(step, [frame._read(name) if name else None for name in step.proto.input])
                for position, name in enumerate(step.proto.output):
                    if name and (position >= len(results) or results[position] is None):
                        raise UnsupportedError(f"{step.operator} gives no output number {position} here")
                    if name and name not in inputs:
                        frame.values[name] = results[position]
        return [frame._read(name) for name in graph.outputs]

    def _identify(self, step: Step) -> tuple[str, str]:
        """The node's name and the operator that messages give for a step."""
        return self.blamed or (f"{self.prefix}{step.name}", step.operator)

    def _read(self, name: str) -> Any:
        try:
            return self.values[name]
        except KeyError:
            raise DomainError(f"{self.model.file} uses the value {name!r}, which nothing defines") from None

    def _apply(self, step: Step, operands: list[Any]) -> Sequence[Any]:
        """The results of a step: from the model's own function, else its rule, else the body in its schema."""
        if (function := self.model.function(step)) is not None:
            return self._call(step, function, operands, prefix=f"{self.prefix}{step.name}/")
        if (opset := self.opsets.get(step.domain)) is None:
            raise DomainError(f"the model states no opset for the domain {step.domain or 'ai.onnx'!r}")
        schemas.require_version(step.domain, step.proto.op_type, opset)
        if (schema := schemas.find(step.domain, step.proto.op_type, opset)) is not None:
            schema.check(step.proto, operands)
        if (rule := step.rule) is not None and rule.function is not None:
            node = self._node(step, opset)
            results = strings.applied(node, operands, lambda given: _invoke(rule, node, given))
            _refuse_unread_attributes(node, step, schema)
            return results if schema is None else schema.conformed(results, operands)
        if schema is None or not schema.has_body:
            raise UnsupportedError(f"{step.operator} is not supported at opset {opset}")
        return self._call(step, schema.body(step.proto, operands), operands, blamed=self._identify(step))

    def _node(self, step: Step, opset: int) -> Node:
        def guess(number: int, usual: bool) -> bool:
            return self.guesses.guess((self.prefix, tuple(step.proto.output), number), usual)

        def key(own_seed: float | None) -> Tracer:
            return self.stream.key((self.prefix, tuple(step.proto.output)), self.iterations, own_seed)

        attributes = {attribute.name: self._attribute(step, attribute) for attribute in step.proto.attribute}
        return Node(step.operator, opset, step.proto.output, attributes, guess, key)

    def _call(self, step: Step, function: FunctionProto, operands: list[Any], **context: Any) -> list[Any]:
        """Inline a function in a frame of its own, which sees none of this frame's values."""
        if len(operands) > len(function.input):
            raise DomainError(f"{step.operator} takes at most {len(function.input)} inputs, not {len(operands)}")
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        frame = Frame(self.model, self.guesses, self.stream, opsets, self.iterations, **context)
        inputs = dict.fromkeys(function.input) | dict(zip(function.input, operands, strict=False))
        results = iter(frame.run(instantiate(function, step, self.model.file), inputs))
        return [next(results, None) if name else None for name in step.proto.output]

    def _attribute(self, step: Step, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.GRAPH:
                return _Closure(self, step.graphs[attribute.name])
            case AttributeProto.TENSOR:
                return tensors.to_array(attribute.t, self.model.path)
            case AttributeProto.SPARSE_TENSOR:
                return tensors.to_array(attribute.sparse_tensor, self.model.path)
            case AttributeProto.TYPE_PROTO:
                return tensors.declared(attribute.tp)
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.STRINGS:
                return [item.decode() for item in attribute.strings]
            case _:
                return helper.get_attribute_value(attribute)


@dataclass(frozen=True)
class _Closure:
    """A `Subgraph`: the graph of an attribute, with the frame whose values it may use."""

    frame: Frame
    graph: Graph

    @property
    def inputs(self) -> list[Declared]:
        return [tensors.declared(value.type) for value in self.graph.proto.input if value.name in self.graph.inputs]

    @property
    def outputs(self) -> list[Declared]:
        return [tensors.declared(value.type) for value in self.graph.proto.output]

    @property
    def is_random(self) -> bool:
        steps = self.graph.walk()
        return any(step.operator in randomness.OPERATORS or self.frame.model.function(step) for step in steps)

    def __call__(self, *operands: Any, iteration: Any = None) -> list[Any]:
        if len(operands) != len(self.graph.inputs):
            name = self.graph.proto.name
            count = len(self.graph.inputs)
            raise DomainError(f"the subgraph {name!r} has {count} inputs, but is given {len(operands)}")
        frame = self.frame if iteration is None else replace(self.frame, iterations=(*self.frame.iterations, iteration))
        return frame.run(self.graph, dict(zip(self.graph.inputs, operands, strict=True)))


def _refuse_unread_attributes(node: Node, step: Step, schema: schemas.Schema | None) -> None:
    """Refuse a node with an attribute that its rule did not read, unless that attribute is at its default."""
    unread = set(node.unread)
    for attribute in step.proto.attribute:
        if attribute.name in unread and (schema is None or not schema.is_default(attribute)):
            value = reprlib.repr(node.attributes[attribute.name])
            raise UnsupportedError(f"the attribute {attribute.name}={value} is not supported for this {node.operator}")


def _invoke(rule: Rule, node: Node, operands: list[Any]) -> Sequence[Any]:
    """Call a rule with its operands in the form that it asks for, and fold it if it allows that."""

    def call() -> Any:
        assert rule.function is not None
        given = (x if x is None or k in rule.values else as_tensor(x, f"input {k}") for k, x in enumerate(operands))
        return rule.function(node, *given)

    results = folded(call, operands) if rule.folds else call()
    return cast(Sequence[Any], results) if type(results) in (tuple, list) else [results]
