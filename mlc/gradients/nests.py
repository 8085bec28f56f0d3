"""The numbers in a user's arguments and results, which may lie in tuples, lists, dicts and objects."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mlc.base.dtypes import is_inexact
from mlc.base.errors import ArgumentError
from mlc.frontend.arrays.array import TracedArray, frozen, thawed
from mlc.frontend.python import branching, copying, heap, lists, programs
from mlc.frontend.python.values import Choice, type_of
from mlc.frontend.tracing import promotion, trees
from mlc.frontend.tracing.trace import library_code
from mlc.frontend.tracing.tracer import Traced, Tracer

_NUMBERS = (Traced, int, float, complex, np.number, np.bool)


def tracer_of(number: Any) -> Tracer:
    """The present elements of an array or a number. One of Python's own stays weak."""
    with library_code():
        operand = promotion.operand(frozen(number))
        return promotion.array(operand).with_weak(promotion.is_weak(operand))


def like(number: Any, x: Tracer) -> Any:
    """The tensor as the same kind of value: a NumPy scalar, a Python number, or an array that is laid out alike."""
    if isinstance(number, TracedArray):
        return TracedArray.holding(x, number.layout)
    return x.with_weak(number.weak if isinstance(number, Tracer) else not isinstance(number, np.generic))


def _mapped(
    function: Callable[[Any, bool], Any], value: Any, around: tuple[int, ...] = (), is_field: bool = False
) -> Any:
    """A copy of a value, with `function(number, is_field)` in place of each array and number.

    `is_field` says whether the number lies in an object. `around` holds the ids of its containers, to stop at a cycle.
    """
    value = heap.filled(branching.resolved(value))
    if isinstance(value, Choice):
        value = programs.as_arrays(value)
    if isinstance(value, _NUMBERS):
        return function(value, is_field)
    if id(value) in around:
        return value
    is_object = not isinstance(value, tuple | list | dict)
    inside = (*around, id(value))
    made = copying.copied(value, lambda item: _mapped(function, item, inside, is_field or is_object))
    return value if made is NotImplemented else made


def private_copy(value: Any) -> Any:
    """A copy whose arrays a function can write without changing the caller's."""

    def copied(number: Any, is_field: bool) -> Any:
        return like(number, tracer_of(number)) if isinstance(number, TracedArray) else number

    return _mapped(copied, value)


class Parameters:
    """What a function is differentiated by: every float and complex number in a value."""

    def __init__(self, value: Any) -> None:
        self._value = _with_lengths(value)
        self.tensors: list[Tracer] = []
        _mapped(self._collect, self._value)

    def _collect(self, number: Any, is_field: bool) -> Any:
        """An object may hold counts and flags too, which get no derivative."""
        x = tracer_of(number)
        if is_inexact(x.dtype):
            self.tensors.append(x)
        elif not is_field:
            hint = "Pass floats, or leave this argument out of argnums."
            raise ArgumentError(f"a derivative is by floats or complex numbers, not by {x.dtype}", hint=hint)
        return number

    def _rebuilt(
        self, tensors: Iterable[Tracer], each: Callable[[Any, Tracer], Any], other: Callable[[Any], Any]
    ) -> Any:
        given = iter(tensors)

        def replaced(number: Any, is_field: bool) -> Any:
            return each(number, next(given)) if is_inexact(tracer_of(number).dtype) else other(number)

        return _mapped(replaced, self._value)

    def replaced(self, tensors: Iterable[Tracer]) -> Any:
        """The value with these tensors in place of its own."""
        return self._rebuilt(tensors, like, private_copy)

    def derivative(self, tensors: Iterable[Tracer]) -> Any:
        """Arrays in the form of the value."""
        return self._rebuilt(tensors, lambda number, x: thawed(x.with_weak(False)), lambda number: None)


def _with_lengths(value: Any) -> Any:
    """A list of numbers has a derivative for each item, so its length must be known."""
    value = heap.filled(value)
    if heap.growing(value) is not None:
        return heap.made(lists.static_items(value))
    return trees.mapped_once(_with_lengths, value) if isinstance(value, tuple | list | dict) else value


def results(returned: Any) -> tuple[list[Tracer], trees.Structure]:
    """The tensors that a function has given, and how they are nested."""
    leaves, structure = trees.flatten(programs.as_arrays(returned))
    for leaf in leaves:
        if not isinstance(leaf, _NUMBERS):
            raise ArgumentError(f"a function that is differentiated must give arrays, not a {type(leaf).__name__}")
    return list(map(tracer_of, leaves)), structure


def built(structure: trees.Structure, tensors: Sequence[Any]) -> Any:
    return structure.build(thawed(list(tensors)))


def is_pair(value: Any) -> bool:
    return issubclass(type_of(value), tuple | list) and len(heap.filled(value)) == 2
