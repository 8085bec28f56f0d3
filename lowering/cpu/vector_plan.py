"""Whether to run a loop across SIMD lanes, and across how many.

Widening a loop takes everything inside it along, so in a nest exactly one loop on each path is chosen. For a row
sum that is the inner loop; for a column sum or a matrix tile it is the outer, whose accesses are the contiguous ones.
"""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Block, Operation

from mlc.base.limits import MAX_LANES
from mlc.base.target import Target
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects.index import Symbols
from mlc.dialects.loop import OrderFree
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import expected_trips, op_cost
from mlc.lowering.analysis.variation import Variation
from mlc.lowering.loops.lanes import MAX_SHUFFLED_STRIDE, store_group
from mlc.lowering.loops.widen import can_widen
from mlc.lowering.rewriting import blocks

ACCUMULATORS = 8  # that it takes to hide the latency of an FMA
_GATHER, _SCATTER = 2, 3  # for each lane
_INTERLEAVED = 3  # a store and its shuffles, for each field of a record
_LOOP_OVERHEAD, _MERGE_LANES = 2, 10
_MASK = 3  # to make a mask, and to test whether any lane of it is on
_LATENCY = 5  # of a load
_LONG = 256  # trips, which repay twice the code
_CHAIN = 4  # lookups
_IN_FLIGHT = 32  # lanes, whose lookups hide one another's latency in a while loop
_MATH = 20  # the least cost of a transcendental function
# Each is one long chain of steps with no branch and few live values. Some others are slower four registers wide.
_EXPONENTIALS = {f"math.{name}" for name in ("exp", "exp2", "expm1", "tanh", "erf")}
_IDLING = 1.5  # how much longer the slowest lane takes than the average one


@dataclass(frozen=True)
class VectorPlan:
    cost: float  # of the whole loop
    lanes: int = 1  # of the main loop; 1 leaves this loop alone
    tail_lanes: int = 1  # of the masked loop that takes what is left of a dynamic count; 1 makes that loop scalar
    native_lanes: int = 1  # of one register


