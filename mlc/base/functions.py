"""The scalar functions, and the combiners of reductions.

Each function is an elementwise op of the `ten` dialect, with the meaning of a NumPy ufunc.
"""

from dataclasses import dataclass
from enum import StrEnum, auto


@dataclass(frozen=True)
class ScalarFunction:
    """What the compiler knows of one elementwise function. `name` is that of its op in the `ten` dialect."""

    name: str
    numpy: str  # the ufunc that defines it
    arity: int
    kinds: str  # the dtypes it takes, as NumPy's kind letters; all operands have the same dtype
    cost: int = 1  # roughly, in additions
    compares: bool = False  # the result is bool, not the operands' dtype


_ROWS = [
    ScalarFunction("add", "add", 2, "biufc"),
    ScalarFunction("sub", "subtract", 2, "iufc"),
    ScalarFunction("mul", "multiply", 2, "biufc"),
    ScalarFunction("div", "divide", 2, "fc", 6),
    ScalarFunction("floordiv", "floor_divide", 2, "iuf", 20),
    ScalarFunction("mod", "remainder", 2, "iuf", 20),
    ScalarFunction("fmod", "fmod", 2, "iuf", 20),
    ScalarFunction("pow", "power", 2, "iufc", 60),
    ScalarFunction("neg", "negative", 1, "iufc"),
    ScalarFunction("abs", "absolute", 1, "biuf"),
    ScalarFunction("sign", "sign", 1, "iuf", 3),
    ScalarFunction("min", "minimum", 2, "biufc", 2),
    ScalarFunction("max", "maximum", 2, "biufc", 2),
    ScalarFunction("and", "bitwise_and", 2, "biu"),
    ScalarFunction("or", "bitwise_or", 2, "biu"),
    ScalarFunction("xor", "bitwise_xor", 2, "biu"),
    ScalarFunction("not", "invert", 1, "biu"),
    ScalarFunction("shl", "left_shift", 2, "iu", 2),
    ScalarFunction("shr", "right_shift", 2, "iu", 2),
    ScalarFunction("eq", "equal", 2, "biufc", compares=True),
    ScalarFunction("ne", "not_equal", 2, "biufc", compares=True),
    ScalarFunction("lt", "less", 2, "biufc", compares=True),
    ScalarFunction("le", "less_equal", 2, "biufc", compares=True),
    ScalarFunction("gt", "greater", 2, "biufc", compares=True),
    ScalarFunction("ge", "greater_equal", 2, "biufc", compares=True),
    ScalarFunction("sqrt", "sqrt", 1, "fc", 8),
    ScalarFunction("copysign", "copysign", 2, "f", 2),
    ScalarFunction("hypot", "hypot", 2, "f", 20),
    ScalarFunction("atan2", "arctan2", 2, "f", 40),
    ScalarFunction("erf", "erf", 1, "f", 30),  # NumPy has none; it is C's
    ScalarFunction("rint", "rint", 1, "fc"),
    ScalarFunction("cbrt", "cbrt", 1, "f", 30),
    *(ScalarFunction(name, name, 1, "f") for name in ("floor", "ceil", "trunc")),
    *(ScalarFunction(name, name, 1, "fc", 20) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")),
    *(ScalarFunction(name, name, 1, "fc", 30) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    *(ScalarFunction(f"a{name}", f"arc{name}", 1, "fc", 40) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
]

SCALAR_FUNCTIONS = {row.name: row for row in _ROWS}

NEGATIVE_POWER = "an integer cannot be raised to a negative power: {0}"


class Combiner(StrEnum):
    """How a reduction, a scan or a scatter merges two values."""

    ADD = auto()
    MUL = auto()
    MIN = auto()
    MAX = auto()
    OR = auto()
    AND = auto()
    ARGMIN = auto()
    ARGMAX = auto()
    SET = auto()  # scatter only: the later value wins

    @property
    def finds_position(self) -> bool:
        return self in (Combiner.ARGMIN, Combiner.ARGMAX)


FINDS = {Combiner.MIN: Combiner.ARGMIN, Combiner.MAX: Combiner.ARGMAX}
"""For each extreme, the combiner that finds its position, and with that its value."""
