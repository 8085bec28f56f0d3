"""Fourier transforms. The last axis of a signal holds a real part, and perhaps an imaginary one."""

from mlc.base.dtypes import F64
from mlc.base.errors import AxisError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.functions import fourier
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import Node, rule, scalar_integer
from mlc.importers.values import Value


def _numbers(signal: Tracer) -> Tracer:
    """A signal as real or complex numbers, in double precision and without its last axis."""
    if signal.sizes[-1].value not in (1, 2):
        raise ShapeError("the last axis of a signal must have the static size 1 or 2")
    parts = fn.unstack(ops.cast(signal, F64), axis=-1)
    return ops.complex_(*parts) if len(parts) == 2 else parts[0]


def _signal(z: Tracer, like: Tracer) -> Tracer:
    """Real or complex numbers as a signal with the dtype of `like`."""
    return ops.cast(fn.stack([z.real, z.imag] if fn.iscomplexobj(z) else [z], -1), like.dtype)


def _spectrum(z: Tracer, n: Tracer | int | None, axis: int, *, is_onesided: bool) -> Tracer:
    if is_onesided and not fn.iscomplexobj(z):
        return fourier.rfft(z, n, axis)
    whole = fourier.fft(z, n, axis)
    return ops.narrow(whole, axis, 0, whole.sizes[axis] // 2 + 1) if is_onesided else whole


@rule("DFT", values=[1, 2])
def transform(node: Node, x: Tracer, length: Value | None = None, axis: Value | None = None) -> Tracer:
    default_axis = 1 if node.opset < 20 else -2
    stated = node.integer("axis", default_axis) if axis is None else values.known(axis, "the axis").item()
    if (along := arguments.axis(stated, x.ndim)) == x.ndim - 1:
        raise AxisError("the last axis of a signal holds its parts, and cannot be transformed")
    is_onesided = bool(node.integer("onesided", 0))
    n = None if length is None else scalar_integer(length)
    if node.integer("inverse", 0):
        return _signal((fourier.irfft if is_onesided else fourier.ifft)(_numbers(x), n, along), x)
    return _signal(_spectrum(_numbers(x), n, along, is_onesided=is_onesided), x)


@rule("STFT", values=[1, 3])
def short_time(node: Node, x: Tracer, step: Value, window: Tracer | None = None, length: Value | None = None) -> Tracer:
    x = arguments.require_rank(x[..., None] if x.ndim == 2 else x, "STFT", 3, 3)
    size = scalar_integer(length) if length is not None else x.shape[1] if window is None else window.shape[0]
    hop = scalar_integer(step)
    arguments.require((hop > 0) & (size > 0) & (size <= x.shape[1]), "STFT's frames do not fit its signal")
    frames = _numbers(x[:, fn.arange((x.shape[1] - size) // hop + 1)[:, None] * hop + fn.arange(size)])
    if window is not None:
        frames *= arguments.with_shape(window, frames.sizes[2:], "the window and a frame")
    return _signal(_spectrum(frames, None, 2, is_onesided=bool(node.integer("onesided", 1))), x)
