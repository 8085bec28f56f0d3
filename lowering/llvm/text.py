"""Print a module of the llvm dialect as LLVM IR: one line for each op, from tables.

xDSL's own back end drops atomic orderings and linkage, and knows neither vectors of pointers nor our extension.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.dialects import arith, gpu, llvm, math
from xdsl.dialects.builtin import BFloat16Type, Float16Type, FloatAttr, IntegerAttr, IntegerType, ModuleOp, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from mlc.base import abi, dtypes
from mlc.base.abi import MAX_CHECK_VALUES, Site
from mlc.base.dtypes import is_float
from mlc.base.errors import IRError
from mlc.base.target import Target
from mlc.dialects import llx, signature, types
from mlc.dialects.attributes import place_of
from mlc.dialects.control import RARE, ROLLED
from mlc.lowering.dsl.emitter import CASTS, PREDICATES
from mlc.lowering.llvm import halves
from mlc.lowering.llvm.dots import DotProduct

_INSTRUCTIONS: dict[type[Operation], str] = {
    **{arith.AddiOp: "add", arith.SubiOp: "sub", arith.MuliOp: "mul", arith.DivSIOp: "sdiv", arith.DivUIOp: "udiv"},
    **{arith.AndIOp: "and", arith.OrIOp: "or", arith.XOrIOp: "xor"},
    **{arith.ShLIOp: "shl", arith.ShRSIOp: "ashr", arith.ShRUIOp: "lshr"},
    **{arith.AddfOp: "fadd", arith.SubfOp: "fsub", arith.MulfOp: "fmul", arith.DivfOp: "fdiv", arith.NegfOp: "fneg"},
}
_INTRINSICS: dict[type[Operation], str] = {
    **{arith.MinSIOp: "smin", arith.MaxSIOp: "smax", arith.MinUIOp: "umin", arith.MaxUIOp: "umax"},
    **{math.AbsFOp: "fabs", math.SqrtOp: "sqrt", math.FmaOp: "fma", math.CopySignOp: "copysign"},
    **{math.FloorOp: "floor", math.CeilOp: "ceil", math.TruncOp: "trunc", math.RoundEvenOp: "roundeven"},
}
_CALL_ATTRIBUTES = {"mlc_poll": " cold memory(inaccessiblemem: readwrite)"}  # so that loads still leave the loop
_FLOATS = {2: "half", 4: "float", 8: "double"}


class _Hint(NamedTuple):
    """The metadata that stands for a mark on a branch."""

    reference: str
    definition: str


_HINTS = {
    ROLLED: _Hint("!llvm.loop !100", '!100 = distinct !{!100, !{!"llvm.loop.unroll.disable"}}'),
    RARE: _Hint("!prof !101", '!101 = !{!"branch_weights", i32 1, i32 2000}'),
}


@dataclass(frozen=True)
class Printed:
    text: str
    sites: tuple[Site, ...]


def to_llvm_ir(module: ModuleOp, target: Target) -> Printed:
    """The LLVM IR of all functions that run on the CPU."""
    return Printer(target).print([op for op in module.ops if not isinstance(op, gpu.ModuleOp)])


class Printer:
    def __init__(self, target: Target, sites: Sequence[Site] = ()) -> None:
        """A site is a place that can fail, which a failure names by its number. New ones are numbered after `sites`."""
        self.target = target
        self.globals: list[str] = []
        self.lines = [f'target triple = "{target.triple}"']
        self.sites = list(sites)
        self.names: dict[SSAValue | Block, str] = {}
        self.type_texts: dict[int, str] = {}  # by identity, because hashing a type is slow
        self.pointer_vectors: set[SSAValue] = set()
        self.symbols: dict[str, str] = {}
        self.marks: set[str] = set()  # that have been printed as metadata

    def print(self, functions: Sequence[Operation]) -> Printed:
        for function in functions:
            self.symbols[signature.symbol_name(function)] = self.symbol(function)
        for function in functions:
            if not isinstance(function, llvm.FuncOp):
                raise IRError("only the llvm dialect can be printed as LLVM IR: run lower-to-llvm", place_of(function))
            self.function(function)
        return Printed("\n".join([*self.lines, *self.closing_lines()]) + "\n", tuple(self.sites))

    def closing_lines(self) -> list[str]:
        """What the functions that have been printed rely on."""
        lines = [f"\n{self.failure_function()}"] if self.sites else []
        lines += self.globals
        lines += [_HINTS[mark].definition for mark in sorted(self.marks)]
        if any("half" in text for text in self.type_texts.values()):
            lines.append(halves.conversions(self.target))
        return lines

    def symbol(self, function: Operation) -> str:
        if signature.is_bufferized(function):
            return f"@{abi.ENTRY}"
        name = signature.symbol_name(function)
        if name.isascii() and name.isidentifier():
            return f"@{name}"
        return '@"mlc.' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'

    def failure_function(self) -> str:
        return f"declare void @mlc_fail(ptr{', i64' * (1 + MAX_CHECK_VALUES)}) cold nounwind"

    def step(self, instruction: str) -> str:
        """Print an instruction on the way to an op's own, and give the name of its result."""
        self.lines.append(f"  {(name := f'%t{len(self.lines)}')} = {instruction}")
        return name

    def type(self, value_type: Attribute) -> str:
        if (text := self.type_texts.get(id(value_type))) is None:
            if isinstance(value_type, VectorType):
                element = cast(VectorType[Attribute], value_type).element_type
                text = f"<{types.lanes_of(cast(Attribute, value_type))} x {self.type(element)}>"
            elif isinstance(value_type, llvm.LLVMPointerType | llvm.LLVMVoidType):
                text = value_type.name.removeprefix("llvm.")
            elif isinstance(value_type, IntegerType):
                text = f"i{value_type.bitwidth}"
            elif isinstance(value_type, BFloat16Type):
                text = "i16"  # which is only moved. LLVM would call a C compiler's library to convert its own type
            else:
                text = _FLOATS[types.dtype_of(value_type).itemsize]
            self.type_texts[id(cast(Attribute, value_type))] = text
        return text

    def name(self, item: SSAValue | Block) -> str:
        if (name := self.names.get(item)) is None:
            op = item.owner if isinstance(item, SSAValue) else None
            if isinstance(op, arith.ConstantOp):
                name = _literal(op)
            elif isinstance(op, llvm.AddressOfOp):
                name = self.symbols[op.global_name.string_value()]
            elif isinstance(op, llx.StepOp):
                element = self.type(op.result.type.element_type)
                name = f"<{', '.join(f'{element} {lane}' for lane in range(types.lanes_of(op.result)))}>"
            elif isinstance(op, llx.SplatOp) and isinstance(op.input.owner, arith.ConstantOp):
                name = f"splat ({self.typed(op.input)})"
            else:
                name = f"%{'b' if op is None and isinstance(item, Block) else 'v'}{len(self.names)}"
            self.names[item] = name
        return name

    def typed(self, *values: SSAValue) -> str:
        return ", ".join([f"{self.type_of(value)} {self.name(value)}" for value in values])

    def type_of(self, value: SSAValue) -> str:
        return f"<{types.lanes_of(value)} x ptr>" if value in self.pointer_vectors else self.type(value.type)

    def function(self, function: llvm.FuncOp) -> None:
        blocks = list(function.body.blocks)
        if not blocks:
            self.lines.append(self.declaration(function))
            return
        self.names.clear()
        self.lines.append(f"\ndefine {self.header(function)} nounwind{self.metadata(function)} {{")
        for block in blocks:
            self.lines.append(f"{self.name(block)[1:]}:")
            if block is not blocks[0]:
                self.phis(block)
            for op in block.ops:
                try:
                    text = self.instruction(op)
                except (VerifyException, KeyError) as error:
                    raise IRError(f"{op.name} cannot be printed as LLVM IR: {error}", place_of(op)) from None
                if text is not None:
                    self.lines.append(f"  {self.name(op.results[0])} = {text}" if op.results else f"  {text}")
        self.lines.append("}")

    def metadata(self, function: llvm.FuncOp) -> str:
        """What follows a function's attributes. There is nothing, unless a subclass adds debug information."""
        return ""

    def declaration(self, function: llvm.FuncOp) -> str:
        result = self.type(function.function_type.output)
        arguments = ", ".join(map(self.type, function.function_type.inputs))
        return f"\ndeclare {result} {self.symbols[function.sym_name.data]}({arguments})"

    def header(self, function: llvm.FuncOp) -> str:
        is_internal = function.linkage.linkage.data == "internal"
        result = self.type(function.function_type.output)
        inlining = " noinline" if function.no_inline else " alwaysinline" if is_internal else ""
        if abi.GLUE in function.attributes:
            inlining = " noinline optnone"
        symbol = self.symbols[function.sym_name.data]
        arguments = self.typed(*function.body.blocks[0].args)
        return f"{'internal ' if is_internal else ''}{result} {symbol}({arguments}){inlining}"

    def phis(self, block: Block) -> None:
        jumps = [use.operation for use in block.uses]
        if block.args and not all(
            isinstance(jump, llvm.BrOp) and jump.operand_types == block.arg_types for jump in jumps
        ):
            raise IRError("only llvm.br can pass a block its arguments, and must pass them all", place_of(jumps[0]))
        for argument in block.args:
            sources = (
                f"[{self.name(jump.operands[argument.index])}, {self.last_label(cast(Block, jump.parent))}]"
                for jump in jumps
            )
            self.lines.append(f"  {self.name(argument)} = phi {self.type_of(argument)} {', '.join(sources)}")

    def last_label(self, block: Block) -> str:
        """Where a block's terminator is printed."""
        return self.name(block)

    def call(self, op: Operation, callee: str, arguments: str) -> str:
        return f"call {self.type_of(op.results[0]) if op.results else 'void'} {callee}({arguments})"

    def same_typed(self, op: Operation) -> str:
        return ", ".join([self.typed(op.operands[0]), *map(self.name, op.operands[1:])])

    def instruction(self, op: Operation) -> str | None:
        """The right-hand side, or None for an op that is a constant in LLVM."""
        kind = type(op)
        if op.results and self.name(op.results[0])[0] != "%":
            return None
        if kind in _INSTRUCTIONS:
            return f"{_INSTRUCTIONS[kind]} {self.same_typed(op)}"
        if kind in _INTRINSICS:
            return self.call(op, f"@llvm.{_INTRINSICS[kind]}", self.typed(*op.operands))
        if kind in CASTS or isinstance(op, llx.CastOp):
            cast_kind = op.kind.data if isinstance(op, llx.CastOp) else CASTS[kind]
            return f"{cast_kind} {self.typed(op.operands[0])} to {self.type_of(op.results[0])}"
        if kind in PREDICATES or isinstance(op, llx.CompareOp):
            predicate = op.properties["predicate"]
            word = (
                PREDICATES[kind][predicate.value.data]
                if isinstance(predicate, IntegerAttr)
                else cast(llx.CompareOp, op).predicate.data
            )
            return f"{'f' if is_float(types.dtype_of(op.operands[0])) else 'i'}cmp {word} {self.same_typed(op)}"
        return self.other(op)

    def other(self, op: Operation) -> str:
        match op:
            case arith.SelectOp() | llx.SelectOp():
                return f"select {self.typed(*op.operands)}"
            case llvm.LoadOp():
                return f"load {self.type_of(op.results[0])}, {self.typed(op.ptr)}{_alignment(op.alignment)}"
            case llvm.StoreOp():
                return f"store {self.typed(op.value, op.ptr)}{_alignment(op.alignment)}"
            case llvm.AllocaOp():
                return f"alloca {self.type(op.elem_type)}, {self.typed(op.size)}{_alignment(op.alignment)}"
            case llvm.BrOp():
                return f"br label {self.name(op.successor)}{self.hints(op)}"
            case llvm.CondBrOp():
                targets = f"label {self.name(op.then_block)}, label {self.name(op.else_block)}"
                return f"br {self.typed(op.cond)}, {targets}{self.hints(op)}"
            case llvm.ReturnOp():
                return f"ret {self.typed(*op.operands) or 'void'}"
            case llvm.CallOp() if op.callee is not None:
                callee = op.callee.string_value()
                return self.call(op, self.symbols[callee], self.typed(*op.operands)) + _CALL_ATTRIBUTES.get(callee, "")
            case llx.OffsetOp():
                if types.lanes_of(op.offset) > 1:
                    self.pointer_vectors.add(op.result)
                return f"getelementptr {self.type(op.element)}, {self.typed(op.base, op.offset)}"
            case llx.SplatOp():
                vector = self.type_of(op.result)
                first = self.step(f"insertelement {vector} poison, {self.typed(op.input)}, i32 0")
                zeros = f"<{types.lanes_of(op.result)} x i32> zeroinitializer"
                return f"shufflevector {vector} {first}, {vector} poison, {zeros}"
            case llx.ShuffleOp():
                lanes = ", ".join(f"i32 {lane}" for lane in op.lanes.data)
                return f"shufflevector {self.typed(op.first, op.second)}, <{len(op.lanes.data)} x i32> <{lanes}>"
            case llx.LaneOp():
                return f"extractelement {self.typed(op.input, op.lane)}"
            case llx.AtomicOp() if op.kind.data == "load":
                return f"load atomic i64, {self.typed(op.address)} seq_cst, align 8"
            case llx.AtomicOp():
                return f"atomicrmw {op.kind.data} {self.typed(op.address, op.value)} seq_cst"
            case llx.CallOp():
                return self.call(op, self.step(f"inttoptr {self.typed(op.address)} to ptr"), self.typed(*op.arguments))
            case llx.IntrinsicOp():
                return self.intrinsic(op)
            case llx.TickOp():
                return f"{abi.TICK_MARK}{op.number.data}"
            case llx.FailOp():
                self.sites.append(Site(op.error.data, op.message.data, place_of(op)))
                values = [*map(self.typed, op.values), *["i64 0"] * (MAX_CHECK_VALUES - len(op.values))]
                return self.call(op, "@mlc_fail", f"{self.typed(op.frame)}, i64 {len(self.sites)}, {', '.join(values)}")
            case _:
                remedy = ": run expand-math first" if op.name.startswith(("math.", "llvm.frem")) else ""
                raise IRError(f"{op.name} has no LLVM instruction{remedy}", place_of(op))

    def hints(self, branch: Operation) -> str:
        marks = [mark for mark in branch.attributes if mark in _HINTS]
        self.marks.update(marks)
        return "".join(f", {_HINTS[mark].reference}" for mark in marks)

    def gather_by_lane(self, op: llx.IntrinsicOp) -> str:
        """The offsets go through memory, and are volatile there, since a load is quicker than taking out a lane."""
        base, offsets, room = op.arguments
        vector = self.type_of(op.results[0])
        element, offset = (self.type(types.scalar_type(types.dtype_of(value))) for value in (op.results[0], offsets))
        is_paired = offset == "i32" and types.lanes_of(offsets) % 8 == 0
        result = "poison"
        for lane, at in enumerate(self.paired_lanes(offsets, room) if is_paired else self.single_lanes(offsets, room)):
            address = self.step(f"getelementptr {element}, {self.typed(base)}, {offset} {at}")
            found = self.step(f"load {element}, ptr {address}")
            result = self.step(f"insertelement {vector} {result}, {element} {found}, i32 {lane}")
        return f"bitcast {vector} {result} to {vector}"

    def single_lanes(self, vector: SSAValue, room: SSAValue) -> Iterator[str]:
        element = self.type(types.scalar_type(types.dtype_of(vector)))
        self.lines.append(f"  store volatile {self.typed(vector, room)}, align 16")
        for lane in range(types.lanes_of(vector)):
            place = self.step(f"getelementptr {element}, {self.typed(room)}, i64 {lane}")
            yield self.step(f"load volatile {element}, ptr {place}")

    def paired_lanes(self, vector: SSAValue, room: SSAValue) -> Iterator[str]:
        """Each lane of a vector of i32.

        They are stored eight and loaded two at a time, which is quicker than singly.
        """
        lanes, whole = types.lanes_of(vector), self.type_of(vector)
        for first in range(0, lanes, 8):
            picked = ", ".join(f"i32 {lane}" for lane in range(first, first + 8))
            part = self.step(f"shufflevector {self.typed(vector)}, {whole} poison, <8 x i32> <{picked}>")
            place = self.step(f"getelementptr i32, {self.typed(room)}, i64 {first}")
            self.lines.append(f"  store volatile <8 x i32> {part}, ptr {place}, align 16")
        for number in range(lanes // 2):
            place = self.step(f"getelementptr i64, {self.typed(room)}, i64 {number}")
            pair = self.step(f"load volatile i64, ptr {place}")
            yield self.step(f"trunc i64 {pair} to i32")
            yield self.step(f"trunc i64 {self.step(f'ashr i64 {pair}, 32')} to i32")

    def intrinsic(self, op: llx.IntrinsicOp) -> str:
        name = op.intrinsic.data
        arguments = [self.typed(argument) for argument in op.arguments]
        if name == "gather_by_lane":
            return self.gather_by_lane(op)
        if name in llx.DOT_PRODUCTS:
            product = DotProduct(name, types.lanes_of(op.results[0]), self.target, self.step)
            return product.instruction(*map(self.name, op.arguments))
        if name == "watch":
            is_set = self.step(f"icmp ne i64 {self.step(f'load volatile i64, {arguments[0]}, align 8')}, 0")
            return self.call(op, "@llvm.expect", f"i1 {is_set}, i1 false")
        if name == "spin":
            return self.call(op, *(("@llvm.x86.sse2.pause", "") if self.target.is_x86 else ("@llvm.donothing", "")))
        if name == "opaque":
            address = self.step(f"inttoptr {arguments[0]} to ptr")  # the call is dropped after strength reduction
            return f"ptrtoint ptr {self.step(f'call ptr @llvm.strip.invariant.group(ptr {address})')} to i64"
        if name == "prefetch":
            arguments += ["i32 0", "i32 2", "i32 1"]
        if name.startswith("masked.") and len(arguments) == 3:  # without an alignment, LLVM assumes the whole vector's
            pointer, data = (op.arguments[0], op.arguments[2]) if op.results else (op.arguments[1], op.arguments[0])
            aligned = f"{self.type_of(pointer)} align {types.dtype_of(data).itemsize} {self.name(pointer)}"
            arguments[not op.results] = aligned
        call = self.call(op, f"@llvm.{name}", ", ".join(arguments))
        return self.fenced(self.step(call), op.results[0]) if name == "masked.load" and self.target.has_avx512 else call

    def fenced(self, loaded: str, value: SSAValue) -> str:
        """Keeps a masked load an instruction of its own.

        LLVM 22 merges it into a user that has the same mask, and may part the two again with no mask on the load, which
        then reads past the end of a buffer. A fence stops the merge, but takes only floats.
        """
        vector = self.type_of(value)
        bits = types.lanes_of(value) * dtypes.bits(types.dtype_of(value))
        words = -(-bits // 32)
        exact = f"i{bits}"
        whole = f"i{32 * words}"
        floats = f"<{words} x float>"
        widen, narrow = ("bitcast", "bitcast") if exact == whole else ("zext", "trunc")
        name = self.step(f"{widen} {exact} {self.step(f'bitcast {vector} {loaded} to {exact}')} to {whole}")
        name = self.step(f"bitcast {whole} {name} to {floats}")
        name = self.step(f"call {floats} @llvm.arithmetic.fence({floats} {name})")
        name = self.step(f"{narrow} {whole} {self.step(f'bitcast {floats} {name} to {whole}')} to {exact}")
        return f"bitcast {exact} {name} to {vector}"


def _alignment(alignment: IntegerAttr | None) -> str:
    return f", align {1 if alignment is None else alignment.value.data}"


def _literal(op: arith.ConstantOp) -> str:
    if isinstance(op.value, IntegerAttr):
        return str(op.value.value.data)
    if not isinstance(op.value, FloatAttr):
        raise IRError("only scalar constants can be printed as LLVM IR", place_of(op))
    if isinstance(op.result.type, BFloat16Type):
        return f"u0x{struct.pack('>f', op.value.value.data)[:2].hex()}"
    if isinstance(op.result.type, Float16Type):
        return f"0xH{struct.pack('>e', op.value.value.data).hex()}"
    return f"0x{struct.pack('>d', op.value.value.data).hex()}"  # LLVM spells a float as the double that equals it
