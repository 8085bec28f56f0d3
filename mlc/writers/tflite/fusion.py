"""Joining a layer with the bias, the scale and the activation after it, as the format's operators allow."""

from collections import Counter

import numpy as np

from mlc.base.dtypes import F32, Array
from mlc.writers.tflite.model import Operator, Subgraph, Tensor

_ACTIVATION = "fusedActivationFunction"
_ACTIVATIONS = {"RELU": 1, "RELU6": 3}
_CHANNEL_AXES = {"CONV_2D": 0, "CONV_3D": 4, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}  # of each layer's weights
_WITH_ACTIVATION = (*_CHANNEL_AXES, "MAX_POOL_2D", "AVERAGE_POOL_2D", "ADD", "SUB", "MUL")


def fuse(graph: Subgraph) -> None:
    uses = Counter([*graph.outputs, *(tensor for operator in graph.operators for tensor in operator.inputs)])
    kept: dict[Operator, None] = {}
    for operator in graph.operators:
        computed = [x for x in operator.inputs if x.data is None]
        layer = computed[0].producer if len(computed) == 1 and uses[computed[0]] == 1 else None
        is_open = layer in kept and not layer.options.get(_ACTIVATION) and computed[0].dtype == F32
        if layer is not None and is_open and _absorb(layer, operator):
            layer.outputs = operator.outputs
            layer.outputs[0].producer = layer
        else:
            kept[operator] = None
    graph.operators = list(kept)


def _absorb(layer: Operator, following: Operator) -> bool:
    """Change a layer so that it does what the following operator does too, if it can."""
    if following.type in _ACTIVATIONS and layer.type in _WITH_ACTIVATION:
        layer.options[_ACTIVATION] = _ACTIVATIONS[following.type]
        return True
    if layer.type not in _CHANNEL_AXES or (vector := _per_channel(layer, following)) is None:
        return False
    x, weights, bias = layer.inputs
    if weights.data is None or bias.data is None:
        return False
    if following.type in ("ADD", "SUB"):
        layer.inputs = [x, weights, _like(bias, bias.data + vector if following.type == "ADD" else bias.data - vector)]
        return True
    factors = vector if following.type == "MUL" else 1 / vector.astype(float)
    spread = np.expand_dims(factors, tuple(axis for axis in range(weights.rank) if axis != _CHANNEL_AXES[layer.type]))
    layer.inputs = [x, _like(weights, weights.data * spread), _like(bias, bias.data * factors)]
    return True


def _per_channel(layer: Operator, following: Operator) -> Array | None:
    """The constant that an operator applies to a layer's result, if it is one finite number for each channel."""
    if following.type not in ("ADD", "SUB", "MUL", "DIV"):
        return None
    first, second = following.inputs
    constant = second if first is layer.outputs[0] else first if following.type in ("ADD", "MUL") else None
    data = None if constant is None else constant.data
    if data is None or data.ndim > 1 or following.outputs[0].shape != layer.outputs[0].shape:
        return None
    is_regular = np.isfinite(data).all() and (following.type != "DIV" or data.all())
    return data.reshape(-1) if is_regular else None


def _like(tensor: Tensor, data: Array) -> Tensor:
    return Tensor(tensor.shape, F32, data.astype(F32))
