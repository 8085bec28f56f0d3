"""The stopwatch of a profile, and the code that reads it."""

import re
import time
from dataclasses import replace
from enum import IntEnum
from functools import cache

import numpy as np

from mlc.base import target
from mlc.base.abi import TICK_MARK
from mlc.base.dtypes import I32, I64
from mlc.base.errors import IRError
from mlc.lowering.dsl import Val
from mlc.runtime import engine, library
from mlc.runtime.binary import Binary
from mlc.runtime.native import Native

_NANOSECONDS = 10**9
_TICK = "mlc_tick"  # (state, number): the time from now on belongs to that number
_STATE = "mlc_stopwatch"
_MARK = re.compile(rf"^  {re.escape(TICK_MARK)}(\d+)$", re.MULTILINE)


class State(IntEnum):
    WAIT = 0  # null, or a function that returns when the device has caught up
    CURRENT = 1  # the number of what is running
    SINCE = 2
    TOTALS = 3  # for each number, its nanoseconds and how often it has started


def tick(k: Native, address: Val, number: Val) -> None:
    state = k.memory(address)
    clock = k.scratch(2, I64)
    with k.when(state[State.WAIT].ne(0)):
        k.call(state[State.WAIT], returns=I32)  # a fault stays, and the program's own wait reports it
    k.call("clock_gettime", time.CLOCK_MONOTONIC, k.address(clock), returns=I32)
    now = clock[0] * _NANOSECONDS + clock[1]
    k.words_at(address, state[State.CURRENT] * 2 + State.TOTALS)[0] += now - state[State.SINCE]
    k.words_at(address, number * 2 + State.TOTALS)[1] += 1
    state[State.CURRENT], state[State.SINCE] = number, now


@cache
def _tick() -> dict[str, int]:
    return library.build_cached({_TICK: tick}, {})


def with_ticks(binary: Binary) -> Binary:
    """The same code, but for an entry function that calls the clock at each of its marks."""
    if binary.entry_unit is None:
        hint = "Start from the module as it was before it was lowered."
        raise IRError("a program in the llvm dialect cannot be profiled", hint=hint)
    text = _MARK.sub(rf"  call i64 @{_TICK}(i64 ptrtoint (ptr @{_STATE} to i64), i64 \1)", binary.entry_unit.text)
    text += f"declare i64 @{_TICK}(i64, i64)\ndeclare void @{_STATE}()\n"
    objects = list(binary.objects)
    (objects[binary.entry_object],) = engine.object_files([binary.entry_unit._replace(text=text)], target.host(), 1)
    return replace(binary, objects=tuple(objects))


class Timer:
    """The clock for a profile of a program with this many kernels. It serves one call at a time."""

    def __init__(self, kernels: int, wait: int) -> None:
        self._words = np.zeros(State.TOTALS + 2 * (1 + kernels), np.int64)
        self._words[State.WAIT] = wait
        self.imports = {**_tick(), _STATE: self._words.ctypes.data}

    def reset(self) -> None:
        self._words[State.CURRENT :] = 0

    def totals(self) -> list[tuple[int, float]]:
        """The calls and the seconds of each kernel."""
        pairs = self._words[State.TOTALS :].reshape(-1, 2)[1:]
        return [(int(calls), int(nanoseconds) / _NANOSECONDS) for nanoseconds, calls in pairs]
