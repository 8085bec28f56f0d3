"""The eigenvectors of a symmetric tridiagonal matrix by divide and conquer, as in LAPACK's `stedc`.

Cut between two rows, the matrix is its two halves plus a matrix of rank one. In the basis of the halves' eigenvectors
that is diag(d) + rho * outer(z, z), whose eigenvalues are the roots of the secular equation

    1 + sum(rho * z**2 / (d - x)) == 0

Most of the work is then one matrix product for each merge, where the QR iteration has rotations.
"""
# pyright: basic

from typing import Any

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.rotations import EPSILON

_NEGLIGIBLE = 8 * EPSILON
_MAX_STEPS = 100  # for one root, which takes about five


def conquer(diagonal: Array, beside: Array) -> Array:
    """Overwrite the diagonal with the eigenvalues, in no order, and return their eigenvectors as rows."""
    n = len(diagonal)
    vectors = np.eye(n)
    parts = 1
    for k in range(n - 1):
        diagonal[k] -= abs(beside[k])
        diagonal[k + 1] -= abs(beside[k])
        if 2 * parts <= k + 1:
            parts *= 2
    while parts > 0:
        for part in range(parts):
            start = part * n // parts
            middle = (2 * part + 1) * n // (2 * parts)
            stop = (part + 1) * n // parts
            if start < middle < stop:
                _merge(diagonal[start:stop], vectors[start:stop, start:stop], middle - start, beside[middle - 1])
        parts //= 2
    return vectors


def _merge(d: Array, vectors: Array, cut: int, coupling: float) -> None:
    """Merge in place the eigenvalues `d` and the eigenvectors of two halves, which `coupling` joins at row `cut`."""
    z = (vectors[:, cut - 1] + np.copysign(1, coupling) * vectors[:, cut]) * 0.5**0.5
    scale: Any = np.max(abs(d), initial=2 * abs(coupling))
    rho: Any = 2 * abs(coupling) / scale
    kept = _deflate(d, z, vectors, rho, scale)
    poles = d[kept] / scale
    origins, offsets = _roots(poles, rho * z[kept] ** 2)
    rows = _exact_weights(poles, origins, offsets, z[kept]) / (poles - origins[:, None] - offsets[:, None])
    vectors[kept] = rows @ vectors[kept] / np.sqrt(np.sum(rows * rows, 1))[:, None]
    d[kept] = (origins + offsets) * scale


def _deflate(d: Array, z: Array, vectors: Array, rho: float, scale: float) -> Array:
    """The rows that the merge changes, by rising eigenvalue.

    A row whose z is negligible is left out. So is one of two nearly equal eigenvalues, after a rotation in place.
    """
    kept = np.argsort(d)
    count = 0
    for position in range(len(d)):
        j = kept[position]
        if rho * abs(z[j]) > _NEGLIGIBLE:
            i = kept[max(count - 1, 0)]
            length = np.hypot(z[i], z[j])
            cosine = z[j] / length
            sine = -z[i] / length
            if count > 0 and abs((d[j] - d[i]) * cosine * sine) <= _NEGLIGIBLE * scale:
                shift = (d[j] - d[i]) * sine * sine
                d[i], d[j], z[j] = d[i] + shift, d[j] - shift, length
                for k in range(len(d)):
                    upper, lower = vectors[i, k], vectors[j, k]
                    vectors[i, k], vectors[j, k] = cosine * upper + sine * lower, cosine * lower - sine * upper
                count -= 1
            kept[count] = j
            count += 1
    return kept[:count]


def _roots(poles: Array, weights: Array) -> tuple[Array, Array]:
    """The roots of the secular equation, each as the nearer pole and an offset, which is accurate even if tiny."""
    origins, offsets = np.empty(len(poles)), np.empty(len(poles))
    for i in range(len(poles)):
        is_last = i + 1 == len(poles)
        following = poles[min(i + 1, len(poles) - 1)]
        gap = np.float64(4) if is_last else following - poles[i]  # the weights add up to 1 at most
        origin = poles[i]
        side = np.float64(1)
        low = np.float64(0)
        distance = gap / 2
        high = gap
        for step in range(_MAX_STEPS):
            value, size, near_slope, far_slope = _secular(poles, weights, origin, side, distance)
            if step == 0 and value < 0 and not is_last:  # from the other pole, the function is its mirror image
                origin = following
                side = -side
                value, near_slope, far_slope = -value, far_slope, near_slope
            low, high = (distance, high) if value < 0 else (low, distance)
            better = _model_root(value, near_slope, far_slope, distance, gap)
            if not abs(value) > _NEGLIGIBLE / 4 * size or better == distance:
                break
            distance = better if low < better < high else (low + high) / 2
        origins[i], offsets[i] = origin, side * distance
    return origins, offsets


def _secular(poles: Array, weights: Array, origin: float, side: float, distance: float) -> tuple[float, ...]:
    """Evaluate the secular function at `origin + side * distance`.

    Returns its value times `side`, the sum of its terms' magnitudes, and the slopes of the terms whose poles are behind
    and ahead of that point.
    """
    value = side
    size = np.float64(1)
    near_slope = np.float64(0)
    far_slope = np.float64(0)
    for j in range(len(poles)):
        reciprocal = 1 / (side * (poles[j] - origin) - distance)
        term = weights[j] * reciprocal
        value += term
        size += abs(term)
        near_slope += term * np.minimum(reciprocal, 0)
        far_slope += term * np.maximum(reciprocal, 0)
    return value, size, near_slope, far_slope


def _model_root(value: float, near_slope: float, far_slope: float, distance: float, gap: float) -> float:
    """The root of c - near / x + far / (gap - x), which has the function's value and both of its slopes."""
    near = near_slope * distance**2
    far = far_slope * (gap - distance) ** 2
    c = value + near_slope * distance - far_slope * (gap - distance)
    b = c * gap + near + far
    root = np.sqrt(abs(b * b - 4 * c * near * gap))
    return 2 * near * gap / (b + root) if b > 0 else (b - root) / (2 * c)


def _exact_weights(poles: Array, origins: Array, offsets: Array, z: Array) -> Array:
    """A multiple of the z for which the computed roots are exact, so the vectors are orthogonal (Gu and Eisenstat)."""
    exact = np.empty(len(poles))
    for j in range(len(poles)):
        product = np.float64(1)
        for i in range(len(poles)):
            product *= (poles[j] - origins[i] - offsets[i]) / (poles[j] - poles[i] if i != j else -1.0)
        exact[j] = np.copysign(np.sqrt(product), z[j])
    return exact
