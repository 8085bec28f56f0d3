"""The fast Fourier transform, as tensor ops.

Stockham's algorithm needs no reordering. Once `done` points are transformed, a signal of n points is a matrix of `done`
frequencies by n / done subsequences. A pass merges `radix` subsequences into one. It multiplies them by roots of
unity, the twiddle factors, and takes a `ten.dft` across them. That is one kernel.

A length with a large prime factor goes through Bluestein's algorithm, which makes a convolution of the transform.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr
from mlc.base.dtypes import F64, I64, Array, DType
from mlc.frontend.control.branches import cond, switch
from mlc.frontend.control.loops import while_loop
from mlc.frontend.functions.floats import frexp
from mlc.frontend.functions.integers import gcd
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer

_RADICES = (8, 10, 9, 7, 6, 5, 4, 3, 2, 11, 13)  # in order of preference. More points would not fit in the registers
_LAST_RADIX = 4  # the last pass reads with this stride, and vectors can shuffle up to that
_RUN_TIME_RADICES = (5, 3, 2, 4)  # for a dynamic length, each of which costs a kernel
_MAX_TABLE = 1 << 12  # frequencies that have twiddle factors of their own. For more, each is a product of two


def roots(exponents: Any, n: Any, dtype: DType) -> Tracer:
    """exp(-2 pi i exponents / n), computed while tracing if both are known.

    Whole quarter turns are taken off in integers, so that the angle is small and the points on the axes are exact.
    """
    quarters = (8 * exponents + n) // (2 * n)
    angles = (4 * exponents - quarters * n) / n * (math.pi / 2)
    cosines, sines = np.cos(angles), np.sin(angles)
    is_odd = quarters & 1 == 1
    sign = 1 - (quarters & 2)
    parts: list[Any] = [sign * np.where(is_odd, -sines, cosines), -sign * np.where(is_odd, cosines, sines)]
    if isinstance(angles, Tracer):
        return ops.cast(ops.complex_(*parts), dtype)
    return array((parts[0] + 1j * parts[1]).astype(dtype))


def counting(count: Expr) -> Array | Tracer:
    """0, 1, ..., count - 1, as a NumPy array if the count is static, and else as a tracer."""
    return ops.iota((count,)) if count.value is None else np.arange(count.value)


def _number(e: Expr) -> int | Tracer:
    return ops.from_expr(e) if e.value is None else e.value


class _Signals(NamedTuple):
    """The sizes of an array whose middle axis is transformed."""

    before: Expr
    n: Expr
    after: Expr


def _merged(z: Tracer, sizes: _Signals, radix: int, coarse: Expr, fine: Expr, left: Expr) -> Tracer:
    """One pass, on a flat array. It has `coarse * fine` frequencies, and `left` subsequences remain afterwards."""
    split = ops.reshape(z, (sizes.before, coarse, fine, radix, left * sizes.after))
    points = ops.transpose(split, [0, 3, 1, 2, 4])
    if fine != 1:
        rates = np.arange(radix)[:, None]
        length = _number(coarse * fine * radix)
        twiddles = roots(rates * counting(fine), length, z.dtype)[:, None, :, None]
        if coarse != 1:
            twiddles *= roots(rates * counting(coarse) * _number(fine), length, z.dtype)[:, :, None, None]
        points *= twiddles
    return ops.as_shape(ops.flatten(ops.dft(points, 1)), z.sizes)


def _radices(n: int) -> list[int] | None:
    """The radix of each pass of a transform of this length, or None if the length has a large prime factor."""
    last = [_LAST_RADIX] if n % _LAST_RADIX == 0 else []
    found: list[int] = []
    n //= math.prod(last)
    while n > 1:
        radix = next((radix for radix in _RADICES if n % radix == 0), None)
        if radix is None:
            return None
        found.append(radix)
        n //= radix
    # Odd radices go first, which keeps the inner loops whole vectors.
    return [*sorted(found, key=lambda radix: radix % 2 == 0), *last]


def _in_static_passes(z: Tracer, sizes: _Signals, radices: list[int]) -> Tracer:
    """Transform a static length, with one pass for each radix."""
    coarse = fine = ONE
    for position, radix in enumerate(radices):
        z = _merged(z, sizes, radix, coarse, fine, ONE * math.prod(radices[position + 1 :]))
        if coarse == 1 and (fine.value or 0) * radix <= _MAX_TABLE:
            fine *= radix
        else:
            coarse *= radix
    return z


def _in_dynamic_passes(z: Tracer, sizes: _Signals, radices: tuple[int, ...]) -> Tracer:
    """Transform a dynamic length, which must be a product of the radices, with a loop that picks one for each pass.

    The twiddle factors come from two tables, each with about the square root of the length.
    """
    n = ops.from_expr(sizes.n)
    trace = current()

    def merge(radix: int, z: Tracer, coarse: Tracer, fine: Tracer, left: Tracer) -> tuple[Tracer, ...]:
        counts = [algebra.maximum(trace.expr(count), 1) for count in (coarse, fine, left // radix)]
        grows_fine = fine * fine < n
        z = _merged(z, sizes, radix, *counts)
        return (
            z,
            ops.where(grows_fine, coarse, coarse * radix),
            ops.where(grows_fine, fine * radix, fine),
            left // radix,
        )

    def step(carry: tuple[Tracer, ...]) -> tuple[Tracer, ...]:
        left = carry[-1]
        choice = ops.scalar(len(radices) - 1, I64)
        for position, radix in reversed(list(enumerate(radices[:-1]))):
            is_wanted = _has_odd_power_of_two(left) if radix == 2 else left % radix == 0
            choice = ops.where(is_wanted, ops.scalar(position, I64), choice)
        return switch(choice, [functools.partial(merge, radix) for radix in radices], *carry)

    one = ops.scalar(1, I64)
    return while_loop(lambda carry: carry[-1] > 1, step, (z, one, one, n))[0]


def _has_odd_power_of_two(n: Tracer) -> Tracer:
    """Whether 2 divides n an odd number of times."""
    return n & -n & int("10" * 31, 2) != 0


def _is_smooth(n: Tracer) -> Tracer:
    """Whether n has no prime factor above 5."""
    odd = n // (n & -n)
    return 5**27 % (odd // gcd(odd, 3**39)) == 0  # the greatest powers of each in 64 bits


def _by_convolution(z: Tracer, sizes: _Signals) -> Tracer:
    """Transform any length by Bluestein's algorithm.

    Since jk is (j² + k² - (k - j)²) / 2, a transform is a convolution between two multiplications by a chirp.
    """
    n = sizes.n
    if n.value is None:
        exponent = ops.cast(frexp(ops.from_expr(2 * n - 2, F64))[1], I64)
        length = algebra.maximum(current().expr(1 << (exponent + (exponent & 1))), 2 * n - 1)
    else:
        least = -(-(2 * n.value - 1) // _LAST_RADIX)
        length = ONE * _LAST_RADIX * min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25))

    def chirp(positions: Any) -> Tracer:
        return roots(positions * positions % _number(2 * n), _number(2 * n), z.dtype)

    def spectrum(x: Tracer) -> Tracer:
        flat = ops.flatten(x)
        padded = _Signals(*x.sizes)
        radices = _radices(length.value) if length.value else None
        found = _in_static_passes(flat, padded, radices) if radices else _in_dynamic_passes(flat, padded, (4,))
        return ops.reshape(found, padded)

    weights = chirp(counting(n))[:, None]
    blank = ops.full((sizes.before, length, sizes.after), 0, z.dtype)
    signal = ops.update_window(blank, ops.reshape(z, sizes) * weights, [0, 0, 0], [1, 1, 1])
    positions: Any = counting(length)
    distances = np.minimum(positions, _number(length) - positions)
    response = scaled(spectrum(ops.conj(chirp(distances))[None, :, None]), 1 / _number(length))
    convolved = swapped(spectrum(swapped(spectrum(signal) * response)))
    return ops.as_shape(ops.flatten(ops.narrow(convolved, 1, 0, n) * weights), z.sizes)


def swapped(z: Tracer) -> Tracer:
    """z with its real and imaginary parts exchanged. Between two such swaps, a transform is the unscaled inverse."""
    return ops.complex_(z.imag, z.real)


def scaled(z: Tracer, factor: Any) -> Tracer:
    """z times a real factor, which takes two multiplications where a complex factor takes four."""
    real_factor = array(factor, z.real.dtype)
    return ops.complex_(z.real * real_factor, z.imag * real_factor)


def transform(z: Tracer, axis: int) -> Tracer:
    """The forward transform of complex numbers along an axis that is not empty, with no scaling."""
    sizes = _Signals(algebra.product(z.sizes[:axis]), z.sizes[axis], algebra.product(z.sizes[axis + 1 :]))
    flat = ops.flatten(z)
    if sizes.n.value is None:
        directly = functools.partial(_in_dynamic_passes, flat, sizes, _RUN_TIME_RADICES)
        found = cond(_is_smooth(ops.from_expr(sizes.n)), directly, lambda: _by_convolution(flat, sizes))
    elif (radices := _radices(sizes.n.value)) is not None:
        found = _in_static_passes(flat, sizes, radices)
    else:
        found = _by_convolution(flat, sizes)
    return ops.reshape(found, z.sizes)
