"""Logarithms: split off the exponent, and approximate the logarithm of a number near 1."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.coefficients import ATANH, ATANH_TAIL, LN2, LOG1P, LOG10_E, TWELFTH
from mlc.lowering.kernels.math.floats import FORMATS, bits, polynomial, two_product


def log(k: KernelBuilder, x: Val) -> Val:
    e, f = decompose(k, x)
    if x.dtype == F32:  # short enough as a plain polynomial, which saves the division
        return (f * f).fma(polynomial(f, LOG1P), e.fma(math.log(2), f))
    return e.fma(math.log(2), _log1p_near_zero(f, f))


def log2(k: KernelBuilder, x: Val) -> Val:
    e, f = decompose(k, x)
    return _log1p_near_zero(f, f).fma(1 / math.log(2), e)


def log10(k: KernelBuilder, x: Val) -> Val:
    """The logarithm to base 10, computed in extra precision so that a power of ten gives an integer."""
    high, low = extended_log(k, x)
    factor, factor_low = LOG10_E[x.dtype]
    return low.is_nan().select(high, high.fma(factor, low.fma(factor, high * factor_low)))


def log1p(k: KernelBuilder, x: Val) -> Val:
    """log(1 + x), corrected for what rounding the sum dropped."""
    e, f = decompose(k, x + 1)
    correction = (x - (x + 1 - 1)) / (x + 1)
    result = e.fma(math.log(2), f + _log1p_near_zero(f, correction.is_nan().select(0, correction)))
    return x.eq(0).select(x, result)


def _log1p_near_zero(f: Val, addend: Val) -> Val:
    """log1p(f) - f + addend. With s = 2f / (2 + f), log1p(f) is 2 atanh(s / 2), and s is f - s f / 2."""
    s = (f + f) / (f + 2)
    return s.fma((s * s).fma(polynomial(s * s, ATANH), f * -0.5), addend)


def extended_log(k: KernelBuilder, x: Val) -> tuple[Val, Val]:
    """log(x) as a sum that is several bits more precise than one float. Where it is not finite, the low part is NaN."""
    e, f = decompose(k, x)
    inverse = 1 / f.fma(0.5, 1)
    s = f * inverse
    s_low = (f * -0.5).fma(s, f - s) * inverse
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    ln2, ln2_low = LN2[x.dtype]
    # The sum is e log(2) + s + cube * series, and `low` gathers what each step drops.
    low = e.fma(ln2_low, s_low.fma(square * 0.25, s_low))
    if x.dtype == F32:
        series = polynomial(square, ATANH)
    else:  # pow multiplies the error by up to 700, so even the cubic term needs its low part
        twelfth, twelfth_low = TWELFTH[F64]
        tail = polynomial(square, ATANH_TAIL)
        series = square.fma(tail, twelfth)
        series_low = square.fma(tail, twelfth - series) + twelfth_low
        low = cube.fma(series_low, square_low.fma(s, cube_low).fma(series, low))
    linear = e.fma(ln2, s)
    high = cube.fma(series, linear)
    return high, low + (e.fma(ln2, -linear) + s) + cube.fma(series, linear - high)


def decompose(k: KernelBuilder, x: Val) -> tuple[Val, Val]:
    """e and f with x = 2^e (1 + f), and 1 + f within a factor sqrt(2) of 1.

    Where log(x) is not finite, e is that value and f is finite, so sums of the two need no special cases.
    """
    form = FORMATS[x.dtype]
    e, f = map(k.var, _decompose_normal(x))
    # With its exponent raised by one, an infinity or a NaN wraps around: one comparison finds every rare case.
    with k.when((x.view(form.signed) + (1 << form.fraction) < 2 << form.fraction).any()):
        subnormal = x < form.tiny
        exponent, f.value = _decompose_normal(subnormal.select(x * 2.0**form.fraction, x))
        exponent = subnormal.select(exponent - form.fraction, exponent)
        e.value = (x > 0).select((x < math.inf).select(exponent, x), x.eq(0).select(x.like(-math.inf), math.nan))
    return e.value, f.value


def _decompose_normal(x: Val) -> tuple[Val, Val]:
    form = FORMATS[x.dtype]
    one = form.bias << form.fraction
    unit = 1 << form.fraction
    gap = round((2 - math.sqrt(2)) * unit)  # from the bits of sqrt(1/2) to those of 1
    if x.dtype == F32:
        offset = bits(x) - (one - gap)
        e = (offset.view(form.signed) >> form.fraction).astype(F32)
    else:  # few CPUs shift or convert vectors of signed 64-bit integers
        offset = bits(x) + gap
        e = (offset >> form.fraction | bits(x.like(form.magic))).view(F64) - (form.magic + form.bias)
    return e, ((offset & unit - 1) + (one - gap)).view(x.dtype) - 1
