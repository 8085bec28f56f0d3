"""The methods of binary ufuncs: reduce, accumulate, reduceat and outer.

A ufunc that the `ten` dialect has a combiner for becomes a reduction or a scan, which may take the elements in any
order. Any other becomes a loop that takes them from the first to the last.
"""

from typing import Any, NamedTuple

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import F16, F32, I64, DType, as_dtype
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import defines, definition
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import complexes
from mlc.frontend.functions.lookups import checked_indices
from mlc.frontend.functions.reductions import reduce, reduced_axes
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, optional_dtype, truth
from mlc.frontend.tracing.promotion import array as as_array
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

_COMBINERS = {
    "add": Combiner.ADD,
    "multiply": Combiner.MUL,
    "minimum": Combiner.MIN,
    "maximum": Combiner.MAX,
    "logical_or": Combiner.OR,
    "logical_and": Combiner.AND,
    "bitwise_or": Combiner.OR,
    "bitwise_and": Combiner.AND,
}
# NumPy reduces several axes at once only with these, and with the ufuncs that have an identity.
_EXTREMA = ("minimum", "maximum", "fmin", "fmax")
# Along the last axis, NumPy reduces float16 with these in float32, and rounds once.
_ROUNDING_ONCE = ("subtract", "divide")
_IDENTITY: Any = object()  # the default of `initial`, where None means to start from the first element


class _Fold(NamedTuple):
    """A ufunc that combines a running total with one element after another."""

    name: str
    total_dtype: DType
    element_dtype: DType

    @staticmethod
    def of(ufunc: np.ufunc, method: str, x: Tracer, dtype: Any) -> "_Fold":
        """The fold in the dtypes that NumPy chooses for this array."""
        name = ufunc.__name__
        if ufunc.nin != 2 or ufunc.nout != 1 or ufunc.signature is not None:
            raise DomainError(f"{method} needs an elementwise ufunc of two operands and one result, and {name} is none")
        wanted = optional_dtype(dtype)
        reference: Any = ufunc
        try:
            total, element, _ = reference.resolve_dtypes(
                (None, x.dtype, None), signature=(wanted, None, None), casting="unsafe", reduction=True
            )
        except TypeError:
            total = element = None
        if total is None or (method != "reduce" and total != element):
            outcome = "" if wanted is None else f" with dtype={wanted}"
            raise ArgumentError(f"{name}.{method} is not defined for {x.dtype}{outcome}")
        return _Fold(name, as_dtype(total), as_dtype(element))

    @property
    def combiner(self) -> Combiner | None:
        return _COMBINERS.get(self.name)

    def step(self, total: Tracer, element: Tracer) -> Tracer:
        return definition(self.name)(total, ops.cast(element, self.element_dtype))

    def along(self, axis: int, rank: int) -> "_Fold":
        """The fold that reduces this axis of an array, which may have a wider total."""
        rounds_once = self.total_dtype == F16 and self.name in _ROUNDING_ONCE and axis == rank - 1
        return self._replace(total_dtype=F32) if rounds_once else self

    def run(self, start: Tracer, rows: Tracer, first: Expr | int, stop: Expr, keep: Tracer | None = None) -> Tracer:
        """Combine a start with each of `rows[first:stop]` in turn, except where `keep` is false."""

        def take_row(i: Tracer, total: Tracer) -> Tracer:
            if keep is None:
                return self.step(total, rows[i])
            # An element that is left out must not raise, as a negative power would.
            harmless = ops.scalar(1, rows.dtype)
            return ops.where(keep[i], self.step(total, ops.where(keep[i], rows[i], harmless)), total)

        lower = ops.from_expr(algebra.expr(first))
        upper = ops.from_expr(stop)
        return fori_loop(lower, upper, take_row, ops.cast(start, self.total_dtype))


def _first_row(rows: Tracer) -> Tracer:
    """The first row, or zeros if there is none."""
    head = ops.narrow(rows, 0, 0, algebra.minimum(rows.sizes[0], 1))
    blank = ops.full(ops.resized(rows.sizes, 0, 1), 0, rows.dtype)
    return ops.update_window(blank, head, [0] * rows.ndim, [1] * rows.ndim)[0]


@defines("ufunc.reduce")
def ufunc_reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = _IDENTITY,
    where: ArrayLike = True,
) -> Tracer:
    x = as_array(array)
    fold = _Fold.of(ufunc, "reduce", x, dtype)
    axes = reduced_axes(x, axis)
    if len(axes) > 1 and ufunc.identity is None and fold.name not in _EXTREMA:
        raise DomainError(f"{fold.name}.reduce depends on the order of the elements, so takes only one axis")
    if initial is None or (initial is _IDENTITY and ufunc.identity is None):
        _require_first_element(fold.name, x, axes, where)
        start = None
    elif initial is _IDENTITY:
        start = None if fold.combiner else ops.scalar(ufunc.identity, fold.total_dtype)
    else:
        start = arguments.scalar(initial, "initial", fold.total_dtype)
    if fold.combiner:
        return reduce(ops.cast(x, fold.total_dtype), fold.combiner, axes, keepdims, start, where)
    result = ops.cast(_reduced_in_order(fold, x, axes, start, where), fold.total_dtype)
    return ops.expand(result, axes) if keepdims else result


