"""vmap against a Python loop over the elements."""

import numpy as np
import pytest

import mlc
from tests.helpers import PLAIN, assert_same, op_names, sample

pytestmark = pytest.mark.any_target

COUNTS = [1, 2, 7, 8, 33, 100]  # around the widths of vectors
TABLE = np.array([3, 1, 4, 1, 5, 9, 2, 6])


def collatz(xp, k, x):
    def step(state):
        n, steps = state
        return xp.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return xp.while_loop(lambda state: state[0] > 1, step, (k, np.int32(0)))


def newton(xp, k, x):
    return xp.while_loop(lambda r: abs(r * r - abs(x)) > 1e-3, lambda r: (r + abs(x) / r) / 2, abs(x) + 1)


def switch(xp, k, x):
    return xp.switch(k % 3 - 1, [lambda v: v + 1, lambda v: xp.fori_loop(0, k, lambda i, v: v / 2, v), abs], x)


def own_bounds(xp, k, x):
    def outer(i, total):
        return xp.fori_loop(i, 3, lambda j, total: total + i * j, total) + 1

    return xp.fori_loop(k % 4 - 2, k, outer, k)


def guarded_lookup(xp, k, x):
    table = xp.asarray(TABLE)
    return xp.cond(abs(k) < 3, lambda: table[k**3 - k * abs(k)], lambda: -k), xp.cond(
        k == 1, lambda: table[k << 2], lambda: k
    )


def lookup_in_a_finished_loop(xp, k, x):
    """An element whose loop has ended holds an index that is far out of range."""
    table = xp.asarray(TABLE)
    return xp.while_loop(lambda i: abs(i) < 8, lambda i: xp.where(table[i] == 9, 2**40, i + table[i]), k)


