"""Running totals along an axis.

Each total waits for the one before it. Along an outer axis, the vectoriser hides that by taking neighbouring columns
together. Along a row, a group of elements is scanned within a vector, and only the group's total is waited for.
"""

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import BOOL, F64, is_float, widened
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import interleave
from mlc.lowering.analysis.cost import estimate
from mlc.lowering.dsl import Buffer, Val, combining
from mlc.lowering.kernels.elements import Elements

GROUP = 8  # the same on every CPU, so that the rounding is too
LONG_ROW = 4 * GROUP


def scan(elements: Elements, op: ten.ScanOp, out: Buffer, *, has_vectors: bool) -> None:
    k = elements.k
    axis = op.axis.data
    shape = elements.sizes.shape(op.result)
    if 0 in shape:
        return
    is_float_sum = op.kind == Combiner.ADD and is_float(op.dtype)
    dtype = F64 if is_float_sum else widened(op.dtype)  # so that a long float32 sum does not drift
    is_long_row = all(size == 1 for size in shape[axis + 1 :]) and estimate(shape[axis]) >= LONG_ROW
    groups = shape[axis] // GROUP if has_vectors and is_long_row and _can_regroup(op) else ZERO
    with k.grid((*shape[:axis], *shape[axis + 1 :])) as others:

        def term(i: Expr) -> Val:
            return elements.at(op.input, interleave(others, [axis], (i,))).astype(dtype)

        def store(i: Expr, value: Val) -> None:
            offset = algebra.linearize(interleave(others, [axis], (i,)), shape)
            out[offset] = value.astype(widened(op.dtype)).astype(op.dtype)

        identity = k.const(-0.0, dtype) if is_float_sum else combining.identities(k, op.kind, [dtype])[0]
        total = k.var(identity)
        if groups != 0:
            lanes = k.scratch(GROUP, dtype)
            before = k.var(identity.spread(GROUP))
            with k.range(0, groups) as group:
                with k.parallel(0, GROUP) as lane:
                    lanes[lane] = term(group * GROUP + lane)
                within = _scan_lanes(op.kind, lanes.load(0, GROUP), identity)
                lanes[0] = combining.merge(op.kind, before.value, within)
                before.value = combining.merge(op.kind, before.value, within.shuffle([GROUP - 1] * GROUP))
                with k.parallel(0, GROUP) as lane:
                    store(group * GROUP + lane, lanes[lane])
            total.value = before.value.lane(0)
        if (rest := shape[axis] - groups * GROUP) != 0:
            with k.range(0, rest) as i:
                total.value = combining.merge(op.kind, total.value, term(groups * GROUP + i))
                store(groups * GROUP + i, total.value)


def _can_regroup(op: ten.ScanOp) -> bool:
    """Float products and float64 sums have no bits or range to spare, and few CPUs multiply int64 in vectors."""
    return op.dtype != BOOL and op.kind != Combiner.MUL and (op.kind, op.dtype) != (Combiner.ADD, F64)


def _scan_lanes(kind: Combiner, vector: Val, identity: Val) -> Val:
    """Runs of 1, 2 and 4 lanes are joined in pairs: the second of each pair takes in the last total of the first.

    In this order, as in a plain loop, rounding never makes the sums of terms that are not negative fall.
    """
    for run in (1 << level for level in range(vector.lanes.bit_length() - 1)):
        picks = [lane - lane % run - 1 if lane & run else vector.lanes + lane for lane in range(vector.lanes)]
        vector = combining.merge(kind, vector.shuffle(picks, identity), vector)
    return vector
