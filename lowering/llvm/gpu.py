"""The two sides of a GPU program in the llvm dialect: host code that calls the runtime, and the kernels."""

from collections.abc import Sequence

from xdsl.dialects import func, gpu
from xdsl.ir import Operation, SSAValue

from mlc.base import abi
from mlc.base.abi import Header
from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import BOOL, I64
from mlc.base.errors import IRError
from mlc.dialects import gpx, llx, loop, types
from mlc.dialects.attributes import place_of
from mlc.lowering.llvm.from_loops import Converter
from mlc.lowering.llvm.linkage import Role, i64

NO_MEMORY = "cannot allocate {0} bytes on the GPU"


class HostConverter(Converter):
    def convert(self, op: Operation) -> None:
        k = self.k
        match op:
            case gpu.LaunchFuncOp():
                self.launch_kernel(op)
            case gpx.ReadOp():
                source, dtype = self.address(op)
                landing = k.stack(abi.WORD)
                self.call_runtime("mlc_gpu_read", landing, source, dtype.itemsize)
                value = k.load(landing, types.scalar_type(dtype))
                self.receive(op.results, [k.wrap(value).ne(0).ssa if types.dtype_of(op.result) == BOOL else value])
            case loop.CopyOp():
                self.call_runtime("mlc_gpu_copy", self.native[op.target], self.native[op.source], self.bytes_of(op))
            case loop.ReserveOp() | loop.ScratchOp():
                slot = self.native[op.slot] if isinstance(op, loop.ReserveOp) else self.slot_address(op)
                wanted = self.bytes_of(op)
                failure = llx.FailOp("memory", NO_MEMORY, self.word(0), [wanted])
                self.call_runtime("mlc_gpu_reserve", slot, wanted, failure=failure)
                self.native[op.result] = k.load(slot, llx.pointer)
            case _:
                super().convert(op)

    def launch_kernel(self, op: gpu.LaunchFuncOp) -> None:
        k = self.k
        arguments = self.operands(op.kernelOperands)
        if len(arguments) > abi.MAX_KERNEL_ARGUMENTS:
            raise IRError(f"a kernel takes at most {abi.MAX_KERNEL_ARGUMENTS} arguments", place_of(op))
        words = k.stack(max(len(arguments), 1) * abi.WORD)
        for number, argument in enumerate(arguments):
            k.store(k.offset(words, number), argument)
        number = self.linkage.kernel_numbers[op.kernel.nested_references.data[0].data]
        self.call_runtime(
            "mlc_gpu_launch", number, *self.operands([op.gridSizeX, op.blockSizeX]), words, len(arguments)
        )

    def call_runtime(self, name: str, *arguments: SSAValue | int, failure: llx.FailOp | None = None) -> None:
        """`failure` is the error if the runtime gives up without recording one of its own."""
        k = self.k
        operands = [k.constant(argument, I64) if isinstance(argument, int) else argument for argument in arguments]
        status = k.call(name, [self.word(0), *operands], self.linkage.declare(name)).results[0]
        with k.failing_if(k.wrap(status).ne(0)):
            if failure is not None:
                k.insert(failure)


class DeviceConverter(Converter):
    """A kernel's frame is a header alone, in device memory, where a thread records its error before it exits."""

    def convert(self, op: Operation) -> None:
        k = self.k
        match op:
            case gpu.ThreadIdOp() | gpu.BlockIdOp():
                name = "thread" if isinstance(op, gpu.ThreadIdOp) else "block"
                self.native[op.results[0]] = k.insert(gpx.IdOp(name)).result
            case gpx.SharedOp():
                self.native[op.result] = k.insert(gpx.SharedOp(op.size.data, llx.pointer), depth=0).result
            case gpx.AtomicOp():
                atomic = gpx.AtomicOp(op.kind.data, self.address(op)[0], ZERO, op.values)
                self.receive(op.results, k.insert(atomic).results)
            case gpx.DeviceOp() | gpu.BarrierOp():
                op.detach()
                k.insert(op)
            case gpu.ReturnOp():
                self.return_(func.ReturnOp())
            case _:
                super().convert(op)

    def start(self) -> None:
        """Return at once if an earlier kernel has failed. Its data is garbage, on which a loop might never end."""
        if self.role == Role.DEVICE and self.linkage.has_checks:
            with self.k.failing_if(self.k.wrap(self.k.load(self.word(Header.FAILURES), i64)).ne(0)):
                pass

    def gathers_by_lane(self, op: loop.GatherOp) -> bool:
        return False

    def alignment(self, op: loop.AccessOp, lanes: int, itemsize: int) -> int:
        """Every buffer starts on a multiple of 16 bytes."""
        offset: Expr = self.symbols.read(op)[0][0]
        widths: Sequence[int] = [width for width in (16, 8, 4, 2) if width * itemsize <= gpx.ACCESS_BYTES]
        return itemsize * next((width for width in widths if width <= lanes and offset % width == 0), 1)
