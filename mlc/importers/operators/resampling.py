"""Resizing of images whose channels are last, as TensorFlow and LiteRT do it.

Both find positions in float32. Its rounding decides between two pixels that are equally near, and moves the weights of
a wide image by more than their own rounding would.
"""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import F32, I64
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer


def new_sizes(x: Tracer, sizes: Sequence[Expr]) -> dict[int, Expr]:
    """The size that each axis gets. Neither the old image nor the new one can be empty."""
    arguments.require_rank(x, "resizing", 4, 4)
    if len(sizes) != 2:
        raise ShapeError(f"resizing takes a height and a width, not {len(sizes)} sizes")
    for size in (*x.sizes[1:3], *sizes):
        arguments.require_equal(algebra.less(size, 1), algebra.ZERO, "an image to resize must have positive sizes")
    return {axis: algebra.maximum(size, 1) for axis, size in enumerate(sizes, 1)}


def source_positions(old: Expr, new: Expr, align_corners: bool, shift: float) -> Tracer:
    """Where each new pixel, moved by `shift`, lies among the old ones."""
    inset = algebra.less(1, new) if align_corners else algebra.ZERO
    scale = ops.from_expr(old - inset, F32) / ops.from_expr(new - inset, F32)
    return (ops.iota((new,), 0, F32) + shift) * scale


def nearest(x: Tracer, sizes: Sequence[Expr], align_corners: bool, half_pixel_centers: bool) -> Tracer:
    """The images resized to a height and a width, by taking the nearest pixel."""
    for axis, new in new_sizes(x, sizes).items():
        positions = source_positions(x.sizes[axis], new, align_corners, 0.5 if half_pixel_centers else 0)
        below = fn.floor(positions)
        chosen = fn.floor(2 * positions) - below if align_corners else below  # the first rounds halves up
        x = fn.take(x, ops.cast(chosen, I64), axis, mode="clip")
    return x


def between(x: Tracer, axis: int, positions: Tracer, above: Tracer) -> Tracer:
    """Interpolate along an axis, between the pixels just below these positions and those at `above`."""
    below = fn.floor(positions)
    low, high = (fn.take(x, ops.cast(side, I64), axis, mode="clip") for side in (below, above))
    return low + (high - low) * ops.expand(positions - below, range(1, x.ndim - axis))
