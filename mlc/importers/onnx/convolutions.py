"""Convolutions and pools: the operators whose attributes lay windows over an image."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.functions.windows import Slide
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import Value, integers, symbolic

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _auto_pad(node: Node) -> str:
    return node.choice("auto_pad", *_AUTO_PADS) if node.text("auto_pad", "") else "NOTSET"


def _per_axis(node: Node, name: str, count: int, default: int) -> list[int]:
    if len(found := node.integers(name, []) or [default] * count) != count:
        raise ShapeError(f"{name} must have {count} items, not {len(found)}")
    return found


def _steps(node: Node, rank: int) -> dict[str, Any]:
    return {"stride": _per_axis(node, "strides", rank, 1), "dilation": _per_axis(node, "dilations", rank, 1)}


def _pads(node: Node, rank: int) -> list[tuple[int, int]]:
    pads = _per_axis(node, "pads", 2 * rank, 0)
    return list(zip(pads[:rank], pads[rank:], strict=True))


def layout(node: Node, x: Tracer, kernel: Sequence[Any]) -> dict[str, Any]:
    """The stride, dilation and padding, as the front end takes them."""
    rank = arguments.require_rank(x, node.operator, 3).ndim - 2
    if len(kernel) != rank:
        raise ShapeError(f"the kernel has {len(kernel)} spatial axes, but the input has {rank}")
    steps, mode = _steps(node, rank), _auto_pad(node)
    if mode == "SAME_LOWER":
        slides = windows.laid_out(x, arguments.shape(kernel), padding="same", **steps)
        return {**steps, "padding": [integers(symbolic([slide.high, slide.low])) for slide in slides]}
    return {**steps, "padding": _pads(node, rank) if mode == "NOTSET" else "valid" if mode == "VALID" else "same"}


def per_channel(vector: Tracer, rank: int) -> Tracer:
    """A vector that broadcasts along axis 1."""
    return ops.expand(arguments.require_rank(vector, "a parameter per channel", 1, 1), range(1, rank - 1))


def with_bias(y: Tracer, bias: Tracer | None) -> Tracer:
    return y if bias is None else y + per_channel(arguments.with_shape(bias, y.sizes[1:2], "bias and channels"), y.ndim)


@rule("Conv")
def conv(node: Node, x: Tracer, w: Tracer, bias: Tracer | None = None) -> Tracer:
    return with_bias(fn.conv(x, w, groups=node.integer("group", 1), **layout(node, x, w.shape[2:])), bias)


@rule("ConvTranspose")
def conv_transpose(node: Node, x: Tracer, w: Tracer, bias: Tracer | None = None) -> Tracer:
    rank, mode = arguments.require_rank(x, node.operator, 3).ndim - 2, _auto_pad(node)
    steps, extras = _steps(node, rank), _per_axis(node, "output_padding", rank, 0)
    padding: list[Any] = _pads(node, rank) if mode == "NOTSET" else [0] * rank
    if "output_shape" in node or mode.startswith("SAME"):
        stated = node.integers("output_shape", [])[-rank:]
        for k, (size, slide) in enumerate(zip(x.sizes[2:], windows.unpadded(w.sizes[2:], **steps), strict=True)):
            wanted = stated[k] if stated else size * slide.stride
            excess = (size - 1) * slide.stride + slide.span + extras[k] - wanted
            total = algebra.maximum(excess, 0)
            low = total // 2 if mode == "SAME_UPPER" else total - total // 2
            before, after, extras[k] = integers(symbolic([low, total - low, extras[k] + total - excess]))
            padding[k] = before, after
    y = fn.conv_transpose(x, w, padding=padding, output_padding=extras, groups=node.integer("group", 1), **steps)
    return with_bias(y, bias)


def _pooling(node: Node, x: Tracer) -> dict[str, Any]:
    kernel = node.integers("kernel_shape")
    rounds_up = bool(node.integer("ceil_mode", 0)) and not _auto_pad(node).startswith("SAME")
    return {"kernel_size": kernel, "ceil_mode": rounds_up, **layout(node, x, kernel)}


def _patches(x: Tracer, fill: float, kernel_size: list[int], ceil_mode: bool, **options: Any) -> Tracer:
    slides = windows.laid_out(x, arguments.shape(kernel_size), **options)
    return windows.patches(x, list(map(Slide.rounded_up, slides, x.sizes[2:])) if ceil_mode else slides, fill)


def _positions(sizes: Sequence[Expr]) -> Tracer:
    return ops.reshape(ops.iota((algebra.product(sizes),)), sizes)


@rule("MaxPool")
def max_pool(node: Node, x: Tracer) -> Tracer | tuple[Tracer, Tracer]:
    options, axes = _pooling(node, x), tuple(range(2, x.ndim))
    y = fn.max_pool(x, **options)
    if not node.wants(1):
        return y
    values, positions = _patches(x, 0, **options), _patches(_positions(x.sizes), INT_MAX, **options)
    first = fn.min(fn.where((values == ops.expand(y, axes)) | (values != values), positions, INT_MAX), axes)
    if not node.integer("storage_order", 0):
        return y, first
    return y, _positions((*x.sizes[:2], *x.sizes[:1:-1])).transpose(0, 1, *axes[::-1]).ravel()[first]


@rule("AveragePool")
def average_pool(node: Node, x: Tracer) -> Tracer:
    options, counts_padding = _pooling(node, x), bool(node.integer("count_include_pad", 0))
    if counts_padding and options["ceil_mode"] and max(options["dilation"]) > 1:
        hint = "ONNX's reference and ONNX Runtime disagree on it. Pad the input, and leave out ceil_mode."
        raise UnsupportedError("a dilated AveragePool cannot have both ceil_mode and count_include_pad", hint=hint)
    return fn.avg_pool(x, count_include_pad=counts_padding, **options)


def _p_norm(node: Node, x: Tracer, axes: range, keepdims: bool) -> Tracer:
    if (p := node.integer("p", 2)) <= 0:
        raise DomainError(f"p must be positive, not {p}")
    return (fn.sum(abs(at_least_float32(x)) ** p, tuple(axes), keepdims=keepdims) ** (1 / p)).astype(x.dtype)


@rule("LpPool")
def lp_pool(node: Node, x: Tracer) -> Tracer:
    return _p_norm(node, _patches(x, 0, **_pooling(node, x)), range(2, x.ndim), False)


@rule("GlobalLpPool")
def global_lp_pool(node: Node, x: Tracer) -> Tracer:
    return _p_norm(node, x, range(2, x.ndim), True)


@rule("GlobalAveragePool")
def global_average_pool(node: Node, x: Tracer) -> Tracer:
    return fn.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(node: Node, x: Tracer) -> Tracer:
    return fn.max(x, tuple(range(2, x.ndim)), keepdims=True)


@rule("MaxUnpool", values=[2])
def max_unpool(node: Node, x: Tracer, indices: Tracer, output_shape: Value | None = None) -> Tracer:
    rank = x.ndim - 2
    per_axis = zip(
        x.shape[2:], node.integers("kernel_shape"), _steps(node, rank)["stride"], _pads(node, rank), strict=True
    )
    inferred = [*x.shape[:2], *((size - 1) * stride + kernel - sum(pads) for size, kernel, stride, pads in per_axis)]
    blank = fn.zeros(inferred if output_shape is None else integers(output_shape), x.dtype)
    arguments.require(indices >= 0, "an index of MaxUnpool is negative", "bounds")
    positions = arguments.with_shape(indices, x.sizes, "the indices and the values")
    return blank.ravel().at[positions.ravel()].set(x.ravel()).reshape(blank.shape)


@rule("Col2Im", values=[1, 2])
def col2im(node: Node, columns: Tracer, image_shape: Value, block_shape: Value) -> Tracer:
    """Adds each element to the pixel that it would be read from, and those of the padding to a spare one."""
    image, block = arguments.shape(integers(image_shape)), integers(block_shape)
    pixels, grid = algebra.product(image), _positions((algebra.ONE, algebra.ONE, *image))
    targets = _patches(grid, -1, block, False, **layout(node, grid, block)).ravel()
    planes = arguments.require_rank(columns, "Col2Im", 3, 3).reshape(columns.shape[0], -1, targets.shape[0])
    message = "for this image and block, axis 1 of the columns must have size {0}, not {1}"
    arguments.require_equal(planes.sizes[1] * algebra.product(arguments.shape(block)), columns.sizes[1], message)
    sums = ops.full((*planes.sizes[:2], pixels + 1), 0, columns.dtype).at[:, :, targets].add(planes)
    return ops.reshape(sums[..., :-1], (*planes.sizes[:2], *image))
