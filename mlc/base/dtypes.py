"""The element types that mlc compiles: NumPy's own, and the bfloat16 of `ml_dtypes`.

Other modules ask the predicates here what family a dtype belongs to, and never NumPy's kind letter.
"""

from functools import cache
from typing import Any, TypeAlias, cast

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
C64: DType = np.dtype("complex64")
C128: DType = np.dtype("complex128")

DTYPES = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128)
"""NumPy's own. The one other is `bfloat16()`."""
BFLOAT16 = "bfloat16"

_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in DTYPES}


@cache
def bfloat16() -> DType:
    """The bfloat16 dtype, imported on first use because `ml_dtypes` takes longer to import than the rest of mlc."""
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == BFLOAT16


def is_float(dtype: DType) -> bool:
    return (kind := dtype.kind) == "f" or (kind == "V" and is_bfloat16(dtype))


def is_half(dtype: DType) -> bool:
    """Whether it is a float of 16 bits. Those are computed in float32, and rounded."""
    return dtype.itemsize == 2 and is_float(dtype)


def is_signed(dtype: DType) -> bool:
    """Whether it is a signed integer."""
    return dtype.kind == "i"


def is_unsigned(dtype: DType) -> bool:
    """Whether it is an unsigned integer, which bool is not."""
    return dtype.kind == "u"


def is_integer(dtype: DType) -> bool:
    """Whether it is a signed or an unsigned integer, which bool is not."""
    return dtype.kind in "iu"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    """Whether it is a float or a complex number, and so can be NaN."""
    return is_float(dtype) or is_complex(dtype)


def is_text(dtype: DType) -> bool:
    """Whether it holds strings, or the objects that stand for strings of any length."""
    return dtype.kind in "OSU"


def family(dtype: DType) -> str:
    """The letter that tables use for the dtype's family: NumPy's kind, with bfloat16 among the floats."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def supported(dtype: DType) -> DType | None:
    """The dtype in native byte order, or None if mlc does not compile it."""
    return bfloat16() if is_bfloat16(dtype) else _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))


def is_supported(dtype: DType) -> bool:
    return supported(dtype) is not None


def is_same(first: DType, second: DType) -> bool:
    """Whether two dtypes are one supported dtype, in any byte order."""
    return (native := supported(first)) is not None and native is supported(second)


def as_dtype(value: Any) -> DType:
    """The supported dtype, in native byte order, that `value` names."""
    if isinstance(value, str) and value == BFLOAT16:
        return bfloat16()
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise ArgumentError(f"{value!r} is not a dtype") from None
    if (native := supported(dtype)) is None:
        names = ", ".join([*map(str, DTYPES), BFLOAT16])
        raise UnsupportedError(f"dtype {dtype} is not supported", hint=f"Use one of {names}.")
    return native


def sized(kind: str, itemsize: int) -> DType:
    """NumPy's own dtype of a family's letter and a size in bytes."""
    return _BY_KIND_AND_SIZE[kind, itemsize]


def unsigned(dtype: DType) -> DType:
    """The unsigned dtype as wide as a signed one; any other dtype itself."""
    return sized("u", dtype.itemsize) if is_signed(dtype) else dtype


def part_dtype(dtype: DType) -> DType:
    """The float that each part of a complex number is. Any other dtype is its own real part."""
    return sized("f", dtype.itemsize // 2) if is_complex(dtype) else dtype


def complex_dtype(dtype: DType) -> DType:
    """The narrowest complex dtype that NumPy would convert this one to."""
    return as_dtype(np.result_type(widened(dtype), C64))


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic is done in, and that sums and products accumulate in."""
    return F32 if is_half(dtype) else dtype


def bits(dtype: DType) -> int:
    """The width in a register: 1 for bool."""
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of bool or an integer dtype."""
    width = bits(dtype)
    return (-(1 << width - 1), (1 << width - 1) - 1) if is_signed(dtype) else (0, (1 << width) - 1)


def finfo(dtype: DType) -> Any:
    """NumPy's `finfo`, for any float or complex number."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return cast(Any, ml_dtypes).finfo(dtype)


def float64_bits(value: float) -> int:
    """The bits of a float64, as an int64. Those of positive floats are in the order of the floats."""
    return int(np.float64(value).view(np.int64))
