"""Ordering and data-dependent sizes on seeded random input: one compilation, then many lengths, ties and NaNs."""

import numpy as np
import pytest

import mlc
from tests.helpers import PLAIN, assert_same, awkward, check_function, evaluate, lines, op_names, sample

pytestmark = pytest.mark.any_target

LENGTHS = [0, 1, 2, 3, 8, 17, 64, 65, 300]
METHODS = """linear lower higher midpoint nearest inverted_cdf averaged_inverted_cdf closest_observation
    interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"""


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def draw(rng, dtype, *shape):
    """Many ties, and by turns nothing else, the dtype's extremes, or mostly one of those."""
    ordinary = sample(dtype, *shape, seed=rng.integers(1000))
    odd = rng.choice(awkward(dtype)[-rng.choice([1, 99]) :], shape)
    return np.where(rng.random(shape) < rng.choice([0, 0.3, 0.9]), odd, ordinary)


def check_on_draws(expressions, dtype, shapes, *, lengths=LENGTHS, **tolerance):
    """Compare with NumPy on arrays of these shapes, whose names are dynamic sizes."""
    specs = {name: mlc.Spec(shape, dtype) for name, shape in shapes.items()}
    compiled = mlc.jit(lambda **values: [evaluate(e, mlc, values) for e in expressions], specs=specs)
    rng = np.random.default_rng(0)
    for n in lengths * 4:
        sizes = {"n": n, "m": rng.choice(lengths), "rows": rng.integers(0, 4)}
        values = {name: draw(rng, dtype, *(sizes.get(size, size) for size in shape)) for name, shape in shapes.items()}
        for expression, got in zip(expressions, compiled(**values), strict=True):
            assert_same(got, evaluate(expression, np, values), **tolerance, what=f"{expression} of {values}")


def best_first(x, axis=-1):
    """A stable descending argsort with NaN last."""
    return np.argsort(-x if x.dtype.kind == "f" else ~x, axis, stable=True)


@pytest.mark.parametrize("dtype", ["float32", *slow("bool", "int8", "uint64", "float16", "float64")])
def test_sorts_and_searches(dtype):
    expressions = lines("""
        xp.sort(x, stable=True); xp.argsort(x, stable=True); xp.lexsort(xp.stack([x, x[::-1]]))
        xp.searchsorted(xp.sort(x), y); xp.searchsorted(x, y, 'right', x.argsort(stable=True))
    """)
    check_on_draws(expressions, dtype, {"x": ("n",), "y": ("m",)})


@pytest.mark.parametrize("dtype", ["float32", *slow("bool", "int16", "uint64", "float64")])
def test_top_k_with_a_run_time_k(dtype):
    def f(x, k):
        return mlc.top_k(x, k), mlc.top_k(x.T, k, 0, largest=False), mlc.sort(x, descending=True)

    compiled, rng = mlc.jit(f, specs=[mlc.Spec(("rows", "n"), dtype)]), np.random.default_rng(1)
    for n in LENGTHS * 3:
        x = draw(rng, dtype, rng.integers(0, 4), n)
        down, up = best_first(x), x.argsort(stable=True)
        high, low = np.take_along_axis(x, down, 1), np.take_along_axis(x, up, 1)
        for k in {0, min(n, 1), int(rng.integers(0, n + 1)), n}:
            assert_same(compiled(x, k), ((high[:, :k], down[:, :k]), (low[:, :k].T, up[:, :k].T), high), what=f"{x}")


def test_searchsorted_compares_in_the_common_dtype():
    def f(xp, table, integers):
        return (
            xp.searchsorted(table, 0.1, "right"),
            xp.searchsorted(integers, table + 1),
            xp.searchsorted(integers, 999),
        )

    check_function(f, np.float32([0, 0.1, 0.5]), np.int8([1, 2, 127]))


@pytest.mark.parametrize("dtype", ["float32", *slow("bool", "int64", "float16")])
def test_sets(dtype):
    expressions = lines("xp.unique(x, True, True, True); xp.isin(x, y)")
    check_on_draws(expressions, dtype, {"x": ("n",), "y": ("m",)}, signed_zeros=False)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_more_sets(dtype):
    expressions = lines("""
        xp.unique(x); xp.unique(x, return_counts=True, equal_nan=False); tuple(xp.unique_all(x)); xp.union1d(x, y)
        xp.intersect1d(x, y); xp.intersect1d(x, y, return_indices=True); xp.setdiff1d(x, y); xp.setxor1d(x, y)
        xp.unique(z, True, True, True, axis=0); xp.unique(z.T, True, axis=1)
    """)
    check_on_draws(expressions, dtype, {"x": ("n",), "y": ("m",), "z": ("n", 2)}, signed_zeros=False)


def test_isin_is_exact_where_no_dtype_holds_both():
    signed = np.array([-1, 2**62 + 1, 2**62, 5, -(2**63)])
    unsigned = np.array([2**64 - 1, 2**62, 2**63, *range(40)], "uint64")
    got = mlc.jit(np.isin)(signed, unsigned)
    assert got.tolist() == [int(x) in unsigned.tolist() for x in signed]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "float64"])
def test_medians(dtype):
    expressions = lines("xp.median(x, 1); xp.nanmedian(x / 4, -1)")  # NumPy's nanmedian overflows on the largest floats
    check_on_draws(expressions, dtype, {"x": ("rows", "n")}, signed_zeros=False)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS.split())
