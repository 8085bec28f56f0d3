"""What each combiner means. Partial results are lists: one value, or a value and its position."""

import math
from collections.abc import Sequence

from mlc.base import dtypes
from mlc.base.dtypes import BOOL, DType, is_float, is_signed
from mlc.base.functions import Combiner
from mlc.lowering.dsl.emitter import Emitter
from mlc.lowering.dsl.values import Val

_LEAST = (Combiner.MIN, Combiner.ARGMIN)


def minimum(a: Val, b: Val) -> Val:
    """NumPy's: a NaN wins."""
    return a.is_nan().select(a, a.min(b)) if is_float(a.dtype) else a.min(b)


def maximum(a: Val, b: Val) -> Val:
    return a.is_nan().select(a, a.max(b)) if is_float(a.dtype) else a.max(b)


def identities(k: Emitter, kind: Combiner, parts: Sequence[DType]) -> list[Val]:
    def identity(dtype: DType) -> float:
        low, high = (-math.inf, math.inf) if is_float(dtype) else dtypes.limits(dtype)
        neutral = {Combiner.ADD: 0, Combiner.OR: 0, Combiner.MUL: 1, Combiner.AND: -1}
        return neutral.get(kind, high if kind in _LEAST else low)

    # If no value beats the identity they all equal it, and the first position, 0, is the answer.
    numbers = [identity(parts[0]), 0] if kind.finds_position else map(identity, parts)
    return [Val.constant(k, number, dtype) for number, dtype in zip(numbers, parts, strict=True)]


def combine(kind: Combiner, earlier: Sequence[Val], later: Sequence[Val]) -> list[Val]:
    """Merge two partial results, of which the first covers the lower positions."""
    if kind.finds_position:
        best, candidate = earlier[0], later[0]
        wins = ~(candidate >= best) if kind in _LEAST else ~(candidate <= best)
        if is_float(best.dtype):
            wins &= best.eq(best)  # the first NaN stays
        return [wins.select(new, old) for old, new in zip(earlier, later, strict=True)]
    return [merge(kind, a, b) for a, b in zip(earlier, later, strict=True)]


def combine_unordered(kind: Combiner, a: Sequence[Val], b: Sequence[Val]) -> list[Val]:
    """Like `combine`, for partial results whose positions may come in either order."""
    if kind.finds_position:
        swaps = b[1] < a[1]
        pairs = list(zip(a, b, strict=True))
        a, b = [swaps.select(y, x) for x, y in pairs], [swaps.select(x, y) for x, y in pairs]
    return combine(kind, a, b)


def merge(kind: Combiner, a: Val, b: Val) -> Val:
    match kind:
        case Combiner.SET:
            return b
        case Combiner.OR | Combiner.ADD if kind == Combiner.OR or a.dtype == BOOL:
            return a | b
        case Combiner.AND | Combiner.MUL if kind == Combiner.AND or a.dtype == BOOL:
            return a & b
        case Combiner.ADD:
            return a + b
        case Combiner.MUL:
            return a * b
        case _:
            return minimum(a, b) if kind in _LEAST else maximum(a, b)


def keeping_ties(kind: Combiner, earlier: Val, later: Val) -> Val:
    """Like `merge`, but as in Python's `min` and `max` the earlier value stays unless the later one beats it."""
    if kind == Combiner.MIN:
        return later.min(earlier)
    return later.max(earlier) if kind == Combiner.MAX else merge(kind, earlier, later)


def across_lanes(kind: Combiner, vectors: Sequence[Val]) -> list[Val]:
    """Merge the lanes of a partial result, whose number is a power of two."""
    if not kind.finds_position:
        return [_fold_lanes(kind, vector) for vector in vectors]
    values, positions = vectors
    best = _fold_lanes(Combiner.MIN if kind in _LEAST else Combiner.MAX, values)
    found = values.eq(best) | values.is_nan() if is_float(values.dtype) else values.eq(best)
    return [best, _fold_lanes(Combiner.MIN, found.select(positions, dtypes.limits(positions.dtype)[1]))]


def _fold_lanes(kind: Combiner, vector: Val) -> Val:
    if vector.lanes > 1 and not is_float(vector.dtype):
        sign = ("s" if is_signed(vector.dtype) else "u") if kind in (Combiner.MIN, Combiner.MAX) else ""
        return vector.intrinsic(f"vector.reduce.{sign}{kind.value}", lanes=1)
    while (half := vector.lanes // 2) >= 1:
        vector = merge(kind, vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector
