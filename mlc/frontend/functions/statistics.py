"""Means and variances, and the reductions that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base.algebra import INT_MAX
from mlc.base.dtypes import F64, I64, DType, as_dtype, is_inexact, part_dtype
from mlc.base.errors import ArgumentError, ShapeError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions import reductions
from mlc.frontend.functions.reductions import element_count, identity, reduce, reduced_axes
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array, at_least_float32, inexact, operand, promote, truth
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer, format_shape

__all__ = [
    "average", "mean", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar", "std", "var",
]  # fmt: skip


def _result_dtype(x: Tracer, dtype: Any) -> DType:
    return as_dtype(dtype) if dtype is not None else x.dtype if is_inexact(x.dtype) else F64


def _count(x: Tracer, axis: Axes, keepdims: bool, where: ArrayLike) -> Tracer:
    if where is True:
        return ops.from_expr(element_count(x, axis))
    return reduce(ops.cast(ops.broadcast(truth(where), x.sizes), I64), Combiner.ADD, axis, keepdims)


def _divided(total: Tracer, count: Tracer) -> Tracer:
    return total / ops.cast(count, total.dtype) if is_inexact(total.dtype) else ops.cast(total / count, total.dtype)


@array_function
def mean(
    a: ArrayLike, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tracer:
    result = _result_dtype(x := array(a), dtype)
    total = reduce(at_least_float32(ops.cast(x, result)), Combiner.ADD, axis, keepdims, None, where)
    return ops.cast(_divided(total, _count(x, axis, keepdims, where)), result)


def _dispersion(name: str) -> Callable[..., Any]:
    """Define one of var, std, nanvar and nanstd, by its name."""
    skips_nan = name.startswith("nan")
    takes_root = name.endswith("std")

    def function(
        a: ArrayLike,
        axis: Axes = None,
        dtype: Any = None,
        *,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: ArrayLike = None,
        correction: ArrayLike = None,
    ) -> Tracer:
        result = _result_dtype(x := array(a), dtype)
        if not is_inexact(result):
            raise ArgumentError(f"the dtype of {name} must be a float, not {result}")
        x = at_least_float32(ops.cast(x, result))
        if skips_nan:
            where = _is_number(x, where)
        deviation = x - (_mean(x, axis, keepdims=True, where=where) if mean is None else array(mean, x.dtype))
        total = reduce((deviation * ops.conj(deviation)).real, Combiner.ADD, axis, keepdims, None, where)
        freedom = _count(x, axis, keepdims, where) - operand(ddof if correction is None else correction)
        variance = _divided(total, ops.apply("max", freedom, ops.scalar(0, freedom.dtype)))
        if skips_nan and is_inexact(array(a).dtype):
            variance = ops.where(freedom > 0, variance, ops.scalar(np.nan, variance.dtype))
        return ops.cast(
            ops.apply("sqrt", variance) if takes_root else variance, result if dtype else part_dtype(result)
        )

    return defines(name)(function)


_mean = mean
var, std, nanvar, nanstd = map(_dispersion, ("var", "std", "nanvar", "nanstd"))


@array_function
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = array(a)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        scale = ops.from_expr(element_count(x, axis), result.dtype)
    else:
        x, weight = promote([inexact(x), array(weights)])
        axes = reduced_axes(x, axis)
        if weight.ndim != x.ndim:
            if weight.ndim != len(axes):
                raise ShapeError(
                    f"weights of shape {format_shape(weight.sizes)} must have an axis for each averaged one"
                )
            weight = ops.move_axes(ops.expand(weight, range(len(axes), x.ndim)), range(len(axes)), axes)
        summed = tuple(x.sizes[k] if k in axes else size for k, size in enumerate(weight.sizes))
        scale = reduce(ops.broadcast(weight, summed), Combiner.ADD, axis, keepdims)
        arguments.require(scale != 0, "the weights of an average sum to zero", "division")
        result = reduce(x * ops.broadcast(weight, x.sizes), Combiner.ADD, axis, keepdims) / scale
    return (result, ops.broadcast(scale, result.sizes)) if returned else result


def _is_number(x: Tracer, where: ArrayLike = True) -> Tracer:
    return x == x if where is True else (x == x) & truth(where)


def _without_nan(x: Tracer, kind: Combiner) -> Tracer:
    """x with each NaN replaced by the identity of a reduction, so that the reduction skips it."""
    return ops.where(x == x, x, identity(kind, x.dtype)) if is_inexact(x.dtype) else x


@array_function
def nanmean(
    a: ArrayLike, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Tracer:
    x = array(a)
    return mean(x, axis, dtype, keepdims=keepdims, where=_is_number(x, where))


def _nan_arithmetic(name: str, kind: Combiner, plain: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Tracer:
        return plain(_without_nan(array(a), kind), axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return defines(name)(function)


def _nan_running(name: str, kind: Combiner, plain: Callable[..., Any]) -> Callable[..., Any]:
    def function(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Tracer:
        return plain(_without_nan(array(a), kind), axis, dtype)

    return defines(name)(function)


def _nan_extremum(kind: Combiner) -> Callable[..., Any]:
    def function(
        a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, initial: ArrayLike = None, where: ArrayLike = True
    ) -> Tracer:
        result = reduce(_without_nan(x := array(a), kind), kind, axis, keepdims, initial, where)
        if not is_inexact(x.dtype) or initial is not None:
            return result
        return ops.where(reduce(x == x, Combiner.OR, axis, keepdims), result, ops.scalar(np.nan, x.dtype))

    return defines(f"nan{kind.value}")(function)


def _nan_position(kind: Combiner, plain: Callable[..., Any]) -> Callable[..., Any]:
    name = f"nanarg{kind.value}"

    def function(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        result = plain(_without_nan(x := array(a), kind), axis, keepdims=keepdims)
        if is_inexact(x.dtype):
            has_numbers = current().expr(ops.cast(reductions.all(reductions.any(x == x, axis)), I64))
            check(ctl.Requirement(has_numbers, 1, INT_MAX, "domain", f"{name} met a slice that is all NaN"))
        return result

    return defines(name)(function)


nansum = _nan_arithmetic("nansum", Combiner.ADD, reductions.numpy_sum)
nanprod = _nan_arithmetic("nanprod", Combiner.MUL, reductions.numpy_prod)
nancumsum = _nan_running("nancumsum", Combiner.ADD, reductions.cumsum)
nancumprod = _nan_running("nancumprod", Combiner.MUL, reductions.cumprod)
nanmin = _nan_extremum(Combiner.MIN)
nanmax = _nan_extremum(Combiner.MAX)
nanargmin = _nan_position(Combiner.MIN, reductions.argmin)
nanargmax = _nan_position(Combiner.MAX, reductions.argmax)
