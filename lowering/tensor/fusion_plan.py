"""Decide which ops share a kernel. Nothing here changes the IR.

Storing a tensor costs a pass over memory, and computing it inside the kernels that use it may repeat work. The plan
chooses between the two for each value:

    %e = ten.exp %x                 one kernel, for each row i:
    %s = ten.reduce add %e     =>       row = exp(x[i, :])          kept, because two passes read it
    %y = ten.div %e, %s                 y[i, :] = row / sum(row)    the sum is inlined, and the quotient is stored

Ops are visited consumers first, so that all demands for a value are known when its turn comes. A demand is an index at
which a kernel wants the value, with the loops around that point (see `analysis.access`). The value is then

- inlined, if that computes each element about once, or if it is cheap enough to compute again;
- kept for the length of a row, if one kernel makes several passes over the same row of it;
- or stored: by a kernel over the same shape that comes early enough, else by a kernel of its own.

Joining a later kernel delays the op, so never crosses a barrier (an op with regions) or an update of what it reads.

A matrix product is the exception. Its kernel also computes its epilogue, and stores the epilogue's last value.

Only cheap values are ever duplicated, and a value is cheap only if all that it would pull in is. So the code grows
linearly with the program, however often values are reused.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import Shape
from mlc.base.functions import FINDS
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.lowering.analysis.access import Demand, Reshaping, has_elements, is_free, is_root, reads, reads_once
from mlc.lowering.analysis.cost import element_count, estimate
from mlc.lowering.analysis.epilogues import epilogue
from mlc.lowering.analysis.layout import views
from mlc.lowering.rewriting import ancestor_in
from mlc.lowering.tensor.fusion_updates import InPlaceUpdates

CHEAP = 4  # the cost, in additions, up to which an element may be computed more than once
MAX_OPS = 96  # in one kernel
OPS_PER_GATHER = 12  # that a kernel may have beyond MAX_OPS, so that a walk down a tree stays in registers
MAX_GATHERS = 128  # that earn such extra ops
MAX_RESULTS = 8  # of one kernel
MAX_DEMANDS = 32  # for one value in one kernel
MAX_INDEX_WEIGHT = 200  # the size of an index expression, which each reshape in a chain of views can double
MAX_ROW = 1 << 16  # elements in a row that is kept
_COSTS: dict[type[Operation], int] = {ten.GatherOp: CHEAP + 1, ten.UpdateSliceOp: 2}
_MAX_COST = 1000  # at which costs saturate, since they can double with each op
_SLACK = 1.5  # by which "about once" may exceed once: estimates round up, as for the last block of a reduction
_AT_ONCE = 0  # the position at which a value is needed in memory if it must never be inlined
_LOOKAHEAD = 6  # how many of the following kernels a stored value may join

Wanted: TypeAlias = set[Demand | None]
"""One kernel's demands for one value. None stands for reads at any index, repeated any number of times."""


@dataclass(eq=False)
class FusionGroup:
    """The ops of one kernel, which runs where its last op stood."""

    position: int
    """The position of that last op in the block."""
    shape: Shape | None
    """The shape of every result. It is None for the kernel of a root op, which has loops of its own."""
    domain: Demand | None
    """The index that runs over that shape."""
    ops: list[ten.TensorOp] = field(default_factory=list[ten.TensorOp])
    """In reverse program order."""
    results: list[SSAValue] = field(default_factory=list[SSAValue])
    kept_rows: set[SSAValue] = field(default_factory=set[SSAValue])
    update_domain: Demand | None = None
    """For the update of a slice, the index that runs over the new elements."""
    reductions: dict[Hashable, Wanted] = field(default_factory=dict[Hashable, Wanted])
    """For each pass that reduces some operand, the demands that it already serves."""
    gathers: int = 0
    has_epilogue: bool = False
    reduces_rows: bool | None = None
    """Whether its reductions run along rows or down columns. The two vectorise differently, so they do not mix."""


Demands: TypeAlias = dict[FusionGroup, Wanted]


def is_fusible(op: Operation) -> bool:
    """Whether the op can be part of a kernel. Large constants and `empty` are memory, and `insert` is a store."""
    if isinstance(op, ten.ConstantOp | ten.FromElementsOp):
        return is_free(op)
    return isinstance(op, ten.TensorOp) and not isinstance(op, ten.EmptyOp | ten.InsertOp)


