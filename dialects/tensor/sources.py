"""Ops that make tensors from nothing or from scalars, and scalars from tensors."""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra, dtypes
from mlc.base.algebra import INT_MAX, MAX_SIZE, Expr, Shape, Var
from mlc.base.constants import Constant
from mlc.base.dtypes import DType, is_inexact
from mlc.dialects import types
from mlc.dialects.attributes import NumberAttr
from mlc.dialects.constants import ConstantAttr, parse_constant, print_constant
from mlc.dialects.control import Requirement
from mlc.dialects.effects import AllocatesResult, MayRaise
from mlc.dialects.index import ExprOp, Exprs, Groups, IndexedOp, Op, Symbols
from mlc.dialects.tensor.base import TensorOp, addressable, typed_shape


@irdl_op_definition
class ConstantOp(TensorOp):
    """`ten.constant dense<[1.0, 2.5]> : tensor<2xf32>`. A large one is `dense_resource<its hash>`."""

    name = "ten.constant"
    value = prop_def(ConstantAttr)

    def __init__(self, value: Constant) -> None:
        self.setup(results=[types.tensor_type(value.shape, value.dtype)], value=ConstantAttr(value))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return tuple(map(algebra.expr, self.value.data.shape))

    def verify_form(self) -> None:
        if self.result.type != types.tensor_type(self.value.data.shape, self.value.data.dtype):
            raise VerifyException(f"the value is not of type {self.result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_constant(printer, self.value.data)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return cls(parse_constant(parser))


class SizedOp(TensorOp, IndexedOp):
    """An op that is given its result's shape."""

    custom_directives = (Exprs,)

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return exprs[0]

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return addressable(exprs[0])

    def verify_form(self) -> None:
        self.verify_exprs(None)
        self.expect_dtype(self.dtype, *self.tensors)


@irdl_op_definition
class EmptyOp(SizedOp):
    """A tensor of unspecified elements, to be filled by updates: `ten.empty [%n, 3] : tensor<?x3xf32>`.

    It counts as an allocation, so that two of them stay apart, and each is filled in place.
    """

    name = "ten.empty"
    symbols = var_operand_def(IndexType)
    traits = traits_def(AllocatesResult())
    assembly_format = "custom<Exprs>($exprs, $symbols) attr-dict `:` type($result)"

    def __init__(self, shape: Iterable[Expr | int], dtype: DType) -> None:
        self.infer([], dtype, [shape])


@irdl_op_definition
class IotaOp(SizedOp):
    """Each element is its own index along one axis: `ten.iota [%n, 3] axis 0 : tensor<?x3xi64>`."""

    name = "ten.iota"
    symbols = var_operand_def(IndexType)
    axis = prop_def(NumberAttr)
    assembly_format = "custom<Exprs>($exprs, $symbols) `axis` $axis attr-dict `:` type($result)"

    def __init__(self, shape: Iterable[Expr | int], axis: int, dtype: DType) -> None:
        self.infer([], dtype, [shape], axis=NumberAttr(axis))

    def verify_form(self) -> None:
        super().verify_form()
        self.expect_real(self.result)
        self.expect_axes([self.axis.data], len(self.exprs.data[0]))


@irdl_op_definition
class FromElementsOp(TensorOp):
    """A static tensor from scalars, in row-major order: `ten.from_elements %a, %b : (f32, f32) -> tensor<2xf32>`.

    A scalar has the element's type without its sign, or is an index, which is cast.
    """

    name = "ten.from_elements"
    elements = var_operand_def()
    assembly_format = "$elements attr-dict `:` functional-type($elements, $result)"

    def __init__(self, elements: Sequence[SSAValue], shape: tuple[int, ...], dtype: DType) -> None:
        self.setup(elements, [types.tensor_type(shape, dtype)])

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return typed_shape(self.result)

    def verify_form(self) -> None:
        self.expect_real(self.result)
        if algebra.product(typed_shape(self.result)) != len(self.elements):
            raise VerifyException(f"{len(self.elements)} elements do not fill {self.result.type}")
        for element in self.elements:
            if element.type not in (types.scalar_type(self.dtype), types.index):
                raise VerifyException(f"expected {types.scalar_type(self.dtype)} or index, found {element.type}")


@irdl_op_definition
class ExtractOp(IndexedOp):
    """One element as a scalar, or as an index if it is an integer: `ten.extract %x[%i, 0] : tensor<4x2xi32> -> i32`."""

    name = "ten.extract"
    input = operand_def(TensorType)
    symbols = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(MayRaise())
    custom_directives = (Exprs,)
    assembly_format = "$input custom<Exprs>($exprs, $symbols) attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, position: Iterable[Expr | int] = (), *, as_index: bool = False) -> None:
        result = types.index if as_index else types.scalar_type(types.dtype_of(tensor))
        self.setup_indexed([position], [tensor], [result])

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return _in_range(exprs[0], shapes[0])

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        low, high = dtypes.limits(types.dtype_of(self.input))
        return Var(value, low, min(high, INT_MAX)).expr  # a larger uint64 saturates

    def verify_(self) -> None:
        self.verify_exprs(types.rank(self.input))
        dtype = types.dtype_of(self.input)
        if self.result.type != types.scalar_type(dtype) and (is_inexact(dtype) or not types.is_index(self.result)):
            raise VerifyException(f"an element of {self.input.type} cannot be extracted as {self.result.type}")


@irdl_op_definition
class InsertOp(TensorOp, IndexedOp):
    """A copy with one element replaced, which must exist: `ten.insert %v into %x[%i, 0] : f32, ... -> ...`."""

    name = "ten.insert"
    input = operand_def(TensorType)
    element = operand_def()
    symbols = var_operand_def(IndexType)
    custom_directives = (Exprs,)
    assembly_format = (
        "$element `into` $input custom<Exprs>($exprs, $symbols) attr-dict"
        "`:` type($element) `,` type($input) `->` type($result)"
    )

    def __init__(self, tensor: SSAValue, element: SSAValue, position: Iterable[Expr | int]) -> None:
        self.setup_indexed([position], [tensor, element], [tensor.type])

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return _in_range(exprs[0], shapes[0])

    def verify_form(self) -> None:
        self.verify_exprs(types.rank(self.input))
        self.expect_dtype(self.dtype, self.input)
        if self.element.type != types.scalar_type(self.dtype):
            raise VerifyException(f"expected {types.scalar_type(self.dtype)}, found {self.element.type}")


def _in_range(index: Shape, shape: Shape) -> Iterable[Requirement]:
    for axis, (position, size) in enumerate(zip(index, shape, strict=True)):
        message = f"index {{0}} is out of range for axis {axis} of size {{1}}"
        yield Requirement(position, 0, size - 1, "bounds", message, (size,))


@irdl_op_definition
class DimOp(Op):
    """The size of one axis: `ten.dim %x axis 0 : tensor<?x3xf32>`."""

    name = "ten.dim"
    input = operand_def(TensorType)
    axis = prop_def(NumberAttr)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$input `axis` $axis attr-dict `:` type($input)"

    def __init__(self, tensor: SSAValue, axis: int) -> None:
        self.setup([tensor], [types.index], axis=NumberAttr(axis))

    def define(self, value: SSAValue, symbols: Symbols) -> Expr:
        return Var(value, 0, MAX_SIZE).expr

    def verify_(self) -> None:
        if not 0 <= self.axis.data < types.rank(self.input):
            raise VerifyException(f"{self.input.type} has no axis {self.axis.data}")


@irdl_op_definition
class SizeOp(ExprOp):
    """The value of an index expression: `ten.size (%n + 1) floordiv 2`."""

    name = "ten.size"
