"""The functions that are built from many others, or that call a user's function, against NumPy."""

import numpy as np
import pytest

import mlc
from mlc.frontend.arrays.dispatch import DEFINITIONS
from tests.frontend import cases
from tests.helpers import assert_same, check_expressions, evaluate, lines, sample

any_target = pytest.mark.any_target
slow = pytest.mark.slow


class Subscriptable:
    def __init__(self, name):
        self.definition = DEFINITIONS[f"{name}.__getitem__"]

    def __getitem__(self, key):
        return self.definition(key)


class Definitions:
    """mlc's version of each NumPy name, also of those that NumPy never hands to a traced argument."""

    def __getattr__(self, name):
        if name == "vectorize":
            return mlc.vectorize
        return DEFINITIONS[name] if name in DEFINITIONS else Subscriptable(name)


XP = Definitions()

SUBSCRIPTS = lines("""
    xp.r_[v, 0, 1.5, u]; xp.r_[s]; xp.r_[1, s, True]; xp.r_[:k, 9:k:-2, u]; xp.r_[k:]; xp.r_[s + 0 : 1 : 5j, [1, 2]]
    xp.r_[m, e, m]; xp.r_['-1', m, q]; xp.r_['0,2', v, m]; xp.r_['1, 2, 0', u, m, 0:3]; xp.r_['0,3,1', u, 0:1:3j]
    xp.r_['0,3,-2', m, m]; xp.r_[0.5:k:0.25]; xp.c_[u, m, 0:3]; xp.c_[s, 2]; xp.c_[v]; xp.c_['0', v, w]; xp.c_[t, t]
    xp.mgrid[:k]; xp.mgrid[0:k:3j]; xp.mgrid[:k, 1 : v.shape[0] : 2]; xp.mgrid[0:1:5j, k:-1:-1, :0]; xp.mgrid[:k,]
    xp.mgrid[s + 0 : 9 : 1j, 0.5:k:0.25]; xp.mgrid[9:0:-k, 0:k:0j]; xp.ogrid[k:9:k]; xp.ogrid[s + 0 : 9 : 4j]
    xp.ogrid[: m.shape[0], : m.shape[1]]; xp.ogrid[-1:k:3j, s + 0 : 9, k:0]; xp.ogrid[:2.5, 1:2]
""")
QUESTIONS = lines("""
    xp.isscalar(v[0]); xp.isscalar(v); xp.isscalar(xp.zeros(())); xp.isscalar(2); xp.iterable(v); xp.iterable(s)
    xp.iterable([s]); xp.can_cast(v, 'int32'); xp.can_cast(v, 'int8', 'same_kind'); xp.zeros(1, xp.common_type(v + 0))
""")
GROUPS = cases.COMPOSITE | {"subscripts": SUBSCRIPTS, "questions": QUESTIONS}


@any_target(simulated=False)
@pytest.mark.parametrize("dtype, dynamic", [("float32", False), pytest.param("int16", True, marks=slow)])
@pytest.mark.parametrize("group", GROUPS)
def test_groups(group, dtype, dynamic):
    check_expressions(GROUPS[group], cases.arrays(dtype), dynamic=dynamic, xp=XP, signed_zeros=False)


@any_target(simulated=False)
@pytest.mark.parametrize("dtype, dynamic", [("float64", False), pytest.param("int8", True, marks=slow)])
def test_curves(dtype, dynamic):
    check_expressions(cases.CURVES, cases.arrays(dtype), dynamic=dynamic, xp=mlc, ulps=16, scale=1)


@slow
def test_values_that_round_or_are_not_finite():
    x = np.random.default_rng(0).standard_normal((3, 6)).astype("float32")
    expressions = lines("""
        xp.pad(x, (14, 3), 'reflect', reflect_type='odd'); xp.pad(x, 7, 'linear_ramp', end_values=((1, 2), (3, 0.1)))
        xp.pad(n, 49, 'linear_ramp'); xp.pad(gap[2:3], 2, 'symmetric', reflect_type='odd'); xp.pad(gap, 1, 'maximum')
        xp.gradient(gap, xp.arange(6.0)); xp.gradient(x, x[0].cumsum(), axis=1, edge_order=2)
        xp.geomspace(x[0, 0], x[0, 0] * 7, 4)[::3]
    """)
    inputs = {"x": x, "n": np.array([[49, 0, 7]]), "gap": np.array([1, 2, np.inf, 4, np.nan, 9])}
    check_expressions(expressions, inputs, xp=mlc)


