"""Small models, written straight into a flatbuffer. Only inputs and constants have a shape in the file."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle


@dataclass(eq=False)
class Tensor:
    dtype: str = "float32"
    array: np.ndarray | None = None
    role: str = "result"  # or "input", "constant", "state"
    scale: object = None
    zero: int = 0
    axis: int = 0
    fields: dict = field(default_factory=dict)  # of the schema, to overwrite


def fed(array, scale=None, zero=0, **fields):
    return Tensor(np.asarray(array).dtype.name, np.asarray(array), "input", scale, zero, fields=fields)


def constant(array, scale=None, zero=0, axis=0, **fields):
    """Python's numbers become int32 and float32."""
    if not isinstance(array, np.ndarray | np.generic):
        array = np.array(array, "float32" if np.asarray(array).dtype.kind == "f" and np.size(array) else "int32")
    return Tensor(array.dtype.name, np.asarray(array), "constant", scale, zero, axis, fields)


def state(*shape, dtype="float32", scale=None, zero=0):
    return Tensor(dtype, np.zeros(shape, dtype), "state", scale, zero)


def result(dtype="float32", scale=None, zero=0):
    return Tensor(dtype, scale=scale, zero=zero)


@dataclass
class Operator:
    name: str
    inputs: list  # tensors, None, or constants
    outputs: list
    options: object = None  # ("Conv2D", {...}), or the bytes of a custom operator
    intermediates: list = field(default_factory=list)


@dataclass
class Graph:
    operators: list
    inputs: list
    outputs: list


def make(kind, /, **fields):
    record = getattr(getattr(circle, kind), kind + "T")()
    for name, value in fields.items():
        assert hasattr(record, name), name
        setattr(record, name, value)
    return record


def pack(*graphs, identifier=b"TFL3"):
    """The tensors of a subgraph are named t0, t1, ...: its inputs first, then its outputs."""
    model = make("Model", version=3, operatorCodes=[], buffers=[make("Buffer")])
    model.subgraphs = [_subgraph(model, graph) for graph in graphs]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def _subgraph(model, graph):
    positions = {}

    def indices(items):
        tensors = [x if x is None or isinstance(x, Tensor) else constant(x) for x in items]
        return [-1 if x is None else positions.setdefault(x, len(positions)) for x in tensors]

    packed = make("SubGraph", inputs=indices(graph.inputs), outputs=indices(graph.outputs), operators=[])
    for op in graph.operators:
        entry = make("Operator", opcodeIndex=len(model.operatorCodes))
        entry.inputs, entry.outputs = indices(op.inputs), indices(op.outputs)
        entry.intermediates = indices(op.intermediates) or None
        code = getattr(circle.BuiltinOperator.BuiltinOperator, op.name, circle.BuiltinOperator.BuiltinOperator.CUSTOM)
        version = 2 if op.name == "BROADCAST_TO" else 1  # the first that LiteRT has
        model.operatorCodes.append(
            make(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                customCode=op.name,
                version=version,
            )
        )
        if isinstance(op.options, bytes):
            entry.customOptions = list(op.options)
        elif op.options:
            kind, second = op.options[0] + "Options", circle.BuiltinOptions2.BuiltinOptions2
            union = "builtinOptions2" if hasattr(second, kind) else "builtinOptions"
            setattr(
                entry,
                union + "Type",
                getattr(second, kind, None) or getattr(circle.BuiltinOptions.BuiltinOptions, kind),
            )
            setattr(entry, union, make(kind, **op.options[1]))
        packed.operators.append(entry)
    packed.tensors = [_tensor(model, x, f"t{position}") for x, position in positions.items()]
    return packed


def _tensor(model, x, name):
    fields = {
        "name": name,
        "type": getattr(circle.TensorType.TensorType, x.dtype.upper()),
        "isVariable": x.role == "state",
    }
    if x.array is not None:
        fields["shape"] = list(x.array.shape)
    if x.role == "constant":
        fields["buffer"] = len(model.buffers)
        model.buffers.append(make("Buffer", data=np.frombuffer(x.array.tobytes(), "uint8")))
    if x.scale is not None:
        scales = np.ravel(x.scale).tolist()
        fields["quantization"] = make(
            "QuantizationParameters", scale=scales, zeroPoint=[x.zero] * len(scales), quantizedDimension=x.axis
        )
    return make("Tensor", **fields | x.fields)
