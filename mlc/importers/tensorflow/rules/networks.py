"""Activations, normalisations, convolutions and pools. TensorFlow has channels last unless `data_format` says not."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import F32
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers.operators import extremes, lookups
from mlc.importers.tensorflow.operators import Site, operator
from mlc.importers.values import Value, expressions, known

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772
_FORMATS = ("NHWC", "NCHW", "NDHWC", "NCDHW", "CHANNELS_LAST", "CHANNELS_FIRST")
# The attributes that `_Window` reads.
_UNDILATED_WINDOW = "data_format explicit_paddings padding strides"
_WINDOW = f"{_UNDILATED_WINDOW} dilations"


@operator("Relu")
def relu(x: Tracer) -> Tracer:
    return fn.maximum(x, 0)


@operator("Relu6")
def relu6(x: Tracer) -> Tracer:
    return fn.clip(x, 0, 6)


@operator("LeakyRelu")
def leaky_relu(x: Tracer, *, alpha: float = 0.2) -> Tracer:
    return fn.where(x > 0, x, x * alpha)


@operator("Elu")
def elu(x: Tracer) -> Tracer:
    return fn.where(x < 0, fn.expm1(x), x)


@operator("Selu")
def selu(x: Tracer) -> Tracer:
    return fn.where(x < 0, _SELU_SCALE * _SELU_ALPHA * fn.expm1(x), _SELU_SCALE * x)


@operator("Softplus")
def softplus(x: Tracer) -> Tracer:
    return fn.logaddexp(x, 0)


@operator("Softsign")
def softsign(x: Tracer) -> Tracer:
    return x / (abs(x) + 1)


@operator("Softmax")
def softmax(x: Tracer) -> Tracer:
    return fn.softmax(x)


@operator("LogSoftmax")
def log_softmax(x: Tracer) -> Tracer:
    shifted = at_least_float32(x) - fn.max(x, -1, keepdims=True)
    return ops.cast(shifted - fn.log(fn.sum(fn.exp(shifted), -1, keepdims=True)), x.dtype)


@operator("SoftmaxCrossEntropyWithLogits", results="loss backprop")
def cross_entropy(logits: Tracer, labels: Tracer) -> tuple[Tracer, Tracer]:
    return -fn.sum(labels * log_softmax(logits), -1), fn.softmax(logits) - labels


@operator("SparseSoftmaxCrossEntropyWithLogits", results="loss backprop")
def sparse_cross_entropy(logits: Tracer, labels: Tracer) -> tuple[Tracer, Tracer]:
    loss = -fn.take_along_axis(log_softmax(logits), lookups.not_negative(labels)[:, None], 1)[:, 0]
    return loss, fn.softmax(logits) - ops.cast(labels[:, None] == fn.arange(logits.shape[1]), logits.dtype)


@operator("L2Loss")
def l2_loss(x: Tracer) -> Tracer:
    return fn.sum(x * x) / 2


def _channel_axis(x: Tracer, data_format: str) -> int:
    return x.ndim - 1 if arguments.choice(data_format, "data_format", _FORMATS).endswith(("C", "LAST")) else 1


def _per_channel(vector: Tracer, x: Tracer, channels: int) -> Tracer:
    vector = arguments.with_shape(vector, x.sizes[channels : channels + 1], "the channels and their parameters")
    return ops.expand(vector, range(1, x.ndim - channels))


@operator("BiasAdd", "BiasAddV1")
def bias_add(x: Tracer, bias: Tracer, *, data_format: str = "NHWC") -> Tracer:
    return x + _per_channel(bias, x, _channel_axis(x, data_format))


@operator("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", results="y batch_mean batch_variance")
def batch_norm(
    x: Tracer,
    scale: Tracer,
    offset: Tracer,
    mean: Tracer,
    variance: Tracer,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tracer]:
    """The normalised input, and the running mean and variance.

    Training uses the statistics of the batch. Keras computes its layer normalisation that way too.
    """
    channels = _channel_axis(x, data_format)
    z = ops.cast(x, scale.dtype)
    running = [mean, variance]
    if is_training:
        axes = [axis for axis in range(x.ndim) if axis != channels]
        rate = exponential_avg_factor
        count = ops.from_expr(algebra.product(x.sizes[axis] for axis in axes), z.dtype)
        mean = fn.mean(z, axes)
        variance = fn.var(z, axes)
        found = [mean, variance * (count / fn.maximum(count - 1, 1))]
        running = found if rate == 1 else [(1 - rate) * a + rate * b for a, b in zip(running, found, strict=True)]
    mean, factor, offset = (_per_channel(v, x, channels) for v in (mean, scale / fn.sqrt(variance + epsilon), offset))
    return [ops.cast((z - mean) * factor + offset, x.dtype), *running]


@operator("LRN")
def local_response(x: Tracer, *, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5) -> Tracer:
    squares = fn.pad(x * x, [(0, 0)] * (x.ndim - 1) + [(depth_radius, depth_radius)])
    neighbours = ops.iota(x.sizes[-1:])[:, None] + fn.arange(2 * depth_radius + 1)
    return x * (bias + alpha * fn.sum(squares[..., neighbours], -1)) ** -beta


@operator("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(x: Tracer, low: Tracer, high: Tracer, *, num_bits: int = 8, narrow_range: bool = False) -> Tracer:
    """Round to evenly spaced levels, after moving the range so that zero is one of them."""
    if not 2 <= num_bits <= 16:
        raise DomainError(f"num_bits must be from 2 to 16, not {num_bits}")
    first = int(narrow_range)
    last = 2**num_bits - 1
    step = (high - low) / (last - first)
    zero = fn.floor(fn.clip(first - low / step, first, last) + 0.5)
    least = (first - zero) * step
    most = (last - zero) * step
    levels = fn.floor((fn.clip(x, least, most) - least) * ((last - first) / (high - low)) + 0.5)
    return fn.where((low == 0) & (high == 0), 0, levels * step + least)


@operator("FakeQuantWithMinMaxArgs")
def fake_quant_args(
    x: Tracer, *, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False
) -> Tracer:
    return fake_quant(x, ops.scalar(min, F32), ops.scalar(max, F32), num_bits=num_bits, narrow_range=narrow_range)


class _Window:
    """The attributes of a convolution or a pool, which list every axis, as the front end's options."""

    def __init__(self, site: Site, x: Tracer, strides: Sequence[int] | None = None) -> None:
        attributes = site.node.attributes
        self.rank = x.ndim
        self.channels = _channel_axis(x, attributes.get("data_format", "NHWC"))
        self.images: Tracer = fn.moveaxis(x, self.channels, 1)
        self.stride = self.spatial(strides or attributes["strides"], "strides")
        self.dilation = self.spatial(attributes.get("dilations") or [1] * x.ndim, "dilations")
        self.padding: Any = arguments.choice(attributes["padding"], "padding", ("SAME", "VALID", "EXPLICIT")).lower()
        if self.padding == "explicit":
            widths = attributes["explicit_paddings"]
            self.padding = self.spatial(list(zip(widths[::2], widths[1::2], strict=True)), "padding", (0, 0))

    def spatial(self, items: Sequence[Any], what: str, neutral: Any = 1) -> list[Any]:
        """An attribute's entries for the spatial axes. Those for the batch and the channels must be `neutral`."""
        if len(items) != self.rank:
            raise ShapeError(f"{what} has {len(items)} entries, but the input has rank {self.rank}")
        if items[0] != neutral or items[self.channels] != neutral:
            raise UnsupportedError(f"{what} {list(items)} reaches across the batch or the channels")
        return [item for axis, item in enumerate(items) if axis not in (0, self.channels)]

    def covered(self, kernel: Sequence[Any]) -> Tracer:
        """The images from where the first window starts.

        With SAME padding, a stride above the kernel's size can leave some of an axis over. TensorFlow leaves it at the
        end of an image, but shares it between the two ends of a volume.
        """
        images = self.images
        if self.rank == 5 and self.padding == "same":
            for axis, (taps, stride, gap) in enumerate(zip(kernel, self.stride, self.dilation, strict=True), 2):
                size = images.sizes[axis]
                span = (taps - 1) * gap + 1
                skipped = algebra.maximum((size - 1) % max(stride, 1) + 1 - span, 0) // 2 * algebra.less(0, size)
                images = ops.narrow(images, axis, skipped, size - skipped)
        return images

    def restored(self, y: Tracer) -> Tracer:
        """A result with its channels moved back to where the input had them."""
        return fn.moveaxis(y, 1, self.channels)


