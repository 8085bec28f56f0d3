"""The graph of a file and its function library, as nodes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mlc.base.errors import ArgumentError, DomainError, Error, UnsupportedError
from mlc.importers import budget
from mlc.importers.tensorflow import frames
from mlc.importers.tensorflow.guards import Graph
from mlc.importers.tensorflow.nodes import CONTROL, Node, Nodes, Port, argument, by_name, needed, origin
from mlc.importers.tensorflow.operators import OPERATORS
from mlc.importers.tensorflow.protos import Attributes
from mlc.importers.tensorflow.regions import Region

_SYNONYMS = {f"Ref{op}": op for op in ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")}
_CALLEES = ("f", "cond", "body", "then_branch", "else_branch", "branches")  # the attributes that name functions


def port_named(name: str) -> Port:
    """The port that a name stands for: `node`, `node:output`, or `^node` for a control edge."""
    if name.startswith("^"):
        return Port(name[1:], CONTROL)
    node, colon, output = name.rpartition(":")
    return Port(node, int(output)) if colon and output.isdecimal() and len(output) < 10 else Port(name)


def structured(nodes: Nodes, fetches: Sequence[Port]) -> Graph:
    """The graph of the nodes that these fetches need, with each loop as one node, ready to be traced."""
    return Graph(frames.collapsed(needed(nodes, fetches), fetches), fetches)


@dataclass(frozen=True)
class _Function:
    nodes: Nodes
    arguments: list[str]
    results: list[Port]
    effects: list[Port]  # what must run though no result needs it, such as an assertion


class Library:
    """The nodes of a GraphDef, and its functions, each parsed when it is first needed. Rules see it as `Functions`."""

    def __init__(self, graph_def: Any, file: str) -> None:
        budget.require_size(file, len(graph_def.node))
        self.file = file
        self._protos = {function.signature.name: function for function in graph_def.library.function}
        self._functions: dict[str, _Function] = {}
        self._graphs: dict[tuple[str, tuple[int, ...]], Graph] = {}
        self._calling: list[str] = []
        self.nodes = by_name(self._node(proto, file, port_named) for proto in graph_def.node)
        bodies = (graph_def.node, *(function.node_def for function in self._protos.values()))
        self.operators: Collection[str] = {proto.op for body in bodies for proto in body}

    def call(self, name: str, operands: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        function = self._function(name)
        graph = self._graph(name, wanted)
        if len(operands) != len(function.arguments):
            raise ArgumentError(f"function {name!r} takes {len(function.arguments)} arguments, not {len(operands)}")
        if name in self._calling:
            raise UnsupportedError(f"function {name!r} calls itself, and such a cycle cannot be compiled")
        self._calling.append(name)
        try:
            region = Region.of(graph, self, dict(zip(function.arguments, operands, strict=True)))
            with budget.current().inside(len(graph.nodes)):
                return region.fetch(self._fetches(name, wanted))[: len(wanted)]
        finally:
            self._calling.pop()

    def read_arguments(self, name: str, wanted: Sequence[int]) -> set[int]:
        function = self._function(name)
        reached = needed(function.nodes, self._fetches(name, wanted))
        return {position for position, argument in enumerate(function.arguments) if argument in reached}

    def passes_on(self, name: str, position: int) -> bool:
        function = self._function(name)
        nodes = self._graph(name, [position]).nodes
        return origin(nodes, function.results[position]) == Port(function.arguments[position])

    def with_callees(self, nodes: Nodes) -> Iterator[Node]:
        """These nodes, and those of every function that they may call."""
        pending = [nodes]
        seen = set[str]()
        while pending:
            for node in pending.pop().values():
                yield node
                with node.located():
                    for name in sorted(set(_callees(node)) - seen):
                        seen.add(name)
                        function = self._function(name)
                        pending.append(needed(function.nodes, [*function.results, *function.effects]))

    def require_inlinable(self, main: Nodes) -> None:
        """Refuse a graph that is too large once its calls are inlined.

        A damaged function passes: it may never be called.
        """

        def describe(name: str | None) -> tuple[int, list[str | None]]:
            callees: list[str | None] = []
            try:
                nodes = main if name is None else self._function(name).nodes
            except Error:
                return 0, callees
            for node in nodes.values():
                with suppress(Error), node.located():
                    callees += _callees(node)
            return len(nodes), callees

        budget.require_inlinable(self.file, None, describe)

    def _fetches(self, name: str, wanted: Sequence[int]) -> list[Port]:
        """The ports of a function's results at these positions, followed by its effects."""
        function = self._function(name)
        if (last := max(wanted, default=-1)) >= len(function.results):
            raise DomainError(f"function {name!r} has no result {last}")
        return [*(function.results[position] for position in wanted), *function.effects]

    def _graph(self, name: str, wanted: Sequence[int]) -> Graph:
        if (key := (name, tuple(wanted))) not in self._graphs:
            self._graphs[key] = structured(self._function(name).nodes, self._fetches(name, wanted))
        return self._graphs[key]

    def _function(self, name: str) -> _Function:
        if name not in self._protos:
            raise DomainError(f"function {name!r} is not in the library: is the file truncated?")
        if name not in self._functions:
            self._functions[name] = self._parsed(self._protos[name], f"{self.file}: function {name!r}")
        return self._functions[name]

    def _parsed(self, proto: Any, file: str) -> _Function:
        """A function of the library as nodes, with a placeholder for each argument."""
        operators = {node.name: node.op for node in proto.node_def}

        def port(name: str) -> Port:
            """The port of an edge in a function, which names a result and a position in it: `split:output:2`."""
            if name.count(":") < 2:
                return port_named(name)
            node, result, position = name.rsplit(":", 2)
            names = self._result_names(operators.get(node, ""))
            return Port(node, (names.index(result) if len(names) > 1 else 0) + int(position))

        arguments = [arg.name for arg in proto.signature.input_arg]
        nodes = by_name(
            [*(argument(name, file) for name in arguments), *(self._node(n, file, port) for n in proto.node_def)]
        )
        results = [port(proto.ret.get(arg.name, arg.name)) for arg in proto.signature.output_arg]
        assertions = (name for name, op in operators.items() if op == "Assert")
        effects = [Port(name, CONTROL) for name in sorted({*proto.control_ret.values(), *assertions})]
        for missing in (port.node for port in (*results, *effects) if port.node not in nodes):
            raise DomainError(f"{file} returns {missing!r}, which is not one of its nodes")
        return _Function(nodes, arguments, results, effects)

    def _result_names(self, op: str) -> Sequence[str]:
        if op in self._protos:
            return [arg.name for arg in self._protos[op].signature.output_arg]
        return OPERATORS[op].results if op in OPERATORS else ()

    def _node(self, proto: Any, file: str, port: Callable[[str], Port]) -> Node:
        edges = tuple(map(port, proto.input))
        attributes = Attributes(proto.attr)
        if proto.op in self._protos:  # a function can be called by its name, as if it were an operator
            return Node(proto.name, "PartitionedCall", file, edges, {"f": proto.op})
        return Node(proto.name, _SYNONYMS.get(proto.op) or proto.op, file, edges, attributes)


def _callees(node: Node) -> list[str]:
    names = [node.attributes[key] for key in _CALLEES if key in node.attributes and node.op in OPERATORS]
    return [str(name) for item in names for name in ([item] if isinstance(item, str) else item)]
