"""From Python values to tracers, and NumPy 2's rules for the dtype of a result.

A Python scalar is weak: it takes the dtype of the arrays it meets, if that is of its own kind or a higher one.
"""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import INT_MAX, INT_MIN
from mlc.base.dtypes import (
    BOOL,
    C128,
    F64,
    I64,
    U64,
    Array,
    DType,
    as_dtype,
    is_complex,
    is_float,
    is_half,
    is_inexact,
    is_integer,
    is_text,
    is_unsigned,
    widened,
)
from mlc.base.errors import ArgumentError, DomainError, RangeError, ShapeError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.tracing import ops, trees
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, format_shape

ArrayLike: TypeAlias = Any
"""A traced or NumPy array, a Python scalar, or nested lists of those."""

Operand: TypeAlias = Tracer | bool | int | float
"""A Python scalar stays as it is until the dtype that it must take is known. A complex one passes for a float here."""

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: I64, float: F64, complex: C128}


_PLAIN_HINTS = {
    "MaskedArray": "Pass its data and its mask separately.",
    "pandas": "Pass its to_numpy().",
    "xarray": "Pass its to_numpy().",
}


def require_plain(value: Any) -> None:
    """Refuse an array whose operators and methods have a meaning of their own, which its elements do not carry."""
    kind = cast(type[Any], type(value))
    is_array = any(hasattr(kind, name) for name in ("__array_ufunc__", "__array_function__", "__dlpack__"))
    is_plain = kind in (np.ndarray, np.memmap) or np.generic in kind.__mro__ or kind.__module__.startswith("mlc.")
    if is_array and not is_plain and getattr(kind, "__array_ufunc__", True) is not None:
        what = "masked arrays are" if kind.__name__ == "MaskedArray" else f"a {kind.__name__} is"
        hint = _PLAIN_HINTS.get(kind.__name__) or _PLAIN_HINTS.get(kind.__module__.partition(".")[0])
        message = f"{what} not supported, because its operations differ from those of a plain array"
        raise UnsupportedError(message, hint=hint or "Pass np.asarray of it.")


def concrete(value: Any) -> Array:
    """A value with no tracer in it, as a NumPy array of a supported dtype."""
    require_plain(value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ShapeError("the nested lists of an array must have equal lengths") from None
    if is_text(array.dtype):
        if type(value) is int:
            raise RangeError(f"Python integer {value} does not fit in 64 bits")
        raise ArgumentError(f"expected an array or a number, not {reprlib.repr(value)}")
    as_dtype(array.dtype)
    return array


def operand(value: ArrayLike) -> Operand:
    if isinstance(value, Tracer):
        return current().admit(value)
    return value if type(value) in PYTHON_DTYPES else array(value)


def array(value: ArrayLike, dtype: DType | None = None) -> Tracer:
    """NumPy's asarray. The result is never weak."""
    if isinstance(value, Tracer):
        return convert(current().admit(value), value.dtype if dtype is None else dtype)
    if dtype is not None and type(value) in PYTHON_DTYPES:
        return convert(value, dtype)
    if isinstance(value, list | tuple):
        items = cast(Sequence[Any], value)
        leaves = trees.flatten(items)[0]
        if any(isinstance(leaf, Tracer) for leaf in leaves):
            return _stack_rows([array(item, dtype) for item in items])
        if dtype is not None and all(type(leaf) in PYTHON_DTYPES for leaf in leaves):
            shape = concrete(trees.flatten(items)[1].build([0] * len(leaves))).shape
            return current().constant(np.array([_fitted(leaf, dtype) for leaf in leaves], dtype).reshape(shape))
    result = current().constant(concrete(value))
    return result if dtype is None else ops.cast(result, dtype)


def described(value: ArrayLike) -> Tracer | Array:
    """Something with the value's shape and dtype, found without making a constant of a NumPy array."""
    return concrete(value) if isinstance(value, np.ndarray) else array(value)


def _stack_rows(rows: Sequence[Tracer]) -> Tracer:
    """The rows in their common dtype, stacked along a new first axis."""
    if len({row.ndim for row in rows}) > 1:
        raise ShapeError(f"the rows of an array differ in shape: {' '.join(format_shape(row.sizes) for row in rows)}")
    return ops.concat([ops.expand(row, [0]) for row in promote(rows)], 0)


def weak_scalar(value: bool | int | float) -> Tracer:
    """A Python scalar as a tracer that still acts as one."""
    x = convert(value, dtype_of(value))
    known = algebra.expr(int(value)) if isinstance(value, int) else None
    return Tracer(x.scope, x.value, (), x.dtype, weak=True, expr=known)


def is_weak(x: Operand) -> bool:
    return not isinstance(x, Tracer) or x.weak


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, Tracer) else PYTHON_DTYPES[type(x)]


