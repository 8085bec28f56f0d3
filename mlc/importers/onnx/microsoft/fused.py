"""Products and convolutions with what follows them, and the family of Gelu."""

from collections.abc import Sequence
from dataclasses import replace

from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import convolutions, products
from mlc.importers.onnx.elementwise import gelu
from mlc.importers.onnx.node import OPERATORS, Node, rule

# The attributes of each operator that may be fused, in the order in which a fused node lists their values.
_PARAMETERS = {
    "Relu": (), "Tanh": (), "Sigmoid": (), "Softplus": (), "Softsign": (), "HardSwish": (), "LeakyRelu": ("alpha",),
    "Elu": ("alpha",), "ThresholdedRelu": ("alpha",), "HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}  # fmt: skip


@rule("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(node: Node, x: Tracer, bias: Tracer | None = None) -> Tracer:
    wide = at_least_float32(x)
    total = wide if bias is None else wide + ops.broadcast(bias, x.sizes)
    return gelu(total, by_tanh=node.operator.endswith("FastGelu")).astype(x.dtype)


@rule("com.microsoft.QuickGelu")
def quick_gelu(node: Node, x: Tracer) -> Tracer:
    wide = at_least_float32(x)
    return (wide * fn.sigmoid(products.scaled(wide, node.real("alpha", 1.702)))).astype(x.dtype)


@rule("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(node: Node, a: Tracer, b: Tracer) -> Tracer:
    def arranged(x: Tracer, side: str) -> Tracer:
        if node.integer(f"transBatch{side}", 0):
            x = fn.moveaxis(x, 0, -2)
        return x.mT if node.integer(f"trans{side}", 0) and x.ndim > 1 else x

    return products.scaled(arranged(a, "A") @ arranged(b, "B"), node.real("alpha", 1)).astype(a.dtype)


def _parameter_names(activation: str) -> Sequence[str]:
    if activation not in _PARAMETERS:
        raise UnsupportedError(f"the activation {activation!r} is not supported")
    return _PARAMETERS[activation]


def _activated(node: Node, x: Tracer, activation: str, parameters: dict[str, float]) -> Tracer:
    """Apply the rule of an activation to x, as if on a node of its own with these attributes."""
    function = OPERATORS[activation].function
    assert function is not None
    return function(replace(node, operator=activation, attributes=parameters), x)


@rule("com.microsoft.FusedGemm")
def fused_gemm(node: Node, a: Tracer, b: Tracer, c: Tracer | None = None) -> Tracer:
    activation = node.text("activation")
    given = [name for name in _parameter_names(activation) if f"activation_{name}" in node]
    parameters = {name: node.real(f"activation_{name}") for name in given}
    return _activated(node, products.gemm(node, a, b, c), activation, parameters)


@rule("com.microsoft.FusedConv")
def fused_conv(node: Node, x: Tracer, w: Tracer, bias: Tracer | None = None, residual: Tracer | None = None) -> Tracer:
    y = convolutions.conv(node, x, w, bias)
    if residual is not None:
        y = y + ops.broadcast(residual, y.sizes)
    if not (activation := node.text("activation", "")):
        return y
    names = _parameter_names(activation)
    numbers = node.reals("activation_params", [])
    if len(names) != len(numbers):
        raise DomainError(f"{activation} takes {len(names)} activation_params, not {len(numbers)}")
    return _activated(node, y, activation, dict(zip(names, numbers, strict=True)))
