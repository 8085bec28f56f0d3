"""exp and its kin: split off a power of two, and approximate what is left by a polynomial."""

import math

from mlc.base import target
from mlc.base.dtypes import F32, F64, I32, DType
from mlc.dialects import llx
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.coefficients import ERF, ERFC, EXP, EXP2, EXPM1, LN2
from mlc.lowering.kernels.math.floats import FORMATS, bits, clamp, from_exponent, nearest, polynomial, with_sign

LOG2_E = 1 / math.log(2)

# So far out of range that the result is 0 with no subnormal on the way, which some CPUs are slow on.
_EXP_LIMIT = {F32: 120.0, F64: 800.0}
_EXPM1_RANGE = {F32: (-20.0, 89.0), F64: (-40.0, 710.0)}
_ERF_IS_ONE = {F32: 4.0, F64: 6.0}


def exp(k: KernelBuilder, x: Val) -> Val:
    limit = _EXP_LIMIT[x.dtype]
    r, exponent = reduce(clamp(x, -limit, limit), 2 * FORMATS[x.dtype].bias)
    return _scaled(r, polynomial(r, EXP), exponent)


def exp2(k: KernelBuilder, x: Val) -> Val:
    limit = round(_EXP_LIMIT[x.dtype] * LOG2_E)
    x = clamp(x, -limit, limit)
    n, exponent = nearest(x, 1, 2 * FORMATS[x.dtype].bias)
    return _scaled(x - n, polynomial(x - n, EXP2), exponent)


def exp_of_sum(high: Val, low: Val) -> Val:
    """exp(high + low) for a small `low`, which may be anything where exp(high) is out of range."""
    limit = _EXP_LIMIT[high.dtype]
    low = (abs(high) < limit).select(low, 0)
    high = clamp(high, -limit, limit)
    n, exponent = nearest(high, LOG2_E, 2 * FORMATS[high.dtype].bias)
    high, low = (n.fma(-part, x) for part, x in zip(LN2[high.dtype], (high, low), strict=True))
    r = high + low
    first, second = _two_factors(exponent, r.dtype)
    return (high + (r * r).fma(polynomial(r, EXPM1), low)).fma(first, first) * second


def expm1(k: KernelBuilder, x: Val) -> Val:
    """exp(x) - 1. Half of it is computed first, because 2^n may overflow where the result does not."""
    r, exponent = reduce(clamp(x, *_EXPM1_RANGE[x.dtype]), FORMATS[x.dtype].bias - 1)
    scale = from_exponent(exponent, x.dtype)
    half = (r * r).fma(polynomial(r, EXPM1), r).fma(scale, scale - 0.5)
    return (abs(x) < FORMATS[x.dtype].negligible).select(x, half + half)


def erf(k: KernelBuilder, x: Val) -> Val:
    """A polynomial up to 1. From there it is 1 - erfc, and the logarithm of erfc is close to a polynomial."""
    a = x.like(_ERF_IS_ONE[x.dtype]).min(abs(x))
    power = polynomial(a - 1, ERFC)
    n, exponent = nearest(power, 1, FORMATS[x.dtype].bias)
    far = polynomial(power - n, EXP2).fma(power - n, 1).fma(-from_exponent(exponent, x.dtype), 1)
    return with_sign((a > 1).select(far, polynomial(a * a, ERF).fma(a, a)), x)


def reduce(x: Val, offset: int) -> tuple[Val, Val]:
    """x = n log(2) + r. Gives r, and an integer whose low bits are those of n + offset."""
    n, exponent = nearest(x, LOG2_E, offset)
    high, low = LN2[x.dtype]
    return n.fma(-low, n.fma(-high, x)), exponent


def _scaled(r: Val, slope: Val, exponent: Val) -> Val:
    """(1 + r slope) 2^n, where `exponent` is n plus twice the bias.

    With and without an ldexp instruction, the bits are the same.
    """
    if target.current().has_ldexp:
        form = FORMATS[r.dtype]
        fraction = r.fma(slope, 1)
        n = (exponent - bits(r.like(form.magic + 2 * form.bias))).view(form.signed).astype(I32)
        scaled = r.k.insert(llx.IntrinsicOp("ldexp", [fraction.ssa, n.ssa], [fraction.ssa.type]))
        return Val(r.k, r.dtype, scaled.results[0])
    first, second = _two_factors(exponent, r.dtype)
    return (r * first).fma(slope, first) * second


def _two_factors(exponent: Val, dtype: DType) -> tuple[Val, Val]:
    """2^n as two normal numbers, from n plus twice the bias. The second product then rounds, once, to 0 or infinity."""
    fraction = FORMATS[dtype].fraction
    half = (exponent << fraction - 1) & (-1 << fraction)
    return half.view(dtype), ((exponent << fraction) - half).view(dtype)
