"""The native code between a host program and the driver.

Every function takes the frame first. Those with a result give 0, or else have recorded an error in the frame. The
driver's narrower parameters are passed as words too, which is the same on every 64-bit ABI that has CUDA.
"""

from collections.abc import Callable
from enum import IntEnum

from mlc.base.abi import MAX_CHECK_VALUES, MAX_KERNEL_ARGUMENTS, WORD, Header, SlotField
from mlc.base.dtypes import I8, I32, I64, U64
from mlc.lowering.dsl import Buffer, Val
from mlc.runtime import interrupts, memory, sending
from mlc.runtime.cuda import api
from mlc.runtime.cuda.api import Status
from mlc.runtime.cuda.device import GRANULE
from mlc.runtime.native import Native, Word

MAX_KEPT = 16 << 20  # bytes that a slot keeps between calls; the pool hands out larger ones again in microseconds
RESIDENT = -1  # in an input's cell, where one that is to be uploaded has its size in bytes
DRIVER_FUNCTIONS = tuple(api.SIGNATURES)
_UNADDRESSABLE = 1 << 47  # bytes


class State(IntEnum):
    """The words that the word before a frame points to. The word at which each input begins follows them."""

    MAIN = 0
    CONTEXT = 1
    STREAM = 2
    POOL = 3
    KERNELS = 4  # the address of their handles
    HAS_CHECKS = 5  # whether any kernel can fail
    HEADER = 6  # the kernels' own, on the device
    PINNED = 7  # a copy of it, and then the word that the host reads
    IS_ZEROED = 8  # the kernels' header
    HOLDS_MUCH = 9  # whether a slot has more than MAX_KEPT
    FIRST_SLOT = 10  # its address; the last slots are one for each input
    SLOTS = 11
    INPUTS = 12
    SIZE = 13


class Failure(IntEnum):
    """The runtime's own errors, which a frame records in place of the number of a check."""

    DRIVER = -1  # with a position in DRIVER_FUNCTIONS, and the status
    NO_MEMORY = -2  # with the bytes
    TOO_MANY_BLOCKS = -3  # with their number


class _Call:
    """Builds the accesses to one call's frame and state, and the calls of the driver that record their errors there."""

    def __init__(self, k: Native, frame: Val) -> None:
        self.k = k
        self.frame = frame
        self.header = k.memory(frame)
        self.state = k.memory(self.header[-1])

    @property
    def failures(self) -> Val:
        return self.header[Header.FAILURES]

    def fail(self, failure: Failure, *values: Word) -> None:
        self.k.call("mlc_fail", self.frame, failure, *values, *[0] * (MAX_CHECK_VALUES - len(values)))

    def check(self, name: str, status: Val) -> None:
        with self.k.when(status.ne(0)):
            self.fail(Failure.DRIVER, DRIVER_FUNCTIONS.index(name), status.astype(I64))

    def driver(self, name: str, *arguments: Word) -> None:
        assert len(arguments) == len(api.SIGNATURES[name])
        self.check(name, self.k.call(name, *arguments, returns=I32))

    def enqueue(self, name: str, *arguments: Word) -> None:
        self.driver(name, *arguments, self.state[State.STREAM])

    def slot(self, number: Val) -> Buffer:
        return self.k.words_at(self.state[State.FIRST_SLOT], number * int(SlotField.SIZE))

    def empty(self, slot: Buffer) -> None:
        with self.k.when(slot[SlotField.DATA].ne(0)):
            self.enqueue("cuMemFreeAsync", slot[SlotField.DATA])
        memory.clear(self.k, self.k.address(slot))


def grow(k: Native, frame: Val, address: Val, wanted: Val) -> None:
    """Give a slot a larger buffer. If memory is short, take back what the pool holds, and ask for just enough."""
    call = _Call(k, frame)
    slot = k.memory(address)
    data = k.scratch(1, I64)
    exact = (wanted + (GRANULE - 1) & -GRANULE).max(GRANULE)
    capacity = k.var((slot[SlotField.CAPACITY] * 2).min(exact + memory.MAX_GROWTH).max(exact))
    pool = call.state[State.POOL]
    status = k.var(k.const(Status.OUT_OF_MEMORY, I32))

    def allocate() -> None:
        arguments = k.address(data), capacity.value, pool, call.state[State.STREAM]
        status.value = k.call("cuMemAllocFromPoolAsync", *arguments, returns=I32)

    call.empty(slot)
    with k.when(wanted.astype(U64) < _UNADDRESSABLE):
        allocate()
        with k.when(status.value.eq(Status.OUT_OF_MEMORY)):
            call.enqueue("cuStreamSynchronize")
            call.driver("cuMemPoolTrimTo", pool, 0)
            capacity.value = exact
            allocate()
    with k.when(status.value.eq(0)):
        slot[SlotField.DATA] = data[0]
        slot[SlotField.CAPACITY] = capacity.value
        call.state[State.HOLDS_MUCH] |= (capacity.value > MAX_KEPT).astype(I64)
    with k.when(status.value.ne(Status.OUT_OF_MEMORY)):
        call.check("cuMemAllocFromPoolAsync", status.value)


def reserve(k: Native, frame: Val, address: Val, wanted: Val) -> Val:
    """Make sure that a slot has `wanted` bytes. The caller records a lack of memory, since it knows the user's line."""
    slot = k.memory(address)
    with k.when((wanted.astype(U64) > slot[SlotField.CAPACITY].astype(U64)) | slot[SlotField.DATA].eq(0)):
        k.call("mlc_gpu_grow", frame, address, wanted)
    return _Call(k, frame).failures | slot[SlotField.DATA].eq(0).astype(I64)


