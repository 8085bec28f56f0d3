"""The `loop` dialect: iteration whose order is free, and flat memory.

A buffer is a pointer to elements, without a shape: every access spells out its offset. A slot owns a buffer
that can grow, and keeps it from one iteration and one call to the next. This level is internal and trusted:
an offset is not checked against anything.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, ClassVar, cast

from xdsl.dialects.builtin import IndexType, StringAttr, VectorType, i64
from xdsl.ir import Attribute, Block, Dialect, ParametrizedAttribute, Region, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from mlc.base.algebra import INT_MAX, Expr, Var
from mlc.base.constants import Constant
from mlc.base.dtypes import BOOL, I64, DType, is_signed
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.dialects.attributes import WordAttr
from mlc.dialects.calls import CallLikeOp
from mlc.dialects.constants import ConstantAttr, parse_constant, print_constant
from mlc.dialects.effects import AllocatesResult, MayRaise
from mlc.dialects.index import ExprOp, Exprs, IndexedOp, Op, Symbols

PLAIN = "mlc.plain"  # marks a function that has no frame and cannot fail, so is called as C would call it
REPLAY = "mlc.replay"  # on a call: the kernel that takes the same arguments after a failure, to raise its own error


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    """`!loop.buffer<f32>`. An i1 takes a byte."""

    name = "loop.buffer"
    element: Attribute


@irdl_attr_definition
class SlotType(ParametrizedAttribute, TypeAttribute):
    """`!loop.slot`"""

    name = "loop.slot"


slot_type = SlotType()


@cache
def buffer_type(dtype: DType) -> BufferType:
    return BufferType(types.scalar_type(dtype))


def stored_dtype(buffer: SSAValue) -> DType:
    return types.dtype_of(cast(BufferType, buffer.type).element)


@irdl_op_definition
class IndexOp(ExprOp):
    """The value of an index expression: `loop.index %i * 8 + %j`."""

    name = "loop.index"


@irdl_op_definition
class LetOp(ExprOp):
    """Like `loop.index`, but other expressions use its name and do not spell it out: `loop.let min(%n, 64)`."""

    name = "loop.let"
    TRANSPARENT_WEIGHT: ClassVar = 0


@irdl_op_definition
class PositionOp(IndexedOp):
    """A checked index, wrapped if it is negative, so from 0 to n - 1: `loop.position [%i] of [%n]`."""

    name = "loop.position"
    LABELS: ClassVar = ("", "of")
    symbols = var_operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(MayRaise())
    custom_directives = (Exprs,)
    assembly_format = "custom<Exprs>($exprs, $symbols) attr-dict"

    def __init__(self, index: Expr, size: Expr) -> None:
        self.setup_indexed([[index], [size]], results=[types.index])

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        return Var(value, 0, min(max(symbols.read(self)[1][0].bounds[1] - 1, 0), INT_MAX)).expr

    def verify_(self) -> None:
        self.verify_exprs(1, 1)


@irdl_op_definition
class ParallelOp(ctl.CountedOp):
    """Iterations that do not depend on each other: `loop.parallel %i = 0 to %n { ... }`."""

    name = "loop.parallel"
    symbols = var_operand_def(IndexType)

    def __init__(self, start: Expr | int, stop: Expr | int, body: Block) -> None:
        self.setup_indexed([[start, stop]], regions=[Region(body)])

    def verify_(self) -> None:
        self.verify_exprs(2)
        ctl.verify_block(self.body.block, [types.index], [])

    def print(self, printer: Printer) -> None:
        self.print_range(printer)
        ctl.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> ParallelOp:
        counter, exprs, symbols = cls.parse_range(parser)
        return cls.create(operands=symbols, properties={"exprs": exprs}, regions=[ctl.parse_body(parser, [counter])])


@irdl_op_definition
class ReduceOp(ctl.CountedOp):
    """Combines what independent iterations yield: `loop.reduce add %i = 0 to %n -> f32 { ... ctl.yield %x : f32 }`.

    `unsigned` after the combiner compares integers as unsigned. For argmin and argmax the body yields, and the op
    gives, a value and its position; positions must grow with the counter.
    """

    name = "loop.reduce"
    symbols = var_operand_def(IndexType)
    outputs = var_result_def()
    combiner = prop_def(WordAttr)
    sign = prop_def(WordAttr)

    def __init__(self, kind: Combiner, unsigned: bool, start: Expr | int, stop: Expr | int, body: Block) -> None:
        results = [value.type for value in ctl.yielded(body)]
        sign = WordAttr("unsigned" if unsigned else "signed")
        self.setup_indexed([[start, stop]], [], results, [Region(body)], combiner=WordAttr(kind.value), sign=sign)

    @property
    def kind(self) -> Combiner:
        return Combiner(self.combiner.data)

    @property
    def is_unsigned(self) -> bool:
        return self.sign.data == "unsigned"

    def verify_(self) -> None:
        self.verify_exprs(2)
        if self.combiner.data not in set(Combiner) - {Combiner.SET}:
            raise VerifyException(f"unknown combiner '{self.combiner.data}'")
        if self.kind.finds_position and len(self.results) != 2:
            raise VerifyException(f"{self.kind.value} gives a value and a position")
        ctl.verify_block(self.body.block, [types.index], self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.combiner.data}{' unsigned' if self.is_unsigned else ''}")
        self.print_range(printer)
        ctl.print_result_types(printer, self)
        ctl.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> ReduceOp:
        combiner = parser.parse_identifier()
        sign = parser.parse_optional_keyword("unsigned") or "signed"
        counter, exprs, symbols = cls.parse_range(parser)
        return cls.create(
            operands=symbols,
            result_types=ctl.parse_result_types(parser),
            properties={"exprs": exprs, "combiner": WordAttr(combiner), "sign": WordAttr(sign)},
            regions=[ctl.parse_body(parser, [counter])],
        )


OrderFree = ParallelOp | ReduceOp


def _verify_access(buffer: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
    if types.dtype_of(value) != stored_dtype(buffer):
        raise VerifyException(f"{value.type} does not match the elements of {buffer.type}")
    if mask is not None and mask.type != types.register_type(BOOL, types.lanes_of(value)):
        raise VerifyException(f"the mask must have one i1 for each lane of {value.type}")


class AccessOp(IndexedOp):
    """Reads or writes one element, or a vector of consecutive ones, at an offset in elements."""

    custom_directives = (Exprs,)


@irdl_op_definition
class LoadOp(AccessOp):
    """`loop.load %x[%i * 8 + %j] : !loop.buffer<f32> -> f32`"""

    name = "loop.load"
    buffer = operand_def(BufferType)
    symbols = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer custom<Exprs>($exprs, $symbols) attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue, offset: Expr, result: Attribute) -> None:
        self.setup_indexed([[offset]], [buffer], [result])

    def verify_(self) -> None:
        self.verify_exprs(1)
        _verify_access(self.buffer, self.result)


@irdl_op_definition
class StoreOp(AccessOp):
    """`loop.store %value, %y[%i] : f32, !loop.buffer<f32>`"""

    name = "loop.store"
    buffer = operand_def(BufferType)
    value = operand_def()
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $buffer custom<Exprs>($exprs, $symbols) attr-dict `:` type($value) `,` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: Expr, value: SSAValue) -> None:
        self.setup_indexed([[offset]], [buffer, value])

    def verify_(self) -> None:
        self.verify_exprs(1)
        _verify_access(self.buffer, self.value)


@irdl_op_definition
class MaskedLoadOp(AccessOp):
    """Lanes that are off read nothing, and are 0.

    `loop.masked_load %x[%i] if %on : !loop.buffer<f32>, vector<8xi1> -> vector<8xf32>`
    """

    name = "loop.masked_load"
    buffer = operand_def(BufferType)
    mask = operand_def(VectorType)
    symbols = var_operand_def(IndexType)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$buffer custom<Exprs>($exprs, $symbols) `if` $mask attr-dict"
        "`:` type($buffer) `,` type($mask) `->` type($result)"
    )

    def __init__(self, buffer: SSAValue, offset: Expr, mask: SSAValue, result: Attribute) -> None:
        self.setup_indexed([[offset]], [buffer, mask], [result])

    def verify_(self) -> None:
        self.verify_exprs(1)
        _verify_access(self.buffer, self.result, self.mask)


@irdl_op_definition
class MaskedStoreOp(AccessOp):
    """`loop.masked_store %values, %y[%i] if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi1>`"""

    name = "loop.masked_store"
    buffer = operand_def(BufferType)
    value = operand_def(VectorType)
    mask = operand_def(VectorType)
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$value `,` $buffer custom<Exprs>($exprs, $symbols) `if` $mask attr-dict"
        "`:` type($value) `,` type($buffer) `,` type($mask)"
    )

    def __init__(self, buffer: SSAValue, offset: Expr, value: SSAValue, mask: SSAValue) -> None:
        self.setup_indexed([[offset]], [buffer, value, mask])

    def verify_(self) -> None:
        self.verify_exprs(1)
        _verify_access(self.buffer, self.value, self.mask)


class ScatteredOp(AccessOp):
    """Each lane that is on accesses the element at the op's offset plus its own."""

    def verify_lanes(self, value: SSAValue) -> None:
        self.verify_exprs(1)
        buffer, offsets, mask = self.operands[:3]
        _verify_access(buffer, value, mask)
        if types.lanes_of(offsets) != types.lanes_of(value) or not is_signed(types.dtype_of(offsets)):
            raise VerifyException(f"expected one integer offset for each lane of {value.type}")


