"""The stopwatch that a program calls once `time-kernels` has run on it."""

import time
from enum import IntEnum
from functools import cache

import numpy as np

from mlc.base.dtypes import I32, I64
from mlc.lowering.dsl import Val
from mlc.lowering.time_kernels import TICK
from mlc.runtime import library
from mlc.runtime.library import Native

_NANOSECONDS = 10**9


class State(IntEnum):
    WAIT = 0  # null, or a function that returns when the device has caught up
    CURRENT = 1  # the number of what is running
    SINCE = 2
    TOTALS = 3  # for each number, its nanoseconds and how often it has started


def tick(k: Native, address: Val, number: Val) -> None:
    state, clock = k.memory(address), k.scratch(2, I64)
    with k.when(state[State.WAIT].ne(0)):
        k.call(state[State.WAIT], returns=I32)  # a fault stays, and the program's own wait reports it
    k.call("clock_gettime", time.CLOCK_MONOTONIC, k.address(clock), returns=I32)
    now = clock[0] * _NANOSECONDS + clock[1]
    k.words_at(address, state[State.CURRENT] * 2 + State.TOTALS)[0] += now - state[State.SINCE]
    k.words_at(address, number * 2 + State.TOTALS)[1] += 1
    state[State.CURRENT], state[State.SINCE] = number, now


@cache
def imports() -> dict[str, int]:
    return library.build({TICK: tick}, {})


class Timer:
    """For one call of a program with this many kernels."""

    def __init__(self, kernels: int, wait: int) -> None:
        self._words = np.zeros(State.TOTALS + 2 * (1 + kernels), np.int64)
        self._words[State.WAIT] = wait
        self.address = np.array(self._words.ctypes.data, np.int64)

    def totals(self) -> list[tuple[int, float]]:
        """The calls and the seconds of each kernel."""
        pairs = self._words[State.TOTALS :].reshape(-1, 2)[1:]
        return [(int(calls), int(nanoseconds) / _NANOSECONDS) for nanoseconds, calls in pairs]
