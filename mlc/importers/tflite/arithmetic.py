"""Elementwise operators and reductions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.dtypes import I64, is_float, is_inexact, is_signed
from mlc.frontend import functions as fn
from mlc.frontend.arrays.dispatch import definition
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators import divisors, extremes, lookups, segments
from mlc.importers.operators.bits import reinterpreted
from mlc.importers.tflite import quantization
from mlc.importers.tflite.fixed_point import Multiplier
from mlc.importers.tflite.node import OPERATORS, Node, Rule, computes, on_reals
from mlc.importers.values import Symbolic, Value


def _divide(a: Tracer, b: Tracer) -> Tracer:
    """The quotient, which for integers is rounded towards zero."""
    return a / b if is_inexact(a.dtype) else (a - fn.fmod(a, b)) // b


def _add_all(*terms: Tracer) -> Tracer:
    return functools.reduce(fn.add, terms)


_UNARY: dict[str, Callable[[Tracer], Tracer]] = {
    "ABS": fn.absolute,
    "CEIL": fn.ceil,
    "COMPLEX_ABS": fn.absolute,
    "COS": fn.cos,
    "DEQUANTIZE": lambda x: x,
    "ELU": lambda x: fn.where(x < 0, fn.expm1(x), x),
    "EXP": fn.exp,
    "FLOOR": fn.floor,
    "HARD_SWISH": lambda x: x * fn.clip(x + 3, 0, 6) / 6,
    "IMAG": fn.imag,
    "LOG": fn.log,
    "LOGICAL_NOT": fn.logical_not,
    "LOGISTIC": fn.sigmoid,
    "NEG": fn.negative,
    "QUANTIZE": lambda x: x,
    "REAL": fn.real,
    "RELU": lambda x: fn.maximum(x, 0),
    "RELU6": lambda x: fn.clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: fn.clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: fn.clip(x, -1, 1),
    "ROUND": fn.rint,
    "RSQRT": lambda x: 1 / fn.sqrt(x),
    "SIGN": fn.sign,
    "SIN": fn.sin,
    "SQRT": fn.sqrt,
    "SQUARE": fn.square,
    "TANH": fn.tanh,
    "ZEROS_LIKE": fn.zeros_like,
}
_BINARY: dict[str, Callable[[Tracer, Tracer], Tracer]] = {
    "ADD": fn.add,
    "ATAN2": fn.arctan2,
    "BITWISE_XOR": fn.bitwise_xor,
    "DIV": _divide,
    "EQUAL": fn.equal,
    "FLOOR_DIV": lambda a, b: fn.floor(a / b) if is_float(a.dtype) else a // b,
    "FLOOR_MOD": fn.remainder,
    "GREATER": fn.greater,
    "GREATER_EQUAL": fn.greater_equal,
    "LESS": fn.less,
    "LESS_EQUAL": fn.less_equal,
    "LOGICAL_AND": fn.logical_and,
    "LOGICAL_OR": fn.logical_or,
    "MAXIMUM": lambda a, b: fn.where(a > b, a, b),
    "MINIMUM": lambda a, b: fn.where(a < b, a, b),
    "MUL": fn.multiply,
    "NOT_EQUAL": fn.not_equal,
    "POW": fn.power,
    "PRELU": lambda x, slope: fn.where(x < 0, x * slope, x),
    "RIGHT_SHIFT": lambda x, count: x >> fn.clip(count, 0, 8 * x.dtype.itemsize - 1),
    "SQUARED_DIFFERENCE": lambda a, b: fn.square(a - b),
    "SUB": fn.subtract,
}
_ELEMENTWISE: dict[str, Callable[..., Tracer]] = {**_UNARY, **_BINARY, "ADD_N": _add_all, "SELECT_V2": fn.where}
_ON_SIZES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "MAXIMUM": algebra.maximum,
    "MINIMUM": algebra.minimum,
    "FLOOR_DIV": algebra.floordiv,
    "FLOOR_MOD": algebra.mod,
}


_COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def _comparable(node: Node, position: int) -> Tracer:
    """A quantized operand as LiteRT compares it: its real value, rounded to a whole number of 1/256ths."""
    form = node.inputs[position]
    steps = values.tensor(quantization.centred(node[position], form, I64))
    return Multiplier.of(quantization.scale_of(form)).times(steps * 256)


def _elementwise(name: str) -> Rule:
    """The rule for an elementwise operator. On sizes it gives an index expression, where the operator has one."""
    on_arrays = on_reals(lambda node: node.activated(_ELEMENTWISE[name](*node.tensors)))

    def rule(node: Node) -> Any:
        if name in _ON_SIZES and values.is_symbolic(node.operands) and not node.option("fusedActivationFunction"):
            sizes = values.expressions(node.operands[1]).flat if name.startswith("FLOOR") else ()
            if all(algebra.proves_le(1, divisor) for divisor in sizes):
                return values.mapped(_ON_SIZES[name], *node.operands)
        if name == "FLOOR_DIV" or (name in ("DIV", "FLOOR_MOD") and not is_float(node.value(1).dtype)):
            divisors.require_nonzero(quantization.dequantized(node.value(1), node.inputs[1]))
        if name in _COMPARISONS and all(form.quantization for form in node.inputs):
            return _BINARY[name](*(_comparable(node, position) for position in range(2)))
        return on_arrays(node)

    return rule


for _name in _ELEMENTWISE:
    OPERATORS.add(_name, _elementwise(_name))


@computes("LEAKY_RELU")
def leaky_relu(node: Node) -> Tracer:
    return fn.where(node[0] > 0, node[0], node[0] * node.option("alpha"))


@computes("GELU")
def gelu(node: Node) -> Tracer:
    x = node[0]
    if node.option("approximate"):
        return 0.5 * x * (1 + fn.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + fn.erf(x * math.sqrt(0.5)))


@computes("RFFT2D")
def real_transform(node: Node) -> Tracer:
    return definition("fft.rfft2")(node[0], node.sizes(1))


@computes("SELECT")
def select(node: Node) -> Tracer:
    return lookups.select(*node.tensors)


@computes("BUCKETIZE")
def bucketize(node: Node) -> Tracer:
    return fn.searchsorted(node.option("boundaries", None), node[0], side="right")


@OPERATORS.register("CAST")
def cast(node: Node) -> Value:
    x = node.value(0)
    dtype = node.outputs[0].dtype
    if isinstance(x, Symbolic) and is_signed(dtype) and dtype.itemsize >= 4:
        return values.symbolic(x.exprs, dtype)
    return values.folded(lambda: ops.cast(node[0], dtype), [x])


@OPERATORS.register("BITCAST")
def bitcast(node: Node) -> Tracer:
    return reinterpreted(node[0], node.outputs[0].dtype)


def _limits(x: Tracer) -> Any:
    return np.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)


def _extreme(function: Callable[..., Tracer], empty: str) -> Callable[..., Tracer]:
    """A minimum or a maximum that gives, for no elements, the dtype's finite limit `empty`: "min" or "max"."""

    def reduce(x: Tracer, axes: tuple[int, ...], keepdims: bool) -> Tracer:
        count = algebra.product(x.sizes[axis] for axis in axes)
        if algebra.proves_le(1, count):
            return function(x, axes, keepdims=keepdims)
        finite = getattr(_limits(x), empty)
        found = function(x, axes, keepdims=keepdims, initial=finite * np.inf if is_float(x.dtype) else finite)
        return fn.where(ops.from_expr(count) > 0, found, finite)

    return reduce


