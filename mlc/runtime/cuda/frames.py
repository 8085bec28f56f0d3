"""A program on one device: its kernels, its weights, and a frame for each call in progress."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

from mlc.base import abi
from mlc.base.abi import MAX_CHECK_VALUES, WORD, FrameLayout, Header, Site, SlotField
from mlc.base.dtypes import Array
from mlc.base.errors import AllocationError, Error
from mlc.lowering.llvm.gpu import NO_MEMORY
from mlc.runtime import sending
from mlc.runtime.cuda import api, native
from mlc.runtime.cuda.backend import Backend
from mlc.runtime.cuda.device import Device, Resource
from mlc.runtime.cuda.native import Failure, State
from mlc.runtime.engine import Loaded
from mlc.runtime.program import site_error


@dataclass(frozen=True)
class Code:
    """What is the same on every device."""

    backend: Backend
    host: Loaded
    main: int
    layout: FrameLayout
    slots: int
    sites: Sequence[Site]
    kernels_can_fail: bool


class Installation:
    """A program's kernels and weights, loaded on one device."""

    def __init__(self, device: Device, image: bytes, names: Sequence[str], constants: Sequence[Array]) -> None:
        self.device = device
        with device:
            self._module = module = device.load(image) if names else None
            self.kernels = _words([module.function(name) for name in names] if module else [])
            self._weights = [device.upload(constant) for constant in constants]
            device.synchronize()
        self.constants = _words([weight.address for weight in self._weights])


class Frame(Resource):
    """The words that native code works on, and the memory that its slots hold."""

    __slots__ = ("_code", "_installation", "_mailbox", "address", "state", "words")

    def __init__(self, code: Code, installation: Installation) -> None:
        self.device = (device := installation.device)
        self._code = code
        self._installation = installation
        inputs = code.layout.inputs
        self._mailbox = None
        slots = code.slots + len(inputs)
        self.state = _words([*[0] * State.SIZE, *inputs])
        size = code.layout.slots + slots * SlotField.SIZE
        self.words = (ctypes.c_int64 * size).from_buffer(_words([ctypes.addressof(self.state), *[0] * size]), WORD)
        self.address = ctypes.addressof(self.words)
        self.words[Header.CONSTANTS] = ctypes.addressof(installation.constants)
        with device:
            self._mailbox = device.mailbox()
        for word, value in {
            State.MAIN: code.main,
            State.CONTEXT: device.context,
            State.STREAM: device.stream,
            State.POOL: device.pool,
            State.KERNELS: ctypes.addressof(installation.kernels),
            State.HAS_CHECKS: code.kernels_can_fail,
            State.HEADER: self._mailbox.header,
            State.PINNED: self._mailbox.pinned,
            State.FIRST_SLOT: self.address + code.layout.slots * WORD,
            State.SLOTS: slots,
            State.INPUTS: len(inputs),
        }.items():
            self.state[word] = value

    def error(self) -> Error:
        """What native code has recorded."""
        number, *values = map(int, self.words[Header.ERROR : Header.ERROR + 1 + MAX_CHECK_VALUES])
        match number:
            case abi.RAISED:
                sending.reraise(values)
            case Failure.DRIVER:
                return self.device.driver.error(native.DRIVER_FUNCTIONS[values[0]], values[1])
            case Failure.NO_MEMORY:
                return self.device.exhausted(values[0])
            case Failure.TOO_MANY_BLOCKS:
                message = f"a kernel needs {values[0]} blocks, and a GPU launches at most {api.MAX_BLOCKS}"
                return AllocationError(message, hint="Work on a part of the array at a time.")
            case _ if (site := self._code.sites[number - 1]).message == NO_MEMORY:
                error = self.device.exhausted(values[0])
                error.place = site.place
                return error
            case _:
                return site_error(self._code.sites[number - 1], values)

    def trim(self, limit: int) -> None:
        """Free each slot of more than `limit` bytes. The context must be current."""
        if self._code.backend.trim(self.address, limit):
            raise self.error()

    def release(self) -> None:
        if self._mailbox is not None:
            self.device.idle_mailboxes.append(self._mailbox)
        self.trim(0)


def _words(values: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(values))(*values)
