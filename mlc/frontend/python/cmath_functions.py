"""The `cmath` module on run-time values. Its functions raise where NumPy's would give an infinity or NaN."""

import cmath
import math
from collections.abc import Callable
from typing import Any

from mlc.frontend import functions
from mlc.frontend.arrays.complex_scalars import magnitude
from mlc.frontend.python import prelude
from mlc.frontend.python.builtin_functions import as_complex, as_float
from mlc.frontend.python.handlers import Handler, Handlers, interpreted
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Tracer

HANDLERS = Handlers()

_DOMAIN_ERROR = "math domain error"
_RANGE_ERROR = "math range error"
_WITH_POLES = ("log", "log10", "atan", "atanh")  # for which an infinite result is no overflow


def _add(name: str, handler: Handler) -> None:
    HANDLERS.add(getattr(cmath, name), handler, unless_known=True)


def _on_complex(rule: Callable[[Tracer], Any]) -> Handler:
    def handle(value: Any) -> Any:
        z = as_complex(value)
        with library_code():
            result: Tracer | tuple[Tracer, ...] = rule(z)
            return tuple(x.with_weak(True) for x in result) if isinstance(result, tuple) else result.with_weak(True)

    return handle


def _checked(name: str) -> Handler:
    def rule(z: Tracer) -> Tracer:
        result: Tracer = getattr(functions, name)(z)
        arguments.require(functions.isnan(z) | ~functions.isnan(result), _DOMAIN_ERROR)
        stays_finite = ~functions.isfinite(z) | functions.isfinite(result)
        arguments.require(stays_finite, *((_DOMAIN_ERROR,) if name in _WITH_POLES else (_RANGE_ERROR, "range")))
        return result

    return _on_complex(rule)


def _log(z: Any, *base: Any) -> Any:
    natural_log = _checked("log")
    if not base:
        return natural_log(z)
    divisor = natural_log(*base)
    with library_code():
        arguments.require(divisor != 0, _DOMAIN_ERROR)
    return natural_log(z) / divisor


def _rect(r: Any, phi: Any) -> Tracer:
    given = as_float(r), as_float(phi)
    with library_code():
        length, angle = map(promotion.array, given)
        arguments.require((abs(angle) != math.inf) | ~(abs(length) > 0), _DOMAIN_ERROR)
        angle = functions.where((length == 0) & ~functions.isfinite(angle), 0, angle)
        height = functions.where((angle == 0) & ~functions.isfinite(length), angle, length * functions.sin(angle))
        return ops.complex_(length * functions.cos(angle), height).with_weak(True)


for _name in "exp log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split():
    _add(_name, _checked(_name))
for _name in ("isnan", "isinf", "isfinite"):
    _add(_name, _on_complex(getattr(functions, _name)))
_add("log", _log)
_add("rect", _rect)
_add("phase", _on_complex(functions.angle))
_add("polar", _on_complex(lambda z: (magnitude(z), functions.angle(z))))
_add("isclose", interpreted(prelude.is_close_complex))
