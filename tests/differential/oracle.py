"""What a program means: NumPy and Python's control flow, with the differences that docs/numpy.md states.

A program takes this module or `mlc` as its `xp`. Nothing here uses mlc, so the two share no mistake.
"""

import functools
import itertools
import math

import numpy as np

from tests.differential import bounds
from tests.differential.bounds import Inexact
from tests.helpers import PLAIN

TRANSCENDENTAL = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)


def __getattr__(name):
    if name in (*TRANSCENDENTAL, "arctan2", "hypot"):
        return functools.partial(bounds.transcendental, getattr(np, name), 4)
    return getattr(PLAIN, name)


erf = functools.partial(bounds.transcendental, bounds.ERF, 4)


def power(x, y):
    return bounds.transcendental(np.power, 16, x, y) if x.dtype.kind == "f" else np.power(x, y)


def astype(x, dtype):
    if isinstance(x, Inexact):
        return bounds.rounded(x.middle, x.radius, dtype)
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    info, x = np.iinfo(dtype), np.where(np.isnan(x), 0, x).astype("float64")
    return np.where(x >= info.max, info.max, np.where(x <= info.min, info.min, x.astype(dtype)))


def sum(x, axis, keepdims=False):
    if x.dtype.kind == "b":
        return np.any(x, axis, keepdims=keepdims)
    return bounds.summed(lambda a: np.sum(a, axis, keepdims=keepdims), math.prod(x.shape[i] for i in axis), x)


def prod(x, axis, keepdims=False):
    return (np.all if x.dtype.kind == "b" else np.prod)(x, axis, keepdims=keepdims)


def cumsum(x, axis):
    return bounds.summed(lambda a: np.cumsum(a, axis), x.shape[axis], x, accumulator="float16")


def matmul(a, b):
    return bounds.summed(np.matmul, a.shape[-1], a, b)


def _windows(x, kernel, stride, padding, dilation, fill):
    """For each position in the kernel, the elements of the padded image that meet it."""
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    for tap in itertools.product(*map(range, kernel)):
        steps = zip(tap, kernel, x.shape[2:], stride, dilation, strict=True)
        yield tap, x[(..., *(slice(t * d, n - (k - 1 - t) * d, s) for t, k, n, s, d in steps))]


def _mixed(x, weights):
    """x[batch, group * in, spatial...] through weights[group, out, in]."""
    (groups, outputs, inputs), batch, positions = weights.shape, x.shape[0], x.shape[2:]
    return (weights @ x.reshape(batch, groups, inputs, math.prod(positions))).reshape(
        batch, groups * outputs, *positions
    )


def conv(x, w, *, stride, padding, dilation, groups):
    def correlate(x, w):
        w = w.reshape(groups, len(w) // groups, *w.shape[1:])
        windows = _windows(x, w.shape[3:], stride, padding, dilation, 0)
        return functools.reduce(np.add, (_mixed(window, w[(..., *tap)]) for tap, window in windows))

    return bounds.summed(correlate, math.prod(w.shape[1:]), x, w)


def conv_transpose(x, w, *, stride, dilation, groups):
    def spread(x, w):
        steps = list(zip(x.shape[2:], w.shape[2:], stride, dilation, strict=True))
        out = np.zeros((len(x), w.shape[1] * groups, *((n - 1) * s + (k - 1) * d + 1 for n, k, s, d in steps)), x.dtype)
        w = w.reshape(groups, len(w) // groups, *w.shape[1:]).swapaxes(1, 2)
        for tap in itertools.product(*map(range, w.shape[3:])):
            place = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, (n, _, s, d) in zip(tap, steps, strict=True))
            out[(..., *place)] += _mixed(x, w[(..., *tap)])
        return out

    return bounds.summed(spread, len(w) * math.prod(w.shape[2:]), x, w)


def max_pool(x, kernel, *, stride, padding, dilation):
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return functools.reduce(np.maximum, (part for _, part in _windows(x, kernel, stride, padding, dilation, lowest)))


def avg_pool(x, kernel, *, stride, padding, dilation):
    total = sum(np.stack([part for _, part in _windows(x, kernel, stride, padding, dilation, 0)]), (0,))
    return bounds.enclosed(total, x.dtype) / math.prod(kernel)


def argsort(x, axis, descending=False):
    """Stable, with NaN last, in both directions."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(np.where(x != x, x.size, -ranks if descending else ranks), axis, kind="stable")


def sort(x, axis, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(x, k, axis, largest):
    positions = np.take(argsort(x, axis, largest), np.arange(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def non_max_suppression(boxes, scores, iou_threshold, max_output):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas, kept = (high - low).prod(1), []
    for i in argsort(scores, 0, descending=True):
        shared = np.maximum(np.minimum(high[i], high[kept]) - np.maximum(low[i], low[kept]), 0).prod(1)
        if not (shared > iou_threshold * (areas[i] + areas[kept] - shared)).any():
            kept.append(i)
    return np.array(kept[:max_output], "int64")


def updated(x, index, how, value):
    """`x.at[index].how(value)`, for a traced array too."""
    if not isinstance(x, np.ndarray | Inexact):
        return getattr(x.at[index], how)(value)
    if isinstance(x, Inexact) or isinstance(value, Inexact):
        assert how == "set"
        return bounds.joined(lambda a, b: updated(a, index, how, b), x, value)
    # NumPy visits repeated indices in the order of their memory, and mlc in the order of their positions.
    x, value = x.copy(), np.array(value, order="C") if isinstance(value, np.ndarray) else value
    parts = index if isinstance(index, tuple) else (index,)
    index = tuple(np.array(part, order="C") if isinstance(part, np.ndarray) else part for part in parts)
    if how == "set":
        x[index] = value
    else:
        ufunc = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}[how]
        ufunc.at(x, index, np.broadcast_to(value, x[index].shape).copy())
    return x


def _rows(xs, axes):
    """The elements of a batch. An empty batch gives zeros, to find the shapes of the results with."""
    count = xs[0].shape[axes[0]]
    if count == 0:
        return count, [[np.zeros(np.delete(x.shape, axis), x.dtype) for x, axis in zip(xs, axes, strict=True)]]
    return count, [[x[(slice(None),) * axis + (i,)] for x, axis in zip(xs, axes, strict=True)] for i in range(count)]


def _stacked(results, count, axis=0):
    return tuple(
        np.stack(column, axis)[(slice(None),) * axis + (slice(count),)] for column in zip(*results, strict=True)
    )


def vmap(function, in_axes, out_axes):
    def mapped(*xs):
        count, rows = _rows(xs, in_axes)
        return _stacked([function(*row) for row in rows], count, out_axes)

    return mapped


def scan(function, first, xs, reverse):
    (count, rows), carry, ys = _rows(xs, [0] * len(xs)), first, []
    for row in rows[::-1] if reverse else rows:
        carry, y = function(carry, row)
        ys.append(y)
    return carry if count else first, _stacked(ys[::-1] if reverse else ys, count)
