"""The arithmetic of Python's own bool, int and float, on traced values.

An int has 64 bits, and leaving them raises. Each int has bounds, so that most operations need no check. Arithmetic on
sizes and counters stays in the algebra, which is how `x[i : i + 3]` comes to have a static size.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mlc.base import algebra, dtypes
from mlc.base.algebra import INT_MAX, INT_MIN, Expr
from mlc.base.dtypes import BOOL, C128, F64, I64, DType, is_complex, is_float, is_integer
from mlc.base.errors import ArgumentError, RangeError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.arrays import complex_scalars
from mlc.frontend.arrays.dispatch import DEFINITIONS
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.promotion import PYTHON_DTYPES, Operand, convert, dtype_of, weak_scalar
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import SMALL, Tracer, is_small, number

OVERFLOW = "this Python integer overflows 64 bits. For arithmetic that wraps, use np.int64"
MAX_DIGITS = 22  # 10.0 ** 22 is the greatest power of ten that is exact
MAX_INCREMENT = 16  # the most by which a small int can change and still count as small

_IN_ALGEBRA: dict[str, Callable[..., Any]] = {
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
_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor")
_DIVISIONS = ("divide", "floor_divide", "remainder")


def is_python_scalar(value: Any) -> bool:
    return value.weak if isinstance(value, Tracer) else type(value) in PYTHON_DTYPES


def bounds_of(x: Operand) -> tuple[int, int]:
    """The least and the greatest value that a Python int or bool may have."""
    if not isinstance(x, Tracer):
        return int(x), int(x)
    return (0, 1) if x.dtype == BOOL else x.bounds


def as_number(x: Operand) -> Operand:
    """A bool as the int that it is in arithmetic."""
    if dtype_of(x) != BOOL:
        return x
    return ops.cast(x, I64).with_weak(True, (0, 1)) if isinstance(x, Tracer) else int(x)


def unchecked(name: str, operands: Sequence[Operand]) -> Any:
    """An operator on Python scalars that gives what NumPy would where Python raises."""
    if (symbolic := _in_algebra(name, operands)) is not None:
        return symbolic
    if name not in (*_LOGICAL, "invert"):
        operands = [as_number(x) for x in operands]
    if name == "power" and isinstance(operands[1], int) and operands[1] < 0:
        operands = [convert(operands[0], F64), operands[1]]
    return DEFINITIONS[name](*operands).with_weak(True)


def checked(name: str, operands: Sequence[Operand]) -> Any:
    """An operator on Python scalars, exactly as Python has it."""
    if any(is_complex(dtype_of(x)) for x in operands):
        return complex_scalars.checked(name, operands)
    if name in _COMPARISONS and (verdict := _decided(name, operands)) is not None:
        return verdict
    if name in _COMPARISONS or (name in _LOGICAL and all(dtype_of(x) == BOOL for x in operands)):
        return unchecked(name, operands)
    operands = [as_number(x) for x in operands]
    if name in _DIVISIONS:
        _require_nonzero(operands[1])
    if name == "power":
        return _power(*operands)
    if name == "divide" or any(dtype_of(x) == F64 for x in operands):
        return unchecked(name, operands)
    if name == "matmul":
        raise ArgumentError("the operator @ is not defined for numbers")
    for x in operands:
        if not INT_MIN <= bounds_of(x)[0] <= INT_MAX:
            raise RangeError(f"Python integer {x} does not fit in 64 bits")
    return _INTEGER_RULES[name](*operands)


def _exprs(operands: Sequence[Operand]) -> list[Expr] | None:
    """The operands, if they are all ints that are known in the algebra."""
    exprs: list[Expr] = []
    for x in operands:
        if isinstance(x, Tracer) and x.expr is not None:
            exprs.append(x.expr)
        elif type(x) is int:
            exprs.append(algebra.expr(x))
        else:
            return None
    return exprs


def _decided(comparison: str, operands: Sequence[Operand]) -> bool | None:
    """The result of a comparison, if the algebra can tell it while tracing."""
    exprs = _exprs(operands)
    verdict = None if exprs is None else _COMPARISONS[comparison](*exprs).value
    return None if verdict is None else bool(verdict)


def _in_algebra(name: str, operands: Sequence[Operand]) -> Any:
    """The result of an operator on Python ints, or None if it cannot stay in the algebra."""
    if name in _COMPARISONS:
        verdict = _decided(name, operands)
        return None if verdict is None else weak_scalar(verdict)
    if (exprs := _exprs(operands)) is None:
        return None
    if name not in _IN_ALGEBRA or (name in ("floor_divide", "remainder") and not algebra.proves_le(1, exprs[1])):
        return None
    result = _IN_ALGEBRA[name](*exprs)
    return _as_int(result) if all(map(_fits, [*exprs, result])) else None


def _fits(e: Expr) -> bool:
    """Whether an expression cannot overflow int64. Sizes are trusted not to, as real ones are far below their limit."""
    if not all(INT_MIN <= coefficient <= INT_MAX for coefficient in e.terms.values()):
        return False
    if e.bounds[0] >= INT_MIN and e.bounds[1] <= INT_MAX:
        return True
    is_modest = all(abs(coefficient) < 2**24 for coefficient in e.terms.values())
    distinct = all(len(set(monomial)) == len(monomial) for monomial in e.terms)
    return is_modest and distinct and all(isinstance(var.payload.owner, ten.DimOp) for var in e.vars)


def _as_int(e: Expr) -> Any:
    trace = current()
    return number(trace.scope, trace.shortened(e))


def _expr(x: Operand) -> Expr:
    return arguments.integer(x, "an operand")


def _within(name: str, operands: Sequence[Operand], low: int, high: int) -> Any:
    """The result of an operator on ints that is known to lie in a range."""
    result = unchecked(name, operands)
    if not isinstance(result, Tracer):
        return result
    return result.with_weak(True, (max(low, INT_MIN), min(high, INT_MAX)))


def _require_between(x: Operand, low: Expr | int, high: Expr | int) -> None:
    check(ctl.Requirement(_expr(x), low, high, "range", OVERFLOW))


def _require_nonzero(divisor: Operand) -> None:
    if not isinstance(divisor, Tracer):
        arguments.require(divisor != 0, "division by zero", "division")
    elif divisor.dtype == I64 and divisor.bounds[0] >= 0:
        check(ctl.Requirement(_expr(divisor), 1, INT_MAX, "division", "division by zero"))
    elif divisor.dtype != I64 or divisor.bounds[1] >= 0:
        arguments.require(ops.apply("ne", divisor, ops.scalar(0, divisor.dtype)), "division by zero", "division")


def _sum(name: str, a: Operand, b: Operand) -> Any:
    """The sum or the difference of two ints, with a check for overflow unless their bounds rule that out."""
    sign = 1 if name == "add" else -1
    (a_low, a_high) = bounds_of(a)
    (b_low, b_high) = sorted(sign * bound for bound in bounds_of(b))
    low = a_low + b_low
    high = a_high + b_high
    is_increment = min(max(-a_low, a_high), max(-b_low, b_high)) <= MAX_INCREMENT
    if is_increment and all(map(is_small, (a_low, a_high, b_low, b_high))):
        return _within(name, [a, b], _small(low), _small(high))
    if low >= INT_MIN and high <= INT_MAX:
        return _within(name, [a, b], low, high)
    if (symbolic := _in_algebra(name, [a, b])) is not None:
        return symbolic
    if sign > 0 and not isinstance(a, Tracer):
        a, b = b, a
    term = _expr(b)
    if sign > 0:
        least = INT_MIN - algebra.minimum(term, 0)
        most = INT_MAX - algebra.maximum(term, 0)
    else:
        least = INT_MIN + algebra.maximum(term, 0)
        most = INT_MAX + algebra.minimum(term, 0)
    _require_between(a, INT_MIN if low >= INT_MIN else least, INT_MAX if high <= INT_MAX else most)
    total = _expr(a) + sign * term
    follows_a_counter = any(var.between for var in total.vars)
    if isinstance(b, Tracer) and not follows_a_counter:
        return _within(name, [a, b], low, high)
    result = _as_int(total)  # The algebra keeps track of how `i + 3` and `i + k` move with `i`.
    return result.with_weak(True, (max(low, INT_MIN), min(high, INT_MAX))) if isinstance(result, Tracer) else result


def _small(bound: int) -> int:
    """A bound itself if it is small, and otherwise the one that marks an int which is only counted in small steps."""
    if is_small(bound):
        return bound
    return SMALL if bound > 0 else -SMALL


def _product(a: Operand, b: Operand) -> Any:
    """The product of two ints, with a check for overflow unless their bounds rule that out."""
    corners = [x * y for x in bounds_of(a) for y in bounds_of(b)]
    if (symbolic := _in_algebra("multiply", [a, b])) is not None:
        return symbolic
    result = _within("multiply", [a, b], min(corners), max(corners))
    if min(corners) >= INT_MIN and max(corners) <= INT_MAX:
        return result
    if isinstance(a, Tracer) and isinstance(b, Tracer):
        _require_near(result, ops.apply("mul", ops.cast(a, F64), ops.cast(b, F64)))
    else:
        x, factor = (a, int(b)) if isinstance(a, Tracer) and not isinstance(b, Tracer) else (b, bounds_of(a)[0])
        first, last = (INT_MIN, INT_MAX) if factor > 0 else (INT_MAX, INT_MIN)
        _require_between(x, -(-first // factor), min(last // factor, INT_MAX))
    return result


def _require_near(wrapped: Tracer, estimate: Tracer) -> None:
    """Check that an int has not overflowed, by comparing it with the same computation in floats.

    A result that has wrapped is at least 2**64 away from that estimate, and any other is very near it.
    """
    distance = ops.apply("abs", ops.apply("sub", estimate, ops.cast(wrapped, F64)))
    arguments.require(ops.apply("lt", distance, ops.scalar(2.0**62, F64)), OVERFLOW, "range")


def _quotient(a: Operand, b: Operand) -> Any:
    """`a // b` of two ints, with a check for INT_MIN // -1 unless their bounds rule that out."""
    (a_low, a_high) = bounds_of(a)
    (b_low, b_high) = bounds_of(b)
    if b_low >= 0:
        corners = [x // max(y, 1) for x in (a_low, a_high) for y in (b_low, b_high)]
        return _within("floor_divide", [a, b], min(corners), max(corners))
    if a_low == INT_MIN and b_high >= -1:
        arguments.require((convert(a, I64) != INT_MIN) | (convert(b, I64) != -1), OVERFLOW, "range")
    extent = max(-a_low, a_high, 1)
    return _within("floor_divide", [a, b], -extent, extent)


def _remainder(a: Operand, b: Operand) -> Any:
    low, high = bounds_of(b)
    return _within("remainder", [a, b], min(low + 1, 0), max(high - 1, 0))


def _positive(a: Operand) -> Operand:
    return a


def _negative(a: Operand) -> Any:
    return _sum("subtract", 0, a)


def _absolute(a: Operand) -> Any:
    low, high = bounds_of(a)
    if low == INT_MIN:
        _require_between(a, -INT_MAX, INT_MAX)
    return _within("absolute", [a], 0, max(-low, high))


def _bitwise(name: str) -> Callable[[Operand, Operand], Any]:
    """The rule for a bitwise operator on ints, which bounds the result if the operands are not negative."""

    def rule(a: Operand, b: Operand) -> Any:
        natural = [high for low, high in (bounds_of(a), bounds_of(b)) if low >= 0]
        if name == "bitwise_and" and natural:
            return _within(name, [a, b], 0, min(natural))
        if len(natural) == 2:
            return _within(name, [a, b], 0, 2 ** max(natural).bit_length() - 1)
        return unchecked(name, [a, b])

    return rule


def _shift(name: str, a: Operand, count: Operand) -> Any:
    """`a << count` or `a >> count`. It raises for a negative count, and for a left shift that overflows."""
    check(ctl.Requirement(_expr(count), 0, INT_MAX, "domain", "negative shift count"))
    low, high = bounds_of(a)
    if name == "right_shift":
        return _within(name, [a, count], min(low, 0), max(high, 0))
    most = min(max(bounds_of(count)[1], 0), 64)
    result = _within(name, [a, count], min(low << most, 0), max(high << most, 0))
    if low << most < INT_MIN or high << most > INT_MAX:
        arguments.require((result >> count) == a, OVERFLOW, "range")
    return result


_INTEGER_RULES: dict[str, Callable[..., Any]] = {
    "add": partial(_sum, "add"),
    "subtract": partial(_sum, "subtract"),
    "multiply": _product,
    "floor_divide": _quotient,
    "remainder": _remainder,
    "negative": _negative,
    "positive": _positive,
    "absolute": _absolute,
    "invert": partial(_sum, "subtract", -1),
    "left_shift": partial(_shift, "left_shift"),
    "right_shift": partial(_shift, "right_shift"),
    **{name: _bitwise(name) for name in _LOGICAL},
}


def _power(base: Operand, exponent: Operand) -> Any:
    """`base ** exponent`. A known exponent of an int gives checked products, by repeated squaring."""
    if dtype_of(base) == F64 or dtype_of(exponent) == F64 or bounds_of(exponent)[1] < 0:
        return float_power(base, exponent)
    if not isinstance(exponent, Tracer):
        result: Any = 1
        for bit in format(int(exponent), "b"):
            result = result if type(result) is int else _product(result, result)
            result = _product(result, base) if bit == "1" else result
        return result
    message = "an int to the negative power {0} is a float, but a traced function without source expects an int"
    check(ctl.Requirement(_expr(exponent), 0, INT_MAX, "unsupported", message))
    result = unchecked("power", [base, exponent])
    if isinstance(base, Tracer) or base < -1:
        _require_near(result, ops.apply("pow", convert(base, F64), convert(exponent, F64)))
    elif base > 1:
        _require_between(exponent, INT_MIN, next(k for k in range(64) if base ** (k + 1) > INT_MAX))
    return result


def float_power(base: Operand, exponent: Operand) -> Tracer:
    """`base ** exponent` as a Python float. It raises where Python's does, and where that would be complex."""
    x = convert(base, F64)
    y: Any = convert(exponent, F64) if isinstance(exponent, Tracer) else float(exponent)
    if isinstance(y, Tracer) or y < 0:
        arguments.require((x != 0) | (y >= 0) | (y != y) | (y == -math.inf), "zero to a negative power", "division")
    if dtype_of(exponent) == F64 and (isinstance(y, Tracer) or not y.is_integer()):
        is_whole = ops.apply("floor", y) == y if isinstance(y, Tracer) else math.isinf(y)
        is_complex = (x < 0) & (x > -math.inf) & (y == y) & (is_whole == False)  # noqa: E712
        arguments.require(~is_complex, "a negative number to a fractional power is complex", "unsupported")
    result = DEFINITIONS["power"](x, y)
    if not isinstance(y, Tracer) and y == 0.5:
        return ops.where(x == -math.inf, -x, result + 0.0).with_weak(True)  # A root differs at -inf and -0.0.
    if isinstance(y, Tracer) or not 0 <= y <= 1:
        is_overflow = (abs(result) == math.inf) & (abs(x) < math.inf) & (abs(y) < math.inf)
        arguments.require(~is_overflow, "the power of a Python float is too large", "range")
    return result.with_weak(True)


def to_int(x: Tracer, rounding: str = "trunc") -> Tracer:
    """`int(x)` of a scalar, or with another function of the `ten` dialect to round a float."""
    if is_complex(x.dtype):
        x = promotion.convert(x, F64)  # This raises for a Python complex number.
    if is_float(x.dtype):
        wide = ops.cast(x, F64)
        _require_convertible(wide)
        return ops.cast(wide if rounding == "trunc" else ops.apply(rounding, wide), I64).with_weak(True)
    if x.weak and x.dtype == I64:
        return x
    low, high = dtypes.limits(x.dtype)
    if high > INT_MAX:
        arguments.require(x <= INT_MAX, OVERFLOW, "range")
    return ops.cast(x, I64).with_weak(True, (low, min(high, INT_MAX)))


def _require_convertible(x: Tracer) -> None:
    """Check that a float64 is from -2**63 up to 2**63, and so converts to an int.

    One comparison of its bits passes nearly all that are. The exact checks run only in a branch for the rest.
    """
    trace = current()
    is_large = (ops.bitcast(x, I64) & INT_MAX) >= dtypes.float64_bits(2.0**63)
    flag = trace.add(ten.ExtractOp(trace.value(is_large))).result
    with trace.inside(large := Scope(trace)):
        arguments.require(x == x, "cannot convert float NaN to integer")
        arguments.require(x == -(2.0**63), "this float does not fit in 64 bits", "range")
        trace.add(ctl.YieldOp())
    with trace.inside(small := Scope(trace)):
        trace.add(ctl.YieldOp())
    trace.add(ctl.IfOp(flag, [large.block, small.block]))


def python_dtype(dtype: DType) -> DType:
    """The dtype of the Python scalars that `item` gives for an array of this dtype."""
    return C128 if is_complex(dtype) else F64 if is_float(dtype) else BOOL if dtype == BOOL else I64


def to_python(x: Tracer) -> Tracer:
    """`x.item()` of a scalar."""
    if is_integer(x.dtype):
        return to_int(x)
    return ops.cast(x, python_dtype(x.dtype)).with_weak(True)


def rounded(x: Tracer, digits: int) -> Tracer:
    """`round(x, digits)` of a Python float, which rounds the exact value and not that of a product with 10**digits."""
    scale = 10.0 ** abs(digits)
    x = ops.cast(x, F64)
    scaled = x * scale if digits >= 0 else x / scale
    excess = _rounding_error(x, scale, scaled) if digits >= 0 else -_rounding_error(scaled, scale, x)
    below = ops.apply("floor", scaled)
    seems_a_tie = (scaled - below == 0.5) & (excess != 0)
    whole = ops.where(seems_a_tie, below + (excess > 0), ops.apply("rint", scaled))
    result = ops.apply("copysign", whole / scale if digits >= 0 else whole * scale, x)
    return ops.where(abs(scaled) < 2.0**53, result, x).with_weak(True)


def _rounding_error(a: Tracer, b: float, product: Tracer) -> Tracer:
    """a * b - product, exactly. Each factor is cut into halves whose products need no rounding (Dekker)."""

    def halves(x: Any) -> tuple[Any, Any]:
        spread = x * (2.0**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    (a_high, a_low) = halves(a)
    (b_high, b_low) = halves(b)
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
