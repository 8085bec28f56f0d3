"""Decide which loops must poll for an interrupt such as Ctrl-C, and how often.

A poll is one load and a branch that is not taken. A `while` polls after every iteration, or every few if they are
short. A counted loop that may be long is cut into strips and polls between them, so that LLVM still unrolls it. A loop
that is provably short never polls. Nor does a cheap one that walks through a buffer, since it ends where the memory
does.
"""

import math
from collections.abc import Mapping

from xdsl.dialects import func, gpu
from xdsl.ir import Block, Operation

from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop
from mlc.dialects.index import Symbols
from mlc.lowering.analysis.cost import trip_count
from mlc.lowering.rewriting import blocks

STRIP_OPS = 1 << 24  # a few milliseconds
TIGHT_OPS = 24  # a while loop of up to this many ops polls only every TIGHT_INTERVAL iterations, which LLVM unrolls
TIGHT_INTERVAL = 4
CHEAP_OPS = 32  # for each element; a billion of them take seconds


class Polls:
    def __init__(self, functions: Mapping[str, func.FuncOp]) -> None:
        self.intervals: dict[Operation, int] = {}
        """For each loop that polls, the iterations from one poll to the next."""
        self._functions = functions
        self._symbols = Symbols()
        self._lengths = dict[str, float]()
        for name in functions:
            self._function_length(name)

    def _function_length(self, name: str) -> float:
        if name not in self._lengths:
            self._lengths[name], function = math.inf, self._functions[name]  # in case it calls itself
            is_plain = function.is_declaration or loop.PLAIN in function.attributes
            self._lengths[name] = 1 if is_plain else self._block_length(function.body.block)
        return self._lengths[name]

    def _block_length(self, block: Block) -> float:
        return sum(map(self._length, block.ops))

    def _length(self, op: Operation) -> float:
        """A bound on the number of ops that run when this one does. It also notes the loops that must poll."""
        inner = 1.0 + sum(map(self._block_length, blocks(op))) if op.regions else 1.0
        if isinstance(op, ctl.CountedOp):
            return self._counted_length(op, inner)
        if isinstance(op, ctl.WhileOp):
            self.intervals[op] = TIGHT_INTERVAL if inner <= TIGHT_OPS else 1
        elif isinstance(op, loop.CallOp):
            return self._function_length(op.callee.data)
        elif isinstance(op, loop.CopyOp):
            return max(self._symbols.read(op)[0][0].bounds[1], 1)
        return math.inf if isinstance(op, ctl.WhileOp | loop.LaunchOp | gpu.LaunchFuncOp | gpx.ReadOp) else inner

    def _counted_length(self, op: ctl.CountedOp, each: float) -> float:
        most = trip_count(op, self._symbols).bounds[1]
        strip = max(int(STRIP_OPS / each), 1)
        if most > strip and not (each <= CHEAP_OPS * step_of(op) and self._walks_a_buffer(op)):
            self.intervals[op] = strip
        return each * min(max(most, 1), 2**64)

    def _walks_a_buffer(self, op: ctl.CountedOp) -> bool:
        counter = self._symbols.variable(op.counter)
        accesses = (inner for inner in op.body.block.ops if isinstance(inner, loop.LoadOp | loop.StoreOp))
        offsets = (self._symbols.read(access)[0][0] for access in accesses)
        return any(offset.stride(counter) not in (None, 0) for offset in offsets)


def step_of(op: ctl.CountedOp) -> int:
    return op.step.data if isinstance(op, ctl.ForOp) else 1
