"""Products with the weights of a recurrent layer. Its int8 weights have one scale each, and no zero point."""

from collections.abc import Callable, Sequence

import numpy as np

from mlc.base.dtypes import F32, I8, I32
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.tflite import quantization
from mlc.importers.tflite.node import Node


def _signed(node: Node, position: int) -> Tracer:
    """An operand of 8-bit weights as int8. Old files mark such weights as uint8."""
    if node.value(position).dtype.itemsize != 1:
        raise UnsupportedError(f"quantized weights must have 8 bits, but operand {position} has more")
    return ops.bitcast(node[position], I8)


def real_weights(node: Node, position: int) -> Tracer:
    form = node.inputs[position]
    if form.quantization is None:
        return node[position]
    return ops.cast(_signed(node, position), F32) * quantization.scale_of(form)


def integer_product(node: Node, positions: Sequence[int], x: Tracer) -> Tracer:
    """Rows of int32 times the transposes of these int8 matrices, side by side."""

    def joined() -> Tracer:
        return ops.cast(fn.concatenate([_signed(node, position) for position in positions]), I32).T

    return x @ values.tensor(values.folded(joined, [node.value(position) for position in positions]))


def float_product(node: Node, positions: Sequence[int]) -> Callable[[Tracer], Tracer]:
    """Multiplies rows of floats by the transposes of these matrices, side by side.

    If the matrices are int8, each row is quantized to 8 bits by its own range, and the product is in integers.
    """
    is_asymmetric = node.option("asymmetricQuantizeInputs")
    if node.inputs[positions[0]].quantization is None:
        matrix = fn.concatenate([node[position] for position in positions]).T
        return lambda x: x @ matrix
    scales = [quantization.scale_of(node.inputs[position]) for position in positions]
    column_scales = np.repeat(scales, [node.value(position).shape[0] for position in positions])

    def product(x: Tracer) -> Tracer:
        quantize = quantization.rows_by_range if is_asymmetric else quantization.rows_by_magnitude
        steps, row_scales = quantize(x)
        return ops.cast(integer_product(node, positions, ops.cast(steps, I32)), F32) * (row_scales * column_scales)

    return product
