"""Keep fusion from turning an update in place into a copy.

An update writes over its input only if nothing reads that input afterwards. Fusion moves reads later, into the kernels
that want their values, so the plan asks here before it moves one. `analysis.updates` has an example.
"""

from collections.abc import Callable, Mapping

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue

from mlc.dialects import control as ctl
from mlc.dialects import signature
from mlc.dialects import tensor as ten
from mlc.lowering.analysis import updates
from mlc.lowering.analysis.access import Demand, Reshaping, Update, is_free
from mlc.lowering.analysis.cost import element_count


class InPlaceUpdates:
    """The tensors that the ops of one block are meant to overwrite."""

    def __init__(self, positions: Mapping[Operation, int], sizes: ten.Sizes) -> None:
        self._positions = positions
        self._sizes = sizes
        self._overwritten_at: dict[SSAValue, int] = {}  # the position of the op that overwrites each tensor
        for op, position in positions.items():
            if isinstance(op, Update | ten.InsertOp | ctl.LoopOp | ctl.BranchOp):
                targets = filter(_can_be_overwritten, updates.overwriters(op))
                self._overwritten_at.update(dict.fromkeys(targets, position))

    def lies_between(self, start: int, end: int) -> bool:
        """Whether an op that moves from one position to the other would pass an update, or land in one."""
        return any(start < position <= end for position in self._overwritten_at.values())

    def resolve_conflicts(self, op: ten.UpdateSliceOp, may_fuse: Callable[[ten.TensorOp], bool]) -> list[SSAValue]:
        """The values to store before an update whose new elements are computed from many that it overwrites.

        An update of nearly the whole tensor instead stops being in place, since it then copies only a thin border.
        """
        target = updates.unreshaped(op.input)
        if self._overwritten_at.get(target) != self._positions[op]:
            return []
        written = self._count(op.update)
        conflicting = sum(conflict.elements for conflict in updates.conflicts(op, self._sizes, may_fuse))
        if conflicting < max(written, 1):
            return []
        if updates.is_nearly_all(op.update, op.input, self._sizes):
            del self._overwritten_at[target]
            return []
        source = updates.underlying(op.update)
        is_computed = isinstance(source.owner, ten.TensorOp) and source is not updates.underlying(op.input)
        return [source] if is_computed and self._count(source) <= written else []

    def is_blocked_by(
        self, op: ten.TensorOp, last: ten.TensorOp, wanted: set[Demand | None], update_domain: Demand | None
    ) -> bool:
        """Whether some update would have to copy its tensor if `op` moved into the kernel that ends with `last`.

        In a chain of views, only the op with the fewest elements counts as blocking, so that is the one to be stored.
        """
        destination = self._positions[last]
        for operand in op.tensors:
            source = updates.underlying(operand)
            overwritten_at = self._overwritten_at.get(source, -1)
            reaches_update = self._positions[op] < overwritten_at <= destination
            if not reaches_update or not self._is_smallest(op, operand):
                continue
            if overwritten_at < destination:
                storing_saves_little = is_free(op) and updates.is_nearly_all(op.result, source, self._sizes)
                if not storing_saves_little:
                    return True
            elif isinstance(last, Update) and self._reads_written_elements(op, last, wanted, update_domain):
                return True
        return False

    def _reads_written_elements(
        self, op: ten.TensorOp, update: Update, wanted: set[Demand | None], update_domain: Demand | None
    ) -> bool:
        """Whether the op, inside the update's own kernel, might read an element that the kernel has overwritten."""
        if updates.unreshaped(op.result) is updates.unreshaped(update.input):
            return False  # it only reshapes the tensor that is updated

        def is_fused(other: Operation) -> bool:
            return other is op or is_free(other)

        return any(updates.conflicts(update, self._sizes, is_fused, op.result, wanted, update_domain))

    def _is_smallest(self, op: ten.TensorOp, operand: SSAValue) -> bool:
        """Whether no view between the op and the tensor that it reads has fewer elements than the op."""
        if isinstance(op, Reshaping) and updates.unreshaped(operand) is updates.underlying(operand):
            return False  # it is that tensor's memory, so cannot be stored apart from it
        while isinstance(view := operand.owner, ten.TensorOp) and view.tensors and is_free(view):
            if self._count(operand) < self._count(op.result):
                return False
            operand = view.operands[0]
        return isinstance(op, ten.SliceOp | ten.GatherOp) or self._count(op.result) <= self._count(operand)

    def _count(self, value: SSAValue) -> int:
        return element_count(value, self._sizes)


def _can_be_overwritten(tensor: SSAValue) -> bool:
    """Whether an update can reuse the tensor's memory. It cannot for a constant, a view or a read-only input."""
    if isinstance(tensor, BlockArgument) and isinstance(function := tensor.block.parent_op(), func.FuncOp):
        return signature.has_writes(function)
    op = tensor.owner
    return not isinstance(op, Operation) or not (isinstance(op, ten.ConstantOp) or is_free(op))
