"""pow and cbrt."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.coefficients import CBRT
from mlc.lowering.kernels.math.exponentials import exp_of_sum
from mlc.lowering.kernels.math.floats import (
    FORMATS,
    from_exponent,
    nearest,
    polynomial,
    sign_bit,
    two_product,
    with_sign,
)
from mlc.lowering.kernels.math.logarithms import decompose, extended_log

_NEWTON_STEPS = {F32: 1, F64: 2}


def power(k: KernelBuilder, x: Val, y: Val) -> Val:
    """exp(y log|x|), then C's rules for a negative base and for 0 times infinity."""
    log, log_low = extended_log(k, abs(x))
    high, low = two_product(y, log)
    result = k.var(exp_of_sum(high, y.fma(log_low, low)))
    with k.when((sign_bit(x) | high.is_nan()).any()):
        one = y.eq(0) | x.eq(1) | (x.eq(-1) & ~y.is_nan())
        size = one.select(1, result.value)
        whole = y.trunc().eq(y)
        half = y * 0.5
        signed = (whole & half.trunc().ne(half)).select(with_sign(size, x), size)
        result.value = (~whole & (x < 0) & (x > -math.inf)).select(math.nan, signed)
    return result.value


def cbrt(k: KernelBuilder, x: Val) -> Val:
    """With |x| = 2^(3n + j) (1 + f), Newton's method finds the root of 2^j (1 + f). An exact cube gives its root."""
    e, f = decompose(k, abs(x))
    n, exponent = nearest(e, 1 / 3, FORMATS[x.dtype].bias)
    j = n.fma(-3, e)
    cube = (f + 1) * _small_power(2, j)
    root = polynomial(f, CBRT) * _small_power(2 ** (1 / 3), j)
    for _ in range(_NEWTON_STEPS[x.dtype]):
        square, square_low = two_product(root, root)
        root -= square_low.fma(root, square.fma(root, -cube)) / (square * 3)
    return (abs(e) < math.inf).select(with_sign(root * from_exponent(exponent, x.dtype), x), x)


def _small_power(base: float, j: Val) -> Val:
    """base^j for j = -1, 0 or 1: the parabola through those three points."""
    return j.fma((base + 1 / base) / 2 - 1, (base - 1 / base) / 2).fma(j, 1)
