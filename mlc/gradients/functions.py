"""The derivative of each scalar function. At a kink or a tie it is JAX's."""

import math
from collections.abc import Callable
from typing import TypeAlias

from mlc.base.dtypes import is_complex
from mlc.base.functions import SCALAR_FUNCTIONS
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer

Unary: TypeAlias = Callable[[Tracer, Tracer, Tracer], Tracer]
"""From the operand's tangent d, the result y and the operand x, to the result's tangent."""

Binary: TypeAlias = Callable[[Tracer, Tracer, Tracer, Tracer], Tracer]
"""The same for one of the operands a and b."""


def _direction(x: Tracer) -> Tracer:
    """The slope of `abs`, which is 1 at zero."""
    return ops.where(x < 0, ops.scalar(-1, x.dtype), ops.scalar(1, x.dtype))


def _share(own: Tracer, other: Tracer, extreme: Tracer) -> Tracer:
    """Two operands that tie for an extreme get half of its derivative each."""
    return fn.where(own == other, 0.5, ops.cast(own == extreme, own.dtype))


def _nonzero(x: Tracer) -> Tracer:
    return fn.where(x == 0, 1, x)


def _slope_of_power(base: Tracer, exponent: Tracer) -> Tracer:
    """The derivative of base ** exponent by the base. It is 0 for the exponent 0, even where the base is 0 too."""
    return exponent * base ** fn.where((exponent == 0) & (base == 0), 1, exponent - 1)


def _root_of_one_plus_square(x: Tracer) -> Tracer:
    return fn.sqrt(1 + x * x) if is_complex(x.dtype) else fn.hypot(x, 1)


_UNARY: dict[str, Unary] = {
    "neg": lambda d, y, x: -d,
    "abs": lambda d, y, x: d * _direction(x),
    "sqrt": lambda d, y, x: d * (0.5 / y),
    "cbrt": lambda d, y, x: d / (3 * y * y),
    "exp": lambda d, y, x: d * y,
    "exp2": lambda d, y, x: d * (y * math.log(2)),
    "expm1": lambda d, y, x: d * (y + 1),
    "log": lambda d, y, x: d / x,
    "log2": lambda d, y, x: d / (x * math.log(2)),
    "log10": lambda d, y, x: d / (x * math.log(10)),
    "log1p": lambda d, y, x: d / (1 + x),
    "sin": lambda d, y, x: d * fn.cos(x),
    "cos": lambda d, y, x: d * -fn.sin(x),
    "tan": lambda d, y, x: d * (1 + y * y),
    "sinh": lambda d, y, x: d * fn.cosh(x),
    "cosh": lambda d, y, x: d * fn.sinh(x),
    "tanh": lambda d, y, x: d * ((1 - y) * (1 + y)),
    "asin": lambda d, y, x: d / fn.sqrt((1 - x) * (1 + x)),
    "acos": lambda d, y, x: d / -fn.sqrt((1 - x) * (1 + x)),
    "atan": lambda d, y, x: d / (1 + x * x),
    "asinh": lambda d, y, x: d / _root_of_one_plus_square(x),
    "acosh": lambda d, y, x: d / (fn.sqrt(x - 1) * fn.sqrt(x + 1)),
    "atanh": lambda d, y, x: d / ((1 - x) * (1 + x)),
    "erf": lambda d, y, x: d * (2 / math.sqrt(math.pi) * fn.exp(-x * x)),
}
_BINARY: dict[str, tuple[Binary, Binary | None]] = {
    "add": (lambda d, y, a, b: d, lambda d, y, a, b: d),
    "sub": (lambda d, y, a, b: d, lambda d, y, a, b: -d),
    "mul": (lambda d, y, a, b: d * b, lambda d, y, a, b: d * a),
    "div": (lambda d, y, a, b: d / b, lambda d, y, a, b: d * (-y / b)),
    "mod": (lambda d, y, a, b: d, lambda d, y, a, b: d * -(a // b)),
    "fmod": (lambda d, y, a, b: d, lambda d, y, a, b: d * fn.rint((y - a) / b)),
    "pow": (lambda d, y, a, b: d * _slope_of_power(a, b), lambda d, y, a, b: d * (y * fn.log(_nonzero(a)))),
    "min": (lambda d, y, a, b: d * _share(a, b, y), lambda d, y, a, b: d * _share(b, a, y)),
    "max": (lambda d, y, a, b: d * _share(a, b, y), lambda d, y, a, b: d * _share(b, a, y)),
    "copysign": (lambda d, y, a, b: d * (_direction(a) * fn.copysign(1, b)), None),
    "hypot": (lambda d, y, a, b: d * (a / _nonzero(y)), lambda d, y, a, b: d * (b / _nonzero(y))),
    "atan2": (lambda d, y, a, b: d * (b / (a * a + b * b)), lambda d, y, a, b: d * (-a / (a * a + b * b))),
}
_STEPS = ("floor", "ceil", "trunc", "rint", "sign", "floordiv")
_DISCRETE = [name for name, function in SCALAR_FUNCTIONS.items() if function.compares or "f" not in function.kinds]

PARTIALS: dict[str, tuple[Callable[..., Tracer] | None, ...]] = {
    **{name: (partial,) for name, partial in _UNARY.items()},
    **_BINARY,
    **dict.fromkeys([*_STEPS, *_DISCRETE], ()),
}
"""For each operand, what its tangent adds to the result's. One with no entry, or with None, adds nothing."""
