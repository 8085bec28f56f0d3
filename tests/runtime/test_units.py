"""A program is compiled as several units, on several threads."""

import re
import threading

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.base import target
from mlc.base.workers import share_out
from mlc.lowering.llvm.units import to_units
from tests.helpers import assert_same


def several_kernels(x, order):
    scores = np.sort(x, axis=1) @ x.T
    for k in range(1, len(scores)):
        scores[k, 0] += scores[k - 1, 0]
    return scores[order].max(axis=0)


ARGUMENTS = np.random.default_rng(0).integers(0, 9, (200, 300)).astype("float64"), np.arange(50) * 3


def units_of(function, *arguments, threads):
    return to_units(compiler.lower(mlc.jit(function).trace(*arguments)), target.host(), threads)[0]


def test_each_kernel_is_defined_in_one_unit():
    few, many = (units_of(several_kernels, *ARGUMENTS, threads=threads) for threads in (1, 4))
    assert len(few) == 2 < len(many)

    def kernels(units):
        return sorted(name for unit in units for name in re.findall(r"define hidden \w+ (@\w+)", unit.text))

    assert kernels(few) == kernels(many) == sorted(set(kernels(many)))


def test_only_code_that_updates_memory_gets_all_passes():
    def running_sum(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    x = np.ones(1000)
    assert [unit.needs_all_passes for unit in units_of(np.exp, x, threads=1)] == [False]
    assert True in [unit.needs_all_passes for unit in units_of(running_sum, x, threads=1)]


@pytest.mark.parametrize("threads", ["1", "7"])
def test_results_and_errors_do_not_depend_on_the_units(threads, monkeypatch):
    monkeypatch.setenv("MLC_CACHE", "0")
    monkeypatch.setattr("mlc.runtime.cpus.thread_count", lambda: int(threads))
    x, order = ARGUMENTS
    jitted = mlc.jit(several_kernels)
    assert_same(jitted(x, order), several_kernels(x, order))
    with pytest.raises(IndexError, match="index 201 is out of range"):
        jitted(x, np.where(order == 30, 201, order))


def test_work_is_shared_and_kept_in_order():
    meeting = threading.Barrier(3, timeout=30)

    def work(item, thread):
        meeting.wait()
        return item * 2, thread

    values, threads = zip(*share_out(work, [1, 2, 3], threads=3), strict=True)
    assert (values, set(threads)) == ((2, 4, 6), {0, 1, 2})


def test_an_error_comes_once_the_threads_have_ended():
    with pytest.raises(ZeroDivisionError):
        share_out(lambda item, thread: 1 / item, [1, 0, 2, 3], threads=3)
    assert not [thread for thread in threading.enumerate() if thread.name == "mlc-compiler"]


def test_the_caller_works_alone_if_it_gets_no_thread(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert share_out(lambda item, thread: (item, thread), [1, 2], threads=2) == [(1, 0), (2, 0)]
