"""Constant arrays as attributes, and their text.

A small constant is written out as `dense<[1, 2]>`. A large one is `dense_resource<hash>`: the attribute only points
at the array, and the text carries the bytes in a section after the module, or elides them.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin, TensorType
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from mlc.base import dtypes
from mlc.base.algebra import MAX_ELEMENTS
from mlc.base.constants import Constant
from mlc.base.dtypes import Array, DType, is_float
from mlc.base.limits import MAX_RANK
from mlc.dialects import types

MAX_INLINE = 64  # elements


@runtime_checkable
class HasResources(Protocol):
    """A parser that knows the bytes behind each `dense_resource`."""

    resources: Mapping[str, bytes]
    decoded: dict[tuple[str, DType], Constant]  # flat, so that any number of ops share one copy


def is_resource(constant: Constant) -> bool:
    return constant.stored is None or constant.stored.size > MAX_INLINE


def print_constant(printer: Printer, constant: Constant) -> None:
    if is_resource(constant):
        printer.print_string("dense_resource<")
        printer.print_resource_handle("builtin", constant.digest)
        printer.print_string("> : ")
    else:
        stored = cast(Array, constant.stored)
        printer.print_string(f"dense<{_format(stored) if stored.size else ''}> : ")
    printer.print_attribute(types.tensor_type(constant.shape, constant.dtype))


def _format(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(_format(np.asarray(row)) for row in array)}]"
    if dtypes.is_complex(array.dtype):
        return f"({_format(np.real(array))}, {_format(np.imag(array))})"
    number: Any = array[()]
    if not is_float(array.dtype):
        return str(number).lower()
    if not np.isfinite(number):  # MLIR spells these by their bits
        return f"0x{int(array.view(f'u{array.itemsize}')):0{2 * array.itemsize}X}"
    if dtypes.is_bfloat16(array.dtype):
        return _format(array.astype(dtypes.F32))
    text = np.format_float_scientific(number, trim="0") if number and not 1e-4 <= abs(float(number)) < 1e7 else None
    text = text or np.format_float_positional(number, trim="0")
    # The shortest text can round differently when it is read as a double first.
    return text if array.dtype.type(float(text)) == number else f"{float(number):.17e}"


class _Bits(int):
    """A hexadecimal literal."""


def parse_constant(parser: AttrParser) -> Constant:
    start = parser.pos
    is_inline = parser.parse_keyword_in(("dense", "dense_resource")) == "dense"
    parser.parse_punctuation("<")
    literal: Any = None
    if not is_inline or not parser.parse_optional_punctuation(">"):
        literal = _parse_literal(parser) if is_inline else parser.parse_identifier()
        parser.parse_punctuation(">")
    parser.parse_punctuation(":")
    tensor = parser.parse_type()
    if not isa(tensor, TensorType) or not tensor.has_static_shape():
        parser.raise_error(f"a constant needs a tensor type with static sizes, not {tensor}", start)
    shape = tensor.get_shape()
    dtype = types.dtype_of(tensor)
    if len(shape) > MAX_RANK:
        parser.raise_error(f"a tensor has at most {MAX_RANK} axes, not {len(shape)}", start)
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_ELEMENTS:
        parser.raise_error(f"{tensor} is too large", start)
    try:
        if is_inline:
            return Constant.of(_decode_literal(literal, shape, dtype))
        if not isinstance(parser, HasResources):
            _declare_resource(parser, literal)
        elif literal in parser.resources:
            return _decode_resource(parser, literal, shape, dtype)
        return Constant(shape, dtype, literal, None)
    except ValueError as error:
        parser.raise_error(f"{error} in a constant of type {tensor}", start)


def _declare_resource(parser: AttrParser, name: str) -> None:
    """xDSL's own parser keeps the bytes of a resource that has been declared, and its printer writes them back."""
    resources = Builtin.get_interface(OpAsmDialectInterface)
    if resources is not None and resources.lookup(name) is None:
        resources.declare_resource(name)
    parser.dialect_resources.add(("builtin", name))


def _parse_literal(parser: AttrParser) -> Any:
    rows = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_literal(parser))
    if rows is not None:
        return rows
    parts = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_literal(parser))
    if parts is not None:
        return tuple(parts)
    if parser.lexer.input.content.startswith(("nan", "inf", "-inf"), parser.pos):
        parser.raise_error("write an infinity or a NaN as its bits, such as 0x7F800000 or 0x7FC00000 for f32")
    is_hex = parser.lexer.input.content.startswith("0x", parser.pos)
    number = parser.parse_number(allow_boolean=True)
    return _Bits(number) if is_hex else number


def _decode_literal(literal: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    def element(number: Any, dtype: DType = dtype) -> Any:
        if isinstance(number, list):
            raise ValueError("too many levels of brackets")
        if dtypes.is_complex(dtype):
            if not isinstance(number, tuple) or len(parts := cast(tuple[Any, ...], number)) != 2:
                raise ValueError("expected a pair (real, imaginary)")
            return np.array([element(part, dtypes.part_dtype(dtype)) for part in parts]).view(dtype)[0]
        if isinstance(number, tuple):
            raise ValueError("a pair stands for a complex number")
        if is_float(dtype) and not isinstance(number, _Bits):
            with np.errstate(over="ignore"):
                if abs(number) > np.finfo(np.float64).max.item() or np.isinf(value := dtype.type(number)):
                    raise ValueError(f"{number} is out of range")
            return value
        stored = dtypes.sized("u", dtype.itemsize) if is_float(dtype) else dtype
        low, high = dtypes.limits(stored)
        if isinstance(number, float) or not low <= number <= high:
            raise ValueError(f"{number} is not an integer from {low} to {high}")
        return stored.type(number).view(dtype)

    def flatten(rows: Any, sizes: tuple[int, ...]) -> list[Any]:
        if not sizes:
            return [element(rows)]
        if not isinstance(rows, list) or len(cast(list[Any], rows)) != sizes[0]:
            raise ValueError(f"expected a list of {sizes[0]} items")
        return [item for row in cast(list[Any], rows) for item in flatten(row, sizes[1:])]

    if literal is None:
        if math.prod(shape):
            raise ValueError("no elements")
        return np.empty(shape, dtype)
    if not isinstance(literal, list):
        return np.broadcast_to(np.asarray(element(literal), dtype), shape)
    return np.array(flatten(literal, shape), dtype).reshape(shape)


def _decode_resource(parser: HasResources, name: str, shape: tuple[int, ...], dtype: DType) -> Constant:
    if len(data := parser.resources[name]) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"resource {name} has {len(data)} bytes, not {math.prod(shape) * dtype.itemsize},")
    if (flat := parser.decoded.get((name, dtype))) is None:
        flat = parser.decoded[name, dtype] = Constant.of(np.frombuffer(data, dtype.newbyteorder("<")))
    if name.startswith("sha_") and name != flat.digest:
        raise ValueError(f"resource {name} is damaged: its bytes do not match its hash,")
    stored = cast(Array, flat.stored)
    return Constant(shape, dtype, flat.digest, stored if flat.is_splat else stored.reshape(shape))


@irdl_attr_definition
class ConstantAttr(Data[Constant]):
    name = "ten.data"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Constant:
        with parser.in_angle_brackets():
            return parse_constant(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_constant(printer, self.data)