def _outputs_first(filters: Tracer) -> Tracer:
    return ops.move_axes(filters, [filters.ndim - 1, filters.ndim - 2], [0, 1])


def _groups(channels: algebra.Expr, each: algebra.Expr) -> int:
    """The number of groups of a convolution. If a size is dynamic it is 1, which the convolution checks."""
    return max(channels.value // each.value, 1) if channels.value and each.value else 1


def _convolved(window: _Window, filters: Tracer, groups: int) -> Tracer:
    options: dict[str, Any] = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    return window.restored(
        fn.conv(window.covered(filters.sizes[:-2]), _outputs_first(filters), groups=groups, **options)
    )


@operator("Conv", "Conv2D", "Conv3D", reads=_WINDOW)
def conv(x: Tracer, filters: Tracer, *, site: Site) -> Tracer:
    window = _Window(site, x)
    return _convolved(window, filters, _groups(window.images.sizes[1], filters.sizes[-2]))


@operator("DepthwiseConv2dNative", reads=_WINDOW)
def depthwise_conv(x: Tracer, filters: Tracer, *, site: Site) -> Tracer:
    *kernel, channels, multiplier = filters.sizes
    groups = arguments.static_int(filters.shape[-2], "the number of channels")
    return _convolved(_Window(site, x), ops.reshape(filters, (*kernel, 1, channels * multiplier)), groups)


@operator("Conv2DBackpropInput", "Conv3DBackpropInputV2", reads=_WINDOW)
def conv_transpose(shape: Value, filters: Tracer, x: Tracer, *, site: Site) -> Tracer:
    """The transposed convolution of x, whose result has `shape`, or has it as its spatial part.

    The padding is that of the convolution which this undoes.
    """
    window = _Window(site, x)
    sizes = list(expressions(shape))
    groups = 1
    if len(sizes) == x.ndim:
        groups = _groups(sizes.pop(window.channels), filters.sizes[-2])
        del sizes[0]
    crops: list[tuple[Any, Any]] = []
    extras: list[Any] = []
    for k, (size, given) in enumerate(zip(sizes, window.images.sizes[2:], strict=True)):
        whole = (given - 1) * window.stride[k] + (filters.sizes[k] - 1) * window.dilation[k] + 1
        low = algebra.maximum(whole - size, 0) // 2 if window.padding == "same" else algebra.ZERO
        if not isinstance(window.padding, str):
            low += window.padding[k][0]
        crops.append((_integer(low), _integer(algebra.maximum(whole - low - size, 0))))
        extras.append(_integer(algebra.maximum(low + size - whole, 0)))
    options: dict[str, Any] = {"stride": window.stride, "dilation": window.dilation, "groups": groups}
    y = fn.conv_transpose(window.images, _outputs_first(filters), padding=crops, output_padding=extras, **options)
    return window.restored(ops.as_shape(y, (*y.sizes[:2], *sizes)))


def _integer(e: algebra.Expr) -> Any:
    return number(current().scope, e)


@operator("MaxPool", "MaxPool3D", reads=_UNDILATED_WINDOW)
def max_pool(x: Tracer, *, ksize: list[int], strides: list[int], site: Site) -> Tracer:
    seen = extremes.from_finite_start(x, "max") if x.ndim == 4 else extremes.without_nan(x, "max")
    window = _Window(site, seen, strides)
    kernel = window.spatial(ksize, "ksize")
    return window.restored(fn.max_pool(window.covered(kernel), kernel, stride=window.stride, padding=window.padding))


@operator("MaxPoolV2", reads=_UNDILATED_WINDOW)
def max_pool_v2(x: Tracer, ksize: Value, strides: Value, *, site: Site) -> Tracer:
    return max_pool(x, ksize=known(ksize, "ksize").tolist(), strides=known(strides, "strides").tolist(), site=site)


@operator("AvgPool", "AvgPool3D", reads=_UNDILATED_WINDOW)
def avg_pool(x: Tracer, *, ksize: list[int], site: Site) -> Tracer:
    window = _Window(site, x)
    options: dict[str, Any] = {"stride": window.stride, "padding": window.padding, "count_include_pad": False}
    kernel = window.spatial(ksize, "ksize")
    return window.restored(fn.avg_pool(window.covered(kernel), kernel, **options))


@operator("ExtractImagePatches", reads=_UNDILATED_WINDOW)
def image_patches(x: Tracer, *, ksizes: list[int], rates: list[int], site: Site) -> Tracer:
    window = _Window(site, x)
    kernel = [algebra.expr(size) for size in window.spatial(ksizes, "ksizes")]
    slides = windows.laid_out(window.images, kernel, window.stride, window.padding, window.spatial(rates, "rates"))
    patches = ops.transpose(windows.patches(window.images, slides, 0), [0, 4, 5, 2, 3, 1])
    return ops.reshape(patches, (*patches.sizes[:3], algebra.product(patches.sizes[3:])))
