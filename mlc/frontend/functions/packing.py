"""Packing bits into bytes, and taking them out again."""

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import U8, is_inexact
from mlc.base.errors import ArgumentError, DomainError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array, truth
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["packbits", "unpackbits"]

BITS = 8  # in a byte


def _shifts(bitorder: str, trailing_axes: int) -> Tracer:
    """Where each of eight bits is in their byte, along an axis that has this many others after it."""
    if bitorder not in ("big", "little"):
        raise DomainError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    places = ops.iota((algebra.expr(BITS), *[algebra.ONE] * trailing_axes), 0, U8)
    return places if bitorder == "little" else BITS - 1 - places


def _with_axis(x: Tracer, axis: int | None) -> tuple[Tracer, int]:
    return arguments.along(x if x.ndim else ops.flatten(x), axis)


def _with_length(bits: Tracer, axis: int, length: Expr) -> Tracer:
    """The bits, cut off or filled up with zeros along one axis."""
    kept = ops.narrow(bits, axis, 0, algebra.minimum(length, bits.sizes[axis]))
    zeros = ops.full(ops.resized(bits.sizes, axis, length), 0, U8)
    return ops.update_window(zeros, kept, [0] * bits.ndim, [1] * bits.ndim)


@array_function
def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Tracer:
    x, along = _with_axis(array(a), axis)
    if is_inexact(x.dtype):
        raise ArgumentError(f"packbits takes integers or bools, not {x.dtype}")
    count = algebra.ceildiv(x.sizes[along], BITS)
    bits = _with_length(ops.cast(truth(x), U8), along, count * BITS)
    octets = ops.reshape(bits, (*x.sizes[:along], count, BITS, *x.sizes[along + 1 :]))
    return ops.reduce(octets << _shifts(bitorder, x.ndim - along - 1), [along + 1], Combiner.OR)


@array_function
def unpackbits(a: ArrayLike, /, axis: int | None = None, count: IntLike = None, bitorder: str = "big") -> Tracer:
    """A count beyond the last bit adds zeros, and a negative one is the number of bits to leave off."""
    x, along = _with_axis(array(a), axis)
    if x.dtype != U8:
        raise ArgumentError(f"unpackbits takes uint8, not {x.dtype}")
    total = x.sizes[along] * BITS
    octets = (ops.expand(x, [along + 1]) >> _shifts(bitorder, x.ndim - along - 1)) & 1
    bits = ops.reshape(octets, ops.resized(x.sizes, along, total))
    if count is None:
        return bits
    wanted = arguments.integer(count, "count")
    check(ctl.Requirement(wanted, -total, INT_MAX, "domain", "count is {0}, but there are only {1} bits", (total,)))
    return _with_length(bits, along, algebra.maximum(ctl.wrapped(wanted, total), 0))
