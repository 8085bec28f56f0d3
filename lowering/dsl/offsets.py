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


def compute(k: Emitter, e: Expr, value_of: Callable[[Var], Val], dtype: DType = I64) -> Val:
    return Arithmetic(k, value_of, dtype).value(e)


class Arithmetic:
    """Builds the ops for expressions, given the values of their variables."""

    def __init__(self, k: Emitter, value_of: Callable[[Var], Val], dtype: DType = I64) -> None:
        self.k = k
        self.value_of = value_of
        self.dtype = dtype

    def value(self, e: Expr) -> Val:
        if e.value is not None:
            return Val.constant(self.k, e.value, self.dtype)
        total: Val | None = None
        for flag in [item for item in e.calls() if item.name == "lt"]:  # as in the wrapping of a negative index
            if (factor := factor_of(flag, e)).value is None:
                chosen = self.call(flag).ne(0).select(self.value(factor), 0)
                total = chosen if total is None else total + chosen
                e -= flag.expr * factor
        for monomial, coefficient in e.ordered_terms:
            term = Val.constant(self.k, coefficient, self.dtype) if coefficient != 1 or not monomial else None
            for factor in map(self.atom, monomial):
                term = factor if term is None else factor * term
            assert term is not None
            total = term if total is None else total + term
        return Val.constant(self.k, 0, self.dtype) if total is None else total

    def atom(self, item: Atom) -> Val:
        return self.value_of(item).astype(self.dtype) if isinstance(item, Var) else self.call(item)

    def call(self, item: Call) -> Val:
        result, *others = map(self.value, item.args)
        if item.name in ("floordiv", "mod"):
            return _divide(item, result, *others)
        if item.name == "lt":
            return (result < others[0]).astype(self.dtype)
        for other in others:
            if item.name == "broadcast":
                result = result.eq(1).select(other, result)
            else:
                result = result.min(other) if item.name == "min" else result.max(other)
        return result


class ScalarArithmetic(Arithmetic):
    """The arithmetic of the conversion to LLVM. A variable has one value there, so each division or `min` is shared."""

    def __init__(self, k: Emitter, value_of: Callable[[Var], Val], *, hides_quotients: bool) -> None:
        """With `hides_quotients`, a division by a run-time value stays where it is put.

        LLVM's strength reduction would otherwise repeat it, and all that follows from it, in each loop that uses it.
        """
        super().__init__(k, value_of)
        self.hides_quotients = hides_quotients

    def call(self, item: Call) -> Val:
        def computed() -> Val:
            result = Arithmetic.call(self, item)
            is_quotient = item.name in ("floordiv", "mod") and item.args[1].value is None
            return result.intrinsic("opaque") if is_quotient and self.hides_quotients else result

        return self.k.shared(("value", item), self.k.depth, computed)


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
