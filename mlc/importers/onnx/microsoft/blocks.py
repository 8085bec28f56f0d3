"""Weights of a few bits, with a scale for each block of them. They stay packed: see `operators.packed`."""

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import F32, U8, is_float
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions import windows
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import quantized
from mlc.importers.onnx.node import Node, as_tensor, rule
from mlc.importers.operators import packed
from mlc.importers.values import Value, tensor


def _bits(node: Node) -> int:
    if (bits := node.integer("bits", 4)) not in (2, 4, 8):
        raise UnsupportedError(f"bits={bits} is not supported", hint="It can be 2, 4 or 8.")
    return bits


def _shaped(value: Value, *shape: int) -> Value:
    """The value in this shape. A constant is reshaped at import time, so that the program needs no op for it."""
    return value.reshape(shape) if isinstance(value, np.ndarray) else as_tensor(value, "an operand").reshape(shape)


def _zero_points(stored: Value, bits: int, columns: int, blocks: int) -> Tracer:
    """The zero points as [column, block]. Packed ones get a byte each, which a kernel reads more quickly."""
    if is_float(stored.dtype):
        return tensor(_shaped(stored, columns, blocks))
    rows = _shaped(stored, columns, -(-blocks * bits // packed.BYTE))
    if isinstance(rows, np.ndarray):
        fields = rows[:, :, None] >> np.arange(0, packed.BYTE, bits, dtype=U8) & (1 << bits) - 1
        return tensor(fields.reshape(columns, -1)[:, :blocks])
    return packed.unpacked(rows, 1, bits, blocks)


@rule("com.microsoft.MatMulNBits", values=[1, 2, 3], folds=False)
def matmul_n_bits(
    node: Node,
    a: Tracer,
    stored: Value,
    scales: Value,
    zero_points: Value | None = None,
    block_of_row: Tracer | None = None,
    bias: Tracer | None = None,
) -> Tracer:
    """The product of `a` and quantised weights, which are stored as [column, block, byte].

    Without zero points, the middle integer stands for 0.
    """
    node.ignore("accuracy_level")  # the least that is allowed. The product is always in float32
    node.require_default("weight_prepacked", 0)
    depth, columns, size = (windows.positive(node.integer(name), name) for name in ("K", "N", "block_size"))
    bits = _bits(node)
    blocks = -(-depth // size)
    fields = packed.fields_of(_shaped(stored, columns, blocks, size * bits // packed.BYTE), 2, bits)
    scale = at_least_float32(tensor(_shaped(scales, columns, blocks, 1, 1)))
    zero = None if zero_points is None else ops.expand(_zero_points(zero_points, bits, columns, blocks), [2, 3])
    if block_of_row is not None:
        if zero_points is not None and not is_float(zero_points.dtype):
            hint = "ONNX Runtime ignores them there, against its own specification. Store the zero points as floats."
            raise UnsupportedError("g_idx cannot go with packed zero points", hint=hint)
        fields = ops.reshape(fields, (columns, blocks * size, 1, 1))[:, :depth]
        scale = scale[:, block_of_row]
        zero = zero if zero is None else zero[:, block_of_row]
    if zero is not None and is_float(zero.dtype):
        steps = fields.astype(F32) - zero
    else:
        steps = (fields - (1 << bits - 1 if zero is None else zero.astype(fields.dtype))).astype(F32)
    weights = ops.narrow(ops.reshape(steps * scale, (columns, algebra.product(steps.sizes[1:]))), 1, 0, depth)
    y = at_least_float32(a) @ weights.T
    return (y if bias is None else y + ops.broadcast(bias, y.sizes)).astype(a.dtype)


@rule("com.microsoft.GatherBlockQuantized", values=[0, 3], folds=False)
def gather_block_quantized(
    node: Node, stored: Value, indices: Tracer, scales: Tracer, zero_points: Value | None = None
) -> Tracer:
    """Gather from a quantised table, and dequantise.

    Bytes hold several integers along their last axis, and the middle integer stands for 0 by default.
    """
    rank = stored.ndim
    last = stored.ndim - 1
    gather_axis = arguments.axis(node.integer("gather_axis", 0), rank)
    axis = arguments.axis(node.integer("quantize_axis", 1), rank)
    if stored.dtype == U8:
        bits = _bits(node)
        steps = packed.unpacked(stored, last, bits, tensor(stored).sizes[last] * (packed.BYTE // bits))
        zero = None if zero_points is None else packed.unpacked(zero_points, last, bits, scales.sizes[last])
        steps = steps - (1 << bits - 1) if zero is None else steps
    else:
        node.ignore("bits")
        steps = quantized.widened(stored, axis)
        zero = None if zero_points is None else quantized.widened(zero_points)
    length = steps.sizes[axis]
    size = node.integer("block_size", 128) or length.bounds[1]
    blocks = ops.resized(steps.sizes, axis, algebra.ceildiv(length, windows.positive(size, "block_size")))

    def spread(parameter: Tracer) -> Tracer:
        return packed.for_each_element(ops.broadcast(parameter, blocks), axis, size, length)

    table = (steps if zero is None else steps - spread(zero)).astype(F32) * spread(at_least_float32(scales))
    return fn.take(table, indices, gather_axis).astype(scales.dtype)
