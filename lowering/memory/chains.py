"""Which tensors are versions of one buffer.

A tensor whose last use updates it in place goes on as that op's result. So does one that a loop carries, or that both
arms of a branch yield, after nothing but such updates. All of a chain can stay in one buffer, whose address never
changes: no slot is swapped or read, and it may even be the caller's own array.
"""

from xdsl.ir import Block, Operation, SSAValue

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.updates import unreshaped
from mlc.lowering.memory.kernels import BufferizedKernels
from mlc.lowering.rewriting import blocks


class Chains:
    """The last uses and the chains of one function, found before any of it is rewritten."""

    def __init__(self, body: Block, kernels: BufferizedKernels) -> None:
        self._kernels = kernels
        self.last_users: dict[Block, dict[SSAValue, Operation]] = {}
        """For each block, the last of its ops to need the elements of each tensor."""
        self.read_inside: dict[Operation, set[SSAValue]] = {}
        """The tensors from outside that the regions of each op use."""
        self.sources: dict[SSAValue, SSAValue] = {}
        """For each result that can be a tensor updated in place, that tensor."""
        self.steady: set[SSAValue] = set()
        """The results of loops whose carry is only ever updated, so stays in one buffer."""
        self._next: dict[tuple[Operation, SSAValue], SSAValue] = {}
        self._visit(body)

    def _visit(self, block: Block) -> set[SSAValue]:
        """Analyse a block, and return the tensors that it uses but does not define."""
        last_users = self.last_users[block] = dict[SSAValue, Operation]()
        for op in block.ops:
            self.read_inside[op] = set[SSAValue]().union(*map(self._visit, blocks(op))) if op.regions else _NONE
            own = map(unreshaped, filter(types.is_tensor, (*op.operands, *op.results)))
            last_users.update(dict.fromkeys([*own, *self.read_inside[op]], op))
            self._link(op)
        return {value for value in last_users if block not in (value.owner, value.owner.parent)}

    def _link(self, op: Operation) -> None:
        """Record each result of the op that can be one of its tensors, updated in place."""
        if isinstance(op, ten.InsertOp):
            self._add(op, unreshaped(op.input), op.result)
        elif isinstance(op, ten.CallOp) and (position := self._kernels.updated_parameter(op.callee.data)) is not None:
            tensors = [unreshaped(argument) for argument in op.arguments]
            if tensors.count(tensors[position]) == 1:
                self._add(op, tensors[position], op.results[0])
        elif isinstance(op, ctl.LoopOp):
            for position, (init, carry) in enumerate(zip(op.inits, op.carries, strict=True)):
                if types.is_tensor(carry) and position in self.ends(carry, op.body.block):
                    self.steady.add(op.results[position])
                    if unreshaped(init) not in self.read_inside[op]:
                        self._add(op, unreshaped(init), op.results[position])
        elif isinstance(op, ctl.BranchOp):
            for tensor in self.read_inside[op]:
                if common := set[int].intersection(*(self.ends(tensor, block) for block in blocks(op))):
                    self._add(op, tensor, op.results[min(common)])

    def _add(self, op: Operation, tensor: SSAValue, result: SSAValue) -> None:
        if (op, tensor) not in self._next:
            self._next[op, tensor], self.sources[result] = result, tensor

    def ends(self, tensor: SSAValue, block: Block) -> set[int]:
        """The positions at which the block yields this tensor, after nothing but updates in place."""
        value: SSAValue | None = tensor
        while value is not None and (user := self.last_users[block].get(value)) is not None:
            if user is ctl.terminator(block):
                return {position for position, operand in enumerate(user.operands) if unreshaped(operand) is value}
            value = self._next.get((user, value))
        return set()


_NONE = set[SSAValue]()
