"""The thread pool: one for this process, and one for each context of an exported model.

Workers spin for a moment after each job, then sleep. The caller works too, and never waits for a worker to wake: each
participant starts on its own share of the items, which keeps its data in its own cache from one launch to the next,
and then takes what is left of the others'. A pool runs one job at a time; a second caller works alone.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlc.base import target
from mlc.base.abi import PARALLEL_WORK, WORD, Header
from mlc.base.dtypes import I32, I64, U64
from mlc.runtime.cpus import MAX_THREADS, thread_count, thread_setting
from mlc.runtime.library import Symbol, immortal

if TYPE_CHECKING:
    from mlc.lowering.dsl import Buffer, Val
    from mlc.runtime.native import Native

SPINS = 4000  # about 0.1 ms
CHUNKS_PER_THREAD = 16
LINE = 16  # words; two cache lines, since neighbours are fetched together
_AFFINITY_WORDS = 128  # for 8,192 CPUs


class Pool(IntEnum):
    """The words of the thread pool.

    All but THREADS start as 0. Those that different threads write share no cache line.
    """

    JOB = 0  # counts up, and is odd while a job may be joined
    TASK = 1
    ARGUMENTS = 2
    ITEMS = 3
    CHUNK = 4
    PARTICIPANTS = 5
    THREADS = 6
    STATUS = 7
    IS_CLOSED = 8
    CALLERS_CPU = 9
    INSIDE = LINE  # how many workers are looking at the job
    BUSY = 2 * LINE
    STARTED_BY = 2 * LINE + 1  # the process that has the workers
    SLEEPERS = 2 * LINE + 2
    WORKERS = 2 * LINE + 3  # how many have taken a number
    MUTEX = 3 * LINE
    CONDITION = 4 * LINE
    NEXT_ITEM = 5 * LINE  # a line for each participant
    HANDLE = 5 * LINE + 1


def _share(k: Native, pool: Buffer, participant: Val) -> Val:
    """The first item of a participant's share."""
    items = pool[Pool.ITEMS]
    participants = pool[Pool.PARTICIPANTS]
    each = items / participants
    return participant * each + participant.min(items - each * participants)


def take_part(k: Native, address: Val, worker: Val) -> None:
    """Run chunks of the current job: first of this worker's own share, and then what is left of the others'."""
    pool = k.memory(address)
    participants = pool[Pool.PARTICIPANTS]
    chunk = pool[Pool.CHUNK]
    with k.range(0, (worker < participants).select(participants, 0).as_index()) as turn:
        owner = worker + k.word(turn)
        owner = (owner < participants).select(owner, owner - participants)
        next_item = k.words_at(address, owner * LINE + Pool.NEXT_ITEM)
        stop = _share(k, pool, owner + 1)
        start = k.var(next_item.atomic("add", 0, chunk))
        with k.while_(lambda: (start.value < stop) & pool.atomic("load", Pool.STATUS).eq(0)):
            end = (start.value + chunk).min(stop)
            with k.when(k.call(pool[Pool.TASK], pool[Pool.ARGUMENTS], start.value, end, worker, returns=I32).ne(0)):
                pool.atomic("xchg", Pool.STATUS, 1)
            start.value = next_item.atomic("add", 0, chunk)


def _step_aside(k: Native, pool: Buffer) -> None:
    """Leave the caller's CPU. Linux often wakes a worker there in a virtual machine, and keeps both there for long."""
    size = _AFFINITY_WORDS * WORD
    mask = k.scratch(_AFFINITY_WORDS, I64)
    cpu = k.call("sched_getcpu", returns=I32).astype(I64)
    with k.when(cpu.eq(pool.atomic("load", Pool.CALLERS_CPU)) & (cpu.astype(U64) < 8 * size)):
        word = (cpu >> 6).as_index()
        bit = k.word(1) << (cpu & 63)
        with k.when(_count_cpus(k, mask) >= pool[Pool.THREADS]), k.range(0, 2):  # out of the mask, and back into it
            mask[word] ^= bit
            k.call("sched_setaffinity", 0, size, k.address(mask), returns=I32)


