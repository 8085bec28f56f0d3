"""From a file to a module: its inputs, its outputs, and the part of the graph between them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import ModelProto, shape_inference
from onnx.checker import ValidationError

from mlc.base.dtypes import Array
from mlc.base.errors import ArgumentError, DomainError, Error, FileError, Place, UnsupportedError
from mlc.base.lazy import cached_property
from mlc.base.spec import Size, Spec
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.frontend.tracing.trace import current
from mlc.importers import budget
from mlc.importers.onnx import strings, tensors
from mlc.importers.onnx.graph import Graph
from mlc.importers.onnx.guesses import Guesses, Misfits, best_fit
from mlc.importers.onnx.interpreter import Frame, Model
from mlc.importers.onnx.node import Declared, as_tensor, dtype_of
from mlc.importers.operators.randomness import Stream
from mlc.importers.ports import Inputs, Outputs, unknown_name
from mlc.modules.module import Module


def parse(source: Any, name: str) -> ModelProto:
    if not isinstance(source, bytes | ModelProto):
        raise ArgumentError(f"expected an onnx.ModelProto, not a {type(source).__name__}")
    try:
        proto = ModelProto.FromString(source) if isinstance(source, bytes) else source
    except (DecodeError, UnicodeDecodeError):
        raise FileError(f"{name} is not an ONNX model, or is truncated or damaged") from None
    if not proto.HasField("graph") or not proto.opset_import:
        lacking = "opset" if proto.HasField("graph") else "graph"
        raise FileError(f"{name} is not an ONNX model, or is truncated: it has no {lacking}")
    return proto


class Reader:
    """A model that is cut at `inputs` and `outputs`, and whose operators are all supported."""

    def __init__(self, proto: ModelProto, file: str, inputs: Inputs, outputs: Outputs, folder: Path | None) -> None:
        self._proto = proto
        self._file = file
        self._model = Model(proto, file, None if folder is None else folder / Path(file).name)
        self._specs = dict(inputs or {})
        with budget.reading(proto, file):
            self.graph = graph = Graph(proto.graph, file, self._specs, outputs)
        defined = {*graph.inputs, *graph.initializers, *(name for node in proto.graph.node for name in node.output)}
        for what, names, listed in (("input", inputs, graph.inputs), ("output", outputs, self._declared_outputs)):
            if (name := next((name for name in names or () if not name or name not in defined), None)) is not None:
                raise unknown_name(file, what, name, listed)
        if not graph.outputs:
            raise DomainError(f"{file} has no outputs", hint="Name some of its values as outputs.")
        with budget.reading(proto, file):
            self._model.require_operators(graph)
        others = [name for name in graph.inputs if name not in self._specs and (inputs is None or name in graph.used)]
        self.inputs = [*self._specs, *others]

    def module(self, specs: Mapping[str, Spec] | None = None, constants: Mapping[str, Array] | None = None) -> Module:
        """The module. Some of its inputs may be given narrower types, and some replaced by constants."""
        return best_fit(self.graph, lambda guesses: self._traced(specs or {}, constants or {}, guesses), self._misfits)

    def _traced(self, specs: Mapping[str, Spec], constants: Mapping[str, Array], guesses: Guesses) -> Module:
        values = dict[str, Any](constants)
        with budget.reading(self._proto, self._file), location(Place(self._file, 0)), placing(), building() as builder:
            current().learns_from_checks = True  # exporters write many steps that differ only for an empty input
            for name in self.inputs:
                if name not in constants:
                    spec = specs.get(name) or self.spec(name)
                    values[name] = builder.input(name, spec.shape, spec.dtype)
            stream = Stream(builder)
            results = Frame(self._model, guesses, stream, self._model.opsets).run(self.graph, values)
            named = zip(self.graph.outputs, results, strict=True)
            return builder.finish_with_state({str(name): _result(x, name) for name, x in named}, stream.following())

    def _misfits(self, module: Module) -> Misfits:
        """The outputs whose shapes are not what the file states, each with its `_distance`."""
        stated = {port.name: self._stated.get(port.name, Declared()).shape for port in module.outputs}
        distances = {port.name: _distance(port.shape, stated[port.name]) for port in module.outputs}
        return {name: distance for name, distance in distances.items() if distance}

    def spec(self, name: str) -> Spec:
        """The type of an input: as the user gave it, else as the file states it, else as it can be inferred."""
        if (given := self._specs.get(name)) is not None:
            return given
        if containers := (stated := self.declared(name)).containers:
            raise UnsupportedError(f"input {name!r} is of the kind {containers[0]}, where only a tensor is supported")
        if not stated.code or stated.shape is None:
            lacking = "rank" if stated.code else "type"
            raise DomainError(f"the {lacking} of input {name!r} is not known", hint="Give it a Spec in inputs=.")
        return Spec(stated.shape, dtype_of(stated.code, f"input {name!r}"))

    def declared(self, name: str) -> Declared:
        """The type of a value as the file states it. For an inner value with no stated shape, it is inferred."""
        stated = self._stated.get(name, Declared())
        return stated if stated.shape is not None or name in self.graph.inputs else self._inferred.get(name, stated)

    @property
    def _declared_outputs(self) -> list[str]:
        return [value.name for value in self._proto.graph.output]

    @cached_property
    def _stated(self) -> dict[str, Declared]:
        return _types(self._proto)

    @cached_property
    def _inferred(self) -> dict[str, Declared]:
        try:
            return _types(shape_inference.infer_shapes(self._proto))
        except (shape_inference.InferenceError, ValidationError, Error, ValueError):
            return {}


def _distance(shape: Sequence[Size], stated: Sequence[Size] | None) -> int:
    """0 if a shape has the stated rank and static sizes, 1 if it may have them at run time, and 2 if it cannot."""
    if stated is None:
        return 0
    if len(shape) != len(stated):
        return 2
    others = [size for size, wanted in zip(shape, stated, strict=True) if isinstance(wanted, int) and size != wanted]
    return max((2 if isinstance(size, int) else 1 for size in others), default=0)


def _result(value: Any, name: str) -> Any:
    return strings.labelled(value) if strings.is_text(value) else as_tensor(value, f"output {name!r}")


def _types(model: ModelProto) -> dict[str, Declared]:
    graph = model.graph
    types = {tensor.name: Declared((), tensor.data_type, tuple(tensor.dims)) for tensor in graph.initializer}
    return types | {
        value.name: tensors.declared(value.type) for value in (*graph.value_info, *graph.output, *graph.input)
    }
