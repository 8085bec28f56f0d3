"""Elements as integers that order the same way, so that one unstable integer sort serves every case.

A record is an element's key and, for argsort, its position, which breaks ties and so makes the sort stable. A 32-bit
key shares one word with its position; a 64-bit key needs a second.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from mlc.base import dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import I32, I64, U32, DType, is_float, widened
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.dsl import Buffer, KernelBuilder, Val

Record: TypeAlias = tuple[Val, ...]  # the most significant word first


def precedes(a: Record, b: Record) -> Val:
    return a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | (a[0].eq(b[0]) & (a[1] < b[1]))


def choose(condition: Val, if_true: Record, if_false: Record) -> Record:
    return tuple(map(condition.select, if_true, if_false))


def in_order(a: Record, b: Record) -> tuple[Record, Record]:
    if len(a) == 1:
        return (a[0].min(b[0]),), (a[0].max(b[0]),)
    swaps = precedes(b, a)
    return choose(swaps, b, a), choose(swaps, a, b)


class Order:
    """The order that a sort or an argsort asks for."""

    def __init__(self, op: ten.OrderingOp) -> None:
        self.dtype = widened(types.dtype_of(op.operands[0]))
        self.descending = op.is_descending
        self.has_positions = isinstance(op, ten.ArgsortOp)
        self.key_dtype = I64 if self.dtype.itemsize == 8 else I32
        self.words: tuple[DType, ...] = (
            (self.key_dtype,) if not self.has_positions else (I64,) * (self.key_dtype.itemsize // 4)
        )
        self._lowest, self._highest = dtypes.limits(self.key_dtype)

    def precedes(self, a: Val, b: Val) -> Val:
        """Whether one element must come before another."""
        if not is_float(self.dtype):
            return a > b if self.descending else a < b
        return ~(a <= b if self.descending else a >= b) & a.eq(a)

    def leads(self, a: Record, b: Record) -> Val:
        """Like `precedes`, for records whose first word is the element itself."""
        return self.precedes(a[0], b[0])

    def key(self, x: Val) -> Val:
        """An integer that sorts as the element does. The element can be got back from it, but for a NaN's own bits."""
        key = self._flipped(x.view(self.key_dtype) if is_float(self.dtype) else x.astype(self.key_dtype))
        key = ~key if self.descending else key
        return x.is_nan().select(self._highest, key) if is_float(self.dtype) else key

    def record(self, x: Val, position: Val) -> Record:
        if not self.has_positions:
            return (self.key(x),)
        key = self.key(x + 0 if is_float(self.dtype) else x)  # which makes -0 tie with 0
        return (key, position) if self.key_dtype == I64 else (key.astype(I64) << 32 | position,)

    def last_record(self, k: KernelBuilder) -> Record:
        """A record that sorts at or after every other."""
        return tuple(k.const(dtypes.limits(word)[1], word) for word in self.words)

    def element(self, record: Record) -> Val:
        key = (record[0] >> 32).astype(I32) if record[0].dtype != self.key_dtype else record[0]
        bits = self._flipped(~key if self.descending else key)
        if not is_float(self.dtype):
            return bits.astype(self.dtype)
        return key.eq(self._highest).select(math.nan, bits.view(self.dtype))

    def position(self, record: Record) -> Val:
        return record[-1].astype(U32).astype(I64)

    def result(self, record: Record) -> Val:
        return self.position(record) if self.has_positions else self.element(record)

    def _flipped(self, bits: Val) -> Val:
        """From an element's bits to a signed integer of the same order, and back."""
        if is_float(self.dtype):
            return bits ^ (bits >> dtypes.bits(self.key_dtype) - 1 & self._highest)
        return bits ^ self._lowest if self.dtype == dtypes.unsigned(self.key_dtype) else bits


class Records:
    """Records in memory, with a buffer for each word."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self.buffers = list(buffers)

    def load(self, offset: Expr | int, lanes: int = 1) -> Record:
        return tuple(buffer.load(offset, lanes) for buffer in self.buffers)

    __getitem__ = load

    def __setitem__(self, offset: Expr | int, record: Record) -> None:
        for buffer, word in zip(self.buffers, record, strict=True):
            buffer[offset] = word


def first_where(k: KernelBuilder, low: Expr, high: Expr, holds: Callable[[Expr], Val], dtype: DType = I64) -> Expr:
    """Binary search: the first position in [low, high) from which a test holds, or else `high`."""
    start, stop = k.var(Val.of_index(k, low, dtype)), k.var(Val.of_index(k, high, dtype))
    with k.while_(lambda: start.value < stop.value):
        middle = start.value + stop.value >> 1
        found = holds(middle.as_index())
        start.value, stop.value = found.select(start.value, middle + 1), found.select(middle, stop.value)
    return start.value.as_index()
