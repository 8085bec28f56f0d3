"""The element types that mlc compiles: NumPy's own."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlc.base.errors import ArgumentError, UnsupportedError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype("bool")
I8: DType = np.dtype("int8")
I16: DType = np.dtype("int16")
I32: DType = np.dtype("int32")
I64: DType = np.dtype("int64")
U8: DType = np.dtype("uint8")
U16: DType = np.dtype("uint16")
U32: DType = np.dtype("uint32")
U64: DType = np.dtype("uint64")
F16: DType = np.dtype("float16")
F32: DType = np.dtype("float32")
F64: DType = np.dtype("float64")

DTYPES = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64)
_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in DTYPES}


def as_dtype(value: Any) -> DType:
    """The supported dtype, in native byte order, that `value` names."""
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise ArgumentError(f"{value!r} is not a dtype") from None
    if (supported := _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))) is None:
        raise UnsupportedError(f"dtype {dtype} is not supported", hint=f"Use one of {', '.join(map(str, DTYPES))}.")
    return supported


def is_supported(dtype: DType) -> bool:
    return (dtype.kind, dtype.itemsize) in _BY_KIND_AND_SIZE


def sized(kind: str, itemsize: int) -> DType:
    """The dtype of a NumPy kind letter and a size in bytes."""
    return _BY_KIND_AND_SIZE[kind, itemsize]


def unsigned(dtype: DType) -> DType:
    """The unsigned dtype as wide as a signed one; any other dtype itself."""
    return sized("u", dtype.itemsize) if dtype.kind == "i" else dtype


def bits(dtype: DType) -> int:
    """The width in a register: 1 for bool."""
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of bool or an integer dtype."""
    width = bits(dtype)
    return (-(1 << width - 1), (1 << width - 1) - 1) if dtype.kind == "i" else (0, (1 << width) - 1)


def float64_bits(value: float) -> int:
    """The bits of a float64, as an int64. Those of positive floats are in the order of the floats."""
    return int(np.float64(value).view(np.int64))
