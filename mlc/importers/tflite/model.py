"""A flatbuffer as plain records, in which every index has been checked."""

import math
import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base.algebra import MAX_SIZE
from mlc.base.dtypes import BOOL, F32, I32, Array, DType, bfloat16
from mlc.base.errors import Error, FileError, ShapeError, UnsupportedError
from mlc.base.lazy import cached_property
from mlc.base.limits import MAX_RANK
from mlc.importers import budget
from mlc.importers.registry import parser
from mlc.importers.tflite import sparse

ABSENT = -1  # the index of an optional tensor that is left out

_IDENTIFIERS = (b"TFL3", b"CIR0")
_DTYPES = {
    **{name.upper(): np.dtype(name) for name in ("bool", "float16", "float32", "float64", "complex64", "complex128")},
    **{f"{kind}{bits}".upper(): np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "INT4": np.dtype("int8"),
}
SUBGRAPH_OPTIONS = (
    "condSubgraphIndex", "bodySubgraphIndex", "thenSubgraphIndex", "elseSubgraphIndex", "decompositionSubgraphIndex",
    "initSubgraphIndex",
)  # fmt: skip
_EXTENDED_CODE = 127  # in the old field of one byte: the code is in the new field
_MAX_REREADS = 8
_BLOCK_SHAPE = 10  # the place in a vtable of a field that only TFLite's schema has
_BLOCKWISE = {b"TFL3": 2, b"CIR0": 3}  # its number among the kinds of quantization, on which the two formats differ


class Quantization(NamedTuple):
    """An integer q stands for (q - zero) * scale. Both are scalars, or vectors that broadcast along one axis."""

    scale: Array
    zero: Array

    def equals(self, other: "Quantization") -> bool:
        return all(map(np.array_equal, self, other))


class Blocks(NamedTuple):
    """The scales of weights that have one for each run of `size` elements along their last axis, as [..., runs]."""

    scales: Array
    size: int


@dataclass(frozen=True, eq=False)
class Tensor:
    """What the file says of a tensor. The shape matters only for inputs and constants: the rest are inferred."""

    name: str  # distinct in its subgraph
    type: str
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    quantization: Quantization | None
    data: Array | None  # bytes
    sparsity: Any  # an object of the schema, if only some elements are stored
    is_state: bool
    obstacle: str  # why its elements cannot be read, if they cannot
    blocks: Blocks | None = None

    @property
    def dtype(self) -> DType:
        if self.type == "BFLOAT16" and not self.obstacle:
            return bfloat16()
        if self.type not in _DTYPES or self.obstacle:
            what = self.obstacle or f"of type {self.type}"
            raise UnsupportedError(f"tensor {self.name!r} is {what}, which is not supported")
        return _DTYPES[self.type]

    @cached_property
    def constant(self) -> Array | None:
        """The elements that the file stores, as a dense array, or None if the tensor is not a constant."""
        count = math.prod(self.shape)
        if self.sparsity is None:
            if self.data is None and count:
                return None
            elements = self._elements(count)
            budget.current().unpack(elements.nbytes, f"tensor {self.name!r}")  # any number can share one buffer
            return elements.reshape(self.shape)
        budget.current().unpack(count * self.dtype.itemsize, f"the sparse tensor {self.name!r}")
        try:
            stored = 0 if self.data is None else 2 * len(self.data)  # at most, with two to a byte
            positions = sparse.positions(self.sparsity, self.shape, stored)
            dense = np.zeros(count, self.dtype)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise FileError(f"the file is damaged: the sparse tensor {self.name!r} does not fit its shape") from None
        dense[positions] = self._elements(len(positions))
        return dense.reshape(self.shape)

    def _elements(self, count: int) -> Array:
        """The first `count` stored elements, as a vector."""
        dtype = self.dtype
        data = np.zeros(0, np.uint8) if self.data is None else self.data
        needed = (count + 1) // 2 if self.type == "INT4" else count * dtype.itemsize
        if len(stored := data[:needed]) < needed:
            raise FileError(f"the file is damaged: tensor {self.name!r} has {len(stored)} of its {needed} bytes")
        if self.type == "INT4":  # two to a byte, the low one first
            return (np.stack([stored << 4, stored], 1).view(dtype) >> 4).ravel()[:count]
        return stored.astype(dtype) if dtype == BOOL else stored.view(dtype).copy()


@dataclass(frozen=True, eq=False)
class Operator:
    name: str  # that of its first result
    type: str
    inputs: list[int]
    outputs: list[int]
    options: Any  # an object of the schema, the bytes of a custom operator, or None
    subgraphs: list[int]
    intermediates: list[int]  # tensors that hold no value, only the quantization of steps inside the operator


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: list[Tensor]
    inputs: list[int]
    outputs: list[int]
    operators: list[Operator]

    def cut(self, fed: Sequence[int], outputs: Sequence[int], effects: Container[Operator]) -> "Subgraph":
        """The part of the subgraph that computes these outputs and runs the operators in `effects`.

        Tensors that are fed come first among its inputs, and the other inputs then stay only if they are needed.
        """
        needed = set(outputs)
        kept = list[Operator]()
        for operator in reversed(self.operators):
            if operator in effects or any(index in needed and index not in fed for index in operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        inputs = [*fed, *(index for index in self.inputs if index in needed or not fed)]
        return replace(self, inputs=list(dict.fromkeys(inputs)), outputs=list(outputs), operators=kept[::-1])


def parse(data: bytes, file: str) -> list[Subgraph]:
    schema = parser("circle_schema.v0_10.circle", "tflite", file)
    if data[4:8] not in _IDENTIFIERS:
        raise FileError(f"{file} is not a TFLite or Circle model: it lacks the identifier TFL3 or CIR0")
    try:
        return _Parser(schema, data, file).subgraphs()
    except _DamageError as error:
        raise FileError(f"{file} is damaged: {error}") from None
    except Error:
        raise
    except (struct.error, ArithmeticError, IndexError, TypeError, ValueError):  # flatbuffers checks no offset itself
        raise FileError(f"{file} is truncated or damaged: it refers to bytes that it does not have") from None


class _DamageError(Exception):
    """The flatbuffer can be read, but makes no sense."""


class _Parser:
    """Reads the tables of a flatbuffer into records, with the classes that were generated from its schema."""

    def __init__(self, schema: Any, data: bytes, file: str) -> None:
        self.schema = schema
        self.data = data
        self.file = file
        self.unread = _MAX_REREADS * len(data)
        self.model = schema.Model.Model.GetRootAs(data)
        self.codes = self.tables(self.model, "OperatorCodes", "OperatorCode")
        self.types = _names(schema.TensorType.TensorType)
        self.builtins = _names(schema.BuiltinOperator.BuiltinOperator)

    def subgraphs(self) -> list[Subgraph]:
        if not (count := self.model.SubgraphsLength()):
            raise _DamageError("it has no subgraph")
        return [self.subgraph(self.model.Subgraphs(index)) for index in range(count)]

    def tables(self, owner: Any, field: str, kind: str) -> list[Any]:
        """The tables of a vector as objects."""
        unpack = getattr(getattr(self.schema, kind), f"{kind}T").InitFromObj
        table = getattr(owner, field)
        return [self.counted(unpack(table(index))) for index in range(getattr(owner, f"{field}Length")())]

    def counted(self, item: Any) -> Any:
        """Return an item, after charging its bytes to a budget of a few times the file's size.

        Offsets can point at one table or vector over and over, so that a small file would hold a vast model.
        """
        self.unread -= _byte_count(item)
        if self.unread < 0:
            raise _DamageError(f"it refers to its own bytes more than {_MAX_REREADS} times over")
        return item

    def subgraph(self, graph: Any) -> Subgraph:
        budget.require_size(self.file, graph.OperatorsLength())
        tensors: dict[str, Tensor] = {}
        stored_operators = self.tables(graph, "Operators", "Operator")
        intermediates = {index for operator in stored_operators for index in _items(operator.intermediates)}
        for index, stored in enumerate(self.tables(graph, "Tensors", "Tensor")):
            name = _text(stored.name) or f"tensor{index}"
            while name in tensors:
                name += f"_{index}"
            tensors[name] = self.tensor(stored, name, is_intermediate=index in intermediates)
        names = list(tensors)
        described = list(tensors.values())
        described = [
            self.with_blocks(graph.Tensors(index).Quantization(), x, described) for index, x in enumerate(described)
        ]
        ends = [*map(graph.Inputs, range(graph.InputsLength()))], [*map(graph.Outputs, range(graph.OutputsLength()))]
        inputs, outputs = (_indices(self.counted(ports), names, "tensor") for ports in ends)
        operators = [self.operator(stored, names) for stored in stored_operators]
        return Subgraph(described, inputs, outputs, operators)

    def operator(self, stored: Any, names: list[str]) -> Operator:
        code = _item(self.codes, stored.opcodeIndex, "operator code")
        old = code.deprecatedBuiltinCode  # Circle's own operators are negative
        number = code.builtinCode if old in (0, _EXTENDED_CODE) else old
        kind = self.builtins.get(number, f"builtin {number}")
        options = stored.builtinOptions or stored.builtinOptions2
        if kind == "CUSTOM":
            kind = _text(code.customCode) or kind
            options = bytes(_items(stored.customOptions))
        inputs, outputs = (_indices(ports, names, "tensor", ABSENT) for ports in (stored.inputs, stored.outputs))
        called = [getattr(options, option) for option in SUBGRAPH_OPTIONS if hasattr(options, option)]
        name = next((names[index] for index in outputs if index != ABSENT), kind)
        subgraphs = _indices(called, range(self.model.SubgraphsLength()), "subgraph")
        intermediates = _indices(stored.intermediates, names, "tensor")
        return Operator(name, kind, inputs, outputs, options, subgraphs, intermediates)

    def tensor(self, stored: Any, name: str, *, is_intermediate: bool) -> Tensor:
        shape = tuple(_items(stored.shape))
        kind = self.types.get(stored.type, f"number {stored.type}")
        if len(shape) > MAX_RANK:
            raise ShapeError(f"tensor {name!r} of {self.file} has {len(shape)} axes, and the limit is {MAX_RANK}")
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MAX_SIZE:
            raise _DamageError(f"tensor {name!r} has the shape {list(shape)}")
        signature = tuple(None if size < 0 else size for size in _items(stored.shapeSignature) or shape)
        scheme = stored.quantization.detailsType if stored.quantization else 0
        obstacles = {
            "compressed or stored in another file": stored.compressionType,
            "quantized by a custom scheme": scheme not in (0, _BLOCKWISE[self.data[4:8]]),
        }
        obstacle = next((what for what, applies in obstacles.items() if applies), "")
        may_be_quantized = "INT" in kind or is_intermediate  # an intermediate's type means nothing
        has_scale = may_be_quantized and not obstacle and not scheme
        quantization = _quantization(stored.quantization, shape, name) if has_scale else None
        data = self.bytes(stored.buffer)
        return Tensor(name, kind, shape, signature, quantization, data, stored.sparsity, stored.isVariable, obstacle)

    def with_blocks(self, stored: Any, tensor: Tensor, tensors: list[Tensor]) -> Tensor:
        """The tensor with the scales of its blocks, if it has blocks. The scales are another tensor's elements."""
        if stored is None or stored.DetailsType() != _BLOCKWISE[self.data[4:8]] or (table := stored.Details()) is None:
            return tensor
        details = self.schema.BlockwiseQuantization.BlockwiseQuantization()
        details.Init(table.Bytes, table.Pos)
        size = details.BlockSize()
        scales = _item(tensors, details.Scales(), "tensor").constant
        zeros = None if details.ZeroPoints() <= 0 else _item(tensors, details.ZeroPoints(), "tensor").constant
        if tensor.type not in ("INT4", "INT8") or tensor.data is None or (zeros is not None and zeros.any()):
            return replace(tensor, obstacle="quantized by blocks, but not as constant INT4 or INT8 around 0")
        if table.Offset(_BLOCK_SHAPE):
            return replace(tensor, obstacle="quantized by blocks of several axes")
        fits = tensor.shape and size > 0 and tensor.shape[-1] % size == 0
        if not fits or scales is None or scales.size * size != math.prod(tensor.shape):
            raise _DamageError(f"the blocks and the scales of tensor {tensor.name!r} do not fit it")
        return replace(tensor, blocks=Blocks(scales.reshape(*tensor.shape[:-1], -1), size))

    def bytes(self, index: int) -> Array | None:
        """The contents of the buffer at this index, or None if it is empty."""
        if not index:  # the first buffer is always empty
            return None
        _indices([index], range(self.model.BuffersLength()), "buffer")
        buffer = self.schema.Buffer.BufferT.InitFromObj(self.model.Buffers(index))
        if buffer.offset > 1:  # a large model has its weights after the flatbuffer
            return np.frombuffer(self.data, np.uint8, buffer.size, buffer.offset)
        return None if buffer.data is None or not len(buffer.data) else buffer.data


def _quantization(stored: Any, shape: tuple[int, ...], name: str) -> Quantization | None:
    """A tensor's scales and zero points, shaped to broadcast against it, or None if no scale is above zero."""
    if stored is None or not any(scales := _items(stored.scale)):
        return None
    zeros = _items(stored.zeroPoint) or [0]
    axis = stored.quantizedDimension if len(shape) > 1 else 0
    fits = len(scales) == 1 or (axis >= 0 and shape[axis : axis + 1] == (len(scales),))
    if not fits or len(zeros) not in (1, len(scales)) or not all(0 <= scale < math.inf for scale in scales):
        raise _DamageError(f"the scales and zero points of tensor {name!r} do not fit it")
    spread = () if len(scales) == 1 else (-1, *[1] * (len(shape) - axis - 1))
    return Quantization(np.array(scales, F32).reshape(spread), np.array(zeros, I32).reshape(spread))


def _byte_count(item: Any) -> int:
    """A lower bound on the bytes that an unpacked item takes in the file, if none of its parts is shared."""
    if isinstance(item, bytes | np.ndarray):
        return memoryview(cast(bytes, item)).nbytes
    if isinstance(item, list):
        return sum(4 + _byte_count(inner) for inner in cast(list[Any], item))
    return 8 + sum(map(_byte_count, cast(dict[str, Any], vars(item)).values())) if hasattr(item, "Pack") else 0


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int)}


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _items(vector: Any) -> list[Any]:
    """A vector of the schema as a list. It may be a list, a NumPy array, or None if it is absent."""
    if vector is None:
        return []
    return cast(list[Any], vector) if isinstance(vector, list) else vector.tolist()


def _indices(vector: Any, table: Sequence[Any], what: str, least: int = 0) -> list[int]:
    """A vector of indices as a list, after a check that each is at least `least` and within the table."""
    for index in (indices := _items(vector)):
        if not least <= index < len(table):
            raise _DamageError(f"it refers to {what} {index}, of {len(table)}")
    return indices


def _item(vector: Any, index: int, what: str) -> Any:
    return vector[_indices([index], _items(vector), what)[0]]
