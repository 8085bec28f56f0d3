"""Operators that work element by element. Integer arithmetic on sizes stays in the algebra."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import BOOL, F32, F64, I32, I64, DType, family, finfo, is_float, is_unsigned
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import ALL, Node, as_tensor, dtype_of, rule
from mlc.importers.values import Symbolic, Value, is_known

_MAX_COEFFICIENT = 2**31
_FLOAT8_OPTIONS = ("saturate", "round_mode")  # of a cast. They apply only to a result of float8, which is refused

_PLAIN: dict[str, Callable[..., Any]] = {
    "Abs": fn.abs, "Acos": fn.acos, "Acosh": fn.acosh, "Asin": fn.asin, "Asinh": fn.asinh, "Atan": fn.atan,
    "Atanh": fn.atanh, "Ceil": fn.ceil, "Cos": fn.cos, "Cosh": fn.cosh, "Exp": fn.exp, "Expm1": fn.expm1,
    "Floor": fn.floor, "IsNaN": fn.isnan, "Log": fn.log, "Log1p": fn.log1p, "Reciprocal": fn.reciprocal,
    "Round": fn.rint, "Sigmoid": fn.sigmoid, "Sign": fn.sign, "Sin": fn.sin, "Sinh": fn.sinh, "Sqrt": fn.sqrt,
    "Tan": fn.tan, "Tanh": fn.tanh,
    "And": fn.logical_and, "Not": fn.logical_not, "Or": fn.logical_or, "Xor": fn.logical_xor,
    "BitwiseAnd": fn.bitwise_and, "BitwiseNot": fn.invert, "BitwiseOr": fn.bitwise_or, "BitwiseXor": fn.bitwise_xor,
}  # fmt: skip


@rule(*_PLAIN)
def plain(node: Node, *operands: Tracer) -> Tracer:
    return _PLAIN[node.operator](*operands)


def are_sizes(operands: Sequence[Value]) -> bool:
    """Whether they are made of sizes, counters and modest numbers, on which arithmetic is trusted not to wrap."""
    return values.is_symbolic(operands) and all(
        all(var.bounds[0] >= 0 for var in e.vars) and all(abs(c) < _MAX_COEFFICIENT for c in e.terms.values())
        for operand in operands
        for e in values.expressions(operand).flat
    )


def _tensors(operands: Sequence[Value]) -> list[Tracer]:
    return [as_tensor(operand, f"input {position}") for position, operand in enumerate(operands)]


def _variadic(function: Callable[[Tracer, Tracer], Tracer]) -> Callable[..., Tracer]:
    return lambda *operands: functools.reduce(function, operands)


def _equal(a: Expr, b: Expr) -> Expr:
    return 1 - algebra.maximum(algebra.less(a, b), algebra.less(b, a))


# What each does to tensors, and to expressions.
_ARITHMETIC: dict[str, tuple[Callable[..., Tracer], Callable[..., Any]]] = {
    "Add": (fn.add, operator.add),
    "Sub": (fn.subtract, operator.sub),
    "Mul": (fn.multiply, operator.mul),
    "Neg": (fn.negative, operator.neg),
    "Max": (_variadic(fn.maximum), algebra.maximum),
    "Min": (_variadic(fn.minimum), algebra.minimum),
}
_COMPARISONS: dict[str, tuple[Callable[..., Tracer], Callable[[Expr, Expr], Expr]]] = {
    "Equal": (fn.equal, _equal),
    "Less": (fn.less, algebra.less),
    "Greater": (fn.greater, lambda a, b: algebra.less(b, a)),
    "LessOrEqual": (fn.less_equal, lambda a, b: 1 - algebra.less(b, a)),
    "GreaterOrEqual": (fn.greater_equal, lambda a, b: 1 - algebra.less(a, b)),
}


@rule(*_ARITHMETIC, *_COMPARISONS, values=ALL)
def arithmetic(node: Node, *operands: Value) -> Value:
    on_tensors, on_sizes = _ARITHMETIC.get(node.operator) or _COMPARISONS[node.operator]
    if are_sizes(operands):
        return values.mapped(on_sizes, *operands, dtype=BOOL if node.operator in _COMPARISONS else None)
    return on_tensors(*_tensors(operands))


def _divides_sizes(a: Value, b: Value) -> bool:
    """Whether a / b can stay in the algebra: both are made of sizes, and b is provably not negative."""
    return are_sizes([a, b]) and all(algebra.proves_le(0, e) for e in values.expressions(b).flat)


def _truncated(a: Expr, b: Expr) -> Expr:
    """The quotient rounded towards zero, for a positive b."""
    return (a + algebra.less(a, 0) * (b - 1)) // b


@rule("Div", values=ALL)
def divide(node: Node, a: Value, b: Value) -> Value:
    """Division, which for integers rounds towards zero."""
    if _divides_sizes(a, b):
        return values.mapped(_truncated, a, b)
    x, y = _tensors([a, b])
    if is_float(x.dtype):
        return x / y
    return x // y if is_unsigned(x.dtype) else (x - fn.fmod(x, y)) // y


@rule("Mod", values=ALL)
def modulo(node: Node, a: Value, b: Value) -> Value:
    if node.integer("fmod", 0):
        return fn.fmod(*_tensors([a, b]))
    return values.mapped(algebra.mod, a, b) if _divides_sizes(a, b) else fn.remainder(*_tensors([a, b]))


@rule("Pow", values=[1])
def power(node: Node, x: Tracer, exponent: Value) -> Tracer:
    """The base raised to the exponent, in the dtype of the base."""
    if is_float(x.dtype) and is_known(exponent) and exponent.size == 1 and exponent.ndim <= x.ndim:
        number = float(np.asarray(exponent).item())
        is_root = number == 0.5  # which NumPy takes for sqrt, and so differs from C's pow at -inf
        return fn.where(x == -math.inf, math.inf, x**number) if is_root else x**number
    y = as_tensor(exponent, "the exponent")
    if not is_float(x.dtype) and not is_float(y.dtype):
        return ops.cast(ops.cast(x, I64) ** ops.cast(y, I64), x.dtype)
    return ops.cast(x**y, x.dtype)


@rule("Sum", "Mean")
def total(node: Node, *operands: Tracer) -> Tracer:
    result = functools.reduce(operator.add, map(at_least_float32, operands))
    return ops.cast(result / len(operands) if node.operator == "Mean" else result, operands[0].dtype)


@rule("BitShift")
def shift(node: Node, x: Tracer, y: Tracer) -> Tracer:
    node.text("direction")  # raises if it is missing, where `choice` would take a default
    return x << y if node.choice("direction", "LEFT", "RIGHT") == "LEFT" else x >> y


@rule("Erf")
def erf(node: Node, x: Tracer) -> Tracer:
    return ops.cast(fn.erf(x), x.dtype)


@rule("IsInf")
def is_infinite(node: Node, x: Tracer) -> Tracer:
    positive, negative = (bool(node.integer(f"detect_{sign}", 1)) for sign in ("positive", "negative"))
    return fn.isinf(x) if positive and negative else fn.isposinf(x) & positive | fn.isneginf(x) & negative


@rule("Where", values=ALL)
def where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    if is_known(condition) and values.is_symbolic([flags := np.asarray(condition, I64), a, b]):
        return values.mapped(_chosen, flags, a, b, dtype=a.dtype)
    return fn.where(*_tensors([condition, a, b]))


def _chosen(flag: Expr, a: Expr, b: Expr) -> Expr:
    return a if flag.value else b


@rule("Clip")
def clip(node: Node, x: Tracer, low: Any = None, high: Any = None) -> Tracer:
    """Clip x to bounds that are operands or attributes.

    A bound that is left out is the dtype's least or greatest finite number, and one that is NaN clips nothing.
    """
    limits = finfo(F32 if node.opset < 11 else x.dtype) if is_float(x.dtype) else None
    lowest, highest = dtypes.limits(x.dtype) if limits is None else (float(limits.min), float(limits.max))
    low = ops.scalar(node.real("min", lowest), x.dtype) if low is None else ops.reshape(low, ())
    high = ops.scalar(node.real("max", highest), x.dtype) if high is None else ops.reshape(high, ())
    if limits is not None:
        low = fn.where(fn.isnan(low), -math.inf, low)
        high = fn.where(fn.isnan(high), math.inf, high)
    return fn.minimum(fn.maximum(x, low), high)


def converted(x: Value, dtype: DType) -> Value:
    """A value cast to a dtype. A constant is folded, and sizes stay symbolic if the dtype holds them."""
    if isinstance(x, Symbolic) and (dtype in (x.dtype, I64) or (dtype == I32 and are_sizes([x]))):
        return Symbolic(x.exprs, dtype)
    if is_known(x) and family(x.dtype) == "V":  # a float or an integer that NumPy lacks
        x = np.asarray(x).astype(F64)
    return values.folded(lambda: ops.cast(as_tensor(x, "the input"), dtype), [x])


@rule("Cast", values=ALL, folds=False)
def cast(node: Node, x: Value) -> Value:
    node.ignore(*_FLOAT8_OPTIONS)
    return converted(x, dtype_of(node.integer("to"), "the result"))


@rule("CastLike", values=ALL, folds=False)
def cast_like(node: Node, x: Value, model: Value) -> Value:
    node.ignore(*_FLOAT8_OPTIONS)
    return converted(x, values.folded(lambda: as_tensor(model, "the second input").dtype, [model]))


@rule("BitCast")
def bit_cast(node: Node, x: Tracer) -> Tracer:
    return x.view(dtype_of(node.integer("to"), "the result"))


@rule("Relu")
def relu(node: Node, x: Tracer) -> Tracer:
    return fn.maximum(x, 0)


@rule("PRelu")
def parametric_relu(node: Node, x: Tracer, slope: Tracer) -> Tracer:
    return fn.where(x < 0, x * ops.broadcast(slope, x.sizes), x)


def _hard_sigmoid(x: Tracer, alpha: float, beta: float) -> Tracer:
    return fn.clip(alpha * x + beta, 0, 1)


def gelu(x: Tracer, *, by_tanh: bool) -> Tracer:
    if not by_tanh:
        return 0.5 * x * (1 + fn.erf(x * math.sqrt(0.5)))
    return x * fn.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))  # 1 + tanh would cancel for a negative x


def _selu(node: Node, x: Tracer) -> Tracer:
    alpha = node.real("alpha", 1.6732631921768188)
    gamma = node.real("gamma", 1.0507010221481323)
    return gamma * fn.where(x > 0, x, alpha * fn.expm1(x))


_ACTIVATIONS: dict[str, Callable[[Node, Tracer], Tracer]] = {
    "Celu": lambda node, x: fn.where(x > 0, x, node.real("alpha", 1) * fn.expm1(x / node.real("alpha", 1))),
    "Elu": lambda node, x: fn.where(x < 0, node.real("alpha", 1) * fn.expm1(x), x),
    "Gelu": lambda node, x: gelu(x, by_tanh=node.choice("approximate", "none", "tanh") == "tanh"),
    "HardSigmoid": lambda node, x: _hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5)),
    "HardSwish": lambda node, x: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda node, x: fn.where(x < 0, node.real("alpha", 0.01) * x, x),
    "Mish": lambda node, x: x * fn.tanh(fn.logaddexp(x, 0)),
    "Selu": _selu,
    "Softplus": lambda node, x: fn.logaddexp(x, 0),
    "Softsign": lambda node, x: x / (1 + abs(x)),
    "ThresholdedRelu": lambda node, x: fn.where(x > node.real("alpha", 1), x, 0),
}


@rule(*_ACTIVATIONS)
def activation(node: Node, x: Tracer) -> Tracer:
    return ops.cast(_ACTIVATIONS[node.operator](node, at_least_float32(x)), x.dtype)
