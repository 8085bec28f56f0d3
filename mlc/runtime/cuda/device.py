"""One GPU: its primary context, and the stream and the memory pool that all of mlc's work on it shares."""

import ctypes
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from mlc.base.abi import WORD, Header
from mlc.base.dtypes import Array
from mlc.base.errors import AllocationError, Error
from mlc.base.target import GPU_ARCHS
from mlc.runtime.cuda import api
from mlc.runtime.cuda.api import Status
from mlc.runtime.cuda.driver import FREE_MEMORY, Driver

ALIGNMENT = 16  # of every buffer's address
GRANULE = 4  # of its size, since a narrow atomic takes a whole word. No more, so that the simulator sees overruns
_LOG_BYTES = 8192


class Mailbox(NamedTuple):
    """How news of one call reaches the host."""

    header: int  # device memory, where kernels record an error
    pinned: int  # host memory for a copy of that header, and then one more word


class Device:
    """One GPU. Its methods need its context to be current, as it is inside `with device`."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self.driver = driver
        self.ordinal = ordinal
        self._handle = driver.get(ctypes.c_int, "cuDeviceGet", ordinal)
        driver.call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), self._handle)
        self.name = f"GPU {ordinal} ({name.value.decode(errors='replace')})"
        self.arch = self._newest_arch()
        if not self._attribute(api.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED):
            hint = "A virtual GPU needs unified memory to be enabled. Otherwise use another GPU, or target='cpu'."
            raise Error(f"{self.name} does not support memory pools", hint=hint)
        self.context = driver.get(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", self._handle)
        self._popped = ctypes.byref(ctypes.c_void_p())  # never read
        with self:
            self.stream = driver.get(ctypes.c_void_p, "cuStreamCreate", api.CU_STREAM_NON_BLOCKING)
            self.pool = self._new_pool()
        self.idle_mailboxes: list[Mailbox] = []  # pinning memory is slow, and freeing it stalls the device
        self._headers: list[Allocation] = []  # of every mailbox, idle or not

    def _attribute(self, attribute: int) -> int:
        return self.driver.get(ctypes.c_int, "cuDeviceGetAttribute", attribute, self._handle)

    def _newest_arch(self) -> str:
        major = self._attribute(api.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        minor = self._attribute(api.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        if runnable := [arch for arch in GPU_ARCHS if int(arch.removeprefix("sm_")) <= 10 * major + minor]:
            return runnable[-1]
        hint = "Choose a newer card with CUDA_VISIBLE_DEVICES, or use target='cpu'."
        raise Error(f"{self.name} is sm_{major}{minor}, and mlc needs {GPU_ARCHS[0]} or later", hint=hint)

    def _new_pool(self) -> int:
        """A memory pool that keeps what is freed. By default one gives that back at every synchronisation."""
        location = api.CUmemLocation(api.CU_MEM_LOCATION_TYPE_DEVICE, self.ordinal)
        properties = api.CUmemPoolProps(allocType=api.CU_MEM_ALLOCATION_TYPE_PINNED, location=location)
        pool = self.driver.get(ctypes.c_void_p, "cuMemPoolCreate", ctypes.byref(properties))
        never = ctypes.c_uint64(-1)
        self.driver.call("cuMemPoolSetAttribute", pool, api.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, ctypes.byref(never))
        return pool

    def __enter__(self) -> None:
        self.driver.refuse_after_fork()
        self.driver.call("cuCtxPushCurrent_v2", self.context)

    def __exit__(self, *exception: object) -> None:
        self.driver.call("cuCtxPopCurrent_v2", self._popped)

    def enqueue(self, name: str, *arguments: Any) -> None:
        """Call a function whose last parameter is the stream."""
        self.driver.call(name, *arguments, self.stream)

    def synchronize(self) -> None:
        self.enqueue("cuStreamSynchronize")

    def trim_pool(self) -> None:
        """Give the driver all the memory that has been freed."""
        self.synchronize()
        self.driver.call("cuMemPoolTrimTo", self.pool, 0)

    def allocate(self, size: int) -> "Allocation":
        rounded = max(size + -size % GRANULE, GRANULE)
        address = ctypes.c_uint64()
        request = ("cuMemAllocFromPoolAsync", ctypes.byref(address), rounded, self.pool, self.stream)
        if (status := self.driver.status(*request)) == Status.OUT_OF_MEMORY:
            self.trim_pool()
            status = self.driver.status(*request)
        if status:
            raise self.exhausted(size) if status == Status.OUT_OF_MEMORY else self.driver.error(request[0], status)
        return Allocation(self, address.value)

    def exhausted(self, size: int) -> AllocationError:
        return AllocationError(f"cannot allocate {size} bytes on {self.name}", hint=FREE_MEMORY)

    def upload(self, array: Array) -> "Allocation":
        """Start to copy a contiguous array to new memory. The array must live until the next synchronisation."""
        memory = self.allocate(array.nbytes)
        if array.size:
            self.enqueue("cuMemcpyHtoDAsync_v2", memory.address, array.ctypes.data, array.nbytes)
        return memory

    def download(self, arrays: Sequence[Array], addresses: Sequence[int]) -> None:
        """Fill contiguous arrays, and wait until they are full."""
        try:
            for array, address in zip(arrays, addresses, strict=True):
                if array.size:
                    self.enqueue("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes)
        finally:
            self.synchronize()

    def duplicate(self, address: int, size: int) -> "Allocation":
        memory = self.allocate(size)
        if size:
            self.enqueue("cuMemcpyDtoDAsync_v2", memory.address, address, size)
        return memory

    def mailbox(self) -> Mailbox:
        try:
            return self.idle_mailboxes.pop()
        except IndexError:
            header = self.allocate(Header.SIZE * WORD)
            pinned = self.driver.get(ctypes.c_void_p, "cuMemAllocHost_v2", (Header.SIZE + 1) * WORD)
            self._headers.append(header)
            return Mailbox(header.address, pinned)

    def load(self, image: bytes) -> "Kernels":
        log = ctypes.create_string_buffer(_LOG_BYTES)
        options = (ctypes.c_int * 2)(api.CU_JIT_ERROR_LOG_BUFFER, api.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (ctypes.c_void_p * 2)(ctypes.addressof(log), _LOG_BYTES)
        module = ctypes.c_void_p()
        if status := self.driver.status("cuModuleLoadDataEx", ctypes.byref(module), image, 2, options, values):
            raise self.driver.error("cuModuleLoadDataEx", status, log.value.decode(errors="replace"))
        return Kernels(self, module.value or 0)


class Resource:
    """Something of a device's that is given back when this dies."""

    __slots__ = ("device",)
    device: Device
    _is_finalizing = staticmethod(sys.is_finalizing)  # by then a module's globals may be gone

    def release(self) -> None:
        """Called with the context current."""
        raise NotImplementedError

    def __del__(self) -> None:
        if self._is_finalizing() or self.device.driver.is_inherited:
            return
        try:
            with self.device:
                self.release()
        except Error as error:  # there is nobody to raise it to
            warnings.warn(f"mlc could not free what it held on a GPU: {error}", ResourceWarning, stacklevel=1)


class Allocation(Resource):
    """Memory from the pool, which reuses it in the order of mlc's stream.

    Another library that has seen the memory may have work pending on it, even when it lets go, on streams that it
    need not name or keep alive. So memory that `is_shared` is read or freed only once the whole device is idle.
    """

    __slots__ = ("address", "is_shared")

    def __init__(self, device: Device, address: int) -> None:
        self.device = device
        self.address = address
        self.is_shared = False

    def settle(self) -> None:
        """Wait until no other library can still be working on the memory."""
        if self.is_shared:
            with self.device:
                self.device.driver.call("cuCtxSynchronize")

    def release(self) -> None:
        self.settle()
        self.device.enqueue("cuMemFreeAsync", self.address)


class Kernels(Resource):
    """A loaded CUmodule."""

    __slots__ = ("_handle",)

    def __init__(self, device: Device, handle: int) -> None:
        self.device = device
        self._handle = handle

    def function(self, name: str) -> int:
        return self.device.driver.get(ctypes.c_void_p, "cuModuleGetFunction", self._handle, name.encode())

    def release(self) -> None:
        self.device.driver.call("cuModuleUnload", self._handle)
