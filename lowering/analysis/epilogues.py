"""The ops after a matrix product that its kernel can compute as it finishes each element.

They are elementwise ops and reshapes, and perhaps a pad at the end. Nothing else may use the product or the values on
the way, so the kernel stores one tensor, as it would have anyway.
"""

from collections.abc import Container, Mapping

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from mlc.dialects import signature
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Elementwise, Reshaping, is_free
from mlc.lowering.analysis.layout import viewed

MAX_EPILOGUE = 48  # ops


def is_pad(op: Operation, of: SSAValue) -> bool:
    """Whether the op sets a tensor in a border of one value.

    Inside a kernel any border counts: fusion has chosen the op already, and a border that others use too is an
    argument.
    """
    if not isinstance(op, ten.UpdateSliceOp) or op.update is not of or set(op.steps.data) != {1}:
        return False
    is_in_kernel = isinstance(function := op.parent_op(), func.FuncOp) and not signature.is_public(function)
    return is_in_kernel or (isinstance(fill := viewed(op.input).owner, ten.ConstantOp) and is_free(fill))


def _keeps_order(op: ten.TensorOp, operand: SSAValue, sizes: ten.Sizes) -> bool:
    """Whether each element of the result needs only the operand's element at the same offset."""
    if isinstance(op, Elementwise):
        return sizes.shape(op.result) == sizes.shape(operand)
    return isinstance(op, Reshaping)


def epilogue(
    product: ten.ProductOp, sizes: ten.Sizes, positions: Mapping[Operation, int], taken: Container[Operation] = ()
) -> list[ten.TensorOp]:
    """The longest epilogue of a product, in program order. Its ops must have `positions`, and must not be `taken`."""
    ops: list[ten.TensorOp] = []
    uses = list(product.result.uses)  # of the values so far, by ops that are not yet in the epilogue
    length = 0  # of the longest prefix whose last value is the only one that is used afterwards
    while uses and len(ops) < MAX_EPILOGUE and all(use.operation in positions for use in uses):
        op = min((use.operation for use in uses), key=positions.__getitem__)
        operands = [op.operands[use.index] for use in uses if use.operation is op]
        uses = [use for use in uses if use.operation is not op]
        if not isinstance(op, ten.TensorOp) or op in taken:
            break
        if not uses and len(operands) == 1 and is_pad(op, operands[0]):
            return [*ops, op]
        if not all(_keeps_order(op, operand, sizes) for operand in operands):
            break
        ops.append(op)
        if not uses and not isinstance(op, Reshaping):
            length = len(ops)
        uses += op.result.uses
    return ops[:length]
