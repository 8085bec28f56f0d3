"""Linear quantisation. Products of integers are exact in int32, and scales apply in floating point.

A file may also spell an integer product as a float one between DequantizeLinear and QuantizeLinear. So a dequantised
tensor remembers its integers, and the rules for products use those, as ONNX Runtime does.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F32, I8, I32, U8, is_complex, is_float, is_text
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, as_tensor, dtype_of, rule
from mlc.importers.operators import packed
from mlc.importers.operators.integers import saturated
from mlc.importers.values import Value, is_known, tensor

_FEW_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
_MAX_TERMS = 2**31 // 255**2  # of a sum of products of bytes that is sure to fit int32
_SAME_SCALE = 1e-6  # the relative distance within which a bias is in the units of a product's sums


class Dequantized(Tracer):
    """The floats `steps * scale`, where the steps are int32 and the scale broadcasts."""

    __slots__ = ("axis", "is_from_bytes", "known_scale", "scale", "steps")

    def __init__(
        self, steps: Tracer, scale: Tracer, axis: int | None, *, is_from_bytes: bool = False, known_scale: Any = None
    ) -> None:
        """`axis` is the one that the scale varies along, if any. `known_scale` is its elements, if it is constant."""
        real = steps.astype(F32) * scale
        super().__init__(real.scope, real.value, real.sizes, real.dtype)
        self.steps = steps
        self.scale = scale
        self.axis = axis
        self.is_from_bytes = is_from_bytes
        self.known_scale = known_scale


def is_single(parameter: Tracer) -> bool:
    return all(size == 1 for size in parameter.sizes)


def _axis(node: Node, x: Any) -> int:
    return arguments.axis(node.integer("axis", 1), x.ndim)


def _spread(node: Node, parameter: Tracer, x: Tracer) -> Tracer:
    """A scale or a zero point for the whole tensor, for an axis or for blocks, so that it broadcasts to the tensor."""
    if is_single(parameter):
        node.ignore("axis", "block_size")
        return parameter.reshape(())
    axis = _axis(node, x)
    block = node.integer("block_size", 0)
    what = "a scale or a zero point, and the tensor that it is for,"
    if not block:
        return ops.expand(arguments.with_shape(parameter, x.sizes[axis : axis + 1], what), range(1, x.ndim - axis))
    blocks = (x.sizes[axis] + windows.positive(block, "block_size") - 1) // block
    parameter = arguments.with_shape(parameter, ops.resized(x.sizes, axis, blocks), what)
    return packed.for_each_element(parameter, axis, min(block, max(x.sizes[axis].bounds[1], 1)), x.sizes[axis])


@rule("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node, x: Tracer, scale: Tracer, zero_point: Tracer | None = None) -> Tracer:
    node.ignore("saturate")  # it applies only to a result of float8, which is refused
    default_dtype = U8 if zero_point is None else zero_point.dtype
    dtype = dtype_of(code) if (code := node.integer("output_dtype", 0)) else default_dtype
    if zero_point is not None and zero_point.dtype != dtype:
        raise ArgumentError(f"output_dtype is {dtype}, but the zero point is {zero_point.dtype}")
    precision = dtype_of(code) if (code := node.integer("precision", 0)) else scale.dtype
    divisor = _spread(node, scale, x).astype(precision)
    if isinstance(x, _Product) and precision == F32 and is_single(scale):
        steps = x.steps.astype(F32) * (x.scale / divisor)
    else:
        steps = x.astype(precision) / divisor
    return saturated(steps, fn.zeros((), dtype) if zero_point is None else _spread(node, zero_point, x))


def widened(stored: Value, packed_axis: int | None = None) -> Tracer:
    """Quantised numbers as int32 or float32. They may be stored in a type that mlc lacks, such as int4 or float8.

    Integers of a few bits stay packed, along `packed_axis`.
    """
    if not is_known(stored) or dtypes.is_supported(stored.dtype):
        x = as_tensor(stored, "the quantised tensor")
        return x.astype(F32 if is_float(x.dtype) else I32)
    array = np.asarray(stored)
    name = stored.dtype.name
    if is_text(array.dtype) or is_complex(array.dtype):
        raise UnsupportedError(f"a tensor of {name} cannot be dequantised")
    if name not in _FEW_BITS:
        return tensor(array.astype(F32))
    if packed_axis is None or array.ndim < 2:
        return tensor(array.astype(I8)).astype(I32)
    return packed.kept_packed(array, packed_axis, _FEW_BITS[name], is_signed=name.startswith("int"))


def is_zero(value: Value | None) -> bool:
    """Whether a zero point is left out, or is known to be 0."""
    return value is None or (is_known(value) and not np.asarray(value).astype(F32).any())


@rule("DequantizeLinear", "com.microsoft.DequantizeLinear", values=range(3), folds=False)
def dequantize_linear(node: Node, stored: Value, given_scale: Value, zero_point: Value | None = None) -> Tracer:
    scale = as_tensor(given_scale, "the scale")
    axis = None if is_single(scale) else _axis(node, stored)
    has_blocks = axis is not None and node.integer("block_size", 0) != 0
    likely_summed_axis = 1 if axis == 0 else 0
    steps = widened(stored, axis if has_blocks else likely_summed_axis)
    if zero_point is not None:
        zero = _spread(node, widened(zero_point), steps)
        steps = steps if is_zero(zero_point) else steps - zero
    dtype = dtype_of(code) if (code := node.integer("output_dtype", 0)) else scale.dtype
    factor = _spread(node, scale, steps)
    if has_blocks or (steps.dtype, scale.dtype, dtype) != (I32, F32, F32):
        return (steps.astype(F32) * factor).astype(dtype)
    known_scale = np.ravel(np.asarray(given_scale)) if is_known(given_scale) else None
    return Dequantized(steps, factor, axis, is_from_bytes=stored.dtype in (I8, U8), known_scale=known_scale)


class _Product(Dequantized):
    """A dequantised value whose steps are the sums of an integer product. Quantising it takes one multiplication."""

    __slots__ = ()


def product_in_integers(
    multiply: Callable[[Tracer, Tracer], Tracer], x: Tracer, w: Tracer, bias: Tracer | None, axes: tuple[int, int]
) -> Tracer | None:
    """`multiply(x, w) + bias` from the integers of dequantised operands, or None if they are not such.

    `axes` are those of the output channels, in the weights and, counted from the end, in the result.
    """
    if not (isinstance(x, Dequantized) and isinstance(w, Dequantized) and x.is_from_bytes and w.is_from_bytes):
        return None
    channel_axis, result_axis = axes
    terms = math.prod(size.bounds[1] for axis, size in enumerate(w.sizes) if axis != channel_axis)
    if x.axis is not None or w.axis not in (None, channel_axis) or terms > _MAX_TERMS:
        return None

    def per_channel(vector: Tracer) -> Tracer:
        return along(ops.flatten(vector), -1 - result_axis)

    sums = multiply(x.steps, w.steps)
    scale = x.scale * per_channel(w.scale)
    if isinstance(bias, Dequantized) and _is_in_units_of(bias, x, w):
        sums = sums + ops.broadcast(per_channel(bias.steps), sums.sizes)
        bias = None
    result = _Product(sums, scale, None if w.axis is None else sums.ndim + result_axis)
    return result if bias is None else result + ops.broadcast(per_channel(bias), sums.sizes)


def _is_in_units_of(bias: Dequantized, x: Dequantized, w: Dequantized) -> bool:
    """Whether the bias's scale is known to be the product of the other two, so its steps can join the sums."""
    if bias.known_scale is None or x.known_scale is None or w.known_scale is None:
        return False
    return bool(np.allclose(bias.known_scale, x.known_scale * w.known_scale, rtol=_SAME_SCALE, atol=0))


