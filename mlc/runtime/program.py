"""A binary as machine code in this process."""

import ctypes
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np

from mlc.base import abi
from mlc.base.abi import FrameLayout, Site, SlotField
from mlc.base.dtypes import Array
from mlc.base.errors import RUNTIME_ERRORS, AllocationError, Error, fill_message
from mlc.base.spec import Port, in_order
from mlc.runtime import arguments, engine, entry, idle, interrupts, library, memory, objects, pool, sending
from mlc.runtime.binary import Binary
from mlc.runtime.entry import Results

_UNADDRESSABLE = "a result has no elements, but its other sizes are too large for NumPy"

_programs = weakref.WeakSet["Program"]()


@cache
def _support() -> dict[str, int]:
    definitions = idle.STASH | memory.DEFINITIONS | idle.FRAMES
    definitions |= interrupts.DEFINITIONS | sending.DEFINITIONS | entry.DEFINITIONS
    return library.build_cached(definitions, entry.numpy_functions())


@cache
def _threads() -> dict[str, int]:
    return library.build_cached(pool.DEFINITIONS, _support(), *pool.settings())


@cache
def _method_definition() -> int:
    return objects.method_definition(_support()["mlc_call"])


def site_error(site: Site, values: list[int]) -> Error:
    return RUNTIME_ERRORS[site.error](fill_message(site.message, values), site.place)


ForViews: TypeAlias = Callable[[Sequence[Array]], "tuple[Program, list[Array]] | None"]
"""Gives another program and its inputs, if that can read a call's strided arrays without a copy."""


class Program:
    """A binary that has been loaded and linked, with its constants and its idle frames."""

    def __init__(self, binary: Binary, imports: Mapping[str, int] | None = None) -> None:
        """`imports` are the functions that it calls besides the runtime's."""
        self.binary = binary
        self.inputs = binary.inputs
        self.outputs = binary.outputs
        self.for_views: ForViews = lambda arrays: None
        self._constants = binary.constant_arrays()
        self._sites = binary.sites
        with library.building:
            imports = {**_support(), **(_threads() if binary.uses_threads else {}), **(imports or {})}
        self._code = engine.Loaded(binary.objects, [abi.ENTRY], imports)
        self._table = np.array([array.ctypes.data for array in self._constants], np.int64)
        self._layout = FrameLayout.of(self.inputs, self.outputs)
        slots = binary.slots + binary.worker_slots * (pool.settings().threads if binary.uses_threads else 1)
        frame_words = self._layout.slots + slots * SlotField.SIZE
        self.frames = np.array([frame_words, self._layout.slots, slots, *[0] * idle.SHELF], np.int64)
        self._header = [
            *(self._code.addresses[abi.ENTRY], self.frames.ctypes.data, self._table.ctypes.data),
            *(len(self.inputs), len(self.outputs), binary.keeps_gil),
        ]
        weakref.finalize(self, _free_frames, self.frames).atexit = False
        with library.building:
            _programs.add(self)

    def function(self, *, as_tuple: bool) -> Callable[..., Any]:
        """The program as a Python function, which converts or refuses the arguments that are not contiguous arrays."""
        results = Results.TUPLE if as_tuple else Results.ONE
        run = self.converting(results)

        def by_name(*positional: Any, **named: Any) -> Any:
            return run(in_order(self.inputs, positional, named))[0]

        return self.bind([np.ndarray] * len(self.inputs), by_name, results)

    def converting(
        self, results: Results, *, has_scalars: bool = False
    ) -> Callable[[Sequence[Any]], tuple[Any, list[Array]]]:
        """A function of any values for the inputs. It gives the results, and the arrays that the program was given."""

        def entry_of(program: Program) -> Callable[..., Any]:
            return program.bind([np.ndarray] * len(program.inputs), _unreachable, results, has_scalars=has_scalars)

        own_entry = entry_of(self)

        def run(values: Sequence[Any]) -> tuple[Any, list[Array]]:
            arrays = arguments.checked(self.inputs, values)
            program, arrays = self.for_views(arrays) or (self, arrays)
            arrays = list(map(arguments.contiguous, program.inputs, arrays))
            return (own_entry if program is self else entry_of(program))(*arrays), arrays

        return run

    def bind(
        self, kinds: Sequence[type], mismatch: Callable[..., Any], results: Results, *, has_scalars: bool = False
    ) -> Callable[..., Any]:
        """A native function that runs the program on arguments of exactly these types, and passes others on.

        A kind is ndarray, or for a rank-0 input the Python or NumPy scalar of its dtype. An array must also be
        contiguous and aligned, and have its input's dtype and shape. With `has_scalars`, rank-0 results are scalars.
        """
        words = [*self._header, results]
        named = dict[str, int]()
        for port, kind, start in zip(self.inputs, kinds, self._layout.inputs, strict=True):
            sizes = _sizes(port)
            for word, axis in enumerate(abi.dynamic_axes(port), start + 2):
                if isinstance(name := port.shape[axis], str) and named.setdefault(name, word) != word:
                    sizes[axis] = -named[name]
            words += _describe(port, kind, sizes)
        for port in self.outputs:
            words += _describe(port, np.generic if has_scalars and not port.shape else np.ndarray, _sizes(port))
        return objects.new_function(_method_definition(), (np.array(words, np.int64), mismatch, self._raise))

    def _raise(self, report: bytes) -> NoReturn:
        number, *values = cast(tuple[int, ...], struct.unpack(f"{len(report) // abi.WORD}q", report))
        if number == abi.RAISED:
            sending.reraise(values)
        if number == entry.NO_MEMORY_FOR_RESULT:
            raise AllocationError(f"cannot allocate a result of {values[0]} bytes" if values[0] else _UNADDRESSABLE)
        raise site_error(self._sites[number - 1], values)


def _unreachable(*values: Any) -> NoReturn:
    raise AssertionError("the native entry refused arguments that were prepared for it")


def _sizes(port: Port) -> list[int]:
    return [size if isinstance(size, int) else entry.ANY_SIZE for size in port.shape]


def _describe(port: Port, kind: type, sizes: list[int]) -> list[int]:
    return [id(kind), id(port.dtype), port.dtype.itemsize, len(sizes), *sizes]


def _call_support(name: str, word: int) -> None:
    ctypes.PYFUNCTYPE(None, ctypes.c_int64)(_support()[name])(word)


def _free_frames(frames: Array) -> None:
    _call_support("mlc_free_frames", frames.ctypes.data)


def free_idle_memory() -> None:
    """Free the idle frames of every program, and the stash."""
    with library.building:
        programs = list(_programs)
    for program in programs:
        _free_frames(program.frames)
    if idle.held[idle.Held.BY_STASH]:
        _call_support("mlc_shrink_stash", 0)
