"""Fuse for a GPU, as `tensor/fuse.py` does for a CPU, but leave out the fusions that would serialise a kernel.

sort(sum(x, axis=1))    =>      two kernels, since each thread of the sort would loop over rows of its own
"""

from dataclasses import dataclass
from typing import ClassVar

from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Demand
from mlc.lowering.gpu.from_tensors import has_algorithm
from mlc.lowering.gpu.split_reductions import ENOUGH_BLOCKS, ROW_PIECE
from mlc.lowering.tensor.fuse import Fuse
from mlc.lowering.tensor.fusion_plan import FusionGroup, FusionPlan


class GPUPlan(FusionPlan):
    HAS_EPILOGUES = False

    def can_loop_in(self, group: FusionGroup) -> bool:
        """Not in a sort, a scan or the like.

        Each of its threads takes a few elements, and would loop for each in turn.
        """
        return not (group.ops and has_algorithm(group.ops[0]))

    def suits_reduction(self, op: ten.ReduceOp, group: FusionGroup, demand: Demand) -> bool:
        """Not for a few long rows, since a fused reduction ties each row to one block of threads."""
        if demand.loops and group.domain is not None and len(demand.loops) < len(group.domain.loops):
            is_long = group.domain.repetitions > 4 * ROW_PIECE * demand.repetitions
            if isinstance(op.input.owner, ten.PartialReduceOp) or (is_long and demand.repetitions < ENOUGH_BLOCKS):
                return False
        return super().suits_reduction(op, group, demand)


@dataclass(frozen=True)
class FuseForGPU(Fuse):
    """Like fuse, but no reduction joins a sort, a scan or the like."""

    name = "fuse-for-gpu"
    PLAN: ClassVar[type[FusionPlan]] = GPUPlan
