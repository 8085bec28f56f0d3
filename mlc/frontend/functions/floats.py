"""Classifying, rounding and taking apart floating-point numbers."""

import math
from typing import Any

import numpy as np

from mlc.base import dtypes
from mlc.base.dtypes import BOOL, F16, F64, I32, I64, is_complex, is_float, is_integer
from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.dispatch import array_function, defines
from mlc.frontend.functions.arithmetic import arctan2, copysign, exp, exp2, log1p, maximum, rint, sin, trunc
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.ufuncs import in_float32, ufunc
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "angle", "around", "fix", "frexp", "heaviside", "imag", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "ldexp", "logaddexp", "logaddexp2", "modf", "nan_to_num", "nextafter", "real", "real_if_close", "round", "signbit",
    "sinc", "spacing",
]  # fmt: skip


def _bits(x: Tracer) -> Tracer:
    return ops.bitcast(x, dtypes.sized("i", x.dtype.itemsize))


def _limits(x: Tracer) -> Any:
    return dtypes.finfo(x.dtype)


@ufunc
def isnan(x: Tracer) -> Tracer:
    return x != x


@ufunc
def isinf(x: Tracer) -> Tracer:
    if is_complex(x.dtype):
        return isinf(x.real) | isinf(x.imag)
    return abs(x) == math.inf if is_float(x.dtype) else ops.full(x.sizes, False, BOOL)


@ufunc
def isfinite(x: Tracer) -> Tracer:
    if is_complex(x.dtype):
        return isfinite(x.real) & isfinite(x.imag)
    return abs(x) < math.inf if is_float(x.dtype) else ops.full(x.sizes, True, BOOL)


@array_function
def isposinf(x: ArrayLike) -> Tracer:
    return arguments.require_real(array(x), "isposinf") == math.inf


@array_function
def isneginf(x: ArrayLike) -> Tracer:
    return arguments.require_real(array(x), "isneginf") == -math.inf


@ufunc
def signbit(x: Tracer) -> Tracer:
    return _bits(x) < 0


@array_function
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike = None, neginf: ArrayLike = None
) -> Tracer:
    if not copy:
        raise UnsupportedError("nan_to_num does not support copy=False", hint="Traced arrays are immutable.")
    result = given = array(x)
    if is_complex(given.dtype):
        return ops.complex_(*(nan_to_num(part, copy, nan, posinf, neginf) for part in (given.real, given.imag)))
    if is_float(given.dtype):
        largest = _limits(given).max
        for test, value, default in ((isnan, nan, 0), (isposinf, posinf, largest), (isneginf, neginf, -largest)):
            result = where(test(given), array(default if value is None else value, given.dtype), result)
    return ops.broadcast(result, given.sizes)


@array_function
def real(val: ArrayLike) -> Tracer:
    return ops.real(array(val))


@array_function
def real_if_close(a: ArrayLike, tol: ArrayLike = 100) -> Tracer:
    if is_complex((x := array(a)).dtype):
        raise UnsupportedError("the dtype that real_if_close gives depends on the elements", hint="Use np.real.")
    return x


@array_function
def angle(z: ArrayLike, deg: bool = False) -> Tracer:
    x = array(z)
    radians = arctan2(ops.imag(x) if is_complex(x.dtype) else 0, ops.real(x))
    return radians * (180 / math.pi) if deg else radians


@array_function
def imag(val: ArrayLike) -> Tracer:
    return ops.imag(array(val))


@defines("round", "around")
def round(a: ArrayLike, decimals: int = 0) -> Tracer:
    """Halves go to the even neighbour."""
    x = array(a)
    places = arguments.static_int(decimals, "decimals")
    if is_complex(x.dtype):
        return ops.complex_(round(x.real, places), round(x.imag, places))
    if is_integer(x.dtype) and places >= 0:
        return x
    if places == 0:
        return rint(x)
    scale = 10.0 ** abs(places) if abs(places) <= 308 else math.inf
    return ops.cast(rint(x * scale) / scale if places > 0 else rint(x / scale) * scale, x.dtype)


