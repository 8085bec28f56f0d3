"""Elementwise operators and products. TensorFlow never promotes: the operands of each have one dtype."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import I32, I64, DType, is_float, is_inexact
from mlc.base.errors import ArgumentError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import divisors, lookups
from mlc.importers.operators.bits import reinterpreted
from mlc.importers.tensorflow.operators import operator
from mlc.importers.values import Symbolic, Value, expressions, is_symbolic, mapped, symbolic, tensor

_MAX_COEFFICIENT = 2**20


def _truncated_quotient(a: Tracer, b: Tracer) -> Tracer:
    return fn.trunc(a / b) if is_float(a.dtype) else (a - fn.fmod(a, b)) // b


def _quotient(a: Tracer, b: Tracer) -> Tracer:
    return a / b if is_inexact(a.dtype) else _truncated_quotient(a, b)


def _floor_quotient(a: Tracer, b: Tracer) -> Tracer:
    """The floor of the quotient. For floats it is not NumPy's `//`, which gives 9 for 1 // 0.1."""
    return fn.floor(a / b) if is_float(a.dtype) else a // b


def _shift(function: Callable[[Tracer, Tracer], Tracer]) -> Callable[[Tracer, Tracer], Tracer]:
    """A shift whose count is first clipped to lie from 0 to one less than the dtype's bits."""
    return lambda x, count: function(x, fn.clip(count, 0, dtypes.bits(x.dtype) - 1))


def _erfc(x: Tracer) -> Tracer:
    """The complementary error function. Above 3, where 1 - erf(x) would cancel, it is a continued fraction."""
    z = ops.cast(x, dtypes.F64)
    far = fraction = fn.maximum(z, 3)
    for k in range(24, 0, -1):
        fraction = far + (k / 2) / fraction
    return ops.cast(fn.where(z > 3, fn.exp(-far * far) / (math.sqrt(math.pi) * fraction), 1 - fn.erf(z)), x.dtype)


_UNARY: dict[str, Callable[[Tracer], Tracer]] = {
    "Abs": fn.abs, "Acos": fn.acos, "Acosh": fn.acosh, "Asin": fn.asin, "Asinh": fn.asinh, "Atan": fn.atan,
    "Atanh": fn.atanh, "Ceil": fn.ceil, "Conj": fn.conj, "Cos": fn.cos, "Cosh": fn.cosh, "Erf": fn.erf, "Erfc": _erfc,
    "Exp": fn.exp, "Expm1": fn.expm1, "Floor": fn.floor, "Inv": fn.reciprocal, "Invert": fn.invert,
    "IsFinite": fn.isfinite, "IsInf": fn.isinf, "IsNan": fn.isnan, "Log": fn.log, "Log1p": fn.log1p,
    "LogicalNot": fn.logical_not, "Neg": fn.negative, "Reciprocal": fn.reciprocal, "Rint": fn.rint, "Round": fn.round,
    "Sigmoid": fn.sigmoid, "Sign": fn.sign, "Sin": fn.sin, "Sinh": fn.sinh, "Sqrt": fn.sqrt, "Square": fn.square,
    "Tan": fn.tan, "Tanh": fn.tanh,
    "PopulationCount": lambda x: fn.bitwise_count(x.view(dtypes.unsigned(x.dtype))),
    "Rsqrt": lambda x: 1 / fn.sqrt(x),
}  # fmt: skip

_BINARY: dict[str, Callable[[Tracer, Tracer], Tracer]] = {
    "Add": fn.add, "AddV2": fn.add, "Atan2": fn.atan2, "BitwiseAnd": fn.bitwise_and, "BitwiseOr": fn.bitwise_or,
    "BitwiseXor": fn.bitwise_xor, "Div": _quotient, "FloorDiv": _floor_quotient, "FloorMod": fn.mod,
    "Greater": fn.greater, "GreaterEqual": fn.greater_equal, "LeftShift": _shift(fn.left_shift), "Less": fn.less,
    "LessEqual": fn.less_equal, "LogicalAnd": fn.logical_and, "LogicalOr": fn.logical_or, "Maximum": fn.maximum,
    "Minimum": fn.minimum, "Mod": fn.fmod, "Mul": fn.multiply, "NextAfter": fn.nextafter,
    "Pow": fn.pow, "RealDiv": _quotient, "RightShift": _shift(fn.right_shift), "Sub": fn.subtract,
    "TruncateDiv": _truncated_quotient, "TruncateMod": fn.fmod,
    "DivNoNan": lambda a, b: fn.where(b == 0, 0, a / b),
    "MulNoNan": lambda a, b: fn.where(b == 0, 0, a * b),
    "SquaredDifference": lambda a, b: (a - b).conj() * (a - b),
    "Xdivy": lambda a, b: fn.where(a == 0, 0, a / b),
    "Xlog1py": lambda a, b: fn.where(a == 0, 0, a * fn.log1p(b)),
    "Xlogy": lambda a, b: fn.where(a == 0, 0, a * fn.log(b)),
}  # fmt: skip

_DIVISIONS = ("Div", "FloorDiv", "FloorMod", "Mod", "RealDiv", "TruncateDiv", "TruncateMod")

# What those operators are on sizes.
_ON_SIZES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "Add": Expr.__add__, "AddV2": Expr.__add__, "Sub": Expr.__sub__, "Mul": Expr.__mul__, "Maximum": algebra.maximum,
    "Minimum": algebra.minimum, "FloorDiv": algebra.floordiv, "FloorMod": algebra.mod,
}  # fmt: skip


