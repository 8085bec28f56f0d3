"""Executables and jitted functions travel without their code, and a worker compiles each once."""

import dataclasses
import gc
import itertools
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import mlc
from mlc import sharing
from mlc.base import target as targets
from tests.helpers import assert_same

X = np.arange(6.0)
_factors = itertools.count(2)


@pytest.fixture
def factor():
    """A number that makes a program which no other test has sent to this process."""
    return next(_factors)


class Model:
    def __init__(self, factor):
        self.factor = factor

    @mlc.jit
    def apply(self, x):
        return x * self.factor


def test_an_executable_is_compiled_once_and_only_when_it_is_called(compilations, factor):
    sent = pickle.dumps(mlc.compile(mlc.jit(lambda x: {"y": x * factor}).trace(X)))
    compilations.clear()
    relayed = pickle.loads(sent)
    assert repr(relayed) == "<mlc.Executable (x: float64[6]) -> (y: float64[6])>"
    assert pickle.dumps(relayed) == sent and not compilations
    del relayed
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            for results in pool.map(lambda _: pickle.loads(sent).run({"x": X}), range(8)):
                assert_same(results["y"], X * factor)
            gc.collect()
    assert len(compilations) == 1


def test_another_cpu_compiles_again(compilations, monkeypatch, factor):
    sent = pickle.dumps(mlc.compile(mlc.jit(lambda x: x * factor).trace(X)))
    pickle.loads(sent)(X)
    plain = dataclasses.replace(targets.host(), cpu="generic", features="", vector_bytes=16, masked_bytes=0)
    monkeypatch.setattr(targets, "host", lambda: plain)
    assert_same(pickle.loads(sent)(X), X * factor)
    assert len(compilations) == 3


def test_an_error_on_a_worker_names_the_line_and_travels_back():
    def pick(x, i):
        return x[i]

    with pytest.raises(mlc.BoundsError) as caught:
        pickle.loads(pickle.dumps(mlc.compile(mlc.jit(pick).trace(X, 0))))(X, 6)
    returned = pickle.loads(pickle.dumps(caught.value))
    assert type(returned) is mlc.BoundsError and "return x[i]" in str(returned)


def test_a_closure_is_compiled_once_for_each_value_that_it_captures(compilations, factor):
    def scale(x, offset=0):
        return x * factor + offset if offset else scaled(x, offset=1)

    scaled = mlc.jit(scale, static_argnames="offset")
    for factor in (factor, factor, -factor, -factor):  # noqa: B020
        assert_same(pickle.loads(cloudpickle.dumps(scaled))(X), X * factor + 1)
    assert len(compilations) == 2


def test_a_method_travels_with_its_instance(compilations, factor):
    assert pickle.loads(pickle.dumps(Model.apply)) is Model.apply
    for _ in range(3):
        assert_same(pickle.loads(pickle.dumps(Model(factor).apply))(X), X * factor)
    assert len(compilations) == 1


def test_only_the_most_recent_are_kept_alive():
    shared = sharing.Shared()
    held = shared.get("held", lambda: Model(0))
    others = [weakref.ref(shared.get(key, lambda: Model(0))) for key in range(sharing.KEPT + 3)]
    assert [other() is not None for other in others] == [False] * 3 + [True] * sharing.KEPT
    assert shared.get("held", pytest.fail) is held


SCRIPT = """
import multiprocessing, pickle, subprocess, sys
import cloudpickle, numpy as np, mlc

OFFSET = 1

@mlc.jit
def shifted(x, *, by=2):
    return x + by + OFFSET

@mlc.jit
@mlc.vmap
def sums(row):
    return shifted(row).sum()

if __name__ == "__main__":
    x = np.ones((2, 3))
    assert pickle.loads(pickle.dumps(shifted)) is shifted
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(sums, [x]), flush=True)
    stranger = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(x))"
    subprocess.run([sys.executable, "-c", stranger], input=cloudpickle.dumps((sums, x)), check=True)
"""


def output_of(script):
    return subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout


@pytest.mark.slow
def test_the_functions_of_a_script_go_by_name_with_pickle_and_whole_with_cloudpickle(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert output_of(script) == "[12. 12.]\n" * 2


@pytest.mark.slow
def test_each_worker_of_a_dask_cluster_compiles_once():
    output = output_of(Path(__file__).parents[1] / "examples" / "dask_forest.py")
    assert output == "100000 rows in 17 partitions, twice; compilations by each worker: [1, 1]\n"
