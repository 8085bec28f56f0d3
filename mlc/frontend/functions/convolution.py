"""Convolutions. Each is a matrix product with a view of the image's patches, which are never stored."""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, ZERO, Expr
from mlc.base.dtypes import BOOL
from mlc.base.errors import ArgumentError, ShapeError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.functions import windows
from mlc.frontend.functions.products import contract
from mlc.frontend.functions.shaping import flip
from mlc.frontend.functions.windows import Padding, Pair, PerAxis, Slide
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32, promote
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["conv", "conv_transpose"]


@traced
def conv(
    x: ArrayLike, w: ArrayLike, *, stride: PerAxis = 1, padding: Padding = 0, dilation: PerAxis = 1, groups: int = 1
) -> Tracer:
    """The cross-correlation of x[batch, in, spatial...] with w[out, in / groups, kernel...]."""
    images, filters, groups = _operands("conv", x, w, groups)
    message = f"conv's input has {{0}} channels, but its weights in {groups} group(s) are for {{1}}"
    arguments.require_equal(images.sizes[1], filters.sizes[1] * groups, message)
    slides = windows.laid_out(images, filters.sizes[2:], stride, padding, dilation)
    return _correlate(images, _grouped(filters, groups), slides)


@traced
def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tracer:
    """The transpose of `conv` with the weights w[in, out / groups, kernel...]. "same" gives size * stride."""
    images, filters, groups = _operands("conv_transpose", x, w, groups)
    message = "conv_transpose's input has {0} channels, but its weights are for {1}"
    arguments.require_equal(images.sizes[1], filters.sizes[0], message)
    slides = windows.unpadded(filters.sizes[2:], stride, dilation)
    if windows.is_same(padding):
        lows = [algebra.maximum(slide.span - slide.stride, 0) // 2 for slide in slides]
        crops = [(low, slide.span - slide.stride - low) for low, slide in zip(lows, slides, strict=True)]
    else:
        crops = windows.widths(padding, len(slides))
    extras = [
        arguments.count(n, "output_padding") for n in windows.per_axis(output_padding, len(slides), "output_padding")
    ]
    for size in images.sizes[2:]:
        check(ctl.Requirement(size, 1, INT_MAX, "shape", "conv_transpose's input has an empty spatial axis"))
    whole = _overlap_and_add(images, _grouped(filters, groups), slides)
    return _cropped(whole, [(low, high - extra) for (low, high), extra in zip(crops, extras, strict=True)])


def _operands(name: str, x: ArrayLike, w: ArrayLike, groups: int) -> tuple[Tracer, Tracer, int]:
    """The images and the filters in one dtype, and the number of groups, after checking their ranks and the groups."""
    images, filters = promote([arguments.require_rank(array(x), name, 3), array(w)])
    if filters.ndim != images.ndim:
        raise ShapeError(f"{name}'s input has rank {images.ndim}, but its weights have rank {filters.ndim}")
    if images.dtype == BOOL:
        raise ArgumentError(f"{name} is not defined for bool")
    groups = windows.positive(groups, "groups")
    message = f"{name} cannot split axis 0 of its weights, of size {{1}}, into {groups} groups"
    check(ctl.Requirement(filters.sizes[0] % groups, 0, 0, "shape", message, filters.sizes[:1]))
    return images, filters, groups


def _grouped(filters: Tracer, groups: int) -> Tracer:
    return ops.reshape(filters, (groups, filters.sizes[0] // groups, *filters.sizes[1:]))


def _correlate(images: Tracer, filters: Tracer, slides: Sequence[Slide]) -> Tracer:
    """The cross-correlation of the images with filters of shape [group, out, in, kernel...].

    The product is taken with the channels last, so that a patch is a few runs of memory and a pixel's results are a
    row. The transposes between two layers cancel.
    """
    groups, outputs, inputs = filters.sizes[:3]
    rank = len(slides)
    if outputs == 1 or (inputs == 1 and groups != 1):
        return _sum_of_terms(images, filters, slides)
    patches = windows.channels_last_patches(images, slides)
    filters = ops.transpose(filters, [0, *range(3, filters.ndim), 2, 1])
    if groups == 1:
        result = contract(patches, ops.reshape(filters, filters.sizes[1:]), 0, 1 + rank)
    else:
        patches = ops.reshape(patches, (*patches.sizes[:-1], groups, inputs))
        result = contract(ops.move_axes(patches, [patches.ndim - 2], [0]), filters, 1, 1 + rank)
        result = ops.reshape(ops.move_axes(result, [0], [1 + rank]), (*result.sizes[1:-1], groups * outputs))
    return ops.move_axes(result, [1 + rank], [1])


def _sum_of_terms(images: Tracer, filters: Tracer, slides: Sequence[Slide]) -> Tracer:
    """A convolution as a multiply and a sum. With one filter a group, or one channel, a product would not pay."""
    batch = images.sizes[0]
    groups, outputs, inputs = filters.sizes[:3]
    rank = len(slides)
    patches = windows.patches(images, slides, 0)
    positions = patches.sizes[-rank:]
    patches = ops.reshape(patches, (batch, groups, 1, inputs, *patches.sizes[2:]))
    terms = at_least_float32(patches) * ops.reshape(at_least_float32(filters), (*filters.sizes, *[1] * rank))
    result = ops.cast(ops.reduce(terms, range(3, 4 + rank), Combiner.ADD), images.dtype)
    return ops.reshape(result, (batch, groups * outputs, *positions))


def _overlap_and_add(images: Tracer, filters: Tracer, slides: Sequence[Slide]) -> Tracer:
    """The whole transposed convolution, with filters [group, in, out, kernel...].

    Where the stride divides the kernel, each phase of the output is a convolution with its own part of the kernel, and
    the phases are interleaved. On other axes, zeros go between the elements of the input.
    """
    rank = len(slides)
    groups, inputs, outputs = filters.sizes[:3]
    phases = [s.stride if s.dilation == 1 and s.size % s.stride == 0 else 1 for s in slides]
    taps = [slide.size // phase for slide, phase in zip(slides, phases, strict=True)]
    filters = ops.reshape(filters, (groups, inputs, outputs, *_interleaved(taps, phases)))
    tap_axes = range(3, filters.ndim, 2)
    filters = ops.transpose(flip(filters, tap_axes), [0, 2, *range(4, filters.ndim, 2), 1, *tap_axes])
    filters = ops.reshape(filters, (groups, outputs * algebra.product(phases), inputs, *taps))

    gaps = [1, 1, *(slide.stride // phase for slide, phase in zip(slides, phases, strict=True))]
    spread = tuple(algebra.maximum((size - 1) * gap + 1, 0) for size, gap in zip(images.sizes, gaps, strict=True))
    images = ops.update_window(ops.full(spread, 0, images.dtype), images, [0] * images.ndim, gaps)
    full = [Slide(n, 1, s.dilation, *[(n - 1) * s.dilation] * 2) for n, s in zip(taps, slides, strict=True)]
    result = _correlate(images, filters, full)

    leading = (images.sizes[0], groups * outputs)
    lengths = result.sizes[2:]
    result = ops.reshape(result, (*leading, *phases, *lengths))
    result = ops.move_axes(result, range(2, 2 + rank), range(3, result.ndim, 2))
    return ops.reshape(result, (*leading, *(n * phase for n, phase in zip(lengths, phases, strict=True))))


def _interleaved(sizes: Sequence[Expr], others: Sequence[int]) -> list[Expr]:
    return [size for a, b in zip(sizes, others, strict=True) for size in (a, ONE * b)]


def _cropped(x: Tracer, crops: Sequence[Pair]) -> Tracer:
    """Cut (low, high) elements off the ends of each spatial axis. A negative `high` adds zeros instead."""
    sizes = [size - low - high for size, (low, high) in zip(x.sizes[2:], crops, strict=True)]
    for size in sizes:
        check(ctl.Requirement(size, 0, INT_MAX, "shape", "conv_transpose's padding leaves an axis of size {0}"))
    x = windows.padded(x, [(ZERO, algebra.maximum(-high, 0)) for _, high in crops], 0)
    return ops.window(x, [0, 0, *(low for low, _ in crops)], (*x.sizes[:2], *sizes), [1] * x.ndim)
