import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same
from tests.runtime.children import in_child

COUNTING = """
    from mlc.runtime import interrupts
    def threads(): return len(os.listdir("/proc/self/task")) - interrupts._state[interrupts.State.HAS_TIMER]
"""


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_threads():
    code = """
        import hashlib
        x = np.random.default_rng(0).standard_normal((1001, 777), dtype="float32")
        f = lambda x: (x.sum(), x.sum(0), mlc.softmax(x), x.T @ x, x[:, :9].T @ x[:, :9], x @ x[0])
        results = *mlc.jit(f)(x), *mlc.jit(f, specs=[mlc.Spec(("n", "m"), "float32")])(x)
        print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
    """
    assert len({in_child(code, threads) for threads in (1, 2, 7)}) == 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_the_pool_starts_when_it_is_needed_and_again_after_fork():
    code = """
        f, x = mlc.jit(lambda x: x * 2, specs=[mlc.Spec(("n",), "int64")]), np.arange(1_000_000)
        before = threads()
        f(x[:10]); print(threads() - before, flush=True)
        f(x); print(threads() - before, flush=True)
        if (child := os.fork()) == 0:
            print((f(x) == 2 * x).all(), threads(), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], (f(x) == 2 * x).all())
    """
    assert in_child(code, 3, COUNTING).split() == ["0", "2", "True", "3", "0", "True"]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["0", "two", "-1", "99999"])
def test_a_bad_thread_count_is_refused(setting):
    code = """
        try: mlc.jit(lambda x: x * 2)(np.arange(1_000_000))
        except mlc.Error as error: print(error)
    """
    assert f"MLC_NUM_THREADS must be a whole number from 1 to 1024, not '{setting}'" in in_child(code, setting)


def test_one_function_serves_many_threads():
    f = mlc.jit(lambda x, at: mlc.fori_loop(0, 5, lambda i, v: np.cumsum(v[::-1]) % 1000 + v[at], x))

    def work(seed):
        x = want = np.random.default_rng(seed).integers(0, 9, 200_000)
        with pytest.raises(IndexError, match=f"index {10**6 + seed} is out"):
            f(x, 10**6 + seed)
        for _ in range(5):
            want = np.cumsum(want[::-1]) % 1000 + want[seed]
        assert_same(f(x, seed), want)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(36)))


def test_a_long_call_releases_the_gil():
    """The loop ends only when Python code changes its input, so it would hang if it held the GIL."""
    flags = np.zeros(64, "int64")
    wait = mlc.jit(
        lambda flags: mlc.while_loop(lambda s: s[1].sum() == 0, lambda s: (s[0] + 1, flags * s[0]), (1, flags))[0]
    )
    wait(flags + 1)
    waiting = threading.Thread(target=wait, args=[flags], daemon=True)
    waiting.start()
    time.sleep(0.05)
    assert waiting.is_alive()
    flags[:] = 1
    waiting.join(60)
    assert not waiting.is_alive()


FORKING = """
    import gc, signal, threading, time
    def in_fork(work):
        if (child := os.fork()) == 0:
            signal.alarm(200)
            os._exit(0 if work() else 1)
        return os.waitpid(child, 0)[1]
"""


def test_a_child_forked_during_another_threads_call_works():
    code = """
        f, x = mlc.jit(lambda x, n: mlc.fori_loop(0, n, lambda i, v: v[::-1] + 1, x)), np.arange(400_000)
        f(x, 1)
        threading.Thread(target=f, args=[x, 2**62], daemon=True).start()
        for _ in range(10):
            time.sleep(0.003)
            print(in_fork(lambda: (f(x, 4) == x + 4).all() and threads() == 3))
    """
    assert in_child(code, 3, FORKING + COUNTING).split() == ["0"] * 10


@pytest.mark.slow
def test_a_child_forked_during_another_threads_compilation_can_compile():
    """The other thread is held at each place where it has a lock."""
    code = """
        from mlc.base import algebra
        from mlc.runtime import engine, native
        os.environ["MLC_CACHE"], parent = "0", os.getpid()
        for owner, name in [(native, "module"), (vars(algebra.Expr)["bounds"], "func"), (engine, "_optimized")]:
            reached, original = threading.Event(), getattr(owner, name)
            def held(*arguments):
                if os.getpid() == parent and not reached.is_set():
                    reached.set()
                    time.sleep(0.2)
                return original(*arguments)
            setattr(owner, name, held)
            f = mlc.jit(lambda x: x[1:] + 1, specs=[mlc.Spec(("n",), "int8")])
            (compiling := threading.Thread(target=f, args=[np.int8([1, 2])])).start()
            assert reached.wait(200)
            print(in_fork(lambda: f(np.int8([1, 2])) == 3 and gc.isenabled()))
            compiling.join()
            setattr(owner, name, original)
    """
    assert in_child(code, 1, FORKING).split() == ["0"] * 3


@pytest.mark.skipif(len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="needs two CPUs and Linux")
def test_the_pool_follows_the_quota_and_the_affinity_and_idles_at_no_cpu():
    code = """
        from mlc.runtime import cpus
        cpus._groups, cpus._quota = lambda root: [root], lambda group: 2
        f, x = mlc.jit(lambda x, n: mlc.fori_loop(0, n, lambda i, v: v[::-1] + 1, x)), np.arange(400_000)
        f(x, 3)
        print(threads())

        def pinned():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            return (f(x, 2) == x + 2).all() and threads() == 1
        print(in_fork(pinned))

        def states():
            tasks = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            status = [line for task in sorted(tasks) for line in open(f"/proc/self/task/{task}/status")]
            return [line for line in status if line.startswith("State") or "ctxt_switches" in line]
        for _ in range(100):  # a thread that spins is not asleep, and one that ticks is switched to
            before = states()
            time.sleep(0.25)
            if is_idle := states() == before and all("sleeping" in line for line in before[::3]):
                break
        print(is_idle)
        print(len({frozenset(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task")}))
    """
    assert in_child(code, "", FORKING + COUNTING).split() == ["2", "0", "True", "1"]
