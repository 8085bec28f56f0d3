"""Python's operators on traced values.

They are the ufuncs, except among Python scalars, where the result is a Python scalar again. A user's scalars raise
where Python's do. mlc's own arithmetic on sizes needs no such checks.
"""

from typing import Any

from mlc.base.dtypes import BOOL, F16
from mlc.frontend.arrays import roots, scalars
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.dispatch import DEFINITIONS, on_arrays
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.promotion import operand
from mlc.frontend.tracing.trace import library_code, state
from mlc.frontend.tracing.tracer import Traced, Tracer

ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
"""These three tables give the ufunc behind each special method."""


@on_arrays
def apply(name: str, *values: Any) -> Any:
    """The operator that the named ufunc stands for."""
    if any(getattr(value, "__array_ufunc__", True) is None for value in values):
        return NotImplemented
    if name in ("equal", "not_equal") and any(map(_equals_no_number, values)):
        return _never_equal(name, next(value for value in values if isinstance(value, Traced)))
    if _may_be_root_of_float16(name, *values):
        base, exponent = values
        root = DEFINITIONS["sqrt"](base)
        return DEFINITIONS["where"](exponent == 0.5, root, DEFINITIONS["power"](base, exponent))
    if not all(map(scalars.is_python_scalar, values)):
        result = DEFINITIONS[name](*values)
        are_scalars = isinstance(result, Tracer) and not any(isinstance(value, TracedArray) for value in values)
        is_users_scalar_power = name == "power" and are_scalars and not state.in_library
        return roots.as_scalar_operator(result, *values) if is_users_scalar_power else result
    operands = [operand(value) for value in values]
    if state.in_library:
        return scalars.unchecked(name, operands)
    with library_code():
        return scalars.checked(name, operands)


def in_place(name: str, x: Any, other: Any) -> Any:
    """`x += other` writes into an array, and makes a new scalar."""
    if isinstance(x, TracedArray) and getattr(other, "__array_ufunc__", True) is not None:
        if _may_be_root_of_float16(name, x, other):
            return DEFINITIONS["positive"](apply(name, x, other), out=x)
        return DEFINITIONS[name](x, other, out=x)
    return apply(name, x, other)


def _may_be_root_of_float16(name: str, base: Any, exponent: Any = None) -> bool:
    """Whether this may be `x ** 0.5` on a user's float16 array, which takes a root although `np.power` does not."""
    if name != "power" or state.in_library or not isinstance(base, TracedArray) or base.dtype != F16:
        return False
    if isinstance(exponent, Tracer):
        return exponent.weak and exponent.dtype.kind == "f"
    return type(exponent) is float and exponent == 0.5


def _equals_no_number(value: Any) -> bool:
    return value is None or value is Ellipsis or isinstance(value, str)


def _never_equal(name: str, x: Traced) -> Any:
    """The result of `==` or `!=` between x and a value that no number equals, such as None, element by element."""
    verdict = name == "not_equal"
    if not x.ndim:
        return verdict
    with library_code():
        filled = ops.full(x.sizes, verdict, BOOL)
    return DEFINITIONS["copy"](filled)
