"""Decide which ops share a kernel. Nothing here changes the IR.

Ops are visited consumers first, so that all demands for a value are known when its turn comes. A value is then

- inlined, if that computes each element about once, or if it is cheap enough to compute again;
- kept for the length of a row, if one kernel makes several passes over the same row of it;
- or stored: by a kernel over the same shape that comes early enough, else by a kernel of its own.

A matrix product is the exception. It takes its epilogue with it, and what that ends in is stored.

Only cheap values are ever duplicated, and a value is cheap only if all that it would pull in is. So the code grows
linearly with the program, however often values are reused.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from typing import ClassVar

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Shape
from mlc.base.functions import FINDS
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.lowering.analysis import updates
from mlc.lowering.analysis.access import Demand, Relabelling, Update, has_elements, is_free, is_root, reads, reads_once
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.analysis.epilogues import epilogue
from mlc.lowering.analysis.layout import views
from mlc.lowering.rewriting import ancestor_in

CHEAP = 4  # additions
MAX_OPS = 96  # in a kernel
OPS_PER_LOOKUP, MAX_LOOKUPS = 12, 128  # more, so that a walk down a tree keeps its place in registers
MAX_RESULTS = 8
MAX_DEMANDS = 32  # for one value in one kernel
MAX_INDEX_WEIGHT = 200  # each reshape in a chain of views can double it
MAX_ROW = 1 << 16  # elements that may be kept
_COSTS: dict[type[Operation], int] = {ten.GatherOp: CHEAP + 1, ten.UpdateSliceOp: 2}
_SLACK = 1.5  # estimates round up, as for the last block of a partial reduction
_LOOKAHEAD = 6  # kernels that a value may join


@dataclass(eq=False)
class Group:
    """The ops of one kernel, which runs where its last op stood."""

    position: int
    shape: Shape | None  # of every result, if they are computed an element at a time
    domain: Demand | None
    ops: list[ten.TensorOp] = field(default_factory=list[ten.TensorOp])  # last first
    results: list[SSAValue] = field(default_factory=list[SSAValue])
    kept_rows: set[SSAValue] = field(default_factory=set[SSAValue])
    update_domain: Demand | None = None  # the index into the new values, if it is the update of a slice
    passes: dict[Hashable, set[Demand | None]] = field(default_factory=dict[Hashable, set[Demand | None]])  # reducing
    lookups: int = 0
    has_product: bool = False
    along_rows: bool | None = None  # the direction of its reductions, which vectorise differently


def is_fusible(op: Operation) -> bool:
    """Whether the op can be part of a kernel. Large constants and `empty` are memory, and `insert` is a store."""
    if isinstance(op, ten.ConstantOp | ten.FromElementsOp):
        return is_free(op)
    return isinstance(op, ten.TensorOp) and not isinstance(op, ten.EmptyOp | ten.InsertOp)


class Plan:
    HAS_EPILOGUES: ClassVar[bool] = True

    def __init__(self, block: Block, sizes: ten.Sizes, widening: Container[Operation], *, merge: bool = True) -> None:
        """The ops in `widening` decode weights, which are never worth storing."""
        self.block = block
        self.sizes = sizes
        self.merge = merge
        self.groups: list[Group] = []  # last first
        self.positions = {op: position for position, op in enumerate(block.ops)}
        # A demand of None is one that may be repeated any number of times.
        self._demands: dict[SSAValue, dict[Group, set[Demand | None]]] = defaultdict(lambda: defaultdict(set))
        self._aliases: set[Operation] = set()
        self._costs: dict[SSAValue, int] = {}
        self._barriers = [position for op, position in self.positions.items() if op.regions or op is block.last_op]
        ops = [op for op in block.ops if isinstance(op, ten.TensorOp) and is_fusible(op)]
        self._stored: set[SSAValue] = {op.result for op in ops if isinstance(op, ten.KeepOp)}
        self._ends: dict[Operation, ten.TensorOp] = {}  # of the epilogue, for a product and each op of that
        for op in reversed(ops):
            if isinstance(op, ten.ProductOp) and merge:
                self._prepare_product(op)
        for op in ops:
            self._costs[op.result] = 0 if op in widening else self._cost(op)
        self._overwritten = self._overwrite_positions()
        for op in reversed(ops):
            self._place(op)
        self.fused = [op for op in ops if op not in self._aliases]

    def _overwrite_positions(self) -> dict[SSAValue, int]:
        """For each tensor that is to be updated in place, the position of the op that does it."""
        found: dict[SSAValue, int] = {}
        for op, position in self.positions.items():
            if isinstance(op, Update | ten.InsertOp | ctl.LoopOp | ctl.BranchOp):
                found.update(dict.fromkeys(filter(_can_be_overwritten, updates.overwriters(op)), position))
        return found

    def _prepare_update(self, op: ten.UpdateSliceOp) -> None:
        """If its values read many elements that it overwrites, they are stored first, or it copies a thin border."""
        target = updates.relabelled(op.input)
        if self._overwritten.get(target) != self.positions[op]:
            return
        conflicting = sum(each.elements for each in updates.conflicts(op, self.sizes, self._may_fuse))
        if conflicting < max(self._count(op.update), 1):
            return
        computed = updates.viewed(op.update)
        is_computed = isinstance(computed.owner, ten.TensorOp) and computed is not updates.viewed(op.input)
        if updates.is_nearly_all(op.update, op.input, self.sizes):
            del self._overwritten[target]
        elif is_computed and self._count(computed) <= self._count(op.update):
            self._stored.add(computed)

    def _may_fuse(self, op: ten.TensorOp) -> bool:
        return op in self.positions and is_fusible(op) and op.result not in self._stored

    def _blocks_update(self, op: ten.TensorOp, group: Group, wanted: set[Demand | None]) -> bool:
        """Whether the op's reads would keep a tensor alive past its update, if they moved to the group.

        That is avoided at the first op on the way that has no more elements than it reads, by storing that.
        """
        for operand in op.tensors:
            source = updates.viewed(operand)
            position = self._overwritten.get(source, -1)
            if not self.positions[op] < position <= group.position or not self._is_smallest(op, operand):
                continue
            if position < group.position:
                if not (is_free(op) and updates.is_nearly_all(op.result, source, self.sizes)):
                    return True
            elif isinstance(update := group.ops[0], Update) and not self._only_feeds_input(op, update):

                def is_view(other: Operation) -> bool:
                    return other is op or is_free(other)

                if any(updates.conflicts(update, self.sizes, is_view, op.result, wanted, group.update_domain)):
                    return True
        return False

    def _only_feeds_input(self, op: ten.TensorOp, update: Update) -> bool:
        return updates.relabelled(op.result) is updates.relabelled(update.input)

    def _is_smallest(self, op: ten.TensorOp, operand: SSAValue) -> bool:
        """Whether no view between the op and the tensor that it reads has fewer elements."""
        if isinstance(op, Relabelling) and updates.relabelled(operand) is updates.viewed(operand):
            return False
        while isinstance(view := operand.owner, ten.TensorOp) and view.tensors and is_free(view):
            if self._count(operand) < self._count(op.result):
                return False
            operand = view.operands[0]
        return isinstance(op, ten.SliceOp | ten.GatherOp) or self._count(op.result) <= self._count(operand)

    def _prepare_product(self, op: ten.ProductOp) -> None:
        """It reads an image's patches in place, so needs the image in memory."""
        self._stored.update(view.input for view in views(op.lhs) if isinstance(view, ten.WindowOp))
        if self.HAS_EPILOGUES and (ops := epilogue(op, self.sizes, self.positions, self._ends)):
            self._ends.update(dict.fromkeys([op, *ops], ops[-1]))
            self._stored.add(ops[-1].result)

    def _cost(self, op: ten.TensorOp) -> int:
        """Of computing an element again, with all that would be inlined into it."""
        if not has_elements(op, self.sizes) or isinstance(op, ten.CombiningOp) or op.result in self._stored:
            return 0  # to its users, who will not compute it again
        own = op.FUNCTION.cost if isinstance(op, ten.FunctionOp) else _COSTS.get(type(op), 1)
        inherited = sum(self._costs.get(operand, 0) for operand in set(op.tensors))
        return min(inherited + (0 if is_free(op) else own), 1000)

    def _place(self, op: ten.TensorOp) -> None:
        demands = self._demands.pop(op.result, {})
        if self._ends.get(op, op) is not op:
            for group, wanted in demands.items():
                self._add(op, group, wanted)
            return
        first_use = min(self._unfused_uses(op), default=None)
        may_inline = op.result not in self._stored and not isinstance(op, ten.PartialReduceOp)
        if isinstance(op, ten.AsShapeOp) and op.input not in self._costs:
            first_use = 0  # kernels then see the shape that it states, not the vaguer one of its operand
        if first_use is None and demands and has_elements(op, self.sizes) and may_inline:
            if self._can_inline(op, demands):
                for group, wanted in demands.items():
                    self._add(op, group, wanted)
                return
            if self._keep_rows(op, demands):
                return
        if first_use is None and not demands:
            return  # dead
        if isinstance(op, Relabelling):  # needs no kernel: it is its operand's memory
            self._aliases.add(op)
            return
        group = self._group_to_join(op, demands, first_use) or self._new_group(op)
        group.results.append(op.result)
        if isinstance(op, ten.UpdateSliceOp):
            self._prepare_update(op)
        if is_root(op):
            group.ops.append(op)
            self._demand_root_operands(op, group)
        else:
            self._add(op, group, {group.domain})

    def _unfused_uses(self, op: ten.TensorOp) -> list[int]:
        """The positions of the ops that need the value in memory."""
        users = [use.operation for use in op.result.uses]
        unfused = [u for u in users if u.parent is not self.block or not is_fusible(u) or u in self._aliases]
        return [self.positions.get(ancestor_in(self.block, user) or op, self.positions[op]) for user in unfused]

    def _can_inline(self, op: ten.TensorOp, demands: dict[Group, set[Demand | None]]) -> bool:
        if not all(self._has_room(op, group) and len(wanted) <= MAX_DEMANDS for group, wanted in demands.items()):
            return False
        if any(self._blocks_update(op, group, wanted) for group, wanted in demands.items()):
            return False
        indices = (demand.index for wanted in demands.values() for demand in wanted if demand)
        if op.tensors and any(e.weight > MAX_INDEX_WEIGHT for index in indices for e in index):
            return False
        if is_free(op):
            return True
        if not self.merge:
            return False
        if is_root(op):  # its border is only cheap if it can be peeled off the loops
            is_peelable = all(demand and demand.is_linear for wanted in demands.values() for demand in wanted)
            if any(isinstance(use.operation, ten.WindowOp) for use in op.result.uses):
                return False  # the border would be peeled off the short loops over each window
            return is_peelable and self._costs[op.result] <= CHEAP
        if self._costs[op.result] <= CHEAP and not isinstance(op, ten.ReduceOp):
            return True
        if sum(map(len, demands.values())) > 1:
            return False
        ((group, (demand,)),) = demands.items()
        if demand is None or demand.guarded or demand.repetitions > _SLACK * self._count(op.result):
            return False
        return not isinstance(op, ten.ReduceOp) or self.suits_reduction(op, group, demand)

    def _has_room(self, op: ten.TensorOp, group: Group) -> bool:
        """Whether the op may move to the group."""
        return len(group.ops) < MAX_OPS + OPS_PER_LOOKUP * min(group.lookups, MAX_LOOKUPS) or not op.tensors

    def can_loop_in(self, group: Group) -> bool:
        """Whether a value that takes a loop of its own may be computed inside that kernel."""
        return not group.has_product

    def suits_reduction(self, op: ten.ReduceOp, group: Group, demand: Demand) -> bool:
        if not self.can_loop_in(group):
            return False
        along_rows = self._along_rows(op)
        is_innermost = group.domain is not None and demand.loops == group.domain.loops
        return (along_rows or is_innermost) and group.along_rows in (None, along_rows)

    def _along_rows(self, op: ten.ReduceOp | ten.PartialReduceOp) -> bool:
        axes = op.axes.data if isinstance(op, ten.ReduceOp) else (op.axis.data,)
        return all(size == 1 for size in self.sizes.shape(op.input)[max(axes, default=-1) + 1 :])

    def _keep_rows(self, op: ten.TensorOp, demands: dict[Group, set[Demand | None]]) -> bool:
        if len(demands) > 1 or not self.merge or types.rank(op.result) < 2:
            return False
        if is_root(op) or isinstance(op, ten.ReduceOp):
            return False
        ((group, wanted),) = demands.items()
        if not self.can_loop_in(group) or self._blocks_update(op, group, wanted):
            return False
        rows = {None if demand is None else demand.at(demand.index[:-1]) for demand in wanted}
        length, row = self.sizes.shape(op.result)[-1], rows.pop()
        if rows or row is None or row.guarded or not row.loops or not self._has_room(op, group) or len(wanted) < 2:
            return False
        if (length.value or 0) > MAX_ROW or row.repetitions * estimate(length) > self._count(op.result):
            return False
        group.kept_rows.add(op.result)
        whole_row = Demand.whole((length,), row.loops)
        self._add(op, group, {whole_row.at((*row.index, *whole_row.index))})
        return True

    def _group_to_join(
        self, op: ten.TensorOp, demands: dict[Group, set[Demand | None]], first_use: int | None
    ) -> Group | None:
        if is_root(op) or isinstance(op, ten.PartialReduceOp) or op in self._ends or not self.merge:
            return None
        barrier = self._barriers[bisect_right(self._barriers, self.positions[op])]
        deadline = barrier if first_use is None else min(barrier, first_use)
        first_reader = min(demands, key=lambda group: group.position, default=None)
        for group in [*filter(None, [first_reader]), *reversed(self.groups[-_LOOKAHEAD:])]:
            if group.position >= deadline or group.domain is None or group.shape != self.sizes.shape(op.result):
                continue
            if group.has_product or (first_reader is not None and first_reader.position < group.position):
                continue
            if demands.get(group, {group.domain}) != {group.domain} or len(group.results) >= MAX_RESULTS:
                continue
            if isinstance(op, ten.ReduceOp) and not self.suits_reduction(op, group, group.domain):
                continue
            if self._has_room(op, group) and not self._delays_read(op, group):
                return group
        return None

    def _delays_read(self, op: ten.TensorOp, group: Group) -> bool:
        """Whether joining the group would move the op past an update. What feeds it would then be stored too."""
        return any(self.positions[op] < position <= group.position for position in self._overwritten.values())

    def _new_group(self, op: ten.TensorOp) -> Group:
        shape = None if is_root(op) else self.sizes.shape(op.result)
        self.groups.append(Group(self.positions[op], shape, None if shape is None else Demand.whole(shape)))
        self.groups[-1].has_product = op in self._ends
        return self.groups[-1]

    def _add(self, op: ten.TensorOp, group: Group, wanted: set[Demand | None]) -> None:
        group.ops.append(op)
        group.lookups += isinstance(op, ten.GatherOp) and not is_free(op)
        if isinstance(op, ten.ReduceOp | ten.PartialReduceOp):
            group.along_rows = self._along_rows(op)
        if isinstance(op, ten.ReduceOp):  # an extreme and its position are found in one pass over the operand
            passed = group.passes.setdefault((op.input, op.axes.data, FINDS.get(op.kind, op.kind)), set())
            wanted = wanted - passed
            passed |= wanted
        for demand in [None] if isinstance(op, ten.ProductOp) else wanted:
            for operand, passed_on in reads(op, demand, self.sizes) if demand else ((t, None) for t in op.tensors):
                self._demands[operand][group].add(passed_on)

    def _demand_root_operands(self, op: ten.TensorOp, group: Group) -> None:
        for position, operand in enumerate(op.tensors):
            demand = Demand.whole(self.sizes.shape(operand)) if reads_once(op, position, self.sizes) else None
            self._demands[operand][group].add(demand)
            if isinstance(op, ten.UpdateSliceOp):
                group.update_domain = demand

    def _count(self, value: SSAValue) -> int:
        return estimate(algebra.product(self.sizes.shape(value)))


def _can_be_overwritten(tensor: SSAValue) -> bool:
    """A constant is copied in any case, and so is an input, unless the program is marked as writing some."""
    if isinstance(tensor, BlockArgument) and isinstance(function := tensor.block.parent_op(), func.FuncOp):
        return signature.has_writes(function)
    return not isinstance(op := tensor.owner, ten.ConstantOp) and not (isinstance(op, Operation) and is_free(op))
