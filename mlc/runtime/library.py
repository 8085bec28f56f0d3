"""Native support code, written in the kernel DSL so that mlc needs no C compiler: see `native`.

Code from the cache is loaded without importing the compiler, so the modules that define it import the DSL only for
their annotations.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from mlc.base import forking, target
from mlc.base.abi import Unit
from mlc.runtime import cache, cpus, engine

if TYPE_CHECKING:
    from mlc.lowering.dsl import Val

T = TypeVar("T")
Definitions: TypeAlias = Mapping[str, Callable[..., "Val | None"]]

building = forking.lock()
"""Held while a part of the runtime is built, so that each is built once."""

_symbols: dict[str, int] = {}


class Symbol:
    """An address in this process. Code that knows it by name, and not as a number, can be cached for another."""

    def __init__(self, name: str, address: int) -> None:
        self.name = f"mlc_{name}"
        _symbols[self.name] = address


def immortal(value: T) -> T:
    """Keep a value from ever being freed.

    Results and sleeping workers outlive the modules that Python tears down at exit.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def build(definitions: Definitions, imports: Mapping[str, int]) -> dict[str, int]:
    """Compile and load functions, each given as `define(k, *words) -> word`, callees first. Gives their addresses."""
    return _load(_compiled(_units(definitions)), definitions, imports)


def build_cached(definitions: Definitions, imports: Mapping[str, int], *settings: object) -> dict[str, int]:
    """Like `build`, through the cache. The functions may depend on this process only by symbols and `settings`."""

    def generate() -> tuple[bytes, ...]:
        units = _units(definitions)
        numbers = (int(number) for unit in units for number in re.findall(r"\b\d{10,}\b", unit.text))
        assert not any(1 << 40 < number < 1 << 47 for number in numbers), "an address must be a Symbol"
        return _compiled(units)

    return _load(cache.code(generate, list(definitions), settings), definitions, imports)


def _load(files: Sequence[bytes], definitions: Definitions, imports: Mapping[str, int]) -> dict[str, int]:
    return immortal(engine.Loaded(files, definitions, {**_symbols, **imports})).addresses


def _units(definitions: Definitions) -> list[Unit]:
    from mlc.lowering.llvm.units import to_units
    from mlc.runtime.native import module

    return to_units(module(definitions), target.host(), cpus.thread_count())[0]


def _compiled(units: Sequence[Unit]) -> tuple[bytes, ...]:
    return engine.object_files(units, target.host(), cpus.thread_count())
