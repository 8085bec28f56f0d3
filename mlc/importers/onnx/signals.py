"""Fourier transforms. The last axis of a signal holds a real part, and perhaps an imaginary one."""

import math
from typing import Any, NamedTuple

from mlc.base import algebra
from mlc.base.dtypes import F64
from mlc.base.errors import AxisError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import Node, rule, scalar_integer
from mlc.importers.values import Value

_MAX_DIRECT = 64  # the longest transform that is one matrix product, if its length has factors


class _Complex(NamedTuple):
    real: Tracer
    imaginary: Tracer

    @staticmethod
    def of(signal: Tracer) -> "_Complex":
        if signal.sizes[-1].value not in (1, 2):
            raise ShapeError("the last axis of a signal must have the static size 1 or 2")
        parts = fn.unstack(ops.cast(signal, F64), axis=-1)
        return _Complex(parts[0], parts[1] if len(parts) == 2 else fn.zeros_like(parts[0]))

    def each(self, function: Any, *options: Any) -> "_Complex":
        return _Complex(function(self.real, *options), function(self.imaginary, *options))

    def times(self, other: "_Complex", multiply: Any) -> "_Complex":
        (a, b), (c, d) = self, other
        return _Complex(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))


def _roots(rows: Any, columns: Any, length: Any, sign: int) -> _Complex:
    """exp(sign * 2 pi i * row * column / length)"""
    angles = fn.arange(length) * (sign * 2 * math.pi) / length
    return _Complex(fn.cos(angles), fn.sin(angles)).each(
        fn.take, fn.outer(fn.arange(rows), fn.arange(columns)) % length
    )


def _transform(z: _Complex, sign: int) -> _Complex:
    """Along the last axis. A static length is split into factors, as by Cooley and Tukey."""
    *batch, n = z.real.shape
    is_long = isinstance(n, int) and n > _MAX_DIRECT
    if not is_long or (p := max(p for p in range(1, math.isqrt(n) + 1) if n % p == 0)) == 1:
        return z.times(_roots(n, n, n, sign), fn.matmul)
    columns = _transform(z.each(fn.reshape, (*batch, p, n // p)).each(fn.matrix_transpose), sign)
    rows = _transform(columns.each(fn.matrix_transpose).times(_roots(p, n // p, n, sign), fn.multiply), sign)
    return rows.each(fn.matrix_transpose).each(fn.reshape, (*batch, n))


def _fitted(x: Tracer, length: Any) -> Tracer:
    """The last axis cut, or filled up with zeros."""
    size = arguments.count(length, "the length of a transform")
    kept = ops.narrow(x, x.ndim - 1, 0, algebra.minimum(size, x.sizes[-1]))
    return ops.update_window(ops.full((*x.sizes[:-1], size), 0, x.dtype), kept, [0] * x.ndim, [1] * x.ndim)


def _spectrum(z: _Complex, is_onesided: bool) -> Tracer:
    whole = fn.stack(_transform(z, -1), -1)
    return whole[..., : whole.shape[-2] // 2 + 1, :] if is_onesided else whole


@rule("DFT", values=[1, 2])
def fourier(node: Node, x: Tracer, length: Value | None = None, axis: Value | None = None) -> Tracer:
    stated = (
        node.integer("axis", 1 if node.opset < 20 else -2) if axis is None else values.known(axis, "the axis").item()
    )
    if (along := arguments.axis(stated, x.ndim)) == x.ndim - 1:
        raise AxisError("the last axis of a signal holds its parts, and cannot be transformed")
    is_onesided, is_inverse = bool(node.integer("onesided", 0)), node.integer("inverse", 0)
    z, size = _Complex.of(fn.moveaxis(x, along, -2)), x.shape[along]
    n = scalar_integer(length) if length is not None else 2 * (size - 1) if is_onesided and is_inverse else size
    if not is_inverse:
        result = _spectrum(z.each(_fitted, n), is_onesided)
    elif is_onesided:  # a bin that has a mirror image counts twice
        bins = fn.arange(n)
        weights = fn.where((bins == 0) | (2 * bins == n), 1, fn.where(2 * bins < n, 2, 0))
        result = _transform(z.each(_fitted, n).each(fn.multiply, weights), 1).real[..., None] / n
    else:
        result = fn.stack(_transform(z.each(_fitted, n), 1), -1) / n
    return ops.cast(fn.moveaxis(result, -2, along), x.dtype)


@rule("STFT", values=[1, 3])
def short_time(node: Node, x: Tracer, step: Value, window: Tracer | None = None, length: Value | None = None) -> Tracer:
    x = arguments.require_rank(x[..., None] if x.ndim == 2 else x, "STFT", 3, 3)
    size = scalar_integer(length) if length is not None else x.shape[1] if window is None else window.shape[0]
    hop = scalar_integer(step)
    arguments.require((hop > 0) & (size > 0) & (size <= x.shape[1]), "STFT's frames do not fit its signal")
    frames = _Complex.of(x[:, fn.arange((x.shape[1] - size) // hop + 1)[:, None] * hop + fn.arange(size)])
    if window is not None:
        frames = frames.each(fn.multiply, arguments.with_shape(window, frames.real.sizes[2:], "the window and a frame"))
    return ops.cast(_spectrum(frames, bool(node.integer("onesided", 1))), x.dtype)
