"""Print a program's kernels as LLVM IR for the host, each as a function that runs one thread.

An access asks `accesses` for the host's address, and so is checked. A kernel that waits, at a barrier or for its warp,
is a coroutine: it leaves its operands in its thread's record, and `scheduler` resumes it once there is a reply.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, gpu, llvm
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from mlc.base import target
from mlc.base.abi import MAX_CHECK_VALUES, WORD, Header, Site
from mlc.base.errors import IRError, Place
from mlc.dialects import gpx, llx, types
from mlc.dialects.attributes import place_of
from mlc.lowering.llvm.nvvm import DevicePrinter, device_functions, thread_limit
from mlc.lowering.llvm.text import Printer
from mlc.runtime.simulator import layout
from mlc.runtime.simulator.layout import State, Thread, Touch, Wait

MAGIC = b"mlc-sim\n"
RESUME = "mlc_sim_resume"

_WAITS: dict[type[Operation], Wait] = {
    gpu.BarrierOp: Wait.BARRIER,
    gpx.ShuffleOp: Wait.SHUFFLE,
    gpx.BallotOp: Wait.BALLOT,
    gpx.MmaOp: Wait.MMA,
}
_SUPPORT = f"""
@{layout.STATE_SYMBOL} = external global [{State.SIZE:d} x i64], align 8
declare ptr @mlc_sim_locate(ptr, i64, i64, i64)
declare ptr @mlc_sim_read(ptr, i64, i64, i64)
declare ptr @mlc_sim_update(ptr, i64, i64, i64)
declare void @mlc_sim_write(ptr, i64, i64, i64, ptr)
declare void @mlc_sim_gather(i64, i64, i64)
declare void @mlc_sim_scatter(i64, i64, i64)
declare ptr @mlc_sim_frame(i64, i64)

