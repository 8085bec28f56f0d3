"""The way in from Python: a native CPython function that checks the arguments, runs a program and wraps its results.

One such function serves every program. Its `self` is a tuple of a descriptor (an array of words), the function to
call with arguments that do not match it, and the function that raises an error. It reads NumPy's and CPython's
objects directly, by their documented layouts, which makes a call some twenty times cheaper than through ctypes.
"""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING

from mlc.base.abi import MAX_CHECK_VALUES, WORD, Header, SlotField
from mlc.base.algebra import MAX_SIZE
from mlc.base.dtypes import I32
from mlc.base.limits import MAX_RANK
from mlc.runtime import idle, interrupts, memory, objects

if TYPE_CHECKING:
    from mlc.lowering.dsl import Buffer, Val, Variable
    from mlc.runtime.native import Native

MAX_COPIED = 16 << 10  # bytes; a larger result takes its slot's buffer with it
NO_MEMORY_FOR_RESULT = -1  # as the number of a site


class Descriptor(IntEnum):
    """The first words of the array that describes a program. A `Port` follows for each input, then for each result."""

    MAIN = 0
    FRAMES = 1  # the address of its `idle.Frames`
    CONSTANTS = 2
    INPUTS = 3
    OUTPUTS = 4
    KEEPS_GIL = 5
    RESULTS = 6
    SIZE = 7


class Results(IntEnum):
    """What a call gives."""

    ONE = 0
    TUPLE = 1
    NONE = 2


class Port(IntEnum):
    """The words that describe an input or a result.

    Each size follows: as itself, as ANY_SIZE, or as minus the word of the frame that it must equal.
    """

    TYPE = 0  # of the Python object: ndarray, or the type of a Python or a NumPy scalar
    DTYPE = 1
    ITEM_BYTES = 2
    RANK = 3
    SIZE = 4


ANY_SIZE = -1

_C_FUNCTIONS = {
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
}  # in NumPy's table of C functions


@cache
def numpy_functions() -> dict[str, int]:
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(
        get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None), ctypes.POINTER(ctypes.c_size_t)
    )
    return {name: table[position] for name, position in _C_FUNCTIONS.items()}


def _dtype_code(k: Native, dtype: Val) -> Val:
    """The kind, the character and the byte order of a dtype, as one number."""
    return k.memory(dtype)[objects.HEAD + 1] & 0xFFFFFF


