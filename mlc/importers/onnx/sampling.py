"""Operators that read an image between its pixels."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

from mlc.base.dtypes import I64
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.convolutions import kernel_of, layout, with_bias
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import Value, integers

Taps: TypeAlias = tuple[Tracer, Tracer]
"""Along one axis, the indices that each position reads and their weights, on a new first axis."""


def linear_taps(position: Tracer) -> Taps:
    index = fn.floor(position) + _counting(2, position.ndim).astype(position.dtype)
    return index, 1 - abs(position - index)


def _cubic_taps(position: Tracer) -> Taps:
    """The four taps of cubic interpolation, weighted by Keys's kernel with a = -0.75."""
    index = fn.floor(position) + (_counting(4, position.ndim) - 1).astype(position.dtype)
    d = abs(position - index)
    return index, fn.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)


def _zero_outside(taps: Taps, size: Any) -> Taps:
    index, weight = taps
    return index, fn.where((index >= 0) & (index < size), weight, 0)


def weighted_pixels(x: Tracer, leading: Sequence[Any], taps: Sequence[Taps]) -> Tracer:
    """The terms of an interpolation, each a pixel times its weight, with a first axis for each spatial axis's taps.

    `leading` indexes the axes before the spatial ones. A tap outside the image reads the nearest pixel of its border.
    """

    def placed(column: Tracer, axis: int) -> Tracer:
        return ops.expand(column, [other for other in range(len(taps)) if other != axis])

    sizes = x.shape[len(leading) :]
    indices = [placed(index.astype(I64).clip(0, sizes[axis] - 1), axis) for axis, (index, _) in enumerate(taps)]
    weight = reduce(fn.multiply, [placed(weight, axis) for axis, (_, weight) in enumerate(taps)])
    return fn.where(weight == 0, 0, x[*leading, *indices] * weight)


def _counting(size: Any, trailing: int) -> Tracer:
    """The numbers from 0 up to `size`, followed by `trailing` axes of size 1."""
    return ops.expand(fn.arange(size), range(1, 1 + trailing))


def _reflected(index: Tracer, size: Any, aligned: bool) -> Tracer:
    """Indices mirrored into an axis: about the centres of the outer pixels if `aligned`, else about their edges."""
    period = fn.maximum(2 * size - (2 if aligned else 0), 1)
    phase = index.astype(I64) % period
    return fn.minimum(phase, period - phase - (not aligned))


@rule("GridSample")
def grid_sample(node: Node, x: Tracer, grid: Tracer) -> Tracer:
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    aligned = bool(node.integer("align_corners", 0))
    rank = arguments.require_rank(x, "GridSample", 3).ndim - 2
    points = arguments.with_shape(grid, (x.sizes[0], *grid.sizes[1:][:rank], *arguments.shape(rank)), "grid and image")
    taps: list[Taps] = []
    for axis, size in enumerate(x.shape[2:]):
        unit = at_least_float32(points[:, None, ..., rank - 1 - axis]) + 1
        position = unit / 2 * (size - 1) if aligned else (unit * size - 1) / 2
        if mode == "nearest":
            index, weight = fn.rint(position)[None], fn.ones_like(position)[None]
        else:
            index, weight = linear_taps(position) if mode == "linear" else _cubic_taps(position)
        if padding == "reflection":
            index = _reflected(index, size, aligned)
        taps.append(_zero_outside((index, weight), size) if padding == "zeros" else (index, weight))
    leading = _counting(x.shape[0], rank + 1), _counting(x.shape[1], rank)
    return weighted_pixels(x, leading, taps).sum(tuple(range(rank))).astype(x.dtype)


@rule("DeformConv")
def deform_conv(
    node: Node, x: Tracer, w: Tracer, offset: Tracer, bias: Tracer | None = None, mask: Tracer | None = None
) -> Tracer:
    """A convolution whose kernel reads each pixel at an offset, by linear interpolation.

    It samples patches[batch, offset group, channel, kernel..., output...], and convolves with those as channels.
    """
    kernel = kernel_of(node, w)
    options = layout(node, x, kernel)
    rank = x.ndim - 2
    batch, channels = x.shape[:2]
    slides = windows.laid_out(x, w.sizes[2:], **options)
    groups = windows.positive(node.integer("offset_group", 1), "offset_group")
    outputs = windows.patches(x, slides, 0).shape[-rank:]
    shifts = offset.reshape(batch, groups, 1, *kernel, rank, *outputs)
    taps: list[Taps] = []
    for axis, (slide, size) in enumerate(zip(slides, x.shape[2:], strict=True)):
        within = _counting(kernel[axis], 2 * rank - 1 - axis)
        window = _counting(outputs[axis], rank - 1 - axis)
        regular = within * slide.dilation + window * slide.stride - ops.from_expr(slide.low)
        shift = at_least_float32(fn.take(shifts, axis, 3 + rank))
        taps.append(_zero_outside(linear_taps(regular.astype(shift.dtype) + shift), size))
    channel = fn.arange(channels).reshape(groups, channels // groups, *[1] * (2 * rank))
    patches = weighted_pixels(x, (_counting(batch, 2 * rank + 2), channel), taps).sum(tuple(range(rank)))
    if mask is not None:
        patches = patches * mask.reshape(batch, groups, 1, *kernel, *outputs)
    columns = patches.astype(x.dtype).reshape(batch, channels * math.prod(kernel), *outputs)
    return with_bias(fn.conv(columns, w.reshape(w.shape[0], -1, *[1] * rank), groups=node.integer("group", 1)), bias)


@rule("AffineGrid", values=[1])
def affine_grid(node: Node, theta: Tracer, size: Value) -> Tracer:
    batch, _, *lengths = integers(size)
    aligned = node.integer("align_corners", 0)
    rank = len(lengths)
    shape = arguments.shape([batch, rank, rank + 1])
    matrices = ops.expand(at_least_float32(arguments.with_shape(theta, shape, "theta and size")), range(1, 1 + rank))
    grid = matrices[..., rank]
    for axis, length in enumerate(lengths):
        steps = _counting(length, rank - axis).astype(grid.dtype)
        count = fn.asarray(length, grid.dtype)
        spread = fn.where(count == 1, 2, 2 * steps / (count - 1))  # ONNX Runtime puts a single point at the end
        unit = spread if aligned else (2 * steps + 1) / count
        grid = grid + matrices[..., rank - 1 - axis] * (unit - 1)
    return grid.astype(theta.dtype)
