"""The fixed-point arithmetic of LiteRT's integer kernels, with each rounding where LiteRT has it.

Every value is an int64, which leaves room for the products. Qm.n is an integer that stands for itself over 2**n, and
has m bits before the point. The functions of one int16 are tables, which are computed when the model is loaded.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F64, I16, I32, I64, Array, DType
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.values import tensor

ONE = 2**15 - 1  # the nearest that Q0.15 comes to 1
MAX_TANH_INTEGER_BITS = 6


def rounded_shift(x: Any, count: Any) -> Any:
    """x / 2**count, with halves rounded away from zero."""
    half = (1 << count) >> 1
    is_negative = x >> 63  # as -1 or 0
    return (x + half + is_negative * (half > 0)) >> count


def high_product(a: Any, b: Any, bits: int = 31) -> Any:
    """a * b / 2**bits, with halves rounded up."""
    return (a * b + (1 << (bits - 1))) >> bits


def saturated(x: Tracer, dtype: DType) -> Tracer:
    return fn.clip(x, *dtypes.limits(dtype))


def wrapped(x: Tracer, dtype: DType) -> Tracer:
    """What is left of x in a narrower integer, as in C."""
    return ops.cast(ops.cast(x, dtype), I64)


def truncated_quotient(x: Tracer, divisor: Any) -> Tracer:
    return fn.sign(x) * (abs(x) // divisor)


class Multiplier(NamedTuple):
    """A positive real number, or a vector of them, as `fraction * 2**(left - right)` with a fraction in Q0.31."""

    fraction: Any
    left: Any
    right: Any

    @staticmethod
    def of(real: Any) -> "Multiplier":
        if not np.all(np.asarray(real) < 2**30):
            raise UnsupportedError("the scales of the operands are too far apart for integer arithmetic")
        mantissa, exponent = np.frexp(np.asarray(real, F64))
        fraction = np.floor(mantissa * 2**31 + 0.5).astype(I64)
        carry = fraction >> 31  # where the mantissa was rounded up to 1
        exponent = exponent + carry
        fraction = np.where(exponent < -31, 0, fraction >> carry)
        return Multiplier(fraction, np.maximum(exponent, 0), np.clip(-exponent, 0, 31))

    def times(self, x: Tracer) -> Tracer:
        """x times this number, rounded twice as in LiteRT: after the product, and after the shift to the right."""
        raised = wrapped(ops.cast(x, I64) << self.left, I32)
        return rounded_shift(high_product(raised, self.fraction), self.right)


def reciprocal_root(x: Tracer) -> Multiplier:
    """1 / sqrt(x) for a positive int32, by five of Newton's steps on x scaled to lie from 1/4 to 1."""

    def in_q3(value: Tracer, integer_bits: int) -> Tracer:
        return saturated(value << (integer_bits - 3), I32)

    digits = fn.count_nonzero(x[..., None] >= 2 * 4 ** np.arange(15), -1)  # x is below 2 * 4**digits
    scaled = (x << 2 * fn.maximum(14 - digits, 0)) >> 2 * fn.maximum(digits - 14, 0)
    half = rounded_shift(scaled >> 1, 1)
    root = fn.full_like(x, 2**28)
    for _ in range(5):
        cube = in_q3(high_product(high_product(root, root), root), 9)
        root = in_q3(high_product(root, 3 * 2**27) - high_product(half, cube), 6)
    exponent = digits - 3
    fraction = high_product(root, round(math.sqrt(0.5) * 2**31)) << fn.maximum(-exponent, 0)
    return Multiplier(fn.where(x > 1, fraction, 2**31 - 1), 0, fn.maximum(exponent, 0))


def sigmoid(x: Tracer) -> Tracer:
    """The sigmoid in fixed point, from Q3.12 to Q0.15."""
    return _looked_up(_sigmoid_table(), x)


def tanh(x: Tracer, integer_bits: int) -> Tracer:
    """The tanh in fixed point, from an int16 with this many bits before the point, to Q0.15."""
    return _looked_up(_tanh_table(integer_bits), x)


def _looked_up(table: Array, x: Tracer) -> Tracer:
    return ops.cast(fn.take(tensor(table), x + 2**15, mode="clip"), I64)


def _every_int16() -> Array:
    return np.arange(-(2**15), 2**15, dtype=I64)


@cache
def _sigmoid_table() -> Array:
    x = _every_int16()
    of_magnitude = _saturated16(2 * _two_over_one_plus(_exp(-abs(x), 3)))
    return np.select([x > 0, x < 0], [of_magnitude, ONE - of_magnitude], 2**14).astype(I16)


@cache
def _tanh_table(integer_bits: int) -> Array:
    """The tanh in Q0.15 of every int16 that has this many bits before the point.

    tanh(x) is 2 / (1 + exp(-2 x)) - 1. Reading the same bits with one more before the point doubles x.
    """
    x = _every_int16()
    of_magnitude = _saturated16(4 * (_two_over_one_plus(_exp(-abs(x), integer_bits + 1)) - 2**13))
    return (np.sign(x) * of_magnitude).astype(I16)


def _saturated16(x: Array) -> Array:
    return np.clip(x, -ONE - 1, ONE)


def _product16(a: Any, b: Any) -> Array:
    return high_product(a, b, 15)


def _q15(real: float) -> int:
    return round(real * 2**15)


def _exp(x: Array, integer_bits: int) -> Array:
    """exp of what is not positive, in Q0.15.

    x is a part in [-1/4, 0), which goes into Taylor's series around -1/8, less whole quarters, each bit of which is a
    constant factor.
    """
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    part = (x & (quarter - 1)) - quarter
    offset = (part << integer_bits) + _q15(1 / 8)
    square = _product16(offset, offset)
    cubic_terms = _product16(rounded_shift(_product16(square, square), 2) + _product16(square, offset), _q15(1 / 3))
    series = offset + rounded_shift(cubic_terms + square, 1)
    centre = _q15(math.exp(-1 / 8))
    result = _saturated16(centre + _product16(centre, series))
    for power in range(-2, min(integer_bits, 5)):
        has_bit = ((part - x) >> (fraction_bits + power)) & 1
        result = np.where(has_bit, _product16(result, _q15(math.exp(-(2.0**power)))), result)
    return np.select([x == 0, x < -32 << fraction_bits], [ONE, 0], result)


def _two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2.13, for x from 0 to 1 in Q0.15, by three of Newton's steps."""
    denominator = rounded_shift(x + ONE, 1)
    guess = round(48 / 17 * 2**13) + _product16(denominator, round(-32 / 17 * 2**13))
    for _ in range(3):
        error = 2**13 - _product16(denominator, guess)
        guess = guess + _saturated16(4 * _product16(guess, error))
    return guess
