"""What the conversion needs to know of a module before it starts on any one function."""

import math
from enum import Enum, auto
from typing import cast

from xdsl.dialects import func, gpu, llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from mlc.base import abi
from mlc.base.constants import Constant
from mlc.base.dtypes import I32, I64
from mlc.dialects import control as ctl
from mlc.dialects import gpx, llx, loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import trip_count, work
from mlc.lowering.llvm.polls import Polls

TAPE_REMEDY = ". A gradient records values in every iteration: mlc.checkpoint(f) recomputes those of f instead"
MAX_STACK_BYTES = 16 * 1024  # for one scratch buffer

i32 = types.scalar_type(I32)
i64 = types.scalar_type(I64)
_Failing = ctl.CheckOp | ctl.SwitchOp | ctl.SendOp | loop.ReserveOp | loop.LaunchOp

RUNTIME_FUNCTIONS: dict[str, tuple[list[Attribute], Attribute]] = {
    "mlc_reserve": ([llx.pointer, i64], llx.pointer),  # (slot, bytes) -> data, or null
    "mlc_launch": ([llx.pointer, llx.pointer, i64, i64], i32),  # (task, arguments, items, work)
    "mlc_poll": ([llx.pointer], i64),  # (frame) -> whether the call must stop
    "mlc_send": ([llx.pointer, i64], i64),  # (frame, word) -> whether Python has raised
    # On a GPU. Each takes the frame first, and gives 0, or else has recorded an error there or is out of memory.
    "mlc_gpu_reserve": ([llx.pointer, llx.pointer, i64], i64),  # (slot, bytes)
    "mlc_gpu_copy": ([llx.pointer, llx.pointer, llx.pointer, i64], i64),  # (target, source, bytes)
    "mlc_gpu_read": ([llx.pointer, llx.pointer, llx.pointer, i64], i64),  # (host's target, source, bytes)
    "mlc_gpu_launch": ([llx.pointer, i64, i64, i64, llx.pointer, i64], i64),  # (kernel, blocks, threads, words, count)
}


class Role(Enum):
    """What a function is for, which decides its native signature."""

    ENTRY = auto()  # (frame) -> status
    KERNEL = auto()  # (frame, arguments...) -> status
    TASK = auto()  # (block of arguments, begin, end, worker) -> status
    DEVICE = auto()  # (a frame's header, arguments...), in each thread of a GPU
    PLAIN = auto()  # as written


def native_type(value_type: Attribute) -> Attribute:
    if isinstance(value_type, loop.BufferType | loop.SlotType):
        return llx.pointer
    return i64 if value_type == types.index else value_type


def stack_bytes(op: loop.ScratchOp) -> int | None:
    """The size of a scratch buffer that is static and small enough for the stack."""
    count = op.exprs.data[0][0].value
    size = None if count is None else max(count, 1) * loop.stored_dtype(op.result).itemsize
    return size if size is not None and size <= MAX_STACK_BYTES else None


def _repetitions(op: Operation, symbols: Symbols) -> int:
    """At most how often an op runs in one call of its function."""
    parent = op.parent_op()
    own = max(trip_count(parent, symbols).bounds[1], 1) if isinstance(parent, ctl.CountedOp) else 1
    return 1 if parent is None else own * _repetitions(parent, symbols)


