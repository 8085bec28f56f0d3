"""Give the reductions of a loop a partial result for each block of iterations, so that threads can share the blocks.

    for i < n:                      for each block b, in any order:
        total += f(i)       =>          partial[b] = the sum of f(i) over the block, in order
                                    total += sum(partial)

The blocks follow from the number of iterations alone, so no result depends on the number of threads.
"""

from collections.abc import Callable, Mapping, Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from mlc.base.algebra import Expr, ceildiv, maximum, minimum
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.lowering.dsl import KernelBuilder, combining
from mlc.lowering.loops.nests import inline_body
from mlc.lowering.rewriting import ancestors

_Body = Callable[[Expr, Sequence[SSAValue]], Sequence[SSAValue]]  # from a counter and carries to the next carries
_EXTREMES = (Combiner.MIN, Combiner.MAX)


class Regrouper:
    """Rewrites one loop. `kinds` says how each carry that is a reduction combines its terms, by its position."""

    def __init__(self, loop: ctl.ForOp, kinds: Mapping[int, Combiner], most_blocks: int) -> None:
        self.loop = loop
        self.kinds = kinds
        self.k = k = KernelBuilder.before(loop, ten.Sizes())
        self.start, stop = k.symbols.read(loop)[0]
        self.count = k.let(maximum(stop - self.start, 0))
        self.length = k.let(maximum(ceildiv(self.count, most_blocks), 1))  # of a block
        self.blocks = k.let(minimum(maximum(ceildiv(self.count, self.length), 1), most_blocks))

    def run(self) -> ctl.ForOp:
        """Replace the loop, and return the new loop over the blocks."""
        k, loop = self.k, self.loop
        elsewhere = list(ancestors(loop))[-1].location  # so that a report takes no small kernel for the loop
        k.location = elsewhere
        inits = [self.first_partials(n) if n in self.kinds else init for n, init in enumerate(loop.inits)]
        k.location = loop.location
        outer = self.counted(self.blocks, inits, self.block)
        k.location = elsewhere
        results = [self.total(n, result) if n in self.kinds else result for n, result in enumerate(outer.results)]
        Rewriter.replace_op(loop, [], results)
        return outer

    def counted(self, stop: Expr, inits: Sequence[SSAValue], body: _Body) -> ctl.ForOp:
        block, counter = self.k.counted_block(0, stop)
        carries = [block.insert_arg(init.type, len(block.args)) for init in inits]
        with self.k.inside(block, guarded=True):
            self.k.insert(ctl.YieldOp(body(counter, carries)))
        return self.k.insert(ctl.ForOp(0, stop, inits, block))

    def block(self, block: Expr, carries: Sequence[SSAValue]) -> Sequence[SSAValue]:
        k = self.k
        done = block * self.length

        def iteration(number: Expr, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
            for carry, value in zip(self.loop.carries, values, strict=True):
                carry.replace_all_uses_with(value)
            return inline_body(k, self.loop, self.start + done + number)

        values = list(carries)
        for position in self.kinds:
            values[position] = k.insert(ten.ExtractOp(carries[position], [block])).result
        values = list(self.counted(minimum(self.length, self.count - done), values, iteration).results)
        for position in self.kinds:
            values[position] = k.insert(ten.InsertOp(carries[position], values[position], [block])).result
        return values

    def first_partials(self, position: int) -> SSAValue:
        """A sum or a product starts from its identity. An extreme starts from the carry, which keeps a NaN there."""
        k = self.k
        kind = self.kinds[position]
        init = k.wrap(self.loop.inits[position])
        first = init if kind in _EXTREMES else combining.identities(k, kind, [init.dtype])[0]
        scalar = k.insert(ten.FromElementsOp([first.ssa], (), init.dtype)).result
        return k.insert(ten.BroadcastOp(scalar, [self.blocks])).result

    def total(self, position: int, partials: SSAValue) -> SSAValue:
        k = self.k
        kind = self.kinds[position]
        reduced = k.insert(ten.ReduceOp(partials, [0], kind)).result
        value = k.insert(ten.ExtractOp(reduced)).result
        if kind in _EXTREMES:
            return value
        return combining.merge(kind, k.wrap(self.loop.inits[position]), k.wrap(value)).ssa
