"""The ufuncs that are one scalar function of the `ten` dialect, or nearly."""

import math
from collections.abc import Sequence
from typing import Any

from mlc.base.dtypes import F64, is_bfloat16, is_complex, is_float
from mlc.base.errors import DomainError, fill_message
from mlc.base.functions import NEGATIVE_POWER, SCALAR_FUNCTIONS
from mlc.frontend.functions.ufuncs import Rule, converted, in_float32, loop_dtypes, on_operands, ufunc
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import Operand, at_least_float32, convert
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "conj", "conjugate", "copysign",
    "cos", "cosh", "deg2rad", "degrees", "divide", "divmod", "exp", "exp2", "expm1", "fabs", "float_power", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "hypot", "invert", "left_shift", "log", "log1p", "log2", "log10",
    "maximum", "minimum", "mod", "multiply", "negative", "positive", "pow", "power", "rad2deg", "radians",
    "reciprocal", "remainder", "right_shift", "rint", "sign", "sin", "sinh", "sqrt", "square", "subtract", "tan",
    "tanh", "true_divide", "trunc",
]  # fmt: skip

_MAX_FLOAT_EXPONENT = 8  # up to which repeated multiplication stays within pow's error bound
_MAX_COMPLEX_EXPONENT = 99  # up to which NumPy multiplies


def _primitive(function: str, name: str | None = None) -> Rule:
    def rule(*operands: Tracer) -> Tracer:
        return ops.apply(function, *operands)

    return ufunc(rule, name or SCALAR_FUNCTIONS[function].numpy)


def _rounding(function: str) -> Rule:
    def rule(x: Tracer) -> Tracer:
        return ops.apply(function, x) if is_float(x.dtype) else x

    return ufunc(rule, function)


def _scaling(name: str, numerator: float, denominator: float) -> Rule:
    def rule(x: Tracer) -> Tracer:
        return x * (x.dtype.type(numerator) / x.dtype.type(denominator))

    return ufunc(in_float32(rule), name)


