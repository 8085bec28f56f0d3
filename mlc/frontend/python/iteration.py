"""Taking the items of anything that a `for` accepts."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

from mlc.base import algebra
from mlc.base.errors import UnsupportedError
from mlc.frontend.python import attributes, branching, errors, exports, heap, looping, sequences
from mlc.frontend.python.outlines import UNKNOWN, Outline
from mlc.frontend.python.session import call, session
from mlc.frontend.python.status import Exit, Status
from mlc.frontend.python.values import Choice, type_of
from mlc.frontend.tracing import arguments

MAX_GUARDED_ITEMS = 1000  # of an iterator of Python's, in a loop that only a run-time value ends


class Pushing(sequences.Once):
    """An iterator that is a loop itself, such as a generator expression. It runs its consumer's body for each item."""

    is_unnamed = False
    """Whether it is written right in the call that takes it, so that nothing else can ask for its other items."""

    def push(self, body: Callable[[Any], None], status: Status, outline: Outline) -> None:
        """Run `body` for each item, until the status says to leave."""
        raise NotImplementedError


def for_each(iterable: Any, body: Callable[[Any], None], status: Status, outline: Outline = UNKNOWN) -> None:
    """`for item in iterable: body(item)`, until the status says to leave."""

    def loop_over(value: Any) -> None:
        if isinstance(value, Pushing) and value.take():
            value.push(body, status, outline)
        elif (items := sequences.indexed(value)) is not None:

            def step(position: algebra.Expr) -> None:
                body(items.item(position))

            is_promised = any(value is each for each in session().pranges)
            loop = looping.Loop(step, status, items.start, items.stop, outline, items.prefers_unrolling, is_promised)
            looping.run(loop)
        else:
            _unroll(iterator_of(value), body, status)

    branching.by_cases(loop_over, iterable)


def _unroll(iterator: Iterator[Any], body: Callable[[Any], None], status: Status) -> None:
    """Trace the body once for each item. Once some paths have left the loop, each further item is under a branch."""
    guarded = 0
    for item in iterator:
        status.when(Exit.NONE, lambda item=item: body(item))
        status.rename(Exit.CONTINUE, Exit.NONE)
        if Exit.NONE not in status.exits:
            return
        if len(status.exits) > 1:
            guarded += 1
        if guarded > MAX_GUARDED_ITEMS:
            hint = "Loop over a range, an array or a list, or use while."
            raise UnsupportedError("a loop over this iterator is unrolled, and it does not seem to end", hint=hint)


def iterator_of(value: Any) -> Iterator[Any]:
    """An iterator over the items of an iterable, whose number must be known while tracing."""
    value = branching.resolved(value)
    if isinstance(value, Choice):
        raise value.refusal()
    if isinstance(value, sequences.Once):
        return value
    if (items := sequences.indexed(value)) is not None:
        return iter(items)
    if attributes.special_method(value, "__next__") is not None:
        return _by_calls(lambda _: call(attributes.special_method(value, "__next__")), StopIteration)
    if (method := attributes.special_method(value, "__iter__")) is not None and exports.is_interpreted(method):
        return iterator_of(call(method))
    if (method := attributes.special_method(value, "__getitem__")) is not None and not hasattr(value, "__iter__"):
        return _by_calls(lambda position: call(method, position), IndexError)
    if isinstance(value, Iterator):
        if heap.source_of(value) is not None:
            raise exports.changes_state("this iterator outlives the jitted function")
        sequences.require_own(heap.record_of(value).birth, f"this {type_of(cast(Any, value)).__name__}")
    elif not isinstance(value, dict | tuple):
        value = exports.Loan().protected(value)
    iterator = errors.natively(iter, heap.filled(value))
    return _by_calls(lambda _: exports.adopted(errors.natively(next, iterator)), StopIteration)


def _by_calls(step: Callable[[int], Any], end: type[Exception]) -> Iterator[Any]:
    """The results of `step(0)`, `step(1)` and so on, until it raises `end`."""
    for position in itertools.count():
        try:
            item = step(position)
        except end:
            return
        yield item


def unpacked(value: Any, count: int) -> list[Any]:
    """The items of a value that is unpacked into `count` targets. The program raises if it has more or fewer."""
    if type_of(value) is tuple and len(value) == count:
        return list(value)
    items = None if isinstance(value, sequences.Once) else sequences.indexed(value)
    if items is not None and items.length().value is None:
        arguments.require_equal(items.length(), algebra.expr(count), "cannot unpack {0} values into {1} names")
        return [items.at(algebra.expr(position)) for position in range(count)]
    found = list(itertools.islice(iterator_of(value), count + 1))
    if len(found) > count:
        errors.throw(ValueError(f"too many values to unpack (expected {count})"))
    if len(found) < count:
        errors.throw(ValueError(f"not enough values to unpack (expected {count}, got {len(found)})"))
    return found