around = round


@array_function
def fix(x: ArrayLike) -> Tracer:
    return trunc(x)


@ufunc
def modf(x: Tracer) -> tuple[Tracer, Tracer]:
    whole = trunc(x)
    return copysign(where(isinf(x), 0, x - whole), x), whole


@ufunc
@in_float32
def frexp(x: Tracer) -> tuple[Tracer, Tracer]:
    limits = _limits(x)
    width = int(limits.nmant)
    half = int(limits.maxexp) - 2  # the exponent field of 0.5
    field = (1 << int(limits.nexp)) - 1 << width
    is_subnormal = abs(x) < limits.smallest_normal
    bits = _bits(where(is_subnormal, x * 2.0**width, x))
    exponent = ops.cast((bits & field) >> width, I32) - ops.cast(where(is_subnormal, half + width, half), I32)
    is_ordinary = isfinite(x) & (x != 0)
    fraction = where(is_ordinary, ops.bitcast(bits & ~field | half << width, x.dtype), x)
    exponent = where(is_ordinary, exponent, 0)
    return ops.with_rule("ldexp", [fraction], [x, -exponent])[0], exponent


@ufunc
def ldexp(x: Tracer, exponent: Tracer) -> Tracer:
    def power_of_two(k: Tracer) -> Tracer:
        return ops.bitcast(k + 1023 << 52, F64)

    fraction, own = frexp(ops.cast(x, F64))
    total = (ops.cast(exponent, I64).clip(-4000, 4000) + own).clip(-1100, 1100)
    first = total >> 1  # scaling by this half is exact, so only the other half rounds
    scaled = ops.cast(fraction * power_of_two(first) * power_of_two(total - first), x.dtype)
    return ops.with_rule("ldexp", [scaled], [x, exponent])[0]


# From one zero toward the other, C gives the other. For float16 that depends on the version of NumPy.
_HALF_ZERO_KEEPS_ITS_SIGN = not np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0)))


@ufunc
def nextafter(x: Tracer, toward: Tracer) -> Tracer:
    bits = _bits(x)
    neighbour = ops.bitcast(where((x < toward) == (x > 0), bits + 1, bits - 1), x.dtype)
    neighbour = where(x == 0, copysign(_limits(x).smallest_subnormal, toward), neighbour)
    if_equal = x if x.dtype == F16 and _HALF_ZERO_KEEPS_ITS_SIGN else toward
    result = where(isnan(x) | isnan(toward), math.nan, where(x == toward, if_equal, neighbour))
    return ops.with_rule("nextafter", [result], [x])[0]


@ufunc
def spacing(x: Tracer) -> Tracer:
    away = math.inf if x.dtype == F16 else ops.cast(where(x < 0, -math.inf, math.inf), x.dtype)  # as NumPy has it
    return where(isinf(x), math.nan, nextafter(x, away) - x)


@ufunc
def heaviside(x: Tracer, at_zero: Tracer) -> Tracer:
    return where(x == 0, at_zero, where(isnan(x), x, ops.cast(x > 0, x.dtype)))


@ufunc
@in_float32
def logaddexp(a: Tracer, b: Tracer) -> Tracer:
    return ops.with_rule("logaddexp", [maximum(a, b) + log1p(exp(_negative_gap(a, b)))], [a, b])[0]


@ufunc
@in_float32
def logaddexp2(a: Tracer, b: Tracer) -> Tracer:
    result = maximum(a, b) + where(a == b, 1, log1p(exp2(_negative_gap(a, b))) * math.log2(math.e))
    return ops.with_rule("logaddexp2", [result], [a, b])[0]


def _negative_gap(a: Tracer, b: Tracer) -> Tracer:
    return where(a == b, 0, -abs(a - b))  # equal infinities have no difference


@array_function
def sinc(x: ArrayLike) -> Tracer:
    angle = math.pi * inexact(array(x))
    return where(angle == 0, 1, sin(angle) / angle)
