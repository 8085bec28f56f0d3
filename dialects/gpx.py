"""The `gpx` dialect: what GPU code needs beyond xDSL's `gpu` dialect.

Grids and blocks have one dimension. In a program for a GPU every buffer is in the device's memory, except an input of
rank 0. Code outside a launch runs on the host, and reaches that memory through `gpx.read` and `loop.copy` alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects import gpu
from xdsl.dialects.builtin import IndexType, ModuleOp, i1, i32, i64
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, region_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect
from xdsl.utils.exceptions import VerifyException

from mlc.base.algebra import ZERO, Expr, Var
from mlc.base.dtypes import F16, F32, F64, is_signed
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects.attributes import NumberAttr, WordAttr
from mlc.dialects.index import ExprParser, ExprsAttr, IndexedOp, Op, Symbols

WARP = 32
ACCESS_BYTES = 16  # the widest load or store of one thread
MAX_THREADS = 1024  # in a block
MAX_SHARED_BYTES = 48 * 1024  # for a block, without asking the driver for more
THREAD_LIMIT = "mlc.max_threads"  # on a kernel: no launch of it has larger blocks


def device_module(module: ModuleOp) -> gpu.ModuleOp | None:
    """The kernels, if the program is for a GPU and they have been outlined."""
    return next((op for op in module.ops if isinstance(op, gpu.ModuleOp)), None)


@irdl_op_definition
class LaunchOp(IndexedOp):
    """Runs its body in each thread of a grid, which may be empty. The host goes on at once; launches run in order.

    `gpx.launch %block to %n, %thread to 256 { ... }`
    """

    name = "gpx.launch"
    symbols = var_operand_def(IndexType)
    body = region_def("single_block")

    def __init__(self, blocks: Expr | int, threads: Expr | int, body: Block) -> None:
        self.setup_indexed([[blocks, threads]], regions=[Region(body)])

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        return Var.counter(value, ZERO, symbols.read(self)[0][self.body.block.args.index(value)]).expr

    def verify_(self) -> None:
        self.verify_exprs(2)
        ctl.verify_block(self.body.block, [types.index] * 2, [])

    def print(self, printer: Printer) -> None:
        for separator, argument, count in zip((" ", ", "), self.body.block.args, self.exprs.data[0], strict=True):
            printer.print_string(separator)
            printer.print_ssa_value(argument)
            printer.print_string(f" to {self.format(count, printer)}")
        ctl.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> LaunchOp:
        reader = ExprParser(parser)

        def parse_level() -> tuple[Parser.Argument, Expr]:
            argument = parser.parse_argument(expect_type=False).resolve(types.index)
            parser.parse_keyword("to")
            return argument, reader.expr()

        levels = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_level)
        return cls.create(
            operands=reader.resolve(),
            properties={"exprs": ExprsAttr((tuple(count for _, count in levels),))},
            regions=[ctl.parse_body(parser, [argument for argument, _ in levels])],
        )


@irdl_op_definition
class ReadOp(loop.AccessOp):
    """The host waits for all that it has launched, and reads one element: `gpx.read %x[0] : !loop.buffer<i1> -> i1`."""

    name = "gpx.read"
    buffer = operand_def(loop.BufferType)
    symbols = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer custom<Exprs>($exprs, $symbols) attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue, offset: Expr) -> None:
        self.setup_indexed([[offset]], [buffer], [cast(loop.BufferType, buffer.type).element])

    def verify_(self) -> None:
        self.verify_exprs(1)
        if self.result.type != cast(loop.BufferType, self.buffer.type).element:
            raise VerifyException(f"{self.result.type} is not an element of {self.buffer.type}")


class DeviceOp(Op):
    """An op that only a thread of a GPU can run."""


@irdl_op_definition
class IdOp(DeviceOp):
    """`gpu.block_id` or `gpu.thread_id` in the llvm dialect, which has no index type: `gpx.id thread`."""

    name = "gpx.id"
    level = prop_def(WordAttr)
    result = result_def(i64)
    assembly_format = "$level attr-dict"

    def __init__(self, level: str) -> None:
        self.setup(results=[i64], level=WordAttr(level))

    def verify_(self) -> None:
        if self.level.data not in ("block", "thread"):
            raise VerifyException(f"unknown level '{self.level.data}': choose from block, thread")


@irdl_op_definition
class SharedOp(DeviceOp):
    """Memory that the threads of a block share, aligned to 16 bytes: `gpx.shared 1024 bytes : !loop.buffer<f32>`."""

    name = "gpx.shared"
    size = prop_def(NumberAttr)
    result = result_def()  # a buffer, and in the llvm dialect a pointer
    assembly_format = "$size `bytes` attr-dict `:` type($result)"

    def __init__(self, size: int, result: Attribute) -> None:
        self.setup(results=[result], size=NumberAttr(size))

    def verify_(self) -> None:
        if not 0 < self.size.data <= MAX_SHARED_BYTES:
            raise VerifyException(f"a block has from 1 to {MAX_SHARED_BYTES} bytes of shared memory")


@irdl_op_definition
class ShuffleOp(DeviceOp):
    """What another lane of the warp passes: `gpx.shuffle %x from %lane`. All 32 lanes must take part."""

    name = "gpx.shuffle"
    value = operand_def(i32)
    lane = operand_def(i32)  # of which the low five bits count
    result = result_def(i32)
    assembly_format = "$value `from` $lane attr-dict"

    def __init__(self, value: SSAValue, lane: SSAValue) -> None:
        self.setup([value, lane], [value.type])


@irdl_op_definition
class BallotOp(DeviceOp):
    """A bit from each lane of the warp, lane 0 lowest: `gpx.ballot %flag`. All 32 lanes must take part."""

    name = "gpx.ballot"
    flag = operand_def(i1)
    result = result_def(i32)
    assembly_format = "$flag attr-dict"

    def __init__(self, flag: SSAValue) -> None:
        self.setup([flag], [i32])


@irdl_op_definition
class MmaOp(DeviceOp):
    """a x b + c for a 16 x 16 a and a 16 x 8 b, which a warp holds between its lanes: `gpx.mma %a, %b, %c`.

    Each lane's elements are those of PTX's `mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32`, in its order.
    """

    name = "gpx.mma"
    a = operand_def(types.register_type(F16, 8))
    b = operand_def(types.register_type(F16, 4))
    c = operand_def(types.register_type(F32, 4))
    result = result_def(types.register_type(F32, 4))
    assembly_format = "$a `,` $b `,` $c attr-dict"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue) -> None:
        self.setup([a, b, c], [c.type])


@irdl_op_definition
class AtomicOp(loop.AccessOp, DeviceOp):
    """An indivisible update that orders nothing else, and gives the old value.

    `gpx.atomic add %x[%i], %one : !loop.buffer<i32>, i32`. min and max are signed, and only add takes floats.
    cas takes two values, and stores the second if it finds the first.
    """

    name = "gpx.atomic"
    KINDS: ClassVar = ("add", "min", "max", "and", "or", "xchg", "cas")
    buffer = operand_def()  # a buffer, and in the llvm dialect a pointer
    values_and_symbols = var_operand_def()
    result = result_def()
    kind = prop_def(WordAttr)

    def __init__(self, kind: str, buffer: SSAValue, offset: Expr, values: Sequence[SSAValue]) -> None:
        self.setup_indexed([[offset]], [buffer, *values], [values[0].type], kind=WordAttr(kind))

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.plain_operands[1:]

    def verify_(self) -> None:
        self.verify_exprs(1)
        kind = self.kind.data
        dtype = types.dtype_of(self.result)
        if kind not in self.KINDS:
            raise VerifyException(f"unknown kind '{kind}': choose from {', '.join(self.KINDS)}")
        count = 2 if kind == "cas" else 1
        if [value.type for value in self.values] != [types.scalar_type(dtype)] * count:
            raise VerifyException(f"{kind} takes {count} scalars of its result's type")
        if not is_signed(dtype) and not (kind == "add" and dtype in (F32, F64)):
            raise VerifyException(f"{kind} is not defined for {self.result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.kind.data} ")
        printer.print_ssa_value(self.buffer)
        printer.print_string(f"[{self.format(self.exprs.data[0][0], printer)}], ")
        printer.print_list(self.values, printer.print_ssa_value)
        printer.print_string(" : ")
        printer.print_list([self.buffer.type, self.result.type], printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> AtomicOp:
        kind = parser.parse_identifier()
        buffer = parser.parse_unresolved_operand()
        reader = ExprParser(parser)
        offset = reader.list()
        parser.parse_punctuation(",")
        values = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(buffer, parser.parse_type())]
        parser.parse_punctuation(",")
        value_type = parser.parse_type()
        return cls.create(
            operands=[*operands, *(parser.resolve_operand(value, value_type) for value in values), *reader.resolve()],
            result_types=[value_type],
            properties={"exprs": ExprsAttr((offset,)), "kind": WordAttr(kind)},
        )


def runs_on_device(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and (isinstance(parent, LaunchOp | gpu.ModuleOp) or runs_on_device(parent))


GPUExtension = Dialect("gpx", [LaunchOp, ReadOp, IdOp, SharedOp, ShuffleOp, BallotOp, MmaOp, AtomicOp])
# The part of xDSL's dialect that mlc uses, and so can compile.
GPU = Dialect(
    "gpu",
    [gpu.ModuleOp, gpu.FuncOp, gpu.ReturnOp, gpu.LaunchFuncOp, gpu.BlockIdOp, gpu.ThreadIdOp, gpu.BarrierOp],
    [gpu.DimensionAttr],
)
