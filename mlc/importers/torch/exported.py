"""A `torch.export.ExportedProgram` as a module.

Its parameters become constants. A buffer that it writes is state, and an input that it writes gives one more result.
"""

from typing import Any

from mlc.base import algebra
from mlc.base.dtypes import BOOL
from mlc.base.errors import UnsupportedError
from mlc.frontend.builder import Builder
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.ports import Inputs, Outputs, chosen_outputs, input_types
from mlc.importers.torch import tensors
from mlc.importers.torch.interpreter import Interpreter
from mlc.importers.torch.symbols import Symbols, declared_type
from mlc.importers.torch.tensors import is_tensor, library
from mlc.modules.module import Module

_HAS_RUN = "mlc.has_run"  # state starts as zeros, so this says whether the buffers' own values still apply
_STATE = ("BUFFER_MUTATION", "PARAMETER_MUTATION")


class Exported:
    """Builds the module for an exported program that has been decomposed."""

    def __init__(self, program: Any, name: str, builder: Builder) -> None:
        self._program = program
        self._name = name
        self._builder = builder
        self._symbols = Symbols(builder)
        placeholders = program.graph.find_nodes(op="placeholder")
        self._inputs = list(zip(placeholders, program.graph_signature.input_specs, strict=True))
        self._output_specs = program.graph_signature.output_specs

    def module(self, inputs: Inputs, outputs: Outputs) -> Module:
        given = self._user_inputs(inputs)
        written = {spec.target for spec in self._output_specs if spec.kind.name in _STATE}
        has_run = self._builder.input(_HAS_RUN, (), BOOL) if written else None
        operands = [
            given[node.name] if node.name in given else self._held(spec, has_run if spec.target in written else None)
            for node, spec in self._inputs
        ]
        interpreter = Interpreter(self._builder, self._name)
        results = list(zip(self._output_specs, interpreter.run(self._program.graph_module, operands), strict=True))
        following = {spec.target: x for spec, x in results if spec.kind.name in _STATE} | interpreter.stream.following()
        if written:
            following[_HAS_RUN] = ops.scalar(True, BOOL)
        positions = {port: position for position, port in enumerate(self._builder.input_names)}
        writes = {positions[spec.target]: x for spec, x in results if spec.kind.name == "USER_INPUT_MUTATION"}
        returned = self._named([x for spec, x in results if spec.kind.name == "USER_OUTPUT"])
        return self._builder.finish_with_state(chosen_outputs(self._name, returned, outputs), following, writes)

    def _user_inputs(self, inputs: Inputs) -> dict[str, Any]:
        """The user's arguments by name. One that was a constant at the export stays one, and is no input."""
        fakes = {node.name: node.meta.get("val") for node, spec in self._inputs if spec.kind.name == "USER_INPUT"}
        declared = {name: declared_type(fake) for name, fake in fakes.items() if is_tensor(fake)}
        types = input_types(self._name, declared, inputs)
        given: dict[str, Any] = {}
        for name, fake in fakes.items():
            if is_tensor(fake):
                given[name] = self._symbols.tensor(name, fake, spec=types[name])
            else:
                given[name] = self._symbols.number(name, fake) if hasattr(fake, "node") else fake
        self._check_ranges()
        return given | {name: self._symbols.related(given[name], fakes[name]) for name in types}

    def _check_ranges(self) -> None:
        """The program holds only for the sizes that it was exported for. PyTorch lets 0 and 1 pass for a least of 2."""
        for formula, allowed in self._program.range_constraints.items():
            size = self._symbols.known.get(formula)
            if size is not None and allowed.lower > 2:
                least = algebra.expr(int(allowed.lower))
                arguments.require_at_least(
                    size, least, f"size {formula} is {{0}}, and was exported for at least {least}"
                )
            if size is not None and allowed.upper < algebra.MAX_SIZE:
                most = algebra.expr(int(allowed.upper))
                arguments.require_at_least(
                    most, size, f"size {formula} is {{1}}, and was exported for at most {most}", size
                )

    def _held(self, spec: Any, has_run: Tracer | None) -> Tracer:
        """A parameter, a buffer or a constant. With `has_run`, it is state."""
        held = self._program.state_dict.get(spec.target, self._program.constants.get(spec.target))
        if not is_tensor(held):
            raise UnsupportedError(f"{self._name} takes {spec.arg.name}, which is no tensor")
        tensors.require_plain(held)
        initial = array(tensors.to_numpy(held))
        if has_run is None:
            return initial
        return ops.where(has_run, self._builder.input(spec.target, initial.shape, initial.dtype), initial)

    def _named(self, results: list[Any]) -> dict[str, Tracer]:
        """Results in a dict or a named tuple have its names, as under `jit`. A None is left out."""
        trees = library("utils._pytree")
        nest = trees.tree_unflatten(list(range(len(results))), self._program.call_spec.out_spec)
        paths = {position: path for path, position in trees.tree_flatten_with_path(nest)[0]}
        named: dict[str, Tracer] = {}
        for position, result in enumerate(results):
            steps = [getattr(step, "key", getattr(step, "name", getattr(step, "idx", ""))) for step in paths[position]]
            has_name = bool(steps) and isinstance(steps[0], str)
            if result is not None:
                named[".".join(map(str, steps)) if has_name else f"output{len(named)}"] = array(result)
        return named
