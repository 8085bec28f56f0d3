"""The common functions of `scipy.special`, which is never imported.

Each is computed in float64 and without branches, so it fuses and vectorises. `series.py` has the approximations.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import F64, I64, as_dtype, is_complex, is_float
from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions import series
from mlc.frontend.functions.arithmetic import arctanh, cos, exp, log, log1p, sin, sqrt
from mlc.frontend.functions.floats import isfinite
from mlc.frontend.functions.logic import where
from mlc.frontend.functions.lookups import take
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes
from mlc.frontend.tracing.promotion import ArrayLike, array, convert, operand, promote, promotion_key
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["i0"]

Rule = Callable[..., Tracer]

_LARGE = 12  # from which the asymptotic series of the gamma function and its relatives are exact
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
_FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])


def _ufunc(name: str, *, has_derivative: bool = False) -> Callable[[Rule], Rule]:
    """Make a rule on float64 the meaning of SciPy's ufunc, which decides the result's dtype.

    With `has_derivative`, `gradients/special.py` has one for it. Otherwise its formula is differentiated.
    """

    def register(rule: Rule) -> Rule:
        def function(*given: ArrayLike, dtype: Any = None) -> Tracer:
            operands = list(map(operand, given))
            ufunc = getattr(sys.modules["scipy.special"], name)
            result = as_dtype(dtype or ufunc.resolve_dtypes((*map(promotion_key, operands), None))[-1])
            if is_complex(result):
                raise UnsupportedError(f"scipy.special.{name} of complex numbers is not supported")
            wide = [ops.cast(convert(x, result), F64) for x in operands]
            y = rule(*wide)
            return ops.cast(ops.with_rule(name, [y], ops.broadcast_all(wide))[0] if has_derivative else y, result)

        defines(f"scipy.special.{name}")(function)
        return rule

    return register


def _chebyshev(x: Tracer, low: float, high: float, terms: Sequence[float]) -> Tracer:
    """The sum of a Chebyshev series on [low, high], by Clenshaw's recurrence."""
    t = (x - (low + high) / 2) / ((high - low) / 2)
    twice = 2 * t
    latest: Any = terms[-1]
    earlier: Any = 0.0
    for term in reversed(terms[1:-1]):
        latest, earlier = twice * latest + (term - earlier), latest
    return terms[0] + (t * latest - earlier)


