"""TensorFlow's protocol buffers as Python values. Their classes come from TensorBoard, not TensorFlow."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import Array, DType
from mlc.base.errors import DomainError, FileError, Place, ShapeError, UnsupportedError
from mlc.base.limits import MAX_RANK
from mlc.importers import budget
from mlc.importers.registry import parser, printable

Pattern: TypeAlias = tuple[int | None, ...] | None
"""A declared shape, with None for an unknown size or rank."""

_EXTRA = "tensorflow"
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_STRING = 7  # the code of that dtype
_REFERENCE = 100  # what a reference to a variable adds to the code of its elements' dtype

# For each code, the dtype and the field of a TensorProto that lists its elements.
_DTYPES: dict[int, tuple[DType | str, str]] = {
    1: (dtypes.F32, "float_val"),
    2: (dtypes.F64, "double_val"),
    3: (dtypes.I32, "int_val"),
    4: (dtypes.U8, "int_val"),
    5: (dtypes.I16, "int_val"),
    6: (dtypes.I8, "int_val"),
    8: (dtypes.C64, "scomplex_val"),
    9: (dtypes.I64, "int64_val"),
    10: (dtypes.BOOL, "bool_val"),
    14: (dtypes.BFLOAT16, "half_val"),
    17: (dtypes.U16, "int_val"),
    18: (dtypes.C128, "dcomplex_val"),
    19: (dtypes.F16, "half_val"),
    22: (dtypes.U32, "uint32_val"),
    23: (dtypes.U64, "uint64_val"),
}
_OTHER_DTYPES = {7: "string", 20: "resource", 21: "variant"}


@dataclass(frozen=True)
class Text:
    """A constant of strings. It cannot be computed with, but can be part of an assertion's message."""

    text: str


def graph_def(source: Any, file: str) -> Any:
    """The GraphDef in binary or text bytes. A GraphDef object is taken as it is."""
    graph = source
    if isinstance(source, bytes):
        graph = parser("tensorboard.compat.proto.graph_pb2", _EXTRA, file).GraphDef()
        parse = _parse_binary if _CONTROL_CHARACTER.search(source) else _parse_text
        parse(source, graph, file)
    if not graph.node:
        hint = "A SavedModel must first be frozen, with convert_variables_to_constants_v2."
        raise FileError(f"{file} has no nodes: it is not a TensorFlow GraphDef", hint=hint)
    return graph


def _parse_binary(data: bytes, graph: Any, file: str) -> None:
    try:
        graph.ParseFromString(data)
    except parser("google.protobuf.message", _EXTRA, file).DecodeError:
        hint = "If it is a SavedModel, freeze it first, with convert_variables_to_constants_v2."
        raise FileError(f"{file} is truncated, corrupt, or not a TensorFlow GraphDef", hint=hint) from None


def _parse_text(data: bytes, graph: Any, file: str) -> None:
    text_format = parser("google.protobuf.text_format", _EXTRA, file)
    try:
        text_format.Parse(data.decode("utf-8-sig"), graph)
    except text_format.ParseError as error:
        place = Place(file, error.GetLine() or 1, error.GetColumn() or 0)
        cause = printable(str(error).split(" : ", 1)[-1][:200])
        raise FileError(f"{file} is truncated, or not a TensorFlow GraphDef in text: {cause}", place) from None
    except (ValueError, RecursionError):
        raise FileError(f"{file} is truncated, corrupt, or not a TensorFlow GraphDef") from None


def dtype(code: int) -> DType:
    if (found := _DTYPES.get(code % _REFERENCE)) is None:
        raise UnsupportedError(f"TensorFlow's dtype {_OTHER_DTYPES.get(code % _REFERENCE, code)} is not supported")
    return dtypes.as_dtype(found[0])


def pattern(shape: Any) -> Pattern:
    return None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)


def tensor(proto: Any) -> Array | Text:
    """A TensorProto's elements. Its last value stands for all that are left out: a lone one is not copied."""
    if proto.dtype == _STRING:
        return Text(" ".join(item.decode(errors="replace") for item in proto.string_val))
    element = dtype(proto.dtype)
    shape = tuple(dim.size for dim in proto.tensor_shape.dim)
    if min(shape, default=0) < 0:
        raise DomainError(f"a constant cannot have the shape {shape}")
    if len(shape) > MAX_RANK:
        raise ShapeError(f"a constant has at most {MAX_RANK} axes, not {len(shape)}")
    count = math.prod(shape)
    if content := proto.tensor_content:
        if len(content) != count * element.itemsize:
            raise DomainError(f"a constant of {element} and shape {shape} cannot have {len(content)} bytes")
        budget.current().unpack(len(content), "the constant")  # again at each call of a function that holds it
        stored = np.frombuffer(content, np.uint8 if element == dtypes.BOOL else element.newbyteorder("<"))
        return stored.astype(element, copy=False).reshape(shape)
    listed = _listed(getattr(proto, _DTYPES[proto.dtype % _REFERENCE][1]), element)
    if len(listed) == 1:
        return np.broadcast_to(listed[0], shape)
    if len(listed) > count:
        raise DomainError(f"a constant of shape {shape} cannot have {len(listed)} values")
    budget.current().unpack(count * element.itemsize, f"a constant of shape {shape}")
    return np.pad(listed, (0, count - len(listed)), "edge").reshape(shape)


def _listed(numbers: Any, element: DType) -> Array:
    """The elements that a TensorProto lists, as a vector. An empty list gives one zero.

    Narrow integers and the bits of a 16-bit float are listed as int32, and a complex number as its two parts.
    """
    if not numbers:
        return np.zeros(1, element)
    if dtypes.is_complex(element):
        if len(numbers) % 2:
            raise DomainError(f"a constant of {element} cannot have {len(numbers)} parts")
        return np.array(numbers, dtypes.part_dtype(element)).view(element)
    listed = np.array(numbers, dtypes.I32 if element.itemsize < 4 else element)
    return listed.astype(np.uint16).view(element) if dtypes.is_half(element) else listed.astype(element)


class Attributes(Mapping[str, Any]):
    """A node's attributes. Each is decoded when it is read, so one that no rule needs cannot fail."""

    def __init__(self, protos: Any) -> None:
        self._protos = protos

    def __contains__(self, name: object) -> bool:
        return name in self._protos

    def __getitem__(self, name: str) -> Any:
        if name not in self:  # a lookup would insert it
            raise KeyError(name)
        attribute = self._protos[name]
        if (kind := attribute.WhichOneof("value")) == "list":
            return [_decoded(field.name, item) for field, items in attribute.list.ListFields() for item in items]
        if kind in (None, "placeholder"):
            raise DomainError(f"attribute {name!r} has no value")
        return _decoded(kind, getattr(attribute, kind))

    def __iter__(self) -> Iterator[str]:
        return iter(self._protos)

    def __len__(self) -> int:
        return len(self._protos)


def _decoded(kind: str, value: Any) -> Any:
    match kind:
        case "s":
            return value.decode(errors="replace")
        case "type":
            return dtype(value)
        case "shape":
            return pattern(value)
        case "tensor":
            return tensor(value)
        case "func":
            return value.name
        case _:
            return value
