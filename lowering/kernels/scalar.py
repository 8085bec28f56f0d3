"""NumPy's scalar functions and casts, in machine operations that never trap."""

import math as constants
import operator
from collections.abc import Callable
from typing import Concatenate

from xdsl.dialects import llvm, math
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation

from mlc.base import dtypes
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import BOOL, F16, F32, F64, I32, DType, is_float, is_half, is_signed
from mlc.base.functions import NEGATIVE_POWER, Combiner
from mlc.dialects import types
from mlc.dialects.control import CheckOp, Requirement
from mlc.lowering.dsl import KernelBuilder, Val, combining

Rule = Callable[Concatenate[KernelBuilder, ...], Val]


def apply(k: KernelBuilder, name: str, *operands: Val) -> Val:
    """One of SCALAR_FUNCTIONS. As in NumPy, floats of 16 bits are computed in float32 and rounded."""
    if not is_half(dtype := operands[0].dtype):
        return RULES[name](k, *operands)
    result = RULES[name](k, *(operand.astype(F32) for operand in operands))
    return result if result.dtype == BOOL else result.astype(dtype)


def cast(x: Val, dtype: DType) -> Val:
    """NumPy's `astype`, except that a float saturates where it leaves an integer's range."""
    if x.dtype == dtype:
        return x
    if is_half(x.dtype):
        return cast(x.astype(F32), dtype)
    if dtype == BOOL:
        return x.ne(0)
    if is_half(dtype):
        return _for_rounding_again(x, dtype).astype(dtype)
    return _saturate(x, dtype) if is_float(x.dtype) and not is_float(dtype) else x.astype(dtype)


def element(k: KernelBuilder, value: SSAValue, dtype: DType) -> Val:
    """An operand of `ten.from_elements`."""
    return cast(k.wrap(value), dtype) if types.is_index(value) else k.wrap(value, dtype)


def _for_rounding_again(x: Val, dtype: DType) -> Val:
    """The float32 that rounds to the same float of 16 bits as `x` itself would."""
    if x.dtype == F64:
        return _rounded_to_odd(x)
    if dtype == F16 or x.dtype.itemsize < 4 or x.dtype == F32:  # an integer that float32 rounds is past any float16
        return x.astype(F32)
    if x.dtype.itemsize == 8:  # the low bits of a large integer matter only for whether any is set
        sticky = x & ~0x7FF | (x & 0x7FF).ne(0).astype(x.dtype) << 11
        x = (abs(x.astype(F64)) < 2.0**53).select(x, sticky)
    return _rounded_to_odd(x.astype(F64))


def _rounded_to_odd(x: Val) -> Val:
    """float64 to float32: towards zero, and with the last bit set if that lost anything."""
    nearest = x.astype(F32)
    back = nearest.astype(F64)
    truncated = nearest.view(I32) - (abs(back) > abs(x)).astype(I32)
    return (truncated | back.ne(x).astype(I32)).view(F32)


def _saturate(x: Val, dtype: DType) -> Val:
    low, high = dtypes.limits(dtype)
    if dtype.itemsize > 4 or dtype == dtypes.U32:
        return x.intrinsic("fptosi.sat" if is_signed(dtype) else "fptoui.sat", dtype=dtype)
    # Spelled out, because LLVM would take the intrinsic one lane at a time.
    if dtype.itemsize < 4:  # its limits are exact as floats. `max` turns a NaN into the lower one
        return (x.is_nan().select(0, x) if low else x).max(low).min(high).astype(I32).astype(dtype)
    too_high = x >= high + 1
    inside = (too_high | x.is_nan()).select(0, x).max(low).astype(I32)
    return too_high.select(high, inside).astype(dtype)


def _integer_divmod(a: Val, b: Val, *, floor: bool) -> tuple[Val, Val]:
    """Quotient and remainder; both are 0 when b is."""
    if b.number is not None and b.number > 0:
        return (a.floor_divide(b), a.floor_remainder(b)) if floor else (a / b, a - a / b * b)
    # Dividing by 1 in place of 0 and -1 avoids both traps.
    negates = b.eq(-1) if is_signed(a.dtype) else None
    safe = (b.eq(0) if negates is None else b.eq(0) | negates).select(1, b)
    if a.dtype.itemsize < 4 or a.dtype == I32:  # floats hold these exactly, and divide in vectors
        exact = F32 if a.dtype.itemsize < 4 else F64
        quotient = (a.astype(exact) / safe.astype(exact)).astype(I32).astype(a.dtype)
    else:
        quotient = a / safe
    remainder = a - quotient * safe
    if negates is not None:
        quotient = negates.select(-a, quotient)
        if floor:
            overshot = remainder.ne(0) & ((remainder ^ b) < 0)
            quotient = quotient - overshot.astype(a.dtype)
            remainder = overshot.select(remainder + b, remainder)
    return b.eq(0).select(0, quotient), remainder


