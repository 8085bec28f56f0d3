"""Functions of single elements."""

import math

import numpy as np

from tests.differential import operands, oracle
from tests.differential.draft import require
from tests.differential.operands import cast, condition, either, is_exact, partner, signed
from tests.differential.values import Grade, Value, broadcast


def _result(function, *values):
    """The dtype and the shape that NumPy gives."""
    try:
        dtype = getattr(np, function).resolve_dtypes((*(x.dtype for x in values), None))[-1]
    except TypeError:
        require(False)
    return {"dtype": dtype, "shape": broadcast(*(x.shape for x in values))}


def combined(d, x, y, function=None):
    """By a function that is continuous, so takes any floats."""
    function = function or d.choice(["add", "multiply", "subtract", "add", "maximum", "minimum"])
    if function == "subtract" and x.dtype == y.dtype == "bool":
        function = "not_equal"
    known, symbol = either(x, y), {"add": "+", "subtract": "-", "multiply": "*"}.get(function)
    if symbol:
        known["limit"] = x.limit * y.limit if symbol == "*" else x.limit + y.limit
    else:
        known["grade"] = max(known["grade"], Grade.EITHER_ZERO)
    return d.let(f"{x} {symbol} {y}" if symbol else f"xp.{function}({x}, {y})", x, **known, **_result(function, x, y))


def arithmetic(d, x=None):
    x = x or d.pick()
    y = partner(d, x, dtype=d.dtype() if d.chance(15) else None)
    return combined(d, *((y, x) if d.chance(40) else (x, y)))


def with_number(d, x=None):
    """The numbers that simplifications look for."""
    x = x or d.pick(kinds="iuf")
    if x.is_float:
        number = d.choice([1, 2, 0, -1, 3, 0.5, -0.0, 0.1, 1e4])
        symbol = d.choice(["+", "*", "-", "/"] if number else ["+", "*", "-"])
        is_whole = symbol != "/" and isinstance(number, int)
        limit = math.inf if not is_whole else x.limit * max(abs(number), 1) if symbol == "*" else x.limit + abs(number)
        is_swapped = symbol != "/" and d.chance(30)
    else:
        require(x.dtype.kind != "b")
        info, limit = np.iinfo(x.dtype), math.inf
        number = d.choice([n for n in (1, 2, 3, 0, -1, 7, 8, -4, 10, 31, 64, info.max, info.min) if n >= info.min])
        symbol, is_swapped = d.choice(["+", "*", "-", "//", "%", "&", "|", "^", "<<", ">>"]), d.chance(20)
    return d.let(f"{number} {symbol} {x}" if is_swapped else f"{x} {symbol} {number}", x, limit=limit)


def activation(d, x=None):
    x = x or d.pick(kinds="iuf")
    require(x.dtype.kind != "b")
    loose = max(x.grade, Grade.EITHER_ZERO)
    match d.weighted({"relu": 5, "relu6": 2, "abs": 1, "neg": 1, "smooth": 3 * x.is_float, "leaky": x.is_exact}):
        case "relu":
            return d.let(f"xp.maximum({x}, 0)", x, grade=loose)
        case "relu6":
            return d.let(
                f"xp.minimum(xp.maximum({x}, 0), 6)", x, grade=loose, limit=6 if x.limit < math.inf else x.limit
            )
        case "abs":
            return d.let(f"abs({x})", x)
        case "neg":
            return d.let(f"-{x}", x)
        case "leaky":
            return d.let(f"xp.where({x} > 0, {x}, {x} * 2)", x, limit=x.limit * 2)
    forms = [f"xp.tanh({x})", f"1 / (1 + xp.exp(-{x}))", f"{x} * (1 + xp.erf({x}))", f"xp.exp(-abs({x}))"]
    return d.let(d.choice(forms), x, grade=Grade.INEXACT)


