"""Floats whose last bits the contract leaves open, with a bound on how far any correct result can be.

The bound travels with the value, element by element, so a check stays tight however the program goes on. Each rule is
the textbook one: a rounding adds half an epsilon of the result, and a sum of n terms in any order at most n of those of
the terms' magnitudes. They are counted as whole epsilons, which also covers the oracle's own rounding in float64.
"""

import functools
import math

import numpy as np

ERF = np.vectorize(math.erf, otypes=["float64"])
_MONOTONIC = {np.exp, np.tanh, np.arctan, np.arcsinh, ERF}
_MOVEMENTS = {np.broadcast_to, np.flip, np.reshape, np.roll, np.swapaxes, np.take, np.take_along_axis, np.transpose}


class Inexact(np.lib.mixins.NDArrayOperatorsMixin):
    """An array within `radius` of `middle`. An infinite radius allows anything, and a middle of NaN only NaN.

    It refuses every function that is not continuous, so it cannot reach a comparison, an index or an integer.
    """

    def __init__(self, middle, radius, dtype):
        self.middle, self.dtype = np.asarray(middle, "float64"), np.dtype(dtype)
        self.radius = np.broadcast_to(np.where(np.isnan(radius), np.inf, radius), self.middle.shape)
        self.shape, self.ndim, self.size = self.middle.shape, self.middle.ndim, self.middle.size

    def moved(self, move):
        return Inexact(move(self.middle), move(self.radius), self.dtype)

    def __getitem__(self, index):
        return self.moved(lambda part: part[index])

    def __array__(self, *_, **__):
        raise TypeError("an inexact float has reached a function that needs its exact value")

    def __array_ufunc__(self, ufunc, method, *operands):
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
        if method != "__call__" or ufunc not in _UFUNCS:
            return NotImplemented
        return _UFUNCS[ufunc](*(enclosed(x, dtype) for x in operands), dtype)

    def __array_function__(self, function, _, arguments, options):
        first, *rest = arguments
        if function in _MOVEMENTS:
            return first.moved(lambda part: function(part, *rest, **options))
        if function in (np.concatenate, np.stack):
            return joined(lambda *parts: function(parts, *rest, **options), *first)
        if function is np.where:
            return joined(lambda a, b: np.where(first, a, b), *rest)
        if function is np.pad:
            exact_border = {name: value for name, value in options.items() if name != "constant_values"}
            middle, radius = np.pad(first.middle, *rest, **options), np.pad(first.radius, *rest, **exact_border)
            return Inexact(middle, radius, first.dtype)
        if function in (np.max, np.min):
            return Inexact(function(first.middle, *rest, **options), first.radius.max(*rest, **options), first.dtype)
        return NotImplemented

    def excludes(self, array):
        """Where the array is not a correct result."""
        is_same = (array == self.middle) | (np.isnan(array) & np.isnan(self.middle))
        return ~(is_same | (np.abs(array - self.middle) <= self.radius) | np.isinf(self.radius))


def enclosed(x, dtype):
    """An operand of an operation in `dtype`."""
    return x if isinstance(x, Inexact) else Inexact(np.asarray(x, dtype), 0.0, dtype)


def joined(select, *operands):
    """A function that only chooses among the elements of its operands."""
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
    parts = [enclosed(x, dtype) for x in operands]
    return Inexact(select(*(x.middle for x in parts)), select(*(x.radius for x in parts)), dtype)


def rounded(middle, radius, dtype, ulps=1):
    """After a rounding to `dtype`, which may overflow."""
    info, size = np.finfo(dtype), np.where(np.isfinite(middle), np.abs(middle), 0)
    radius = radius + ulps * (float(info.eps) * (size + radius) + float(info.smallest_subnormal))
    overflows = (size - radius) / 2 > float(info.max)
    radius = np.where(size + radius > float(info.max), np.inf, radius)
    return Inexact(np.where(overflows, middle * np.inf, middle), np.where(overflows, 0, radius), dtype)


