"""Ops whose indices are data. An index wraps once when it is negative, and raises when it is out of range."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from mlc.base.algebra import Shape
from mlc.base.dtypes import is_integer
from mlc.base.functions import Combiner
from mlc.dialects import types
from mlc.dialects.attributes import IntsAttr, WordAttr
from mlc.dialects.control import Requirement
from mlc.dialects.index import Groups
from mlc.dialects.tensor.base import TensorOp, addressable, same_shapes
from mlc.dialects.tensor.collective import verify_combiner


class GatherScatterOp(TensorOp):
    """An op with one tensor of indices for each of some axes, all of one shape.

    The elements they select have that shape, followed by the axes that are not indexed.
    """

    axes = prop_def(IntsAttr)

    @property
    def checks_elements(self) -> bool:
        return True

    @property
    def index_tensors(self) -> Sequence[SSAValue]:
        return self.operands[len(self.operands) - len(self.axes.data) :]

    def selection_shape(self, shapes: Sequence[Shape]) -> Shape:
        return (*shapes[-1], *(size for axis, size in enumerate(shapes[0]) if axis not in self.axes.data))

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        yield from same_shapes(shapes[-len(self.axes.data) :], "the index arrays")
        yield from addressable(self.selection_shape(shapes))

    def verify_indices(self, indices: Sequence[SSAValue]) -> None:
        self.expect_dtype(self.dtype, self.operands[0])
        self.expect_axes(self.axes.data, types.rank(self.operands[0]))
        if not indices or len(indices) != len(self.axes.data):
            raise VerifyException("expected one tensor of indices for each axis, and at least one")
        self.expect_rank(types.rank(indices[0]), *indices)
        for tensor in indices:
            if not is_integer(types.dtype_of(tensor)):
                raise VerifyException(f"indices must be integers, found {tensor.type}")


@irdl_op_definition
class GatherOp(GatherScatterOp):
    """`ten.gather %table[%rows] axes [0] : tensor<9x4xf32>, tensor<2xi64> -> tensor<2x4xf32>`"""

    name = "ten.gather"
    input = operand_def(TensorType)
    indices = var_operand_def(TensorType)
    assembly_format = (
        "$input `[` $indices `]` `axes` $axes attr-dict `:` type($input) `,` type($indices) `->` type($result)"
    )

    def __init__(self, tensor: SSAValue, indices: Sequence[SSAValue], axes: Iterable[int]) -> None:
        self.infer([tensor, *indices], types.dtype_of(tensor), axes=IntsAttr(tuple(axes)))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return self.selection_shape(shapes)

    def verify_form(self) -> None:
        self.verify_indices(self.indices)


@irdl_op_definition
class ScatterOp(GatherScatterOp):
    """A copy with updates combined into it, in the row-major order of the indices.

    `ten.scatter add %weights into %bins[%i] axes [0] : tensor<2xf32>, tensor<9xf32>, tensor<2xi64> -> tensor<9xf32>`
    """

    name = "ten.scatter"
    input = operand_def(TensorType)
    update = operand_def(TensorType)
    indices = var_operand_def(TensorType)
    combiner = prop_def(WordAttr)
    assembly_format = (
        "$combiner $update `into` $input `[` $indices `]` `axes` $axes attr-dict"
        "`:` type($update) `,` type($input) `,` type($indices) `->` type($result)"
    )

    def __init__(
        self, tensor: SSAValue, indices: Sequence[SSAValue], axes: Iterable[int], update: SSAValue, kind: Combiner
    ) -> None:
        operands = [tensor, update, *indices]
        self.infer(operands, types.dtype_of(tensor), axes=IntsAttr(tuple(axes)), combiner=WordAttr(kind.value))

    @property
    def kind(self) -> Combiner:
        return Combiner(self.combiner.data)

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        yield from super().requirements(shapes, exprs)
        yield from same_shapes([shapes[1], self.selection_shape(shapes)], "the updates and the elements they update")

    def verify_form(self) -> None:
        self.verify_indices(self.indices)
        verify_combiner(self.combiner, self.dtype, "set add mul min max or and")
        self.expect_dtype(self.dtype, self.update)
        self.expect_rank(types.rank(self.indices[0]) + types.rank(self.input) - len(self.indices), self.update)