def _require_first_element(name: str, x: Tracer, axes: list[int], where: ArrayLike) -> None:
    """A reduction with no initial value starts from its first element, so must have one."""
    if where is not True:
        raise DomainError(f"{name}.reduce has no value to start from, so where= needs initial=")
    for axis in axes:
        message = f"{name}.reduce of no elements needs initial=: axis {axis} has size {{0}}"
        check(ctl.Requirement(x.sizes[axis], 1, INT_MAX, "shape", message))


def _reduced_in_order(fold: _Fold, x: Tracer, axes: list[int], start: Tracer | None, where: ArrayLike) -> Tracer:
    """Reduce with a loop from the first element to the last. Without `start`, the first element is the start."""
    rows = ops.as_rows(x, axes)
    fold = fold.along(axes[0], x.ndim) if axes else fold
    if start is None:
        return fold.run(ops.cast(_first_row(rows), fold.total_dtype), rows, 1, rows.sizes[0])
    keep = None if where is True else ops.as_rows(ops.broadcast(truth(where), x.sizes), axes)
    return fold.run(ops.broadcast(start, rows.sizes[1:]), rows, 0, rows.sizes[0], keep)


def _with_axis(array: ArrayLike, axis: Any, method: str) -> tuple[Tracer, int]:
    """The array, and the one axis that the method runs along."""
    x = as_array(array)
    if not x.ndim:
        raise ArgumentError(f"{method} needs an array with an axis, not a scalar")
    axes = arguments.axes(axis, x.ndim)
    if len(axes) != 1:
        raise ShapeError(f"{method} runs along one axis, not {len(axes)}")
    return x, axes[0]


@defines("ufunc.accumulate")
def ufunc_accumulate(ufunc: np.ufunc, array: ArrayLike, axis: int = 0, dtype: Any = None) -> Tracer:
    x, along = _with_axis(array, axis, "accumulate")
    fold = _Fold.of(ufunc, "accumulate", x, dtype)
    x = ops.cast(x, fold.total_dtype)
    if fold.combiner:
        return complexes.scan(x, along, fold.combiner)
    rows = ops.as_rows(x, [along])

    def take_row(i: Tracer, carry: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
        total, totals = carry
        total = fold.step(total, rows[i])
        return total, totals.at[i].set(total)

    _, totals = fori_loop(1, rows.shape[0], take_row, (_first_row(rows), rows))
    return ops.move_axes(totals, [0], [along])


@defines("ufunc.reduceat")
def ufunc_reduceat(ufunc: np.ufunc, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: Any = None) -> Tracer:
    """Each segment runs from one index to the next, or to the end, and holds at least the element at its start."""
    x, along = _with_axis(array, axis, "reduceat")
    fold = _Fold.of(ufunc, "reduceat", x, dtype)
    rows = ops.as_rows(ops.cast(x, fold.total_dtype), [along])
    n = rows.sizes[0]
    starts = arguments.require_rank(ops.cast(checked_indices(indices, n), I64), "reduceat's indices", 1, 1)
    is_inside = (starts >= 0) & (starts < ops.from_expr(n))
    arguments.require(is_inside, f"an index of {fold.name}.reduceat is out of range for axis {along}", "bounds")
    if n == 0:  # then there are no indices either
        return ops.cast(x, fold.total_dtype)
    stops = ops.concat([starts, ops.broadcast(ops.from_expr(n), (algebra.ONE,))], 0)[1:]

    def reduce_segment(start: Tracer, stop: Tracer) -> Tracer:
        first = arguments.integer(start, "an index")
        length = algebra.maximum(arguments.integer(stop, "an index") - first, 1)
        if fold.combiner:
            return complexes.reduce(ops.narrow(rows, 0, first, length), [0], fold.combiner)
        total = fold.along(along, x.ndim).run(rows[start], rows, first + 1, first + length)
        return ops.cast(total, fold.total_dtype)

    return vmap(reduce_segment, out_axes=along)(starts, stops)


@defines("ufunc.outer")
def ufunc_outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, dtype: Any = None) -> Tracer:
    x, y = as_array(a), as_array(b)
    return definition(ufunc.__name__)(ops.expand(x, range(x.ndim, x.ndim + y.ndim)), y, dtype=dtype)
