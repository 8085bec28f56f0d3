"""The CUDA driver's functions, with its rules, for one simulated card.

Each method that is marked `@exported` has the arguments that `cuda.h` gives the function of that name, every pointer as
a number. It raises a `Refusal` where the driver gives an error.
"""

import ctypes
import itertools
import threading
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_ubyte, c_uint, c_uint64
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from mlc.dialects.gpx import MAX_SHARED_BYTES, MAX_THREADS, WARP
from mlc.runtime.simulator import kernels
from mlc.runtime.simulator.kernels import SimulatedKernel
from mlc.runtime.simulator.memory import DeviceMemory, HostMemory, poison
from mlc.runtime.simulator.observation import Observation, default_order
from mlc.runtime.simulator.status import Refusal, Status, require
from mlc.runtime.simulator.streams import Event, Stream, Transfer

T = TypeVar("T")
pointer = c_uint64

NAME = b"mlc simulator"
VERSION = 13000
MAX_BLOCKS = 2**31 - 1
ATTRIBUTES = {  # by their numbers in CUdevice_attribute
    **{1: MAX_THREADS, 2: MAX_THREADS, 3: MAX_THREADS, 4: 64},  # threads in a block: in all, and in x, y and z
    **{5: MAX_BLOCKS, 6: 65535, 7: 65535},  # blocks in a grid
    **{8: MAX_SHARED_BYTES, 10: WARP, 12: 65536},  # shared memory, warp size, registers in a block
    **{16: 132, 39: 2048},  # multiprocessors, and threads in each
    **{41: 1, 115: 1},  # unified addressing, memory pools
    **{75: 9, 76: 0},  # compute capability
}
_CONTEXT = 0xC000
_DEFAULT_STREAMS = (0, 1, 2)  # null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD
_CHANGED = "pinned memory was changed before the host had waited for a copy from it"


class Needs(Enum):
    """What must exist before a function of the driver may be called."""

    NOTHING = auto()
    INITIALIZATION = auto()
    CONTEXT = auto()


class Export(NamedTuple):
    method: Callable[..., None]
    arguments: tuple[Any, ...]
    needs: Needs
    is_locked: bool


EXPORTS: dict[str, Export] = {}


def exported(name: str, *arguments: Any, needs: Needs = Needs.CONTEXT, is_locked: bool = True) -> Callable[[T], T]:
    def register(method: Any) -> Any:
        EXPORTS[name] = Export(method, arguments, needs, is_locked)
        return method

    return register


@dataclass
class Module:
    functions: dict[str, int]  # their handles


class Pool:
    """A memory pool that keeps nothing, so that every allocation is fresh and every stale address stays invalid."""


def _give(address: int, value: int, kind: Any = pointer) -> None:
    require(address, "the pointer for a result is null")
    kind.from_address(address).value = value


