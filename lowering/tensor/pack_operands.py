"""Put the right side of a product into panels once, where its kernel would otherwise do so again and again.

    %panels = ten.keep (%b, seen as [panel, term, column])
    %c = ten.dot %a, (%panels, seen as [term, column] again)

The kernel finds that it can read such a view in place. Constant weights are packed here and now, and `hoist` takes
the packing of other weights out of loops. In a product of narrow integers, the few terms that one instruction
multiplies lie side by side in each column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc import reference
from mlc.base import algebra, target
from mlc.base.algebra import ZERO, Expr, Var
from mlc.base.constants import Constant
from mlc.base.dtypes import Array
from mlc.base.spec import MAX_RANK
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Movement, is_free
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.epilogues import is_pad
from mlc.lowering.analysis.layout import Layout, viewed, views
from mlc.lowering.analysis.weights import Derivation, reads_behind
from mlc.lowering.kernels.matmul.blocking import PACKING_TILES, RegisterTile
from mlc.lowering.rewriting import TensorPass, ancestors, insert_before, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.simplify import SizedPattern


def _tile(op: ten.ProductOp, sizes: ten.Sizes) -> RegisterTile:
    return RegisterTile.of(op, sizes, target.current())


def can_pack(op: ten.ProductOp, sizes: ten.Sizes) -> bool:
    """Whether the right side may be packed: it is not packed already, and storing it would not expand a view."""
    grows = any(isinstance(view, ten.BroadcastOp | ten.WindowOp) for view in views(op.rhs))
    is_settled = isinstance(viewed(op.rhs).owner, ten.KeepOp) or isinstance(op.parent_op(), ten.FusionOp)
    return not (grows or is_settled or types.rank(op.rhs) + 2 > MAX_RANK or 0 in sizes.shape(op.rhs))


def pack(op: ten.ProductOp, sizes: ten.Sizes, insert: Callable[[ten.TensorOp], object]) -> None:
    """Give the product a right side that is stored in panels, and viewed in its old shape.

    `insert` adds each new op.
    """

    def add(new: ten.TensorOp) -> SSAValue:
        insert(new)
        return new.result

    shape = sizes.shape(op.rhs)
    tile = _tile(op, sizes)
    value = op.rhs
    *batch, depth, n = shape
    groups, panels = algebra.ceildiv(depth, tile.group), algebra.ceildiv(n, tile.columns)
    filled = (*batch, groups * tile.group, panels * tile.columns)
    corner = [0] * len(shape)
    steps = [1] * len(shape)
    if filled != shape:
        zero = add(ten.ConstantOp(Constant.of(np.zeros((), types.dtype_of(value)))))
        value = add(ten.UpdateSliceOp(add(ten.BroadcastOp(zero, filled)), value, corner, steps))
    if tile.group == 1:
        split = (depth, panels, tile.columns)
        order = (1, 0, 2)
    else:
        split = (groups, tile.group, panels, tile.columns)
        order = (2, 0, 3, 1)
    there = [*range(len(batch)), *(len(batch) + axis for axis in order)]
    kept = add(ten.KeepOp(add(ten.TransposeOp(add(ten.ReshapeOp(value, (*batch, *split))), there))))
    value = add(ten.ReshapeOp(add(ten.TransposeOp(kept, np.argsort(there).tolist())), filled))
    op.operands[1] = value if filled == shape else add(ten.SliceOp(value, corner, shape, steps))


class PackWidenedWeights(SizedPattern):
    """Pack the narrow constants that weights are decoded from, and leave the decoding to the kernel."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.DotOp | ten.PartialDotOp, rewriter: PatternRewriter) -> None:
        derivation = Derivation.of(op.rhs)
        if derivation is None or not derivation.is_widened or isinstance(op.parent_op(), ten.FusionOp):
            return
        rewriter.notify_op_modified(op)  # no other pattern is to store them
        shape = self.sizes.shape(op.rhs)
        counters = [Var.counter(None, ZERO, size) for size in shape]
        index = tuple(ZERO if size == 1 else counter.expr for size, counter in zip(shape, counters, strict=True))
        *_, term, column = counters
        for source, position, reader in list(reads_behind(op.rhs, index, self.sizes)):
            varying = [axis for axis, e in enumerate(position) if column in e.vars]
            is_array = isinstance(constant := source.owner, ten.ConstantOp) and not constant.value.data.is_splat
            if is_array and reader is not None and len(varying) == 1 and position[varying[0]] == column.expr:
                others = [axis for axis in range(len(position)) if axis not in varying]
                others.sort(key=lambda axis: -_period(position[axis], term))
                self.put_in_panels(source, reader, [*others, *varying], _tile(op, self.sizes).columns)

    def put_in_panels(self, source: SSAValue, reader: Operation, order: list[int], width: int) -> None:
        """Give the reader a view of [panel, the other axes in this order, column] in place of the constant."""

        def add(new: ten.TensorOp) -> SSAValue:
            return insert_before(new, reader).result

        array = cast(ten.ConstantOp, source.owner).value.data.array
        moved = array.transpose(order)
        *others, n = moved.shape
        if n % width:
            moved = np.pad(moved, [*[(0, 0)] * len(others), (0, -n % width)])
        panels = np.moveaxis(moved.reshape(*others, -1, width), -2, 0)
        axis = order[-1]
        last = len(order)
        back = [k for old in range(last) for k in ((0, last) if old == axis else (1 + order.index(old),))]
        filled = [moved.shape[-1] if k == axis else size for k, size in enumerate(array.shape)]
        value = add(ten.ReshapeOp(add(ten.TransposeOp(add(ten.ConstantOp(Constant.of(panels))), back)), filled))
        if n % width:
            value = add(ten.SliceOp(value, [0] * last, array.shape, [1] * last))
        reader.operands = [value if operand is source else operand for operand in reader.operands]


