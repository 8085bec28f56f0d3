"""Calls with large arrays that are not contiguous. The program is compiled once more, to read them where they lie."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base import forking
from mlc.base.dtypes import Array
from mlc.base.limits import deeper_stack
from mlc.modules.module import Module
from mlc.runtime.program import Program

MIN_BYTES = 4 << 20  # a smaller view is copied, which takes a thousandth of the time of a compilation
MAX_LAYOUTS = 8  # that one program is compiled for. After that a view is copied, unless the copy is much larger
_MUCH_LARGER = 4

Layouts: TypeAlias = tuple[tuple[int, tuple[int, ...]], ...]  # the position of each strided input, and its strides


def _strides(array: Array) -> tuple[int, ...]:
    """An array's strides in elements. That of an axis of size 1 is 0."""
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple(0 if size == 1 else stride // array.itemsize for size, stride in pairs)


def _span(array: Array) -> Array:
    """The memory from the view's first element to its last, as a vector."""
    strides = _strides(array)
    lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in strides)]
    count = 1 + sum((size - 1) * abs(stride) for size, stride in zip(array.shape, strides, strict=True))
    return np.lib.stride_tricks.as_strided(lowest, (count,), (array.itemsize,), writeable=False)


def _is_large_view(array: Array) -> bool:
    if array.nbytes < MIN_BYTES or array.flags.c_contiguous:
        return False
    has_whole_strides = all(stride % array.itemsize == 0 for stride in array.strides)
    return has_whole_strides and array.flags.aligned and array.dtype.isnative


class StridedPrograms:
    """The programs of one module for the layouts that it has been called with."""

    def __init__(self, module: Module, compile: Callable[[Module], Program]) -> None:
        self._module = module
        self._compile = compile
        self._programs: dict[Layouts, Program] = {}  # the oldest first
        self._lock = forking.lock()

    def __call__(self, arrays: Sequence[Array]) -> tuple[Program, list[Array]] | None:
        """The program that reads these inputs in place and the inputs for it, or None if they are to be copied."""
        views = {k: array for k, array in enumerate(arrays) if _is_large_view(array) and not self._is_written(k)}
        if not views:
            return None
        spans = {position: _span(view) for position, view in views.items()}
        is_expanding = any(view.nbytes > _MUCH_LARGER * spans[k].nbytes for k, view in views.items())
        layouts = tuple((position, _strides(view)) for position, view in views.items())
        if (program := self._program(layouts, is_needed=is_expanding)) is None:
            return None
        shapes = [np.empty((0, *view.shape), view.dtype) for view in views.values()]
        return program, [*(spans.get(position, array) for position, array in enumerate(arrays)), *shapes]

    def _is_written(self, position: int) -> bool:
        return self._module.inputs[position].name in self._module.writes.values()

    def _program(self, layouts: Layouts, *, is_needed: bool) -> Program | None:
        """The program for these layouts, compiled if it is new, or None if the views are to be copied.

        Once there are `MAX_LAYOUTS` programs, a new one is compiled only if `is_needed`, and replaces the oldest.
        """
        from mlc.dialects import signature  # not sooner, since a program from the cache needs no compiler
        from mlc.lowering.tensor import strided_inputs

        with self._lock:
            if layouts not in self._programs:
                is_full = len(self._programs) >= MAX_LAYOUTS
                entry = signature.entry_function(self._module.ir)
                if (is_full and not is_needed) or not strided_inputs.can_take_strides(entry):
                    return None
                if is_full:
                    del self._programs[next(iter(self._programs))]
                self._programs[layouts] = self._compile(self._taking(layouts))
            return self._programs[layouts]

    @deeper_stack()
    def _taking(self, layouts: Layouts) -> Module:
        """A copy of the module that reads these inputs through their strides."""
        from mlc.dialects import signature
        from mlc.lowering.tensor import strided_inputs

        ir = self._module.ir.clone()
        for position, strides in layouts:
            strided_inputs.take_strided(cast(Any, signature.entry_function(ir)), position, strides)
        return Module(ir, is_trusted=self._module.is_trusted)
