"""Resampling of images, one axis at a time, as ONNX's Resize defines it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import BOOL, F32, F64, I64
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.dialects import control as ctl
from mlc.dialects.attributes import Combiner
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32, inexact
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["resize"]

_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_TRANSFORMATIONS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)  # fmt: skip
_ROUNDINGS: dict[str, Callable[[Tracer], Tracer]] = {
    "round_prefer_floor": lambda x: ops.apply("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: ops.apply("floor", x + 0.5),
    "floor": lambda x: ops.apply("floor", x),
    "ceil": lambda x: ops.apply("ceil", x),
}


@traced
def resize(
    x: ArrayLike,
    size: ShapeLike,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    scales: Sequence[Any] | None = None,
    roi: Sequence[Any] | None = None,
    extrapolation_value: float = 0.0,
) -> Tracer:
    """Resample the last len(size) axes to these sizes. The options are those of ONNX's Resize. This is not np.resize.

    `scales` has a factor for each of these axes, to use in place of new size / old size, and `roi` a (start, end) pair.
    """
    given, sizes = array(x), arguments.shape(size)
    arguments.require_rank(given, f"resize to {len(sizes)} sizes", len(sizes))
    radius = _RADII[arguments.choice(mode, "mode", list(_RADII))]
    rounding = _ROUNDINGS[arguments.choice(nearest_mode, "nearest_mode", list(_ROUNDINGS))]
    transformation = arguments.choice(
        coordinate_transformation_mode, "coordinate_transformation_mode", _TRANSFORMATIONS
    )
    crops = transformation == "tf_crop_and_resize"
    if crops != (roi is not None):
        raise ArgumentError("roi goes with coordinate_transformation_mode='tf_crop_and_resize', which needs it")
    if radius and given.dtype == BOOL:
        raise ArgumentError(f"resize in mode {mode} is not defined for bool")
    kernel = _Kernel(radius, cubic_coeff_a, antialias, exclude_outside)
    result = (
        given if not radius else ops.cast(given, F32) if given.dtype.itemsize == 1 else at_least_float32(inexact(given))
    )
    per_axis = zip(sizes, _per_axis(scales, len(sizes), "scales"), _per_axis(roi, len(sizes), "roi"), strict=True)
    is_outside = ops.scalar(False, BOOL)
    for axis, (new, scale, region) in enumerate(per_axis, given.ndim - len(sizes)):
        old = given.sizes[axis]
        is_unscaled = scale is None or (not isinstance(scale, Tracer) and scale == 1)
        if new == old and is_unscaled and transformation not in ("tf_crop_and_resize", "tf_half_pixel_for_nn"):
            continue
        check(ctl.Requirement(old, algebra.minimum(new, 1), INT_MAX, "shape", f"cannot resize the empty axis {axis}"))
        grid = _Grid(old, new, scale)
        centres = grid.cropped(region) if crops else grid.centres(transformation)
        if radius:
            result = kernel.interpolate(result, axis, centres, grid)
        else:
            result = ops.move_axes(ops.gather(result, [grid.clamped(rounding(centres))], [axis]), [0], [axis])
        if crops:
            is_outside = is_outside | ops.expand((centres < 0) | (centres > grid.old - 1), range(1, given.ndim - axis))
    if crops:
        result = ops.where(is_outside, array(extrapolation_value, result.dtype), result)
    return ops.cast(ops.apply("rint", result) if radius and given.dtype.kind != "f" else result, given.dtype)


def _per_axis(value: Sequence[Any] | None, count: int, what: str) -> list[Any]:
    if len(found := [None] * count if value is None else arguments.items(value)) != count:
        raise ShapeError(f"resize has {count} sizes, but {what} has {len(found)} items")
    return found


class _Grid:
    """Where the new elements of one axis lie among the old ones."""

    def __init__(self, old: Expr, new: Expr, scale: Any) -> None:
        self.old, self.new = ops.from_expr(old, F64), ops.from_expr(new, F64)
        self.last = ops.from_expr(old - 1)
        self.steps = ops.iota((new,), 0, F64)
        self.scaled = self.new  # the new size before it was rounded
        self.stretch = algebra.ceildiv(old, algebra.maximum(new, 1))  # at least old / scaled
        if scale is not None:
            factor = arguments.scalar(scale, "a scale", F64)
            if not isinstance(scale, Tracer) and not 0 < scale < math.inf:
                raise DomainError(f"a scale must be positive and finite, not {scale}")
            self.scaled = self.old * factor
            if isinstance(scale, Tracer):
                arguments.require(factor > 0, "a scale must be positive")
                self.stretch = current().expr(ops.cast(ops.apply("ceil", 1 / factor), I64))
            else:
                self.stretch = algebra.expr(math.ceil(1 / float(scale)))

    def centres(self, transformation: str) -> Tracer:
        """Each division comes last, so that a centre halfway between two elements is exactly there."""
        if transformation == "align_corners":
            return self.steps * (self.old - 1) / (self.new - 1).clip(1, None)
        if transformation == "asymmetric":
            return self.steps * self.old / self.scaled
        centres = (self.steps + 0.5) * self.old / self.scaled
        if transformation == "half_pixel_symmetric":
            return centres - 0.5 + self.old / 2 * (1 - self.new / self.scaled)
        if transformation == "pytorch_half_pixel":
            return (centres - 0.5) * (self.new > 1)
        return centres if transformation == "tf_half_pixel_for_nn" else centres - 0.5

    def cropped(self, region: Any) -> Tracer:
        if len(ends := arguments.items(region)) != 2:
            raise ShapeError("roi needs a (start, end) pair for each axis that is resized")
        start, end = (arguments.scalar(item, "an end of roi", F64) * (self.old - 1) for item in ends)
        return ops.where(self.new > 1, start + self.steps * (end - start) / (self.new - 1), (start + end) / 2)

    def clamped(self, positions: Tracer) -> Tracer:
        return ops.cast(positions, I64).clip(0, self.last)


@dataclass(frozen=True)
class _Kernel:
    radius: int
    cubic_coefficient: float
    antialias: bool
    exclude_outside: bool

    def weights(self, distance: Tracer) -> Tracer:
        d, a = abs(distance), self.cubic_coefficient
        if self.radius == 1:
            return (1 - d).clip(0, None)
        return ops.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))

    def interpolate(self, x: Tracer, axis: int, centres: Tracer, grid: _Grid) -> Tracer:
        reach, sharpness = algebra.expr(self.radius), ops.scalar(1, F64)
        if self.antialias:  # when shrinking, the kernel is stretched to the new spacing
            sharpness = (grid.scaled / grid.old).clip(None, 1)
            reach = algebra.maximum(grid.stretch, 1) * self.radius
        offsets = ops.iota((2 * reach, algebra.ONE), 0, F64) - ops.from_expr(reach - 1, F64)
        positions = ops.apply("floor", centres) + offsets  # [tap, new element]
        weights = self.weights((positions - centres) * sharpness)
        if self.exclude_outside:
            weights = weights * ((positions >= 0) & (positions < grid.old))
        if self.exclude_outside or self.antialias:
            weights = weights / ops.reduce(weights, [0], Combiner.ADD)
        taps = ops.move_axes(ops.gather(x, [grid.clamped(positions)], [axis]), [0, 1], [axis, axis + 1])
        weights = ops.expand(ops.cast(weights, x.dtype), range(2, taps.ndim - axis))
        return ops.reduce(taps * weights, [axis], Combiner.ADD)
