"""Normalisations. Each computes in at least float32, and rounds once."""

from collections.abc import Iterable

from mlc.base.dtypes import F64
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.functions.linalg import vector_norm
from mlc.frontend.functions.lookups import sliding_window_view
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.convolutions import per_channel
from mlc.importers.onnx.node import Node, dtype_of, rule, type_code
from mlc.importers.values import Value, folded, tensor


def _moments(x: Tracer, axes: Iterable[int]) -> tuple[Tracer, Tracer]:
    """The mean and the variance, with the reduced axes kept."""
    axes = tuple(axes)
    mean = fn.mean(x, axes, keepdims=True)
    return mean, fn.mean(fn.square(x - mean), axes, keepdims=True)


def _stashed(node: Node, x: Tracer) -> Tracer:
    """The input in the dtype of the statistics: `stash_type`, but at least float32 and at least its own."""
    return x.astype(F64) if node.integer("stash_type", 1) == type_code(F64) else at_least_float32(x)


def _standardized(node: Node, x: Tracer, axes: Iterable[int]) -> tuple[Tracer, Tracer, Tracer]:
    """x with mean 0 and variance 1 over the axes, then its mean and the inverse of its standard deviation."""
    x = _stashed(node, x)
    mean, variance = _moments(x, axes)
    inverse = 1 / fn.sqrt(variance + node.real("epsilon", 1e-5))
    return (x - mean) * inverse, mean, inverse


def _channels_scaled(x: Tracer, scale: Tracer, bias: Tracer) -> Tracer:
    scale, bias = (arguments.with_shape(v, x.sizes[1:2], "a parameter and the channels") for v in (scale, bias))
    return x * per_channel(scale, x.ndim) + per_channel(bias, x.ndim)


def _trailing_axes(node: Node, x: Tracer) -> range:
    return range(arguments.axis(node.integer("axis", -1), x.ndim), x.ndim)


@rule("BatchNormalization", values=range(1, 5))
def batch_normalization(node: Node, given: Tracer, *parameters: Value) -> Tracer | tuple[Tracer, ...]:
    x = at_least_float32(given[:, None] if given.ndim == 1 else given)
    if not node.integer("spatial", 1) or (node.opset < 14 and any(node.outputs[1:])):
        raise UnsupportedError("BatchNormalization is supported for training only from opset 14, and only if spatial")

    def affine() -> tuple[Tracer, Tracer, Tracer]:
        scale, bias, mean, variance = (tensor(parameter).astype(x.dtype) for parameter in parameters)
        return mean, scale / fn.sqrt(variance + node.real("epsilon", 1e-5)), bias

    if not node.integer("training_mode", 0):
        node.ignore("momentum")
        mean, factor, bias = map(tensor, folded(affine, parameters))
        y = _channels_scaled(x - per_channel(mean, x.ndim), factor, bias)
        return y.astype(given.dtype).reshape(given.shape)
    scale, bias, *running = map(tensor, parameters)
    axes = [0, *range(2, x.ndim)]
    momentum = node.real("momentum", 0.9)
    y = _channels_scaled(_standardized(node, x, axes)[0], scale, bias).astype(given.dtype).reshape(given.shape)
    pairs = zip(running, _moments(x, axes), strict=True)
    return y, *((old * momentum + new.ravel() * (1 - momentum)).astype(old.dtype) for old, new in pairs)


@rule("InstanceNormalization")
def instance_normalization(node: Node, x: Tracer, scale: Tracer, bias: Tracer) -> Tracer:
    return _channels_scaled(_standardized(node, x, range(2, x.ndim))[0], scale, bias).astype(x.dtype)


@rule("GroupNormalization")
def group_normalization(node: Node, x: Tracer, scale: Tracer, bias: Tracer) -> Tracer:
    groups = windows.positive(node.integer("num_groups"), "num_groups")
    grouped = ops.reshape(x, (x.sizes[0], groups, x.sizes[1] // groups, *x.sizes[2:]))
    y = _standardized(node, grouped, range(2, grouped.ndim))[0]
    if node.opset < 21:  # which had a scale and a bias for each group
        return ops.reshape(_channels_scaled(y, scale, bias), x.sizes).astype(x.dtype)
    return _channels_scaled(ops.reshape(y, x.sizes), scale, bias).astype(x.dtype)


@rule("LayerNormalization")
def layer_normalization(node: Node, x: Tracer, scale: Tracer, bias: Tracer | None = None) -> tuple[Tracer, ...]:
    y, *statistics = _standardized(node, x, _trailing_axes(node, x))
    y = y * ops.broadcast(scale, x.sizes)
    y = (y if bias is None else y + ops.broadcast(bias, x.sizes)).astype(x.dtype)
    if not any(node.outputs[1:]):
        return (y,)
    return y, *(value.astype(dtype_of(node.integer("stash_type", 1))) for value in statistics)


@rule("RMSNormalization", "SimplifiedLayerNormalization")  # the second is ONNX Runtime's, in ONNX's own domain
def rms_normalization(node: Node, x: Tracer, scale: Tracer) -> tuple[Tracer, ...]:
    x = _stashed(node, x)
    power = fn.mean(fn.square(x), tuple(_trailing_axes(node, x)), keepdims=True)
    root = fn.sqrt(power + node.real("epsilon", 1e-5))
    y = (x / root * ops.broadcast(scale, x.sizes)).astype(scale.dtype)
    return (y, 1 / root) if node.wants(1) else (y,)


@rule("MeanVarianceNormalization")
def mean_variance_normalization(node: Node, x: Tracer) -> Tracer:
    mean, variance = _moments(at_least_float32(x), node.integers("axes", [0, 2, 3]) or range(x.ndim))
    return ((x - mean) / (fn.sqrt(variance) + node.real("epsilon", 1e-9))).astype(x.dtype)


@rule("LpNormalization")
def lp_normalization(node: Node, x: Tracer) -> Tracer:
    if (p := node.integer("p", 2)) not in (1, 2):
        raise DomainError(f"p must be 1 or 2, not {p}")
    norm = vector_norm(at_least_float32(x), axis=node.integer("axis", -1), keepdims=True, ord=p)
    return fn.where(norm == 0, 0, x / norm).astype(x.dtype)


@rule("LRN")
def local_response_normalization(node: Node, x: Tracer) -> Tracer:
    size = windows.positive(node.integer("size"), "size")
    widths = [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.ndim)]
    sums = sliding_window_view(fn.pad(fn.square(at_least_float32(x)), widths), size, 1).sum(-1)
    divisor = (node.real("bias", 1.0) + node.real("alpha", 1e-4) / size * sums) ** node.real("beta", 0.75)
    return (x / divisor).astype(x.dtype)