@irdl_op_definition
class GatherOp(ScatteredOp):
    """`loop.gather %x[%row] + %columns if %on : !loop.buffer<f32>, vector<8xi64>, vector<8xi1> -> vector<8xf32>`"""

    name = "loop.gather"
    buffer = operand_def(BufferType)
    offsets = operand_def(VectorType)
    mask = operand_def(VectorType)
    symbols = var_operand_def(IndexType)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$buffer custom<Exprs>($exprs, $symbols) `+` $offsets `if` $mask attr-dict"
        "`:` type($buffer) `,` type($offsets) `,` type($mask) `->` type($result)"
    )

    def __init__(self, buffer: SSAValue, base: Expr, offsets: SSAValue, mask: SSAValue, result: Attribute) -> None:
        self.setup_indexed([[base]], [buffer, offsets, mask], [result])

    def verify_(self) -> None:
        self.verify_lanes(self.result)


@irdl_op_definition
class ScatterOp(ScatteredOp):
    """`loop.scatter %values, %y[0] + %at if %on : vector<8xf32>, !loop.buffer<f32>, vector<8xi64>, vector<8xi1>`"""

    name = "loop.scatter"
    buffer = operand_def(BufferType)
    offsets = operand_def(VectorType)
    mask = operand_def(VectorType)
    value = operand_def(VectorType)
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$value `,` $buffer custom<Exprs>($exprs, $symbols) `+` $offsets `if` $mask attr-dict"
        "`:` type($value) `,` type($buffer) `,` type($offsets) `,` type($mask)"
    )

    def __init__(self, buffer: SSAValue, base: Expr, offsets: SSAValue, mask: SSAValue, value: SSAValue) -> None:
        self.setup_indexed([[base]], [buffer, offsets, mask, value])

    def verify_(self) -> None:
        self.verify_lanes(self.value)


