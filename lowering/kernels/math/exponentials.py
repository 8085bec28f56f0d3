"""exp and its kin: split off a power of two, and approximate what is left by a polynomial."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import Kernel, Val
from mlc.lowering.kernels.math.coefficients import EXP, LN2
from mlc.lowering.kernels.math.floats import FORMATS, clamp, nearest, polynomial

LOG2_E = 1 / math.log(2)
EXP_LIMIT = {F32: 120.0, F64: 800.0}
"""Beyond this, exp is so far out of range that no step of it meets a subnormal, which some CPUs are slow on."""


def exp(k: Kernel, x: Val) -> Val:
    r, exponents = _reduce(clamp(x, -EXP_LIMIT[x.dtype], EXP_LIMIT[x.dtype]))
    return _scale(r, polynomial(r, EXP), exponents)


def _reduce(x: Val) -> tuple[Val, Val]:
    """x = n log(2) + r. Gives r, and n with twice the bias."""
    n, exponents = nearest(x, LOG2_E, 2 * FORMATS[x.dtype].bias)
    high, low = LN2[x.dtype]
    return n.fma(-low, n.fma(-high, x)), exponents


def _scale(r: Val, slope: Val, exponents: Val) -> Val:
    """2^n (1 + r * slope). With 2^n as two factors, the last product overflows and underflows as it should."""
    fraction = FORMATS[r.dtype].fraction
    half = exponents << fraction - 1 & -1 << fraction
    first, second = half.view(r.dtype), ((exponents << fraction) - half).view(r.dtype)
    return (r * first).fma(slope, first) * second
