"""The words that `ctl.send` hands to Python while a program runs."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from mlc.base.abi import MAX_CHECK_VALUES, RAISED
from mlc.base.dtypes import I32, I64
from mlc.base.errors import IRError
from mlc.runtime.library import Symbol, immortal

if TYPE_CHECKING:
    from mlc.lowering.dsl import Val
    from mlc.runtime.native import Native

_EXCEPTION_WORDS = 3  # its type, its value and its traceback


class _State(threading.local):
    receiver: Callable[[int], None] | None = None


_state = _State()


@contextmanager
def to(receiver: Callable[[int], None]) -> Generator[None]:
    """Let a function have the words that this thread's programs send. If it raises, so does the call."""
    outer = _state.receiver
    _state.receiver = receiver
    try:
        yield
    finally:
        _state.receiver = outer


def _deliver(word: int) -> None:
    if _state.receiver is None:
        raise IRError("ctl.send has no receiver: only the program of a jitted function can use it")
    _state.receiver(word)


_DELIVER = Symbol("deliver", id(immortal(_deliver)))


def send(k: Native, frame: Val, word: Val) -> Val:
    """Call the Python receiver with a word, and return 0. If it raises, record that in the frame and return 1."""
    gil = k.call("PyGILState_Ensure", returns=I32).astype(I64)
    number = k.call("PyLong_FromLongLong", word)
    result = k.var(number)
    with k.when(number.ne(0)):
        result.value = k.call("PyObject_CallOneArg", _DELIVER, number)
    with k.when(result.value.eq(0)):
        parts = k.scratch(_EXCEPTION_WORDS, I64)
        k.call("PyErr_Fetch", *(k.address(parts) + part * I64.itemsize for part in range(_EXCEPTION_WORDS)))
        unused = [0] * (MAX_CHECK_VALUES - _EXCEPTION_WORDS)
        k.call("mlc_fail", frame, RAISED, *(parts[part] for part in range(_EXCEPTION_WORDS)), *unused)
    k.call("Py_DecRef", number)
    k.call("Py_DecRef", result.value)
    k.call("PyGILState_Release", gil)
    return result.value.eq(0).astype(I64)


def reraise(values: Sequence[int]) -> NoReturn:
    """Raise the exception that `send` has recorded."""
    restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * _EXCEPTION_WORDS)(("PyErr_Restore", ctypes.pythonapi))
    restore(*values[:_EXCEPTION_WORDS])  # ctypes raises what a function of the interpreter leaves set
    raise AssertionError("no exception was recorded")


DEFINITIONS: dict[str, Callable[..., Val | None]] = {"mlc_send": send}
