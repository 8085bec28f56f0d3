"""What only Python can do, and must do in every call: print, raise, append to a captured list.

The program sends the run-time values that such an effect needs, a word at a time, and Python performs it at once.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, NamedTuple

import numpy as np

from mlc.base.algebra import ZERO, Expr
from mlc.base.dtypes import F64, I64, U64, DType, is_complex, is_float, is_unsigned, part_dtype
from mlc.base.errors import RUNTIME_ERRORS, Error, Place, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.python import errors, forms
from mlc.frontend.python.forms import Form, Outcome
from mlc.frontend.python.guards import Source
from mlc.frontend.python.results import ResultDescriber
from mlc.frontend.python.session import NotPure, session
from mlc.frontend.python.values import Deferred, RunTime
from mlc.frontend.tracing import ops, promotion, trees
from mlc.frontend.tracing.places import location
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

DEFERRED = "_mlc_deferred"
"""The attribute of an exception whose arguments are run-time values. It holds the call that makes the real one."""


def perform(call: Deferred) -> None:
    """Have Python make the call whenever the program gets here."""
    state = session()
    if current().scope.in_map:
        raise UnsupportedError("the calls of a vmap run at once, so cannot have effects", hint="Return the values.")
    if state.pure_iterations is not None:
        raise NotPure
    with library_code():
        form = ResultDescriber(state.objects).checked(call)
        state.effects.append(form)
        _send(ZERO + len(state.effects) - 1)
        for tensor_form, part in zip(form.tensor_forms, forms.put(form, call), strict=True):
            _send_tensor(promotion.convert(part, tensor_form.dtype))


def _send(word: Expr) -> None:
    trace = current()
    trace.add(ctl.SendOp(trace.index(word)))


def _word_dtype(dtype: DType) -> DType:
    """The dtype of 64 bits in which an element is sent."""
    return F64 if is_float(dtype) else U64 if is_unsigned(dtype) else I64


def _send_tensor(x: Tracer) -> None:
    """Send the sizes of a tensor, and then its elements in row-major order. Complex ones go as two tensors."""
    if is_complex(x.dtype):
        _send_tensor(ops.real(x))
        _send_tensor(ops.imag(x))
        return
    words = ops.bitcast(ops.cast(x, _word_dtype(x.dtype)), I64)
    if not x.ndim:
        _send(current().expr(words))
        return
    for size in x.sizes:
        _send(size)
    flat = ops.flatten(words)
    fori_loop(0, flat.size, lambda position, _: _send(current().expr(flat[position])), None)


def receiver(effects: Sequence[Form], objects: Mapping[Source, Any]) -> Generator[None, int, None]:
    """Takes the words of one call, and performs each effect when its last word has come."""
    while True:
        form = effects[(yield)]
        tensors: list[Any] = []
        for tensor_form in form.tensor_forms:
            tensors.append((yield from _receive_tensor(tensor_form)))
        form.build(Outcome(iter(tensors), objects))


def _receive_tensor(tensor_form: TensorForm) -> Generator[None, int, Any]:
    if is_complex(tensor_form.dtype):
        part = replace(tensor_form, dtype=part_dtype(tensor_form.dtype))
        parts = (yield from _receive_tensor(part)), (yield from _receive_tensor(part))
        return np.stack(parts, -1).view(tensor_form.dtype)[..., 0][()]
    shape: list[int] = []
    for _ in tensor_form.sizes:
        shape.append((yield))
    words = np.empty(shape, I64)
    for position in range(words.size):
        words.flat[position] = yield
    return words.view(_word_dtype(tensor_form.dtype)).astype(tensor_form.dtype)[()]


class _Raising(NamedTuple):
    """The effect that raises an exception, with the traceback of the user's calls that led to it."""

    traceback: TracebackType | None

    def __call__(self, error: BaseException) -> None:
        raise Raised(error.with_traceback(self.traceback))


class Raised(Exception):
    """Carries the program's exception out of compiled code, with the traceback that it has."""


def raise_at_run_time(error: BaseException) -> None:
    """Let the program raise one of its own exceptions if it gets here."""
    state = session()
    trace = current()
    traceback = errors.users_traceback(state, error)
    place = _place_of(error)
    keyword = next((word for word, kind in RUNTIME_ERRORS.items() if _stands_for(kind, error)), "other")
    state.raised.append(type(error))
    with location(place):
        if trace.scope.in_map and keyword == "other" and not state.plan.is_module:
            hint = "Raise a ValueError, an IndexError or an AssertionError."
            raise UnsupportedError(f"a vmap cannot raise {type(error).__name__}: {_sketch(error)}", place, hint)
        if not (trace.scope.in_map or state.plan.is_module):
            perform(Deferred(type(None), _Raising(traceback), (getattr(error, DEFERRED, error),)))
        text = _sketch(error) if keyword != "other" else f"{type(error).__name__}: {_sketch(error)}"
        text = text.replace("{", "(").replace("}", ")")  # as a check's message is a format
        trace.add(ctl.CheckOp(ctl.Requirement(ZERO, 1, 1, keyword, text)))


def _place_of(error: BaseException) -> Place | None:
    """The line that has raised an exception, which must be the session's last failure."""
    if isinstance(error, Error):
        return error.place
    failure = session().failure
    assert failure is not None
    _, stack = failure
    return stack[-1].place if stack else None


def _stands_for(kind: type[Error], error: BaseException) -> bool:
    """Whether every `except` clause that catches the error catches this class of mlc's too."""
    return issubclass(kind, type(error)) and kind not in (UnsupportedError, Error)


def _sketch(error: BaseException) -> str:
    """The error's message, with "..." for each run-time value."""

    def sketched(value: Any) -> Any:
        if isinstance(value, Deferred) and value.result_type is str:
            try:
                return value.function(*trees.mapped(sketched, value.args), **trees.mapped(sketched, value.options))
            except (TypeError, ValueError):  # a format that takes only numbers
                return "..."
        return "..." if isinstance(value, Traced | RunTime) else value

    if isinstance(error, Error):
        return error.message
    call: Deferred | None = getattr(error, DEFERRED, None)
    return str(error) if call is None else ", ".join(str(trees.mapped(sketched, each)) for each in call.args)
