"""Resize and Upsample, as ONNX Runtime runs them."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mlc.base.dtypes import BOOL, F32, F64, I64, is_float
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.functions.resizing import RADII, ROUNDINGS, TRANSFORMATIONS, Filter, Grid, extrapolated
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import Value, folded, integers, is_known, known, symbolic, tensor

_MAX_DENOMINATOR = 1024  # of a scale that is applied to a size in the algebra


def _given(value: Value | None) -> Value | None:
    """An optional input, or None if it is left out, which before opset 13 is said by an empty tensor."""
    return None if value is None or (isinstance(value.size, int) and value.size == 0) else value


def _numbers(value: Value, count: int, what: str) -> list[Any]:
    """The elements of a vector, as Python's floats if they are known."""
    if is_known(value):
        found: list[Any] = known(value, what).ravel().tolist()
    else:
        found = list(arguments.with_shape(tensor(value), arguments.shape(count), f"{what} and the axes"))
    if len(found) != count:
        raise ShapeError(f"{what} must have {count} items, not {len(found)}")
    return found


def _scaled(size: Any, scale: Any) -> Any:
    """The size times the scale in float32, rounded down."""
    if not isinstance(scale, Tracer):
        if not 0 < scale < math.inf:
            raise DomainError(f"a scale must be positive and finite, not {scale}")
        numerator, denominator = scale.as_integer_ratio()
        if denominator <= _MAX_DENOMINATOR:
            return size * numerator // denominator
        if isinstance(size, int):
            return int(np.float32(size) * np.float32(scale))
    return (fn.asarray(size, F32) * scale).astype(I64)


def _keeping_aspect(policy: str, old: Value, wanted: Value) -> tuple[list[Any], list[Any]]:
    """The wanted sizes, adjusted by the policy to keep the aspect ratio, and the scale that all the axes share."""

    def fitted() -> tuple[Tracer, Tracer]:
        lengths = tensor(old).astype(F32)
        scale = (fn.min if policy == "not_larger" else fn.max)(tensor(wanted).astype(F32) / lengths)
        return ((scale * lengths).astype(F64) + 0.5).astype(I64), fn.broadcast_to(scale, old.shape)

    sizes, scales = folded(fitted, [old, wanted])
    return integers(sizes), _numbers(scales, old.size, "sizes")


def _sizes_and_scales(
    node: Node, old: list[Any], scales: Value | None, sizes: Value | None
) -> tuple[list[Any], list[Any]]:
    """The new size of each axis, and its scale, or None where that is the ratio of the sizes."""
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if scales is not None and sizes is None:
        factors = _numbers(scales, len(old), "scales")
        return list(map(_scaled, old, factors)), factors
    if scales is not None or sizes is None:
        raise DomainError("Resize needs either scales or sizes")
    if len(new := integers(sizes)) != len(old):
        raise ShapeError(f"sizes must have {len(old)} items, not {len(new)}")
    return (new, [None] * len(old)) if policy == "stretch" else _keeping_aspect(policy, symbolic(old), sizes)


def _regions(roi: Value | None, count: int) -> list[tuple[Any, Any]]:
    """The start and the end of the crop on each axis."""
    ends = [0] * count + [1] * count if roi is None else _numbers(roi, 2 * count, "roi")
    return list(zip(ends[:count], ends[count:], strict=True))


def _grids(
    x: Tracer,
    axes: Sequence[int],
    sizes: Sequence[Any],
    scales: Sequence[Any],
    transformation: str,
    regions: Sequence[Any],
) -> list[Grid]:
    """A grid for each axis that may change, in the order of the axes.

    Whatever the transformation, an axis whose scale is 1 stays as it is, and so does an array that keeps its shape.
    """
    grids: list[Grid] = []
    for axis, new, scale, region in zip(axes, arguments.shape(sizes), scales, regions, strict=True):
        is_unscaled = scale is None or (not isinstance(scale, Tracer) and scale == 1)
        if new != x.sizes[axis] or not is_unscaled:
            grids.append(Grid(axis, x.sizes[axis], new, scale, transformation, region, F32))
    keeps_shape = reduce(fn.logical_and, [grid.new == grid.old for grid in grids], ops.scalar(True, BOOL))
    for grid in grids:
        grid.keep_if(keeps_shape | (grid.scale == 1))
    return sorted(grids, key=lambda grid: grid.axis)


