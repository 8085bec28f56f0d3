"""Print the kernels of a GPU program as LLVM IR for NVPTX."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import gpu, llvm
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from mlc.base.abi import MAX_CHECK_VALUES, Header, Site
from mlc.base.dtypes import is_float
from mlc.base.errors import IRError
from mlc.base.target import Target
from mlc.dialects import gpx, llx, types
from mlc.dialects.attributes import place_of
from mlc.lowering.dsl.threads import BLOCK
from mlc.lowering.llvm.text import Printed, Printer

_ALL_LANES = "i32 -1"
_REGISTERS = {"block": "ctaid", "thread": "tid"}


def thread_limit(function: Operation) -> int | None:
    """The largest block of a kernel. A function that kernels call has none."""
    if (limit := function.attributes.get(gpx.THREAD_LIMIT)) is None:
        return None
    if not isa(limit, IntegerAttr) or not 0 < limit.value.data <= gpx.MAX_THREADS:
        raise IRError(f"{gpx.THREAD_LIMIT} must be from 1 to {gpx.MAX_THREADS}", place_of(function))
    return limit.value.data


def to_nvvm_ir(module: ModuleOp, target: Target, sites: Sequence[Site] = ()) -> Printed:
    """The kernels of a program in the llvm dialect. Their sites are numbered after these, which are the host's."""
    return DevicePrinter(target, sites).print(device_functions(module))


def device_functions(module: ModuleOp) -> list[Operation]:
    if (device := gpx.device_module(module)) is None:
        raise IRError(
            "this program has been lowered for a CPU, so has no kernels", place_of(module.body.block.first_op)
        )
    return list(device.body.ops)


def kernels(module: ModuleOp) -> list[Operation]:
    """The kernels of a GPU program, in the order by which the host numbers them."""
    return [function for function in device_functions(module) if thread_limit(function) is not None]


class DevicePrinter(Printer):
    def header(self, function: llvm.FuncOp) -> str:
        if (limit := thread_limit(function)) is None:
            return super().header(function)
        # A small block has registers to spare, and told its size ptxas would spill to fit more blocks on a processor.
        bound = f' "nvvm.maxntid"="{limit}"' if limit > BLOCK else ""
        arguments = self.typed(*function.body.blocks[0].args)
        return f"ptx_kernel void {self.symbols[function.sym_name.data]}({arguments}) convergent{bound}"

    def failure_function(self) -> str:
        """The first thread to fail records its site and values."""
        values = [f"i64 %value{number}" for number in range(1 + MAX_CHECK_VALUES)]
        lines = [f"define internal void @mlc_fail(ptr %frame, {', '.join(values)}) alwaysinline nounwind {{"]
        lines.append(f"  %failures = getelementptr i64, ptr %frame, i64 {Header.FAILURES:d}")
        lines.append("  %earlier = atomicrmw add ptr %failures, i64 1 monotonic")
        lines += ["  %is_first = icmp eq i64 %earlier, 0", "  br i1 %is_first, label %record, label %done", "record:"]
        for number, value in enumerate(values):
            lines.append(f"  %word{number} = getelementptr i64, ptr %frame, i64 {Header.ERROR + number}")
            lines.append(f"  store {value}, ptr %word{number}")
        return "\n".join([*lines, "  br label %done", "done:", "  ret void", "}"])

    def other(self, op: Operation) -> str:
        match op:
            case gpx.IdOp():
                limit = thread_limit(cast(Operation, op.parent_op())) if op.level.data == "thread" else None
                known = f"range(i32 0, {limit}) " if limit else ""
                number = self.step(f"call {known}i32 @llvm.nvvm.read.ptx.sreg.{_REGISTERS[op.level.data]}.x()")
                return f"zext i32 {number} to i64"
            case gpu.BarrierOp():
                return "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"
            case gpx.SharedOp():
                name = f"@mlc_shared{len(self.globals)}"
                self.globals.append(f"{name} = internal addrspace(3) global [{op.size.data} x i8] undef, align 16")
                return f"addrspacecast ptr addrspace(3) {name} to ptr"
            case gpx.ShuffleOp():
                return f"call i32 @llvm.nvvm.shfl.sync.idx.i32({_ALL_LANES}, {self.typed(op.value, op.lane)}, i32 31)"
            case gpx.BallotOp():
                return f"call i32 @llvm.nvvm.vote.ballot.sync({_ALL_LANES}, {self.typed(op.flag)})"
            case gpx.MmaOp():
                return self.mma(op)
            case gpx.AtomicOp():
                return self.atomic(op)
            case llx.CallOp() | llx.AtomicOp():
                raise IRError(f"{op.name} cannot run on a GPU", place_of(op))
            case _:
                return super().other(op)

    def atomic(self, op: gpx.AtomicOp) -> str:
        operands = self.typed(op.buffer, *op.values)
        kind = op.kind.data
        if kind == "cas":
            pair = self.step(f"cmpxchg {operands} monotonic monotonic")
            return f"extractvalue {{ {self.type_of(op.result)}, i1 }} {pair}, 0"
        return f"atomicrmw {'fadd' if is_float(types.dtype_of(op.result)) else kind} {operands} monotonic"

    def mma(self, op: gpx.MmaOp) -> str:
        """The intrinsic takes its halves in pairs, and its floats one by one."""
        arguments: list[str] = []
        for vector in (op.a, op.b):
            for lane in range(0, types.lanes_of(vector), 2):
                pair = self.step(f"shufflevector {self.typed(vector, vector)}, <2 x i32> <i32 {lane}, i32 {lane + 1}>")
                arguments.append(f"<2 x half> {pair}")
        arguments += [f"float {self.step(f'extractelement {self.typed(op.c)}, i32 {lane}')}" for lane in range(4)]
        floats = "{ float, float, float, float }"
        sums = self.step(f"call {floats} @llvm.nvvm.mma.m16n8k16.row.col.f32.f32({', '.join(arguments)})")
        vector = "poison"
        for lane in range(4):
            element = self.step(f"extractvalue {floats} {sums}, {lane}")
            vector = self.step(f"insertelement <4 x float> {vector}, float {element}, i32 {lane}")
        return f"bitcast <4 x float> {vector} to <4 x float>"