def _float_divmod(a: Val, b: Val) -> tuple[Val, Val]:
    """Python's rule: the remainder is exact and has b's sign, and the quotient is the integer that goes with it."""
    truncated = a.apply(llvm.FRemOp, b)
    overshot = truncated.ne(0) & ((truncated < 0) ^ (b < 0))
    remainder = truncated.eq(0).select(a.like(0).copysign(b), overshot.select(truncated + b, truncated))
    near = (a - truncated) / b
    near = overshot.select(near - 1, near)
    whole = (near - near.floor() > 0.5).select(near.floor() + 1, near.floor())
    quotient = near.eq(0).select(a.like(0).copysign(a / b), whole)
    return b.eq(0).select(a / b, quotient), remainder


def _divmod(a: Val, b: Val) -> tuple[Val, Val]:
    return _float_divmod(a, b) if is_float(a.dtype) else _integer_divmod(a, b, floor=True)


def _fmod(a: Val, b: Val) -> Val:
    return a.apply(llvm.FRemOp, b) if is_float(a.dtype) else _integer_divmod(a, b, floor=False)[1]


def _power(k: KernelBuilder, base: Val, exponent: Val) -> Val:
    if is_float(base.dtype):
        return base.apply(math.PowFOp, exponent)
    if is_signed(base.dtype):
        required = Requirement(exponent.as_index(), 0, INT_MAX, "domain", NEGATIVE_POWER)
        if not required.is_proved:  # not hoisted, because with no elements nothing is raised to that power
            k.insert(CheckOp(required))
    result = k.var(base.like(1))
    square = k.var(base)
    rest = k.var(exponent)
    with k.range(0, dtypes.bits(base.dtype) if exponent.number is None else max(int(exponent.number).bit_length(), 1)):
        result.value = (rest.value & 1).ne(0).select(result.value * square.value, result.value)
        square.value *= square.value
        rest.value >>= 1
    return result.value


def _shift(x: Val, count: Val, *, left: bool) -> Val:
    last = dtypes.bits(x.dtype) - 1
    wide_count = count.astype(dtypes.unsigned(x.dtype))
    if not left and is_signed(x.dtype):
        return x >> wide_count.min(last).astype(x.dtype)
    return (wide_count > last).select(0, x << (count & last) if left else x >> (count & last))


def _sign(x: Val) -> Val:
    otherwise = x.is_nan().select(x, 0) if is_float(x.dtype) else x.like(0)
    return (x > 0).select(1, (x < 0).select(-1, otherwise))


def _hypot(a: Val, b: Val) -> Val:
    infinite = abs(a).eq(constants.inf) | abs(b).eq(constants.inf)
    if a.dtype == F32:
        x, y = a.astype(F64), b.astype(F64)
        return infinite.select(constants.inf, (x * x + y * y).sqrt().astype(F32))
    largest = abs(a).max(abs(b))
    scale = (largest > 2.0**500).select(2.0**-600, (largest < 2.0**-400).select(2.0**700, a.like(1)))
    x, y = a * scale, b * scale
    return infinite.select(constants.inf, (x * x + y * y).sqrt() / scale)


def _plain(function: Callable[..., Val]) -> Rule:
    def rule(k: KernelBuilder, *operands: Val) -> Val:
        return function(*operands)

    return rule


def _math(kind: type[IRDLOperation]) -> Rule:
    def rule(k: KernelBuilder, x: Val, *others: Val) -> Val:
        return x.apply(kind, *others)

    return rule


_BINARY: dict[str, Callable[[Val, Val], Val]] = {
    "add": lambda a, b: combining.merge(Combiner.ADD, a, b),
    "mul": lambda a, b: combining.merge(Combiner.MUL, a, b),
    "floordiv": lambda a, b: _divmod(a, b)[0],
    "mod": lambda a, b: _divmod(a, b)[1],
    "shl": lambda a, b: _shift(a, b, left=True),
    "shr": lambda a, b: _shift(a, b, left=False),
    "fmod": _fmod,
    "hypot": _hypot,
    "min": combining.minimum,
    "max": combining.maximum,
    "div": Val.__truediv__,
    "and": Val.__and__,
    "or": Val.__or__,
    "eq": Val.eq,
    "ne": Val.ne,
    **{name: getattr(operator, name) for name in ("sub", "xor", "lt", "le", "gt", "ge")},
}
_UNARY: dict[str, Callable[[Val], Val]] = {"neg": operator.neg, "abs": abs, "not": operator.invert, "sign": _sign}
_SAME_IN_MATH = (
    *("sqrt", "cbrt", "floor", "ceil", "trunc", "copysign", "erf", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_MATH_OPS = {kind.name: kind for kind in math.Math.operations if issubclass(kind, IRDLOperation)}

RULES: dict[str, Rule] = {
    **{name: _plain(function) for name, function in (*_BINARY.items(), *_UNARY.items())},
    **{name: _math(_MATH_OPS[f"math.{name}"]) for name in _SAME_IN_MATH},
    "rint": _math(math.RoundEvenOp),
    "pow": _power,
}
