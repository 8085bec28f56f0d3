"""Loops over whole arrays that become a loop for each element, and near misses that must not."""

import math

import numpy as np
import pytest

import mlc
from mlc.lowering.cpu import pipelines
from tests.frontend.plain.oracle import check
from tests.helpers import PLAIN, assert_same, sample

pytestmark = pytest.mark.any_target


def escape(xp, c, *, start=None, freezes=True, result=2):
    def step(state):
        i, z, count, on = state
        z = np.where(on, z * z + c, z) if freezes else z * z + c
        return i + 1, z, count + on, abs(z) < 1.5

    init = (np.int32(0), c * 0, np.zeros_like(c, "int32"), np.ones_like(c, bool) if start is None else start)
    return xp.while_loop(lambda state: state[3].any() & (state[0] < 9), step, init)[result]


def latched(xp, c, result):
    def step(state):
        i, z, count, on = state
        z = np.clip(z * z + c, -9, 9)
        on = on & (abs(z) < 1.5)
        return i + 1, z, count + on, on

    init = (np.int32(0), c * 0, np.zeros_like(c, "int32"), c < 0.3)
    return xp.while_loop(lambda state: (state[0] < 9) & state[3].any(), step, init)[result]


def halve(xp, c, bound=0.1):
    limit = np.linspace(0.01, 0.1, 7, dtype="float32")
    return xp.while_loop(
        lambda v: (abs(v) > limit).any(), lambda v: np.where(abs(v) > limit * (bound * 10), v / 2, v), c
    )


def halve_to_limit(xp, c):
    limit = np.linspace(0.01, 0.1, 7, dtype="float32")
    return xp.while_loop(lambda v: ~(abs(v) <= limit).all(), lambda v: np.where(abs(v) <= limit, v, v / 2), c)


def fresh_flag(xp, c):
    def step(state):
        v = np.where(state[1], state[0] * 0.75, state[0])
        return v, abs(v) > 0.2

    return xp.while_loop(lambda state: state[1].any(), step, (c, abs(c) > 0.2))


def rescaled(xp, c):
    return xp.while_loop(lambda v: (v > 0.1).any(), lambda v: np.where(v > 0.1, v / (2 + v.max()), v), c)


CASES = {
    "escape": (escape, True),
    "latched": (lambda xp, c: latched(xp, c, 2), True),
    "all_done": (halve_to_limit, True),
    "fresh_flag": (fresh_flag, True),
    "comes_on_later": (lambda xp, c: escape(xp, c, start=c > 0), False),
    "comes_back_on": (lambda xp, c: escape(xp, np.clip(c, -2, 0), freezes=False), False),
    "counter_is_used": (lambda xp, c: escape(xp, c, result=0), False),
    "unfrozen_result": (lambda xp, c: latched(xp, c, 1), False),
    "another_mask": (lambda xp, c: halve(xp, c, 0.02), False),
    "not_elementwise": (rescaled, False),
}


def counted(c):
    z, n = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(40):
        on = abs(z) < 1.5
        z = np.where(on, z * z + c, z)
        n += on
    return n


def plain_while(c):
    z, n, on, i = np.zeros_like(c), np.zeros(c.shape, np.int32), np.ones(c.shape, bool), 0
    while i < 40 and on.any():
        z = np.where(on, z * z + c, z)
        n += on
        on = abs(z) < 1.5
        i += 1
    return n, z


def breaks_last(c, limit=40, returns_z=False):
    z, n, done = np.zeros_like(c), np.full(c.shape, -1, np.int32), np.zeros(c.shape, bool)
    for i in range(limit + int(c[0, 0])):
        z = np.clip(z * z + c, -9, 9)
        new = (abs(z) > 1.5) & ~done
        n[new] = i
        done |= new
        if done.all():
            break
    return z if returns_z else n


def indexed_by_the_mask(c, is_sum=False):
    z, n = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(40):
        on = abs(z) < 1.5
        if np.count_nonzero(on) == 0:
            break
        z[on] = z[on] ** 2 + c[on]
        n[on] += on.sum() if is_sum else 1
    return n


def in_place(c):
    while True:
        large = abs(c) > 0.1
        if not large.sum() > 0:
            break
        c[large] *= 0.75


def stops_while_some_are_on(c):
    while (large := abs(c) > 0.1).sum() > 5:
        c = np.where(large, c * 0.75, c)
    return c


def changes_on_leaving(c):
    for _ in range(40):
        large = abs(c) > 0.1
        if not large.any():
            c = c * 2
            break
        c = np.where(large, c * 0.75, c)
    return c


def checks_on_leaving(c):
    out = np.zeros_like(c)
    for i in range(40):
        large = abs(c) > 0.1
        if not large.any():
            math.sqrt(i - 3)
            break
        c = np.where(large, c * 0.75, c)
    return out + c


SPELLINGS = {
    **{
        function.__name__: (function, True)
        for function in (counted, plain_while, breaks_last, indexed_by_the_mask, in_place)
    },
    **{
        function.__name__: (function, False)
        for function in (stops_while_some_are_on, changes_on_leaving, checks_on_leaving)
    },
    "unfrozen_result": (lambda c: breaks_last(c, returns_z=True), False),
    "count_is_used": (lambda c: indexed_by_the_mask(c, is_sum=True), False),
}


def is_mapped_loop(module):
    ir = module.ir.clone()
    pipelines.run(ir, [step() for step in pipelines.TO_LOOPS[: pipelines.TO_LOOPS.index(pipelines.Scalarize)]])
    return any(op.name == "ten.map" for op in ir.walk())


@pytest.mark.parametrize("name", SPELLINGS)
def test_plain_spellings(name):
    program, is_mapped = SPELLINGS[name]
    c = np.linspace(-2.2, 0.9, 64 * 65, dtype="float32").reshape(64, 65)
    assert is_mapped_loop(check(program, (c,), (c + 3,)).trace(c)) == is_mapped


@pytest.mark.parametrize(
    "update", ["x[m] = x[m] * y[m] - 1", "x[m] = np.where(y[m] > 0, y[m], 2)", "x[m] += y[~m][0]", "x[m] = y[m][::-1]"]
)
def test_a_masked_update_is_a_choice_if_it_is_elementwise(update):
    exec(f"def f(x, y):\n    m = x > y\n    {update}", names := {"np": np})
    x, y = sample("float64", 30, 41), sample("float64", 41, 30).T.copy()
    ir = check(names["f"], (x, y)).trace(x, y).ir.clone()
    pipelines.run(ir, [step() for step in pipelines.PREPARE])
    assert any(op.name == "ten.scatter" for op in ir.walk()) == ("[::-1]" in update)


@pytest.mark.parametrize("rows", [9, pytest.param("n", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_the_answer_and_whether_it_is_mapped(name, rows):
    program, is_mapped = CASES[name]
    compiled = mlc.jit(lambda c: program(mlc, c), specs=[mlc.Spec((rows, 7), "float32")])
    for count in [9] if rows == 9 else [9, 1, 300]:
        c = np.linspace(-2.2, 0.9, count * 7, dtype="float32").reshape(count, 7)
        assert_same(compiled(c), program(PLAIN, c))
    assert is_mapped_loop(compiled.trace(c)) == is_mapped
