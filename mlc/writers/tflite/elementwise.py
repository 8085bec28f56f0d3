"""Scalar functions, casts and `where`. A function that the format lacks is written in those that it has."""

import math
from collections.abc import Callable
from functools import partial

from mlc.base import dtypes
from mlc.base.dtypes import BOOL, F16, F32, I8, I16, I32, I64, U8
from mlc.dialects import tensor as ten
from mlc.writers.tflite import idioms
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Tensor
from mlc.writers.tflite.translator import Translator, writes
from mlc.writers.tflite.views import Order, View, aligned

_WIDER = {BOOL: I32, I8: I32, U8: I32, I16: I32, F16: F32}  # what a dtype that has no arithmetic is computed in
_OPERATORS = {
    **{name: name.upper() for name in "add sub mul div neg pow floor ceil sqrt exp log sin cos tanh".split()},
    "mod": "FLOOR_MOD",
    "min": "MINIMUM",
    "max": "MAXIMUM",
    "rint": "ROUND",
    "xor": "BITWISE_XOR",
    "eq": "EQUAL",
    "ne": "NOT_EQUAL",
    "lt": "LESS",
    "le": "LESS_EQUAL",
    "gt": "GREATER",
    "ge": "GREATER_EQUAL",
}
_ON_BOOLS = {
    **dict.fromkeys(("and", "mul", "min"), "LOGICAL_AND"),
    **dict.fromkeys(("or", "add", "max"), "LOGICAL_OR"),
    **dict.fromkeys(("xor", "ne"), "NOT_EQUAL"),
    "not": "LOGICAL_NOT",
    "eq": "EQUAL",
}


def widened(builder: Builder, x: Tensor) -> Tensor:
    return builder.cast(x, _WIDER.get(x.dtype, x.dtype))


