"""The simulated device's memory, and pinned memory on the host."""

import ctypes
from collections import deque

import numpy as np

from mlc.base.dtypes import Array
from mlc.runtime.simulator import layout
from mlc.runtime.simulator.layout import Window, windows
from mlc.runtime.simulator.status import Refusal, Status, require

CAPACITY = 4 << 30
_ALIGNMENT = 256


def aligned(size: int) -> Array:
    try:
        padded = np.empty(size + _ALIGNMENT + 1, np.uint8)
    except (MemoryError, ValueError):
        raise Refusal(Status.OUT_OF_MEMORY, f"out of memory: the host cannot hold {size} more bytes") from None
    return padded[-padded.ctypes.data % _ALIGNMENT :][:size]


def poison(data: Array) -> Array:
    data[: len(data) & -2].view(np.uint16)[:] = layout.POISON
    data[len(data) & -2 :] = layout.POISON & 0xFF
    return data


def window_of(address: int) -> int | None:
    number = address - layout.BASE >> layout.WINDOW_BITS
    return number if 0 <= number < layout.WINDOWS else None


def against(offset: int, width: int, size: int, what: str) -> str:
    """Where an access lies, as in "at offset 16 of an allocation of 16 bytes, ending 4 bytes past its end"."""
    if offset < 0:
        return f"{-offset} bytes before {what}"
    excess = offset + width - size
    return f"at offset {offset} of {what}" + (f", ending {excess} bytes past its end" if excess > 0 else "")


class DeviceMemory:
    """The allocations of the simulated device, each in a window of its own."""

    def __init__(self) -> None:
        self.capacity = CAPACITY
        self.used = 0
        self.allocations: dict[int, Array] = {}  # by window
        self._unused = iter(range(layout.KERNEL_WINDOWS, layout.WINDOWS - 1))  # the last is for every wild address
        self._freed: deque[int] = deque()  # taken again as late as can be, so that a stale address stays invalid

    def allocate(self, size: int) -> int:
        free = min(max(self.capacity - self.used, 0), layout.LARGEST_ALLOCATION)
        require(size <= free, f"out of memory: {size} bytes are wanted, and {free} are free", Status.OUT_OF_MEMORY)
        data = poison(aligned(size))
        if (window := next(self._unused, None)) is None:
            require(self._freed, "out of memory: there are too many allocations", Status.OUT_OF_MEMORY)
            window = self._freed.popleft()
        self.allocations[window] = data
        windows[window] = (size, data.ctypes.data, 0, 0)
        self.used += size
        return layout.window_start(window)

    def free(self, address: int) -> None:
        window = window_of(address)
        if window is None or window not in self.allocations or address != layout.window_start(window):
            raise Refusal(Status.INVALID_VALUE, f"cannot free {address:#x}, {self.describe(address, 0)[1]}")
        size = len(self.allocations.pop(window))
        windows[window] = (0, 0, 0, size)
        self.used -= size
        self._freed.append(window)

    def find(self, address: int, size: int) -> Array | None:
        """These bytes, if one allocation holds them all."""
        if (window := window_of(address)) is None or (data := self.allocations.get(window)) is None:
            return None
        offset = address - layout.window_start(window)
        return data[offset : offset + size] if 0 <= offset <= len(data) - size else None

    def view(self, address: int, size: int) -> Array:
        if (data := self.find(address, size)) is None:
            kind, where = self.describe(address, size)
            raise Refusal(Status.INVALID_VALUE, f"{kind}: {size} bytes at {address:#x}, {where}")
        return data

    def describe(self, address: int, width: int) -> tuple[str, str]:
        """What kind of fault an access is, if it is one, and where it lies."""
        if (window := window_of(address)) is None and 0 < address < 1 << 56:
            return "host address on the device", "which is not in the device's memory"
        if window is not None:
            offset = address - layout.window_start(window)
            if (data := self.allocations.get(window)) is not None:
                return "out of bounds", against(offset, width, len(data), f"an allocation of {len(data)} bytes")
            if size := int(windows[window, Window.FREED_BYTES]):
                return "use after free", against(offset, width, size, f"a freed allocation of {size} bytes")
        return "invalid address", "which is near no allocation"


class HostMemory:
    """The pinned allocations on the host."""

    def __init__(self) -> None:
        self.pinned: dict[int, Array] = {}

    def allocate(self, size: int) -> int:
        data = poison(aligned(size))
        self.pinned[data.ctypes.data] = data
        return data.ctypes.data

    def free(self, address: int) -> None:
        require(self.pinned.pop(address, None) is not None, f"{address:#x} is not the start of pinned memory")

    def view(self, address: int, size: int) -> tuple[Array, bool]:
        """These bytes, and whether they are pinned."""
        require(address and window_of(address) is None, f"{address:#x} is not an address on the host")
        for start, data in list(self.pinned.items()):
            if 0 <= (offset := address - start) < len(data):
                where = against(offset, size, len(data), f"{len(data)} bytes of pinned memory")
                require(offset + size <= len(data), f"out of bounds: {size} bytes {where}")
                return data[offset : offset + size], True
        return np.asarray(memoryview((ctypes.c_uint8 * size).from_address(address))), False
