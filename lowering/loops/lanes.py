"""Indices, memory accesses and checks, for several iterations of a loop at once.

An access whose offset grows by one from lane to lane is one vector load or store; any other is a gather or a scatter.
The lanes' private buffers are interleaved, so that the same offset in each is one vector too. Lanes that the mask
switches off read no shared memory, change none, and fail no check.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import cast

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Var
from mlc.base.dtypes import BOOL, I32, DType
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.dsl import Buffer, KernelBuilder, Val, offsets

MAX_SHUFFLED_STRIDE = 4  # up to which a strided load is one wide load and a shuffle


def store_group(op: Operation, variation: Variation) -> list[loop.StoreOp]:
    """The neighbouring stores, this one among them, that together fill a run of memory. It is empty if there are none.

    They write the fields of one record in each iteration, such as the two parts of a complex number.
    """
    if not isinstance(op, loop.StoreOp) or variation.is_private(op.buffer):
        return []
    stride = variation.stride(variation.symbols.read(op)[0][0])
    if stride is None or not 1 < (stride.value or 0) <= MAX_SHUFFLED_STRIDE:
        return []

    def follows(first: Operation | None, second: Operation | None) -> bool:
        if not (isinstance(first, loop.StoreOp) and isinstance(second, loop.StoreOp) and first.buffer is second.buffer):
            return False
        return variation.symbols.read(second)[0][0] - variation.symbols.read(first)[0][0] == 1

    group = [op]
    while follows(group[0].prev_op, group[0]):
        group.insert(0, cast(loop.StoreOp, group[0].prev_op))
    while follows(group[-1], group[-1].next_op):
        group.append(cast(loop.StoreOp, group[-1].next_op))
    return group if len(group) == stride else []


class Lanes:
    def __init__(
        self, k: KernelBuilder, variation: Variation, first: Expr, lanes: int, mask: Val | None = None
    ) -> None:
        """`first` is the counter's value in lane 0. Wherever code runs, at least one lane of the mask is on."""
        self.k = k
        self.variation = variation
        self.lanes = lanes
        self.mask = mask
        self.values: dict[SSAValue, Val] = {}
        self.private: dict[SSAValue, Buffer] = {}
        self.uniform: dict[Var, Expr] = {variation.counter: first}  # the indices in lane 0, of those that are linear

    def active(self, condition: Val | None = None) -> Val:
        """The lanes that are on, and in which a condition holds."""
        parts = [part for part in (self.mask, condition) if part is not None] or [self.k.const(1, BOOL)]
        return (parts[0] & parts[1] if len(parts) == 2 else parts[0]).spread(self.lanes)

    @contextmanager
    def masked(self, mask: Val) -> Generator[None]:
        outer = self.mask
        self.mask = mask
        yield
        self.mask = outer

    def in_lane_zero(self, e: Expr) -> Expr:
        return e.substitute(self.uniform.get)

    def index(self, e: Expr, dtype: DType | None = None) -> Val:
        """An index expression in every lane."""
        dtype = dtype or offsets.narrowest_dtype(e)
        if not self.variation.varies(e):
            return Val.of_index(self.k, self.in_lane_zero(e), dtype)

        def value_of(var: Var) -> Val:
            if var is self.variation.counter:
                return Val.of_index(self.k, self.uniform[var], dtype) + self.k.step(dtype, self.lanes)
            return self.values[var.payload] if self.variation.varies(var.expr) else self.index(var.expr, dtype)

        return offsets.compute(self.k, e, value_of, dtype)

    def load(self, source: SSAValue, offset: Expr) -> Val:
        """The element at this offset in each lane, by the cheapest access that the offset's stride allows."""
        if source in self.private:
            if self.variation.varies(offset):
                return self._gather(self.private[source], ZERO, self._interleaved(offset), self.active())
            return self.private[source].load(self.in_lane_zero(offset) * self.lanes, self.lanes)
        k = self.k
        buffer = Buffer(self.k, source)
        lanes = self.lanes
        stride = self.variation.stride(offset)
        if stride == 0:
            return buffer[self.in_lane_zero(offset)]
        if stride is not None and (stride.value in (1, -1) or stride.bounds == (0, 1)):
            first = self.in_lane_zero(offset)
            if stride == -1:
                return self._contiguous(buffer, first - (lanes - 1), self._reversed_mask()).reversed()
            if stride == 1:
                return self._contiguous(buffer, first, self.mask)
            steps = Val.of_index(k, self.in_lane_zero(stride)).ne(0)
            return k.branch(
                steps, lambda: [self._contiguous(buffer, first, self.mask)], lambda: [buffer[first].spread(lanes)]
            )[0]
        step = (stride.value or 0) if stride is not None else 0
        if 1 < step <= MAX_SHUFFLED_STRIDE and self.mask is None:
            span = step * (lanes - 1) + 1
            return buffer.load(self.in_lane_zero(offset), span).shuffle(range(0, span, step))
        base, own = self._scattered(offset)
        if self.mask is None or not all(algebra.proves_le(0, part) for part in self._parts(offset)):
            return self._gather(buffer, base, own, self.active())
        # No lane reads below the base, so those that are off may read there. Without a mask a gather has no branches.
        return self._gather(buffer, base, self.mask.select(k.wrap(own), 0).ssa, k.const(1, BOOL).spread(lanes))

    def store(self, target: SSAValue, offset: Expr, value: Val) -> None:
        k = self.k
        stride = self.variation.stride(offset)
        mask = self.mask
        value = value.spread(self.lanes)
        if target in self.private:
            buffer = self.private[target]
            if self.variation.varies(offset):
                k.insert(loop.ScatterOp(buffer.ssa, ZERO, self._interleaved(offset), self.active().ssa, value.ssa))
            else:  # a masked store is slow, and no other thread reads this memory
                blended = value if mask is None else mask.select(value, self.load(target, offset))
                buffer[self.in_lane_zero(offset) * self.lanes] = blended
        elif stride is None or stride.value not in (1, -1):
            k.insert(loop.ScatterOp(target, *self._scattered(offset), self.active().ssa, value.ssa))
        else:
            first = self.in_lane_zero(offset)
            if stride == -1:
                first = first - (self.lanes - 1)
                value = value.reversed()
                mask = self._reversed_mask()
            if mask is None:
                Buffer(k, target)[first] = value
            else:
                k.insert(loop.MaskedStoreOp(target, first, value.ssa, mask.ssa))

    def store_interleaved(self, target: SSAValue, offset: Expr, fields: Sequence[Val]) -> None:
        """Store a record for each lane, as one vector. All lanes must be on."""
        lanes = self.lanes
        width = len(fields) * self.lanes
        joined = fields[0].spread(lanes).padded(width, 0)
        for count, field in enumerate(fields[1:], 1):
            picks = [*range(count * lanes), *range(width, 2 * width - count * lanes)]
            joined = joined.shuffle(picks, field.spread(lanes).padded(width, 0))
        by_record = [field * lanes + lane for lane in range(lanes) for field in range(len(fields))]
        Buffer(self.k, target)[self.in_lane_zero(offset)] = joined.shuffle(by_record)

    def _reversed_mask(self) -> Val | None:
        return None if self.mask is None else self.mask.reversed()

    def _contiguous(self, buffer: Buffer, offset: Expr, mask: Val | None) -> Val:
        if mask is None:
            return buffer.load(offset, self.lanes)
        op = loop.MaskedLoadOp(buffer.ssa, offset, mask.ssa, types.register_type(buffer.dtype, self.lanes))
        return Val(self.k, buffer.dtype, self.k.insert(op).result)

    def _gather(self, buffer: Buffer, base: Expr, own: SSAValue, mask: Val) -> Val:
        op = loop.GatherOp(buffer.ssa, base, own, mask.ssa, types.register_type(buffer.dtype, self.lanes))
        return Val(self.k, buffer.dtype, self.k.insert(op).result)

    def _interleaved(self, offset: Expr) -> SSAValue:
        return (self.index(offset).astype(I32) * self.lanes + self.k.step(I32, self.lanes)).ssa

    def _parts(self, offset: Expr) -> tuple[Expr, Expr, Expr]:
        """The part of an offset that is linear in the counter, its stride, and the rest."""
        rest = Expr({m: c for m, c in offset.terms.items() if self.variation.stride(Expr({m: c})) is None})
        return offset - rest, (offset - rest).stride(self.variation.counter) or ZERO, rest

    def _scattered(self, offset: Expr) -> tuple[Expr, SSAValue]:
        """A base that all lanes share, and each lane's offset from it."""
        linear, stride, rest = self._parts(offset)
        dtype = offsets.narrowest_dtype(rest + stride * Var(None, 0, self.lanes - 1).expr)
        parts = [self.index(rest, dtype)] if rest != 0 else []
        if stride != 0:
            parts.append(self.k.step(dtype, self.lanes) * self.index(stride, dtype))
        return self.in_lane_zero(linear), sum(parts[1:], parts[0]).spread(self.lanes).ssa

    def check(self, required: ctl.Requirement) -> None:
        k = self.k
        exprs = [*map(algebra.expr, required[:3]), *required.details]
        if not any(map(self.variation.varies, exprs)):
            self._check_scalars(required, [self.in_lane_zero(e) for e in exprs])
            return
        dtype = max(map(offsets.narrowest_dtype, exprs[:3]), key=lambda dtype: dtype.itemsize)
        value, low, high = (self.index(e, dtype) for e in exprs[:3])
        failed = self.active((value < low) | (value > high))
        with k.when(failed.any()):  # check the first lane that failed again, as a scalar
            lane = failed.select(k.step(I32, self.lanes), self.lanes).intrinsic("vector.reduce.smin", lanes=1)
            self._check_scalars(required, [self.index(e).lane(lane).as_index() for e in exprs])

    def _check_scalars(self, like: ctl.Requirement, exprs: Sequence[Expr]) -> None:
        """Insert a check right here. Hoisted out of an inner loop, it would raise even if that loop ran zero times."""
        required = like._replace(value=exprs[0], low=exprs[1], high=exprs[2], details=tuple(exprs[3:]))
        if not required.is_proved:
            self.k.insert(ctl.CheckOp(required))
