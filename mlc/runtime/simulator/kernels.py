"""Load an image as machine code, and launch its kernels."""

import ctypes
import math
import random
import threading
from functools import cache

import numpy as np

from mlc.base import target
from mlc.base.abi import WORD, Header
from mlc.base.dtypes import Array
from mlc.base.errors import IRError
from mlc.dialects.gpx import MAX_SHARED_BYTES
from mlc.runtime import engine, library
from mlc.runtime.memory import fail
from mlc.runtime.simulator import accesses, layout, printer, reports, scheduler
from mlc.runtime.simulator.layout import Shuffling, State, Trace, state, windows
from mlc.runtime.simulator.memory import DeviceMemory, aligned, window_of
from mlc.runtime.simulator.observation import Access, Launch, Order
from mlc.runtime.simulator.printer import Description
from mlc.runtime.simulator.status import Refusal, Status, require

_ALIGNMENTS = {"shared": 16, "local": 64}
_NO_FAILURES = library.immortal(np.zeros(1, np.int64))
_building = threading.Lock()


@cache
def _support() -> dict[str, int]:
    functions = library.build(accesses.DEFINITIONS | scheduler.DEFINITIONS | {"mlc_fail": fail}, {})
    return functions | {layout.STATE_SYMBOL: state.ctypes.data}


class SimulatedKernel:
    def __init__(self, description: Description, code: engine.Loaded) -> None:
        self.description = description
        self.code = code
        self.sizes = dict.fromkeys(_ALIGNMENTS, 0)  # for a block, and for a thread
        self.offsets: list[int] = []
        for space, size, _ in description.regions:
            self.offsets.append(self.sizes[space])
            self.sizes[space] += _round_up(size, _ALIGNMENTS[space])
        used = f"{description.name} uses {self.sizes['shared']} bytes of shared memory"
        require(self.sizes["shared"] <= MAX_SHARED_BYTES, f"{used}, of at most {MAX_SHARED_BYTES}", Status.INVALID_PTX)

    def run(
        self, grid: int, block: int, parameters: int, memory: DeviceMemory, order: Order, *, races: bool, traced: bool
    ) -> Launch:
        """Run one launch to its end. Launches never overlap."""
        kernel = self.description
        functions = self.code.addresses
        fresh = self._map_regions(block)
        traces = np.zeros((len(kernel.points) if traced else 0, Trace.SIZE), np.int64)
        state[: State.BLOCK] = (
            *(functions[kernel.name], functions[printer.RESUME], parameters, grid, block),
            self._failures(parameters, memory).ctypes.data,
            *_schedule(order, grid),
            *(fresh.ctypes.data, len(fresh) // WORD, self.sizes["shared"] * races, kernel.grain.bit_length() - 1),
            traces.ctypes.data if traced else 0,
        )
        state[State.MOST_WORK : State.FAULT + 1] = 0
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_support()["mlc_sim_guard"])(_support()["mlc_sim_grid"])
        windows[: len(kernel.regions)] = 0
        if state[State.FAULT]:
            raise reports.refusal(kernel, memory)
        seen = tuple(self._access(number, trace) for number, trace in enumerate(traces.tolist()) if trace[Trace.COUNT])
        return Launch(kernel.name, grid, block, int(state[State.MOST_WORK]), int(state[State.TOTAL_WORK]), seen)

    def _map_regions(self, threads: int) -> Array:
        """Memory for one block, which each in turn finds poisoned."""
        shared = _round_up(self.sizes["shared"], _ALIGNMENTS["local"])
        stride = self.sizes["local"]
        fresh = aligned(shared + stride * threads)
        for window, (region, offset) in enumerate(zip(self.description.regions, self.offsets, strict=True)):
            is_local = region.space == "local"
            windows[window] = (region.size, fresh.ctypes.data + shared * is_local + offset, stride * is_local, 0)
        return fresh

    def _failures(self, parameters: int, memory: DeviceMemory) -> Array:
        if not self.description.has_header:
            return _NO_FAILURES
        header = ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(parameters).value).value
        word = memory.find(header + Header.FAILURES * WORD, WORD)
        return _NO_FAILURES if word is None else word

    def _access(self, number: int, trace: list[int]) -> Access:
        point = self.description.points[number]
        regions = self.description.regions
        addresses = tuple(filter(None, trace[Trace.ADDRESSES :]))
        window = window_of(addresses[0]) if addresses else None
        space = None if window is None else regions[window].space if window < len(regions) else "global"
        return Access(point.action, space, point.width, trace[Trace.COUNT], addresses, point.place)


def load(image: bytes) -> dict[str, SimulatedKernel]:
    require(image.startswith(printer.MAGIC), "the simulator cannot load PTX or a cubin", Status.INVALID_IMAGE)
    with _building:
        imports = _support()
    try:
        text, kernels = printer.read_image(image)
        exports = [printer.RESUME, *(kernel.name for kernel in kernels)]
        code = engine.Loaded([engine.quick_object_code(text, target.host())], exports, imports)
    except (IRError, ValueError) as error:
        raise Refusal(Status.INVALID_IMAGE, f"the image cannot be loaded: {error}") from None
    return {kernel.name: SimulatedKernel(kernel, code) for kernel in kernels}


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


def _schedule(order: Order, blocks: int) -> tuple[Shuffling, int, int, int]:
    """How warps and lanes are shuffled and with what seed, the first block, and the step from each to the next."""
    if order == "forward":
        return Shuffling.FORWARD, 0, 0, 1
    if order == "reverse":
        return Shuffling.REVERSE, 0, blocks - 1, blocks - 1
    chance = random.Random(order)
    while math.gcd(step := chance.randint(1, blocks), blocks) != 1:
        pass
    return Shuffling.RANDOM, chance.getrandbits(63), chance.randrange(blocks), step
