"""Layers with weights: a product, a bias and an activation, in floats or in integers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import F32, I32, I64, bfloat16, is_signed
from mlc.base.errors import ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.tflite import quantization
from mlc.importers.tflite.node import OPERATORS, Node
from mlc.importers.values import Value


def _layer(
    node: Node,
    positions: tuple[int, int, int],
    x: Tracer,
    product: Callable[[Tracer, Value], Tracer],
    *,
    channel: int,
) -> Tracer:
    """The activation of `product(x, weights)` plus the bias, computed as the quantization of the operands demands.

    `positions` are those of the input, the weights and the bias among the operands. x is the input, rearranged. The
    product is linear in both its operands, and has its output channels on the axis `channel`, which is 1 or -1.
    """
    input_at, weights_at, bias_at = positions
    given = node.inputs[input_at]
    weights = node.inputs[weights_at]
    result = node.outputs[0]
    node.accept("asymmetricQuantizeInputs")  # the default kernels always find a zero point
    w = node.value(weights_at)
    has_bias = node.has(bias_at)
    spread = (-1, *[1] * (x.ndim - 2)) if channel == 1 else (-1,)

    def per_channel(vector: Any) -> Any:
        return vector.reshape(spread) if vector.ndim else vector

    if weights.blocks is not None and given.quantization is None:
        steps, scale = quantization.by_range(x, range(channel % x.ndim, x.ndim))
        y = product(ops.cast(steps, F32), quantization.from_blocks(weights, bfloat16())) * scale  # as LiteRT rounds
    elif weights.quantization is None:
        y = product(values.tensor(quantization.dequantized(x, given)), w)
    elif given.quantization is None:  # dynamic range: each image or row gets a scale of its own
        steps, scale = quantization.by_range(x, range(channel % x.ndim, x.ndim))
        totals = product(steps, quantization.centred(w, weights, I32))
        y = ops.cast(totals, F32) * scale * per_channel(weights.quantization.scale)
    else:
        wide = I32 if x.dtype.itemsize == 1 else I64
        totals = product(quantization.centred(x, given, wide), quantization.centred(w, weights, wide))
        if has_bias and is_signed(node.value(bias_at).dtype):  # an integer bias is in the units of the totals
            totals = totals + per_channel(ops.cast(node[bias_at], wide))
            has_bias = False
        scale = per_channel(given.quantization.scale * weights.quantization.scale)
        if result.quantization is not None and not has_bias:
            return _requantized(node, totals, scale)
        y = ops.cast(totals, F32) * scale
    if has_bias:
        bias = quantization.dequantized(node.value(bias_at), node.inputs[bias_at])
        y = y + per_channel(values.tensor(bias))
    return values.tensor(quantization.stored(node.activated(y), result))


def _requantized(node: Node, totals: Tracer, scale: Any) -> Tracer:
    """Quantise a layer's sums by one multiplication and one rounding. The activation then bounds the integers."""
    result = node.outputs[0]
    y = quantization.from_steps(ops.cast(totals, F32) * (scale / result.quantization.scale), result)
    if not (activation := node.option("fusedActivationFunction")):
        return y
    if activation > 3:
        raise UnsupportedError(f"the fused activation function {activation} is not supported on integers")
    ends = np.array([-np.inf, np.inf], F32)
    low, high = values.folded(lambda: quantization.stored(node.activated(values.tensor(ends)), result), [ends])
    return fn.clip(y, low, high)


def _arranged(w: Value, axes: Sequence[int]) -> Tracer:
    """The weights with their axes in this order. Constant ones are transposed once, as the model is loaded."""
    return values.tensor(w.transpose(axes) if isinstance(w, np.ndarray) else fn.transpose(values.tensor(w), axes))


def channels_first(x: Tracer, rank: int = 4) -> Tracer:
    return fn.moveaxis(arguments.require_rank(x, "the operator", rank, rank), -1, 1)


def channels_last(x: Tracer) -> Tracer:
    return fn.moveaxis(x, 1, -1)


def strides(node: Node, rank: int = 4) -> list[int]:
    return [node.option(f"stride{axis}") for axis in "DHW"[5 - rank :]]