def _period(e: Expr, term: Var) -> int:
    """After how many terms an index first changes. One that never does comes before all others."""
    depth = term.bounds[1] + 1

    def at(number: int) -> Expr:
        return e.substitute(lambda var: algebra.expr(number) if var is term else None)

    if term not in e.vars:
        return depth
    first = at(0)
    return next((number for number in range(1, depth) if depth % number == 0 and at(number) != first), depth)


class PackRightSide(SizedPattern):
    def is_worth_packing(self, op: ten.ProductOp) -> bool:
        """Whether one packing serves many uses: of a constant, in a loop, or by many blocks of a tall left side."""
        source = viewed(op.rhs).owner
        chain = list(views(op.rhs))
        if isinstance(source, ten.ConstantOp):
            return not is_free(source) and all(None not in types.static_shape(view.result) for view in chain)
        loop = next((outer for outer in ancestors(op) if isinstance(outer, ctl.LoopOp)), None)
        moves = loop is None or any(loop.is_ancestor(value.owner) for view in chain for value in view.operands[1:])
        if loop is not None and not moves and not loop.is_ancestor(source):
            return True
        is_tall = estimate(self.sizes.shape(op.lhs)[-2]) > PACKING_TILES * _tile(op, self.sizes).rows
        return is_tall and 1 not in Layout.of(op.rhs, self.sizes).strides[-2:]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ProductOp, rewriter: PatternRewriter) -> None:
        if can_pack(op, self.sizes) and self.is_worth_packing(op):
            pack(op, self.sizes, rewriter.insert)


class FoldKept(SizedPattern):
    """Rearrange a constant now, in place of a `ten.keep` that would do so at run time."""

    def evaluated(self, value: SSAValue) -> Array | None:
        chain = list(views(value))
        source = viewed(value).owner
        if (derivation := Derivation.of(viewed(value))) is not None and derivation.is_computable(self.sizes):
            array = derivation.evaluated()
        elif isinstance(source, ten.UpdateSliceOp) and is_pad(source, source.update):
            array = self.computed(source, [self.evaluated(tensor) for tensor in source.tensors])
        else:
            return None
        for view in reversed(chain):
            array = self.computed(view, [array])
        return array

    def computed(self, op: Movement | ten.UpdateSliceOp, operands: list[Array | None]) -> Array | None:
        arrays = [array for array in operands if array is not None]
        groups = self.sizes.exprs(op)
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
            rewrite(function, PackWidenedWeights(sizes), PackRightSide(sizes))
            rewrite(function, FoldKept(sizes))
