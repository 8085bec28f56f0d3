"""Keep the layout that a convolution gives, by moving its transpose past the ops after it until it meets another.

    %y = ten.transpose %nhwc axes [0, 3, 1, 2]            %z0 = ten.exp %nhwc
    %z = ten.exp %y                               =>      %z = ten.transpose %z0 axes [0, 3, 1, 2]

A transpose costs nothing in itself, since it fuses into its users. What moving it changes is the order in which the
values on the way are stored, and which ops can be a product's epilogue. It stops at a join with an input or a carry,
such as a cache of keys, which would have to be rearranged and back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.dialects import func
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc.base import algebra
from mlc.base.algebra import ONE, Shape
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Elementwise, Reshaping
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.layout import viewed
from mlc.lowering.rewriting import TensorPass, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.legalize import BroadcastWhereOperands
from mlc.lowering.tensor.simplify import SizedPattern

T = TypeVar("T")
Order = Sequence[int]  # the axes of a tensor, as they follow one another in memory

REUSES = 16  # of each element of a broadcast operand, from which on it is worth storing in the new order


def _picked(items: Sequence[T], order: Order) -> list[T]:
    return [items[axis] for axis in order]


def _inverse(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _is_computed_here(value: SSAValue) -> bool:
    """Whether a tensor op makes the value. If not, it is an input, a carry or a branch's result, of fixed layout."""
    return isinstance(viewed(value).owner, ten.TensorOp)


class _Rebuilder:
    """Builds an op again, on operands whose axes are in another order."""

    def __init__(self, sizes: ten.Sizes, rewriter: PatternRewriter) -> None:
        self.sizes = sizes
        self.rewriter = rewriter

    def add(self, op: ten.TensorOp) -> SSAValue:
        return self.rewriter.insert(op).result

    def transposed(self, value: SSAValue, order: Order) -> SSAValue:
        if isinstance(first := value.owner, ten.TransposeOp):
            value = first.input
            order = _picked(first.axes.data, order)
        return value if list(order) == sorted(order) else self.add(ten.TransposeOp(value, order))

    def arranged(self, value: SSAValue, shape: Shape, order: Order) -> SSAValue:
        """An operand that broadcasts to `shape`, with its axes in the new order."""
        if isinstance(spread := value.owner, ten.BroadcastOp):
            value = spread.input
        own = (*[ONE] * (len(shape) - types.rank(value)), *self.sizes.shape(value))
        if any(size != 1 for size in own):
            whole = value if types.rank(value) == len(own) else self.add(ten.ReshapeOp(value, own))
            value = self.transposed(whole, order)
            long = [axis for axis in order if own[axis] != 1]
            is_reused = estimate(algebra.product(shape)) >= REUSES * estimate(algebra.product(own))
            if is_reused and long != sorted(long) and isinstance(value.owner, ten.TransposeOp):
                value = self.add(ten.KeepOp(value))
        wanted = tuple(_picked(shape, order))
        return value if self.sizes.shape(value) == wanted else self.add(ten.BroadcastOp(value, wanted))

    def rebuild(self, op: ten.TensorOp, order: Order) -> tuple[SSAValue, Order] | None:
        """The result with its axes in some order, and that order."""
        sizes = self.sizes
        position = _inverse(order)
        shape = sizes.shape(op.result)
        operands = (self.transposed(tensor, order) for tensor in op.tensors)
        match op:
            case ten.TransposeOp():
                return next(operands), [op.axes.data.index(axis) for axis in order]
            case ten.ReduceOp() if not op.kind.finds_position:
                kept = [axis for axis in range(len(order)) if axis not in op.axes.data]
                reduced = op.applied_to(next(operands), sorted(_picked(position, op.axes.data)))
                return self.add(reduced), [kept.index(axis) for axis in order if axis in kept]
            case ten.WindowOp():
                return self.window(op, next(operands), order)
            case ten.ReshapeOp():
                return self.reshape(op, order)
            case _ if len(shape) != len(order):
                return None
            case ten.ResizeOp():
                new = type(op)(next(operands), _picked(shape, order))
            case ten.SliceOp():
                starts, extents = (_picked(group, order) for group in sizes.read(op))
                new = ten.SliceOp(next(operands), starts, extents, _picked(op.steps.data, order))
            case ten.UpdateSliceOp() if _is_computed_here(op.input):
                whole = self.arranged(op.input, shape, order)
                update = self.transposed(op.update, order)
                new = ten.UpdateSliceOp(whole, update, _picked(sizes.read(op)[0], order), _picked(op.steps.data, order))
            case ten.ConcatOp() if all(map(_is_computed_here, op.inputs)):
                new = ten.ConcatOp(list(operands), position[op.axis.data])
            case _ if isinstance(op, Elementwise):
                arranged = [self.arranged(operand, shape, order) for operand in op.operands]
                like = types.tensor_type(tuple(_picked(types.static_shape(op.result), order)), op.dtype)
                new = type(op).create(operands=arranged, result_types=[like])
            case _:
                return None
        return self.add(new), order

    def window(self, op: ten.WindowOp, operand: SSAValue, order: Order) -> tuple[SSAValue, Order]:
        """The windows of a rearranged operand. Its last axis stays last, since loops should run along that."""
        rank = len(order)
        axes = _picked(_inverse(order), op.axes.data)
        slides = sorted(range(len(axes)), key=axes.__getitem__)
        steps, dilations = _picked(op.steps.data, slides), _picked(op.dilations.data, slides)
        found = self.add(ten.WindowOp(operand, sorted(axes), _picked(self.sizes.read(op)[0], slides), steps, dilations))
        moved = [*range(rank - 1), *range(rank, rank + len(axes)), rank - 1]
        return self.transposed(found, moved), _picked([*order, *(rank + slide for slide in slides)], moved)

    def reshape(self, op: ten.ReshapeOp, order: Order) -> tuple[SSAValue, Order] | None:
        """A reshape of a rearranged operand, if it only adds or removes axes of size 1."""
        shapes = self.sizes.shape(op.input), self.sizes.shape(op.result)
        old, new = ([axis for axis, size in enumerate(shape) if size != 1] for shape in shapes)
        if _picked(shapes[0], old) != _picked(shapes[1], new):
            return None
        units = [axis for axis, size in enumerate(shapes[1]) if size == 1]
        after = [*units, *(new[old.index(axis)] for axis in order if axis in old)]
        return self.add(ten.ReshapeOp(self.transposed(op.input, order), _picked(shapes[1], after))), after


