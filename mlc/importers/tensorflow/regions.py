"""Traces a graph, and turns its Merges into branches and its frames into loops.

A region is a graph traced under some assumed choices. It traces the nodes whose guards those satisfy, and leaves the
rest to the branches that need them. A Merge that the assumptions do not decide becomes a `cond`, each side of which
fetches that same Merge in a region that assumes more. Merges wait until nothing else is ready, so that those with one
predicate share one `cond`.
"""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from mlc.base.dtypes import BOOL
from mlc.frontend.tracing import arguments
from mlc.importers.tensorflow import control
from mlc.importers.tensorflow.frames import Frame
from mlc.importers.tensorflow.guards import SWITCHES, Choice, Graph, Guard, is_possible, port_count
from mlc.importers.tensorflow.nodes import CONTROL, Node, Port, origin
from mlc.importers.tensorflow.operators import Functions, Site, apply
from mlc.importers.values import tensor


class Region:
    """A graph as it is traced under some assumed choices, with the values that it has so far."""

    def __init__(
        self, graph: Graph, functions: Functions, values: ChainMap[str, Mapping[int, Any]], assumed: Guard = frozenset()
    ) -> None:
        self.graph = graph
        self.functions = functions
        self.assumed = assumed
        self.values = values  # the outputs of each node that was traced here, or in a region around this one

    @staticmethod
    def of(graph: Graph, functions: Functions, given: Mapping[str, Any], assumed: Guard = frozenset()) -> Region:
        """A region with the values of a graph's arguments."""
        return Region(graph, functions, ChainMap({name: {0: value} for name, value in given.items()}), assumed)

    def fetch(self, ports: Sequence[Port]) -> list[Any]:
        """The value at each port, and None for a control edge. It is an error for a value to be dead."""
        region = self
        for port in ports:
            while port.output != CONTROL and (undecided := self.graph.guard(port) - region.assumed):
                region = region._insisting(region._askable(undecided)[0], port)
        region._trace(ports)
        return [None if port.output == CONTROL else region._value(port) for port in ports]

    def _assuming(self, choice: Choice) -> Region:
        return Region(self.graph, self.functions, self.values.new_child(), self.assumed | {choice})

    def _askable(self, choices: Guard) -> list[Choice]:
        """The choices whose predicates are alive in this region."""
        return sorted(choice for choice in choices if self.graph.guard(choice.predicate) <= self.assumed)

    def _insisting(self, choice: Choice, port: Port) -> Region:
        """The region after a check that a choice was made, without which the port would be dead."""
        (predicate,) = self.fetch([choice.predicate])
        message = f"{str(port)!r} has no value: Switch {choice.switch.name!r} did not choose its output {choice.port}"
        with choice.switch.located():
            arguments.require(tensor(control.chosen(predicate, port_count(choice.switch))) == choice.port, message)
        return self._assuming(choice)

    def _value(self, port: Port) -> Any:
        if port.output not in (outputs := self.values[port.node]):
            raise self.graph.nodes[port.node].malformed(f"{port.node!r} has no output {port.output}")
        return outputs[port.output]

    def _is_possible(self, port: Port) -> bool:
        return is_possible(self.graph.guard(port) | self.assumed)

    def _untraced(self, ports: Sequence[Port]) -> dict[str, list[str]]:
        """The nodes that these ports still need, each with those of them that it reads."""
        found: dict[str, list[str]] = {}
        pending = [port.node for port in ports if port.node not in self.values]
        while pending:
            if (name := pending.pop()) not in found:
                node = self.graph.nodes[name]
                edges = filter(self._is_possible, node.edges) if node.op == "Merge" else node.edges
                found[name] = [edge.node for edge in edges if edge.node not in self.values]
                pending += found[name]
        return found

    def _trace(self, ports: Sequence[Port]) -> None:
        """Trace the nodes that these ports need and that are alive here, each after those it reads.

        An undecided Merge waits until nothing else is ready. The predicate with the fewest Merges still to come then
        branches, for all of its Merges that wait.
        """
        sources = self._untraced(ports)
        alive = {name: self.graph.nodes[name] for name in sources if self.graph.guards[name] <= self.assumed}
        questions = {name: choice for name, node in alive.items() if (choice := self._question(node))}
        unanswered = Counter(choice.predicate for choice in questions.values())
        waiting: defaultdict[Port, list[Node]] = defaultdict(list)
        sorter = TopologicalSorter(sources)
        sorter.prepare()
        while sorter.is_active():
            for name in (ready := sorter.get_ready()):
                if name in questions:
                    waiting[questions[name].predicate].append(alive[name])
                    continue
                if name in alive:
                    self.values[name] = self._outputs(alive[name])
                sorter.done(name)
            if not ready:
                predicate = min(waiting, key=lambda other: unanswered[other] - len(waiting[other]))
                merges = waiting.pop(predicate)
                self._branch(questions[merges[0].name], merges)
                unanswered[predicate] -= len(merges)
                sorter.done(*(merge.name for merge in merges))

    def _candidates(self, merge: Node) -> dict[int, Guard]:
        """For each operand that may be alive, the choices that it still depends on."""
        operands = enumerate(merge.operands)
        return {k: self.graph.guard(port) - self.assumed for k, port in operands if self._is_possible(port)}

    def _question(self, node: Node) -> Choice | None:
        """For a Merge that is not decided, a choice on the predicate that tells most of its operands apart."""
        guards = list(self._candidates(node).values()) if node.op == "Merge" else []
        if len(guards) < 2 or not all(guards):
            return None
        choices = [choice for guard in guards for choice in self._askable(guard)]
        ports = Counter(choice.predicate for choice in set(choices))
        return max(choices, key=lambda choice: ports[choice.predicate])

    def _branch(self, question: Choice, merges: Sequence[Node]) -> None:
        """Trace one branch on the question's predicate, whose results are the outputs of these Merges."""
        ports = [Port(merge.name, k) for merge in merges for k in sorted(self.graph.used[merge.name])]
        fetches = [*ports, *(Port(merge.name, CONTROL) for merge in merges)]

        def arm(port: int) -> list[Any]:
            return self._assuming(replace(question, port=port)).fetch(fetches)

        arms = [partial(arm, port) for port in range(port_count(question.switch))]
        with merges[0].located():
            results = dict(zip(fetches, control.branch(self._value(question.predicate), arms), strict=True))
        for merge in merges:
            self.values[merge.name] = {port.output: results[port] for port in ports if port.node == merge.name}

    def _outputs(self, node: Node) -> Mapping[int, Any]:
        """Trace a node whose operands have been traced, and return its outputs by position."""
        if node.op == "Merge":
            return self._merged(node)
        operands = [self._value(port) for port in node.operands]
        with node.located():
            if node.op in SWITCHES:
                return dict.fromkeys(self.graph.used[node.name], operands[0])
            if isinstance(node, Frame):
                return dict(enumerate(self._loop(node, dict(zip(node.enters, operands, strict=True)))))
            return apply(Site(node, sorted(self.graph.used[node.name]), self.functions), operands)

    def _merged(self, merge: Node) -> Mapping[int, Any]:
        """The outputs of a decided Merge: the operand that depends on the fewest further choices, and its position."""
        if not (candidates := self._candidates(merge)):
            raise merge.malformed(f"{merge.name!r} has no value where it is needed: all of its operands are dead")
        position = min(candidates, key=lambda k: len(candidates[k]))
        return {0: self.fetch([merge.operands[position]])[0], 1: np.array(position, np.int32)}

    def _loop(self, frame: Frame, entered: Mapping[str, Any]) -> list[Any]:
        """Trace a frame as a while loop, and return the values of its Exits. `entered` has the value of each Enter."""
        graph = self.graph.loops[frame.name]
        variables = frame.variables
        staying = Choice(frame.test, 1, frame)
        leaving = Choice(frame.test, 0, frame)
        for port in frame.exits:
            if leaving not in graph.guard(port):
                raise frame.nodes[port.node].malformed(
                    "an Exit must follow output 0 of a Switch on its loop's LoopCond"
                )

        def fetch(ports: Sequence[Port], choices: Sequence[Choice], carries: Sequence[Any]) -> list[Any]:
            given = {**entered, **{variable.merge: x for variable, x in zip(variables, carries, strict=True)}}
            if choices:  # so that the test is not traced again
                given[frame.test.node] = np.array(staying in choices, BOOL)
            return Region.of(graph, self.functions, given, frozenset(choices)).fetch(ports)

        final = control.loop(
            lambda carries: fetch([frame.test], [], carries)[0],
            partial(fetch, [variable.following for variable in variables], [staying]),
            [entered[variable.enter] for variable in variables],
            [origin(frame.nodes, variable.following) != Port(variable.merge) for variable in variables],
        )
        return fetch(frame.exits, [leaving], final)