class VectorPlanner:
    def __init__(self, target: Target, symbols: Symbols) -> None:
        self.target = target
        self.symbols = symbols
        self._plans: dict[Operation, VectorPlan] = {}

    def plan(self, op: OrderFree) -> VectorPlan:
        if op not in self._plans:
            scalar = VectorPlan(expected_trips(op, self.symbols) * (self._scalar_cost(op.body.block) + 1))
            variation = Variation(op, self.symbols)
            widened = self._widened(op, variation) if can_widen(op, variation) else scalar
            self._plans[op] = widened if widened.cost < scalar.cost else scalar
        return self._plans[op]

    def _scalar_cost(self, block: Block) -> float:
        total = 0.0
        for op in block.ops:
            if isinstance(op, OrderFree):
                total += self.plan(op).cost + _LOOP_OVERHEAD
            elif isinstance(op, ctl.LoopOp):
                total += expected_trips(op, self.symbols) * sum(map(self._scalar_cost, blocks(op))) + _LOOP_OVERHEAD
            else:
                own = _LATENCY if self._is_chased(op) else op_cost(op)
                total += own + max(map(self._scalar_cost, blocks(op)), default=0)
        return total

    def _is_chased(self, op: Operation) -> bool:
        """Whether it is a lookup that the next trip of a while loop waits for, with nothing else to do."""
        if not isinstance(op, loop.LoadOp) or not isinstance(around := op.parent_op(), ctl.WhileOp):
            return False
        return any(around.is_ancestor(var.payload.owner) for var in self.symbols.read(op)[0][0].vars)

    def _widened(self, op: OrderFree, variation: Variation) -> VectorPlan:
        inside = list(walk(op.body))
        accesses = [inner for inner in inside if isinstance(inner, loop.AccessOp)]
        accesses = [access for access in accesses if variation.varies(self.symbols.read(access)[0][0])]
        has_while = any(isinstance(inner, ctl.WhileOp) for inner in inside)
        stored = [loop.stored_dtype(access.operands[0]).itemsize for access in accesses]
        computed = [r for inner in inside for r in inner.results if r in variation.varying]
        widths = [types.dtype_of(r).itemsize for r in computed if not isinstance(r.type, IndexType | loop.BufferType)]
        # One register of the narrowest type that most of the work is done in.
        typical = sorted(width for width in widths if width > 1 or max(widths) == 1)
        native = self.target.vector_bytes // (typical[len(typical) // 2] if typical else max(stored, default=4))
        contiguous = all(self._lane_cost(access, variation, native) <= 2 for access in accesses)

        trips = expected_trips(op, self.symbols)
        vectors = -(-trips // native)
        cost = vectors * (self._vector_cost(op.body.block, variation, min(native, trips)) + 1)
        lanes = native * (
            self._unrolling(op, inside)
            if contiguous and not has_while
            else self._overlap(accesses, variation, has_while, native)
        )
        lanes = min(lanes, self._most_lanes(accesses, variation))
        can_mask = contiguous and 0 < self.target.masked_bytes <= min(stored, default=8)
        return VectorPlan(cost + _MERGE_LANES * len(op.results), lanes, native if can_mask else 1, native)

    def _vector_cost(self, block: Block, variation: Variation, lanes: int) -> float:
        total = 0.0
        for op in block.ops:
            regions = [self._vector_cost(inner, variation, lanes) for inner in blocks(op)]
            if isinstance(op, ctl.CountedOp | ctl.WhileOp):
                trips = expected_trips(op, self.symbols) * (_IDLING if op in variation.divergent else 1)
                masking = _MASK + len(op.results) if op in variation.divergent else 0
                total += trips * (sum(regions) + masking + isinstance(op, loop.ReduceOp)) + _LOOP_OVERHEAD
            elif isinstance(op, ctl.BranchOp):
                total += sum(regions) + _MASK + len(op.results) if op in variation.divergent else max(regions) + 1
            elif isinstance(op, loop.AccessOp):
                total += self._lane_cost(op, variation, lanes)
            else:
                total += op_cost(op) if variation.varying.isdisjoint(op.operands) else self._op_cost(op, lanes)
        return total

    def _op_cost(self, op: Operation, lanes: int) -> float:
        """Of an op on vectors. Some have no instruction for 64-bit integers, and go a lane at a time."""
        if isinstance(op, ctl.CheckOp):
            return _MASK
        has_int64 = any(value.type == i64 for value in (*op.operands, *op.results))
        is_converted_in_lanes = isinstance(op, arith.SIToFPOp) and self.target.is_x86 and not self.target.has_avx512
        if has_int64 and (isinstance(op, arith.DivSIOp | arith.DivUIOp) or is_converted_in_lanes):
            return lanes * (op_cost(op) + _GATHER)
        return op_cost(op)

    def _lane_cost(self, access: loop.AccessOp, variation: Variation, lanes: int) -> float:
        offset = self.symbols.read(access)[0][0]
        is_scattered = variation.is_private(access.operands[0]) and variation.varies(offset)
        stride = None if is_scattered else variation.stride(offset)
        is_load = isinstance(access, loop.LoadOp)
        if stride is not None and stride.value in (-1, 0, 1):
            return 1
        if stride is not None and is_load and stride.bounds == (0, 1):  # a size that may be broadcast
            return 2
        if store_group(access, variation):
            return _INTERLEAVED
        if stride is not None and is_load and 1 < (stride.value or 0) <= MAX_SHUFFLED_STRIDE:
            return 2 * (stride.value or 0)
        return lanes * (_GATHER if is_load else _SCATTER) + 1

    def _most_lanes(self, accesses: list[loop.AccessOp], variation: Variation) -> int:
        """So that no vector is too wide, not even the one that a strided load is picked from."""
        strides = (variation.stride(self.symbols.read(access)[0][0]) for access in accesses)
        steps = [stride.value or 0 for stride in strides if stride is not None]
        longest = max((step for step in steps if 1 < step <= MAX_SHUFFLED_STRIDE), default=1)
        return MAX_LANES >> (longest - 1).bit_length()

    def _overlap(self, accesses: list[loop.AccessOp], variation: Variation, has_while: bool, native: int) -> int:
        """The same, for a chain of lookups or of trips, each of which waits for the one before it."""
        lookups = sum(variation.stride(self.symbols.read(access)[0][0]) is None for access in accesses)
        if lookups >= _CHAIN or (has_while and lookups > 1 and 4 * native <= _IN_FLIGHT):
            return 4
        return 2 if has_while else 1

    def _unrolling(self, op: OrderFree, inside: list[Operation]) -> int:
        """How many registers wide to make each value, so that independent work hides latency."""
        cost = sum(map(op_cost, inside))
        carried = max((len(inner.results) for inner in inside if isinstance(inner, ctl.CountedOp)), default=0)
        factor = -(-ACCUMULATORS // carried) if carried else 4 if cost <= 12 else 2 if cost <= 200 else 1
        if carried == 3 and any(isinstance(inner, ctl.ForOp) for inner in inside):
            factor = 4  # twelve registers, which a chain of steps needs more than a sum does
        costly = {inner.name for inner in inside if op_cost(inner) >= _MATH}
        is_activation = bool(costly) and costly <= _EXPONENTIALS and cost <= 3 * _MATH and not (carried or op.results)
        if is_activation and self.target.vector_bytes < 64 and expected_trips(op, self.symbols) >= _LONG:
            return 4
        if cost > 30 or len(op.results) > 1:
            factor = min(factor, 2)
        return 1 << factor.bit_length() - 1
