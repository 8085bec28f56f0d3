"""How loops meet threads, as the simulator sees it: the answers, the launches, and the most that one thread does."""

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.lowering.cpu import pipelines
from mlc.runtime import simulator
from tests.helpers import assert_same, dynamic_spec, evaluate, sample
from tests.lowering.test_structure import layer_norm


def watched(function, *arguments, dynamic=False, order="forward"):
    """The results and the observation of a call, after one that has warmed it up."""
    specs = [dynamic_spec(x, f"x{number}") for number, x in enumerate(arguments)] if dynamic else None
    compiled = mlc.jit(function, target="cuda-sim", specs=specs)
    compiled(*arguments)
    with simulator.observe(order=order) as seen:
        return compiled(*arguments), seen


REDUCTIONS = [
    ("x.sum()", (100_000,), 0),
    ("x.argmax()", (250, 400), 0),
    ("x[:, ::2].min()", (3, 30_000), 1),
    ("x.sum(axis=1)", (3, 40_000), 1),
    ("x.argmin(axis=1)", (2, 40_000), 1),
    ("x.max(axis=0)", (10_000, 5), 0),
    ("x.sum(axis=(0, 2))", (100, 3, 300), 0),
    ("x - x.max()", (100_000,), 0),
]


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("expression", "shape", "axis"), REDUCTIONS, ids=[case[0] for case in REDUCTIONS])
def test_sixteen_times_the_data_is_not_much_more_work_for_a_thread(expression, shape, axis, dynamic):
    spans = []
    for factor, order in ((1, "forward"), (16, "reverse")):
        x = sample("float32", *(n * factor if other == axis else n for other, n in enumerate(shape)))
        got, seen = watched(lambda x: evaluate(expression, np, {"x": x}), x, dynamic=dynamic, order=order)
        assert_same(got, evaluate(expression, np, {"x": x}), signed_zeros=False)
        spans.append(seen.span)
    assert spans[1] < 2 * spans[0] + 1000  # the instructions that one piece of a column takes


@pytest.mark.parametrize(
    ("shape", "dynamic"), [((40, 1024), False), ((5, 9001), False), ((70, 7), True), ((9, 333), True)]
)
@pytest.mark.parametrize("function", [mlc.softmax, layer_norm])
def test_softmax_and_layer_norm_are_one_launch(function, shape, dynamic):
    x = sample("float32", *shape)
    got, seen = watched(lambda x: function(x), x, dynamic=dynamic, order=3)
    assert_same(got, function(x), ulps=16, scale=1 if function is layer_norm else 0)
    assert len(seen.launches) == 1 and seen.span < 1000 + shape[1] * 4


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_elementwise_accesses_are_16_bytes_and_coalesced(dtype, dynamic):
    x = sample(dtype, 63, 129)
    got, seen = watched(lambda x: x * 2 + 1, x, dynamic=dynamic)
    assert_same(got, x * 2 + 1)
    (launch,) = seen.launches
    bulk = [access for access in launch.accesses if access.count > 16]
    assert [(access.width, access.is_coalesced) for access in bulk] == [(16, True)] * 2


@pytest.mark.parametrize("shape", [(64, 96), (33, 70), (3, 40, 50)])
def test_a_transpose_is_coalesced_on_both_sides(shape):
    x = sample("float32", *shape)
    got, seen = watched(lambda x: x.mT + 1, x, order="reverse")
    assert_same(got, x.mT + 1)
    in_memory = [access for access in seen.launches[0].accesses if access.space == "global"]
    assert in_memory and all(access.sectors <= 20 for access in in_memory)
    assert any(access.space == "shared" for access in seen.launches[0].accesses)


def test_a_loop_reads_back_one_scalar_for_each_trip_and_a_counted_one_none():
    def settle(x):
        return mlc.while_loop(lambda s: (s[0] < 99) & (abs(s[1]).max() > 1), lambda s: (s[0] + 1, s[1] / 2), (0, x))[1]

    def normalise(x, n):
        return mlc.fori_loop(0, n, lambda i, v: (v + i) / abs(v).max(), x)

    x = np.ones(5000, "float32")
    few, many = (watched(settle, x * 2**trips)[1] for trips in (3, 23))
    assert (many.synchronizations - few.synchronizations, many.bytes_to_host - few.bytes_to_host) == (20, 20)
    assert many.bytes_to_device == few.bytes_to_device and many.allocations == few.allocations
    few, many = (watched(normalise, x, trips)[1] for trips in (3, 23))
    assert (many.synchronizations, many.bytes_to_device) == (few.synchronizations, few.bytes_to_device)


def test_vmap_is_one_launch_with_a_thread_for_each_element():
    def root(a):
        return mlc.while_loop(lambda r: abs(r * r - a) > 1e-3, lambda r: (r + a / r) / 2, a)

    spans = []
    for n in (300, 30_000):
        got, seen = watched(mlc.vmap(root), np.linspace(1, 50, n))
        np.testing.assert_allclose(got, np.sqrt(np.linspace(1, 50, n)), atol=1e-3)
        assert len(seen.launches) == 1 and seen.launches[0].grid * seen.launches[0].block >= n
        spans.append(seen.span)
    assert spans[1] < 1.5 * spans[0]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_block_takes_each_long_row_of_a_vmap(dynamic):
    def smooth(v):
        return mlc.while_loop(lambda v: v.max() > 1, lambda v: (v + v[::-1]) / 4, v)

    x = sample("float32", 5, 700) * np.arange(5, dtype="float32")[:, None]
    got, seen = watched(mlc.vmap(smooth), x, dynamic=dynamic, order=5)
    assert_same(got, np.stack([smooth(row) for row in x]))
    assert [launch.grid for launch in seen.launches] == [5]


def test_an_error_stops_the_kernels_and_loops_after_it():
    def chase(table, start):
        found = table[start].sum(axis=1)
        steps = mlc.vmap(lambda v: mlc.while_loop(lambda v: v != 0, lambda v: v - 1, v))(found)
        return mlc.while_loop(lambda v: v.max() != 0, lambda v: np.maximum(v - 1, 0), found + steps)

    compiled, table = mlc.jit(chase, target="cuda-sim"), np.ones(50, "float32")
    start = np.zeros((20, 300), "int64")
    start[7, 299] = 50
    with pytest.raises(IndexError, match=r"index 50 is out of range[\s\S]*test_mapping\.py"):
        compiled(table, start)
    assert_same(compiled(table, start * 0), np.zeros(20, "float32"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "expression",
    ["x @ x.T", "np.sort(x[0])", "np.sort(x.astype(int), None)", "np.cumsum(x)", "x[x > 0]", "mlc.softmax(x * 0)"],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_loops_of_a_cpus_algorithms_also_run(expression, dynamic):
    x = sample("float32", 20, 150)
    module = mlc.jit(lambda x: evaluate(expression, np, {"x": x})).trace(dynamic_spec(x, "x") if dynamic else x)
    loops = mlc.Module(compiler.lower(module, [step() for step in pipelines.TO_LOOPS]))
    assert_same(mlc.compile(loops, target="cuda-sim")(x), evaluate(expression, np, {"x": x}), signed_zeros=False)
