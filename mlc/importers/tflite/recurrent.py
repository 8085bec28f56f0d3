"""Fused recurrent layers. Their state starts from zero in every call."""

from collections.abc import Callable
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import scan
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.tflite.node import Node, computes

# The first of an LSTM's operands for each purpose. Gates come in the order input, forget, cell, output.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _PROJECTION, _STATE, _NORMS = 1, 5, 12, 16, 18, 20
_PEEPHOLES = {0: 9, 1: 10, 3: 11}
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)
_VARIANCE_FLOOR = 1e-8


def _over_time(node: Node, weights: Tracer, states: range, step: Callable[[Any, Tracer], tuple[Any, Tracer]]) -> Tracer:
    """`step` takes the states and one step's input, already multiplied by the weights."""
    x, time = arguments.require_rank(node[0], "a recurrent layer", 3, 3), int(not node.option("timeMajor"))
    inputs, initial = fn.moveaxis(x, time, 0) @ weights.T, list[Tracer]()
    for position in states:
        form = node.inputs[position]
        initial.append(fn.zeros((inputs.shape[1], form.shape[-1]), x.dtype) if form.is_state else node[position])
    return fn.moveaxis(scan(step, initial, inputs)[1], 0, time)


@computes("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(node: Node) -> Tracer:
    def step(state: list[Tracer], x: Tracer) -> tuple[list[Tracer], Tracer]:
        hidden = node.activated(x + state[0] @ node[2].T + node[3])
        return [hidden], hidden

    return _over_time(node, node[1], range(4, 5), step)


@computes("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(node: Node) -> Tracer:
    """Without weights of its own, the input gate is the complement of the forget gate."""
    if node.option("diagonalRecurrentTensors"):
        raise UnsupportedError("diagonal recurrent weights are not supported")
    gates = [gate for gate in range(4) if gate != _INPUT or node.has(_INPUT_WEIGHTS)]
    weights, recurrent = (fn.concatenate([node[at + g] for g in gates]) for at in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS))

    def step(state: list[Tracer], x: Tracer) -> tuple[list[Tracer], Tracer]:
        hidden, cell = state
        sums = dict(zip(gates, fn.split(x + hidden @ recurrent.T, len(gates), -1), strict=True))
        forget = fn.sigmoid(_gate(node, _FORGET, sums[_FORGET], cell))
        admit = fn.sigmoid(_gate(node, _INPUT, sums[_INPUT], cell)) if _INPUT in sums else 1 - forget
        cell = forget * cell + admit * node.activated(_gate(node, _CELL, sums[_CELL], cell))
        cell = _clipped(cell, node.option("cellClip"))
        hidden = fn.sigmoid(_gate(node, _OUTPUT, sums[_OUTPUT], cell)) * node.activated(cell)
        if node.has(_PROJECTION):
            bias = node[_PROJECTION + 1] if node.has(_PROJECTION + 1) else 0
            hidden = _clipped(hidden @ node[_PROJECTION].T + bias, node.option("projClip"))
        return [hidden, cell], hidden

    return _over_time(node, weights, range(_STATE, _STATE + 2), step)


def _gate(node: Node, gate: int, total: Tracer, cell: Tracer) -> Tracer:
    if gate in _PEEPHOLES and node.has(_PEEPHOLES[gate]):
        total = total + cell * node[_PEEPHOLES[gate]]
    if node.has(_NORMS + gate):
        deviation = fn.sqrt(fn.var(total, -1, keepdims=True) + _VARIANCE_FLOOR)
        total = (total - fn.mean(total, -1, keepdims=True)) / deviation * node[_NORMS + gate]
    return total + node[_BIASES + gate]


def _clipped(x: Tracer, limit: float) -> Tracer:
    return fn.clip(x, -limit, limit) if limit > 0 else x
