"""How a rule on tracers becomes a ufunc. NumPy's ufunc of the same name decides the dtypes."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from mlc.base.dtypes import F32, DType, as_dtype, is_half
from mlc.base.errors import ArgumentError
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.tracing import ops, trees
from mlc.frontend.tracing.promotion import (
    ArrayLike,
    Operand,
    at_least_float32,
    convert,
    operand,
    optional_dtype,
    promotion_key,
)
from mlc.frontend.tracing.tracer import Tracer

Rule = Callable[..., Any]


def loop_dtypes(name: str, operands: Sequence[Operand], dtype: Any = None) -> tuple[DType, ...]:
    """The dtypes that NumPy would convert the operands to. `dtype` is that of the result, if it is prescribed."""
    keys = [promotion_key(x) for x in operands]
    return _resolve(name, tuple([key if isinstance(key, type) else key.name for key in keys]), optional_dtype(dtype))


@cache
def _resolve(name: str, keys: tuple[str | type, ...], result: DType | None) -> tuple[DType, ...]:
    """Ask NumPy's ufunc for the dtypes of its operands. A key is a dtype's name, or the type of a Python scalar."""
    reference: Any = getattr(np, name)
    given = [key if isinstance(key, type) else np.dtype(key) for key in keys]
    options = {} if result is None else {"signature": (*[None] * reference.nin, *[result] * reference.nout)}
    if result is None and all(isinstance(key, type) for key in keys):
        given = [np.dtype(key) for key in keys]
    try:
        return tuple(
            map(as_dtype, reference.resolve_dtypes((*given, *[None] * reference.nout), **options)[: len(keys)])
        )
    except TypeError:
        names = " and ".join(f"Python {key.__name__}" if isinstance(key, type) else np.dtype(key).name for key in keys)
        hint = "For bools, use ~ and ^." if name in ("negative", "subtract") and result is None else ""
        outcome = "" if result is None else f" with dtype={result}"
        raise ArgumentError(f"{name} is not defined for {names}{outcome}", hint=hint) from None


def converted(name: str, operands: Sequence[Operand], dtype: Any) -> list[Tracer]:
    """The operands as tracers of the dtypes that NumPy's ufunc `name` would convert them to."""
    return [convert(x, wanted) for x, wanted in zip(operands, loop_dtypes(name, operands, dtype), strict=True)]


def on_operands(name: str, arity: int, rule: Callable[[Sequence[Operand], Any], Any], doc: str | None = None) -> Rule:
    """A function with a ufunc's signature, from a rule that takes the unconverted operands and `dtype`."""

    def unary(x: ArrayLike, /, *, dtype: Any = None) -> Any:
        return rule([operand(x)], dtype)

    def binary(x1: ArrayLike, x2: ArrayLike, /, *, dtype: Any = None) -> Any:
        return rule([operand(x1), operand(x2)], dtype)

    function = cast(Rule, unary) if arity == 1 else cast(Rule, binary)
    function.__doc__ = doc or f"NumPy's {name}."
    return defines(name)(function)


def ufunc(rule: Rule, name: str | None = None) -> Rule:
    """Define a ufunc from a rule, which gets its operands converted to NumPy's dtypes, but not yet broadcast."""
    name = name or rule.__name__
    return on_operands(name, getattr(np, name).nin, lambda xs, dtype: rule(*converted(name, xs, dtype)))


def in_float32(rule: Rule) -> Rule:
    """Run a rule of several steps on floats of 16 bits in float32, so that it rounds once."""

    def widened(*operands: Tracer) -> Any:
        if not is_half(dtype := operands[0].dtype):
            return rule(*operands)
        results, structure = trees.flatten(rule(*map(at_least_float32, operands)))
        return structure.build(ops.cast(x, dtype) if x.dtype == F32 else x for x in results)

    widened.__name__ = rule.__name__
    return widened