def test_a_lone_condition_of_piecewise_needs_no_list():
    expressions = lines("np.piecewise(v, v > 0, [np.cumsum, 1]); np.piecewise(s, s > 0, [2, 3])")
    check_expressions(expressions, cases.arrays("int32"), dynamic=True)


def test_insert_at_a_mask():
    x = sample("int32", 7)
    assert_same(mlc.jit(lambda x: np.insert(x, x > 0, 99))(x), np.insert(x, np.flatnonzero(x > 0), 99))


def test_triangles_of_static_sizes_have_static_sizes():
    def sizes(xp):
        functions = (xp.triu_indices, xp.tril_indices)
        return [f(n, k, m)[0].shape for f in functions for n in (0, 1, 4) for m in (0, 2, 5) for k in (-5, -1, 0, 2, 6)]

    with mlc.Builder():
        found = sizes(mlc)
    assert all(type(size) is int for (size,) in found)
    assert found == sizes(np)


def writes_through_views(xp, x):
    x = x.copy()
    xp.rollaxis(x, 1)[0] = 1
    xp.ix_(x[0], x[1])[1][0, 2] = 2
    xp.real_if_close(x)[2, 3] = 3
    xp.asarray_chkfinite(x)[2, 4] = 4
    xp.polyder(x[2], 0)[5] = 5
    xp.apply_over_axes(lambda a, axis: a, x, 0)[2, 6] = 6
    rows, columns = xp.diag_indices(3)
    columns += 1
    return x, rows


def writes_new_arrays(xp, x):
    def doubled(a):
        a *= 2
        return a

    xp.resize(x, x.shape)[0] = 1
    xp.r_[x][1] = 2
    xp.polyder(x[2])[0] = 3
    return xp.piecewise(x, [x > 0], [doubled]), xp.fromfunction(doubled, (3,)), x


@pytest.mark.parametrize("f", [writes_through_views, writes_new_arrays])
def test_results_share_memory_where_numpys_do(f):
    x = sample("int64", 3, 7)
    assert_same(mlc.jit(lambda x: f(XP, x))(x), f(np, x))


@any_target
def test_vectorize_by_numpys_name():
    x = sample("float32", 4)
    theirs = np.vectorize(lambda a, n: (a**n, n), otypes=[float, "int8"])
    ours = mlc.jit(lambda x: DEFINITIONS["vectorize.__call__"](theirs.pyfunc, theirs.otypes, x, [[1], [2]]))
    assert_same(ours(x), theirs(x, [[1], [2]]))


