"""Merge consecutive elementwise kernels over the same range, so that they pass over memory once.

`fuse` ends a kernel at each write to an array. Statements that write slices thus have a kernel each:

    v[1:] += a[1:]          parallel i: v[i + 1] = v[i + 1] + a[i + 1]          parallel i:
    x[1:] += v[1:]          parallel i: x[i + 1] = x[i + 1] + v[i + 1]    =>        new = v[i + 1] + a[i + 1]
                                                                                    v[i + 1] = new
                                                                                    x[i + 1] = x[i + 1] + new

That is right if both kernels touch what either of them writes at one and the same offset, because each iteration then
needs nothing but its own elements.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import effects, loop, signature, types
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import Names, functions, identity
from mlc.lowering.time_kernels import merge_descriptions

MAX_OPS = 96  # of a merged kernel


def _nest(kernel: func.FuncOp) -> list[loop.ParallelOp]:
    """The nested loops of a kernel that only loads, computes and stores in the innermost. For any other it is empty."""
    nest: list[loop.ParallelOp] = []
    block = kernel.body.block
    while isinstance(inner := ctl.terminator(block).prev_op, loop.ParallelOp):
        nest.append(inner)
        block = inner.body.block

    def fits(op: Operation) -> bool:
        if isinstance(op, loop.StoreOp):
            return op.parent is block and isinstance(op.buffer, BlockArgument)
        if isinstance(op, loop.LoadOp):
            return isinstance(op.buffer, BlockArgument)
        return op in nest or effects.is_arithmetic(op) or isinstance(op, ctl.YieldOp | func.ReturnOp)

    return nest if all(map(fits, walk(kernel.body))) else []


def _memory(buffer: SSAValue) -> SSAValue:
    """A value that identifies a buffer's memory. Two live buffers that come from one slot are the same memory."""
    return op.slot if isinstance(op := buffer.owner, loop.ReserveOp | loop.DataOp) else buffer


class _Access(NamedTuple):
    op: loop.LoadOp | loop.StoreOp
    memory: SSAValue
    offset: Expr


def _accesses(
    kernel: func.FuncOp, arguments: Sequence[SSAValue], program: Symbols, counters: dict[Hashable, Expr]
) -> list[_Access]:
    """A kernel's loads and stores, with offsets in the caller's variables.

    `counters` has one variable for each depth and range, so that the offsets of two kernels can be compared.
    """
    symbols = Symbols()
    for parameter, argument in zip(kernel.args, arguments, strict=True):
        if types.is_index(parameter):
            symbols.known[parameter] = program(argument)
    for depth, level in enumerate(_nest(kernel)):
        start, stop = symbols.read(level)[0]
        symbols.known[level.counter] = counters.setdefault((depth, start, stop), Var.counter(None, start, stop).expr)
    return [
        _Access(op, _memory(arguments[cast(BlockArgument, op.buffer).index]), symbols.read(op)[0][0])
        for op in walk(kernel)
        if isinstance(op, loop.LoadOp | loop.StoreOp)
    ]


def _previous_call(call: loop.CallOp) -> loop.CallOp | None:
    """The call before this one, if the ops between them may as well come before both."""
    between: list[Operation] = []
    op = call.prev_op
    while op is not None and (effects.is_arithmetic(op) or isinstance(op, ctl.CheckOp | loop.DataOp | loop.ReserveOp)):
        between.append(op)
        op = op.prev_op
    if not isinstance(op, loop.CallOp):
        return None
    reserved = {other.slot for other in between if isinstance(other, loop.ReserveOp)}
    return op if reserved.isdisjoint(map(_memory, op.arguments)) else None


