"""Tensors of reals with Python's operators, so that a formula for a complex function reads as it does in a book."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from mlc.base.algebra import Shape
from mlc.base.constants import Constant
from mlc.base.dtypes import DType
from mlc.dialects import tensor as ten
from mlc.dialects import types

Operand: TypeAlias = "Real | float"


class Formula:
    """Inserts the ops of one formula, whose tensors all have one shape."""

    def __init__(self, insert: Callable[[ten.TensorOp], SSAValue], shape: Shape, like: SSAValue) -> None:
        self.insert = insert
        self.shape = shape
        self.static_shape = types.static_shape(like)
        self.dtype: DType = types.dtype_of(like)
        self._constants: dict[str, Real] = {}

    def tensor(self, x: Operand) -> Real:
        """A tensor as it is, or a number in every element."""
        if isinstance(x, Real):
            return x
        if repr(x) not in self._constants:
            value = self.insert(ten.ConstantOp(Constant.of(np.array(x, self.dtype))))
            if self.shape:
                value = self.insert(ten.BroadcastOp(value, self.shape, self.static_shape))
            self._constants[repr(x)] = Real(self, value)
        return self._constants[repr(x)]

    def apply(self, function: str, *operands: Operand) -> Real:
        values = [self.tensor(x).value for x in operands]
        return Real(self, self.insert(ten.FUNCTION_OPS[function](*values)))


def _method(function: str) -> Callable[..., Real]:
    def method(self: Real, *others: Operand) -> Real:
        return self.formula.apply(function, self, *others)

    return method


def _reflected(function: str) -> Callable[[Real, float], Real]:
    return lambda self, other: self.formula.apply(function, other, self)


@dataclass(frozen=True, eq=False)
class Real:
    """A tensor of floats, or of the bools that a comparison gives."""

    formula: Formula
    value: SSAValue

    __add__, __sub__, __mul__, __truediv__ = map(_method, ("add", "sub", "mul", "div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_reflected, ("add", "sub", "mul", "div"))
    __lt__, __le__, __gt__, __ge__, equals = map(_method, ("lt", "le", "gt", "ge", "eq"))
    __and__, __or__, __invert__, __neg__, __abs__ = map(_method, ("and", "or", "not", "neg", "abs"))
    min, max, copysign, hypot, atan2 = map(_method, ("min", "max", "copysign", "hypot", "atan2"))
    floor, rint, sqrt, exp, expm1, log, log1p = map(_method, ("floor", "rint", "sqrt", "exp", "expm1", "log", "log1p"))
    sin, cos, tan, sinh, cosh, asinh = map(_method, ("sin", "cos", "tan", "sinh", "cosh", "asinh"))

    @property
    def limits(self) -> Any:
        """NumPy's `finfo`."""
        return np.finfo(self.formula.dtype)

    @property
    def is_nan(self) -> Real:
        return ~self.equals(self)

    @property
    def is_infinite(self) -> Real:
        return abs(self).equals(np.inf)

    @property
    def is_finite(self) -> Real:
        return abs(self) < np.inf


def where(condition: Real, if_true: Operand, if_false: Operand) -> Real:
    formula = condition.formula
    choice = ten.WhereOp(condition.value, formula.tensor(if_true).value, formula.tensor(if_false).value)
    return Real(formula, formula.insert(choice))


class Pair(NamedTuple):
    """The real and the imaginary part of a tensor."""

    x: Real
    y: Real

    def replaced(self, condition: Real, x: Operand, y: Operand) -> Pair:
        """These parts where the condition holds, and its own elsewhere."""
        return Pair(where(condition, x, self.x), where(condition, y, self.y))

    def scaled(self, factor: Operand) -> Pair:
        return Pair(self.x * factor, self.y * factor)

    @property
    def has_nan(self) -> Real:
        return self.x.is_nan | self.y.is_nan

    @property
    def is_zero(self) -> Real:
        return self.x.equals(0) & self.y.equals(0)
