"""The native code behind slots. Each holds one block from `mlc_allocate`, which begins with its capacity."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from mlc.base import target
from mlc.base.abi import Header, SlotField
from mlc.base.constants import ALIGNMENT
from mlc.base.dtypes import I32, U64

if TYPE_CHECKING:
    from mlc.lowering.dsl import Val
    from mlc.runtime.native import Native

PAGE = 4096
HUGE_PAGE_BYTES = 4 << 20
MAX_GROWTH = 256 << 20
_MADV_HUGEPAGE = 14


def allocate_fresh(k: Native, capacity: Val) -> Val:
    """A new block from malloc, with room to align and stagger its buffer, or null."""
    block = k.call("malloc", capacity + 2 * ALIGNMENT + (capacity >= PAGE).select(k.word(PAGE), 0))
    with k.when(block.ne(0)):
        k.memory(block)[0] = capacity
        if target.current().is_linux:
            with k.when(capacity >= HUGE_PAGE_BYTES):
                k.call("madvise", (block + PAGE) & -PAGE, capacity, _MADV_HUGEPAGE, returns=I32)
    return block


def clear(k: Native, address: Val) -> None:
    """Empty a slot, without freeing what it held."""
    for word in range(SlotField.SIZE):
        k.memory(address)[word] = 0


def grow(k: Native, address: Val, wanted: Val) -> None:
    """Give a slot a buffer of at least `wanted` bytes, whose contents are unspecified.

    It is left empty if memory runs out.
    """
    slot = k.memory(address)
    capacity = (slot[SlotField.CAPACITY] * 2).min(wanted + MAX_GROWTH).max(wanted).max(ALIGNMENT)
    k.call("mlc_release", slot[SlotField.ALLOCATION])
    clear(k, address)
    with k.when(wanted.astype(U64) < 1 << 62):
        block = k.call("mlc_allocate", capacity)
        with k.when(block.ne(0)):
            # Buffers that are walked together start on different cache sets.
            stagger = (capacity >= PAGE).select(address * 40 & PAGE - ALIGNMENT, 0)
            slot[SlotField.DATA] = (block + 2 * ALIGNMENT - 1 & -ALIGNMENT) + stagger
            slot[SlotField.CAPACITY] = capacity
            slot[SlotField.ALLOCATION] = block


def reserve(k: Native, address: Val, wanted: Val) -> Val:
    """The address of a slot's buffer, which grows first if it has under `wanted` bytes. Null if memory has run out."""
    slot = k.memory(address)
    with k.when((wanted.astype(U64) > slot[SlotField.CAPACITY].astype(U64)) | slot[SlotField.DATA].eq(0)):
        k.call("mlc_grow", address, wanted)
    return slot[SlotField.DATA]


def fail(k: Native, address: Val, site: Val, a: Val, b: Val, c: Val, d: Val, e: Val, f: Val) -> None:
    """Record an error, unless another thread has."""
    frame = k.memory(address)
    with k.when(frame.atomic("add", Header.FAILURES, 1).eq(0)):
        for word, value in enumerate((site, a, b, c, d, e, f)):
            frame[Header.ERROR + word] = value


def free_slots(k: Native, slots: Val, count: Val) -> None:
    with k.range(0, count.as_index()) as number:
        k.call("free", k.words_at(slots, k.word(number * SlotField.SIZE))[SlotField.ALLOCATION])


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    f"mlc_{define.__name__}": define for define in (grow, reserve, fail, free_slots)
}
