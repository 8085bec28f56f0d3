"""The native code that runs a grid on one thread of the host.

Blocks run one after another. In a block, one warp runs to its next barrier before another starts, and in a warp one
lane runs to its next warp op before another starts. No schedule is further from lock step.
"""

from collections.abc import Callable, Generator
from contextlib import contextmanager

import numpy as np

from mlc.base.algebra import Expr
from mlc.base.dtypes import F32, F64, I32, I64, U64, DType
from mlc.dialects.gpx import WARP
from mlc.lowering.dsl import Buffer, Val
from mlc.runtime.library import immortal
from mlc.runtime.native import Native
from mlc.runtime.simulator import layout
from mlc.runtime.simulator.accesses import state_of, stop
from mlc.runtime.simulator.layout import Fault, Shuffling, State, Thread, Wait

_POISON_WORD = layout.POISON * 0x0001_0001_0001_0001
_PAGE = 4096
_M = 16
_N = 8
_K = 16
_matrices = immortal(np.zeros(_M * _K + _K * _N + _M * _N))  # an mma's a, b and c, by rows


def _record(k: Native, thread: Val) -> Buffer:
    return k.words_at(layout.records.ctypes.data, thread * Thread.SIZE)


def _field(k: Native, record: Buffer, word: Thread, dtype: DType) -> Buffer:
    return k.memory(k.address(k.words_at(k.address(record), int(word))), dtype)


def _kind(wait: Val) -> Val:
    return wait & (1 << layout.WAIT_BITS) - 1


def _diverge(k: Native, fault: Fault, **details: Val) -> None:
    """Report a divergence, unless a check has failed: that thread exits, and a card lets the others go on."""
    state = state_of(k)
    with k.when(k.memory(state[State.FAILURES])[0].eq(0)):
        stop(k, fault, **details)
    state[State.SHARED_BYTES] = 0  # from here on, a race may be an effect of the failure


@contextmanager
def _each(k: Native, count: Val | int) -> Generator[Val]:
    with k.range(0, count.as_index() if isinstance(count, Val) else count) as i:
        yield Val.of_index(k, i)


@contextmanager
def _shuffled(k: Native) -> Generator[Val]:
    """A loop over the lanes of a warp, or the warps that a block can have, in the order that was asked for."""
    state = state_of(k)
    seed = state[State.SEED] = state[State.SEED] * 6364136223846793005 + 1442695040888963407
    shuffling = state[State.SHUFFLING]
    fixed = shuffling.eq(Shuffling.REVERSE).select(k.word(-1), 0)
    step, first = (shuffling.eq(Shuffling.RANDOM).select(seed >> shift, fixed) for shift in (48, 56))
    with _each(k, WARP) as turn:
        yield first + turn * (step | 1) & WARP - 1


def frame(k: Native, size: Val, alignment: Val) -> Val:
    """Memory for a thread's coroutine. All those of a launch are as large, so only the first can move the others."""
    state = state_of(k)
    stride = size + alignment - 1 & -alignment
    with k.when((needed := stride * state[State.THREADS] + _PAGE - 1 & -_PAGE) > state[State.FRAME_BYTES]):
        k.call("free", state[State.FRAMES])
        frames = state[State.FRAMES] = k.call("aligned_alloc", _PAGE, needed)
        state[State.FRAME_BYTES] = frames.eq(0).select(0, needed)
        with k.when(frames.eq(0)):
            stop(k, Fault.FRAMES)
    own = k.memory(state[State.RECORD])[Thread.FRAME] = state[State.FRAMES] + stride * state[State.THREAD]
    return own


def _advance(k: Native, thread: Val) -> None:
    """Run a thread, if it can run, until it waits or finishes."""
    state = state_of(k)
    record = _record(k, thread)
    with k.when((wait := record[Thread.WAIT]) <= Wait.READY):
        state[State.THREAD] = thread
        state[State.RECORD] = k.address(record)
        state[State.WORK] = record[Thread.WORK]
        state[State.ATOMICS] = 0
        record[Thread.WAIT] = Wait.FINISHED
        is_new = wait.eq(Wait.NEW)
        function = is_new.select(state[State.KERNEL], state[State.RESUME])
        k.call(function, is_new.select(state[State.PARAMETERS], record[Thread.FRAME]))
        record[Thread.WORK] = state[State.WORK]


def _shuffle(k: Native, first: Val) -> None:
    with _each(k, WARP) as lane:
        record = _record(k, first + lane)
        source = _record(k, first + (record[Thread.OFFER + 1] & WARP - 1))
        _field(k, record, Thread.REPLY, I32)[0] = _field(k, source, Thread.OFFER, I32)[0]


def _ballot(k: Native, first: Val) -> None:
    bits = k.var(k.word(0))
    with _each(k, WARP) as lane:
        bits.value |= (_record(k, first + lane)[Thread.OFFER] & 1) << lane
    with _each(k, WARP) as lane:
        _record(k, first + lane)[Thread.REPLY] = bits.value


