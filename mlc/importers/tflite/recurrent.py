"""Fused recurrent layers. Each starts from the state that it left in the call before."""

from collections.abc import Callable

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I8, I16, I32
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import scan
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.tflite import lstm, variables
from mlc.importers.tflite.fixed_point import Multiplier, saturated
from mlc.importers.tflite.lstm import Cell
from mlc.importers.tflite.node import OPERATORS, Node
from mlc.importers.tflite.quantization import scale_of, zero_of
from mlc.importers.tflite.weights import float_product, integer_product, real_weights

_STATE = 4  # the operand of an RNN or an SVDF, after the input, two matrices and a bias
_OTHER_BATCH = "the state is of a batch of {0}, and the input of {1}: call reset() before the batch changes its size"


def _state(node: Node, position: int, batch: Expr, width: int) -> Tracer:
    """A state operand, as a row for each item of the batch. With a dynamic batch, it has no rows at first."""
    held = node[position]
    form = node.inputs[position]
    if not form.is_state or algebra.product(held.sizes) == batch * width:
        return ops.reshape(held, (batch, width))
    rows = arguments.require_rank(held, "the state of a layer whose batch is not the file's", 2, 2).sizes[0]
    arguments.require_equal(held.sizes[1], algebra.expr(width), "the state has a width of {0}, and the layer of {1}")
    blank = ops.full((batch, algebra.expr(width)), variables.blank(form), held.dtype)
    if rows.value is not None:  # the model will be traced again, with dynamic rows
        return blank
    arguments.require_equal(rows + algebra.less(rows, 1) * batch, batch, _OTHER_BATCH)
    return ops.update_window(blank, held, [0, 0], [1, 1])


def _keep(node: Node, position: int, state: Tracer) -> None:
    """Leave a state for the next call, in the shape that the file gives it if that holds as many elements."""
    held = node[position]
    fits = algebra.product(held.sizes) == algebra.product(state.sizes)
    node.variables.assign(node.inputs[position], ops.reshape(state, held.sizes) if fits else state)


def _over_time(node: Node, cell: Cell, steps: Tracer) -> Tracer:
    """Run a cell over the steps, keep its last state, and return its output after each step.

    Both the steps and the outputs are [time, batch, width].
    """

    def step(state: list[Tracer], x: Tracer) -> tuple[list[Tracer], Tracer]:
        following = cell.step(state, x)
        return following, following[0]

    initial = [_state(node, position, steps.sizes[1], width) for position, width in cell.states.items()]
    final, outputs = scan(step, initial, cell.from_input(steps))
    for position, state in zip(cell.states, final, strict=True):
        _keep(node, position, state)
    return outputs


def _register(name: str, make_cell: Callable[[Node], Cell]) -> None:
    """Register the two operators of a recurrent layer: that for a sequence, and that for a single step."""

    @OPERATORS.register(f"UNIDIRECTIONAL_SEQUENCE_{name}")
    def sequence(node: Node) -> Tracer:
        x = arguments.require_rank(node[0], "a recurrent layer", 3, 3)
        time = 0 if node.option("timeMajor") else 1
        return fn.moveaxis(_over_time(node, make_cell(node), fn.moveaxis(x, time, 0)), 0, time)

    @OPERATORS.register(name)
    def single_step(node: Node) -> Tracer:
        if node.option("kernelType"):
            raise UnsupportedError("the basic kernel of LSTM is not supported")
        return _over_time(node, make_cell(node), arguments.require_rank(node[0], name, 2, 2)[None])[0]


def _rnn_cell(node: Node) -> Cell:
    if node.inputs[0].quantization is not None:
        raise UnsupportedError("the input of an RNN cannot be quantized")
    from_hidden = float_product(node, [2])

    def step(state: list[Tracer], x: Tracer) -> list[Tracer]:
        return [node.activated(x + from_hidden(state[0]) + node[3])]

    width = arguments.static_int(node.value(2).shape[0], "a layer's width")
    return Cell({_STATE: width}, float_product(node, [1]), step)


_register("RNN", _rnn_cell)
_register("LSTM", lstm.cell)


@OPERATORS.register("SVDF")
def svdf(node: Node) -> Tracer:
    """One step of an SVDF layer, in which each unit adds up `rank` filters.

    Each filter remembers its last few responses to the input, and weighs them.
    """
    x = arguments.require_rank(node[0], "SVDF", 2, 2)
    rank = node.option("rank")
    filters, memory = (arguments.static_int(size, "the size of a filter") for size in node.value(2).shape)
    if rank < 1 or filters % rank:
        raise DomainError(f"{filters} filters cannot make units of rank {rank}")
    is_integer = node.inputs[0].quantization is not None
    batch = x.sizes[0]
    latest = _integer_responses(node, x) if is_integer else float_product(node, [1])(x)
    earlier = ops.reshape(_state(node, _STATE, batch, filters * memory), (batch, filters, memory))
    responses = fn.concatenate([earlier[..., 1:], latest[..., None]], -1)
    _keep(node, _STATE, ops.reshape(responses, (batch, filters * memory)))
    weighted = ops.cast(responses, I32) * node[2] if is_integer else responses * real_weights(node, 2)
    totals = fn.sum(ops.reshape(weighted, (batch, filters // rank, rank * memory)), -1, weighted.dtype)
    if node.has(3):
        totals = totals + node[3]
    return _integer_output(node, totals) if is_integer else node.activated(totals)


def _integer_responses(node: Node, x: Tracer) -> Tracer:
    """The response of each filter of a quantized SVDF to the input, as int16 in the units of the state."""
    given = node.inputs[0]
    weights = node.inputs[1]
    state = node.inputs[_STATE]
    if (given.type, node.inputs[2].type, state.type) != ("INT8", "INT16", "INT16"):
        raise UnsupportedError("a quantized SVDF needs an int8 input, and int16 for its state and its time weights")
    totals = integer_product(node, [1], ops.cast(x, I32) - zero_of(given))
    factor = scale_of(given) * scale_of(weights) / scale_of(state)
    return ops.cast(saturated(Multiplier.of(factor).times(totals), I16), I16)


def _integer_output(node: Node, totals: Tracer) -> Tracer:
    """The totals of a quantized SVDF as its int8 output.

    LiteRT insists on a ReLU here, and leaves it to the output's range to clip.
    """
    if node.option("fusedActivationFunction") != 1:
        raise UnsupportedError("the activation of a quantized SVDF must be RELU")
    node.accept("asymmetricQuantizeInputs")  # no range is found at run time
    result = node.outputs[0]
    factor = scale_of(node.inputs[_STATE]) * scale_of(node.inputs[2]) / scale_of(result)
    return ops.cast(saturated(Multiplier.of(factor).times(totals) + zero_of(result), I8), I8)
