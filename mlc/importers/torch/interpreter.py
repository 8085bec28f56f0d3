"""Tracing an FX graph of ATen operators, node by node.

Each node has a fake tensor, from which the dtype of its result is read. So type promotion is PyTorch's own.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base.algebra import Shape
from mlc.base.dtypes import I32, DType, is_float, is_integer
from mlc.base.errors import Place
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.randomness import Stream
from mlc.importers.registry import Registry, at_place
from mlc.importers.torch import tensors
from mlc.importers.torch.tensors import is_tensor, library

Rule: TypeAlias = Callable[..., Any]
"""Takes the `Call` and then the operator's own arguments. A number is Python's, or is a tracer if it is symbolic."""

OPERATORS = Registry[Rule]("PyTorch")
"""By the name of an ATen operator, for all of its overloads, or by that and the overload, as in `max.dim`."""

rule = OPERATORS.register

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def operator_name(target: Any) -> str:
    """The key of an operator's rule, if it has one."""
    if not hasattr(target, "overloadpacket"):
        namespace = getattr(target, "namespace", "python")
        return f"{namespace}.{target.__name__}"
    overload = str(target).removeprefix("aten.")
    return overload if overload in OPERATORS else overload.rpartition(".")[0]


def place_of(node: Any, name: str) -> Place:
    """The innermost line outside PyTorch that led to a node."""
    folder = Path(library().__file__).parent
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    outside = [(file, line) for file, line in frames if not Path(file).is_relative_to(folder)] or frames
    return Place(outside[-1][0], int(outside[-1][1])) if outside else Place(f"{name}: node {node.name!r}", 0)


def require_operators(graph_module: Any, name: str) -> None:
    """Refuse a graph, by name and line, if it or a graph inside it has operators without a rule."""

    def calls(module: Any) -> Iterator[tuple[str, Place]]:
        for node in module.graph.nodes:
            if node.op == "call_function" and operator_name(node.target) not in OPERATORS:
                yield operator_name(node.target), place_of(node, name)
        for child in module.children():
            yield from calls(child) if hasattr(child, "graph") else ()

    OPERATORS.require_at(name, calls(graph_module))


@dataclass(frozen=True)
class Call:
    """A node as its rule sees it."""

    node: Any
    interpreter: Interpreter
    values: dict[Any, Any]  # of the nodes before it

    @property
    def fake(self) -> Any:
        """The first result, without its elements."""
        fake = self.node.meta["val"]
        return next(x for x in cast(Sequence[Any], fake) if x is not None) if isinstance(fake, tuple | list) else fake

    @property
    def dtype(self) -> DType:
        return tensors.dtype_of(self.fake.dtype)

    def key(self) -> Tracer:
        """A fresh key for the node's random numbers."""
        interpreter = self.interpreter
        interpreter.draws += 1
        return interpreter.stream.key(interpreter.draws, interpreter.iterations, None)


class Interpreter:
    def __init__(self, builder: Builder, name: str) -> None:
        self.builder = builder
        self.name = name
        self.stream = Stream(builder)
        self.draws = 0
        self.iterations: list[Tracer] = []  # the counter of each loop around the current node

    def run(self, graph_module: Any, inputs: Sequence[Any]) -> list[Any]:
        """The flat results of a graph."""
        values = self.values(graph_module, inputs)
        returned = library("utils._pytree").tree_leaves(graph_module.graph.output_node().args[0])
        return list(_substituted(returned, values))

    def values(self, graph_module: Any, inputs: Sequence[Any]) -> dict[Any, Any]:
        """The value of every node."""
        values = dict(zip(graph_module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in graph_module.graph.nodes:
            if node.op == "get_attr":
                held = operator.attrgetter(node.target)(graph_module)
                values[node] = array(tensors.to_numpy(held)) if is_tensor(held) else held
            elif node.op == "call_function":
                with at_place(place_of(node, self.name), name := operator_name(node.target)):
                    args, kwargs = _substituted((node.args, node.kwargs), values)
                    result = OPERATORS[name](Call(node, self, values), *args, **kwargs)
                    values[node] = _conformed(result, node.meta.get("val"))
        return values


def _substituted(nest: Any, values: dict[Any, Any]) -> Any:
    return library("fx").map_arg(nest, values.__getitem__)


def _conformed(result: Any, fake: Any) -> Any:
    """A result with the dtype and the static sizes of its fake tensor. So a rule may compute in a wider dtype."""
    if isinstance(fake, tuple | list) and isinstance(result, tuple | list):
        return [_conformed(*pair) for pair in zip(cast(Sequence[Any], result), cast(Sequence[Any], fake), strict=True)]
    if result is None or not is_tensor(fake):
        return cast(Any, result)
    tensors.require_plain(fake)
    x = converted(result, tensors.dtype_of(cast(Any, fake).dtype))
    stated = cast(Any, fake).shape
    if x.ndim != len(stated) and all(isinstance(size, int) for size in stated):  # a scalar may have been given an axis
        return ops.reshape(x, stated)
    return ops.with_static_sizes(x, stated)


def converted(value: Any, dtype: DType) -> Tracer:
    """A tensor or a number in a dtype. An integer wraps, and so does a float on its way to a narrow integer."""
    if not isinstance(value, Tracer):
        with np.errstate(all="ignore"):
            return array(np.array(value).astype(dtype))
    if is_float(value.dtype) and is_integer(dtype) and dtype.itemsize < 4:
        return ops.cast(ops.cast(value, I32), dtype)
    return ops.cast(value, dtype)


def shape(sizes: Sequence[Any]) -> Shape:
    return arguments.shape(list(sizes))


def with_axis(x: Tracer, dim: int) -> tuple[Tracer, int]:
    """An operand and one of its axes. PyTorch lets a scalar have axis 0, so it becomes a vector."""
    x = x if x.ndim else ops.flatten(x)
    return x, arguments.axis(dim, x.ndim)
