"""Pools, with their windows laid out as ONNX Runtime lays them."""

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO, Expr
from mlc.base.dtypes import DType, finfo, is_float, is_half
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import pooling, windows
from mlc.frontend.functions.windows import Slide
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.convolutions import (
    auto_pad,
    flat_positions,
    pads_of,
    spatial_rank,
    steps_of,
    without_spare_elements,
)
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import Value, integers


def _trimmed(node: Node, x: Tracer) -> Tracer:
    """The part of the image that the windows are laid over."""
    kernel = node.integers("kernel_shape")
    strides = steps_of(node, spatial_rank(node, x, kernel))["stride"]
    return without_spare_elements(node, x, windows.unpadded(arguments.shape(kernel), strides, 1), bias=0)


def _stated_slides(node: Node, x: Tracer) -> list[Slide]:
    """The windows along each spatial axis, with the padding that the attributes ask for."""
    kernel = node.integers("kernel_shape")
    rank = spatial_rank(node, x, kernel)
    mode = auto_pad(node)
    padding = pads_of(node, rank) if mode == "NOTSET" else 0
    slides = windows.laid_out(x, arguments.shape(kernel), padding=padding, **steps_of(node, rank))
    if not mode.startswith("SAME"):
        return slides
    for slide in slides:
        if slide.dilation > 1 and (node.operator == "AveragePool" or not algebra.proves_le(slide.stride, slide.size)):
            hint = "ONNX's reference and ONNX Runtime disagree on it. State the pads instead."
            raise UnsupportedError(f"this dilated {node.operator} cannot have auto_pad={mode}", hint=hint)
    return [_with_same_padding(slide, length, mode) for slide, length in zip(slides, x.sizes[2:], strict=True)]


def _with_same_padding(slide: Slide, length: Expr, mode: str) -> Slide:
    """The slide with the padding of a SAME mode.

    ONNX Runtime pads a dilated kernel only as much as it would a dense one, which then gives fewer windows.
    """
    dense = slide._replace(dilation=1).keeping_size(length)
    low, high = (dense.low, dense.high) if mode == "SAME_UPPER" else (dense.high, dense.low)
    return slide._replace(low=low, high=high, number=dense.number if slide.dilation == 1 else None)


def _slides(node: Node, x: Tracer) -> list[Slide]:
    """The stated windows, with more padding at the end of an axis where the last one sticks out."""
    rounds_up = bool(node.integer("ceil_mode", 0))
    stated = enumerate(_stated_slides(node, x), 2)
    return [_counted(slide, x.sizes[axis], axis, rounds_up) for axis, slide in stated]


