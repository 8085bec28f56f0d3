"""XLA's own generator, behind JAX's `rbg` keys. JAX spells out its default generator in ordinary ops.

On a CPU it is Philox-4x32-10 (Salmon and others, 2011), which scrambles a 128-bit counter into four words.
"""

from typing import cast

from mlc.base import algebra
from mlc.base.dtypes import U32, U64, sized
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.stablehlo.interpreter import OPERATORS, Call, sizes
from mlc.importers.values import Value, tensor

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10


def _halves(x: Tracer) -> list[Tracer]:
    return [ops.cast(x, U32), ops.cast(x >> 32, U32)]


def _scrambled(words: list[Tracer], key: list[Tracer]) -> list[Tracer]:
    for _ in range(_ROUNDS):
        first_low, first_high = _halves(ops.cast(words[0], U64) * _MULTIPLIERS[0])
        second_low, second_high = _halves(ops.cast(words[2], U64) * _MULTIPLIERS[1])
        words = [second_high ^ words[1] ^ key[0], second_low, first_high ^ words[3] ^ key[1], first_low]
        key = [half + step for half, step in zip(key, _KEY_STEPS, strict=True)]
    return words


def _advanced(low: Tracer, high: Tracer, steps: Tracer) -> list[Tracer]:
    """A 128-bit sum."""
    total = low + steps
    return [total, high + ops.cast(total < low, U64)]


@OPERATORS.register("rng_bit_generator", "@stablehlo.dynamic_rng_bit_generator")
def _rng_bit_generator(call: Call, given: Value, dynamic_shape: Value | None = None) -> list[Tracer]:
    """The state is the key and the counter. If it has only two words, the key is also the counter's high half."""
    if call["rng_algorithm"] == "THREE_FRY":
        raise UnsupportedError("rng_bit_generator with the algorithm THREE_FRY is not supported")
    state = tensor(given)
    spec = call.node.results[1].type
    shape = tuple(algebra.expr(cast(int, n)) for n in spec.shape) if dynamic_shape is None else sizes(dynamic_shape)
    key = state[0]
    low = state[1]
    high = state[2] if len(state) > 2 else key
    is_wide = spec.dtype.itemsize == 8
    count = algebra.product(shape)
    blocks = algebra.ceildiv(count, 2 if is_wide else 4)
    counters = _advanced(low, high, ops.iota((blocks,), 0, U64))
    words = _scrambled([half for counter in counters for half in _halves(counter)], _halves(key))
    if is_wide:
        words = [ops.cast(words[k], U64) | (ops.cast(words[k + 1], U64) << 32) for k in (0, 2)]
    drawn = ops.reshape(ops.narrow(ops.flatten(fn.stack(words, 1)), 0, 0, count), shape)
    following = [key, *_advanced(low, high, ops.from_expr(blocks, U64))]
    return [
        fn.stack(following[: len(state)]),
        ops.bitcast(ops.cast(drawn, sized("u", spec.dtype.itemsize)), spec.dtype),
    ]
