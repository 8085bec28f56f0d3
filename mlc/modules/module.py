"""A program as users hold it: immutable, printable and savable.

A module from the cache on disk is compiled without xDSL, which takes half a second to import. So each method here
imports what it needs of the dialects.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mlc.base import disk
from mlc.base.dtypes import Array
from mlc.base.errors import ArgumentError, DomainError, Error
from mlc.base.lazy import cached_property
from mlc.base.limits import deeper_stack
from mlc.base.spec import Port
from mlc.modules.summary import Origin, Summary

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

SUFFIXES = ("mlc", "mlir", "tflite", "circle")
"""The file extensions that a module can be saved with."""
# These modules run passes, so they are higher layers and are imported by name when they are needed.
_WRITER = "mlc.writers.tflite"
_REPORT = "mlc.report"


class Module:
    """A program. Get one from `Builder.finish`, a jitted function's `trace`, `parse` or `load`."""

    ir: ModuleOp
    """Internal, and never changed: passes work on a clone."""

    is_trusted: bool
    """Internal. False for IR that was loaded without `trusted`, whose index expressions are checked for overflow."""

    origin: Origin | None = None
    """Internal. Set if the module is to be stored in the cache once it has been compiled."""

    def __init__(self, ir: ModuleOp, *, is_trusted: bool = True, origin: Origin | None = None) -> None:
        from xdsl.dialects.builtin import ModuleOp

        if not isinstance(ir, ModuleOp):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ArgumentError("a Module is not built directly", hint="Use mlc.Builder, mlc.parse or mlc.load.")
        vars(self).update(ir=ir, is_trusted=is_trusted, origin=origin)

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """The name, shape and dtype of each input."""
        from mlc.dialects import signature

        return signature.inputs(signature.entry_function(self.ir))

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        """The name, shape and dtype of each result."""
        from mlc.dialects import signature

        ports = signature.outputs(signature.entry_function(self.ir))
        tables = self.label_tables
        return tuple(port._replace(dtype=tables[port.name].dtype) if port.name in tables else port for port in ports)

    @cached_property
    def writes(self) -> dict[str, str]:
        """Maps the name of each result that holds a written argument's new value to the name of that input."""
        from mlc.dialects import signature

        return signature.writes(signature.entry_function(self.ir))

    @cached_property
    def state(self) -> dict[str, str]:
        """Maps the name of each result that is state to the name of the input that takes it in the next call."""
        from mlc.dialects import signature, state

        return state.pairs(signature.entry_function(self.ir))

    @cached_property
    def label_tables(self) -> dict[str, Array]:
        """Internal. For each result that is strings, by name, the table that its indices point into."""
        from mlc.dialects import signature

        tables = signature.labels(signature.entry_function(self.ir))
        return {name: np.array(table, str) for name, table in tables.items()}

    @cached_property
    def summary(self) -> Summary:
        """Internal. What the cache on disk needs to know of the module."""
        return Summary.of(self.ir)

    def text(self, *, locations: bool = False) -> str:
        """The IR, without the data of large constants. `locations` adds each op's position in its source."""
        from mlc.dialects import text as syntax

        return syntax.to_text(self.ir, locations=locations)

    def save(self, path: disk.Path) -> None:
        """Write the module as an archive (.mlc), as text (.mlir), or for another runtime (.tflite, .circle).

        A failure leaves an old file as it was.
        """
        from mlc.dialects import text as syntax
        from mlc.modules import archive

        name = disk.path_name(path)
        if (suffix := disk.suffix(name)) not in SUFFIXES:
            raise DomainError(f"cannot save to '{name}': the name must end in .mlc, .mlir, .tflite or .circle")
        syntax.require_data(self.ir)
        with disk.replacing(name) as stream:
            if suffix == "mlc":
                archive.write(self.ir, stream)
            elif suffix == "mlir":
                stream.write(syntax.to_text(self.ir, locations=True, resources=True).encode())
            else:
                stream.write(importlib.import_module(_WRITER).encode(self.ir, suffix))
            if stream.seekable():
                disk.require_size(stream.tell(), name)  # or it could not be loaded

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Inside `jit`, the module's ops join the function that calls it. Elsewhere it must be compiled first."""
        raise ArgumentError("a Module is called only inside jit", hint="Elsewhere, call mlc.compile(module).")

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        try:
            return f"<mlc.Module ({_listed(self.inputs)}) -> ({_listed(self.outputs)})>"
        except Error:
            return "<mlc.Module with no entry function>"

    def _repr_html_(self) -> str | None:
        """What a notebook shows: the program after every pass. One that cannot be compiled shows its `repr`."""
        try:
            return importlib.import_module(_REPORT).for_notebook(self)
        except Error:
            return None

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"cannot change '{name}': a Module is immutable")

    __delattr__ = __setattr__

    def __copy__(self) -> Module:
        return self

    def __deepcopy__(self, memo: Any) -> Module:
        return self

    def __reduce__(self) -> tuple[Callable[[bytes, bool], Module], tuple[bytes, bool]]:
        from mlc.modules import archive

        return _unpickle, (archive.encode(self.ir), self.is_trusted)  # pickling the ops would overflow the stack


def _unpickle(data: bytes, is_trusted: bool) -> Module:
    from mlc.modules import archive

    return Module(archive.decode(data, "<pickle>"), is_trusted=is_trusted)


def _listed(ports: tuple[Port, ...]) -> str:
    def sizes(port: Port) -> str:
        return ", ".join("?" if size is None else str(size) for size in port.shape)

    return ", ".join(f"{port.name}: {port.dtype}[{sizes(port)}]" for port in ports)


def structural_equal(a: Module, b: Module) -> bool:
    """Whether two modules are the same program. Names and locations do not count; types and constants do."""
    from mlc.dialects.equivalence import structurally_equal

    for module in (a, b):
        if not isinstance(module, Module):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ArgumentError(f"structural_equal compares two Modules, not {type(module).__name__}")
    with deeper_stack():
        return structurally_equal(a.ir, b.ir)
