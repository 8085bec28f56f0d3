"""The operators that compute each element from those at the same position.

As in PyTorch, a 16-bit float is computed in float32, and a Python number beside it is not rounded first.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from mlc.base import dtypes
from mlc.base.dtypes import F64
from mlc.frontend import functions as fn
from mlc.frontend.functions import special
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import truth
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import arithmetic, divisors
from mlc.importers.registry import Formula, without_context
from mlc.importers.torch import tensors
from mlc.importers.torch.interpreter import OPERATORS, Call, converted, rule
from mlc.importers.torch.tensors import library

_SCALAR_FUNCTIONS = {
    "maximum": "max",
    "minimum": "min",
    "clamp_min": "max",
    "clamp_max": "min",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "bitwise_left_shift": "shl",
    "bitwise_right_shift": "shr",
    "__lshift__": "shl",
    "__rshift__": "shr",
    **{name: name for name in "mul neg sqrt exp exp2 expm1 log log2 log10 log1p erf atan2 copysign hypot".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()},
}


def _operands(call: Call, *given: Any) -> list[Tracer]:
    return [converted(x, dtypes.widened(call.dtype)) for x in given]


def _pointwise(name: str, function: Callable[..., Tracer]) -> None:
    """Register a function whose operands all take the dtype that the result is computed in."""

    @OPERATORS.register(name)
    def _(call: Call, *given: Any) -> Tracer:
        return function(*_operands(call, *given))


def _rounding(name: str) -> Callable[[Tracer], Tracer]:
    return lambda x: ops.apply(name, x) if dtypes.is_float(x.dtype) else x


def _dividing(function: Callable[[Tracer, Tracer], Tracer]) -> Callable[[Tracer, Tracer], Tracer]:
    def checked(a: Tracer, b: Tracer) -> Tracer:
        if not dtypes.is_inexact(b.dtype) and all(size != 0 for size in a.sizes):
            divisors.require_nonzero(b)
        return function(a, b)

    return checked


def _in_double(function: Callable[[Tracer], Tracer]) -> Callable[[Tracer], Tracer]:
    return lambda x: function(ops.cast(x, F64))


def _sign(x: Tracer) -> Tracer:
    """PyTorch's sign, which is 0 for NaN."""
    return x if x.dtype == dtypes.BOOL else ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype)


def _truncated(a: Tracer, b: Tracer) -> Tracer:
    return ops.apply("trunc", a / b) if dtypes.is_inexact(a.dtype) else arithmetic.truncated_quotient(a, b)


_FUNCTIONS: dict[str, Formula[Tracer, Tracer]] = {
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round.default": _rounding("rint"),
    "prims.round": _rounding("rint"),
    "prims.mul": fn.multiply,
    "prims.div": lambda a, b: a / b if dtypes.is_inexact(a.dtype) else _truncated(a, b),
    "sign": _sign,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / ops.apply("sqrt", x),
    "sigmoid": fn.sigmoid,
    "relu": lambda x: fn.maximum(x, 0),
    "remainder": _dividing(fn.remainder),
    "fmod": _dividing(fn.fmod),
    "floor_divide": _dividing(fn.floor_divide),
    "fmax": fn.fmax,
    "fmin": fn.fmin,
    "gcd": fn.gcd,
    "erfc": _in_double(special.erfc),
    "erfinv": _in_double(special.erfinv),
    "lgamma": _in_double(special.gammaln),
    "digamma": _in_double(special.digamma),
    "special_ndtri": _in_double(special.ndtri),
    "i0": _in_double(special.bessel_i0),
    "_conj": ops.conj,
    "conj_physical": ops.conj,
    "_conj_physical": ops.conj,
}
for _name, _function in _FUNCTIONS.items():
    _pointwise(_name, _function)
for _name, _scalar_function in _SCALAR_FUNCTIONS.items():
    _pointwise(_name, partial(ops.apply, _scalar_function))

