"""The `arith` and `math` dialects. An integer has no sign there, and each op says how it reads one.

Where MLIR leaves a result undefined, as for a division by zero, it is that of the `ten` op.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IndexType
from xdsl.ir import Operation

from mlc.base import algebra, dtypes
from mlc.base.dtypes import BOOL, I8, I64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import arithmetic
from mlc.importers.registry import Formula
from mlc.upstream.interpreter import OPERATORS, Interpreter, dtype_of, rule, size, static_shape

Function = Callable[..., Tracer]


def signed(x: Tracer) -> Tracer:
    """An integer read as signed, in which an i1 that is set is -1."""
    return -ops.cast(x, I8) if x.dtype == BOOL else arithmetic.as_signed(x)


def unsigned(x: Tracer) -> Tracer:
    return arithmetic.as_unsigned(ops.cast(x, I8) if x.dtype == BOOL else x)


def truncated(x: Tracer, dtype: dtypes.DType) -> Tracer:
    """The low bits of an integer."""
    return (x & 1) != 0 if dtype == BOOL and x.dtype != BOOL else ops.cast(x, dtype)


def _on_bits(name: str) -> Function:
    """A scalar function of integers, for which an i1 is an integer of one bit and not a bool."""
    return lambda *operands: ops.apply(name, *(signed(x) if x.dtype == BOOL else x for x in operands))


def _reading(as_number: Callable[[Tracer], Tracer], function: Function) -> Function:
    return lambda *operands: function(*map(as_number, operands))


def _unchanged(x: Tracer) -> Tracer:
    return x


def _ceiling_quotient(a: Tracer, b: Tracer) -> Tracer:
    quotient = a // b
    return quotient + ops.cast(quotient * b != a, quotient.dtype)


def _trailing_zeros(x: Tracer) -> Tracer:
    return arithmetic.set_bits(~x & (x - 1))


def _fused_multiply_add(a: Tracer, b: Tracer, c: Tracer) -> Tracer:
    """a * b + c with one rounding, for floats whose product float64 holds exactly.

    An inexact sum gets an odd last bit, so that rounding it to the narrower float gives what the exact sum would.
    """
    if a.dtype == dtypes.F64:
        raise UnsupportedError("math.fma is not supported on f64", hint="Use arith.mulf and arith.addf.")
    product = ops.cast(a, dtypes.F64) * b
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    is_even = (ops.bitcast(total, I64) & 1) == 0
    return fn.where(is_even & (abs(error) > 0), fn.nextafter(total, error * np.inf), total)


_FLOAT_FUNCTIONS = {
    **{f"arith.{name}f": name for name in ("add", "sub", "mul", "div", "neg")},
    **{f"math.{name}": name for name in "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh".split()},
    **{f"math.{name}": name for name in "erf exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt".split()},
    **{f"math.{name}": name for name in ("tan", "tanh", "trunc")},
    "arith.maximumf": "max",
    "arith.minimumf": "min",
    "math.absf": "abs",
    "math.powf": "pow",
    "math.roundeven": "rint",
}
FUNCTIONS: dict[str, Formula[Tracer, Tracer]] = {
    **{name: partial(ops.apply, function) for name, function in _FLOAT_FUNCTIONS.items()},
    **{f"arith.{name}i": _on_bits(name) for name in ("add", "sub", "mul", "shl")},
    **{f"arith.{name}i": partial(ops.apply, name) for name in ("and", "or", "xor")},
    **{
        f"arith.{name}{letter}i": _reading(as_number, function)
        for letter, as_number in (("s", signed), ("u", unsigned))
        for name, function in {
            "div": arithmetic.truncated_quotient,
            "ceildiv": _ceiling_quotient,
            "rem": fn.fmod,
            "min": fn.minimum,
            "max": fn.maximum,
            "shr": fn.right_shift,
        }.items()
    },
    "arith.floordivsi": _reading(signed, fn.floor_divide),
    "arith.maxnumf": fn.fmax,
    "arith.minnumf": fn.fmin,
    "arith.select": ops.where,
    "math.absi": _reading(signed, fn.absolute),
    "math.ctlz": arithmetic.leading_zeros,
    "math.cttz": _trailing_zeros,
    "math.ctpop": arithmetic.set_bits,
    "math.fma": _fused_multiply_add,
    "math.fpowi": lambda x, n: ops.apply("pow", x, ops.cast(n, x.dtype)),
    "math.ipowi": arithmetic.integer_power,
    "math.round": arithmetic.rounded_away,
    "math.rsqrt": lambda x: 1 / fn.sqrt(x),
    **dict.fromkeys(("arith.extsi", "arith.sitofp", "arith.index_cast"), signed),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), unsigned),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.trunci", "arith.fptosi"), _unchanged),
}
"""Each gives its result in a dtype that holds it, from which it is then converted."""
_ON_INDICES: dict[str, Callable[..., algebra.Expr]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": algebra.minimum,
    "arith.maxsi": algebra.maximum,
}


def _apply(interpreter: Interpreter, op: Operation, *operands: Tracer) -> Tracer:
    """Arithmetic on sizes stays in the algebra, where it proves that positions are in range."""
    (result,) = op.results
    is_on_sizes = isinstance(result.type, IndexType) and all(x.expr is not None for x in operands)
    if is_on_sizes and op.name in _ON_INDICES:
        return ops.from_expr(_ON_INDICES[op.name](*map(size, operands)))
    found = FUNCTIONS[op.name](*_alike(op, operands))
    return (
        truncated(found, dtype_of(result.type))
        if dtypes.is_integer(found.dtype)
        else ops.cast(found, dtype_of(result.type))
    )


def _alike(op: Operation, operands: tuple[Tracer, ...]) -> list[Tracer]:
    """The operands, checked to have equal sizes. Scalars are left alone, since in a `linalg.generic` they broadcast."""
    if not static_shape(op.results[0].type):
        return list(operands)
    return [ops.as_shape(x, operands[-1].sizes) if x.ndim else x for x in operands]


for _name in FUNCTIONS:
    OPERATORS.add(_name, _apply)


@rule("arith.constant")
def _constant(interpreter: Interpreter, op: Any) -> Tracer:
    dtype = dtype_of(op.result.type)
    dense = op.value
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        number = op.value.value.data
        if isinstance(op.result.type, IndexType):
            return Tracer(current().scope, None, (), I64, expr=algebra.expr(number))
        return array(_wrapped([number], dtype).reshape(()))
    shape = tuple(map(algebra.expr, dense.get_shape()))
    if dense.is_splat():
        return ops.broadcast(array(_wrapped([next(iter(dense.iter_values()))], dtype).reshape(())), shape)
    return array(_wrapped(list(dense.get_values()), dtype).reshape(dense.get_shape()))


def _wrapped(numbers: list[Any], dtype: dtypes.DType) -> dtypes.Array:
    """An array of a constant's numbers. An integer may be written with either sign, so it wraps."""
    if dtypes.is_integer(dtype):
        return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)
    return np.array([complex(*number) for number in numbers] if dtypes.is_complex(dtype) else numbers).astype(dtype)


