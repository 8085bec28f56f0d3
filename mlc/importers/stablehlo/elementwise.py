"""The ops that compute each element from those at the same position."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mlc.base import dtypes
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import arithmetic, bits
from mlc.importers.operators.arithmetic import as_signed, as_unsigned
from mlc.importers.registry import Formula
from mlc.importers.stablehlo.interpreter import Call, computes

_SCALAR_FUNCTIONS = {
    "subtract": "sub",
    "multiply": "mul",
    "negate": "neg",
    "maximum": "max",
    "minimum": "min",
    "shift_left": "shl",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "sine": "sin",
    "cosine": "cos",
    "round_nearest_even": "rint",
    **{name: name for name in "add and or xor not atan2 cbrt ceil floor log sqrt tan tanh".split()},
    **{f"chlo.{name}": name for name in "acos acosh asin asinh atan atanh cosh erf sinh tan".split()},
}


def _alike(*operands: Tracer) -> list[Tracer]:
    """The operands, checked to have equal sizes, as StableHLO never broadcasts.

    The scalars of `select` and `clamp` stay.
    """
    shape = max((x.sizes for x in operands), key=len)
    return [ops.as_shape(x, shape) if x.ndim else x for x in operands]


def _define(name: str, function: Callable[..., Tracer]) -> None:
    @computes(name)
    def _(call: Call, *operands: Tracer) -> Tracer:
        return function(*_alike(*operands))


def _divide(a: Tracer, b: Tracer) -> Tracer:
    """An integer that is divided by zero has all of its bits set."""
    if dtypes.is_inexact(a.dtype):
        return a / b
    return ops.where(b == 0, ~ops.scalar(0, a.dtype), arithmetic.truncated_quotient(a, b))


def _remainder(a: Tracer, b: Tracer) -> Tracer:
    """An integer that is divided by zero is all remainder."""
    remainder = ops.apply("fmod", a, b)
    return remainder if dtypes.is_inexact(a.dtype) else ops.where(b == 0, a, remainder)


def _power(a: Tracer, b: Tracer) -> Tracer:
    return ops.apply("pow", a, b) if dtypes.is_inexact(a.dtype) else arithmetic.integer_power(a, b)


def _sign(x: Tracer) -> Tracer:
    """A zero keeps its own sign."""
    return ops.where(x == 0, x, fn.sign(x))


def _reciprocal_root(x: Tracer) -> Tracer:
    return ops.cast(1 / ops.apply("sqrt", at_least_float32(x)), x.dtype)


_FUNCTIONS: dict[str, Formula[Tracer, Tracer]] = {
    "abs": fn.absolute,
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "sign": _sign,
    "rsqrt": _reciprocal_root,
    "logistic": fn.sigmoid,
    "is_finite": fn.isfinite,
    "round_nearest_afz": arithmetic.rounded_away,
    "popcnt": arithmetic.set_bits,
    "count_leading_zeros": arithmetic.leading_zeros,
    "shift_right_logical": lambda a, b: ops.bitcast(as_unsigned(a) >> as_unsigned(b), a.dtype),
    "shift_right_arithmetic": lambda a, b: ops.bitcast(as_signed(a) >> as_signed(b), a.dtype),
    "select": ops.where,
    "clamp": lambda low, x, high: ops.apply("min", ops.apply("max", x, low), high),
    "complex": ops.complex_,
    "real": ops.real,
    "imag": ops.imag,
    "chlo.conj": ops.conj,
    "chlo.square": lambda x: x * x,
    "chlo.next_after": fn.nextafter,
}

for _name, _function in _FUNCTIONS.items():
    _define(_name, _function)
for _name, _scalar_function in _SCALAR_FUNCTIONS.items():
    _define(_name, partial(ops.apply, _scalar_function))


@computes("compare")
def _compare(call: Call, a: Tracer, b: Tracer) -> Tracer:
    operands = _alike(a, b)
    if call.get("compare_type") == "TOTALORDER":
        operands = [arithmetic.in_total_order(x) for x in operands]
    return ops.apply(call["comparison_direction"].lower(), *operands)


@computes("convert")
def _convert(call: Call, x: Tracer) -> Tracer:
    """A complex number loses its imaginary part first, even on the way to bool."""
    return ops.cast(x if dtypes.is_complex(call.dtype) else ops.real(x), call.dtype)


@computes("bitcast_convert")
def _bitcast_convert(call: Call, x: Tracer) -> Tracer:
    return bits.reinterpreted(x, call.dtype)


@computes("reduce_precision")
def _reduce_precision(call: Call, x: Tracer) -> Tracer:
    """Round to a float with fewer bits, which has no subnormal numbers."""
    limits = dtypes.finfo(x.dtype)
    rounded = x
    if (dropped := limits.nmant - call["mantissa_bits"]) > 0:
        word = ops.bitcast(x, dtypes.sized("u", x.itemsize))
        last_kept_bit = (word >> dropped) & 1
        just_under_half = (1 << dropped - 1) - 1
        rounded = ops.bitcast((word + just_under_half + last_kept_bit) >> dropped << dropped, x.dtype)
    if call["exponent_bits"] < limits.nexp:
        largest_exponent = (1 << call["exponent_bits"] - 1) - 1
        size = abs(rounded)
        size = fn.where(size >= 2.0 ** (largest_exponent + 1), np.inf, size)
        size = fn.where(size < 2.0 ** (1 - largest_exponent), 0, size)
        rounded = ops.apply("copysign", size, x)
    return ops.where(x != x, x, rounded)


@computes("map")
def _map(call: Call, *operands: Tracer) -> list[Tracer]:
    return call.bodies[0].on_arrays(*_alike(*operands))
