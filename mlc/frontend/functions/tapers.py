"""The window functions of signal processing, which taper a signal towards both of its ends."""

import math
from collections.abc import Callable
from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import F64, is_inexact
from mlc.base.errors import UnsupportedError
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions.arithmetic import cos, sqrt
from mlc.frontend.functions.special import bessel_i0
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.promotion import ArrayLike, array, dtype_of, operand
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def _window(name: str, M: IntLike, height: Callable[[Tracer], Tracer]) -> Tracer:
    """A window of M points, which `height` gives at positions that run from -1 to 1. A window of one point is 1."""
    if is_inexact(dtype_of(operand(M))):
        raise UnsupportedError(f"{name} with a float as its length is not supported", hint="Convert it to an int.")
    length = algebra.maximum(arguments.integer(M, "the length of a window"), 0)
    intervals = ops.from_expr(length - 1, F64)
    positions = (2 * ops.iota((length,), 0, F64) - intervals) / intervals
    return ops.where(intervals == 0, ops.scalar(1, F64), height(positions))


def _taper(name: str, height: Callable[[Tracer], Tracer]) -> Callable[..., Any]:
    def function(M: IntLike) -> Tracer:
        return _window(name, M, height)

    return defines(name)(function)


bartlett = _taper("bartlett", lambda x: 1 - abs(x))
blackman = _taper("blackman", lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(2 * math.pi * x))
hamming = _taper("hamming", lambda x: 0.54 + 0.46 * cos(math.pi * x))
hanning = _taper("hanning", lambda x: 0.5 + 0.5 * cos(math.pi * x))


@defines("kaiser")
def kaiser(M: IntLike, beta: ArrayLike) -> Tracer:
    steepness = array(beta, F64)
    return _window("kaiser", M, lambda x: bessel_i0(steepness * sqrt(1 - x * x)) / bessel_i0(steepness))