def padding(node: Node) -> str:
    return "valid" if node.option("padding") else "same"


def _dilations(node: Node, rank: int) -> list[int]:
    return [node.option(f"dilation{axis}Factor", 1) for axis in "DHW"[5 - rank :]]


@OPERATORS.register("FULLY_CONNECTED")
def fully_connected(node: Node) -> Tracer:
    if node.option("weightsFormat"):
        raise UnsupportedError("shuffled weights are not supported")
    x = node[0]
    if not node.option("keepNumDims"):
        x = fn.reshape(x, (-1, node.value(1).shape[1]))
    return _layer(node, (0, 1, 2), x, lambda x, w: x @ _arranged(w, [1, 0]), channel=-1)


@OPERATORS.register("BATCH_MATMUL")
def batch_matmul(node: Node) -> Tracer:
    def product(x: Tracer, w: Value) -> Tracer:
        swapped = [*range(w.ndim - 2), w.ndim - 1, w.ndim - 2]
        return x @ (_arranged(w, swapped) if node.option("adjointRhs") else values.tensor(w))

    return _layer(node, (0, 1, 2), node[0].mT if node.option("adjointLhs") else node[0], product, channel=-1)


def _convolution(node: Node, axes: Sequence[int]) -> Tracer:
    """A convolution layer with its channels last. `axes` transposes the weights to [out, in, kernel...]."""
    rank = len(axes)

    def product(x: Tracer, w: Value) -> Tracer:
        filters = _arranged(w, axes)
        channels = x.sizes[1].value
        inputs = filters.sizes[1].value
        if channels is None and node.inputs[0].shape:
            channels = node.inputs[0].shape[-1]  # which conv then checks
        groups = max(channels // inputs, 1) if channels and inputs else 1
        steps = strides(node, rank)
        gaps = _dilations(node, rank)
        return fn.conv(x, filters, stride=steps, padding=padding(node), dilation=gaps, groups=groups)

    return channels_last(_layer(node, (0, 1, 2), channels_first(node[0], rank), product, channel=1))


def _transposed_convolution(node: Node, axes: Sequence[int]) -> Tracer:
    """A transposed convolution layer, whose first operand is the shape of the result.

    `axes` transposes the weights to [in, out, kernel...].
    """
    rank = len(axes)
    wanted = node.exprs(0)
    if len(wanted) != rank:
        raise ShapeError(f"the result's shape has {len(wanted)} sizes, not {rank}")

    def product(x: Tracer, w: Value) -> Tracer:
        filters = _arranged(w, axes)
        steps = strides(node, rank)
        gaps = _dilations(node, rank)
        crops: list[Any] = []
        extras: list[Any] = []
        for length, size, step, gap, out in zip(x.sizes[2:], filters.sizes[2:], steps, gaps, wanted[1:-1], strict=True):
            span = (size - 1) * gap + 1
            count = algebra.ceildiv(out, step)
            low = algebra.maximum((count - 1) * step + span - out, 0) // 2 if padding(node) == "same" else algebra.ZERO
            high = (length - 1) * step + span - low - out
            crops.append(values.integers(values.symbolic([low, algebra.maximum(high, 0)])))
            extras += values.integers(values.symbolic([algebra.maximum(-high, 0)]))
        return fn.conv_transpose(x, filters, stride=steps, padding=crops, output_padding=extras, dilation=gaps)

    return channels_last(_layer(node, (2, 1, 3), channels_first(node[2], rank), product, channel=1))


OPERATORS.add("CONV_2D", partial(_convolution, axes=[0, 3, 1, 2]))
OPERATORS.add("DEPTHWISE_CONV_2D", partial(_convolution, axes=[3, 0, 1, 2]))
OPERATORS.add("CONV_3D", partial(_convolution, axes=[4, 3, 0, 1, 2]))
OPERATORS.add("TRANSPOSE_CONV", partial(_transposed_convolution, axes=[3, 0, 1, 2]))
OPERATORS.add("CONV_3D_TRANSPOSE", partial(_transposed_convolution, axes=[4, 3, 0, 1, 2]))
