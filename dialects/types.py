"""IR types and the dtypes they stand for. Types are interned, because building one is slow."""

from functools import cache, lru_cache
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, Signedness, TensorType, VectorType
from xdsl.ir import Attribute, BlockArgument, ErasedSSAValue, OpResult, SSAValue
from xdsl.parser import ForwardDeclaredValue
from xdsl.utils.exceptions import VerifyException

from mlc.base import dtypes
from mlc.base.dtypes import DType, is_bfloat16, is_float, is_unsigned

StaticShape = tuple[int | None, ...]
"""The sizes in a tensor type; None is `?`."""

index = IndexType()
_VALUES = frozenset([OpResult, BlockArgument, ErasedSSAValue, ForwardDeclaredValue])
_FLOATS: dict[int, Attribute] = {2: builtin.f16, 4: builtin.f32, 8: builtin.f64}


@cache
def scalar_type(dtype: DType) -> Attribute:
    """The type of a value in a register, where integers have no sign."""
    if is_bfloat16(dtype):
        return builtin.bf16
    if dtypes.is_complex(dtype):  # which no register holds: it is only the type of a tensor's elements
        return builtin.ComplexType(cast(Any, scalar_type(dtypes.part_dtype(dtype))))
    return _FLOATS[dtype.itemsize] if is_float(dtype) else IntegerType(dtypes.bits(dtype))


@cache
def element_type(dtype: DType) -> Attribute:
    """The type of a tensor's elements: i32 is signed, ui32 is unsigned, and i1 is bool."""
    return IntegerType(dtypes.bits(dtype), Signedness.UNSIGNED) if is_unsigned(dtype) else scalar_type(dtype)


@cache
def register_type(dtype: DType, lanes: int) -> Attribute:
    """A scalar type for one lane, else a vector type."""
    return scalar_type(dtype) if lanes == 1 else VectorType(scalar_type(dtype), [lanes])


@lru_cache(maxsize=4096)
def tensor_type(shape: StaticShape, dtype: DType) -> TensorType:
    return TensorType(element_type(dtype), [DYNAMIC_INDEX if size is None else size for size in shape])


_DTYPES = {element_type(dtype): dtype for dtype in dtypes.DTYPES}
_INTERNED = {id(element): dtype for element, dtype in _DTYPES.items()}  # hashing a type is slow too


# These questions are asked very often, so they compare classes: `isinstance` is slow on xDSL's abstract ones.


def _type_of(subject: SSAValue | Attribute) -> Any:
    return cast(SSAValue, subject).type if type(subject) in _VALUES else subject


def dtype_of(subject: SSAValue | Attribute) -> DType:
    """The dtype of a tensor, vector or scalar. Integers without a sign count as signed."""
    element = _type_of(subject)
    if type(element) in (TensorType, VectorType):
        element = element.element_type
    if (dtype := _INTERNED.get(id(element))) is None and (dtype := _DTYPES.get(element)) is None:
        if element == builtin.bf16:
            return dtypes.bfloat16()
        choices = "i1, i8 to i64, ui8 to ui64, bf16, f16, f32, f64, complex<f32> or complex<f64>"
        raise VerifyException(f"{element} is not an element type: use {choices}")
    return dtype


def is_tensor(value: SSAValue) -> bool:
    return type(value.type) is TensorType


def is_index(value: SSAValue) -> bool:
    return type(value.type) is IndexType


def static_shape(subject: SSAValue | Attribute) -> StaticShape:
    return tuple([None if size.data == DYNAMIC_INDEX else size.data for size in _type_of(subject).shape.data])


def rank(value: SSAValue) -> int:
    return len(cast(TensorType, value.type).shape.data)


def lanes_of(subject: SSAValue | Attribute) -> int:
    register = _type_of(subject)
    return register.shape.data[0].data if type(register) is VectorType else 1


def interleaved_type(tensor: Attribute) -> Attribute:
    """A tensor of complex numbers as it lies in NumPy's memory: as reals, with a last axis for the two parts."""
    dtype = dtype_of(tensor)
    return tensor_type((*static_shape(tensor), 2), dtypes.part_dtype(dtype)) if dtypes.is_complex(dtype) else tensor
