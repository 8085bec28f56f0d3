"""Run sequential code with all the threads of a block.

Every thread takes the same way through it, and computes the same scalars. They share out the iterations of its
order-free loops; one of them makes each store outside such a loop; and its scratch memory is common to them all.

    m = reduce max j < n: x[j]         m = block's maximum of (reduce max over this thread's j: x[j])
    parallel j < n: y[j] = x[j] - m    for this thread's j: y[j] = x[j] - m
"""

from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.dialects import gpu
from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Var, ceildiv, less
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop
from mlc.dialects.attributes import place_of
from mlc.dialects.index import ExprOp, Symbols
from mlc.dialects.loop import OrderFree
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.dsl.threads import BLOCK, Threads
from mlc.lowering.gpu.spaces import Space
from mlc.lowering.loops.inline_maps import MAX_PRIVATE
from mlc.lowering.rewriting import ancestors, blocks, erase

Write = loop.StoreOp | loop.MaskedStoreOp | loop.ScatterOp | loop.CopyOp

MIN_SHARED_LOOP = 32  # iterations; fewer are quicker in one thread
_ITEMS_PER_THREAD = 2
_SHARED_BYTES = gpx.MAX_SHARED_BYTES - 8192  # the rest is for the warps' partial results
_MAX_SCRATCH = 1 << 24  # elements, where only a bound on the size is known before the launch


def has_large_scratch(op: Operation, symbols: Symbols) -> bool:
    """Whether the op has scratch memory that is too large for one thread."""
    scratches = (inner for inner in walk(op) if isinstance(inner, loop.ScratchOp))
    return any(symbols.read(scratch)[0][0].bounds[1] > MAX_PRIVATE for scratch in scratches)


def _is_shared_out(space: Space) -> bool:
    """Whether the threads divide these loops among them. If not, each runs them, and they divide the inner ones."""
    has_long_loops = any(estimate(inner.size) >= MIN_SHARED_LOOP for inner in space.inner_spaces())
    is_long = estimate(space.size) >= BLOCK and all(inner.size.bounds[1] < BLOCK for inner in space.inner_spaces())
    return (is_long or not has_long_loops) and not has_large_scratch(space.op, space.symbols)


