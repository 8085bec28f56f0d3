"""What a derivative rule is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer

Linear: TypeAlias = Callable[[Sequence[Tracer], Sequence[Tracer]], Sequence[Tracer]]
"""A function that is linear in its first list of tensors. The second holds its coefficients."""


@dataclass(frozen=True)
class LinearCall:
    """A linear function that knows its own transpose, such as the solution of a system, by its right side."""

    function: Linear
    transpose: Callable[[Sequence[Tracer], Sequence[Tracer]], Sequence[Tracer | None]]


@dataclass(frozen=True)
class Site:
    """One op, with the tangents of its operands. A tangent of None is zero."""

    operands: Sequence[Tracer]
    tangents: Sequence[Tracer | None]
    results: Sequence[Tracer]
    is_wanted: Sequence[bool]  # the tangent of each result
    call: Callable[[LinearCall, Sequence[Tracer], Sequence[Tracer], Sequence[Tracer]], Sequence[Tracer]]
    """Applies a linear call to tangents and coefficients. The last list has the sizes and dtypes of its results."""

    def tangent(self, position: int) -> Tracer:
        """The tangent of an operand, with zeros in place of None."""
        x = self.operands[position]
        tangent = self.tangents[position]
        return ops.full(x.sizes, 0, x.dtype) if tangent is None else tangent


Rule: TypeAlias = Callable[[Site], Sequence[Tracer | None]]
"""Gives the tangent of each result that is wanted. It must be linear in the operands' tangents."""


def total(terms: Iterable[Tracer | None]) -> Tracer | None:
    """The sum of the terms that are not None."""
    found: Tracer | None = None
    for term in terms:
        if term is not None:
            found = term if found is None else found + term
    return found
