"""The exponential of a matrix, by scaling and squaring with a Padé approximant (Al-Mohy and Higham, 2009)."""
# pyright: basic

import math

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics import lu

_DEGREE = 13
_REACH = 4.25  # the size of a matrix up to which that degree is exact in float64
_PADE = tuple(math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1))
_MAX_SQUARINGS = 1100  # which bring any float64 within reach


def _norm(a: Array) -> Array:
    return np.max(abs(a).sum(0), initial=0)


def exponential(matrix: Array) -> Array:
    """The exponential of a square matrix.

    The number of squarings follows from the norms of its powers, which can be far smaller than its own norm suggests.
    """
    square = matrix @ matrix
    fourth = square @ square
    size = np.fmin(_norm(matrix), np.maximum(_norm(fourth) ** (1 / 4), _norm(fourth @ square) ** (1 / 6)))
    squarings = 0
    while size > _REACH and squarings < _MAX_SQUARINGS:
        size = size / 2
        squarings = squarings + 1
    a = matrix * np.ldexp(1.0, -squarings)
    square = a @ a
    power = np.eye(len(a), dtype=a.dtype)
    even, odd = _PADE[0] * power, _PADE[1] * power
    coefficients = np.array(_PADE)
    for k in range(2, _DEGREE, 2):
        power = power @ square
        even += coefficients[k] * power
        odd += coefficients[k + 1] * power
    odd = a @ odd
    result, _ = lu.solve(even - odd, even + odd)
    for _ in range(squarings):
        result = result @ result
    return result
