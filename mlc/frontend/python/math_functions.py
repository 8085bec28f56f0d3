"""The `math` module on run-time values. Its functions take Python floats, and raise where NumPy's would give NaN."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.frontend import functions
from mlc.frontend.python import prelude
from mlc.frontend.python.builtin_functions import as_float, as_index, as_int
from mlc.frontend.python.handlers import Handler, Handlers, interpreted
from mlc.frontend.python.session import call
from mlc.frontend.tracing import arguments, promotion
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Tracer

HANDLERS = Handlers()

_DOMAIN_ERROR = "math domain error"
_RANGE_ERROR = "math range error"
_MAX_EXPONENT = 10_000  # beyond which `ldexp` of any float overflows or gives zero
_BELOW_MAX = np.nextafter(np.finfo(float).max, 0)


def _add(name: str, handler: Handler) -> None:
    HANDLERS.add(getattr(math, name), handler, unless_known=True)


def _on_floats(
    name: str, rule: Callable[..., Any], outside: Callable[..., Tracer] | None = None, *, may_overflow: bool = False
) -> None:
    """Let an array function stand for one of `math`. The program raises for arguments of which `outside` holds."""

    def handle(*values: Any) -> Any:
        given = [as_float(value) for value in values]
        with library_code():
            xs = [promotion.array(x) for x in given]
            if outside is not None:
                arguments.require(~outside(*xs), _DOMAIN_ERROR)
            result: Tracer | tuple[Tracer, ...] = rule(*xs)
            if may_overflow:
                are_finite = functions.all(functions.isfinite(xs))
                arguments.require(~(functions.isinf(result) & are_finite), _RANGE_ERROR, "range")
            return tuple(x.with_weak(True) for x in result) if isinstance(result, tuple) else result.with_weak(True)

    _add(name, handle)


def _hypot(*xs: Tracer) -> Tracer:
    return functools.reduce(functions.hypot, xs[1:], abs(xs[0]))


def _ulp(x: Tracer) -> Tracer:
    return functions.where(functions.isinf(x), np.inf, functions.spacing(functions.minimum(abs(x), _BELOW_MAX)))


def _outside_fmod(x: Tracer, y: Tracer) -> Tracer:
    return (functions.isinf(x) | (y == 0)) & (x == x) & (y == y)


def _outside_pow(x: Tracer, y: Tracer) -> Tracer:
    is_complex = (x < 0) & (functions.floor(y) != y)
    divides_by_zero = (x == 0) & (y < 0)
    return (is_complex | divides_by_zero) & functions.isfinite(x) & functions.isfinite(y)


# For each function of one argument that has a domain, the test for an argument outside it.
_OUTSIDE: dict[str, Callable[[Tracer], Tracer]] = {
    "sin": functions.isinf,
    "cos": functions.isinf,
    "tan": functions.isinf,
    "asin": lambda x: abs(x) > 1,
    "acos": lambda x: abs(x) > 1,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "log": lambda x: x <= 0,
    "log2": lambda x: x <= 0,
    "log10": lambda x: x <= 0,
    "log1p": lambda x: x <= -1,
    "sqrt": lambda x: x < 0,
}

for _name in "atan atan2 tanh asinh erf cbrt fabs copysign degrees radians isnan isinf isfinite nextafter modf".split():
    _on_floats(_name, getattr(functions, _name))
for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _on_floats(_name, getattr(functions, _name), may_overflow=True)
for _name, _outside in _OUTSIDE.items():
    _on_floats(_name, getattr(functions, _name), _outside)
_on_floats("fmod", functions.fmod, _outside_fmod)
_on_floats("pow", functions.power, _outside_pow, may_overflow=True)
_on_floats("hypot", _hypot)
_on_floats("ulp", _ulp)
_natural_log = HANDLERS[id(math.log)]


def _log(x: Any, *base: Any) -> Any:
    return _natural_log(x) / _natural_log(*base) if base else _natural_log(x)


def _frexp(x: Any) -> Any:
    mantissa, exponent = functions.frexp(as_float(x))
    return mantissa.item(), exponent.item()


def _ldexp(x: Any, exponent: Any) -> Any:
    mantissa = as_float(x)
    clamped = call(max, call(min, as_index(exponent), _MAX_EXPONENT), -_MAX_EXPONENT)
    result = functions.ldexp(mantissa, clamped)
    with library_code():
        arguments.require(functions.isfinite(result) | ~functions.isfinite(mantissa), _RANGE_ERROR, "range")
    return result.item()


def _factorial(n: Any) -> Any:
    return call(prelude.perm, n)


_add("log", _log)
_add("frexp", _frexp)
_add("ldexp", _ldexp)
_add("factorial", _factorial)
_add("prod", interpreted(prelude.multiply_out))
_add("fsum", interpreted(prelude.add_up_exactly))
_add("isclose", interpreted(prelude.is_close))
_add("dist", interpreted(prelude.distance))
for _name in "gcd lcm isqrt perm comb remainder gamma lgamma erfc".split():
    _add(_name, interpreted(getattr(prelude, _name)))
for _name in ("floor", "ceil", "trunc"):
    _add(_name, functools.partial(as_int, rounding=_name))
