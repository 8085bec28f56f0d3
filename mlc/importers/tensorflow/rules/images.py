"""Resizing and cropping of images, and the suppression of overlapping boxes."""

from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import F32, I32, I64
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import lookups, resampling, suppression
from mlc.importers.tensorflow import control
from mlc.importers.tensorflow.operators import operator
from mlc.importers.values import Value, expressions, folded, integers, symbolic, tensor

_CUBIC_STEPS = 1024


def _sizes(size: Value, align_corners: bool, half_pixel_centers: bool) -> list[Expr]:
    if align_corners and half_pixel_centers:
        raise DomainError("align_corners and half_pixel_centers cannot both be set")
    return list(expressions(size).flat)


@operator("ResizeBilinear")
def resize_bilinear(x: Tracer, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Tracer:
    shift = 0.5 * half_pixel_centers
    x = ops.cast(x, F32)
    for axis, new in reversed(resampling.new_sizes(x, _sizes(size, align_corners, half_pixel_centers)).items()):
        positions = resampling.source_positions(x.sizes[axis], new, align_corners, shift) - shift
        x = resampling.between(x, axis, positions, fn.ceil(positions))
    return x


@operator("ResizeNearestNeighbor")
def resize_nearest(x: Tracer, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Tracer:
    return resampling.nearest(x, _sizes(size, align_corners, half_pixel_centers), align_corners, half_pixel_centers)


@operator("ResizeBicubic")
def resize_bicubic(x: Tracer, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Tracer:
    """Resize by cubic convolution over four pixels along each axis.

    TensorFlow takes its weights from a table, so positions are rounded to that table's steps.
    """
    a = -0.5 if half_pixel_centers else -0.75
    shift = 0.5 * half_pixel_centers
    x = ops.cast(x, F32)
    for axis, new in resampling.new_sizes(x, _sizes(size, align_corners, half_pixel_centers)).items():
        centres = resampling.source_positions(x.sizes[axis], new, align_corners, shift) - shift
        below = fn.floor(centres)
        offsets = np.arange(-1, 3, dtype=F32)[:, None]
        d = abs(fn.rint((centres - below) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
        taps = ops.cast(below + offsets, I64)
        weights = fn.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)
        if half_pixel_centers:
            weights = fn.where((taps >= 0) & (taps < x.shape[axis]), weights, 0)
            weights = weights / fn.sum(weights, 0)
        x = fn.sum(fn.take(x, taps, axis, mode="clip") * ops.expand(weights, range(2, 5 - axis)), axis)
    return x


def _sample_positions(first: Tracer, last: Tracer, count: Any, size: Any) -> Tracer:
    """For each box, where `count` samples lie between two relative coordinates. A single one lies in the middle."""
    extent = fn.asarray(size - 1, F32)
    steps = fn.arange(count, dtype=F32)
    spread = first[:, None] * extent + steps * ((last - first) * extent / fn.asarray(count - 1, F32))[:, None]
    return fn.where(count > 1, spread, (0.5 * (first + last) * extent)[:, None])


@operator("CropAndResize")
def crop_and_resize(
    x: Tracer, boxes: Tracer, images: Tracer, size: Value, *, method: str = "bilinear", extrapolation_value: float = 0
) -> Tracer:
    """Sample each box of its image on a grid of `size`. A sample outside the image is `extrapolation_value`."""
    _, height, width, _ = x.shape
    row_count, column_count = integers(size)
    images = lookups.not_negative(images)
    ys = _sample_positions(boxes[:, 0], boxes[:, 2], row_count, height)[:, :, None]
    xs = _sample_positions(boxes[:, 1], boxes[:, 3], column_count, width)[:, None, :]

    def pixels(rows: Tracer, columns: Tracer) -> Tracer:
        rows = fn.clip(ops.cast(rows, I64), 0, height - 1)
        columns = fn.clip(ops.cast(columns, I64), 0, width - 1)
        return ops.cast(x[images[:, None, None], rows, columns], F32)

    def between(low: Tracer, high: Tracer, position: Tracer) -> Tracer:
        return low + (high - low) * (position - fn.floor(position))[..., None]

    if arguments.choice(method, "method", ("bilinear", "nearest")) == "nearest":
        samples = pixels(ys + 0.5, xs + 0.5)
    else:
        top, bottom = (between(pixels(rows, xs), pixels(rows, fn.ceil(xs)), xs) for rows in (ys, fn.ceil(ys)))
        samples = between(top, bottom, ys)
    is_inside = (ys >= 0) & (ys <= height - 1) & (xs >= 0) & (xs <= width - 1)
    return fn.where(is_inside[..., None], samples, extrapolation_value)


@operator("NonMaxSuppression")
def nms(boxes: Tracer, scores: Tracer, limit: Value, *, iou_threshold: float = 0.5) -> Tracer:
    return nms_v3(boxes, scores, limit, ops.scalar(iou_threshold, F32))


@operator("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def nms_v3(boxes: Tracer, scores: Tracer, limit: Value, overlap: Tracer, least: Value | float = -np.inf) -> Tracer:
    least = least if isinstance(least, float) else tensor(least)
    return ops.cast(fn.non_max_suppression(boxes, scores, overlap, integers(limit)[0], least), I32)


def _with_count(selected: list[Tracer], limit: Value, pads: bool) -> list[Value]:
    """The selected arrays, padded to the limit if `pads`, followed by the number of boxes that were selected."""
    count = symbolic(selected[0].size, I32)
    return [*(suppression.padded(x, integers(limit)[0]) if pads else x for x in selected), count]


@operator("NonMaxSuppressionV4", results="selected_indices valid_outputs", folds=False)
def nms_v4(
    boxes: Tracer, scores: Tracer, limit: Value, overlap: Tracer, least: Tracer, *, pad_to_max_output_size: bool = False
) -> list[Value]:
    return _with_count([nms_v3(boxes, scores, limit, overlap, least)], limit, pad_to_max_output_size)


@operator("NonMaxSuppressionV5", results="selected_indices selected_scores valid_outputs", folds=False)
def nms_v5(
    boxes: Tracer,
    scores: Tracer,
    limit: Value,
    overlap: Tracer,
    least: Tracer,
    sigma: Value,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    """The indices, the scores and the number of the boxes that survive suppression.

    With a positive sigma, scores decay in place of being suppressed, and the threshold on overlaps is not used.
    """

    def hard() -> list[Tracer]:
        indices = nms_v3(boxes, scores, limit, overlap, least)
        return [indices, scores[indices]]

    def soft() -> list[Tracer]:
        indices, decayed = suppression.soft_suppression(boxes, scores, integers(limit)[0], least, tensor(sigma))
        return [ops.cast(indices, I32), decayed]

    arguments.require(tensor(sigma) >= 0, "soft_nms_sigma cannot be negative")
    indices, kept = control.branch(folded(lambda: tensor(sigma) > 0, [sigma]), [hard, soft])
    return _with_count([indices, kept], limit, pad_to_max_output_size)


@operator("CombinedNonMaxSuppression", results="nmsed_boxes nmsed_scores nmsed_classes valid_detections", folds=False)
def combined_nms(
    boxes: Tracer,
    scores: Tracer,
    class_limit: Value,
    total_limit: Value,
    overlap: Tracer,
    least: Tracer,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> tuple[Tracer, ...]:
    """Suppression within each class of each image, then the best of all classes. What is left over is zeros."""
    (each,) = expressions(class_limit).flat
    (total,) = expressions(total_limit).flat
    total = algebra.minimum(total, each * scores.sizes[2]) if pad_per_class else total

    def of_class(boxes: Tracer, scores: Tracer) -> tuple[Tracer, Tracer]:
        kept = fn.non_max_suppression(boxes, scores, overlap, integers(class_limit)[0], least)
        blank_boxes = ops.full((each, algebra.expr(4)), 0, boxes.dtype)
        blank_scores = ops.full((each,), -np.inf, scores.dtype)
        padded_boxes = ops.update_window(blank_boxes, boxes[kept], [0, 0], [1, 1])
        padded_scores = ops.update_window(blank_scores, scores[kept], [0], [1])
        return padded_boxes, padded_scores

    def of_image(boxes: Tracer, scores: Tracer) -> tuple[Tracer, ...]:
        boxes, scores = vmap(of_class, in_axes=1)(fn.broadcast_to(boxes, (*scores.shape, 4)), scores)
        merits = ops.concat([ops.flatten(scores), ops.full((total,), -np.inf, scores.dtype)], 0)
        best = ops.argsort(merits, 0, True, total)
        is_valid = merits[best] > -np.inf
        chosen = fn.take(fn.reshape(boxes, (scores.size, 4)), best, 0, mode="clip")
        return (
            fn.where(is_valid[:, None], fn.clip(chosen, 0, 1) if clip_boxes else chosen, 0),
            fn.where(is_valid, merits[best], 0),
            ops.cast(fn.where(is_valid, best // ops.from_expr(each), 0), F32),
            fn.sum(is_valid, dtype=I32),
        )

    return vmap(of_image)(boxes, scores)
