"""The eigenvalues of any square matrix, by the QR iteration on its Hessenberg form, as in LAPACK's `geev`.

A real matrix takes Francis's double shifts, and so stays real. So its eigenvalues are real, or exact conjugates.
"""
# pyright: basic

from typing import Any

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.numerics.balancing import balance
from mlc.frontend.numerics.reflections import reflect_back, reflection
from mlc.frontend.numerics.rotations import EPSILON
from mlc.frontend.numerics.scaling import divided, magnitude

_MAX_SWEEPS = 300  # The iteration is given up after this many sweeps for one eigenvalue.
_PATIENCE = 10  # After this many sweeps, an exceptional shift breaks a cycle.
_TINY = 2.0**-900  # This is negligible beside elements that have been scaled to about 1.
_HUGE = 2.0**50  # An eigenvector that grows beyond this is scaled down.


def eigen(a: Array, wants_vectors: bool) -> tuple[Array, Array, bool]:
    """The complex eigenvalues, the eigenvectors as columns (empty unless wanted), and whether they have converged."""
    n = len(a)
    scale = magnitude(a)
    h = divided(a, scale)
    order, factors = balance(h)
    vs, taus = hessenberg(h)
    basis = np.eye(n, n if wants_vectors else 0, dtype=a.dtype)  # a row for each Schur vector
    if wants_vectors:
        reflect_back(basis, vs, taus)
    has_converged = _iterate(h, basis)
    t, complex_basis = h.astype(np.complex128), basis.astype(np.complex128)
    if not np.iscomplexobj(a):
        _split_blocks(t, complex_basis)
    values = np.diagonal(t) * scale
    if not wants_vectors:
        return values, complex_basis.T, has_converged
    vectors = np.empty_like(t)
    vectors[:, order] = _triangular_vectors(t) @ complex_basis * factors
    _normalize(vectors, values, not np.iscomplexobj(a))
    return values, vectors.T, has_converged


def decompose(a: Array) -> tuple[Array, Array, bool]:
    """T and the unitary Z with a == Z @ T @ Z.conj().T, and whether they have converged.

    T is triangular, except that a real matrix keeps a block of two rows for each pair of complex eigenvalues.
    """
    scale = magnitude(a)
    t = divided(a, scale)
    vs, taus = hessenberg(t)
    basis = np.eye(len(a), dtype=a.dtype)
    reflect_back(basis, vs, taus)
    has_converged = _iterate(t, basis)
    if not np.iscomplexobj(a):
        _standardize_blocks(t, basis)
    return np.triu(t, -1) * scale, basis.T, has_converged


def _standardize_blocks(t: Array, basis: Array) -> None:
    """Rotate each block of two rows: to a triangle if its eigenvalues are real, and otherwise to an equal diagonal."""
    for k in range(1, len(t)):
        if t[k, k - 1] != 0:
            value = _block_values(t, k)[0]
            if value.imag == 0:
                angle = np.arctan2(t[k, k - 1], value.real - t[k, k])
            else:
                angle = np.arctan2(t[k, k] - t[k - 1, k - 1], t[k - 1, k] + t[k, k - 1]) / 2
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            t[k - 1 : k + 1] = turn @ t[k - 1 : k + 1]
            t[:, k - 1 : k + 1] = t[:, k - 1 : k + 1] @ turn.T
            basis[k - 1 : k + 1] = turn @ basis[k - 1 : k + 1]
            if value.imag == 0:
                t[k, k - 1] = 0


def hessenberg(a: Array) -> tuple[Array, Array]:
    """Clear all below the subdiagonal, in place. Gives the reflections."""
    n = len(a)
    vs = np.zeros((n, n), a.dtype)
    taus = np.zeros(n, a.dtype)
    for k in range(n - 1):
        v, tau, beta = reflection(a[k + 1 :, k])
        vs[k, k + 1 :], taus[k] = v, tau
        right = a[:, k + 1 :]
        right -= np.outer(right @ v, (tau * v).conj())
        rest = a[k + 1 :, k + 1 :]
        rest -= np.outer(tau * v, v.conj() @ rest)
        a[k + 1 :, k] = 0
        a[k + 1, k] = beta
    return vs, taus


def _iterate(h: Array, basis: Array) -> bool:
    """Sweep until only blocks of one row are left, or for a real matrix of two. Returns whether that has happened."""
    largest_block = 1 if np.iscomplexobj(h) else 2
    last = len(h) - 1
    sweeps = 0
    while last > 0 and sweeps < _MAX_SWEEPS:
        first = _start_of_block(h, last)
        if last - first < largest_block:
            last = first - 1
            sweeps = 0
        else:
            sweeps += 1
            _sweep(h, basis, first, last, _bulge(h, first, _shift(h, first, last, sweeps)))
    return last <= 0


def _start_of_block(h: Array, last: int) -> int:
    """The first row of the block that ends at `last`, and has no negligible element on its subdiagonal.

    An element is negligible if it changes no eigenvalue beside it (Ahues and Tisseur). It is then set to zero.
    """
    for k in range(last, 0, -1):
        below = abs(h[k, k - 1])
        above = abs(h[k - 1, k])
        around = abs(h[k - 1, k - 1]) + abs(h[k, k])
        if around == 0:
            around = abs(h[k - 1, max(k - 2, 0)]) + abs(h[min(k + 1, last), k])
        changes_little = below * above <= max(_TINY, 2 * EPSILON * abs(h[k, k]) * abs(h[k - 1, k - 1] - h[k, k]))
        if below <= _TINY or (below <= 2 * EPSILON * around and changes_little):
            h[k, k - 1] = 0
            return k
    return 0


