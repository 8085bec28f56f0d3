"""StableHLO, as `jax.jit(f).lower` and `jax.export` write it: as text, or as portable bytecode."""

import re
from collections.abc import Sequence
from pathlib import Path

from mlc.base.errors import Place
from mlc.base.spec import Size, Spec
from mlc.frontend.builder import building
from mlc.frontend.tracing.places import location, placing
from mlc.importers import budget
from mlc.importers.ports import Inputs, Outputs, chosen_outputs, input_types
from mlc.importers.stablehlo import control as control  # which register their operators
from mlc.importers.stablehlo import elementwise as elementwise
from mlc.importers.stablehlo import indexing as indexing
from mlc.importers.stablehlo import linalg as linalg
from mlc.importers.stablehlo import products as products
from mlc.importers.stablehlo import random as random
from mlc.importers.stablehlo import reductions as reductions
from mlc.importers.stablehlo import shapes as shapes
from mlc.importers.stablehlo import sorting as sorting
from mlc.importers.stablehlo.graph import Edge, Region
from mlc.importers.stablehlo.interpreter import OPERATORS, Interpreter
from mlc.importers.stablehlo.parser import Parser
from mlc.importers.values import tensor
from mlc.modules.module import Module

__all__ = ["OPERATORS", "read"]

# A path that starts with a key or a field, as in result['y'][0].
_NAMED_RESULT = re.compile(r"(?:result)?(?=\['|\.)(.+)")
_PATH_STEP = re.compile(r"\['([^']*)'\]|\[(\d+)\]|\.(\w+)")


def read(source: bytes, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    """The entry function. `inputs` may give some of its inputs a narrower type."""
    with budget.reading(source, name), location(Place(name, 0)), placing():
        main, paths = Parser(name, OPERATORS).program(source)
        OPERATORS.require_at(name, ((node.name, node.place) for node in main.walk()))
        names = _distinct([parameter.name for parameter in main.parameters], "input")
        types = input_types(name, dict(zip(names, _declared_types(main), strict=True)), inputs)
        with building() as builder:
            arguments = [builder.input(port, spec.shape, spec.dtype) for port, spec in types.items()]
            results = map(tensor, Interpreter().run(main, arguments))
            named = dict(zip(_distinct(list(map(_result_name, paths)), "output"), results, strict=True))
            return builder.finish(**chosen_outputs(name, named, outputs))


def _result_name(path: str) -> str | None:
    """The name that `jit` gives a result at this path of dict keys and fields, if the path starts with one."""
    named = _NAMED_RESULT.fullmatch(path)
    return named and ".".join("".join(step) for step in _PATH_STEP.findall(named[1]))


def _distinct(names: Sequence[str | None], stem: str) -> list[str]:
    """The names if there is a different one for each port, and otherwise numbers."""
    given = [name for name in names if name]
    return given if len(set(given)) == len(names) else [f"{stem}{position}" for position in range(len(names))]


def _declared_types(main: Region) -> list[Spec]:
    """The types of the inputs. A dynamic size has the name of its JAX symbol, as have those asserted to equal it."""
    names: dict[tuple[Edge, int], str] = {}

    def axis_of(size: Edge) -> tuple[Edge, int] | None:
        measured = size.operands_of("get_dimension_size")
        return (measured[0], size.producer.attributes["dimension"]) if measured and size.producer else None

    for node in main.nodes:
        if node.name == "get_dimension_size" and node.results[0].name:
            names.setdefault((node.operands[0], node.attributes["dimension"]), node.results[0].name)
    for node in main.nodes:
        if node.name == "@shape_assertion":
            axes = list(map(axis_of, node.operands[0].operands_of("compare", comparison_direction="EQ")))
            if axes and axes[0] is not None and axes[1] in names:
                names.setdefault(axes[0], names[axes[1]])

    def sizes(edge: Edge) -> list[Size]:
        return [names.get((edge, axis)) if size is None else size for axis, size in enumerate(edge.type.shape)]

    return [Spec(sizes(parameter), parameter.type.dtype) for parameter in main.parameters]
