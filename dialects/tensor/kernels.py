"""Internal ops that carry tensors from fusion to bufferisation."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import IndexType, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from mlc.base.algebra import Expr, Shape
from mlc.base.dtypes import DType
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.dialects.calls import CallLikeOp
from mlc.dialects.effects import MayRaise
from mlc.dialects.index import Op
from mlc.dialects.loop import BufferType
from mlc.dialects.tensor.base import TensorOp
from mlc.dialects.tensor.sources import SizedOp


@irdl_op_definition
class FusionOp(Op):
    """Tensor ops that become one kernel: `%r = ten.fusion -> tensor<4xf32> { ... ctl.yield %y : tensor<4xf32> }`."""

    name = "ten.fusion"
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, body: Block) -> None:
        self.setup(results=[value.type for value in ctl.yielded(body)], regions=[Region(body)])

    def verify_(self) -> None:
        ctl.verify_block(self.body.block, [], self.result_types)

    def print(self, printer: Printer) -> None:
        ctl.print_result_types(printer, self)
        ctl.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return cls.create(result_types=ctl.parse_result_types(parser), regions=[ctl.parse_body(parser)])


class KeepingOp(TensorOp):
    """The same tensor as its operand. It only says where that is held."""

    input = operand_def(TensorType)
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue) -> None:
        self.setup([tensor], [tensor.type])

    def verify_form(self) -> None:
        self.expect_dtype(self.dtype, self.input)


@irdl_op_definition
class KeepOp(KeepingOp):
    """Its operand, stored in row-major order even if it is a view: `ten.keep %t : tensor<8x64xf32> -> ...`."""

    name = "ten.keep"


@irdl_op_definition
class KeepRowOp(KeepingOp):
    """Its operand, computed once for each row into scratch memory: `ten.keep_row %e : tensor<8x64xf32> -> ...`."""

    name = "ten.keep_row"

    def verify_form(self) -> None:
        super().verify_form()
        self.expect_rank(max(types.rank(self.input), 1), self.input)


@irdl_op_definition
class CallOp(CallLikeOp):
    """A kernel's call, with each result's shape: `ten.call @kernel(%x) [%n] : (tensor<?xf32>) -> tensor<?xf32>`."""

    name = "ten.call"
    traits = traits_def(MayRaise())

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue], results: Sequence[Attribute], shapes: Sequence[Shape]
    ) -> None:
        self.setup_indexed(shapes, arguments, results, callee=StringAttr(callee))

    def verify_(self) -> None:
        if not all(map(types.is_tensor, self.results)):
            raise VerifyException("a kernel returns tensors")
        self.verify_exprs(*map(types.rank, self.results))


@irdl_op_definition
class ViewOp(SizedOp):
    """A buffer's contents as a tensor: `ten.view %buffer as [%n, 3] : !loop.buffer<f32> -> tensor<?x3xf32>`."""

    name = "ten.view"
    LABELS: ClassVar = ("as",)
    buffer = operand_def(BufferType)
    symbols = var_operand_def(IndexType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer custom<Exprs>($exprs, $symbols) attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue, shape: Iterable[Expr], like: types.StaticShape, dtype: DType) -> None:
        self.setup_indexed([shape], [buffer], [types.tensor_type(like, dtype)])


@irdl_op_definition
class WriteOp(Op):
    """Stores a tensor: `ten.write %y to %buffer : tensor<4xf32>, !loop.buffer<f32>`.

    With `in_place`, the tensor is an update of one that the buffer already holds.
    """

    name = "ten.write"
    input = operand_def(TensorType)
    buffer = operand_def(BufferType)
    in_place = opt_prop_def(UnitAttr)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$input `to` $buffer (`in_place` $in_place^)? attr-dict `:` type($input) `,` type($buffer)"

    def __init__(self, tensor: SSAValue, buffer: SSAValue, in_place: bool) -> None:
        self.setup([tensor, buffer])
        self.in_place = UnitAttr() if in_place else None
