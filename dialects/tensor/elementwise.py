"""Ops that compute each element from the elements at the same position."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.dtypes import BOOL, DType, family, is_signed
from mlc.base.functions import SCALAR_FUNCTIONS, ScalarFunction
from mlc.dialects import types
from mlc.dialects.control import Requirement
from mlc.dialects.index import Groups
from mlc.dialects.tensor.base import TensorOp, addressable, broadcastable, same_shapes


@irdl_op_definition
class FunctionOp(TensorOp):
    """A scalar function on tensors of one type: `ten.add %a, %b : tensor<4xf32>`. Each function has a subclass."""

    name = "ten.function"
    FUNCTION: ClassVar[ScalarFunction]
    inputs = var_operand_def(TensorType)

    def __init__(self, *inputs: SSAValue) -> None:
        first = inputs[0]
        self.setup(
            inputs, [types.tensor_type(types.static_shape(first), BOOL) if self.FUNCTION.compares else first.type]
        )

    @property
    def checks_elements(self) -> bool:
        """An integer to a negative power raises."""
        return self.FUNCTION.name == "pow" and is_signed(self.dtype)

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return same_shapes(shapes, f"the operands of {self.FUNCTION.numpy}")

    def verify_form(self) -> None:
        function = self.FUNCTION
        if len(self.inputs) != function.arity:
            raise VerifyException(f"expected {function.arity} operands, found {len(self.inputs)}")
        if len(set(self.operand_types)) > 1:
            raise VerifyException("the operands must have the same type")
        dtype = types.dtype_of(self.inputs[0])
        if family(dtype) not in function.kinds:
            raise VerifyException(f"not defined for elements of type {types.element_type(dtype)}")
        self.expect_dtype(BOOL if function.compares else dtype, self.result)
        if types.static_shape(self.result) != types.static_shape(self.inputs[0]):
            raise VerifyException(f"the result must have the shape of the operands, not that of {self.result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.inputs, printer.print_ssa_value)
        printer.print_string(" : ")
        printer.print_attribute(self.inputs[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        start = parser.pos
        operand_type = parser.parse_type()
        if not isa(operand_type, TensorType):
            parser.raise_error(f"expected a tensor type, found {operand_type}", start)
        return cls(*(parser.resolve_operand(name, operand_type) for name in names))


FUNCTION_OPS: dict[str, type[FunctionOp]] = {
    name: type(f"{name.capitalize()}Op", (FunctionOp,), {"name": f"ten.{name}", "FUNCTION": function})
    for name, function in SCALAR_FUNCTIONS.items()
}


class ConversionOp(TensorOp):
    input = operand_def(TensorType)
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, dtype: DType) -> None:
        self.setup([tensor], [types.tensor_type(types.static_shape(tensor), dtype)])


@irdl_op_definition
class CastOp(ConversionOp):
    """`ten.cast %x : tensor<4xf32> -> tensor<4xi1>`. To bool means "not zero"; float to integer saturates."""

    name = "ten.cast"


@irdl_op_definition
class BitcastOp(ConversionOp):
    """The same bits as another type of the same width: `ten.bitcast %x : tensor<4xf32> -> tensor<4xui32>`."""

    name = "ten.bitcast"

    def verify_form(self) -> None:
        self.expect_real(self.input, self.result)
        source = types.dtype_of(self.input)
        if source.itemsize != self.dtype.itemsize or BOOL in (source, self.dtype):
            raise VerifyException(f"{self.input.type} and {self.result.type} differ in the width of their elements")


@irdl_op_definition
class WhereOp(TensorOp):
    """`ten.where %c, %a, %b : tensor<3xi1>, tensor<2x3xf32>, tensor<f32> -> tensor<2x3xf32>`. All three broadcast."""

    name = "ten.where"
    condition = operand_def(TensorType)
    if_true = operand_def(TensorType)
    if_false = operand_def(TensorType)
    assembly_format = "operands attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        self.infer([condition, if_true, if_false], types.dtype_of(if_true))

    @property
    def is_uniform(self) -> bool:
        """Whether the types of all three operands have the result's shape."""
        return all(types.static_shape(operand) == types.static_shape(self.result) for operand in self.operands)

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return broadcast_shape(shapes)

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        target = broadcast_shape(shapes)
        for shape in shapes:
            yield from broadcastable(shape, target)
        if target not in shapes:
            yield from addressable(target)

    def verify_form(self) -> None:
        self.expect_dtype(BOOL, self.condition)
        self.expect_dtype(self.dtype, self.if_true, self.if_false)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that NumPy's broadcasting gives, if the shapes fit together."""
    axes = range(-max(map(len, shapes)), 0)
    return tuple(algebra.broadcast(*(shape[axis] for shape in shapes if len(shape) >= -axis)) for axis in axes)
