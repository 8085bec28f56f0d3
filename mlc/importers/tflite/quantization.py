"""Integers that stand for real numbers. The rounding is that of LiteRT's default kernels for a CPU."""

from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F32, F64, I8, I32, Array, DType
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import packed
from mlc.importers.operators.integers import saturated
from mlc.importers.tflite.model import Tensor
from mlc.importers.values import Value

_INT8_LOW, _INT8_HIGH = dtypes.limits(np.dtype("int8"))


def centred(x: Value, form: Tensor, dtype: DType) -> Tracer:
    """The distance of each element from the zero point, which is its value in units of the scale."""
    wide = ops.cast(_widened(x, form) if form.type == "INT4" and dtype == F32 else values.tensor(x), dtype)
    return wide - form.quantization.zero.astype(dtype) if form.quantization and form.quantization.zero.any() else wide


def _widened(x: Value, form: Tensor) -> Tracer:
    """A value as a traced array. A constant of four bits stays two to a byte in memory."""
    if form.type == "INT4" and isinstance(x, np.ndarray) and x.ndim:
        return packed.kept_packed(x, x.ndim - 1, 4, is_signed=True)
    return values.tensor(x)


def dequantized(x: Value, form: Tensor) -> Value:
    if (quantization := form.quantization) is None:
        return x
    return values.folded(lambda: centred(x, form, F32) * quantization.scale, [x])


def from_blocks(form: Tensor, scale_dtype: DType | None = None) -> Tracer:
    """The real numbers of weights that are quantized by blocks, with the scales rounded to a dtype if one is given."""
    assert form.blocks is not None and form.constant is not None
    scales = ops.cast(values.tensor(form.blocks.scales.astype(scale_dtype or form.blocks.scales.dtype)), F32)
    steps = ops.cast(_widened(form.constant, form), F32)
    return steps * packed.for_each_element(scales, scales.ndim - 1, form.blocks.size, form.shape[-1])


def from_steps(steps: Tracer, form: Tensor) -> Tracer:
    """Round and saturate values that are in units of the tensor's scale."""
    assert form.quantization is not None
    zero = form.quantization.zero
    if form.dtype.itemsize <= 2 and (zero.astype(form.dtype) == zero).all():
        return saturated(steps, values.tensor(zero.astype(form.dtype)))
    return ops.cast(fn.rint(steps) + zero.astype(F32), form.dtype)


def stored(x: Value, form: Tensor) -> Value:
    """Real numbers as the tensor `form` holds them: quantized, or cast to its dtype."""
    if form.quantization is not None:
        return from_steps(ops.cast(values.tensor(x), F32) * reciprocal(form.quantization.scale), form)
    return x if x.dtype == form.dtype else ops.cast(values.tensor(x), form.dtype)


def reciprocal(scale: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / scale)


def by_range(x: Tracer, axes: range) -> tuple[Tracer, Tracer]:
    """Quantize to the 256 steps that just cover the values on these axes, and 0.

    Gives the steps from 0, as the difference of two int8 in int32, and the scale.
    """
    low = fn.min(x, tuple(axes), keepdims=True, initial=0)
    high = fn.max(x, tuple(axes), keepdims=True, initial=0)
    density = fn.where(high > low, (_INT8_HIGH - _INT8_LOW) / (high - low), 1)
    zero = ops.cast(fn.rint(_INT8_LOW - low * density), I8)
    return ops.cast(saturated(x * density, zero), I32) - ops.cast(zero, I32), 1 / density


def rows_by_magnitude(x: Tracer) -> tuple[Tracer, Tracer]:
    """Quantize each row to 127 steps on either side of 0, as recurrent layers do. Gives the steps, and the scale."""
    largest = fn.max(abs(x), -1, keepdims=True, initial=0)
    steps = rounded_away(x * fn.where(largest > 0, _INT8_HIGH / largest, 0))
    return fn.clip(steps, -_INT8_HIGH, _INT8_HIGH), largest / _INT8_HIGH


def rows_by_range(x: Tracer) -> tuple[Tracer, Tracer]:
    """Quantize each row to the 256 steps that cover it and 0, as recurrent layers round.

    Gives the steps and the scale.
    """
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
