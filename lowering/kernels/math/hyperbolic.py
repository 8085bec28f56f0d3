"""The hyperbolic functions and their inverses."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import Kernel, Val
from mlc.lowering.kernels.math.coefficients import COTH
from mlc.lowering.kernels.math.floats import FORMATS, from_exponent, nearest, polynomial, with_sign

_TANH_IS_ONE = {F32: 16.0, F64: 32.0}


def tanh(k: Kernel, x: Val) -> Val:
    """With |x| = n log(2) / 2 + r, c = r coth(r) and m = (2^n - 1) / 2, it is (m (c + r) + r) / (m (c + r) + c)."""
    a = x.like(_TANH_IS_ONE[x.dtype]).min(abs(x))
    n, exponent = nearest(a, 2 / math.log(2), FORMATS[x.dtype].bias - 1)
    r = n.fma(-math.log(2) / 2, a)  # the error of the constant grows with n, but tanh flattens faster
    c = polynomial(r * r, COTH).fma(r * r, 1)
    m = from_exponent(exponent, x.dtype) - 0.5
    return with_sign(m.fma(c + r, r) / m.fma(c + r, c), x)
