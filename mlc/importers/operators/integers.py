"""From real numbers to the integers of a quantised tensor."""

from mlc.base import dtypes
from mlc.base.dtypes import F32, I32
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer

_ROUNDER = 1.5 * 2**23  # a float32 near it has no fraction, so adding it leaves a rounded number in the low bits


def saturated(steps: Tracer, zero_point: Tracer) -> Tracer:
    """The steps rounded to even, plus the zero point, and clipped to its dtype. NaN gives the lowest integer."""
    steps = at_least_float32(steps)
    dtype = zero_point.dtype
    lowest, highest = dtypes.limits(dtype)
    if steps.dtype != F32 or dtype.itemsize > 2:
        shifted = fn.rint(steps) + zero_point
        return ops.cast(fn.where(shifted > lowest, shifted, lowest), dtype)
    low, high = (limit - zero_point.astype(F32) for limit in (lowest, highest))
    above = fn.where(steps > low, steps, low)
    inside = fn.where(above < high, above, high)
    return ops.cast(ops.bitcast(inside + _ROUNDER, I32), dtype) + zero_point
