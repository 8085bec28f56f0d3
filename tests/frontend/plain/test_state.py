"""What a function reads and writes outside its arguments, and how often it compiles."""

import dataclasses
import gc
import logging
import sys
import types
import weakref

import numpy as np
import pytest

import mlc
from mlc.jitting.jitted import MAX_VARIANTS
from tests.helpers import assert_same, compilations, op_names, sample

pytestmark = pytest.mark.any_target

X = sample("float64", 6)
GAIN = 2
CALLS = 0
THIS = sys.modules[__name__]


def amplified(x):
    return x * GAIN


def test_a_global_is_current_whatever_it_becomes(monkeypatch):
    f = mlc.jit(lambda x: amplified(x))
    narrow = X.astype("int8")
    for gain in (2, 2.0, True, 3, 4, 5, -0.0, 0.0, np.float32(2), X, X + 1):
        monkeypatch.setattr(THIS, "GAIN", gain)
        assert_same(f(narrow), narrow * gain)


def test_a_global_that_is_deleted_raises(monkeypatch):
    f = mlc.jit(amplified)
    f(X)
    monkeypatch.delattr(THIS, "GAIN")
    with pytest.raises(NameError, match="GAIN"):
        f(X)


def test_a_global_is_assigned_in_every_call(monkeypatch):
    def count(x):
        global CALLS
        if x[0] > 0:
            CALLS += 1

    monkeypatch.setattr(THIS, "CALLS", 0)
    f = mlc.jit(count)
    for sign in (1, 1, -1, 1, 1):
        f(np.array([sign]))
    assert CALLS == 4 and type(CALLS) is int


def test_cells_items_attributes_and_defaults_are_current():
    table, settings, layers, box = X.copy(), {"offset": 1}, [1.0], types.SimpleNamespace(power=1)

    def helper(x, shift=0):
        return x + shift

    def plain(x):
        return helper(x * table + settings.get("offset", 7)) ** box.power + sum(layers)

    def changes():
        nonlocal table, helper
        yield table.fill(3)
        yield (table := X * 2)
        yield settings.update(offset=2.5)
        yield settings.clear()
        yield layers.append(4.0)
        yield setattr(box, "power", 2)
        yield setattr(helper, "__defaults__", (9,))
        yield (helper := np.negative)

    f = mlc.jit(plain)
    f(X)
    for _ in changes():
        assert_same(f(X), plain(X))


class Filter:
    decay = 0.5

    def __init__(self):
        self.state, self.history, self.last, self.count = np.zeros(6), [], None, 0

    def step(self, x):
        self.state *= self.decay
        self.state += x
        self.history.append(self.state.sum())
        self.count += 1
        change = x if self.last is None else x - self.last
        self.last = x.copy()
        return change

    compiled_step = mlc.jit(step)


def test_a_method_changes_its_object_in_every_call(monkeypatch):
    ours, theirs = Filter(), Filter()
    state = ours.state
    for k in range(8):
        monkeypatch.setattr(Filter, "decay", 0.5 if k < 6 else 0.25)
        assert_same(ours.compiled_step(X + k), theirs.step(X + k))
    assert_same(vars(ours), vars(theirs))
    assert ours.state is state


def test_a_captured_array_is_written_in_every_call():
    counts = np.zeros(3, int)

    def count(k):
        counts[k] += 1

    f = mlc.jit(count)
    for k in (0, 2, 2):
        f(k)
    assert counts.tolist() == [1, 0, 2]


def test_a_captured_array_may_be_an_argument_too():
    table = X.copy()

    def f(x):
        x += 1
        return table.sum()

    compiled = mlc.jit(f)
    assert compiled(X.copy()) == X.sum()
    assert compiled(table) == X.sum() + 6


def test_a_captured_array_whose_values_python_needs_is_compared():
    axes = np.array([1, 0])
    f = mlc.jit(lambda m: m.transpose(axes))
    m = sample("float64", 2, 3)
    assert_same(f(m), m.T)
    axes[:] = 0, 1
    assert_same(f(m), m)


def test_constant_freezes_an_array():
    table = X.copy()
    frozen = mlc.constant(table)
    inside, outside = mlc.jit(lambda x: x + mlc.constant(table)), mlc.jit(lambda x: x + frozen)
    inside(X)
    table[:] = 0
    assert_same((inside(X), outside(X), inside(X[:1])), (X + X, X + X, X[:1] + X))


def test_logging_runs_in_every_call(caplog):
    f = mlc.jit(lambda n: logging.getLogger("test").warning("n is %d", n))
    f(1)
    f(2)
    assert caplog.messages == ["n is 1", "n is 2"]


@dataclasses.dataclass(frozen=True)
class Settings:
    factor: float


def test_static_values_that_are_equal_but_differ_do_not_share_a_compilation():
    x = X.astype("int32")
    by_object = mlc.jit(lambda x, settings: x * settings.factor, static_argnames="settings")
    by_key = mlc.jit(lambda x, table: [x * key for key in table])
    for factor in (2, 2.0):
        assert_same(by_object(x, Settings(factor)), x * factor)
        assert_same(by_key(x, {factor: None}), [x * factor])


def test_a_module_holds_captured_values_as_they_are():
    table = X.copy()
    exe = mlc.compile(mlc.jit(lambda x: x + table).trace(X))
    table[:] = 0
    assert_same(exe(X), X + X)


def test_changing_sizes_and_numbers_compile_a_few_times(monkeypatch):
    def plain(a, b):
        for i in range(len(a)):
            a[i] += amplified(b[i % len(b)])
        return a.sum()

    f = mlc.jit(plain)
    for n in range(1, 60):
        monkeypatch.setattr(THIS, "GAIN", n)
        a, b = sample("int64", n), sample("int64", n % 7 + 1)
        assert_same(f(a.copy(), b), plain(a, b))
    assert compilations(f) <= 5


def test_code_that_needs_a_size_still_works_when_sizes_change():
    def plain(x):
        return {f"part{k}": part for k, part in enumerate(np.split(x, len(x)))}, np.squeeze(x[:, None])

    f = mlc.jit(plain)
    for n in (2, 3, 4, 5, 1):
        assert_same(f(X[:n]), plain(X[:n]))


@pytest.mark.slow
def test_old_compilations_are_freed():
    f = mlc.jit(lambda x, name: x + len(name))
    f(X, "")
    first = weakref.ref(f._variants[0])
    for count in range(1, MAX_VARIANTS + 2):
        assert_same(f(X, "a" * count), X + count)
    gc.collect()
    assert compilations(f) == MAX_VARIANTS and first() is None


def test_a_long_loop_is_traced_like_a_short_one():
    def smooth(x, steps):
        for _ in range(steps):
            x[1:] += x[:-1]

    f = mlc.jit(smooth, static_argnames="steps")
    assert op_names(f.trace(X, 100)) == op_names(f.trace(X, 10**9))