def guarded_arithmetic(xp, k, x):
    least = xp.where(k == -1, np.iinfo("int64").min, 100)
    return xp.cond(k > 0, lambda: least // k + least % k + 2**k, lambda: k)


def guarded_switch_and_size(xp, k, x):
    return xp.cond((k >= 0) & (k < 2), lambda: xp.switch(k, [lambda: x, lambda: -x]) + xp.ones(k).sum(), lambda: x * 2)


def array_carry(xp, k, x):
    def step(i, state):
        return xp.stack([state[1], state[2], state[0] + state[1] * x]), state

    return xp.fori_loop(0, k, lambda i, state: step(i, state)[0], xp.asarray([0.0, 1.0, x]))


def inner_scan(xp, k, x):
    return xp.scan(lambda total, entry: (total + entry * k, total), k, xp.asarray(TABLE))


def own_sizes(xp, k, x):
    table = xp.asarray(TABLE)
    return table[table > k].sum(), (xp.arange(k) * x).sum(), xp.unique(table % (abs(k) + 1)).size


def growing_carry(xp, k, x):
    path = xp.while_loop(lambda path: path[-1] > 0, lambda path: xp.append(path, path[-1] // 2), xp.asarray([k]))
    return path.sum(), path.size


def ordering(xp, k, x):
    row = xp.asarray(TABLE) * k % 7
    return xp.sort(row), xp.argsort(row, stable=True)[:2], xp.searchsorted(xp.sort(row), TABLE), xp.median(row)


def unchanging(xp, k, x):
    return x, x, 7, xp.asarray(TABLE)


BODIES = [
    *(collatz, newton, switch, own_bounds, guarded_lookup, lookup_in_a_finished_loop, guarded_arithmetic),
    *(guarded_switch_and_size, array_carry, inner_scan, own_sizes, growing_carry, ordering, unchanging),
]


def looped(body, *arrays):
    results = [body(PLAIN, *elements) for elements in zip(*arrays, strict=True)]
    return tuple(map(np.stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else np.stack(results)


def elements(count):
    rng = np.random.default_rng(count)
    return rng.integers(-2, 12, count), rng.integers(-9, 9, count) / 2


@pytest.mark.parametrize("body", BODIES)
def test_any_number_of_elements(body):
    specs = [mlc.Spec("n", "int64"), mlc.Spec("n", "float64")]
    compiled = mlc.jit(mlc.vmap(lambda k, x: body(mlc, k, x)), specs=specs)
    for count in COUNTS:
        assert_same(compiled(*elements(count)), want := looped(body, *elements(count)), what=f"{count}")
    assert_same(compiled(*elements(0)), tuple(y[:0] for y in want) if isinstance(want, tuple) else want[:0])


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3, 16, 20_001])
@pytest.mark.parametrize("body", BODIES)
def test_a_static_number_of_elements(body, count):
    assert_same(mlc.jit(mlc.vmap(lambda k, x: body(mlc, k, x)))(*elements(count)), looped(body, *elements(count)))


@pytest.mark.parametrize("body", BODIES)
def test_a_call_on_numpy_arrays_is_computed_at_once(body):
    assert_same(mlc.vmap(lambda k, x: body(mlc, k, x))(*elements(7)), looped(body, *elements(7)))


def test_an_element_that_fails_raises_wherever_it_is():
    look_up = mlc.jit(mlc.vmap(lambda i: mlc.cond(i > 0, lambda: mlc.asarray(TABLE)[i], lambda: i)))
    indices = np.arange(37) % 8
    for position in range(37):
        with pytest.raises(mlc.BoundsError, match="index 8 is out of range"):
            look_up(np.where(np.arange(37) == position, 8, indices))
    assert_same(look_up(indices), np.where(indices > 0, TABLE[indices], 0))


def test_axes_and_structures():
    def f(data, mode, table, *, shift):
        assert mode == "plain"
        return {"sum": data["a"] + data["b"][0] * data["b"][1] + shift, "rest": (table[shift], None)}

    a, b, c, shift = sample("float32", 3, 5), sample("float32", 5, 3), sample("float32", 3), np.arange(5)
    mapped = mlc.vmap(f, [{"a": -1, "b": (0, None)}, None, None], out_axes={"sum": 1, "rest": 0})
    got = mlc.jit(lambda a, b, c, shift: mapped({"a": a, "b": [b, c]}, "plain", TABLE, shift=shift))(a, b, c, shift)
    assert_same(got, {"sum": a + (b * c).T + shift, "rest": (TABLE[shift], None)})


def test_a_function_without_results():
    assert_same(mlc.jit(lambda x: (mlc.vmap(lambda row: {"a": None})(x), x + 1))(TABLE), ({"a": None}, TABLE + 1))


def test_jit_sees_the_parameters_of_the_mapped_function():
    module = mlc.jit(mlc.vmap(mlc.jit(lambda rate, years: rate * years))).trace(TABLE, years=TABLE)
    assert [port.name for port in module.inputs] == ["rate", "years"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_nested_maps_and_closures(dynamic):
    def f(xs, ys, scale):
        def euclid(a, b):
            return mlc.while_loop(lambda s: s[1] != 0, lambda s: (s[1], s[0] % s[1]), (a, b))[0] * scale

        return mlc.vmap(mlc.vmap(euclid, (None, 0)), (0, None))(xs, ys), mlc.vmap(lambda x: mlc.vmap(x.__sub__)(ys))(xs)

    xs, ys = np.arange(0, 90, 9), np.arange(0, 78, 6)
    specs = [mlc.Spec("n", "int64"), mlc.Spec("m", "int64")] if dynamic else None
    assert_same(mlc.jit(f, specs=specs)(xs, ys, 2), (np.gcd.outer(xs, ys) * 2, xs[:, None] - ys))


def test_rows_with_products_and_reductions_inside_a_loop():
    def f(x, w):
        return mlc.fori_loop(0, 3, lambda i, x: mlc.vmap(lambda row: (w @ row - row.max() + i) % 5)(x), x)

    want = x = sample("float32", 9, 20)
    w = sample("float32", 20, 20)
    for i in range(3):
        want = (want @ w.T - want.max(1, keepdims=True) + i) % 5
    assert_same(mlc.jit(f)(x, w), want, signed_zeros=False)


def test_results_may_have_a_size_that_the_function_decides():
    compiled = mlc.jit(mlc.vmap(lambda row: (row[row > 0], row.sum())), specs=[mlc.Spec(("n", 3), "int64")])
    rows = np.array([[1, 0, 2], [0, 3, 4], [5, 6, -1]])
    assert_same(compiled(rows), (np.array([[1, 2], [3, 4], [5, 6]]), rows.sum(1)))
    assert [y.shape for y in compiled(rows[:0])] == [(0, 0), (0,)]
    for odd in ([1, 1, 1], [0, 0, 1]):
        for position in (0, 3):
            with pytest.raises(mlc.ShapeError, match="the results of a vmap differ in size on axis 0"):
                compiled(np.insert(rows, position, odd, 0))


def test_a_static_count_of_zero_runs_nothing():
    f = mlc.jit(mlc.vmap(lambda row: (row[row > 0], mlc.asarray(TABLE)[row + 99])))
    assert [y.shape for y in f(np.ones((0, 3), "int64"))] == [(0, 0), (0, 3)]


def test_a_size_from_outside_needs_no_trial_run():
    f = mlc.jit(lambda x, mask, k: mlc.vmap(lambda row: (row[mask], mlc.top_k(row, k)[0]))(x))
    x, mask = sample("float32", 4, 6), sample("bool", 6)
    assert_same(f(x, mask, 2), (x[:, mask], -np.sort(-x)[:, :2]))
    assert op_names(f.trace(x, mask, 2)).count("ten.compress") == 1


def test_a_module_with_a_map_survives_as_text():
    module = mlc.jit(mlc.vmap(lambda row: np.unique(row))).trace(mlc.Spec(("n", "m"), "int32"))
    assert mlc.structural_equal(mlc.parse(str(module)), module)