class Linkage:
    """The functions of a module with their roles, and the slots and constants that its frame must hold."""

    def __init__(self, module: ModuleOp | gpu.ModuleOp) -> None:
        self.module = module
        self.functions = {signature.symbol_name(op): op for op in module.body.ops if isinstance(op, func.FuncOp)}
        self.device = gpx.device_module(module) if isinstance(module, ModuleOp) else None
        kernels = [op for op in self.device.body.ops if isinstance(op, gpu.FuncOp)] if self.device else []
        self.kernel_numbers = {signature.symbol_name(kernel): number for number, kernel in enumerate(kernels)}
        self.bodies = {name: list(walk(function)) for name, function in self.functions.items()}
        everything = [op for ops in self.bodies.values() for op in ops]
        self.has_checks = any(isinstance(op, ctl.CheckOp | ctl.SwitchOp) for op in everything)
        self.tasks = {op.callee.data for op in everything if isinstance(op, loop.LaunchOp)}
        shared = [op for op in everything if isinstance(op, loop.SlotOp) and not self._needs_worker_slot(op)]
        self.slots: dict[Operation, int] = {op: number for number, op in enumerate(shared)}
        self.constants: dict[Constant, int] = {}
        self.timed: list[Attribute] = []  # the descriptions of the calls that have been given a number
        # A kernel's scratch buffers stay in use while its tasks run, so the two take alternate slots.
        self.worker_slots: dict[Operation, int] = {}
        for name, ops in self.bodies.items():
            large = filter(self._needs_worker_slot, ops)
            parity = 1 if name in self.tasks else 0
            self.worker_slots.update((op, 2 * number + parity) for number, op in enumerate(large))
        self.slots_per_worker = max(self.worker_slots.values(), default=-1) + 1
        is_program = isinstance(module, ModuleOp) and any(map(signature.is_public, module.ops))
        self.entry = signature.entry_function(cast(ModuleOp, module)) if is_program else None
        ports = (signature.inputs(self.entry), signature.outputs(self.entry)) if self.entry else ((), ())
        has_tape = self.entry is not None and ten.TAPE in self.entry.attributes
        self.remedy_for_memory = TAPE_REMEDY if has_tape else ""
        self.layout = abi.FrameLayout.of(*ports)
        self.polls = Polls(self.functions).intervals if is_program else {}
        self._declared: set[str] = set()
        self._work: dict[str, float] = {}
        self._can_fail: dict[str, bool] = {}

    def _needs_worker_slot(self, op: Operation) -> bool:
        """Whether it is memory for one iteration that does not go on the stack."""
        if isinstance(op, loop.SlotOp):
            return not isinstance(op.parent_op(), func.FuncOp)
        return isinstance(op, loop.ScratchOp) and (self.device is not None or stack_bytes(op) is None)

    def role(self, function: func.FuncOp) -> Role:
        if function is self.entry:
            return Role.ENTRY
        if gpx.THREAD_LIMIT in function.attributes:
            return Role.DEVICE
        if loop.PLAIN in function.attributes or function.is_declaration:
            return Role.PLAIN
        return Role.TASK if function.sym_name.data in self.tasks else Role.KERNEL

    def can_fail(self, name: str) -> bool:
        if self.device is not None:  # any call of the driver can
            return True
        if name not in self._can_fail:
            self._can_fail[name] = True  # for as long as it takes to find out, in case it calls itself
            self._can_fail[name] = any(map(self._op_can_fail, self.bodies[name]))
        return self._can_fail[name]

    def _op_can_fail(self, op: Operation) -> bool:
        if isinstance(op, loop.CallOp):
            return self.can_fail(op.callee.data)
        return isinstance(op, _Failing) or op in self.worker_slots or op in self.polls

    def most_work(self, name: str) -> float:
        """A bound on the additions that a call takes."""
        if name not in self._work:
            self._work[name], symbols, total = math.inf, Symbols(), 0.0
            for op in self.bodies[name][1:]:
                if isinstance(op, ctl.WhileOp | ctl.SendOp | loop.LaunchOp):
                    return math.inf
                if isinstance(op, loop.CallOp):
                    total += self.most_work(op.callee.data) * _repetitions(op, symbols)
                elif isinstance(op, loop.CopyOp):
                    total += symbols.read(op)[0][0].bounds[1] * _repetitions(op, symbols)
                elif isinstance(op.parent_op(), func.FuncOp):
                    total += work(op, symbols).bounds[1]
            self._work[name] = total
        return self._work[name]

    def declare(self, name: str) -> Attribute:
        """Declare a function of the runtime, and give its result type."""
        arguments, result = RUNTIME_FUNCTIONS[name]
        if name not in self._declared:
            self._declared.add(name)
            declaration = llvm.FuncOp(name, llvm.LLVMFunctionType(arguments, result), llvm.LinkageAttr("external"))
            self.module.body.block.add_op(declaration)
        return result
