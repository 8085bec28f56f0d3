"""Decide which maps become one launch.

A thread, or for larger tensors a block, can run an iteration if the memory that it needs is known beforehand, and no
kernel in it has an algorithm that wants the whole device. Any other map becomes a loop on the host, like a scan, so
that each of its kernels is still parallel.

    loop.parallel %i { loop.call @sort(...) }       =>      ctl.for %i { loop.call @sort(...) }
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from mlc.base import algebra
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.gpu.from_tensors import has_algorithm
from mlc.lowering.loops.inline_maps import MAX_PRIVATE, InlineMaps, slot_needs
from mlc.lowering.rewriting import ancestors, functions, rewrite
from mlc.lowering.tensor.raise_loops import RaiseLoops
from mlc.lowering.tensor.speculate import speculate_in
from mlc.lowering.time_kernels import merge_descriptions

MAX_BOUNDED = 1 << 16  # elements set aside for one tensor of one iteration


def _wants_whole_device(op: Operation) -> bool:
    if not has_algorithm(op):
        return False
    sizes = ten.Sizes()
    largest = max(algebra.product(sizes.shape(tensor)).bounds[1] for tensor in op.operands if types.is_tensor(tensor))
    return isinstance(op, ten.ProductOp) or largest > MAX_PRIVATE


@dataclass
class RunOnHost(RewritePattern):
    kernels: dict[str, func.FuncOp]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        *around, function = ancestors(op)
        if any(isinstance(outer, loop.ParallelOp) for outer in around) or self.fits(op):
            return
        for slot in [inner for inner in op.body.block.ops if isinstance(inner, loop.SlotOp)]:
            slot.detach()
            rewriter.insert(slot, InsertPoint.at_start(function.regions[0].block))
        start, stop = Symbols().read(op)[0]
        merge_descriptions([op], ordered := ctl.ForOp(start, stop, [], op.body.detach_block(0)))
        rewriter.replace(op, ordered)

    def fits(self, op: loop.ParallelOp) -> bool:
        called = (self.kernels[inner.callee.data] for inner in walk(op) if isinstance(inner, loop.CallOp))
        if any(_wants_whole_device(inner) for kernel in called for inner in kernel.body.block.ops):
            return False
        return all(count.bounds[0] <= MAX_BOUNDED for count, _ in slot_needs(op, Symbols()).values())


@dataclass(frozen=True)
class SerializeMaps(ModulePass):
    """Turn each map that cannot be one launch on a GPU into a loop on the host."""

    name = "serialize-maps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {signature.symbol_name(function): function for function in functions(op)}
        for function in filter(signature.is_public, kernels.values()):
            rewrite(function, RunOnHost(kernels))


@dataclass(frozen=True)
class InlineMapsForGPU(InlineMaps):
    """Like inline-maps, but tensors of any size leave their slots, which a GPU's threads cannot have."""

    name = "inline-maps-for-gpu"
    LIMIT: ClassVar[float] = math.inf


@dataclass(frozen=True)
class RaiseLoopsForGPU(RaiseLoops):
    """Like raise-loops. A GPU's writes reach the caller only after success, and it cannot run a loop again in order."""

    name = "raise-loops-for-gpu"
    ON_CPU: ClassVar[bool] = False
    MOST_BLOCKS: ClassVar[int] = 1 << 16

    def run(self, function: func.FuncOp) -> None:
        for op in list(walk(function)):
            if isinstance(op, ctl.ForOp) and ctl.PROMISED in op.attributes:
                speculate_in(op.body.block)  # so that its `min` and `max` can be seen as reductions
        super().run(function)
