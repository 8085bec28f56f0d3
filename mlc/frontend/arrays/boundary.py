"""Where a user's call enters an array function.

The functions take and give immutable tracers, and know nothing of memory. This adds what NumPy does with memory: `out=`
and `where=`, `order=` and `copy=`, which results are views, and the layout of the others.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.frontend.arrays import sharing
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.tracing import ops, promotion
from mlc.frontend.tracing.places import placed
from mlc.frontend.tracing.trace import library_code, state
from mlc.frontend.tracing.tracer import Tracer, format_shape

# NumPy's options that make no difference here, with the values for which that holds.
_IDLE_OPTIONS: dict[str, tuple[Any, ...]] = {
    "subok": (True, False),
    "device": (None, "cpu"),
    "like": (None,),
    "overwrite_input": (True, False),
    "casting": ("same_kind",),
    "where": (True,),
}
# The parameters of the functions that NumPy has written in C, for which older versions give no signature.
_C_PARAMETERS = {
    "dot": ("a", "b", "out"),
    "concatenate": ("arrays", "axis", "out"),
    "zeros": ("shape", "dtype", "order"),
    "empty": ("shape", "dtype", "order"),
    "empty_like": ("prototype", "dtype", "order", "subok", "shape"),
    "asarray": ("a", "dtype", "order"),
    "astype": ("a", "dtype", "order", "casting", "subok", "copy"),
}
_OUT_HINT = "If `a += x` led here, a is an array that mlc does not trace. Make it with mlc.zeros or mlc.asarray."


class Entry:
    """An array function, as users call it."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function = function
        self.name = name
        self.signature = inspect.signature(function)
        kinds = [parameter.kind for parameter in self.signature.parameters.values()]
        self.takes_any_number = inspect.Parameter.VAR_POSITIONAL in kinds
        self.by_position = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        self.is_ufunc = isinstance(vars(np).get(name), np.ufunc)

    def call(self, /, *args: Any, **options: Any) -> Any:
        """Call the function. A user's call gets NumPy's rules for memory, and a call by mlc's own code does not."""
        if state.in_library:
            return self.function(*args, **options)
        args, options, memory = self._sorted(args, options)
        out = memory.get("out")
        if isinstance(out, TracedArray) and self.name in _ACCUMULATING and options.get("dtype") is None:
            options.setdefault("dtype", out.dtype)
        call = sharing.Call(self.name, self.function, args, options, memory)
        with library_code():
            if out is None:
                return sharing.results(call, is_elementwise=self.is_ufunc)
            return self._store(sharing.computed(call), out, memory)

    def require_matching(self, args: Sequence[Any], options: Mapping[str, Any]) -> None:
        """Raise an ArgumentError if the arguments do not fit the function's parameters."""
        args, options, _ = self._sorted(tuple(args), dict(options))
        try:
            self.signature.bind(*args, **options)
        except TypeError as mismatch:
            raise placed(ArgumentError(f"{self.name}: {mismatch}")) from None

    def _sorted(
        self, args: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], dict[str, Any]]:
        """The function's own arguments by position and by name, and the options about memory."""
        if len(args) > self.by_position and not self.takes_any_number:
            args, options = self._by_name(args, options)
        own = dict[str, Any]()
        memory = dict[str, Any]()
        for option, value in options.items():
            if option in self.signature.parameters:
                own[option] = value
            elif option in ("out", "order", "copy") or (self.is_ufunc and option in ("where", "casting")):
                memory[option] = value
            elif not (isinstance(value, str | bool | None) and value in _IDLE_OPTIONS.get(option, ())):
                shown = f"{option}={value!r}" if isinstance(value, str) else f"{option}="
                raise UnsupportedError(f"{self.name} does not support {shown}")
        return args, own, memory

    def _by_name(self, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Turn the positional arguments that the function takes only by name into options, named as in NumPy."""
        own = args[: self.by_position]
        extra = args[self.by_position :]
        if self.is_ufunc:
            return own, {**options, "out": extra}
        names = numpy_parameters(self.name)[self.by_position :]
        if len(extra) > len(names):
            return args, options
        return own, dict(zip(names, extra, strict=False), **options)

    def _store(self, result: Any, out: Any, memory: Mapping[str, Any]) -> Any:
        """Write the results into the arrays of `out=`, and give those."""
        results = cast(tuple[Tracer, ...], result) if isinstance(result, tuple) else (result,)
        outs = cast(tuple[Any, ...], out) if isinstance(out, tuple) else (out,)
        if len(outs) != len(results):
            raise ArgumentError(f"{self.name} has {len(results)} results, but out= has {len(outs)} arrays")
        mask = memory.get("where", True)
        keep = None if mask is True else promotion.truth(frozen(mask))
        casting = memory.get("casting", "unsafe" if self.name in _ACCUMULATING else "same_kind")
        stored = [self._assign(x, target, keep, casting) for x, target in zip(results, outs, strict=True)]
        return tuple(stored) if isinstance(result, tuple) else stored[0]

    def _assign(self, x: Tracer, target: Any, keep: Tracer | None, casting: Any) -> Any:
        """Write one result into its target, only where `keep` is true if that is given."""
        if target is None:
            return sharing.new_array(x)
        if isinstance(target, np.ndarray):
            raise UnsupportedError(f"{self.name} cannot write a traced result into a NumPy array", hint=_OUT_HINT)
        if not isinstance(target, TracedArray):
            raise ArgumentError(f"out= must be an array, not {target!r}")
        if not np.can_cast(x.dtype, target.dtype, casting):
            message = f"the {x.dtype} result of {self.name} cannot be assigned to an array of {target.dtype}"
            raise ArgumentError(message, hint="Write x = x + y for x += y to let the dtype change.")
        if not self.is_ufunc and x.ndim != target.ndim:
            raise ShapeError(f"{self.name} gives shape {format_shape(x.sizes)}, not {format_shape(target.sizes)}")
        fit = ops.broadcast if self.is_ufunc else ops.as_shape
        new = fit(ops.cast(x, target.dtype), target.sizes)
        target.write(new if keep is None else ops.where(ops.broadcast(keep, target.sizes), new, target.read()))
        return target


_ACCUMULATING = ("sum", "prod", "cumsum", "cumprod", "mean", "ufunc.reduce", "ufunc.accumulate")


@cache
def numpy_parameters(name: str) -> tuple[str, ...]:
    """The names of the parameters that NumPy's function takes by position."""
    if name in _C_PARAMETERS:
        return _C_PARAMETERS[name]
    function: Any = np
    for part in name.split("."):
        function = getattr(function, part, None)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD)
