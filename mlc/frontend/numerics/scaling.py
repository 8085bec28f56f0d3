"""Scaling a matrix to elements of about 1, so that no square of them overflows or is lost."""
# pyright: basic

from typing import Any

import numpy as np

from mlc.base.dtypes import Array


def magnitude(a: Array) -> Array:
    """A power of two near the largest element, by which a matrix can be divided without rounding.

    It is NaN if an element is not finite, so that no result looks like an answer.
    """
    largest = np.max(abs(a), initial=0)
    return np.where(largest < np.inf, np.ldexp(0.5, np.frexp(largest)[1]), np.nan)


def divided(x: Any, scale: Array) -> Array:
    """x / scale for a real scale, with the parts of a complex x divided separately.

    NumPy divides a complex number through the reciprocal of the divisor, which overflows for a tiny scale.
    """
    if not np.iscomplexobj(x):
        return x / scale
    quotient = np.empty_like(x)
    quotient.real = x.real / scale
    quotient.imag = x.imag / scale
    return quotient
