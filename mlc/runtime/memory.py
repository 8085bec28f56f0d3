"""The native code behind slots and results.

A large result leaves with its slot's buffer instead of being copied. When its array dies the buffer goes to a small
stash, from which the next call takes it: memory that has been touched is several times faster to fill than fresh pages.
"""

from collections.abc import Callable

import numpy as np

from mlc.base import target
from mlc.base.abi import Header, Slot
from mlc.base.constants import ALIGNMENT
from mlc.base.dtypes import I32, U64
from mlc.lowering.dsl import Val
from mlc.runtime.library import Native, Symbol, immortal

PAGE = 4096
STASHED_BLOCKS = 4
STASHED_BYTES = (128 << 10, 64 << 20)  # the smallest and the largest block worth keeping
HUGE_PAGE_BYTES = 4 << 20
MAX_GROWTH = 256 << 20
_MADV_HUGEPAGE = 14

_STASH = Symbol("stash", immortal(np.zeros(STASHED_BLOCKS, np.int64)).ctypes.data)


def release(k: Native, block: Val) -> None:
    """A block begins with its capacity. It may be null."""
    leaving = k.var(block)
    with k.when(block.ne(0)):
        capacity = k.memory(block)[0]
        is_kept = (capacity >= STASHED_BYTES[0]) & (capacity <= STASHED_BYTES[1])
        with k.range(0, STASHED_BLOCKS) as i, k.when(is_kept & leaving.value.ne(0)):  # the oldest drops out
            leaving.value = k.memory(_STASH).atomic("xchg", i, leaving.value)
    k.call("free", leaving.value)


def allocate_fresh(k: Native, capacity: Val) -> Val:
    block = k.call("malloc", capacity + 2 * ALIGNMENT + (capacity >= PAGE).select(k.word(PAGE), 0))
    with k.when(block.ne(0)):
        k.memory(block)[0] = capacity
        if target.current().is_linux:
            with k.when(capacity >= HUGE_PAGE_BYTES):
                k.call("madvise", (block + PAGE) & -PAGE, capacity, _MADV_HUGEPAGE, returns=I32)
    return block


def allocate(k: Native, capacity: Val) -> Val:
    block, stash = k.var(k.word(0)), k.memory(_STASH)
    with k.when(capacity >= STASHED_BYTES[0]), k.range(0, STASHED_BLOCKS) as i, k.when(block.value.eq(0)):
        candidate = stash.atomic("xchg", i, 0)
        with k.when(candidate.ne(0)):
            spare = k.memory(candidate)[0] - capacity
            fits = (spare >= 0) & (spare <= capacity >> 2)
            block.value = fits.select(candidate, 0)
            with k.when(~fits):
                k.call("free", stash.atomic("xchg", i, candidate))
    with k.when(block.value.eq(0)):
        block.value = allocate_fresh(k, capacity)
    return block.value


def clear(k: Native, address: Val) -> None:
    """Empty a slot, without freeing what it held."""
    for word in range(Slot.SIZE):
        k.memory(address)[word] = 0


def grow(k: Native, address: Val, wanted: Val) -> None:
    slot = k.memory(address)
    capacity = (slot[Slot.CAPACITY] * 2).min(wanted + MAX_GROWTH).max(wanted).max(ALIGNMENT)
    k.call("mlc_release", slot[Slot.ALLOCATION])
    clear(k, address)
    with k.when(wanted.astype(U64) < 1 << 62):
        block = k.call("mlc_allocate", capacity)
        with k.when(block.ne(0)):
            # Buffers that are walked together start on different cache sets.
            stagger = (capacity >= PAGE).select(address * 40 & PAGE - ALIGNMENT, 0)
            slot[Slot.DATA] = (block + 2 * ALIGNMENT - 1 & -ALIGNMENT) + stagger
            slot[Slot.CAPACITY] = capacity
            slot[Slot.ALLOCATION] = block


def reserve(k: Native, address: Val, wanted: Val) -> Val:
    slot = k.memory(address)
    with k.when((wanted.astype(U64) > slot[Slot.CAPACITY].astype(U64)) | slot[Slot.DATA].eq(0)):
        k.call("mlc_grow", address, wanted)
    return slot[Slot.DATA]


def fail(k: Native, address: Val, site: Val, a: Val, b: Val, c: Val, d: Val, e: Val, f: Val) -> None:
    """Record an error, unless another thread has."""
    frame = k.memory(address)
    with k.when(frame.atomic("add", Header.FAILURES, 1).eq(0)):
        for word, value in enumerate((site, a, b, c, d, e, f)):
            frame[Header.ERROR + word] = value


def trim(k: Native, slots: Val, count: Val, limit: Val) -> None:
    """Free each buffer of more than `limit` bytes."""
    with k.range(0, count.as_index()) as i:
        slot = k.words_at(slots, Val.of_index(k, i * Slot.SIZE))
        with k.when(slot[Slot.CAPACITY] > limit):
            k.call("free", slot[Slot.ALLOCATION])
            clear(k, k.address(slot))


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (release, allocate, grow, reserve, fail, trim)
}
