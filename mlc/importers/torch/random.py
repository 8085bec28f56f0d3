"""Random operators. They draw from mlc's own stream, so have PyTorch's distributions but not its numbers."""

import math
from collections.abc import Sequence
from typing import Any

from mlc.base import dtypes
from mlc.base.algebra import Shape
from mlc.base.dtypes import F32, I64, U64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import randomness
from mlc.importers.torch.interpreter import Call, converted, rule, shape


def _key(call: Call) -> Tracer:
    if call.node.kwargs.get("generator") is not None:
        raise UnsupportedError("a random operator with a generator of its own is not supported")
    if dtypes.is_complex(call.dtype):
        raise UnsupportedError("random complex numbers are not supported")
    return call.key()


def _shape(given: Tracer | Sequence[Any]) -> Shape:
    return given.sizes if isinstance(given, Tracer) else shape(given)


def _uniform(call: Call, sizes: Shape) -> Tracer:
    return randomness.uniform(_key(call), sizes, call.dtype)[0]


@rule("rand", "rand_like")
def _rand(call: Call, like: Any, **options: Any) -> Tracer:
    """Rounding to a narrow float must not reach 1."""
    return fn.minimum(_uniform(call, _shape(like)), 1 - float(dtypes.finfo(call.dtype).epsneg))


@rule("uniform")
def _uniform_between(call: Call, like: Tracer, low: Any = 0, high: Any = 1, **options: Any) -> Tracer:
    return _rand(call, like) * (high - low) + low


@rule("randn", "randn_like")
def _randn(call: Call, like: Any, **options: Any) -> Tracer:
    return randomness.normal(_key(call), _shape(like), call.dtype)


@rule("normal_functional")
def _normal_like(call: Call, like: Tracer, mean: Any = 0, deviation: Any = 1, **options: Any) -> Tracer:
    return _randn(call, like) * deviation + mean


@rule("normal")
def _normal(call: Call, mean: Any, deviation: Any = 1, size: Any = None, **options: Any) -> Tracer:
    mean, deviation = ops.broadcast_all([converted(x, dtypes.widened(call.dtype)) for x in (mean, deviation)])
    return _randn(call, mean if size is None else size) * deviation + mean


def _integers(call: Call, like: Any, bounds: Sequence[Any]) -> Tracer:
    low, high = (0, *bounds)[-2:]
    (words,) = randomness.bits(_key(call), _shape(like))
    return ops.cast(words % converted(high - low, U64), I64) + low


@rule("randint")
def _randint(call: Call, *bounds_and_size: Any, **options: Any) -> Tracer:
    return _integers(call, bounds_and_size[-1], bounds_and_size[:-1])


@rule("randint_like")
def _randint_like(call: Call, like: Tracer, *bounds: Any, **options: Any) -> Tracer:
    return _integers(call, like, bounds)


@rule("randperm")
def _randperm(call: Call, n: Any, **options: Any) -> Tracer:
    return fn.argsort(randomness.bits(_key(call), shape([n]))[0])


@rule("bernoulli")
def _bernoulli(call: Call, x: Tracer, p: Any = None, **options: Any) -> Tracer:
    return _uniform(call, x.sizes) < (at_least_float32(x) if p is None else p)


@rule("native_dropout")
def _dropout(call: Call, x: Tracer, p: float, is_training: bool | None) -> list[Tracer]:
    if is_training is False:
        return [x, fn.ones(x.shape, bool)]
    is_kept = randomness.uniform(_key(call), x.sizes, F32)[0] >= p
    return [at_least_float32(x) * is_kept * (1 / (1 - p) if p < 1 else 0), is_kept]


@rule("multinomial")
def _multinomial(call: Call, weights: Tracer, count: Any, replacement: bool = False, **options: Any) -> Tracer:
    """Without replacement, each class has an exponential clock that runs at its weight, and the first to ring win."""
    wide = ops.cast(weights, dtypes.F64)
    arguments.require((wide >= 0) & (wide < math.inf), "a probability must be finite, and not negative")
    arguments.require(wide.sum(-1) > 0, "the probabilities must not all be 0")
    if not replacement:
        times = -fn.log(randomness.uniform(_key(call), wide.sizes, wide.dtype)[0]) / wide
        return fn.top_k(times, count, largest=False)[1]
    totals = wide.cumsum(-1)
    points = randomness.uniform(_key(call), (*wide.sizes[:-1], *shape([count])), wide.dtype)[0] * totals[..., -1:]
    return fn.count_nonzero(totals[..., None, :-1] <= points[..., None], -1)
