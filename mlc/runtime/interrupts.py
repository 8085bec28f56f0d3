"""Running Python's signal handlers while the main thread is in compiled code, so that Ctrl-C stops it.

A handler of our own would be replaced by the next `signal.signal`, which Jupyter and asyncio call all the time. So a
timer raises a flag instead, which the loops of the main thread's calls watch. The first loop to see it lowers it, sets
the timer again, and lets Python run the handlers that are due. If none raises, the loop goes on. While no such loop
runs, the flag stays up and the timer's thread sleeps.

Python runs no handlers in other threads. A call there watches its own count of failures, like an exported model.
"""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from enum import IntEnum
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

from mlc.base.abi import MAX_CHECK_VALUES, STOPPED, WORD, Header
from mlc.base.dtypes import I32, I64
from mlc.runtime.library import Symbol, immortal

if TYPE_CHECKING:
    from mlc.lowering.dsl import Val
    from mlc.runtime.native import Native

PERIOD = 100_000  # microseconds; taking the GIL from a busy thread can cost 5,000


class State(IntEnum):
    """The words that the timer's thread shares with the main thread."""

    FLAG = 0
    MAIN_THREAD = 1
    HAS_TIMER = 2
    EXCEPTION = 3  # the type, the value and the traceback that a handler raised
    SEMAPHORE = 8  # on which the timer waits
    SIZE = 16


_state = immortal(np.zeros(State.SIZE, np.int64))
_STATE = Symbol("interrupts", _state.ctypes.data)


def _address(k: Native, word: int) -> Val:
    return k.word(_STATE) + word * WORD


def _reset(main_thread: int | None) -> None:
    _state.fill(0)
    _state[State.FLAG] = 1
    _state.view(np.uint64)[State.MAIN_THREAD] = main_thread or 0


_reset(threading.main_thread().ident)
os.register_at_fork(after_in_child=lambda: _reset(threading.get_ident()))


def _is_main_thread(k: Native) -> Val:
    return k.call("pthread_self").eq(k.memory(_STATE)[State.MAIN_THREAD])


def watch(k: Native, frame: Val) -> None:
    """Give a call that is about to start the word to watch."""
    own = frame + Header.FAILURES * WORD
    k.memory(frame)[Header.WATCHED] = _is_main_thread(k).select(_address(k, State.FLAG), own)


def timer(k: Native, state: Val) -> None:
    """The timer's thread: each time that it is woken, it waits for a period and raises the flag."""
    with k.while_(lambda: state.ne(0)):
        k.call("sem_wait", state + State.SEMAPHORE * WORD, returns=I32)
        k.call("usleep", PERIOD, returns=I32)
        k.memory(state).atomic("xchg", State.FLAG, 1)


def _set_timer(k: Native) -> None:
    """Lower the flag and wake the timer, whose thread the first use starts."""
    state = k.memory(_STATE)
    semaphore = _address(k, State.SEMAPHORE)
    with k.when(state[State.HAS_TIMER].eq(0)):
        state[State.HAS_TIMER] = 1
        handle = k.address(k.scratch(1, I64))
        k.call("sem_init", semaphore, 0, 0, returns=I32)
        k.call("pthread_create", handle, 0, k.address("mlc_timer"), _STATE, returns=I32)
    state.atomic("xchg", State.FLAG, 0)
    k.call("sem_post", semaphore, returns=I32)


def poll(k: Native, frame: Val) -> Val:
    """Let Python run its signal handlers, and give whether the call must stop.

    If so the flag stays up, for its other threads.
    """
    header = k.memory(frame)
    with k.when(_is_main_thread(k) & header.atomic("load", Header.FAILURES).eq(0)):
        _set_timer(k)
        gil = k.call("PyGILState_Ensure", returns=I32).astype(I64)
        with k.when(k.call("PyErr_CheckSignals", returns=I32).ne(0)):
            k.call("PyErr_Fetch", *(_address(k, State.EXCEPTION + part) for part in range(3)))
            k.call("mlc_fail", frame, STOPPED, *[0] * MAX_CHECK_VALUES)
            k.memory(_STATE).atomic("xchg", State.FLAG, 1)
        k.call("PyGILState_Release", gil)
    return header.atomic("load", Header.FAILURES)


def reraise(k: Native) -> Val:
    """If a signal handler raised during a failed call, make that the thread's exception. Return whether one did."""
    state = k.memory(_STATE)
    has_raised = _is_main_thread(k) & state[State.EXCEPTION].ne(0)
    with k.when(has_raised):
        k.call("PyErr_Restore", *(state[State.EXCEPTION + part] for part in range(3)))
        state[State.EXCEPTION] = 0
    return has_raised.astype(I64)


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (timer, poll, reraise)
}


@contextmanager
def held_back(header: ctypes.Array[ctypes.c_int64]) -> Generator[None]:
    """Let Ctrl-C stop a call that calls back into Python, and raise afterwards. Inside, ctypes would drop the error."""
    handler = signal.getsignal(signal.SIGINT)
    raised = list[BaseException]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def holding_back(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as exception:
            raised.append(exception)
            header[Header.FAILURES] = _state[State.FLAG] = 1

    signal.signal(signal.SIGINT, holding_back)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is holding_back:
            signal.signal(signal.SIGINT, handler)
        if raised:
            raise raised[0] from None
