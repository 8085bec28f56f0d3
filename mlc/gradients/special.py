"""The derivatives of functions whose formulas work on bits, or on tables and series that are patched together."""

import math
from collections.abc import Callable

from mlc.frontend import functions as fn
from mlc.frontend.functions.special import digamma
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.sites import Rule, Site, total


def _with_slope(slope: Callable[[Tracer, Tracer], Tracer | float]) -> Rule:
    """The rule for a function of one operand, whose slope is given as a function of its result and that operand."""
    return lambda site: [site.tangent(0) * slope(site.results[0], site.operands[0])]


def _scaled(site: Site) -> list[Tracer | None]:
    """The rule for ldexp, whose operands are x and the exponent of the power of two that multiplies it."""
    x, exponent = site.operands
    return [site.tangent(0) * fn.ldexp(x.dtype.type(1), exponent)]


def _xlogy(site: Site) -> list[Tracer | None]:
    x, y = site.operands
    dx, dy = site.tangents
    return [total([None if dx is None else dx * fn.log(y), None if dy is None else dy * fn.where(x == 0, 0, x / y)])]


def _sum_of_powers(power: Callable[[Tracer], Tracer]) -> Rule:
    """The rule for logaddexp and logaddexp2.

    They are smooth where the terms tie, though their formula has a kink there.
    """

    def rule(site: Site) -> list[Tracer | None]:
        [y] = site.results
        pairs = zip(site.operands, site.tangents, strict=True)
        return [total(None if d is None else d * power(fn.where(fn.isinf(x) & (x == y), 0, x - y)) for x, d in pairs)]

    return rule


RULES: dict[str, Rule] = {
    "ldexp": _scaled,
    "nextafter": _with_slope(lambda y, x: 1),
    "erfc": _with_slope(lambda y, x: -2 / math.sqrt(math.pi) * fn.exp(-x * x)),
    "ndtr": _with_slope(lambda y, x: fn.exp(-x * x / 2) / math.sqrt(math.tau)),
    "erfinv": _with_slope(lambda y, x: math.sqrt(math.pi) / 2 * fn.exp(y * y)),
    "ndtri": _with_slope(lambda y, x: math.sqrt(math.tau) * fn.exp(y * y / 2)),
    "expit": _with_slope(lambda y, x: y * (1 - y)),
    "gamma": _with_slope(lambda y, x: y * digamma(x)),
    "gammaln": _with_slope(lambda y, x: digamma(x)),
    "xlogy": _xlogy,
    "logaddexp": _sum_of_powers(fn.exp),
    "logaddexp2": _sum_of_powers(fn.exp2),
}
