"""Sorting. Every sort is stable in both directions, and puts NaN last."""

from collections.abc import Sequence
from typing import Any, cast

from mlc.base import algebra
from mlc.base.dtypes import C64, C128, is_integer
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function, traced
from mlc.frontend.control.loops import scan
from mlc.frontend.functions import complexes
from mlc.frontend.functions.lookups import take_along_axis
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex", "top_k"]


def _check_kind(kind: str | None) -> None:
    if kind is not None:
        arguments.choice(kind, "kind", ("quicksort", "mergesort", "heapsort", "stable"))


def _ranking(x: Tracer, axis: int, descending: bool = False) -> Tracer:
    return complexes.argsort(x, axis, descending, x.sizes[axis])


@array_function
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tracer:
    _check_kind(kind)
    return complexes.sort(*arguments.along(a, axis), bool(descending))


@array_function
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tracer:
    _check_kind(kind)
    x = array(a)
    return _ranking(*arguments.along(x if x.ndim else ops.flatten(x), axis), bool(descending))


@array_function
def sort_complex(a: ArrayLike) -> Tracer:
    x = sort(a)
    is_narrow = x.dtype == C64 or (is_integer(x.dtype) and x.itemsize <= 2)
    return ops.cast(x, C64 if is_narrow else C128)


@traced
def top_k(x: ArrayLike, k: IntLike, axis: int = -1, largest: bool = True) -> tuple[Tracer, Tracer]:
    """The k largest or smallest elements along an axis, best first, and their indices. Ties go to the lower index."""
    values, along = arguments.along(x, axis)
    indices = complexes.argsort(values, along, bool(largest), arguments.count(k, "top_k's k"))
    return take_along_axis(values, indices, along), indices


def _to_partition(a: ArrayLike, kth: Any, axis: int | None, kind: str) -> tuple[Tracer, int]:
    """The array and the axis to partition, after checking `kind` and that each `kth` is in range."""
    x, along = arguments.along(a, axis)
    arguments.choice(kind, "kind", ("introselect",))
    n = x.sizes[along]
    for item in arguments.items(kth):
        position = arguments.integer(item, "kth") * algebra.minimum(n, 1)  # An empty axis accepts any kth.
        message = "kth is {0}, which is out of range for an axis of size {1}"
        check(ctl.Requirement(position, -n, algebra.maximum(n - 1, 0), "domain", message, (n,)))
    return x, along


@array_function
def partition(a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Tracer:
    """A full sort, which is partitioned at every position."""
    return complexes.sort(*_to_partition(a, kth, axis, kind), descending=False)


@array_function
def argpartition(a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Tracer:
    """A full argsort, which is partitioned at every position."""
    return _ranking(*_to_partition(a, kth, axis, kind))


@array_function
def lexsort(keys: ArrayLike, axis: int = -1) -> Tracer:
    """One stable sort for each key, so that the last key decides first."""

    def refined(order: Tracer, key: Tracer) -> tuple[Tracer, None]:
        return take_along_axis(order, _ranking(take_along_axis(key, order, along), along), along), None

    if not isinstance(keys, tuple | list):
        table = arguments.require_rank(array(keys), "lexsort", 2)
        along = arguments.axis(axis, table.ndim - 1)
        return scan(refined, ops.iota(table.sizes[1:], along), table)[0]
    first, *others = map(array, arguments.sequence(cast(Sequence[Any], keys), "lexsort's keys"))
    order = _ranking(first, along := arguments.axis(axis, first.ndim))
    for key in others:
        order = refined(order, arguments.with_shape(key, first.sizes, "lexsort's keys"))[0]
    return order
