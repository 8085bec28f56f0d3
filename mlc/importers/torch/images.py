"""Convolutions and pools, and the operators for their gradients."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.base.dtypes import I64, widened
from mlc.base.functions import Combiner
from mlc.frontend import functions as fn
from mlc.frontend.functions import pooling, reductions, windows
from mlc.frontend.functions.products import contract
from mlc.frontend.functions.windows import Slide
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers.torch.interpreter import Call, converted, rule, shape


@rule("convolution")
def _convolution(
    call: Call,
    x: Tracer,
    w: Tracer,
    bias: Tracer | None,
    stride: Sequence[int],
    padding: Sequence[Any],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[Any],
    groups: int,
) -> Tracer:
    options: dict[str, Any] = {"stride": stride, "padding": list(padding), "dilation": dilation, "groups": groups}
    if is_transposed:
        y = fn.conv_transpose(at_least_float32(x), at_least_float32(w), output_padding=list(output_padding), **options)
    else:
        y = fn.conv(at_least_float32(x), at_least_float32(w), **options)
    return y if bias is None else y + ops.expand(at_least_float32(bias), range(1, y.ndim - 1))


@rule("convolution_backward")
def _convolution_backward(
    call: Call,
    grad: Tracer,
    x: Tracer,
    w: Tracer,
    bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[Any],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[Any],
    groups: int,
    wanted: Sequence[bool],
) -> list[Tracer | None]:
    """A transposed convolution is the gradient of a plain one, so there the input and the gradient trade roles."""
    grad, x, w = map(at_least_float32, (grad, x, w))
    large, small = (grad, x) if is_transposed else (x, grad)
    slides = windows.laid_out(large, w.sizes[2:], stride, list(padding), dilation)
    if is_transposed:
        x_grad = fn.conv(grad, w, stride=stride, padding=list(padding), dilation=dilation, groups=groups)
        x_grad = ops.window(x_grad, [0] * x.ndim, x.sizes, [1] * x.ndim)
    else:
        x_grad = _spread_back(grad, w, slides, x.sizes[2:], groups)
    results = [x_grad, _filter_gradient(large, small, slides, groups), grad.sum((0, *range(2, grad.ndim)))]
    return [result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)]


def _spread_back(y: Tracer, w: Tracer, slides: Sequence[Slide], lengths: Shape, groups: int) -> Tracer:
    """The transpose of the convolution over these windows of an image with these spatial sizes."""

    def sized(e: Expr) -> Any:
        return number(current().scope, algebra.maximum(e, 0))

    reached = [
        (count - 1) * slide.stride + slide.span - slide.low for count, slide in zip(y.sizes[2:], slides, strict=True)
    ]
    excesses = [end - length for end, length in zip(reached, lengths, strict=True)]
    x = fn.conv_transpose(
        y,
        w,
        stride=[slide.stride for slide in slides],
        padding=[(sized(slide.low), sized(excess)) for slide, excess in zip(slides, excesses, strict=True)],
        output_padding=[sized(-excess) for excess in excesses],
        dilation=[slide.dilation for slide in slides],
        groups=groups,
    )
    return ops.as_shape(x, (*x.sizes[:2], *lengths))


def _filter_gradient(x: Tracer, grad: Tracer, slides: Sequence[Slide], groups: int) -> Tracer:
    """For each group, the product of the gradient and the patches, summed over the batch and the windows."""
    rank = len(slides)
    batch, outputs, *counts = grad.sizes
    patches = windows.channels_last_patches(
        x, [slide._replace(number=n) for slide, n in zip(slides, counts, strict=True)]
    )
    patches = ops.reshape(patches, (*patches.sizes[:-1], groups, x.sizes[1] // groups))
    patches = ops.move_axes(patches, [patches.ndim - 2], [0])
    grouped = ops.move_axes(ops.reshape(grad, (batch, groups, outputs // groups, *counts)), [0], [2])
    filters = contract(grouped, patches, 1, 1 + rank)
    return ops.move_axes(ops.reshape(filters, (outputs, *filters.sizes[2:])), [1 + rank], [1])


def _rank(call: Call) -> int:
    """The number of spatial axes, which the operator's name gives."""
    return next(rank for rank in (1, 2, 3) if f"{rank}d" in str(call.node.target))


