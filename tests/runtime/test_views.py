"""A large argument with strides is read where it lies."""

import random
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import mlc
from mlc import strided
from tests.helpers import assert_same, dynamic_spec, lines, sample

BASE = sample("int64", 6, 8, 10)
VIEWS = lines("""
    x.T; x[::2]; x[:, ::-1]; x[::-1, ::3, ::-2]; x[..., 1]; x[2, :, 3]; x.transpose(1, 0, 2)[1:]; x[:1, 2:5, ::2]
    np.broadcast_to(x[0, 0], (4, 10)); np.broadcast_to(x[0, 0, 0], (3, 2)); sliding_window_view(x.ravel(), 7)[::3]
    sliding_window_view(x[0], (3, 2)); np.diagonal(x, 0, 1, 2); np.broadcast_to(x[:, :1, ::-1], (2, 6, 5, 10))
""")


@pytest.fixture
def every_view_is_large(monkeypatch):
    monkeypatch.setattr(strided, "MIN_BYTES", 1)


def several_reads(x):
    total = 0
    for row in x:
        if row.sum() % 2:
            total += row.max()
    return x, x * 2, x.sum(0), np.sort(x), total, x.size


@pytest.mark.parametrize("is_dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(view, is_dynamic, every_view_is_large, compilations):
    x = eval(view, {"x": BASE, "np": np, "sliding_window_view": sliding_window_view})
    executable = mlc.compile(mlc.jit(several_reads).trace(dynamic_spec(x, "x") if is_dynamic else x))
    for _ in range(2):
        assert_same(executable(x), tuple(map(np.asarray, several_reads(x))))
    assert len(compilations) == 2


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_products_of_views(seed, every_view_is_large):
    choices = random.Random(seed)

    def matrix(*shape):
        steps = [choices.choice([1, 2, -1]) for _ in shape]
        whole = sample("float32", *(size * 2 for size in shape)).copy(choices.choice("CF"))
        return whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]

    a, b = matrix(3, 40, 50), matrix(50, 30)
    assert_same(mlc.jit(lambda a, b: a @ b)(a, b), a @ b, signed_zeros=False)


def test_one_view_is_written_and_another_is_read(every_view_is_large):
    def add(out, x):
        out += x

    out = np.zeros((10, 12), "int64")
    mlc.jit(add)(out[:, ::2], BASE[:, 0].T)
    assert_same(out[:, ::2], BASE[:, 0].T)
    assert not out[:, 1::2].any()


def test_sizes_that_share_a_name_are_still_checked(every_view_is_large):
    add = mlc.compile(mlc.jit(lambda a, b: a + b).trace(*[mlc.Spec(("n",), "int64")] * 2))
    assert_same(add(BASE[:, 0, 0], BASE[0, :6, 1]), BASE[:, 0, 0] + BASE[0, :6, 1])
    with pytest.raises(mlc.ShapeError, match="size 'n'"):
        add(BASE[:, 0, 0], BASE[0, :, 1])


def test_compilations_for_strides_are_bounded(every_view_is_large, compilations):
    total = mlc.compile(mlc.jit(np.sum).trace(mlc.Spec(("n",), "int64")))
    for step in range(2, 2 * strided.MAX_LAYOUTS):
        assert total(BASE.ravel()[::step]) == BASE.ravel()[::step].sum()
    assert len(compilations) == 1 + strided.MAX_LAYOUTS


def test_a_field_of_a_record_whose_stride_is_no_whole_element(every_view_is_large):
    records = np.zeros(9, [("flag", "i1"), ("value", "f8")])
    records["value"] = np.arange(9)
    assert mlc.jit(np.sum)(records["value"]) == 36


def largest_by_loop(windows):
    return np.array([window.max() for window in windows])


@pytest.mark.parametrize("function", [lambda windows: windows.max(axis=1), largest_by_loop])
def test_a_sliding_window_is_not_expanded(function):
    windows = sliding_window_view(sample("float64", 20_000), 500)  # 78 MB as a copy
    mlc.clear_caches()
    tracemalloc.start()
    try:
        result = mlc.jit(function)(windows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(result, windows.max(axis=1))
    assert peak + mlc.runtime.idle.held.sum() < windows.nbytes / 5
