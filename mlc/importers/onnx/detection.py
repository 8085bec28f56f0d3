"""What detectors do with their boxes."""

from typing import Any

from mlc.base.dtypes import I64
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.pools import lowest_maximum
from mlc.importers.onnx.sampling import Taps, linear_taps, weighted_pixels


@rule("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Tracer,
    scores: Tracer,
    max_output: Tracer | None = None,
    iou_threshold: Tracer | None = None,
    score_threshold: Tracer | None = None,
) -> Tracer:
    """A row (image, class, box) for each box that is kept."""
    images, classes, _ = arguments.require_rank(scores, "NonMaxSuppression's scores", 3, 3).shape
    boxes = arguments.with_shape(boxes, arguments.shape([images, scores.shape[2], 4]), "the boxes and their scores")
    if node.integer("center_point_box", 0):
        centres = boxes[..., :2]
        reach = boxes[..., 2:] / 2
        boxes = fn.concatenate([centres - reach, centres + reach], -1)
    limit = 0 if max_output is None else fn.maximum(max_output.reshape(()), 0)
    overlap = 0.0 if iou_threshold is None else iou_threshold.reshape(())
    least = None if score_threshold is None else score_threshold.reshape(())

    def selected(image: Any, label: Any) -> Tracer:
        kept = fn.non_max_suppression(boxes[image], scores[image, label], overlap, limit, least)
        return fn.stack(fn.broadcast_arrays(image, label, kept), 1)

    if scores.sizes[:2] == (1, 1):
        return selected(0, 0)

    def extended(pair: Any, rows: Tracer) -> Tracer:
        return fn.concatenate([rows, selected(pair // classes, pair % classes)])

    return fori_loop(0, images * classes, extended, fn.zeros((0, 3), I64))


def _regions(rois: Tracer, columns: int) -> Tracer:
    """The regions of interest as [region, column] in at least float32, checked to have so many columns."""
    count = arguments.require_rank(rois, "the regions", 2, 2).shape[0]
    return at_least_float32(arguments.with_shape(rois, arguments.shape([count, columns]), "the regions and their form"))


@rule("RoiAlign")
def roi_align(node: Node, x: Tracer, rois: Tracer, batch_indices: Tracer) -> Tracer:
    """Pool each region into a grid of bins, from bilinear samples within each bin.

    A region's samples are [channel, row of bins, column of bins, row in the bin, column in the bin].
    """
    bins = [windows.positive(node.integer(name, 1), name) for name in ("output_height", "output_width")]
    choices = ("half_pixel", "output_half_pixel")
    is_centred = node.opset >= 16 and node.choice("coordinate_transformation_mode", *choices) == "half_pixel"
    averages = node.choice("mode", "avg", "max") == "avg"
    ratio = node.integer("sampling_ratio", 0)
    channels = ops.expand(fn.arange(arguments.require_rank(x, "RoiAlign", 4, 4).shape[1]), range(1, 5))

    def pooled(box: Tracer, image: Tracer) -> Tracer:
        box = box * node.real("spatial_scale", 1.0) - (0.5 if is_centred else 0.0)
        taps: list[Taps] = []
        is_empty = False
        for axis, (count, size) in enumerate(zip(bins, x.shape[2:], strict=True)):
            start = box[1 - axis]
            extent = box[3 - axis] - box[1 - axis]
            side = (extent if is_centred else fn.maximum(extent, 1)) / count
            samples = ratio
            if ratio <= 0:
                samples = fn.maximum(fn.ceil(side), 1).astype(I64)
                is_empty = is_empty | (side <= 0)
            within = (fn.arange(samples).astype(box.dtype) + 0.5) * side / fn.asarray(samples, box.dtype)
            position = ops.expand(
                start + fn.arange(count, dtype=box.dtype)[:, None] * side + within, [1 - axis, 3 - axis]
            )
            is_near = (position >= -1) & (position <= size)
            index, weight = linear_taps(position[None].clip(0, size - 1))
            taps.append((index, weight * is_near))
        terms = weighted_pixels(x, (image, channels), taps)
        result = terms.sum((0, 1)).mean((3, 4)) if averages else terms.max((0, 1, 5, 6))
        return fn.where(is_empty, 0, result).astype(x.dtype)

    arguments.require(batch_indices >= 0, "a batch index is negative", "bounds")
    return vmap(pooled)(_regions(rois, 4), batch_indices)


@rule("MaxRoiPool")
def max_roi_pool(node: Node, x: Tracer, rois: Tracer) -> Tracer:
    """The maximum of each bin of each region, or 0 for a bin without pixels."""
    lowest = lowest_maximum(x.dtype)
    bins = [windows.positive(count, "pooled_shape") for count in node.integers("pooled_shape")]

    def pooled(roi: Tracer) -> Tracer:
        scaled = roi[1:] * node.real("spatial_scale", 1.0)
        box = fn.trunc(scaled + fn.copysign(0.5, scaled))
        planes = x[roi[0].astype(I64)]
        has_pixels = fn.asarray(True)
        # Each iteration reduces axis 1 of the planes, and appends an axis of bins.
        for axis, (count, size) in enumerate(zip(bins, x.shape[2:], strict=True)):
            side = fn.maximum(box[3 - axis] - box[1 - axis] + 1, 1) / count
            edges = fn.arange(count + 1, dtype=box.dtype) * side
            offsets = fn.arange(size)[:, None] - box[1 - axis]
            is_inside = (offsets >= fn.floor(edges[:-1])) & (offsets < fn.ceil(edges[1:]))
            planes = fn.where(is_inside[:, None], planes[..., None], lowest).max(1, initial=lowest)
            has_pixels = has_pixels[..., None] & is_inside.any(0)
        return fn.where(has_pixels, planes, 0)

    return vmap(pooled)(_regions(rois, 5))
