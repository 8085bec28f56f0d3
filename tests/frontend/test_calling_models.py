"""A module or an executable that is called inside jit gives what it gives outside."""

import numpy as np
import pytest

import mlc
from mlc.lowering import pipelines
from tests.helpers import assert_same, sample

WEIGHTS = sample("float32", 4, 4) / 4


def attend(x, cache):
    cache = np.concatenate([cache, (x @ WEIGHTS)[:, None]], 1)
    return np.floor(cache.sum(1)) % 5, cache


MODULE = mlc.jit(attend).trace(mlc.Spec(("batch", 4), "float32"), mlc.Spec(("batch", None, 4), "float32"))
X = sample("float32", 2, 4)


def decode(model, x, steps):
    cache = np.zeros((len(x), 0, 4), np.float32)
    for _ in range(steps):
        x, cache = model(x, cache=cache)
    return x, cache


@pytest.mark.any_target
def test_a_loop_around_a_module():
    for steps in (0, 1, 20):
        assert_same(jitted_decode(MODULE, X, steps), decode(attend, X, steps))


jitted_decode = mlc.jit(decode)


def test_the_cache_grows_in_place():
    ir = jitted_decode.trace(MODULE, X, 3).ir.clone()
    pipelines.run(ir, [pipelines.PASSES[name]() for name in ("window-carries", "simplify", "dce")])
    assert "ten.concat" not in {op.name for op in ir.walk()}


def test_an_executable_by_call_and_by_run():
    executable = mlc.compile(MODULE)

    def f(x):
        results = executable.run({"x": x, "cache": x[:, None]})
        first, _ = executable([[1, 2, 3, 4]], np.zeros((1, 0, executable.inputs[0].shape[1]), np.float32))
        results["output0"][0] += first[0]
        return results

    assert_same(list(mlc.jit(f)(X).values()), list(f(X).values()))


def test_another_model_compiles_again():
    apply = mlc.jit(lambda model, x: model(x))
    for function in (np.negative, np.abs):
        assert_same(apply(mlc.jit(function).trace(X), X), function(X))


def test_a_module_with_a_loop_under_vmap():
    def halvings(x):
        count = 0
        while x.max() > 0.1:
            x, count = x / 2, count + 1
        return count

    module = mlc.jit(halvings).trace(mlc.Spec((None,), "float32"))
    assert_same(mlc.jit(lambda rows: mlc.vmap(module)(rows))(X), np.array([halvings(row) for row in X]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (lambda x: (x,), mlc.ArgumentError, "missing input 'cache'"),
        (lambda x: (x.astype(float), x[:, None]), mlc.ArgumentError, "input 'x' must be an array of float32"),
        (lambda x: (x, x), mlc.ShapeError, "input 'cache' must have shape"),
        (lambda x: (x[:, :3], x[:, None]), mlc.ShapeError, "must have size 4 on axis 1, not 3"),
        (lambda x: (x[x[:, 0] > 99], x[:, None]), mlc.ShapeError, "must have size 0 on axis 0, not 2"),
    ],
)
def test_arguments_that_do_not_fit(arguments, error, message):
    with pytest.raises(error, match=message):
        mlc.jit(lambda x: MODULE(*arguments(x)))(X)


def test_state_is_passed_to_a_module_and_refused_in_an_executable():
    module = mlc.parse("""
        func.func @main(%x: tensor<i64>, %sum: tensor<i64>) -> (tensor<i64>, tensor<i64> {mlc.state = "sum"}) {
          %next = ten.add %x, %sum : tensor<i64>
          func.return %sum, %next : tensor<i64>, tensor<i64>
        }""")
    assert mlc.jit(lambda x: module(x, module(x, 1)[1]))(5) == (6, 11)
    executable = mlc.compile(module)
    with pytest.raises(mlc.UnsupportedError, match="keeps state"):
        mlc.jit(lambda x: executable(x))(5)
    with pytest.raises(mlc.UnsupportedError, match=r"Executable\.reset"):
        mlc.jit(lambda: executable.reset())()


def test_an_untrusted_module_leaves_its_caller_untrusted():
    loaded = mlc.load(MODULE.text().encode())
    assert jitted_decode.trace(MODULE, X, 3).is_trusted
    assert not jitted_decode.trace(loaded, X, 3).is_trusted
