"""CPython's and NumPy's objects as native code reads them, by their documented layouts."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mlc.base.abi import WORD
from mlc.base.dtypes import I32, I64
from mlc.runtime.library import Symbol, immortal

if TYPE_CHECKING:
    from mlc.lowering.dsl import Val
    from mlc.runtime.native import Native

HEAD = object.__basicsize__ // WORD  # the words that every Python object begins with; the last is its type
LENGTH = HEAD  # of a list
TUPLE_ITEMS = tuple.__basicsize__ // WORD
DATA, RANK, SIZES, DTYPE, FLAGS = (HEAD + word for word in (0, 1, 2, 5, 6))  # of an ndarray
ITEM_BYTES = HEAD + 3  # of a dtype
CONTIGUOUS_AND_ALIGNED = 0x101
WRITEABLE = 0x400
NDARRAY, FLOAT, INT, BOOL, EXCEPTION = (
    Symbol(kind.__name__, id(kind)) for kind in (np.ndarray, float, int, bool, Exception)
)
TRUE = Symbol("true", id(True))
NONE = Symbol("none", id(None))

_METH_FASTCALL_WITH_KEYWORDS = 0x82
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def type_of(k: Native, value: Val) -> Val:
    return k.memory(value)[HEAD - 1]


def item(k: Native, items: Val, position: int) -> Val:
    """An item of a Python tuple."""
    return k.memory(items)[TUPLE_ITEMS + position]


def is_array(k: Native, value: Val) -> Val:
    return type_of(k, value).eq(k.word(NDARRAY))


def extent(k: Native, array: Val) -> tuple[Val, Val]:
    """The address of a contiguous array's first byte, and of the one after its last."""
    fields = k.memory(array)
    size = k.var(k.memory(fields[DTYPE])[ITEM_BYTES])
    with k.range(0, fields[RANK].astype(I32).astype(I64).as_index()) as axis:
        size.value *= k.memory(fields[SIZES])[axis]
    return fields[DATA], fields[DATA] + size.value


def method_definition(address: int) -> int:
    """The address of a PyMethodDef for a native function that takes its arguments as a vector."""
    name = ctypes.create_string_buffer(b"compiled")
    definition = (ctypes.c_size_t * 4)(ctypes.addressof(name), address, _METH_FASTCALL_WITH_KEYWORDS, 0)
    return ctypes.addressof(immortal((definition, name))[0])


def new_function(definition: int, state: tuple[Any, ...]) -> Callable[..., Any]:
    """A built-in function whose `self` is the state."""
    return _new_function(definition, state, None)
