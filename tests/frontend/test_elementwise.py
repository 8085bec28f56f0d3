"""Elementwise functions on the values most likely to go wrong, and NumPy 2's promotion."""

import math

import numpy as np
import pytest

import mlc
from tests.frontend import cases
from tests.helpers import DTYPES, FLOATS, assert_same, awkward, check_expressions, dtypes_with_slow, lines, sample

pytestmark = pytest.mark.any_target

SOME_DTYPES = dtypes_with_slow("bool", "int8", "int64", "uint32", "float16", "float32", "float64")


def pairs(first, second):
    return {"x": awkward(first)[:, None], "y": awkward(second), "n": np.array([-2000, -140, -20, 0, 3, 140, 2000])}


@pytest.mark.parametrize("dtype", SOME_DTYPES)
def test_exact_unary(dtype):
    check_expressions(cases.EXACT_UNARY, {"x": awkward(dtype)}, refusals=True, xp=mlc)


@pytest.mark.parametrize("dtype", dtypes_with_slow("int16", "float16", "float32", "float64"))
def test_transcendental_unary(dtype):
    check_expressions(cases.CLOSE_UNARY, {"x": awkward(dtype)}, ulps=8, xp=mlc)


@pytest.mark.parametrize("dtype", SOME_DTYPES)
def test_exact_binary(dtype):
    check_expressions(cases.EXACT_BINARY, pairs(dtype, dtype), refusals=True, xp=mlc)
    check_expressions(cases.EXTREMA, pairs(dtype, dtype), signed_zeros=False, xp=mlc)


@pytest.mark.parametrize("dtype", dtypes_with_slow("int32", "float16", "float32", "float64"))
def test_transcendental_binary(dtype):
    check_expressions(cases.CLOSE_BINARY, pairs(dtype, dtype), ulps=16, xp=mlc)
    check_expressions(cases.LOG_SUMS, pairs(dtype, dtype), ulps=8, scale=0.5, xp=mlc)


@pytest.mark.parametrize(
    "first, second", [("int64", "uint64"), ("uint64", "int8"), ("uint8", "int8"), ("int32", "float32")]
)
def test_operators_on_mixed_dtypes(first, second):
    operators = lines("+; -; *; /; //; %; &; |; ^; <; <=; >; >=; ==; !=")
    check_expressions([f"x {operator} y" for operator in operators], pairs(first, second), refusals=True)


@pytest.mark.parametrize("first", DTYPES)
def test_result_dtypes_are_numpys(first):
    """Every pair of dtypes, and each dtype with each Python scalar. Tracing is enough to tell."""
    for name in ["add", "divide", "floor_divide", "power", "bitwise_and", "hypot", "less", "maximum"]:
        for other in [*(np.ones(2, dtype) for dtype in DTYPES), True, 2, 2.0]:
            x, function = np.ones(2, first), mlc.jit(getattr(mlc, name))
            try:
                want = getattr(np, name)(x, other).dtype
            except TypeError:
                with pytest.raises(mlc.ArgumentError, match=name):
                    function.trace(x, other)
            else:
                assert function.trace(x, other).outputs[0].dtype == want, (name, other)


@pytest.mark.parametrize("dtype", ["int16", "uint8", "uint64", "float32"])
def test_python_scalars_are_weak(dtype):
    expressions = lines("""
        x + n; f * x; x * b; n - x; x / 1000; x * (n + 1); x * (f / n); x * np.sqrt(f); x * np.float64(2); x * (n > 2)
        x + (b + b); x * -n; x * n ** -1; x * abs(f); xp.where(x > 1, n, x); xp.where(b, f, 1); x * round(f)
        x < big; x == -n; -n <= x; x > -1; x != 2**64; x >= 2**63; xp.clip(x, -n, big); xp.clip(x, 0, 1000)
        xp.add(x, n, dtype='float64'); divmod(n, 2); np.ones(3, 'int8') * n
    """)
    inputs = {"x": awkward(dtype), "n": 3, "f": 2.5, "b": True, "big": 1000}
    check_expressions(expressions, inputs, signed_zeros=False, refusals=dtype.startswith("u"))


def test_a_python_int_must_fit_the_array():
    x, add = np.ones(2, "uint8"), mlc.jit(lambda x, n: x + n)
    assert_same(add(x, 255), x + 255)
    for n in (256, -1):
        with pytest.raises(mlc.RangeError, match=f"{n} is out of bounds for uint8"):
            add(x, n)
        with pytest.raises(mlc.RangeError, match=f"{n} is out of bounds for uint8"):
            mlc.jit(lambda x, n=n: x + n)(x)


def test_augmented_assignment_keeps_the_dtype_of_an_array_but_not_of_a_scalar():
    def f(x, y):
        total = x.sum()
        x = old = x.copy()
        x += y
        total += y.sum()
        return old, x, total

    x, y = sample("float32", 3), sample("float64", 3, seed=1)
    assert_same(mlc.jit(f)(x, y), f(x, y))
    with pytest.raises(mlc.ArgumentError, match="cannot be assigned to an array of int32"):
        mlc.jit(f)(x.astype("int32"), y)


def test_float_to_integer_saturates():
    x = np.array([np.nan, -np.inf, -200.5, -1.9, 1.9, 200.5, np.inf], "float32")
    got = mlc.jit(lambda x: (x.astype("int8"), x.astype("uint8")))(x)
    assert_same(got, (np.int8([0, -128, -128, -1, 1, 127, 127]), np.uint8([0, 0, 0, 0, 1, 200, 255])))


@pytest.mark.parametrize("dtype", FLOATS)
def test_network_functions(dtype):
    x = np.array([[-700, -80, -9, -1, 0], [0.25, 3, 20, 90, 800]], dtype)
    sigmoid, erf, rows, whole = mlc.jit(
        lambda x: (mlc.sigmoid(x), mlc.erf(x), mlc.softmax(x), mlc.softmax(x / 99, None))
    )(x)
    wide = x.astype("float64")
    assert_same(sigmoid, (1 / (1 + np.exp(-wide))).astype(dtype), ulps=8)
    assert_same(erf, np.vectorize(math.erf)(wide).astype(dtype), ulps=4)
    weights, scaled = np.exp(wide - wide.max(1, keepdims=True)), np.exp((x / 99).astype("float64"))
    assert_same(rows, (weights / weights.sum(1, keepdims=True)).astype(dtype), ulps=8)
    assert_same(whole, (scaled / scaled.sum()).astype(dtype), ulps=16)