class _Formulas:
    """A method for each function that takes more than one operator. One that gives None cannot write those operands."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._op = builder.elementwise

    def abs(self, x: Tensor) -> Tensor:
        return self._op("MAXIMUM", x, self._op("NEG", x)) if x.dtype == I64 else self._op("ABS", x)

    def sign(self, x: Tensor) -> Tensor:
        return self._op("MAXIMUM", self._op("MINIMUM", x, 1), -1) if x.dtype == I64 else self._op("SIGN", x)

    def floordiv(self, a: Tensor, b: Tensor) -> Tensor:
        return self._builder.floor_divide(a, b)

    def fmod(self, a: Tensor, b: Tensor) -> Tensor:
        return self._op("MUL", self.sign(a), self._op("FLOOR_MOD", self.abs(a), self.abs(b)))

    def trunc(self, x: Tensor) -> Tensor:
        return self._op("SELECT_V2", self._op("LESS", x, 0), self._op("CEIL", x), self._op("FLOOR", x))

    def copysign(self, size: Tensor, sign: Tensor) -> Tensor:
        is_negative = self._op("LESS", self._builder.emit("BITCAST", [sign], sign.shape, I32), 0)
        return self._op("SELECT_V2", is_negative, self._op("NEG", self.abs(size)), self.abs(size))

    def not_(self, x: Tensor) -> Tensor:
        return self._op("SUB", -1, x)

    def and_(self, a: Tensor, b: Tensor) -> Tensor | None:
        """A bitwise AND with a mask of the low bits, as a remainder. The format has no other."""
        for x, mask in ((a, b.number), (b, a.number)):
            if mask is not None and 0 <= mask < dtypes.limits(x.dtype)[1] and mask & (mask + 1) == 0:
                return self._op("FLOOR_MOD", x, mask + 1)
        return None

    def shl(self, x: Tensor, count: Tensor) -> Tensor | None:
        return self._op("MUL", x, 1 << count.number) if self._is_plain_shift(x, count) else None

    def shr(self, x: Tensor, count: Tensor) -> Tensor | None:
        if not self._is_plain_shift(x, count):
            return None
        return self.floordiv(x, self._builder.constant(1 << count.number, x.dtype))

    @staticmethod
    def _is_plain_shift(x: Tensor, count: Tensor) -> bool:
        return count.number is not None and 0 <= count.number < dtypes.bits(x.dtype) - 1

    def exp2(self, x: Tensor) -> Tensor:
        return self._op("POW", 2, x)

    def log2(self, x: Tensor) -> Tensor:
        return self._op("DIV", self._op("LOG", x), math.log(2))

    def log10(self, x: Tensor) -> Tensor:
        return self._op("DIV", self._op("LOG", x), math.log(10))

    def expm1(self, x: Tensor) -> Tensor:
        """exp(x) - 1 as tanh(x / 2) * (exp(x) + 1), which has no cancellation."""
        return self._op("MUL", self._op("TANH", self._op("MUL", x, 0.5)), self._op("ADD", self._op("EXP", x), 1))

    def log1p(self, x: Tensor) -> Tensor:
        """The logarithm of the rounded sum, scaled by how much of x that sum has kept."""
        total = self._op("ADD", x, 1)
        kept = self._op("SUB", total, 1)
        ratio = self._op("SELECT_V2", self._op("EQUAL", kept, x), 1, self._op("DIV", x, kept))
        return self._op("SELECT_V2", self._op("EQUAL", kept, 0), x, self._op("MUL", self._op("LOG", total), ratio))

    def cosh(self, x: Tensor) -> Tensor:
        return self._op("MUL", self._op("ADD", self._op("EXP", x), self._op("EXP", self._op("NEG", x))), 0.5)

    def sinh(self, x: Tensor) -> Tensor:
        return self._op("MUL", self._op("TANH", x), self.cosh(x))

    def tan(self, x: Tensor) -> Tensor:
        return self._op("DIV", self._op("SIN", x), self._op("COS", x))

    def atan2(self, y: Tensor, x: Tensor) -> Tensor:
        """This operator alone does not broadcast."""
        shape = self._op("ADD", y, x).shape
        return self._op("ATAN2", self._builder.broadcast(y, shape), self._builder.broadcast(x, shape))

    def atan(self, x: Tensor) -> Tensor:
        return self.atan2(x, self._builder.constant(1, x.dtype))

    def asin(self, x: Tensor) -> Tensor:
        return self.atan2(x, self._other_side(x))

    def acos(self, x: Tensor) -> Tensor:
        return self.atan2(self._other_side(x), x)

    def _other_side(self, x: Tensor) -> Tensor:
        """sqrt(1 - x * x), computed so that it stays accurate near 1."""
        return self._op("SQRT", self._op("MUL", self._op("SUB", 1, x), self._op("ADD", 1, x)))


def _applied(builder: Builder, name: str, operands: list[Tensor]) -> Tensor:
    first = operands[0]
    if first.dtype == BOOL and name in _ON_BOOLS:
        return builder.elementwise(_ON_BOOLS[name], *operands)
    formulas = _Formulas(builder)
    formula: Callable[..., Tensor | None] | None = getattr(formulas, name, getattr(formulas, f"{name}_", None))
    function = partial(builder.elementwise, _OPERATORS[name]) if name in _OPERATORS else formula
    wide = [widened(builder, x) for x in operands]
    result = function and function(*wide)
    if result is None:
        shape = builder.elementwise("ADD", first, operands[-1]).shape
        return builder.refused("it has no such operator", wide, shape, wide[0].dtype, name.upper())
    return idioms.recognised(builder, result)


def _view(translator: Translator, op: ten.TensorOp, result: Tensor, order: Order) -> View:
    """The result may lack leading axes that no operand has had."""
    stored = translator.builder.cast(result, op.dtype)
    return View.of(stored, order[len(order) - stored.rank :], translator.shape(op.result))


@writes(ten.FunctionOp)
def _function(translator: Translator, op: ten.FunctionOp) -> View:
    operands, order = aligned(translator.builder, [translator.views[x] for x in op.operands])
    return _view(translator, op, _applied(translator.builder, op.FUNCTION.name, operands), order)


@writes(ten.WhereOp)
def _where(translator: Translator, op: ten.WhereOp) -> View:
    builder = translator.builder
    operands, order = aligned(builder, [translator.views[x] for x in op.operands])
    if (flag := operands[0].number) is not None:
        return translator.views[op.if_true if flag else op.if_false]
    return _view(translator, op, idioms.recognised(builder, builder.elementwise("SELECT_V2", *operands)), order)


@writes(ten.CastOp, ten.BitcastOp)
def _cast(translator: Translator, op: ten.CastOp | ten.BitcastOp) -> View:
    view = translator.views[op.input]
    builder = translator.builder
    x = view.tensor
    result = (
        builder.cast(x, op.dtype) if isinstance(op, ten.CastOp) else builder.emit("BITCAST", [x], x.shape, op.dtype)
    )
    return View(result, view.axes, view.shape)
