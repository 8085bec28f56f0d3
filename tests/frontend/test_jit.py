"""What jit traces, when it traces again, and what it returns."""

import collections
import functools
import gc
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same, compilations, op_names, sample

Result = collections.namedtuple("Result", "total rest")
X = sample("float32", 2, 3)


def test_it_compiles_once_for_each_kind_of_arguments():
    f = mlc.jit(lambda x, k: x * k)
    for x, k in [(X, 2), (X + 1, 3), (np.asfortranarray(X), 4)]:
        assert_same(f(x, k), x * k)
    assert_same(f(k=6, x=X), X * 6)
    assert compilations(f) == 1
    for count, (x, k) in enumerate([(X[0], 2), (X, 2.0), (X, True), (X, np.int64(2)), (X.astype(">f4"), 2)], 2):
        assert_same(f(x, k), x * k)
        assert compilations(f) == count


def test_structures_go_in_and_come_out():
    def f(params, *rest, **named):
        return {"a": [params["w"] + rest[0], None], "b": Result(named["z"][1], (2, np.ones(2))), "c": ()}

    arguments, named = ({"w": X, "unused": None}, 1.5), {"z": [X, X * 2]}
    assert_same(mlc.jit(f)(*arguments, **named), f(*arguments, **named))
    module = mlc.jit(f).trace(*arguments, **named)
    assert [port.name for port in module.inputs] == ["params.w", "rest.0", "z.0", "z.1"]
    assert [port.name for port in module.outputs] == ["a.0", "b.0", "b.1.0", "b.1.1"]
    assert mlc.jit(lambda: None)() is None


def test_static_arguments_and_defaults_stay_python_values():
    f = mlc.jit(lambda x, k, axis=0, *, mode="sum": getattr(x * k, mode)(axis), static_argnames=["k", "mode"])
    x = X.astype("int32")
    for count, k in enumerate([1, 1.0, True, 0.0, -0.0], 1):
        assert_same(f(x, k, mode="max"), (x * k).max(0), signed_zeros=False)
        assert compilations(f) == count
    assert_same(f(x, k=1, mode="max"), x.max(0))
    assert compilations(f) == 5


def test_specs_compile_once_for_every_size():
    f = mlc.jit(lambda x, w, scale: x @ w * scale, specs=[mlc.Spec(("n", 3), "float32"), mlc.Spec(3, "float32")])
    for n in (0, 1, 9):
        x = sample("float32", n, 3)
        assert_same(f(x, [1, 2, 3], 2), x @ np.float32([1, 2, 3]) * 2, signed_zeros=False)
    assert compilations(f) == 1
    assert f.trace(scale=1.0).inputs[0] == ("x", ("n", 3), np.float32)


def test_equal_names_mean_equal_sizes():
    same = mlc.jit(lambda a, b: a + b, specs={"a": mlc.Spec("n", "int64"), "b": mlc.Spec("n", "int64")})
    free = mlc.jit(lambda a, b: a + b, specs=[mlc.Spec(None, "int64")] * 2)
    assert "ten.broadcast" not in op_names(same.trace())
    for a, b in [(3, 3), (1, 3), (3, 1), (0, 1)]:
        assert_same(free(np.arange(a), np.arange(b)), np.arange(a) + np.arange(b))
    with pytest.raises(mlc.ShapeError, match="broadcast"):
        free(np.arange(2), np.arange(3))


def test_a_jitted_function_is_inlined():
    inner = mlc.jit(lambda table, i, scale: table[i] * scale)
    outer = mlc.jit(lambda i: mlc.fori_loop(0, 2, lambda _, c: c + inner(X[0], i, 2.0), 0))
    assert_same(outer(1), X[0, 1] * 4)
    assert op_names(outer.trace(1)).count("func.func") == 1


def test_decorator_forms():
    @mlc.jit(static_argnames="axis")
    def total(x, axis):
        """Adds up."""
        return x.sum(axis)

    assert (total.__name__, total.__doc__, str(inspect.signature(total))) == ("total", "Adds up.", "(x, axis)")
    assert_same(total(X, 1), X.sum(1), signed_zeros=False)
    assert_same(mlc.jit(np.negative)(X), -X)
    assert_same(mlc.jit(functools.partial(np.max, axis=1))(X), X.max(1))


@mlc.jit
def doubled(x):
    return x * 2


def test_it_pickles():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_same(pickle.loads(pickle.dumps(mlc.jit(np.negative)))(X), -X)


def test_a_method_reads_its_own_instance_and_does_not_keep_it():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @mlc.jit
        def apply(self, x):
            return x * self.factor

    two = Scaler(2)
    assert_same((two.apply(X), Scaler(3).apply(X), two.apply(x=X)), (X * 2, X * 3, X * 2))
    assert [port.name for port in two.apply.trace(X).inputs] == ["x"]
    reference = weakref.ref(two)
    del two
    gc.collect()
    assert reference() is None


def test_threads_share_one_compilation():
    f = mlc.jit(lambda x: x * 2 + 1)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(f, [X + k for k in range(4)]))
    assert_same(results, [(X + k) * 2 + 1 for k in range(4)])
    assert compilations(f) == 1


def test_a_thread_does_not_see_the_trace_of_another():
    with mlc.Builder(), ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(mlc.ones, 3).result(), np.ones(3))


def test_a_failed_trace_leaves_nothing_open():
    with pytest.raises(ZeroDivisionError):
        mlc.jit(lambda x: mlc.fori_loop(0, 2, lambda i, v: 1 / 0, x))(X)
    assert_same(mlc.ones(2), np.ones(2))


def test_a_long_chain_traces_without_recursion():
    def chain(x):
        for _ in iter([None] * 5000):  # a loop over an iterator is unrolled
            x = x * 2 + 1
        return x[1:]

    assert op_names(mlc.jit(chain).trace(mlc.Spec("n", "float32"))).count("ten.add") == 5000


def test_a_chain_of_dynamic_sizes_stays_small():
    def chain(x):
        for _ in range(30):
            x = np.concatenate([x[1::2], x[:-1:2], x[:1]])
        return x

    module = mlc.jit(chain).trace(mlc.Spec("n", "int64"))
    assert len(str(module)) < 100_000
    assert_same(mlc.compile(module)(np.arange(9)), chain(np.arange(9)))
