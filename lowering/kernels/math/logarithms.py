"""Logarithms: split off the exponent, and approximate the logarithm of a number near 1."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import Kernel, Val
from mlc.lowering.kernels.math.coefficients import ATANH, LOG1P
from mlc.lowering.kernels.math.floats import FORMATS, bits, polynomial


def log(k: Kernel, x: Val) -> Val:
    e, f = decompose(k, x)
    if x.dtype == F32:
        return (f * f).fma(polynomial(f, LOG1P), e.fma(math.log(2), f))
    s = (f + f) / (f + 2)
    return (s * s * s).fma(polynomial(s * s, ATANH), e.fma(math.log(2), s))


def decompose(k: Kernel, x: Val) -> tuple[Val, Val]:
    """e and f with x = 2^e (1 + f), and 1 + f within a factor sqrt(2) of 1.

    Where log(x) is not finite, e is that value and f is finite, so sums of the two need no special cases.
    """
    form = FORMATS[x.dtype]
    e, f = map(k.var, _decompose_normal(x))
    with k.when((bits(x) - (1 << form.fraction) >= 2 * form.bias << form.fraction).any()):
        subnormal = x < form.tiny
        exponent, f.value = _decompose_normal(subnormal.select(x * 2.0**form.fraction, x))
        exponent = subnormal.select(exponent - form.fraction, exponent)
        e.value = (x > 0).select((x < math.inf).select(exponent, x), x.eq(0).select(x.like(-math.inf), math.nan))
    return e.value, f.value


def _decompose_normal(x: Val) -> tuple[Val, Val]:
    form = FORMATS[x.dtype]
    one, unit = form.bias << form.fraction, 1 << form.fraction
    gap = round((2 - math.sqrt(2)) * unit)  # from the bits of sqrt(1/2) to those of 1
    if x.dtype == F32:
        offset = bits(x) - (one - gap)
        e = (offset.view(form.signed) >> form.fraction).astype(F32)
    else:  # few CPUs shift or convert vectors of signed 64-bit integers
        offset = bits(x) + gap
        e = (offset >> form.fraction | bits(x.like(form.magic))).view(F64) - (form.magic + form.bias)
    return e, ((offset & unit - 1) + (one - gap)).view(x.dtype) - 1
