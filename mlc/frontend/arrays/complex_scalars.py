"""The arithmetic of Python's own complex, on traced values. It raises where NumPy's gives an infinity or NaN."""

import math
import sys
from collections.abc import Sequence

from mlc.base.dtypes import C128, is_complex
from mlc.base.errors import ArgumentError
from mlc.frontend.arrays.dispatch import DEFINITIONS
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import Operand, convert, dtype_of
from mlc.frontend.tracing.tracer import Tracer

_AS_IN_NUMPY = ("add", "subtract", "multiply", "negative", "positive", "equal", "not_equal")
_KEEPS_REALS_REAL = sys.version_info >= (3, 14)  # before that, Python gives a real operand an imaginary part of 0


def checked(name: str, operands: Sequence[Operand]) -> Tracer:
    """An operator on Python scalars, of which one at least is complex."""
    numbers = [convert(x, C128) for x in operands]
    is_real = [_KEEPS_REALS_REAL and not is_complex(dtype_of(x)) for x in operands]
    if name == "divide":
        arguments.require(numbers[1] != 0, "complex division by zero", "division")
    has_real_operand = is_real[1] if name == "divide" else any(is_real)
    if has_real_operand and name in ("add", "subtract", "multiply", "divide"):
        result = _with_real(name, *numbers, is_first_real=is_real[0])
    elif name in _AS_IN_NUMPY:
        result = DEFINITIONS[name](*numbers)
    elif name == "divide":
        result = _quotient(*numbers)
    elif name == "absolute":
        result = magnitude(numbers[0])
    elif name == "power":
        result = _power(numbers[0], operands[1])
    else:
        raise ArgumentError(f"{name} is not defined for Python's complex numbers")
    return result.with_weak(True)


def _with_real(name: str, a: Tracer, b: Tracer, *, is_first_real: bool) -> Tracer:
    """An arithmetic operator on a real and a complex operand, without making the real one complex first.

    The real operand takes no part in the imaginary part of a sum, and scales both parts of a product.
    """
    function = DEFINITIONS[name]
    if name in ("add", "subtract"):
        imaginary = ops.imag(a) if not is_first_real else ops.imag(b) if name == "add" else -ops.imag(b)
    else:
        imaginary = function(ops.real(a), ops.imag(b)) if is_first_real else function(ops.imag(a), ops.real(b))
    return ops.complex_(function(ops.real(a), ops.real(b)), imaginary)


def _quotient(a: Tracer, b: Tracer) -> Tracer:
    """`a / b` by Smith's method, dividing each part as Python does, so that z / z is exactly 1.

    NumPy multiplies by a reciprocal instead.
    """
    is_real_greater = abs(b.real) >= abs(b.imag)
    greater = ops.where(is_real_greater, b.real, b.imag)
    lesser = ops.where(is_real_greater, b.imag, b.real)
    ratio = lesser / greater
    divisor = greater + lesser * ratio
    real = ops.where(is_real_greater, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imaginary = ops.where(is_real_greater, a.imag - a.real * ratio, a.imag * ratio - a.real)
    return ops.complex_(real / divisor, imaginary / divisor)


def has_infinity(z: Tracer) -> Tracer:
    return (abs(z.real) == math.inf) | (abs(z.imag) == math.inf)


def magnitude(z: Tracer) -> Tracer:
    """`abs(z)`, which raises as in Python if it overflows for a finite z."""
    length = abs(z)
    arguments.require((length != math.inf) | has_infinity(z), "absolute value too large", "range")
    return length


def _power(base: Tracer, exponent: Operand) -> Tracer:
    """`base ** exponent`, which raises as in Python for zero to a negative or complex power, and on overflow."""
    power = convert(exponent, C128)
    is_harmless = isinstance(exponent, int | float) and exponent >= 0
    if not is_harmless:
        has_no_pole = (base != 0) | ((power.imag == 0) & ~(power.real < 0))
        arguments.require(has_no_pole, "zero to a negative or complex power", "division")
    result = DEFINITIONS["power"](base, power if isinstance(exponent, Tracer) else exponent)
    arguments.require(~has_infinity(result), "complex exponentiation overflows", "range")
    return result
