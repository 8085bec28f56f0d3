"""The operators that a few elementwise ones and reductions amount to, such as SOFTMAX.

Each pattern is tried on the result of its last operator. Views have taken the broadcasts and the transposes out by
then.
"""

import math

from mlc.base import algebra
from mlc.base.dtypes import F32
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Tensor

_RELATIVE_ERROR = 1e-6  # within which a constant is taken for the one that a pattern has


def recognised(builder: Builder, y: Tensor) -> Tensor:
    """The same tensor, from one operator if a pattern ends in it."""
    if y.dtype != F32:
        return y
    for pattern in (_extreme, _activation, _logistic, _softmax, _mean, _gelu, _reciprocal_root):
        y = pattern(builder, y) or y
    return y


def _is(x: Tensor, number: float) -> bool:
    return x.number is not None and math.isclose(x.number, number, rel_tol=_RELATIVE_ERROR)


def _beside(y: Tensor, kind: str, number: float) -> Tensor | None:
    """The other operand, if y is a commutative operator of this kind on a number."""
    if y.kind != kind:
        return None
    a, b = y.operands
    return a if _is(b, number) else b if _is(a, number) else None


def _extreme(builder: Builder, y: Tensor) -> Tensor | None:
    match y:
        case Tensor("SELECT_V2", [Tensor("GREATER" | "LESS" as order, compared), *chosen]) if compared == chosen:
            return builder.elementwise("MAXIMUM" if order == "GREATER" else "MINIMUM", *chosen)
        case _:
            return None


def _activation(builder: Builder, y: Tensor) -> Tensor | None:
    if (x := _beside(y, "MAXIMUM", 0)) is not None:
        unclipped = _beside(x, "MINIMUM", 6)
        return builder.elementwise("RELU", x) if unclipped is None else builder.elementwise("RELU6", unclipped)
    if (x := _beside(y, "MINIMUM", 6)) is not None and x.kind == "RELU":
        return builder.elementwise("RELU6", x.operands[0])
    return None


def _logistic(builder: Builder, y: Tensor) -> Tensor | None:
    """1 / (1 + exp(-x)), and the form of that which `mlc.sigmoid` has."""
    if y.kind != "DIV":
        return None
    match y.operands[0], _beside(y.operands[1], "ADD", 1):
        case one, Tensor("EXP", [Tensor("NEG", [x])]) if _is(one, 1):
            return builder.elementwise("LOGISTIC", x)
        case (
            Tensor("SELECT_V2", [Tensor("LESS", [tested, zero]), below, above]),
            Tensor("EXP", [Tensor("NEG", [Tensor("ABS", [x])])]) as decay,
        ) if tested is x and below is decay and _is(zero, 0) and _is(above, 1):
            return builder.elementwise("LOGISTIC", x)
        case _:
            return None


def _reduces_last_axis(reduced: Tensor, kind: str, x: Tensor) -> bool:
    is_of_x = reduced.kind == kind and reduced.operands[0] is x
    return is_of_x and reduced.operands[1].number == x.rank - 1 and reduced.rank in (0, x.rank)


def _softmax(builder: Builder, y: Tensor) -> Tensor | None:
    match y:
        case Tensor("DIV", [Tensor("EXP", [Tensor("SUB", [x, largest])]) as weights, total]):
            fits = _reduces_last_axis(largest, "REDUCE_MAX", x) and _reduces_last_axis(total, "SUM", weights)
            return builder.emit("SOFTMAX", [x], x.shape, beta=1.0) if fits else None
        case _:
            return None


def _mean(builder: Builder, y: Tensor) -> Tensor | None:
    """A sum over its count. The sum of a pool's windows is written as their mean times their size."""
    match y:
        case Tensor("DIV", [Tensor("SUM", [x, axes]) as total, count]) if axes.data is not None and total.producer:
            is_mean = (
                count.number is not None and algebra.product(x.shape[int(k)] for k in axes.data).value == count.number
            )
            return builder.emit("MEAN", [x, axes], total.shape, **total.producer.options) if is_mean else None
        case Tensor("DIV", [Tensor("MUL", [Tensor("AVERAGE_POOL_2D") as mean, size]), count]):
            return mean if size.number is not None and size.number == count.number else None
        case _:
            return None


def _gelu(builder: Builder, y: Tensor) -> Tensor | None:
    """0.5 * x * (1 + erf(x / sqrt(2))), in any order. The format has no erf but this one."""
    for term in y.operands if y.kind == "MUL" else ():
        for factor in term.operands if term.kind == "MUL" else [term]:
            if (erf := _beside(factor, "ADD", 1)) is None or erf.kind != "ERF":
                continue
            scaled = erf.operands[0]
            is_divided = scaled.kind == "DIV" and _is(scaled.operands[1], math.sqrt(2))
            x = scaled.operands[0] if is_divided else _beside(scaled, "MUL", math.sqrt(0.5))
            if x is not None and _is_product_of(y, x, factor):
                return builder.emit("GELU", [x], x.shape, approximate=False)
    return None


def _is_product_of(y: Tensor, x: Tensor, gate: Tensor) -> bool:
    """Whether y is 0.5 * x * gate, however that is bracketed."""
    for inner, outer in (y.operands, y.operands[::-1]):
        factors = [*inner.operands, outer] if inner.kind == "MUL" else []
        if x in factors and gate in factors and any(_is(factor, 0.5) for factor in factors):
            return True
    return False


def _reciprocal_root(builder: Builder, y: Tensor) -> Tensor | None:
    match y:
        case Tensor("DIV", [one, Tensor("SQRT", [x])]) if _is(one, 1):
            return builder.elementwise("RSQRT", x)
        case _:
            return None


def without_nan_filter(x: Tensor) -> Tensor:
    """What a tensor was before its NaNs became -inf. The format's MAX_POOL_2D passes over NaN by itself."""
    match x:
        case Tensor("SELECT_V2", [Tensor("NOT_EQUAL", [a, b]), infinity, c]) if a is b is c:
            return a if infinity.number == -math.inf else x
        case _:
            return x