def exact_unary(d):
    x = d.pick(is_exact)
    function = d.choice(
        {
            "b": ["invert", "absolute"],
            "f": ["floor", "ceil", "trunc", "rint", "sqrt", "sign", "isnan", "isfinite", "square", "logical_not"],
        }.get(x.dtype.kind, ["invert", "sign", "negative", "absolute", "square", "bitwise_count", "logical_not"])
    )
    limit = math.inf if function in ("sqrt", "square") else x.limit
    return d.let(f"xp.{function}({x})", x, limit=limit, **_result(function, x))


def exact_binary(d):
    x = d.pick(is_exact)
    y = partner(d, x, lambda y: y.is_exact and y.is_float == x.is_float)
    functions = ["floor_divide", "remainder", "fmod"]
    if np.result_type(x.dtype, y.dtype).kind == "f":
        function = d.choice([*functions, "divide", "copysign"])
    else:
        function = d.choice(
            ["bitwise_xor", "bitwise_and", "bitwise_or", "left_shift", "right_shift", "power", *functions]
        )
    if (
        function in ("left_shift", "right_shift", "power")
        and y.dtype.kind != "b"
        and (function == "power" or d.chance(60))
    ):
        y = d.let(f"{y} & {d.choice([3, 7, 63])}", y)
    y = signed(d, y)
    if function == "copysign" and y.is_float:  # the sign of a NaN is open
        y = d.let(f"xp.where({y} == {y}, {y}, -1)", y)
    return d.let(f"xp.{function}({x}, {y})", x, grade=x.grade, limit=math.inf, **_result(function, x, y))


def quotient(d):
    x = d.pick(kinds="f")
    y = signed(d, partner(d, x))
    return d.let(f"{x} / {y}", x, grade=max(x.grade, y.grade), limit=math.inf, **_result("divide", x, y))


def comparison(d):
    x = d.pick(is_exact)
    y = partner(d, x, is_exact, dtype=d.dtype() if d.chance(20) else None)
    return d.let(f"{x} {d.choice(['<', '<=', '>', '>=', '==', '!='])} {y}", x, **_result("less", x, y))


def transcendental(d):
    x = d.pick(is_exact)
    x = signed(d, x if x.is_float else cast(d, x, d.dtype("f")))
    function = d.choice([*oracle.TRANSCENDENTAL, "erf", "power", "arctan2", "hypot"])
    if function not in ("power", "arctan2", "hypot"):
        return d.let(f"xp.{function}({x})", x, grade=Grade.INEXACT)
    y = signed(d, cast(d, partner(d, x, is_exact), x.dtype))
    return d.let(f"xp.{function}({x}, {y})", x, grade=Grade.INEXACT, shape=broadcast(x.shape, y.shape))


def conversion(d):
    x = d.pick()
    return cast(d, x, d.dtype("biuf" if x.is_exact else "f"))


def bitcast(d):
    x = signed(d, d.pick(is_exact, kinds="iuf"))
    if x.is_float:  # the bits of a NaN are open
        x = d.let(f"xp.where({x} == {x}, {x}, 1)", x)
    dtype = np.dtype(f"{d.choice('iuf' if x.dtype.itemsize > 1 else 'iu')}{x.dtype.itemsize}")
    return d.let(f"{x}.view({dtype.name!r})", x, dtype=dtype, limit=math.inf)


def selection(d):
    x = d.pick()
    y = partner(d, x)
    both = Value("", np.result_type(x.dtype, y.dtype), broadcast(x.shape, y.shape), **either(x, y))
    mask = condition(d, partner(d, both, lambda v: v.is_exact and v is not both, dtype="bool"))
    return d.let(f"xp.where({mask}, {x}, {y})", both, shape=broadcast(both.shape, mask.shape))


def broadcast_at_run_time(d):
    x = d.pick(kinds="iuf")
    y = operands.sometimes_one(d, x)
    return d.let(f"{y} - {x}", x, limit=x.limit + y.limit)


RULES = {
    **{arithmetic: 10, with_number: 5, activation: 3, exact_unary: 3, exact_binary: 5, quotient: 1, comparison: 2},
    **{transcendental: 7, conversion: 3, bitcast: 1, selection: 3, broadcast_at_run_time: 1},
}
