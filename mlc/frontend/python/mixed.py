"""Scalars that are Python's on one path and NumPy's on another, as `max(x[i], 0.0)` is.

A branch gives one NumPy scalar for both, which needs no tag. That is right unless the program can tell them apart: by
asking for the type, by dividing by zero, or by meeting a narrower dtype, which a Python number would yield to. Each of
these sends the trace back to keep the two apart at that branch.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlc.base.dtypes import BOOL
from mlc.frontend.arrays import scalars
from mlc.frontend.python.session import session
from mlc.frontend.python.values import type_of
from mlc.frontend.tracing.tracer import Traced, Tracer


class Mixed(NamedTuple):
    """How a NumPy scalar may really be a Python number."""

    joins: frozenset[Hashable] = frozenset()
    """The branches at which a Python number became a NumPy scalar."""
    may_be_zero: bool = False
    """Whether that Python number can be zero."""

    def __or__(self, other: "Mixed") -> "Mixed":
        return Mixed(self.joins | other.joins, self.may_be_zero or other.may_be_zero)


UNMIXED = Mixed()


def of(value: Any) -> Mixed:
    """How a value may really be a Python number. Anything but a traced NumPy scalar is unmixed."""
    is_numpys = isinstance(value, Tracer) and not value.weak
    return session().mixed.get(value.value, UNMIXED) if is_numpys else UNMIXED


def note(value: Tracer, mixed: Mixed) -> Tracer:
    """Remember how a scalar is mixed, and give it."""
    if mixed.joins and value.value is not None:
        session().mixed[value.value] = mixed
    return value


def are_independent(values: Iterable[Any]) -> None:
    """Trace again without mixing any of these values, because a use could tell which kind of scalar it has."""
    session().separate(_joins(values))


def _joins(values: Iterable[Any]) -> frozenset[Hashable]:
    return frozenset(join for value in values for join in of(value).joins)


def before_promotion(operands: Sequence[Any]) -> None:
    """Trace again without mixing any operand that would promote to another dtype if it were a Python number."""
    with_dtype = [x for x in operands if issubclass(type_of(x), Traced | np.generic)]
    dtypes = {x.dtype for x in with_dtype if not scalars.is_python_scalar(x)}
    for x in operands:
        if of(x).joins:
            number = x.dtype.type().item()
            if any(np.result_type(dtype, number) != np.result_type(dtype, x.dtype) for dtype in dtypes):
                are_independent([x])


def _may_all_be_pythons(operands: Sequence[Any]) -> bool:
    return all(scalars.is_python_scalar(x) or of(x).joins for x in operands)


def before_operator(name: str, a: Any, b: Any) -> None:
    """Keep apart the operands of an operator that could raise, or give another type, among Python's numbers."""
    if not _may_all_be_pythons((a, b)):
        return
    may_be_zero = of(b).may_be_zero if of(b).joins else isinstance(b, Tracer) or b == 0
    is_plain_power = type(b) is int and b >= 0
    may_divide_by_zero = name in ("truediv", "floordiv", "mod") and may_be_zero
    may_raise = may_divide_by_zero or (name == "pow" and not is_plain_power)
    counts_bools = name in ("add", "sub", "mul") and (_is_mixed_bool(a) or _is_mixed_bool(b))
    if may_raise or counts_bools:
        are_independent((a, b))


def _is_mixed_bool(value: Any) -> bool:
    return bool(of(value).joins) and value.dtype == BOOL


def after_operator(result: Any, *operands: Any) -> Any:
    """The result of an operator, which is mixed if Python's numbers alone may have gone into it."""
    if isinstance(result, Tracer) and not result.weak and _may_all_be_pythons(operands):
        return note(result, Mixed(_joins(operands), may_be_zero=True))
    return result
