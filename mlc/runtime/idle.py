"""What is kept between calls, within one budget for the process: idle frames, and a stash of large buffers.

Memory that has been touched is several times faster to fill than fresh pages, so it pays to keep it. A program keeps
its frames, and a frame keeps its buffers while all frames together hold at most `FRAME_BUDGET`. Other large buffers,
and those of results that have died, go to the stash, where any program finds them and the oldest drop out.

Both are shelves: rows of words that threads exchange atomically, so that nothing here needs a lock or the GIL.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from mlc.base import target
from mlc.base.abi import WORD, SlotField
from mlc.base.dtypes import I32
from mlc.runtime import memory
from mlc.runtime.library import Symbol, immortal

if TYPE_CHECKING:
    from mlc.lowering.dsl import Buffer, Val
    from mlc.runtime.native import Native

FRAME_BUDGET = 32 << 20  # bytes
STASH_BUDGET = 192 << 20
SHELF = 32  # frames of one program, or blocks in the stash
SMALL = 16 << 10  # bytes; a frame always keeps such a buffer, and it does not count
MIN_STASHED = 128 << 10  # malloc is as quick for a smaller block
_MIN_UNMAPPED = 1 << 20  # of a block whose pages go back to the system, which `free` alone does not ensure
_MADV_DONTNEED = 4


class Held(IntEnum):
    """The counters of how many bytes are kept between calls."""

    BY_FRAMES = 0
    BY_STASH = 1


held = immortal(np.zeros(len(Held), np.int64))
_HELD = Symbol("held", held.ctypes.data)
_STASH = Symbol("stash", immortal(np.zeros(SHELF, np.int64)).ctypes.data)


class Frames(IntEnum):
    """The words that describe a program's frames."""

    WORDS = 0  # of one frame. One more follows them: the bytes that it has added to `Held.BY_FRAMES`
    FIRST_SLOT = 1
    SLOTS = 2
    SHELF = 3


def _shelve(k: Native, shelf: Buffer, item: Val) -> Val:
    """Put an item first, and move the others along up to a gap. Gives the one that drops off the end, or null."""
    moving = k.var(item)
    position = k.var(k.word(0))
    with k.while_(lambda: moving.value.ne(0) & (position.value < SHELF)):
        moving.value = shelf.atomic("xchg", position.value.as_index(), moving.value)
        position.value += 1
    return moving.value


def _take(k: Native, shelf: Buffer, position: Val) -> Val:
    """Remove the item at a position of a shelf and give it, or null if there is none."""
    item = k.var(shelf.atomic("load", position.as_index()))
    with k.when(item.value.ne(0)):
        item.value = shelf.atomic("xchg", position.as_index(), 0)
    return item.value


def discard(k: Native, block: Val) -> None:
    """Free a block that was counted as stashed. It may be null."""
    with k.when(block.ne(0)):
        capacity = k.memory(block)[0]
        k.memory(_HELD).atomic("add", Held.BY_STASH, 0 - capacity)
        if target.current().is_linux:
            with k.when(capacity >= _MIN_UNMAPPED):
                first_page = (block + memory.PAGE) & -memory.PAGE
                k.call("madvise", first_page, (capacity & -memory.PAGE) - memory.PAGE, _MADV_DONTNEED, returns=I32)
        k.call("free", block)


def shrink_stash(k: Native, limit: Val) -> None:
    """Discard the oldest blocks, until at most `limit` bytes are left."""
    position = k.var(k.word(SHELF))
    with k.while_(lambda: (position.value > 0) & (k.memory(_HELD).atomic("load", Held.BY_STASH) > limit)):
        position.value -= 1
        k.call("mlc_discard", _take(k, k.memory(_STASH), position.value))


def release(k: Native, block: Val) -> None:
    """Stash or free a block. It may be null."""
    with k.when(block.ne(0)):
        capacity = k.memory(block)[0]
        is_worth_keeping = (capacity >= MIN_STASHED) & (capacity <= STASH_BUDGET)
        with k.when(is_worth_keeping):
            k.call("mlc_shrink_stash", STASH_BUDGET - capacity)
            k.memory(_HELD).atomic("add", Held.BY_STASH, capacity)
            k.call("mlc_discard", _shelve(k, k.memory(_STASH), block))
        with k.when(~is_worth_keeping):
            k.call("free", block)


