"""Threads that call, compile and change captured values at once. CI also runs these on a Python with no GIL."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc

THREADS = 4
settings = {"gain": np.ones(8)}


def together(work):
    """What `work` returns in each of several threads that start at the same moment."""
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@pytest.mark.parametrize(("size", "calls"), [(64, 50_000), (40_000, 1000)])
def test_each_call_gets_its_own_answer(size, calls):
    affine = mlc.jit(lambda x: x * 2 + 1)

    def count_wrong(number):
        x = np.full(size, float(number))
        return sum(affine(x)[-1] != 2 * number + 1 for _ in range(calls))

    assert together(count_wrong) == [0] * THREADS


def test_each_call_gets_its_own_error():
    pick = mlc.jit(lambda x, i: x[i])

    def work(number):
        for _ in range(2000):
            with pytest.raises(IndexError, match=f"index {100 + number} "):
                pick(np.ones(3), 100 + number)

    together(work)


def test_a_captured_array_is_replaced_while_others_read_it():
    amplify = mlc.jit(lambda x: x * settings["gain"])

    def count_torn(number):
        x, torn = np.ones(8), 0
        for step in range(10_000):
            settings["gain"] = np.full(8, float(step))
            result = amplify(x)
            torn += result[0] != result[-1]
        return torn

    assert together(count_torn) == [0] * THREADS


def running_maximum(x, floor):
    best = floor
    for i in range(len(x)):
        best = max(best, x[i])
        x[i] = best
    return best


@pytest.mark.parametrize("is_cached", [False, True])
def test_threads_compile_at_once(is_cached, request):
    if is_cached:
        request.getfixturevalue("cache_folder")
    shared = mlc.jit(running_maximum)

    def work(number):
        own = pickle.loads(pickle.dumps(mlc.jit(running_maximum)))
        for size, dtype in ((5 + number, "float64"), (30, "int64"), (9 - number, "float64")):
            x = np.random.default_rng(number).integers(0, 50, size).astype(dtype)
            for function in (shared, own):
                given, expected = x.copy(), x.copy()
                assert function(given, x[0]) == running_maximum(expected, x[0])
                assert given.tolist() == expected.tolist()

    together(work)
