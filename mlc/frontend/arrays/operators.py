"""Python's operators on tracers.

They are the ufuncs, except among Python scalars, where the result is a Python scalar again. Arithmetic on sizes and
counters stays in the algebra, which is how `x[i : i + 3]` comes to have a static size.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, Expr
from mlc.base.dtypes import BOOL, F64, I64
from mlc.base.errors import ArgumentError
from mlc.dialects import tensor as ten
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.registry import lookup
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import Operand, convert, dtype_of, is_weak, operand, weak_scalar
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": algebra.expr,
    "floor_divide": algebra.floordiv,
    "remainder": algebra.mod,
}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "less": algebra.less,
    "greater": lambda a, b: algebra.less(b, a),
    "less_equal": lambda a, b: 1 - algebra.less(b, a),
    "greater_equal": lambda a, b: 1 - algebra.less(a, b),
    "not_equal": lambda a, b: algebra.maximum(algebra.less(a, b), algebra.less(b, a)),
    "equal": lambda a, b: 1 - algebra.maximum(algebra.less(a, b), algebra.less(b, a)),
}
_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")


@defines("operator")
def apply_operator(name: str, *values: Any) -> Any:
    if any(_is_foreign(name, value) for value in values):
        return NotImplemented
    operands = [operand(value) for value in values]
    if not all(map(is_weak, operands)):
        return lookup(name)(*operands)
    if (symbolic := _in_algebra(name, operands)) is not None:
        return symbolic
    if name not in _LOGICAL:  # True + True is 2
        operands = [convert(x, I64).with_weak(True) if dtype_of(x) == BOOL else x for x in operands]
    if name == "power" and isinstance(operands[1], int) and operands[1] < 0:
        operands[0] = convert(operands[0], F64)
    return lookup(name)(*operands).with_weak(True)


@defines("operator.augmented")
def apply_augmented(name: str, x: Tracer, other: Any) -> Any:
    """`x += other` makes a new array, but as in NumPy one of x's shape and dtype, unless x is a scalar."""
    result = apply_operator(name, x, other)
    if result is NotImplemented or not x.ndim:
        return result
    if not np.can_cast(result.dtype, x.dtype, "same_kind"):
        message = f"the {result.dtype} result of {name} cannot be assigned back to an array of {x.dtype}"
        raise ArgumentError(message, hint="Write x = x + y for x += y to let the dtype change.")
    return ops.broadcast(ops.cast(result, x.dtype), x.sizes)


def _is_foreign(name: str, value: Any) -> bool:
    """Whether Python should ask the other operand."""
    if name in ("equal", "not_equal") and (value is None or value is Ellipsis or isinstance(value, str)):
        return True
    return getattr(value, "__array_ufunc__", True) is None


def _in_algebra(name: str, operands: Sequence[Operand]) -> Any:
    """The result of an operator on Python ints that are all known in the algebra, or None if it cannot stay there."""
    exprs: list[Expr] = []
    for x in operands:
        if (e := x.expr if isinstance(x, Tracer) else algebra.expr(x) if type(x) is int else None) is None:
            return None
        exprs.append(e)
    if name in _COMPARISONS:
        verdict = _COMPARISONS[name](*exprs).value
        return None if verdict is None else weak_scalar(bool(verdict))
    if name not in _ARITHMETIC or (name in ("floor_divide", "remainder") and not algebra.proves_le(1, exprs[1])):
        return None
    result = _ARITHMETIC[name](*exprs)
    trace = current()
    return number(trace.scope, trace.shortened(result)) if all(map(_fits, [*exprs, result])) else None


def _fits(e: Expr) -> bool:
    """Whether it cannot overflow. Sizes are trusted not to, as real ones are far below their limit."""
    if not all(INT_MIN <= coefficient <= INT_MAX for coefficient in e.terms.values()):
        return False
    if e.bounds[0] >= INT_MIN and e.bounds[1] <= INT_MAX:
        return True
    is_modest = all(abs(coefficient) < 2**24 for coefficient in e.terms.values())
    distinct = all(len(set(monomial)) == len(monomial) for monomial in e.terms)
    return is_modest and distinct and all(isinstance(var.payload.owner, ten.DimOp) for var in e.vars)