def test_quantiles(method):
    levels = f"[0, 0.1, 0.125, 0.25, 0.5, 0.75, 0.99, 1], 1, method={method!r}"
    finite = "xp.clip(x, -99, 99)"  # NumPy blends an infinity into NaN even at the weight 0
    expressions = [f"xp.quantile({finite}, {levels})", f"xp.nanquantile({finite}, {levels})"]
    check_on_draws(expressions, "float64", {"x": (2, "n")}, lengths=LENGTHS[1:], signed_zeros=False)


def test_nanquantile_of_nothing_is_nan():
    assert_same(mlc.jit(lambda x: np.nanpercentile(x, 10, 1))(np.ones((2, 0), "float32")), np.float32([np.nan] * 2))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_binning(dtype):
    expressions = lines("""
        xp.histogram(x, 7, (-3, 2.5)); xp.histogram(xp.nan_to_num(x).clip(-9, 9), 5); xp.digitize(x, [2, 0, 0, -1.5])
        xp.bincount(xp.signbit(x) * 3 + (x > 1), x == 0) * 1.0; xp.interp(x, [-3, 0, 0.3, 2], y)
    """)
    check_on_draws(expressions, dtype, {"x": ("n",), "y": (4,)}, signed_zeros=False)


def test_masks():
    check_on_draws(lines("x[x > 0]; x[:, y > 0]"), "float32", {"x": ("rows", "n"), "y": ("n",)})


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "float64"])
def test_more_sizes_from_data(dtype):
    expressions = lines("""
        x[x > 0]; xp.nonzero(x); x[:, y > 0]; x[x.any(1)]; y[y > 0] != x[:, y > 0]; xp.repeat(y, (y > 0) * 2 + (y == 1))
        xp.trim_zeros(y * (y > 2)); xp.delete(y, xp.flatnonzero(y < 0)); y[: (y > 0).sum()]; xp.arange((y > 1).sum(), 9)
    """)
    check_on_draws(expressions, dtype, {"x": ("rows", "n"), "y": ("n",)})


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_updates_through_a_mask_with_a_value_for_each_element(dynamic):
    indices = lines("t > 0; t[..., 0] > 0; :, t[0] > 0; 1, :, t[0, 0] > 0; t[0, 0, 0] > 0; t > 99; 1:, False")

    def f(t):
        chosen = [evaluate(f"np.s_[{text}]", np, {"t": t}) for text in indices]
        return [(t.at[index].set(-t[index]), t.at[index].add(t[index].cumsum(0))) for index in chosen]

    t = sample("int32", 2, 3, 7)
    results = mlc.jit(f, specs=[mlc.Spec(("a", "b", "c"), "int32")] if dynamic else None)(t)
    for text, got in zip(indices, results, strict=True):
        index, replaced, added = evaluate(f"np.s_[{text}]", np, {"t": t}), t.copy(), t.copy()
        replaced[index] = -t[index]
        added[index] += t[index].cumsum(0)
        assert_same(got, (replaced, added), what=text)


def test_all_uses_of_a_mask_share_one_size():
    def f(x, y):
        mask = x > 0
        first = mlc.cond(y[0] > 0, lambda: x[mask], lambda: y[mask])
        return first + x[mask] * y[mask] + np.flatnonzero(mask) + np.extract(mask, y)

    names = op_names(mlc.jit(f).trace(np.ones(5), np.ones(5)))
    assert names.count("ten.reduce") == 1
    assert "ten.dim" not in names


def test_a_constant_mask_gives_a_static_size():
    mask = np.array([True, False, True])
    module = mlc.jit(lambda x: (x[mask], x[mlc.asarray(mask)], mlc.flatnonzero(mask), np.compress(mask, x))).trace(mask)
    assert [port.shape for port in module.outputs] == [(2,)] * 4


@pytest.mark.slow
def test_sizes_flow_through_carries_and_branches():
    def sieve(xp, n):
        def strike(state):
            primes, rest = state
            return xp.append(primes, rest[0]), rest[rest % rest[0] != 0]

        primes, _ = xp.while_loop(lambda state: state[1].size > 0, strike, (xp.arange(0), xp.arange(2, n)))
        return xp.cond(primes.size % 2, lambda: primes[primes > 9], lambda: xp.unique(primes % 10))

    compiled = mlc.jit(lambda n: sieve(mlc, n))
    for n in (0, 3, 30, 100):
        assert_same(compiled(n), sieve(PLAIN, n))


def test_sorts_inside_a_loop_keep_their_operand():
    def f(xp, x):
        def step(i, state):
            x, total = state
            best = xp.sort(x)[-i - 1 :]
            return x * 5 % 11 + xp.argsort(x, stable=True), total + best.sum() * x[0] + xp.median(x)

        return xp.fori_loop(0, 6, step, (x, 0.0))

    check_function(f, sample("int64", 40))


def test_the_last_repeated_index_in_row_major_order_wins():
    indices, values = np.array([[0, 1], [1, 0], [0, 0]]), np.arange(6).reshape(3, 2)
    got = mlc.jit(lambda i, v: mlc.zeros(2, "int64").at[i.T].set(v.T))(indices, values)
    assert_same(got, np.array([5, 1]))
