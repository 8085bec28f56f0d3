"""How the windows of a convolution or a pool lie on the spatial axes, which follow the batch and the channels."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, MAX_SIZE, ZERO, Expr
from mlc.base.errors import DomainError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Any
"""One width, a width or a (low, high) pair for each spatial axis, "valid" or "same". Widths may be traced."""
Pair: TypeAlias = tuple[Expr, Expr]


class Slide(NamedTuple):
    """The windows along one axis."""

    size: Expr
    stride: int
    dilation: int
    low: Expr = ZERO  # `low` and `high` are the widths of the padding before and after the axis.
    high: Expr = ZERO
    number: Expr | None = None  # This counts the windows, where a simpler form is known than the padding implies.

    @property
    def span(self) -> Expr:
        return (self.size - 1) * self.dilation + 1

    def keeping_size(self, length: Expr) -> "Slide":
        """This slide with the least padding that gives ceil(length / stride) windows.

        If the padding is odd, its extra element goes at the end.
        """
        count = algebra.ceildiv(length, self.stride)
        total = algebra.maximum((count - 1) * self.stride + self.span - length, 0)
        return self._replace(low=total // 2, high=total - total // 2, number=count)

    def rounded_up(self, length: Expr) -> "Slide":
        """This slide with more padding at the end, for a last window that sticks out but starts before the padding."""
        if self.number is not None:
            return self
        whole = self.low + length + self.high
        last = algebra.minimum(algebra.ceildiv(whole - self.span, self.stride), (self.low + length - 1) // self.stride)
        return self._replace(high=self.high + algebra.maximum(last * self.stride + self.span - whole, 0))


def per_axis(value: Any, rank: int, what: str) -> list[Any]:
    if len(found := arguments.items(value)) not in (1, rank):
        raise ShapeError(f"{what} has {len(found)} items, but there are {rank} spatial axes")
    return (found * rank)[:rank]


def positive(value: Any, what: str) -> int:
    if not 0 < (number := arguments.static_int(value, what)) <= MAX_SIZE:
        raise DomainError(f"{what} must be from 1 to {MAX_SIZE}, not {number}")
    return number


def unpadded(sizes: Sequence[Expr], stride: PerAxis, dilation: PerAxis) -> list[Slide]:
    for size in sizes:
        check(ctl.Requirement(size, 1, INT_MAX, "shape", "a kernel's size must be at least 1, not {0}"))
    strides, dilations = (
        [positive(item, what) for item in per_axis(value, len(sizes), what)]
        for value, what in ((stride, "stride"), (dilation, "dilation"))
    )
    return list(map(Slide, sizes, strides, dilations))


def is_same(padding: Padding) -> bool:
    return isinstance(padding, str) and arguments.choice(padding, "padding", ("valid", "same")) == "same"


def widths(padding: Padding, rank: int) -> list[Pair]:
    """The (low, high) widths on each axis, for any padding but "same"."""
    pairs = [arguments.items(item) for item in per_axis(0 if isinstance(padding, str) else padding, rank, "padding")]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise ShapeError("the padding of an axis is one width or a (low, high) pair")
    return [(arguments.count(pair[0], "padding"), arguments.count(pair[-1], "padding")) for pair in pairs]


def laid_out(x: Tracer, sizes: Sequence[Expr], stride: PerAxis, padding: Padding, dilation: PerAxis) -> list[Slide]:
    """A slide for each spatial axis of x, from a kernel's sizes and the options of a convolution or a pool."""
    slides = unpadded(sizes, stride, dilation)
    if is_same(padding):
        return list(map(Slide.keeping_size, slides, x.sizes[2:]))
    pairs = widths(padding, len(sizes))
    return [slide._replace(low=low, high=high) for slide, (low, high) in zip(slides, pairs, strict=True)]


def padded(x: Tracer, pairs: Sequence[Pair], fill: float) -> Tracer:
    """The array with a border of `fill` on each of its last axes."""
    pairs = [*[(ZERO, ZERO)] * (x.ndim - len(pairs)), *pairs]
    sizes = tuple(low + size + high for size, (low, high) in zip(x.sizes, pairs, strict=True))
    if sizes == x.sizes:
        return x
    return ops.update_window(ops.full(sizes, fill, x.dtype), x, [low for low, _ in pairs], [1] * x.ndim)


def patches(x: Tracer, slides: Sequence[Slide], fill: float) -> Tracer:
    """The windows on the last axes, as [other axes..., position in the window..., window...]."""
    axes = range(x.ndim - len(slides), x.ndim)
    _require_room(x, slides)
    return ops.move_axes(_slid(x, axes, slides, fill), range(x.ndim, x.ndim + len(slides)), axes)


def channels_last_patches(x: Tracer, slides: Sequence[Slide]) -> Tracer:
    """The windows of x[batch, channels, spatial...], as [batch, window..., position in the window..., channels]."""
    _require_room(x, slides)
    found = _slid(ops.move_axes(x, [1], [x.ndim - 1]), range(1, x.ndim - 1), slides, 0)
    return ops.move_axes(found, [x.ndim - 1], [found.ndim - 1])


def _require_room(x: Tracer, slides: Sequence[Slide]) -> None:
    """Check that the kernel fits each padded axis, unless that axis is empty."""
    for axis, slide in enumerate(slides, x.ndim - len(slides)):
        if slide.number is not None:  # whoever counted the windows has made room for them
            continue
        length = x.sizes[axis]
        span = slide.span
        message = f"a kernel that spans {{1}} elements does not fit axis {axis}, which has {{0}} with its padding"
        least = span * algebra.less(0, length)
        check(ctl.Requirement(slide.low + length + slide.high, least, INT_MAX, "shape", message, (span,)))


def _slid(x: Tracer, axes: range, slides: Sequence[Slide], fill: float) -> Tracer:
    """Pad the axes with `fill`, and slide windows along them. The positions in a window are new last axes."""
    pairs = [*((slide.low, slide.high) for slide in slides), *[(ZERO, ZERO)] * (x.ndim - axes.stop)]
    found = ops.slide(
        padded(x, pairs, fill),
        axes,
        tuple(slide.size for slide in slides),
        [slide.stride for slide in slides],
        [slide.dilation for slide in slides],
    )
    for axis, slide in zip(axes, slides, strict=True):
        if slide.number is not None:
            found = ops.narrow(found, axis, 0, slide.number)
    return found
