"""`torch.compile(model, backend="mlc")`. PyTorch finds `backend` through an entry point.

AOTAutograd turns what Dynamo has captured into pure graphs of ATen operators, one for each direction. Parameters are
among their inputs, and a write is one more result. Each graph becomes one module.

PyTorch's tensors have layouts and views, and a module has neither. So an input is passed with its axes in the order of
its memory, and a result is computed in the order that PyTorch would give it. Neither is copied. The views that a graph
returns are taken afterwards by PyTorch, so that they share memory just as they would without mlc.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlc.base.algebra import INT_MAX
from mlc.base.collecting import without_cycle_collection
from mlc.base.dtypes import U64
from mlc.base.errors import Place
from mlc.base.limits import deeper_stack
from mlc.executable import Executable
from mlc.frontend.builder import Builder, building
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.places import location, placing
from mlc.importers.torch import decompositions, tensors
from mlc.importers.torch.interpreter import Interpreter, require_operators, shape
from mlc.importers.torch.shapes import is_view
from mlc.importers.torch.symbols import Symbols
from mlc.importers.torch.tensors import is_tensor, library

_NAME = "the graph of torch.compile"


def backend(graph_module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    compiler = library("_dynamo.backends.common").aot_autograd(
        fw_compiler=compile_graph,
        decompositions=decompositions(),
        partition_fn=library("_functorch.partitioners").min_cut_rematerialization_partition,
    )
    return compiler(graph_module, example_inputs)


def compile_graph(graph_module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """Compile one of AOTAutograd's graphs, to a function that calls a module and then takes the views."""
    fx = library("fx")
    placeholders = graph_module.graph.find_nodes(op="placeholder")
    views, computed = _split_off_views(graph_module.graph)
    with library("utils._python_dispatch")._disable_current_modes():  # under which every new tensor would be fake
        kernel = _CompiledGraph(graph_module, computed)
    outer = fx.Graph()
    copies = {node: outer.placeholder(node.name) for node in placeholders}
    results = outer.call_function(kernel.run, tuple(copies.values()))
    copies |= {node: outer.call_function(operator.getitem, (results, k)) for k, node in enumerate(computed)}
    for view in views:
        copies[view] = outer.node_copy(view, copies.__getitem__)
    outer.output(fx.map_arg(graph_module.graph.output_node().args[0], copies.__getitem__))
    return library("_functorch._aot_autograd.utils").make_boxed_func(fx.GraphModule({}, outer).forward)


def _split_off_views(graph: Any) -> tuple[list[Any], list[Any]]:
    """The views that lead to a graph's results, and the other nodes that the results and those views need."""
    needed = set(graph.output_node().all_input_nodes)
    for node in reversed(graph.nodes):
        if node in needed and is_view(node):
            needed.update(node.all_input_nodes)
    inner = [node for node in graph.nodes if node in needed and node.op != "placeholder"]
    return [node for node in inner if is_view(node)], [node for node in inner if not is_view(node)]


class _Input(NamedTuple):
    position: int  # among the graph's own inputs
    convert: Callable[[Any], Any]


def _unchanged(number: object) -> object:
    return number


class _CompiledGraph:
    """A compiled module that takes all the inputs of a graph, and gives the values of some of its nodes."""

    def __init__(self, graph_module: Any, wanted: Sequence[Any]) -> None:
        self._inputs: list[_Input] = []
        with without_cycle_collection(), deeper_stack(), location(Place(_NAME, 0)), placing(), building() as builder:
            require_operators(graph_module, _NAME)
            interpreter = Interpreter(builder, _NAME)
            values = interpreter.values(graph_module, self._declare(builder, graph_module.graph))
            fakes = [node.meta["val"] for node in wanted]
            stored = [_in_memory_order(values[node], fake) for node, fake in zip(wanted, fakes, strict=True)]
            self._draws = interpreter.draws > 0
            module = builder.finish(*stored)
        self._executable = Executable(module)
        self._restorers = [_restorer(fake) for fake in fakes]

    def _declare(self, builder: Builder, graph: Any) -> list[Any]:
        """The value of each placeholder. A size that a tensor's shape tells needs no input of its own."""
        symbols = Symbols(builder)
        fakes = dict(enumerate(node.meta.get("val") for node in graph.find_nodes(op="placeholder")))
        values: dict[int, Any] = {}
        for position, fake in fakes.items():
            if is_tensor(fake) and _is_empty(fake):  # such as a token that orders effects, for which None is passed
                values[position] = ops.full(shape(fake.shape), 0, tensors.dtype_of(fake.dtype))
            elif is_tensor(fake):
                order = tensors.memory_order(fake) or list(range(fake.ndim))
                values[position] = symbols.tensor(f"input{position}", fake, order=order)
                self._inputs.append(_Input(position, _converter(fake, order)))
        for position, fake in fakes.items():
            if hasattr(fake, "node") and (size := symbols.size(fake)) is not None:
                values[position] = size
            elif hasattr(fake, "node"):
                values[position] = symbols.number(f"input{position}", fake)
                self._inputs.append(_Input(position, _unchanged))
        return [
            symbols.related(values[k], fake) if is_tensor(fake) else values.get(k, fake) for k, fake in fakes.items()
        ]

    def run(self, *given: Any) -> list[Any]:
        arrays = [convert(given[position]) for position, convert in self._inputs]
        if self._draws:
            arrays += _random_state()
        results = self._executable(*arrays)
        if len(self._restorers) == 1:
            return [self._restorers[0](results)]
        return [restore(result) for restore, result in zip(self._restorers, results, strict=True)]


def _is_empty(fake: Any) -> bool:
    return all(isinstance(size, int) for size in fake.shape) and 0 in fake.shape


def _random_state() -> list[np.generic]:
    """The seed and the count of a stream. The seed is drawn from PyTorch's generator, so `manual_seed` fixes it."""
    return [U64.type(library().randint(INT_MAX, ()).item()), U64.type(0)]


def _converter(fake: Any, order: list[int]) -> Callable[[Any], Any]:
    """A function from a tensor like `fake` to the array that the module takes."""
    convert = tensors.numpy_converter(fake.dtype)
    return convert if order == sorted(order) else lambda tensor: convert(tensor).transpose(order)


def _in_memory_order(value: Any, fake: Any) -> Any:
    order = tensors.memory_order(fake) if is_tensor(fake) else None
    return value if order is None else ops.transpose(value, order)


def _restorer(fake: Any) -> Callable[[Any], Any]:
    """A function from one of the module's results to the value like `fake` that PyTorch would give."""
    if not is_tensor(fake):
        return lambda scalar: scalar.item()
    convert = tensors.tensor_converter(fake.dtype)
    order = tensors.memory_order(fake)
    if order is None or order == sorted(order):
        return convert
    inverse = np.argsort(order).tolist()
    return lambda array: convert(array.transpose(inverse))
