"""Distinct elements, and arrays as sets. Sorting brings equal elements together."""

from typing import Any, NamedTuple

from mlc.base import algebra
from mlc.base.dtypes import BOOL, I64, is_float, is_inexact
from mlc.base.functions import Combiner
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.branches import cond
from mlc.frontend.functions.joining import concatenate
from mlc.frontend.functions.lookups import take
from mlc.frontend.functions.ordering import argsort, lexsort, sort
from mlc.frontend.functions.searching import searchsorted
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, result_type
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

_FEW = 32  # Up to this many test elements, isin compares with each, and does not sort them.


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


def _starts(ordered: Tracer, equal_nan: bool) -> Tracer:
    """A mask of the elements or rows that differ from the one before. It is true for the first."""
    earlier = ordered[:-1]
    later = ordered[1:]
    differs = earlier != later
    if equal_nan and is_inexact(ordered.dtype):
        differs = differs & (earlier == earlier)  # only NaN follows NaN
    differs = ops.reduce(differs, range(1, ordered.ndim), Combiner.OR)
    n = ordered.sizes[0]
    return ops.as_shape(ops.concat([ops.full((algebra.minimum(n, 1),), True, BOOL), differs], 0), (n,))


@array_function
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    whole = array(ar)
    x, along = arguments.along(whole, axis)
    n = x.sizes[along]
    order = None
    if x.ndim == 1:
        order = argsort(x) if return_index or return_inverse else None
        ordered = sort(x) if order is None else x[order]
        starts = _starts(ordered, equal_nan)
        results = [masks.select(ordered, starts)]
    else:
        moved = ops.move_axes(x, [along], [0])
        rows = ops.reshape(moved, (n, algebra.product(moved.sizes[1:])))
        order = lexsort(rows.T[::-1])
        starts = _starts(rows[order], equal_nan=False)  # NumPy ignores equal_nan for rows.
        results = [take(x, masks.select(order, starts), along)]
    if order is not None and return_index:
        results.append(masks.select(order, starts))
    if order is not None and return_inverse:
        inverse = ops.scatter(ops.empty((n,), I64), [order], [0], starts.cumsum() - 1, Combiner.SET)
        results.append(ops.reshape(inverse, whole.sizes) if axis is None else inverse)
    if return_counts:
        firsts = masks.positions(starts)
        bounds = ops.concat([firsts, ops.from_expr(n)[None]], 0)
        results.append(ops.narrow(bounds, 0, 1, firsts.sizes[0]) - firsts)
    return results[0] if len(results) == 1 else tuple(results)


@array_function
def unique_values(x: ArrayLike, /) -> Tracer:
    return unique(x, equal_nan=False)


@array_function
def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@array_function
def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@array_function
def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


@array_function
def isin(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Tracer:
    x = array(element)
    tests = ops.flatten(array(test_elements))
    if tests.sizes[0].bounds[1] <= _FEW:
        found = (x[..., None] == tests).any(-1)
    else:
        found = cond(tests.size, lambda: _is_among(x, tests), lambda: ops.full(x.sizes, False, BOOL))
    return ~found if invert else found


def _is_among(x: Tracer, tests: Tracer) -> Tracer:
    """Whether each element is among the tests, by a binary search. There must be at least one test."""
    dtype = result_type([x, tests])
    if is_float(dtype) and "f" not in (x.dtype.kind, tests.dtype.kind):  # no integer dtype holds both
        return _is_among(signed := ops.cast(x, I64), ops.cast(tests, I64)) & (signed >= 0)
    table = sort(tests)
    return table[searchsorted(table, x).clip(None, table.size - 1)] == x


def _as_set(a: ArrayLike, assume_unique: bool) -> Tracer:
    return ops.flatten(array(a)) if assume_unique else unique(a)


@array_function
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Tracer:
    return unique(concatenate([ar1, ar2], None))


@array_function
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tracer:
    x = _as_set(ar1, assume_unique)
    return x[isin(x, ar2, invert=True)]


@array_function
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tracer:
    both = concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)])
    values, counts = unique_counts(both)
    return values[counts == 1]


@array_function
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False) -> Any:
    if not return_indices:
        both = sort(concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
        return both[:-1][both[:-1] == both[1:]]
    a, a_indices = unique(ar1, True)
    b, b_indices = unique(ar2, True)
    order = argsort(both := concatenate([a, b]))
    both = both[order]
    indices = concatenate([a_indices, b_indices])[order]
    is_pair = both[:-1] == both[1:]
    return both[:-1][is_pair], indices[:-1][is_pair], indices[1:][is_pair]
