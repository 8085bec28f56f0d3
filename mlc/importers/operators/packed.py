"""Weights that stay as small as they came: integers of a few bits packed into bytes, with a scale for each block.

They are widened by ordinary ops, which the compiler leaves unfolded and computes inside the kernels that read them.
"""

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I32, U8, Array
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.values import Value, tensor

BYTE = 8  # bits


def packed(fields: Array, axis: int, bits: int) -> Array:
    """Bytes that hold the low bits of each integer, with neighbours along the axis sharing a byte, the first lowest."""
    count = BYTE // bits
    rows = np.moveaxis(fields.astype(U8) & (1 << bits) - 1, axis, 0)
    result = np.zeros((-(-len(rows) // count), *rows.shape[1:]), U8)
    for position in range(count):
        part = rows[position::count]
        result[: len(part)] |= part << position * bits
    return np.moveaxis(result, 0, axis)


def fields_of(stored: Value, axis: int, bits: int) -> Tracer:
    """The unsigned fields of some bytes as int32. A new axis, right after `axis`, counts those of each byte."""
    expanded = tensor(np.expand_dims(stored, axis + 1)) if isinstance(stored, np.ndarray) else _expanded(stored, axis)
    wide = ops.cast(expanded, I32)
    if bits == BYTE:
        return wide
    sizes = ops.resized(wide.sizes, axis + 1, BYTE // bits)
    return wide >> ops.iota(sizes, axis + 1, I32) * bits & (1 << bits) - 1


def _expanded(stored: Value, axis: int) -> Tracer:
    return ops.expand(tensor(stored), [axis + 1])


def unpacked(stored: Value, axis: int, bits: int, length: Expr | int) -> Tracer:
    """The first `length` unsigned fields along an axis of bytes, as int32."""
    return _merged(fields_of(stored, axis, bits), axis, length)


def kept_packed(fields: Array, axis: int, bits: int, *, is_signed: bool) -> Tracer:
    """These integers as int32, computed from a constant that has only so many bits for each."""
    offset = 1 << bits - 1 if is_signed else 0
    result = unpacked(packed(fields.astype(np.int8) + offset, axis, bits), axis, bits, fields.shape[axis])
    return result - offset if is_signed else result


def for_each_element(blocks: Tracer, axis: int, block_size: int, length: Expr | int) -> Tracer:
    """A scale or a zero point for each block along an axis, repeated for the `length` elements that the blocks hold."""
    spread = ops.expand(blocks, [axis + 1])
    return _merged(ops.broadcast(spread, ops.resized(spread.sizes, axis + 1, block_size)), axis, length)


def _merged(x: Tracer, axis: int, length: Expr | int) -> Tracer:
    """An axis and the next as one, cut off at a length."""
    whole = algebra.product(x.sizes[axis : axis + 2])
    return ops.narrow(ops.reshape(x, (*x.sizes[:axis], whole, *x.sizes[axis + 2 :])), axis, 0, length)
