"""Scalar functions that C and LLVM define, and NumPy does not."""

from mlc.base import dtypes
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer


def as_unsigned(x: Tracer) -> Tracer:
    """The same bits, without a sign."""
    return ops.bitcast(x, dtypes.unsigned(x.dtype))


def as_signed(x: Tracer) -> Tracer:
    """The same bits, as a signed integer."""
    return ops.bitcast(x, dtypes.sized("i", x.itemsize))


def truncated_quotient(a: Tracer, b: Tracer) -> Tracer:
    """Integer division that rounds towards zero."""
    quotient = a // b
    if not dtypes.is_signed(quotient.dtype):
        return quotient
    was_rounded_down = (quotient < 0) & (quotient * b != a)
    return quotient + ops.cast(was_rounded_down, quotient.dtype)


def integer_power(base: Tracer, exponent: Tracer) -> Tracer:
    """An integer power. A negative exponent rounds towards zero, which leaves 0 unless the base is 1 or -1."""
    if not dtypes.is_signed(base.dtype):
        return ops.apply("pow", base, exponent)
    is_negative = exponent < 0
    power = ops.apply("pow", base, fn.where(is_negative, exponent & 1, exponent))
    return fn.where(is_negative & (base != 1) & (base != -1), 0, power)


def rounded_away(x: Tracer) -> Tracer:
    """Round to the nearest whole number, with halves away from zero."""
    whole = ops.apply("trunc", x)
    return fn.where(abs(x - whole) >= 0.5, whole + ops.apply("sign", x), whole)


def set_bits(x: Tracer) -> Tracer:
    """The number of bits that are 1 in each integer."""
    return ops.cast(fn.bitwise_count(as_unsigned(x)), x.dtype)


def leading_zeros(x: Tracer) -> Tracer:
    """The number of zero bits above the highest 1 of each integer.

    Once every bit below the highest one is set, the zeros that are left are the leading ones.
    """
    smeared = as_unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        if shift < dtypes.bits(x.dtype):
            smeared = smeared | (smeared >> shift)
    return ops.cast(set_bits(~smeared), x.dtype)


def in_total_order(x: Tracer) -> Tracer:
    """Integers that are ordered as IEEE 754's totalOrder has these floats: -NaN, -inf, -0, 0, inf, NaN."""
    if not dtypes.is_float(x.dtype):
        return x
    bits = as_signed(x)
    all_ones_if_negative = bits >> (dtypes.bits(x.dtype) - 1)
    return bits ^ (all_ones_if_negative & dtypes.limits(bits.dtype)[1])