class _Cursor:
    """Walks the descriptor's ports and the frame's words in step."""

    def __init__(self, k: Native, descriptor: Val, frame: Val) -> None:
        self.k = k
        self.frame = frame
        self.port = k.var(descriptor + Descriptor.SIZE * WORD)
        self.word = k.var(frame + Header.SIZE * WORD)

    def next_port(self) -> Buffer:
        port = self.k.memory(self.port.value)
        self.port.value += (port[Port.RANK] + Port.SIZE) * WORD
        return port

    def next_word(self) -> Buffer:
        word = self.k.memory(self.word.value)
        self.word.value += WORD
        return word

    def read_input(self, argument: Val, matches: Variable) -> None:
        """Put an argument's address and dynamic sizes in the frame, or clear `matches` if it does not fit."""
        k = self.k
        port = self.next_port()
        fields = self.k.memory(argument)
        data = self.next_word()
        cell = self.next_word()
        kind = port[Port.TYPE]
        matches.value &= fields[objects.HEAD - 1].eq(kind)
        data[0] = k.address(cell)
        with k.when(matches.value & kind.eq(k.word(objects.NDARRAY))):
            data[0] = fields[objects.DATA]
            matches.value = (
                _dtype_code(k, fields[objects.DTYPE]).eq(_dtype_code(k, port[Port.DTYPE]))
                & (fields[objects.FLAGS] & objects.CONTIGUOUS_AND_ALIGNED).eq(objects.CONTIGUOUS_AND_ALIGNED)
                & fields[objects.RANK].astype(I32).eq(port[Port.RANK].astype(I32))
            )
            with k.range(0, matches.value.select(port[Port.RANK], 0).as_index()) as axis:
                size = k.memory(fields[objects.SIZES])[axis]
                wanted = k.var(port[axis + Port.SIZE])
                with k.when(wanted.value < 0):
                    self.next_word()[0] = size
                    earlier = k.words_at(self.frame, -wanted.value)[0]
                    wanted.value = wanted.value.eq(ANY_SIZE).select(size.min(MAX_SIZE), earlier)
                matches.value &= size.eq(wanted.value)
        with k.when(matches.value & kind.ne(k.word(objects.NDARRAY))):
            cell[0] = argument.eq(k.word(objects.TRUE)).astype(argument.dtype)
            with k.when(kind.ne(k.word(objects.BOOL)) & kind.ne(k.word(objects.INT))):
                data[0] = argument + objects.HEAD * WORD  # where a float and NumPy's scalars keep their value
            with k.when(kind.eq(k.word(objects.INT))):
                overflow = k.scratch(1, I32)
                cell[0] = k.call("PyLong_AsLongLongAndOverflow", argument, k.address(overflow))
                matches.value = overflow[0].eq(0)

    def wrap_output(self) -> Val:
        """A new array or scalar for the next result, or null if memory has run out."""
        k = self.k
        port = self.next_port()
        slot = self.k.memory(self.next_word()[0])
        is_array = port[Port.TYPE].eq(k.word(objects.NDARRAY))
        result = k.var(k.word(0))
        with k.when(is_array):
            result.value = self._new_array(port, slot)
        with k.when(~is_array):
            result.value = k.call("PyArray_Scalar", slot[SlotField.DATA], port[Port.DTYPE], 0)
        return result.value

    def _new_array(self, port: Buffer, slot: Buffer) -> Val:
        """An array of a slot's elements. A large one takes the buffer with it, unless most of that would be wasted."""
        k = self.k
        sizes = k.scratch(MAX_RANK, port.dtype)
        size = k.var(port[Port.ITEM_BYTES])
        with k.range(0, port[Port.RANK].as_index()) as axis:
            sizes[axis] = port[axis + Port.SIZE]
            with k.when(sizes[axis] < 0):
                sizes[axis] = self.next_word()[0]
            size.value *= sizes[axis]
        takes_buffer = (size.value > MAX_COPIED) & (slot[SlotField.CAPACITY] <= size.value * 2)
        data = takes_buffer.select(slot[SlotField.DATA], 0)
        flags = takes_buffer.select(k.word(objects.WRITEABLE), 0)
        k.call("Py_IncRef", port[Port.DTYPE])
        array = k.var(
            k.call(
                "PyArray_NewFromDescr",
                objects.NDARRAY,
                port[Port.DTYPE],
                port[Port.RANK],
                k.address(sizes),
                0,
                data,
                flags,
                0,
            )
        )
        with k.when(array.value.ne(0) & ~takes_buffer):
            k.call("memcpy", k.memory(array.value)[objects.DATA], slot[SlotField.DATA], size.value)
        with k.when(array.value.ne(0) & takes_buffer):
            owner = k.call("PyCapsule_New", slot[SlotField.ALLOCATION], 0, k.address("mlc_drop_result"))
            with k.when(owner.ne(0)):
                memory.clear(k, k.address(slot))
                k.call("PyArray_SetBaseObject", array.value, owner, returns=I32)
            with k.when(owner.eq(0)):
                k.call("Py_DecRef", array.value)
                array.value = k.word(0)
        with k.when(array.value.eq(0)):
            k.call("PyErr_Clear")
            k.call("mlc_fail", self.frame, NO_MEMORY_FOR_RESULT, size.value, *[0] * (MAX_CHECK_VALUES - 1))
        return array.value


