"""What tests can choose and count."""

import os
from dataclasses import dataclass, field
from typing import TypeAlias

from mlc.base.errors import DomainError, Place

Order: TypeAlias = str | int
"""In which blocks, warps and lanes run: "forward", "reverse", or the seed of a random one."""

SECTOR = 32  # bytes, in which a card moves global memory


def checked_order(order: Order, source: str = "order") -> Order:
    if order in ("forward", "reverse"):
        return order
    if not (str(order).isascii() and str(order).isdigit()):
        raise DomainError(f"{source} is {order!r}", hint="Use forward, reverse, or a seed such as 1.")
    return int(order)


def default_order() -> Order:
    return checked_order(os.environ.get("MLC_SIM_ORDER") or "forward", "MLC_SIM_ORDER")


@dataclass(frozen=True)
class Access:
    """A load, store or atomic in a kernel. Each lane of a masked one counts as an access."""

    action: str
    space: str | None  # "global", "shared" or "local"; like the addresses, known only if the first warp ran it
    width: int  # in bytes
    count: int  # over all threads
    addresses: tuple[int, ...]  # the first that each lane of the grid's first warp touched
    place: Place | None

    @property
    def sectors(self) -> int:
        """How many sectors of memory the first warp's first request touches."""
        return len({(address + byte) // SECTOR for address in self.addresses for byte in range(self.width)})

    @property
    def is_coalesced(self) -> bool:
        """Whether that request touches no more sectors than adjacent bytes could. False if there was no request."""
        return 0 < self.sectors <= -(-len(set(self.addresses)) * self.width // SECTOR) + 1


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel. Its work is the number of instructions run, each counted once for each of its lanes."""

    kernel: str
    grid: int
    block: int
    work: int  # the most that any one thread did
    total_work: int
    accesses: tuple[Access, ...] = field(repr=False)


@dataclass(eq=False)
class Observation:
    """The settings of one `observe` block, and what the device was asked to do during it."""

    order: Order | None = None
    races: bool = True
    launches: list[Launch] = field(default_factory=list[Launch])
    synchronizations: int = 0  # times that the host waited for the device
    read_backs: int = 0  # copies to the host
    allocations: int = 0
    frees: int = 0
    bytes_allocated: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    bytes_on_device: int = 0  # copied from the device to itself

    @property
    def span(self) -> int:
        """The time that the launches would take with a processor for every thread."""
        return sum(launch.work for launch in self.launches)
