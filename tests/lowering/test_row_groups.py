"""Reductions that take several rows of a large matrix side by side."""

import numpy as np
import pytest

import mlc
from mlc.dialects import loop
from mlc.lowering.cpu.group_rows import GROUP
from tests.helpers import assert_same, sample
from tests.lowering.test_structure import lowered

PROGRAMS = {
    "product": lambda x, v, w: x @ v,
    "setup and epilogue": lambda x, v, w: (x - w[:, None] * 2).sum(1, dtype=x.dtype) + w,
    "least": lambda x, v, w: (x + v + w[:, None]).min(1),
    "greatest": lambda x, v, w: (x[::-1] * w[:, None]).max(1),
    "two streams": lambda x, v, w: (x * x[::-1]).max(1),
    "any and all": lambda x, v, w: (x[:, 1:] > w[:, None] + 2).any(1) ^ (x != 0).T[:5].all(0),
}


def is_grouped(function, *arrays):
    ir = lowered(function, *arrays, until="group-rows")
    return any(isinstance(op, loop.ReduceOp) and len(op.results) == GROUP for op in ir.walk())


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    ("dtype", "rows", "columns"),
    [("float32", 2048, 131), ("float64", 65, 2051), ("int32", 514, 515), ("uint8", 1027, 1025)],
)
def test_every_row_gets_its_own_result(name, dtype, rows, columns):
    arrays = sample(dtype, rows, columns), sample(dtype, columns), sample(dtype, rows)
    assert is_grouped(PROGRAMS[name], *arrays)
    assert_same(mlc.jit(PROGRAMS[name])(*arrays), PROGRAMS[name](*arrays), signed_zeros=False)


def test_dynamic_sizes_choose_at_run_time():
    specs = [mlc.Spec(("n", "m"), "float32"), mlc.Spec(("m",), "float32")]
    assert is_grouped(np.dot, *specs)
    compiled = mlc.jit(lambda x, v: x @ v, specs=specs)
    for rows, columns in [(2047, 131), (1, 300_000), (63, 5000), (0, 200), (3000, 0)]:
        x, v = sample("float32", rows, columns), sample("float32", columns)
        assert_same(compiled(x, v), x @ v, signed_zeros=False)


def test_equal_rows_have_equal_sums():
    x = np.tile(np.random.default_rng(0).standard_normal(4099, "float32"), (67, 1))
    assert is_grouped(lambda x: x.sum(1), x)
    assert len(set(mlc.jit(lambda x: x.sum(1))(x).tolist())) == 1


def test_a_result_may_overwrite_what_its_row_read(any_vectors):
    def step(x, w):
        return (x - w[:, None]).max(1) + 2 * w

    def thrice(x, w):
        return mlc.fori_loop(0, 3, lambda _, w: step(x, w), w)

    x, w = sample("float32", 1001, 300), sample("float32", 1001)
    x[500, 299] = np.nan
    assert is_grouped(thrice, x, w)
    assert_same(mlc.jit(thrice)(x, w), step(x, step(x, step(x, w))), signed_zeros=False)


def test_rows_that_can_fail_stay_in_order():
    x, picks = sample("float32", 1001, 300), np.zeros(1001, "int32")
    assert not is_grouped(lambda x, picks: x.sum(1) + x[0][picks], x, picks)
