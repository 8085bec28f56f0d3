"""A loop that sums into a name, or keeps an extreme there, is regrouped only if no bit changes or under `prange`."""

import math

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import check
from tests.helpers import assert_same, sample
from tests.lowering.test_raised_loops import launches_in_host_loops
from tests.runtime.children import in_child

PROGRAM = """
import numpy as np

def f(x, k, start):
    a, n = start, np.int64(5)
    for i in range(len(x)):
        {}
    return a, n
"""
REGROUPED = [
    "n += k[i] * k[i] * 2**50",
    "n *= 2 * k[i] + 1",
    "n -= x[i] > 0",
    "n = max(n, k[i])",
    "if k[i] < n: n = k[i]",
    "a = max(a, abs(x[i]))",
    "a = min(a, abs(x[i])); n += k[i]",
    "for j in range(k[i] % 4): n += k[i - j]",
]
IN_ORDER = [
    "a += x[i] / 3",
    "a = max(a, x[i] * 0)",
    "a = max(abs(x[i]), a)",
    "n = k[i] - n",
    "n += k[i] > n",
    "n += n",
    "v = abs(x[i]); a = v if k[i] > 0 else a",
]


def program(statement, folder):
    (path := folder / "total.py").write_text(text := PROGRAM.format(statement))
    exec(compile(text, str(path), "exec"), names := {"__name__": "total"})
    return names["f"]


@pytest.mark.parametrize("statement", REGROUPED + IN_ORDER)
def test_the_bits_are_those_of_the_serial_order(statement, tmp_path):
    x, k = sample("float64", 30_001), np.random.default_rng(0).integers(-9, 9, 30_001)
    x[[3, -1]] = np.nan
    calls = [(x, k, np.float64(start)) for start in (-0.0, np.nan)]
    compiled = check(program(statement, tmp_path), *calls, (x[:0], k[:0], np.float64(-0.0)), (x[:9], k[:9], x[0]))
    report = compiled.explain(x[:20_000], k[:20_000], x[0]).splitlines()[0]
    assert ("in order" in report) == (statement in IN_ORDER)


def moments(x):
    total, largest = 0.0, -math.inf
    for i in mlc.prange(len(x)):
        total += x[i] / 3
        largest = max(largest, x[i])
    return total, largest


def row_sums(x):
    total = 0.0
    for i in mlc.prange(len(x)):
        for j in range(i):
            total += x[i - j] / 3
    return total


def plain_sum(x):
    total = 0.0
    for i in mlc.prange(len(x)):
        total += x[i] / 3
    return total


@pytest.mark.any_target
@pytest.mark.parametrize(
    ("function", "size", "terms"), [(moments, 70_001, 70_001), (plain_sum, 70_001, 70_001), (row_sums, 500, 124_750)]
)
def test_prange_may_regroup_floats(function, size, terms):
    """Rounding errors of a sum in order add up like a random walk."""
    x = np.random.default_rng(0).random(size)
    assert_same(mlc.jit(function)(x), function(x), ulps=math.isqrt(terms) * 2)
    assert "threads" in mlc.jit(function, target="cpu").explain(np.ones(10 * size)).splitlines()[0]
    assert launches_in_host_loops(function, x) == 0


def test_the_grouping_does_not_depend_on_the_threads():
    code = f"""
        from {__name__} import moments, plain_sum, row_sums
        x = np.random.default_rng(0).random(300_000)
        print(mlc.jit(moments)(x), mlc.jit(plain_sum)(x), mlc.jit(row_sums)(x[:2000]))
    """
    assert len({in_child(code, threads) for threads in ("1", "3")}) == 1
