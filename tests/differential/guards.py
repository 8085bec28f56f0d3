"""Buffers that lie against a page which may not be touched, so that a stray access ends the process.

That is inputs, constants, and every slot: temporaries, results, and scratch memory that is not on the stack. The
simulator checks its own memory.
"""

import ctypes
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np

from mlc.base.abi import SlotField
from mlc.base.constants import ALIGNMENT
from mlc.runtime.binary import Binary
from mlc.runtime.program import Program

POISON = 0x7B  # as any float, large and finite, so that it neither hides in a NaN nor vanishes in a sum
_PAGE, _NO_ACCESS = mmap.PAGESIZE, 0
_FENCE = 16 * _PAGE

_libc, _word = ctypes.CDLL(None), ctypes.c_int64
_mmap = ctypes.CFUNCTYPE(_word, *[_word] * 6)(("mmap", _libc))
_mprotect = ctypes.CFUNCTYPE(ctypes.c_int, *[_word] * 3)(("mprotect", _libc))
_munmap = ctypes.CFUNCTYPE(ctypes.c_int, _word, _word)(("munmap", _libc))
_calloc = ctypes.CFUNCTYPE(_word, _word, _word)(("calloc", _libc))


class _Mapping:
    """`size` bytes at `address`, as near to the fence on one side as their alignment allows."""

    def __init__(self, size, alignment, side):
        self.size, self.room = size, -(-size // _PAGE) * _PAGE
        self.start = _mmap(0, self.room + 2 * _FENCE, _NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0) + _FENCE
        self.protect(mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.memset(self.start, POISON, self.room)
        self.address = self.start + (0 if side == "start" else (self.room - size) & -alignment)

    def protect(self, access):
        if _mprotect(self.start, self.room, access):
            raise MemoryError(f"cannot map {self.size} bytes")

    def close(self):
        """Whether the rest of its pages is untouched."""
        end = self.address + self.size
        spare = ctypes.string_at(self.start, self.address - self.start)
        spare += ctypes.string_at(end, self.start + self.room - end)
        _munmap(self.start - _FENCE, self.room + 2 * _FENCE)
        return spare.count(POISON) == len(spare)


class Guards:
    """`side` is the end of each buffer that is guarded, "start" or "end". With None, mlc's own allocator is tested."""

    def __init__(self, side):
        self.side, self.mappings, self.overruns = side, {}, []
        self._reserve = ctypes.CFUNCTYPE(_word, _word, _word)(self.reserve)

    def _map(self, size, alignment):
        mapping = _Mapping(size, alignment, self.side)
        self.mappings[mapping.address] = mapping
        return mapping

    def _unmap(self, address):
        if (mapping := self.mappings.pop(address, None)) and not mapping.close():
            self.overruns.append(mapping.size)

    def read_only(self, array, alignment=1):
        """A copy that cannot be written to. An array that the runtime would copy anyway is left alone."""
        if not (self.side and array.flags.c_contiguous and array.flags.aligned):
            return array
        mapping = self._map(array.nbytes, alignment)
        copy = np.ndarray(array.shape, array.dtype, (ctypes.c_char * array.nbytes).from_address(mapping.address))
        copy[...] = array
        mapping.protect(mmap.PROT_READ)
        return copy

    def reserve(self, address, wanted):
        """Stands in for the runtime's `mlc_reserve`, and leaves no room to spare."""
        slot = (_word * SlotField.SIZE).from_address(address)
        if not slot[SlotField.DATA] or slot[SlotField.CAPACITY] != wanted:
            self._unmap(slot[SlotField.DATA])
            slot[SlotField.DATA], slot[SlotField.CAPACITY] = self._map(wanted, ALIGNMENT).address, wanted
            slot[SlotField.ALLOCATION] = slot[SlotField.ALLOCATION] or _calloc(
                1, 8
            )  # an empty block, for the runtime to free
        return slot[SlotField.DATA]

    @contextmanager
    def installed(self):
        """Guards what is compiled inside, which must not be used afterwards, nor its results."""
        load, constants = Program.__init__, Binary.constant_arrays
        allocator = {"mlc_reserve": ctypes.cast(self._reserve, ctypes.c_void_p).value} if self.side else {}

        def guarded_load(program, binary, imports=None):
            load(program, binary, {**(imports or {}), **allocator})

        def guarded_constants(binary):
            return [self.read_only(x, min(x.ctypes.data & -x.ctypes.data, ALIGNMENT)) for x in constants(binary)]

        try:
            with (
                mock.patch.object(Program, "__init__", guarded_load),
                mock.patch.object(Binary, "constant_arrays", guarded_constants),
            ):
                yield
        finally:
            for address in list(self.mappings):
                self._unmap(address)
        assert not self.overruns, f"a write outside a buffer of {self.overruns[0]} bytes"