def _mma(k: Native, first: Val) -> None:
    """The fragments of m16n8k16, as the PTX manual lays them out. The sum is exact to float64, and rounded once."""
    a, b, c = (k.memory(_matrices[start:].ctypes.data, F64) for start in (0, _M * _K, _M * _K + _K * _N))

    def in_c(lane: Expr, i: int) -> Expr:
        return (lane // 4 + i // 2 * 8) * _N + lane % 4 * 2 + i % 2

    with k.range(0, WARP) as lane:
        offer = _field(k, _record(k, first + Val.of_index(k, lane)), Thread.OFFER, F32)
        group = lane // 4
        pair = lane % 4 * 2
        for i in range(8):
            a[(group + i // 2 % 2 * 8) * _K + pair + i % 2 + i // 4 * 8] = offer[i].astype(F64)
        for i in range(4):
            b[(pair + i % 2 + i // 2 * 8) * _N + group] = offer[8 + i].astype(F64)
            c[in_c(lane, i)] = offer[12 + i].astype(F64)
    with k.range(0, _M) as row:
        total = k.var(c.load(row * _N, _N))
        with k.range(0, _K) as inner:
            total.value += b.load(inner * _N, _N) * a[row * _K + inner]
        c[row * _N] = total.value
    with k.range(0, WARP) as lane:
        reply = _field(k, _record(k, first + Val.of_index(k, lane)), Thread.REPLY, F32)
        for i in range(4):
            reply[i] = c[in_c(lane, i)].astype(F32)


def exchange(k: Native, first: Val) -> Val:
    """Carry out the warp op at which the lanes wait. Gives 0 if there is none."""
    found = k.var(k.word(0))
    with _each(k, WARP) as lane:
        wait = _record(k, first + lane)[Thread.WAIT]
        found.value = (_kind(wait) > Wait.BARRIER).select(wait, found.value)
    with k.when((wanted := found.value).ne(0)):
        with _each(k, WARP) as lane, k.when((record := _record(k, first + lane))[Thread.WAIT].ne(wanted)):
            _diverge(k, Fault.WARP, thread=first)
            for word in range(Thread.OFFER, Thread.SIZE):
                record[word] = _POISON_WORD
        for kind, carry_out in ((Wait.SHUFFLE, _shuffle), (Wait.BALLOT, _ballot), (Wait.MMA, _mma)):
            with k.when(_kind(wanted).eq(kind)):
                carry_out(k, first)
        with _each(k, WARP) as lane, k.when((record := _record(k, first + lane))[Thread.WAIT].eq(wanted)):
            record[Thread.WAIT] = Wait.READY
    return wanted


def release(k: Native) -> Val:
    """Let the block pass the barrier at which it waits. Gives 0 if it has finished."""
    state = state_of(k)
    any_waits = k.var(k.word(0))
    threads = state[State.THREADS]
    wanted = _record(k, k.word(0))[Thread.WAIT]
    with _each(k, threads) as thread, k.when(_record(k, thread)[Thread.WAIT].ne(wanted)):
        _diverge(k, Fault.BARRIER)
    with _each(k, threads) as thread, k.when((record := _record(k, thread))[Thread.WAIT].ne(Wait.FINISHED)):
        record[Thread.WAIT] = Wait.READY
        any_waits.value = k.word(1)
    state[State.EPOCH] += 1
    return any_waits.value


def block(k: Native) -> None:
    """Run one block to its end, on memory that is poisoned first."""
    state = state_of(k)
    threads = state[State.THREADS]
    fresh = k.memory(state[State.FRESH])
    with k.range(0, state[State.FRESH_WORDS].as_index()) as word:
        fresh[word] = _POISON_WORD
    with _each(k, threads + WARP - 1 & -WARP) as thread:
        record = _record(k, thread)
        record[Thread.WAIT] = (thread < threads).select(k.word(Wait.NEW), Wait.FINISHED)
        record[Thread.WORK] = 0
    in_block = k.var(k.word(1))
    with k.while_(lambda: in_block.value.ne(0)):
        with _shuffled(k) as warp:
            in_warp = k.var((warp * WARP < threads).astype(I64))
            with k.while_(lambda: in_warp.value.ne(0)):
                with _shuffled(k) as lane:
                    _advance(k, warp * WARP + lane)
                in_warp.value = k.call("mlc_sim_exchange", warp * WARP)
        in_block.value = k.call("mlc_sim_release")
    with _each(k, threads) as thread:
        work = _record(k, thread)[Thread.WORK]
        state[State.MOST_WORK] = state[State.MOST_WORK].max(work)
        state[State.TOTAL_WORK] += work


def grid(k: Native) -> None:
    """Run every block, in the order that was asked for."""
    state = state_of(k)
    state[State.EPOCH] += 1
    with _each(k, blocks := state[State.BLOCKS]) as turn:
        number = (state[State.FIRST_BLOCK] + turn * state[State.BLOCK_STEP]).astype(U64)
        state[State.BLOCK] = number.floor_remainder(blocks.astype(U64)).astype(I64)
        k.call("mlc_sim_block")


def guard(k: Native, function: Val) -> None:
    """Call a function, from which a fault jumps back. It is passed by address, so that LLVM cannot inline it here."""
    with k.when(k.call("_setjmp", layout.address_of(State.ESCAPE), returns=I32).eq(0)):
        k.call(function)


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_sim_{define.__name__}": define for define in (frame, exchange, release, block, grid, guard)
}
