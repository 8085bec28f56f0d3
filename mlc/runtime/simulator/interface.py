"""The simulated driver as C functions, and as something that tests can watch."""

import ctypes
import os
import traceback
from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext

from mlc.base.errors import Error
from mlc.runtime.library import immortal
from mlc.runtime.simulator.driver import EXPORTS, Driver, Export
from mlc.runtime.simulator.observation import Observation, Order, checked_order, default_order
from mlc.runtime.simulator.status import Refusal, Status, require

_driver = Driver()
_is_forked = False


def _after_fork() -> None:
    global _is_forked
    _is_forked = _driver.is_initialized


os.register_at_fork(after_in_child=_after_fork)


def _guarded(name: str, export: Export) -> Callable[..., int]:
    """A function of the driver as C calls it. An exception cannot cross C, so each becomes a status."""
    is_about_errors = name.startswith("cuGetError")

    def call(*arguments: int) -> int:
        try:
            require(is_about_errors or not _is_forked, "CUDA cannot be used after a fork", Status.NOT_INITIALIZED)
            with _driver.lock if export.is_locked else nullcontext():
                _driver.check(export.needs)
                export.method(_driver, *arguments)
            return Status.SUCCESS
        except Refusal as refusal:
            status, report = refusal.status, str(refusal)
        except Error as error:
            status, report = Status.INVALID_VALUE, str(error)
        except BaseException:
            status, report = Status.UNKNOWN, f"the simulator's {name} was stopped:\n{traceback.format_exc()}"
        _driver.record(status, report)
        return status

    return call


_CALLBACKS = immortal(
    {
        name: ctypes.CFUNCTYPE(ctypes.c_int, *export.arguments)(_guarded(name, export))
        for name, export in EXPORTS.items()
    }
)


def functions() -> dict[str, int]:
    """The address of each function, by the name of libcuda's symbol."""
    default_order()  # so that a bad setting is refused before any work is done
    return {name: ctypes.cast(callback, ctypes.c_void_p).value or 0 for name, callback in _CALLBACKS.items()}


@contextmanager
def observe(order: Order | None = None, *, memory: int | None = None, races: bool = True) -> Generator[Observation]:
    """Count what every thread of this process asks of the device.

    `order` overrides MLC_SIM_ORDER. With `memory`, the device starts with only that many bytes free. Without `races`,
    a race in shared memory is left to run its course.
    """
    seen = Observation(None if order is None else checked_order(order), races)
    with _driver.lock:
        capacity = _driver.memory.capacity
        _driver.observations.append(seen)
        if memory is not None:
            _driver.memory.capacity = _driver.memory.used + memory
    try:
        yield seen
    finally:
        with _driver.lock:
            _driver.observations.remove(seen)
            if memory is not None:
                _driver.memory.capacity = capacity
