"""The methods of `np.random.Generator`. Each checks its arguments, runs a sampler, and scales what that gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Shape
from mlc.base.dtypes import BOOL, F32, F64, I64, U64, DType, as_dtype, is_float, is_integer
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.frontend.functions import routines
from mlc.frontend.functions.arithmetic import exp, log1p
from mlc.frontend.functions.factorizations import cholesky
from mlc.frontend.functions.floats import isfinite, signbit
from mlc.frontend.functions.lookups import take
from mlc.frontend.functions.searching import searchsorted
from mlc.frontend.functions.ziggurats import ziggurat
from mlc.frontend.numerics import continuous, discrete, pcg
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike, array, concrete
from mlc.frontend.tracing.tracer import Tracer

_MAX_POISSON = 2.0**63 - 10 * 2.0**31.5  # a mean whose samples still fit in int64


def _real(value: ArrayLike) -> Tracer:
    return array(value, F64)


def _not_negative(value: ArrayLike, name: str) -> Tracer:
    x = _real(value)
    arguments.require(~signbit(x) | (x != x), f"{name} < 0")
    return x


def _float_dtype(dtype: Any) -> DType:
    if (found := as_dtype(dtype)) not in (F32, F64):
        raise ArgumentError(f"random numbers are of float32 or float64, not {found}")
    return found


def _shape(size: Any, *parameters: Tracer) -> Shape:
    """The shape of the samples. If a size is given, the parameters must broadcast to it."""
    if size is None:
        return ops.common_shape([x.sizes for x in parameters]) if parameters else ()
    shape = arguments.shape(size)
    for x in parameters:
        ops.broadcast(x, shape)
    return shape


def _tables(*distributions: str, dtype: DType = F64) -> list[tuple[Tracer, ...]]:
    return [tuple(map(array, ziggurat(name, dtype))) for name in distributions]


class Sampler:
    """The methods of a `Generator` on a traced stream of random bits. Each draw replaces `state`.

    The state is six scalars: the stream's four words, whether half a word is left over, and that half.
    """

    def __init__(self, state: Sequence[Tracer]) -> None:
        self.state = list(state)

    def _draw(self, sampler: routines.Routine, *given: Any) -> Tracer:
        """Run a sampler once on the stream, keep the new state, and return the sample."""
        sample, low, high, has_half, half = routines.call(pcg.draw, *self.state, *given, sampler)
        self.state = [low, high, *self.state[2:4], has_half, half]
        return sample

    def _fill(self, shape: Shape, dtype: DType, sampler: routines.Routine, *parameters: Any) -> Tracer:
        """An array of samples of this shape.

        A tracer among the parameters is broadcast to one value for each sample.
        """
        if not shape:
            return self._draw(sampler, *parameters)
        count = algebra.product(shape)
        flat = [ops.flatten(ops.broadcast(x, shape)) if isinstance(x, Tracer) and x.ndim else x for x in parameters]
        samples = self._draw(pcg.fill, ops.from_expr(count), *flat, dtype, sampler)
        return ops.reshape(ops.as_shape(samples, (count,)), shape)

    def _uniform(self, shape: Shape, dtype: DType = F64) -> Tracer:
        return self._fill(shape, dtype, pcg.Stream.uniform if dtype == F64 else pcg.Stream.uniform32)

    def _normal(self, shape: Shape, dtype: DType = F64) -> Tracer:
        return self._fill(shape, dtype, continuous.normal, *_tables("normal", dtype=dtype))

    def _exponential(self, shape: Shape, dtype: DType = F64) -> Tracer:
        return self._fill(shape, dtype, continuous.exponential, *_tables("exponential", dtype=dtype))

    def random(self, size: Any = None, dtype: Any = F64) -> Tracer:
        return self._uniform(_shape(size), _float_dtype(dtype))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Tracer:
        start = _real(low)
        width = _real(high) - start
        arguments.require(isfinite(width), "high - low range exceeds valid bounds", "range")
        return start + _not_negative(width, "high - low") * self._uniform(_shape(size, width))

    def standard_normal(self, size: Any = None, dtype: Any = F64) -> Tracer:
        return self._normal(_shape(size), _float_dtype(dtype))

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Tracer:
        mean = _real(loc)
        deviation = _not_negative(scale, "scale")
        return mean + deviation * self._normal(_shape(size, mean, deviation))

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Any = None) -> Tracer:
        return exp(self.normal(mean, _not_negative(sigma, "sigma"), size))

    def standard_exponential(self, size: Any = None, dtype: Any = F64, method: str = "zig") -> Tracer:
        shape = _shape(size)
        real = _float_dtype(dtype)
        if method == "zig":
            return self._exponential(shape, real)
        return ops.cast(-log1p(-_real(self._uniform(shape, real))), real)

    def exponential(self, scale: ArrayLike = 1.0, size: Any = None) -> Tracer:
        mean = _not_negative(scale, "scale")
        return mean * self._exponential(_shape(size, mean))

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Any = None) -> Tracer:
        k = _not_negative(shape, "shape")
        factor = _not_negative(scale, "scale")
        return factor * self._fill(_shape(size, k, factor), F64, continuous.gamma, k, *_tables("normal", "exponential"))

    def standard_gamma(self, shape: ArrayLike, size: Any = None, dtype: Any = F64) -> Tracer:
        if _float_dtype(dtype) != F64:
            raise UnsupportedError("standard_gamma in float32 is not supported")
        return self.gamma(shape, size=size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Any = None) -> Tracer:
        first, second = _real(a), _real(b)
        arguments.require(~(first <= 0), "a <= 0")
        arguments.require(~(second <= 0), "b <= 0")
        tables = _tables("normal", "exponential")
        return self._fill(_shape(size, first, second), F64, continuous.beta, first, second, *tables)

    def poisson(self, lam: ArrayLike = 1.0, size: Any = None) -> Tracer:
        mean = _real(lam)
        arguments.require(mean >= 0, "lam < 0 or lam is NaN")
        arguments.require(mean <= _MAX_POISSON, "lam value too large")
        return self._fill(_shape(size, mean), I64, discrete.poisson, mean)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Any = None) -> Tracer:
        trials = array(n, I64)
        chance = _real(p)
        if is_float(array(n).dtype) and trials.ndim:
            raise ArgumentError("binomial's n must be integers")
        arguments.require((chance >= 0) & (chance <= 1), "p < 0, p > 1 or p is NaN")
        arguments.require(trials >= 0, "n < 0")
        return self._fill(_shape(size, trials, chance), I64, discrete.binomial, trials, chance)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = I64, endpoint: bool = False
    ) -> Tracer:
        kind = as_dtype(dtype)
        if not is_integer(kind) and kind != BOOL:
            raise ArgumentError(f"integers cannot be of {kind}")
        low, high = (0, low) if high is None else (low, high)
        if type(high) is int and not endpoint:  # An exclusive end of 2**63 or 2**64 would not fit its dtype.
            high = high - 1
            endpoint = True
        first, end = _whole(low), _whole(high)
        shape = _shape(size, first, end)
        least, greatest = (0, 1) if kind == BOOL else dtypes.limits(kind)
        is_empty = array(ops.from_expr(algebra.product(shape)) == 0)
        arguments.require(is_empty | (first >= least), f"low is out of bounds for {kind}")
        excluded = 0 if endpoint else 1
        arguments.require(is_empty | (end <= greatest + excluded), f"high is out of bounds for {kind}")
        arguments.require(is_empty | ((first <= end) if endpoint else (first < end)), "low >= high")
        start = ops.cast(first, U64)
        most = ops.cast(end, U64) - start - excluded
        offsets = self._fill(shape, U64, discrete.up_to, most, 1 if kind == BOOL else 8 * kind.itemsize)
        return ops.cast(start + offsets, kind)

    def permutation(self, x: ArrayLike, axis: int = 0) -> Tracer:
        items = array(x)
        if items.ndim == 0 and not is_integer(items.dtype):
            raise ArgumentError("permutation takes an integer or an array")
        along = arguments.axis(axis, max(items.ndim, 1))
        count = items.sizes[along] if items.ndim else algebra.maximum(arguments.integer(x, "the count"), 0)
        order = ops.as_shape(self._draw(discrete.permutation, ops.from_expr(count)), (count,))
        return take(items, order, along) if items.ndim else order

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Tracer:
        items = array(a)
        shape = _shape(size)
        if items.ndim == 0 and not is_integer(items.dtype):
            raise DomainError("choice takes an integer or an array")
        along = arguments.axis(axis, max(items.ndim, 1))
        population = items.sizes[along] if items.ndim else arguments.integer(a, "the population")
        total = ops.from_expr(population)
        count = ops.from_expr(algebra.product(shape))
        arguments.require((total > 0) | (count == 0), "choice has nothing to choose from")
        chances = None if p is None else _chances(p, population)
        if not replace:
            picks = ops.as_shape(self._distinct(total, count, chances, bool(shuffle)), (algebra.product(shape),))
            picks = ops.reshape(picks, shape)
        elif chances is None:
            picks = self.integers(0, total, size)
        else:
            totals = chances.cumsum()
            picks = searchsorted(totals / totals[-1], self._uniform(shape), "right")
        return take(items, picks, along) if items.ndim else picks

    def _distinct(self, population: Tracer, count: Tracer, chances: Tracer | None, is_shuffled: bool) -> Tracer:
        """`count` indices below `population`, drawn without replacement."""
        arguments.require(count <= population, "a sample without replacement cannot be larger than the population")
        if chances is None:
            return self._draw(discrete.distinct, population, count, is_shuffled)
        arguments.require((chances > 0).sum(dtype=I64) >= count, "p has fewer chances above zero than the size")
        return self._draw(discrete.distinct_by_chances, chances, count)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: Any = 1e-8,
        *,
        method: str = "svd",
    ) -> Tracer:
        """The samples depend on the signs of singular vectors, so those are LAPACK's, found while tracing."""
        centre = arguments.require_rank(_real(mean), "multivariate_normal's mean", 1, 1)
        if method == "cholesky":
            factor = cholesky(_real(cov))
        else:
            factor = array(_factor(concrete(cov), method, check_valid=check_valid, tol=tol))
        factor = arguments.with_shape(factor, centre.sizes * 2, "the covariance and the mean's outer product")
        return centre + self._normal((*_shape(size), *centre.sizes)) @ factor.T


