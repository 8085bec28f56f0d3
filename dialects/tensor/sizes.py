"""The symbolic shape of every tensor."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base import algebra
from mlc.base.algebra import MAX_SIZE, Expr, Shape, Var
from mlc.base.spec import Port
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects.index import MAX_WEIGHT, Groups, IndexedOp, Symbols
from mlc.dialects.tensor.base import TensorOp
from mlc.dialects.tensor.derivatives import WithRuleOp
from mlc.dialects.tensor.kernels import CallOp, FusionOp
from mlc.dialects.tensor.mapping import MapOp
from mlc.dialects.tensor.sources import DimOp, ExtractOp, SizedOp, SizeOp


class Sizes(Symbols):
    """Shapes as expressions in a few index values, so that sizes which are equal compare equal.

    A size that follows from no other (an input's, a carry's) is a `ten.dim` right after the tensor's definition,
    and one whose expression has grown too long is a `ten.size`. Asking for a shape inserts those ops if need be.
    """

    def __init__(self) -> None:
        super().__init__()
        self.shapes: dict[SSAValue, Shape] = {}
        self._ports: dict[func.FuncOp, Sequence[Port]] = {}

    def shape(self, value: SSAValue) -> Shape:
        pending = [value]  # not by recursion, because a chain of ops can be very long
        while pending:
            if pending[-1] in self.shapes:
                pending.pop()
            elif missing := [source for source in self._sources(pending[-1]) if source not in self.shapes]:
                pending += missing
            else:
                tensor = pending.pop()
                self.shapes[tensor] = self._infer(tensor)
        return self.shapes[value]

    def exprs(self, op: Operation) -> Groups:
        return self.read(op) if isinstance(op, IndexedOp) else ()

    def requirements(self, op: Operation) -> list[ctl.Requirement]:
        """What the op needs of sizes that cannot be proved."""
        shapes = (self.shape(operand) for operand in op.operands if types.is_tensor(operand))
        if isinstance(op, TensorOp | ExtractOp):
            needed = op.requirements(list(shapes), self.exprs(op))
        elif isinstance(op, MapOp):
            needed = op.requirements(self.read(op))
        elif isinstance(op, ctl.YieldOp) and isinstance(parent := op.parent_op(), MapOp):
            needed = parent.row_requirements(list(shapes), self.read(parent))
        else:
            return []
        return [required for required in needed if not required.is_proved]

    def _define(self, value: SSAValue) -> Expr:
        if isinstance(dim := value.owner, DimOp):
            return self.shape(dim.input)[dim.axis.data]
        return super()._define(value)

    def _sources(self, value: SSAValue) -> list[SSAValue]:
        """The tensors whose shapes determine this one's."""
        if None not in types.static_shape(value):
            return []
        if isinstance(op := value.owner, FusionOp):
            return [ctl.yielded(op.body.block)[cast(OpResult, value).index]]
        if isinstance(op, WithRuleOp):
            return [op.values[cast(OpResult, value).index]]
        return op.tensors if isinstance(op, TensorOp) and not isinstance(op, SizedOp) else []

    def _infer(self, value: SSAValue) -> Shape:
        static = types.static_shape(value)
        op = value.owner
        if None not in static:
            return tuple([algebra.expr(cast(int, size)) for size in static])
        shapes = [self.shapes[source] for source in self._sources(value)]
        if isinstance(op, TensorOp):
            return tuple(self._bounded(size, op) for size in op.shape(shapes, self.exprs(op)))
        if isinstance(op, CallOp):
            return self.read(op)[cast(OpResult, value).index]
        if isinstance(op, MapOp):
            return op.shapes(self.read(op))[cast(OpResult, value).index]
        if shapes:
            return shapes[0]
        return tuple(self._dim(value, axis) if n is None else algebra.expr(n) for axis, n in enumerate(static))

    def _bounded(self, size: Expr, op: Operation) -> Expr:
        if size.weight <= MAX_WEIGHT:
            return size
        named = SizeOp(size)
        named.location = op.location
        fusion = op.parent_op()
        Rewriter.insert_op(named, InsertPoint.before(fusion if isinstance(fusion, FusionOp) else op))
        return self.known.setdefault(named.result, named.define(named.result, self))

    def _dim(self, value: SSAValue, axis: int) -> Expr:
        value, axis = self._first_with_same_name(value, axis)
        owner = value.owner
        op = owner.first_op if isinstance(owner, Block) else owner.next_op
        while isinstance(op, DimOp) and not (op.input is value and op.axis.data == axis):
            op = op.next_op
        if not isinstance(op, DimOp):
            point = InsertPoint(owner if isinstance(owner, Block) else cast(Block, owner.parent), op)
            Rewriter.insert_op(op := DimOp(value, axis), point)
        if op.result not in self.known:
            self.known[op.result] = Var(op.result, 0, MAX_SIZE).expr
        return self.known[op.result]

    def _first_with_same_name(self, value: SSAValue, axis: int) -> tuple[SSAValue, int]:
        """The first input and axis whose size has the same name as this one."""
        if isinstance(value, BlockArgument) and isinstance(function := value.block.parent_op(), func.FuncOp):
            if function not in self._ports:
                self._ports[function] = signature.inputs(function) if signature.is_public(function) else ()
            ports = self._ports[function]
            if ports and isinstance(name := ports[value.index].shape[axis], str):
                position = next(position for position, port in enumerate(ports) if name in port.shape)
                return function.args[position], ports[position].shape.index(name)
        return value, axis
