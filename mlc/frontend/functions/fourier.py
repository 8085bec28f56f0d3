"""`numpy.fft`. Single precision stays single, and `stockham.py` has the algorithm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, Expr
from mlc.base.dtypes import F64, I64, DType, as_dtype, is_inexact, part_dtype, widened
from mlc.base.errors import DomainError, ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions.shaping import roll
from mlc.frontend.functions.stockham import counting, roots, scaled, swapped, transform
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import Axes, IntLike, ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, array, operand
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}

Transform = Callable[..., Tracer]


def _spectrum_dtype(x: Tracer) -> DType:
    return as_dtype(np.result_type(widened(x.dtype), 1j))


def _length(n: IntLike, default: Expr) -> Expr:
    length = default if n is None else arguments.integer(n, "the length of a transform")
    check(ctl.Requirement(length, 1, INT_MAX, "domain", "a Fourier transform needs at least one point, not {0}"))
    return algebra.maximum(length, 1)


def _fitted(x: Tracer, axis: int, length: Expr) -> Tracer:
    """The array with this length along an axis: cut off, or padded at the end with zeros."""
    kept = ops.narrow(x, axis, 0, algebra.minimum(length, x.sizes[axis]))
    return ops.update_window(ops.full(ops.resized(x.sizes, axis, length), 0, x.dtype), kept, [0] * x.ndim, [1] * x.ndim)


def _opposite(norm: Any) -> str:
    """The `norm` that scales a forward transform as the given one scales the inverse transform."""
    if not isinstance(norm, str | None) or norm not in _OPPOSITE_NORMS:
        raise DomainError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return _OPPOSITE_NORMS[norm]


def _normalized(z: Tracer, length: Expr, norm: Any) -> Tracer:
    """The result of a forward transform, scaled as `norm` asks."""
    if _opposite(norm) == "forward":
        return z
    count = ops.from_expr(length, F64)
    return scaled(z, 1 / (ops.apply("sqrt", count) if norm == "ortho" else count))


def _along(x: Tracer, axis: int, rank: int) -> Tracer:
    """A vector, with the axes that make it broadcast along one axis."""
    return ops.expand(x, range(1, rank - axis))


def _input(a: ArrayLike, axis: int) -> tuple[Tracer, int]:
    x = array(a)
    return x, arguments.axis(axis, x.ndim)


@defines("fft.fft")
def fft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    x, along = _input(a, axis)
    length = _length(n, x.sizes[along])
    z = ops.cast(x if n is None else _fitted(x, along, length), _spectrum_dtype(x))
    return _normalized(transform(z, along), length, norm)


@defines("fft.ifft")
def ifft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    x = array(a)
    return swapped(fft(swapped(ops.cast(x, _spectrum_dtype(x))), n, axis, _opposite(norm)))


def _mixed_with_mirror(z: Tracer, axis: int, n: int, *, is_inverse: bool) -> Tracer:
    """Frequencies 1 to n/2 - 1 of a real signal, from those of the complex one whose parts are its even and odd points.

    The inverse gives twice those of the complex signal, from the real one's.
    """
    half = n // 2
    own = ops.narrow(z, axis, 1, half - 1)
    mirrored = ops.conj(ops.narrow(z, axis, half - 1, half - 1, -1))
    turns = _along(roots(4 * counting(ONE * half)[1:] + n, 4 * n, z.dtype), axis, z.ndim)  # -i times the twiddles
    if is_inverse:
        return own + mirrored + (own - mirrored) * ops.conj(turns)
    return scaled(own + mirrored + (own - mirrored) * turns, 0.5)


def _can_be_halved(length: Expr) -> bool:
    """Whether a real signal can be transformed as a complex one of half the length."""
    return length.value is not None and length.value % 2 == 0


@defines("fft.rfft")
def rfft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    x, along = _input(a, axis)
    length = _length(n, arguments.require_real(x, "rfft").sizes[along])
    if not _can_be_halved(length):
        return ops.narrow(fft(x, n, axis, norm), along, 0, length // 2 + 1)
    x = ops.cast(_fitted(x, along, length), part_dtype(_spectrum_dtype(x)))
    z = transform(ops.complex_(*(ops.narrow(x, along, first, length // 2, 2) for first in (0, 1))), along)
    start = ops.narrow(z, along, 0, 1)
    lowest, highest = (ops.cast(end, z.dtype) for end in (start.real + start.imag, start.real - start.imag))
    between = _mixed_with_mirror(z, along, length.value or 0, is_inverse=False)
    return _normalized(ops.concat([lowest, between, highest], along), length, norm)


@defines("fft.irfft")
def irfft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    """The imaginary parts of the frequencies that are their own mirror images count for nothing."""
    x, along = _input(a, axis)
    length = _length(n, 2 * (x.sizes[along] - 1))
    z = ops.cast(_fitted(x, along, length // 2 + 1), _spectrum_dtype(x))
    lowest = ops.narrow(z, along, 0, 1).real
    if _can_be_halved(length):
        highest = ops.narrow(z, along, length // 2, 1).real
        between = _mixed_with_mirror(z, along, length.value or 0, is_inverse=True)
        packed = ops.concat([ops.complex_(lowest + highest, lowest - highest), between], along)
        pairs = _normalized(swapped(transform(swapped(packed), along)), length, _opposite(norm))
        points = ops.concat([ops.expand(part, [along + 1]) for part in (pairs.real, pairs.imag)], along + 1)
        signal = ops.reshape(points, ops.resized(z.sizes, along, length))
    else:  # Each frequency stands for its mirror image too, so counts twice.
        positions = _along(ops.iota((z.sizes[along],)), along, z.ndim)
        is_single = (positions == 0) | (2 * positions == ops.from_expr(length))
        weighted = ops.where(is_single, ops.cast(z.real, z.dtype), z + z)
        signal = ifft(weighted, ops.from_expr(length), axis, norm).real
    return ops.cast(signal, part_dtype(x.dtype) if is_inexact(x.dtype) else F64)


@defines("fft.hfft")
def hfft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    return irfft(ops.conj(array(a)), n, axis, _opposite(norm))


@defines("fft.ihfft")
def ihfft(a: ArrayLike, n: IntLike = None, axis: int = -1, norm: Any = None) -> Tracer:
    return ops.conj(rfft(a, n, axis, _opposite(norm)))


def _lengths_and_axes(x: Tracer, s: ShapeLike, axes: Axes) -> list[tuple[Any, int]]:
    """The (length, axis) of each transform, from NumPy's `s` and `axes`.

    A length of -1 is the axis's own. Without `axes`, the lengths are those of the last axes.
    """
    count = x.ndim if s is None else len(arguments.items(s))
    along = [arguments.axis(axis, x.ndim) for axis in (range(-count, 0) if axes is None else arguments.items(axes))]
    lengths = [None] * len(along) if s is None else arguments.items(s)
    if len(lengths) != len(along):
        raise ShapeError(f"a transform has {len(lengths)} lengths for {len(along)} axes")

    def resolved(n: Any, axis: int) -> Any:
        if isinstance(n, Tracer):
            return ops.where(n == -1, ops.from_expr(x.sizes[axis]), array(n, I64))
        return x.shape[axis] if n == -1 else n

    return [(resolved(n, axis), axis) for n, axis in zip(lengths, along, strict=True)]


def _on_axes(name: str, on_last: Transform, on_others: Transform) -> None:
    """Define the transforms along two axes and along any number. A real signal is the last axis's input or result."""

    def along_any(a: ArrayLike, s: ShapeLike = None, axes: Axes = None, norm: Any = None) -> Tracer:
        x = array(a)
        steps = [(on_others, n, axis) for n, axis in _lengths_and_axes(x, s, axes)]
        if steps:
            steps[-1] = (on_last, *steps[-1][1:])
        elif on_last is not on_others:
            raise ShapeError(f"{name}n needs an axis")
        for function, n, axis in steps if on_last is irfft else reversed(steps):
            x = function(x, n, axis, norm)
        return x

    def along_two(a: ArrayLike, s: ShapeLike = None, axes: Axes = (-2, -1), norm: Any = None) -> Tracer:
        return along_any(a, s, axes, norm)

    defines(f"fft.{name}2")(along_two)
    defines(f"fft.{name}n")(along_any)


