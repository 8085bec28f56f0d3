"""What a compilation produces: object code and plain data, with no IR and no address, so that it can be stored."""

from dataclasses import dataclass

import numpy as np

from mlc.base.abi import Site, Timed, Unit
from mlc.base.constants import Constant
from mlc.base.dtypes import Array
from mlc.base.spec import Port


@dataclass(frozen=True)
class Binary:
    """A compiled program: its object files, and what a call needs to know besides."""

    objects: tuple[bytes, ...]  # object files for this CPU
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    constants: tuple[Constant, ...]
    sites: tuple[Site, ...]
    slots: int  # how many a frame has for the calling thread
    worker_slots: int  # and for each thread of the pool
    keeps_gil: bool
    uses_threads: bool
    # For a profile: the source of the object file that has the entry function, and what its marks stand for.
    entry_object: int = 0
    entry_unit: Unit | None = None
    timed: tuple[Timed, ...] = ()
    # For a GPU.
    device_code: bytes = b""
    kernel_names: tuple[str, ...] = ()
    kernels_can_fail: bool = False

    def constant_arrays(self) -> list[Array]:
        return [np.ascontiguousarray(constant.array) for constant in self.constants]
