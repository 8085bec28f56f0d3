"""Convolutions, and the attributes that lay windows over an image, which pools have too."""

from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import F32
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.functions.windows import Slide
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import quantized
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.quantized import centred
from mlc.importers.operators.integers import saturated
from mlc.importers.values import Value, integers, symbolic

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def auto_pad(node: Node) -> str:
    mode = node.choice("auto_pad", *_AUTO_PADS) if node.text("auto_pad", "") else "NOTSET"
    if mode != "NOTSET":
        node.ignore("pads")  # auto_pad replaces them
    return mode


def _per_axis(node: Node, name: str, count: int, default: int) -> list[int]:
    if len(found := node.integers(name, []) or [default] * count) != count:
        raise ShapeError(f"{name} must have {count} items, not {len(found)}")
    return found


def steps_of(node: Node, rank: int) -> dict[str, Any]:
    """The stride and the dilation of each spatial axis, as keyword arguments for the front end."""
    return {"stride": _per_axis(node, "strides", rank, 1), "dilation": _per_axis(node, "dilations", rank, 1)}


def pads_of(node: Node, rank: int) -> list[tuple[int, int]]:
    pads = _per_axis(node, "pads", 2 * rank, 0)
    return list(zip(pads[:rank], pads[rank:], strict=True))


def spatial_rank(node: Node, x: Tracer, kernel: Sequence[Any]) -> int:
    """The number of the image's spatial axes, which the kernel must have too."""
    rank = arguments.require_rank(x, node.operator, 3).ndim - 2
    if len(kernel) != rank:
        raise ShapeError(f"the kernel has {len(kernel)} spatial axes, but the input has {rank}")
    return rank


def layout(node: Node, x: Tracer, kernel: Sequence[Any]) -> dict[str, Any]:
    """The stride, dilation and padding, as the front end takes them."""
    rank = spatial_rank(node, x, kernel)
    steps = steps_of(node, rank)
    mode = auto_pad(node)
    if mode == "SAME_LOWER":
        slides = windows.laid_out(x, arguments.shape(kernel), padding="same", **steps)
        return {**steps, "padding": [integers(symbolic([slide.high, slide.low])) for slide in slides]}
    if mode == "NOTSET":
        return {**steps, "padding": pads_of(node, rank)}
    return {**steps, "padding": "valid" if mode == "VALID" else "same"}


