"""Let a program take an input with strides, such as `x.T`, `x[:, ::2]` or a sliding window, where it lies.

The input becomes the flat stretch of memory that the view spans, and each op that read it reads a view of that:

    @main(%x: tensor<?x3xf32>)      =>      @main(%x: tensor<?xf32>, %shape: tensor<0x?x3xf32>)
      ten.exp %x                              %view = ten.window %x size [3] step [8] dilation [2]
                                              ten.exp %view

The second input has no elements. It is there for its sizes.
"""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, ONE, Expr, Var
from mlc.base.spec import Port
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.rewriting import insert_before

OpT = TypeVar("OpT", bound=Operation)


def can_take_strides(function: Operation) -> bool:
    """Whether the program is still made of public tensor ops."""
    is_lowered = signature.is_bufferized(function) or any(type(op) in ten.INTERNAL_OPS for op in walk(function))
    return isinstance(function, func.FuncOp) and not is_lowered and not signature.has_interleaved_inputs(function)


class _View:
    """Builds the view of a span before one op. A stride is in elements, and is 0 for an axis that is repeated."""

    def __init__(self, before: Operation, shape_holder: SSAValue, strides: Sequence[int]) -> None:
        self.before = before
        self.strides = strides
        self.like = types.static_shape(shape_holder)[1:]
        self.shape = [self.size(shape_holder, axis) for axis in range(len(strides))]
        moving = [axis for axis, stride in enumerate(strides) if stride]
        self.order = sorted(moving, key=lambda axis: -abs(strides[axis]))

    def add(self, op: OpT) -> OpT:
        return insert_before(op, self.before)

    def size(self, shape_holder: SSAValue, axis: int) -> Expr:
        if (size := self.like[axis]) is not None:
            return algebra.expr(size)
        return Var(self.add(ten.DimOp(shape_holder, axis + 1)).result, 1, MAX_SIZE).expr

    def extent(self, axes: Sequence[int]) -> Expr:
        """How many elements of the span these axes reach across."""
        return 1 + algebra.total((self.shape[axis] - 1) * abs(self.strides[axis]) for axis in axes)

    def in_memory_order(self, span: SSAValue) -> SSAValue:
        """The span with an axis for each stride other than 0, the largest first. Each window splits off one axis."""
        steps = [abs(self.strides[axis]) for axis in self.order]
        sizes = [self.shape[axis] for axis in self.order]
        if all(step == algebra.product(sizes[k + 1 :]) for k, step in enumerate(steps)):
            return self.add(ten.ReshapeOp(span, sizes)).result
        if len(steps) == 1:
            return self.add(ten.SliceOp(span, [0], sizes, steps)).result
        view = self.add(ten.AsShapeOp(span, [self.extent(self.order)])).result
        for k, step in enumerate(steps[:-2]):
            view = self.add(ten.WindowOp(view, [k], [self.extent(self.order[k + 1 :])], [step], [1])).result
        view = self.add(ten.WindowOp(view, [len(steps) - 2], sizes[-1:], steps[-2:-1], steps[-1:])).result
        return self.add(ten.AsShapeOp(view, sizes)).result

    def of(self, span: SSAValue) -> SSAValue:
        ascending = sorted(self.order)
        view = self.add(ten.TransposeOp(self.in_memory_order(span), map(self.order.index, ascending))).result
        sizes = [self.shape[axis] for axis in ascending]
        steps = [1 if self.strides[axis] > 0 else -1 for axis in ascending]
        starts = [0 if step > 0 else size - 1 for size, step in zip(sizes, steps, strict=True)]
        view = self.add(ten.SliceOp(view, starts, sizes, steps)).result
        with_units = [size if stride else ONE for size, stride in zip(self.shape, self.strides, strict=True)]
        view = self.add(ten.ReshapeOp(view, with_units)).result
        return self.add(ten.BroadcastOp(view, self.shape, self.like)).result


def take_strided(function: func.FuncOp, position: int, strides: Sequence[int]) -> None:
    """Change an input into a span, and add the input for its shape behind all others. The view must not be empty."""
    block = function.body.block
    ports = list(signature.inputs(function))
    port = ports[position]
    old = block.args[position]
    span = block.insert_arg(types.tensor_type((None,), port.dtype), position)
    holder = block.insert_arg(types.tensor_type((0, *types.static_shape(old)), port.dtype), len(block.args))
    views: dict[Block | None, SSAValue] = {}  # a view that is made in another block would be stored
    for reader in [op for op in walk(function) if old in op.operands]:
        if isinstance(reader, ten.DimOp):
            Rewriter.replace_op(reader, ten.DimOp(holder, reader.axis.data + 1))
            continue
        if reader.parent not in views:
            views[reader.parent] = _View(reader, holder, strides).of(span)
        reader.operands = [views[reader.parent] if operand is old else operand for operand in reader.operands]
    block.erase_arg(old)
    longest_name = max((each.name for each in ports), key=len)
    ports[position] = Port(port.name, (None,), port.dtype)
    ports.append(Port(f"{longest_name}.shape", (0, *port.shape), port.dtype))
    function.arg_attrs = signature.input_attributes(ports)
    function.function_type = FunctionType.from_lists(block.arg_types, function.function_type.outputs.data)
