"""Decide which tiny tensors the host keeps in its registers.

Waiting for the device costs more than any amount of scalar arithmetic. So a tiny tensor is the host's only if all
that it follows from is: constants, sizes, counters and inputs of rank 0. One that follows from the device's data stays
there, and is read back only where a loop, a branch or a size needs it. Inside a map, or a loop whose iterations are
independent, one thread runs everything, so there every tiny tensor is a register.

    %i = ten.add %i, %one : tensor<i64>         =>      %i = arith.addi %i, %one : i64
    %total = ten.reduce add %x -> tensor<f32>           stays a tensor on the device
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.rewriting import blocks
from mlc.lowering.tensor.scalarize import Scalarize, can_scalarize, is_tiny


class _Placement:
    def __init__(self, function: func.FuncOp) -> None:
        self.on_device: set[SSAValue] = {argument for argument in function.args if types.rank(argument)}
        self._carries_moved = True
        while self._carries_moved:  # a carry is the host's until a value on the device comes round to it
            self._carries_moved = False
            self._visit(function.body.block)

    def _is_on_device(self, value: SSAValue) -> bool:
        return value in self.on_device or (types.is_tensor(value) and not is_tiny(value))

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, ten.MapOp):
                self.on_device.update(op.results)
            elif ctl.INDEPENDENT in op.attributes or ctl.PROMISED in op.attributes:
                continue
            elif isinstance(op, ctl.LoopOp):
                self._move_carries(op, op.inits)
                for inner in blocks(op):
                    self._visit(inner)
                self._carries_moved |= self._move_carries(op, ctl.yielded(op.body.block))
            elif isinstance(op, ctl.BranchOp):
                for inner in blocks(op):
                    self._visit(inner)
                    pairs = zip(op.results, ctl.yielded(inner), strict=True)
                    self.on_device.update(result for result, value in pairs if self._is_on_device(value))
            elif isinstance(op, ten.TensorOp) and not self._is_for_host(op):
                self.on_device.add(op.result)

    def _is_for_host(self, op: ten.TensorOp) -> bool:
        is_source = isinstance(op, ten.ConstantOp | ten.FromElementsOp)
        return is_source or (can_scalarize(op) and not any(map(self._is_on_device, op.operands)))

    def _move_carries(self, op: ctl.LoopOp, sources: Sequence[SSAValue]) -> bool:
        """Put each carry on the device whose source is there, and return whether any moved."""
        on_host = (position for position, result in enumerate(op.results) if not self._is_on_device(result))
        moved = [position for position in on_host if self._is_on_device(sources[position])]
        for position in moved:
            self.on_device.update([op.results[position], *ctl.carry_arguments(op, position)])
        return bool(moved)


def _pass_by_value(argument: SSAValue, block: Block) -> None:
    """Rebuild an input of rank 0 from its scalar, which a kernel takes as a parameter and so needs no upload."""
    users = [use for use in argument.uses if not isinstance(use.operation, ten.ExtractOp)]
    if users:
        scalar = ten.ExtractOp(argument)
        tensor = ten.FromElementsOp([scalar.result], (), types.dtype_of(argument))
        scalar.location = tensor.location = users[0].operation.location
        Rewriter.insert_op([scalar, tensor], InsertPoint.at_start(block))
        for use in users:
            use.operation.operands[use.index] = tensor.result


@dataclass(frozen=True)
class ScalarizeOnHost(Scalarize):
    """Turn tiny tensors into scalars, except those that would have to be read back from a GPU."""

    name = "scalarize-on-host"

    def prepare(self, function: func.FuncOp) -> set[SSAValue]:
        for argument in function.args:
            if not types.rank(argument):
                _pass_by_value(argument, function.body.block)
        return _Placement(function).on_device
