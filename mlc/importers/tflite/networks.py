"""Pools and normalisations. Images have their channels last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base.dtypes import F32
from mlc.frontend import functions as fn
from mlc.frontend.functions.lookups import sliding_window_view
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import extremes
from mlc.importers.tflite import quantization
from mlc.importers.tflite.layers import channels_first, channels_last, padding, strides
from mlc.importers.tflite.node import OPERATORS, Node, computes, on_reals

_SMALLEST_NORM = 1e-6


def _pool(function: Callable[..., Tracer], node: Node, x: Tracer, **options: Any) -> Tracer:
    size = node.option("filterHeight"), node.option("filterWidth")
    return channels_last(function(channels_first(x), size, stride=strides(node), padding=padding(node), **options))


def _mean(node: Node, x: Tracer) -> Tracer:
    return _pool(fn.avg_pool, node, x, count_include_pad=False)


@computes("MAX_POOL_2D")
def max_pool(node: Node) -> Tracer:
    return node.activated(_pool(fn.max_pool, node, extremes.without_nan(node[0], "max")))


@OPERATORS.register("AVERAGE_POOL_2D")
def average_pool(node: Node) -> Any:
    """The mean of each window. Of a quantized input it is that of the integers, with halves rounded away from zero."""
    if node.inputs[0].quantization is None:
        return on_reals(lambda node: node.activated(_mean(node, node[0])))(node)
    mean = _mean(node, ops.cast(node[0], F32))
    real = quantization.dequantized(fn.trunc(mean + fn.copysign(0.5, mean)), node.inputs[0])
    return quantization.stored(node.activated(values.tensor(real)), node.outputs[0])


@computes("L2_POOL_2D")
def l2_pool(node: Node) -> Tracer:
    """The root mean square of each window. Even without an activation, LiteRT clips it to the finite floats."""
    return node.activated(fn.minimum(fn.sqrt(_mean(node, fn.square(node[0]))), np.finfo(F32).max))


@computes("SOFTMAX")
def softmax(node: Node) -> Tracer:
    return fn.softmax(node[0] if node.option("beta") == 1 else node[0] * node.option("beta"))


@computes("LOG_SOFTMAX")
def log_softmax(node: Node) -> Tracer:
    shifted = node[0] - fn.max(node[0], -1, keepdims=True)
    return shifted - fn.log(fn.sum(fn.exp(shifted), -1, keepdims=True))


@computes("L2_NORMALIZATION")
def l2_normalization(node: Node) -> Tracer:
    norm = fn.sqrt(fn.sum(fn.square(node[0]), -1, keepdims=True))
    return node.activated(node[0] / fn.maximum(norm, _SMALLEST_NORM))


@computes("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: Node) -> Tracer:
    x = node[0]
    radius = node.option("radius")
    squares = fn.pad(fn.square(x), {-1: radius})
    nearby = fn.sum(sliding_window_view(squares, 2 * radius + 1, -1), -1)
    return x * (node.option("bias") + node.option("alpha") * nearby) ** -node.option("beta")


@computes("INSTANCE_NORM")
def instance_norm(node: Node) -> Tracer:
    """Circle's normalisation of each channel of each image. An operand of rank 3 is [batch, channels, length]."""
    x, gamma, beta = node.tensors
    axes, spread = ((2,), (-1, 1)) if x.ndim == 3 else ((1, 2), (-1,))
    deviation = fn.sqrt(fn.var(x, axes, keepdims=True) + node.option("epsilon"))
    return node.activated(
        (x - fn.mean(x, axes, keepdims=True)) / deviation * gamma.reshape(spread) + beta.reshape(spread)
    )


@computes("RMS_NORM")
def rms_norm(node: Node) -> Tracer:
    """Circle's normalisation by the root mean square along the last axis."""
    x, gamma = node.tensors
    return x / fn.sqrt(fn.mean(fn.square(x), -1, keepdims=True) + node.option("epsilon")) * gamma
