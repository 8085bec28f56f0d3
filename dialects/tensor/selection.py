"""Ops that order elements, or choose among them.

Each is told the size of its result. Where that depends on the data, a reduction before the op finds it.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from mlc.base import algebra
from mlc.base.algebra import Expr, Shape
from mlc.base.dtypes import BOOL, F32, F64, I64
from mlc.dialects import types
from mlc.dialects.attributes import NumberAttr, WordAttr
from mlc.dialects.control import Requirement
from mlc.dialects.index import Exprs, Groups, IndexedOp
from mlc.dialects.tensor.base import TensorOp, addressable, equal, same_shapes

MAX_RANKED = 2**32 - 1  # elements along the axis of an argsort, so that a position and a 32-bit key share a word


class OrderingOp(TensorOp):
    """Orders each row along an axis. In both directions equal elements keep their order, and NaN comes last."""

    axis = prop_def(NumberAttr)
    order = prop_def(WordAttr)

    @property
    def is_descending(self) -> bool:
        return self.order.data == "descending"

    def verify_form(self) -> None:
        if self.order.data not in ("ascending", "descending"):
            raise VerifyException(f"unknown order '{self.order.data}': choose from ascending, descending")
        self.expect_real(self.operands[0])
        self.expect_axes([self.axis.data], types.rank(self.operands[0]))


def _order(descending: bool) -> WordAttr:
    return WordAttr("descending" if descending else "ascending")


@irdl_op_definition
class SortOp(OrderingOp):
    """`ten.sort ascending %x axis 1 : tensor<2x9xf32> -> tensor<2x9xf32>`"""

    name = "ten.sort"
    input = operand_def(TensorType)
    assembly_format = "$order $input `axis` $axis attr-dict `:` type($input) `->` type($result)"

    def __init__(self, tensor: SSAValue, axis: int, descending: bool) -> None:
        self.setup([tensor], [tensor.type], axis=NumberAttr(axis), order=_order(descending))

    def verify_form(self) -> None:
        super().verify_form()
        self.expect_dtype(self.dtype, self.input)


@irdl_op_definition
class ArgsortOp(OrderingOp, IndexedOp):
    """Where the first few elements of each sorted row come from. It is both argsort and top-k.

    `ten.argsort descending %x axis 1 first [3] : tensor<2x9xf32> -> tensor<2x3xi64>`
    """

    name = "ten.argsort"
    LABELS: ClassVar = ("first",)
    input = operand_def(TensorType)
    symbols = var_operand_def(IndexType)
    custom_directives = (Exprs,)
    assembly_format = (
        "$order $input `axis` $axis custom<Exprs>($exprs, $symbols) attr-dict `:` type($input) `->` type($result)"
    )

    def __init__(self, tensor: SSAValue, axis: int, descending: bool, count: Expr | int) -> None:
        self.infer([tensor], I64, [[count]], axis=NumberAttr(axis), order=_order(descending))

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        shape = shapes[0]
        axis = self.axis.data
        return (*shape[:axis], exprs[0][0], *shape[axis + 1 :])

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        length = shapes[0][self.axis.data]
        yield Requirement(exprs[0][0], 0, length, "domain", "cannot take the top {0} of {1} elements", (length,))
        message = f"cannot rank {{0}} elements along one axis: the limit is {MAX_RANKED}"
        yield Requirement(length, 0, MAX_RANKED, "memory", message)

    def verify_form(self) -> None:
        super().verify_form()
        self.verify_exprs(1)
        self.expect_dtype(I64, self.result)


@irdl_op_definition
class CompressOp(TensorOp, IndexedOp):
    """The elements of each last-axis row that a mask keeps, in order: cut off at a size, or filled up with zeros.

    `ten.compress %x if %keep size [%count] : tensor<9xf32>, tensor<9xi1> -> tensor<?xf32>`
    """

    name = "ten.compress"
    LABELS: ClassVar = ("size",)
    input = operand_def(TensorType)
    keep = operand_def(TensorType)
    symbols = var_operand_def(IndexType)
    custom_directives = (Exprs,)
    assembly_format = (
        "$input `if` $keep custom<Exprs>($exprs, $symbols) attr-dict`:` type($input) `,` type($keep) `->` type($result)"
    )

    def __init__(self, tensor: SSAValue, keep: SSAValue, size: Expr | int) -> None:
        self.infer([tensor, keep], types.dtype_of(tensor), [[size]])

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return (*shapes[0][:-1], exprs[0][0])

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        return (*same_shapes(shapes, "the array and its mask"), *addressable(self.shape(shapes, exprs)))

    def verify_form(self) -> None:
        self.verify_exprs(1)
        self.expect_dtype(self.dtype, self.input)
        self.expect_dtype(BOOL, self.keep)
        self.expect_rank(max(types.rank(self.input), 1), self.input, self.keep)


@irdl_op_definition
class NmsOp(TensorOp, IndexedOp):
    """Non-maximum suppression of boxes that come best first: which of them are kept.

    A box is two opposite corners. It is kept unless its intersection over union with an earlier kept box is above the
    threshold, or `limit` boxes have been kept. Leading axes are a batch.

    `ten.nms %boxes above %threshold limit [100] : tensor<9x4xf32>, tensor<f32> -> tensor<9xi1>`
    """

    name = "ten.nms"
    LABELS: ClassVar = ("limit",)
    boxes = operand_def(TensorType)
    threshold = operand_def(TensorType)
    symbols = var_operand_def(IndexType)
    custom_directives = (Exprs,)
    assembly_format = (
        "$boxes `above` $threshold custom<Exprs>($exprs, $symbols) attr-dict"
        "`:` type($boxes) `,` type($threshold) `->` type($result)"
    )

    def __init__(self, boxes: SSAValue, threshold: SSAValue, limit: Expr | int) -> None:
        self.infer([boxes, threshold], BOOL, [[limit]])

    def shape(self, shapes: Sequence[Shape], exprs: Groups) -> Shape:
        return shapes[0][:-1]

    def requirements(self, shapes: Sequence[Shape], exprs: Groups) -> Iterable[Requirement]:
        yield equal(shapes[0][-1], algebra.expr(4), "a box has {1} coordinates, not {0}")

    def verify_form(self) -> None:
        self.verify_exprs(1)
        if (dtype := types.dtype_of(self.boxes)) not in (F32, F64):
            raise VerifyException(f"boxes must be f32 or f64, found {self.boxes.type}")
        self.expect_dtype(dtype, self.threshold)
        self.expect_dtype(BOOL, self.result)
        self.expect_rank(max(types.rank(self.boxes), 2), self.boxes)
        self.expect_rank(0, self.threshold)