def without_spare_elements(node: Node, x: Tracer, slides: Sequence[Slide], bias: int) -> Tracer:
    """The image without the borders that a SAME layout never reads, because its strides exceed its kernel.

    ONNX Runtime takes those for negative padding. It skips half of them at the start, after subtracting `bias`, which
    is 1 for a convolution and 0 for a pool, and 1 more for SAME_LOWER.
    """
    mode = auto_pad(node)
    if not mode.startswith("SAME"):
        return x
    if mode == "SAME_LOWER":
        bias += 1
    for axis, slide in enumerate(slides, 2):
        if algebra.proves_le(slide.stride, slide.span):
            continue
        length = x.sizes[axis]
        covered = (algebra.ceildiv(length, slide.stride) - 1) * slide.stride + slide.span
        kept = algebra.minimum(algebra.maximum(covered, 0), length)
        x = ops.narrow(x, axis, algebra.maximum((length - kept - bias) // 2, 0), kept)
    return x


def kernel_of(node: Node, w: Tracer) -> Sequence[Any]:
    """The spatial sizes of the weights, which `kernel_shape` may repeat."""
    stated = arguments.shape(node.integers("kernel_shape", []))
    if stated:
        arguments.with_shape(w, (*w.sizes[:2], *stated), "the weights and kernel_shape")
    return w.shape[2:]


def per_channel(vector: Tracer, rank: int) -> Tracer:
    """A vector, expanded so that it broadcasts along axis 1 of an array of this rank."""
    return ops.expand(arguments.require_rank(vector, "a parameter per channel", 1, 1), range(1, rank - 1))


def with_bias(y: Tracer, bias: Tracer | None) -> Tracer:
    return y if bias is None else y + per_channel(arguments.with_shape(bias, y.sizes[1:2], "bias and channels"), y.ndim)


@rule("Conv")
def conv(node: Node, x: Tracer, w: Tracer, bias: Tracer | None = None) -> Tracer:
    def correlate(x: Tracer, w: Tracer) -> Tracer:
        kernel = kernel_of(node, w)
        slides = windows.unpadded(arguments.shape(kernel), **steps_of(node, spatial_rank(node, x, kernel)))
        x = without_spare_elements(node, x, slides, bias=1)
        return fn.conv(x, w, groups=node.integer("group", 1), **layout(node, x, kernel))

    exact = quantized.product_in_integers(correlate, x, w, bias, axes=(0, 1 - x.ndim))
    return with_bias(correlate(x, w), bias) if exact is None else exact


@rule("ConvInteger", values=range(4))
def conv_integer(node: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None) -> Tracer:
    return conv(node, centred(x, x_zero, x.ndim - 2), centred(w, w_zero, w.ndim - 1))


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
    sums = with_bias(conv_integer(node, x, w, x_zero, w_zero), bias)
    factor = x_scale.reshape(()) * quantized.along(w_scale, x.ndim - 2) / y_scale.reshape(())
    return saturated(sums.astype(F32) * factor, y_zero.reshape(()))


@rule("ConvTranspose")
def conv_transpose(node: Node, x: Tracer, w: Tracer, bias: Tracer | None = None) -> Tracer:
    rank = arguments.require_rank(x, node.operator, 3).ndim - 2
    mode = auto_pad(node)
    steps = steps_of(node, rank)
    extras = _per_axis(node, "output_padding", rank, 0)
    kernel = arguments.shape(kernel_of(node, w))
    padding: list[Any] = pads_of(node, rank) if mode == "NOTSET" else [0] * rank
    if "output_shape" in node or mode.startswith("SAME"):
        stated = node.integers("output_shape", [])[-rank:]
        for k, (size, slide) in enumerate(zip(x.sizes[2:], windows.unpadded(kernel, **steps), strict=True)):
            wanted = stated[k] if stated else size * slide.stride
            excess = (size - 1) * slide.stride + slide.span + extras[k] - wanted
            total = algebra.maximum(excess, 0)
            missing = total - excess if stated else 0  # only a stated shape is filled up past the last window
            low = total // 2 if mode == "SAME_UPPER" else total - total // 2
            before, after, extras[k] = integers(symbolic([low, total - low, extras[k] + algebra.expr(missing)]))
            padding[k] = before, after
    y = fn.conv_transpose(x, w, padding=padding, output_padding=extras, groups=node.integer("group", 1), **steps)
    return with_bias(y, bias)


def flat_positions(sizes: Sequence[Expr]) -> Tracer:
    """An array of these sizes that holds the row-major position of each element."""
    return ops.reshape(ops.iota((algebra.product(sizes),)), sizes)


@rule("Col2Im", values=[1, 2])
def col2im(node: Node, columns: Tracer, image_shape: Value, block_shape: Value) -> Tracer:
    """Put columns of patches back into an image, by adding each element to the pixel that it would be read from.

    Elements of the padding are added to a spare pixel, which is dropped.
    """
    image = arguments.shape(integers(image_shape))
    block = integers(block_shape)
    pixels = algebra.product(image)
    grid = flat_positions((algebra.ONE, algebra.ONE, *image))
    slides = windows.laid_out(grid, arguments.shape(block), **layout(node, grid, block))
    targets = windows.patches(grid, slides, -1).ravel()
    planes = arguments.require_rank(columns, "Col2Im", 3, 3).reshape(columns.shape[0], -1, targets.shape[0])
    message = "for this image and block, axis 1 of the columns must have size {0}, not {1}"
    arguments.require_equal(planes.sizes[1] * algebra.product(arguments.shape(block)), columns.sizes[1], message)
    sums = ops.full((*planes.sizes[:2], pixels + 1), 0, columns.dtype).at[:, :, targets].add(planes)
    return ops.reshape(sums[..., :-1], (*planes.sizes[:2], *image))
