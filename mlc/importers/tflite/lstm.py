"""One step of an LSTM, in floats or in LiteRT's integers.

Without weights of its own, the input gate is the complement of the forget gate. Peepholes, layer normalisation and a
projection are optional too.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlc.base.dtypes import F32, I8, I16, I32, I64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.tflite import fixed_point
from mlc.importers.tflite.fixed_point import Multiplier, rounded_shift, saturated, truncated_quotient, wrapped
from mlc.importers.tflite.node import Node
from mlc.importers.tflite.quantization import scale_of, zero_of
from mlc.importers.tflite.weights import float_product, integer_product, real_weights

# The first of an LSTM's operands for each purpose. Gates come in the order input, forget, cell, output.
_INPUT_WEIGHTS = 1
_RECURRENT_WEIGHTS = 5
_BIASES = 12
_PROJECTION = 16
_STATE = 18
_NORMS = 20
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)
_PEEPHOLES = {_INPUT: 9, _FORGET: 10, _OUTPUT: 11}
_VARIANCE_FLOOR = 1e-8

_INTERMEDIATES = 5  # of an integer LSTM: the sum of each gate, then the hidden values before the projection
_GATE_INTEGER_BITS = 3  # the activations take Q3.12
_NORM_RESOLUTION = 1024  # normalised values are in units of its reciprocal
_VARIANCE_GUARD = 10_000  # times the scale of the coefficients, it stands in for a variance of 0


class Cell(NamedTuple):
    """A recurrent layer. The share of the input in a step needs no state, so is found for all steps at once."""

    states: dict[int, int]  # the width of each state operand, by its position
    from_input: Callable[[Tracer], Tracer]
    step: Callable[[list[Tracer], Tracer], list[Tracer]]  # the new states, of which the first is the output


def cell(node: Node) -> Cell:
    """The cell of an LSTM operator, which computes in integers if its input is quantized."""
    if node.value(_RECURRENT_WEIGHTS + _FORGET).ndim != 2:
        raise UnsupportedError("diagonal recurrent weights are not supported")
    units, outputs = (
        arguments.static_int(n, "a layer's width") for n in node.value(_RECURRENT_WEIGHTS + _FORGET).shape
    )
    gates = [gate for gate in range(4) if gate != _INPUT or node.has(_INPUT_WEIGHTS)]
    is_quantized = node.inputs[0].quantization is not None
    layer = _IntegerLstm(node, gates) if is_quantized else _FloatLstm(node, gates)
    return Cell({_STATE: outputs, _STATE + 1: units}, layer.from_input, layer.step)


def _by_gate(gates: list[int], joined: Tracer) -> dict[int, Tracer]:
    return dict(zip(gates, fn.split(joined, len(gates), -1), strict=True))


def _has_peephole(node: Node, gate: int) -> bool:
    return gate in _PEEPHOLES and node.has(_PEEPHOLES[gate])


def _clipped(x: Tracer, limit: float) -> Tracer:
    return fn.clip(x, -limit, limit) if limit > 0 else x


class _FloatLstm:
    """An LSTM whose gates compute in floats. Its weights may still be int8."""

    def __init__(self, node: Node, gates: list[int]) -> None:
        self.node = node
        self.gates = gates
        self.from_input = float_product(node, [_INPUT_WEIGHTS + gate for gate in gates])
        self.from_hidden = float_product(node, [_RECURRENT_WEIGHTS + gate for gate in gates])
        self.projection_limit = node.option("projClip")

    def step(self, state: list[Tracer], x: Tracer) -> list[Tracer]:
        node = self.node
        hidden, memory = state
        sums = _by_gate(self.gates, x + self.from_hidden(hidden))
        forget = fn.sigmoid(self.gate(_FORGET, sums, memory))
        admit = fn.sigmoid(self.gate(_INPUT, sums, memory)) if _INPUT in sums else 1 - forget
        memory = forget * memory + admit * node.activated(self.gate(_CELL, sums, memory))
        memory = _clipped(memory, node.option("cellClip"))
        hidden = fn.sigmoid(self.gate(_OUTPUT, sums, memory)) * node.activated(memory)
        if node.has(_PROJECTION):
            bias = node[_PROJECTION + 1] if node.has(_PROJECTION + 1) else 0
            hidden = _clipped(float_product(node, [_PROJECTION])(hidden) + bias, self.projection_limit)
        return [hidden, memory]

    def gate(self, gate: int, sums: dict[int, Tracer], memory: Tracer) -> Tracer:
        """What a gate's activation is applied to: its sum, with the peephole, the normalisation and the bias."""
        node = self.node
        total = sums[gate]
        if _has_peephole(node, gate):
            total = total + memory * real_weights(node, _PEEPHOLES[gate])
        if node.has(_NORMS + gate):
            deviation = fn.sqrt(fn.var(total, -1, keepdims=True) + _VARIANCE_FLOOR)
            total = (total - fn.mean(total, -1, keepdims=True)) / deviation * node[_NORMS + gate]
        return total + node[_BIASES + gate]


