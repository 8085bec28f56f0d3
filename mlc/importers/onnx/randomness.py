"""Random operators, on a counter-based stream.

Element i of a draw is a hash of i and of a key. The key is a hash of the seed, the number of calls so far, the node,
and the iteration of each loop around it. So elements can be computed in any order, on any number of threads, and the
model's only state is the seed and the count. The hash is SplitMix64's.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlc.base.abi import SEED
from mlc.base.algebra import Shape
from mlc.base.dtypes import BOOL, F32, F64, I32, I64, U64, DType, is_float
from mlc.base.errors import ArgumentError
from mlc.frontend import functions as fn
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.convolutions import flat_positions
from mlc.importers.onnx.node import Node, dtype_of, rule
from mlc.importers.values import Value

OPERATORS = frozenset(
    ["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial", "Dropout"]
)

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
        """A node that has a seed of its own depends neither on the model's nor on where it stands."""
        if not self._state:
            self._state = {name: self._builder.input(name, (), U64) for name in (SEED, _CALLS)}
        key = _hashed(_digest(node), self._state[SEED]) if own_seed is None else _digest(own_seed)
        for counter in (self._state[_CALLS], *iterations):
            key = _hashed(key, values.tensor(counter))
        return key

    def following(self) -> dict[str, Tracer]:
        """The state for the next call."""
        return {name: value + 1 if name == _CALLS else value for name, value in self._state.items()}


def _uniform(node: Node, sizes: Shape, dtype: DType, count: int = 1) -> list[Tracer]:
    """So many independent arrays of numbers from 0 up to 1, in float32 or float64."""
    key = node.key(node.real("seed") if "seed" in node else None)
    positions = flat_positions(sizes) * count
    real, integer, digits = (F64, I64, 53) if dtype == F64 else (F32, I32, 24)
    draws = (_hashed(key, positions + number) >> 64 - digits for number in range(count))
    return [draw.astype(integer).astype(real) * 2.0**-digits for draw in draws]


def _result(node: Node, like: Tracer | None) -> tuple[Shape, DType]:
    sizes = arguments.shape(node.integers("shape")) if like is None else like.sizes
    dtype = dtype_of(node.integer("dtype")) if "dtype" in node else F32 if like is None else like.dtype
    if not is_float(dtype):
        raise ArgumentError(f"{node.operator} gives floats, not {dtype}")
    return sizes, dtype


@rule("RandomUniform", "RandomUniformLike", folds=False)
def random_uniform(node: Node, like: Tracer | None = None) -> Tracer:
    sizes, dtype = _result(node, like)
    low, high = node.real("low", 0.0), node.real("high", 1.0)
    y = (_uniform(node, sizes, dtype)[0] * (high - low) + low).astype(dtype)
    with np.errstate(over="ignore"):
        greatest = np.nextafter(dtype.type(high), dtype.type(low))
    return fn.minimum(y, greatest) if low < high else y  # rounding must not reach `high`


@rule("RandomNormal", "RandomNormalLike", folds=False)
def random_normal(node: Node, like: Tracer | None = None) -> Tracer:
    """By the Box-Muller transform."""
    sizes, dtype = _result(node, like)
    first, second = _uniform(node, sizes, dtype, count=2)
    standard = fn.sqrt(-2 * fn.log(1 - first)) * fn.cos(2 * math.pi * second)
    return (standard * node.real("scale", 1.0) + node.real("mean", 0.0)).astype(dtype)


@rule("Bernoulli", folds=False)
def bernoulli(node: Node, chances: Tracer) -> Tracer:
    dtype = dtype_of(node.integer("dtype")) if "dtype" in node else chances.dtype
    return (_uniform(node, chances.sizes, chances.dtype)[0] < chances).astype(dtype)


@rule("Multinomial", folds=False)
def multinomial(node: Node, logits: Tracer) -> Tracer:
    """As in ONNX Runtime, a class whose logit is not finite is never drawn."""
    wide = arguments.require_rank(logits, "Multinomial", 2, 2).astype(F64)
    finite = fn.where(fn.isfinite(wide), wide, -math.inf)
    totals = fn.cumsum(fn.exp(finite - fn.max(finite, 1, keepdims=True)), 1)
    samples = arguments.count(node.integer("sample_size", 1), "sample_size")
    points = _uniform(node, (wide.sizes[0], samples), F64)[0] * totals[:, -1:]
    classes = fn.count_nonzero(totals[:, None, :-1] <= points[:, :, None], -1)
    return classes.astype(dtype_of(node.integer("dtype")) if "dtype" in node else I32)


@rule("Dropout", values=[1, 2], folds=False)
def dropout(node: Node, x: Tracer, ratio: Value | None = None, training: Value | None = None) -> tuple[Tracer, ...]:
    node.ignore("ratio", "seed")  # of opsets that have no training mode, and unless numbers are drawn
    is_off = training is None or any(
        isinstance(flag, np.ndarray | np.generic) and not flag.any() for flag in (ratio, training)
    )
    if is_off and not node.wants(1):
        return (x,)
    if is_off:
        is_kept = node.opset >= 12  # before it, the mask means nothing outside training, and ONNX Runtime gives zeros
        return x, fn.full(x.shape, is_kept, BOOL if node.opset >= 10 else x.dtype)
    given = 0.5 if ratio is None else values.tensor(ratio).reshape(())
    dropped = fn.where(values.tensor(training).reshape(()), given, 0).astype(F32)
    arguments.require((dropped >= 0) & (dropped < 1), "Dropout's ratio must be from 0 up to 1")
    keeps = _uniform(node, x.sizes, F32)[0] >= dropped
    return (at_least_float32(x) * keeps / (1 - dropped)).astype(x.dtype), keeps
