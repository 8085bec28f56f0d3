"""What an executable remembers between its calls. Compiled code takes it as inputs and gives it back as results."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlc.base import forking
from mlc.base.abi import SEED
from mlc.base.dtypes import U64, Array
from mlc.base.errors import AllocationError
from mlc.base.spec import Port, in_order
from mlc.modules.module import Module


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

    def __init__(self, module: Module, arrays: Mapping[str, Any]) -> None:
        self._module = module
        self._lock = forking.lock()
        self._arrays = arrays

    @staticmethod
    def initial(module: Module, seed: int | None) -> "State":
        """The state before the first call: zeros, but for the seed of random numbers, which by default is random."""
        names = set(module.state.values())
        arrays = {port.name: _zeros(port) for port in module.inputs if port.name in names}
        if SEED in arrays and arrays[SEED].dtype == U64:
            arrays[SEED][...] = int.from_bytes(os.urandom(U64.itemsize)) if seed is None else seed
        return State(module, arrays)

    def reset(self) -> None:
        """Set the state to zeros again. The seed stays, so the same random numbers come again."""
        with self._lock:
            kept = {name: array for name, array in self._arrays.items() if name == SEED}
            self._arrays = {**State.initial(self._module, 0)._arrays, **kept}

    def copy(self) -> "State":
        return State(self._module, self._arrays)

    def on_host(self) -> dict[str, Array]:
        """The arrays by name, fetched from the GPU if that is where the last call left them."""
        return {name: x.numpy() if hasattr(x, "numpy") else x for name, x in self._arrays.items()}

    def completed(self, inputs: Sequence[Any]) -> list[Any]:
        """All of the module's inputs, given the visible ones."""
        arrays = self._arrays
        given = iter(inputs)
        may_be_on_gpu = any(hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray) for x in inputs)
        if not may_be_on_gpu:
            arrays = self.on_host()  # or state on a GPU would keep the results there too
        return [arrays[port.name] if port.name in arrays else next(given) for port in self._module.inputs]

    def threaded_through(self, function: Callable[..., Sequence[Any]], *, as_tuple: bool) -> Callable[..., Any]:
        """Turn a function of all the module's inputs and results into one of the visible ones. Calls take turns."""
        inputs = visible_inputs(self._module)
        paired = self._module.state
        names = [port.name for port in self._module.outputs]
        returned = [position for position, name in enumerate(names) if name not in paired]
        kept = {paired[name]: position for position, name in enumerate(names) if name in paired}

        def call(*positional: Any, **named: Any) -> Any:
            is_plain = not named and len(positional) == len(inputs)
            given = positional if is_plain else in_order(inputs, positional, named)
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
