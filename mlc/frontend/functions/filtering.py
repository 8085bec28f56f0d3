"""The elements that meet a condition. How many there are depends on the data."""

from mlc.base import algebra
from mlc.base.algebra import ZERO
from mlc.base.dtypes import I64
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.functions.joining import stack
from mlc.frontend.functions.lookups import take
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero", "trim_zeros"]


@array_function
def nonzero(a: ArrayLike) -> tuple[Tracer, ...]:
    return masks.coordinates(arguments.require_rank(array(a), "nonzero", 1))


@array_function
def flatnonzero(a: ArrayLike) -> Tracer:
    return masks.positions(array(a))


@array_function
def argwhere(a: ArrayLike) -> Tracer:
    x = array(a)
    return stack(masks.coordinates(x), 1) if x.ndim else ops.full((masks.count(x), ZERO), 0, I64)


def _kept(mask: Tracer, x: Tracer, axis: int) -> Tracer:
    """The slices of x along an axis where the mask holds. Its length may differ, if all that it keeps exists."""
    if x.sizes == (algebra.product(mask.sizes),):
        return masks.select(x, mask)
    return take(x, masks.positions(mask), axis)


@array_function
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Tracer:
    return _kept(arguments.require_rank(array(condition), "compress's condition", 1, 1), *arguments.along(a, axis))


@array_function
def extract(condition: ArrayLike, arr: ArrayLike) -> Tracer:
    return _kept(array(condition), *arguments.along(arr, None))


@array_function
def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> Tracer:
    x = array(filt)
    ends = arguments.choice(str(trim).lower(), "trim", ("fb", "bf", "f", "b"))
    cuts = [slice(None)] * x.ndim
    for along in arguments.axes(axis, x.ndim):
        is_used = x.any(tuple(k for k in range(x.ndim) if k != along))
        places = ops.iota(is_used.sizes)
        start = places.min(initial=is_used.size, where=is_used)
        stop = places.max(initial=-1, where=is_used) + 1
        cuts[along] = slice(start if "f" in ends else None, stop if "b" in ends else None)
    return x[tuple(cuts)]
