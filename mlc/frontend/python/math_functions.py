"""The `math` module on run-time values. Its functions take Python floats, and raise where NumPy's would give NaN."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.frontend import functions
from mlc.frontend.python import prelude
from mlc.frontend.python.builtin_functions import Handlers, as_float, as_index, as_int, interpreted, register
from mlc.frontend.python.session import call
from mlc.frontend.tracing import arguments, promotion
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Tracer

HANDLERS: Handlers = {}

_DOMAIN_ERROR, _RANGE_ERROR = "math domain error", "math range error"


def _handles(name: str, handler: Callable[..., Any]) -> None:
    register(HANDLERS, getattr(math, name), handler, unless_known=True)


def _on_floats(
    name: str, rule: Callable[..., Any], outside: Callable[..., Tracer] | None = None, *, may_overflow: bool = False
) -> None:
    """`outside` tells the arguments that are not in the function's domain."""

    def handle(*values: Any) -> Any:
        given = [as_float(value) for value in values]
        with library_code():
            xs = [promotion.array(x) for x in given]
            if outside is not None:
                arguments.require(~outside(*xs), _DOMAIN_ERROR)
            result = rule(*xs)
            if may_overflow:
                are_finite = functions.all(functions.isfinite(xs))
                arguments.require(~(functions.isinf(result) & are_finite), _RANGE_ERROR, "range")
            return tuple(x.with_weak(True) for x in result) if isinstance(result, tuple) else result.with_weak(True)

    _handles(name, handle)


for _name in "atan atan2 tanh asinh erf cbrt fabs copysign degrees radians isnan isinf isfinite nextafter modf".split():
    _on_floats(_name, getattr(functions, _name))
for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _on_floats(_name, getattr(functions, _name), may_overflow=True)
for _name in ("sin", "cos", "tan"):
    _on_floats(_name, getattr(functions, _name), functions.isinf)
for _name in ("log2", "log10", "log"):
    _on_floats(_name, getattr(functions, _name), lambda x: x <= 0)
for _name in ("asin", "acos"):
    _on_floats(_name, getattr(functions, _name), lambda x: abs(x) > 1)
_on_floats("sqrt", functions.sqrt, lambda x: x < 0)
_on_floats("log1p", functions.log1p, lambda x: x <= -1)
_on_floats("acosh", functions.acosh, lambda x: x < 1)
_on_floats("atanh", functions.atanh, lambda x: abs(x) >= 1)
_on_floats("fmod", functions.fmod, lambda x, y: (functions.isinf(x) | (y == 0)) & (x == x) & (y == y))
_on_floats("hypot", lambda *xs: functools.reduce(functions.hypot, xs[1:], abs(xs[0])))
_on_floats(
    "ulp",
    lambda x: functions.where(functions.isinf(x), np.inf, functions.spacing(functions.minimum(abs(x), _BELOW_MAX))),
)
_BELOW_MAX = np.nextafter(np.finfo(float).max, 0)


def _outside_pow(x: Tracer, y: Tracer) -> Tracer:
    is_complex = (x < 0) & (functions.floor(y) != y)
    return (is_complex | ((x == 0) & (y < 0))) & functions.isfinite(x) & functions.isfinite(y)


_on_floats("pow", functions.power, _outside_pow, may_overflow=True)
_natural_log = HANDLERS[id(math.log)]
_handles("log", lambda x, *base: _natural_log(x) / _natural_log(*base) if base else _natural_log(x))

for _name in ("floor", "ceil", "trunc"):
    _handles(_name, lambda x, rounding=_name: as_int(x, rounding))


def _frexp(x: Any) -> Any:
    mantissa, exponent = functions.frexp(as_float(x))
    return mantissa.item(), exponent.item()


def _ldexp(x: Any, exponent: Any) -> Any:
    mantissa = as_float(x)
    result = functions.ldexp(mantissa, call(max, call(min, as_index(exponent), 10_000), -10_000))
    with library_code():
        arguments.require(functions.isfinite(result) | ~functions.isfinite(mantissa), _RANGE_ERROR, "range")
    return result.item()


_handles("frexp", _frexp)
_handles("ldexp", _ldexp)
_handles("factorial", lambda n: call(prelude.perm, n))
for _name, _definition in {
    "prod": prelude.multiply_out,
    "fsum": prelude.add_up_exactly,
    "isclose": prelude.is_close,
    "dist": prelude.distance,
    **{name: getattr(prelude, name) for name in "gcd lcm isqrt perm comb remainder gamma lgamma erfc".split()},
}.items():
    _handles(_name, interpreted(_definition))