def promotion_key(x: Operand) -> DType | type:
    """What NumPy's promotion looks at: a dtype, or for a weak number its Python type."""
    dtype = dtype_of(x)
    if not is_weak(x) or dtype == BOOL:
        return dtype
    return complex if is_complex(dtype) else float if is_float(dtype) else int


def result_type(operands: Iterable[Operand]) -> DType:
    return promote_keys(map(promotion_key, operands))


def promote_keys(keys: Iterable[DType | type]) -> DType:
    # A set would merge int with int64, which compare equal.
    distinct = {(isinstance(key, type), key): key for key in keys}.values()
    return as_dtype(np.result_type(*(key() if isinstance(key, type) else key for key in distinct)))


def promote(values: Iterable[ArrayLike]) -> list[Tracer]:
    """The values in their common dtype."""
    operands = [operand(value) for value in values]
    dtype = result_type(operands)
    return [convert(x, dtype) for x in operands]


def convert(x: Operand, dtype: DType) -> Tracer:
    """The operand cast to a dtype. A Python int must fit it, and a Python complex number cannot become real."""
    if not isinstance(x, Tracer):
        return ops.scalar(_fitted(x, dtype), dtype)
    if x.weak and is_complex(x.dtype):
        _require_complex(dtype)
    if x.weak and x.dtype == I64 and is_integer(dtype) and dtype != I64:
        require_fits(current().expr(x), dtype)
    return ops.cast(x, dtype)


def require_fits(value: algebra.Expr, dtype: DType) -> None:
    low, high = dtypes.limits(dtype)
    message = f"Python integer {{0}} is out of bounds for {dtype}"
    current().check(ctl.Requirement(value, max(low, INT_MIN), min(high, INT_MAX), "range", message))


def _require_complex(dtype: DType) -> None:
    """Refuse a dtype in which a Python complex number would lose its imaginary part. NumPy's own would be cast."""
    if not is_complex(dtype) and dtype != BOOL:
        raise ArgumentError(f"a Python complex number cannot be converted to {dtype}", hint="Take its .real.")


def _fitted(number: bool | int | float | complex, dtype: DType) -> bool | int | float | complex:
    """A Python number as the Python type that matches the dtype. It raises if the number does not fit."""
    if isinstance(number, complex):
        _require_complex(dtype)
        return number if is_complex(dtype) else bool(number)
    try:
        if not is_integer(dtype):
            return float(number) if is_inexact(dtype) else bool(number)
        low, high = dtypes.limits(dtype)
        if low <= int(number) <= high:
            return int(number)
    except ValueError:
        raise DomainError(f"cannot convert NaN to {dtype}") from None
    except OverflowError:
        pass
    raise RangeError(
        f"Python {'float' if isinstance(number, float) else 'integer'} {number} is out of bounds for {dtype}"
    )


def truth(value: ArrayLike) -> Tracer:
    return array(value, BOOL)


def inexact(x: Tracer) -> Tracer:
    """Floats and complex numbers as they are, and anything else as float64."""
    return x if is_inexact(x.dtype) else ops.cast(x, F64)


def at_least_float32(x: Tracer) -> Tracer:
    """Widen floats of 16 bits, so that a computation of several steps rounds to them only once."""
    return ops.cast(x, widened(x.dtype)) if is_half(x.dtype) else x


def widest(dtype: DType) -> DType:
    """The dtype in which NumPy sums and multiplies."""
    return dtype if is_inexact(dtype) else U64 if is_unsigned(dtype) else I64


def optional_dtype(value: Any) -> DType | None:
    return None if value is None else as_dtype(value)
