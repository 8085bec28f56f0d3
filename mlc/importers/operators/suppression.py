"""Non-maximum suppression as TensorFlow and TFLite have it: padded to a fixed size, or soft."""

from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import while_loop
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike
from mlc.frontend.tracing.tracer import Tracer


def padded(selected: Tracer, size: IntLike) -> Tracer:
    """Zeros after the indices or scores that were selected, up to the most that there could be."""
    blank = ops.full((arguments.count(size, "max_output"),), 0, selected.dtype)
    return ops.update_window(blank, selected, [0], [1])


def _overlaps(boxes: Tracer, box: Tracer) -> Tracer:
    """Intersection over union of each box with one. The corners may come in either order."""

    def corners(b: Tracer) -> tuple[Tracer, Tracer]:
        return fn.minimum(b[..., :2], b[..., 2:]), fn.maximum(b[..., :2], b[..., 2:])

    def area(low: Tracer, high: Tracer) -> Tracer:
        sides = fn.maximum(high - low, 0)
        return sides[..., 0] * sides[..., 1]

    lows, highs = corners(boxes)
    low, high = corners(box)
    common = area(fn.maximum(lows, low), fn.minimum(highs, high))
    return fn.where(common > 0, common / (area(lows, highs) + area(low, high) - common), 0)


def soft_suppression(
    boxes: Tracer,
    scores: Tracer,
    max_output: IntLike,
    score_threshold: ArrayLike,
    sigma: ArrayLike,
    iou_threshold: ArrayLike = 1.0,
) -> tuple[Tracer, Tracer]:
    """The indices of the boxes in the order of their selection, and their scores at that time.

    A selected box multiplies the score of each other box by exp(-overlap**2 / (2 * sigma)), for a positive sigma. A
    box drops out when its score no longer exceeds `score_threshold`, or when an overlap exceeds `iou_threshold`.
    """
    arguments.require_rank(scores, "soft suppression's scores", 1, 1)
    boxes = arguments.with_shape(boxes, (scores.sizes[0], algebra.expr(4)), "the boxes and what their scores need")
    limit = algebra.minimum(arguments.count(max_output, "max_output"), scores.sizes[0])
    positions = ops.iota(scores.sizes)

    def surviving(merits: Tracer) -> Tracer:
        return fn.where(merits > score_threshold, merits, -np.inf)

    def has_more(state: Any) -> Tracer:
        count, _, _, queued, _ = state
        return (count < ops.from_expr(limit)) & fn.any(queued > -np.inf)

    def take_best(state: Any) -> Any:
        # Decay raises a negative score. The frameworks notice that only when the box reaches the head of the queue.
        count, indices, kept, queued, decayed = state
        best = fn.argmax(queued)
        is_selected = queued[best] == decayed[best]
        overlap = _overlaps(boxes, boxes[best])
        indices = indices.at[count].set(best)
        kept = kept.at[count].set(decayed[best])
        after = surviving(decayed * fn.exp(-0.5 / sigma * overlap * overlap).astype(scores.dtype))
        after = fn.where((positions == best) | (overlap > iou_threshold), -np.inf, after)
        decayed = fn.where(is_selected, after, decayed)
        queued = fn.where(positions == best, decayed, fn.minimum(queued, decayed))
        return count + is_selected, indices, kept, queued, decayed

    blanks = ops.full((limit,), 0, positions.dtype), ops.full((limit,), 0, scores.dtype)
    count, indices, kept, _, _ = while_loop(has_more, take_best, (0, *blanks, surviving(scores), surviving(scores)))
    return indices[:count], kept[:count]