def _times(size, radius):
    return np.where(radius == 0, 0, size * radius)


def _multiply(a, b, dtype):
    radius = _times(np.abs(a.middle), b.radius) + _times(np.abs(b.middle) + b.radius, a.radius)
    return rounded(a.middle * b.middle, radius, dtype)


def _divide(a, b, dtype):
    quotient, least = a.middle / b.middle, np.abs(b.middle) - b.radius
    radius = (a.radius + _times(np.abs(quotient), b.radius)) / least
    return rounded(quotient, np.where(least > 0, radius, np.inf), dtype)


_UFUNCS = {
    np.add: lambda a, b, dtype: rounded(a.middle + b.middle, a.radius + b.radius, dtype),
    np.subtract: lambda a, b, dtype: rounded(a.middle - b.middle, a.radius + b.radius, dtype),
    np.multiply: _multiply,
    np.divide: _divide,
    np.maximum: lambda a, b, dtype: Inexact(np.maximum(a.middle, b.middle), np.maximum(a.radius, b.radius), dtype),
    np.minimum: lambda a, b, dtype: Inexact(np.minimum(a.middle, b.middle), np.maximum(a.radius, b.radius), dtype),
    np.negative: lambda a, dtype: Inexact(-a.middle, a.radius, dtype),
    np.absolute: lambda a, dtype: Inexact(np.abs(a.middle), a.radius, dtype),
}


def transcendental(function, ulps, *operands):
    """Within `ulps` of the true value, which is taken in extended precision where NumPy has that."""
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in operands))
    parts = [enclosed(x, dtype) for x in operands]
    middle = function(*(x.middle.astype("longdouble" if dtype == "float64" else "float64") for x in parts))
    radius = np.zeros(np.shape(middle))
    if any(isinstance(x, Inexact) for x in operands):
        assert function in _MONOTONIC, f"no bound on {function} of an inexact float"
        [x] = parts
        low, high = function(x.middle - x.radius), function(x.middle + x.radius)
        radius = np.where(np.isinf(x.radius), np.inf, np.where(np.isfinite(x.middle), high - low, 0))
    return rounded(np.asarray(middle, "float64"), radius, dtype, ulps + 1)


def summed(function, terms, *operands, accumulator="float32"):
    """A function that adds up `terms` products of one element from each operand, in any order.

    Whole numbers that are too small to round give an ordinary array. `accumulator` is the least precision of the sum.
    """
    dtype = np.result_type(*(x.dtype for x in operands))
    if dtype.kind != "f":
        return function(*(np.asarray(x, dtype) for x in operands))
    parts = [enclosed(x, dtype) for x in operands]
    middle = function(*(x.middle for x in parts))
    sizes = [np.where(np.isfinite(x.middle), np.abs(x.middle), 0) for x in parts]
    size = function(*sizes)
    is_exact = not any(isinstance(x, Inexact) for x in operands)
    if is_exact and all((x == np.rint(x)).all() for x in sizes) and (size <= whole_limit(dtype)).all():
        return np.asarray(middle).astype(dtype)
    outer = size if is_exact else function(*(x + part.radius for x, part in zip(sizes, parts, strict=True)))
    info = np.finfo(np.promote_types(dtype, accumulator))
    radius = outer - size + (terms + 1) * (float(info.eps) * outer + float(info.smallest_subnormal))
    may_overflow = ~(outer + radius < float(info.max))
    if not is_exact and len(parts) > 1:  # an infinity times a factor of uncertain sign
        may_overflow = may_overflow | ~np.isfinite(middle)
    return rounded(middle, np.where(may_overflow, np.inf, radius), dtype)


@functools.cache
def whole_limit(dtype):
    """Up to which a float dtype has every whole number."""
    return 2 ** (np.finfo(dtype).nmant + 1)
