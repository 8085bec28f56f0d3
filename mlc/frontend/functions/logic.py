"""Comparisons, logical functions, and choosing element by element."""

import operator
from collections.abc import Sequence
from typing import Any

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL, F64, I64, U64, is_float, is_inexact, is_integer
from mlc.base.errors import ArgumentError, DomainError
from mlc.base.functions import SCALAR_FUNCTIONS, Combiner
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.branches import cond
from mlc.frontend.functions.filtering import nonzero
from mlc.frontend.functions.ufuncs import Rule, converted, on_operands
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import (
    ArrayLike,
    Operand,
    array,
    convert,
    dtype_of,
    is_weak,
    operand,
    optional_dtype,
    promote,
    result_type,
    truth,
)
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "allclose", "array_equal", "array_equiv", "clip", "equal", "greater", "greater_equal", "isclose", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal", "select", "where",
]  # fmt: skip


def _require_bool(name: str, dtype: Any) -> None:
    if optional_dtype(dtype) not in (None, BOOL):
        raise ArgumentError(f"the result of {name} is bool, not {optional_dtype(dtype)}")


def _comparison(function: str) -> Rule:
    name = SCALAR_FUNCTIONS[function].numpy

    def rule(operands: Sequence[Operand], dtype: Any) -> Tracer:
        _require_bool(name, dtype)
        if all(not is_inexact(dtype_of(x)) for x in operands):
            return _compare_integers(function, *operands)
        return ops.apply(function, *converted(name, operands, None))

    return on_operands(name, 2, rule)


def _compare_integers(function: str, a: Operand, b: Operand) -> Tracer:
    """Compare two integer operands exactly, even where no dtype holds both, as with int64 and uint64."""
    decide = getattr(operator, function)
    (a_low, a_high), (b_low, b_high) = ranges = _range(a), _range(b)
    shape = ops.common_shape([x.sizes if isinstance(x, Tracer) else () for x in (a, b)])
    if a_high < b_low or b_high < a_low:
        return ops.full(shape, decide(a_low, b_low), BOOL)
    for dtype in (result_type([a, b]), I64, U64):
        if is_float(dtype):
            continue
        least, greatest = dtypes.limits(dtype)
        holds_both = all(least <= end <= greatest for ends in ranges for end in ends)
        if holds_both:
            return ops.apply(function, convert(a, dtype), convert(b, dtype))
    if not isinstance(a, Tracer) and not isinstance(b, Tracer):
        return ops.scalar(decide(a, b), BOOL)
    signed, if_negative = (a, decide(-1, 0)) if a_low < 0 else (b, decide(0, -1))
    unsigned = ops.apply(function, ops.cast(array(a), U64), ops.cast(array(b), U64))
    return ops.where(array(signed) < 0, ops.scalar(if_negative, BOOL), unsigned)


def _range(x: Operand) -> tuple[int, int]:
    """The least and the greatest value that an integer operand can have."""
    if not isinstance(x, Tracer):
        return int(x), int(x)
    low, high = dtypes.limits(x.dtype)
    if not x.weak or x.expr is None:
        return low, high
    return max(low, x.expr.bounds[0]), min(high, x.expr.bounds[1])


def _logical(function: str) -> Rule:
    name = f"logical_{function}"

    def rule(operands: Sequence[Operand], dtype: Any) -> Tracer:
        _require_bool(name, dtype)
        return ops.apply(function, *map(truth, operands))

    return on_operands(name, SCALAR_FUNCTIONS[function].arity, rule)


equal, not_equal, less, less_equal, greater, greater_equal = map(_comparison, ("eq", "ne", "lt", "le", "gt", "ge"))
logical_and, logical_or, logical_xor, logical_not = map(_logical, ("and", "or", "xor", "not"))


@array_function
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """x where the condition holds, else y. All three broadcast. With the condition alone, it is nonzero."""
    if x is None and y is None:
        return nonzero(condition)
    return ops.where(truth(condition), *promote([x, y]))


@array_function
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tracer:
    conditions = [array(x) for x in arguments.sequence(condlist, "select's conditions")]
    *choices, result = promote([*arguments.sequence(choicelist, "select's choices"), default])
    if len(conditions) != len(choices):
        raise DomainError(f"select has {len(conditions)} conditions but {len(choices)} choices")
    for condition, choice in zip(reversed(conditions), reversed(choices), strict=True):
        if condition.dtype != BOOL:
            raise ArgumentError(f"select's conditions must be bool, not {condition.dtype}")
        result = ops.where(condition, choice, result)
    return result


@array_function
def clip(
    a: ArrayLike, a_min: ArrayLike = None, a_max: ArrayLike = None, *, min: ArrayLike = None, max: ArrayLike = None
) -> Tracer:
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ArgumentError("clip takes each bound once: as a_min and a_max, or as min and max")
    x = array(a)
    bounds = {"max": a_min if min is None else min, "min": a_max if max is None else max}
    given = {function: _saturated(operand(v), function, x) for function, v in bounds.items() if v is not None}
    x, *limits = promote([x, *given.values()])
    for function, limit in zip(given, limits, strict=True):
        x = ops.apply(function, x, limit)
    return x


def _saturated(bound: Operand, function: str, x: Tracer) -> Operand:
    """The bound of `clip`, where a Python int that no element of x can reach is replaced by the dtype's limit."""
    if not is_integer(x.dtype) or not is_weak(bound) or dtype_of(bound) != I64:
        return bound
    low, high = dtypes.limits(x.dtype)
    if not isinstance(bound, Tracer):
        return max(bound, low) if function == "max" else min(bound, high)
    limit = ops.scalar(low if function == "max" else min(high, dtypes.limits(I64)[1]), I64)
    return ops.apply(function, bound, limit).with_weak(True)


@array_function
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Tracer:
    x, y = operand(a), operand(b)
    if not is_inexact(dtype_of(y)):
        y = ops.cast(y, F64).with_weak(y.weak) if isinstance(y, Tracer) else float(y)
    distance = abs(ops.apply("sub", *promote([x, y])))
    close = (distance <= operand(atol) + operand(rtol) * abs(y)) & (abs(y) < float("inf")) | equal(x, y)
    return close | (not_equal(x, x) & not_equal(y, y)) if equal_nan else close


@array_function
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Tracer:
    return isclose(a, b, rtol, atol, equal_nan).all()


@array_function
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Tracer:
    a, b = array(a1), array(a2)
    if a.ndim != b.ndim:
        return ops.scalar(False, BOOL)
    overlap = tuple(map(algebra.minimum, a.sizes, b.sizes))
    x, y = (ops.window(whole, [0] * a.ndim, overlap, [1] * a.ndim) for whole in (a, b))
    result = ops.reduce((x == y) | ((x != x) & (y != y)) if equal_nan else x == y, range(a.ndim), Combiner.AND)
    for m, n in zip(a.sizes, b.sizes, strict=True):
        result = result if m == n else result & (ops.from_expr(m) == ops.from_expr(n))
    return result


@array_function
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    """Whether the arrays broadcast together, and are then equal."""
    a, b = array(a1), array(a2)
    broadcasts: Any = True
    for m, n in zip(reversed(a.shape), reversed(b.shape), strict=False):
        fits = (m == n) | (m == 1) | (n == 1)
        if fits is False:
            return ops.scalar(False, BOOL)
        broadcasts = broadcasts & fits
    if broadcasts is True:
        return (a == b).all()
    return cond(broadcasts, lambda: (a == b).all(), lambda: ops.scalar(False, BOOL))
