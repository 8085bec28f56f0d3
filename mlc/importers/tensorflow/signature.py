"""Which values of a graph are a module's inputs and outputs, and the types of the inputs."""

from collections.abc import Iterable

from mlc.base.dtypes import DType
from mlc.base.errors import ArgumentError, DomainError, ShapeError
from mlc.base.spec import Spec
from mlc.importers.ports import unknown_name
from mlc.importers.tensorflow.guards import SWITCHES
from mlc.importers.tensorflow.library import port_named
from mlc.importers.tensorflow.nodes import CONTROL, Node, Nodes, Port, argument, needed, ordered
from mlc.importers.tensorflow.operators import OPERATORS
from mlc.importers.tensorflow.protos import Pattern

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_NEVER_RESULTS = (*PLACEHOLDERS, *SWITCHES, "Assert", "NoOp", "TensorArrayCloseV3")
_SELDOM_RESULTS = ("Const", "Exit", "PlaceholderWithDefault")  # unread ones are usually left over


def named_inputs(nodes: Nodes, names: Iterable[str], file: str) -> dict[str, Port]:
    declared = [name for name, node in nodes.items() if node.op in (*PLACEHOLDERS, "PlaceholderWithDefault")]
    ports = _named(nodes, names, file, "input", [name for name in declared if not name.startswith("unused_control")])
    if len(set(ports.values())) < len(ports):
        raise DomainError(f"the inputs {', '.join(map(repr, ports))} name one value twice")
    return ports


def named_outputs(nodes: Nodes, names: Iterable[str] | None, file: str) -> dict[str, Port]:
    """The graph's values of these names. Without names, they are the values that no node reads."""
    if names is None and not (names := _unread(nodes)):
        ordered(needed(nodes, map(Port, nodes)))  # the cause may be a cycle
        raise DomainError(f"every value of {file} is read by some node", hint="Name the results with outputs=.")
    return _named(nodes, names, file, "output", _unread(nodes))


def _named(nodes: Nodes, names: Iterable[str], file: str, what: str, likely: Iterable[str]) -> dict[str, Port]:
    """The port of each name. For a name that is not in the graph, the error lists the `likely` ones."""
    ports = {name: Port(name) if name in nodes else port_named(name) for name in names}
    for name, port in ports.items():
        if port.node not in nodes or port.output == CONTROL:
            error = unknown_name(file, what, name, likely)
            error.hint = f"Any other node can be an {what} too."
            raise error
    return ports


def _unread(nodes: Nodes) -> list[str]:
    """The names of the values that are likely the graph's results, because no node reads them."""
    read = {edge.node for node in nodes.values() for edge in node.edges}
    predicates = {port for node in nodes.values() if node.op in SWITCHES for port in node.operands[1:]}

    def is_scaffolding(node: Node) -> bool:
        """Whether it only passes on a predicate, or a side of a Switch."""
        sources = [port for port in node.operands if node.op == "Identity" and port.node in nodes]
        return any(port in predicates or nodes[port.node].op in SWITCHES for port in sources)

    sinks = [
        n for name, n in nodes.items() if name not in read and n.op not in _NEVER_RESULTS and not is_scaffolding(n)
    ]
    usual = [node for node in sinks if node.op not in _SELDOM_RESULTS]
    exits = [node for node in sinks if node.op == "Exit"]
    sinks = usual or exits or sinks
    return [f"{node.name}:{k}" if k else node.name for node in sinks for k in range(_result_count(node))]


def _result_count(node: Node) -> int:
    """How many of a node's outputs become results if nothing reads the node."""
    with node.located():
        if node.op in ("Split", "SplitV", "Unpack"):
            return min(node.attributes["num" if node.op == "Unpack" else "num_split"], 4096)
        if "Tout" in node.attributes and node.op.endswith(("If", "Case", "Call")):
            return len(node.attributes["Tout"])
    if node.op in ("IdentityN", "ShapeN", "While", "StatelessWhile"):
        return len(node.operands)
    has_one = node.op not in OPERATORS or node.op.startswith(("Merge", "FusedBatchNorm"))
    return 1 if has_one else len(OPERATORS[node.op].results) or 1


def cut(nodes: Nodes, fed: Iterable[Port]) -> tuple[Nodes, dict[Port, Port]]:
    """The graph with an argument in place of each port that is fed, and the port of each such argument."""
    moved = {port: Port(f"{port}:fed") for port in fed}
    controls = {Port(old.node, CONTROL): Port(new.node, CONTROL) for old, new in moved.items()}
    kept = {
        name: node.rewired(lambda edge: moved.get(edge) or controls.get(edge, edge)) for name, node in nodes.items()
    }
    return kept | {new.node: argument(new.node, nodes[old.node].file) for old, new in moved.items()}, moved


def declared_spec(node: Node, output: int, given: Spec | None) -> Spec:
    """The type of an input: the one given, which must suit a placeholder, else the one that the file records."""
    with node.located():
        is_placeholder = node.op.startswith("Placeholder")
        if is_placeholder and output:
            raise DomainError(f"{node.name!r} has no output {output}")
        if given is not None and not is_placeholder:
            return given
        dtype = _recorded_dtype(node)
        shape = _recorded_shape(node, output)
        if given is not None:
            return _checked(given, node.name, dtype or given.dtype, shape)
        if dtype is None or shape is None:
            hint = f"State its type: inputs={{{node.name!r}: mlc.Spec(shape, dtype)}}."
            raise ShapeError(f"the {'dtype' if dtype is None else 'rank'} of input {node.name!r} is unknown", hint=hint)
        return Spec(shape, dtype)


def _recorded_dtype(node: Node) -> DType | None:
    return node.attributes.get("dtype") or (node.attributes.get("T") if node.op == "Identity" else None)


def _recorded_shape(node: Node, output: int) -> Pattern:
    if node.op.startswith("Placeholder") and (shape := node.attributes.get("shape")) is not None:
        return shape
    recorded: list[Pattern] = node.attributes.get("_output_shapes", [])
    return recorded[output] if output < len(recorded) else None


def _checked(given: Spec, name: str, dtype: DType, shape: Pattern) -> Spec:
    """The given type of a placeholder, after a check that it fits the declared dtype and shape.

    Any shape fits a declared scalar, because old files declare one where they mean any shape.
    """
    if given.dtype != dtype:
        raise ArgumentError(f"input {name!r} is {dtype} in the graph, not {given.dtype}")
    if not shape:
        return given
    pairs = list(zip(shape, given.shape, strict=False))
    if len(shape) != len(given.shape) or any(a is not None and isinstance(b, int) and a != b for a, b in pairs):
        raise ShapeError(f"input {name!r} has shape {shape} in the graph, which {given.shape} does not fit")
    return given
