"""The inverse trigonometric functions."""

import math

from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.coefficients import ASIN, ATAN
from mlc.lowering.kernels.math.floats import polynomial, sign_bit, with_sign


def asin(k: KernelBuilder, x: Val) -> Val:
    steep, angle = _small_asin(x)
    return with_sign(steep.select(angle.fma(-2, math.pi / 2), angle), x)


def acos(k: KernelBuilder, x: Val) -> Val:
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


def atan(k: KernelBuilder, x: Val) -> Val:
    return with_sign(_first_quadrant(abs(x), x.like(1)), x)


def atan2(k: KernelBuilder, y: Val, x: Val) -> Val:
    angle = _first_quadrant(abs(y), y.eq(0).select(abs(x) + 1, abs(x)))  # which avoids 0 / 0, and keeps a NaN
    return with_sign(sign_bit(x).select(math.pi - angle, angle), y)


def _first_quadrant(rise: Val, run: Val) -> Val:
    """atan(rise / run). Above the diagonal it is measured from the other axis; on it, both may be infinite."""
    steep = rise > run
    r = steep.select(run, rise) / steep.select(rise, run)
    angle = (r * r * r).fma(polynomial(r * r, ATAN), r)
    return rise.eq(run).select(math.pi / 4, steep.select(math.pi / 2 - angle, angle))
