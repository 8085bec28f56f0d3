"""The native code that checks each access of a kernel, and finds the host's copy of what it touches.

Each grain of shared memory remembers who has read, written and updated it since the last barrier: the first thread of
each kind, and one other. That is enough to find a rival for any thread, so a race is seen in whatever order they run.
"""

from collections.abc import Callable

import numpy as np

from mlc.base.dtypes import I8, I32, U64
from mlc.dialects.gpx import MAX_SHARED_BYTES, MAX_THREADS, WARP
from mlc.lowering.dsl import Buffer, Val
from mlc.runtime.library import immortal
from mlc.runtime.native import Native
from mlc.runtime.simulator import layout
from mlc.runtime.simulator.layout import Fault, State, Touch, Trace, Window

MAX_ATOMICS = 1 << 24  # that a thread may run without waiting, before it is taken to be spinning

_STAMPS = 2 * len(Touch)  # for each grain; a stamp is an epoch, a point and a thread
_shadow = immortal(np.zeros((MAX_SHARED_BYTES, _STAMPS), np.int64))


def state_of(k: Native) -> Buffer:
    return k.memory(layout.state.ctypes.data)


def stop(k: Native, fault: Fault, **details: Val | int) -> None:
    """End the launch, with these words of the state set."""
    state = state_of(k)
    for name, value in {"fault": int(fault), **details}.items():
        state[State[name.upper()]] = value
    k.call("_longjmp", layout.address_of(State.ESCAPE), 1)


def locate(k: Native, address: Val, width: Val, alignment: Val, point: Val) -> Val:
    """The host's address for an access of a kernel. One that is out of bounds or misaligned stops the launch."""
    state = state_of(k)
    number = ((address - layout.BASE).astype(U64) >> layout.WINDOW_BITS).min(layout.WINDOWS - 1).astype(address.dtype)
    window = k.words_at(layout.windows.ctypes.data, number * Window.SIZE)
    offset = address - (number << layout.WINDOW_BITS) - layout.window_start(0)
    is_inside = (offset >= 0) & (width > 0) & (width <= window[Window.BYTES] - offset)
    with k.when((~is_inside | (address & alignment - 1).ne(0)) & width.ne(0)):
        stop(k, Fault.ADDRESS, point=point, address=address, width=width)
    thread = state[State.THREAD]
    with k.when(state[State.TRACES].ne(0)):
        trace = k.words_at(state[State.TRACES], point * Trace.SIZE)
        trace[Trace.COUNT] += 1
        with k.when(state[State.BLOCK].eq(0) & (thread < WARP)):
            first = k.words_at(k.address(trace), thread + Trace.ADDRESSES)
            first[0] = first[0].eq(0).select(address, first[0])
    return window[Window.DATA] + thread * window[Window.STRIDE] + offset


def _watch(k: Native, touch: Touch, address: Val, width: Val, point: Val, host: Val, data: Val | None = None) -> None:
    """Look for a race, if the memory is shared. Threads may all write the same `data`."""
    state = state_of(k)
    offset = host - state[State.FRESH]
    with k.when(offset.astype(U64) < state[State.SHARED_BYTES].astype(U64)):
        thread, grain = state[State.THREAD], state[State.GRAIN]
        epoch = state[State.EPOCH] << layout.POINT_BITS + layout.THREAD_BITS
        own = epoch | point << layout.THREAD_BITS | thread

        def is_rival(stamp: Val) -> Val:
            return (stamp >= epoch) & (stamp & MAX_THREADS - 1).ne(thread)

        with k.range(0, (width >> grain).as_index()) as i:
            piece = Val.of_index(k, i)
            stamps = k.words_at(_shadow.ctypes.data, ((offset >> grain) + piece) * _STAMPS)
            for other in Touch:
                if other == touch != Touch.WRITE:
                    continue
                with k.when((first := stamps[2 * other]) >= epoch):
                    rival = is_rival(first).select(first, stamps[2 * other + 1])
                    start = piece << grain
                    is_race = k.var(is_rival(rival))
                    if data is not None and other == touch:
                        with k.when(is_race.value):
                            size = k.word(1) << grain
                            is_race.value = k.call("memcmp", host + start, data + start, size, returns=I32).ne(0)
                    with k.when(is_race.value):
                        stop(k, Fault.RACE, point=point, address=address + start, width=width, rival=rival)
            first = stamps[2 * touch]
            second = stamps[2 * touch + 1]
            stamps[2 * touch] = (first >= epoch).select(first, own)
            stamps[2 * touch + 1] = is_rival(first).select(own, second)


def read(k: Native, address: Val, width: Val, alignment: Val, point: Val) -> Val:
    host = locate(k, address, width, alignment, point)
    _watch(k, Touch.READ, address, width, point, host)
    return host


def write(k: Native, address: Val, width: Val, alignment: Val, point: Val, data: Val) -> None:
    host = locate(k, address, width, alignment, point)
    _watch(k, Touch.WRITE, address, width, point, host, data)
    k.call("memmove", host, data, width)


def update(k: Native, address: Val, width: Val, alignment: Val, point: Val) -> Val:
    """The host's address for an atomic access, which also counts towards the limit on spinning."""
    host = locate(k, address, width, alignment, point)
    state = state_of(k)
    _watch(k, Touch.ATOMIC, address, width, point, host)
    state[State.ATOMICS] += 1
    with k.when(state[State.ATOMICS] > MAX_ATOMICS):
        stop(k, Fault.SPIN, point=point, address=address, width=width)
    return host


def _each_active_lane(k: Native, lanes: Val, width: Val, access: Callable[[Val, Val], object]) -> None:
    """`access` is given the lane's address on the device, and that of its data."""
    with k.range(0, lanes.as_index()) as lane, k.when(k.memory(layout.address_of(State.MASK), I8)[lane].ne(0)):
        address = k.memory(layout.address_of(State.ADDRESSES))[lane]
        access(address, Val.of_index(k, lane) * width + layout.address_of(State.DATA))


def gather(k: Native, lanes: Val, width: Val, point: Val) -> None:
    def load(address: Val, data: Val) -> None:
        k.call("memmove", data, k.call("mlc_sim_read", address, width, width, point), width)

    _each_active_lane(k, lanes, width, load)


def scatter(k: Native, lanes: Val, width: Val, point: Val) -> None:
    _each_active_lane(k, lanes, width, lambda at, data: k.call("mlc_sim_write", at, width, width, point, data))


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_sim_{define.__name__}": define for define in (locate, read, write, update, gather, scatter)
}
