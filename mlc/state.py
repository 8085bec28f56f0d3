"""What an executable remembers between its calls. Compiled code takes it as inputs and gives it back as results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlc.base import forking
from mlc.base.dtypes import Array
from mlc.base.errors import AllocationError
from mlc.base.spec import Port
from mlc.modules.module import Module
from mlc.runtime import arguments


def visible_inputs(module: Module) -> tuple[Port, ...]:
    """The inputs that a caller passes, which are those that are not state."""
    if not module.state:
        return module.inputs
    hidden = set(module.state.values())
    return tuple(port for port in module.inputs if port.name not in hidden)


def visible_outputs(module: Module) -> tuple[Port, ...]:
    """The results that a caller gets, which are those that are not state."""
    if not module.state:
        return module.outputs
    return tuple(port for port in module.outputs if port.name not in module.state)


class State:
    """The arrays that a module's state inputs take in the next call.

    A call replaces them all at once, and only if it succeeds. No array is ever changed, so copies can share them.
    """

    def __init__(self, module: Module, arrays: Mapping[str, Any] | None = None) -> None:
        self._module = module
        self._lock = forking.lock()
        self._arrays = self._initial() if arrays is None else arrays

    def _initial(self) -> dict[str, Any]:
        names = set(self._module.state.values())
        return {port.name: _zeros(port) for port in self._module.inputs if port.name in names}

    def reset(self) -> None:
        with self._lock:
            self._arrays = self._initial()

    def copy(self) -> "State":
        return State(self._module, self._arrays)

    def on_host(self) -> dict[str, Array]:
        """The arrays by name, fetched from the GPU if that is where the last call left them."""
        return {name: x.numpy() if hasattr(x, "numpy") else x for name, x in self._arrays.items()}

    def completed(self, inputs: Sequence[Any]) -> list[Any]:
        """All of the module's inputs, given the visible ones."""
        arrays, given = self._arrays, iter(inputs)
        if not any(hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray) for x in inputs):
            arrays = self.on_host()  # or state on a GPU would keep the results there too
        return [arrays[port.name] if port.name in arrays else next(given) for port in self._module.inputs]

    def threaded_through(self, function: Callable[..., Sequence[Any]], *, as_tuple: bool) -> Callable[..., Any]:
        """Turn a function of all the module's inputs and results into one of the visible ones. Calls take turns."""
        inputs, paired = visible_inputs(self._module), self._module.state
        names = [port.name for port in self._module.outputs]
        returned = [position for position, name in enumerate(names) if name not in paired]
        kept = {paired[name]: position for position, name in enumerate(names) if name in paired}

        def call(*positional: Any, **named: Any) -> Any:
            is_plain = not named and len(positional) == len(inputs)
            given = positional if is_plain else arguments.in_order(inputs, positional, named)
            with self._lock:
                results = function(*self.completed(given))
                self._arrays = {name: results[position] for name, position in kept.items()}
            return tuple(results[position] for position in returned) if as_tuple else results[returned[0]]

        return call


def _zeros(port: Port) -> Array:
    shape = [size if isinstance(size, int) else 0 for size in port.shape]
    try:
        return np.zeros(shape, port.dtype)
    except (MemoryError, ValueError):
        raise AllocationError(f"cannot allocate the state {port.name!r}, of shape {port.shape}") from None
