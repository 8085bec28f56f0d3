"""Wrap the ops of each kernel in a `ten.fusion`. `fusion_plan.py` decides which ops those are.

    %e = ten.exp %x                     %y = ten.fusion {
    %y = ten.add %e, %b         =>        %e = ten.exp %x
                                          %y = ten.add %e, %b
                                          ctl.yield %y
                                        }

An op that is inlined into several kernels is copied into each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import is_free
from mlc.lowering.analysis.updates import outliving_views
from mlc.lowering.analysis.weights import widening_ops
from mlc.lowering.rewriting import TensorPass, blocks, erase
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.fusion_plan import FusionGroup, FusionPlan, is_fusible


def _sink_free_ops(function: func.FuncOp) -> None:
    """Copy views, splats and widened weights into the regions that use them, where they fuse and need no memory."""
    outliving, widening = outliving_views(function), widening_ops(function)
    for op in list(function.walk(reverse=True, region_first=True)):
        if not (is_free(op) or op in widening) or op in outliving:
            continue
        copies: dict[Block, Operation] = {}
        for use in list(op.results[0].uses):
            user = use.operation
            block = use.operation.parent
            if block is not None and block is not op.parent and is_fusible(user):
                if block not in copies:
                    assert block.first_op is not None
                    block.insert_op_before(copies.setdefault(block, op.clone()), block.first_op)
                user.operands[use.index] = copies[block].results[0]


def _wrap(group: FusionGroup) -> ten.FusionOp:
    body = Block()
    copies: dict[SSAValue, SSAValue] = {}
    for op in reversed(group.ops):
        body.add_op(op.clone_without_regions(copies))
        if op.result in group.kept_rows:
            body.add_op(kept := ten.KeepRowOp(copies[op.result]))
            kept.location = op.location
            copies[op.result] = kept.result
    body.add_op(end := ctl.YieldOp([copies[result] for result in reversed(group.results)]))
    fusion = ten.FusionOp(body)
    fusion.location = end.location = group.ops[0].location
    return fusion


def _fuse_block(block: Block, sizes: ten.Sizes, planner: Callable[[Block], FusionPlan]) -> None:
    plan = planner(block)
    fusions = [_wrap(group) for group in plan.groups]
    for group, fusion in zip(plan.groups, fusions, strict=True):
        block.insert_op_before(fusion, group.ops[0])
        for old, new in zip(reversed(group.results), fusion.results, strict=True):
            sizes.shapes[new] = sizes.shape(old)
            old.replace_all_uses_with(new)
    for op in plan.fused:
        erase(op)
    for op in plan.positions:
        for inner in blocks(op):
            _fuse_block(inner, sizes, planner)


@dataclass(frozen=True)
class Fuse(TensorPass):
    """Group tensor ops into kernels. With merge=false, only views are fused."""

    name = "fuse"
    PLAN: ClassVar[type[FusionPlan]] = FusionPlan
    merge: bool = True

    def run(self, function: func.FuncOp) -> None:
        if not any(isinstance(op, ten.FusionOp | ten.CallOp) for op in walk(function)):
            check_sizes(function)
            _sink_free_ops(function)
            sizes = ten.Sizes()
            widening = widening_ops(function)
            _fuse_block(function.body.block, sizes, lambda block: self.PLAN(block, sizes, widening, merge=self.merge))
