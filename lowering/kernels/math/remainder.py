"""C's fmod, which is exact."""

import math

from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.floats import FORMATS, bits, with_sign


def fmod(k: KernelBuilder, x: Val, y: Val) -> Val:
    """Long division: while the quotient is too long for a float, divide by y times a power of two."""
    form = FORMATS[x.dtype]
    a = abs(x)
    b = abs(y)
    scaled = b * 2.0**form.fraction
    fraction_bits = (1 << form.fraction) - 1
    limit = ((b > 0) & (a < math.inf)).select(scaled, math.nan)
    rest = k.var(a)
    with k.while_(lambda: (rest.value >= limit).any()):
        normal = (b < form.tiny).select(scaled, b)
        aligned = ((bits(rest.value) & ~fraction_bits) | (bits(normal) & fraction_bits)).view(x.dtype)
        divisor = (aligned * 2.0 ** (1 - form.fraction)).max(normal)
        rest.value = (rest.value >= limit).select(_short_remainder(rest.value, divisor), rest.value)
    return (a < b).select(x, with_sign(_short_remainder(rest.value, b), x))


def _short_remainder(a: Val, b: Val) -> Val:
    """For a quotient whose integer part a float holds. Rounding it may overshoot by one."""
    rest = (-(a / b).trunc()).fma(b, a)
    return (rest < 0).select(rest + b, rest)
