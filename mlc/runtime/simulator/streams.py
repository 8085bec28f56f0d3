"""Streams and events. The device does its work at once, but pinned memory shows that only when the host waits."""

from dataclasses import dataclass, field

import numpy as np

from mlc.base.dtypes import Array


@dataclass(eq=False)
class Transfer:
    """A copy to or from pinned memory, which the host may not touch until it has waited."""

    host: Array
    data: Array
    is_download: bool
    is_done: bool = False

    def finish(self) -> bool:
        """Complete the copy. Gives False if the host has changed the source of an upload meanwhile."""
        was_done = self.is_done
        self.is_done = True
        if self.is_download and not was_done:
            self.host[:] = self.data
        return was_done or self.is_download or np.array_equal(self.host, self.data)


@dataclass(eq=False)
class Event:
    transfers: list[Transfer] = field(default_factory=list[Transfer])


@dataclass(eq=False)
class Stream:
    is_blocking: bool  # so waiting for the legacy stream waits for it too
    transfers: list[Transfer] = field(default_factory=list[Transfer])

    def finish_touching(self, host: Array) -> bool:
        """Finish every transfer up to the last that uses this memory, which a new one is about to."""
        touching = [n for n, transfer in enumerate(self.transfers) if np.may_share_memory(transfer.host, host)]
        return self.finish(max(touching, default=-1) + 1)

    def finish(self, count: int | None = None) -> bool:
        finished = self.transfers[:count]
        del self.transfers[:count]
        return all([transfer.finish() for transfer in finished])  # noqa: C419
