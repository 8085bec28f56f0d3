"""Nodes, the edges between them, and their order."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from mlc.base.errors import DomainError
from mlc.importers.registry import at_node, node_place

CONTROL = -1
"""The output that a control edge reads. It has no value."""


class Port(NamedTuple):
    """An output of a node."""

    node: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.output}"


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    file: str  # with the function, if the node is in one
    edges: tuple[Port, ...] = ()  # its operands, and its control edges
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])

    @property
    def operands(self) -> list[Port]:
        return [edge for edge in self.edges if edge.output != CONTROL]

    @property
    def controls(self) -> list[Port]:
        return [edge for edge in self.edges if edge.output == CONTROL]

    def located(self) -> AbstractContextManager[None]:
        """A context whose ops and errors belong to this node."""
        return at_node(self.file, self.name, self.op)

    def malformed(self, problem: str) -> DomainError:
        return DomainError(problem, node_place(self.file, self.name, self.op))

    def rewired(self, change: Callable[[Port], Port]) -> "Node":
        return replace(self, edges=tuple(map(change, self.edges)))


Nodes: TypeAlias = Mapping[str, Node]


def argument(name: str, file: str) -> Node:
    """A node whose value comes from outside its graph."""
    return Node(name, "Placeholder", file)


def by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for node in nodes:
        if named.setdefault(node.name, node) is not node:
            raise node.malformed(f"two nodes are named {node.name!r}")
    return named


def needed(nodes: Nodes, ports: Iterable[Port]) -> dict[str, Node]:
    """The nodes that these ports depend on, in their old order."""
    found = {port.node for port in ports}
    pending = sorted(found)
    while pending:
        node = nodes[pending.pop()]
        for source in (edge.node for edge in node.edges if edge.node not in found):
            if source not in nodes:
                raise node.malformed(f"it reads {source!r}, which is not in the graph: is the file truncated?")
            found.add(source)
            pending.append(source)
    return {name: node for name, node in nodes.items() if name in found}


def is_back_edge(nodes: Nodes, reader: Node, edge: Port) -> bool:
    return reader.op == "Merge" and nodes[edge.node].op == "NextIteration"


def ordered(nodes: Nodes) -> dict[str, Node]:
    """The nodes sorted so that each follows those it reads, apart from the back edges of loops."""
    done: dict[str, Node] = {}
    for root in nodes.values():
        path = {root.name: iter(root.edges)}
        while path:
            node = nodes[next(reversed(path))]
            sources = (e.node for e in path[node.name] if e.node not in done and not is_back_edge(nodes, node, e))
            if (source := next(sources, None)) is None:
                done.setdefault(path.popitem()[0], node)
            elif source in path:
                raise node.malformed(f"the graph has a cycle that is not a loop, through {source!r} and {node.name!r}")
            else:
                path[source] = iter(nodes[source].edges)
    return done


def origin(nodes: Nodes, port: Port) -> Port:
    """Where a value was computed, before any nodes that only pass it on."""
    while (node := nodes[port.node]).op in ("Identity", "Switch", "_SwitchN", "NextIteration") and node.operands:
        port = node.operands[0]
    return port
