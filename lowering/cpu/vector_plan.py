"""Decide whether to run a loop across SIMD lanes, and across how many. Nothing here changes the IR.

Vectorising a loop takes everything inside it along, so at most one loop is chosen on each path through a nest:

    for i: for j: y[i] += x[i, j]       the inner loop, whose loads are contiguous
    for j: for i: y[j] += x[i, j]       the outer loop, for the same reason

A loop is vectorised if that is estimated to cost less than leaving it scalar and planning the loops inside it. Costs
are in additions. The plan then chooses how many registers wide each value is, which unrolls the loop.
"""

import math
import statistics
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Block, Operation

from mlc.base.algebra import Expr
from mlc.base.limits import MAX_LANES
from mlc.base.target import Target
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects.index import Symbols
from mlc.dialects.loop import OrderFree
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import expected_trip_count, op_cost
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.loops.lanes import MAX_SHUFFLED_STRIDE, store_group
from mlc.lowering.loops.widen import can_widen
from mlc.lowering.rewriting import blocks

# Costs
_GATHER = 2  # for each lane
_SCATTER = 3  # for each lane
_CONTIGUOUS = 2  # the most that an access costs if it is one plain vector load or store
_INTERLEAVED = 3  # a store and its shuffles, for each field of a record
_LOOP_OVERHEAD = 2
_MERGE_LANES = 10  # to combine the lanes of a reduction into one result
_MASK = 3  # to make a mask, and to test whether any lane of it is on
_LOAD_LATENCY = 5
_MATH = 20  # the least cost of a transcendental function
_IDLING = 1.5  # how much longer the slowest lane of a loop takes than the average one

# Unrolling
ACCUMULATORS = 8  # the independent sums that it takes to hide the latency of an FMA
_TINY_BODY = 12  # the cost up to which a body is four registers wide
_SMALL_BODY = 30  # the cost above which it is two wide at most, unless it is an activation
_LARGE_BODY = 200  # the cost above which it is not unrolled, unless an inner loop has carries
_LONG_LOOP = 256  # the trip count that repays twice the code
_GATHER_CHAIN = 4  # this many gathers in one body are taken to wait for each other
_MAX_IN_FLIGHT = 32  # the most lanes that are worth having in a while loop that gathers
# Each is one long chain of steps with no branch and few live values. Some others are slower four registers wide.
_EXPONENTIALS = {f"math.{name}" for name in ("exp", "exp2", "expm1", "tanh", "erf")}


@dataclass(frozen=True)
class VectorPlan:
    """How one order-free loop runs."""

    cost: float  # of the whole loop
    lanes: int = 1  # in the main loop. With 1, the loop stays scalar
    tail_lanes: int = 1  # in the masked loop that takes the rest of a dynamic count. With 1, that loop is scalar
    native_lanes: int = 1  # in one register