# These take their operands as they are.
_UNCONVERTED: dict[str, Formula[Tracer, Any]] = {
    "abs": fn.absolute,
    "angle": lambda x: fn.angle(x) if dtypes.is_complex(x.dtype) else fn.where(x != x, x, (x < 0) * math.pi),
    "prims.frexp": fn.frexp,
    "isnan": fn.isnan,
    "isinf": fn.isinf,
    "signbit": fn.signbit,
    "nextafter": fn.nextafter,
    "complex": ops.complex_,
    "logical_not": lambda x: ~truth(x),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "view_as_real": lambda z: fn.stack([ops.real(z), ops.imag(z)], -1),
    "view_as_complex": lambda x: ops.complex_(x[..., 0], x[..., 1]),
    "_neg_view": fn.negative,
}
for _name, _function in _UNCONVERTED.items():
    OPERATORS.add(_name, without_context(_function))


@rule("add", "sub")
def _add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tracer:
    first, second, factor = _operands(call, a, b, alpha)
    is_scaled = isinstance(alpha, Tracer) or alpha != 1
    return ops.apply(call.node.target.overloadpacket.__name__, first, second * factor if is_scaled else second)


@rule("div", "true_divide")
def _divide(call: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Tracer:
    function = {None: fn.divide, "floor": fn.floor_divide, "trunc": _truncated}[rounding_mode]
    return _dividing(function)(*_operands(call, a, b))


@rule("pow")
def _power(call: Call, a: Any, b: Any) -> Tracer:
    base, exponent = _operands(call, a, b)
    if base.dtype == dtypes.BOOL:
        return base | ~exponent
    if not dtypes.is_inexact(base.dtype):
        return arithmetic.integer_power(*ops.broadcast_all([base, exponent]))
    special_cases: dict[float, Callable[[Tracer], Tracer]] = {
        0.5: fn.sqrt,
        -0.5: lambda x: 1 / fn.sqrt(x),
        2: fn.square,
        3: lambda x: x * x * x,
        -1: fn.reciprocal,
    }
    if not isinstance(b, Tracer) and b in special_cases:
        return special_cases[b](base)
    return ops.apply("pow", base, exponent)


@rule("eq", "ne", "lt", "le", "gt", "ge")
def _compare(call: Call, a: Any, b: Any) -> Tracer:
    fakes = [_example(x.meta["val"]) if hasattr(x, "meta") else x for x in call.node.args]
    dtype = tensors.dtype_of(library().result_type(*fakes))
    return ops.apply(call.node.target.overloadpacket.__name__, converted(a, dtype), converted(b, dtype))


def _example(fake: Any) -> Any:
    """What promotes as a value does, and has no symbol to ask about."""
    if tensors.is_tensor(fake):
        return library().empty((1,) * min(fake.ndim, 1), dtype=fake.dtype, device="meta")
    return {"SymBool": True, "SymInt": 1, "SymFloat": 1.0}.get(type(fake).__name__, fake)


@rule("where")
def _where(call: Call, condition: Tracer, a: Any, b: Any) -> Tracer:
    return ops.where(truth(condition), converted(a, call.dtype), converted(b, call.dtype))


@rule("clamp", "hardtanh")
def _clamp(call: Call, x: Tracer, min: Any = None, max: Any = None) -> Tracer:
    if call.node.target.overloadpacket.__name__ == "hardtanh":
        min = -1 if min is None else min
        max = 1 if max is None else max
    result = converted(x, call.dtype)
    for function, bound in (("max", min), ("min", max)):
        if bound is not None:
            result = ops.apply(function, result, converted(bound, call.dtype))
    return result


@rule("gelu")
def _gelu(call: Call, given: Tracer, approximate: str = "none") -> Tracer:
    (x,) = _operands(call, given)
    return gelu(x, approximate)


def gelu(x: Tracer, approximate: str = "none") -> Tracer:
    if approximate == "tanh":
        return 0.5 * x * (1 + fn.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + fn.erf(x * math.sqrt(0.5)))
