"""A module that has been lowered for a GPU, and the way from Python into it.

A call waits for the device before it returns. So its errors are its own, its results are complete, and the caller may
overwrite or free the inputs on any stream.
"""

import math
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any, cast

import numpy as np

from mlc.base import abi, forking
from mlc.base.abi import WORD, FrameLayout, SlotField
from mlc.base.dtypes import Array, DType
from mlc.base.errors import ArgumentError
from mlc.base.spec import Port, in_order
from mlc.runtime import arguments, engine, interrupts
from mlc.runtime.binary import Binary
from mlc.runtime.cuda import native, strided
from mlc.runtime.cuda.arrays import DeviceArray, View, host_array, view_of
from mlc.runtime.cuda.backend import Backend, opened_devices
from mlc.runtime.cuda.device import ALIGNMENT, Allocation, Device
from mlc.runtime.cuda.frames import Code, Frame, Installation

MAX_WASTE = 1 << 20  # bytes; a result that leaves more of its slot unused, and more than half, is copied out of it

# The members of an enum are slow to look up.
_DATA = int(SlotField.DATA)
_CAPACITY = int(SlotField.CAPACITY)
_HOLDS_MUCH = int(native.State.HOLDS_MUCH)
_FAILURES = int(abi.Header.FAILURES)

_programs = weakref.WeakSet["DeviceProgram"]()
_listing = forking.lock()