def allocate(k: Native, capacity: Val) -> Val:
    """A block from the stash that is at most a quarter too large, or else a fresh one."""
    stash = k.memory(_STASH)
    block = k.var(k.word(0))
    position = k.var(k.word(0))
    with k.while_(lambda: (capacity >= MIN_STASHED) & block.value.eq(0) & (position.value < SHELF)):
        candidate = _take(k, stash, position.value)
        with k.when(candidate.ne(0)):
            spare = k.memory(candidate)[0] - capacity
            fits = (spare >= 0) & (spare <= capacity >> 2)
            with k.when(fits):
                block.value = candidate
                k.memory(_HELD).atomic("add", Held.BY_STASH, 0 - k.memory(candidate)[0])
            with k.when(~fits):
                k.call("mlc_discard", stash.atomic("xchg", position.value.as_index(), candidate))
        position.value += 1
    with k.when(block.value.eq(0)):
        block.value = memory.allocate_fresh(k, capacity)
    return block.value


def _shelf_of(k: Native, frames: Val) -> Buffer:
    return k.words_at(frames, Frames.SHELF)


def take_frame(k: Native, frames: Val) -> Val:
    """An idle frame or a new one, for this thread alone. Null if memory has run out."""
    frame = k.var(k.word(0))
    position = k.var(k.word(0))
    with k.while_(lambda: frame.value.eq(0) & (position.value < SHELF)):
        frame.value = _take(k, _shelf_of(k, frames), position.value)
        position.value += 1
    with k.when(frame.value.eq(0)):
        frame.value = k.call("calloc", k.memory(frames)[Frames.WORDS] + 1, WORD)
    return frame.value


def _for_large_slots(k: Native, frames: Val, frame: Val, visit: Callable[[Buffer], None]) -> None:
    with k.range(0, k.memory(frames)[Frames.SLOTS].as_index()) as number:
        slot = k.words_at(frame, k.word(number * SlotField.SIZE) + k.memory(frames)[Frames.FIRST_SLOT])
        with k.when(slot[SlotField.CAPACITY] > SMALL):
            visit(slot)


def _count(k: Native, frames: Val, frame: Val, size: Val) -> None:
    """Record how many bytes a frame holds."""
    counted = k.words_at(frame, k.memory(frames)[Frames.WORDS])
    with k.when(counted[0].ne(size)):
        k.memory(_HELD).atomic("add", Held.BY_FRAMES, size - counted[0])
        counted[0] = size


def give_up_buffers(k: Native, frames: Val, frame: Val) -> None:
    """Move a frame's large buffers to the stash."""

    def give_up(slot: Buffer) -> None:
        k.call("mlc_release", slot[SlotField.ALLOCATION])
        memory.clear(k, k.address(slot))

    _for_large_slots(k, frames, frame, give_up)
    _count(k, frames, frame, k.word(0))


def keep_within_budget(k: Native, frames: Val, frame: Val) -> None:
    """Count a frame's large buffers after a call, and give them up if all frames together hold too much."""
    size = k.var(k.word(0))

    def add(slot: Buffer) -> None:
        size.value += slot[SlotField.CAPACITY]

    _for_large_slots(k, frames, frame, add)
    _count(k, frames, frame, size.value)
    with k.when(size.value.ne(0) & (k.memory(_HELD).atomic("load", Held.BY_FRAMES) > FRAME_BUDGET)):
        k.call("mlc_give_up_buffers", frames, frame)


def free_frame(k: Native, frames: Val, frame: Val) -> None:
    layout = k.memory(frames)
    k.call("mlc_give_up_buffers", frames, frame)
    k.call("mlc_free_slots", frame + layout[Frames.FIRST_SLOT] * WORD, layout[Frames.SLOTS])
    k.call("free", frame)


def put_frame(k: Native, frames: Val, frame: Val) -> None:
    """Keep a frame for a later call. If the shelf is full, the oldest is freed."""
    surplus = _shelve(k, _shelf_of(k, frames), frame)
    with k.when(surplus.ne(0)):
        k.call("mlc_free_frame", frames, surplus)


def free_frames(k: Native, frames: Val) -> None:
    """Free a program's idle frames. Calls may be in progress."""
    with k.range(0, SHELF) as position:
        frame = _take(k, _shelf_of(k, frames), k.word(position))
        with k.when(frame.ne(0)):
            k.call("mlc_free_frame", frames, frame)


STASH: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (discard, shrink_stash, release, allocate)
}
FRAMES: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (give_up_buffers, free_frame, free_frames)
}
