"""The inverse trigonometric functions."""

import math

from mlc.lowering.dsl import Kernel, Val
from mlc.lowering.kernels.math.coefficients import ASIN, ATAN
from mlc.lowering.kernels.math.floats import polynomial, sign_bit, with_sign


def asin(k: Kernel, x: Val) -> Val:
    steep, angle = _small_asin(x)
    return with_sign(steep.select(angle.fma(-2, math.pi / 2), angle), x)


def acos(k: Kernel, x: Val) -> Val:
    steep, angle = _small_asin(x)
    signed = with_sign(angle, x)
    return steep.select(signed.fma(2, (x < 0).select(math.pi, x.like(0))), math.pi / 2 - signed)


def _small_asin(x: Val) -> tuple[Val, Val]:
    """Whether |x| is above 1/2. If so acos|x| / 2, which is asin(sqrt((1 - |x|) / 2)), and otherwise asin|x|."""
    a = abs(x)
    steep = a > 0.5
    square = steep.select(a.fma(-0.5, 0.5), a * a)
    r = steep.select(square.sqrt(), a)
    return steep, (r * square).fma(polynomial(square, ASIN), r)


def atan(k: Kernel, x: Val) -> Val:
    a = abs(x)
    return with_sign(_octant(a > 1, (a > 1).select(1 / a, a)), x)


def atan2(k: Kernel, y: Val, x: Val) -> Val:
    a, b = abs(y), abs(x)
    steep = a > b
    ratio = steep.select(b, a) / steep.select(a, b)
    angle = _octant(steep, a.eq(b).select(a.eq(0).select(a, 1), ratio))  # 0 / 0 and inf / inf have angles too
    return with_sign(sign_bit(x).select(math.pi - angle, angle), y)


def _octant(steep: Val, r: Val) -> Val:
    """atan(r) for r up to 1, or where it is steep, atan(1 / r)."""
    angle = (r * r * r).fma(polynomial(r * r, ATAN), r)
    return steep.select(math.pi / 2 - angle, angle)
