"""The ops that only complex numbers have: putting them together, taking them apart, and the Fourier transform."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.dtypes import F32, F64, complex_dtype, is_complex, part_dtype
from mlc.dialects import types
from mlc.dialects.attributes import NumberAttr
from mlc.dialects.control import Requirement
from mlc.dialects.index import Groups
from mlc.dialects.tensor.base import TensorOp, same_shapes

MAX_RADIX = 32  # the length of a transform, all of which is held in registers


def _expect_complex(value: SSAValue) -> None:
    if not is_complex(types.dtype_of(value)):
        raise VerifyException(f"expected complex elements, found {value.type}")


class PairOp(TensorOp):
    """An op that takes the real and the imaginary parts of a tensor."""

    real = operand_def(TensorType)
    imaginary = operand_def(TensorType)

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return same_shapes(shapes, "the real and the imaginary parts")

    def verify_form(self) -> None:
        if self.real.type != self.imaginary.type or types.dtype_of(self.real) not in (F32, F64):
            raise VerifyException("the parts must have the same type, with elements of f32 or f64")


@irdl_op_definition
class ComplexOp(PairOp):
    """`ten.complex %x, %y : tensor<4xf32>, tensor<4xf32> -> tensor<4xcomplex<f32>>`"""

    name = "ten.complex"
    assembly_format = "operands attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, real: SSAValue, imaginary: SSAValue) -> None:
        dtype = complex_dtype(types.dtype_of(real))
        self.setup([real, imaginary], [types.tensor_type(types.static_shape(real), dtype)])

    def verify_form(self) -> None:
        super().verify_form()
        self.expect_dtype(complex_dtype(types.dtype_of(self.real)), self.result)


class PartOp(TensorOp):
    """One part of each complex number."""

    PART: ClassVar[int]
    input = operand_def(TensorType)
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue) -> None:
        self.setup([tensor], [types.tensor_type(types.static_shape(tensor), part_dtype(types.dtype_of(tensor)))])

    def verify_form(self) -> None:
        _expect_complex(self.input)
        self.expect_dtype(part_dtype(types.dtype_of(self.input)), self.result)


@irdl_op_definition
class RealOp(PartOp):
    """`ten.real %z : tensor<4xcomplex<f32>> -> tensor<4xf32>`"""

    name = "ten.real"
    PART: ClassVar[int] = 0


@irdl_op_definition
class ImagOp(PartOp):
    """`ten.imag %z : tensor<4xcomplex<f32>> -> tensor<4xf32>`"""

    name = "ten.imag"
    PART: ClassVar[int] = 1


def _verify_radix(op: TensorOp, axis: int) -> None:
    shape = types.static_shape(op.operands[0])
    op.expect_axes([axis], len(shape))
    if not 1 <= (shape[axis] or 0) <= MAX_RADIX:
        raise VerifyException(f"axis {axis} must have a static size from 1 to {MAX_RADIX}")


@irdl_op_definition
class DftOp(TensorOp):
    """The discrete Fourier transform along a short axis. An FFT is a few of these, between reshapes and products.

    `ten.dft %z axis 0 : tensor<4x9xcomplex<f32>> -> tensor<4x9xcomplex<f32>>`
    """

    name = "ten.dft"
    input = operand_def(TensorType)
    axis = prop_def(NumberAttr)
    assembly_format = "$input `axis` $axis attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, axis: int) -> None:
        self.setup([tensor], [tensor.type], axis=NumberAttr(axis))

    def verify_form(self) -> None:
        _expect_complex(self.input)
        self.expect_dtype(self.dtype, self.input)
        _verify_radix(self, self.axis.data)


@irdl_op_definition
class ButterfliesOp(PairOp):
    """Internal. A `ten.dft` on parts. Those of the result are stacked on a new first axis.

    `ten.butterflies %x, %y axis 0 : tensor<4x9xf32>, tensor<4x9xf32> -> tensor<2x4x9xf32>`
    """

    name = "ten.butterflies"
    axis = prop_def(NumberAttr)
    assembly_format = "operands `axis` $axis attr-dict `:` type(operands) `->` type($result)"

    def __init__(self, real: SSAValue, imaginary: SSAValue, axis: int) -> None:
        self.infer([real, imaginary], types.dtype_of(real), axis=NumberAttr(axis))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return (algebra.expr(2), *shapes[0])

    def verify_form(self) -> None:
        super().verify_form()
        self.expect_dtype(self.dtype, self.real)
        _verify_radix(self, self.axis.data)
