"""Loops over whole arrays that become a loop for each element, and near misses that must not."""

import numpy as np
import pytest

import mlc
from mlc.lowering import pipelines
from tests.helpers import PLAIN, assert_same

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


@pytest.mark.parametrize("rows", [9, pytest.param("n", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_the_answer_and_whether_it_is_mapped(name, rows):
    program, is_mapped = CASES[name]
    compiled = mlc.jit(lambda c: program(mlc, c), specs=[mlc.Spec((rows, 7), "float32")])
    for count in [9] if rows == 9 else [9, 1, 300]:
        c = np.linspace(-2.2, 0.9, count * 7, dtype="float32").reshape(count, 7)
        assert_same(compiled(c), program(PLAIN, c))
    ir = compiled.trace(c).ir.clone()
    pipelines.run(ir, [step() for step in pipelines.TO_LOOPS[: pipelines.TO_LOOPS.index(pipelines.Scalarize)]])
    assert any(op.name == "ten.map" for op in ir.walk()) == is_mapped