def _counted(slide: Slide, length: Expr, axis: int, rounds_up: bool) -> Slide:
    """The slide with the number of its windows settled, and the padding at the end that the last one needs.

    The number of strides that fit an axis is rounded towards zero, unless `rounds_up`. So a kernel that overhangs the
    whole axis by less than a stride has one window, and by less than two it has none.
    """
    if slide.number is not None:
        return slide
    whole = slide.low + length + slide.high
    if algebra.proves_le(slide.span, slide.low + algebra.maximum(length, 1) + slide.high):
        return slide.rounded_up(length) if rounds_up else slide
    message = f"a kernel that spans {{1}} elements does not fit axis {axis}, which has {{0}} with its padding"
    arguments.require_at_least(whole, slide.span - 2 * slide.stride + 1, message, slide.span)
    room = whole - slide.span
    if rounds_up:
        last = algebra.minimum(algebra.ceildiv(room, slide.stride), (slide.low + length - 1) // slide.stride)
        overhang = algebra.maximum(last * slide.stride - room, 0)
    else:
        last = (room + algebra.less(room, 0) * (slide.stride - 1)) // slide.stride
        overhang = ZERO if slide.stride == 1 else algebra.maximum(-room, 0)
    return slide._replace(high=slide.high + overhang, number=algebra.maximum(last + 1, 0))


def lowest_maximum(dtype: DType) -> float:
    """What ONNX Runtime starts a maximum from: the lowest finite number. It computes float16 in float32."""
    return -np.inf if is_half(dtype) else float(finfo(dtype).min)


def _with_empty_windows(y: Tracer, x: Tracer, slides: list[Slide], value: float) -> Tracer:
    """The pooled array, with this value for each window that misses every element of x, as a dilated one can."""
    if all(slide.dilation == 1 for slide in slides):
        return y
    has_elements = pooling.window_maxima(fn.ones((1, 1, *x.shape[2:]), bool), slides)
    return fn.where(has_elements, y, value)


@rule("MaxPool")
def max_pool(node: Node, x: Tracer) -> Tracer | tuple[Tracer, Tracer]:
    """The maximum of each window, and if the node wants it, the flat position of its first occurrence."""
    sizes = x.sizes
    x = _trimmed(node, x)
    slides = _slides(node, x)
    is_column_major = node.integer("storage_order", 0)
    y = pooling.window_maxima(x, slides)
    if is_float(x.dtype):
        y = _with_empty_windows(y, x, slides, lowest_maximum(x.dtype))
    if not node.wants(1):
        return y
    axes = tuple(range(2, x.ndim))
    values = windows.patches(x, slides, 0)
    positions = windows.patches(_trimmed(node, flat_positions(sizes)), slides, INT_MAX)
    is_maximum = (values == ops.expand(y, axes)) | (values != values)
    first = fn.min(fn.where(is_maximum, positions, INT_MAX), axes)
    arguments.require(first != INT_MAX, "a window of MaxPool holds only padding, so its maximum has no index")
    if not is_column_major:
        return y, first
    return y, flat_positions((*sizes[:2], *sizes[:1:-1])).transpose(0, 1, *axes[::-1]).ravel()[first]


@rule("AveragePool")
def average_pool(node: Node, x: Tracer) -> Tracer:
    x = _trimmed(node, x)
    slides = _slides(node, x)
    rounds_up = node.integer("ceil_mode", 0)
    if not node.integer("count_include_pad", 0):
        return _with_empty_windows(pooling.window_means(x, slides, [(ZERO, ZERO)] * len(slides)), x, slides, 0)
    if rounds_up and any(slide.dilation > 1 for slide in slides):
        hint = "ONNX's reference and ONNX Runtime disagree on it. Pad the input, and leave out ceil_mode."
        raise UnsupportedError("a dilated AveragePool cannot have both ceil_mode and count_include_pad", hint=hint)
    counts_overhang = node.opset < 19 and not rounds_up  # ONNX Runtime then divides by the size of the kernel
    counted = slides if counts_overhang else _stated_slides(node, x)
    return pooling.window_means(x, slides, [(slide.low, slide.high) for slide in counted])


def _p_norm(node: Node, x: Tracer, axes: range, keepdims: bool) -> Tracer:
    if (p := node.integer("p", 2)) <= 0:
        raise DomainError(f"p must be positive, not {p}")
    return (fn.sum(abs(at_least_float32(x)) ** p, tuple(axes), keepdims=keepdims) ** (1 / p)).astype(x.dtype)


@rule("LpPool")
def lp_pool(node: Node, x: Tracer) -> Tracer:
    x = _trimmed(node, x)
    return _p_norm(node, windows.patches(x, _slides(node, x), 0), range(2, x.ndim), False)


@rule("GlobalLpPool")
def global_lp_pool(node: Node, x: Tracer) -> Tracer:
    return _p_norm(node, x, range(2, x.ndim), True)


@rule("GlobalAveragePool")
def global_average_pool(node: Node, x: Tracer) -> Tracer:
    return fn.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(node: Node, x: Tracer) -> Tracer:
    return fn.maximum(fn.max(x, tuple(range(2, x.ndim)), keepdims=True), lowest_maximum(x.dtype))


@rule("MaxUnpool", values=[2])
def max_unpool(node: Node, x: Tracer, indices: Tracer, output_shape: Value | None = None) -> Tracer:
    rank = x.ndim - 2
    per_axis = zip(
        x.shape[2:], node.integers("kernel_shape"), steps_of(node, rank)["stride"], pads_of(node, rank), strict=True
    )
    inferred = [*x.shape[:2], *((size - 1) * stride + kernel - sum(pads) for size, kernel, stride, pads in per_axis)]
    blank = fn.zeros(inferred if output_shape is None else integers(output_shape), x.dtype)
    arguments.require(indices >= 0, "an index of MaxUnpool is negative", "bounds")
    positions = arguments.with_shape(indices, x.sizes, "the indices and the values")
    return blank.ravel().at[positions.ravel()].set(x.ravel()).reshape(blank.shape)