class DeviceProgram:
    """A binary for a GPU whose host code has been loaded.

    Its kernels are installed on each device when first needed.
    """

    def __init__(self, binary: Binary, backend: Backend, imports: Mapping[str, int] | None = None) -> None:
        """`imports` are the functions that it calls besides the runtime's."""
        self.inputs = binary.inputs
        self.outputs = binary.outputs
        self.binary = binary
        self._backend = backend
        layout = FrameLayout.of(self.inputs, self.outputs)
        slots = binary.slots + binary.worker_slots
        host = engine.Loaded(binary.objects, [abi.ENTRY], {**backend.support, **(imports or {})})
        main = host.addresses[abi.ENTRY]
        self._code = Code(backend, host, main, layout, slots, binary.sites, binary.kernels_can_fail)
        self._input_words = _dynamic_sizes(self.inputs, layout.inputs, 2)
        self._output_words = _dynamic_sizes(self.outputs, layout.outputs, 1)
        self._installed: dict[Device, tuple[Installation, list[Frame]]] = {}  # with the idle frames
        self._installing = threading.Lock()
        self._checked_shapes: list[tuple[int, ...]] | None = None
        with _listing:
            _programs.add(self)

    def function(self, *, as_tuple: bool) -> Callable[..., Any]:
        """The program as a Python function. Without `as_tuple` there must be one result."""

        def compiled(*positional: Any, **named: Any) -> Any:
            is_plain = not named and len(positional) == len(self.inputs)
            results = self.run(positional if is_plain else in_order(self.inputs, positional, named))
            return tuple(results) if as_tuple else results[0]

        return compiled

    def run(self, values: Sequence[Any]) -> Sequence[Array | DeviceArray]:
        """Call the program. Its results stay on the device if any input is there, and otherwise come to the host."""
        backend = self._backend
        ports = self.inputs
        inputs = [arguments.convert(port, value, backend.target) for port, value in zip(ports, values, strict=True)]
        if (shapes := [array.shape for array in inputs]) != self._checked_shapes:
            arguments.check_shapes(ports, shapes)
            self._checked_shapes = shapes
        home = self._device_of(inputs)
        backend.driver.refuse_after_fork()
        device = home or backend.device(0)
        installation, idle = self._installed.get(device) or self._install(device)
        try:
            frame = idle.pop()
        except IndexError:
            frame = Frame(self._code, installation)
        try:
            self._write_inputs(frame, inputs)
            frame.words[_FAILURES] = 0
            with interrupts.held_back(frame.words) if backend.target == "cuda-sim" else nullcontext():
                if backend.run(frame.address):
                    backend.reraise()
                    raise frame.error()
                return self._download_results(frame) if home is None else self._take_results(frame)
        finally:
            if frame.state[_HOLDS_MUCH]:
                with device:
                    frame.trim(native.MAX_KEPT)
            idle.append(frame)

    def free_idle_frames(self) -> None:
        with self._installing:
            for _, idle in self._installed.values():
                idle.clear()

    def _device_of(self, inputs: Sequence[Array | View]) -> Device | None:
        """The one device that the inputs are on, or None if all are on the host."""
        device = None
        first = 0
        for position, array in enumerate(inputs):
            if isinstance(array, View) and array.device is not device:
                if device is not None:
                    a, b = self.inputs[first].name, self.inputs[position].name
                    message = f"input {a!r} is on {device.name}, but input {b!r} is on {array.device.name}"
                    raise ArgumentError(message, hint="Move them to one GPU.")
                device = array.device
                first = position
        return device

    def _install(self, device: Device) -> tuple[Installation, list[Frame]]:
        with self._installing:
            if device not in self._installed:
                binary = self.binary
                names = self.binary.kernel_names
                image = self._backend.image(binary.device_code, device.arch) if names else b""
                self._installed[device] = Installation(device, image, names, binary.constant_arrays()), []
            return self._installed[device]

    def _write_inputs(self, frame: Frame, inputs: list[Array | View]) -> None:
        """Put each input's address and sizes in the frame.

        One that is copied is replaced in the list, which keeps it alive.
        """
        words = frame.words
        for position, (port, start, sizes) in enumerate(self._input_words):
            array = inputs[position]
            for axis, word in sizes:
                words[word] = array.shape[axis]
            if isinstance(array, View):
                if not array.shape:  # the host reads it
                    array = array.download()
                elif 0 in array.shape:
                    array = np.empty(0, port.dtype)
                else:
                    if array.strides is not None or array.address % ALIGNMENT:
                        array = inputs[position] = self._packed(array)
                    words[start] = array.address
                    words[start + 1] = native.RESIDENT
                    continue
            array = inputs[position] = arguments.contiguous(port, array)
            words[start] = array.ctypes.data
            words[start + 1] = array.nbytes if port.shape else native.RESIDENT

    def _packed(self, view: View) -> View:
        """A contiguous and aligned copy."""
        if view.strides is None:
            with view.device:
                copy = view.device.duplicate(view.address, view.nbytes)
        else:
            source, rank, numbers = strided.plan(view)
            (gathered,) = _gatherer(self._backend, source.dtype, rank).run([source, *numbers])
            copy = cast(View, view_of(view.target, gathered))
        return View(view.shape, view.dtype, view.target, view.device, copy.address, (copy, view))

    def _results(self, frame: Frame) -> list[tuple[Port, tuple[int, ...], int]]:
        """Each result's port, its shape, and the word of the frame at which its slot begins."""
        words = frame.words
        results = list[tuple[Port, tuple[int, ...], int]]()
        for port, start, sizes in self._output_words:
            shape: list[Any] = list(port.shape)
            for axis, word in sizes:
                shape[axis] = words[word]
            results.append((port, tuple(shape), (words[start] - frame.address) // WORD))
        return results

    def _download_results(self, frame: Frame) -> list[Array]:
        results = self._results(frame)
        arrays = [host_array(shape, port.dtype) for port, shape, _ in results]
        with frame.device:
            frame.device.download(arrays, [frame.words[slot + _DATA] for _, _, slot in results])
        return arrays

    def _take_results(self, frame: Frame) -> list[DeviceArray]:
        """The results as arrays on the device. Each takes its slot's buffer, unless much of that would be wasted."""
        words = frame.words
        device = frame.device
        arrays = list[DeviceArray]()
        for port, shape, slot in self._results(frame):
            address = words[slot + _DATA]
            size = math.prod(shape) * port.dtype.itemsize
            if address and words[slot + _CAPACITY] - size <= max(size, MAX_WASTE):
                words[slot + _DATA] = words[slot + _CAPACITY] = 0
                memory = Allocation(device, address)
            else:
                with device:
                    memory = device.duplicate(address, size)
                    device.synchronize()
            arrays.append(DeviceArray(shape, port.dtype, self._backend.target, memory))
        return arrays


def free_idle_memory() -> None:
    """Free the idle frames of every program, and give what each device's pool has kept back to the driver."""
    with _listing:
        programs = list(_programs)
    for program in programs:
        program.free_idle_frames()
    for device in opened_devices():
        with device:
            device.trim_pool()


@cache
def _gatherer(backend: Backend, dtype: DType, rank: int) -> DeviceProgram:
    return DeviceProgram(backend.generate(strided.gather_module(dtype, rank)), backend)


def _dynamic_sizes(
    ports: Sequence[Port], starts: Sequence[int], fixed: int
) -> list[tuple[Port, int, list[tuple[int, int]]]]:
    """Each port with its first word, and the axis and the word of each dynamic size."""
    return [
        (port, start, [(axis, word) for word, axis in enumerate(abi.dynamic_axes(port), start + fixed)])
        for port, start in zip(ports, starts, strict=True)
    ]
