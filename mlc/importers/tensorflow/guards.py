"""When each value of a dataflow graph is alive.

A Switch sends its operand out of one port, and leaves the others dead. A node with a dead operand or control edge is
dead, except a Merge, which passes on whichever operand is alive. So a value is alive when certain predicates have
certain values, and these are the branches that it belongs in.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import TypeAlias

from mlc.importers.tensorflow.frames import Frame
from mlc.importers.tensorflow.nodes import CONTROL, Node, Nodes, Port, origin

SWITCHES = ("Switch", "_SwitchN")
_MAX_PORTS = 4096


@dataclass(frozen=True, order=True)
class Choice:
    """The assumption that a predicate sends values out of this port of its Switches. False is port 0."""

    predicate: Port
    port: int
    switch: Node = field(compare=False)  # one of them, for messages


Guard: TypeAlias = frozenset[Choice]


def port_count(switch: Node) -> int:
    return 2 if switch.op == "Switch" else switch.attributes["num_outs"]


def is_possible(choices: Set[Choice]) -> bool:
    """Whether these choices can all hold, which they cannot if two are on one predicate."""
    return len({choice.predicate for choice in choices}) == len(choices)


class Graph:
    """Nodes in order and without cycles, with their guards."""

    def __init__(self, nodes: Nodes, fetches: Iterable[Port]) -> None:
        self.nodes = nodes
        self.used: dict[str, set[int]] = {name: set() for name in nodes}  # the outputs of each node that are read
        for port in (*fetches, *(edge for node in nodes.values() for edge in node.operands)):
            self.used[port.node] |= {port.output} - {CONTROL}
        self.guards: dict[str, Guard] = {}
        self.loops: dict[str, Graph] = {}
        for node in nodes.values():
            if node.op in SWITCHES:
                self._verify_switch(node)
            self.guards[node.name] = self._merged(node) if node.op == "Merge" else self.guard(*node.edges)
            if isinstance(node, Frame):
                self.loops[node.name] = Graph(node.nodes, [node.test, *node.exits])

    def guard(self, *ports: Port) -> Guard:
        """The choices under which all of these are alive."""
        guard: Guard = frozenset()
        for port in ports:
            if (node := self.nodes[port.node]).op in SWITCHES and port.output != CONTROL:
                guard |= {Choice(origin(self.nodes, node.operands[1]), port.output, node)}
            guard |= self.guards[port.node]
        return guard

    def _verify_switch(self, switch: Node) -> None:
        if len(switch.operands) != 2:
            raise switch.malformed(f"{switch.op} takes 2 operands, not {len(switch.operands)}")
        with switch.located():
            if (last := max(self.used[switch.name], default=0)) >= port_count(switch):
                raise switch.malformed(f"{switch.name!r} has no output {last}")
            if port_count(switch) > _MAX_PORTS:
                raise switch.malformed(f"a Switch has at most {_MAX_PORTS} outputs, not {port_count(switch)}")

    def _merged(self, merge: Node) -> Guard:
        """The guard of a Merge: the choices that are common to all of its operands that can be alive."""
        if not (guards := [self.guard(port) for port in merge.operands]):
            raise merge.malformed("a Merge needs operands")
        first, *others = [guard for guard in guards if is_possible(guard)] or guards[:1]
        return first.intersection(*others)