@irdl_op_definition
class AtomicOp(AccessOp):
    """A sequentially consistent access that gives the old value: `loop.atomic add %counters[%i], %one`.

    The kinds are add, xchg, and load, which ignores its operand.
    """

    name = "loop.atomic"
    buffer = operand_def(BufferType)
    value = operand_def(i64)
    symbols = var_operand_def(IndexType)
    result = result_def(i64)
    kind = prop_def(WordAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$kind $buffer custom<Exprs>($exprs, $symbols) `,` $value attr-dict `:` type($buffer)"

    def __init__(self, kind: str, buffer: SSAValue, offset: Expr, value: SSAValue) -> None:
        self.setup_indexed([[offset]], [buffer, value], [types.scalar_type(I64)], kind=WordAttr(kind))

    def verify_(self) -> None:
        self.verify_exprs(1)
        _verify_access(self.buffer, self.value)
        if self.kind.data not in ("add", "xchg", "load"):
            raise VerifyException(f"unknown kind '{self.kind.data}': choose from add, xchg, load")


@irdl_op_definition
class PrefetchOp(IndexedOp):
    """A hint that an element will soon be read. It need not exist: `loop.prefetch %x[%i + 64] : !loop.buffer<f32>`."""

    name = "loop.prefetch"
    buffer = operand_def(BufferType)
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    custom_directives = (Exprs,)
    assembly_format = "$buffer custom<Exprs>($exprs, $symbols) attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: Expr) -> None:
        self.setup_indexed([[offset]], [buffer])

    def verify_(self) -> None:
        self.verify_exprs(1)


@irdl_op_definition
class CopyOp(IndexedOp):
    """Copies without overlap: `loop.copy %a to %b count [%n] : !loop.buffer<i8>, !loop.buffer<i8>`."""

    name = "loop.copy"
    LABELS: ClassVar = ("count",)
    source = operand_def(BufferType)
    target = operand_def(BufferType)
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    custom_directives = (Exprs,)
    assembly_format = (
        "$source `to` $target custom<Exprs>($exprs, $symbols) attr-dict `:` type($source) `,` type($target)"
    )

    def __init__(self, source: SSAValue, target: SSAValue, count: Expr) -> None:
        self.setup_indexed([[count]], [source, target])

    def verify_(self) -> None:
        self.verify_exprs(1)
        if self.source.type != self.target.type:
            raise VerifyException("the buffers must have the same type")


@irdl_op_definition
class ConstantOp(Op):
    """A read-only buffer: `loop.constant dense<[1, 2]> : tensor<2xi32>`. Native code only ever gets its address."""

    name = "loop.constant"
    value = prop_def(ConstantAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())

    def __init__(self, value: Constant) -> None:
        self.setup(results=[buffer_type(value.dtype)], value=ConstantAttr(value))

    def verify_(self) -> None:
        if self.result.type != buffer_type(self.value.data.dtype):
            raise VerifyException(f"the value does not match the elements of {self.result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_constant(printer, self.value.data)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return cls(parse_constant(parser))


@irdl_op_definition
class ScratchOp(IndexedOp):
    """Memory for the enclosing iteration alone: `loop.scratch [%n] : !loop.buffer<f32>`."""

    name = "loop.scratch"
    symbols = var_operand_def(IndexType)
    result = result_def(BufferType)
    traits = traits_def(AllocatesResult())
    custom_directives = (Exprs,)
    assembly_format = "custom<Exprs>($exprs, $symbols) attr-dict `:` type($result)"

    def __init__(self, count: Expr | int, dtype: DType) -> None:
        self.setup_indexed([[count]], results=[buffer_type(dtype)])

    def verify_(self) -> None:
        self.verify_exprs(1)


@irdl_op_definition
class SlotOp(Op):
    """One of the call's slots: `loop.slot`. It holds what an earlier call left in it."""

    name = "loop.slot"
    result = result_def(slot_type)
    traits = traits_def(AllocatesResult())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self.setup(results=[slot_type])


@irdl_op_definition
class ReserveOp(IndexedOp):
    """A slot's buffer, which is replaced only if it is too small: `loop.reserve %slot[%n * 3] : !loop.buffer<f32>`."""

    name = "loop.reserve"
    slot = operand_def(slot_type)
    symbols = var_operand_def(IndexType)
    result = result_def(BufferType)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    custom_directives = (Exprs,)
    assembly_format = "$slot custom<Exprs>($exprs, $symbols) attr-dict `:` type($result)"

    def __init__(self, slot: SSAValue, count: Expr, dtype: DType) -> None:
        self.setup_indexed([[count]], [slot], [buffer_type(dtype)])

    def verify_(self) -> None:
        self.verify_exprs(1)


@irdl_op_definition
class DataOp(Op):
    """A slot's buffer as it is: `loop.data %slot : !loop.buffer<f32>`."""

    name = "loop.data"
    slot = operand_def(slot_type)
    result = result_def(BufferType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$slot attr-dict `:` type($result)"

    def __init__(self, slot: SSAValue, dtype: DType) -> None:
        self.setup([slot], [buffer_type(dtype)])


@irdl_op_definition
class SwapOp(Op):
    """Two slots trade buffers: `loop.swap %a, %b`."""

    name = "loop.swap"
    first = operand_def(slot_type)
    second = operand_def(slot_type)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$first `,` $second attr-dict"

    def __init__(self, first: SSAValue, second: SSAValue) -> None:
        self.setup([first, second])


@irdl_op_definition
class CallOp(CallLikeOp):
    """`loop.call @kernel(%x, %y) : (!loop.buffer<f32>, !loop.buffer<f32>) -> ()`. An error in it propagates."""

    name = "loop.call"

    def __init__(self, callee: str, arguments: Sequence[SSAValue], results: Sequence[Attribute] = ()) -> None:
        self.setup_indexed([], arguments, results, callee=StringAttr(callee))

    def verify_(self) -> None:
        self.verify_exprs()


@irdl_op_definition
class LaunchOp(CallLikeOp):
    """Shares the items 0 to count among threads: `loop.launch @task(%x) [count, work] : (!loop.buffer<f32>) -> ()`.

    The task receives the start and the stop of a run of items before its other arguments. `work` estimates the
    whole job in additions; a small one runs on the calling thread.
    """

    name = "loop.launch"

    def __init__(self, callee: str, arguments: Sequence[SSAValue], sizes: Iterable[Expr]) -> None:
        self.setup_indexed([sizes], arguments, callee=StringAttr(callee))

    def verify_(self) -> None:
        self.verify_exprs(2)


Loop = Dialect(
    "loop",
    [
        *(IndexOp, LetOp, PositionOp, ParallelOp, ReduceOp, CallOp, LaunchOp),
        *(LoadOp, StoreOp, MaskedLoadOp, MaskedStoreOp, GatherOp, ScatterOp, AtomicOp, PrefetchOp, CopyOp),
        *(ConstantOp, ScratchOp, SlotOp, ReserveOp, DataOp, SwapOp),
    ],
    [BufferType, SlotType],
)
