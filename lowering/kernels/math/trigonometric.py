"""sin, cos and tan: reduce the argument by a multiple of pi / 2, and approximate within that quadrant."""

import math

from mlc.base.dtypes import F32, F64
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.math.coefficients import CHUNK_BITS, COS, COT, HALF_PI, SIN, TWO_OVER_PI
from mlc.lowering.kernels.math.floats import FORMATS, nearest, polynomial, sign_bit, two_product, two_sum, with_sign

_LARGE = {F32: 2.0**20, F64: 2.0**40}  # up to which three parts of pi / 2 are enough
# No float64 is within 2^-62 quadrants of a multiple of pi / 2, and no float32 within 2^-30.
_NEGLIGIBLE_QUADRANTS = {F32: 2.0**-60, F64: 2.0**-120}


def sin(k: KernelBuilder, x: Val) -> Val:
    return _sine(*_reduce(k, x))


def cos(k: KernelBuilder, x: Val) -> Val:
    r, quadrant = _reduce(k, x)
    return _sine(r, quadrant + 1)


def tan(k: KernelBuilder, x: Val) -> Val:
    r, quadrant = _reduce(k, x)
    c = polynomial(r * r, COT).fma(r * r, 1)
    odd = sign_bit(_bit_as_sign(quadrant, 0, r))
    return odd.select(-c, r) / odd.select(r, c)


def _sine(r: Val, quadrant: Val) -> Val:
    """sin(r + quadrant * pi / 2), for an r within pi / 4 of zero."""
    sine = polynomial(r * r, SIN).fma(r * r, 1) * r
    cosine = polynomial(r * r, COS).fma(r * r, 1)
    return with_sign(sign_bit(_bit_as_sign(quadrant, 0, r)).select(cosine, sine), _bit_as_sign(quadrant, 1, r))


def _bit_as_sign(quadrant: Val, bit: int, like: Val) -> Val:
    """A float whose sign bit is this bit of the quadrant."""
    return (quadrant << FORMATS[like.dtype].width - 1 - bit).view(like.dtype)


def _reduce(k: KernelBuilder, x: Val) -> tuple[Val, Val]:
    """x = n pi / 2 + r. Gives r, and an integer whose low two bits are those of n."""
    n, low_bits = nearest(x, 2 / math.pi)
    r = k.var(x)
    quadrant = k.var(low_bits)
    for part in HALF_PI[x.dtype]:
        r.value = n.fma(-part, r.value)
    large = abs(x) > _LARGE[x.dtype]
    with k.when(large.any()):
        large &= abs(x) < math.inf
        exact, count = _reduce_large(k, large.select(x, 0))
        r.value = large.select(exact, r.value)
        quadrant.value = large.select(nearest(count, 1)[1], quadrant.value)
    return r.value, quadrant.value


def _reduce_large(k: KernelBuilder, x: Val) -> tuple[Val, Val]:
    """Payne and Hanek's reduction: multiply by 2 / pi exactly, a chunk at a time, and drop the multiples of four.

    The chunks wait in a queue of variables, so there is no table to index.
    """
    queue = [k.var(k.const(chunk, F64)) for chunk in TWO_OVER_PI[x.dtype]]
    scaled = k.var(x.astype(F64))
    count, high, low = (k.var(k.const(0, F64).spread(x.lanes)) for _ in range(3))

    def unfinished() -> Val:
        return abs(scaled.value) > _NEGLIGIBLE_QUADRANTS[x.dtype]

    with k.while_(lambda: unfinished().any()):
        state = count.value, high.value, low.value
        for term in two_product(scaled.value, queue[0].value):
            state = _add_quadrants(term, *state)
        for variable, value in zip((count, high, low), state, strict=True):
            variable.value = unfinished().select(value, variable.value)
        scaled.value = unfinished().select(scaled.value * 2.0**-CHUNK_BITS, 0)
        for variable, value in zip(queue, [*(later.value for later in queue[1:]), k.const(0, F64)], strict=True):
            variable.value = value
    first, second, _ = HALF_PI[F64]
    r = high.value.fma(first, high.value.fma(second, low.value * first))
    return r.astype(x.dtype), count.value.astype(x.dtype)


def _add_quadrants(term: Val, count: Val, high: Val, low: Val) -> tuple[Val, Val, Val]:
    """Add a term, modulo four, to a whole count and a fraction in two parts."""
    total, error = two_sum(high, (term * 0.25).rint().fma(-4, term))
    return count + total.rint(), *two_sum(total - total.rint(), low + error)
