"""Code for the threads of a GPU.

    with launch(k, rows, 256) as t:
        totals = t.combine(Combiner.ADD, [x[t.block * 256 + t.thread]])
        with k.provided(less(t.thread, 1)):
            out[t.block] = totals[0]

A barrier must be reached by all the threads of a block, and a shuffle, a ballot or an mma by all the lanes of a warp.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import gpu
from xdsl.ir import Block

from mlc.base import algebra, dtypes
from mlc.base.algebra import ZERO, Expr, Var, ceildiv, less
from mlc.base.dtypes import I32, I64, U32, DType, is_float
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop, types
from mlc.dialects.gpx import WARP
from mlc.lowering.dsl import combining
from mlc.lowering.dsl.kernel import Buffer, KernelBuilder
from mlc.lowering.dsl.values import Val

BLOCK = 256  # threads; with no more, each can have all 255 registers


class Threads:
    """One thread's view of a launch."""

    def __init__(self, k: KernelBuilder, block: Expr, thread: Expr, count: Expr) -> None:
        self.k = k
        self.block = block
        self.thread = thread
        self.count = count  # of threads in the block
        self.warp = thread // WARP
        self.lane = thread % WARP

    def shared(self, count: int, dtype: DType) -> Buffer:
        memory = self.k.insert(gpx.SharedOp(count * dtype.itemsize, loop.buffer_type(dtype)))
        return Buffer(self.k, memory.result, dtype)

    def barrier(self) -> None:
        self.k.insert(gpu.BarrierOp())

    @contextmanager
    def share(self, count: Expr | int) -> Generator[Expr]:
        """A loop from 0 to count, whose iterations the block's threads take in turn."""
        k = self.k
        if algebra.mod(count, self.count) == 0:
            with k.range(0, algebra.floordiv(count, self.count)) as turn:
                yield turn * self.count + self.thread
        elif algebra.proves_le(count, self.count):
            with k.provided(less(self.thread, count)):
                yield self.thread
        else:
            with k.range(0, ceildiv(count - self.thread, self.count)) as turn:
                yield turn * self.count + self.thread

    def shuffle(self, value: Val, lane: Val | Expr | int) -> Val:
        """The value that another lane of the warp passes. Lanes are numbered modulo 32."""
        k, dtype = self.k, value.dtype
        source = lane.astype(I32) if isinstance(lane, Val) else Val.of_index(k, algebra.expr(lane), I32)

        def word(bits: Val) -> Val:
            return Val(k, U32, k.insert(gpx.ShuffleOp(bits.astype(I32).ssa, source.ssa)).result)

        bits = value.view(dtypes.sized("i", dtype.itemsize)) if is_float(dtype) else value
        moved = word(bits) if dtype.itemsize < 8 else word(bits >> 32).astype(I64) << 32 | word(bits).astype(I64)
        return moved.astype(bits.dtype).view(dtype)

    def ballot(self, flag: Val) -> Val:
        """A uint32 with a bit from each lane of the warp."""
        return Val(self.k, U32, self.k.insert(gpx.BallotOp(flag.ssa)).result)

    def mma(self, a: Val, b: Val, c: Val) -> Val:
        return Val(self.k, c.dtype, self.k.insert(gpx.MmaOp(a.ssa, b.ssa, c.ssa)).result)

    def atomic(self, kind: str, buffer: Buffer, offset: Expr | int, *values: Val) -> Val:
        """Update an element atomically, and return its old value.

        The values may have any dtype as wide as the buffer's.
        """
        op = gpx.AtomicOp(kind, buffer.ssa, algebra.expr(offset), [value.ssa for value in values])
        return Val(self.k, values[0].dtype, self.k.insert(op).result)

    def combine(self, kind: Combiner, values: Sequence[Val]) -> list[Val]:
        """Merge a partial result from each thread of a block of whole warps. They all get the very same total."""
        k = self.k
        totals = list(values)
        for distance in (16, 8, 4, 2, 1):
            others = [self.shuffle(total, self.thread + distance) for total in totals]
            totals = combining.combine_unordered(kind, totals, others)
        if self.count == WARP:
            return [self.shuffle(total, 0) for total in totals]
        warps = self.count // WARP
        partials = [self.shared(warps.bounds[1], total.dtype) for total in totals]
        with k.provided(less(self.lane, 1)):
            for partial, total in zip(partials, totals, strict=True):
                partial[self.warp] = total
        self.barrier()
        merged = [k.var(partial[0]) for partial in partials]
        with k.range(1, warps) as warp:
            totals = combining.combine_unordered(kind, [v.value for v in merged], [p[warp] for p in partials])
            for variable, total in zip(merged, totals, strict=True):
                variable.value = total
        self.barrier()  # before the next iteration of a loop writes them again
        return [variable.value for variable in merged]


@contextmanager
def launch(k: KernelBuilder, blocks: Expr | int, threads: Expr | int = BLOCK) -> Generator[Threads]:
    """What is built inside runs on the device. It may use the host's values, but assigns none of its variables."""
    body = Block(arg_types=[types.index] * 2)
    location = k.location
    ids: list[Expr] = []
    for argument, count in zip(body.args, (blocks, threads), strict=True):
        k.symbols.known[argument] = Var.counter(argument, ZERO, algebra.expr(count)).expr
        ids.append(ZERO if count == 1 else k.symbols.known[argument])
    body.args[0].name_hint = "block"
    body.args[1].name_hint = "thread"
    with k.inside(body, guarded=True):
        yield Threads(k, ids[0], ids[1], algebra.expr(threads))
        k.insert(ctl.YieldOp())
    k.insert(gpx.LaunchOp(blocks, threads, body)).location = location


@contextmanager
def each(k: KernelBuilder, count: Expr | int) -> Generator[tuple[Threads, Expr]]:
    """A launch with one thread for each number from 0 to count."""
    with launch(k, ceildiv(count, BLOCK)) as t, k.provided(less(item := t.block * BLOCK + t.thread, count)):
        yield t, item
