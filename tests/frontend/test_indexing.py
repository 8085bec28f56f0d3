"""Slices with any bounds, updates through `.at`, and indices out of range."""

import itertools

import numpy as np
import pytest

import mlc
from tests.frontend import cases
from tests.helpers import assert_same, dynamic_spec, evaluate, lines, op_names, sample

pytestmark = pytest.mark.any_target

BOUNDS = [-(2**63), -9, -5, -2, -1, 0, 1, 3, 5, 9, 2**63 - 1]
STEPS = [1, 2, -1, -3]

UPDATED = lines("""
    1; -1; k; :; 1:; ::-2; k:; ..., 1; 0, None, 2:5; :, k, ::3; i % 2; :, j; 1, :, i; i % 2, :, j; 1:, [0, 0], 1::2
    :, i, j; np.eye(2, 3, dtype=bool); 1:1; :, []
""")
COMBINERS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def test_slices_with_traced_bounds_on_a_dynamic_size():
    def cuts(x, start, stop):
        return [x[cut] for step in STEPS for cut in (np.s_[start:stop:step], np.s_[start::step], np.s_[:stop:step])]

    compiled = mlc.jit(cuts, specs=[mlc.Spec("n", "int64")])
    for n, start, stop in itertools.product([0, 1, 5], BOUNDS, BOUNDS):
        assert_same(compiled(np.arange(n), start, stop), cuts(np.arange(n), start, stop), what=f"{n} {start} {stop}")


@pytest.mark.parametrize("step", STEPS)
def test_slices_with_constant_bounds_on_a_dynamic_size(step):
    def cuts(x):
        return [x[start:stop:step] for start, stop in itertools.product([None, -4, -1, 0, 2], repeat=2)]

    compiled = mlc.jit(cuts, specs=[mlc.Spec("n", "int64")])
    for n in range(7):
        assert_same(compiled(np.arange(n)), cuts(np.arange(n)), what=f"{n}")


@pytest.mark.parametrize(
    "method, dynamic", [("set", False), ("set", True), ("add", True), *((m, False) for m in COMBINERS)]
)
def test_updates(method, dynamic):
    inputs = {name: x for name, x in cases.arrays("int32").items() if name in "tijk"}
    indices = [f"np.s_[{index}]" for index in UPDATED]
    inputs["k"] = np.array(1, "int32")
    updates, wanted = [], []
    for seed, text in enumerate(indices):
        index, result = evaluate(text, np, inputs), inputs["t"].copy()
        shape = result[index].shape
        updates.append(sample("int32", *shape[seed % 2 :], seed=seed))  # every other one broadcasts
        if method == "set":
            result[index] = updates[-1]
        else:
            COMBINERS[method].at(result, index, updates[-1])
        wanted.append(result)

    def f(updates, **values):
        return [
            getattr(values["t"].at[evaluate(text, np, values)], method)(u)
            for text, u in zip(indices, updates, strict=True)
        ]

    specs = {name: dynamic_spec(x, name) for name, x in inputs.items()} if dynamic else None
    for text, got, want in zip(indices, mlc.jit(f, specs=specs)(updates, **inputs), wanted, strict=True):
        assert_same(got, want, what=text)


def test_updates_through_a_traced_mask():
    def f(x, row):
        return x.at[x > 0].set(0), x.at[x[:, 0] > 0].add(row), x.at[:, row < 0].multiply(2.5)

    x, row = sample("float32", 4, 3), np.float32([1, -2, 3])
    wanted = x.copy(), x.copy(), x.copy()
    wanted[0][x > 0] = 0
    wanted[1][x[:, 0] > 0] += row
    wanted[2][:, row < 0] *= 2.5
    assert_same(mlc.jit(f)(x, row), wanted)


def test_the_last_of_repeated_indices_wins_and_set_casts():
    f = mlc.jit(lambda x, i, v: x.at[i].set(v))
    assert_same(f(np.zeros(3, "int32"), np.array([2, 0, -1]), np.array([1.5, 2.5, 3.5])), np.int32([2, 0, 3]))


@pytest.mark.parametrize("expression", ["x[i]", "x.at[i].set(1)", "x.at[i].add(1)", "x[i[None]]", "x[3] + i"])
def test_an_index_out_of_range_raises_at_run_time(expression):
    f = mlc.jit(lambda x, i: evaluate(expression, np, {"x": x, "i": i}), specs=[mlc.Spec("n", "int64")])
    for i in (3, -4, 2**40):
        with pytest.raises(mlc.BoundsError, match="out of range"):
            f(np.arange(3), np.array(i))
    assert f(np.arange(4), np.array(-4)).dtype == np.int64


def test_a_window_at_a_loop_counter_has_a_static_size():
    def f(x):
        return mlc.fori_loop(0, x.shape[0] - 2, lambda i, total: total + x[i : i + 3], mlc.zeros(3))

    x = sample("float64", 9)
    for specs in (None, [mlc.Spec("n", "float64")]):
        assert_same(mlc.jit(f, specs=specs)(x), sum(x[i : i + 3] for i in range(7)))
        (window,) = (op for op in mlc.jit(f, specs=specs).trace(x).ir.walk() if op.name == "ten.slice")
        assert str(window.result.type) == "tensor<3xf64>"


def test_an_update_at_a_scalar_is_a_slice_not_a_scatter():
    names = op_names(mlc.jit(lambda x, i: x.at[i, 1:].add(1)).trace(np.ones((3, 3)), 1))
    assert "ten.update_slice" in names
    assert "ten.scatter" not in names


def test_a_captured_table_is_indexed_through_asarray():
    table = np.array([10, 20, 30])
    assert_same(mlc.jit(lambda i: mlc.asarray(table)[i])(np.array([2, 0])), np.array([30, 10]))
