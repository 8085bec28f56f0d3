"""DLPack's structures and capsules, as in dlpack.h and the Array API standard."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any

from mlc.base.abi import WORD
from mlc.base.dtypes import DTYPES, I32, DType, bfloat16, family, is_bfloat16
from mlc.base.errors import ArgumentError
from mlc.lowering.dsl import Val
from mlc.runtime import library
from mlc.runtime.library import immortal
from mlc.runtime.native import Native

VERSION = (1, 0)
IS_READ_ONLY = 1
IS_COPIED = 2


class DeviceType(IntEnum):
    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    ROCM_HOST = 11
    EXTENSION = 12
    CUDA_MANAGED = 13


HOST_TYPES = frozenset({DeviceType.CPU, DeviceType.CUDA_HOST, DeviceType.ROCM_HOST})
_CODES = {"i": 0, "u": 1, "f": 2, "b": 6, "c": 5}
_CODE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT = 4
_DTYPES = {(_CODES[family(dtype)], 8 * dtype.itemsize, 1): dtype for dtype in DTYPES}


class DLTensor(ctypes.Structure):
    """DLPack's tensor, with the fields of its DLDevice and DLDataType spelled out."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),  # in elements; null if row-major
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("dl_tensor", DLTensor), ("manager_ctx", c_void_p), ("deleter", c_void_p))


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("dl_tensor", DLTensor),
    )


# A capsule's name before and after it is consumed. It keeps a pointer to the text.
_NAMES: dict[Any, tuple[bytes, bytes]] = immortal(
    {
        DLManagedTensorVersioned: (b"dltensor_versioned", b"used_dltensor_versioned"),
        DLManagedTensor: (b"dltensor", b"used_dltensor"),
    }
)


def _python(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_is_valid = _python("PyCapsule_IsValid", c_int, ctypes.py_object, c_char_p)
_get_pointer = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
_set_name = _python("PyCapsule_SetName", c_int, ctypes.py_object, c_char_p)
_new_capsule = _python("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)


class Borrowed:
    """The tensor of a capsule that has been consumed. Its producer is told when this dies."""

    __slots__ = ("_delete", "_pointer", "is_read_only", "tensor")

    def __init__(self, capsule: object) -> None:
        self._delete = None
        for layout, (name, used) in _NAMES.items():
            if _is_valid(capsule, name):
                self._pointer = _get_pointer(capsule, name)
                managed = layout.from_address(self._pointer)
                _set_name(capsule, used)
                self._delete = _deleter(managed.deleter) if managed.deleter else None
                if layout is DLManagedTensorVersioned and managed.major != VERSION[0]:
                    raise ArgumentError(f"it uses DLPack {managed.major}.{managed.minor}, and mlc reads {VERSION[0]}.x")
                self.is_read_only = layout is DLManagedTensorVersioned and bool(managed.flags & IS_READ_ONLY)
                self.tensor: DLTensor = managed.dl_tensor
                return
        raise ArgumentError(f"its __dlpack__ gave {capsule!r}, which is not an unused DLPack capsule")

    def __del__(self) -> None:
        if self._delete is not None:
            self._delete(self._pointer)


@cache
def _deleter(address: int) -> Callable[[int], None]:
    return ctypes.PYFUNCTYPE(None, c_void_p)(address)


def borrow(array: Any, stream: int) -> Borrowed:
    """Take an array's tensor through DLPack. Its producer makes the stream wait for whatever still writes the array."""
    try:
        try:
            capsule = array.__dlpack__(stream=stream, max_version=VERSION)
        except TypeError:  # from before DLPack 1.0
            capsule = array.__dlpack__(stream=stream)
    except Exception as error:
        raise ArgumentError(f"its __dlpack__ failed: {error}") from error
    return Borrowed(capsule)


def dtype_of(tensor: DLTensor) -> DType:
    described = tensor.code, tensor.bits, tensor.lanes
    if (dtype := bfloat16() if described == (_BFLOAT, 16, 1) else _DTYPES.get(described)) is None:
        name = f"{_CODE_NAMES.get(tensor.code, f'code {tensor.code} of width ')}{tensor.bits}"
        lanes = "" if tensor.lanes == 1 else f"x{tensor.lanes}"
        raise ArgumentError(f"its dtype is {name}{lanes}, which mlc does not support", hint="Cast it first.")
    return dtype


def row_major(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def describe(address: int, device: tuple[int, int], shape: Sequence[int], dtype: DType) -> DLTensor:
    """The DLPack description of a contiguous array."""
    sizes, strides = ((c_int64 * len(shape))(*numbers) for numbers in (shape, row_major(shape)))
    data = None if 0 in shape else address
    code = _BFLOAT if is_bfloat16(dtype) else _CODES[family(dtype)]
    return DLTensor(data, *device, len(shape), code, 8 * dtype.itemsize, 1, sizes, strides, 0)


def lend(tensor: DLTensor, owner: object, *, is_versioned: bool, flags: int = 0) -> object:
    """A capsule that keeps the owner alive until its consumer is done, or until it dies unconsumed."""
    managed = DLManagedTensorVersioned(*VERSION, flags=flags) if is_versioned else DLManagedTensor()
    layout = type(managed)
    context = (managed, tensor, owner)
    managed.dl_tensor = tensor
    managed.manager_ctx = id(context)
    managed.deleter = _callbacks(layout)["mlc_delete"]
    capsule = _new_capsule(ctypes.addressof(managed), _NAMES[layout][0], _callbacks(layout)["mlc_drop_capsule"])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return capsule


@cache
def _callbacks(layout: Any) -> dict[str, int]:
    """The addresses of the deleter and of the capsule's destructor.

    They are native, since they may be called from any thread, while an exception is raised, or after Python has ended.
    """
    name = ctypes.cast(c_char_p(_NAMES[layout][0]), c_void_p).value or 0

    def delete(k: Native, managed: Val) -> None:
        with k.when(k.call("Py_IsInitialized", returns=I32).ne(0)):
            state = k.call("PyGILState_Ensure", returns=I32)
            k.call("Py_DecRef", k.memory(managed)[layout.manager_ctx.offset // WORD])
            k.call("PyGILState_Release", state)

    def drop_capsule(k: Native, capsule: Val) -> None:
        with k.when(k.call("PyCapsule_IsValid", capsule, name, returns=I32).ne(0)):
            k.call("mlc_delete", k.call("PyCapsule_GetPointer", capsule, name))

    return library.build({"mlc_delete": delete, "mlc_drop_capsule": drop_capsule}, {})
