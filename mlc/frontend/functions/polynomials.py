"""Polynomials, as arrays of coefficients with that of the highest power first."""

from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, Expr
from mlc.base.dtypes import part_dtype
from mlc.base.errors import DomainError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import masks
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.loops import fori_loop, scan
from mlc.frontend.functions.factorizations import inv, lstsq
from mlc.frontend.functions.joining import concatenate
from mlc.frontend.functions.numerics import convolve
from mlc.frontend.functions.shaping import at_least
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, inexact, promote
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval"]

NEGLIGIBLE = 1e-8  # NumPy drops the leading coefficients of a remainder that are no larger than this


@array_function
def polyval(p: ArrayLike, x: ArrayLike) -> Tracer:
    coefficients, points = promote([arguments.require_rank(array(p), "polyval", 1), array(x)])

    def horner(total: Tracer, coefficient: Tracer) -> tuple[Tracer, None]:
        return total * points + coefficient, None

    result = ops.full(ops.common_shape([points.sizes, coefficients.sizes[1:]]), 0, points.dtype)
    if coefficients.sizes[0].value is None:
        return scan(horner, result, coefficients)[0]
    for coefficient in coefficients:  # unrolled, so that it fuses into one pass over the points
        result = horner(result, coefficient)[0]
    return result


@array_function
def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    """Least squares on the powers of x, with each column scaled to length 1."""
    points = arguments.require_rank(array(x) + 0.0, "polyfit's x", 1, 1)
    values = arguments.require_rank(array(y) + 0.0, "polyfit's y", 1, 2)
    if (terms := arguments.static_int(deg, "the degree") + 1) < 1:
        raise DomainError(f"the degree of a polynomial cannot be {deg}")
    arguments.require(points.shape[0] > 0, "polyfit needs at least one point")
    powers = (points + np.float64(0))[:, None] ** np.arange(terms - 1, -1, -1)
    if w is not None:
        weights = arguments.with_shape(array(w) + 0.0, points.sizes, "polyfit's w and x")
        powers = powers * weights[:, None]
        values = (values.T * weights).T
    lengths = (powers * powers.conj()).real.sum(0) ** 0.5
    scaled = powers / lengths
    cutoff = array(points.shape[0], part_dtype(points.dtype)) * np.finfo(points.dtype).eps if rcond is None else rcond
    fitted, residuals, rank, singular = lstsq(scaled, values, cutoff)
    coefficients = (fitted.T / lengths).T
    if full:
        return coefficients, residuals, rank, singular, cutoff
    if not cov:
        return coefficients
    covariance = inv(scaled.T @ scaled) / (lengths[:, None] * lengths)
    variance = 1.0
    if cov != "unscaled":
        arguments.require(points.shape[0] > terms, "to scale the covariance, polyfit needs more points than terms")
        variance = residuals / (points.shape[0] - terms)
    return coefficients, (covariance if values.ndim == 1 else covariance[:, :, None]) * variance


def _coefficients(p: ArrayLike, function: str) -> Tracer:
    """The coefficients as a vector. A scalar is a constant polynomial."""
    if isinstance(p, np.poly1d):
        raise UnsupportedError(f"{function} of a poly1d is not supported", hint="Pass its coeffs.")
    vector = at_least(array(p), 1)
    if vector.ndim > 1:
        raise UnsupportedError(f"{function} takes a vector of coefficients, not an array of rank {vector.ndim}")
    return vector


def _widened(p: Tracer, length: Expr) -> Tracer:
    """The same polynomial, with leading zeros added to make `length` coefficients."""
    return ops.update_window(ops.full((length,), 0, p.dtype), p, [length - p.sizes[0]], [1])


def _aligned(a1: ArrayLike, a2: ArrayLike, function: str) -> tuple[Tracer, Tracer]:
    """Two polynomials with as many coefficients each."""
    p = _coefficients(a1, function)
    q = _coefficients(a2, function)
    length = algebra.maximum(p.sizes[0], q.sizes[0])
    return _widened(p, length), _widened(q, length)


def _trimmed(p: Tracer, is_significant: Tracer) -> Tracer:
    """The coefficients from the first significant one on, and at least the last."""
    (n,) = p.sizes
    length = masks.as_size(_countdown(n).max(initial=1, where=is_significant), n)
    return ops.narrow(p, 0, n - length, length)


@array_function
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    p, q = _aligned(a1, a2, "polyadd")
    return p + q


@array_function
def polysub(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    p, q = _aligned(a1, a2, "polysub")
    return p - q


@array_function
def polymul(a1: ArrayLike, a2: ArrayLike) -> Tracer:
    """Leading zeros of the factors are dropped, so the size of the product depends on their values."""

    def factor(given: ArrayLike) -> Tracer:
        p = _coefficients(given, "polymul")
        p = _widened(p, algebra.maximum(p.sizes[0], 1))
        return _trimmed(p, p != 0)

    return convolve(factor(a1), factor(a2))


@array_function
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Tracer, Tracer]:
    """The quotient and the remainder of a long division."""
    dividend, divisor = promote([inexact(_coefficients(p, "polydiv")) for p in (u, v)])
    (n,) = dividend.sizes
    (m,) = divisor.sizes
    check(ctl.Requirement(algebra.minimum(n, m), 1, INT_MAX, "bounds", "polydiv needs coefficients to divide"))
    steps = algebra.maximum(n - m + 1, 0)
    scale = 1 / divisor[0]

    def eliminate(k: Tracer, carry: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
        quotient, rest = carry
        factor = scale * rest[k]
        start = arguments.integer(k, "a step")
        reduced = ops.narrow(rest, 0, start, m) - factor * divisor
        return quotient.at[k].set(factor), ops.update_window(rest, reduced, [start], [1])

    quotient = ops.full((algebra.maximum(steps, 1),), 0, dividend.dtype)
    rest = dividend
    if steps != 0:
        quotient, rest = fori_loop(0, ops.from_expr(steps), eliminate, (quotient, rest))
    return quotient, _trimmed(rest, ~(abs(rest) <= NEGLIGIBLE))


def _order(m: Any, function: str) -> int:
    order = arguments.static_int(m, f"the order of {function}")
    if order < 0:
        raise DomainError(f"the order of {function} cannot be negative: {order}")
    return order


def _countdown(n: Expr) -> Tracer:
    """n, n - 1, ..., 1"""
    return ops.from_expr(n) - ops.iota((n,))


@array_function
def polyder(p: ArrayLike, m: int = 1) -> Tracer:
    result = _coefficients(p, "polyder")
    for _ in range(_order(m, "polyder")):
        varying = result[:-1]
        result = varying * _countdown(varying.sizes[0])
    return result


@array_function
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Tracer:
    """`k` is the constant of each integration in turn, or one for all."""
    result = _coefficients(p, "polyint")
    order = _order(m, "polyint")
    constants = _coefficients(inexact(array(0 if k is None else k)) + np.float64(0), "polyint's k")
    (given,) = constants.sizes
    is_enough = (constants.size == 1) | (constants.size >= order)
    arguments.require(is_enough, f"polyint of order {order} needs one constant, or one for each integration")
    for step in range(order):
        constant = ops.narrow(constants, 0, algebra.minimum(step, given - 1), ONE)
        result = concatenate([result / _countdown(result.sizes[0]), constant])
    return result