def copy(k: Native, frame: Val, target: Val, source: Val, size: Val) -> Val:
    call = _Call(k, frame)
    with k.when((size > 0) & target.ne(source)):
        call.enqueue("cuMemcpyDtoDAsync_v2", target, source, size)
    return call.failures


def wait(k: Native, frame: Val) -> None:
    """Wait for the stream. A kernel's error replaces the host's, which ran ahead and so comes later in the program."""
    call = _Call(k, frame)
    seen = k.memory(call.state[State.PINNED])
    seen[Header.FAILURES] = 0
    with k.when((call.state[State.HAS_CHECKS] & call.state[State.IS_ZEROED]).ne(0)):
        call.enqueue("cuMemcpyDtoHAsync_v2", k.address(seen), call.state[State.HEADER], Header.SIZE * WORD)
    call.check("cuStreamSynchronize", status := k.call("cuStreamSynchronize", call.state[State.STREAM], returns=I32))
    has_failed = status.eq(0) & seen[Header.FAILURES].ne(0)
    with k.when(has_failed), k.range(Header.FAILURES, Header.ERROR + 1 + MAX_CHECK_VALUES) as word:
        call.header[word] = seen[word]


def read(k: Native, frame: Val, target: Val, source: Val, size: Val) -> Val:
    """Copy a few bytes from the device to the host, and wait for them."""
    call = _Call(k, frame)
    landing = call.state[State.PINNED] + Header.SIZE * WORD
    call.enqueue("cuMemcpyDtoHAsync_v2", landing, source, size)
    k.call("mlc_gpu_wait", frame)
    with k.range(0, size.as_index()) as byte:
        k.memory(target, I8)[byte] = k.memory(landing, I8)[byte]
    return call.failures


def launch(k: Native, frame: Val, kernel: Val, blocks: Val, threads: Val, words: Val, count: Val) -> Val:
    """Launch a kernel by its number. Its arguments are the device's header, and then `count` words."""
    call = _Call(k, frame)
    parameters = k.scratch(1 + MAX_KERNEL_ARGUMENTS, I64)
    with k.when(blocks > api.MAX_BLOCKS):
        call.fail(Failure.TOO_MANY_BLOCKS, blocks)
    with k.when((blocks > 0) & (blocks <= api.MAX_BLOCKS) & (threads > 0)):
        parameters[0] = k.address(call.state) + State.HEADER * WORD
        with k.range(0, count.as_index()) as i:
            parameters[i + 1] = words + Val.of_index(k, i) * WORD
        function = k.words_at(call.state[State.KERNELS], kernel)[0]
        stream = call.state[State.STREAM]
        call.driver("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, stream, k.address(parameters), 0)
    return call.failures


def _upload_inputs(k: Native, call: _Call) -> None:
    """Copy each input that is on the host to a slot of its own, and put that address in its place."""
    count = call.state[State.INPUTS]
    with k.range(0, count.as_index()) as i:
        words = k.words_at(call.frame, call.state[i + State.SIZE])
        source = words[0]
        size = words[1]
        slot = call.slot(call.state[State.SLOTS] - count + Val.of_index(k, i))
        with k.when(size.ne(RESIDENT) & call.failures.eq(0)):
            with k.when(k.call("mlc_gpu_reserve", call.frame, k.address(slot), size).ne(0)):
                call.fail(Failure.NO_MEMORY, size)
            with k.when(call.failures.eq(0) & (size > 0)):
                call.enqueue("cuMemcpyHtoDAsync_v2", slot[SlotField.DATA], source, size)
            words[0] = slot[SlotField.DATA]


def run(k: Native, frame: Val) -> Val:
    """A whole call, on a frame with no failures. However it ends, the device has finished with it."""
    call = _Call(k, frame)
    popped = k.scratch(1, I64)
    interrupts.watch(k, frame)
    call.driver("cuCtxPushCurrent_v2", call.state[State.CONTEXT])
    with k.when(call.failures.eq(0)):
        with k.when(call.state[State.IS_ZEROED].eq(0)):
            call.enqueue("cuMemsetD8Async", call.state[State.HEADER], 0, Header.SIZE * WORD)
            call.state[State.IS_ZEROED] = call.failures.eq(0).astype(I64)
        _upload_inputs(k, call)
        with k.when(call.failures.eq(0)):
            k.call(call.state[State.MAIN], frame, returns=I32)
        k.call("mlc_gpu_wait", frame)
        call.driver("cuCtxPopCurrent_v2", k.address(popped))
    call.state[State.IS_ZEROED] = call.failures.eq(0).astype(I64)
    return call.failures


def trim(k: Native, frame: Val, limit: Val) -> Val:
    """Free each slot of more than `limit` bytes. The context must be current."""
    call = _Call(k, frame)
    call.header[Header.FAILURES] = call.state[State.HOLDS_MUCH] = 0
    with k.range(0, call.state[State.SLOTS].as_index()) as i:
        slot = call.slot(Val.of_index(k, i))
        with k.when(slot[SlotField.CAPACITY] > limit):
            call.empty(slot)
    return call.failures


DEFINITIONS: dict[str, Callable[..., Val | None]] = {
    "mlc_fail": memory.fail,
    **interrupts.DEFINITIONS,
    **sending.DEFINITIONS,
    **{f"mlc_gpu_{define.__name__}": define for define in (grow, reserve, copy, wait, read, launch, run, trim)},
}