def serve(k: Native, address: Val) -> None:
    """A worker's thread: wait for each job, by spinning and then asleep, and take part in it."""
    pool = k.memory(address)
    done = k.var(k.word(0))
    mutex = address + Pool.MUTEX * WORD
    worker = pool.atomic("add", Pool.WORKERS, 1) + 1

    def is_idle() -> Val:
        return (pool.atomic("load", Pool.JOB) + 1 >> 1).eq(done.value)

    with k.while_(lambda: pool.atomic("load", Pool.IS_CLOSED).eq(0)):
        spins = k.var(k.word(0))
        with k.while_(lambda: is_idle() & (spins.value < SPINS)):
            k.spin()
            spins.value += 1
        with k.when(spins.value.eq(SPINS)):
            k.call("pthread_mutex_lock", mutex, returns=I32)
            pool.atomic("add", Pool.SLEEPERS, 1)
            with k.while_(is_idle):
                k.call("pthread_cond_wait", address + Pool.CONDITION * WORD, mutex, returns=I32)
            pool.atomic("add", Pool.SLEEPERS, -1)
            k.call("pthread_mutex_unlock", mutex, returns=I32)
        if target.current().is_linux:
            with k.when(spins.value.eq(SPINS) | done.value.eq(0)):
                _step_aside(k, pool)
        pool.atomic("add", Pool.INSIDE, 1)  # first, so that the job cannot end between the test and the work
        job = pool.atomic("load", Pool.JOB)
        with k.when((job & 1).eq(1)):
            k.call("mlc_take_part", address, worker)
        pool.atomic("add", Pool.INSIDE, -1)
        done.value = job + 1 >> 1


def _start_workers(k: Native, address: Val) -> None:
    """Start the pool's threads. If the system refuses one, the others take its share."""
    pool = k.memory(address)
    pool[Pool.STARTED_BY] = k.call("getpid", returns=I32).astype(I64)
    k.call("pthread_mutex_init", address + Pool.MUTEX * WORD, 0, returns=I32)
    k.call("pthread_cond_init", address + Pool.CONDITION * WORD, 0, returns=I32)
    with k.range(1, pool[Pool.THREADS].as_index()) as worker:
        handle = k.words_at(address, k.word(worker) * LINE + Pool.HANDLE)
        with k.when(k.call("pthread_create", k.address(handle), 0, k.address("mlc_serve"), address, returns=I32).ne(0)):
            handle[0] = 0


def _wake_workers(k: Native, address: Val) -> None:
    with k.when(k.memory(address).atomic("load", Pool.SLEEPERS).ne(0)):
        k.call("pthread_mutex_lock", address + Pool.MUTEX * WORD, returns=I32)
        k.call("pthread_mutex_unlock", address + Pool.MUTEX * WORD, returns=I32)
        k.call("pthread_cond_broadcast", address + Pool.CONDITION * WORD, returns=I32)


def _await_workers(k: Native, pool: Buffer, frame: Val) -> None:
    """Wait until no worker is inside the job. Meanwhile Ctrl-C can still stop them."""
    spins = k.var(k.word(0))
    watched = k.memory(k.memory(frame)[Header.WATCHED])
    with k.while_(lambda: pool.atomic("load", Pool.INSIDE).ne(0)):
        k.spin()
        spins.value += 1
        with k.when(spins.value > SPINS):
            k.call("sched_yield", returns=I32)  # the worker may be waiting for this CPU
            with k.when(watched.atomic("load", 0).ne(0)), k.when(k.call("mlc_poll", frame).ne(0)):
                pool.atomic("xchg", Pool.STATUS, 1)


