"""Choosing the best scores and boxes."""

import importlib
from typing import Any

import numpy as np

from mlc.base.dtypes import F32, I32
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.branches import cond
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import suppression
from mlc.importers.tflite.node import Node, computes

_DETECTIONS_PER_CLASS = 100  # unless the file says otherwise


@computes("TOPK_V2")
def top_k(node: Node) -> Any:
    return tuple(fn.top_k(node[0], node.sizes(1)[0]))


@computes("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(node: Node) -> list[Tracer]:
    """The indices of the surviving boxes, in V5 their scores too, both padded with zeros; then their count."""
    boxes = node[0]
    scores = node[1]
    limit = node.sizes(2)[0]
    overlap = ops.reshape(node[3], ())
    least = ops.reshape(node[4], ())
    reached = fn.nextafter(overlap, np.float32(-1))  # here, an overlap equal to the threshold suppresses

    def hard() -> tuple[Tracer, Tracer]:
        kept = fn.non_max_suppression(boxes, scores, fn.maximum(reached, 0), limit, least)
        kept = kept[: fn.where(overlap > 0, kept.size, 1)]
        return kept, scores[kept]

    def soft() -> tuple[Tracer, Tracer]:
        return suppression.soft_suppression(boxes, scores, limit, least, ops.reshape(node[5], ()), reached)

    if node.has(5) and not values.is_known(node.value(5)):
        kept, merits = cond(ops.reshape(node[5], ()) > 0, soft, hard)
    else:
        kept, merits = soft() if node.has(5) and node.operands[5].item() > 0 else hard()
    repeated = _repeating_empty_box(boxes[kept], overlap, fn.minimum(fn.count_nonzero(scores > least), limit))
    kept = kept[repeated]
    merits = merits[repeated]
    indices = ops.cast(suppression.padded(kept, limit), I32)
    count = ops.from_expr(kept.sizes[0], I32)
    if node.has(5):
        return [indices, suppression.padded(merits, limit), count]
    # The name marks these results, so that they can be written back to a file as this operator.
    return ops.with_rule("NON_MAX_SUPPRESSION_V4", [indices, count], node.tensors)


def _repeating_empty_box(kept: Tracer, overlap: Tracer, most: Tracer) -> Tracer:
    """Which of the kept boxes LiteRT returns: each in turn, until one of no area, which repeats up to `most` in all.

    LiteRT picks a box until it suppresses itself, which one of no area never does.
    """
    is_empty = ((kept[:, 0] == kept[:, 2]) | (kept[:, 1] == kept[:, 3])) & (overlap > 0)
    count = kept.shape[0]
    first_empty = fn.min(fn.where(is_empty, fn.arange(count), count), initial=count)
    return fn.minimum(fn.arange(fn.where(first_empty < count, most, count)), first_empty)


@computes("TFLite_Detection_PostProcess")
def detection_postprocess(node: Node) -> list[Tracer]:
    """The end of an SSD model: one image's boxes, classes and scores, padded with zeros, and their count."""
    options = importlib.import_module("flatbuffers.flexbuffers").Loads(node.options.stored)
    codes, scores = (ops.reshape(arguments.require_rank(x, "detection", 3, 3), x.sizes[1:]) for x in node.tensors[:2])
    boxes = _decoded(codes, node[2], options)
    limit = options["max_detections"]
    scores = scores[:, -options["num_classes"] :]  # without the background
    if options["max_classes_per_detection"] != 1:
        raise UnsupportedError("max_classes_per_detection must be 1")
    least = np.nextafter(np.float32(options["nms_score_threshold"]), -np.inf, dtype=F32)  # an equal score stays

    def suppress(merits: Tracer, most: int) -> Tracer:
        return fn.non_max_suppression(boxes, merits, options["nms_iou_threshold"], most, least)

    def survivors(merits: Tracer) -> Tracer:
        kept = suppress(merits, options.get("detections_per_class", _DETECTIONS_PER_CLASS))
        return fn.full_like(merits, -np.inf).at[kept].set(merits[kept])

    if options.get("use_regular_nms"):
        candidates = fn.ravel(vmap(survivors)(scores.T))
        best = fn.top_k(candidates, fn.minimum(fn.count_nonzero(candidates > -np.inf), limit))[1]
        classes = best // scores.shape[0]
        kept = best % scores.shape[0]
    else:
        kept = suppress(fn.max(scores, 1), limit)
        classes = fn.argmax(scores[kept], 1)
    found = [boxes[kept], classes, scores[kept, classes]]
    return [*(fn.pad(x, {0: (0, limit - kept.size)})[None] for x in found), fn.full(1, kept.size)]


def _decoded(codes: Tracer, anchors: Tracer, options: dict[str, Any]) -> Tracer:
    """The corners of boxes that are coded as offsets from the anchors' centres and logarithms of relative sizes."""
    offsets = codes[:, :4] / np.array([options[f"{name}_scale"] for name in "yxhw"], F32)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = 0.5 * fn.exp(offsets[:, 2:]) * anchors[:, 2:]
    return fn.concatenate([centres - halves, centres + halves], 1)
