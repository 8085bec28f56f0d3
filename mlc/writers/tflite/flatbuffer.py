"""The bytes of a model. Circle's schema extends TFLite's, so its classes write both."""

import hashlib
import importlib
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import Array
from mlc.base.errors import UnsupportedError
from mlc.base.version import __version__
from mlc.writers.tflite.model import Operator, Subgraph, Tensor

_HEADERS = {"tflite": (b"TFL3", 3), "circle": (b"CIR0", 0)}  # the identifier, and the version of the schema
_ALIGNMENT = 16  # of a buffer's data
_EXTENDED_CODE = 127  # in the old field of one byte: the code is in the new field
_VERSIONS = {"BROADCAST_TO": 2}  # of the operators that have no version 1
_OPTIONS = {
    "CONV_2D": "Conv2D",
    "CONV_3D": "Conv3D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "BATCH_MATMUL": "BatchMatMul",
    **dict.fromkeys("SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL".split(), "Reducer"),
}
"""The tables of options that are not named after their operators."""


def encode(main: Subgraph, format: str) -> bytes:
    try:
        flatbuffers = importlib.import_module("flatbuffers")
        schema = importlib.import_module("circle_schema.v0_10.circle")
    except ImportError as error:
        hint = 'Install it with pip install ".[tflite]" in a clone of mlc.'
        raise UnsupportedError(f"writing a .{format} file needs the Python module {error.name}", hint=hint) from None
    identifier, version = _HEADERS[format]
    builder = flatbuffers.Builder()
    try:
        builder.Finish(_Encoder(schema, main).model(version).Pack(builder), identifier)
    except flatbuffers.builder.BuilderSizeError:
        raise UnsupportedError(f"the model is too large for a .{format} file: the limit is 2 GiB") from None
    return bytes(builder.Output())


class _AlignedBuffer:
    """Packs like the schema's own class, which does not align the data."""

    def __init__(self, schema: Any, data: Array | None = None) -> None:
        self._functions = schema.Buffer
        self._data = data

    def Pack(self, builder: Any) -> Any:
        vector = None
        if self._data is not None:
            builder.Prep(_ALIGNMENT, self._data.size)
            vector = builder.CreateNumpyVector(self._data)
        self._functions.Start(builder)
        if vector is not None:
            self._functions.AddData(builder, vector)
        return self._functions.End(builder)


class _Encoder:
    def __init__(self, schema: Any, main: Subgraph) -> None:
        self._schema = schema
        self._graphs = {graph: index for index, graph in enumerate(main.with_callees())}
        self._main = main
        self._buffers = [_AlignedBuffer(schema)]  # the first is always empty
        self._buffer_indices: dict[bytes, int] = {}
        self._codes: dict[str, int] = {}

    def _table(self, kind: str, **fields: Any) -> Any:
        table = getattr(getattr(self._schema, kind), f"{kind}T")()
        for name, value in fields.items():
            assert hasattr(table, name), f"{kind} has no field {name}"
            setattr(table, name, value)
        return table

    def model(self, version: int) -> Any:
        subgraphs = [self._subgraph(graph, index) for graph, index in self._graphs.items()]
        ports = {
            side: [self._table("TensorMap", name=subgraphs[0].tensors[k].name, tensorIndex=k) for k in indices]
            for side, indices in (("inputs", subgraphs[0].inputs), ("outputs", subgraphs[0].outputs))
        }
        return self._table(
            "Model",
            version=version,
            description=f"mlc {__version__}",
            subgraphs=subgraphs,
            operatorCodes=[self._code(name) for name in self._codes],
            buffers=self._buffers,
            signatureDefs=[self._table("SignatureDef", signatureKey="serving_default", **ports)],
        )

    def _code(self, name: str) -> Any:
        number = getattr(self._schema.BuiltinOperator.BuiltinOperator, name)
        old_number = min(number, _EXTENDED_CODE)
        version = _VERSIONS.get(name, 1)
        return self._table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=old_number, version=version)

    def _subgraph(self, graph: Subgraph, position: int) -> Any:
        used = (tensor for operator in graph.operators for tensor in (*operator.inputs, *operator.outputs))
        indices = {tensor: index for index, tensor in enumerate(dict.fromkeys([*graph.inputs, *graph.outputs, *used]))}
        taken = {tensor.name for tensor in indices}

        def name_of(tensor: Tensor) -> str:
            name = tensor.name or f"{(tensor.producer.type if tensor.producer else 'tensor').lower()}_{indices[tensor]}"
            while not tensor.name and name in taken:
                name += "_"
            return name

        return self._table(
            "SubGraph",
            name=f"subgraph_{position}" if position else "main",
            tensors=[self._tensor(tensor, name_of(tensor)) for tensor in indices],
            inputs=[indices[tensor] for tensor in graph.inputs],
            outputs=[indices[tensor] for tensor in graph.outputs],
            operators=[self._operator(operator, indices) for operator in graph.operators],
        )

    def _tensor(self, tensor: Tensor, name: str) -> Any:
        """A dynamic size is -1 in the signature. In the shape, it is what it would be if each variable were 1."""
        signature = [-1 if size.value is None else size.value for size in tensor.shape]
        examples = [max(size.substitute(lambda _: algebra.ONE).value or 0, 1) for size in tensor.shape]
        return self._table(
            "Tensor",
            name=name,
            type=getattr(self._schema.TensorType.TensorType, tensor.dtype.name.upper()),
            shape=[example if size < 0 else size for size, example in zip(signature, examples, strict=True)],
            shapeSignature=signature if -1 in signature else None,
            hasRank=True,
            buffer=0 if tensor.data is None else self._buffer(tensor.data),
        )

    def _buffer(self, array: Array) -> int:
        data = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
        digest = hashlib.sha256(data.data).digest()
        if digest not in self._buffer_indices:
            self._buffer_indices[digest] = len(self._buffers)
            self._buffers.append(_AlignedBuffer(self._schema, data))
        return self._buffer_indices[digest]

    def _operator(self, operator: Operator, indices: dict[Tensor, int]) -> Any:
        encoded = self._table(
            "Operator",
            opcodeIndex=self._codes.setdefault(operator.type, len(self._codes)),
            inputs=[indices[tensor] for tensor in operator.inputs],
            outputs=[indices[tensor] for tensor in operator.outputs],
        )
        if operator.options:
            kind = _OPTIONS.get(operator.type, operator.type.title().replace("_", "")) + "Options"
            fields = {name: self._option(value) for name, value in operator.options.items()}
            encoded.builtinOptionsType = getattr(self._schema.BuiltinOptions.BuiltinOptions, kind)
            encoded.builtinOptions = self._table(kind, **fields)
        return encoded

    def _option(self, value: Any) -> Any:
        if isinstance(value, np.dtype):
            return getattr(self._schema.TensorType.TensorType, value.name.upper())
        return self._graphs[value] if isinstance(value, Subgraph) else value
