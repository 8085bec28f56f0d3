"""Short Fourier transforms in registers, which are the passes of an FFT.

The code is straight-line for one transform. The loops over the other axes are order-free, so lanes, threads or a GPU
each take several transforms at once.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from mlc.base import algebra
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import interleave
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.elements import Elements


class Point(NamedTuple):
    """A complex number in two registers."""

    x: Val
    y: Val

    def plus(self, other: "Point") -> "Point":
        return Point(self.x + other.x, self.y + other.y)

    def minus(self, other: "Point") -> "Point":
        return Point(self.x - other.x, self.y - other.y)

    def plus_multiple(self, other: "Point", factor: float) -> "Point":
        return Point(other.x.fma(factor, self.x), other.y.fma(factor, self.y))

    def turned(self, steps: int, length: int) -> "Point":
        """Times exp(-2 pi i steps / length). A quarter of a turn takes no multiplication."""
        if 4 * steps >= length:
            return Point(self.y, -self.x).turned(4 * steps - length, 4 * length)
        if steps == 0:
            return self
        root = cmath.exp(-1j * math.tau * steps / length)
        return Point(self.x.fma(root.real, self.y * -root.imag), self.y.fma(root.real, self.x * root.imag))


def transform(points: Sequence[Point]) -> list[Point]:
    """The Fourier transform of some points, by Cooley and Tukey's split at the least factor of their number."""
    n = len(points)
    if n == 1:
        return list(points)
    radix = next(factor for factor in range(2, n + 1) if n % factor == 0)
    subsequences = [transform(points[first::radix]) for first in range(radix)]
    columns = [_of_prime([each[k].turned(q * k, n) for q, each in enumerate(subsequences)]) for k in range(n // radix)]
    return [column[row] for row in range(radix) for column in columns]


def _of_prime(points: Sequence[Point]) -> list[Point]:
    """The transform of a prime number of points. Points q and -q share a cosine, which halves the multiplications."""
    first = points[0]
    n = len(points)
    if n == 2:
        return [first.plus(points[1]), first.minus(points[1])]
    half = range(1, (n + 1) // 2)
    sums = {q: points[q].plus(points[-q]) for q in half}
    differences = {q: points[q].minus(points[-q]) for q in half}
    spectrum = [first] * n
    for k in half:
        spectrum[0] = spectrum[0].plus(sums[k])
        even = first
        sine = math.sin(math.tau * k / n)
        odd = Point(differences[1].x * sine, differences[1].y * sine)
        for q in half:
            angle = math.tau * (q * k % n) / n
            even = even.plus_multiple(sums[q], math.cos(angle))
            odd = odd if q == 1 else odd.plus_multiple(differences[q], math.sin(angle))
        spectrum[k] = Point(even.x + odd.y, even.y - odd.x)
        spectrum[-k] = Point(even.x - odd.y, even.y + odd.x)
    return spectrum


def butterflies(elements: Elements, op: ten.ButterfliesOp, out: Buffer) -> None:
    axis = op.axis.data
    shape = elements.sizes.shape(op.real)
    if 0 in shape:
        return
    with elements.k.grid((*shape[:axis], *shape[axis + 1 :])) as others:
        indices = [interleave(others, [axis], (algebra.expr(q),)) for q in range(cast(int, shape[axis].value))]
        spectrum = transform([Point(elements.at(op.real, i), elements.at(op.imaginary, i)) for i in indices])
        for index, point in zip(indices, spectrum, strict=True):
            offset = algebra.linearize(index, shape)
            out[offset] = point.x
            out[algebra.product(shape) + offset] = point.y
