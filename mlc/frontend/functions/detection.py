"""What object detectors do with their boxes."""

from collections.abc import Sequence

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import F32, Array, is_float, is_signed
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.control.branches import cond
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions.creation import arange, zeros
from mlc.frontend.functions.joining import concatenate, repeat, stack
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.lookups import take_along_axis
from mlc.frontend.functions.ordering import top_k
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, Operand, array, concrete, convert, inexact, operand, promote_keys
from mlc.frontend.tracing.tracer import Tracer, format_shape

__all__ = ["get_valid_counts", "non_max_suppression", "proposal"]


def _threshold(value: ArrayLike, what: str) -> Operand:
    """A threshold, checked to be a scalar. A Python scalar stays weak, so is compared in the array's precision."""
    arguments.scalar(value, what)
    return operand(value)


def _coordinates(x: Tracer) -> Tracer:
    return ops.cast(x, promote_keys([x.dtype, F32]))


@traced
def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: ArrayLike = 0.5,
    max_output: IntLike = None,
    score_threshold: ArrayLike = None,
) -> Tracer:
    """The indices of the boxes that no better one suppresses, best first.

    A box is two opposite corners. It is dropped if its score does not exceed `score_threshold`, or if its intersection
    over union with a box that is kept exceeds `iou_threshold`.
    """
    corners = _coordinates(array(boxes))
    merits = array(scores)
    if corners.ndim != 2 or merits.ndim != 1:
        shapes = f"{format_shape(corners.sizes)} and {format_shape(merits.sizes)}"
        message = f"non_max_suppression needs boxes of shape (n, 4) and scores of shape (n,), not {shapes}"
        raise ShapeError(message, hint="For a batch, use vmap.")
    arguments.require_equal(corners.sizes[1], algebra.expr(4), "a box has {1} coordinates, not {0}")
    n = arguments.common_size([corners.sizes[0], merits.sizes[0]], "there are not as many boxes as scores: {0} and {1}")
    overlap = _threshold(iou_threshold, "iou_threshold")
    arguments.require((overlap >= 0) & (overlap <= 1), "iou_threshold must be from 0 to 1")
    if score_threshold is not None:
        n = masks.count(merits > _threshold(score_threshold, "score_threshold"))
    limit = n if max_output is None else arguments.count(max_output, "max_output")
    order = ops.argsort(merits, 0, True, n)
    candidates = ops.as_shape(corners, ops.resized(corners.sizes, 1, 4))[order]
    return masks.select(order, ops.nms(candidates, convert(overlap, corners.dtype), limit))


@traced
def get_valid_counts(
    data: ArrayLike, score_threshold: ArrayLike = 0, *, id_index: int = 0, score_index: int = 1
) -> tuple[Tracer, Tracer, Tracer]:
    """For box rows `[..., n, columns]`: how many are valid, those rows moved to the front, and where they came from.

    A row is valid if its score exceeds the threshold and its class is not negative. With a negative `id_index` there is
    no class. The other rows, and their indices, are filled with -1.
    """
    rows = arguments.require_rank(array(data), "get_valid_counts", 2)
    if not is_float(rows.dtype) and not is_signed(rows.dtype):
        raise ArgumentError(f"get_valid_counts fills rows with -1, which {rows.dtype} cannot hold")
    scores = rows[..., arguments.static_int(score_index, "score_index")]
    is_valid = scores > _threshold(score_threshold, "score_threshold")
    if (column := arguments.static_int(id_index, "id_index")) >= 0:
        is_valid = is_valid & (rows[..., column] >= 0)
    indices = ops.compress(ops.iota(is_valid.sizes, is_valid.ndim - 1) + 1, is_valid, is_valid.sizes[-1]) - 1
    sources = indices[..., None]
    return is_valid.sum(-1), where(sources >= 0, take_along_axis(rows, sources, -2), -1), indices


