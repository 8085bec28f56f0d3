"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import BOOL, I64, DType, as_dtype, is_complex, is_float, is_signed
from mlc.base.errors import DomainError
from mlc.base.functions import Combiner
from mlc.frontend.arrays.dispatch import array_function, defines, traced
from mlc.frontend.functions import complexes
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array, truth, widest
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "max", "min", "prod", "ptp", "sum",
]  # fmt: skip


def identity(kind: Combiner, dtype: DType) -> Tracer:
    """The value that changes nothing when it is combined with another."""
    return ops.scalar(identity_value(kind, dtype), dtype)


def identity_value(kind: Combiner, dtype: DType) -> complex:
    if is_complex(dtype):
        return complexes.identity(kind)
    low, high = (-np.inf, np.inf) if is_float(dtype) else dtypes.limits(dtype)
    values = {Combiner.MUL: 1, Combiner.MIN: high, Combiner.MAX: low, Combiner.AND: -1 if is_signed(dtype) else high}
    return values.get(kind, 0)


def reduced_axes(x: Tracer, axis: Axes) -> list[int]:
    """The axes that a reduction runs over. As in NumPy, a scalar accepts axis 0 or -1, and then has none."""
    return [] if not x.ndim and isinstance(axis, int) and axis in (0, -1) else arguments.axes(axis, x.ndim)


def reduce(
    x: Tracer, kind: Combiner, axis: Axes, keepdims: bool, initial: ArrayLike = None, where: ArrayLike = True
) -> Tracer:
    """A reduction in x's own dtype, with NumPy's options."""
    axes = reduced_axes(x, axis)
    has_identity = kind not in (Combiner.MIN, Combiner.MAX)
    if where is not True:
        if initial is None and not has_identity:
            raise DomainError(f"{kind.value} has no identity, so where= needs initial=")
        x = ops.where(ops.broadcast(truth(where), x.sizes), x, identity(kind, x.dtype))
    maybe_empty = [axis for axis in axes if x.sizes[axis].bounds[0] < 1]
    allows_empty = initial is not None and not has_identity and bool(maybe_empty)
    result = complexes.reduce(x, axes, kind, or_identity=allows_empty)
    if initial is not None:
        result = ops.apply(kind.value, ops.broadcast(array(initial, x.dtype), ()), result)
    return ops.expand(result, axes) if keepdims else result


def element_count(x: Tracer, axis: Axes) -> Expr:
    return algebra.product(x.sizes[axis] for axis in reduced_axes(x, axis))


def _accumulator(x: Tracer, dtype: Any) -> Tracer:
    return ops.cast(x, widest(x.dtype) if dtype is None else as_dtype(dtype))


def _arithmetic(kind: Combiner, name: str, *, counts_bools: bool) -> Callable[..., Any]:
    """Make `sum` or `prod`.

    With `counts_bools`, bools are widened to integers as in NumPy, and else they stay bools.
    """

    def function(
        a: ArrayLike,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Tracer:
        x = array(a)
        x = x if x.dtype == BOOL and dtype is None and not counts_bools else _accumulator(x, dtype)
        return reduce(x, kind, axis, keepdims, initial, where)

    function.__doc__ = f"NumPy's {name}, except that on bools it is {'OR' if kind == Combiner.ADD else 'AND'}."
    return defines(name)(function) if counts_bools else traced(function, name)


def _extremum(kind: Combiner) -> Callable[..., Any]:
    def function(
        a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, initial: ArrayLike = None, where: ArrayLike = True
    ) -> Tracer:
        return reduce(array(a), kind, axis, keepdims, initial, where)

    return defines(kind.value, f"a{kind.value}")(function)


def _position(kind: Combiner) -> Callable[..., Any]:
    def function(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
        return reduce(array(a), kind, None if axis is None else arguments.static_int(axis, "an axis"), keepdims)

    return defines(kind.value)(function)


def _quantifier(kind: Combiner, name: str) -> Callable[..., Any]:
    def function(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tracer:
        return reduce(truth(a), kind, axis, keepdims, None, where)

    return defines(name)(function)


def _running(kind: Combiner, name: str) -> Callable[..., Any]:
    """Define `cumsum` or `cumprod`, which flatten the array if no axis is given."""

    def function(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Tracer:
        x = _accumulator(array(a), dtype)
        x = ops.flatten(x) if axis is None or not x.ndim else x
        return complexes.scan(x, 0 if axis is None else arguments.axis(axis, x.ndim), kind)

    return defines(name)(function)


def _cumulative(kind: Combiner, name: str) -> Callable[..., Any]:
    """Define `cumulative_sum` or `cumulative_prod`, which need an axis for any rank above 1."""

    def function(
        x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Tracer:
        values = _accumulator(array(x), dtype)
        if axis is None and values.ndim > 1:
            raise DomainError(f"{name} needs an axis for an array of rank {values.ndim}")
        values = values if values.ndim else ops.flatten(values)
        along = arguments.axis(0 if axis is None else axis, values.ndim)
        result = complexes.scan(values, along, kind)
        if not include_initial:
            return result
        return ops.concat(
            [ops.broadcast(identity(kind, result.dtype), ops.resized(result.sizes, along, 1)), result], along
        )

    return defines(name)(function)


# mlc.sum and mlc.prod keep bools as they are; np.sum(x) and x.sum() count them, as NumPy does.
sum = _arithmetic(Combiner.ADD, "sum", counts_bools=False)
prod = _arithmetic(Combiner.MUL, "prod", counts_bools=False)
numpy_sum = _arithmetic(Combiner.ADD, "sum", counts_bools=True)
numpy_prod = _arithmetic(Combiner.MUL, "prod", counts_bools=True)
min = amin = _extremum(Combiner.MIN)
max = amax = _extremum(Combiner.MAX)
argmin = _position(Combiner.ARGMIN)
argmax = _position(Combiner.ARGMAX)
any = _quantifier(Combiner.OR, "any")
all = _quantifier(Combiner.AND, "all")
cumsum = _running(Combiner.ADD, "cumsum")
cumprod = _running(Combiner.MUL, "cumprod")
cumulative_sum = _cumulative(Combiner.ADD, "cumulative_sum")
cumulative_prod = _cumulative(Combiner.MUL, "cumulative_prod")


@array_function
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
    return reduce(ops.cast(truth(a), I64), Combiner.ADD, axis, keepdims)


@array_function
def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tracer:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)
