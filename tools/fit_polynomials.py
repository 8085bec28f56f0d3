"""Derive the constants of the math library, and write them to lowering/kernels/math/coefficients.py.

    python tools/fit_polynomials.py

Each polynomial is a weighted minimax fit by Remez's exchange. Its coefficients are rounded one at a time from the
lowest, and the rest are fitted again to make up for that.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import mpmath  # pyright: ignore[reportMissingTypeStubs]

mp: Any = mpmath.mp
mp.prec = 256
Real = Any  # an mpmath number

OUTPUT = Path(__file__).parents[1] / "lowering" / "kernels" / "math" / "coefficients.py"
PRECISIONS = {"F32": 24, "F64": 53}
GRID_POINTS = 400
MAX_EXCHANGES = 100


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # turns an error of the polynomial into the relative error of what it serves
    interval: tuple[float, float]
    terms: tuple[int, int]  # for float32 and float64; 0 where it is not used


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda w: function(mp.sqrt(w))


def atanh_tail(s: Real) -> Real:
    return (2 * mp.atanh(s / 2) - s) / s**3


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        (-0.3467, 0.3467),
        (5, 11),
    ),
    Fit(
        "EXP2",
        "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (-0.5, 0.5),
        (5, 11),
    ),
    Fit(
        "EXPM1",
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3467, 0.3467),
        (5, 11),
    ),
    Fit(
        "COTH",
        "r coth(r) = 1 + r^2 P(r^2)",
        of_square(lambda r: (r * mp.coth(r) - 1) / r**2),
        of_square(lambda r: r * mp.tanh(r)),
        (0, 0.1734**2),
        (2, 5),
    ),
    Fit(
        "LOG1P",
        "log1p(f) = f + f^2 P(f)",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (-0.2929, 0.4143),
        (7, 0),
    ),
    Fit(
        "ATANH",
        "2 atanh(s / 2) = s + s^3 P(s^2)",
        of_square(atanh_tail),
        lambda w: w,
        (0, 0.3432**2),
        (3, 7),
    ),
]


def remez(points: Sequence[Real], values: Sequence[Real], weights: Sequence[Real], terms: int) -> list[Real]:
    """The polynomial whose largest weighted error over the points is least."""
    reference = [(2 * i + 1) * len(points) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [[*(points[i] ** j for j in range(terms)), (-1) ** n / weights[i]] for n, i in enumerate(reference)]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in reference]))
        errors = [w * (y - horner(coefficients, x)) for x, y, w in zip(points, values, weights, strict=True)]
        if max(map(abs, errors)) <= abs(level) * 1.001:
            return coefficients
        reference = alternating_peaks(errors, abs(level) * (1 - 1e-15), terms + 1)
    raise ArithmeticError(f"the exchange for {terms} terms did not settle")


def alternating_peaks(errors: Sequence[Real], least: Real, count: int) -> list[int]:
    """Where the error peaks with alternating signs, the highest peak included."""
    high = [i for i, error in enumerate(errors) if abs(error) >= least]
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in groupby(high, key=lambda i: errors[i] > 0)]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    total = 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def rounded(value: Real, precision: int, rounding: str = "n") -> float:
    return float(mp.fadd(value, 0, prec=precision, rounding=rounding))


def solve(fit: Fit, terms: int, precision: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and their largest weighted error."""
    low, high = map(mp.mpf, fit.interval)
    points = [low + (high - low) * mp.sinpi(mp.mpf(2 * i + 1) / (4 * GRID_POINTS)) ** 2 for i in range(GRID_POINTS)]
    values, weights = [fit.target(x) for x in points], [abs(fit.weight(x)) for x in points]
    coefficients: list[float] = []
    for left in range(terms, 0, -1):
        coefficients.append(rounded(remez(points, values, weights, left)[0], precision))
        values = [(y - coefficients[-1]) / x for x, y in zip(points, values, strict=True)]
        weights = [w * abs(x) for x, w in zip(points, weights, strict=True)]
    return coefficients, float(max(abs(y * w) for y, w in zip(values, weights, strict=True)))


def parts(value: Real, precisions: Sequence[int], rounding: str = "n") -> list[float]:
    """Floats that add up to the value, each taking what those before it left."""
    found: list[float] = []
    for precision in precisions:
        found.append(rounded(value - mp.fsum(found), precision, rounding))
    return found


def row(numbers: Sequence[float], precision: int, indent: str) -> str:
    text = ", ".join(f"{number:.9g}" if precision <= 24 else repr(number) for number in numbers)
    return textwrap.fill(text + ",", 120, initial_indent=indent, subsequent_indent=indent)


def table(name: str, meaning: str, rows: dict[str, tuple[list[float], str]]) -> Iterator[str]:
    yield f"\n# {meaning}\n{name}: dict[DType, tuple[float, ...]] = {{"
    for dtype, (numbers, remark) in rows.items():
        yield f"    {dtype}: ({remark}\n{row(numbers, PRECISIONS[dtype], ' ' * 8)}\n    ),"
    yield "}"


def source() -> Iterator[str]:
    yield '"""Written by tools/fit_polynomials.py. Coefficients come lowest first, with their relative error."""\n'
    yield "from mlc.base.dtypes import F32, F64, DType\n\n# fmt: off"
    for fit in FITS:
        rows: dict[str, tuple[list[float], str]] = {}
        for (dtype, precision), terms in zip(PRECISIONS.items(), fit.terms, strict=True):
            if terms:
                coefficients, error = solve(fit, terms, precision)
                rows[dtype] = coefficients, f"  # {error:.1e}"
        yield from table(fit.name, f"{fit.meaning} on [{fit.interval[0]:.4g}, {fit.interval[1]:.4g}]", rows)
    yield from table(
        "LN2",
        "log(2) in two parts. The first is short, so that its product with any exponent is exact.",
        {"F32": (parts(mp.ln2, [16, 24]), ""), "F64": (parts(mp.ln2, [42, 53]), "")},
    )


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(source()) + "\n")