def _interpolated(x: Tracer, grids: Sequence[Grid], kernel: Filter) -> Tracer:
    """x resized along each grid's axis by a filter, in its own dtype."""
    if x.dtype == BOOL:
        raise ArgumentError("an interpolation is not defined for bool")
    if is_float(x.dtype):
        return reduce(kernel.interpolate, grids, at_least_float32(x)).astype(x.dtype)
    if kernel.radius == 1 and not kernel.antialias:
        return _linear_of_integers(x, grids, kernel)
    for grid in reversed(grids):  # ONNX Runtime rounds after each axis, and takes the last one first
        x = fn.floor(kernel.interpolate(x.astype(F32), grid) + 0.5).astype(x.dtype)
    return x


def _linear_of_integers(x: Tracer, grids: Sequence[Grid], kernel: Filter) -> Tracer:
    """Linear interpolation of integers: a float32 sum over the corners of each cell, rounded towards zero.

    The order of the terms and of their factors is ONNX Runtime's: a sum that is a hair below a whole number loses 1.
    """
    by_axis = {grid.axis: grid for grid in grids}
    for axis in range(x.ndim)[-2:]:  # it takes the rows and the columns for a plane, even if one of them is not resized
        size = x.sizes[axis]
        if axis not in by_axis:
            by_axis[axis] = Grid(axis, size, size, None, "asymmetric", None, F32)
    grids = [by_axis[axis] for axis in sorted(by_axis)]
    total = fn.zeros((), F32)
    for corner in itertools.product(*(_cell_sides(grid, kernel, grid.axis >= x.ndim - 2) for grid in grids)):
        pixels = x
        weight = fn.ones((), F32)
        for grid, (positions, weights) in reversed(list(zip(grids, corner, strict=True))):
            pixels = grid.pick(pixels, positions)
            weight = weight * ops.expand(weights, range(1, x.ndim - grid.axis))
        total = total + weight * pixels.astype(F32)
    return total.astype(x.dtype)


def _cell_sides(grid: Grid, kernel: Filter, is_in_plane: bool) -> list[tuple[Tracer, Tracer]]:
    """The old positions before and after each centre, each with its weight."""
    positions, weights = kernel.taps(grid)
    if grid.is_kept is not None and not is_in_plane:
        weights = fn.where(grid.is_kept, np.array([[1], [0]], F32), weights)
    return [(positions[side], weights[side]) for side in range(2)]


@rule("Resize", values=[1, 2, 3])
def resize(node: Node, x: Tracer, roi: Value | None = None, scales: Value | None = None, sizes: Any = None) -> Tracer:
    if node.opset < 11:
        return upsample(node, x, roi)
    axes = arguments.axes(node.integers("axes", range(x.ndim)), x.ndim)
    new, factors = _sizes_and_scales(node, [x.shape[axis] for axis in axes], _given(scales), _given(sizes))
    transformation = node.choice("coordinate_transformation_mode", *TRANSFORMATIONS)
    regions = _regions(_given(roi) if transformation == "tf_crop_and_resize" else None, len(axes))
    grids = _grids(x, axes, new, factors, transformation, regions)
    rounding = node.choice("nearest_mode", *ROUNDINGS)
    kernel = Filter(
        radius=RADII[node.choice("mode", *RADII)],
        cubic_coefficient=node.real("cubic_coeff_a", -0.75),
        antialias=bool(node.integer("antialias", 0)),
        exclude_outside=bool(node.integer("exclude_outside", 0)),
    )
    if kernel.antialias:  # then ONNX Runtime skips every axis that keeps its size
        for grid in grids:
            grid.keep_if(grid.new == grid.old)
    if kernel.radius:
        x = _interpolated(x, grids, kernel)
    else:
        for grid in grids:
            x = grid.pick(x, grid.nearest(rounding))
    return extrapolated(x, grids, node.real("extrapolation_value", 0.0))


@rule("Upsample", values=[1])
def upsample(node: Node, x: Tracer, scales: Value | None = None) -> Tracer:
    """Upsample, and Resize of opset 10, whose nearest pixel is the later one on an axis that shrinks."""
    factors = _numbers(np.array(node.reals("scales")) if scales is None else scales, x.ndim, "scales")
    sizes = list(map(_scaled, x.shape, factors))
    grids = _grids(x, range(x.ndim), sizes, factors, "asymmetric", [None] * x.ndim)
    if node.choice("mode", "nearest", "linear", "bilinear") != "nearest":
        return _interpolated(x, grids, Filter(radius=1, cubic_coefficient=0, antialias=False, exclude_outside=False))
    for grid in grids:
        x = grid.pick(x, fn.where(grid.scale < 1, grid.nearest("ceil"), grid.nearest("floor")))
    return x
