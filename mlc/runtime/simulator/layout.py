"""The words that simulated kernels, their native support and Python share.

A device address is `BASE + window * WINDOW + offset`, which no processor can follow. Each allocation lies in the middle
of a window of its own, so one look in a table checks an access, and an overshoot finds nothing for 16 GiB.
"""

from enum import IntEnum

import numpy as np

from mlc.base.abi import WORD
from mlc.dialects.gpx import MAX_THREADS
from mlc.runtime.library import immortal

BASE = 0x5D40 << 48
WINDOW_BITS = 36
WINDOWS = 1 << 18
KERNEL_WINDOWS = 1 << 12  # the first ones, for the shared and local memory of the kernel that is running
LARGEST_ALLOCATION = 1 << WINDOW_BITS - 2
POISON = 0x7FF7  # repeated, it is a NaN in every float type, and a wild integer
MAX_LANES = 256  # of a vector that is loaded or stored
POINT_BITS = 20  # a point is an op that touches memory or waits, and they are numbered in each kernel

STATE_SYMBOL = "mlc_sim_state"


def window_start(window: int) -> int:
    return BASE + (window << WINDOW_BITS) + (1 << WINDOW_BITS - 1)


class Window(IntEnum):
    """The words that describe one window's allocation."""

    BYTES = 0  # none, once it is freed
    DATA = 1  # where the host keeps them
    STRIDE = 2  # from one thread's copy to the next, in local memory
    FREED_BYTES = 3
    SIZE = 4


class Wait(IntEnum):
    """What a thread is doing. Its record holds this, and above it the point where it waits."""

    NEW = 0
    READY = 1
    FINISHED = 2
    BARRIER = 3
    SHUFFLE = 4
    BALLOT = 5
    MMA = 6


WAIT_BITS = 3


class Thread(IntEnum):
    """The words of a simulated thread's record."""

    WAIT = 0
    FRAME = 1  # of its coroutine
    WORK = 2
    REPLY = 4  # what a warp op gives it: up to 4 floats
    OFFER = 8  # what it passes to a warp op: up to 16 floats
    SIZE = 16


class Touch(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class Fault(IntEnum):
    """Why a launch has stopped early."""

    NONE = 0
    ADDRESS = 1
    RACE = 2
    BARRIER = 3
    WARP = 4
    SPIN = 5
    FRAMES = 6


class Trace(IntEnum):
    """What is observed of a point."""

    COUNT = 0
    ADDRESSES = 1  # the first that each lane of the grid's first warp touched
    SIZE = 33


class Shuffling(IntEnum):
    """The order in which warps and lanes run."""

    FORWARD = 0
    REVERSE = 1
    RANDOM = 2


class State(IntEnum):
    # The launch, which Python describes.
    """The words that describe the launch in progress."""

    KERNEL = 0
    RESUME = 1
    PARAMETERS = 2
    BLOCKS = 3
    THREADS = 4
    FAILURES = 5  # where the host keeps that word of the kernel's header
    SHUFFLING = 6
    SEED = 7
    FIRST_BLOCK = 8
    BLOCK_STEP = 9
    FRESH = 10  # the shared and local memory, in that order
    FRESH_WORDS = 11
    SHARED_BYTES = 12  # in which races are sought
    GRAIN = 13  # the logarithm of the smallest piece of shared memory that the kernel touches
    TRACES = 14  # null, unless it is observed
    # What is running.
    BLOCK = 15
    THREAD = 16
    RECORD = 17
    WORK = 18
    ATOMICS = 19  # since the thread last waited
    EPOCH = 20  # counts barriers and blocks
    FRAMES = 21
    FRAME_BYTES = 22
    # The outcome.
    MOST_WORK = 23
    TOTAL_WORK = 24
    FAULT = 25
    POINT = 26
    ADDRESS = 27
    WIDTH = 28
    RIVAL = 29  # the stamp of the other access in a race
    # Operands that are passed in memory, a word for each lane.
    DATA = 32
    ADDRESSES = DATA + MAX_LANES
    MASK = ADDRESSES + MAX_LANES
    ESCAPE = MASK + MAX_LANES  # a jmp_buf
    SIZE = ESCAPE + 128


THREAD_BITS = (MAX_THREADS - 1).bit_length()

state = immortal(np.zeros(State.SIZE, np.int64))
records = immortal(np.zeros((MAX_THREADS, Thread.SIZE), np.int64))
windows = immortal(np.zeros((WINDOWS, Window.SIZE), np.int64))


def address_of(word: State) -> int:
    return state.ctypes.data + word * WORD
