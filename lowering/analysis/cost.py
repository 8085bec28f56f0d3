"""Estimates of sizes, and of what loops cost in additions."""

from xdsl.dialects import arith, llvm, math
from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr, Var
from mlc.base.functions import SCALAR_FUNCTIONS
from mlc.dialects import control as ctl
from mlc.dialects import effects, loop, types
from mlc.dialects import tensor as ten
from mlc.dialects.index import ExprOp, Symbols
from mlc.lowering.rewriting import blocks

NOMINAL_SIZE = 1000  # what estimates take a dynamic size to be
NOMINAL_TRIP_COUNT = 16  # what they take the trip count of a while loop to be

_COSTS: dict[str, int] = {
    **{f"math.{name}": function.cost for name, function in SCALAR_FUNCTIONS.items()},
    **{kind.name: 0 for kind in (arith.ConstantOp, arith.IndexCastOp, loop.ScratchOp, ctl.YieldOp)},
    **{kind.name: 0 for kind in (loop.IndexOp, loop.LetOp)},
    **{kind.name: 6 for kind in (arith.DivfOp, arith.DivSIOp, arith.DivUIOp)},
    math.PowFOp.name: SCALAR_FUNCTIONS["pow"].cost,
    llvm.FRemOp.name: SCALAR_FUNCTIONS["fmod"].cost,
}


def estimate(e: Expr) -> int:
    """A guess at a size, for decisions that affect speed alone."""
    low, high = e.bounds
    if high <= NOMINAL_SIZE or low == high:
        return max(high, 0)

    def nominal(var: algebra.Var) -> Expr:
        return algebra.expr(min(NOMINAL_SIZE, var.bounds[1]))

    early = e.substitute(lambda var: algebra.expr(var.bounds[0]) if var.between else nominal(var))
    late = e.substitute(nominal)  # a size may grow with a loop's counter, as well as shrink
    guess = max(early.value or 0, late.value or 0)
    return guess if guess > 0 else NOMINAL_SIZE


def element_count(tensor: SSAValue, sizes: ten.Sizes) -> int:
    """An estimate of how many elements a tensor has."""
    return estimate(algebra.product(sizes.shape(tensor)))


def op_cost(op: Operation) -> int:
    """The cost of the op itself, without its regions."""
    return _COSTS.get(op.name, 1) * (types.lanes_of(op.results[0]) if op.results else 1)


def trip_count(op: ctl.CountedOp, symbols: Symbols) -> Expr:
    start, stop = symbols.read(op)[0]
    return algebra.ceildiv(stop - start, op.step.data if isinstance(op, ctl.ForOp) else 1)


def work(root: Operation, symbols: Symbols) -> Expr:
    """The cost of an op and all that is inside it, as an expression of the values that exist before it."""

    def guessed(e: Expr, *, at_start: bool) -> Expr:
        """The expression with each counter inside the op at its start, or else halfway, where it is on average."""

        def guess(var: Var) -> Expr | None:
            if not root.is_ancestor(owner := var.payload.owner):
                return None
            if isinstance(owner, ExprOp):
                return symbols.read(owner)[0][0].substitute(guess)
            if var.between:
                first, last = var.between
                return first.substitute(guess) if at_start else (first + last).substitute(guess) // 2
            return algebra.expr(min(NOMINAL_SIZE, var.bounds[1]))

        return e.substitute(guess)

    def trips(op: ctl.CountedOp) -> Expr:
        """An estimate of a loop's trip count. Bounds that both come from memory, as for a sparse row, cancel."""
        count = trip_count(op, symbols)
        if not any(root.is_ancestor(var.payload.owner) for var in count.vars):
            return count
        if _is_block_length(count, symbols) and (first := guessed(count, at_start=True)).value not in (0, 1):
            return first  # all blocks but the last are as long as the first
        average = guessed(count, at_start=False)
        return algebra.expr(NOMINAL_TRIP_COUNT) if average == 0 and ctl.RARE not in op.attributes else average

    def cost(op: Operation) -> Expr:
        ops = [inner for block in blocks(op) for inner in block.ops]
        plain = sum(op_cost(inner) for inner in ops if not inner.regions)
        each = algebra.total(cost(inner) for inner in ops if inner.regions) + plain
        if isinstance(op, ctl.CountedOp):
            combining = 1 if isinstance(op, loop.ReduceOp) else 0
            return trips(op) * (each + combining)
        return each * (NOMINAL_TRIP_COUNT if isinstance(op, ctl.WhileOp) else 1) + 1

    return cost(root)


def _is_block_length(count: Expr, symbols: Symbols) -> bool:
    """Whether a trip count comes from a `min`, as that of a block does which the axis's end may cut short."""
    named = [symbols.read(owner)[0][0] for var in count.vars if isinstance(owner := var.payload.owner, ExprOp)]
    inner = [arg for call in count.calls() for arg in call.args]
    is_minimum = any(call.name == "min" for call in count.calls())
    return is_minimum or any(_is_block_length(e, symbols) for e in (*inner, *named))


def expected_trip_count(op: ctl.CountedOp | ctl.WhileOp, symbols: Symbols) -> int:
    return NOMINAL_TRIP_COUNT if isinstance(op, ctl.WhileOp) else max(estimate(trip_count(op, symbols)), 1)


def is_cheap_arithmetic(op: Operation) -> bool:
    """Whether the op is arithmetic of a few instructions, which a function of the `math` dialect is not."""
    return effects.is_arithmetic(op) and op.dialect_name() not in ("math", "llvm")
