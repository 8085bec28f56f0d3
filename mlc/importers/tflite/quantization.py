"""Integers that stand for real numbers. The rounding is that of LiteRT's default kernels for a CPU."""

from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F32, F64, Array
from mlc.base.errors import UnsupportedError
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


def rows_by_magnitude(x: Tracer) -> tuple[Tracer, Tracer]:
    """Quantize each row to 127 steps on either side of 0, as recurrent layers do. Gives the steps, and the scale."""
    largest = fn.max(abs(x), -1, keepdims=True, initial=0)
    steps = rounded_away(x * fn.where(largest > 0, _INT8_HIGH / largest, 0))
    return fn.clip(steps, -_INT8_HIGH, _INT8_HIGH), largest / _INT8_HIGH


def rows_by_range(x: Tracer) -> tuple[Tracer, Tracer]:
    """`by_range` for each row, with the roundings of recurrent layers."""
    low, high = (ops.cast(extreme(x, -1, keepdims=True, initial=0), F64) for extreme in (fn.min, fn.max))
    exact_scale = fn.where(high > low, (high - low) / (_INT8_HIGH - _INT8_LOW), 1)
    zero = ops.cast(rounded_away(_INT8_LOW - low / exact_scale), F32)
    scale = ops.cast(exact_scale, F32)
    return fn.clip(rounded_away(zero + x * (1 / scale)), _INT8_LOW, _INT8_HIGH) - zero, scale


def rounded_away(x: Tracer) -> Tracer:
    """The nearest integer, with halves rounded away from zero."""
    whole = fn.trunc(x)
    return whole + fn.trunc(2 * (x - whole))


def scale_of(form: Tensor) -> Any:
    """The one scale of a tensor, as a float32."""
    if form.quantization is None or form.quantization.scale.ndim:
        raise UnsupportedError(f"tensor {form.name!r} must be quantized, with one scale for all of it")
    return form.quantization.scale[()]


def zero_of(form: Tensor) -> int:
    return form.quantization.zero.item() if form.quantization else 0
