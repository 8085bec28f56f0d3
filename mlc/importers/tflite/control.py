"""Operators that call subgraphs or use variables. Their results' types are inferred, whatever the file records."""

from collections.abc import Sequence
from typing import Any

from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.frontend.tracing import ops
from mlc.importers import flow, values
from mlc.importers.tflite.node import OPERATORS, Call, Node
from mlc.importers.tflite.variables import Handle, Variable
from mlc.importers.values import Value


def _truth(results: Sequence[Value]) -> Value:
    (flag,) = results
    return ops.reshape(values.tensor(flag), ())


def _only_tensors(items: list[Any]) -> list[Any]:
    if any(isinstance(item, Handle) for item in items):
        raise UnsupportedError("a loop or a branch that chooses between resource variables is not supported")
    return items


def _without_variables(node: Node, variables: Sequence[Variable], results: list[Value]) -> list[Value]:
    """The results of a loop or a branch, after its last ones have been assigned to these variables."""
    count = len(results) - len(variables)
    for variable, value in zip(variables, results[count:], strict=True):
        node.variables.assign(variable, value)
    return results[:count]


@OPERATORS.register("WHILE")
def while_(node: Node) -> list[Value]:
    """Trace a loop whose test and body are subgraphs.

    What the body only passes on is not carried, so a constant stays one. The model's variables are carried after the
    loop's own values.
    """
    test, body = node.subgraphs
    if len(node.invariant) != len(node.operands):
        raise ShapeError(f"a loop over {len(node.operands)} values has a body for {len(node.invariant)}")
    variables = node.variables.carried()
    count = node.invariant.count(False)

    def carried(items: Sequence[Any]) -> list[Any]:
        return _only_tensors([x for x, is_invariant in zip(items, node.invariant, strict=True) if not is_invariant])

    def complete(carries: Sequence[Any]) -> list[Any]:
        rest = iter(carries)
        return [
            x if is_invariant else next(rest) for x, is_invariant in zip(node.operands, node.invariant, strict=True)
        ]

    def goes_on(carries: list[Any]) -> Value:
        held = carries[count:]
        flag, *after = node.variables.traced_with(variables, held, lambda: [_truth(test(complete(carries)))])
        if any(old is not new for old, new in zip(held, after, strict=True)):
            raise UnsupportedError("the condition of a loop cannot assign a variable")
        return flag

    def step(carries: list[Any]) -> list[Value]:
        return node.variables.traced_with(variables, carries[count:], lambda: carried(body(complete(carries))))

    init = [*carried(node.operands), *map(node.variables.read, variables)]
    return complete(_without_variables(node, variables, flow.while_loop(goes_on, step, init)))


@OPERATORS.register("IF")
def if_(node: Node) -> list[Value]:
    """Trace a branch between two subgraphs. If the flag is known, only the chosen one is traced."""
    if_true, if_false = node.subgraphs
    flag, *operands = node.operands
    if values.is_known(flag):
        return (if_true if flag.item() else if_false)(operands)
    variables = node.variables.carried()
    held = [node.variables.read(variable) for variable in variables]

    def arm(call: Call) -> list[Value]:
        return node.variables.traced_with(variables, held, lambda: _only_tensors(call(operands)))

    return _without_variables(node, variables, flow.cond(_truth([flag]), lambda: arm(if_true), lambda: arm(if_false)))


@OPERATORS.register("STABLEHLO_COMPOSITE")
def composite(node: Node) -> list[Value]:
    """Trace the subgraph that a composite operator brings as its own definition."""
    return node.subgraphs[0](node.operands)


@OPERATORS.register("CALL_ONCE")
def call_once(node: Node) -> tuple[()]:
    node.variables.initialize(lambda: node.subgraphs[0]([]))
    return ()


@OPERATORS.register("VAR_HANDLE")
def var_handle(node: Node) -> Handle:
    return Handle.of(node.option("container", None), node.option("sharedName", None))


def _variable(node: Node) -> Handle:
    if not isinstance(handle := node.operands[0], Handle):
        raise ArgumentError("the first operand must come from VAR_HANDLE")
    return handle


@OPERATORS.register("READ_VARIABLE")
def read_variable(node: Node) -> Value:
    return node.variables.read(_variable(node))


@OPERATORS.register("ASSIGN_VARIABLE")
def assign_variable(node: Node) -> tuple[()]:
    node.variables.assign(_variable(node), node.value(1))
    return ()