class FusionPlan:
    """The kernels of one block."""

    HAS_EPILOGUES: ClassVar[bool] = True

    def __init__(self, block: Block, sizes: ten.Sizes, widening: Container[Operation], *, merge: bool = True) -> None:
        """The ops in `widening` dequantise weights, so are never stored. Without `merge`, only free ops are fused."""
        self.block = block
        self.sizes = sizes
        self.merge = merge
        self.groups: list[FusionGroup] = []  # in reverse program order
        self.positions = {op: position for position, op in enumerate(block.ops)}
        self._barriers = [position for op, position in self.positions.items() if op.regions or op is block.last_op]
        self._demands: dict[SSAValue, Demands] = defaultdict(lambda: defaultdict(set))
        self._aliases: set[Operation] = set()  # the reshapes that are just their operand's memory
        self._epilogue_ends: dict[Operation, ten.TensorOp] = {}  # for a product and each op of its epilogue
        self._costs: dict[SSAValue, int] = {}

        ops = [op for op in block.ops if isinstance(op, ten.TensorOp) and is_fusible(op)]
        self._must_store: set[SSAValue] = {op.result for op in ops if isinstance(op, ten.KeepOp)}
        for op in reversed(ops):
            if isinstance(op, ten.ProductOp) and merge:
                self._prepare_product(op)
        for op in ops:
            self._costs[op.result] = 0 if op in widening else self._recompute_cost(op)
        self._updates = InPlaceUpdates(self.positions, sizes)
        for op in reversed(ops):
            self._schedule(op)
        self.fused = [op for op in ops if op not in self._aliases]

    def _prepare_product(self, op: ten.ProductOp) -> None:
        """Reserve the product's epilogue. A convolution reads its image's patches in place, so that must be stored."""
        self._must_store.update(view.input for view in views(op.lhs) if isinstance(view, ten.WindowOp))
        if not self.HAS_EPILOGUES:
            return
        if ops := epilogue(op, self.sizes, self.positions, self._epilogue_ends):
            self._epilogue_ends.update(dict.fromkeys([op, *ops], ops[-1]))
            self._must_store.add(ops[-1].result)

    def _recompute_cost(self, op: ten.TensorOp) -> int:
        """The cost of computing one element again, with all that would be inlined into it.

        That is what it adds to its users' costs. So a value that is stored or reduced has the cost 0, although it is
        not cheap: it is never computed twice, and its users only read it.
        """
        if not has_elements(op, self.sizes) or isinstance(op, ten.CombiningOp) or op.result in self._must_store:
            return 0
        own = op.FUNCTION.cost if isinstance(op, ten.FunctionOp) else _COSTS.get(type(op), 1)
        inherited = sum(self._costs.get(operand, 0) for operand in set(op.tensors))
        return min(inherited + (0 if is_free(op) else own), _MAX_COST)

    # The choice for each op

    def _schedule(self, op: ten.TensorOp) -> None:
        """Decide where the op is computed, now that all of its users have been scheduled."""
        demands = self._demands.pop(op.result, {})
        needed_at = self._first_use_in_memory(op)
        is_inside_epilogue = self._epilogue_ends.get(op, op) is not op
        is_dead = needed_at is None and not demands
        may_fuse = needed_at is None and self._may_stay_unstored(op)
        if is_inside_epilogue:
            self._inline(op, demands)
        elif is_dead:
            pass
        elif may_fuse and self._can_inline(op, demands):
            self._inline(op, demands)
        elif may_fuse and (row := self._row_to_keep(op, demands)):
            self._keep_row(op, next(iter(demands)), row)
        elif isinstance(op, Reshaping):
            self._aliases.add(op)
        else:
            self._store(op, self._group_to_join(op, demands, needed_at) or self._new_group(op))

    def _first_use_in_memory(self, op: ten.TensorOp) -> int | None:
        """The position of the first op that needs the whole value in memory, or None if only kernels read it."""
        if isinstance(op, ten.AsShapeOp) and op.input not in self._costs:  # no kernel of this block makes the operand
            return _AT_ONCE  # kernels then see the shape that it states, and not the vaguer one of its operand
        users = [use.operation for use in op.result.uses]
        unfused = [user for user in users if user.parent is not self.block or not self._is_in_a_kernel(user)]
        holders = (ancestor_in(self.block, user) or op for user in unfused)
        return min((self.positions.get(holder, self.positions[op]) for holder in holders), default=None)

    def _is_in_a_kernel(self, op: Operation) -> bool:
        return is_fusible(op) and op not in self._aliases

    def _may_stay_unstored(self, op: ten.TensorOp) -> bool:
        if op.result in self._must_store or isinstance(op, ten.PartialReduceOp):
            return False
        return has_elements(op, self.sizes)

    # Inlining

    def _can_inline(self, op: ten.TensorOp, demands: Demands) -> bool:
        """Whether each kernel that wants the value should compute the elements that it reads."""
        if not all(self._can_move(op, group, wanted) for group, wanted in demands.items()):
            return False
        if is_free(op):
            return True
        if not self.merge:
            return False
        is_cheap = self._costs[op.result] <= CHEAP
        if is_root(op):  # the only roots that come this far are pads and rolls with a thin border
            return is_cheap and _can_peel_border(op, demands)
        if is_cheap and not isinstance(op, ten.ReduceOp):
            return True
        return self._is_computed_once(op, demands)

    def _can_move(self, op: ten.TensorOp, group: FusionGroup, wanted: Wanted) -> bool:
        """Whether the kernel stays small with the op in it, and no update is forced to copy its tensor."""
        if not self._has_room(op, group) or len(wanted) > MAX_DEMANDS or self._blocks_update(op, group, wanted):
            return False
        weights = (e.weight for demand in wanted if demand for e in demand.index)
        return not op.tensors or all(weight <= MAX_INDEX_WEIGHT for weight in weights)

    def _is_computed_once(self, op: ten.TensorOp, demands: Demands) -> bool:
        """Whether the value has a single demand, which asks for each element about once."""
        if sum(map(len, demands.values())) > 1:
            return False
        ((group, (demand,)),) = demands.items()
        if demand is None or demand.guarded:  # the count of one inside a branch is not known
            return False
        if demand.repetitions > _SLACK * element_count(op.result, self.sizes):
            return False
        return not isinstance(op, ten.ReduceOp) or self.suits_reduction(op, group, demand)

    def _has_room(self, op: ten.TensorOp, group: FusionGroup) -> bool:
        """Whether the kernel can take one more op. One without operands pulls in nothing, so always fits."""
        limit = MAX_OPS + OPS_PER_GATHER * min(group.gathers, MAX_GATHERS)
        return len(group.ops) < limit or not op.tensors

    def _blocks_update(self, op: ten.TensorOp, group: FusionGroup, wanted: Wanted) -> bool:
        return self._updates.is_blocked_by(op, group.ops[0], wanted, group.update_domain)

    def can_loop_in(self, group: FusionGroup) -> bool:
        """Whether a value that takes a loop of its own may be computed inside this kernel."""
        return not group.has_epilogue

    def suits_reduction(self, op: ten.ReduceOp, group: FusionGroup, demand: Demand) -> bool:
        """Whether the reduction would still vectorise inside this kernel.

        One along rows fills the lanes with its own loop. One down columns needs the kernel's innermost loop for that.
        """
        if not self.can_loop_in(group):
            return False
        reduces_rows = self._reduces_rows(op)
        is_innermost = group.domain is not None and demand.loops == group.domain.loops
        return (reduces_rows or is_innermost) and group.reduces_rows in (None, reduces_rows)

    def _reduces_rows(self, op: ten.ReduceOp | ten.PartialReduceOp) -> bool:
        """Whether the reduction includes the axis whose elements are neighbours in memory."""
        axes = op.axes.data if isinstance(op, ten.ReduceOp) else (op.axis.data,)
        later_sizes = self.sizes.shape(op.input)[max(axes, default=-1) + 1 :]
        return all(size == 1 for size in later_sizes)

    def _inline(self, op: ten.TensorOp, demands: Demands) -> None:
        for group, wanted in demands.items():
            self._add(op, group, wanted)

    # Keeping a row

    def _row_to_keep(self, op: ten.TensorOp, demands: Demands) -> Demand | None:
        """The row that all demands read, if they are in one kernel and it would compute each row only once."""
        if len(demands) > 1 or not self.merge or types.rank(op.result) < 2:
            return None
        if is_root(op) or isinstance(op, ten.ReduceOp):
            return None
        ((group, wanted),) = demands.items()
        if len(wanted) < 2 or not self.can_loop_in(group) or not self._has_room(op, group):
            return None
        if self._blocks_update(op, group, wanted):
            return None
        row, *other_rows = {None if demand is None else demand.at(demand.index[:-1]) for demand in wanted}
        if other_rows or row is None or row.guarded or not row.loops:
            return None
        length = self.sizes.shape(op.result)[-1]
        is_too_long = (length.value or 0) > MAX_ROW
        is_repeated = row.repetitions * estimate(length) > element_count(op.result, self.sizes)
        return None if is_too_long or is_repeated else row

    def _keep_row(self, op: ten.TensorOp, group: FusionGroup, row: Demand) -> None:
        group.kept_rows.add(op.result)
        along_row = Demand.whole(self.sizes.shape(op.result)[-1:], row.loops)
        self._add(op, group, {along_row.at((*row.index, *along_row.index))})

    # Storing

    def _group_to_join(self, op: ten.TensorOp, demands: Demands, needed_at: int | None) -> FusionGroup | None:
        """A later kernel that can store the value as one more result, and runs before anything else needs it."""
        needs_own_kernel = is_root(op) or isinstance(op, ten.PartialReduceOp) or op in self._epilogue_ends
        if needs_own_kernel or not self.merge:
            return None
        barrier = self._barriers[bisect_right(self._barriers, self.positions[op])]
        deadline = barrier if needed_at is None else min(barrier, needed_at)
        candidates = self.groups[-_LOOKAHEAD:][::-1]
        if demands:
            first_reader = min(demands, key=lambda group: group.position)
            candidates.insert(0, first_reader)
            deadline = min(deadline, first_reader.position + 1)
        in_time = (group for group in candidates if group.position < deadline)
        return next((group for group in in_time if self._can_join(op, group, demands)), None)

    def _can_join(self, op: ten.TensorOp, group: FusionGroup, demands: Demands) -> bool:
        """Whether the kernel loops over the value's shape, and reads no element of it but the one just computed."""
        if group.domain is None or group.has_epilogue or group.shape != self.sizes.shape(op.result):
            return False
        reads_other_elements = group in demands and demands[group] != {group.domain}
        if reads_other_elements or len(group.results) >= MAX_RESULTS:
            return False
        if isinstance(op, ten.ReduceOp) and not self.suits_reduction(op, group, group.domain):
            return False
        return self._has_room(op, group) and not self._updates.lies_between(self.positions[op], group.position)

    def _new_group(self, op: ten.TensorOp) -> FusionGroup:
        shape = None if is_root(op) else self.sizes.shape(op.result)
        domain = None if shape is None else Demand.whole(shape)
        group = FusionGroup(self.positions[op], shape, domain, has_epilogue=op in self._epilogue_ends)
        self.groups.append(group)
        return group

    def _store(self, op: ten.TensorOp, group: FusionGroup) -> None:
        """Make the value a result of the kernel."""
        group.results.append(op.result)
        if isinstance(op, ten.UpdateSliceOp):
            self._must_store.update(self._updates.resolve_conflicts(op, self._may_fuse))
        if is_root(op):
            self._add_root(op, group)
        else:
            self._add(op, group, {group.domain})

    def _may_fuse(self, op: ten.TensorOp) -> bool:
        return op in self.positions and is_fusible(op) and op.result not in self._must_store

    # Passing demands on to the operands

    def _add(self, op: ten.TensorOp, group: FusionGroup, wanted: Wanted) -> None:
        """Put the op in the kernel, which then wants the elements that the op reads."""
        group.ops.append(op)
        if isinstance(op, ten.GatherOp) and not is_free(op):
            group.gathers += 1
        if isinstance(op, ten.ReduceOp | ten.PartialReduceOp):
            group.reduces_rows = self._reduces_rows(op)
        if isinstance(op, ten.ReduceOp):  # an extreme and its position are found in one pass over the operand
            served = group.reductions.setdefault((op.input, op.axes.data, FINDS.get(op.kind, op.kind)), set())
            wanted = wanted - served
            served |= wanted
        if isinstance(op, ten.ProductOp):
            wanted = {None}
        for demand in wanted:
            operand_demands = reads(op, demand, self.sizes) if demand else ((tensor, None) for tensor in op.tensors)
            for operand, operand_demand in operand_demands:
                self._demands[operand][group].add(operand_demand)

    def _add_root(self, op: ten.TensorOp, group: FusionGroup) -> None:
        """A root op reads each operand either once from start to end, or in some order of its own."""
        group.ops.append(op)
        for position, operand in enumerate(op.tensors):
            demand = Demand.whole(self.sizes.shape(operand)) if reads_once(op, position, self.sizes) else None
            self._demands[operand][group].add(demand)
            if isinstance(op, ten.UpdateSliceOp) and position == 1:  # the new elements
                group.update_domain = demand


def _can_peel_border(op: ten.TensorOp, demands: Demands) -> bool:
    """Whether `peel-borders` can take the tests for the op's border out of the loops that would read it."""
    if any(isinstance(use.operation, ten.WindowOp) for use in op.result.uses):
        return False  # it would peel the short loops over each window
    return all(demand and demand.is_linear for wanted in demands.values() for demand in wanted)
