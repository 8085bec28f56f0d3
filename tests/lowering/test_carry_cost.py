"""A loop over a stack, a queue or a functional update takes linear time, and gives what Python gives."""

import random

import numpy as np
import pytest
from xdsl.dialects import arith

import mlc
from mlc.dialects import control as ctl
from tests.helpers import assert_same, lines, sample
from tests.lowering.test_write_cost import lowered, program, stores_of_an_iteration

SIZE = 200
X = sample("int64", SIZE)


def usual_stores(ir):
    """Of an iteration in which no buffer is full."""
    for op in list(ir.walk()):
        if isinstance(op, ctl.IfOp) and isinstance(op.selector.owner, arith.IndexCastOp):
            for doubling in list(op.then_region.block.ops):
                doubling.detach()
    return stores_of_an_iteration(ir)


class Functional(np.ndarray):
    """NumPy's array with `.at[index].set(value)` and `.add(value)`."""

    @property
    def at(self):
        return Updater(self, None)


class Updater:
    def __init__(self, array, index):
        self.array, self.index = array, index

    def __getitem__(self, index):
        return Updater(self.array, index)

    def set(self, value):
        changed = self.array.copy()
        changed[self.index] = value
        return changed

    def add(self, value):
        return self.set(self.array[self.index] + value)


FUNCTIONAL = lines("""
    a.at[i].set(a[-1 - i]).at[-1 - i].set(a[i]), t; a.at[i].set(t), t + a[i]; (b := a.at[i].add(1)), b[i] * a[i - 1]
    np.where(a[i] > 0, a.at[i].set(0), a), t + a[i]; np.where(t > 0, a, a.at[i].add(1).at[i - 1].add(t)), a[i]
    np.where(a[i] % 2, a.at[i - 1].set(5), a.at[i].add(a[i - 1])), t
    np.where(a[i] > 0, a.at[np.stack([i, i // 2])].set(t), a), t + 1
""")


@pytest.mark.any_target
@pytest.mark.parametrize("step", FUNCTIONAL)
def test_a_functional_update(step):
    body = eval(f"lambda i, a, t: ({step})", {"np": np})
    array, total = X, np.int64(1)
    for i in range(SIZE):
        array, total = body(np.int64(i), array.view(Functional), total)

    def f(x):
        return mlc.fori_loop(0, SIZE, lambda i, carry: body(i, *carry), (x, np.int64(1)))

    assert_same(mlc.jit(f)(X), (np.asarray(array), total))
    assert usual_stores(lowered(f, X)) <= 20


def test_a_choice_whose_update_is_needed_elsewhere_keeps_it():
    def body(i, carry):
        a, total = carry
        b = a.at[i].set(7)
        return np.where(a[i] > 0, b, a), total + b.sum()

    array, total = X, np.int64(0)
    for i in range(SIZE):
        array, total = body(i, (array.view(Functional), total))
    assert_same(mlc.jit(lambda x: mlc.fori_loop(0, SIZE, body, (x, np.int64(0))))(X), (np.asarray(array), total[()]))


RESIZES = lines("""
    row = row[:-1]; row = row[1:]; row = np.append(row, k); row = np.append(j, row); row = np.hstack([k, row, j, j])
    row = np.append(row[1:], row[:1].sum()); row = np.concatenate([row[:-1], picks]); row = row[step:]
    row = np.append(row, picks[: k % 3]); a[0, 1] += row[-1] if len(row) else 0; row = row[2:-1]
""")


def resizing(statements, folder):
    """The row starts with SIZE elements."""
    return program([*statements, "a[0, 0] = len(row)"], folder)


def arguments():
    return sample("int64", SIZE, SIZE), np.array([3, 0, 7, 3]), 2


@pytest.mark.any_target
@pytest.mark.parametrize("statement", RESIZES)
def test_one_resize(statement, tmp_path):
    function = resizing(["row = np.append(row, [k, k * k])", statement], tmp_path)
    ours, theirs = arguments(), arguments()
    assert_same((mlc.jit(function)(*ours), ours), (function(*theirs), theirs))
    assert usual_stores(lowered(function, *arguments())) <= 30


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 60))])
def test_random_resizes_in_branches_and_inner_loops(seed, tmp_path):
    statements = random.Random(seed).choices(RESIZES, k=4)
    statements[1] = f"if a[k, j] > 0: {statements[1]}"
    statements[2] = f"for _ in range(k % 3): {statements[2]}"
    function = resizing(["row = np.append(row, [k, j, k])", *statements], tmp_path)
    ours, theirs = arguments(), arguments()
    assert_same((mlc.jit(function)(*ours), ours), (function(*theirs), theirs))
    assert usual_stores(lowered(function, *arguments())) <= 100, statements


@pytest.mark.any_target
@pytest.mark.parametrize("axis", [0, 1])
def test_rows_and_columns_are_appended_and_the_newest_is_changed(axis):
    def f(x):
        table = np.zeros((2, 2), x.dtype)
        for value in x:
            table = np.concatenate([table, np.full((1, 2) if axis == 0 else (2, 1), value)], axis)
            table[-1, -1] += table[0, 0] + 1
        return table

    assert_same(mlc.jit(f)(X), f(X))
    assert usual_stores(lowered(f, X)) <= 20


def test_the_count_sees_a_copy():
    def f(x):
        for value in x[:100].copy():
            x = np.append(x * 2, value)
        return x

    assert usual_stores(lowered(f, X)) >= SIZE
