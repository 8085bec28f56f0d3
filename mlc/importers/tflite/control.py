"""Operators that call subgraphs. Their results' types are inferred, whatever the file records."""

from collections.abc import Sequence
from typing import Any

from mlc.base.errors import ShapeError
from mlc.frontend.tracing import ops
from mlc.importers import flow, values
from mlc.importers.tflite.node import OPERATORS, Node
from mlc.importers.values import Value


def _truth(results: Sequence[Value]) -> Value:
    (flag,) = results
    return ops.reshape(values.tensor(flag), ())


@OPERATORS.register("WHILE")
def while_(node: Node) -> list[Value]:
    """What the body only passes on is no carry, so a constant stays one."""
    test, body = node.subgraphs
    if len(node.invariant) != len(node.operands):
        raise ShapeError(f"a loop over {len(node.operands)} values has a body for {len(node.invariant)}")

    def carried(items: Sequence[Any]) -> list[Any]:
        return [x for x, is_invariant in zip(items, node.invariant, strict=True) if not is_invariant]

    def complete(carries: Sequence[Any]) -> list[Any]:
        rest = iter(carries)
        return [
            x if is_invariant else next(rest) for x, is_invariant in zip(node.operands, node.invariant, strict=True)
        ]

    init = carried(node.operands)
    return complete(flow.while_loop(lambda c: _truth(test(complete(c))), lambda c: carried(body(complete(c))), init))


@OPERATORS.register("IF")
def if_(node: Node) -> list[Value]:
    (if_true, if_false), (flag, *operands) = node.subgraphs, node.operands
    if values.is_known(flag):
        return (if_true if flag.item() else if_false)(operands)
    return flow.cond(_truth([flag]), lambda: if_true(operands), lambda: if_false(operands))


@OPERATORS.register("STABLEHLO_COMPOSITE")
def composite(node: Node) -> list[Value]:
    """A named operator that brings its own definition."""
    return node.subgraphs[0](node.operands)
