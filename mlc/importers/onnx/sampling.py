"""Operators that read an image between its pixels."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from mlc.base.dtypes import F32, F64, I64
from mlc.base.errors import DomainError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.convolutions import layout, with_bias
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import Value, folded, integers, is_known, known, symbolic, tensor

Taps: TypeAlias = tuple[Tracer, Tracer]
"""Along one axis, the indices that each position reads and their weights, on a new first axis."""

_MAX_DENOMINATOR = 1024  # of a scale that is applied to a size in the algebra


def _given(value: Value | None) -> Value | None:
    """Before opset 13, an input that is left out is an empty tensor."""
    return None if value is None or (isinstance(value.size, int) and value.size == 0) else value


def _numbers(value: Value, count: int, what: str) -> list[Any]:
    """The elements of a vector, as Python's floats if they are known."""
    if is_known(value):
        found: list[Any] = known(value, what).ravel().tolist()
    else:
        found = list(arguments.with_shape(tensor(value), arguments.shape(count), f"{what} and the axes"))
    if len(found) != count:
        raise ShapeError(f"{what} must have {count} items, not {len(found)}")
    return found


def _scaled(size: Any, scale: Any) -> Any:
    """The size times the scale in float32, rounded down."""
    if not isinstance(scale, Tracer):
        if not 0 < scale < math.inf:
            raise DomainError(f"a scale must be positive and finite, not {scale}")
        numerator, denominator = scale.as_integer_ratio()
        if denominator <= _MAX_DENOMINATOR:
            return size * numerator // denominator
        if isinstance(size, int):
            return int(np.float32(size) * np.float32(scale))
    return (fn.asarray(size, F32) * scale).astype(I64)


def _keeping_aspect(policy: str, old: Value, wanted: Value) -> tuple[list[Any], list[Any]]:
    """The sizes, and the scale that they share."""

    def fitted() -> tuple[Tracer, Tracer]:
        scale = (fn.min if policy == "not_larger" else fn.max)(tensor(wanted).astype(F64) / tensor(old))
        return (scale * tensor(old) + 0.5).astype(I64), fn.broadcast_to(scale, old.shape)

    sizes, scales = folded(fitted, [old, wanted])
    return integers(sizes), _numbers(scales, old.size, "sizes")


@rule("Resize", values=[1, 2, 3])
def resize(node: Node, x: Tracer, roi: Value | None = None, scales: Value | None = None, sizes: Any = None) -> Tracer:
    if node.opset < 11:
        return upsample(node, x, roi)
    axes, (scales, sizes) = arguments.axes(node.integers("axes", range(x.ndim)), x.ndim), map(_given, (scales, sizes))
    old, policy = (
        [x.shape[k] for k in axes],
        node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
    )
    if scales is not None and sizes is None:
        factors = _numbers(scales, len(axes), "scales")
        new = list(map(_scaled, old, factors))
    elif scales is not None or sizes is None:
        raise DomainError("Resize needs either scales or sizes")
    elif policy == "stretch":
        new, factors = integers(sizes), [None] * len(axes)
    else:
        new, factors = _keeping_aspect(policy, symbolic(old), sizes)
    transformation, regions = node.text("coordinate_transformation_mode", "half_pixel"), None
    if transformation == "tf_crop_and_resize":
        ends = (
            [0] * len(axes) + [1] * len(axes) if (roi := _given(roi)) is None else _numbers(roi, 2 * len(axes), "roi")
        )
        regions = list(zip(ends[: len(axes)], ends[len(axes) :], strict=True))
    last = range(x.ndim - len(axes), x.ndim)
    y = fn.resize(
        ops.move_axes(x, axes, last),
        new,
        scales=factors,
        roi=regions,
        mode=node.text("mode", "nearest"),
        coordinate_transformation_mode=transformation,
        nearest_mode=node.text("nearest_mode", "round_prefer_floor"),
        cubic_coeff_a=node.real("cubic_coeff_a", -0.75),
        exclude_outside=bool(node.integer("exclude_outside", 0)),
        antialias=bool(node.integer("antialias", 0)),
        extrapolation_value=node.real("extrapolation_value", 0.0),
    )
    return ops.move_axes(y, last, axes)