define void @{RESUME}(ptr %frame) nounwind {{
  call void @llvm.coro.resume(ptr %frame)
  ret void
}}"""


class Point(NamedTuple):
    """An op that touches memory or waits."""

    action: str
    width: int  # in bytes; 0 if it waits, or if that is known only when it runs
    alignment: int
    place: Place | None


class Region(NamedTuple):
    """A kernel's own memory. Its window is its position among the kernel's regions."""

    space: str
    size: int
    place: Place | None


class Description(NamedTuple):
    """What a launch needs to know of a kernel."""

    name: str
    max_threads: int
    has_header: bool
    grain: int  # the smallest piece of shared memory that it touches, in bytes
    regions: Sequence[Region]
    points: Sequence[Point]
    place: Place | None


def image(module: ModuleOp, host_sites: Sequence[Site] = ()) -> bytes:
    """What `cuModuleLoadDataEx` takes in place of PTX, for a program in the llvm dialect. It holds no zero byte."""
    printer = SimulatorPrinter(device_functions(module), host_sites)
    return MAGIC + json.dumps([printer.print(printer.functions).text + _SUPPORT, printer.descriptions]).encode()


def read_image(data: bytes) -> tuple[str, list[Description]]:
    def place(fields: tuple[str, int, int] | None) -> Place | None:
        return fields and Place(*fields)

    text, kernels = json.loads(data.removeprefix(MAGIC))
    return text, [
        Description(
            name,
            max_threads,
            has_header,
            grain,
            [Region(space, size, place(at)) for space, size, at in regions],
            [Point(action, width, alignment, place(at)) for action, width, alignment, at in points],
            place(where),
        )
        for name, max_threads, has_header, grain, regions, points, where in kernels
    ]


def _word(word: State) -> str:
    return f"ptr getelementptr (i64, ptr @{layout.STATE_SYMBOL}, i64 {word:d})"


def _bytes(value: SSAValue) -> int:
    return WORD if value.type == llx.pointer else types.dtype_of(value).itemsize * types.lanes_of(value)


def _stated(alignment: IntegerAttr | None) -> int:
    return 1 if alignment is None else alignment.value.data


def _work(op: Operation) -> int:
    """The work that an op counts as: one for each of its lanes."""
    values = op.results or op.operands[:1]
    return 0 if isinstance(op, arith.ConstantOp) else types.lanes_of(values[0]) if values else 1


class SimulatorPrinter(DevicePrinter):
    """Prints kernels as the GPU's printer does, but for accesses, waits and divisions, and describes each kernel."""

    def __init__(self, functions: Sequence[Operation], sites: Sequence[Site]) -> None:
        super().__init__(target.host(), sites)
        self.functions = functions
        self.descriptions: list[Description] = []
        self.regions: list[Region] = []
        self.points: list[Point] = []
        self.grain = 16
        self.is_kernel = self.is_coroutine = False
        self.last_labels: dict[Block, str] = {}
        self.waits: dict[Operation, str] = {}  # the label at which each goes on

    def function(self, function: llvm.FuncOp) -> None:
        limit = thread_limit(function)
        self.regions = []
        self.points = []
        self.grain = 16
        waits = [op for block in function.body.blocks for op in block.ops if type(op) in _WAITS]
        self.waits = {op: f"%resumed{number}" for number, op in enumerate(waits)}
        self.last_labels = {op.parent: label for op, label in self.waits.items() if op.parent is not None}
        self.is_kernel = limit is not None
        self.is_coroutine = bool(waits)
        super().function(function)
        if limit is None:
            if self.points or self.regions:
                raise IRError("a function that kernels call can only compute, on the simulator", place_of(function))
            return
        if len(self.regions) > layout.KERNEL_WINDOWS or len(self.points) >> layout.POINT_BITS:
            raise IRError("the kernel is too large for the simulator", place_of(function))
        if self.is_coroutine:
            self.lines[-1:] = [
                "leave:",
                "  call void @llvm.coro.end(ptr %frame, i1 false, token none)",
                "  ret void\n}",
            ]
        has_header = function.function_type.inputs.data[:1] == (llx.pointer,)
        self.descriptions.append(
            Description(
                function.sym_name.data, limit, has_header, self.grain, self.regions, self.points, place_of(function)
            )
        )

    def header(self, function: llvm.FuncOp) -> str:
        if not self.is_kernel:
            return super().header(function).removesuffix(" alwaysinline")  # which only costs time
        attribute = " presplitcoroutine" if self.is_coroutine else ""
        return f"void {self.symbols[function.sym_name.data]}(ptr %parameters){attribute}"

    def failure_function(self) -> str:
        return Printer.failure_function(self)

    def last_label(self, block: Block) -> str:
        return self.last_labels.get(block) or self.name(block)

    def instruction(self, op: Operation) -> str | None:
        if op.prev_op is None and (block := op.parent) is not None:
            if self.is_kernel and block.prev_block is None:
                self.begin(block.args)
            before = self.step(f"load i64, {_word(State.WORK)}")
            self.store(f"i64 {self.step(f'add i64 {before}, {sum(map(_work, block.ops))}')}", _word(State.WORK))
        if isinstance(op, arith.DivSIOp | arith.DivUIOp):
            return self.divide(op)
        return super().instruction(op)

    def begin(self, arguments: Sequence[SSAValue]) -> None:
        """Start the coroutine, and fetch the arguments from where `cuLaunchKernel` is told that they are."""
        if self.is_coroutine:
            token = self.step("call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)")
            size, alignment = self.step("call i64 @llvm.coro.size.i64()"), self.step("call i64 @llvm.coro.align.i64()")
            memory = self.step(f"call ptr @mlc_sim_frame(i64 {size}, i64 {alignment})")
            self.lines.append(f"  %frame = call ptr @llvm.coro.begin(token {token}, ptr {memory})")
        for number, argument in enumerate(arguments):
            address = self.step(f"load ptr, ptr {self.step(f'getelementptr ptr, ptr %parameters, i64 {number}')}")
            self.lines.append(f"  {self.name(argument)} = load {self.type_of(argument)}, ptr {address}, align 1")

    def store(self, value: str, pointer: str) -> None:
        self.lines.append(f"  store {value}, {pointer}, align {WORD}")

    def divide(self, op: arith.DivSIOp | arith.DivUIOp) -> str | None:
        """Print a division that cannot trap. A GPU gives garbage where the host would end the process."""
        if isinstance(known := op.rhs.owner, arith.ConstantOp) and self.name(known.result) not in ("0", "-1"):
            return super().instruction(op)
        kind = self.type_of(op.rhs)
        lanes = types.lanes_of(op.rhs)
        is_signed = isinstance(op, arith.DivSIOp)
        flags = "i1" if lanes == 1 else f"<{lanes} x i1>"
        one = "1" if lanes == 1 else f"splat ({self.type(types.scalar_type(types.dtype_of(op.rhs)))} 1)"
        dividend, divisor = (self.step(f"freeze {self.typed(operand)}") for operand in op.operands)
        moved = self.step(f"add {kind} {divisor}, {one if is_signed else 'zeroinitializer'}")
        traps = self.step(f"icmp {'ule' if is_signed else 'ult'} {kind} {moved}, {one}")  # 0, and if signed -1
        product = self.step(f"mul {kind} {dividend}, {divisor}")
        safe = self.step(f"select {flags} {traps}, {kind} {one}, {kind} {divisor}")
        quotient = self.step(f"{'sdiv' if is_signed else 'udiv'} {kind} {dividend}, {safe}")
        return f"select {flags} {traps}, {kind} {product}, {kind} {quotient}"

    def other(self, op: Operation) -> str:
        match op:
            case gpx.IdOp():
                return f"load i64, {_word(State.BLOCK if op.level.data == 'block' else State.THREAD)}"
            case gpx.SharedOp():
                return self.region(op, "shared", op.size.data)
            case llvm.AllocaOp():
                if not (count := self.name(op.size)).isdigit():
                    raise IRError("a kernel's local memory must have a constant size", place_of(op))
                return self.region(op, "local", int(count) * types.dtype_of(op.elem_type).itemsize)
            case llvm.LoadOp():
                callee = "read" if self.may_be_shared(op.ptr) else "locate"
                point = self.access(op, "load", op.ptr, _bytes(op.results[0]), _stated(op.alignment))
                return self.redirected(op, op.ptr, self.step(f"call ptr @mlc_sim_{callee}({point})"))
            case llvm.StoreOp():
                point = self.access(op, "store", op.ptr, _bytes(op.value), _stated(op.alignment))
                if not self.may_be_shared(op.ptr):
                    return self.redirected(op, op.ptr, self.step(f"call ptr @mlc_sim_locate({point})"))
                self.stage(op, op.value)
                return f"call void @mlc_sim_write({point}, {_word(State.DATA)})"
            case gpx.AtomicOp():
                point = self.access(op, "atomic", op.buffer, _bytes(op.result), _bytes(op.result))
                return self.redirected(op, op.buffer, self.step(f"call ptr @mlc_sim_update({point})"))
            case llx.FailOp():
                point = self.access(op, "check", op.frame, (Header.ERROR + 1 + MAX_CHECK_VALUES) * WORD, WORD)
                return self.redirected(op, op.frame, self.step(f"call ptr @mlc_sim_locate({point})"))
            case llx.IntrinsicOp() if op.intrinsic.data.startswith("masked."):
                return self.masked(op, Touch.READ if op.results else Touch.WRITE)
            case llx.IntrinsicOp() if op.intrinsic.data == "memcpy":
                return self.copy(op)
            case llvm.ReturnOp() if self.is_coroutine:
                return "br label %leave"
            case _:
                return self.wait(op) if op in self.waits else super().other(op)

    # Memory

    def region(self, op: Operation, space: str, size: int) -> str:
        self.regions.append(Region(space, size, place_of(op)))
        return f"inttoptr i64 {layout.window_start(len(self.regions) - 1)} to ptr"

    def may_be_shared(self, pointer: SSAValue) -> bool:
        while isinstance(owner := pointer.owner, llx.OffsetOp):
            pointer = owner.base
        return owner.prev_block is not None if isinstance(owner, Block) else not isinstance(owner, llvm.AllocaOp)

    def point(self, op: Operation, action: str, width: int = 0, alignment: int = 1) -> int:
        self.points.append(Point(action, width, alignment, place_of(op)))
        return len(self.points) - 1

    def touch(self, op: Operation, action: str, pointer: SSAValue, width: int, alignment: int) -> int:
        if self.may_be_shared(pointer):
            self.grain = min(self.grain, (both := width | alignment) & -both)
        return self.point(op, action, width, alignment)

    def access(self, op: Operation, action: str, pointer: SSAValue, width: int, alignment: int) -> str:
        """Note an access, and give the arguments of the function that checks it."""
        point = self.touch(op, action, pointer, width, alignment)
        return f"{self.typed(pointer)}, i64 {width}, i64 {alignment}, i64 {point}"

    def redirected(self, op: Operation, pointer: SSAValue, host: str) -> str:
        """The op as it is printed for a GPU, but at the host's address."""
        device = self.name(pointer)
        self.names[pointer] = host
        text = super().other(op)
        self.names[pointer] = device
        return text

    def stage(self, op: Operation, value: SSAValue) -> None:
        if types.lanes_of(value) > layout.MAX_LANES:
            raise IRError(f"the simulator takes vectors of at most {layout.MAX_LANES} lanes", place_of(op))
        self.store(self.typed(value), _word(State.DATA))

    def masked(self, op: llx.IntrinsicOp, touch: Touch) -> str:
        """Print a masked load or store, of which each active lane is an access of its own."""
        pointer, mask, data = op.arguments if touch == Touch.READ else (*op.arguments[1:], op.arguments[0])
        lanes = types.lanes_of(data)
        width = types.dtype_of(data).itemsize
        addresses = self.name(pointer)
        if pointer not in self.pointer_vectors:
            steps = ", ".join(f"i64 {lane * width}" for lane in range(lanes))
            addresses = self.step(f"getelementptr i8, {self.typed(pointer)}, <{lanes} x i64> <{steps}>")
        self.stage(op, data)
        self.store(f"<{lanes} x ptr> {addresses}", _word(State.ADDRESSES))
        self.store(f"<{lanes} x i8> {self.step(f'zext {self.typed(mask)} to <{lanes} x i8>')}", _word(State.MASK))
        point = self.touch(op, "load" if touch == Touch.READ else "store", pointer, width, width)
        arguments = f"i64 {lanes}, i64 {width}, i64 {point}"
        if touch == Touch.WRITE:
            return f"call void @mlc_sim_scatter({arguments})"
        self.lines.append(f"  call void @mlc_sim_gather({arguments})")
        return f"load {self.type_of(data)}, {_word(State.DATA)}, align {WORD}"

    def copy(self, op: llx.IntrinsicOp) -> str:
        destination, source, size = op.arguments[:3]
        read, written = self.touch(op, "load", source, 0, 1), self.touch(op, "store", destination, 0, 1)
        data = self.step(f"call ptr @mlc_sim_read({self.typed(source, size)}, i64 1, i64 {read})")
        return f"call void @mlc_sim_write({self.typed(destination, size)}, i64 1, i64 {written}, ptr {data})"

    # Waiting

    def field(self, record: str, word: int) -> str:
        return f"ptr {self.step(f'getelementptr i64, ptr {record}, i64 {word:d}')}"

    def wait(self, op: Operation) -> str:
        """Print a barrier or a warp op: leave the operands in the thread's record, suspend, and read the reply."""
        kind = _WAITS[type(op)]
        record = self.step(f"load ptr, {_word(State.RECORD)}")
        word = int(Thread.OFFER)
        for operand in op.operands:
            lanes = types.lanes_of(operand)
            if types.dtype_of(operand).itemsize == 4:
                offer = self.typed(operand)
            else:
                cast, wide = ("zext", "i32") if lanes == 1 else ("fpext", f"<{lanes} x float>")
                offer = f"{wide} {self.step(f'{cast} {self.typed(operand)} to {wide}')}"
            self.store(offer, self.field(record, word))
            word += -(-lanes // 2)
        code = self.point(op, kind.name.lower()) << layout.WAIT_BITS | kind
        self.store(f"i64 {code}", self.field(record, Thread.WAIT))
        outcome = self.step("call i8 @llvm.coro.suspend(token none, i1 false)")
        self.lines.append(f"  switch i8 {outcome}, label %leave [i8 0, label {self.waits[op]}]")
        self.lines.append(f"{self.waits[op][1:]}:")
        if not op.results:
            return "call void @llvm.donothing()"
        reply = self.field(self.step(f"load ptr, {_word(State.RECORD)}"), Thread.REPLY)
        return f"load {self.type_of(op.results[0])}, {reply}, align {WORD}"
