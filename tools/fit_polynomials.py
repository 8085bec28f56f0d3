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
CHUNK_BITS = 52
GRID_POINTS = 400
MAX_EXCHANGES = 100


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # turns an error of the polynomial into the relative error of what it serves
    cases: dict[str, tuple[int, float, float]]  # for each dtype: the number of terms, and the interval


def both(single: int, double: int, low: float, high: float) -> dict[str, tuple[int, float, float]]:
    return {"F32": (single, low, high), "F64": (double, low, high)}


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda w: function(mp.sqrt(w))


def odd(name: str, text: str, function: Callable[[Real], Real], cases: dict[str, tuple[int, float, float]]) -> Fit:
    tail, weight = of_square(lambda r: (function(r) - r) / r**3), of_square(lambda r: r**3 / function(r))
    return Fit(name, f"{text} = r + r^3 P(r^2)", tail, weight, cases)


def even(name: str, text: str, function: Callable[[Real], Real], cases: dict[str, tuple[int, float, float]]) -> Fit:
    tail, weight = of_square(lambda r: (function(r) - 1) / r**2), of_square(lambda r: r**2 / function(r))
    return Fit(name, f"{text} = 1 + r^2 P(r^2)", tail, weight, cases)


# An interval is a little wider than its reduction would give in exact arithmetic.
QUADRANT = {"F32": 0.83**2, "F64": 0.7856**2}
FITS = [
    Fit("EXP", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), both(5, 11, -0.3467, 0.3467)),
    Fit("EXP2", "2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, both(5, 11, -0.5, 0.5)),
    Fit(
        "EXPM1",
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        both(5, 11, -0.3469, 0.3469),
    ),
    even("COTH", "r coth(r)", lambda r: r * mp.coth(r), both(2, 5, 0, 0.1734**2)),
    Fit(
        "LOG1P",
        "log1p(r) = r + r^2 P(r)",
        lambda r: (mp.log1p(r) - r) / r**2,
        lambda r: r**2 / mp.log1p(r),
        {"F32": (7, -0.2929, 0.41422)},
    ),
    odd("ATANH", "2 atanh(r / 2)", lambda r: 2 * mp.atanh(r / 2), both(3, 7, 0, 0.3432**2)),
    Fit(
        "ATANH_TAIL",
        "2 atanh(r / 2) = r + r^3 / 12 + r^5 P(r^2)",
        of_square(lambda r: (2 * mp.atanh(r / 2) - r - r**3 / 12) / r**5),
        lambda w: w**2,
        {"F64": (7, 0, 0.3432**2)},
    ),
    Fit("CBRT", "cbrt(1 + r) = P(r)", lambda r: mp.cbrt(1 + r), lambda r: 1 / mp.cbrt(1 + r), both(5, 5, -0.3, 0.42)),
    odd("SIN", "sin(r)", mp.sin, {"F32": (3, 0, QUADRANT["F32"]), "F64": (6, 0, QUADRANT["F64"])}),
    even("COS", "cos(r)", mp.cos, {"F32": (3, 0, QUADRANT["F32"]), "F64": (7, 0, QUADRANT["F64"])}),
    even("COT", "r cot(r)", lambda r: r * mp.cot(r), {"F32": (4, 0, QUADRANT["F32"]), "F64": (9, 0, QUADRANT["F64"])}),
    odd("ASIN", "asin(r)", mp.asin, both(5, 12, 0, 0.25)),
    odd("ATAN", "atan(r)", mp.atan, both(8, 20, 0, 1)),
    Fit(
        "ERF",
        "erf(r) = r + r P(r^2)",
        of_square(lambda r: mp.erf(r) / r - 1),
        of_square(lambda r: r / mp.erf(r)),
        both(6, 12, 0, 1),
    ),
    Fit(
        "ERFC",
        "erfc(1 + r) = 2^P(r)",
        lambda r: mp.log(mp.erfc(1 + r), 2),
        lambda r: mp.ln2 * mp.erfc(1 + 0.9 * r),  # stricter than erf needs far out, where the error must stay linear
        {"F32": (6, 0, 3), "F64": (18, 0, 5)},
    ),
]