def _batched(x: Tracer, rank: int) -> Tracer:
    """The input of a pool with a batch axis, which PyTorch lets a single image lack."""
    return ops.expand(x, [0]) if x.ndim == rank + 1 else x


def _like(given: Tracer, y: Tracer) -> Tracer:
    """The result of a pool, without a batch axis if its input had none."""
    return y if y.ndim == given.ndim else y[0]


def _slides(x: Tracer, size: Sequence[Any], stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> list[Slide]:
    sizes = shape(windows.per_axis(list(size), x.ndim - 2, "kernel_size"))
    slides = windows.laid_out(x, sizes, stride or size, padding, dilation)
    return list(map(Slide.rounded_up, slides, x.sizes[2:])) if ceil_mode else slides


def _flat_positions(lengths: Shape) -> Tracer:
    return ops.reshape(ops.iota((algebra.product(lengths),)), lengths)


def _maxima_and_positions(patches: Tracer, positions: Tracer, rank: int) -> list[Tracer]:
    """The patches are [batch, channels, position in the window..., window...]. Of equal maxima, the first counts."""
    axes = range(2, 2 + rank)
    maxima = ops.reduce(patches, axes, Combiner.MAX)
    is_chosen = (patches == ops.expand(maxima, axes)) | (patches != patches)
    return [maxima, ops.reduce(fn.where(is_chosen, positions, algebra.INT_MAX), axes, Combiner.MIN)]


@rule("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    call: Call,
    given: Tracer,
    size: Sequence[Any],
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Tracer]:
    x = _batched(given, _rank(call))
    slides = _slides(x, size, stride, padding, dilation, ceil_mode)
    patches = windows.patches(x, slides, reductions.identity_value(Combiner.MAX, x.dtype).real)
    positions = windows.patches(_flat_positions(x.sizes[2:]), slides, algebra.INT_MAX)
    return [_like(given, y) for y in _maxima_and_positions(patches, positions, len(slides))]


@rule("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
@rule("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward")
def _max_pool_backward(call: Call, grad: Tracer, x: Tracer, *options_and_positions: Any) -> Tracer:
    return _added_at(options_and_positions[-1], grad, x, _rank(call))


def _added_at(positions: Tracer, grad: Tracer, x: Tracer, rank: int) -> Tracer:
    """Zeros in the shape of x, to whose planes the gradient is added at flat positions."""
    planes = algebra.product(x.sizes[:-rank])
    flat = (planes, algebra.product(grad.sizes[-rank:]))
    zeros = ops.full((planes, algebra.product(x.sizes[-rank:])), 0, widened(grad.dtype))
    indices = [ops.iota(flat, 0), ops.reshape(ops.broadcast(positions, grad.sizes), flat)]
    return ops.reshape(
        ops.scatter(zeros, indices, [0, 1], ops.reshape(at_least_float32(grad), flat), Combiner.ADD), x.sizes
    )


@rule("replication_pad1d_backward", "replication_pad2d_backward", "replication_pad3d_backward")
def _replication_pad_backward(call: Call, grad: Tracer, x: Tracer, pad: Sequence[Any]) -> Tracer:
    rank = _rank(call)
    positions = ops.scalar(0, I64)
    for axis, low in zip(range(rank), pad[-2::-2], strict=True):
        length = x.shape[axis - rank]
        positions = positions * length + fn.clip(ops.iota(grad.sizes[-rank:], axis) - low, 0, length - 1)
    return _added_at(positions, grad, x, rank)


class _Averaging:
    """The windows of an average pool, and the divisor of each."""

    def __init__(
        self,
        x: Tracer,
        size: Sequence[Any],
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> None:
        self.slides = _slides(x, size, stride, padding, 1, ceil_mode)
        borders = [(slide.low, slide.low) if counts_padding else (ZERO, ZERO) for slide in self.slides]
        self.divisors = (
            pooling.window_counts(x, self.slides, borders) if divisor is None else converted(divisor, x.dtype)
        )


@rule("avg_pool2d", "avg_pool3d")
def _average_pool(call: Call, given: Tracer, *options: Any) -> Tracer:
    x = at_least_float32(_batched(given, _rank(call)))
    pool = _Averaging(x, *options)
    sums = ops.reduce(windows.patches(x, pool.slides, 0), range(2, x.ndim), Combiner.ADD)
    return _like(given, sums / pool.divisors)


@rule("avg_pool2d_backward", "avg_pool3d_backward")
def _average_pool_backward(call: Call, grad: Tracer, given: Tracer, *options: Any) -> Tracer:
    x = at_least_float32(_batched(given, _rank(call)))
    pool = _Averaging(x, *options)
    shares = at_least_float32(_batched(grad, x.ndim - 2)) / pool.divisors
    planes = ops.reshape(shares, (x.sizes[0] * x.sizes[1], ONE, *shares.sizes[2:]))
    ones = ops.full((ONE, ONE, *(slide.size for slide in pool.slides)), 1, x.dtype)
    return ops.reshape(_spread_back(planes, ones, pool.slides, x.sizes[2:], 1), given.sizes)


def _adaptive_bounds(length: Any, count: Any) -> tuple[Tracer, Tracer]:
    """Where each window of an adaptive pool starts and ends. They may overlap."""
    windows = ops.iota(shape([count]))
    return windows * length // count, ((windows + 1) * length + count - 1) // count


def _adaptive_windows(x: Tracer, axis: int, count: Any) -> tuple[Tracer, Tracer]:
    """An axis split into [window, position in it], and which positions count. The others repeat a window's last."""
    length = x.shape[axis]
    starts, ends = _adaptive_bounds(length, count)
    is_even = x.sizes[axis] % shape([count])[0] == 0
    longest = length // count if is_even else (length + count - 1) // count + 1
    positions = starts[:, None] + ops.iota(shape([longest]))
    if is_even:
        return fn.reshape(x, (*x.shape[:axis], count, longest, *x.shape[axis + 1 :])), fn.ones(positions.shape, bool)
    return fn.take(x, fn.minimum(positions, ends[:, None] - 1), axis), positions < ends[:, None]


@rule("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average_pool(call: Call, given: Tracer, counts: Sequence[Any]) -> Tracer:
    x = at_least_float32(given)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        split, is_inside = _adaptive_windows(x, axis, count)
        is_inside = ops.expand(is_inside, range(2, split.ndim - axis))
        x = fn.where(is_inside, split, 0).sum(axis + 1) / ops.cast(is_inside, x.dtype).sum(1)
    return x


@rule("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def _adaptive_average_pool_backward(call: Call, given: Tracer, x: Tracer) -> Tracer:
    grad = at_least_float32(given)
    for axis in range(x.ndim - _rank(call), x.ndim):
        starts, ends = (bound[:, None] for bound in _adaptive_bounds(x.shape[axis], grad.shape[axis]))
        positions = ops.iota(x.sizes[axis : axis + 1])
        shares = fn.moveaxis(grad, axis, -1)[..., None] / ops.cast(ends - starts, grad.dtype)
        grad = fn.moveaxis(fn.where((starts <= positions) & (positions < ends), shares, 0).sum(-2), -1, axis)
    return grad


@rule("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(call: Call, given: Tracer, counts: Sequence[Any]) -> list[Tracer]:
    rank = len(counts)
    x = _batched(given, rank)

    def patches(images: Tracer) -> Tracer:
        for axis in reversed(range(rank)):
            images = _adaptive_windows(images, 2 + axis, counts[axis])[0]
        return ops.move_axes(images, range(3, images.ndim, 2), range(2, 2 + rank))

    positions = ops.expand(_flat_positions(x.sizes[2:]), [0, 1])
    return [_like(given, y) for y in _maxima_and_positions(patches(x), patches(positions), rank)]
