"""Find the least value of an index expression over a nest of loops, in terms of values from before the nest.

A margin is an expression that must not be negative: `n - 1 - i` says that `i` is at most `n - 1`. If a margin is linear
in the counters, it is least where each loop starts or stops, and that can be tested once before the nest.
"""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, Expr, Var
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types

_LIMITS = (1 << 48, 1 << 28)  # if variables stay within the first, a sum of them fits 64 bits; in the second, a product
_MAX_DEPTH = 8  # of the integer arithmetic that is looked through


class Nest:
    """Sees the indices inside one outermost loop as polynomials in its counters and in values from outside."""

    def __init__(self, root: ctl.ForOp, sizes: ten.Sizes) -> None:
        self.root = root
        self.sizes = sizes
        self._outside: dict[SSAValue, Expr] = {}  # for each int64 from outside, a variable whose payload is that

    def is_inside(self, var: Var) -> bool:
        return self.root.is_ancestor(var.payload.owner)

    def unfolded(self, e: Expr) -> Expr:
        """The expression with NumPy's int64 arithmetic written out. The two are equal unless that wraps."""

        def meaning(var: Var) -> Expr | None:
            cast = var.payload.owner
            is_converted = isinstance(cast, arith.IndexCastOp) and self.is_inside(var)
            return self._integer(cast.input, _MAX_DEPTH) if is_converted else None

        return e.substitute(meaning)

    def _integer(self, value: SSAValue, depth: int) -> Expr | None:
        op = value.owner
        if value.type != i64 or depth == 0:
            return None
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
            return algebra.expr(op.value.value.data)
        if isinstance(op, arith.IndexCastOp):
            return self.unfolded(self.sizes(op.input))
        if not self.root.is_ancestor(op):
            return self._outside.setdefault(value, Var(value).expr)
        if not isinstance(op, arith.AddiOp | arith.SubiOp):
            return None
        left, right = (self._integer(operand, depth - 1) for operand in op.operands)
        if left is None or right is None:
            return None
        return left + right if isinstance(op, arith.AddiOp) else left - right

    def margins_before(self, margin: Expr, loops: Sequence[ctl.ForOp]) -> list[Expr] | None:
        """Margins that can be computed before these loops, and that together prove `margin` in every iteration.

        It is None if `margin` is not linear in the counters, or depends on some other value inside the loops.
        """
        least = self.unfolded(margin)
        for loop in reversed(loops):
            counter = self.sizes.variable(loop.counter)
            start, stop = map(self.unfolded, self.sizes.read(loop)[0])
            stride = least.stride(counter)
            if stride is None or stride.bounds[0] < 0 < stride.bounds[1]:
                return None
            least = least.substitute({counter: start if stride.bounds[0] >= 0 else stop - 1}.get)
        if any(loops[0].is_ancestor(var.payload.owner) for var in least.vars):
            return None
        return _without_overflow(least, may_wrap=self.unfolded(margin) != margin)


def is_int64(var: Var) -> bool:
    """Whether the variable stands for a scalar that is yet to be converted to an index."""
    return not types.is_index(var.payload)


def _without_overflow(margin: Expr, *, may_wrap: bool) -> list[Expr] | None:
    """The margin, after further margins that keep its variables small enough for it to fit in 64 bits.

    If those limits alone prove the margin, it is left out. It must still fit if the program's own arithmetic
    `may_wrap`.
    """
    ordered = sorted(margin.vars, key=lambda var: var.key)
    for limit in _LIMITS:
        small = {var: Var(None, max(var.bounds[0], -limit), min(var.bounds[1], limit)).expr for var in ordered}
        low, high = margin.substitute(small.get).bounds
        if (low >= 0 and not may_wrap) or (low >= INT_MIN and high <= INT_MAX):
            limits = [side for var in ordered for side in _within(var, limit)]
            return [*limits, margin] if low < 0 else limits
    return None


def _within(var: Var, limit: int) -> list[Expr]:
    """Margins that are 0 if a variable is within a limit, and else -1."""
    return [-flag for flag in (algebra.less(var.expr, -limit), algebra.less(limit, var.expr)) if flag != 0]