_REDUCTIONS: dict[str, Callable[..., Tracer]] = {
    "MEAN": fn.mean,
    "SUM": fn.sum,
    "REDUCE_PROD": fn.prod,
    "REDUCE_MAX": _extreme(fn.max, "min"),
    "REDUCE_MIN": _extreme(fn.min, "max"),
    "REDUCE_ANY": fn.any,
    "REDUCE_ALL": fn.all,
}


def _reduction(name: str) -> Rule:
    def reduce(node: Node) -> Tracer:
        axes = {arguments.axis(axis, node[0].ndim) for axis in node.ints(1, "the axes")} if node[0].ndim else ()
        return _REDUCTIONS[name](node[0], tuple(axes), keepdims=bool(node.option("keepDims")))

    def rule(node: Node) -> Any:
        x = node.value(0)
        if name == "REDUCE_PROD" and isinstance(x, Symbolic) and x.ndim == 1 and node.ints(1, "the axes"):
            count = algebra.product(x.exprs)
            return values.symbolic([count] if node.option("keepDims") else count, x.dtype)
        return on_reals(reduce)(node)

    return rule


for _name in _REDUCTIONS:
    OPERATORS.add(_name, _reduction(_name))


def _position_of(function: Callable[..., Tracer], extreme: str, node: Node) -> Tracer:
    """The first position of the extreme. Any number beats NaN, even an infinity."""
    x = node[0]
    axis = node.axis(1)
    return fn.argmax(x == function(extremes.without_nan(x, extreme), axis, keepdims=True), axis)


@computes("ARG_MAX")
def arg_max(node: Node) -> Tracer:
    return _position_of(fn.max, "max", node)


@computes("ARG_MIN")
def arg_min(node: Node) -> Tracer:
    return _position_of(fn.min, "min", node)


@computes("CUMSUM")
def cumsum(node: Node) -> Tracer:
    x = node[0]
    axis = arguments.axis(node.axis(1), node[0].ndim)
    flipped = [axis] if node.option("reverse") else []
    sums = fn.cumulative_sum(
        fn.flip(x, flipped), axis=axis, dtype=x.dtype, include_initial=bool(node.option("exclusive"))
    )
    return fn.flip(ops.narrow(sums, axis, 0, x.sizes[axis]), flipped)


@computes("SEGMENT_SUM")
def segment_sum(node: Node) -> Tracer:
    return segments.sorted_segments(node[0], node[1])


def _unsorted_segments(combine: str) -> Rule:
    def rule(node: Node) -> Tracer:
        data = extremes.without_nan(node[0], combine) if combine in ("min", "max") else node[0]
        return segments.unsorted_segments(data, node[1], node.sizes(2)[0], combine)

    def on_sizes_too(node: Node) -> Any:
        """The rule, except that a product of sizes in known segments stays symbolic. An einsum finds a shape so."""
        sizes, ids, count = node.operands
        if combine != "multiply" or not isinstance(sizes, Symbolic) or not all(map(values.is_known, (ids, count))):
            return on_reals(rule)(node)
        if ids.shape != sizes.shape or not ids.max(initial=0) < count.item() <= values.MAX_SYMBOLIC:
            return on_reals(rule)(node)
        return values.symbolic([algebra.product(sizes.exprs[ids == k]) for k in range(count.item())], sizes.dtype)

    return on_sizes_too


for _name, _combine in {"SUM": "add", "PROD": "multiply", "MIN": "min", "MAX": "max"}.items():
    OPERATORS.add(f"UNSORTED_SEGMENT_{_name}", _unsorted_segments(_combine))