def run_job(k: Native, address: Val, task: Val, arguments: Val, items: Val, work: Val) -> Val:
    """Run a task over `items` items, with as many threads as its `work` repays. Gives 0 unless it has failed.

    The first of the task's arguments is the frame.
    """
    pool = k.memory(address)
    status = k.var(k.const(0, I32))
    alone = k.var(items > 0)
    parts = work / (PARALLEL_WORK // 2)
    participants = parts.min(items).min(pool[Pool.THREADS])
    with k.when(participants > 1), k.when(pool.atomic("xchg", Pool.BUSY, 1).eq(0)):
        alone.value = ~alone.value
        if target.current().is_linux:
            pool[Pool.CALLERS_CPU] = k.call("sched_getcpu", returns=I32).astype(I64)
        with k.when(pool[Pool.STARTED_BY].eq(0)):
            _start_workers(k, address)
        pool[Pool.TASK] = task
        pool[Pool.ARGUMENTS] = arguments
        pool[Pool.ITEMS] = items
        pool[Pool.PARTICIPANTS] = participants
        pool[Pool.STATUS] = 0
        chunks = (parts >> 2).max(participants).min(participants * CHUNKS_PER_THREAD)
        pool[Pool.CHUNK] = (items + chunks - 1) / chunks
        with k.range(0, participants.as_index()) as participant:
            pool[participant * LINE + Pool.NEXT_ITEM] = _share(k, pool, k.word(participant))
        pool.atomic("add", Pool.JOB, 1)
        _wake_workers(k, address)
        k.call("mlc_take_part", address, 0)
        pool.atomic("add", Pool.JOB, 1)
        _await_workers(k, pool, k.memory(arguments)[0])
        status.value = pool[Pool.STATUS].astype(I32)
        pool.atomic("xchg", Pool.BUSY, 0)
    with k.when(alone.value):
        status.value = k.call(task, arguments, 0, items, 0, returns=I32)
    return status.value


def close(k: Native, address: Val) -> None:
    """End the workers of a pool that has no job."""
    pool = k.memory(address)
    with k.when(pool[Pool.STARTED_BY].ne(0)):
        pool.atomic("xchg", Pool.IS_CLOSED, 1)
        pool.atomic("add", Pool.JOB, 2)
        _wake_workers(k, address)
        with k.range(1, pool[Pool.THREADS].as_index()) as worker, k.when(pool[worker * LINE + Pool.HANDLE].ne(0)):
            k.call("pthread_join", pool[worker * LINE + Pool.HANDLE], 0, returns=I32)


def allowed_cpus(k: Native) -> Val:
    """How many CPUs the calling thread may run on, and so the workers that it starts."""
    return _count_cpus(k, k.scratch(_AFFINITY_WORDS, I64)).min(MAX_THREADS)


def _count_cpus(k: Native, mask: Buffer) -> Val:
    """Fill in the mask of the CPUs that this process may use, and count them. It is 1 if the system does not say."""
    size = _AFFINITY_WORDS * WORD
    count = k.var(k.word(1))
    with k.when(k.call("sched_getaffinity", 0, size, k.address(mask), returns=I32).eq(0)):
        count.value = k.call("__sched_cpucount", size, k.address(mask), returns=I32).astype(I64)  # CPU_COUNT_S
    return count.value


ANY_POOL: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (take_part, serve, run_job)
}

# The pool of this process

_state = immortal(np.zeros(Pool.NEXT_ITEM + (MAX_THREADS + 1) * LINE, np.int64))
_ADDRESS = Symbol("pool", -(-_state.ctypes.data // (LINE * WORD)) * LINE * WORD)

# A child has none of the workers. It starts its own when it first needs them.
os.register_at_fork(after_in_child=lambda: _state.fill(0))


class Settings(NamedTuple):
    threads: int  # the most that the pool will have
    is_chosen: bool  # by the user


@cache
def settings() -> Settings:
    """What `launch` is compiled for. It is read once, when the first program that uses threads is compiled."""
    return Settings(thread_count(), is_chosen=thread_setting() is not None)


def launch(k: Native, task: Val, arguments: Val, items: Val, work: Val) -> Val:
    """Run a job on the pool of this process, whose size the first launch settles."""
    pool = k.memory(_ADDRESS)
    with k.when(pool[Pool.THREADS].eq(0)):  # a child may have been given fewer CPUs than its parent
        follows_affinity = not settings().is_chosen and target.current().is_linux
        pool[Pool.THREADS] = allowed_cpus(k).min(settings().threads) if follows_affinity else settings().threads
    return k.call("mlc_run_job", _ADDRESS, task, arguments, items, work, returns=I32)


DEFINITIONS = ANY_POOL | {"mlc_launch": launch}