def drop_result(k: Native, capsule: Val) -> None:
    """Release the buffer of a result whose array has died."""
    k.call("mlc_release", k.call("PyCapsule_GetPointer", capsule, 0))


def _run(k: Native, descriptor: Buffer, cursor: _Cursor) -> Val:
    """Run the program on a filled frame. Gives its results, or null after recording an error."""
    frame = k.memory(cursor.frame)
    is_long = descriptor[Descriptor.KEEPS_GIL].eq(0)
    thread = k.var(k.word(0))
    frame[Header.CONSTANTS] = descriptor[Descriptor.CONSTANTS]
    frame[Header.FAILURES] = 0
    with k.when(is_long):
        interrupts.watch(k, cursor.frame)
        thread.value = k.call("PyEval_SaveThread")
    k.call(descriptor[Descriptor.MAIN], cursor.frame, returns=I32)
    with k.when(is_long):
        k.call("PyEval_RestoreThread", thread.value)
    result = k.var(k.word(0))
    count = descriptor[Descriptor.OUTPUTS]
    as_tuple = descriptor[Descriptor.RESULTS].eq(Results.TUPLE)
    with k.when(frame[Header.FAILURES].eq(0)):
        with k.when(descriptor[Descriptor.RESULTS].eq(Results.NONE)):
            result.value = k.word(objects.NONE)
            k.call("Py_IncRef", result.value)
        with k.when(as_tuple):
            result.value = k.call("PyTuple_New", count)
        with k.range(0, (as_tuple & result.value.eq(0)).select(0, count).as_index()) as position:
            array = cursor.wrap_output()
            with k.when(as_tuple):
                k.memory(result.value)[position + objects.TUPLE_ITEMS] = array
            result.value = as_tuple.select(result.value, array)
    with k.when(is_long):
        idle.keep_within_budget(k, descriptor[Descriptor.FRAMES], cursor.frame)
    return result.value


def call(k: Native, bound: Val, arguments: Val, count: Val, keywords: Val) -> Val:
    """The entry point, with the convention METH_FASTCALL | METH_KEYWORDS. The frame is given back before any Python
    runs.
    """
    array, mismatch, raise_error = (objects.item(k, bound, position) for position in range(3))
    descriptor = k.memory(k.memory(array)[objects.DATA])
    frame = idle.take_frame(k, descriptor[Descriptor.FRAMES])
    result = k.var(k.word(0))
    report = k.var(k.word(0))
    matches = k.var(count.eq(descriptor[Descriptor.INPUTS]) & keywords.eq(0) & frame.ne(0))
    cursor = _Cursor(k, k.address(descriptor), frame)
    with k.range(0, matches.value.select(count, 0).as_index()) as position:
        cursor.read_input(k.memory(arguments)[position], matches)
    with k.when(matches.value):
        result.value = _run(k, descriptor, cursor)
        with k.when(k.memory(frame)[Header.FAILURES].ne(0)):
            k.call("Py_DecRef", result.value)
            result.value = k.word(0)
            with k.when(k.call("mlc_reraise").eq(0)):
                error = frame + Header.ERROR * WORD
                size = (1 + MAX_CHECK_VALUES) * WORD
                report.value = k.call("PyBytes_FromStringAndSize", error, size)
    idle.put_frame(k, descriptor[Descriptor.FRAMES], frame)
    with k.when(report.value.ne(0)):
        result.value = k.call("PyObject_CallOneArg", raise_error, report.value)
        k.call("Py_DecRef", report.value)
    with k.when(frame.eq(0)):
        k.call("PyErr_NoMemory")
    with k.when(~matches.value & frame.ne(0)):
        result.value = k.call("PyObject_Vectorcall", mismatch, arguments, count, keywords)
    return result.value


DEFINITIONS: dict[str, Callable[..., Val | None]] = {f"mlc_{define.__name__}": define for define in (drop_result, call)}
