"""Slices as TensorFlow and TFLite spell them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlc.base import algebra
from mlc.base.errors import ShapeError
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.tracer import Tracer


class SliceMasks(NamedTuple):
    """Bit i of each mask describes entry i of a strided slice."""

    begin: int = 0  # the entry's begin is left out
    end: int = 0
    ellipsis: int = 0
    new_axis: int = 0
    shrink_axis: int = 0  # the entry is the single index at its begin


def strided_index(
    begin: Sequence[IntLike], end: Sequence[IntLike], strides: Sequence[int], masks: SliceMasks
) -> tuple[Any, ...]:
    """The NumPy index that a strided slice encodes: its result is `x[strided_index(...)]`."""
    if not len(begin) == len(end) == len(strides):
        raise ShapeError(f"begin, end and strides differ in length: {len(begin)}, {len(end)} and {len(strides)}")

    def entry(position: int) -> Any:
        no_begin, no_end, is_ellipsis, is_new_axis, is_single = (mask >> position & 1 for mask in masks)
        if is_ellipsis or is_new_axis:
            return Ellipsis if is_ellipsis else None
        if is_single:
            return begin[position]
        return slice(None if no_begin else begin[position], None if no_end else end[position], strides[position])

    return tuple(map(entry, range(len(begin))))


def slice_by_size(x: Tracer, begin: Sequence[IntLike], size: Sequence[IntLike]) -> Tracer:
    """A window that must lie inside the array. A size of -1 reaches to the end of its axis."""
    if not len(begin) == len(size) == x.ndim:
        raise ShapeError(f"a slice of rank {x.ndim} has {len(begin)} begins and {len(size)} sizes")
    starts = [arguments.integer(start, "the begin of a slice") for start in begin]
    stated = [arguments.integer(n, "the size of a slice") for n in size]
    for n in stated:
        arguments.require_equal(algebra.less(n, -1), algebra.ZERO, "the size of a slice must be at least -1")
    sizes = [
        n + algebra.less(n, 0) * (whole - start + 1) for whole, start, n in zip(x.sizes, starts, stated, strict=True)
    ]
    return ops.window(x, starts, tuple(sizes), [1] * x.ndim)


def split_by_sizes(x: Tracer, sizes: Sequence[IntLike], axis: int) -> list[Tracer]:
    """Consecutive pieces that cover an axis. One size may be -1, for what the others leave."""
    axis = arguments.axis(axis, x.ndim)
    stated = [arguments.integer(n, "the size of a piece") for n in sizes]
    rest = x.sizes[axis] - algebra.total(algebra.maximum(n, 0) for n in stated)
    lengths = [n + algebra.less(n, 0) * (rest + 1) for n in stated]
    arguments.require_equal(algebra.total(lengths), x.sizes[axis], "pieces that add up to {0} cannot cover size {1}")
    return [ops.narrow(x, axis, algebra.total(lengths[:k]), length) for k, length in enumerate(lengths)]
