"""TensorFlow Lite and Circle, which is the same flatbuffer with a few more operators."""

from pathlib import Path

from mlc.base.errors import DomainError, Place
from mlc.base.spec import Spec
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.importers import budget
from mlc.importers.ports import Inputs, Outputs, unknown_name
from mlc.importers.tflite import arithmetic as arithmetic  # which register their operators
from mlc.importers.tflite import arrays as arrays
from mlc.importers.tflite import control as control
from mlc.importers.tflite import detection as detection
from mlc.importers.tflite import layers as layers
from mlc.importers.tflite import networks as networks
from mlc.importers.tflite import recurrent as recurrent
from mlc.importers.tflite import resizing as resizing
from mlc.importers.tflite import variables
from mlc.importers.tflite.interpreter import Interpreter
from mlc.importers.tflite.model import Subgraph, parse
from mlc.importers.tflite.node import OPERATORS
from mlc.importers.values import tensor
from mlc.modules.module import Module

__all__ = ["OPERATORS", "read"]


def read(source: bytes, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    """The first subgraph of a model, or the part of it between the tensors that are named."""
    with budget.reading(source, name):
        return _module(parse(source, name), name, dict(inputs or {}), outputs)


def _module(subgraphs: list[Subgraph], name: str, specs: dict[str, Spec | None], outputs: Outputs) -> Module:
    """Trace the first subgraph from the fed tensors to the outputs, with the variables that change as state."""
    whole = subgraphs[0]
    fed = _find(whole, list(specs), "input", name)
    wanted = whole.outputs if outputs is None else _find(whole, outputs, "output", name)
    if not wanted:
        raise DomainError(f"{name} has no outputs", hint="Name some of its tensors as outputs.")
    graph, changing = variables.cut(whole, fed, wanted, variables.effects(subgraphs, name))
    patterns: dict[variables.Variable, variables.Pattern] = {}
    ports = [graph.tensors[index] for index in graph.inputs]
    names = [graph.tensors[index].name for index in graph.outputs]
    while True:  # until no variable turns out to have another dynamic size
        with location(Place(name, 0)), placing(), building() as builder:
            held = variables.Variables(builder, [*(port.name for port in ports), *names], changing, patterns)
            interpreter = Interpreter(subgraphs, name, held)
            interpreter.require_operators(graph)
            types = [specs.get(port.name) or Spec(port.signature, port.dtype) for port in ports]
            arguments = [builder.input(x.name, spec.shape, spec.dtype) for x, spec in zip(ports, types, strict=True)]
            held.declare_state_tensors(subgraphs)
            results = dict(zip(names, map(tensor, interpreter.run(graph, arguments)), strict=True))
            if (following := held.final()) is not None:
                return builder.finish_with_state(results, following)


def _find(graph: Subgraph, names: list[str], what: str, file: str) -> list[int]:
    """The indices of the tensors with these names. `what` is "input" or "output", for the error."""
    indices = {described.name: index for index, described in enumerate(graph.tensors)}
    for name in names:
        if name not in indices:
            declared = graph.inputs if what == "input" else graph.outputs
            raise unknown_name(file, what, name, [graph.tensors[index].name for index in declared])
    return [indices[name] for name in names]
