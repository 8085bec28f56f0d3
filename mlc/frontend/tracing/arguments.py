"""The arguments of array functions that are not arrays: axes, sizes and options."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, Expr, Shape
from mlc.base.dtypes import I64, DType, is_complex, is_integer
from mlc.base.errors import ArgumentError, AxisError, DomainError, RangeError, ShapeError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.tracing import ops, provenance
from mlc.frontend.tracing.dependencies import UnknownValueError
from mlc.frontend.tracing.promotion import ArrayLike, array
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer, format_shape

Axes: TypeAlias = int | Sequence[int] | None
IntLike: TypeAlias = Any
"""An int, or a traced integer scalar."""
ShapeLike: TypeAlias = Any
"""One IntLike, or a sequence of them."""


def static_int(value: Any, what: str) -> int:
    """The value as a Python int, which must be known while tracing. `what` names the argument in errors."""
    if isinstance(value, Tracer) and (value.expr is None or value.expr.value is None):
        hint = "If it is an argument of a jitted function, name it in static_argnames."
        try:
            value = provenance.value_of(value, what, hint)[()]
        except UnknownValueError as error:
            error.message = f"{what} must be known while tracing, but is {value!r}"
            raise
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{what} must be an integer, not {reprlib.repr(value)}") from None


def integer(value: IntLike, what: str, *, saturate: bool = False) -> Expr:
    """An int or a traced integer scalar as an index expression. With `saturate`, an int is clamped to int64."""
    if not isinstance(value, Tracer):
        number = static_int(value, what)
        if not saturate and not INT_MIN <= number <= INT_MAX:
            raise RangeError(f"{what} must fit in int64, and {number} does not")
        return algebra.expr(min(max(number, INT_MIN), INT_MAX))
    if value.ndim or not is_integer(value.dtype):
        raise ArgumentError(f"{what} must be an integer scalar, not {value!r}")
    return current().expr(value)


def count(value: IntLike, what: str) -> Expr:
    """An integer that must not be negative."""
    number = integer(value, what)
    if number.value is not None and number.value < 0:
        raise DomainError(f"{what} cannot be negative: {number}")
    check(ctl.Requirement(number, 0, INT_MAX, "domain", f"{what} cannot be negative: {{0}}"))
    return number


def scalar(value: ArrayLike, what: str, dtype: DType | None = None) -> Tracer:
    if (x := array(value, dtype)).ndim:
        raise ShapeError(f"{what} must be a scalar, but has shape {format_shape(x.sizes)}")
    return x


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray | Tracer) and value.ndim > 0)


def items(value: Any) -> list[Any]:
    """The items of a sequence, or a lone value as a list of one."""
    return list(value) if is_sequence(value) else [value]


def sequence(value: Any, what: str) -> list[Any]:
    """The items of a sequence that must have some."""
    if not is_sequence(value):
        raise ArgumentError(f"{what} must be a list or a tuple, not {reprlib.repr(value)}")
    if not (found := list(cast(Sequence[Any], value))):
        raise DomainError(f"{what} cannot be empty")
    return found


def shape(value: ShapeLike) -> Shape:
    sizes = tuple(integer(size, "a size", saturate=True) for size in items(value))
    for size in sizes:
        if size.value is not None and size.value < 0:
            raise ShapeError(f"a size cannot be negative: {size}")
    return sizes


def axis(value: Any, rank: int) -> int:
    number = static_int(value, "an axis")
    if not -rank <= number < rank:
        raise AxisError(f"axis {number} is out of bounds for an array of rank {rank}")
    return number % rank


def along(a: ArrayLike, given: Any) -> tuple[Tracer, int]:
    """An array and one of its axes. None means the one axis of the flattened array."""
    x = array(a)
    return (ops.flatten(x), 0) if given is None else (x, axis(given, x.ndim))


def axes(value: Axes, rank: int) -> list[int]:
    """Distinct axes in the order given. None means all of them."""
    found = list(range(rank)) if value is None else [axis(item, rank) for item in items(value)]
    if len(set(found)) < len(found):
        raise ShapeError(f"an axis is repeated in {value}")
    return found


def choice(value: Any, what: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UnsupportedError(f"{what}={value!r} is not supported", hint=f"Choose from {', '.join(choices)}.")
    return value


def require_rank(x: Tracer, function: str, low: int, high: int | None = None) -> Tracer:
    if x.ndim < low or (high is not None and x.ndim > high):
        wanted = f"at least {low}" if high is None else str(low) if high == low else f"{low} to {high}"
        raise ShapeError(f"{function} needs an array of rank {wanted}, not {x.ndim}")
    return x


def require_real(x: Tracer, function: str) -> Tracer:
    if is_complex(x.dtype):
        raise ArgumentError(f"{function} takes real numbers, not {x.dtype}")
    return x


def require_equal(a: Expr, b: Expr, message: str) -> None:
    """Two sizes must be equal. The message shows them as {0} and {1}."""
    if a.value is not None and b.value is not None and a != b:
        raise ShapeError(message.replace("{0}", str(a)).replace("{1}", str(b)))
    check(ctl.Requirement(a, b, b, "shape", message, (b,)))


def require_at_least(size: Expr, least: Expr, message: str, *details: Expr) -> None:
    """A size must not be smaller than another. The message shows it as {0}, and the details from {1} on."""
    check(ctl.Requirement(size, least, INT_MAX, "shape", message, details))


def is_one(size: Expr, message: str) -> bool:
    """Whether a size is 1, where that decides a rank. A dynamic one is taken not to be, and raises if it is."""
    if size.value is None:
        current().host.rank_depends_on(size)
        check(ctl.Requirement(algebra.less(size, 1) + algebra.less(1, size), 1, INT_MAX, "shape", message))
    return size == 1


def common_size(sizes: Sequence[Expr], message: str) -> Expr:
    """Require these sizes to be equal, and return one of them: a static one, if there is any."""
    chosen = min(sizes, key=lambda size: size.value is None)
    for other in sizes:
        require_equal(chosen, other, message)
    return chosen


def with_shape(x: Tracer, sizes: Shape, what: str) -> Tracer:
    """The array, checked to have these sizes. `what` names it and the source of the sizes, for errors."""
    if x.ndim != len(sizes):
        raise ShapeError(f"{what} differ in rank: {x.ndim} and {len(sizes)}")
    for k, (found, wanted) in enumerate(zip(x.sizes, sizes, strict=True)):
        require_equal(found, wanted, f"{what} differ in size on axis {k}: {{0}} and {{1}}")
    return ops.as_shape(x, sizes)


def require(holds: Tracer | bool, message: str, error: str = "domain") -> None:
    """Check that a condition on values is true in every element. `error` is a key of `RUNTIME_ERRORS`."""
    if isinstance(holds, Tracer):
        verdict = current().expr(ops.cast(ops.reduce(holds, range(holds.ndim), Combiner.AND), I64))
    else:
        verdict = algebra.expr(int(holds))
    check(ctl.Requirement(verdict, 1, INT_MAX, error, message))
