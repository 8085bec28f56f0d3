"""Derive the series of the special functions, and write them to mlc/frontend/functions/series.py.

    python tools/fit_special.py

Each is a Chebyshev interpolant on an interval, cut off where its terms no longer reach a float64.
"""

import textwrap
from pathlib import Path

import mpmath

mp = mpmath.mp
mp.prec = 200

OUTPUT = Path(__file__).parents[1] / "mlc" / "frontend" / "functions" / "series.py"
NODES = 64
NEGLIGIBLE = mp.mpf(2) ** -56  # beside the function's least value


def scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w):
    """erfinv(x) / x, where 1 - x^2 = exp(-w). 1 - x is far too small to be found by subtraction."""
    x = mp.sqrt(-mp.expm1(-w))
    logarithm = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - logarithm, mp.sqrt(w)) / x


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
SERIES = {
    "ERFC": ("(1 + 2x) exp(x^2) erfc(x), in (x - 4) / (x + 4)", scaled_erfc, -1, 0.75),
    "ERFINV": ("erfinv(x) / x, in w = -log(1 - x^2)", erfinv_ratio, 0, 6.25),
    "ERFINV_TAIL": ("The same over sqrt(w), in log(w)", lambda u: erfinv_ratio(mp.exp(u)) / mp.exp(u / 2), 1.8, 6.7),
    "LOG_GAMMA": ("log(gamma(2 + f)) / f, in f", lambda f: mp.loggamma(2 + f) / f, -0.5, 0.5),
    "DIGAMMA": ("digamma(x) / (x - its root), in x", lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT), 1, 2),
    "I0_TAIL": ("sqrt(x) exp(-x) i0(x), in 1 / x", lambda r: mp.besseli(0, 1 / r) / mp.exp(1 / r) / r**0.5, 0, 0.125),
}


def coefficients(function, low, high):
    angles = [mp.pi * (k + mp.mpf(0.5)) / NODES for k in range(NODES)]
    middle, radius = (low + high) / 2, (high - low) / 2  # in float64, as they are when the series is used
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    found = [2 * mp.fdot(values, [mp.cos(n * angle) for angle in angles]) / NODES for n in range(NODES)]
    found[0] /= 2
    last = max(n for n, term in enumerate(found) if abs(term) > NEGLIGIBLE * min(map(abs, values)))
    assert last < NODES - 8, "the series has not converged"
    return [float(term) for term in found[: last + 1]]


def main():
    lines = [
        '"""Chebyshev series, each after its interval. `tools/fit_special.py` writes this file."""',
        "",
        "# fmt: off",
    ]
    for name, (meaning, function, low, high) in SERIES.items():
        terms = ", ".join(map(repr, coefficients(function, low, high))) + ","
        body = textwrap.wrap(terms, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        lines += [f"# {meaning}", f"{name} = {float(low)}, {float(high)}, (", *body, ")"]
    root = float(DIGAMMA_ROOT)
    lines.append(f"DIGAMMA_ROOT = {root!r}, {float(DIGAMMA_ROOT - root)!r}  # and what that lacks")
    OUTPUT.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
