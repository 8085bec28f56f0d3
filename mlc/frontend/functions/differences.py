"""Differences between neighbouring elements, and the slopes and integrals that are made from them."""

import math
from typing import Any

import numpy as np

from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import BOOL, is_float
from mlc.base.errors import ArgumentError, DomainError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.joining import concatenate
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import (
    ArrayLike,
    Operand,
    array,
    convert,
    inexact,
    operand,
    result_type,
    weak_scalar,
)
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]


def _cut(x: Tracer, axis: int, start: int | None, stop: int | None) -> Tracer:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@array_function
def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> Tracer:
    x = arguments.require_rank(array(a), "diff", 1)
    order = arguments.static_int(n, "the order of diff")
    along = arguments.axis(axis, x.ndim)
    if order < 0:
        raise DomainError(f"the order of diff cannot be negative: {order}")
    if order:
        pieces = [array(piece) for piece in (prepend, x, append) if piece is not None]
        x = concatenate([y if y.ndim else ops.broadcast(y, ops.resized(x.sizes, along, 1)) for y in pieces], along)
    for _ in range(order):
        x = ops.apply("ne" if x.dtype == BOOL else "sub", _cut(x, along, 1, None), _cut(x, along, None, -1))
    return x


@array_function
def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Tracer:
    x = ops.flatten(array(ary))
    pieces = [ops.flatten(array(piece)) for piece in (to_begin, x[1:] - x[:-1], to_end) if piece is not None]
    for piece in pieces:
        if not np.can_cast(piece.dtype, x.dtype, "same_kind"):
            raise ArgumentError(f"ediff1d cannot join {piece.dtype} to the differences of {x.dtype}")
    return concatenate(pieces, dtype=x.dtype)


@array_function
def unwrap(p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = 2 * math.pi) -> Tracer:
    """Add multiples of the period, so that each jump of at least `discont` becomes one of at most half a period."""
    x = arguments.require_real(array(p), "unwrap")
    cycle = operand(period)
    jumps = diff(x, axis=axis)
    along = arguments.axis(axis, x.ndim)
    dtype = result_type([jumps, cycle])
    half = cycle / 2 if is_float(dtype) else cycle // 2
    shortest = (jumps - -half) % cycle + -half
    has_ties = True if is_float(dtype) else cycle % 2 == 0
    keeps_direction = (shortest == -half) & (jumps > 0) & has_ties  # half a period forwards is not turned backwards
    shortest = ops.where(keeps_direction, convert(half, shortest.dtype), shortest)
    is_small = abs(jumps) < (cycle / 2 if discont is None else operand(discont))
    corrections = ops.where(is_small, ops.scalar(0, shortest.dtype), shortest - jumps)
    later = ops.cast(_cut(x, along, 1, None) + corrections.cumsum(along), dtype)
    return ops.as_shape(ops.concat([ops.cast(_cut(x, along, None, 1), dtype), later], along), x.sizes)


