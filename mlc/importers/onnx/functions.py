"""Functions, which are inlined: those of a model, and those that define standard operators."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, ValueInfoProto

from mlc.base.errors import UnsupportedError
from mlc.importers.onnx.graph import DEFAULT_DOMAINS, Graph, Step


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain in DEFAULT_DOMAINS else entry.domain: entry.version for entry in imports}


def instantiate(function: FunctionProto, call: Step, file: str) -> Graph:
    """The body as a graph, with the attributes of a call in place, and only the outputs that the call has."""
    if any(graph.captured for graph in call.graphs.values()):
        raise UnsupportedError("a graph that is passed to a function cannot use the values around it")
    outputs = [name for name, wanted in zip(function.output, call.proto.output, strict=False) if wanted]
    body = GraphProto(
        node=function.node,
        input=[ValueInfoProto(name=name) for name in function.input],
        output=[ValueInfoProto(name=name) for name in outputs],
    )
    _bind(body.node, {attribute.name: attribute for attribute in (*function.attribute_proto, *call.proto.attribute)})
    return Graph(body, file)


def _bind(nodes: Iterable[NodeProto], actual: Mapping[str, AttributeProto]) -> None:
    """Give each attribute that refers to one of the function's its actual value, or drop it if there is none."""
    for node in nodes:
        for position in reversed(range(len(node.attribute))):
            attribute = node.attribute[position]
            name = attribute.name
            reference = attribute.ref_attr_name
            if not reference:
                _bind(attribute.g.node, actual)
            elif reference in actual:
                attribute.CopyFrom(actual[reference])
                attribute.name = name
            else:
                del node.attribute[position]
