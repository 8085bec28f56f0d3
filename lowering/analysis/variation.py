"""Which values inside a loop differ from one of its iterations to the next.

The others are uniform: with several iterations side by side, one scalar serves them all. A loop or a branch inside
diverges if the way through it depends on a value that varies.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import Expr
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.index import Symbols
from mlc.lowering.rewriting import blocks


class Variation:
    def __init__(self, op: ctl.CountedOp, symbols: Symbols) -> None:
        self.symbols = symbols
        self.counter = symbols.variable(op.counter)
        self.varying: set[SSAValue] = {op.counter}
        self.divergent: set[Operation] = set()
        self._carries_changed = True
        while self._carries_changed:  # a carry counts as uniform until a value that varies comes round to it
            self._carries_changed = False
            self._visit(op.body.block)

    def varies(self, e: Expr) -> bool:
        return any(var.payload in self.varying for var in e.vars)

    def stride(self, e: Expr) -> Expr | None:
        """The distance between neighbouring lanes, if it is the same for all."""
        if any(var is not self.counter and var.payload in self.varying for var in e.vars):
            return None
        return e.stride(self.counter)

    def is_private(self, buffer: SSAValue) -> bool:
        """Whether each iteration has a buffer of its own."""
        return buffer in self.varying

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if op.regions:
                self._visit_control(op)
            elif isinstance(op, loop.ScratchOp) or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)

    def _visit_control(self, op: Operation) -> None:
        if isinstance(op, ctl.LoopOp):
            self._mark_carries(op, op.inits)
        if isinstance(op, ctl.CountedOp) and self.varies(self.symbols.read(op)[0][0]):
            self.varying.add(op.counter)
        for block in blocks(op):
            self._visit(block)
        if self._diverges(op):
            self.divergent.add(op)
        if op in self.divergent or isinstance(op, loop.ReduceOp):
            self.varying.update(op.results)
        if isinstance(op, ctl.LoopOp):
            self._carries_changed |= self._mark_carries(op, ctl.yielded(op.body.block))
        elif isinstance(op, ctl.IfOp):
            for block in blocks(op):
                pairs = zip(op.results, ctl.yielded(block), strict=True)
                self.varying.update(result for result, value in pairs if value in self.varying)

    def _diverges(self, op: Operation) -> bool:
        match op:
            case ctl.CountedOp():
                return any(map(self.varies, self.symbols.read(op)[0]))
            case ctl.WhileOp():
                return ctl.yielded(op.test.block)[0] in self.varying
            case _:
                return isinstance(op, ctl.SwitchOp) or op.operands[0] in self.varying

    def _mark_carries(self, op: ctl.LoopOp, sources: Sequence[SSAValue]) -> bool:
        """Mark each carry whose source varies, and return whether any of them was not marked before."""
        newly_varying = [
            n for n, source in enumerate(sources) if source in self.varying and op.carries[n] not in self.varying
        ]
        for position in newly_varying:
            self.varying.update([op.results[position], *ctl.carry_arguments(op, position)])
        return bool(newly_varying)
