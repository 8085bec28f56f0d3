"""`scipy.special`: the error against mpmath, and the dtypes and the special values against SciPy.

`pytest -m slow -s` on this file prints the largest errors, which docs/accuracy.md lists.
"""

import mpmath
import numpy as np
import pytest

import mlc

special = pytest.importorskip("scipy.special")

rng = np.random.default_rng(0)
EDGES = np.array(
    [0, 1e-308, 1e-300, 0.5, 1, 1.5, 2, 3, 12, 26.5, 27.5, 171, 171.7, 172, 709, 1e17, 1e300, np.inf, np.nan]
)
EDGES = np.concatenate([EDGES, -EDGES])


def between(low, high):
    return rng.uniform(low, high, 1500)


def magnitudes(low, high):
    return 10 ** between(low, high)


def inverse(function, x, guess):
    return mpmath.findroot(lambda y: mpmath.log(function(y) / x), guess)


# The exact function, the arguments, and the most ulps that the error may have.
EXACT = {
    "erfc": (mpmath.erfc, [between(-6, 26), between(0, 2), magnitudes(-20, 0)], 8),
    "ndtr": (mpmath.ncdf, [between(-37, 8), between(-2, 2)], 8),
    "erfinv": (mpmath.erfinv, [between(-1, 1), 1 - magnitudes(-15, 0), magnitudes(-300, 0)], 8),
    "ndtri": (lambda p: inverse(mpmath.ncdf, p, special.ndtri(float(p))), [between(0, 1), magnitudes(-300, 0)], 8),
    "expit": (mpmath.sigmoid, [between(-700, 40), between(-3, 3)], 4),
    "logit": (lambda p: mpmath.log(p / (1 - p)), [between(0, 1), magnitudes(-300, 0)], 4),
    "gamma": (mpmath.gamma, [between(-170, 171), between(-13, 13), magnitudes(-300, 0)], 12),
    "gammaln": (mpmath.loggamma, [between(0, 3), between(0, 20), magnitudes(-300, 300)], 12),
    "digamma": (mpmath.digamma, [between(0, 3), between(0, 20), magnitudes(-300, 300)], 8),
    "i0": (lambda x: mpmath.besseli(0, x), [between(-20, 20), between(0, 700)], 8),
}


def compiled(name):
    function = getattr(special, name)
    return mlc.jit(lambda *xs: function(*xs))


@pytest.mark.slow
@pytest.mark.parametrize("name", EXACT)
def test_error(name):
    exact, ranges, most = EXACT[name]
    x = np.concatenate(ranges)
    with mpmath.workprec(150):
        wanted = [exact(mpmath.mpf(each)) for each in x]
        errors = [float(abs(found - each)) for found, each in zip(compiled(name)(x).tolist(), wanted, strict=True)]
    ulps = errors / np.spacing(abs(np.array(wanted, float)))
    print(f"{name}: {ulps.max():.1f} ulp at {x[ulps.argmax()]}")
    assert ulps.max() <= most


@pytest.mark.parametrize(
    "name",
    [
        "gamma",
        "ndtr",
        *(pytest.param(name, marks=pytest.mark.slow) for name in sorted({*EXACT, "erf"} - {"gamma", "ndtr"})),
    ],
)
def test_edges_and_negative_arguments(name):
    x = np.concatenate([EDGES, -between(0, 30)[:50]])
    np.testing.assert_allclose(compiled(name)(x), getattr(special, name)(x), rtol=1e-12, atol=3e-308, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int64", "bool"])
def test_dtypes(dtype):
    def f(x):
        return special.erf(x), special.expit(x), special.gammaln(x), special.xlogy(2, x), special.xlogy(x, x), np.i0(x)

    x = np.arange(4).astype(dtype)
    for found, expected in zip(mlc.jit(f)(x), f(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(expected.dtype).eps, strict=True)


def test_factorials_are_exact():
    assert compiled("gamma")(np.arange(1.0, 24)).tolist() == np.cumprod([1.0, *range(1, 23)]).tolist()


ROWS = np.array([[0, -50, -60], [1e3, 1e3, 0], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1], [1, 2, 3]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (special.logsumexp(x, 1), special.logsumexp(x[:2]), special.logsumexp(x[0, 0], keepdims=True)),
        lambda x: special.logsumexp(x, -1, b=np.array([0, 2, -1]), return_sign=True),
        lambda x: (special.logsumexp(x, 1, np.array([1, -1, 0.5])), special.logsumexp(x[:, :0], 1)),
        lambda x: (special.softmax(x, 1), special.softmax(x[5]), special.log_softmax(x, 1)),
        lambda x: (special.xlogy(x[:, :1], x), np.kaiser(9, x[5, 2]), np.kaiser(1, x[5, 2])),
    ],
)
def test_the_others(function):
    with np.errstate(all="ignore"):
        for found, expected in zip(mlc.jit(function)(ROWS), function(ROWS), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-14, strict=True)