def _horner(x: Tracer, coefficients: Sequence[float]) -> Tracer:
    """The value of a polynomial at x, by Horner's rule. The coefficients start with the constant term."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _nearest(x: Tracer) -> Tracer:
    return ops.apply("rint", x)


# The normal distribution


@_ufunc("erf")
def _erf(x: Tracer) -> Tracer:
    return ops.apply("erf", x)


def _complement(x: Tracer, square_of_scale: float) -> Tracer:
    """erfc(x * sqrt(square_of_scale)). The square in the exponent is split, since `exp` would magnify its rounding."""
    size = where(abs(x) > 40, 40, abs(x))
    coarse = _nearest(size * 2**16) / 2**16
    y = where(size * square_of_scale**0.5 > 28, 28, size * square_of_scale**0.5)
    ratio = _chebyshev((y - 4) / (y + 4), *series.ERFC) / (1 + 2 * y)
    tail = ratio * exp((coarse - size) * (coarse + size) * square_of_scale) * exp(-coarse * coarse * square_of_scale)
    return where(x == 0, 1, where(x < 0, 2 - tail, tail))


@_ufunc("erfc", has_derivative=True)
def erfc(x: Tracer) -> Tracer:
    return _complement(x, 1)


@_ufunc("ndtr", has_derivative=True)
def _ndtr(x: Tracer) -> Tracer:
    return _complement(-x, 0.5) / 2


def _inverse_erf(x: Tracer, margin: Tracer) -> Tracer:
    """erfinv(x), given `margin` = 1 - x * x, which the caller can find without cancellation."""
    w = -log(margin)
    ratio = where(
        w < series.ERFINV[1], _chebyshev(w, *series.ERFINV), sqrt(w) * _chebyshev(log(w), *series.ERFINV_TAIL)
    )
    return x * where(margin == 0, math.inf, ratio)


@_ufunc("erfinv", has_derivative=True)
def erfinv(x: Tracer) -> Tracer:
    return _inverse_erf(x, (1 - x) * (1 + x))


@_ufunc("ndtri", has_derivative=True)
def ndtri(p: Tracer) -> Tracer:
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 4 * p * (1 - p))


# The logistic function


@_ufunc("expit", has_derivative=True)
def _expit(x: Tracer) -> Tracer:
    return 1 / (1 + exp(-x))


@_ufunc("logit")
def _logit(p: Tracer) -> Tracer:
    return where((p > 0.25) & (p < 0.75), 2 * arctanh(2 * p - 1), log(p / (1 - p)))


@_ufunc("xlogy", has_derivative=True)
def _xlogy(x: Tracer, y: Tracer) -> Tracer:
    return where((x == 0) & (y == y), 0, x * log(y))


# The gamma function


def _from_two(x: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    """(logarithm, above, below) with gamma(x) == exp(logarithm) * above / below, for x from -1/2 to `_LARGE`.

    The logarithm is that of gamma(2 + f), where f is x less its nearest integer.
    """
    whole = _nearest(x)
    fraction = x - whole
    above = where(whole > 2, fraction + 2, 1)
    for k in range(3, _LARGE):
        above = above * where(whole > k, fraction + k, 1)
    below = where(whole == 0, x * (1 + x), where(whole == 1, x, 1))
    return fraction * _chebyshev(fraction, *series.LOG_GAMMA), above, below


def _stirling(x: Tracer) -> Tracer:
    """The correction to add to Stirling's formula for log(gamma(x))."""
    return _horner(1 / (x * x), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / x


def _sine_of_turns(x: Tracer) -> Tracer:
    """sin(pi * x), which is exactly 0 at the integers."""
    whole = _nearest(x)
    return where(_nearest(whole / 2) * 2 == whole, 1, -1) * sin(math.pi * (x - whole))


@_ufunc("gamma", has_derivative=True)
def _gamma(x: Tracer) -> Tracer:
    """Left of -1/2 it follows from the reflection formula. A factorial is exact."""
    is_reflected = x < -0.5
    is_whole = x == _nearest(x)
    y = where(is_reflected, -x, x)
    logarithm, above, below = _from_two(y)
    capped = where(y > 200, 200, y)
    root = capped ** (capped / 2 - 0.25)  # whose square would overflow too soon
    large = root * exp(-capped) * (math.sqrt(math.tau) * exp(_stirling(capped))) * root
    positive = where(y < _LARGE, exp(logarithm) * above / below, large)
    result = where(is_reflected, where(is_whole, math.nan, math.pi / (y * _sine_of_turns(x)) / positive), positive)
    is_factorial = is_whole & (x >= 1) & (x <= len(_FACTORIALS))
    return where(is_factorial, take(_FACTORIALS, ops.cast(x - 1, I64), mode="clip"), result)


@_ufunc("gammaln", has_derivative=True)
def gammaln(x: Tracer) -> Tracer:
    is_reflected = x < -0.5
    y = where(is_reflected, -x, x)
    logarithm, above, below = _from_two(y)
    small = logarithm + where(y < 1.5, -log(abs(below)), log(above))
    large = (y - 0.5) * (log(y) - 1) + (math.log(math.tau) / 2 - 0.5 + _stirling(y))
    positive = where(y < _LARGE, small, large)
    result = where(is_reflected, log(math.pi / abs(y * _sine_of_turns(x))) - positive, positive)
    return where(isfinite(x), where(is_reflected & (x == _nearest(x)), math.inf, result), x)


@_ufunc("psi")
def digamma(x: Tracer) -> Tracer:
    """A small argument is stepped into [1, 2], where the series has the root as a factor."""
    y = where(x < 0, 1 - x, x)
    whole = ops.apply("floor", y)
    near = where(whole == 0, y + 1, y - whole + 1)
    root, rest = series.DIGAMMA_ROOT
    small = (near - root - rest) * _chebyshev(near, *series.DIGAMMA) - where(whole == 0, 1 / y, 0)
    for k in range(1, _LARGE - 1):
        small = small + where(whole > k, 1 / (y - k), 0)
    inverse_square = 1 / (y * y)
    correction = inverse_square * _horner(inverse_square, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    positive = where(y < _LARGE, small, log(y) - (0.5 / y + correction))
    angle = math.pi * (x - _nearest(x))
    return where(x < 0, where(angle == 0, math.nan, positive - math.pi * cos(angle) / sin(angle)), positive)


# Bessel's function


@_ufunc("i0")
def bessel_i0(x: Tracer) -> Tracer:
    size = abs(x)
    small = _horner(size * size / 4, [1 / math.factorial(k) ** 2 for k in range(23)])
    return where(size * series.I0_TAIL[1] <= 1, small, exp(size) * _chebyshev(1 / size, *series.I0_TAIL) / sqrt(size))


@defines("i0")
def i0(x: ArrayLike) -> Tracer:
    arguments.require_real(array(x), "i0")
    values = array(x) if is_float(array(x).dtype) else array(x, F64)
    return ops.cast(bessel_i0(ops.cast(values, F64)), values.dtype)


# Sums of exponentials


@defines("scipy.special.softmax")
def _softmax(x: ArrayLike, axis: Axes = None) -> Tracer:
    values = array(x)
    weights = exp(values - values.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@defines("scipy.special.log_softmax")
def _log_softmax(x: ArrayLike, axis: Axes = None) -> Tracer:
    values = array(x)
    largest = values.max(axis, keepdims=True)
    shifted = values - where(isfinite(largest), largest, 0)
    return shifted - log(exp(shifted).sum(axis, keepdims=True))


@defines("scipy.special.logsumexp")
def _logsumexp(
    a: ArrayLike, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Tracer | tuple[Tracer, Tracer]:
    """The largest terms are kept out of the sum, so that `log1p` keeps the digits of the others."""
    given = promote([a, 1 if b is None else b, 1.0])[:2]
    if is_complex(given[0].dtype):
        raise UnsupportedError("logsumexp of complex numbers is not supported")
    shape = ops.common_shape([(algebra.ONE,), *(x.sizes for x in given)])
    values, weights = (ops.broadcast(x, shape) for x in given)
    axes = arguments.axes(axis, len(shape))
    values = where(weights == 0, -math.inf, values)
    largest = values.max(axes, keepdims=True, initial=-math.inf)
    is_largest = values == largest
    terms = weights * exp(where(is_largest & ~isfinite(largest), 0, values - largest))
    lead = where(is_largest, terms, 0).sum(axes, keepdims=True)
    others = where(is_largest, 0, terms).sum(axes, keepdims=True)
    is_led = others / lead > -1
    total = lead + others
    rest = where(is_led & (lead != 0), log1p(others / lead) + log(abs(lead)), log(abs(total)))
    sign = where(largest == -math.inf, 0, ops.apply("sign", total))
    result = rest + largest
    if b is not None:  # where the largest terms cancel, only the plain sum is left
        plain = (weights * exp(values)).sum(axes, keepdims=True)
        sign = where(total == 0, ops.apply("sign", plain), sign)
        result = where(total == 0, log(abs(plain)), result)
    if not return_sign:
        result = where(sign < 0, math.nan, result)
    if not keepdims:
        result, sign = result.squeeze(tuple(axes)), sign.squeeze(tuple(axes))
    return (result, sign) if return_sign else result
