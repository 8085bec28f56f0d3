"""How compiled code and the runtime talk: one frame of 64-bit words for each call in progress.

    header | inputs | results | slots | the slots of each worker thread

An input is its data's address, a cell that holds a Python scalar's value, and each dynamic size. A result is the
address of the slot that holds it, and each dynamic size. The entry function takes the frame and returns 0, or 1
after recording an error in the header.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from mlc.base.errors import Place
from mlc.base.spec import Port

WORD = 8
ENTRY = "mlc_main"
SEED = "mlc.seed"  # the state input of a module's random numbers, which starts as the executable's seed
PARALLEL_WORK = 150_000  # additions; a smaller job is done before a second thread could help
MAX_CHECK_VALUES = 6  # the most values that a check's message can show
STOPPED = 0  # in place of a check's number, when the call was asked to stop
RAISED = -100  # and when Python has raised in `ctl.send`, with the exception as its values

TICK_MARK = "; mlc.tick "  # in LLVM IR, before a number: a comment, in whose place a profile reads the clock

MAX_KERNEL_ARGUMENTS = 500  # A GPU kernel can be passed 4 KiB.

# Attributes of the entry function in the llvm dialect.
CONSTANTS = "mlc.constants"
SLOTS = "mlc.slots"
WORKER_SLOTS = "mlc.worker_slots"
KEEPS_GIL = "mlc.keeps_gil"  # a call always returns so soon that releasing the GIL would cost more than it gives
TIMED = "mlc.timed"  # what each number of an `llx.tick` stands for
GLUE = "mlc.glue"  # it spends its time in the many kernels that it calls, so its own code is not worth optimising

UPDATES_MEMORY = "mlc.updates_memory"  # on any function: it reads a buffer that it also writes


class Header(IntEnum):
    """Where each field of a frame's header begins, in words."""

    WATCHED = 0  # the address of a word that long loops watch: unless it is 0, they call mlc_poll
    FAILURES = 1  # how many checks have failed
    ERROR = 2  # the number of the first, from 1, and six words of its values
    CONSTANTS = 9  # the address of the constants' addresses
    SIZE = 10


class SlotField(IntEnum):
    """Where each field of a slot is, in words."""

    DATA = 0
    CAPACITY = 1  # in bytes
    ALLOCATION = 2  # what malloc returned, before alignment
    SIZE = 3


class Site(NamedTuple):
    """A check that can fail. Compiled code reports only its number and values."""

    error: str
    message: str
    place: Place | None


class Unit(NamedTuple):
    """A module of LLVM IR that becomes one object file."""

    text: str
    needs_all_passes: bool


class Timed(NamedTuple):
    """A call of a kernel in the entry function, as a profile describes it."""

    name: str
    ops: tuple[str, ...]
    shapes: tuple[tuple[int | None, ...], ...]
    place: Place | None


def dynamic_axes(port: Port) -> list[int]:
    return [axis for axis, size in enumerate(port.shape) if not isinstance(size, int)]


@dataclass(frozen=True)
class FrameLayout:
    """Where each part of a frame begins, in words."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    slots: int

    @staticmethod
    def of(inputs: Sequence[Port], outputs: Sequence[Port]) -> "FrameLayout":
        starts = [int(Header.SIZE)]
        for fixed, ports in ((2, inputs), (1, outputs)):
            for port in ports:
                starts.append(starts[-1] + fixed + len(dynamic_axes(port)))
        return FrameLayout(tuple(starts[: len(inputs)]), tuple(starts[len(inputs) : -1]), starts[-1])