class VectorPlanner:
    def __init__(self, target: Target, symbols: Symbols) -> None:
        self.target = target
        self.symbols = symbols
        self._plans: dict[Operation, VectorPlan] = {}

    def plan(self, op: OrderFree) -> VectorPlan:
        """The cheaper of the loop's scalar plan and its vector plan."""
        if op not in self._plans:
            scalar = VectorPlan(expected_trip_count(op, self.symbols) * (self._scalar_cost(op.body.block) + 1))
            variation = Variation(op, self.symbols)
            vector = self._vector_plan(op, variation) if can_widen(op, variation) else scalar
            self._plans[op] = vector if vector.cost < scalar.cost else scalar
        return self._plans[op]

    def _vector_plan(self, op: OrderFree, variation: Variation) -> VectorPlan:
        inside = list(walk(op.body))
        all_accesses = (inner for inner in inside if isinstance(inner, loop.AccessOp))
        accesses = [access for access in all_accesses if variation.varies(self._offset(access))]
        stored_widths = [loop.stored_dtype(access.operands[0]).itemsize for access in accesses]
        native_lanes = self.target.vector_bytes // (_typical_width(inside, variation) or max(stored_widths, default=4))

        trip_count = expected_trip_count(op, self.symbols)
        vectors = math.ceil(trip_count / native_lanes)
        body_cost = self._vector_cost(op.body.block, variation, min(native_lanes, trip_count))
        cost = vectors * (body_cost + 1) + _MERGE_LANES * len(op.results)

        is_contiguous = all(self._access_cost(access, variation, native_lanes) <= _CONTIGUOUS for access in accesses)
        has_while = any(isinstance(inner, ctl.WhileOp) for inner in inside)
        if is_contiguous and not has_while:
            registers = self._unroll_factor(op, inside)
        else:
            registers = self._vectors_in_flight(accesses, variation, native_lanes, has_while=has_while)
        lanes = min(native_lanes * registers, self._most_lanes(accesses, variation))

        can_mask = is_contiguous and 0 < self.target.masked_bytes <= min(stored_widths, default=8)
        return VectorPlan(cost, lanes, native_lanes if can_mask else 1, native_lanes)

    def _offset(self, access: loop.AccessOp) -> Expr:
        return self.symbols.read(access)[0][0]

    # Costs

    def _scalar_cost(self, block: Block) -> float:
        """The cost of running the block once in a loop that stays scalar. Loops inside it get their own best plans."""
        total = 0.0
        for op in block.ops:
            if isinstance(op, OrderFree):
                total += self.plan(op).cost + _LOOP_OVERHEAD
            elif isinstance(op, ctl.LoopOp):
                total += (
                    expected_trip_count(op, self.symbols) * sum(map(self._scalar_cost, blocks(op))) + _LOOP_OVERHEAD
                )
            else:
                own = _LOAD_LATENCY if self._is_pointer_chasing(op) else op_cost(op)
                total += own + max(map(self._scalar_cost, blocks(op)), default=0)
        return total

    def _is_pointer_chasing(self, op: Operation) -> bool:
        """Whether the op is a load in a while loop, at an address that the loop computes. Its latency is not hidden."""
        around = op.parent_op()
        if not isinstance(op, loop.LoadOp) or not isinstance(around, ctl.WhileOp):
            return False
        return any(around.is_ancestor(var.payload.owner) for var in self._offset(op).vars)

    def _vector_cost(self, block: Block, variation: Variation, lanes: int) -> float:
        """The cost of running the block once for all of these lanes."""
        total = 0.0
        for op in block.ops:
            if isinstance(op, ctl.CountedOp | ctl.WhileOp | ctl.BranchOp):
                total += self._control_cost(op, variation, lanes)
            elif isinstance(op, loop.AccessOp):
                total += self._access_cost(op, variation, lanes)
            elif variation.varying.isdisjoint(op.operands):
                total += op_cost(op)
            else:
                total += self._vector_op_cost(op, lanes)
        return total

    def _control_cost(self, op: ctl.CountedOp | ctl.WhileOp | ctl.BranchOp, variation: Variation, lanes: int) -> float:
        """Where lanes diverge, a branch runs all its arms under masks, and a loop runs as long as its slowest lane."""
        region_costs = [self._vector_cost(block, variation, lanes) for block in blocks(op)]
        diverges = op in variation.divergent
        masking = _MASK + len(op.results) if diverges else 0
        if isinstance(op, ctl.BranchOp):
            return sum(region_costs) + masking if diverges else max(region_costs) + 1
        trip_count = expected_trip_count(op, self.symbols) * (_IDLING if diverges else 1)
        combining = 1 if isinstance(op, loop.ReduceOp) else 0
        return trip_count * (sum(region_costs) + masking + combining) + _LOOP_OVERHEAD

    def _vector_op_cost(self, op: Operation, lanes: int) -> float:
        """An op costs the same on a vector as on a scalar, unless the CPU has to do it a lane at a time."""
        if isinstance(op, ctl.CheckOp):
            return _MASK
        has_int64 = any(value.type == i64 for value in (*op.operands, *op.results))
        is_division = isinstance(op, arith.DivSIOp | arith.DivUIOp)
        is_slow_conversion = isinstance(op, arith.SIToFPOp) and self.target.is_x86 and not self.target.has_avx512
        if has_int64 and (is_division or is_slow_conversion):
            return lanes * (op_cost(op) + _GATHER)
        return op_cost(op)

    def _access_cost(self, access: loop.AccessOp, variation: Variation, lanes: int) -> float:
        """The cost of a load or a store in all lanes. It depends on the stride between neighbouring lanes."""
        offset = self._offset(access)
        is_load = isinstance(access, loop.LoadOp)
        lane_by_lane = lanes * (_GATHER if is_load else _SCATTER) + 1
        stride = variation.stride(offset)
        if stride is None or (variation.is_private(access.operands[0]) and variation.varies(offset)):
            return lane_by_lane
        if stride.value in (-1, 0, 1):
            return 1
        if not is_load:
            return _INTERLEAVED if store_group(access, variation) else lane_by_lane
        if stride.bounds == (0, 1):  # along an axis that may turn out to be broadcast
            return _CONTIGUOUS
        step = stride.value or 0
        return 2 * step if 1 < step <= MAX_SHUFFLED_STRIDE else lane_by_lane  # that many loads and shuffles

    # Widths

    def _most_lanes(self, accesses: list[loop.AccessOp], variation: Variation) -> int:
        """The most lanes at which no vector is too wide, not even the one that a strided load picks its lanes from."""
        strides = (variation.stride(self._offset(access)) for access in accesses)
        steps = [stride.value or 0 for stride in strides if stride is not None]
        longest = max((step for step in steps if 1 < step <= MAX_SHUFFLED_STRIDE), default=1)
        return MAX_LANES >> (longest - 1).bit_length()

    def _vectors_in_flight(
        self, accesses: list[loop.AccessOp], variation: Variation, native_lanes: int, *, has_while: bool
    ) -> int:
        """How many vectors to keep in flight, so that dependent gathers or iterations hide each other's latency."""
        gathers = sum(variation.stride(self._offset(access)) is None for access in accesses)  # or scatters
        chases_pointers = has_while and gathers > 1 and 4 * native_lanes <= _MAX_IN_FLIGHT
        if gathers >= _GATHER_CHAIN or chases_pointers:
            return 4
        return 2 if has_while else 1

    def _unroll_factor(self, op: OrderFree, inside: list[Operation]) -> int:
        """How many registers wide to make each value, so that independent work hides latency. It is a power of two."""
        cost = sum(map(op_cost, inside))
        inner_carries = max((len(inner.results) for inner in inside if isinstance(inner, ctl.CountedOp)), default=0)
        if not inner_carries and self._is_long_activation(op, inside, cost):
            return 4
        if inner_carries == 3 and any(isinstance(inner, ctl.ForOp) for inner in inside):
            factor = 4  # 3 alone would round down to 2, and twelve registers still fit
        elif inner_carries:
            factor = math.ceil(ACCUMULATORS / inner_carries)
        elif cost <= _TINY_BODY:
            factor = 4
        else:
            factor = 2 if cost <= _LARGE_BODY else 1
        if cost > _SMALL_BODY or len(op.results) > 1:
            factor = min(factor, 2)
        return 1 << (factor.bit_length() - 1)

    def _is_long_activation(self, op: OrderFree, inside: list[Operation], cost: int) -> bool:
        """Whether the loop is long and does little but an exponential, on a CPU whose vectors are narrow."""
        functions = {inner.name for inner in inside if op_cost(inner) >= _MATH}
        is_activation = bool(functions) and functions <= _EXPONENTIALS and cost <= 3 * _MATH and not op.results
        return is_activation and self.target.vector_bytes < 64 and expected_trip_count(op, self.symbols) >= _LONG_LOOP


def _typical_width(ops: list[Operation], variation: Variation) -> int | None:
    """The median size in bytes of the values that would become vectors. Masks count only if there is nothing else."""
    vectors = [result for op in ops for result in op.results if result in variation.varying]
    numbers = (value for value in vectors if not isinstance(value.type, IndexType | loop.BufferType))
    widths = [types.dtype_of(value).itemsize for value in numbers]
    counted = [width for width in widths if width > 1] or widths
    return statistics.median_high(counted) if counted else None
