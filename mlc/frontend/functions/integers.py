"""Number theory, bit counts, and flat indices."""

from typing import Any

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64, U8, U64, is_inexact
from mlc.base.errors import ArgumentError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.loops import while_loop
from mlc.frontend.functions.ufuncs import ufunc
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["bitwise_count", "gcd", "lcm", "ravel_multi_index", "unravel_index"]


def _magnitude(x: Tracer) -> Tracer:
    """The absolute value in the unsigned dtype of x's width, which holds that of the most negative integer too."""
    return ops.cast(abs(x), dtypes.sized("u", x.dtype.itemsize))


@ufunc
def gcd(a: Tracer, b: Tracer) -> Tracer:
    def has_remainder(pair: tuple[Tracer, Tracer]) -> Tracer:
        return pair[1].any()

    def euclid(pair: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
        m, n = pair
        return ops.where(n != 0, n, m), m % n

    return ops.cast(while_loop(has_remainder, euclid, ops.broadcast_all([_magnitude(a), _magnitude(b)]))[0], a.dtype)


@ufunc
def lcm(a: Tracer, b: Tracer) -> Tracer:
    m = _magnitude(a)
    n = _magnitude(b)
    return ops.cast(m // gcd(m, n) * n, a.dtype)


@ufunc
def bitwise_count(x: Tracer) -> Tracer:
    bits = ops.cast(_magnitude(x), U64)
    pairs = bits - (bits >> 1 & 0x5555555555555555)
    nibbles = (pairs & 0x3333333333333333) + (pairs >> 2 & 0x3333333333333333)
    octets = nibbles + (nibbles >> 4) & 0x0F0F0F0F0F0F0F0F
    return ops.cast(octets * 0x0101010101010101 >> 56, U8)


def _within(value: ArrayLike, size: Expr, function: str) -> Tracer:
    """Integers, checked to be from 0 to size - 1."""
    if is_inexact((x := array(value)).dtype):
        raise ArgumentError(f"{function} takes integers, not {x.dtype}")
    x = ops.cast(x, I64)
    strays = ((x < 0) | (x >= ops.from_expr(size))).sum()
    message = f"{function}: {{0}} of the indices are out of range for size {{1}}"
    check(ctl.Requirement(current().expr(strays), 0, 0, "domain", message, (size,)))
    return x


@array_function
def unravel_index(indices: ArrayLike, shape: ShapeLike) -> tuple[Tracer, ...]:
    sizes = arguments.shape(shape)
    flat = _within(indices, algebra.product(sizes), "unravel_index")
    return tuple(flat // ops.from_expr(algebra.product(sizes[k + 1 :])) % ops.from_expr(n) for k, n in enumerate(sizes))


@array_function
def ravel_multi_index(multi_index: Any, dims: ShapeLike) -> Tracer:
    sizes = arguments.shape(dims)
    positions = arguments.sequence(multi_index, "the indices")
    if len(positions) != len(sizes):
        raise ShapeError(f"ravel_multi_index has {len(positions)} indices for {len(sizes)} axes")
    flat = ops.scalar(0, I64)
    for position, size in zip(positions, sizes, strict=True):
        flat = flat * ops.from_expr(size) + _within(position, size, "ravel_multi_index")
    return flat