@array_function
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Each axis has a scalar spacing or an array of coordinates. One scalar can serve for all."""
    x = inexact(array(f))
    axes = arguments.axes(axis, x.ndim)
    spacings = [operand(spacing) for spacing in varargs or [1.0]]
    if len(spacings) == 1 and not _is_coordinates(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError(f"gradient has {len(spacings)} spacings for {len(axes)} axes")
    if (order := arguments.static_int(edge_order, "edge_order")) not in (1, 2):
        raise DomainError(f"edge_order must be 1 or 2, not {order}")
    slopes = tuple(_slope(x, along, spacing, order) for along, spacing in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _is_coordinates(spacing: Operand) -> bool:
    return isinstance(spacing, Tracer) and spacing.ndim > 0


def _slope(x: Tracer, axis: int, spacing: Operand, order: int) -> Tracer:
    """The derivative along one axis, where `spacing` is a scalar step or the coordinates of the elements."""
    n = x.sizes[axis]
    h = spacing if isinstance(spacing, Tracer) else weak_scalar(spacing)
    check(ctl.Requirement(n, order + 1, INT_MAX, "shape", f"gradient needs {order + 1} elements on an axis, not {{0}}"))
    if not h.ndim:
        return _even_slope(x, axis, h, order)
    coordinates = arguments.require_rank(h, "gradient's coordinates", 1, 1)
    gaps = diff(inexact(arguments.with_shape(coordinates, (n,), "gradient's coordinates and their axis")))
    # For equal gaps both formulas agree, except in rounding and where an element that has no weight is not finite.
    is_even = (gaps == gaps[0]).all()
    gaps_on_axis = ops.expand(gaps, [other for other in range(x.ndim) if other != axis])
    return ops.where(is_even, _even_slope(x, axis, gaps[0], order), _uneven_slope(x, axis, gaps_on_axis, order))


def _ends(x: Tracer, axis: int, count: int) -> tuple[list[Tracer], list[Tracer]]:
    """The first few and the last few elements along an axis, both from the outside in."""
    head = [ops.narrow(x, axis, k, 1) for k in range(count)]
    tail = [ops.narrow(x, axis, x.sizes[axis] - 1 - k, 1) for k in range(count)]
    return head, tail


def _assembled(pieces: list[Tracer], x: Tracer, axis: int) -> Tracer:
    """The slopes at the first element, inside and at the last, as an array like x."""
    return ops.as_shape(ops.cast(concatenate(pieces, axis), x.dtype), x.sizes)


def _even_slope(x: Tracer, axis: int, h: Tracer, order: int) -> Tracer:
    """The derivative for a constant step h: central differences inside, and one-sided ones of `order` at the ends."""
    head, tail = _ends(x, axis, order + 1)
    if order == 1:
        first = (head[1] - head[0]) / h
        last = (tail[0] - tail[1]) / h
    else:
        first = -1.5 / h * head[0] + 2.0 / h * head[1] - 0.5 / h * head[2]
        last = 0.5 / h * tail[2] - 2.0 / h * tail[1] + 1.5 / h * tail[0]
    inside = (_cut(x, axis, 2, None) - _cut(x, axis, None, -2)) / (2.0 * h)
    return _assembled([first, inside, last], x, axis)


def _uneven_slope(x: Tracer, axis: int, gaps: Tracer, order: int) -> Tracer:
    """The slope of the parabola through each element and its neighbours. At order 1, the ends take that of a line."""
    left = _cut(gaps, axis, None, -1)
    right = _cut(gaps, axis, 1, None)
    span = left + right
    inside = (
        -right / (left * span) * _cut(x, axis, None, -2)
        + (right - left) / (left * right) * _cut(x, axis, 1, -1)
        + left / (right * span) * _cut(x, axis, 2, None)
    )
    head, tail = _ends(x, axis, order + 1)
    head_gaps, tail_gaps = _ends(gaps, axis, order)
    if order == 1:
        first = (head[1] - head[0]) / head_gaps[0]
        last = (tail[0] - tail[1]) / tail_gaps[0]
    else:
        outer, middle, inner = _end_terms(head, *head_gaps)
        first = outer + middle + inner
        outer, middle, inner = _end_terms(tail, *tail_gaps)
        last = -inner - middle - outer
    return _assembled([first, inside, last], x, axis)


def _end_terms(values: list[Tracer], near: Tracer, far: Tracer) -> list[Tracer]:
    """The terms of the inward slope at an end, from the three values there and the two gaps between them."""
    span = near + far
    weights = [-(2.0 * near + far) / (near * span), span / (near * far), -near / (far * span)]
    return [weight * value for weight, value in zip(weights, values, strict=True)]


@array_function
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tracer:
    heights = array(y)
    along = arguments.axis(axis, heights.ndim)
    widths = operand(dx)
    if x is not None:
        points = array(x)
        widths = (
            diff(points, axis=axis) if points.ndim > 1 else ops.expand(diff(points), range(1, heights.ndim - along))
        )
    return (widths * (_cut(heights, along, 1, None) + _cut(heights, along, None, -1)) / 2.0).sum(axis)
