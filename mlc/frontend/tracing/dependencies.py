"""What a value of a traced program is computed from."""

from collections.abc import Mapping
from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from mlc.base.dtypes import Array
from mlc.base.errors import UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.tracing.scopes import Recording
from mlc.reference import evaluate


class Provenance:
    """Everything that one value depends on."""

    def __init__(self, value: SSAValue, trace: Recording) -> None:
        self._trace = trace
        self.value = value
        self.inputs: set[int] = set()
        """The positions of the inputs whose elements reach it."""
        self.sizes: set[tuple[int, int]] = set()
        """The input and the axis of each dynamic size that reaches it."""
        self.bodies: set[Block] = set()
        """The loops and maps, still being traced, whose counters or carries reach it."""
        self.ops: dict[Operation, None] = {}
        """The ops that compute it, each after those that it needs."""
        self._visit(trace.root.block)

    def _visit(self, root: Block) -> None:
        seen: set[SSAValue] = set()
        pending: list[SSAValue | Operation] = [self.value]  # an op is taken once the values above it have been
        while pending:
            item = pending.pop()
            if isinstance(item, Operation):
                self.ops[item] = None
            elif item not in seen:
                seen.add(item)
                pending += self._sources(item, root)

    def _sources(self, value: SSAValue, root: Block) -> list[SSAValue | Operation]:
        """Note the input, size or body that a value is. If an op computes it, give that op and what it needs."""
        if isinstance(value, BlockArgument):
            if value.block is root:
                self.inputs.add(value.index)
            else:
                self.bodies.add(value.block)
            return []
        if value in self._trace.differentiated:  # Evaluating it would lose its derivative, even if it is a constant.
            self.bodies.add(root)
            return []
        op = cast(Operation, value.owner)
        if isinstance(op, ten.DimOp) and op.input.owner is root:
            self.sizes.add((cast(BlockArgument, op.input).index, op.axis.data))
            return [op]
        operands = [operand for inner in op.walk() for operand in inner.operands]
        return [op, *(operand for operand in operands if not op.is_ancestor(operand.owner))]

    @property
    def is_constant(self) -> bool:
        return not (self.inputs or self.sizes or self.bodies)

    def evaluate(self, inputs: Mapping[int, Array] | None = None) -> Array:
        """The value, given those of the inputs that it depends on."""
        given = inputs or {}
        arguments = [self._trace.root.block.args[position] for position in given]
        block = Block(arg_types=[argument.type for argument in arguments])
        copies: dict[SSAValue, SSAValue] = dict(zip(arguments, block.args, strict=True))
        block.add_ops([op.clone(copies) for op in self.ops])
        block.add_op(ctl.YieldOp([copies[self.value]]))
        return evaluate(block, list(given.values()))[0]


class UnknownValueError(UnsupportedError):
    """Python needs a value that exists only at run time. Unrolling one of `bodies`, if there are any, may reveal it."""

    bodies: frozenset[Block] = frozenset()
