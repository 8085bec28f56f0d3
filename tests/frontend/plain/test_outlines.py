"""What a loop's source foresees saves attempts at its body, and changes nothing if it does not come true."""

import numpy as np
import pytest

import mlc
from mlc.frontend.python import looping
from tests.helpers import assert_same, sample

DEBUG = False


@pytest.fixture
def attempts(monkeypatch):
    """The lines of the loops whose bodies have been traced, once for each time."""
    lines, step = [], looping._Rolling._trace_body

    def counted(self, position):
        lines.append(self.loop.place.line)
        step(self, position)

    monkeypatch.setattr(looping._Rolling, "_trace_body", counted)
    return lines


def test_a_nest_that_writes_and_breaks_is_traced_once(attempts):
    def f(a):
        for i in range(len(a)):
            for j in range(len(a)):
                if a[j, i] > 6:
                    break
                a[i][j] += 1
        return a

    assert_same(mlc.jit(f)(sample("int64", 50, 50)), f(sample("int64", 50, 50)))
    assert len(attempts) == 2


def test_an_argument_whose_write_is_never_reached_may_be_read_only():
    def f(x):
        total = 0
        for i in range(len(x)):
            if DEBUG:
                x[i] = 0
            total += x[i]
        return total

    x = sample("int64", 50)
    x.flags.writeable = False
    assert_same(mlc.jit(f)(x), f(x))
    assert not mlc.jit(f).trace(x).writes


def test_an_array_whose_write_is_never_reached_stays_known():
    def f(x):
        axes = np.array([1, 0])
        for i in range(len(x)):
            if DEBUG:
                axes[0] = 0
            x[i] += x[i].sum(axis=axes[0])
        return x

    assert_same(mlc.jit(f)(sample("int64", 50, 3, 3)), f(sample("int64", 50, 3, 3)))


def test_a_loop_whose_break_is_never_reached_is_counted():
    def f(x):
        for i in range(len(x)):
            if DEBUG:
                break
            x[i] += x[i - 1]

    text = str(mlc.jit(f).trace(sample("int64", 50)))
    assert "ctl.for" in text and "ctl.while" not in text


def test_wrong_guesses_in_a_nest_do_not_multiply(attempts):
    def f(x, unused):
        for i in range(40):
            for j in range(40):
                for k in range(40):
                    for m in range(40):
                        if DEBUG:
                            unused[0] = 1
                        x[m] += i + j + k

    mlc.jit(f).trace(sample("int64", 40), np.zeros(1))
    assert attempts.count(max(attempts)) <= 1 + 2 * 4  # the innermost body, at most twice more for each loop
