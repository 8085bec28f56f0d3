"""The hyperbolic functions and their inverses."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math import exponentials
from mlc.lowering.kernels.math.coefficients import COTH, EXPM1
from mlc.lowering.kernels.math.floats import FORMATS, bits, from_exponent, horner, nearest, polynomial, with_sign
from mlc.lowering.kernels.math.logarithms import log1p

_COSH_OVERFLOWS = {F32: 89.5, F64: 710.6}
_TANH_IS_ONE = {F32: 16.0, F64: 32.0}
_HUGE = 2.0**60  # adding 1 to it changes nothing, and its square is finite


def sinh(k: KernelBuilder, x: Val) -> Val:
    half_sinh, half_cosh, sinh_r, coshm1_r = _addends(x)
    half = half_cosh.fma(sinh_r, half_sinh * coshm1_r) + half_sinh
    return (abs(x) < FORMATS[x.dtype].negligible).select(x, with_sign(half + half, x))


def cosh(k: KernelBuilder, x: Val) -> Val:
    half_sinh, half_cosh, sinh_r, coshm1_r = _addends(x)
    half = half_sinh.fma(sinh_r, half_cosh * coshm1_r) + half_cosh
    return half + half


def _addends(x: Val) -> tuple[Val, Val, Val, Val]:
    """For the addition theorems on |x| = t + r, with t = n log(2): sinh(t) / 2, cosh(t) / 2, sinh(r), cosh(r) - 1."""
    form = FORMATS[x.dtype]
    r, exponent = exponentials.reduce(x.like(_COSH_OVERFLOWS[x.dtype]).min(abs(x)), form.bias - 2)
    rising = from_exponent(exponent, x.dtype)
    falling = (((2 * form.bias - 4) << form.fraction) - bits(rising.min(_HUGE))).view(x.dtype)
    even, odd = (horner(r * r, EXPM1[x.dtype][start::2]) for start in (0, 1))
    return rising - falling, rising + falling, (r * r * r).fma(odd, r), r * r * even


def tanh(k: KernelBuilder, x: Val) -> Val:
    """With |x| = n log(2) / 2 + r, c = r coth(r) and m = (2^n - 1) / 2, it is (m (c + r) + r) / (m (c + r) + c)."""
    a = x.like(_TANH_IS_ONE[x.dtype]).min(abs(x))
    n, exponent = nearest(a, 2 / math.log(2), FORMATS[x.dtype].bias - 1)
    r = n.fma(-math.log(2) / 2, a)  # the error of the constant grows with n, but tanh flattens faster
    c = polynomial(r * r, COTH).fma(r * r, 1)
    m = from_exponent(exponent, x.dtype) - 0.5
    return with_sign(m.fma(c + r, r) / m.fma(c + r, c), x)


def asinh(k: KernelBuilder, x: Val) -> Val:
    a = abs(x)
    return with_sign(_log1p_or_twice(k, a.fma(a / (a.fma(a, 1).sqrt() + 1), a), a), x)


def acosh(k: KernelBuilder, x: Val) -> Val:
    t = (x < 1).select(math.nan, x - 1)
    return _log1p_or_twice(k, t + t.fma(t, t + t).sqrt(), t)


def atanh(k: KernelBuilder, x: Val) -> Val:
    a = abs(x)
    return with_sign(log1p(k, (a + a) / (1 - a)) * 0.5, x)


def _log1p_or_twice(k: KernelBuilder, argument: Val, a: Val) -> Val:
    """log1p of an argument that tends to 2a, and that may have overflowed where `a` is huge."""
    huge = a > _HUGE
    return log1p(k, huge.select(a, argument)) + huge.select(math.log(2), a.like(0))
