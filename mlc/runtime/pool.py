"""The thread pool.

Workers spin for a moment after each job, then sleep. The caller works too, and never waits for a worker to wake: each
participant starts on its own share of the items, which keeps its data in its own cache from one launch to the next,
and then takes what is left of the others'. The pool runs one job at a time; a second caller works alone.
"""

import os
from collections.abc import Callable
from enum import IntEnum
from functools import cache

import numpy as np

from mlc.base.abi import PARALLEL_WORK, WORD
from mlc.base.dtypes import I32, I64
from mlc.base.errors import DomainError
from mlc.lowering.dsl import Buffer, Val
from mlc.runtime.library import Native, immortal

MAX_THREADS = 1024
SPINS = 4000  # about 0.1 ms
CHUNKS_PER_THREAD = 16
_LINE = 16  # words; two cache lines, since neighbours are fetched together


class Pool(IntEnum):
    """Words that different threads write lie on different cache lines."""

    JOB = 0  # counts up, and is odd while a job may be joined
    TASK = 1
    ARGUMENTS = 2
    ITEMS = 3
    CHUNK = 4
    PARTICIPANTS = 5
    INSIDE = _LINE  # how many workers are looking at the job
    STATUS = _LINE + 1
    BUSY = 2 * _LINE
    STARTED = 2 * _LINE + 1
    SLEEPERS = 2 * _LINE + 2
    MUTEX = 3 * _LINE
    CONDITION = 4 * _LINE
    NEXT_ITEM = 5 * _LINE  # for each participant


_state = immortal(np.zeros(Pool.NEXT_ITEM + (MAX_THREADS + 1) * _LINE, np.int64))
_ADDRESS = -(-_state.ctypes.data // (_LINE * WORD)) * _LINE * WORD
_MUTEX, _CONDITION = _ADDRESS + Pool.MUTEX * WORD, _ADDRESS + Pool.CONDITION * WORD

# A child has none of the workers. It starts its own when it first needs them.
os.register_at_fork(after_in_child=lambda: _state.fill(0))


@cache
def thread_count() -> int:
    """MLC_NUM_THREADS, or else the number of CPUs that this process may use."""
    setting = os.environ.get("MLC_NUM_THREADS", "").strip()
    if not setting:
        return min(
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS
        )
    if not (setting.isascii() and setting.isdigit() and len(setting) < 10 and 1 <= int(setting) <= MAX_THREADS):
        raise DomainError(f"MLC_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting)


def _share(k: Native, pool: Buffer, participant: Val) -> Val:
    """The first item of a participant's share."""
    items, participants = pool[Pool.ITEMS], pool[Pool.PARTICIPANTS]
    each = items / participants
    return participant * each + participant.min(items - each * participants)


def take_part(k: Native, worker: Val) -> None:
    pool = k.memory(_ADDRESS)
    participants, chunk = pool[Pool.PARTICIPANTS], pool[Pool.CHUNK]
    with k.range(0, (worker < participants).select(participants, 0).as_index()) as turn:
        owner = worker + Val.of_index(k, turn)
        owner = (owner < participants).select(owner, owner - participants)
        next_item, stop = k.words_at(_ADDRESS, owner * _LINE + Pool.NEXT_ITEM), _share(k, pool, owner + 1)
        start = k.var(next_item.atomic("add", 0, chunk))
        with k.while_(lambda: start.value < stop):
            end = (start.value + chunk).min(stop)
            with k.when(k.call(pool[Pool.TASK], pool[Pool.ARGUMENTS], start.value, end, worker, returns=I32).ne(0)):
                pool.atomic("xchg", Pool.STATUS, 1)
            start.value = next_item.atomic("add", 0, chunk)


def serve(k: Native, worker: Val) -> None:
    pool, done = k.memory(_ADDRESS), k.var(k.word(0))

    def is_idle() -> Val:
        return (pool.atomic("load", Pool.JOB) + 1 >> 1).eq(done.value)

    with k.while_(lambda: worker.ne(0)):
        spins = k.var(k.word(0))
        with k.while_(lambda: is_idle() & (spins.value < SPINS)):
            k.spin()
            spins.value += 1
        with k.when(spins.value.eq(SPINS)):
            k.call("pthread_mutex_lock", _MUTEX, returns=I32)
            pool.atomic("add", Pool.SLEEPERS, 1)
            with k.while_(is_idle):
                k.call("pthread_cond_wait", _CONDITION, _MUTEX, returns=I32)
            pool.atomic("add", Pool.SLEEPERS, -1)
            k.call("pthread_mutex_unlock", _MUTEX, returns=I32)
        pool.atomic("add", Pool.INSIDE, 1)  # first, so that the job cannot end between the test and the work
        job = pool.atomic("load", Pool.JOB)
        with k.when((job & 1).eq(1)):
            k.call("mlc_take_part", worker)
        pool.atomic("add", Pool.INSIDE, -1)
        done.value = job + 1 >> 1


def _start_workers(k: Native) -> None:
    """If the system refuses a thread, the others take its share."""
    k.call("pthread_mutex_init", _MUTEX, 0, returns=I32)
    k.call("pthread_cond_init", _CONDITION, 0, returns=I32)
    handle = k.address(k.scratch(1, I64))
    with k.range(1, thread_count()) as worker:
        k.call("pthread_create", handle, 0, k.address("mlc_serve"), Val.of_index(k, worker), returns=I32)


def launch(k: Native, task: Val, arguments: Val, items: Val, work: Val) -> Val:
    pool, status, alone = k.memory(_ADDRESS), k.var(k.const(0, I32)), k.var(items > 0)
    parts = work / (PARALLEL_WORK // 2)
    participants = parts.min(items).min(thread_count())
    with k.when(participants > 1), k.when(pool.atomic("xchg", Pool.BUSY, 1).eq(0)):
        alone.value = ~alone.value
        with k.when(pool[Pool.STARTED].eq(0)):
            pool[Pool.STARTED] = 1
            _start_workers(k)
        pool[Pool.TASK], pool[Pool.ARGUMENTS], pool[Pool.ITEMS] = task, arguments, items
        pool[Pool.PARTICIPANTS], pool[Pool.STATUS] = participants, 0
        chunks = (parts >> 2).max(participants).min(participants * CHUNKS_PER_THREAD)
        pool[Pool.CHUNK] = (items + chunks - 1) / chunks
        with k.range(0, participants.as_index()) as participant:
            pool[participant * _LINE + Pool.NEXT_ITEM] = _share(k, pool, Val.of_index(k, participant))
        pool.atomic("add", Pool.JOB, 1)
        with k.when(pool.atomic("load", Pool.SLEEPERS).ne(0)):
            k.call("pthread_mutex_lock", _MUTEX, returns=I32)
            k.call("pthread_mutex_unlock", _MUTEX, returns=I32)
            k.call("pthread_cond_broadcast", _CONDITION, returns=I32)
        k.call("mlc_take_part", 0)
        pool.atomic("add", Pool.JOB, 1)
        spins = k.var(k.word(0))
        with k.while_(lambda: pool.atomic("load", Pool.INSIDE).ne(0)):
            k.spin()
            spins.value += 1
            with k.when(spins.value > SPINS):  # the worker may be waiting for this CPU
                k.call("sched_yield", returns=I32)
        status.value = pool[Pool.STATUS].astype(I32)
        pool.atomic("xchg", Pool.BUSY, 0)
    with k.when(alone.value):
        status.value = k.call(task, arguments, 0, items, 0, returns=I32)
    return status.value


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (take_part, serve, launch)
}
