"""Constant arrays, identified by their content so that the IR can refer to them without holding their bytes."""

import hashlib
import weakref
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from mlc.base import forking
from mlc.base.dtypes import BOOL, Array, DType, as_dtype, is_complex

ALIGNMENT = 64
_MIN_SHARED = 4096  # bytes

_frozen = weakref.WeakValueDictionary[int, Array]()  # the memory that `frozen` has filled, by its id
_by_digest = weakref.WeakValueDictionary[str, Array]()  # the same, by its contents
_from_cache = weakref.WeakValueDictionary[str, Array]()  # bytes in the cache's entries, by their contents
_lock = forking.lock()


@dataclass(frozen=True)
class Constant:
    """An immutable array. Two are equal when their shapes, dtypes and bytes are."""

    shape: tuple[int, ...]
    dtype: DType
    digest: str
    # Rank 0 when every element is the same. None when it was parsed from text that elides its data.
    stored: Array | None = field(compare=False, repr=False)

    @staticmethod
    def of(array: Array) -> "Constant":
        """A constant with the array's present elements. Later changes to the array do not reach it."""
        dtype = as_dtype(array.dtype)
        shape = array.shape
        if array.size and (not any(array.strides) or _is_uniform(array)):
            array = np.asarray(array[(0,) * array.ndim])
        stored = frozen(array)
        digest = hashlib.sha256(stored.reshape(-1).view(np.uint8).data).hexdigest()[:32]
        return Constant.stored_as(shape, dtype, f"sha_{digest}", stored)

    @staticmethod
    def stored_as(shape: tuple[int, ...], dtype: DType, digest: str, stored: Array) -> "Constant":
        """A constant in the memory of an equal one, if there is any. Otherwise it keeps `stored`, which is frozen."""
        if stored.nbytes >= _MIN_SHARED:
            with _lock:
                memory = _by_digest.setdefault(digest, cast(Array, stored.base))
            stored = _aligned(memory, stored.shape, dtype)
        return Constant(shape, dtype, digest, stored)

    @staticmethod
    def cached_as(shape: tuple[int, ...], dtype: DType, digest: str, data: Array, *, is_splat: bool) -> "Constant":
        """A constant in the memory of an equal one, if there is any. Otherwise it keeps these read-only bytes."""
        with _lock:
            if (memory := _by_digest.get(digest)) is not None:
                return Constant(shape, dtype, digest, _aligned(memory, shape, dtype))
            shared = _from_cache.setdefault(digest, data)
        stored = np.frombuffer(shared.data, dtype)  # Unlike a view, this keeps that very array alive.
        return Constant(shape, dtype, digest, stored.reshape(() if is_splat else shape))

    @property
    def is_splat(self) -> bool:
        return self.stored is not None and self.stored.ndim == 0

    @property
    def array(self) -> Array:
        """A read-only array of the full shape."""
        assert self.stored is not None, "elided constants are refused before anything reads them"
        return np.broadcast_to(self.stored, self.shape)


def frozen(array: Array) -> Array:
    """An aligned, read-only copy of an array.

    The whole of an array that this function has made is returned as it is, so that a weight is held once.
    """
    dtype = as_dtype(array.dtype)
    memory = _frozen.get(id(array.base))
    is_whole = memory is not None and array.flags.c_contiguous and array.nbytes + ALIGNMENT == memory.nbytes
    if is_whole and dtype == array.dtype and dtype != BOOL:
        return array
    copy = aligned_empty(array.shape, dtype)
    copy[...] = array.view(np.uint8) != 0 if dtype == BOOL else array
    memory = _frozen[id(copy.base)] = cast(Array, copy.base)
    copy.flags.writeable = memory.flags.writeable = False
    return copy


def is_frozen(array: Array) -> bool:
    """Whether the array's memory came from `frozen`, so that nothing can change it."""
    return id(array.base) in _frozen


def _is_uniform(array: Array) -> bool:
    if is_complex(array.dtype):
        return _is_uniform(np.real(array)) and _is_uniform(np.imag(array))
    patterns = array.view(f"u{array.itemsize}")  # so that -0.0 differs from 0.0, and a NaN equals itself
    first = patterns[(0,) * array.ndim]
    return bool(first == patterns[(-1,) * array.ndim] and (patterns == first).all())


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    return _aligned(np.empty(size + ALIGNMENT, np.uint8), shape, dtype)


def _aligned(memory: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    """All but the `ALIGNMENT` spare bytes of some memory, as an array that begins on a boundary."""
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + memory.size - ALIGNMENT].view(dtype).reshape(shape)
