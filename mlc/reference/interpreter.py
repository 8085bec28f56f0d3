"""Runs a block of `ten` and `ctl` ops, one op at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from mlc.base import algebra
from mlc.base.errors import AllocationError, Error, IRError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.dialects.index import Groups, IndexedOp
from mlc.reference import ops

Watch: TypeAlias = Callable[[int], None]
"""A callback that is told the number of elements that each op is about to make, and may raise to stop it."""


def evaluate(block: Block, arguments: Sequence[Any] = (), watch: Watch | None = None) -> list[Any]:
    """Run a block on these arguments, and give the operands of its terminator.

    A tensor is an array, an index an int, and a scalar a 0-d array.
    """
    return _Interpreter(watch).run(block, arguments)


class _Interpreter:
    def __init__(self, watch: Watch | None) -> None:
        self.watch = watch
        self.values: dict[SSAValue, Any] = {}

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            operands = [
                self.values[value] for value in (op.plain_operands if isinstance(op, IndexedOp) else op.operands)
            ]
            if op is block.last_op:
                return operands
            try:
                self.values.update(zip(op.results, self.step(op, operands), strict=True))
            except Error as error:
                error.place = error.place or place_of(op)
                raise
            except MemoryError as error:
                raise AllocationError(str(error), place_of(op)) from None
        raise AssertionError("a block ends with a terminator")

    def step(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        """The results of one op, given the values of its operands other than those in its index expressions."""
        exprs = op.read(lambda value: algebra.expr(self.values[value])) if isinstance(op, IndexedOp) else ()
        numbers = [tuple(cast(int, e.value) for e in group) for group in exprs]
        if self.watch is not None:
            self.watch(_element_count(op, operands, exprs))
        match op:
            case ten.FromElementsOp():
                elements = [np.int64(x).astype(op.dtype) if isinstance(x, int) else x.view(op.dtype) for x in operands]
                return [np.array(elements, op.dtype).reshape(cast(tuple[int, ...], types.static_shape(op.result)))]
            case ten.InsertOp():
                ops.enforce_requirements(op, operands[:1], numbers)
                changed = operands[0].copy()
                changed[numbers[0]] = operands[1].view(op.dtype)
                return [changed]
            case ten.TensorOp():
                return [ops.compute(op, operands, numbers)]
            case ten.ExtractOp():
                ops.enforce_requirements(op, operands, numbers)
                element = np.asarray(operands[0][numbers[0]])
                return [min(int(element), algebra.INT_MAX) if types.is_index(op.result) else element]
            case ten.WithRuleOp():
                return operands[: len(op.results)]
            case ten.DimOp():
                return [operands[0].shape[op.axis.data]]
            case ten.SizeOp():
                return [(numbers[0][0] - algebra.INT_MIN) % 2**64 + algebra.INT_MIN]
            case ctl.CheckOp():
                ops.enforce(op.requirement(exprs))
                return []
            case ctl.IfOp():
                return self.run(op.regions[0 if operands[0] else 1].block, [])
            case ctl.SwitchOp():
                ops.enforce(ctl.index_in_range(algebra.expr(operands[0]), len(op.cases), "a switch"))
                return self.run(op.regions[int(operands[0])].block, [])
            case ctl.ForOp():
                for counter in range(numbers[0][0], numbers[0][1], op.step.data):
                    operands = self.run(op.body.block, [counter, *operands])
                return operands
            case ten.MapOp():
                return self.map(op, exprs)
            case ctl.WhileOp():
                while self.run(op.test.block, operands)[0]:
                    operands = self.run(op.body.block, operands)
                return operands
            case _:
                raise IRError(f"{op.name} is below the tensor level, so cannot be evaluated")

    def map(self, op: ten.MapOp, exprs: Groups) -> list[Any]:
        for required in op.requirements(exprs):
            ops.enforce(required)
        shapes = [[cast(int, size.value) for size in shape] for shape in op.shapes(exprs)]
        results = [np.empty(shape, types.dtype_of(result)) for shape, result in zip(shapes, op.results, strict=True)]
        for position in range(shapes[0][0]):
            rows = self.run(op.body.block, [position])
            for required in op.row_requirements([tuple(map(algebra.expr, row.shape)) for row in rows], exprs):
                ops.enforce(required)
            for result, row in zip(results, rows, strict=True):
                result[position] = row
        return results


def _element_count(op: Operation, operands: Sequence[Any], exprs: Groups) -> int:
    """How many elements the op is about to make. An op that is no tensor op and no map counts as 1."""
    if isinstance(op, ten.MapOp):
        return algebra.total(map(algebra.product, op.shapes(exprs))).bounds[1]
    if not isinstance(op, ten.TensorOp):
        return 1
    pairs = zip(op.operands, operands, strict=False)
    shapes = [tuple(map(algebra.expr, array.shape)) for value, array in pairs if types.is_tensor(value)]
    return algebra.product(op.shape(shapes, exprs)).bounds[1]
