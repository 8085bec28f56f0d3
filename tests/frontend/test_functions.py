"""Reductions, products, creation, movement and indexing against NumPy, with static and with dynamic sizes."""

import re

import numpy as np
import pytest

import mlc
from tests.frontend import cases
from tests.helpers import FLOATS, assert_same, check_expressions, dtypes_with_slow, evaluate, sample

pytestmark = pytest.mark.any_target


def available(expressions):
    """Without the functions that the installed NumPy is too old to have."""
    return [e for e in expressions if all(hasattr(np, name) for name in re.findall(r"xp\.(\w+)", e))]


@pytest.mark.parametrize("dtype", dtypes_with_slow("bool", "uint8", "float32"))
@pytest.mark.parametrize("group", cases.STRUCTURAL)
def test_static_sizes(group, dtype):
    ulps = 4 if dtype == "float16" and group in ("reductions", "products") else 0
    check_expressions(available(cases.STRUCTURAL[group]), cases.arrays(dtype), xp=mlc, signed_zeros=False, ulps=ulps)


@pytest.mark.parametrize(
    "dtype",
    ["int32", *(pytest.param(d, marks=pytest.mark.slow) for d in ("bool", "uint8", "float16", "float32", "float64"))],
)
@pytest.mark.parametrize("group", cases.STRUCTURAL)
def test_dynamic_sizes(group, dtype):
    ulps = 4 if dtype == "float16" and group in ("reductions", "products") else 0
    expressions = available(cases.STRUCTURAL[group])
    check_expressions(expressions, cases.arrays(dtype), dynamic=True, xp=mlc, signed_zeros=False, ulps=ulps)


@pytest.mark.parametrize(
    "dtype, dynamic",
    [
        ("float32", False),
        *(pytest.param(dtype, False, marks=pytest.mark.slow) for dtype in ("bool", "uint8", "int64", "float16")),
        *(pytest.param(dtype, True, marks=pytest.mark.slow) for dtype in ("int32", "float64")),
    ],
)
@pytest.mark.parametrize(
    "group", [g if g in ("ordering", "masks") else pytest.param(g, marks=pytest.mark.slow) for g in cases.SELECTION]
)
def test_selection(group, dtype, dynamic):
    check_expressions(cases.SELECTION[group], cases.arrays(dtype), dynamic=dynamic, xp=mlc, signed_zeros=False)


@pytest.mark.parametrize("dtype, dynamic", [("int16", False), ("float32", True), ("float16", False)])
def test_statistics(dtype, dynamic):
    check_expressions(cases.STATISTICS, cases.arrays(dtype), dynamic=dynamic, xp=mlc, ulps=8, scale=1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_reductions(dtype):
    x = sample(dtype, 4, 5)
    x[0], x[1, ::2], x[2, 1:4] = np.nan, np.nan, np.nan
    check_expressions(cases.NAN_REDUCTIONS, {"x": x}, xp=mlc, ulps=8)


def test_nanargmax_refuses_a_slice_of_nan():
    with pytest.raises(mlc.DomainError, match="all NaN"):
        mlc.jit(lambda x: np.nanargmax(x, 1))(np.array([[1.0, 2.0], [np.nan, np.nan]]))


def test_mean_of_float16_does_not_overflow():
    x = np.full(3000, 100, "float16")
    assert_same(mlc.jit(lambda x: (x.mean(), x.var()))(x), (np.float16(100), np.float16(0)))


def test_only_mlc_sum_and_prod_keep_bools():
    def f(m):
        return mlc.sum(m, 1), mlc.prod(m, 1), mlc.sum(m, 1, "int32"), np.sum(m, 1), m.prod(1)

    m = np.array([[0, 0], [0, 1], [1, 1]], bool)
    assert_same(mlc.jit(f)(m), (m.any(1), m.all(1), m.sum(1, "int32"), m.sum(1), m.prod(1)))


# NumPy does not hand these to a traced argument.
UNDISPATCHED = re.compile(
    r"xp\.(zeros|ones|full|empty|arange|eye|identity|tri|indices|\w*array|broadcast_shapes|pad|fromfunction|vectorize"
    r"|(diag|triu|tril|mask)_indices|asarray_chkfinite|kaiser|hanning|hamming|blackman|bartlett)\("
)


@pytest.mark.slow
def test_numpy_spellings_trace_to_the_same_program():
    inputs = cases.arrays("float32") | {"x": sample("float32", 2, 3), "y": sample("float32", 3), "n": sample("int8", 3)}
    integers = {name: inputs[name].astype("int32") for name in "xy"}
    for expression in available(cases.ALL):
        if not UNDISPATCHED.search(expression):
            values = inputs | integers if re.search("bitwise|invert|shift|gcd|lcm|~", expression) else inputs
            used = {name: x for name, x in values.items() if re.search(rf"\b{name}\b", expression)}
            ours, numpys = (
                mlc.jit(lambda xp=xp, text=expression, **values: evaluate(text, xp, values)).trace(**used)
                for xp in (mlc, np)
            )
            assert mlc.structural_equal(ours, numpys), expression


SLOW_COMPOSITE = [pytest.param(group, marks=pytest.mark.slow) for group in cases.COMPOSITE]


@pytest.mark.parametrize("group", [*cases.STRUCTURAL, *cases.SELECTION, *SLOW_COMPOSITE])
def test_calls_on_numpy_arrays_are_computed_at_once(group):
    inputs = cases.arrays("float64")
    for expression in available((cases.STRUCTURAL | cases.SELECTION | cases.COMPOSITE)[group]):
        assert_same(
            evaluate(expression, mlc, inputs), evaluate(expression, np, inputs), signed_zeros=False, what=expression
        )


def test_every_exported_function_is_tested():
    tested = {eval(f"mlc.{name}") for e in cases.ALL for name in re.findall(r"xp\.([\w.]+)\(", e)}
    # These have tests of their own, most because NumPy lacks them.
    tested |= {
        mlc.erf,
        mlc.sigmoid,
        mlc.polyfit,
        mlc.softmax,
        mlc.top_k,
        mlc.non_max_suppression,
        mlc.get_valid_counts,
        mlc.proposal,
        *(mlc.conv, mlc.conv_transpose, mlc.max_pool, mlc.avg_pool, mlc.resize),
    }
    exported = [getattr(mlc, name) for name in mlc.frontend.functions.__all__]
    exported += [getattr(mlc.linalg, name) for name in mlc.linalg.__all__]
    assert sorted(function.__name__ for function in set(exported) - tested) == []
