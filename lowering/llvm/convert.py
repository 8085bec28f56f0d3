"""Convert each function of a module to the llvm dialect, and tell the runtime what the program needs.

    func.func @f(%x: !loop.buffer<f32>, %n: index)  =>  llvm.func @f(%frame: !llvm.ptr, %x: !llvm.ptr, %n: i64)

`from_loops.py` converts the bodies. The entry function gets attributes that say what its frame must hold.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, gpu, llvm
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter

from mlc.base import abi
from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import gpx, loop, signature
from mlc.dialects.attributes import place_of
from mlc.dialects.constants import ConstantAttr
from mlc.dialects.walking import walk
from mlc.lowering.llvm.from_loops import Converter
from mlc.lowering.llvm.gpu import DeviceConverter, HostConverter
from mlc.lowering.llvm.linkage import Linkage, Role, i32, native_type

KEEPS_GIL_BELOW = 20_000  # additions. A shorter call gains less from releasing the GIL than that costs
GLUE_CALLS = 150  # with this many calls, optimising the entry function would take longer than optimising its kernels


@dataclass
class ConvertFunction(RewritePattern):
    linkage: Linkage
    converter: type[Converter]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        role = self.linkage.role(op)
        results = [native_type(result) for result in op.function_type.outputs]
        arguments = [native_type(argument) for argument in op.function_type.inputs]
        region = None
        updates_memory = role != Role.PLAIN and _updates_memory(self.linkage.bodies[op.sym_name.data])
        is_glue = role == Role.ENTRY and _is_glue(self.linkage.bodies[op.sym_name.data])
        if not op.is_declaration:
            converter = self.converter(op, self.linkage)
            arguments = converter.argument_types
            region = converter.k.region
        result: Attribute | None = next(iter(results), None) if role in (Role.PLAIN, Role.DEVICE) else i32
        is_library = self.linkage.entry is None and self.converter is not DeviceConverter
        is_visible = role in (Role.ENTRY, Role.DEVICE) or op.is_declaration or is_library
        linkage = llvm.LinkageAttr("external" if is_visible else "internal")
        converted = llvm.FuncOp(op.sym_name, llvm.LLVMFunctionType(arguments, result), linkage, body=region)
        kept = (signature.INPUTS, signature.OUTPUTS, gpx.THREAD_LIMIT)
        converted.attributes.update((key, op.attributes[key]) for key in kept if key in op.attributes)
        has_loops = any(inner.regions for inner in self.linkage.bodies[op.sym_name.data][1:])
        if role in (Role.KERNEL, Role.TASK) and has_loops:
            converted.no_inline = UnitAttr()  # LLVM is slow on one huge function
        if updates_memory and has_loops:
            converted.attributes[abi.UPDATES_MEMORY] = UnitAttr()
        if abi.TIMED in op.attributes:
            converted.attributes[abi.TIMED] = ArrayAttr(self.linkage.timed)
        if is_glue:
            converted.attributes[abi.GLUE] = UnitAttr()
        converted.location = op.location
        rewriter.replace(op, converted)


def _updates_memory(ops: Sequence[Operation]) -> bool:
    """Whether the ops both read and write some buffer. Scratch memory does not count: kernels plan its use."""
    read = {op.buffer for op in ops if isinstance(op, loop.LoadOp)}
    written = {op.buffer for op in ops if isinstance(op, loop.StoreOp)}
    return any(not isinstance(buffer.owner, loop.ScratchOp) for buffer in read & written)


def _is_glue(ops: Sequence[Operation]) -> bool:
    """Whether the ops call many kernels, and have no loop that calls none."""

    def calls(ops: Iterable[Operation]) -> int:
        return sum(isinstance(op, loop.CallOp) for op in ops)

    loops = (op for op in ops if isinstance(op, ctl.CountedOp | ctl.WhileOp))
    return calls(ops) >= GLUE_CALLS and all(calls(walk(op)) for op in loops)


def _convert_functions(linkage: Linkage, converter: type[Converter]) -> None:
    pattern = ConvertFunction(linkage, converter)
    for function in linkage.functions.values():
        if function is linkage.entry or not signature.is_public(function):
            pattern.match_and_rewrite(function, PatternRewriter(function))
        else:
            Rewriter.erase_op(function)


def _as_plain_function(kernel: gpu.FuncOp) -> func.FuncOp:
    function = func.FuncOp(signature.symbol_name(kernel), kernel.function_type, kernel.detach_region(0), "private")
    function.attributes[gpx.THREAD_LIMIT] = kernel.attributes.get(gpx.THREAD_LIMIT, IntegerAttr(gpx.MAX_THREADS, 64))
    if "arg_attrs" in kernel.attributes:
        function.properties["arg_attrs"] = kernel.attributes["arg_attrs"]
    function.location = kernel.location
    return function


@dataclass(frozen=True)
class ConvertLoopsToLLVM(ModulePass):
    """Turn structured loops into branches, and buffers into pointers, in the llvm dialect."""

    name = "convert-loops-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(function, func.FuncOp) for function in op.ops):
            return
        linkage = Linkage(op)
        device = gpx.device_module(op)
        if linkage.entry is not None and not signature.is_bufferized(linkage.entry):
            raise IRError("the program must be lowered to loops before it can become LLVM", place_of(linkage.entry))
        is_bounded = linkage.entry is not None and device is None and not linkage.polls
        work = linkage.most_work(signature.symbol_name(signature.entry_function(op))) if is_bounded else math.inf
        _convert_functions(linkage, Converter if device is None else HostConverter)
        if device is not None:
            for kernel in [kernel for kernel in device.body.ops if isinstance(kernel, gpu.FuncOp)]:
                Rewriter.replace_op(kernel, _as_plain_function(kernel))
            _convert_functions(Linkage(device), DeviceConverter)
        if linkage.entry is not None:
            signature.entry_function(op).attributes.update(
                {
                    abi.CONSTANTS: ArrayAttr(map(ConstantAttr, linkage.constants)),
                    abi.SLOTS: IntegerAttr(len(linkage.slots), 64),
                    abi.WORKER_SLOTS: IntegerAttr(linkage.slots_per_worker, 64),
                    abi.KEEPS_GIL: IntegerAttr(work < KEEPS_GIL_BELOW, 1),
                }
            )
