"""Arithmetic on sizes and loop counters, done in the algebra.

JAX computes a dynamic size, or the row that a `scan` reads, with ordinary ops on scalars. As expressions these leave no
op behind, equal sizes compare equal, and an index that is known to be in range needs no clamp.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import MAX_SIZE, Expr, Var
from mlc.base.dtypes import BOOL, Array, DType
from mlc.importers import values
from mlc.importers.registry import Formula
from mlc.importers.stablehlo.graph import Node
from mlc.importers.values import Symbolic, Value

_MAX_WEIGHT = 24  # of an expression. Proofs about longer ones are slow, and seldom succeed


def _differ(a: Expr, b: Expr) -> Expr:
    return algebra.less(a, b) + algebra.less(b, a)


def _is_natural_division(a: Expr, b: Expr) -> bool:
    """Whether rounding the quotient down is the same as rounding it towards zero."""
    return algebra.proves_le(0, a) and algebra.proves_le(1, b)


_ON_INTEGERS: dict[str, Formula[Expr, Expr | None]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": lambda a: -a,
    "maximum": algebra.maximum,
    "minimum": algebra.minimum,
    "divide": lambda a, b: a // b if _is_natural_division(a, b) else None,
    "remainder": lambda a, b: a % b if _is_natural_division(a, b) else None,
    "sign": lambda a: algebra.less(0, a) - algebra.less(a, 0),
    "clamp": lambda low, a, high: algebra.minimum(algebra.maximum(a, low), high),
    "select": lambda flag, a, b: b + flag * (a - b),
    "convert": lambda a: a,
}
_ON_BOOLS: dict[str, Formula[Expr, Expr | None]] = {
    "LT": algebra.less,
    "GT": lambda a, b: algebra.less(b, a),
    "LE": lambda a, b: 1 - algebra.less(b, a),
    "GE": lambda a, b: 1 - algebra.less(a, b),
    "NE": _differ,
    "EQ": lambda a, b: 1 - _differ(a, b),
    "and": operator.mul,
    "not": lambda a: 1 - a,
}


class SizeArithmetic:
    def __init__(self) -> None:
        self._size_variables: set[Var] = set()

    def size(self, e: Expr, dtype: DType) -> Value:
        """The size of an axis."""
        self._size_variables |= {var for var in e.vars if var.bounds[1] == MAX_SIZE}
        return values.symbolic(e, dtype)

    def holds(self, e: Expr, dtype: DType) -> bool:
        """Whether an expression cannot wrap in a dtype. JAX takes that for granted of sizes, in 32 bits or more."""
        low, high = dtypes.limits(dtype)
        is_of_sizes = bool(e.vars) and self._size_variables.issuperset(e.vars)
        if is_of_sizes and dtypes.is_signed(dtype) and dtype.itemsize >= 4:
            return all(low <= coefficient <= high for coefficient in e.terms.values())
        return low <= e.bounds[0] and e.bounds[1] <= high

    def result(self, node: Node, operands: Sequence[Value]) -> Value | None:
        """The op's result, if it has a symbolic operand and can stay in the algebra."""
        if len(node.results) != 1 or not any(isinstance(x, Symbolic) for x in operands):
            return None
        spec = node.results[0].type
        arrays = [_expressions(x) for x in operands]
        is_whole = spec.dtype == BOOL or dtypes.is_integer(spec.dtype)
        if not is_whole or None in spec.shape or any(array is None for array in arrays):
            return None
        found = _moved(node, arrays) if node.name in _MOVING else _computed(node, arrays)
        if found is None or found.size > values.MAX_SYMBOLIC:
            return None
        exprs = [None if e is None else algebra.expr(e) for e in found.flat]
        if not all(e is not None and e.weight <= _MAX_WEIGHT and self.holds(e, spec.dtype) for e in exprs):
            return None
        return values.symbolic(found, spec.dtype)


_MOVING = ("reshape", "broadcast_in_dim", "concatenate", "slice")


def _expressions(value: Value) -> Array | None:
    if isinstance(value, Symbolic):
        return value.exprs
    is_small = values.is_known(value) and value.size <= values.MAX_SYMBOLIC
    if not is_small or dtypes.is_inexact(value.dtype):
        return None
    return np.array([algebra.expr(int(n)) for n in np.ravel(np.asarray(value))], object).reshape(value.shape)


def _moved(node: Node, arrays: Sequence[Any]) -> Array | None:
    shape: Any = node.results[0].type.shape
    attributes = node.attributes
    if node.name == "concatenate":
        return np.concatenate(arrays, attributes["dimension"])
    if node.name == "slice":
        bounds = attributes["start_indices"], attributes["limit_indices"], attributes["strides"]
        return arrays[0][(*map(slice, *bounds), ...)]
    if node.name == "reshape":
        return arrays[0].reshape(shape)
    return np.broadcast_to(arrays[0].reshape(()), shape) if arrays[0].size == 1 else None


def _computed(node: Node, arrays: Sequence[Any]) -> Array | None:
    rules = _ON_BOOLS if node.results[0].type.dtype == BOOL else _ON_INTEGERS
    rule = rules.get(node.attributes.get("comparison_direction", node.name))
    if rule is None:
        return None
    operands = np.broadcast_arrays(*arrays)
    results = map(rule, *(operand.flat for operand in operands))
    return np.fromiter(results, object, operands[0].size).reshape(operands[0].shape)
