"""Resampling of images, one axis at a time, as ONNX Runtime runs ONNX's Resize.

Positions are found in float32, with that runtime's order of operations. A position that is exactly whole or halfway
on paper falls on one side or the other, and decides which pixel is the nearest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import BOOL, F32, F64, I64, DType, is_float
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import traced
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32, inexact
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["resize"]

RADII = {"nearest": 0, "linear": 1, "cubic": 2}
TRANSFORMATIONS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)  # fmt: skip
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_TIE = 1e-6  # a position that is this close to halfway between two elements counts as halfway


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
    given = array(x)
    sizes = arguments.shape(size)
    arguments.require_rank(given, f"resize to {len(sizes)} sizes", len(sizes))
    radius = RADII[arguments.choice(mode, "mode", list(RADII))]
    rounding = arguments.choice(nearest_mode, "nearest_mode", ROUNDINGS)
    transformation = arguments.choice(coordinate_transformation_mode, "coordinate_transformation_mode", TRANSFORMATIONS)
    if (transformation == "tf_crop_and_resize") != (roi is not None):
        raise ArgumentError("roi goes with coordinate_transformation_mode='tf_crop_and_resize', which needs it")
    values = _interpolable(given, mode) if radius else given
    precision = values.dtype if radius else F32
    per_axis = zip(sizes, _per_axis(scales, len(sizes), "scales"), _per_axis(roi, len(sizes), "roi"), strict=True)
    grids: list[Grid] = []
    for axis, (new, scale, region) in enumerate(per_axis, given.ndim - len(sizes)):
        is_unscaled = new == given.sizes[axis] and (scale is None or (not isinstance(scale, Tracer) and scale == 1))
        if not is_unscaled or transformation in ("tf_crop_and_resize", "tf_half_pixel_for_nn"):
            grids.append(Grid(axis, given.sizes[axis], new, scale, transformation, region, precision))
    kernel = Filter(radius, cubic_coeff_a, antialias, exclude_outside)
    for grid in grids:
        values = kernel.interpolate(values, grid) if radius else grid.pick(values, grid.nearest(rounding))
    values = extrapolated(values, grids, extrapolation_value)
    return ops.cast(ops.apply("rint", values) if radius and not is_float(given.dtype) else values, given.dtype)


def _interpolable(x: Tracer, mode: str) -> Tracer:
    """The array in a float dtype that holds its elements, and has at least 32 bits."""
    if x.dtype == BOOL:
        raise ArgumentError(f"resize in mode {mode} is not defined for bool")
    return ops.cast(x, F32) if x.dtype.itemsize == 1 else at_least_float32(inexact(x))


def _per_axis(value: Sequence[Any] | None, count: int, what: str) -> list[Any]:
    if len(found := [None] * count if value is None else arguments.items(value)) != count:
        raise ShapeError(f"resize has {count} sizes, but {what} has {len(found)} items")
    return found


class Grid:
    """Where the new elements of one axis lie among the old ones. `centres` has a position for each new element."""

    def __init__(
        self, axis: int, old: Expr, new: Expr, scale: Any, transformation: str, region: Any, precision: DType
    ) -> None:
        check(ctl.Requirement(old, algebra.minimum(new, 1), INT_MAX, "shape", f"cannot resize the empty axis {axis}"))
        self.axis = axis
        self.crops = transformation == "tf_crop_and_resize"
        self.old = ops.from_expr(old, precision)
        self.new = ops.from_expr(new, precision)
        self.last = ops.from_expr(old - 1)
        self.steps = ops.cast(ops.iota((new,)), precision)
        self.scale = self.new / self.old if scale is None else _checked_scale(scale, precision)
        self._stated = old, new, scale
        self.centres = self._cropped(region) if self.crops else self._transformed(transformation)
        self.is_kept: Tracer | None = None

    def keep_if(self, condition: Tracer) -> None:
        """Leave the axis as it is if a scalar condition holds. The condition must imply that both sizes are equal."""
        self.is_kept = condition
        self.centres = ops.where(condition, self.steps, self.centres)

    def stretch(self) -> Expr:
        """How many old elements there are for each new one, rounded up."""
        old, new, scale = self._stated
        if scale is None:
            return algebra.ceildiv(old, algebra.maximum(new, 1))
        if isinstance(scale, Tracer):
            return current().expr(ops.cast(ops.apply("ceil", 1 / self.scale), I64))
        return algebra.expr(math.ceil(1 / float(scale)))

    def nearest(self, rounding: str) -> Tracer:
        """The centres, rounded in one of the `ROUNDINGS`."""
        if rounding in ("floor", "ceil"):
            return ops.apply(rounding, self.centres)
        below = ops.apply("floor", self.centres)
        past_halfway = self.centres - below - 0.5
        goes_up = past_halfway >= -_TIE if rounding == "round_prefer_ceil" else past_halfway > _TIE
        return ops.where(goes_up, below + 1, below)

    def pick(self, x: Tracer, positions: Tracer) -> Tracer:
        """The elements at whole positions, whose axes replace this one. Past an edge lies the edge's element."""
        picked = ops.gather(x, [ops.cast(positions, I64).clip(0, self.last)], [self.axis])
        return ops.move_axes(picked, range(positions.ndim), range(self.axis, self.axis + positions.ndim))

    def _transformed(self, transformation: str) -> Tracer:
        """The position of each new element among the old ones, under any transformation but the crop."""
        if transformation == "align_corners":
            return self.steps * (self.old - 1) / (self.new - 1).clip(1, None)
        if transformation == "asymmetric":
            return self.steps / self.scale
        if transformation == "half_pixel_symmetric":  # the only one that is summed in float64
            offset = self.old / 2 * (1 - self.new / (self.scale * self.old))
            return ops.cast(offset + (ops.cast(self.steps, F64) + 0.5) / self.scale - 0.5, self.steps.dtype)
        centres = (self.steps + 0.5) / self.scale
        if transformation == "pytorch_half_pixel":
            return (centres - 0.5) * (self.new > 1)
        return centres if transformation == "tf_half_pixel_for_nn" else centres - 0.5

    def _cropped(self, region: Any) -> Tracer:
        """The positions of the new elements, spread evenly over a (start, end) given as fractions of the old axis."""
        if len(ends := arguments.items(region)) != 2:
            raise ShapeError("roi needs a (start, end) pair for each axis that is resized")
        start, end = (arguments.scalar(item, "an end of roi", self.steps.dtype) for item in ends)
        extent = self.old - 1
        spread = start * extent + self.steps * (end - start) * extent / (self.new - 1)
        return ops.where(self.new > 1, spread, (start + end) / 2 * extent)