def _block_values(h: Array, k: int) -> tuple[Any, Any]:
    """The eigenvalues of the two rows that end at k. The second is nearer to h[k, k], or below the real axis."""
    half_gap = np.complex128(h[k - 1, k - 1] - h[k, k]) / 2
    product = h[k, k - 1] * h[k - 1, k]
    discriminant = half_gap * half_gap + product
    if half_gap.imag == 0 and discriminant.imag == 0 and discriminant.real < 0:
        upper = h[k, k] + half_gap + 1j * np.sqrt(-discriminant.real)
        return upper, upper - 2j * np.sqrt(-discriminant.real)
    root = np.sqrt(discriminant)
    step = half_gap + (root if (half_gap.conj() * root).real >= 0 else -root)
    return h[k, k] + step, h[k, k] - (product / step if step != 0 else step)


def _shift(h: Array, first: int, last: int, sweeps: int) -> Any:
    """The next sweep's shift: an eigenvalue of the last two rows, or every `_PATIENCE` sweeps an exceptional one."""
    if sweeps % _PATIENCE != 0:
        return _block_values(h, last)[1]
    k = last if sweeps % (2 * _PATIENCE) == 0 else first
    if np.iscomplexobj(h):
        return h[k, k] + 0.75 * abs(h[max(k, first + 1), max(k - 1, first)])
    below = last if k == last else first + 2
    size = abs(h[below, below - 1]) + abs(h[below - 1, below - 2])
    return h[k, k] + size * (0.75 + 0.4375**0.5 * 1j)


def _bulge(h: Array, k: int, shift: Any) -> tuple[Any, Any, Any]:
    """The first column of h - shift, or for a real matrix of its product with h - shift.conj()."""
    if np.iscomplexobj(h):
        return h[k, k] - shift, h[k + 1, k], np.complex128(0)
    gap = h[k, k] - shift.real
    scale = abs(gap) + abs(shift.imag) + abs(h[k + 1, k])
    below = h[k + 1, k] / scale
    top = below * h[k, k + 1] + gap * (gap / scale) + shift.imag * (shift.imag / scale)
    return top, below * (gap + h[k + 1, k + 1] - shift.real), below * h[k + 2, k + 1]


def _sweep(h: Array, basis: Array, first: int, last: int, bulge: tuple[Any, Any, Any]) -> None:
    """One implicit QR step: reflections of three rows chase the bulge off the end. The last has only two."""
    x, y, z = bulge
    for k in range(first, last):
        third = min(k + 2, last)
        if k > first:
            x = h[k, k - 1]
            y = h[k + 1, k - 1]
            z = h[third, k - 1] * (third > k + 1)
        _reflect_similarly(h, basis, k, third, x, y, z)
        if k > first:
            h[k + 1, k - 1] = h[third, k - 1] = 0


def _reflect_similarly(h: Array, basis: Array, k: int, third: int, x: Any, y: Any, z: Any) -> None:
    """Apply on both sides the reflection of rows k, k + 1 and `third` that takes (x, y, z) to the first axis."""
    length = np.copysign(np.hypot(abs(x), np.hypot(abs(y), abs(z))), x.real)
    if abs(length) > _TINY:
        tau = ((x + length) / length).conj()
        y = y / (x + length)
        z = z / (x + length)
        _reflect_rows(h, k, third, range(max(k - 1, 0), len(h)), tau, y, z)
        _reflect_rows(h.T, k, third, range(min(third + 2, len(h))), tau.conj(), y.conj(), z.conj())
        _reflect_rows(basis, k, third, range(basis.shape[1]), tau.conj(), y.conj(), z.conj())


def _reflect_rows(a: Array, k: int, third: int, columns: range, tau: Any, y: Any, z: Any) -> None:
    for j in columns:
        multiple = tau * (a[k, j] + y.conj() * a[k + 1, j] + z.conj() * a[third, j])
        a[k, j] -= multiple
        a[k + 1, j] -= multiple * y
        a[third, j] -= multiple * z


def _split_blocks(t: Array, basis: Array) -> None:
    """Make each block of two rows triangular, by the reflection of its first eigenvector."""
    for k in range(1, len(t)):
        if t[k, k - 1] != 0:
            upper, lower = _block_values(t, k)
            _reflect_similarly(t, basis, k - 1, k, upper - t[k, k], t[k, k - 1], np.complex128(0))
            t[k - 1, k - 1], t[k, k - 1], t[k, k] = upper, 0, lower


def _triangular_vectors(t: Array) -> Array:
    """The eigenvectors of a triangular matrix as rows, by substitution.

    A repeated eigenvalue is moved a little, so that nothing is divided by 0.
    """
    vectors = np.eye(len(t), dtype=t.dtype)
    for k in range(len(t)):
        least = max(2 * EPSILON * abs(t[k, k]), _TINY)
        for i in range(k - 1, -1, -1):
            total = np.complex128(0)
            for j in range(i + 1, k + 1):
                total += t[i, j] * vectors[k, j]
            gap = t[k, k] - t[i, i]
            vectors[k, i] = total / (gap if abs(gap) > least else np.complex128(-least))
            if (size := abs(vectors[k, i])) > _HUGE:
                for j in range(i, k + 1):
                    vectors[k, j] /= size
    return vectors


def _normalize(vectors: Array, values: Array, is_of_reals: bool) -> None:
    """Give each row the length 1, and make its largest element real. A real matrix keeps its conjugate pairs exact."""
    for k in range(len(vectors)):
        row = vectors[k]
        largest = np.argmax(abs(row))
        row /= row[largest]
        row[largest] = 1
        row /= np.linalg.norm(row)
        if is_of_reals and values[k].imag == 0:
            row.imag = 0
        elif is_of_reals and values[k].imag < 0:
            row[:] = vectors[k - 1].conj()
