"""The objects of NumPy that build an array from a subscript: r_, c_, mgrid and ogrid.

In a subscript, a slice stands for `arange`. With an imaginary step, as in `0:1:5j`, it stands for that many points from
the start to the stop, with both ends.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import I64, DType, is_inexact
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays import scalars
from mlc.frontend.arrays.dispatch import defines
from mlc.frontend.functions.creation import arange, linspace
from mlc.frontend.functions.joining import concatenate, stack
from mlc.frontend.functions.shaping import result_type
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import Operand, array, dtype_of, operand, promote
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer


class _Span(NamedTuple):
    """A slice with its defaults filled in. If `is_counted`, the step was imaginary, and is now its magnitude."""

    start: Any
    stop: Any
    step: Any
    is_counted: bool

    @staticmethod
    def of(cut: Any) -> "_Span":
        if not isinstance(cut, slice):
            raise ArgumentError(f"the subscript of a grid must be made of slices, not {cut!r}")
        given: Any = cast(Any, cut)
        is_counted = isinstance(given.step, complex | np.complexfloating)
        start = 0 if given.start is None else given.start
        step = 1 if given.step is None else abs(given.step) if is_counted else given.step
        for bound in (start, given.stop, step):
            if isinstance(bound, Tracer | np.ndarray) and bound.ndim:
                raise ArgumentError("the start, the stop and the step of a slice must be scalars")
        if not is_counted:
            arguments.require(step != 0, "the step of a slice cannot be zero", "division")
        return _Span(start, given.stop, step, is_counted)

    def length(self) -> Expr:
        """The number of points, which is negative if the step leads away from the stop."""
        if self.is_counted:
            return algebra.expr(int(self.step))
        parts = [self.start, self.stop, self.step]
        if not any(isinstance(part, Tracer) for part in parts):
            return arguments.integer(math.ceil((self.stop - self.start) / self.step), "the length of a slice")
        if any(is_inexact(dtype_of(operand(part))) for part in parts):
            steps = array((self.stop - self.start) / self.step)
            return arguments.integer(scalars.to_int(steps, "ceil"), "the length of a slice")
        start, stop, step = (arguments.integer(part, "a bound of a slice") for part in parts)
        sign = 1 - 2 * algebra.less(step, 0)
        return algebra.ceildiv((stop - start) * sign, algebra.maximum(step * sign, 1))

    def points(self, length: Expr, dtype: DType) -> Tracer:
        """The points of one axis of a grid, which counts in this dtype."""
        step = self.step
        if self.is_counted:
            intervals = int(self.step) - 1
            step = (self.stop - self.start) / float(intervals) if intervals else 1
        return ops.iota((length,), 0, dtype) * step + self.start


def _grid_dtype(parts: list[Any]) -> DType:
    if any(part is None for part in parts):
        raise ArgumentError("each slice of a grid needs a stop")
    return result_type(*parts)


def _grid(key: Any, *, is_open: bool) -> Any:
    """`ogrid[key]` if `is_open`, and else `mgrid[key]`."""
    if not isinstance(key, tuple):
        span = _Span.of(key)
        if not span.is_counted:
            return arange(span.start, span.stop, span.step)
        return span.points(span.length(), _grid_dtype([span.start, span.stop, span.step]))
    spans = [_Span.of(cut) for cut in cast(tuple[Any, ...], key)]
    dtype = _grid_dtype([0, *(part for span in spans for part in (span.start, span.stop, span.step))])
    lines: list[Tracer] = []
    for axis, span in enumerate(spans):
        length = span.length()
        if not is_open:
            check(ctl.Requirement(length, 0, INT_MAX, "shape", "a slice of mgrid cannot have {0} points"))
        line = span.points(algebra.maximum(length, 0), dtype)
        lines.append(ops.expand(line, [other for other in range(len(spans)) if other != axis]))
    if is_open:
        return tuple(lines)
    return ops.cast(stack(ops.broadcast_all(lines)), dtype) if lines else ops.full((algebra.ZERO,), 0, I64)


@defines("mgrid.__getitem__")
def mgrid(key: Any) -> Any:
    return _grid(key, is_open=False)


@defines("ogrid.__getitem__")
def ogrid(key: Any) -> Any:
    return _grid(key, is_open=True)


class _Directive(NamedTuple):
    """How r_ and c_ join their items. A string such as "0,2,-1" before the items gives these numbers."""

    axis: int
    rank: int  # which an item of lower rank is raised to, with axes of size 1
    position: int  # where such an item's own axes then start, or if negative where they end

    def changed_by(self, text: str) -> "_Directive":
        if text in ("r", "c"):
            raise UnsupportedError(f"the directive {text!r} makes a numpy.matrix, which is not supported")
        try:
            numbers = [int(part) for part in text.split(",")]
        except ValueError:
            numbers = []
        if not 1 <= len(numbers) <= len(self):
            raise DomainError(f"a directive is one to three integers with commas between them, not {text!r}")
        return _Directive(*numbers, *self[len(numbers) :])

    def raised(self, x: Tracer) -> Tracer:
        """The array with at least the directive's rank."""
        missing = self.rank - x.ndim
        if missing <= 0 or not x.ndim:
            return ops.expand(x, range(missing))
        before = self.position if self.position >= 0 else self.position + missing + 1
        if not 0 <= before <= missing:
            raise DomainError(f"an array of rank {x.ndim} does not fit at axis {self.position} of rank {self.rank}")
        return ops.expand(x, [*range(before), *range(before + x.ndim, self.rank)])


def _joined(key: Any, directive: _Directive) -> Tracer:
    """Concatenate the items of a subscript of r_ or c_. A leading string changes the default directive."""
    if isinstance(key, str):
        raise UnsupportedError("a string alone makes a numpy.matrix, which is not supported")
    items = list(cast(tuple[Any, ...], key)) if isinstance(key, tuple) else [key]
    if items and isinstance(items[0], str):
        directive = directive.changed_by(items.pop(0))
    pieces = promote([_piece(item) for item in arguments.sequence(items, "the items to join")])
    return concatenate([directive.raised(x) for x in pieces], directive.axis)


def _piece(item: Any) -> Operand:
    if isinstance(item, str):
        raise DomainError(f"the directive {item!r} must come before the items to join")
    if not isinstance(item, slice):
        return operand(item)
    span = _Span.of(item)
    if span.is_counted:
        return linspace(span.start, span.stop, int(span.step))
    return arange(span.start, span.stop, span.step)


@defines("r_.__getitem__")
def r_(key: Any) -> Tracer:
    return _joined(key, _Directive(axis=0, rank=1, position=-1))


@defines("c_.__getitem__")
def c_(key: Any) -> Tracer:
    return _joined(key, _Directive(axis=-1, rank=2, position=0))