def by_range(x: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    """x quantised to uint8 over a range that just covers its values and 0, with the scale and the zero point."""
    low = fn.min(x, initial=0)
    high = fn.max(x, initial=0)
    scale = fn.where(high == low, 1, (high - low) / 255)
    zero_point = saturated(-low / scale, fn.zeros((), U8))
    return saturated(x / scale, zero_point), scale, zero_point


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    return by_range(x)


def along(parameter: Tracer, trailing: int) -> Tracer:
    """A scale or a zero point, shaped to broadcast: a vector lies along the axis that has `trailing` axes after it.

    A single element becomes a scalar, and any other shape stays as it is.
    """
    if is_single(parameter):
        return parameter.reshape(())
    return ops.expand(parameter, range(1, 1 + trailing)) if parameter.ndim == 1 else parameter


def centred(x: Value, zero_point: Value | None, trailing: int = 0) -> Tracer:
    """The distance of each integer from its zero point, as int32. `trailing` is as for `along`."""
    wide = tensor(x).astype(I32)
    if is_zero(zero_point):
        return wide
    return wide - ops.broadcast(along(tensor(zero_point).astype(I32), trailing), wide.sizes)


@rule("MatMulInteger", values=range(4))
def matmul_integer(node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Tracer:
    return centred(a, a_zero, 1) @ centred(b, b_zero)


@rule("QLinearMatMul", values=[0, 2, 3, 5])
def qlinear_matmul(
    node: Node,
    a: Value,
    a_scale: Tracer,
    a_zero: Value,
    b: Value,
    b_scale: Tracer,
    b_zero: Value,
    y_scale: Tracer,
    y_zero: Tracer,
) -> Tracer:
    factor = at_least_float32(along(a_scale, 1)) * along(b_scale, 0) / along(y_scale, 1)
    return saturated(matmul_integer(node, a, b, a_zero, b_zero).astype(F32) * factor, along(y_zero, 1))