def _checked_scale(scale: Any, dtype: DType) -> Tracer:
    factor = arguments.scalar(scale, "a scale", dtype)
    if isinstance(scale, Tracer):
        arguments.require(factor > 0, "a scale must be positive")
    elif not 0 < scale < math.inf:
        raise DomainError(f"a scale must be positive and finite, not {scale}")
    return factor


def extrapolated(x: Tracer, grids: Sequence[Grid], value: float) -> Tracer:
    """A resized array, with this value wherever a crop reaches outside the old one."""
    for grid in grids:
        if grid.crops:
            is_outside = (grid.centres < 0) | (grid.centres > grid.old - 1)
            x = ops.where(ops.expand(is_outside, range(1, x.ndim - grid.axis)), array(value, x.dtype), x)
    return x


@dataclass(frozen=True)
class Filter:
    """The weights of a linear or a cubic interpolation."""

    radius: int
    cubic_coefficient: float
    antialias: bool
    exclude_outside: bool

    def weights(self, distance: Tracer) -> Tracer:
        d = abs(distance)
        a = self.cubic_coefficient
        if self.radius == 1:
            return (1 - d).clip(0, None)
        return ops.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))

    def interpolate(self, x: Tracer, grid: Grid) -> Tracer:
        """Resample one axis."""
        positions, weights = self.taps(grid)
        weights = ops.expand(weights, range(2, x.ndim + 1 - grid.axis))
        terms = grid.pick(x, positions) * ops.cast(weights, x.dtype)
        if grid.is_kept is not None:  # then a NaN must not reach its neighbours, which may be other images
            terms = ops.where(grid.is_kept & (weights == 0), ops.scalar(0, x.dtype), terms)
        return ops.reduce(terms, [grid.axis], Combiner.ADD)

    def taps(self, grid: Grid) -> tuple[Tracer, Tracer]:
        """The old positions that each new element reads, and their weights, both as [tap, new element]."""
        is_plain_linear = self.radius == 1 and not self.antialias
        centres = grid.centres.clip(0, grid.old - 1) if is_plain_linear else grid.centres
        precision = centres.dtype
        reach = algebra.expr(self.radius)
        sharpness = ops.scalar(1, precision)
        if self.antialias:  # when shrinking, the kernel is stretched to the new spacing
            sharpness = grid.scale.clip(None, 1)
            reach = algebra.maximum(grid.stretch(), 1) * self.radius
        offsets = ops.iota((2 * reach, algebra.ONE), 0, precision) - ops.from_expr(reach - 1, precision)
        positions = ops.apply("floor", centres) + offsets
        if is_plain_linear:
            # At the end both taps read the last element, which a weight of 0 would turn from inf to NaN.
            other_positions = positions + 1 - 2 * offsets
            weights = abs(other_positions - centres)
            return positions, ops.where(centres == grid.old - 1, ops.scalar(0.5, precision), weights)
        weights = self.weights((positions - centres) * sharpness)
        if self.exclude_outside:
            weights = weights * ((positions >= 0) & (positions < grid.old))
        if self.exclude_outside or self.antialias:
            weights = weights / ops.reduce(weights, [0], Combiner.ADD)
        return positions, weights
