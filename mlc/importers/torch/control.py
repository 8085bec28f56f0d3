"""PyTorch's operators for control flow, which hold graphs of their own."""

from collections.abc import Sequence
from typing import Any

from mlc.base.dtypes import I64
from mlc.frontend.control import branches, loops
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.places import current_place
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.torch.interpreter import OPERATORS, Call, operator_name, rule


def _iteration(call: Call, counter: Tracer, body: Any, inputs: Sequence[Any]) -> list[Any]:
    """Trace a graph inside a loop, whose counter gives each iteration its own random numbers."""
    call.interpreter.iterations.append(counter)
    try:
        return call.interpreter.run(body, inputs)
    finally:
        call.interpreter.iterations.pop()


@rule("higher_order.cond")
def _cond(call: Call, flag: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> list[Any]:
    run = call.interpreter.run
    return branches.cond(flag, lambda: run(if_true, operands), lambda: run(if_false, operands))


@rule("higher_order.while_loop")
def _while_loop(call: Call, test: Any, body: Any, carried: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    def goes_on(state: tuple[Tracer, list[Any]]) -> Any:
        return _iteration(call, state[0], test, [*state[1], *others])[0]

    def step(state: tuple[Tracer, list[Any]]) -> tuple[Tracer, list[Any]]:
        return state[0] + 1, _iteration(call, state[0], body, [*state[1], *others])

    return loops.while_loop(goes_on, step, (ops.scalar(0, I64), list(carried)))[1]


@rule("higher_order.scan")
def _scan(call: Call, body: Any, inits: Sequence[Any], stacks: Sequence[Tracer], others: Sequence[Any]) -> list[Any]:
    def step(carries: list[Any], rows: list[Tracer]) -> tuple[list[Any], list[Any]]:
        results = _iteration(call, rows[0], body, [*carries, *rows[1:], *others])
        return results[: len(carries)], results[len(carries) :]

    carries, stacked = loops.scan(step, list(inits), [ops.iota(stacks[0].sizes[:1]), *stacks])
    return [*carries, *stacked]


@rule("higher_order.map_impl")
def _map(call: Call, body: Any, stacks: Sequence[Tracer], others: Sequence[Any]) -> list[Any]:
    return _scan(call, body, [], stacks, others)


@rule("higher_order.invoke_subgraph")
def _invoke(call: Call, body: Any, identifier: str, *operands: Any) -> list[Any]:
    return call.interpreter.run(body, operands)


@rule("higher_order.with_effects")
def _with_effects(call: Call, token: Any, operator: Any, *operands: Any, **options: Any) -> list[Any]:
    """The token orders effects, which in a module happen in the order of their ops anyway."""
    OPERATORS.require_at(call.interpreter.name, [(operator_name(operator), current_place())])
    return [token, OPERATORS[operator_name(operator)](call, *operands, **options)]