def _factor(covariance: Any, method: str, **options: Any) -> Any:
    """The matrix that gives standard normal samples this covariance, computed by NumPy while tracing.

    NumPy's `multivariate_normal` is called only so that it checks the covariance, and warns or raises.
    """
    matrix = np.array(covariance, F64)
    np.random.default_rng(0).multivariate_normal(np.zeros(len(matrix)), matrix, method=method, **options)  # pyright: ignore
    values, vectors = np.linalg.eigh(matrix) if method == "eigh" else np.linalg.svd(matrix)[1::-1]
    return vectors * np.sqrt(abs(values))


def _whole(value: Any) -> Tracer:
    """A bound of `integers` as int64, or as uint64 if it is of that dtype or needs it. A float loses its fraction."""
    x = array(np.uint64(value) if type(value) is int and 2**63 <= value < 2**64 else value)
    return x if x.dtype == U64 else ops.cast(x, I64)


def _chances(p: ArrayLike, population: algebra.Expr) -> Tracer:
    """The probabilities of `choice` in float64, checked to be one for each item, not negative, and of sum 1."""
    given = array(p)
    chances = arguments.with_shape(_real(given), (population,), "the chances and the population")
    tolerance = float(dtypes.finfo(given.dtype if is_float(given.dtype) else F64).eps) ** 0.5
    arguments.require(chances >= 0, "the chances must not be negative or NaN")
    arguments.require(abs(chances.sum() - 1) <= tolerance, "the chances do not sum to 1")
    return chances