def team_size(spaces: Iterable[Space], root: Operation) -> Expr:
    """The threads for these loops inside `root`: whole warps, enough for the longest as it is known before `root`."""
    items = [algebra.ONE]
    for space in spaces:
        space.use_lanes(gpx.WARP)
        is_simple = _is_shared_out(space)
        items.append(ceildiv(space.size_outside(root), space.lanes) if is_simple else algebra.expr(BLOCK * BLOCK))
    return algebra.minimum(ceildiv(algebra.maximum(*items), gpx.WARP * _ITEMS_PER_THREAD), BLOCK // gpx.WARP) * gpx.WARP


class Team:
    def __init__(self, launch: gpx.LaunchOp, wide: list[OrderFree]) -> None:
        self.launch = launch
        self.wide = wide
        self.shared_bytes = 0
        accesses = (op for op in walk(launch) if isinstance(op, loop.AccessOp | loop.CopyOp))
        self.accesses = Counter(buffer for op in accesses for buffer in _buffers(op))

    def before(self, op: Operation) -> Threads:
        k = KernelBuilder.before(op)
        block, thread = map(k.symbols, self.launch.body.block.args)
        return Threads(k, block, thread, k.symbols.read(self.launch)[0][1])

    def run(self, ops: Iterable[Operation]) -> None:
        for op in list(ops):
            if isinstance(op, OrderFree):
                self.run_loops(op)
            elif isinstance(op, Write):
                t = self.before(op)
                with self.writing(t, op, is_alone=True), t.k.provided(less(t.thread, 1)):
                    t.k.insert(op.clone())
                erase(op)
            elif isinstance(op, loop.ScratchOp):
                self.place_scratch(op)
            for inner in blocks(op) if op.parent is not None and not isinstance(op, OrderFree) else ():
                self.run(inner.ops)

    def run_loops(self, op: OrderFree) -> None:
        t = self.before(op)
        k = t.k
        space = Space(op, t.k.symbols)
        if not _is_shared_out(space):
            self.run(space.body.ops)
            return
        if isinstance(op, loop.ReduceOp) and space.size.bounds[1] <= gpx.WARP // 4:  # quicker than the shuffles
            return
        space.use_lanes(gpx.WARP)
        if isinstance(op, loop.ReduceOp):
            trip_count = (
                ceildiv(space.items - t.thread, t.count) if space.items % t.count != 0 else space.items // t.count
            )
            own = k.reduce(op.kind, 0, trip_count, lambda turn: space.run(k, turn * t.count + t.thread, self.wide))
            for result, total in zip(op.results, t.combine(op.kind, own), strict=True):
                result.replace_all_uses_with(total.ssa)
        else:
            with self.writing(t, op, is_alone=False), t.share(space.items) as item:
                space.run(k, item, self.wide)
        erase(op)

    @contextmanager
    def writing(self, t: Threads, op: Operation, *, is_alone: bool) -> Generator[None]:
        """Keep a step that writes apart from the others that touch its buffers.

        A result may lie over an operand, so a lone writer also waits until the others have read what they need.
        """
        own = Counter(buffer for inner in walk(op) for buffer in _buffers(inner))
        written = {_buffers(inner)[-1] for inner in walk(op) if isinstance(inner, Write)}
        is_repeated = any(isinstance(outer, ctl.CountedOp | ctl.WhileOp) for outer in ancestors(op))
        is_contended = any(
            self.accesses[buffer] > own[buffer] or (is_repeated and own[buffer] > 1) for buffer in written
        )
        if (is_contended or is_alone) and not _follows_barrier(op):
            t.barrier()
        yield
        if is_contended:
            t.barrier()

    def place_scratch(self, op: loop.ScratchOp) -> None:
        """Put scratch memory in shared memory while that lasts, and then in a part of the device's for each block."""
        t = self.before(op)
        dtype = loop.stored_dtype(op.result)
        ((count,),) = t.k.symbols.read(op)
        if self.shared_bytes + (most := max(count.bounds[1], 1)) * dtype.itemsize <= _SHARED_BYTES:
            self.shared_bytes += -(-most * dtype.itemsize // 16) * 16
            memory = t.shared(most, dtype).ssa
        else:
            count = self.spelled_out(count, t.k.symbols)
            if any(self.launch.is_ancestor(var.payload.owner) for var in count.vars):
                if most > _MAX_SCRATCH:
                    raise IRError("a GPU must know the size of scratch memory before the launch", place_of(op))
                count = algebra.expr(most)
            host = KernelBuilder.before(self.launch, t.k.symbols)
            pitch = ceildiv(count, 16) * 16
            memory = host.scratch(pitch * t.k.symbols.read(self.launch)[0][0], dtype).ssa
            for use in list(op.result.uses):
                if not isinstance(access := use.operation, loop.AccessOp):
                    raise IRError(f"{access.name} cannot use scratch memory on a GPU", place_of(access))
                access.rebind([[t.k.symbols.read(access)[0][0] + t.block * pitch]])
        self.accesses[memory] = self.accesses[op.result]
        op.result.replace_all_uses_with(memory)
        erase(op)

    def spelled_out(self, e: Expr, symbols: Symbols) -> Expr:
        """The expression without the names that the launch gives to its parts, which the host does not have."""

        def definition(var: Var) -> Expr | None:
            is_name = isinstance(op := var.payload.owner, ExprOp) and self.launch.is_ancestor(op)
            return self.spelled_out(symbols.read(op)[0][0], symbols) if is_name else None

        return e.substitute(definition)


def _buffers(op: Operation) -> list[SSAValue]:
    """The buffers that the op touches. If it writes one, that is the last."""
    return [operand for operand in op.operands if isinstance(operand.type, loop.BufferType)]


def _follows_barrier(op: Operation) -> bool:
    """Whether nothing has touched memory since the last barrier before the op."""
    earlier = op.prev_op
    while earlier is not None and not (earlier.regions or _buffers(earlier) or isinstance(earlier, gpu.BarrierOp)):
        earlier = earlier.prev_op
    return isinstance(earlier, gpu.BarrierOp)