@dataclass
class SinkTranspose(SizedPattern):
    from_products: set[SSAValue] = field(default_factory=set[SSAValue])  # whose own order is the one to keep

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.TensorOp, rewriter: PatternRewriter) -> None:
        sources = [source for tensor in op.tensors if isinstance(source := tensor.owner, ten.TransposeOp)]
        sinking = [source for source in sources if source.input in self.from_products]
        if not sinking:
            is_kept = isinstance(op, Elementwise | Reshaping) and not self.from_products.isdisjoint(op.operands)
            if is_kept or isinstance(op, ten.DotOp):
                self.from_products.add(op.result)
            return
        rebuilder = _Rebuilder(self.sizes, rewriter)
        if isinstance(op, ten.WhereOp) and types.rank(sinking[0].result) != types.rank(op.result):
            return
        if rebuilt := rebuilder.rebuild(op, _inverse(sinking[0].axes.data)):
            value, order = rebuilt
            self.from_products.add(value)
            is_in_order = list(order) == sorted(order)
            self.replace(op, value if is_in_order else rebuilder.add(ten.TransposeOp(value, _inverse(order))), rewriter)


@dataclass(frozen=True)
class SinkTransposes(TensorPass):
    """Move the transpose of a product's result past the ops after it, so that layers agree on a layout."""

    name = "sink-transposes"

    def run(self, function: func.FuncOp) -> None:
        if any(isinstance(op, ten.DotOp) for op in walk(function)):
            check_sizes(function)
            rewrite(function, SinkTranspose(ten.Sizes()))
            rewrite(function, BroadcastWhereOperands(ten.Sizes()))  # a rebuilt operand may have lost a `?`
