"""Loops that are nested with nothing between them, as one range of items for threads to share.

Neighbouring items are neighbours in the innermost loop, so a warp's accesses are coalesced. Where those accesses are
aligned an item is several iterations, which `widen` turns into loads and stores of 16 bytes.
"""

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Var, ceildiv
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.gpx import ACCESS_BYTES
from mlc.dialects.index import Symbols
from mlc.dialects.loop import OrderFree
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.dsl import KernelBuilder, Val, combining
from mlc.lowering.loops.nests import inline_body, partial_results, sole_inner_loop
from mlc.lowering.loops.widen import Widener, can_widen
from mlc.lowering.rewriting import blocks, erase

_MAX_LANES = 8


def order_free_loops(ops: Iterable[Operation]) -> Iterator[OrderFree]:
    """The outermost ones, through any other control flow."""
    for op in ops:
        if isinstance(op, OrderFree):
            yield op
        else:
            yield from (found for inner in blocks(op) for found in order_free_loops(inner.ops))


class Space:
    def __init__(self, op: OrderFree, symbols: Symbols) -> None:
        self.symbols = symbols
        self.loops = [op]
        while isinstance(inner := sole_inner_loop(self.loops[-1]), OrderFree) and self._continues(inner):
            self.loops.append(inner)
        self.op = op
        self.body = self.loops[-1].body.block
        ranges = [symbols.read(level)[0] for level in self.loops]
        self.starts = [start for start, _ in ranges]
        self.extents = [algebra.maximum(stop - start, 0) for start, stop in ranges]
        self.size = algebra.product(self.extents)
        self.lanes = 1

    def _continues(self, inner: OrderFree) -> bool:
        outer = self.loops[-1]
        if any(self.loops[0].is_ancestor(var.payload.owner) for e in self.symbols.read(inner)[0] for var in e.vars):
            return False
        is_passed_on = tuple(ctl.yielded(outer.body.block)) == tuple(inner.results)
        return is_passed_on and inner.properties.get("combiner") == outer.properties.get("combiner")

    @property
    def items(self) -> Expr:
        return algebra.product([*self.extents[:-1], ceildiv(self.extents[-1], self.lanes)])

    def inner_spaces(self) -> list["Space"]:
        return [Space(op, self.symbols) for op in order_free_loops(self.body.ops)]

    def size_outside(self, root: Operation) -> Expr:
        """An estimate of the size, in terms of the values that exist before `root`, an op around the loops."""

        def guess(var: Var) -> Expr | None:
            if not root.is_ancestor(var.payload.owner):
                return None
            return ZERO if var.between else algebra.expr(estimate(var.expr))

        return self.size.substitute(guess)

    def contiguous_accesses(self) -> list[tuple[loop.AccessOp, Expr]]:
        """The accesses of stride 1 in the innermost loop, each with its offset in that loop's first iteration."""
        counter = self.symbols.variable(self.loops[-1].counter)
        offsets = ((op, self.symbols.read(op)[0][0]) for op in walk(self.body) if isinstance(op, loop.AccessOp))
        return [(op, e - counter.expr + self.starts[-1]) for op, e in offsets if e.stride(counter) == 1]

    def use_lanes(self, at_least: int) -> None:
        """Make an item several iterations, if most accesses are then aligned, and that many items are left."""
        accesses = self.contiguous_accesses()
        innermost = self.loops[-1]
        widest = max((loop.stored_dtype(op.operands[0]).itemsize for op, _ in accesses), default=ACCESS_BYTES)
        lanes = min(ACCESS_BYTES // widest, _MAX_LANES)
        aligned = sum(offset % lanes == 0 for _, offset in accesses)
        if lanes == 1 or 2 * aligned <= len(accesses) or self.size.bounds[1] < at_least * lanes:
            return
        if len(self.loops) > 1 and self.extents[-1] % lanes != 0:
            return
        is_plain = not any(isinstance(op, ctl.LoopOp | loop.ScratchOp) for op in walk(self.body))
        if is_plain and can_widen(innermost, Variation(innermost, self.symbols)):
            self.lanes = lanes

    def run(self, k: KernelBuilder, item: Expr, wide: list[OrderFree]) -> list[Val]:
        """Move the loops' bodies to where `k` builds, for one item. Loops that await `widen` are added to `wide`."""
        *outer, innermost = self.loops
        *index, last = algebra.delinearize(item, [*self.extents[:-1], ceildiv(self.extents[-1], self.lanes)])
        for level, inner, start, i in zip(outer, self.loops[1:], self.starts, index, strict=False):
            inline_body(k, level, start + k.let(i), until=inner)
        first = self.starts[-1] + k.let(last) * self.lanes

        def part(count: Expr | int) -> list[Val]:
            copy = k.insert(innermost.clone())
            copy.rebind([[first, first + count]])
            if count == self.lanes:
                wide.append(copy)
            return partial_results(k, copy, copy.results) if isinstance(copy, loop.ReduceOp) else []

        if self.lanes == 1:
            yielded = inline_body(k, innermost, first)
            return partial_results(k, innermost, yielded) if isinstance(innermost, loop.ReduceOp) else []
        left = self.starts[-1] + self.extents[-1] - first
        if self.extents[-1] % self.lanes == 0:
            return part(self.lanes)
        return k.branch(Val.of_index(k, left) >= self.lanes, lambda: part(self.lanes), lambda: part(left))


def widen(op: OrderFree) -> None:
    """Replace a loop of a few iterations by one of vectors."""
    k = KernelBuilder.before(op)
    start, stop = k.symbols.read(op)[0]
    widener = Widener(k, Variation(op, k.symbols), start, (stop - start).bounds[1])
    widener.run(op.body.block)
    if isinstance(op, loop.ReduceOp):
        totals = combining.across_lanes(op.kind, widener.terms(op, widener.lanes, masked=False))
        for result, total in zip(op.results, totals, strict=True):
            result.replace_all_uses_with(total.ssa)
    erase(op)
