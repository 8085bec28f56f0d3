"""The structure of a graph: which nodes its outputs need, and in what order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto

from mlc.base.errors import DomainError
from mlc.importers import budget
from mlc.importers.onnx.node import OPERATORS, Rule
from mlc.importers.onnx.reductions import log_of_sum_of_exp

DEFAULT_DOMAINS = ("", "ai.onnx")


def operator_name(domain: str, name: str) -> str:
    return str(name) if domain in DEFAULT_DOMAINS else f"{domain}.{name}"


class Step:
    """A node, with its rule, its subgraphs, and the names of the values that it or those subgraphs need."""

    def __init__(self, proto: NodeProto, file: str) -> None:
        self.proto = proto
        self.domain = "" if proto.domain in DEFAULT_DOMAINS else proto.domain
        self.operator = operator_name(proto.domain, proto.op_type)
        self.rule = OPERATORS.get(self.operator)
        self.name = proto.name or next(filter(None, proto.output), "")
        self.graphs = {a.name: Graph(a.g, file) for a in proto.attribute if a.type == AttributeProto.GRAPH}
        captured = [name for graph in self.graphs.values() for name in graph.captured]
        self.needs: list[str] = [*filter(None, proto.input), *captured]


class Graph:
    """A graph, or with `inputs` and `outputs` the part of it between those values."""

    def __init__(
        self, proto: GraphProto, file: str, inputs: Collection[str] = (), outputs: Sequence[str] | None = None
    ) -> None:
        budget.require_size(file, len(proto.node))
        self.proto = proto
        self._file = file
        self.outputs = [value.name for value in proto.output] if outputs is None else list(outputs)
        self.initializers: Mapping[str, TensorProto | SparseTensorProto] = {
            **{tensor.name: tensor for tensor in proto.initializer},
            **{tensor.values.name: tensor for tensor in proto.sparse_initializer},
        }
        self.inputs = [value.name for value in proto.input if value.name not in self.initializers]
        producers = self._producers()
        uncut = {name: step for name, step in producers.items() if name not in inputs}
        self.steps = self._ordered({name: self._fused(step, uncut) for name, step in uncut.items()})
        self.used = dict.fromkeys([*(name for step in self.steps for name in step.needs), *self.outputs])
        local = {*producers, *self.inputs, *self.initializers}
        self.captured: list[str] = [name for name in self.used if name not in local]  # from the graphs around it

    def walk(self) -> Iterator[Step]:
        """The steps, and those of their subgraphs."""
        for step in self.steps:
            yield step
            for graph in step.graphs.values():
                yield from graph.walk()

    def _producers(self) -> dict[str, Step]:
        producers: dict[str, Step] = {}
        given = {*self.inputs, *self.initializers}
        for step in (Step(node, self._file) for node in self.proto.node):
            for name in filter(None, step.proto.output):
                if name in producers or name in given:
                    raise DomainError(f"{self._file} defines {name!r} twice, the second time at node {step.name!r}")
                producers[name] = step
        return producers

    def _fused(self, step: Step, producers: Mapping[str, Step]) -> Step:
        """One step for Log(ReduceSum(Exp(x))) if this step ends such a chain, and else the step itself.

        The fused step keeps the sum from rounding its small terms away.
        """
        if step.operator != "Log":
            return step
        chain = [step]
        for operator in ("ReduceSum", "Exp"):
            source = producers.get(next(iter(chain[-1].proto.input), ""))
            if source is None or source.operator != operator or len(source.proto.output) != 1:
                return step
            chain.append(source)
        log, total, exp = (link.proto for link in chain)
        if any(len(node.input) != 1 or len(node.output) != 1 for node in (log, exp)):
            return step
        inputs = [*exp.input, *total.input[1:]]
        name = step.proto.name
        fused = Step(
            NodeProto(
                op_type=total.op_type, name=name, input=inputs, output=step.proto.output, attribute=total.attribute
            ),
            self._file,
        )
        fused.rule = Rule(log_of_sum_of_exp, values=[1])
        return fused

    def _ordered(self, producers: Mapping[str, Step]) -> list[Step]:
        """The steps that are needed, each after those that it needs, and otherwise in the order of the file."""
        needed: set[Step] = set()
        pending = list(self.outputs)
        while pending:
            if (step := producers.get(pending.pop())) is not None and step not in needed:
                needed.add(step)
                pending += step.needs
        done: dict[Step, None] = {}
        for first in producers.values():
            path = {first: iter(first.needs)} if first in needed and first not in done else {}
            while path:  # the depth-first search keeps its own stack, because a chain of nodes can be very long
                step = next(reversed(path))
                source = next((s for name in path[step] if (s := producers.get(name)) and s not in done), None)
                if source is None:
                    done[path.popitem()[0]] = None
                elif source in path:
                    raise self._cycle(list(path), source)
                else:
                    path[source] = iter(source.needs)
        return list(done)

    def _cycle(self, path: list[Step], start: Step) -> DomainError:
        names = [repr(step.name) for step in (*path[path.index(start) :], start)]
        shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
        return DomainError(f"{self._file} has a cycle: node {' needs '.join(shown)}")