class _IntegerLstm:
    """An LSTM in integers: int8 for the input, the output and the weights, and int16 for the gates and the memory."""

    def __init__(self, node: Node, gates: list[int]) -> None:
        types = [node.inputs[position].type for position in (0, _STATE, _STATE + 1)]
        if types != ["INT8", "INT8", "INT16"] or len(node.intermediates) != _INTERMEDIATES:
            message = "a quantized LSTM needs int8 for its input and output, an int16 cell, and 5 intermediate tensors"
            raise UnsupportedError(message)
        self.node = node
        self.gates = gates
        self.is_normalized = node.has(_NORMS + _FORGET)
        self.memory_scale = scale_of(node.inputs[_STATE + 1])
        exponent = math.log2(self.memory_scale)
        self.memory_bits = 15 + round(exponent)  # before the point
        if abs(exponent - round(exponent)) > 1e-3 or not 0 <= self.memory_bits <= fixed_point.MAX_TANH_INTEGER_BITS:
            raise UnsupportedError(f"the cell's scale must be a power of 2 from 2**-15 to 2**-9, not 2**{exponent:g}")
        self.memory_limit = _limit(node.option("cellClip"), self.memory_scale, 2**15 - 1)
        self.projection_limit = _limit(node.option("projClip"), scale_of(node.outputs[0]), 2**7 - 1)
        # LiteRT's integer kernel always uses tanh, and finds no ranges at run time.
        node.accept("fusedActivationFunction", "asymmetricQuantizeInputs")

    def gate_scale(self, gate: int) -> Any:
        return scale_of(self.node.intermediates[gate]) if self.is_normalized else F32.type(2.0**-12)

    def product(self, x: Tracer, source: int, first_weights: int, bias: Tracer | int) -> Tracer:
        """The share of an operand in the sum of every gate, in the units of those sums."""
        node = self.node
        positions = [first_weights + gate for gate in self.gates]
        scale = scale_of(node.inputs[source])
        factors = [scale_of(node.inputs[first_weights + g]) * scale / self.gate_scale(g) for g in self.gates]
        totals = integer_product(node, positions, ops.cast(x, I32) - zero_of(node.inputs[source])) + bias
        return Multiplier.of(np.repeat(factors, node.value(positions[0]).shape[0])).times(totals)

    def from_input(self, x: Tracer) -> Tracer:
        bias = 0 if self.is_normalized else fn.concatenate([self.node[_BIASES + gate] for gate in self.gates])
        return ops.cast(saturated(self.product(x, 0, _INPUT_WEIGHTS, bias), I16), I16)

    def step(self, state: list[Tracer], x: Tracer) -> list[Tracer]:
        hidden = state[0]
        memory = ops.cast(state[1], I64)
        sums = _by_gate(self.gates, saturated(x + self.product(hidden, _STATE, _RECURRENT_WEIGHTS, 0), I16))
        forget = fixed_point.sigmoid(self.gate(_FORGET, sums, memory))
        admit = fixed_point.sigmoid(self.gate(_INPUT, sums, memory)) if _INPUT in sums else fixed_point.ONE - forget
        candidate = fixed_point.tanh(self.gate(_CELL, sums, memory), _GATE_INTEGER_BITS)
        memory = rounded_shift(forget * memory, 15) + rounded_shift(admit * candidate, 15 + self.memory_bits)
        memory = _clipped(saturated(memory, I16), self.memory_limit)
        shown = fixed_point.sigmoid(self.gate(_OUTPUT, sums, memory)) * fixed_point.tanh(memory, self.memory_bits)
        return [ops.cast(self.output(shown), I8), ops.cast(memory, I16)]

    def gate(self, gate: int, sums: dict[int, Tracer], memory: Tracer) -> Tracer:
        """What a gate's activation is applied to, in Q3.12: its sum, with the peephole and the normalisation."""
        node = self.node
        total = sums[gate]
        if _has_peephole(node, gate):
            position = _PEEPHOLES[gate]
            factor = 2.0 ** (self.memory_bits - 15) * scale_of(node.inputs[position]) / self.gate_scale(gate)
            total = saturated(total + Multiplier.of(factor).times(memory * node[position]), I16)
        return self.normalized(gate, total) if self.is_normalized else total

    def normalized(self, gate: int, x: Tracer) -> Tracer:
        """The layer normalisation of a gate's sums, with its coefficients and its bias, in Q3.12."""
        node = self.node
        count = arguments.static_int(x.shape[-1], "a layer's width")
        scale = scale_of(node.inputs[_NORMS + gate])
        unit = _NORM_RESOLUTION**2
        mean = truncated_quotient(fn.sum(x, -1, keepdims=True) * _NORM_RESOLUTION, count)
        variance = (fn.sum(x * x, -1, keepdims=True) * (unit // count) - mean * mean) // unit
        variance = fn.where(variance < 1, max(int(_VARIANCE_GUARD * scale), 1), variance)
        standard = fixed_point.reciprocal_root(variance).times(x * _NORM_RESOLUTION - mean)
        weighted = wrapped(standard * node[_NORMS + gate] + node[_BIASES + gate], I32)
        steps = rounded_shift(weighted, _NORM_RESOLUTION.bit_length() - 1)
        return saturated(Multiplier.of(scale * 2.0**12).times(steps), I16)

    def output(self, shown: Tracer) -> Tracer:
        """Rescale the hidden state from Q0.30 to the units of the output, through the projection if there is one."""
        node = self.node
        form = self.node.intermediates[-1]
        steps = Multiplier.of(F32.type(2.0**-30 / float(scale_of(form)))).times(shown)
        if not node.has(_PROJECTION):
            return saturated(steps + zero_of(form), I8)
        # Here LiteRT takes the zero point to have the opposite sign.
        hidden = saturated(steps - zero_of(form), I8) + zero_of(form)
        totals = integer_product(node, [_PROJECTION], ops.cast(hidden, I32))
        if node.has(_PROJECTION + 1):
            totals = totals + values.tensor(node.value(_PROJECTION + 1))
        result = node.inputs[_STATE]
        factor = scale_of(node.inputs[_PROJECTION]) * scale_of(form) / scale_of(result)
        return _clipped(saturated(Multiplier.of(factor).times(totals) + zero_of(result), I8), self.projection_limit)


def _limit(real: float, scale: Any, most: int) -> int:
    """A bound on magnitudes, in units of the scale. 0 stands for none."""
    return int(min(F32.type(real) / scale, most)) if real > 0 else 0
