"""Linear quantisation. Products of integers are exact in int32, and scales apply in floating point."""

from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import F32, I32, U8, is_complex, is_float, is_text
from mlc.base.errors import ArgumentError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import convolutions
from mlc.importers.onnx.node import Node, dtype_of, rule
from mlc.importers.values import Value, folded, is_known, tensor


def _is_single(parameter: Tracer) -> bool:
    return all(size == 1 for size in parameter.sizes)


def _spread(node: Node, parameter: Tracer, x: Tracer) -> Tracer:
    """A scale or a zero point for the whole tensor, for an axis or for blocks, so that it broadcasts to the tensor."""
    if _is_single(parameter):
        node.ignore("axis", "block_size")
        return parameter.reshape(())
    axis, block = arguments.axis(node.integer("axis", 1), x.ndim), node.integer("block_size", 0)
    what = "a scale or a zero point, and the tensor that it is for,"
    if not block:
        return ops.expand(arguments.with_shape(parameter, x.sizes[axis : axis + 1], what), range(1, x.ndim - axis))
    blocks = (x.sizes[axis] + windows.positive(block, "block_size") - 1) // block
    parameter = arguments.with_shape(parameter, ops.resized(x.sizes, axis, blocks), what)
    return fn.take(parameter, fn.arange(x.shape[axis]) // block, axis)


def _saturated(steps: Tracer, zero_point: Tracer) -> Tracer:
    """Rounded to even, shifted, and clipped to the zero point's dtype. NaN gives the lowest integer."""
    lowest, highest = dtypes.limits(zero_point.dtype)
    shifted = fn.rint(at_least_float32(steps)) + zero_point
    return fn.minimum(fn.where(shifted > lowest, shifted, lowest), highest).astype(zero_point.dtype)


@rule("QuantizeLinear")
def quantize_linear(node: Node, x: Tracer, scale: Tracer, zero_point: Tracer | None = None) -> Tracer:
    node.ignore("saturate")  # it applies only to a result of float8, which is refused
    dtype = (
        dtype_of(code) if (code := node.integer("output_dtype", 0)) else U8 if zero_point is None else zero_point.dtype
    )
    if zero_point is not None and zero_point.dtype != dtype:
        raise ArgumentError(f"output_dtype is {dtype}, but the zero point is {zero_point.dtype}")
    precision = dtype_of(code) if (code := node.integer("precision", 0)) else scale.dtype
    steps = x.astype(precision) / _spread(node, scale, x).astype(precision)
    return _saturated(steps, fn.zeros((), dtype) if zero_point is None else _spread(node, zero_point, x))


def _widened(value: Any) -> Any:
    """Weights may be stored in a type that mlc lacks, such as int4 or float8."""
    if is_known(value) and not dtypes.is_supported(value.dtype):
        if is_text(value.dtype) or is_complex(value.dtype):
            raise UnsupportedError(f"a tensor of {value.dtype} cannot be dequantised")
        return np.asarray(value).astype(F32)
    return value


@rule("DequantizeLinear", values=[0, 2])
def dequantize_linear(node: Node, stored: Value, scale: Tracer, zero_point: Value | None = None) -> Tracer:
    x = tensor(_widened(stored))
    if zero_point is not None:
        x = x.astype(F32 if is_float(x.dtype) else I32) - _spread(node, tensor(_widened(zero_point)), x)
    dtype = dtype_of(code) if (code := node.integer("output_dtype", 0)) else scale.dtype
    return (x.astype(F32) * _spread(node, scale, x)).astype(dtype)


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    low, high = fn.min(x, initial=0), fn.max(x, initial=0)
    scale = fn.where(high == low, 1, (high - low) / 255)
    zero_point = _saturated(-low / scale, fn.zeros((), U8))
    return _saturated(x / scale, zero_point), scale, zero_point


def _along(parameter: Tracer, trailing: int) -> Tracer:
    """A vector is for the axis that has so many after it. Any other shape broadcasts as it is."""
    if _is_single(parameter):
        return parameter.reshape(())
    return ops.expand(parameter, range(1, 1 + trailing)) if parameter.ndim == 1 else parameter


def _centred(x: Value, zero_point: Value | None, trailing: int) -> Tracer:
    def subtract() -> Tracer:
        wide = tensor(x).astype(I32)
        return wide if zero_point is None else wide - ops.broadcast(_along(tensor(zero_point), trailing), wide.sizes)

    return tensor(folded(subtract, [x, zero_point]))


@rule("MatMulInteger", values=range(4))
def matmul_integer(node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Tracer:
    return _centred(a, a_zero, 1) @ _centred(b, b_zero, 0)


@rule("ConvInteger", values=range(4))
def conv_integer(node: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None) -> Tracer:
    return convolutions.conv(node, _centred(x, x_zero, x.ndim - 2), _centred(w, w_zero, w.ndim - 1))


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
    factor = at_least_float32(_along(a_scale, 1)) * _along(b_scale, 0) / _along(y_scale, 1)
    return _saturated(matmul_integer(node, a, b, a_zero, b_zero).astype(F32) * factor, _along(y_zero, 1))


@rule("QLinearConv", values=[0, 2, 3, 5])
def qlinear_conv(
    node: Node,
    x: Value,
    x_scale: Tracer,
    x_zero: Value,
    w: Value,
    w_scale: Tracer,
    w_zero: Value,
    y_scale: Tracer,
    y_zero: Tracer,
    bias: Tracer | None = None,
) -> Tracer:
    sums = convolutions.with_bias(conv_integer(node, x, w, x_zero, w_zero), bias)
    factor = x_scale.reshape(()) * _along(w_scale, x.ndim - 2) / y_scale.reshape(())
    return _saturated(sums.astype(F32) * factor, y_zero.reshape(()))