# Each has a part of its message. x is a 2x3 array of ones, and n is 2.
MISTAKES_WHILE_TRACING = {
    "xp.ix_(x)": "rank 1",
    "xp.diag_indices_from(x)": "one size",
    "xp.triu_indices_from(x[0])": "rank 2",
    "xp.piecewise(x, [x > 0], [1, 2, 3])": "1 or 2 functions",
    "xp.apply_along_axis(np.sum, 1, x[:0])": "at least one row",
    "xp.apply_along_axis(np.sum, 2, x)": "axis 2",
    "xp.apply_over_axes(lambda a, axis: a.sum(), x, 0)": "rank 2 or 1",
    "xp.fromfunction(x, (2,))": "must be a function",
    "xp.vectorize(abs)(x[:0])": "needs otypes",
    "xp.vectorize(abs, '!')(x)": "type codes",
    "xp.vectorize(lambda a: x, 'd')(x)": "must give scalars",
    "xp.histogramdd(x, [1, 2])": "3 axes",
    "xp.histogramdd(x, 2, [(0, 1)])": "3 axes",
    "xp.histogram2d(x[0], x[:, 0])": "differ in size",
    "xp.ediff1d(x.astype(int), 0.5)": "cannot join float64",
    "xp.resize(x, -1)": "negative",
    "xp.packbits(x)": "integers or bools",
    "xp.packbits(x > 0, bitorder='middle')": "bitorder",
    "xp.unpackbits(x > 0)": "uint8",
    "xp.gradient(x, x[0])": "1 spacings for 2 axes",
    "xp.gradient(x, x[0], axis=0)": "differ in size",
    "xp.pad(x, 1, 'middle')": "no mode",
    "xp.pad(x, 1, 'edge', stat_length=1)": "takes no stat_length",
    "xp.pad(x[:0], 1, 'mean')": "empty axis 0",
    "xp.insert(x, [[0]], 1)": "rank 1",
    "xp.insert(x, [0, 1], x[0])": "broadcast",
    "xp.rollaxis(x, 0, 3)": "axis 3",
    "xp.polyder(x[0], -1)": "negative",
    "xp.r_[x, '0']": "must come before",
    "xp.r_['a', x]": "directive",
    "xp.r_[x.astype('int8')[0], 300]": "out of bounds",
    "np.subtract.reduce(x, None)": "only one axis",
    "np.subtract.reduce(x, where=x > 0)": "needs initial",
    "np.less.reduce(x)": "not defined for float32",
    "np.subtract.accumulate(x[0, 0])": "scalar",
}
MISTAKES_AT_RUN_TIME = {
    "xp.average(x, 0, [n, -2])": "sum to zero",
    "xp.average(x[:0], 1, [n, -2, 0])": "sum to zero",
    "xp.geomspace(n - 2, 5)": "zero",
    "xp.asarray_chkfinite(x / (n - 2))": "infinity",
    "xp.insert(x, [0, n + 5], 1)": "out of range",
    "xp.unpackbits(x.astype('uint8'), count=-25 * n)": "only 48 bits",
    "xp.pad(x, 1, 'maximum', stat_length=n - 2)": "stat_length of 0",
    "xp.pad(x[n:], 1, 'reflect', reflect_type='odd')": "empty axis 0",
    "xp.polyint(x[0], 3, x[0, :n])": "one for each",
    "xp.resize(x, (-n, -n))": "negative",
    "xp.vectorize(lambda a: a * 100, 'b')(x.astype(int) * n)": "200 is out of bounds",
    "xp.vectorize(lambda a: 1 / a)(x * (n - 2))": "division by zero",
    "xp.apply_along_axis(lambda r: r[r > 0], 1, x * [[0], [n]])": "differ in size",
    "xp.mgrid[n:0, :2]": "-2 points",
    "xp.r_[0 : 5 : n - 2]": "cannot be zero",
    "np.subtract.reduce(x[n:])": "no elements",
    "np.add.reduceat(x, [0, n])": "out of range",
    "np.subtract.reduceat(x, [1 - n])": "out of range",
}


@pytest.mark.parametrize("expression, message", (MISTAKES_WHILE_TRACING | MISTAKES_AT_RUN_TIME).items())
def test_mistakes_raise_numpys_kind_of_error(expression, message):
    inputs = {"x": np.ones((2, 3), "float32"), "n": 2}
    with pytest.raises((ArithmeticError, IndexError, TypeError, ValueError)) as theirs:
        evaluate(expression, np, inputs)
    with pytest.raises(mlc.Error, match=message) as ours:
        mlc.jit(lambda **values: evaluate(expression, XP, values))(**inputs)
    assert isinstance(ours.value, next(kind for kind in theirs.type.__mro__ if kind.__module__ == "builtins"))


def test_mistakes_that_numpy_has_no_clear_error_for():
    with pytest.raises(mlc.DomainError, match="1 results, but there are 2 otypes"):
        mlc.vectorize(abs, "dd")(np.ones(2))
    with pytest.raises(mlc.ArgumentError, match="needs a stop"):
        XP.mgrid[0:, :2]


def centred_in_place(row):
    row -= row.mean()
    return row


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: np.apply_along_axis(centred_in_place, 1, x), "cannot write its row"),
        (lambda x: np.apply_along_axis(lambda row, a: a.fill(0) or row, 1, x, x + 1), "cannot change"),
        (lambda x: XP.r_["r", x], "matrix"),
        (lambda x: XP.r_["x, x"], "matrix"),
        (lambda x: np.histogram2d(x[0], x[1], x[x > 0]), "dynamic size"),
        (lambda x: mlc.polyadd(np.poly1d([1, 2]), x[0]), "poly1d"),
        (lambda x: np.polyadd(x, x), "a vector of coefficients"),
        (lambda x: mlc.hanning(x[0, 0]), "a float as its length"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(mlc.UnsupportedError, match=message):
        mlc.jit(f)(np.eye(2))