@traced
def proposal(
    cls_prob: ArrayLike,
    bbox_pred: ArrayLike,
    im_info: ArrayLike,
    *,
    scales: Sequence[float] = (4.0, 8.0, 16.0, 32.0),
    ratios: Sequence[float] = (0.5, 1.0, 2.0),
    feature_stride: int = 16,
    threshold: ArrayLike = 0.7,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    rpn_min_size: ArrayLike = 16,
    iou_loss: bool = False,
) -> Tracer:
    """The regions that Faster R-CNN proposes: `rpn_post_nms_top_n` rows (image, x1, y1, x2, y2) for each image.

    For `a` anchors, `cls_prob` is `[batch, 2 * a, height, width]` with the objects' scores in its second half,
    `bbox_pred` is `[batch, 4 * a, height, width]`, and a row of `im_info` is an image's height, width and scale.
    Where too few regions are left, they repeat.
    """
    stride = _positive(feature_stride, "feature_stride")
    sides = _anchor_sides(scales, ratios, stride)
    wanted = _positive(rpn_post_nms_top_n, "rpn_post_nms_top_n")
    considered = arguments.static_int(rpn_pre_nms_top_n, "rpn_pre_nms_top_n")
    least = _threshold(rpn_min_size, "rpn_min_size")
    predicted = arguments.require_rank(inexact(array(bbox_pred)), "proposal's bbox_pred", 4, 4)
    batch, _, height, width = predicted.sizes
    a = len(sides)
    deltas = _coordinates(predicted)

    def checked(x: ArrayLike, name: str, *sizes: Expr | int) -> Tracer:
        shape = tuple(map(algebra.expr, sizes))
        return arguments.with_shape(array(x), shape, f"{name} and what proposal needs for {a} anchors")

    cells = stack(ops.broadcast_all([ops.iota((width,)), ops.iota((height,))[:, None]]), -1)[:, :, None]  # as (x, y)
    centres = ops.cast(cells * stride, deltas.dtype) + (stride - 1) / 2
    reach = array((sides - 1) / 2, deltas.dtype)

    def regions(scores: Tracer, deltas: Tracer, info: Tracer) -> Tracer:
        """The boxes that are proposed for one image. A box that is too small, or in the padding, scores -1."""
        image = info[1::-1]
        min_size = info[2] * convert(least, info.dtype)
        deltas = ops.reshape(deltas, (a, 4, height, width)).transpose(2, 3, 0, 1)
        low, high = (end.clip(None, image - 1).clip(0) for end in _decoded(centres, reach, deltas, iou_loss))
        is_small = (high - low + 1 < min_size).any(-1)
        is_padding = (cells >= (image / stride).astype("int64")).any(-1)
        scores = where(is_small | is_padding, -1, scores[a:].transpose(1, 2, 0)).ravel()
        margin = where(is_small[..., None], min_size / 2, 0)
        boxes = ops.reshape(concatenate([low - margin, high + margin], -1), (scores.sizes[0], 4))
        count = algebra.minimum(scores.sizes[0], considered) if considered > 0 else scores.sizes[0]
        scores, best = top_k(scores, ops.from_expr(count) if count.value is None else count.value)
        return _survivors(boxes[best], scores, threshold, wanted)

    found = vmap(regions)(
        _coordinates(checked(cls_prob, "cls_prob", batch, 2 * a, height, width)),
        checked(deltas, "bbox_pred", batch, 4 * a, height, width),
        ops.cast(checked(im_info, "im_info", batch, 3), deltas.dtype),
    )
    images = repeat(ops.iota((batch,), 0, found.dtype), wanted)[:, None]
    return ops.cast(concatenate([images, ops.reshape(found, (batch * wanted, 4))], 1), predicted.dtype)


def _positive(value: int, what: str) -> int:
    if (number := arguments.static_int(value, what)) < 1:
        raise DomainError(f"{what} must be positive, not {number}")
    return number


def _anchor_sides(scales: Sequence[float], ratios: Sequence[float], stride: int) -> Array:
    """The width and height of each anchor. At scale 1 they are whole pixels, with about the area of a cell."""
    factors, aspects = (concrete(arguments.sequence(x, "proposal's scales and ratios")) for x in (scales, ratios))
    if not all(x.ndim == 1 and ((x > 0) & (x < np.inf)).all() for x in (factors, aspects)):
        raise DomainError("proposal's scales and ratios must be lists of positive numbers")
    widths = np.floor(np.sqrt(np.floor(stride * stride / aspects)) + 0.5)
    sides = np.stack([widths, np.floor(widths * aspects + 0.5)], -1)
    return (sides[:, None] * factors[:, None]).reshape(-1, 2)


def _decoded(centres: Tracer, reach: Tracer, deltas: Tracer, moves_corners: bool) -> tuple[Tracer, Tracer]:
    """The first and last pixels of the predicted boxes, from anchors that extend by `reach` around their centres."""
    if moves_corners:
        return centres - reach + deltas[..., :2], centres + reach + deltas[..., 2:]
    sides = 2 * reach + 1
    centres = deltas[..., :2] * sides + centres
    reach = (ops.apply("exp", deltas[..., 2:]) * sides - 1) / 2
    return centres - reach, centres + reach


def _survivors(boxes: Tracer, scores: Tracer, threshold: ArrayLike, count: int) -> Tracer:
    """Exactly `count` boxes: those that suppression keeps, repeated as needed. A box includes its last pixel."""
    low = boxes[:, :2]
    high = boxes[:, 2:]
    kept = non_max_suppression(concatenate([low, (high + 1).clip(low)], 1), scores, threshold, count)
    return cond(kept.size, lambda: boxes[kept[arange(count) % kept.size]], lambda: zeros((count, 4), boxes.dtype))
