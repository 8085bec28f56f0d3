"""What the QR iterations for eigenvalues and for singular values share: Givens's rotations, and deflation."""
# pyright: basic

from collections.abc import Callable

import numpy as np

from mlc.base.dtypes import Array

EPSILON = 2.0**-53

_SWEEPS = 30  # The iteration is given up after this many sweeps for each value, on average.
_UNDERFLOW = 2.0**-500  # This is negligible beside elements that have been scaled to about 1.
_PATIENCE = 10  # After this many sweeps that find no value, the test for a negligible element is loosened.


def rotation(f: float, g: float) -> tuple[float, float, float]:
    """The cosine and the sine that turn (f, g) into (r, 0), and r."""
    r = np.hypot(f, g)
    if r == 0:
        return np.float64(1), np.float64(0), r
    return f / r, g / r, r


def rotate(rows: Array, turns: Array, first: int, last: int) -> None:
    """Turn each row from `first` on, and the next, by the cosine and the sine in its line of `turns`.

    A column is taken through a whole sweep at once, so that columns can be shared among lanes and threads.
    """
    for j in range(rows.shape[1]):
        upper = rows[first, j]
        for k in range(first, last):
            cosine = turns[k, 0]
            sine = turns[k, 1]
            lower = rows[k + 1, j]
            rows[k, j] = cosine * upper + sine * lower
            upper = cosine * lower - sine * upper
        rows[last, j] = upper


def diagonalize(diagonal: Array, beside: Array, sweep: Callable[[int, int], None]) -> bool:
    """Sweep until every element beside the diagonal is negligible, and return whether that has happened.

    `sweep(first, last)` makes one QR step on those rows. The values converge at the end, one after another.
    """
    last = len(diagonal) - 1
    sweeps = 0  # since a value was last found
    for _ in range((_SWEEPS + 1) * len(diagonal)):
        if last <= 0:
            break
        first = _start_of_block(diagonal, beside, last, sweeps)
        if first == last:
            last = last - 1
            sweeps = 0
        elif np.isnan(beside[last - 1]):
            break
        else:
            sweep(first, last)
            sweeps += 1
    return last <= 0


def _start_of_block(diagonal: Array, beside: Array, last: int, sweeps: int) -> int:
    """Where the block begins that ends at `last`, and has no negligible element beside its diagonal.

    An element is negligible beside its neighbours, which keeps small values accurate. After some sweeps that have found
    no value, it is enough that it is negligible beside the whole matrix.
    """
    floor = _UNDERFLOW if sweeps < _PATIENCE else EPSILON
    for k in range(last, 0, -1):
        if abs(beside[k - 1]) <= EPSILON * (abs(diagonal[k - 1]) + abs(diagonal[k])) + floor:
            beside[k - 1] = 0
            return k
    return 0
