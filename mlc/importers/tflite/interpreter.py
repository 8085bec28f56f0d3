"""Traces subgraphs, an operator at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mlc.base.errors import FileError
from mlc.importers import budget
from mlc.importers.registry import at_node
from mlc.importers.tflite.model import ABSENT, Operator, Subgraph, Tensor
from mlc.importers.tflite.node import OPERATORS, Call, Node, as_list
from mlc.importers.tflite.options import Options
from mlc.importers.tflite.quantization import from_blocks
from mlc.importers.tflite.variables import Variables
from mlc.importers.values import Value


class Interpreter:
    def __init__(self, subgraphs: Sequence[Subgraph], file: str, variables: Variables) -> None:
        self.subgraphs = subgraphs
        self.file = file
        self.variables = variables

    def require_operators(self, main: Subgraph) -> None:
        """Refuse unsupported operators in any subgraph that can be reached, and a subgraph that calls itself."""
        reached: dict[Subgraph, None] = {}

        def visit(graph: Subgraph, callers: list[Subgraph]) -> None:
            if graph in callers:
                raise FileError(f"{self.file} is damaged: subgraph {self.subgraphs.index(graph)} calls itself")
            if graph not in reached:
                reached[graph] = None
                for callee in self._callees(graph):
                    visit(callee, [*callers, graph])

        budget.require_inlinable(self.file, main, lambda graph: (len(graph.operators), self._callees(graph)))
        visit(main, [])
        OPERATORS.require(self.file, [(op.type, op.name) for graph in reached for op in graph.operators])

    def _callees(self, graph: Subgraph) -> list[Subgraph]:
        return [self.subgraphs[index] for operator in graph.operators for index in operator.subgraphs]

    def run(self, graph: Subgraph, arguments: Sequence[Any]) -> list[Value]:
        """Trace a subgraph on these arguments, and return its outputs."""
        with budget.current().inside(len(graph.operators)):
            return self._run(graph, arguments)

    def _run(self, graph: Subgraph, arguments: Sequence[Any]) -> list[Value]:
        if len(arguments) != len(graph.inputs):
            raise FileError(f"a subgraph with {len(graph.inputs)} inputs is called with {len(arguments)}")
        found: dict[int, Any] = {ABSENT: None, **dict(zip(graph.inputs, arguments, strict=True))}

        def value(index: int) -> Any:
            return found[index] if index in found else self._unwritten(graph.tensors[index])

        for operator in graph.operators:
            with at_node(self.file, operator.name, operator.type):
                node = self._node(graph, operator, [*map(value, operator.inputs)])
                results = as_list(OPERATORS[operator.type](node))
                node.options.refuse_unread()
                if len(results) != len(operator.outputs):
                    raise FileError(
                        f"the operator has {len(results)} results, but the file lists {len(operator.outputs)}"
                    )
            for index, result in zip(operator.outputs, results, strict=True):
                found.setdefault(index, result)  # unless it is fed
        return list(map(value, graph.outputs))

    def _unwritten(self, tensor: Tensor) -> Value:
        """The value of a tensor that is no operator's result."""
        if tensor.is_state and tensor.data is not None:
            raise FileError(f"tensor {tensor.name!r} is a variable, so cannot have elements in the file")
        if tensor.is_state:
            return self.variables.read(tensor)
        if tensor.blocks is not None:
            return from_blocks(tensor)
        if tensor.constant is not None:
            return tensor.constant
        raise FileError(f"tensor {tensor.name!r} is read before it is written: the graph is cyclic or damaged")

    def _node(self, graph: Subgraph, operator: Operator, operands: list[Any]) -> Node:
        inputs, outputs = (
            [None if index == ABSENT else graph.tensors[index] for index in indices]
            for indices in (operator.inputs, operator.outputs)
        )
        called = [self.subgraphs[index] for index in operator.subgraphs]
        invariant = [a == b for last in called[-1:] for a, b in zip(last.inputs, last.outputs, strict=False)]
        intermediates = [graph.tensors[index] for index in operator.intermediates]
        calls: list[Call] = [partial(self.run, callee) for callee in called]
        options = Options(operator.options)
        return Node(operands, inputs, outputs, intermediates, options, calls, invariant, self.variables)
