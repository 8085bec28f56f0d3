"""Arrays in a device's memory: those that mlc makes, and those that it borrows through DLPack."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from mlc.base.dtypes import Array, DType
from mlc.base.errors import AllocationError, ArgumentError, DomainError, Error
from mlc.runtime.cuda import dlpack
from mlc.runtime.cuda.backend import DEVICE_TYPES, backend
from mlc.runtime.cuda.device import Allocation, Device
from mlc.runtime.cuda.dlpack import HOST_TYPES, DeviceType

_ON_HOST = frozenset({np.ndarray, bool, int, float, complex})
_NOT_COPIED = "an array on a GPU is not copied to the host unasked"


class ExportError(Error, BufferError):
    """A request that `__dlpack__` cannot meet."""


@dataclass(slots=True, eq=False)
class View:
    """Elements on a device, for as long as the owner lives."""

    shape: tuple[int, ...]
    dtype: DType
    target: str
    device: Device
    address: int
    owner: object
    strides: tuple[int, ...] | None = None  # in elements, unless it is contiguous

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_read_only(self) -> bool:
        return isinstance(self.owner, dlpack.Borrowed) and self.owner.is_read_only

    def download(self) -> Array:
        """Copy a contiguous view to the host."""
        array = host_array(self.shape, self.dtype)
        with self.device:
            self.device.download([array], [self.address])
        return array

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError(_NOT_COPIED, hint="Pass it as an argument of the outermost compiled function.")


class DeviceArray:
    """A result that stays on the GPU. Pass it to another call, to any library's `from_dlpack`, or call `numpy`."""

    __slots__ = ("__weakref__", "_memory", "_view")

    def __init__(self, shape: tuple[int, ...], dtype: DType, target: str, memory: Allocation) -> None:
        """Wrap a call's result. All kernels that write it have finished by then."""
        self._memory = memory
        self._view = View(shape, dtype, target, memory.device, memory.address, memory)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    def numpy(self) -> Array:
        """A copy in the host's memory."""
        self._memory.settle()
        return self._view.download()

    def __dlpack_device__(self) -> tuple[int, int]:
        return DEVICE_TYPES[self._view.target][0], self._view.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The elements are complete, so any stream may use them at once."""
        if stream is not None and (type(stream) is not int or stream == 0 or stream < -1):
            hint = "Pass None or 1 for the legacy default stream, 2 for the thread's own, -1, or a stream's handle."
            raise DomainError(f"{stream!r} is not a CUDA stream", hint=hint)
        own = self.__dlpack_device__()
        memory = self._memory
        memory.device.driver.refuse_after_fork()
        if dl_device is not None and tuple(dl_device) != own:
            if tuple(dl_device) != (DeviceType.CPU, 0) or copy is False:
                raise ExportError(f"an array on DLPack device {own} can only be copied, and only to the host")
            address = (owner := self.numpy()).ctypes.data
            own = (DeviceType.CPU, 0)
            copy = True
        else:
            memory.settle()
            owner = self._copy() if copy else memory
            address = owner.address
            owner.is_shared = True
        return dlpack.lend(
            dlpack.describe(address, own, self.shape, self.dtype),
            owner,
            is_versioned=max_version is not None and max_version[0] >= dlpack.VERSION[0],
            flags=dlpack.IS_COPIED if copy else 0,
        )

    def _copy(self) -> Allocation:
        with (device := self._view.device):
            memory = device.duplicate(self._view.address, self._view.nbytes)
            device.synchronize()
        return memory

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError(_NOT_COPIED, hint="Call its numpy().")

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"a DeviceArray cannot be pickled or copied: {_NOT_COPIED}", hint="Call its numpy().")

    def __repr__(self) -> str:
        return f"<mlc.DeviceArray {self.dtype}{list(self.shape)} on {self._view.target}:{self._view.device.ordinal}>"


def host_array(shape: tuple[int, ...], dtype: DType) -> Array:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):
        raise AllocationError(f"cannot allocate a result of shape {shape} on the host") from None


def view_of(target: str, value: Any) -> View | None:
    """The value as this target reads it, unless it is in the host's memory. An error's message calls it "it"."""
    if (kind := value.__class__) in _ON_HOST:
        return None
    if kind is View:
        return value
    if kind is DeviceArray and value._view.target == target:
        value._memory.settle()
        return value._view
    if not hasattr(kind, "__dlpack_device__"):
        return None
    try:
        device_type, ordinal = map(int, value.__dlpack_device__())
    except (BufferError, ValueError):  # it is on no one device, and NumPy may still read it
        return None
    return None if device_type in HOST_TYPES else _borrowed_view(target, value, device_type, ordinal)


def _borrowed_view(target: str, value: Any, device_type: int, ordinal: int) -> View:
    if device_type not in DEVICE_TYPES.get(target, ()):
        raise _elsewhere(device_type, target)
    device = backend(target).device(ordinal)
    with device if device.driver.device_count > 1 else nullcontext():  # PyTorch exports only from the current one
        borrowed = dlpack.borrow(value, device.stream)
    tensor = borrowed.tensor
    if tensor.device_type not in DEVICE_TYPES[target] or tensor.device_id != ordinal:
        found = (tensor.device_type, tensor.device_id)
        raise ArgumentError(f"it claims to be on DLPack device {(device_type, ordinal)}, but its tensor is on {found}")
    shape = tuple(tensor.shape[: tensor.ndim])
    address = (tensor.data or 0) + tensor.byte_offset
    if (shape and min(shape) < 0) or not (tensor.data or 0 in shape):
        raise ArgumentError(f"its DLPack tensor is malformed: it has shape {shape} at address {address:#x}")
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None
    if strides is not None and _is_row_major(shape, strides):
        strides = None
    return View(shape, dlpack.dtype_of(tensor), target, device, address, borrowed, strides)


def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != expected and size != 1:
            return 0 in shape
        expected *= size
    return True


def _elsewhere(device_type: int, target: str) -> ArgumentError:
    home = next((name for name, types in DEVICE_TYPES.items() if device_type in types), None)
    place = f"DLPack device type {device_type}" if home is None else f"a {home!r} device"
    hint = "Copy it to the host first" + (f", or compile with target={home!r}." if home else ".")
    return ArgumentError(f"it is on {place}, whose memory target {target!r} cannot read", hint=hint)