add, subtract, multiply, divide = map(_primitive, ("add", "sub", "mul", "div"))
floor_divide, remainder, fmod = map(_primitive, ("floordiv", "mod", "fmod"))
negative, minimum, maximum = map(_primitive, ("neg", "min", "max"))
bitwise_and, bitwise_or, bitwise_xor, invert = map(_primitive, ("and", "or", "xor", "not"))
left_shift, right_shift = map(_primitive, ("shl", "shr"))
sqrt, cbrt, hypot, copysign, rint = map(_primitive, ("sqrt", "cbrt", "hypot", "copysign", "rint"))
exp, exp2, expm1 = map(_primitive, ("exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_primitive, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_primitive, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan, arctan2 = map(_primitive, ("asin", "acos", "atan", "atan2"))
arcsinh, arccosh, arctanh = map(_primitive, ("asinh", "acosh", "atanh"))
fabs = _primitive("abs", "fabs")
floor, ceil, trunc = map(_rounding, ("floor", "ceil", "trunc"))
deg2rad, radians = (_scaling(name, math.pi, 180) for name in ("deg2rad", "radians"))
rad2deg, degrees = (_scaling(name, 180, math.pi) for name in ("rad2deg", "degrees"))


@ufunc
def positive(x: Tracer) -> Tracer:
    return x


@ufunc
def conjugate(x: Tracer) -> Tracer:
    return ops.conj(x)


@ufunc
def absolute(x: Tracer) -> Tracer:
    return ops.apply("hypot", ops.real(x), ops.imag(x)) if is_complex(x.dtype) else ops.apply("abs", x)


@ufunc
def sign(x: Tracer) -> Tracer:
    """The sign of each element. For a complex number that is its direction, which an infinite part decides alone."""
    if not is_complex(x.dtype):
        return ops.apply("sign", x)
    length = abs(x)
    parts = (ops.real(x), ops.imag(x))
    is_infinite = [abs(part) == math.inf for part in parts]
    zero, nan = (ops.scalar(value, length.dtype) for value in (0, math.nan))
    far = [ops.where(own, ops.apply("sign", part), zero) for own, part in zip(is_infinite, parts, strict=True)]
    shrunk = [ops.where(length == math.inf, part / 2, part) for part in parts]  # if only the length overflows
    near = ops.complex_(*(part / hypot(*shrunk) for part in shrunk))
    direction = ops.where(is_infinite[0] | is_infinite[1], ops.complex_(*far), near)
    direction = ops.where(is_infinite[0] & is_infinite[1], ops.complex_(nan, nan), direction)
    return ops.where(length == 0, ops.complex_(zero, zero), direction)


@ufunc
def square(x: Tracer) -> Tracer:
    return x * x


@ufunc
def reciprocal(x: Tracer) -> Tracer:
    if is_complex(x.dtype):
        is_flat = abs(x.imag) <= abs(x.real)
        greater = ops.where(is_flat, x.real, x.imag)
        lesser = ops.where(is_flat, x.imag, x.real)
        ratio = lesser / greater
        divisor = greater + lesser * ratio
        return ops.where(
            is_flat, ops.complex_(1 / divisor, -ratio / divisor), ops.complex_(ratio / divisor, -1 / divisor)
        )
    return 1 / x if is_float(x.dtype) else ops.where(x.astype(F64) ** 2 == 1, x, ops.scalar(0, x.dtype))


@ufunc
def divmod(a: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
    return a // b, a % b


@ufunc
def fmax(a: Tracer, b: Tracer) -> Tracer:
    return ops.where((a >= b) | (b != b), a, b)


@ufunc
def fmin(a: Tracer, b: Tracer) -> Tracer:
    return ops.where((a <= b) | (b != b), a, b)


@ufunc
def float_power(a: Tracer, b: Tracer) -> Tracer:
    return ops.apply("pow", a, b)


def _power(operands: Sequence[Operand], dtype: Any) -> Tracer:
    """Raise a base to an exponent.

    A constant exponent becomes products, a square root or a reciprocal where NumPy does the same, or where that costs
    next to no accuracy.
    """
    if not isinstance(exponent := operands[1], Tracer):
        base = convert(operands[0], loop_dtypes("power", operands, dtype)[0])
        if is_complex(base.dtype):
            return _complex_power(base, complex(exponent))
        if not is_float(base.dtype):
            if exponent < 0:
                raise DomainError(fill_message(NEGATIVE_POWER, [int(exponent)]))
            convert(exponent, base.dtype)  # This raises if the dtype cannot hold the exponent.
            return _repeated_product(base, int(exponent))
        if exponent == -1 or (exponent == 0.5 and not is_bfloat16(base.dtype)):
            return sqrt(base) if exponent == 0.5 else 1 / base
        if exponent in range(_MAX_FLOAT_EXPONENT + 1):
            return ops.cast(_repeated_product(at_least_float32(base), int(exponent)), base.dtype)
    return ops.apply("pow", *converted("power", operands, dtype))


def _complex_power(base: Tracer, exponent: complex) -> Tracer:
    """A complex base to a constant exponent. As in NumPy, a small whole exponent is computed by multiplication."""
    shortcuts: dict[complex, Rule] = {0.5: sqrt, 2: square, -1: reciprocal}
    if exponent in shortcuts:
        return shortcuts[exponent](base)
    count = math.fabs(exponent.real)
    if exponent.imag or not count.is_integer() or not 0 < count <= _MAX_COMPLEX_EXPONENT:
        return ops.apply("pow", base, ops.scalar(exponent, base.dtype))
    product = _repeated_product(base, int(count))
    of_zero, of_others = (0, product) if exponent.real > 0 else (complex(math.nan, math.nan), 1 / product)
    return ops.where(base == 0, ops.scalar(of_zero, base.dtype), of_others)


def _repeated_product(x: Tracer, exponent: int) -> Tracer:
    """x to a power that is not negative, by repeated squaring."""
    result = x if exponent else ops.full(x.sizes, 1, x.dtype)
    for bit in format(exponent, "b")[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


power = on_operands("power", 2, _power)

abs = absolute
conj = conjugate
mod = remainder
pow = power
true_divide = divide
asin = arcsin
acos = arccos
atan = arctan
atan2 = arctan2
asinh = arcsinh
acosh = arccosh
atanh = arctanh
bitwise_not = invert
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
