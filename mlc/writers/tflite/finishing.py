"""From what the rules have written to subgraphs that LiteRT can run."""

from mlc.writers.tflite import fusion
from mlc.writers.tflite.model import Operator, Subgraph, Tensor


def finish(main: Subgraph) -> None:
    """Drop dead operators, close the subgraphs and fuse layers.

    Raises if the format cannot hold an operator that is needed.
    """
    _clean_up(main)
    for graph in main.with_callees():
        for operator in graph.operators:
            if operator.refusal is not None:
                raise operator.refusal
        fusion.fuse(graph)
    _give_own_outputs(main, passed_on=False)


def _clean_up(graph: Subgraph) -> list[Tensor]:
    """Drop the dead operators, and pass each inner subgraph what it uses from outside. Gives what this one so uses."""
    needed = dict.fromkeys(graph.outputs)
    kept: list[Operator] = []
    for operator in reversed(graph.operators):
        if _has_effect(operator) or any(output in needed for output in operator.outputs):
            if operator.subgraphs:
                _close(operator)
            needed |= dict.fromkeys(operator.inputs)
            kept.append(operator)
    graph.operators = kept[::-1]
    own = {*graph.inputs, *(output for operator in kept for output in operator.outputs)}
    return [tensor for tensor in needed if tensor not in own and tensor.data is None]


def _has_effect(operator: Operator) -> bool:
    return operator.has_effect or any(_has_effect(inner) for graph in operator.subgraphs for inner in graph.operators)


def _close(operator: Operator) -> None:
    """Pass an operator's subgraphs what they use from outside, as further inputs. A loop carries those unchanged."""
    captured = list(dict.fromkeys(tensor for graph in operator.subgraphs for tensor in _clean_up(graph)))
    operator.inputs += captured
    for graph in operator.subgraphs:
        graph.inputs += captured
    if operator.type == "WHILE":
        operator.subgraphs[1].outputs += captured
        operator.outputs += [Tensor(tensor.shape, tensor.dtype, producer=operator) for tensor in captured]
    for graph in operator.subgraphs:
        _give_own_outputs(graph, passed_on=operator.type == "WHILE" and graph is operator.subgraphs[1])


def _give_own_outputs(graph: Subgraph, *, passed_on: bool) -> None:
    """Each output must be a result of its own. With `passed_on` it may be the input at the same position."""
    unclaimed = {output for operator in graph.operators for output in operator.outputs}
    for position, output in enumerate(graph.outputs):
        if output in unclaimed:
            unclaimed.remove(output)
        elif not passed_on or graph.inputs[position] is not output:
            graph.operators.append(_copy(output))
            graph.outputs[position] = graph.operators[-1].outputs[0]


def _copy(x: Tensor) -> Operator:
    """A cast to the tensor's own dtype."""
    operator = Operator("CAST", [x])
    operator.outputs = [Tensor(x.shape, x.dtype, producer=operator)]
    return operator
