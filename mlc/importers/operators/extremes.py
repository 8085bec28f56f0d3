"""Operands for a minimum or a maximum that passes over NaN, where mlc's own functions would give it.

Many kernels of TensorFlow and LiteRT keep an extreme until a comparison says that another element beats it, and no
comparison with NaN holds.
"""

import numpy as np

from mlc.base.dtypes import finfo, is_float
from mlc.frontend import functions as fn
from mlc.frontend.tracing.tracer import Tracer


def without_nan(x: Tracer, extreme: str) -> Tracer:
    """x with, for each NaN, the infinity that cannot beat anything as the "min" or the "max"."""
    if not is_float(x.dtype):
        return x
    return fn.where(fn.isnan(x), np.inf if extreme == "min" else -np.inf, x)


def from_finite_start(x: Tracer, extreme: str) -> Tracer:
    """x as a kernel sees it that starts from the dtype's last finite value, which NaN and one infinity never beat."""
    if not is_float(x.dtype):
        return x
    limits = finfo(x.dtype)
    if extreme == "min":
        return fn.where(x < limits.max, x, limits.max)
    return fn.where(x > limits.min, x, limits.min)
