"""Convolutions, pools and dense layers as the format's own operators. Each function gives None for any other op.

A bias and an activation join a layer later, in `fusion.py`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.base.dtypes import F32
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.functions.windows import Slide
from mlc.writers.tflite import idioms, patches, views
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.movement import padded, sliced
from mlc.writers.tflite.patches import Patches
from mlc.writers.tflite.translator import Translator
from mlc.writers.tflite.views import View

_SAME, _VALID = range(2)


def dense(translator: Translator, op: ten.DotOp) -> Tensor | None:
    """A product with constant weights. FULLY_CONNECTED takes any leading axes, so it needs no reshape."""
    if op.dtype != F32 or types.rank(op.rhs) != 2 or translator.views[op.rhs].tensor.data is None:
        return None
    builder = translator.builder
    x = translator.tensor(op.lhs)
    weights = translator.tensor(op.rhs, [1, 0])
    shape = translator.shape(op.result)
    if x.kind == "RESHAPE" and x.operands[0].shape[-1:] == x.shape[-1:]:
        x = x.operands[0]
    kept_shape = (*x.shape[:-1], shape[-1])
    is_restored = any(
        isinstance(user := use.operation, ten.ReshapeOp) and translator.shape(user.result) == kept_shape
        for use in op.result.uses
    )
    operands = [x, weights, _no_bias(builder, shape[-1])]
    y = builder.emit("FULLY_CONNECTED", operands, kept_shape if is_restored else shape, keepNumDims=is_restored)
    return builder.reshape(y, shape)


def _no_bias(builder: Builder, channels: Expr) -> Tensor:
    if channels.value is None:
        return builder.broadcast(builder.constant(0, F32), (channels,))
    return builder.constant(np.zeros(channels.value, F32))


def _slid(
    translator: Translator, found: Patches, kind: str, operands: Sequence[Tensor], channels: Expr | None, **options: Any
) -> Tensor:
    """An operator over an image's windows. A padding other than its own SAME becomes an operator before it."""
    builder = translator.builder
    x = translator.tensor(found.image, found.axes)
    x = idioms.without_nan_filter(x) if kind == "MAX_POOL_2D" else x
    own_fill = {"MAX_POOL_2D": -math.inf, "AVERAGE_POOL_2D": None}.get(kind, 0)
    is_same = found.fill is not None and found.fill == own_fill and _has_same_padding(found, x)
    if found.fill is not None and not is_same:
        lows = (ZERO, *(slide.low for slide in found.slides), ZERO)
        highs = (ZERO, *(slide.high for slide in found.slides), ZERO)
        x = padded(builder, x, builder.constant(found.fill, F32), lows, highs)
    batch, *lengths, input_channels = x.shape
    wanted = [slide.number or ZERO for slide in found.slides]
    fitting = [
        algebra.maximum((n - slide.span) // slide.stride + 1, 0) for n, slide in zip(lengths, found.slides, strict=True)
    ]
    counts = wanted if is_same else fitting
    options |= {f"stride{letter}": slide.stride for letter, slide in _by_letter(found).items()}
    channels = channels or input_channels
    y = builder.emit(kind, [x, *operands], (batch, *counts, channels), padding=_SAME if is_same else _VALID, **options)
    return y if counts == wanted else sliced(builder, y, (ZERO,) * y.rank, (batch, *wanted, channels), [1] * y.rank)


def _by_letter(found: Patches) -> dict[str, Slide]:
    """The options name the spatial axes depth, height and width."""
    return dict(zip("DHW"[-len(found.slides) :], found.slides, strict=True))


def _has_same_padding(found: Patches, x: Tensor) -> bool:
    return all(slide == slide.keeping_size(length) for slide, length in zip(found.slides, x.shape[1:-1], strict=True))


def _convolved(translator: Translator, found: Patches, filters: Tensor) -> Tensor:
    """The filters are [out, spatial..., in], where `in` is the channels of one group."""
    builder = translator.builder
    outputs, *_, inputs = filters.shape
    channels = ONE if found.axes[-1] is None else translator.shape(found.image)[found.axes[-1]]
    options = {f"dilation{letter}Factor": slide.dilation for letter, slide in _by_letter(found).items()}
    bias = _no_bias(builder, outputs)
    if len(found.slides) == 3:
        y = _slid(translator, found, "CONV_3D", [builder.transpose(filters, [1, 2, 3, 4, 0]), bias], outputs, **options)
        return y if inputs == channels else builder.refused("its CONV_3D has no groups", [], y.shape, F32)
    if inputs != 1 or channels == 1:
        return _slid(translator, found, "CONV_2D", [filters, bias], outputs, **options)
    operands = [builder.transpose(filters, [3, 1, 2, 0]), bias]
    multiplier = (outputs // channels).value or 0
    return _slid(translator, found, "DEPTHWISE_CONV_2D", operands, outputs, depthMultiplier=multiplier, **options)


def convolution(translator: Translator, op: ten.DotOp) -> View | None:
    """A product of [group, batch * window, position in the window * channel] and filters. There may be no groups."""
    found = patches.find(translator, op.lhs) if op.dtype == F32 and types.rank(op.lhs) <= 3 else None
    if found is None:
        return None
    *batch, rows, columns = range(len(found.factors))
    group_sizes = translator.shape(op.lhs)[:-2]
    *image_axes, channel_axis = found.axes
    has_rows = found.sources([rows]) == found.long(image_axes)
    terms = [axis for axis in found.sources([columns]) if axis != channel_axis]
    is_channel_last = found.sources([columns])[: len(terms)] == terms == found.long(found.own_axes)
    has_groups = all(factor.axis == channel_axis and not factor.part for k in batch for factor in found.factors[k])
    if not (has_rows and is_channel_last and has_groups):
        return None
    builder = translator.builder
    outputs = translator.shape(op.result)[-1]
    inputs = algebra.product(factor.size for factor in found.factors[columns] if factor.axis == channel_axis)
    filters = translator.tensor(op.rhs, [*batch, columns, rows])
    filters = builder.reshape(filters, (algebra.product(group_sizes) * outputs, *_window_shape(found), inputs))
    y = builder.reshape(_convolved(translator, found, filters), (translator.shape(op.lhs)[rows], *group_sizes, outputs))
    return View.of(y, [rows, *batch, columns])


def _window_shape(found: Patches) -> Shape:
    return tuple(slide.size for slide in found.slides)


def summed_convolution(translator: Translator, op: ten.ReduceOp) -> View | None:
    """A sum of patches times filters, which is how a depthwise convolution, or one with a single filter, is spelled."""
    product = op.input.owner
    if op.kind != Combiner.ADD or op.dtype != F32 or not isinstance(product, ten.FUNCTION_OPS["mul"]):
        return None
    found = patches.find(translator, product.operands[0])
    if found is None or any(len(factors) > 1 for factors in found.factors):
        return None
    *image_axes, channel_axis = found.axes

    def axes_of(sources: Sequence[int | None], *, is_summed: bool) -> list[int]:
        """The product's axes that come from these of the windows."""
        chosen = [k for k in range(len(found.factors)) if (k in op.axes.data) == is_summed]
        return [k for source in sources for k in chosen if found.sources([k]) == [source]]

    groups = axes_of(found.long([channel_axis]), is_summed=False)
    outputs = axes_of([None], is_summed=False)
    inputs = axes_of(found.long([channel_axis]), is_summed=True)
    taps = axes_of(found.long(found.own_axes), is_summed=True)
    pixels = axes_of(found.long(image_axes), is_summed=False)
    weights = translator.views[product.operands[1]]
    filter_axes = [*groups, *outputs, *taps, *inputs]
    is_complete = len(filter_axes) + len(pixels) == sum(map(len, found.factors))
    are_groups_outermost = all(found.factors[g][0].part < found.factors[i][0].part for g in groups for i in inputs)
    if not is_complete or not are_groups_outermost or set(pixels) & set(weights.stored_axes):
        return None
    builder = translator.builder

    def size_of(axes: Sequence[int]) -> Expr:
        return algebra.product(weights.shape[axis] for axis in axes)

    filters = views.whole(builder, weights, filter_axes)
    filters = builder.reshape(filters, (size_of([*groups, *outputs]), *_window_shape(found), size_of(inputs)))
    return _reduced_view(translator, op, found, _convolved(translator, found, filters), [*groups, *outputs])


def _reduced_view(
    translator: Translator, op: ten.ReduceOp, found: Patches, y: Tensor, channel_axes: Sequence[int]
) -> View:
    """A layer's result as that of the reduction. `channel_axes` are the operand's axes that make up its channels."""
    kept = [axis for axis in range(len(found.factors)) if axis not in op.axes.data]
    by_source = {factors[0].axis: axis for axis in kept if (factors := found.factors[axis])}
    pixel_axes = [None if source is None else by_source.get(source) for source in found.axes[:-1]]
    order = [None if axis is None else kept.index(axis) for axis in (*pixel_axes, *(channel_axes or [None]))]
    shape = translator.shape(op.result)
    return View.of(translator.builder.reshape(y, tuple(ONE if k is None else shape[k] for k in order)), order, shape)


def pool(translator: Translator, op: ten.ReduceOp) -> View | None:
    """The maximum or the sum of each window. A sum is a mean times the window's size, which a division then cancels."""
    is_pool = op.dtype == F32 and op.kind in (Combiner.MAX, Combiner.ADD)
    found = patches.find(translator, op.input) if is_pool else None
    if found is None or len(found.slides) > 2 or set(found.sources(op.axes.data)) != set(found.long(found.own_axes)):
        return None
    is_whole = all(len(factors) <= 1 for factors in found.factors)
    is_plain = all(factor.axis is not None and not factor.part for factors in found.factors for factor in factors)
    height, width = (size.value for size in _window_shape(found))
    if not is_whole or not is_plain or not height or not width or any(slide.dilation > 1 for slide in found.slides):
        return None
    kind = "MAX_POOL_2D" if op.kind == Combiner.MAX else "AVERAGE_POOL_2D"
    y = _slid(translator, found, kind, [], None, filterHeight=height, filterWidth=width)
    if op.kind == Combiner.ADD:
        y = translator.builder.elementwise("MUL", y, height * width)
    channel_axes = [axis for axis in range(len(found.factors)) if found.sources([axis]) == [found.axes[-1]]]
    return _reduced_view(translator, op, found, y, channel_axes)
