"""What a loop can run over without being unrolled: anything that has a length, and an item at each position."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, INT_MIN, ZERO, Expr
from mlc.base.errors import ArgumentError
from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.methods import Flat, plain_value
from mlc.frontend.python import branching, heap, lists
from mlc.frontend.python.session import NotPure, needs_unrolling, session
from mlc.frontend.python.values import Choice, Range, Transient
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.frontend.tracing.variables import innermost_journal, now

LONG = 32  # items; a loop over a longer list or tuple is rolled if they are alike


@dataclass(frozen=True)
class Indexed:
    """The items at the positions from `start` up to `stop()`. There are none if the stop is less than the start."""

    stop: Callable[[], Expr]
    item: Callable[[Expr], Any]
    start: Expr = ZERO
    prefers_unrolling: bool = False

    def extent(self) -> Expr:
        """The distance from the start to the stop, which is negative if the stop is less."""
        return self.stop() - self.start

    def length(self) -> Expr:
        return current().shortened(algebra.maximum(self.extent(), 0))

    def at(self, position: Expr) -> Any:
        """The item at a position that is counted from `start`."""
        return self.item(self.start + position)

    def __iter__(self) -> Iterator[Any]:
        position = 0
        while position < known_count(self.extent()):
            yield self.at(algebra.expr(position))
            position += 1


class Once(Transient):
    """An iterator. A loop takes all of it, and Python's own code can take its items one by one."""

    def __init__(self, python_type: type[Any]) -> None:
        self.birth = now()
        self.python_type = python_type
        self.name = python_type.__name__
        self._items: Iterator[Any] | None = None
        self._is_taken = False

    def items(self) -> Iterator[Any]:
        raise NotImplementedError

    @property
    def is_available(self) -> bool:
        """Whether a loop can have all the items: Python has not begun on them, and it was made in this region."""
        journal = innermost_journal()
        return self._items is None and (journal is None or self.birth >= journal.start)

    def take(self) -> bool:
        """Claim all the items for a loop, if they are available."""
        if not self.is_available:
            return False
        self._require_untaken()
        self._is_taken = True
        return True

    def _require_untaken(self) -> None:
        if self._is_taken:
            hint = "Make a list of it, or make it again."
            raise needs_unrolling(f"this {self.name} object has been used by a loop already", hint, now())

    def __iter__(self) -> Once:
        return self

    def __next__(self) -> Any:
        self._require_untaken()
        require_own(self.birth, f"this {self.name} object")
        self._items = self._items or self.items()
        return next(self._items)


class Lazy(Once):
    """What `enumerate`, `zip` and their like give for sequences that have positions."""

    def __init__(self, python_type: type[Any], sequence: Indexed) -> None:
        super().__init__(python_type)
        self.sequence = sequence

    def items(self) -> Iterator[Any]:
        return iter(self.sequence)


def require_own(birth: int, what: str) -> None:
    """Refuse the use of an object that is older than the open loop or branch, as its changes cannot be undone."""
    journal = innermost_journal()
    if journal is not None and birth < journal.start:
        if session().pure_iterations is not None:
            raise NotPure
        problem = f"{what} cannot be used in a loop or a branch that depends on run-time values"
        raise needs_unrolling(problem, "Use it before, and keep what it gives in an array.", birth)


def as_int(e: Expr) -> Any:
    """An expression as a Python int, which is traced unless it is a constant."""
    trace = current()
    return number(trace.scope, trace.shortened(e))


def known_count(count: Expr) -> int:
    """The value of a count. It is refused unless the inputs behind it can be compiled in."""
    return plain_value(as_int(count), "a length") if count.value is None else count.value


