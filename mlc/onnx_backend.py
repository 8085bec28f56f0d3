"""mlc behind ONNX's standard backend interface: `prepare(model).run(inputs)`.

A model is compiled once, when it is prepared. The exception is one whose ranks or axes are not settled by then: it is
compiled when it runs, once for each set of input shapes and of values of the inputs that decide a rank or an axis.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from mlc.base.dtypes import Array, family
from mlc.base.errors import ArgumentError, DomainError, Error, ShapeError
from mlc.base.limits import MAX_RANK
from mlc.base.spec import Spec
from mlc.executable import Executable, compile
from mlc.importers.registry import parser
from mlc.importers.values import NotConstantError

parser("onnx", "onnx", "ONNX models")

from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper  # noqa: E402
from onnx.backend import base  # noqa: E402

from mlc.importers.onnx import reader  # noqa: E402
from mlc.importers.onnx.node import dtype_of  # noqa: E402

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TARGETS = {"CPU": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}
_NAME = "<ModelProto>"
_MAX_SPECIALISATIONS = 64

_Shapes = tuple[tuple[int, ...], ...]
_Elements = tuple[tuple[str, tuple[int, ...]], ...]


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: ModelProto, target: str) -> None:
        self._reader = _reader(model)
        self._target = target
        self._results = base.namedtupledict("Outputs", self._reader.graph.outputs)
        self._deciding: tuple[str, ...] = ()
        self._specialised = functools.lru_cache(_MAX_SPECIALISATIONS)(self._specialise)
        self._general = self._compile_for_all_inputs()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The results, by position or by name, for a list of the inputs or a dict of them by name."""
        named = _by_name(self._reader.inputs, inputs)
        executable = self._general or self._executable_for(named)
        results = executable.run({port.name: named[port.name] for port in executable.inputs})
        return self._results(*(results[name] for name in self._reader.graph.outputs))

    def _compile_for_all_inputs(self) -> Executable | None:
        """One executable for every call, or None if an input has no declared rank or a needed value is not constant."""
        stated = map(self._reader.declared, self._reader.inputs)
        if any(declared.code and not declared.containers and declared.shape is None for declared in stated):
            return None
        try:
            return compile(self._reader.module(), target=self._target)
        except NotConstantError:
            return None

    def _executable_for(self, named: Mapping[str, Any]) -> Executable:
        """The executable for the shapes of these inputs, and for the values of those that decide a rank or an axis.

        Which inputs decide is learnt from the compilations that fail for want of a constant.
        """
        shapes = tuple(self._shape(name, named[name]) for name in self._reader.inputs)
        while True:
            deciding = self._deciding
            try:
                return self._specialised(shapes, tuple((name, self._elements(name, named[name])) for name in deciding))
            except NotConstantError as error:
                traced = [name for name in self._reader.inputs if name not in deciding]
                found = [traced[position] for position in sorted(error.inputs)]
                if not found or not all(self._may_decide(name, named[name]) for name in found):
                    raise
                self._deciding = (*deciding, *found)

    def _specialise(self, shapes: _Shapes, elements: _Elements) -> Executable:
        """Compile the model for inputs of these shapes, with the inputs in `elements` as constants."""
        specs = {name: Spec(shape, self._dtype(name)) for name, shape in zip(self._reader.inputs, shapes, strict=True)}
        constants = {
            name: np.array(flat, specs[name].dtype).reshape(np.array(specs[name].shape, int)) for name, flat in elements
        }
        return compile(self._reader.module(specs, constants), target=self._target)

    def _may_decide(self, name: str, value: Any) -> bool:
        """Whether an input may be compiled in to decide axes.

        Only a few integers or flags may, and never other data.
        """
        return family(self._dtype(name)) in "bi" and np.size(value) <= MAX_RANK

    def _dtype(self, name: str) -> np.dtype[Any]:
        declared = self._reader.declared(name)
        return self._reader.spec(name).dtype if declared.containers else dtype_of(declared.code, f"input {name!r}")

    def _shape(self, name: str, value: Any) -> tuple[int, ...]:
        """The shape of an input's value, after a check against the one that the model declares."""
        try:
            shape = tuple(np.shape(value))
            stated = self._reader.declared(name).shape
        except ValueError:
            raise ShapeError(f"the nested lists of input {name!r} must have equal lengths") from None
        sizes = zip(shape if stated is None else stated, shape, strict=False)
        has_other_rank = stated is not None and len(stated) != len(shape)
        if has_other_rank or any(isinstance(a, int) and a != b for a, b in sizes):
            raise ShapeError(f"input {name!r} must have shape {stated}, not {shape}")
        return shape

    def _elements(self, name: str, value: Any) -> tuple[int, ...]:
        """The elements of an input that is compiled in. An array must have its dtype, and a list only its kind."""
        array: Array = np.asarray(value)
        if array.dtype != self._dtype(name) and (
            hasattr(value, "dtype") or (array.size and family(array.dtype) != family(self._dtype(name)))
        ):
            raise ArgumentError(f"input {name!r} must be {self._dtype(name)}, not {array.dtype}")
        return tuple(array.reshape(-1).tolist())


class Backend(base.Backend):
    """The devices are "CPU" and "CUDA". Other options are ignored, as ONNX's test runner passes its own."""

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if device not in _TARGETS:
            raise DomainError(f"unknown device {device!r}", hint="Use 'CPU' or 'CUDA'.")
        return BackendRep(model, _TARGETS[device])

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is there and every operator is supported."""
        try:
            _reader(model)
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Run one node, at the opset `opset_version`, by default the newest."""
        names = [name for name in node.input if name]
        arrays = {name: np.asarray(value) for name, value in _by_name(names, inputs).items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        graph = helper.make_graph([node], "node", declared, [ValueInfoProto(name=name) for name in node.output if name])
        newest = defs.onnx_ml_opset_version() if node.domain == "ai.onnx.ml" else defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in _TARGETS and (_TARGETS[device] == "cpu" or _has_gpu())


def _reader(model: ModelProto) -> reader.Reader:
    return reader.Reader(reader.parse(model, _NAME), _NAME, None, None, None)


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        named = dict(cast(Mapping[str, Any], inputs))
        if named.keys() != set(names):
            raise ArgumentError(f"the model's inputs are {list(names)}, not {list(named)}")
        return named
    listed = list(cast(Sequence[Any], inputs)) if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) != len(names):
        raise ArgumentError(f"the model has the {len(names)} inputs {list(names)}, but is given {len(listed)}")
    return dict(zip(names, listed, strict=True))


@functools.cache
def _has_gpu() -> bool:
    try:
        Backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.ones(2, np.float32)], "CUDA")
    except Error:
        return False
    return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
