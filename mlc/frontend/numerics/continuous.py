"""Samplers of real numbers. Each takes the same draws from the stream as NumPy's, and in the same order."""
# pyright: basic

from typing import Any

import numpy as np

from mlc.frontend.numerics.pcg import Stream

Tables = tuple[Any, ...]  # a ziggurat's widths, limits, heights and tail

_TOO_SMALL = 3e-103  # a parameter of the beta distribution, below which nearly every sample rounds to 0 or 1


def _uniform_like(stream: Stream, like: Any) -> Any:
    return stream.uniform32() if like.dtype == np.float32 else stream.uniform()


def _is_under(stream: Stream, density: Any, heights: Any, layer: Any) -> Any:
    """Whether a random height in a layer is below the density."""
    return (heights[layer - 1] - heights[layer]) * _uniform_like(stream, heights) + heights[layer] < density


def normal(stream: Stream, tables: Tables) -> Any:
    """A standard normal sample, by Marsaglia and Tsang's ziggurat."""
    widths, limits, heights, tail = tables
    is_single = widths.dtype == np.float32
    while True:
        bits = stream.half_word() if is_single else stream.word()
        layer = np.int64(bits & 0xFF)
        position = bits >> 9 & 2**52 - 1
        x = np.int64(position).astype(widths.dtype) * widths[layer]
        x = np.where(bits & 0x100, -x, x)[()]
        if position < limits[layer]:
            return x
        if layer == 0:
            beyond = _normal_tail(stream, tail)
            return -beyond if position & 0x100 else beyond
        if _is_under(stream, np.exp(-0.5 * np.float64(x) * x), heights, layer):
            return x


def _normal_tail(stream: Stream, tail: Any) -> Any:
    """A sample of the standard normal distribution beyond `tail`, by rejection."""
    while True:
        x = -(1 / tail) * np.log1p(-_uniform_like(stream, tail))
        y = -np.log1p(-_uniform_like(stream, tail))
        if y + y > x * x:
            return tail + x


def exponential(stream: Stream, tables: Tables) -> Any:
    """A standard exponential sample, by Marsaglia and Tsang's ziggurat."""
    widths, limits, heights, tail = tables
    while True:
        bits = stream.half_word() >> 1 if widths.dtype == np.float32 else stream.word() >> 3
        layer = np.int64(bits & 0xFF)
        position = bits >> 8
        x = np.int64(position).astype(widths.dtype) * widths[layer]
        if position < limits[layer]:
            return x
        if layer == 0:
            return tail - np.log1p(-_uniform_like(stream, tail))
        if _is_under(stream, np.exp(-x), heights, layer):
            return x


def gamma(stream: Stream, shape: Any, normal_tables: Tables, exponential_tables: Tables) -> Any:
    """A standard gamma sample. For a shape above 1 it uses Marsaglia and Tsang's squeeze."""
    if shape == 0:
        return np.float64(0)
    if shape <= 1:
        return _small_gamma(stream, shape, exponential_tables)
    b = shape - 1 / 3
    c = 1 / np.sqrt(9 * b)
    while True:
        x = normal(stream, normal_tables)
        root = 1 + c * x
        if root <= 0:
            continue
        v = root * root * root
        u = stream.uniform()
        if u < 1 - 0.0331 * (x * x) * (x * x) or np.log(u) < 0.5 * x * x + b * (1 - v + np.log(v)):
            return b * v


def _small_gamma(stream: Stream, shape: Any, tables: Tables) -> Any:
    """A standard gamma sample for a shape of at most 1, by rejection."""
    while True:
        u = np.float64(0) if shape == 1 else stream.uniform()
        v = exponential(stream, tables)
        if shape == 1:
            return v
        y = np.float64(0) if u <= 1 - shape else -np.log((1 - u) / shape)
        x = (u if u <= 1 - shape else 1 - shape + shape * y) ** (1 / shape)
        if x <= v + y:
            return x


def beta(stream: Stream, a: Any, b: Any, normal_tables: Tables, exponential_tables: Tables) -> Any:
    """A beta sample, from two gamma samples, or for small parameters by Jöhnk's method."""
    if not (a <= 1 and b <= 1):
        first = second = np.float64(0)
        for turn in range(2):
            first = second
            second = gamma(stream, b if turn else a, normal_tables, exponential_tables)
        return first / (first + second)
    if a < _TOO_SMALL and b < _TOO_SMALL:
        return np.float64((a + b) * stream.uniform() < a)
    while True:
        u, v = stream.uniform(), stream.uniform()
        x, y = u ** (1 / a), v ** (1 / b)
        if x + y <= 1 and u + v > 0:
            if x > 0 and y > 0:
                return x / (x + y)
            log_ratio = np.log(u) / a - np.log(v) / b
            return np.exp(min(log_ratio, np.float64(0)) - np.log1p(np.exp(-abs(log_ratio))))
