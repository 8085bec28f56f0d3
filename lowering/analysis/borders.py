"""Tensors that are another one with a thin border: pads, rolls by a little, a value appended.

Such a tensor need not be stored. Its users test each index, and `peel-borders` then takes the tests out of the bulk of
the loop.
"""

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.cost import estimate

MAX_BORDER = 16  # elements along one axis, both ends together


class Piece(NamedTuple):
    """An operand, and the corner of the result where it lies."""

    tensor: SSAValue
    corner: tuple[Expr, ...]

    def relative(self, index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(i - start for i, start in zip(index, self.corner, strict=True))


def bordered_pieces(op: Operation, sizes: ten.Sizes) -> list[Piece]:
    """The pieces of a tensor with a thin border, the bulk first. For any other op there are none.

    An element comes from the first piece that it lies in.
    """
    if isinstance(op, ten.ConcatOp):
        axis = op.axis.data
        start = ZERO
        pieces = list[Piece]()
        for tensor in op.inputs:
            shape = sizes.shape(tensor)
            pieces.append(Piece(tensor, tuple(start if other == axis else ZERO for other in range(len(shape)))))
            start += shape[axis]
        pieces.sort(key=lambda piece: -estimate(sizes.shape(piece.tensor)[axis]))
    elif isinstance(op, ten.UpdateSliceOp) and set(op.steps.data) == {1}:
        pieces = [Piece(op.update, sizes.read(op)[0]), Piece(op.input, (ZERO,) * len(op.steps.data))]
    else:
        return []
    extents = zip(map(estimate, sizes.shape(op.result)), map(estimate, sizes.shape(pieces[0].tensor)), strict=True)
    is_thin = all(whole - bulk <= min(MAX_BORDER, bulk // 8) for whole, bulk in extents)
    return pieces if is_thin and len(pieces) <= 3 else []


def tests(piece: Piece, index: tuple[Expr, ...], op: ten.TensorOp, sizes: ten.Sizes) -> list[Expr]:
    """Expressions that are all 1 if the index lies in the piece, and of which one is 0 if it does not."""
    found: list[Expr] = []
    axes = zip(index, piece.corner, sizes.shape(piece.tensor), sizes.shape(op.result), strict=True)
    for i, start, extent, size in axes:
        if start != 0:
            found.append(algebra.less(start - 1, i))
        if start + extent != size:
            found.append(algebra.less(i, start + extent))
    return [test for test in found if test != 1]
