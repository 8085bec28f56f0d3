"""PyTorch's graphs of ATen operators. PyTorch itself decomposes every operator that has no rule here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlc.base.errors import Place
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.importers.ports import Inputs, Outputs
from mlc.importers.torch import attention as attention  # which register their operators
from mlc.importers.torch import control as control
from mlc.importers.torch import elementwise as elementwise
from mlc.importers.torch import images as images
from mlc.importers.torch import indexing as indexing
from mlc.importers.torch import layers as layers
from mlc.importers.torch import linalg as linalg
from mlc.importers.torch import random as random
from mlc.importers.torch import reductions as reductions
from mlc.importers.torch import shapes as shapes
from mlc.importers.torch.exported import Exported
from mlc.importers.torch.interpreter import OPERATORS, operator_name, require_operators
from mlc.importers.torch.tensors import library
from mlc.modules.module import Module

__all__ = ["OPERATORS", "decompositions", "read"]


def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's decomposition of each operator that has no rule here, to its core operators where it has such."""
    registry = library("_decomp")
    others = {op: function for op, function in registry.decomposition_table.items() if _is_functional_aten(op)}
    table = others | dict(registry.core_aten_decompositions())
    return {op: function for op, function in table.items() if operator_name(op) not in OPERATORS}


def _is_functional_aten(op: Any) -> bool:
    return getattr(op, "namespace", None) == "aten" and not op._schema.is_mutable


def read(source: Any, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    """An ExportedProgram. `inputs` may give some of its inputs a narrower type."""
    defaults = library("export").default_decompositions().materialize()
    composites = {op: function for op, function in defaults.items() if op._can_decompose()}  # else they would be kept
    program = source.run_decompositions(composites | decompositions())
    with location(Place(name, 0)), placing(), building() as builder:
        require_operators(program.graph_module, name)
        return Exported(program, name, builder).module(inputs, outputs)