def are_sizes(*values: Value) -> bool:
    """Whether these are modest expressions in sizes, which are trusted not to overflow, unlike the model's data."""
    return is_symbolic(values) and all(
        all(var.bounds[0] >= 0 for var in e.vars) and all(abs(c) < _MAX_COEFFICIENT for c in e.terms.values())
        for value in values
        for e in expressions(value).flat
    )


def _require_one_dtype(*operands: Value) -> None:
    if len(found := dict.fromkeys(x.dtype.name for x in operands)) > 1:
        raise ArgumentError(f"the operands differ in dtype: {' and '.join(found)}")


def _unary(function: Callable[[Tracer], Tracer]) -> Callable[..., Tracer]:
    def rule(x: Tracer) -> Tracer:
        return function(x)

    return rule


def _binary(name: str) -> Callable[..., Value]:
    """The rule for a binary operator. On sizes it gives an index expression, where the operator has one."""

    def rule(a: Value, b: Value) -> Value:
        _require_one_dtype(a, b)
        if name in _ON_SIZES and are_sizes(a, b):
            divides = name.startswith("Floor")
            if not divides or all(algebra.proves_le(1, divisor) for divisor in expressions(b).flat):
                return mapped(_ON_SIZES[name], a, b)
        if name in _DIVISIONS and not is_float(b.dtype):
            divisors.require_nonzero(b)
        return _BINARY[name](tensor(a), tensor(b))

    return rule


def _equality(function: Callable[[Tracer, Tracer], Tracer], if_incompatible: bool) -> Callable[..., Value]:
    def rule(a: Tracer, b: Tracer, *, incompatible_shape_error: bool = True) -> Value:
        """Compare elements. Without `incompatible_shape_error`, static sizes that do not broadcast give a scalar.

        Dynamic sizes that turn out not to broadcast raise all the same, because the result would have no axes.
        """
        _require_one_dtype(a, b)
        pairs = zip(reversed(a.sizes), reversed(b.sizes), strict=False)
        if not incompatible_shape_error and any(len({m.value, n.value} - {None, 1}) == 2 for m, n in pairs):
            return np.array(if_incompatible)
        return function(a, b)

    return rule


for _name, _function in _UNARY.items():
    operator(_name)(_unary(_function))
for _name in _BINARY:
    operator(_name)(_binary(_name))
operator("Equal")(_equality(fn.equal, False))
operator("NotEqual")(_equality(fn.not_equal, True))


@operator("AddN", "AccumulateNV2")
def add_n(*terms: Tracer) -> Tracer:
    _require_one_dtype(*terms)
    return functools.reduce(fn.add, terms)


@operator("ApproximateEqual")
def approximate_equal(a: Tracer, b: Tracer, *, tolerance: float = 1e-5) -> Tracer:
    return abs(a - b) < tolerance


@operator("ClipByValue")
def clip_by_value(x: Tracer, low: Tracer, high: Tracer) -> Tracer:
    """Clip x to the bounds. A bound that is NaN clips nothing."""
    x = fn.where(high < x, high, x)
    return fn.where(x < low, low, x)


def _truncated(x: Tracer, narrow: DType) -> Tracer:
    """x without the bits of its mantissa that a narrower float lacks."""
    dropped = dtypes.finfo(x.dtype).nmant - dtypes.finfo(narrow).nmant
    bits = ops.bitcast(x, dtypes.sized("i", x.dtype.itemsize))
    return fn.where(fn.isnan(x), x, ops.bitcast(bits >> dropped << dropped, x.dtype))


@operator("Cast")
def cast(x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if Truncate and is_float(x.dtype) and is_float(DstT) and DstT.itemsize < x.dtype.itemsize:
        return ops.cast(_truncated(tensor(x), DstT), DstT)
    if isinstance(x, Symbolic) and (DstT == I64 or (DstT == I32 and are_sizes(x))):
        return symbolic(x.exprs, DstT)
    return ops.cast(tensor(x), DstT)


@operator("Bitcast")
def bitcast(x: Tracer, *, type: DType) -> Tracer:
    return reinterpreted(x, type)


@operator("Select")
def select(condition: Tracer, if_true: Tracer, if_false: Tracer) -> Tracer:
    _require_one_dtype(if_true, if_false)
    return lookups.select(condition, if_true, if_false)


@operator("SelectV2")
def select_v2(condition: Value, if_true: Value, if_false: Value) -> Value:
    _require_one_dtype(if_true, if_false)
    if isinstance(condition, np.ndarray) and is_symbolic([if_true, if_false]):
        return symbolic(np.where(condition, expressions(if_true), expressions(if_false)), if_true.dtype)
    return fn.where(tensor(condition), tensor(if_true), tensor(if_false))


@operator("Bucketize")
def bucketize(x: Tracer, *, boundaries: list[float]) -> Tracer:
    return ops.cast(fn.searchsorted(np.array(boundaries, np.float32), x, "right"), I32)


@operator("MatMul")
def matmul(a: Tracer, b: Tracer, *, transpose_a: bool = False, transpose_b: bool = False) -> Tracer:
    a, b = (arguments.require_rank(x, "MatMul", 2, 2) for x in (a, b))
    return batch_matmul(a.T if transpose_a else a, b.T if transpose_b else b)


@operator("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(a: Tracer, b: Tracer, *, adj_x: bool = False, adj_y: bool = False, Tout: Any = None) -> Tracer:
    a, b = (x if Tout is None else ops.cast(x, Tout) for x in (a, b))
    _require_one_dtype(a, b)
    return fn.matmul(a.mT.conj() if adj_x else a, b.mT.conj() if adj_y else b)


@operator("Einsum")
def einsum(*operands: Tracer, equation: str) -> Tracer:
    return fn.einsum(equation, *operands)


@operator("Cross")
def cross(a: Tracer, b: Tracer) -> Tracer:
    return fn.cross(a, b)
