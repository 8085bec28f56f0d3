"""How a call finds its trace: the open one, else that of its operands, else a scratch one that is evaluated at once."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from mlc.base.dtypes import Array, as_dtype
from mlc.base.errors import AllocationError, ArgumentError, Error, UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import types
from mlc.frontend.registry import DEFINITIONS
from mlc.frontend.tracing import trees
from mlc.frontend.tracing.places import placed
from mlc.frontend.tracing.trace import Trace, active, recording
from mlc.frontend.tracing.tracer import Tracer
from mlc.reference import evaluate
from mlc.reference.interpreter import Watch

_P = ParamSpec("_P")

# NumPy's options about memory, with the values that make no difference to an immutable array.
_IDLE_OPTIONS: dict[str, tuple[Any, ...]] = {
    "out": (None,),
    "order": (None, "C", "K", "A"),
    "copy": (None, True, False),
    "subok": (True, False),
    "device": (None, "cpu"),
    "like": (None,),
    "where": (True,),
    "overwrite_input": (True, False),
    "casting": ("same_kind",),
}
_OUT_HINT = "Traced arrays are immutable: use the result. If `a += x` led here, a is a NumPy array: write a = a + x."


def traced(function: Callable[_P, Any], name: str | None = None) -> Callable[_P, Any]:
    """Run the function with a current trace, and give its errors the user's line."""
    name = name or function.__name__
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: _P.args, **options: _P.kwargs) -> Any:
        try:
            for option in [option for option in options if option not in signature.parameters]:
                _drop_option(name, option, options.pop(option))
            if active() is not None:
                return function(*args, **options)
            return run_alone(lambda: function(*args, **options))
        except Error as error:
            placed(error)
            raise
        except TypeError:
            try:
                signature.bind(*args, **options)
            except TypeError as mismatch:
                raise placed(ArgumentError(f"{name}: {mismatch}")) from None
            raise

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    return call


def defines(*names: str) -> Callable[[Callable[_P, Any]], Callable[_P, Any]]:
    """Like `traced`, and also the meaning of the NumPy functions of these names."""

    def register(function: Callable[_P, Any]) -> Callable[_P, Any]:
        wrapped = traced(function, names[0])
        DEFINITIONS.update(dict.fromkeys(names, wrapped))
        return wrapped

    return register


def array_function(function: Callable[_P, Any]) -> Callable[_P, Any]:
    """Like `traced`, and also the meaning of the NumPy function of the same name."""
    return defines(function.__name__)(function)


def _drop_option(function: str, option: str, value: Any) -> None:
    if not (isinstance(value, str | bool | None) and value in _IDLE_OPTIONS.get(option, ())):
        shown = f"{option}={value!r}" if isinstance(value, str) else f"{option}="
        raise UnsupportedError(f"{function} does not support {shown}", hint=_OUT_HINT if option == "out" else "")


class _Redirect(BaseException):
    """A call that was to be computed at once has met a tracer, so belongs in that tracer's trace."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


class _Scratch(Trace):
    """A trace that is evaluated and thrown away. Arrays are its arguments, which saves copying and hashing them."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[Array] = []

    def constant(self, array: Array) -> Tracer:
        dtype, block = as_dtype(array.dtype), self.root.block
        self.arguments.append(array.astype(dtype, copy=False))
        return self.tensor(block.insert_arg(types.tensor_type(array.shape, dtype), len(block.args)))

    def refuse(self, tracer: Tracer) -> None:
        if tracer.scope.is_open:
            raise _Redirect(tracer.scope.trace)
        super().refuse(tracer)

    def evaluate(self, nest: Any, watch: Watch | None) -> Any:
        leaves, structure = trees.flatten(nest)
        self.add(ctl.YieldOp([self.value(leaf) for leaf in leaves if isinstance(leaf, Tracer)]))
        try:
            arrays = iter([np.array(array, order="C") for array in evaluate(self.root.block, self.arguments, watch)])
        except MemoryError as error:
            raise AllocationError(error.args[0] if isinstance(error, Error) else str(error)) from None
        return structure.build(next(arrays) if isinstance(leaf, Tracer) else leaf for leaf in leaves)


def run_alone(thunk: Callable[[], Any], watch: Watch | None = None) -> Any:
    """What the function returns, computed at once unless it meets a tracer."""
    scratch = _Scratch()
    try:
        with recording(scratch):
            return scratch.evaluate(thunk(), watch)
    except _Redirect as redirect:
        trace = redirect.trace
    finally:
        scratch.root.is_open = False
    with recording(trace):
        return thunk()