@rule("arith.fptoui")
def _to_unsigned(interpreter: Interpreter, op: Operation, x: Tracer) -> Tracer:
    dtype = dtype_of(op.results[0].type)
    return ops.cast(ops.cast(x, dtypes.unsigned(dtype)), dtype)


@rule("arith.bitcast")
def _bitcast(interpreter: Interpreter, op: Operation, x: Tracer) -> Tracer:
    return ops.bitcast(x, dtype_of(op.results[0].type))


@rule("arith.cmpi")
def _compare_integers(interpreter: Interpreter, op: Any, *operands: Tracer) -> Tracer:
    predicate = arith.CMPI_COMPARISON_OPERATIONS[int(op.predicate.value.data)]
    return ops.apply(predicate[-2:], *map(unsigned if predicate[0] == "u" else signed, _alike(op, operands)))


@rule("arith.cmpf")
def _compare_floats(interpreter: Interpreter, op: Any, *operands: Tracer) -> Tracer:
    """An ordered comparison is false if either number is NaN, and an unordered one is then true."""
    predicate = arith.CMPF_COMPARISON_OPERATIONS[int(op.predicate.value.data)]
    a, b = ops.broadcast_all(_alike(op, operands))
    has_nan = (a != a) | (b != b)
    if predicate in ("true", "false"):
        return ops.full(a.sizes, predicate == "true", BOOL)
    if predicate in ("ord", "uno"):
        return has_nan if predicate == "uno" else ~has_nan
    holds = ops.apply(predicate[1:], a, b)
    if predicate[1:] == "ne":
        return holds & ~has_nan if predicate == "one" else holds
    return holds | has_nan if predicate[0] == "u" else holds