def remez(points: Sequence[Real], values: Sequence[Real], weights: Sequence[Real], terms: int) -> list[Real]:
    """The polynomial whose largest weighted error over the points is least."""
    reference = [(2 * i + 1) * len(points) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [[*(points[i] ** j for j in range(terms)), (-1) ** n / weights[i]] for n, i in enumerate(reference)]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in reference]))
        errors = [w * (y - horner(coefficients, x)) for x, y, w in zip(points, values, weights, strict=True)]
        if max(abs(error) for error in errors) <= abs(level) * 1.001:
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


def solve(fit: Fit, dtype: str) -> tuple[list[float], float]:
    """The coefficients, lowest first, and their largest weighted error."""
    (terms, low, high), precision = fit.cases[dtype], PRECISIONS[dtype]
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


def chunks(value: Real, count: int) -> list[float]:
    """The bits of a number below 1, as fractions of CHUNK_BITS bits each."""
    return [int(mp.ldexp(value, CHUNK_BITS * (i + 1))) % 2**CHUNK_BITS / 2**CHUNK_BITS for i in range(count)]


def table(name: str, meaning: str, rows: dict[str, list[float]], remarks: dict[str, str] | None = None) -> str:
    lines = [f"\n# {meaning}", f"{name}: dict[DType, tuple[float, ...]] = {{"]
    for dtype, numbers in rows.items():
        text = " ".join(f"{n:.9g}," if dtype == "F32" and n == rounded(n, 24) else f"{n!r}," for n in numbers)
        lines.append(f"    {dtype}: (" + (f"  # {remarks[dtype]}" if remarks else ""))
        lines += [*textwrap.wrap(text, 120, initial_indent=" " * 8, subsequent_indent=" " * 8), "    ),"]
    return "\n".join([*lines, "}"])


def source() -> Iterator[str]:
    yield '"""Written by tools/fit_polynomials.py. The coefficients of each polynomial P come lowest first."""\n'
    yield "from mlc.base.dtypes import F32, F64, DType\n\n# fmt: off"
    for fit in FITS:
        rows: dict[str, list[float]] = {}
        remarks: dict[str, str] = {}
        for dtype, (_, low, high) in fit.cases.items():
            rows[dtype], error = solve(fit, dtype)
            remarks[dtype] = f"relative error {error:.1e}, for P on [{low:.4g}, {high:.4g}]"
        yield table(fit.name, fit.meaning, rows, remarks)
    yield table(
        "LN2",
        "log(2) in two parts. The first is short, so that its product with any exponent is exact.",
        {"F32": parts(mp.ln2, [16, 24]), "F64": parts(mp.ln2, [42, 53])},
    )
    yield table("LOG10_E", "1 / log(10) in two parts", {d: parts(1 / mp.ln10, [p] * 2) for d, p in PRECISIONS.items()})
    yield table("TWELFTH", "1 / 12 in two parts", {"F64": parts(mp.mpf(1) / 12, [53] * 2)})
    yield table(
        "HALF_PI",
        "pi / 2 in three parts. All are positive, so that subtracting 0 times each keeps the sign of a zero.",
        {dtype: parts(mp.pi / 2, [precision] * 3, "d") for dtype, precision in PRECISIONS.items()},
    )
    with mp.workprec(1400):
        yield f"\nCHUNK_BITS = {CHUNK_BITS}"
        yield table(
            "TWO_OVER_PI",
            "2 / pi as the sum of c[i] 2^(-CHUNK_BITS i), in float64, as far as the largest number of each dtype needs",
            {"F32": chunks(2 / mp.pi, 4), "F64": chunks(2 / mp.pi, 23)},
        )


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(source()) + "\n")
