"""Divide the work between the host and the device.

The host keeps control flow, sizes and slots. Whatever touches the elements of a buffer becomes a launch, except that
the program's own loads are read-backs. A kernel needs none: the scalars that it loads or reduces before a loop are
computed again inside the launch that uses them.

    m = reduce max i < n: x[i]         launch { partial[block] = the maximum of its chunk }
    parallel i < n: y[i] = x[i] - m    launch { m = the maximum of the partials; y[thread] = x[thread] - m }
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import UnionType
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from mlc.base.algebra import ONE
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import effects, gpx, loop, signature
from mlc.dialects.attributes import place_of
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.cleanup import remove_dead_code
from mlc.lowering.dsl import Buffer, KernelBuilder
from mlc.lowering.gpu.grids import Grid, share_among_blocks
from mlc.lowering.gpu.teams import Write
from mlc.lowering.rewriting import ancestors, blocks, captured, erase, functions, rewrite

_MAX_STORES = 128  # in one launch, where each value is a parameter
_Load = loop.LoadOp | loop.MaskedLoadOp | loop.GatherOp


def _contains(op: Operation, kind: type | UnionType) -> bool:
    return any(isinstance(inner, kind) for inner in walk(op))


# The program


@dataclass
class ReadBack(RewritePattern):
    on_host: set[SSAValue]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: loop.LoadOp, rewriter: PatternRewriter) -> None:
        if op.buffer not in self.on_host and not gpx.runs_on_device(op):
            rewriter.replace(op, gpx.ReadOp(op.buffer, Symbols().read(op)[0][0]))


def _scalar_inputs(program: func.FuncOp) -> set[SSAValue]:
    """The buffers of the inputs of rank 0, which the host has. Where the device needs one, it gets a copy."""
    buffers = [argument for argument in program.args if isinstance(argument.type, loop.BufferType)]
    scalars = {buffer: port for buffer, port in zip(buffers, signature.inputs(program), strict=False) if not port.shape}
    k = KernelBuilder.before(cast(Operation, program.body.block.first_op))
    for scalar, port in scalars.items():
        if uses := [use for use in scalar.uses if not _is_host_load(use.operation)]:
            dtype = loop.stored_dtype(scalar)
            parts = port.dtype.itemsize // dtype.itemsize  # of which a complex number has two
            copy = k.insert(loop.ReserveOp(k.insert(loop.SlotOp()).result, ONE * parts, dtype)).result
            for part in range(parts):
                Buffer(k, copy)[part] = Buffer(k, scalar)[part]
            for use in uses:
                use.operation.operands[use.index] = copy
    return set(scalars)


def _is_host_load(op: Operation) -> bool:
    return isinstance(op, loop.LoadOp) and not any(isinstance(outer, loop.ParallelOp) for outer in ancestors(op))


def _launch_writes(block: Block) -> None:
    """Turn each store and each parallel loop of a block into a launch. Neighbouring stores share one."""
    stores: list[Operation] = []
    for op in list(block.ops):
        can_wait = effects.is_arithmetic(op) or isinstance(op, loop.StoreOp)
        if stores and (len(stores) == _MAX_STORES or not can_wait):
            Grid(op, []).run_once(stores)
            while stores:
                erase(stores.pop())
        if isinstance(op, loop.StoreOp):
            stores.append(op)
        elif isinstance(op, loop.ParallelOp):
            Grid(op, []).run_parallel(op)
            erase(op)
        elif not isinstance(op, gpx.LaunchOp):
            for inner in blocks(op):
                _launch_writes(inner)


# Kernels


class _KernelSteps:
    """Divides a kernel into steps that write, each of which becomes a launch.

    The ops `between` the steps read the device's data, so are repeated in each launch that needs them. All other ops
    stay on the host.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.ops = list(function.body.block.ops)[:-1]
        self.on_device: dict[SSAValue, Operation] = {}
        self.between: list[Operation] = []
        self.steps: list[list[Operation]] = []
        self.is_divisible = True
        for op in self.ops:
            self.classify(op)

    def classify(self, op: Operation) -> None:
        if _contains(op, gpx.LaunchOp):
            return
        depends = not self.on_device.keys().isdisjoint(captured(op))
        if isinstance(op, loop.ParallelOp):
            self.is_divisible &= self.on_device.keys().isdisjoint(op.operands)
            self.steps.append([op])
        elif isinstance(op, loop.StoreOp):
            follows_store = bool(self.steps) and isinstance(self.steps[-1][-1], loop.StoreOp)
            self.steps.append([*self.steps.pop(), op] if follows_store else [op])
        elif _contains(op, Write) or (depends and isinstance(op, loop.ScratchOp)):
            self.is_divisible = False
        elif depends or _contains(op, _Load | loop.ReduceOp):
            self.between.append(op)
            self.on_device.update(dict.fromkeys(op.results, op))

    def prelude(self, step: Sequence[Operation]) -> list[Operation]:
        """What a step needs of the ops before it, with their checks."""
        earlier = set(self.ops[: self.ops.index(step[-1])])
        pending = [*step, *(op for op in self.between if op in earlier and not op.results)]
        needed = set(pending)
        while pending:
            sources = {self.on_device[value] for value in captured(pending.pop()) if value in self.on_device}
            pending += sources - needed
            needed |= sources
        return [op for op in self.between if op in needed]


def _convert_kernel(function: func.FuncOp) -> None:
    block = function.body.block
    for op in [op for op in block.ops if isinstance(op, loop.ReduceOp)]:
        share_among_blocks(op)
    kernel = _KernelSteps(function)
    if kernel.is_divisible:
        for step in kernel.steps:
            grid = Grid(step[-1], kernel.prelude(step))
            if isinstance(step[0], loop.ParallelOp):
                grid.run_parallel(step[0])
            else:
                grid.run_once(step)
        moved = [*kernel.between, *(op for step in kernel.steps for op in step)]
    else:  # a sequential algorithm, of which one block can at least share the loops
        Grid(ctl.terminator(block), []).run_once(moved := kernel.ops)
    for op in moved:
        erase(op)


def _refuse_cpu_code(module: ModuleOp) -> None:
    for op in walk(module):
        is_private_slot = isinstance(op, loop.SlotOp) and not isinstance(op.parent_op(), func.FuncOp)
        is_for_cpu = loop.PLAIN in op.attributes or isinstance(op, llvm.FuncOp | loop.LaunchOp | loop.AtomicOp)
        if is_private_slot or is_for_cpu:
            hint = "Lower the program for a GPU from its tensors."
            raise IRError(f"{op.name} cannot run on a GPU: this program has been lowered for a CPU", place_of(op), hint)


@dataclass(frozen=True)
class ConvertLoopsToGPU(ModulePass):
    """Turn loops over buffers into launches, and the program's loads into read-backs."""

    name = "convert-loops-to-gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if gpx.device_module(op) is not None:
            return
        _refuse_cpu_code(op)
        for function in functions(op):
            if signature.is_public(function):
                on_host = _scalar_inputs(function)
                _launch_writes(function.body.block)
                rewrite(function, ReadBack(on_host))
            else:
                _convert_kernel(function)
            remove_dead_code(function)
