"""Index expressions as machine arithmetic, on scalars or across lanes."""

from collections.abc import Callable

from mlc.base import algebra, dtypes
from mlc.base.algebra import Atom, Call, Expr, Var
from mlc.base.dtypes import I32, I64, DType
from mlc.lowering.dsl.emitter import Emitter
from mlc.lowering.dsl.values import Val


def narrowest_dtype(e: Expr) -> DType:
    """int32 if that computes the expression exactly. Sums and products may wrap on the way; nothing else may."""
    low, high = dtypes.limits(I32)
    fits = low <= e.bounds[0] and e.bounds[1] <= high
    return I32 if fits and all(narrowest_dtype(arg) == I32 for call in e.calls() for arg in call.args) else I64


def compute(
    k: Emitter, e: Expr, value_of: Callable[[Var], Val], dtype: DType = I64, *, hides_quotients: bool = False
) -> Val:
    """With `hides_quotients`, a division by a run-time value stays where it is put.

    LLVM's strength reduction would otherwise repeat it, and all that follows from it, inside each loop that uses it.
    """
    if e.value is not None:
        return Val.constant(k, e.value, dtype)

    def atom(item: Atom) -> Val:
        return value_of(item).astype(dtype) if isinstance(item, Var) else call(item)

    def call(item: Call) -> Val:
        args = [compute(k, arg, value_of, dtype, hides_quotients=hides_quotients) for arg in item.args]
        result = args[0]
        if item.name in ("floordiv", "mod"):
            result = _divide(item, *args)
            return result.intrinsic("opaque") if hides_quotients and item.args[1].value is None else result
        if item.name == "lt":
            return (result < args[1]).astype(dtype)
        for other in args[1:]:
            if item.name == "broadcast":
                result = result.eq(1).select(other, result)
            else:
                result = result.min(other) if item.name == "min" else result.max(other)
        return result

    total: Val | None = None
    for flag in [item for item in e.calls() if item.name == "lt"]:  # as in the wrapping of a negative index
        if (factor := factor_of(flag, e)).value is None:
            chosen = call(flag).ne(0).select(compute(k, factor, value_of, dtype, hides_quotients=hides_quotients), 0)
            total = chosen if total is None else total + chosen
            e -= flag.expr * factor
    for monomial, coefficient in e.ordered_terms:
        term = Val.constant(k, coefficient, dtype) if coefficient != 1 or not monomial else None
        for factor in map(atom, monomial):
            term = factor if term is None else factor * term
        assert term is not None
        total = term if total is None else total + term
    return Val.constant(k, 0, dtype) if total is None else total


def factor_of(item: Atom, e: Expr) -> Expr:
    """What multiplies an atom in an expression."""
    terms = ((list(monomial), coefficient) for monomial, coefficient in e.terms.items() if item in monomial)
    factor = algebra.ZERO
    for others, coefficient in terms:
        others.remove(item)
        factor += Expr({tuple(others): coefficient})
    return factor


def _divide(call: Call, a: Val, b: Val) -> Val:
    dividend, divisor = call.args
    if divisor.value is None:
        b = b.max(1)  # code that is hoisted, or runs in an idle lane, must not trap
    divide = a.floor_divide if call.name == "floordiv" else a.floor_remainder
    return divide(b, may_be_negative=not algebra.proves_le(0, dividend))