@rule("Upsample", values=[1])
def upsample(node: Node, x: Tracer, scales: Value | None = None) -> Tracer:
    """Also Resize of opset 10, whose nearest pixel is the later one on an axis that shrinks."""
    mode = node.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi")
    factors = _numbers(np.array(node.reals("scales")) if scales is None else scales, x.ndim, "scales")
    for axis, scale in enumerate(factors):
        if isinstance(scale, Tracer) and mode == "nearest":
            arguments.require(scale >= 1, "a scale below 1 must be a constant before opset 11")
        x = fn.resize(
            x,
            [_scaled(x.shape[axis], scale), *x.shape[axis + 1 :]],
            scales=[scale, *[None] * (x.ndim - axis - 1)],
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="ceil" if not isinstance(scale, Tracer) and scale < 1 else "floor",
        )
    return x


def linear_taps(position: Tracer) -> Taps:
    index = fn.floor(position) + _counting(2, position.ndim).astype(position.dtype)
    return index, 1 - abs(position - index)


def _cubic_taps(position: Tracer) -> Taps:
    """Keys's kernel with a = -0.75."""
    index = fn.floor(position) + (_counting(4, position.ndim) - 1).astype(position.dtype)
    d = abs(position - index)
    return index, fn.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)


def _zero_outside(taps: Taps, size: Any) -> Taps:
    index, weight = taps
    return index, fn.where((index >= 0) & (index < size), weight, 0)


def weighted_pixels(x: Tracer, leading: Sequence[Any], taps: Sequence[Taps]) -> Tracer:
    """The terms of an interpolation, with a first axis for the taps of each spatial one. Outside lies the border."""

    def placed(column: Tracer, axis: int) -> Tracer:
        return ops.expand(column, [other for other in range(len(taps)) if other != axis])

    sizes = x.shape[len(leading) :]
    indices = [placed(index.astype(I64).clip(0, sizes[axis] - 1), axis) for axis, (index, _) in enumerate(taps)]
    weight = reduce(fn.multiply, [placed(weight, axis) for axis, (_, weight) in enumerate(taps)])
    return fn.where(weight == 0, 0, x[*leading, *indices] * weight)


def _counting(size: Any, trailing: int) -> Tracer:
    """0, 1, 2... on an axis that has so many after it."""
    return ops.expand(fn.arange(size), range(1, 1 + trailing))


def _reflected(index: Tracer, size: Any, aligned: bool) -> Tracer:
    """Mirrored about the centres of the outer pixels if `aligned`, else about their edges."""
    period = fn.maximum(2 * size - 2 * aligned, 1)
    phase = index.astype(I64) % period
    return fn.minimum(phase, period - phase - (not aligned))


@rule("GridSample")
def grid_sample(node: Node, x: Tracer, grid: Tracer) -> Tracer:
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding, aligned = (
        node.choice("padding_mode", "zeros", "border", "reflection"),
        bool(node.integer("align_corners", 0)),
    )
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
    """Samples patches[batch, offset group, channel, kernel..., output...], and convolves with those as channels."""
    options, rank = layout(node, x, kernel := w.shape[2:]), x.ndim - 2
    (batch, channels), slides = x.shape[:2], windows.laid_out(x, w.sizes[2:], **options)
    groups = windows.positive(node.integer("offset_group", 1), "offset_group")
    outputs = windows.patches(x, slides, 0).shape[-rank:]
    shifts = offset.reshape(batch, groups, 1, *kernel, rank, *outputs)
    taps: list[Taps] = []
    for axis, (slide, size) in enumerate(zip(slides, x.shape[2:], strict=True)):
        within, window = _counting(kernel[axis], 2 * rank - 1 - axis), _counting(outputs[axis], rank - 1 - axis)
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
    (batch, _, *lengths), aligned = integers(size), node.integer("align_corners", 0)
    shape = arguments.shape([batch, rank := len(lengths), rank + 1])
    matrices = ops.expand(at_least_float32(arguments.with_shape(theta, shape, "theta and size")), range(1, 1 + rank))
    grid = matrices[..., rank]
    for axis, length in enumerate(lengths):
        steps, count = _counting(length, rank - axis).astype(grid.dtype), fn.asarray(length, grid.dtype)
        unit = 2 * steps / fn.maximum(count - 1, 1) if aligned else (2 * steps + 1) / count
        grid = grid + matrices[..., rank - 1 - axis] * (unit - 1)
    return grid.astype(theta.dtype)
