"""Medians and quantiles, read from sorted rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import I64, DType, is_float, is_inexact
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions import complexes
from mlc.frontend.functions.lookups import take_along_axis
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact, is_weak, operand, result_type
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# These methods differ only in Hyndman and Fan's (alpha, beta).
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
_CHOOSING = (*_ROUNDINGS, "inverted_cdf", "closest_observation")  # which give an element, never a blend of two
_METHODS = ("linear", "midpoint", "averaged_inverted_cdf", *_PLOTTING_POSITIONS, *_CHOOSING)


def _sorted_rows(a: ArrayLike, axis: Axes, keepdims: bool) -> Tracer:
    """The elements that each result is made from, in order along a last axis."""
    x = array(a)
    axes = sorted(arguments.axes(axis, x.ndim))
    kept = [1 if k in axes else n for k, n in enumerate(x.sizes) if keepdims or k not in axes]
    moved = ops.move_axes(x, axes, range(x.ndim - len(axes), x.ndim))
    return complexes.sort(
        ops.reshape(moved, [*kept, algebra.product(x.sizes[k] for k in axes)]), len(kept), descending=False
    )


def _propagate_nan(result: Tracer, rows: Tracer) -> Tracer:
    """The result, with NaN for each sorted row that holds a NaN."""
    if not is_inexact(rows.dtype):
        return result
    last = rows[..., -1:]
    return ops.where((last != last).any(-1), ops.scalar(np.nan, result.dtype), result)


@array_function
def median(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
    rows = _sorted_rows(a, axis, keepdims)
    n = rows.sizes[-1]
    middle = ops.narrow(rows, rows.ndim - 1, algebra.maximum(n - 1, 0) // 2, algebra.minimum(2 - n % 2, n))
    return _propagate_nan(middle.mean(-1), rows)


@array_function
def nanmedian(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
    rows = _sorted_rows(a, axis, keepdims)
    n = (rows == rows).sum(-1, keepdims=True)
    index = ops.iota(rows.sizes[-1:])
    return rows.mean(-1, where=((n - 1) // 2 <= index) & (index <= n // 2))


def _virtual_index(method: str, n: Tracer, q: Tracer) -> Tracer:
    """Where the quantile is among n sorted elements. A fraction is the weight of the next one."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method in _ROUNDINGS:
        return ops.apply(_ROUNDINGS[method], (n - 1) * q)
    match method:
        case "midpoint":
            return (_virtual_index("lower", n, q) + _virtual_index("higher", n, q)) / 2
        case "inverted_cdf":
            return ops.apply("ceil", n * q - 1)
        case "averaged_inverted_cdf":
            return (ops.apply("ceil", n * q - 1) + ops.apply("floor", n * q - 1) + 1) / 2
        case "closest_observation":
            return ops.apply("rint", n * q) - 1
        case _:
            return (n - 1) * q


def _blend(low: Tracer, high: Tracer, weight: Tracer, dtype: DType) -> Tracer:
    """Interpolate linearly from `low` to `high`. It measures from the nearer end, so that both ends are exact."""
    low, high = (x if is_float(x.dtype) else ops.cast(x, dtype) for x in (low, high))
    span = high - low
    return ops.where(weight < 0.5, low + span * ops.cast(weight, dtype), high - span * ops.cast(1 - weight, dtype))


def _quantiles(rows: Tracer, n: Tracer, q: Tracer, method: str, dtype: DType | None) -> Tracer:
    """The quantiles of the first n elements of each sorted row. Without a dtype they are elements, and not blends."""
    index = _virtual_index(method, ops.cast(n, q.dtype), q)
    below = ops.apply("floor", index)

    def element(position: Tracer) -> Tracer:
        return take_along_axis(rows, ops.cast(position, I64).clip(0, (n - 1).clip(0)))

    return element(index) if dtype is None else _blend(element(below), element(below + 1), index - below, dtype)


def _quantile_function(name: str) -> Callable[..., Any]:
    """Define one of quantile, percentile, nanquantile and nanpercentile, by its name."""
    skips_nan = name.startswith("nan")
    whole = 100 if name.endswith("percentile") else 1

    def function(
        a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
    ) -> Tracer:
        rows = _sorted_rows(arguments.require_real(array(a), name), axis, keepdims)
        given = operand(q)
        arguments.choice(method, "method", _METHODS)
        arguments.require((given >= 0) & (given <= whole), f"{name} needs q from 0 to {whole}")
        levels = array(given) if whole == 1 else array(given) / whole
        chooses = method in _CHOOSING or (method == "linear" and not is_float(levels.dtype))
        levels = inexact(levels)
        dtype = None if chooses else result_type([rows, 0.0 if is_weak(given) else levels])
        if skips_nan and is_float(rows.dtype):
            if rows.sizes[-1].bounds[0] < 1:  # an empty row gives what a row of NaN does
                rows = ops.concat([rows, ops.full((*rows.sizes[:-1], algebra.ONE), np.nan, rows.dtype)], rows.ndim - 1)
            n = (rows == rows).sum(-1, keepdims=True)
        else:
            check(ctl.Requirement(rows.sizes[-1], 1, INT_MAX, "shape", f"cannot take a {name} of no elements"))
            n = ops.from_expr(rows.sizes[-1])
        found = _quantiles(rows, n, ops.expand(ops.flatten(levels), range(rows.ndim - 1)), method, dtype)
        found = ops.reshape(ops.move_axes(found, [rows.ndim - 1], [0]), (*levels.sizes, *rows.sizes[:-1]))
        return found if skips_nan else _propagate_nan(found, rows)

    return defines(name)(function)


quantile, percentile = map(_quantile_function, ("quantile", "percentile"))
nanquantile, nanpercentile = map(_quantile_function, ("nanquantile", "nanpercentile"))
