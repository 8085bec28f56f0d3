"""Ctrl-C and other signals. They go only to children that a test has started."""

import signal
import threading
import time

import numpy as np
import pytest

import mlc
from mlc.lowering.llvm import polls
from tests.helpers import assert_same
from tests.runtime.children import in_child, start_child

# Each takes a limit, and runs for years if that is FOR_EVER.
LOOPS = """
    import signal, sys, threading, time
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has background jobs ignore it
    FOR_EVER = 2**62
    def churn(s): return s * 31 % 1009 + 1
    def scalar_while(n):
        return mlc.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, churn(s[1])), (n * 0, n * 0))[1]
    def tensor_while(n):
        step = lambda s: (s[0] + 1, churn(s[1][::-1]))
        return mlc.while_loop(lambda s: s[0] < n, step, (n * 0, np.arange(200_000)))[1].sum()
    def counted(n): return mlc.fori_loop(0, n, lambda i, s: churn(s + i), n * 0)
    def counted_by_a_carry(n): return mlc.fori_loop(0, 2, lambda i, s: s + counted(s), n)
    def in_lanes(chosen): return lambda n: mlc.vmap(scalar_while)(mlc.where(chosen, n, 3)).sum()
    every_lane, last_lane = in_lanes(np.arange(50_000) >= 0), in_lanes(np.arange(50_000) == 49_999)
    def counted_lanes(n): return mlc.vmap(lambda x: mlc.fori_loop(0, n, lambda i, s: churn(s), x))(np.arange(999)).sum()
    def fused_sum(n): return (mlc.arange(mlc.minimum(n, 2**47)) % 7).sum()
"""
ON_CPU = "scalar_while tensor_while counted counted_by_a_carry every_lane last_lane counted_lanes fused_sum"


def interrupt_each(names, target):
    """The child's own CPU time measures the delay, since other processes can stretch the clock's."""
    code = f"""
        for name in {names!r}:
            f = mlc.jit(globals()[name], target={target!r})
            before = f(np.int64(5))
            try:
                print(name)
                f(np.int64(FOR_EVER))
            except KeyboardInterrupt:
                stopped = time.process_time()
                print(f(np.int64(5)) == before, stopped)
    """
    with start_child(code, 3, LOOPS) as child:
        watchdog = threading.Timer(300, child.kill)
        watchdog.start()
        try:
            for name in names:
                assert child.stdout.readline().strip() == name, child.stderr.read()
                started = cpu_time(child.pid)
                while (sent := cpu_time(child.pid)) < started + 0.15:
                    assert child.poll() is None, child.stderr.read()
                    time.sleep(0.01)
                child.send_signal(signal.SIGINT)
                works, stopped = child.stdout.readline().split()
                assert works == "True" and float(stopped) - sent < 1, name
            assert child.wait() == 0 and child.stderr.read() == ""
        finally:
            watchdog.cancel()
            child.kill()


def cpu_time(pid):
    return time.clock_gettime(~pid << 3 | 2)  # Linux's number for a process's clock


def test_ctrl_c_stops_every_kind_of_loop():
    interrupt_each(ON_CPU.split(), "cpu")


@pytest.mark.slow
def test_ctrl_c_stops_a_loop_on_a_gpus_host():
    interrupt_each(["scalar_while", "counted", "tensor_while"], "cuda-sim")


def test_handlers_run_as_they_would_in_python_code():
    code = """
        f = mlc.jit(last_lane)
        expected = f(np.int64(2_000_000))

        def after(seconds, handler):
            signal.signal(signal.SIGALRM, lambda *_: handler())
            signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

        # One that returns lets the call go on, and may call the same function.
        seen = []
        after(0.02, lambda: seen.append(f(np.int64(2))))
        while len(seen) < 3:
            assert f(np.int64(2_000_000)) == expected
        after(0, None)
        assert set(map(int, seen)) == {f(np.int64(2)).item()}

        # One that raises ends it with its own exception, here on the third signal.
        def third():
            seen.append(None)
            if seen.count(None) == 3:
                raise TimeoutError("mine")
        after(0.05, third)
        try: f(np.int64(FOR_EVER))
        except TimeoutError as error: print(error)
        after(0, None)

        # The next error is the program's own.
        try: mlc.jit(lambda x, i: x[i])(np.arange(3), 3)
        except IndexError: print("index")

        # Ctrl-C stops the main thread alone, and a daemon's endless call does not hold up the exit.
        other = threading.Thread(target=f, args=[np.int64(FOR_EVER)], daemon=True)
        other.start()
        for wait in (other.join, lambda: f(np.int64(FOR_EVER))):
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            try: wait()
            except KeyboardInterrupt: print("stopped")
        print(other.ident in sys._current_frames(), f(np.int64(2_000_000)) == expected)

        # A child has a timer of its own.
        if (child := os.fork()) == 0:
            after(0.05, lambda: os._exit(7))
            f(np.int64(FOR_EVER))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert in_child(code, 2, LOOPS).split() == ["mine", "index", "stopped", "stopped", "True", "True", "7"]


@pytest.mark.parametrize(
    "function, shape, watches",
    [
        (lambda x: np.cumsum(x * 2), ("n",), False),
        (lambda x: mlc.fori_loop(0, 1000, lambda i, v: v * v + 1, x), (), False),
        (lambda x: mlc.fori_loop(0, 10**9, lambda i, v: v * v + 1, x), (), True),
    ],
    ids=["walks a buffer", "short", "long"],
)
def test_only_a_loop_that_may_be_long_watches(function, shape, watches):
    assert ("mlc_poll" in mlc.emit(mlc.jit(function).trace(mlc.Spec(shape, "int64")), "llvm")) == watches


def test_a_loop_in_strips_makes_the_same_trips(monkeypatch):
    def sums(low, high, x):
        return mlc.fori_loop(low, high, lambda i, s: s * 3 + i, low), (x[:, None] * x % 5).sum(0)

    monkeypatch.setenv("MLC_CACHE", "0")
    monkeypatch.setattr(polls, "STRIP_OPS", 100)
    monkeypatch.setattr(polls, "CHEAP_OPS", 0)
    f = mlc.jit(sums, specs=[mlc.Spec((), "int64"), mlc.Spec((), "int64"), mlc.Spec(("n",), "int64")])
    for low, count in [(-40, n) for n in range(-1, 70)] + [(2**63 - 100, 99), (-(2**63), 99)]:
        x, total = np.arange(max(count, 0)), low
        for i in range(low, low + count):
            total = (total * 3 + i + 2**63) % 2**64 - 2**63
        assert_same(f(np.int64(low), np.int64(low + count), x), (np.int64(total), (x[:, None] * x % 5).sum(0)))