def indexed(value: Any) -> Indexed | None:
    """The value as a sequence with positions, if it is one. An iterator is used up by this."""
    match value:
        case _ if not has_positions(value):
            return None
        case range() | Range():
            return _of_range(value)
        case TracedArray() | Tracer():
            if not value.ndim:
                raise ArgumentError("a scalar has no length, and cannot be iterated over")
            return Indexed(lambda: value.sizes[0], lambda position: value[as_int(position)])
        case Choice():
            return _of_arrays(value)
        case Flat():
            positions = indices(value.base.sizes)
            return Indexed(positions.stop, lambda position: value.base[positions.item(position)])
        case list() | tuple() if type(cast(Any, value)) in (list, tuple):
            return _of_items(value)
        case Lazy():
            return value.sequence if value.take() else None
        case _:
            return None


def has_positions(value: Any) -> bool:
    """Whether `indexed` would give a sequence."""
    if isinstance(value, range):
        return all(INT_MIN <= bound <= INT_MAX for bound in (value.start, value.stop))
    if isinstance(value, Lazy):
        return value.is_available
    if isinstance(value, Choice):
        return all(isinstance(option, TracedArray) and option.ndim > 0 for option in value.options.values())
    return isinstance(value, Range | TracedArray | Tracer | Flat) or type(value) in (list, tuple)


def _of_arrays(choice: Choice) -> Indexed:
    """The rows of whichever array a choice stands for."""

    def length(array: TracedArray) -> Any:
        return array.shape[0]

    count = arguments.integer(branching.by_cases(length, choice), "a length")
    return Indexed(lambda: count, lambda position: branching.by_cases(operator.getitem, choice, as_int(position)))


def _of_range(value: range | Range) -> Indexed:
    """The numbers of a range. With a step of 1, the positions are the numbers themselves."""
    given = value.start, value.stop, value.step
    start, stop, step = (arguments.integer(bound, "a bound of range") for bound in given)
    if step == 1:
        return Indexed(lambda: stop, as_int, start)
    sign = 1 - 2 * algebra.less(step, 0)
    count = current().shortened(algebra.ceildiv((stop - start) * sign, algebra.maximum(step, -step, 1)))
    low = max(min(start.bounds[0], stop.bounds[0]), INT_MIN)
    high = min(max(start.bounds[1], stop.bounds[1]), INT_MAX)

    def item(position: Expr) -> Any:
        found = as_int(start + position * step)
        return found.with_weak(True, (low, high)) if isinstance(found, Tracer) else found

    return Indexed(lambda: count, item)


def _of_items(items: Any) -> Indexed:
    is_short = heap.growing(heap.filled(items)) is None and len(items) <= LONG
    return Indexed(lambda: lists.length(items), lambda position: lists.item_at(items, position), ZERO, is_short)


def indices(sizes: Sequence[Expr]) -> Indexed:
    """Each index of an array, in row-major order."""
    count = algebra.product(sizes)
    return Indexed(lambda: count, lambda position: tuple(map(as_int, algebra.delinearize(position, sizes))))


def zipped(sequences: Sequence[Indexed]) -> Indexed:
    """`zip` of sequences, which is as long as the shortest."""
    return Indexed(
        lambda: algebra.minimum(*(each.extent() for each in sequences)),
        lambda position: tuple(each.at(position) for each in sequences),
        prefers_unrolling=any(each.prefers_unrolling for each in sequences),
    )


def backwards(sequence: Indexed) -> Indexed:
    extent = sequence.extent()

    def item(position: Expr) -> Any:
        return sequence.at(extent - 1 - position)

    return Indexed(lambda: extent, item, ZERO, sequence.prefers_unrolling)


def product(sequences: Sequence[Indexed]) -> Indexed:
    """`itertools.product` of sequences, in which the last varies fastest."""
    sizes = [each.length() for each in sequences]
    count = algebra.product(sizes)

    def item(position: Expr) -> tuple[Any, ...]:
        return tuple(each.at(k) for each, k in zip(sequences, algebra.delinearize(position, sizes), strict=True))

    return Indexed(lambda: count, item, ZERO, any(each.prefers_unrolling for each in sequences))
