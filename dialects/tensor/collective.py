"""Ops that combine many elements into one. They may do so in any order."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import TensorType, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Shape
from mlc.base.dtypes import BOOL, I8, I16, I32, I64, U8, DType, is_complex, is_float
from mlc.base.functions import Combiner
from mlc.dialects import types
from mlc.dialects.attributes import IntsAttr, NumberAttr, WordAttr
from mlc.dialects.control import Requirement
from mlc.dialects.index import Groups
from mlc.dialects.tensor.base import TensorOp, addressable, equal, same_shapes

PLAIN_COMBINERS = "add mul min max or and"


def verify_combiner(word: WordAttr, dtype: DType, choices: str) -> None:
    if word.data not in choices.split():
        raise VerifyException(f"unknown combiner '{word.data}': choose from {', '.join(choices.split())}")
    is_logic_on_floats = word.data in (Combiner.OR, Combiner.AND) and is_float(dtype)
    if is_logic_on_floats or (is_complex(dtype) and word.data not in (Combiner.ADD, Combiner.SET)):
        raise VerifyException(f"'{word.data}' is not defined for elements of type {types.element_type(dtype)}")


class CombiningOp(TensorOp):
    input = operand_def(TensorType)
    combiner = prop_def(WordAttr)

    @property
    def kind(self) -> Combiner:
        return Combiner(self.combiner.data)

    @property
    def is_bool_arithmetic(self) -> bool:
        """Whether this adds or multiplies bools, which means OR or AND."""
        return self.dtype == BOOL and self.kind in (Combiner.ADD, Combiner.MUL)

    @property
    def is_ordered(self) -> bool:
        """Whether the elements must be combined one by one, in order. That holds for a product of floats.

        Regrouped, the factors 10, 0.1, 10, 0.1, ... overflow in one group and reach zero in another, which gives NaN.
        """
        return self.kind == Combiner.MUL and is_float(self.dtype)


@irdl_op_definition
class ReduceOp(CombiningOp):
    """`ten.reduce add %x axes [0, 2] : tensor<2x3x4xf32> -> tensor<3xf32>`

    On i1, add is OR and mul is AND. argmin and argmax give an i64: the first row-major position within the axes.
    min and max raise on an empty axis, unless they are marked `or_identity`: then they give the dtype's far end.
    """

    name = "ten.reduce"
    axes = prop_def(IntsAttr)
    or_identity = opt_prop_def(UnitAttr)
    assembly_format = (
        "$combiner $input `axes` $axes (`or_identity` $or_identity^)? attr-dict `:` type($input) `->` type($result)"
    )

    def __init__(self, tensor: SSAValue, axes: Iterable[int], kind: Combiner, *, or_identity: bool = False) -> None:
        dtype = I64 if kind.finds_position else types.dtype_of(tensor)
        self.infer([tensor], dtype, axes=IntsAttr(tuple(axes)), combiner=WordAttr(kind.value))
        self.or_identity = UnitAttr() if or_identity else None

    def applied_to(self, tensor: SSAValue, axes: Iterable[int]) -> "ReduceOp":
        """The same reduction of another tensor."""
        return ReduceOp(tensor, axes, self.kind, or_identity=self.or_identity is not None)

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return tuple(size for axis, size in enumerate(shapes[0]) if axis not in self.axes.data)

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        if self.kind.finds_position or (self.kind in (Combiner.MIN, Combiner.MAX) and self.or_identity is None):
            for axis in self.axes.data:
                message = f"cannot take the {self.kind.value} of no elements: axis {axis} has size {{0}}"
                yield Requirement(shapes[0][axis], 1, INT_MAX, "shape", message)

    def verify_form(self) -> None:
        verify_combiner(self.combiner, types.dtype_of(self.input), f"{PLAIN_COMBINERS} argmin argmax")
        self.expect_dtype(I64 if self.kind.finds_position else types.dtype_of(self.input), self.result)
        self.expect_axes(self.axes.data, types.rank(self.input))


class AxisOp(CombiningOp):
    axis = prop_def(NumberAttr)

    def verify_form(self) -> None:
        verify_combiner(self.combiner, self.dtype, PLAIN_COMBINERS)
        self.expect_dtype(self.dtype, self.input)
        self.expect_axes([self.axis.data], types.rank(self.input))


@irdl_op_definition
class ScanOp(AxisOp):
    """Element i combines elements 0 to i of one axis: `ten.scan add %x axis 1 : tensor<2x3xf32> -> tensor<2x3xf32>`."""

    name = "ten.scan"
    assembly_format = "$combiner $input `axis` $axis attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, axis: int, kind: Combiner) -> None:
        self.setup([tensor], [tensor.type], axis=NumberAttr(axis), combiner=WordAttr(kind.value))


def _verify_block_size(block: NumberAttr) -> None:
    if not 0 < block.data <= algebra.MAX_SIZE:
        raise VerifyException(f"the block size must be from 1 to {algebra.MAX_SIZE}, not {block.data}")


@irdl_op_definition
class PartialReduceOp(AxisOp):
    """Internal. One result for each block of an axis; the last block may be short.

    `ten.partial_reduce add %x axis 0 block 32 : tensor<100x8xf32> -> tensor<4x8xf32>`
    """

    name = "ten.partial_reduce"
    block = prop_def(NumberAttr)
    assembly_format = "$combiner $input `axis` $axis `block` $block attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, axis: int, block: int, kind: Combiner) -> None:
        dtype = types.dtype_of(tensor)
        self.infer([tensor], dtype, axis=NumberAttr(axis), block=NumberAttr(block), combiner=WordAttr(kind.value))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        shape = shapes[0]
        axis = self.axis.data
        return (*shape[:axis], algebra.ceildiv(shape[axis], self.block.data), *shape[axis + 1 :])

    def verify_form(self) -> None:
        super().verify_form()
        _verify_block_size(self.block)


class ProductOp(TensorOp):
    """A product of [batch..., m, k] and [batch..., k, n]."""

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return (*shapes[0][:-1], shapes[1][-1])

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        lhs, rhs = shapes
        yield from same_shapes([lhs[:-2], rhs[:-2]], "the batches of a matrix product")
        yield equal(lhs[-1], rhs[-2], "cannot multiply matrices with {0} columns and {1} rows")
        yield from addressable(self.shape(shapes, exprs))

    def verify_form(self) -> None:
        self.expect_dtype(self.dtype, self.lhs, self.rhs)
        self.expect_rank(max(types.rank(self.lhs), 2), self.lhs, self.rhs)
        if self.dtype == BOOL:
            raise VerifyException("not defined for elements of type i1")


@irdl_op_definition
class DotOp(ProductOp):
    """A batched matrix product: `ten.dot %a, %b : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>`."""

    name = "ten.dot"
    assembly_format = "operands attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        self.infer([lhs, rhs], types.dtype_of(lhs))


@irdl_op_definition
class IntegerDotOp(ProductOp):
    """Internal. A product of narrow integers, summed in i32. The left side is i8, ui8 or i16, and the right one i8.

    `ten.integer_dot %a, %b : tensor<2x64xui8>, tensor<64x4xi8> -> tensor<2x4xi32>`

    With `small`, no element of the right side is further than 64 from 0, so that a pair of products fits i16.
    """

    name = "ten.integer_dot"
    small = opt_prop_def(UnitAttr)
    assembly_format = "operands (`small` $small^)? attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue, *, is_small: bool = False) -> None:
        self.infer([lhs, rhs], I32)
        self.small = UnitAttr() if is_small else None

    def verify_form(self) -> None:
        if types.dtype_of(self.lhs) not in (I8, U8, I16):
            raise VerifyException(f"expected elements of type i8, ui8 or i16, found {self.lhs.type}")
        self.expect_dtype(I8, self.rhs)
        self.expect_dtype(I32, self.result)
        self.expect_rank(max(types.rank(self.lhs), 2), self.lhs, self.rhs)


@irdl_op_definition
class PartialDotOp(ProductOp):
    """Internal. One product for each block of k, stacked on a new first axis.

    `ten.partial_dot %a, %b block 256 : tensor<2x1000xf32>, tensor<1000x4xf32> -> tensor<4x2x4xf32>`
    """

    name = "ten.partial_dot"
    block = prop_def(NumberAttr)
    assembly_format = "operands `block` $block attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue, block: int) -> None:
        self.infer([lhs, rhs], types.dtype_of(lhs), block=NumberAttr(block))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return (algebra.ceildiv(shapes[0][-1], self.block.data), *super().shape(shapes, exprs))

    def verify_form(self) -> None:
        super().verify_form()
        _verify_block_size(self.block)
