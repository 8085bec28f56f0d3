"""Arguments that test a math function, its exact values, and errors in ulps."""

import math
from functools import cache

import mpmath
import numpy as np

import mlc
from mlc.base.functions import SCALAR_FUNCTIONS

WIDER = {"float32": np.float64, "float64": np.longdouble}


@cache
def compiled(name, dtype):
    row = SCALAR_FUNCTIONS[name]
    function = getattr(mlc, row.numpy)
    spec = mlc.Spec(("n",), dtype)
    return mlc.jit(
        (lambda x: function(x)) if row.arity == 1 else (lambda x, y: function(x, y)), specs=[spec] * row.arity
    )


def exact(name, *arguments):
    """The function's values, in a wider dtype than its arguments'."""
    x, wider = arguments[0], WIDER[arguments[0].dtype.name]
    with np.errstate(all="ignore"):
        if name != "erf":
            return getattr(np, SCALAR_FUNCTIONS[name].numpy)(*(argument.astype(wider) for argument in arguments))
        values = np.fromiter(map(math.erf, x.tolist()), np.float64, len(x)).astype(wider)
    if x.dtype == np.float64:
        with mpmath.workprec(80):
            inside = (abs(x) < 7) & (x != 0)
            values[inside] = [wider(str(mpmath.erf(v))) for v in x[inside].tolist()]
    return values


def ulps(got, want):
    """Each error in units of the exact value's last place. A misplaced NaN or a wrong sign is infinitely wrong."""
    info = np.finfo(got.dtype)
    beyond = np.ldexp(want.dtype.type(1), info.maxexp)  # where infinity would be, were it the next float
    with np.errstate(all="ignore"):
        a, b = np.clip(got.astype(want.dtype), -beyond, beyond), np.clip(want, -beyond, beyond)
        exponent = np.frexp(np.clip(abs(b), info.tiny, info.max))[1]
        errors = np.ldexp(abs(a - b), info.nmant + 1 - exponent).astype(np.float64)
    errors[np.isnan(errors) | (np.signbit(got) != np.signbit(want))] = np.inf
    errors[np.isnan(got) & np.isnan(want)] = 0
    return errors


def from_bits(patterns, dtype):
    return np.asarray(patterns).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def any_floats(dtype, count, rng):
    """Bit patterns, all equally likely."""
    return from_bits(rng.integers(0, 2**64, count, np.uint64), dtype)


def moderate_floats(dtype, count, rng):
    """Either sign, with each binade from 2^-12 to 2^10 equally likely."""
    return np.ldexp(rng.uniform(1, 2, count) * rng.choice([-1, 1], count), rng.integers(-12, 10, count)).astype(dtype)


def around(centres, dtype, radius):
    """The floats on either side of each centre and of its negative."""
    middles = np.asarray(centres, dtype).view(f"i{np.dtype(dtype).itemsize}")
    x = from_bits(np.add.outer(middles, np.arange(-radius, radius + 1)).ravel(), dtype)
    return np.concatenate([x, -x])


def special_values(dtype):
    info = np.finfo(dtype)
    largest_odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [0, info.smallest_subnormal, info.tiny, 0.25, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 3, 1000]
    sizes = np.array([*sizes, largest_odd, largest_odd + 1, info.max, np.inf, np.nan], dtype)
    payloads = around([np.nan, np.inf], dtype, 3)  # the low bits of a NaN must not pass for an exponent
    return np.concatenate([sizes, -sizes, payloads[np.isnan(payloads)]])


def awkward_points(dtype):
    """Where some function changes its method, crosses zero, or leaves the range of the dtype."""
    info = np.finfo(dtype)
    extremes = [float(info.smallest_subnormal), float(info.tiny), float(info.max)]
    edges = [abs(log(x)) + shift for x in extremes for log in (math.log, math.log2) for shift in (0, math.log(2), 1)]
    steps = [n * step for n in range(1, 9) for step in (math.log(2) / 4, math.pi / 4)]
    roots = [math.sqrt(2) * scale + shift for scale in (0.5, 1) for shift in (0, -1)]
    powers = [2.0**n for n in (-info.nmant - 2, -info.nmant - 1, -info.nmant, -1, 0, 1, 2, 4, 5, 20, 40, 60)]
    return [0, *extremes, *edges, *steps, *map(abs, roots), *powers, 6, 120, 800]


def near_multiples_of_half_pi(dtype):
    """For each exponent, the floats that a continued fraction shows to be closest to a multiple of pi / 2."""
    info, found = np.finfo(dtype), []
    with mpmath.workprec(info.maxexp + 300):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            rest, previous, denominator = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while (following := int(1 / rest) * denominator + previous) < 2 ** (info.nmant + 1):
                rest, previous, denominator = mpmath.frac(1 / rest), denominator, following
            found += [math.ldexp(previous, exponent), math.ldexp(denominator, exponent)]
    return np.array(found, dtype)


def pairs(name, dtype, count, rng):
    """Batches of arguments for a function of two."""
    yield any_floats(dtype, count, rng), any_floats(dtype, count, rng)
    yield moderate_floats(dtype, count, rng), moderate_floats(dtype, count, rng)
    yield any_floats(dtype, count, rng), moderate_floats(dtype, count, rng)
    yield moderate_floats(dtype, count, rng), rng.integers(-40, 40, count).astype(dtype)
    subnormal = from_bits(rng.integers(1, 2 ** rng.integers(1, np.finfo(dtype).nmant + 3, (2, count))), dtype)
    yield subnormal[0], subnormal[1]
    yield any_floats(dtype, count, rng), subnormal[1]
    if name == "pow":  # results all over the range, where the error of the logarithm counts most
        reach = np.finfo(dtype).maxexp * 1.2
        near_one = 1 + np.ldexp(rng.uniform(-1, 1, count), -rng.integers(0, np.finfo(dtype).nmant, count))
        for x in (abs(any_floats(dtype, count, rng)), rng.uniform(0.5, 2, count), near_one, subnormal[0]):
            with np.errstate(all="ignore"):
                batch = x.astype(dtype), (rng.uniform(-reach, reach, count) / np.log2(x)).astype(dtype)
            yield batch
    if name == "fmod":  # quotients that are nearly whole, of every length
        y = moderate_floats(dtype, count, rng)
        yield (y * np.rint(2 ** rng.uniform(0, 70, count))).astype(dtype), y
