"""From StableHLO's text or bytecode to a `Region`. jaxlib parses and verifies it, and decomposes CHLO's rarer ops."""

from collections.abc import Container, Sequence
from typing import Any

from mlc.base import disk
from mlc.base.errors import Error, FileError, IRError, Place
from mlc.base.limits import FRAMES_PER_LEVEL, deeper_stack
from mlc.base.spec import Spec
from mlc.importers import budget
from mlc.importers.registry import parser
from mlc.importers.stablehlo.attributes import Decoder
from mlc.importers.stablehlo.graph import Edge, Node, Region

_BYTECODE = b"ML\xefR"
_THIS_TEXT = "-"  # the file in the location of an op that states none


class Parser:
    """Parses one file. A composite or a CHLO op is decomposed unless it is among `known`, the ops that have rules."""

    def __init__(self, file: str, known: Container[str]) -> None:
        self._file = file
        self._known = known
        self._context = parser("jax.interpreters.mlir", "jax", file).make_ir_context()
        self._ir = parser("jaxlib.mlir.ir", "jax", file)
        self._stablehlo = parser("jaxlib.mlir.dialects.stablehlo", "jax", file)
        self._decoder = Decoder(self._ir, self._stablehlo)
        self._functions: dict[str, Any] = {}
        self._attributes: dict[Any, dict[str, Any]] = {}  # by op, since a function may be inlined many times
        self._decompositions: dict[Any, Any] = {}
        self._node_count = 0
        self._depth = 0

    def program(self, source: bytes) -> tuple[Region, list[str]]:
        """The entry function, and what JAX has noted of each result's place in the function's return value."""
        with self._context, self._ir.Location.unknown():
            self._module = self._parse(source)
            ops = [view.operation for view in self._module.body.operations]
            self._functions = {op.attributes["sym_name"].value: op for op in ops if op.name == "func.func"}
            entry = self._entry()
            region = self._function(entry)
            described: list[dict[str, Any]] = self._decoder.attributes(entry).get("res_attrs") or [{}] * len(
                region.returned
            )
            return region, [entry.get("jax.result_info", "") for entry in described]

    def _parse(self, source: bytes) -> Any:
        if not source.startswith(_BYTECODE):
            try:
                return self._ir.Module.parse(disk.text(source, self._file))
            except self._ir.MLIRError as error:
                first = error.error_diagnostics[0]
                raise IRError(first.message, self._place(self._ir.Location.from_attr(first.location.attr))) from None
        messages: list[str] = []

        def keep(diagnostic: Any) -> bool:
            messages.append(diagnostic.message)
            return True

        with self._context.attach_diagnostic_handler(keep):
            try:
                return self._stablehlo.deserialize_portable_artifact(self._context, source)
            except ValueError:
                hint = "It is damaged, or needs a newer jaxlib."
                raise FileError(f"cannot read {self._file} as StableHLO: {'; '.join(messages)}", hint=hint) from None

    def _entry(self) -> Any:
        if "main" in self._functions:
            return self._functions["main"]
        functions = self._functions.values()
        public = [op for op in functions if self._decoder.attributes(op).get("sym_visibility") != "private"]
        if len(public) != 1:
            raise IRError("a program needs one public function, or one named @main", Place(self._file, 0))
        return public[0]

    def _place(self, location: Any) -> Place:
        """The innermost line that a location names."""
        ir = self._ir
        while isinstance(location, ir.NameLoc | ir.CallSiteLoc):
            location = location.child_loc if isinstance(location, ir.NameLoc) else location.callee
        if not isinstance(location, ir.FileLineColLoc):
            return Place(self._file, 0)
        if location.filename == _THIS_TEXT:
            return Place(self._file, location.start_line, location.start_col)
        return Place(location.filename, location.start_line)

    def _function(self, function: Any, arguments: Sequence[Edge] | None = None) -> Region:
        """A function's body. Its parameters lend their names to the arguments that have none."""
        if len(function.regions[0].blocks) != 1:
            name = function.attributes["sym_name"].value
            raise IRError(f"the body of @{name} must be one block", self._place(function.location))
        block = function.regions[0].blocks[0]
        region = self._region(block, {}, arguments)
        described: list[dict[str, Any]] = self._attributes_of(function).get("arg_attrs") or [{}] * len(
            region.parameters
        )
        for edge, argument, entry in zip(region.parameters, block.arguments, described, strict=True):
            located = argument.location.name_str if isinstance(argument.location, self._ir.NameLoc) else None
            edge.name = edge.name or entry.get("jax.global_constant") or (located if self._depth < 2 else None)
        return region

    def _region(self, block: Any, edges: dict[Any, Edge], arguments: Sequence[Edge] | None = None) -> Region:
        if arguments is None:
            arguments = [Edge(self._type(argument)) for argument in block.arguments]
        edges.update(zip(block.arguments, arguments, strict=True))
        *ops, end = (view.operation for view in block.operations)
        self._node_count += len(ops)
        budget.require_size(self._file, self._node_count, self._depth)
        nodes: list[Node] = []
        self._depth += 1
        with deeper_stack(FRAMES_PER_LEVEL):
            for op in ops:
                edges.update(zip(op.results, self._add(op, edges, nodes), strict=True))
        self._depth -= 1
        return Region(list(arguments), nodes, [edges[operand] for operand in end.operands])

    def _add(self, op: Any, edges: dict[Any, Edge], nodes: list[Node]) -> list[Edge]:
        """Append the nodes that an op stands for, and give its results."""
        operands = [edges[operand] for operand in op.operands]
        attributes = self._attributes_of(op)
        name = op.name.removeprefix("stablehlo.")
        if name == "custom_call":
            name = "@" + attributes["call_target_name"]
        elif name == "composite" and attributes["name"].startswith("chlo.") and attributes["name"] in self._known:
            name = attributes["name"]
        if (callee := self._callee(op, name)) is not None:
            inlined = self._function(callee, operands)
            nodes += inlined.nodes
            return inlined.returned
        regions = [self._region(region.blocks[0], edges) for region in op.regions]
        regions += [self._function(self._functions[called]) for called in attributes.get("called_computations", ())]
        node = Node(name, operands, attributes, regions, self._place(op.location))
        node.results = [Edge(self._type(result), node) for result in op.results]
        nodes.append(node)
        return node.results

    def _callee(self, op: Any, name: str) -> Any:
        """The function that defines an op, if it is one to inline."""
        if name in ("func.call", "composite"):
            return self._functions[self._attributes_of(op)["callee" if name == "func.call" else "decomposition"]]
        if not name.startswith("chlo.") or name in self._known:
            return None
        if op not in self._decompositions:
            self._decompositions[op] = self._decomposed(op)
        return self._decompositions[op]

    def _decomposed(self, op: Any) -> Any:
        """A new function that computes a CHLO op in StableHLO's own, or None if jaxlib has no way to."""
        ir = self._ir
        func = parser("jaxlib.mlir.dialects.func", "jax", self._file)
        passes = parser("jaxlib.mlir.passmanager", "jax", self._file)
        function_type = [operand.type for operand in op.operands], [result.type for result in op.results]
        function = func.FuncOp("decomposition", function_type, ip=ir.InsertionPoint(self._module.body))
        with ir.InsertionPoint(block := function.add_entry_block()):
            copy = op.clone().operation
            for position, argument in enumerate(block.arguments):
                copy.operands[position] = argument
            func.ReturnOp(list(copy.results))
        self._stablehlo.register_stablehlo_passes()
        try:
            passes.PassManager.parse("func.func(chlo-legalize-to-stablehlo)").run(function.operation)
        except ir.MLIRError:
            return None
        return function.operation

    def _attributes_of(self, op: Any) -> dict[str, Any]:
        if op not in self._attributes:
            try:
                self._attributes[op] = self._decoder.attributes(op)
            except Error as error:
                error.place = self._place(op.location)
                raise
        return self._attributes[op]

    def _type(self, value: Any) -> Spec:
        try:
            return self._decoder.type(value.type)
        except Error as error:
            error.place = self._place(value.location)
            raise
