"""The scalar functions. Each is an elementwise op of the `ten` dialect, with the meaning of a NumPy ufunc."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScalarFunction:
    name: str
    numpy: str  # the ufunc that defines it
    arity: int
    kinds: str  # the dtypes it takes, as NumPy's kind letters; all operands have the same dtype
    cost: int = 1  # roughly, in additions
    compares: bool = False  # the result is bool, not the operands' dtype


_ROWS = [
    ScalarFunction("add", "add", 2, "biuf"),
    ScalarFunction("sub", "subtract", 2, "iuf"),
    ScalarFunction("mul", "multiply", 2, "biuf"),
    ScalarFunction("div", "divide", 2, "f", 6),
    ScalarFunction("floordiv", "floor_divide", 2, "iuf", 20),
    ScalarFunction("mod", "remainder", 2, "iuf", 20),
    ScalarFunction("fmod", "fmod", 2, "iuf", 20),
    ScalarFunction("pow", "power", 2, "iuf", 60),
    ScalarFunction("neg", "negative", 1, "iuf"),
    ScalarFunction("abs", "absolute", 1, "biuf"),
    ScalarFunction("sign", "sign", 1, "iuf", 3),
    ScalarFunction("min", "minimum", 2, "biuf", 2),
    ScalarFunction("max", "maximum", 2, "biuf", 2),
    ScalarFunction("and", "bitwise_and", 2, "biu"),
    ScalarFunction("or", "bitwise_or", 2, "biu"),
    ScalarFunction("xor", "bitwise_xor", 2, "biu"),
    ScalarFunction("not", "invert", 1, "biu"),
    ScalarFunction("shl", "left_shift", 2, "iu", 2),
    ScalarFunction("shr", "right_shift", 2, "iu", 2),
    ScalarFunction("eq", "equal", 2, "biuf", compares=True),
    ScalarFunction("ne", "not_equal", 2, "biuf", compares=True),
    ScalarFunction("lt", "less", 2, "biuf", compares=True),
    ScalarFunction("le", "less_equal", 2, "biuf", compares=True),
    ScalarFunction("gt", "greater", 2, "biuf", compares=True),
    ScalarFunction("ge", "greater_equal", 2, "biuf", compares=True),
    ScalarFunction("sqrt", "sqrt", 1, "f", 8),
    ScalarFunction("copysign", "copysign", 2, "f", 2),
    ScalarFunction("hypot", "hypot", 2, "f", 20),
    ScalarFunction("atan2", "arctan2", 2, "f", 40),
    ScalarFunction("erf", "erf", 1, "f", 30),  # NumPy has none; it is C's
    *(ScalarFunction(name, name, 1, "f") for name in ("floor", "ceil", "trunc", "rint")),
    *(ScalarFunction(name, name, 1, "f", 20) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")),
    *(ScalarFunction(name, name, 1, "f", 30) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt")),
    *(ScalarFunction(f"a{name}", f"arc{name}", 1, "f", 40) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
]

SCALAR_FUNCTIONS = {row.name: row for row in _ROWS}

NEGATIVE_POWER = "an integer cannot be raised to a negative power: {0}"
