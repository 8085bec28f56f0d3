"""Make sure that no index expression leaves 64 bits, for IR from a file that is not trusted.

The algebra reasons about unlimited integers. It proves that `min(%i * 1000, 3)` is from 0 to 3 if `%i` is not
negative, and so drops the bounds check, although a product that wraps is negative. This pass evaluates each
expression that could wrap once more, in float64, and raises if the two values are far apart.

    ten.size %i * 1000      =>      ctl.check |float(%i) * 1000 - float(%i * 1000)| < 2^62
                                    ten.size %i * 1000
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, Expr
from mlc.base.constants import Constant
from mlc.base.dtypes import F64, I64
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.lowering.rewriting import TensorPass, blocks, insert_before

_MAX_TERMS = 2.0**100  # in all; up to this, float64 rounds a sum by far less than _MAX_GAP
_MAX_GAP = 2.0**62  # a value that has wrapped is a multiple of 2**64 away from the true one


def _may_wrap(e: Expr) -> Iterator[Expr]:
    """The expression and the arguments of its calls, innermost first, if their bounds reach beyond 64 bits."""
    for call in e.calls():
        for argument in call.args:
            yield from _may_wrap(argument)
    if e.bounds[0] < INT_MIN or e.bounds[1] > INT_MAX:
        yield e


class _Checker:
    """Builds the check of an expression before the op that uses it."""

    def __init__(self, user: Operation) -> None:
        self.user = user

    def add(self, op: Operation) -> Operation:
        return insert_before(op, self.user)

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        return self.add(ten.FUNCTION_OPS[function](*operands)).results[0]

    def number(self, value: float) -> SSAValue:
        return self.add(ten.ConstantOp(Constant.of(np.array(value, F64)))).results[0]

    def as_float(self, e: Expr) -> SSAValue:
        """The expression computed in 64 bits, where it may wrap, and then converted to float64."""
        index = self.add(ten.SizeOp(e)).results[0]
        integer = self.add(ten.FromElementsOp([index], (), I64)).results[0]
        return self.add(ten.CastOp(integer, F64)).results[0]

    def check(self, e: Expr) -> None:
        total = magnitude = self.number(0)
        for atoms, coefficient in e.terms.items():
            term = self.number(min(max(coefficient, -_MAX_TERMS), _MAX_TERMS))
            for atom in atoms:
                term = self.apply("mul", term, self.as_float(atom.expr))
            total = self.apply("add", total, term)
            magnitude = self.apply("add", magnitude, self.apply("abs", term))
        gap = self.apply("abs", self.apply("sub", total, self.as_float(e)))
        is_close = self.apply("lt", gap, self.number(_MAX_GAP))
        fits = self.apply("and", is_close, self.apply("lt", magnitude, self.number(_MAX_TERMS)))
        flag = algebra.Var(self.add(ten.ExtractOp(fits, as_index=True)).results[0]).expr
        self.add(ctl.CheckOp(ctl.Requirement(flag, 1, 1, "range", "an index expression does not fit in 64 bits")))


def _check_block(block: Block, sizes: ten.Sizes, checked_before: set[Expr]) -> None:
    checked = set(checked_before)
    for op in list(block.ops):
        for e in (part for group in sizes.exprs(op) for whole in group for part in _may_wrap(whole)):
            if e not in checked:
                checked.add(e)
                _Checker(op).check(e)
        for inner in blocks(op):
            _check_block(inner, sizes, checked)


@dataclass(frozen=True)
class CheckOverflow(TensorPass):
    """Insert a run-time check for each index expression that may leave 64 bits."""

    name = "check-overflow"

    def run(self, function: func.FuncOp) -> None:
        _check_block(function.body.block, ten.Sizes(), set())
