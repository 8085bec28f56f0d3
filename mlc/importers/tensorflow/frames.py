"""Finds the loops of a dataflow graph, and makes each a single node.

TensorFlow 1 writes a loop as a cycle for each variable. Enter and Exit mark where values cross into and out of the
loop's frame:

    Enter -> Merge -> Switch -:0-> Exit
               ^        :1         (every Switch reads the frame's LoopCond)
               |        v
        NextIteration <- body

Cutting each cycle at its Merge leaves a graph without cycles, whose arguments are the variables. The test, the next
values and the final values are then three sets of fetches from that one graph.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from mlc.importers import budget
from mlc.importers.tensorflow.nodes import Node, Nodes, Port, argument, is_back_edge, ordered

_Path: TypeAlias = tuple[str, ...]  # the names of the frames around a node, outermost first


class Variable(NamedTuple):
    """A loop variable, by the names of its Merge and its Enter."""

    merge: str
    enter: str
    following: Port  # its value on the next iteration


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame(Node):
    """A loop, named after its LoopCond. Its operands are those of its Enters, and its outputs those of its Exits."""

    nodes: Nodes
    enters: list[str]
    variables: list[Variable]
    test: Port
    exits: list[Port]


def collapsed(nodes: Nodes, fetches: Iterable[Port]) -> Nodes:
    """The nodes outside all loops, in order, with a `Frame` for each outermost loop."""
    nodes = ordered(nodes)
    paths = _paths(nodes)
    for port in fetches:
        if paths[port.node]:
            raise nodes[port.node].malformed(f"{port.node!r} is inside a loop, so has no one value to return")
    members: defaultdict[_Path, list[Node]] = defaultdict(list)
    for node in nodes.values():
        inner = node.operands[0].node if node.op == "Exit" else node.name  # an Exit belongs to the loop that it leaves
        members[paths[inner]].append(node)
    for path in sorted(filter(None, members), key=len, reverse=True):
        members[path[:-1]] += _collapse(members[path], nodes)
    return ordered({node.name: node for node in members[()]})


def _paths(nodes: Nodes) -> dict[str, _Path]:
    """The frames in which each node's outputs live."""
    paths: dict[str, _Path] = {}
    for node in nodes.values():
        found = {paths[edge.node] for edge in node.edges if not is_back_edge(nodes, node, edge)} or {()}
        if len(found) > 1:
            raise node.malformed("its operands are in different loops: a value inside a loop cannot be fed or captured")
        if node.op in ("Enter", "Exit", "NextIteration", "LoopCond") and len(node.operands) != 1:
            raise node.malformed(f"{node.op} takes 1 operand, not {len(node.operands)}")
        path = found.pop()
        if not path and node.op in ("Exit", "NextIteration", "LoopCond"):
            raise node.malformed(
                f"{node.op} is not inside a loop: no Enter leads to it, or a value inside a loop is fed"
            )
        if node.op == "Enter":
            with node.located():
                path = (*path, str(node.attributes["frame_name"]))
                budget.require_size(node.file, 0, len(path))
        paths[node.name] = path[:-1] if node.op == "Exit" else path
    return paths


def _collapse(members: Sequence[Node], everything: Nodes) -> list[Node]:
    """What stands for a frame in the one around it: the loop, and a node that picks each of its results."""
    inside = {node.name: node for node in members}
    enters, exits, tests = ([node for node in members if node.op == op] for op in ("Enter", "Exit", "LoopCond"))
    tests = [node for node in tests if not isinstance(node, Frame)]
    if len(tests) != 1:
        raise enters[0].malformed(f"its loop has {len(tests)} LoopCond nodes, and needs one")
    merges = [node for node in members if not isinstance(node, Frame) and _closes_cycle(node, everything)]
    variables = [_variable(merge, inside) for merge in merges]
    (test,) = tests
    inside |= {node.name: argument(node.name, node.file) for node in (*enters, *merges)}
    frame = Frame(
        test.name,
        test.op,
        test.file,
        tuple(edge for enter in enters for edge in enter.edges),
        nodes=ordered(inside),
        enters=[enter.name for enter in enters],
        variables=variables,
        test=Port(test.name),
        exits=[Port(node.name) for node in exits],
    )
    return [frame, *(replace(node, op="Identity", edges=(Port(frame.name, k),)) for k, node in enumerate(exits))]


def _closes_cycle(node: Node, everything: Nodes) -> bool:
    return any(is_back_edge(everything, node, edge) for edge in node.edges)


def _variable(merge: Node, inside: Nodes) -> Variable:
    sources = {inside[edge.node].op: edge for edge in merge.operands if edge.node in inside}
    if len(merge.operands) != 2 or sources.keys() != {"Enter", "NextIteration"}:
        raise merge.malformed("the Merge of a loop variable must join an Enter and a NextIteration of the same loop")
    return Variable(merge.name, sources["Enter"].node, sources["NextIteration"])
