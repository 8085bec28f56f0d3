"""What stays in memory between calls is bounded for the process, and `clear_caches` frees it."""

import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlc
from mlc.base.constants import Constant
from mlc.runtime import idle
from tests.runtime.children import in_child

BUDGET = idle.FRAME_BUDGET + idle.STASH_BUDGET
MEGABYTES = """
    def megabytes():
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def middle(x):
    return np.sort(np.cumsum(x))[len(x) // 2]


@pytest.mark.slow
def test_many_programs_share_one_budget():
    executables = []
    for count in range(1_500_000, 1_500_006):
        x = np.ones(count)
        executables.append(mlc.compile(mlc.jit(middle).trace(x)))
        assert executables[-1](x) == middle(x)
        assert 0 < idle.held.sum() <= BUDGET
    assert idle.held.sum() < 4 * 4 * x.nbytes  # the later ones found the buffers of the earlier


def test_a_buffer_from_the_stash_is_not_also_a_live_result():
    double = mlc.jit(lambda x: x * 2)
    kept = []
    for number in range(3 * idle.SHELF):
        result = double(np.full(20_000 + 3000 * (number % 7), number))
        if number % 3 == 0:
            kept.append((number, result))
    assert all((result == 2 * number).all() for number, result in kept)


@on_linux
@pytest.mark.slow
def test_a_burst_of_threads_leaves_the_budget_and_clear_caches_frees_that():
    code = """
        import threading
        middle = mlc.jit(lambda x: np.sort(np.cumsum(x))[len(x) // 2])
        x = np.random.default_rng(0).random(2_000_000)
        middle(x)
        mlc.clear_caches()
        before, start = megabytes(), threading.Barrier(16)
        threads = [threading.Thread(target=lambda: (start.wait(), middle(x))) for _ in range(16)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(megabytes() - before)
        mlc.clear_caches()
        print(megabytes() - before)
    """
    after_burst, after_clearing = map(float, in_child(code, 1, MEGABYTES).split())
    assert 30 < after_burst < BUDGET / 2**20 + 30
    assert after_clearing < 30


def test_equal_constants_share_their_memory():
    weights = np.random.default_rng(0).random((40, 40))
    first, again, reshaped = (Constant.of(array) for array in (weights, weights.copy(), weights.reshape(-1)))
    assert np.shares_memory(first.array, again.array) and np.shares_memory(first.array, reshaped.array)
    assert not np.shares_memory(first.array, Constant.of(weights + 1).array)
    assert_array_equal(reshaped.array, weights.reshape(-1))


@pytest.mark.parametrize("is_cached", [False, True])
def test_packed_weights_are_held_once_for_all_shapes(is_cached, request):
    if is_cached:
        request.getfixturevalue("cache_folder")
    weights = np.random.default_rng(0).random((200, 200))
    layer = mlc.jit(lambda x: x @ mlc.constant(weights))
    executables = [mlc.compile(layer.trace(np.ones((rows, 200)))) for rows in (20, 21, 20)]
    addresses = {array.ctypes.data for executable in executables for array in executable._program._constants}
    assert len(addresses) == 1


@pytest.mark.any_target
def test_clear_caches_frees_compilations_and_keeps_executables(compilations):
    x = np.arange(100_000.0)
    jitted = mlc.jit(middle)
    executable = mlc.compile(jitted.trace(x[:50]))
    assert jitted(x[:40]) == middle(x[:40]) and executable(x[:50]) == middle(x[:50])
    program = weakref.ref(jitted._variants[0]._compiled)
    gc.collect()
    mlc.clear_caches()
    assert program() is None and idle.held.tolist() == [0, 0]
    assert jitted(x[:40]) == middle(x[:40]) and executable(x[:50]) == middle(x[:50])
    assert len(compilations) == 3


@pytest.mark.slow
def test_clear_caches_while_other_threads_call():
    jitted, wrong, done = mlc.jit(middle), [], threading.Event()

    def work(scale):
        x = np.full(50_000, scale)
        while not done.is_set():
            if jitted(x) != middle(x):
                wrong.append(scale)

    threads = [threading.Thread(target=work, args=(float(scale),)) for scale in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(3):
        assert jitted(np.ones(50_000)) == 25_001
        mlc.clear_caches()
    done.set()
    for thread in threads:
        thread.join()
    assert not wrong