def _joined(first: func.FuncOp, second: func.FuncOp) -> func.FuncOp:
    """A kernel with the parameters of both, in whose loops the second's ops follow the first's."""
    merged, added = first.clone(), second.clone()
    if merged.arg_attrs or added.arg_attrs:
        each = [kernel.arg_attrs or [DictionaryAttr({})] * len(kernel.args) for kernel in (merged, added)]
        merged.arg_attrs = ArrayAttr([*each[0], *each[1]])
    for parameter in added.args:
        parameter.replace_all_uses_with(merged.body.block.insert_arg(parameter.type, len(merged.body.block.args)))
    merged.update_function_type()
    own_levels, added_levels = _nest(merged), _nest(added)
    for own, other in zip(own_levels, added_levels, strict=True):
        other.counter.replace_all_uses_with(own.counter)
        _move_ops_before(other, own)
    _move_ops_before(ctl.terminator(added_levels[-1].body.block), ctl.terminator(own_levels[-1].body.block))
    added.drop_all_references()
    return merged


def _move_ops_before(end: Operation, target: Operation) -> None:
    """Move the ops of a block that come before `end`."""
    while (op := cast(Block, end.parent).first_op) is not None and op is not end:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(target))


def _forward_stores(accesses: Sequence[_Access]) -> None:
    """Use each stored value in place of the loads after it, and keep only the last store to each buffer."""
    stores: dict[SSAValue, loop.StoreOp] = {}
    for op, memory, _ in accesses:
        if isinstance(op, loop.StoreOp):
            if memory in stores:
                Rewriter.erase_op(stores[memory])
            stores[memory] = op
        elif memory in stores:
            Rewriter.replace_op(op, [], [stores[memory].value])


class _Merger:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.kernels = {signature.symbol_name(function): function for function in functions(module)}
        self.names = Names(module)
        self.symbols = Symbols()
        self.merged: dict[Hashable, str] = {}
        self.replaced: set[str] = set()

    def should_merge(self, calls: Sequence[loop.CallOp]) -> bool:
        if not all(call.callee.data in self.kernels and not call.results for call in calls):
            return False
        kernels = [self.kernels[call.callee.data] for call in calls]
        depth = len(_nest(kernels[0]))
        if not depth or depth != len(_nest(kernels[1])) or sum(1 for each in kernels for _ in walk(each)) > MAX_OPS:
            return False
        counters: dict[Hashable, Expr] = {}
        first, second = (
            _accesses(kernel, call.arguments, self.symbols, counters)
            for kernel, call in zip(kernels, calls, strict=True)
        )
        has_same_ranges = len(counters) == depth
        shares_memory = not {access.memory for access in first}.isdisjoint(access.memory for access in second)
        written = {memory: offset for op, memory, offset in first + second if isinstance(op, loop.StoreOp)}
        keeps_apart = all(written.get(memory, offset) == offset for _, memory, offset in first + second)
        return has_same_ranges and shares_memory and keeps_apart

    def merge(self, first: loop.CallOp, second: loop.CallOp) -> None:
        kernel = _joined(self.kernels[first.callee.data], self.kernels[second.callee.data])
        arguments = [*first.arguments, *second.arguments]
        _forward_stores(_accesses(kernel, arguments, self.symbols, {}))
        if (key := identity(kernel)) not in self.merged:
            name = self.merged[key] = self.names.fresh("kernel")
            kernel.sym_name = StringAttr(name)
            self.kernels[name] = kernel
            self.module.body.block.add_op(kernel)
        call = loop.CallOp(self.merged[key], arguments)
        call.location = first.location
        merge_descriptions([first, second], call)
        self.replaced.update([first.callee.data, second.callee.data])
        Rewriter.replace_op(second, call)
        Rewriter.erase_op(first)


@dataclass(frozen=True)
class MergeKernels(ModulePass):
    """Merge consecutive elementwise kernels over the same range, where no iteration needs another's elements."""

    name = "merge-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        merger = _Merger(op)
        programs = [function for function in merger.kernels.values() if signature.is_public(function)]
        for call in [inner for program in programs for inner in walk(program) if isinstance(inner, loop.CallOp)]:
            if (previous := _previous_call(call)) is not None and merger.should_merge([previous, call]):
                merger.merge(previous, call)
        if merger.replaced:
            for name in merger.replaced - {inner.callee.data for inner in walk(op) if isinstance(inner, loop.CallOp)}:
                Rewriter.erase_op(merger.kernels[name])