class Driver:
    """The state of the simulated driver: its memory, streams and handles."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # a finalizer may free memory in the middle of another call
        self.is_initialized = self.has_context = False
        self.memory = DeviceMemory()
        self.host = HostMemory()
        self.observations: list[Observation] = []
        self.depths: dict[int, int] = {}  # how often each thread has pushed the context
        self.reports: dict[tuple[int | None, int], str] = {}  # the last, by thread and status
        self.texts: dict[str, ctypes.Array[ctypes.c_char]] = {}  # callers expect them to last for ever
        self.legacy = Stream(is_blocking=True)
        self.objects: dict[int, object] = dict.fromkeys(_DEFAULT_STREAMS, self.legacy)
        self.handles = itertools.count(0x10000, 16)

    def check(self, needs: Needs) -> None:
        require(self.is_initialized or needs == Needs.NOTHING, "cuInit has not been called", Status.NOT_INITIALIZED)
        is_current = needs != Needs.CONTEXT or threading.get_native_id() in self.depths
        require(is_current, "no context is current on this thread", Status.INVALID_CONTEXT)

    def record(self, status: Status, report: str) -> None:
        self.reports[threading.get_native_id(), status] = self.reports[None, status] = report

    def add(self, item: object) -> int:
        self.objects[handle := next(self.handles)] = item
        return handle

    def get(self, handle: int, kind: type[T]) -> T:
        if not isinstance(item := self.objects.get(handle), kind):
            noun = kind.__name__.removeprefix("Simulated").lower()
            raise Refusal(Status.INVALID_HANDLE, f"{handle:#x} is not the handle of a live {noun}")
        return item

    def count(self, **counts: int) -> None:
        for observation, (name, count) in itertools.product(self.observations, counts.items()):
            setattr(observation, name, getattr(observation, name) + count)

    # Errors

    def give_text(self, result: int, status: int, describe: Callable[[Status], str]) -> None:
        _give(result, 0)
        require(status in list(Status), f"{status} is not a status")
        text = describe(Status(status))
        buffer = self.texts.setdefault(text, ctypes.create_string_buffer(text.encode(errors="replace")))
        _give(result, ctypes.addressof(buffer))

    @exported("cuGetErrorName", c_int, pointer, needs=Needs.NOTHING, is_locked=False)
    def error_name(self, status: int, result: int) -> None:
        self.give_text(result, status, lambda known: f"CUDA_{'ERROR_' if known else ''}{known.name}")

    @exported("cuGetErrorString", c_int, pointer, needs=Needs.NOTHING, is_locked=False)
    def error_string(self, status: int, result: int) -> None:
        report = self.reports.get((threading.get_native_id(), status)) or self.reports.get((None, status))
        self.give_text(result, status, lambda known: report or known.name.lower().replace("_", " "))

    # The device and its context

    @exported("cuInit", c_uint, needs=Needs.NOTHING)
    def initialize(self, flags: int) -> None:
        require(flags == 0, "the flags must be 0")
        self.is_initialized = True

    @exported("cuDriverGetVersion", pointer, needs=Needs.NOTHING)
    def version(self, result: int) -> None:
        _give(result, VERSION, c_int)

    @exported("cuDeviceGetCount", pointer, needs=Needs.INITIALIZATION)
    def device_count(self, result: int) -> None:
        _give(result, 1, c_int)

    def check_device(self, device: int) -> None:
        require(device == 0, f"there is no device {device}", Status.INVALID_DEVICE)

    @exported("cuDeviceGet", pointer, c_int, needs=Needs.INITIALIZATION)
    def device(self, result: int, ordinal: int) -> None:
        self.check_device(ordinal)
        _give(result, 0, c_int)

    @exported("cuDeviceGetName", pointer, c_int, c_int, needs=Needs.INITIALIZATION)
    def device_name(self, result: int, length: int, device: int) -> None:
        self.check_device(device)
        require(result and length > 0, "there is no room for the name")
        ctypes.memmove(result, name := NAME[: length - 1] + b"\0", len(name))

    @exported("cuDeviceGetAttribute", pointer, c_int, c_int, needs=Needs.INITIALIZATION)
    def device_attribute(self, result: int, attribute: int, device: int) -> None:
        self.check_device(device)
        require(attribute in ATTRIBUTES, f"the simulator does not know attribute {attribute}")
        _give(result, ATTRIBUTES[attribute], c_int)

    @exported("cuDevicePrimaryCtxRetain", pointer, c_int, needs=Needs.INITIALIZATION)
    def retain_context(self, result: int, device: int) -> None:
        self.check_device(device)
        _give(result, _CONTEXT)
        self.has_context = True

    @exported("cuCtxPushCurrent_v2", pointer, needs=Needs.INITIALIZATION)
    def push_context(self, context: int) -> None:
        require(self.has_context and context == _CONTEXT, f"{context:#x} is not a context", Status.INVALID_CONTEXT)
        thread = threading.get_native_id()
        self.depths[thread] = self.depths.get(thread, 0) + 1

    @exported("cuCtxPopCurrent_v2", pointer)
    def pop_context(self, result: int) -> None:
        thread = threading.get_native_id()
        self.depths[thread] -= 1
        if not self.depths[thread]:
            del self.depths[thread]
        if result:
            _give(result, _CONTEXT)

    # Streams and events

    def streams(self) -> list[Stream]:
        return [item for item in list(self.objects.values()) if isinstance(item, Stream)]

    def wait_for(self, streams: list[Stream]) -> None:
        self.count(synchronizations=1)
        require(sum(not stream.finish() for stream in streams) == 0, _CHANGED, Status.LAUNCH_FAILED)

    @exported("cuCtxSynchronize")
    def synchronize_context(self) -> None:
        self.wait_for(self.streams())

    @exported("cuStreamCreate", pointer, c_uint)
    def create_stream(self, result: int, flags: int) -> None:
        require(flags in (0, 1), f"{flags:#x} are not a stream's flags")
        _give(result, self.add(Stream(is_blocking=not flags)))

    @exported("cuStreamSynchronize", pointer)
    def synchronize_stream(self, handle: int) -> None:
        stream = self.get(handle, Stream)
        self.wait_for([other for other in self.streams() if other.is_blocking] if stream is self.legacy else [stream])

    @exported("cuStreamWaitEvent", pointer, pointer, c_uint)
    def wait_for_event(self, stream: int, event: int, flags: int) -> None:
        require(flags == 0, "the flags must be 0 outside a capture")
        self.get(stream, Stream).transfers += [t for t in self.get(event, Event).transfers if not t.is_done]

    @exported("cuEventCreate", pointer, c_uint)
    def create_event(self, result: int, flags: int) -> None:
        require(flags in (0, 1, 2, 3, 6, 7), f"{flags:#x} are not an event's flags")
        _give(result, self.add(Event()))

    @exported("cuEventRecord", pointer, pointer)
    def record_event(self, event: int, stream: int) -> None:
        self.get(event, Event).transfers = list(self.get(stream, Stream).transfers)

    @exported("cuEventDestroy_v2", pointer)
    def destroy_event(self, event: int) -> None:
        self.get(event, Event)
        del self.objects[event]

    # Memory

    @exported("cuMemPoolCreate", pointer, pointer)
    def create_pool(self, result: int, properties: int) -> None:
        require(properties, "the properties are null")
        allocation, _, location, device = (c_int * 4).from_address(properties)
        require(allocation == 1 and location == 1, "a pool must be of pinned memory, on a device")
        require(not any(ctypes.string_at(properties + 34, 54)), "the reserved bytes of the properties must be 0")
        self.check_device(device)
        _give(result, self.add(Pool()))

    @exported("cuMemPoolSetAttribute", pointer, c_int, pointer)
    def set_pool_attribute(self, pool: int, attribute: int, value: int) -> None:
        self.get(pool, Pool)
        require(attribute in (1, 2, 3, 4, 6, 8), f"a pool's attribute {attribute} cannot be set")
        require(value, "the pointer to the value is null")

    @exported("cuMemPoolTrimTo", pointer, c_size_t)
    def trim_pool(self, pool: int, kept: int) -> None:
        self.get(pool, Pool)

    @exported("cuMemAllocFromPoolAsync", pointer, c_size_t, pointer, pointer)
    def allocate(self, result: int, size: int, pool: int, stream: int) -> None:
        self.get(pool, Pool)
        self.get(stream, Stream)
        _give(result, 0)
        require(size, "cannot allocate 0 bytes")
        _give(result, self.memory.allocate(size))
        self.count(allocations=1, bytes_allocated=size)

    @exported("cuMemFreeAsync", pointer, pointer)
    def free(self, address: int, stream: int) -> None:
        self.get(stream, Stream)
        self.memory.free(address)
        self.count(frees=1)

    @exported("cuMemAllocHost_v2", pointer, c_size_t)
    def allocate_pinned(self, result: int, size: int) -> None:
        _give(result, 0)
        require(size, "cannot allocate 0 bytes")
        _give(result, self.host.allocate(size))

    @exported("cuMemFreeHost", pointer)
    def free_pinned(self, address: int) -> None:
        self.host.free(address)

    @exported("cuMemcpyHtoDAsync_v2", pointer, pointer, c_size_t, pointer)
    def upload(self, target: int, source: int, size: int, handle: int) -> None:
        stream = self.get(handle, Stream)
        if size:
            device = self.memory.view(target, size)
            host, is_pinned = self.host.view(source, size)
            if is_pinned:
                require(stream.finish_touching(host), _CHANGED, Status.LAUNCH_FAILED)
                stream.transfers.append(Transfer(host, host.copy(), is_download=False))
            device[:] = host
            self.count(bytes_to_device=size)

    @exported("cuMemcpyDtoHAsync_v2", pointer, pointer, c_size_t, pointer)
    def download(self, target: int, source: int, size: int, handle: int) -> None:
        stream = self.get(handle, Stream)
        if size:
            device = self.memory.view(source, size)
            host, is_pinned = self.host.view(target, size)
            if is_pinned:
                require(stream.finish_touching(host), _CHANGED, Status.LAUNCH_FAILED)
                stream.transfers.append(Transfer(poison(host), device.copy(), is_download=True))
            else:  # the driver returns only when a copy to pageable memory is complete
                self.wait_for([stream])
                host[:] = device
            self.count(read_backs=1, bytes_to_host=size)

    @exported("cuMemcpyDtoDAsync_v2", pointer, pointer, c_size_t, pointer)
    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.get(stream, Stream)
        if size:
            to, data = self.memory.view(target, size), self.memory.view(source, size)
            require(not 0 < abs(target - source) < size, "the source and the target overlap")
            to[:] = data
            self.count(bytes_on_device=size)

    @exported("cuMemsetD8Async", pointer, c_ubyte, c_size_t, pointer)
    def fill(self, target: int, byte: int, size: int, stream: int) -> None:
        self.get(stream, Stream)
        if size:
            self.memory.view(target, size)[:] = byte

    # Kernels

    @exported("cuModuleLoadDataEx", pointer, pointer, c_uint, pointer, pointer, is_locked=False)
    def load_module(self, result: int, image: int, option_count: int, options: int, values: int) -> None:
        """Compile a module. That takes the compiler's lock, whose holder may be in a finalizer that waits for ours."""
        require(result and image and (not option_count or (options and values)), "a pointer is null")
        loaded = kernels.load(ctypes.string_at(image))
        _give(result, self.add(Module({name: self.add(kernel) for name, kernel in loaded.items()})))

    @exported("cuModuleGetFunction", pointer, pointer, pointer)
    def function(self, result: int, module: int, name: int) -> None:
        require(name, "the name is null")
        functions = self.get(module, Module).functions
        wanted = ctypes.string_at(name).decode(errors="replace")
        require(wanted in functions, f"the module has no kernel named {wanted}", Status.NOT_FOUND)
        _give(result, functions[wanted])

    @exported("cuModuleUnload", pointer)
    def unload_module(self, module: int) -> None:
        for handle in (*self.get(module, Module).functions.values(), module):
            del self.objects[handle]

    @exported("cuLaunchKernel", pointer, *[c_uint] * 7, pointer, pointer, pointer)
    def launch(self, function: int, *arguments: int) -> None:
        grid, grid_y, grid_z, block, block_y, block_z, shared, stream, parameters, extra = arguments
        kernel = self.get(function, SimulatedKernel)
        self.get(stream, Stream)
        name = kernel.description.name
        limit = kernel.description.max_threads
        require(0 < grid <= MAX_BLOCKS, f"{name} cannot have {grid} blocks: a grid has from 1 to {MAX_BLOCKS}")
        require(0 < block <= limit, f"{name} cannot have {block} threads: its blocks have from 1 to {limit}")
        require({grid_y, grid_z, block_y, block_z} == {1}, f"the grid and the blocks of {name} have one dimension")
        shared += kernel.sizes["shared"]
        require(shared <= MAX_SHARED_BYTES, f"{name} cannot have {shared} bytes of shared memory")
        require(not extra, "the simulator takes a kernel's arguments as kernelParams", Status.NOT_SUPPORTED)
        require(parameters, f"the arguments of {name} are null")
        orders = [seen.order for seen in self.observations if seen.order is not None]
        order = orders[-1] if orders else default_order()
        races = all(seen.races for seen in self.observations)
        launch = kernel.run(grid, block, parameters, self.memory, order, races=races, traced=bool(self.observations))
        for seen in self.observations:
            seen.launches.append(launch)
