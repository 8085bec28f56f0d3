"""reduce, accumulate and reduceat of every binary ufunc, against NumPy."""

import functools

import numpy as np
import pytest

import mlc
from tests.frontend import cases
from tests.helpers import assert_same, check_expressions, lines, op_names, sample

pytestmark = pytest.mark.any_target(simulated=False)

UFUNCS = sorted(
    {u.__name__ for u in vars(np).values() if isinstance(u, np.ufunc) and (u.nin, u.nout, u.signature) == (2, 1, None)}
)

# NumPy refuses some of these for some ufuncs: those without an identity, or that depend on the order.
CALLS = lines("""
    reduce(m); reduce(m, 1, keepdims=True); reduce(t, (0, 2)); reduce(m, ()); reduce(e); reduce(e, 1); reduce(s)
    reduce(v[:1]); reduce(v[:1], initial=None); reduce(m, 1, initial=1, where=keep); reduce(m, 1, where=keep)
    reduce(e, initial=s); reduce(v, dtype='float64'); accumulate(m); accumulate(t, -1); accumulate(e); accumulate(v[:1])
    accumulate(v, dtype='int16'); reduceat(m, [4, 1, 3, 3, 6], 1); reduceat(v, i + 1); reduceat(e, []); reduceat(v, [])
    reduceat(e, [k], axis=1)
""")


@pytest.mark.parametrize(
    "name, dtype, dynamic",
    [
        ("subtract", "float32", True),
        pytest.param("bitwise_xor", "uint8", False, marks=pytest.mark.slow),
        pytest.param("minimum", "int32", True, marks=pytest.mark.slow),
        pytest.param("fmax", "float16", False, marks=pytest.mark.slow),
    ],
)
def test_options_and_edge_sizes(name, dtype, dynamic):
    expressions = [f"np.{name}.{call}" for call in CALLS]
    check_expressions(expressions, cases.arrays(dtype), dynamic=dynamic, refusals=True, signed_zeros=False)


@pytest.mark.parametrize(
    "dtype, calls",
    [
        ("int8", ["reduce(x)"]),
        *(
            pytest.param(dtype, ["reduce(x)", "accumulate(x)", "reduceat(x, [2, 0, 2])"], marks=pytest.mark.slow)
            for dtype in ("bool", "float64")
        ),
    ],
)
def test_every_ufunc(dtype, calls):
    x = np.array([[7, 3, 0], [2, 5, 1], [1, 2, 3], [3, 1, 0]]).astype(dtype)
    expressions = [f"np.{name}.{call}" for name in UFUNCS for call in calls]
    check_expressions(expressions, {"x": x}, refusals=True, ulps=16)


@pytest.mark.parametrize("ufunc", [np.power, np.arctan2])
def test_a_vector_is_reduced_from_first_to_last(ufunc):
    """Some builds of NumPy skip the middle of a vector of floats here, so the oracle is the ufunc itself."""
    x = np.array([2.0, 3.0, 0.5, 2.0])
    assert_same(mlc.jit(lambda x: ufunc.reduce(x))(x), functools.reduce(ufunc, x), ulps=16)


@pytest.mark.any_target
def test_float16_rounds_where_numpy_does():
    x = (sample("float64", 40, 30) / 7 + 3).astype("float16")
    expressions = lines("np.subtract.reduce(x); np.subtract.reduce(x, 1); np.subtract.reduceat(x, [0, 9], 1)")
    check_expressions(expressions, {"x": x})


def test_an_element_that_is_left_out_cannot_raise():
    check_expressions(["np.power.reduce(x, initial=2, where=x > 0)"], {"x": np.array([3, -1, 2])})


def test_the_program_does_not_grow_with_the_array():
    def f(x):
        return np.subtract.reduce(x), np.subtract.accumulate(x), np.subtract.reduceat(x, [0, 2])

    short, long = (op_names(mlc.jit(f).trace(mlc.Spec((n,), "float32"))) for n in (5, 5000))
    assert short == long
    assert "ctl.for" not in op_names(mlc.jit(lambda x: np.add.reduceat(x, [0, 2])).trace(mlc.Spec((5,), "float32")))
