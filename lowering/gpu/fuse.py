"""Fusion for a GPU."""

from dataclasses import dataclass
from typing import ClassVar

from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Demand
from mlc.lowering.gpu.from_tensors import has_algorithm
from mlc.lowering.gpu.split_reductions import ENOUGH_BLOCKS, ROW_PIECE
from mlc.lowering.tensor.fuse import Fuse
from mlc.lowering.tensor.fusion_plan import Group, Plan


class GPUPlan(Plan):
    HAS_EPILOGUES = False

    def can_loop_in(self, group: Group) -> bool:
        """An algorithm gives each thread a few elements of its operand, and a loop behind each would be serial."""
        return not (group.ops and has_algorithm(group.ops[0]))

    def suits_reduction(self, op: ten.ReduceOp, group: Group, demand: Demand) -> bool:
        """A reduction for each row ties that row to one block, which is wrong for a few long rows."""
        if demand.loops and group.domain is not None and len(demand.loops) < len(group.domain.loops):
            is_long = group.domain.repetitions > 4 * ROW_PIECE * demand.repetitions
            if isinstance(op.input.owner, ten.PartialReduceOp) or (is_long and demand.repetitions < ENOUGH_BLOCKS):
                return False
        return super().suits_reduction(op, group, demand)


@dataclass(frozen=True)
class FuseForGPU(Fuse):
    """Like fuse, but no reduction joins a sort, a scan or the like."""

    name = "fuse-for-gpu"
    PLAN: ClassVar[type[Plan]] = GPUPlan
