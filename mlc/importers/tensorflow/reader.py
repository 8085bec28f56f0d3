"""From a GraphDef to a module."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlc.base.errors import Error, Place, UnsupportedError
from mlc.base.spec import Spec
from mlc.frontend.builder import Builder, building
from mlc.frontend.tracing.places import location
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.lists import Ragged, Stack
from mlc.importers.ports import Inputs, Outputs
from mlc.importers.tensorflow import protos, signature
from mlc.importers.tensorflow.library import Library, structured
from mlc.importers.tensorflow.nodes import Port, needed
from mlc.importers.tensorflow.operators import OPERATORS
from mlc.importers.tensorflow.regions import Region
from mlc.importers.values import tensor
from mlc.modules.module import Module


def decode(source: Any, name: str) -> Any:
    with budget.reading(source, name):
        return protos.graph_def(source, name)


def read(source: Any, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    """The module that computes a GraphDef's outputs from its inputs.

    Any value can be an input or an output. The placeholders that the outputs need are inputs even if not named.
    """
    with budget.reading(source, name):
        library = Library(protos.graph_def(source, name), name)
        fed = signature.named_inputs(library.nodes, inputs or {}, name)
        fetched = signature.named_outputs(library.nodes, outputs, name)
        with location(Place(name, 0)), building() as builder:
            return builder.finish(**_trace(builder, library, fed, inputs or {}, fetched))


def _trace(
    builder: Builder,
    library: Library,
    fed: Mapping[str, Port],
    specs: Mapping[str, Spec | None],
    fetched: Mapping[str, Port],
) -> dict[str, Tracer]:
    """Declare the inputs, trace the graph from the fed ports to the fetched ones, and return the results by name."""
    nodes, moved = signature.cut(library.nodes, fed.values())
    fetches = [moved.get(port, port) for port in fetched.values()]
    nodes = needed(nodes, fetches)
    library.require_inlinable(nodes)
    unnamed = [name for name, node in nodes.items() if node.op in signature.PLACEHOLDERS and name in library.nodes]
    given: dict[str, Tracer] = {}
    try:
        for name, port in {**fed, **{name: Port(name) for name in unnamed}}.items():
            spec = _spec(library, name, port, fed, specs)
            with library.nodes[port.node].located():
                given[moved.get(port, port).node] = builder.input(name, spec.shape, spec.dtype)
        values = Region.of(structured(nodes, fetches), library, given).fetch(fetches)
    except UnsupportedError:
        # Unsupported operators are listed only once tracing has failed, because a branch that a constant rules out,
        # such as the one for training, may hold any operator.
        OPERATORS.require(library.file, ((node.op, node.name) for node in library.with_callees(nodes)))
        raise
    results: dict[str, Tracer] = {}
    for (name, port), value in zip(fetched.items(), values, strict=True):
        with library.nodes[port.node].located():
            if isinstance(value, Stack | Ragged | protos.Text):
                raise UnsupportedError(f"output {name!r} is a list or a string, and a result must be an array")
            results[name] = tensor(value)
    return results


def _spec(library: Library, name: str, port: Port, fed: Mapping[str, Port], specs: Mapping[str, Spec | None]) -> Spec:
    """The type of an input. One that replaces a computed value has the type that the computation would give."""
    node = library.nodes[port.node]
    given = specs.get(name)
    if given is None and not node.op.startswith("Placeholder"):
        typed = {other: fed[other] for other, spec in specs.items() if spec is not None}
        with suppress(Error), building() as scratch:
            value = _trace(scratch, library, typed, specs, {name: port})[name]
            return Spec([size.value for size in value.sizes], value.dtype)
    return signature.declared_spec(node, port.output, given)
