"""The operators that ONNX Runtime's quantisers write. Those with no product are computed on real numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlc.base.dtypes import F32
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import convolutions, elementwise, pools, products, recurrent, reductions
from mlc.importers.onnx.node import Node, rule
from mlc.importers.onnx.quantized import along, by_range, centred
from mlc.importers.operators.integers import saturated
from mlc.importers.values import Value, tensor


@rule("com.microsoft.MatMulIntegerToFloat", values=[0, 1, 4, 5])
def matmul_integer_to_float(
    node: Node,
    a: Value,
    b: Value,
    a_scale: Tracer,
    b_scale: Tracer,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Tracer | None = None,
) -> Tracer:
    sums = centred(a, a_zero, 1) @ centred(b, b_zero)
    y = sums.astype(F32) * (along(a_scale, 0) * along(b_scale, 0))
    return (y if bias is None else y + ops.broadcast(bias, y.sizes)).astype(a_scale.dtype)


@rule("com.microsoft.DynamicQuantizeMatMul", values=[1, 3])
def dynamic_quantize_matmul(
    node: Node, a: Tracer, b: Value, b_scale: Tracer, b_zero: Value | None = None, bias: Tracer | None = None
) -> Tracer:
    steps, scale, zero = by_range(a)
    return matmul_integer_to_float(node, steps, b, scale, b_scale, zero, b_zero, bias)


@rule("com.microsoft.DynamicQuantizeLSTM", values=[1, 2, *range(8, 12)])
def dynamic_quantize_lstm(node: Node, x: Tracer, w: Any, r: Any, *operands: Any) -> tuple[Tracer, ...]:
    """An LSTM with quantised weights, which are [direction, feature, gate].

    The input is quantised as a whole, and each hidden state anew.
    """
    *others, w_scale, w_zero, r_scale, r_zero = operands

    def product(rows: Tracer, direction: int, is_recurrent: bool) -> Tracer:
        stored, scale, zero = (r, r_scale, r_zero) if is_recurrent else (w, w_scale, w_zero)
        return dynamic_quantize_matmul(node, rows, stored[direction], tensor(scale[direction]), zero[direction])

    return recurrent.lstm(node, x, tensor(w).mT, tensor(r).mT, *others, product=product)


@rule("com.microsoft.QGemm", values=[0, 2, 3, 5])
def quantized_gemm(
    node: Node,
    a: Value,
    a_scale: Tracer,
    a_zero: Value | None,
    b: Value,
    b_scale: Tracer,
    b_zero: Value | None,
    c: Tracer | None = None,
    y_scale: Tracer | None = None,
    y_zero: Tracer | None = None,
) -> Tracer:
    sums = products.gemm_product(node, centred(a, a_zero), centred(b, b_zero, node.integer("transB", 0)))
    steps = (sums if c is None else sums + ops.broadcast(c, sums.sizes)).astype(F32)
    scale = products.scaled(along(a_scale, 0), node.real("alpha", 1)) * along(b_scale, 0)
    if y_scale is None or y_zero is None:
        return steps * scale
    return saturated(steps * (scale / y_scale.reshape(())), y_zero.reshape(()))


def _in_layout(node: Node, x: Tracer, function: Callable[[Tracer], Tracer]) -> Tracer:
    """Apply a function that takes images with their channels first to those of a node that may have them last."""
    if not node.integer("channels_last", 0):
        return function(x)
    return fn.moveaxis(function(fn.moveaxis(x, -1, 1)), 1, -1)


@rule("com.microsoft.QLinearConv")
def qlinear_conv(node: Node, x: Tracer, *operands: Any) -> Tracer:
    return _in_layout(node, x, lambda images: convolutions.qlinear_conv(node, images, *operands))


def _real(x: Tracer, scale: Tracer, zero: Tracer | None) -> Tracer:
    """The float32 numbers that quantised integers stand for."""
    return centred(x, zero).astype(F32) * scale.reshape(())


def _zero_like(x: Tracer, zero: Tracer | None) -> Tracer:
    return ops.scalar(0, x.dtype) if zero is None else zero.reshape(())


@rule("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def qlinear_arithmetic(
    node: Node,
    a: Tracer,
    a_scale: Tracer,
    a_zero: Tracer | None,
    b: Tracer,
    b_scale: Tracer,
    b_zero: Tracer | None,
    y_scale: Tracer,
    y_zero: Tracer | None = None,
) -> Tracer:
    """The sum or the product of quantised tensors. The scales are combined first, so that no element is divided."""
    if node.operator.endswith("Add"):
        steps = _real(a, a_scale / y_scale, a_zero) + _real(b, b_scale / y_scale, b_zero)
    else:
        steps = _real(centred(a, a_zero) * centred(b, b_zero), a_scale * b_scale / y_scale, None)
    return saturated(steps, _zero_like(a, y_zero))


def _softmax(node: Node, x: Tracer) -> Tracer:
    return reductions.normalise(replace(node, operator="Softmax", opset=node.integer("opset")), x)


def _average_pool(node: Node, x: Tracer) -> Tracer:
    return _in_layout(node, x, lambda images: pools.average_pool(node, images))


def _global_average_pool(node: Node, x: Tracer) -> Tracer:
    return _in_layout(node, x, lambda images: pools.global_average_pool(node, images))


_ON_REALS: dict[str, Callable[[Node, Tracer], Tracer]] = {
    "com.microsoft.QLinearSigmoid": lambda node, x: fn.sigmoid(x),
    "com.microsoft.QLinearLeakyRelu": lambda node, x: elementwise.activation(replace(node, operator="LeakyRelu"), x),
    "com.microsoft.QLinearSoftmax": _softmax,
    "com.microsoft.QLinearAveragePool": _average_pool,
    "com.microsoft.QLinearGlobalAveragePool": _global_average_pool,
}


@rule(*_ON_REALS)
def qlinear_function(
    node: Node, x: Tracer, x_scale: Tracer, x_zero: Tracer | None, y_scale: Tracer, y_zero: Tracer | None = None
) -> Tracer:
    y = _ON_REALS[node.operator](node, _real(x, x_scale, x_zero))
    return saturated(y / y_scale.reshape(()), _zero_like(x, y_zero))


def _requantized(x: Tracer, scale: Tracer, zero: Tracer, y_scale: Tracer, y_zero: Tracer) -> Tracer:
    return saturated(_real(x, scale, zero) / y_scale.reshape(()), y_zero.reshape(()))


@rule("com.microsoft.QLinearConcat")
def qlinear_concat(node: Node, y_scale: Tracer, y_zero: Tracer, *operands: Tracer) -> Tracer:
    if not operands or len(operands) % 3:
        raise DomainError("QLinearConcat takes a tensor, a scale and a zero point for each of its parts")
    triples = zip(operands[::3], operands[1::3], operands[2::3], strict=True)
    return fn.concatenate([_requantized(*triple, y_scale, y_zero) for triple in triples], node.integer("axis"))


@rule("com.microsoft.QLinearWhere")
def qlinear_where(node: Node, condition: Tracer, *operands: Tracer) -> Tracer:
    """Where, on quantised tensors.

    The operands are each choice with its scale and its zero point, and then the scale and the zero point of the result.
    """
    if_true = operands[:3]
    if_false = operands[3:6]
    result = operands[6:]
    return fn.where(condition, _requantized(*if_true, *result), _requantized(*if_false, *result))
