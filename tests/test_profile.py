"""Profiles count each call of a kernel, and charge it to the line that asked for it."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import mlc
from mlc.cli import run
from mlc.compiler import lower

X = np.full((48, 48), 1 / 48, np.float32)


def powers(x, n):
    square = x @ x
    return mlc.fori_loop(0, n, lambda _, v: v @ v, square)


def line_of(function, offset):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda-sim", marks=pytest.mark.slow)])
def test_a_shared_kernel_has_a_row_for_each_place_that_calls_it(where):
    exe = mlc.compile(mlc.jit(powers).trace(X, 3), target=where)
    for n in (5, 0):
        profile = exe.profile(X, n=n)
        first, second = profile.kernels
        assert first[:5] == (second.name, ("dot",), ((48, 48),), line_of(powers, 1), 1)
        assert (second.place, second.calls, second.seconds > 0) == (line_of(powers, 2), n, n > 0)
        assert first.seconds > 0 and profile.outside > 0
        assert profile.seconds == pytest.approx(first.seconds + second.seconds + profile.outside)
    np.testing.assert_allclose(exe(X, 2), X, rtol=1e-4)


def test_threads_maps_and_dynamic_sizes():
    def f(x):
        halved = mlc.vmap(lambda a: mlc.while_loop(lambda v: v > 1, lambda v: v / 2, a))(x)
        return np.exp(halved).sum()

    exe = mlc.compile(mlc.jit(f).trace(mlc.Spec(("n",), "float32")))
    profile = exe.profile(np.arange(300_000, dtype=np.float32))
    assert [(k.name[:3], k.place, k.calls) for k in profile.kernels] == [
        ("map", line_of(f, 1), 1),
        ("ker", line_of(f, 2), 1),
    ]
    assert profile.kernels[1].ops == ("reduce add", "exp")
    header, *rows, outside, total = (line.split() for line in str(profile).splitlines())
    assert header == ["ms", "%", "calls", "kernel", "computes", "shape", "place"]
    assert float(rows[0][0]) >= float(rows[1][0]) and outside[2] == "outside" and total[1:] == ["100.0", "total"]
    assert "mlc_tick" not in mlc.emit(mlc.jit(f).trace(X[0]), "llvm")


def test_errors_are_those_of_a_call():
    module = mlc.jit(lambda x, i: x[i] * 2).trace(X, 0)
    exe = mlc.compile(module)
    with pytest.raises(mlc.BoundsError, match="index 48 is out of range"):
        exe.profile(X, 48)
    with pytest.raises(mlc.ArgumentError, match=r"missing input 'i'\nThe inputs are x, i\.$"):
        exe.profile(X)
    assert [kernel.calls for kernel in exe.profile(X, 1).kernels] == [1]
    with pytest.raises(mlc.IRError, match="llvm dialect cannot be profiled"):
        mlc.compile(mlc.Module(lower(module))).profile(X, 0)


def test_the_command_prints_the_table_after_the_results(capsys):
    path = Path(__file__).parents[1] / "examples" / "halve.mlir"
    assert run.main([str(path), "--input", f"x={[4 / 256] * 256}", "--profile"]) == 0
    results, table = capsys.readouterr().out.split("\n\n")
    assert results.startswith("output0: float32[256] = [0.00390625, ")
    assert any(line.split()[2] == "2" and f"{path}:" in line for line in table.splitlines())