_on_axes("fft", fft, fft)
_on_axes("ifft", ifft, ifft)
_on_axes("rfft", rfft, fft)
_on_axes("irfft", irfft, ifft)


def _shifted(x: ArrayLike, axes: Axes, sign: int) -> Tracer:
    values = array(x)
    for axis in range(values.ndim) if axes is None else arguments.items(axes):
        values = roll(values, sign * (values.shape[arguments.axis(axis, values.ndim)] // 2), axis)
    return values


@defines("fft.fftshift")
def fftshift(x: ArrayLike, axes: Axes = None) -> Tracer:
    return _shifted(x, axes, 1)


@defines("fft.ifftshift")
def ifftshift(x: ArrayLike, axes: Axes = None) -> Tracer:
    return _shifted(x, axes, -1)


def _frequencies(cycles: Tracer, n: Expr, d: ArrayLike) -> Tracer:
    """The frequencies that have these numbers of cycles in n samples, which are d apart."""
    spacing = operand(d)
    duration = ops.from_expr(n).with_weak(True) * spacing
    if duration.weak:
        arguments.require(duration != 0, "the frequencies of a signal that takes no time", "division")
    return cycles * (1.0 / duration)


@defines("fft.fftfreq")
def fftfreq(n: IntLike, d: ArrayLike = 1.0) -> Tracer:
    count = arguments.count(n, "the number of points")
    positions = ops.iota((count,))
    length = ops.from_expr(count)
    return _frequencies(ops.where(2 * positions < length, positions, positions - length), count, d)


@defines("fft.rfftfreq")
def rfftfreq(n: IntLike, d: ArrayLike = 1.0) -> Tracer:
    count = arguments.count(n, "the number of points")
    return _frequencies(ops.iota((count // 2 + 1,)), count, d)
