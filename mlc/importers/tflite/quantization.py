"""Integers that stand for real numbers. The rounding is that of LiteRT's default kernels for a CPU."""

from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F32, Array
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.tflite.model import Tensor
from mlc.importers.values import Value

_INT8_LOW, _INT8_HIGH = dtypes.limits(np.dtype("int8"))


def centred(x: Any, form: Tensor, dtype: Any) -> Value:
    """The distance of each element from the zero point, which is its value in units of the scale."""
    x = x.astype(dtype) if values.is_known(x) else ops.cast(values.tensor(x), dtype)
    return x - form.quantization.zero.astype(dtype) if form.quantization and form.quantization.zero.any() else x


def dequantized(x: Value, form: Tensor) -> Value:
    if form.quantization is None:
        return x
    steps: Any = centred(x, form, F32)
    return steps * form.quantization.scale


def from_steps(steps: Tracer, form: Tensor) -> Tracer:
    """Round and saturate values that are in units of the tensor's scale."""
    assert form.quantization is not None
    return ops.cast(fn.rint(steps) + form.quantization.zero.astype(F32), form.dtype)


def stored(x: Value, form: Tensor) -> Value:
    """Real numbers as the tensor holds them."""
    if form.quantization is not None:
        return from_steps(ops.cast(values.tensor(x), F32) * reciprocal(form.quantization.scale), form)
    return x if x.dtype == form.dtype else ops.cast(values.tensor(x), form.dtype)


def reciprocal(scale: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / scale)


def by_range(x: Tracer, axes: range) -> tuple[Tracer, Tracer]:
    """Quantize to the 256 steps that just cover the values on these axes, and 0. Gives steps from 0, and the scale."""
    low = fn.min(x, tuple(axes), keepdims=True, initial=0)
    high = fn.max(x, tuple(axes), keepdims=True, initial=0)
    density = fn.where(high > low, (_INT8_HIGH - _INT8_LOW) / (high - low), 1)
    zero = fn.rint(_INT8_LOW - low * density)
    return fn.clip(fn.rint(x * density), _INT8_LOW - zero, _INT8_HIGH - zero), 1 / density
