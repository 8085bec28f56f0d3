"""Maps across SIMD lanes: each body gives what it gives one element at a time, and really is vectorised."""

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.lowering.cpu import pipelines
from tests.helpers import PLAIN, assert_same, sample
from tests.lowering.test_structure import count, lowered

pytestmark = pytest.mark.any_target

TABLE = sample("float32", 11)


def collatz(xp, n, x):
    def step(state):
        return xp.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

    return xp.while_loop(lambda state: state[0] > 1, step, (n, np.int32(0)))


def guarded_lookup(xp, n, x):
    table = xp.asarray(TABLE)
    return (
        xp.cond(
            (n >= 0) & (n < 11), lambda: table[n], lambda: xp.cond(n > 99, lambda: table[n * 0 + 50], lambda: x[0])
        ),
    )


def guarded_power(xp, n, x):
    return (xp.cond(n > 0, lambda: np.int32(2) ** (n % 9 * xp.sign(n)) + 100 // n, lambda: n),)


def own_bounds(xp, n, x):
    table = xp.asarray(TABLE)
    up_to = xp.fori_loop(np.int32(0), n % 12, lambda i, total: total + table[i], x[0])
    return up_to, xp.fori_loop(n % 7, n % 11, lambda i, total: total * 2 - table[i], x[1])


def loop_never_entered(xp, n, x):
    return (xp.fori_loop(np.int32(0), n - 1000, lambda i, total: total + xp.asarray(TABLE)[i * 0 + 50], x[0]),)


def nested_loops(xp, n, x):
    def outer(state):
        left, total = state
        return left - 3, total + xp.while_loop(lambda v: v > 1, lambda v: v // 2, left + 5) + left

    return (xp.while_loop(lambda state: state[0] > 0, outer, (n, n * 0))[1],)


def switch(xp, n, x):
    branches = [lambda: x[0], lambda: xp.while_loop(lambda v: v < 9, lambda v: abs(v) * 2 + 1, x[1]), lambda: x.sum()]
    return (xp.switch(n % 6 - 3, branches),)


def array_carries(xp, n, x):
    def body(state):
        left, a, b = state
        return left - 4, b, xp.cond(left % 3 == 0, lambda: a, lambda: a[::-1] + b)

    return xp.while_loop(lambda state: state[0] > 0, body, (n, x, x * 2))[1:]


def private_updates(xp, n, x):
    def body(i, counts):
        bump = lambda: counts.at[(n * i) % 12].add(x[i]) if xp is mlc else counts + x[i] * (np.arange(12) == n * i % 12)  # noqa: E731
        return xp.cond(x[i] > 0, bump, lambda: counts)

    return (xp.fori_loop(np.int32(0), n % 13, body, abs(x)),)


def own_sizes(xp, n, x):
    return xp.cond(n > 3, lambda: x[x > 0].sum() + x[: n % 12].sum(), lambda: xp.sort(x)[5]), n


def growing_carry(xp, n, x):
    return (xp.while_loop(lambda v: v.size < n, lambda v: xp.concatenate([v, v[:5] + 1]), x).sum(),)


def long_rows(xp, n, x):
    row = xp.tile(x, 30) * xp.arange(360).astype("float32")
    return (xp.fori_loop(np.int32(0), n % 3, lambda i, v: xp.sort(v, kind="stable")[::-1] - row, row),)


IN_LANES = [collatz, guarded_lookup, guarded_power, own_bounds, loop_never_entered, nested_loops, switch]
BODIES = [*IN_LANES, array_carries, private_updates, own_sizes, growing_carry, long_rows]


def inputs(length):
    return np.random.default_rng(length).integers(-9, 40, length, "int32"), sample("float32", length, 12)


def mapped(body):
    return mlc.vmap(lambda n, x: body(mlc, n, x))


def one_by_one(body, ns, xs):
    return tuple(map(np.array, zip(*(body(PLAIN, n, x) for n, x in zip(ns, xs, strict=True)), strict=True)))


SPECS = [mlc.Spec(("n",), "int32"), mlc.Spec(("n", 12), "float32")]


@pytest.mark.parametrize("body", BODIES)
def test_any_number_of_elements(body):
    compiled = mlc.jit(mapped(body), specs=SPECS)
    for length in (1, 7, 67, 1500):
        assert_same(compiled(*inputs(length)), one_by_one(body, *inputs(length)))
    assert all(len(result) == 0 for result in compiled(*inputs(0)))


@pytest.mark.slow
@pytest.mark.parametrize("body", BODIES)
def test_a_static_number_of_elements_with_and_without_optimisation(body, target):
    module, want = mlc.jit(mapped(body)).trace(*inputs(45)), one_by_one(body, *inputs(45))
    for program in [module] + [mlc.Module(compiler.lower(module, pipelines.MINIMAL))] * (target == "cpu"):
        assert_same(
            mlc.compile(program).run(dict(zip([p.name for p in module.inputs], inputs(45), strict=True))),
            dict(zip([p.name for p in module.outputs], want, strict=True)),
        )


@pytest.mark.parametrize("body", [*IN_LANES, array_carries])
def test_it_runs_in_lanes_and_threads(body):
    ir = lowered(mapped(body), *SPECS, until="vectorize")
    control = [op for op in ir.walk() if isinstance(op, ctl.WhileOp | ctl.IfOp | ctl.ForOp) and op.results]
    assert count(ir, loop.LaunchOp) >= 1
    assert any(types.lanes_of(result) > 1 for op in control for result in op.results if not types.is_index(result))


def test_a_lane_that_is_on_raises():
    def find(start):
        return mlc.while_loop(lambda i: mlc.asarray(TABLE)[i] != TABLE[4], lambda i: i + 1, start)

    compiled = mlc.jit(mlc.vmap(find))
    starts = np.zeros(100, "int64")
    assert_same(compiled(starts), starts + TABLE.tolist().index(TABLE[4]))
    starts[77] = 12
    with pytest.raises(IndexError, match="index 12 is out of range") as raised:
        compiled(starts)
    assert "test_lanes.py" in str(raised.value)


def test_nested_maps_with_a_loop_inside():
    def escape(a, b):
        return mlc.while_loop(lambda s: (s[0] < 50) & (s[1] < 9), lambda s: (s[0] * a + b, s[1] + 1), (a, np.int8(0)))[
            1
        ]

    a, b = np.linspace(1, 3, 37, dtype="float32"), np.linspace(0, 9, 21, dtype="float32")
    v, want = np.broadcast_to(a[:, None], (37, 21)), np.zeros((37, 21), "int8")
    for _ in range(9):
        want, v = want + (v < 50), np.where(v < 50, v * a[:, None] + b, v)
    assert_same(mlc.jit(mlc.vmap(mlc.vmap(escape, (None, 0)), (0, None)))(a, b), want)
