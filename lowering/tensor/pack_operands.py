"""Put the right side of a product into panels once, where its kernel would otherwise do so again and again.

    %panels = ten.keep (%b, seen as [panel, term, column])
    %c = ten.dot %a, (%panels, seen as [term, column] again)

The kernel finds that it can read such a view in place. Constant weights are packed here and now, and `hoist` takes
the packing of other weights out of loops.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc import reference
from mlc.base import algebra, target
from mlc.base.constants import Constant
from mlc.base.dtypes import Array, widened
from mlc.base.spec import MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Movement, is_free
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.epilogues import is_pad
from mlc.lowering.analysis.layout import Place, viewed, views
from mlc.lowering.kernels.matmul.blocking import PACKING_TILES, Tile
from mlc.lowering.rewriting import TensorPass, ancestors, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.simplify import SizedPattern


def _tile(op: ten.ProductOp, sizes: ten.Sizes) -> Tile:
    return Tile.of(sizes.shape(op.lhs)[-2], sizes.shape(op.rhs)[-1], widened(op.dtype), target.current())


def can_pack(op: ten.ProductOp, sizes: ten.Sizes) -> bool:
    grows = any(isinstance(view, ten.BroadcastOp | ten.WindowOp) for view in views(op.rhs))
    is_settled = isinstance(viewed(op.rhs).owner, ten.KeepOp) or isinstance(op.parent_op(), ten.FusionOp)
    return not (grows or is_settled or types.rank(op.rhs) == MAX_RANK or 0 in sizes.shape(op.rhs))


def pack(op: ten.ProductOp, sizes: ten.Sizes, insert: Callable[[ten.TensorOp], object]) -> None:
    def add(new: ten.TensorOp) -> SSAValue:
        insert(new)
        return new.result

    (*leading, n), width = (shape := sizes.shape(op.rhs)), _tile(op, sizes).columns
    panels, rank, value = algebra.ceildiv(n, width), len(shape), op.rhs
    filled, corner, steps = (*leading, panels * width), [0] * rank, [1] * rank
    if filled != shape:
        zeros = add(ten.BroadcastOp(add(ten.ConstantOp(Constant.of(np.zeros((), op.dtype)))), filled))
        value = add(ten.UpdateSliceOp(zeros, value, corner, steps))
    swap = [*range(rank - 2), rank - 1, rank - 2, rank]
    kept = add(ten.KeepOp(add(ten.TransposeOp(add(ten.ReshapeOp(value, (*leading, panels, width))), swap))))
    value = add(ten.ReshapeOp(add(ten.TransposeOp(kept, swap)), filled))
    op.operands[1] = value if filled == shape else add(ten.SliceOp(value, corner, shape, steps))


class PackRightSide(SizedPattern):
    def is_worth_packing(self, op: ten.ProductOp) -> bool:
        source, chain = viewed(op.rhs).owner, list(views(op.rhs))
        if isinstance(source, ten.ConstantOp):
            return not is_free(source) and all(None not in types.static_shape(view.result) for view in chain)
        loop = next((outer for outer in ancestors(op) if isinstance(outer, ctl.LoopOp)), None)
        moves = loop is None or any(loop.is_ancestor(value.owner) for view in chain for value in view.operands[1:])
        if loop is not None and not moves and not loop.is_ancestor(source):
            return True
        is_tall = estimate(self.sizes.shape(op.lhs)[-2]) > PACKING_TILES * _tile(op, self.sizes).rows
        return is_tall and 1 not in Place.of(op.rhs, self.sizes).strides[-2:]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ProductOp, rewriter: PatternRewriter) -> None:
        if can_pack(op, self.sizes) and self.is_worth_packing(op):
            pack(op, self.sizes, rewriter.insert)


class FoldKept(SizedPattern):
    """A constant that is to be stored in another order may as well be another constant."""

    def evaluated(self, value: SSAValue) -> Array | None:
        chain, source = list(views(value)), viewed(value).owner
        if isinstance(source, ten.ConstantOp) and source.value.data.stored is not None:
            array = source.value.data.array
        elif isinstance(source, ten.UpdateSliceOp) and is_pad(source, source.update):
            array = self.computed(source, [self.evaluated(tensor) for tensor in source.tensors])
        else:
            return None
        for view in reversed(chain):
            array = self.computed(view, [array])
        return array

    def computed(self, op: Movement | ten.UpdateSliceOp, operands: list[Array | None]) -> Array | None:
        arrays, groups = [array for array in operands if array is not None], self.sizes.exprs(op)
        if len(arrays) < len(operands) or any(e.value is None for group in groups for e in group):
            return None
        if self.sizes.requirements(op):
            return None  # it raises at run time, if it is reached
        return reference.compute(op, arrays, [tuple(e.value or 0 for e in group) for group in groups])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.KeepOp, rewriter: PatternRewriter) -> None:
        if (array := self.evaluated(op.input)) is not None:
            self.replace(op, rewriter.insert(ten.ConstantOp(Constant.of(array))).result, rewriter)


@dataclass(frozen=True)
class PackOperands(TensorPass):
    """Pack the weights of matrix products ahead of their kernels, and at compile time if they are constant."""

    name = "pack-operands"

    def run(self, function: func.FuncOp) -> None:
        if any(isinstance(op, ten.ProductOp | ten.KeepOp) for op in walk(function)):
            check_sizes(function)
            sizes = ten.Sizes()
            rewrite(function, PackRightSide(sizes))
            rewrite(function, FoldKept(sizes))
