"""Make each map one kernel, with its body in plain view.

After bufferisation a map is a `loop.parallel` in the program, whose body calls kernels and has slots of its own. The
loop moves into a function, and those kernels are copied into it. Small tensors then leave their slots for scratch
memory, because lanes cannot swap pointers one by one, but can exchange elements under a mask.

    loop.parallel %i { loop.call @kernel0(...) }    =>      loop.call @map0(...)
                                                            func.func @map0 { loop.parallel %i { kernel0's loops } }
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import DType
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.cleanup import remove_dead_code
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.rewriting import Names, Outliner, ancestors, captured, functions, identity, rewrite
from mlc.lowering.time_kernels import describe_launches, merge_descriptions

MAX_PRIVATE = 128  # elements; for more, the loops over one tensor fill the lanes better than the map does


@dataclass
class InlineKernel(RewritePattern):
    kernels: dict[str, func.FuncOp]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.CallOp, rewriter: PatternRewriter) -> None:
        if op.callee.data not in self.kernels:
            return
        body = self.kernels[op.callee.data].body.block
        copies = dict[SSAValue, SSAValue](zip(body.args, op.arguments, strict=True))
        inlined = [inner.clone(copies) for inner in body.ops if inner is not body.last_op]
        describe_launches(op, inlined)
        rewriter.replace(op, inlined, [])


@dataclass
class DropProvedCheck(RewritePattern):
    symbols: Symbols

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ctl.CheckOp, rewriter: PatternRewriter) -> None:
        if op.requirement(self.symbols.read(op)).is_proved:
            rewriter.erase(op)


def slot_needs(root: Operation, symbols: Symbols) -> dict[SSAValue, tuple[Expr, DType]]:
    """The most elements that each slot of a map can come to hold, in terms of values before it, and their dtype."""
    swap_groups: dict[SSAValue, set[SSAValue]] = {
        op.result: {op.result} for op in walk(root) if isinstance(op, loop.SlotOp)
    }
    for op in walk(root):
        if isinstance(op, loop.SwapOp):
            group = swap_groups[op.first] | swap_groups[op.second]
            swap_groups.update(dict.fromkeys(group, group))
    needs: dict[SSAValue, tuple[Expr, DType]] = {}
    for op in walk(root):
        if isinstance(op, loop.ReserveOp):
            count = symbols.read(op)[0][0]
            if count.bounds[1] <= MAX_PRIVATE or any(root.is_ancestor(var.payload.owner) for var in count.vars):
                count = algebra.expr(min(count.bounds[1], algebra.MAX_ELEMENTS))
            count = algebra.maximum(count, needs[op.slot][0]) if op.slot in needs else count
            needs.update(dict.fromkeys(swap_groups[op.slot], (count, loop.stored_dtype(op.result))))
    return needs


class UseScratch(RewritePattern):
    def __init__(self, root: Operation, symbols: Symbols, limit: float) -> None:
        self.symbols = symbols
        self.needs = {slot: need for slot, need in slot_needs(root, symbols).items() if need[0].bounds[1] <= limit}
        self.buffers: dict[SSAValue, SSAValue] = {}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        match op:
            case loop.SlotOp() if op.result in self.needs:
                self.buffers[op.result] = rewriter.insert(loop.ScratchOp(*self.needs[op.result])).result
            case loop.ReserveOp() | loop.DataOp() if op.slot in self.buffers:
                rewriter.replace(op, [], [self.buffers[op.slot]])
            case loop.SwapOp() if op.first in self.buffers:
                k = KernelBuilder.before(op, self.symbols)
                first, second = (Buffer(k, self.buffers[slot]) for slot in op.operands)
                with k.parallel(0, self.needs[op.first][0]) as i:
                    first[i], second[i] = second[i], first[i]
                rewriter.erase(op)
            case loop.CopyOp() if isinstance(op.target.owner, loop.ScratchOp):
                k = KernelBuilder.before(op, self.symbols)
                with k.parallel(0, self.symbols.read(op)[0][0]) as i:
                    Buffer(k, op.target)[i] = Buffer(k, op.source)[i]
                rewriter.erase(op)
            case _:
                pass


@dataclass
class OutlineMap(RewritePattern):
    module: ModuleOp
    names: Names
    kernels: dict[str, func.FuncOp]
    limit: float
    maps: dict[Hashable, StringAttr] = field(default_factory=dict[Hashable, StringAttr])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.ParallelOp, rewriter: PatternRewriter) -> None:
        if not any(map(signature.is_public, ancestors(op))):  # inside a map that has moved already
            return
        symbols, outliner = Symbols(), Outliner()
        rewrite(op, InlineKernel(self.kernels))
        scratch = UseScratch(op, symbols, self.limit)
        rewrite(op, DropProvedCheck(symbols), scratch)
        for slot in scratch.buffers:
            Rewriter.erase_op(cast(Operation, slot.owner))
        for constant in [inner for inner in walk(op) if isinstance(inner, loop.ConstantOp)]:
            constant.detach()
            rewriter.insert(constant)
        for value in captured(op):
            outliner.pass_in(value, symbols(value).bounds if types.is_index(value) else None)
        call = rewriter.insert(loop.CallOp("map", outliner.arguments))
        merge_descriptions([op], call)
        outliner.adopt([op])
        function = outliner.finish("map", [], op)
        if ctl.REPLAYED in op.attributes:
            call.attributes[loop.REPLAY] = self.added(_in_order(function.clone()), "replay")
        call.callee = self.added(function, "map")

    def added(self, function: func.FuncOp, stem: str) -> StringAttr:
        """The name of the function in the module, or of an equal one that is there already."""
        for op in walk(function):
            op.attributes.pop(ctl.REPLAYED, None)
        if (key := identity(function)) not in self.maps:
            function.sym_name = self.maps[key] = StringAttr(self.names.fresh(stem))
            self.module.body.block.add_op(function)
        return self.maps[key]


def _in_order(function: func.FuncOp) -> func.FuncOp:
    """Make each replayed loop of a function run in order."""
    for op in [op for op in walk(function) if isinstance(op, loop.ParallelOp) and ctl.REPLAYED in op.attributes]:
        start, stop = Symbols().read(op)[0]
        ordered = ctl.ForOp(start, stop, [], op.body.detach_block(0))
        ordered.attributes[ctl.ROLLED] = ctl.MARK
        ordered.location = op.location
        Rewriter.replace_op(op, ordered)
    return function


@dataclass(frozen=True)
class InlineMaps(ModulePass):
    """Turn each map into one kernel, with small tensors in memory that is private to an iteration."""

    name = "inline-maps"
    LIMIT: ClassVar[float] = MAX_PRIVATE  # elements of a tensor that leaves its slot

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {signature.symbol_name(function): function for function in functions(op)}
        programs = [function for function in kernels.values() if signature.is_public(function)]
        maps = [inner for program in programs for inner in walk(program) if isinstance(inner, loop.ParallelOp)]
        inlined = {call.callee.data for inner in maps for call in walk(inner) if isinstance(call, loop.CallOp)}
        for program in programs if maps else ():
            remove_dead_code(program)  # among it the sizes that loops carry, which would keep them from lanes
            rewrite(program, OutlineMap(op, Names(op), kernels, self.LIMIT))
        for name in inlined - {call.callee.data for call in walk(op) if isinstance(call, loop.CallOp)}:
            Rewriter.erase_op(kernels[name])
