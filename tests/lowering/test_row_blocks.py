"""Large tensors that are taken a block of rows at a time. The numbers are small, so sums are exact."""

import math

import numpy as np
import pytest

import mlc
from mlc.lowering.tensor import block_rows
from tests.differential.comparison import LOW_THRESHOLDS
from tests.helpers import assert_same, dynamic_spec, sample
from tests.lowering.test_products import lowered


def attend(q, k, v, mask):
    scores = np.where(mask, q @ k.swapaxes(-1, -2), -99)
    return np.maximum(scores - scores.max(-1, keepdims=True) + 9, 0) @ v


def attention_inputs(heads, rows, keys):
    q, k, v = (sample("float32", heads, n, 7, seed=seed) for seed, n in enumerate((rows, keys, keys)))
    return q, k, v, sample("bool", rows, keys)


def largest_tensor(function, *arguments):
    results = [value for op in lowered(function, *arguments).walk() if op.name == "ten.fusion" for value in op.results]
    return max(math.prod(value.type.get_shape()) for value in results)


@pytest.mark.parametrize("shape", [(2, 601, 1100), pytest.param((70, 128, 128), marks=pytest.mark.slow)])
def test_the_scores_of_attention_are_never_whole(shape):
    arguments = attention_inputs(*shape)
    assert_same(mlc.jit(attend)(*arguments), attend(*arguments), signed_zeros=False)
    assert largest_tensor(attend, *arguments) < math.prod(shape) / 16


def test_dynamic_sizes_choose_at_run_time():
    shapes = [("h", "n", 7), ("h", "m", 7), ("h", "m", 7)]
    specs = [*(mlc.Spec(shape, "float32") for shape in shapes), mlc.Spec(("n", "m"), "bool")]
    compiled = mlc.jit(attend, specs=specs)
    for shape in [(2, 601, 1100), (9, 48, 2500), (9, 47, 2500), (1, 1, 5), (0, 600, 3), (3, 0, 3)]:
        arguments = attention_inputs(*shape)
        assert_same(compiled(*arguments), attend(*arguments), signed_zeros=False)
    assert any(op.name == "ten.map" for op in lowered(attend, *specs).walk())


def test_more_blocks_are_wanted_than_each_has_rows(monkeypatch):
    for name, value in LOW_THRESHOLDS[block_rows].items():
        monkeypatch.setattr(block_rows, name, value)
    arguments = attention_inputs(1, 13, 23)
    assert_same(mlc.jit(attend)(*arguments), attend(*arguments), signed_zeros=False)
    assert any(op.name == "ten.map" for op in lowered(attend, *arguments).walk())


def test_equal_layers_share_their_code():
    def layers(q, k, v, mask):
        return attend(attend(q, k, v, mask), v, k, mask)

    ir = lowered(layers, *attention_inputs(2, 800, 800), until="inline-maps")
    assert [op.callee.data for op in ir.walk() if op.name == "loop.call" and "map" in op.callee.data] == ["map0"] * 2


def test_distances_that_are_also_a_result_stay_whole():
    points, centres = sample("float32", 9001, 6), sample("float32", 6, 150)

    def nearest(points, centres):
        return (distance := (centres * centres).sum(0) - 2 * (points @ centres)).argmin(1), distance

    assert_same(mlc.jit(lambda *x: nearest(*x)[0])(points, centres), nearest(points, centres)[0])
    assert largest_tensor(lambda *x: nearest(*x)[0], points, centres) < 9001 * 150 / 8
    assert largest_tensor(nearest, points, centres) == 9001 * 150


@pytest.mark.parametrize("is_dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_reductions_down_long_rows(is_dynamic):
    def program(x, v):
        return (x > 3).any(0), x[:, :700].max(0), v @ x

    x, v = sample("float32", 579, 4200), sample("float32", 579)
    x[-1, 5] = np.nan
    compiled = mlc.jit(program, specs=[dynamic_spec(x, "n"), mlc.Spec(("n0",), "float32")] if is_dynamic else None)
    for rows, columns in [(579, 4200), (1, 3), (66, 0)][: 3 if is_dynamic else 1]:
        assert_same(compiled(x[:rows, :columns], v[:rows]), program(x[:rows, :columns], v[:rows]), signed_zeros=False)
