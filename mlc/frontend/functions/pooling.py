"""Pools: reductions over sliding windows."""

import math
from collections.abc import Sequence

from mlc.base import algebra, dtypes
from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import BOOL, DType, is_float
from mlc.base.functions import Combiner
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.functions import windows
from mlc.frontend.functions.windows import Padding, Pair, PerAxis, Slide
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32, inexact
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["avg_pool", "max_pool"]


@traced
def max_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Tracer:
    """The maximum of each window of x[batch, channels, spatial...]. The stride is by default the kernel's size."""
    images = arguments.require_rank(array(x), "max_pool", 3)
    slides = _slides(images, kernel_size, stride, padding, dilation)
    if ceil_mode:
        slides = list(map(Slide.rounded_up, slides, images.sizes[2:]))
    return window_maxima(images, slides)


def window_maxima(images: Tracer, slides: Sequence[Slide]) -> Tracer:
    """The maximum of each window, in which the padding plays no part."""
    lowest = -math.inf if is_float(images.dtype) else 0 if images.dtype == BOOL else dtypes.limits(images.dtype)[0]
    return ops.reduce(windows.patches(images, slides, lowest), range(2, images.ndim), Combiner.MAX)


@traced
def avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tracer:
    """The mean of each window. What `ceil_mode` adds past the padding is never counted."""
    given = inexact(arguments.require_rank(array(x), "avg_pool", 3))
    asked = _slides(given, kernel_size, stride, padding, dilation)
    slides = list(map(Slide.rounded_up, asked, given.sizes[2:])) if ceil_mode else asked
    return window_means(given, slides, [(s.low, s.high) if count_include_pad else (ZERO, ZERO) for s in asked])


def window_means(images: Tracer, slides: Sequence[Slide], counted: Sequence[Pair]) -> Tracer:
    """The mean of each window. `counted` says how much of the padding on each side of each axis counts as zeros."""
    wide = at_least_float32(images)
    totals = ops.reduce(windows.patches(wide, slides, 0), range(2, wide.ndim), Combiner.ADD)
    return ops.cast(totals / window_counts(wide, slides, counted), images.dtype)


def window_counts(images: Tracer, slides: Sequence[Slide], counted: Sequence[Pair]) -> Tracer:
    """What `window_means` divides each window's sum by."""
    counts = ops.scalar(1, images.dtype)
    for slide, (low, high), length in zip(slides, counted, images.sizes[2:], strict=True):
        uncounted = slide._replace(low=slide.low - low, high=slide.high - high)
        counts = ops.expand(counts, [counts.ndim]) * _counts(uncounted, low + length + high, images.dtype)
    return counts


def _slides(
    images: Tracer, kernel_size: PerAxis, stride: PerAxis | None, padding: Padding, dilation: PerAxis
) -> list[Slide]:
    sizes = [arguments.integer(n, "kernel_size") for n in windows.per_axis(kernel_size, images.ndim - 2, "kernel_size")]
    return windows.laid_out(images, sizes, kernel_size if stride is None else stride, padding, dilation)


def _counts(slide: Slide, length: Expr, dtype: DType) -> Tracer:
    """How many elements of each window are not padding."""
    if algebra.maximum(slide.low, slide.high) == 0:
        return ops.from_expr(slide.size, dtype)
    return ops.reduce(windows.patches(ops.full((length,), 1, dtype), [slide], 0), [0], Combiner.ADD)
