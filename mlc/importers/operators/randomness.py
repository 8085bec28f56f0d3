"""Random numbers for a model, from a counter-based stream.

Element i of a draw is a hash of i and of a key. The key is a hash of the seed, the number of calls so far, the node,
and the iteration of each loop around it. So elements can be computed in any order, on any number of threads, and the
model's only state is the seed and the count. The hash is SplitMix64's.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

from mlc.base import algebra
from mlc.base.abi import SEED
from mlc.base.algebra import Shape
from mlc.base.dtypes import F32, F64, I32, I64, U64, DType
from mlc.frontend import functions as fn
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values

_CALLS = "mlc.calls"
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # a shift and a multiplier


def _word(number: int) -> Tracer:
    return ops.scalar(number, U64)


def _hashed(key: Tracer, counter: Tracer) -> Tracer:
    bits = key + (counter.astype(U64) + 1) * _word(_GOLDEN_RATIO)
    for shift, multiplier in _MIXING_ROUNDS:
        bits = (bits ^ bits >> shift) * _word(multiplier)
    return bits ^ bits >> 31


def _digest(value: object) -> Tracer:
    return _word(int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:8]))


class Stream:
    """The state of one model's random operators. A model that draws nothing has none."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._state: dict[str, Tracer] = {}

    def key(self, node: object, iterations: Sequence[Any], own_seed: float | None) -> Tracer:
        """The key of a node's draw in this call, and in these iterations of the loops around it.

        The key of a node with a seed of its own depends neither on the model's seed nor on where the node stands.
        """
        if not self._state:
            self._state = {name: self._builder.input(name, (), U64) for name in (SEED, _CALLS)}
        key = _hashed(_digest(node), self._state[SEED]) if own_seed is None else _digest(own_seed)
        for counter in (self._state[_CALLS], *iterations):
            key = _hashed(key, values.tensor(counter))
        return key

    def following(self) -> dict[str, Tracer]:
        """The state for the next call."""
        return {name: value + 1 if name == _CALLS else value for name, value in self._state.items()}


def bits(key: Tracer, sizes: Shape, count: int = 1) -> list[Tracer]:
    """`count` independent arrays of random 64-bit words."""
    positions = ops.reshape(ops.iota((algebra.product(sizes),)), sizes) * count
    return [_hashed(key, positions + number) for number in range(count)]


def uniform(key: Tracer, sizes: Shape, dtype: DType, count: int = 1) -> list[Tracer]:
    """`count` independent arrays of uniform numbers in [0, 1), in float32 or float64."""
    real, integer, digits = (F64, I64, 53) if dtype == F64 else (F32, I32, 24)
    return [(word >> 64 - digits).astype(integer).astype(real) * 2.0**-digits for word in bits(key, sizes, count)]


def normal(key: Tracer, sizes: Shape, dtype: DType) -> Tracer:
    """An array of standard normal numbers in float32 or float64, by the Box-Muller transform."""
    first, second = uniform(key, sizes, dtype, count=2)
    return fn.sqrt(-2 * fn.log(1 - first)) * fn.cos(2 * math.pi * second)
