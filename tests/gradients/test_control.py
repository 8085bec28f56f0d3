"""Loops, branches and writes."""

import math

import numpy as np
import pytest

import mlc
from tests.gradients.checking import assert_derivatives, assert_second_derivatives, normal

pytestmark = pytest.mark.any_target


def counted(x):
    total = 1.0
    for i in range(len(x)):
        total = total * math.cos(x[i]) + x[i] ** 2
    return total


def stepped(x):
    y = x.copy()
    for i in range(len(x) - 1, 0, -2):
        y = np.tanh(y) * x[i]
    return y.sum()


def until_small(x):
    y = x * x + 1
    while y.max() > 0.1:
        y = np.sin(y) * 0.7
    return y.sum()


def with_break(x):
    total = 0.0
    for value in x:
        if value > 1.2:
            break
        if value < -0.5:
            continue
        total = np.sin(total) + value * value
    return total


def early_return(x):
    position = x[0]
    while True:
        position += 0.1 + np.cos(position * x[1]) ** 2
        if position > 5:
            return position * x[2]


def ragged_nest(x):
    total = 0.0
    for i in range(len(x)):
        term = x[i]
        while abs(term) > 0.01:
            term = np.sin(term) * 0.5
            for j in range(i):
                total += np.exp(term * x[j])
    return total


def branches(x):
    total = np.zeros(3)
    for value in x:
        if value > 0.3:
            total = np.sin(total) + np.sqrt(value)
        elif value < -0.3:
            total[1] *= np.log(-value)
    return total @ total


def recurrence_in_place(x):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i - 1]) * x[i]
    return (x * x).sum()


def stencil(x):
    for _ in range(40):
        x[1:-1] += 0.1 * np.tanh(x[2:] - 2 * x[1:-1] + x[:-2])
    return (x * x).sum()


def substitution(x):
    y = np.ones(100)
    for i in range(100):
        y[i] = np.sin(y @ y * 0.01 + x[i % len(x)])
    return y.sum()


def rows_in_a_branch(x):
    table = np.outer(np.arange(60) / 60, x)
    for i in range(60):
        if table[i, 0] * table[i, 1] < 0.01:
            table[i] = np.sin(table * table).sum(0) * 0.02
    return table.sum()


def swaps(x):
    for _ in range(len(x)):
        for j in range(len(x) - 1):
            if x[j] > x[j + 1]:
                x[j], x[j + 1] = x[j + 1], x[j]
    return np.sin(x) @ np.arange(len(x))


def views(x):
    table = np.outer(x, x)
    corner = table[1:, ::2].T
    corner *= x[1:]
    table.reshape(-1)[3] = corner[0, 1] ** 2
    return np.cos(table).sum()


def shrinking(x):
    total = 0.0
    while len(x) > 0:
        total += np.sin(x).sum() * x[0]
        x = x[x > x.min()] * 1.1
    return total


def growing(x):
    kept = []
    for value in x:
        if value > 0:
            kept.append(np.exp(value) * x[0])
    return (np.array(kept) ** 2).sum()


def prefixes(x):
    total = 0.0
    for i in range(len(x)):
        total += np.tanh(x[:i] * total).sum() + x[i]
    return total


def table_of_costs(x):
    cost = np.zeros((len(x), len(x)))
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            cost[i, j] = (x[i] - x[j - 1]) ** 2 + np.logaddexp(cost[i - 1, j], cost[i, j - 1] * 0.5)
    return cost[-1, -1]


def histogram(x):
    bins = np.zeros(3)
    for value in x:
        bins[int(abs(value) * 7) % 3] += value * value
    return np.sin(bins).sum()


def parallel(x):
    y = np.empty(len(x))
    for i in mlc.prange(len(x)):
        y[i] = np.exp(x[i]) * x[0]
    return y @ y


def never_runs(x):
    for _ in range(int(x[0] > 100)):
        x = np.exp(x)
    return x @ x


PLAIN = [
    *(counted, stepped, until_small, with_break, early_return, ragged_nest, branches, recurrence_in_place, stencil),
    *(substitution, rows_in_a_branch, swaps, views, shrinking, growing, prefixes, table_of_costs, histogram, parallel),
    never_runs,
]
X = normal(9)


@pytest.mark.parametrize("function", PLAIN)
def test_plain_python(function):
    assert_derivatives(function, X, step=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("function", PLAIN)
def test_dynamic_sizes(function):
    gradient = mlc.jit(mlc.grad(function), specs=[mlc.Spec(["n"], np.float64)])
    for x in (X, X[:6] * 0.9):
        np.testing.assert_allclose(gradient(x), mlc.grad(function)(x), rtol=1e-11, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("function", PLAIN)
def test_second_derivatives(function):
    assert_second_derivatives(function, X)


def scanned(x):
    carry, ys = mlc.scan(lambda c, row: (np.tanh(c + row), c * row), x[0], x)
    return carry, ys


def switched(x):
    return mlc.switch(np.argmax(x[0]) % 2, [np.sin, lambda y: y * y], x)


def mapped_loop(x):
    return mlc.vmap(lambda row: until_small(row) * x[0, 0])(x)


def mapped_with_large_closure(x):
    table = np.outer(np.resize(x, 40), np.resize(x, 40))
    return mlc.vmap(lambda row: counted(row * table[3, 5:8]))(x)


@pytest.mark.parametrize(
    "function",
    [
        scanned,
        switched,
        mapped_loop,
        mapped_with_large_closure,
        lambda x: mlc.vmap(lambda row: np.sin(x @ row), out_axes=1)(x),
        lambda x: mlc.vmap(mlc.grad(counted))(x),
        lambda x: mlc.fori_loop(0, 3, lambda i, y: np.cos(y) * x[i], x),
        lambda x: mlc.while_loop(lambda y: y.sum() < 50, lambda y: y * y + 1, x),
    ],
)
def test_functional_forms(function):
    assert_derivatives(function, normal(4, 3), plain=mlc.jit(function))


def test_a_branch_that_is_not_taken_adds_zero():
    def root(x):
        return np.sqrt(x) if x > 0 else x

    assert mlc.grad(root)(-4.0) == 1
    assert mlc.grad(root)(0.0) == 1
    assert list(mlc.jit(mlc.vmap(mlc.grad(root)))(np.array([-1.0, 0.0, 4.0]))) == [1, 1, 0.25]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.sqrt(x), 0).sum(),
        lambda x: np.sqrt(x)[x > 0].sum(),
        lambda x: np.sqrt(x)[2:].sum(),
        lambda x: np.sqrt(x)[2],
        lambda x: np.nansum(np.where(x == 0, np.nan, np.sqrt(x))),
        lambda x: np.where(x > 0, np.exp(np.log(x) / 2), 0).sum(),
    ],
)
def test_an_element_that_is_not_chosen_adds_zero(function):
    np.testing.assert_allclose(mlc.jit(mlc.grad(function))(np.array([-1.0, 0.0, 4.0])), [0, 0, 0.25], rtol=1e-15)
