"""Sequences and optionals, which exist only inside a graph.

A sequence is a tuple of values for as long as its length is static. Once it meets control flow or a position that is
computed at run time, it becomes a `Ragged`, which is made of tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mlc.base.dtypes import I64, DType
from mlc.base.errors import ArgumentError, BoundsError, DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import flow, values
from mlc.importers.lists import Ragged
from mlc.importers.onnx.node import ALL, Declared, Node, as_tensor, dtype_of, rule, scalar_integer
from mlc.importers.values import Value

_MAX_UNROLLED = 64  # pieces of a split


@dataclass(frozen=True, eq=False)
class Items:
    """A sequence of static length."""

    elements: tuple[Value, ...]
    dtype: DType

    @property
    def length(self) -> int:
        return len(self.elements)


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional. An empty one may still have a value, which stands in where control flow needs one of its type."""

    is_present: Value
    value: Any


List: TypeAlias = Items | Ragged


def as_list(value: Any) -> List:
    if not isinstance(value, Items | Ragged):
        raise ArgumentError("the input must be a sequence")
    return value


def ragged(items: List) -> Ragged:
    return items if isinstance(items, Ragged) else Ragged.of([values.tensor(x) for x in items.elements], items.dtype)


def _static_position(items: List, position: Any, slack: int = 0) -> int | None:
    """A position counted from the front, or None unless both it and the length are static.

    It may lie `slack` places past the last element. One that is out of range raises, except inside control flow, where
    it may never be reached and so gives None.
    """
    if not isinstance(items, Items) or not isinstance(position, int):
        return None
    if -items.length <= position < items.length + slack:
        return position + items.length if position < 0 else position
    if current().is_nested:
        return None
    raise BoundsError(f"position {position} is out of range for a sequence of length {items.length}")


@rule("SequenceEmpty", folds=False)
def empty(node: Node) -> Items:
    return Items((), dtype_of(node.integer("dtype", 1), "the sequence"))


@rule("SequenceConstruct", values=ALL, folds=False)
def construct(node: Node, *elements: Value) -> Items:
    return Items(elements, elements[0].dtype)


@rule("SequenceLength", values=ALL)
def length(node: Node, items: Any) -> Value:
    return values.symbolic(as_list(items).length)


def _element(items: List, position: Any) -> Value:
    if isinstance(items, Items) and (k := _static_position(items, position)) is not None:
        return items.elements[k]
    return ragged(items).get(position)


@rule("SequenceAt", values=ALL)
def at(node: Node, items: Any, position: Value) -> Value:
    return _element(as_list(items), scalar_integer(position))


@rule("SequenceInsert", values=ALL)
def insert(node: Node, items: Any, x: Value, position: Value | None = None) -> List:
    items = as_list(items)
    index = None if position is None else scalar_integer(position)
    if x.dtype != items.dtype:
        raise ArgumentError(f"a sequence of {items.dtype} cannot take an element of {x.dtype}")
    if (k := _static_position(items, items.length if index is None else index, 1)) is not None:
        return Items((*items.elements[:k], x, *items.elements[k:]), items.dtype)
    return ragged(items).insert(as_tensor(x, "the element"), index)


@rule("SequenceErase", values=ALL)
def erase(node: Node, items: Any, position: Value | None = None) -> List:
    items = as_list(items)
    index = -1 if position is None else scalar_integer(position)
    if (k := _static_position(items, index)) is not None:
        return Items((*items.elements[:k], *items.elements[k + 1 :]), items.dtype)
    return ragged(items).erase(index)


@rule("ConcatFromSequence", values=ALL)
def concatenate(node: Node, items: Any) -> Tracer:
    items = as_list(items)
    axis = node.integer("axis")
    stacks = bool(node.integer("new_axis", 0))
    if isinstance(items, Items):
        return (fn.stack if stacks else fn.concatenate)([values.tensor(x) for x in items.elements], axis)
    return items.concatenated(axis, new_axis=stacks)


@rule("SplitToSequence", values=[1], folds=False)
def split(node: Node, x: Tracer, sizes: Value | None = None) -> List:
    """Cut an axis into a sequence of pieces, which by default have one element each.

    `sizes` has the size of each piece, or is a scalar for all of them but a shorter last one.
    """
    axis = arguments.axis(node.integer("axis", 0), x.ndim)
    keeps = node.integer("keepdims", 1)  # it counts only without the sizes
    before = [slice(None)] * axis
    whole = x.shape[axis]
    if sizes is None:
        return _collected(whole, x.dtype, lambda k: x[(*before, slice(k, k + 1) if keeps else k)])
    if not sizes.ndim:
        each = scalar_integer(sizes)
        arguments.require(each > 0, "the size of a piece must be positive")
        return _collected((whole + each - 1) // each, x.dtype, lambda k: x[(*before, slice(k * each, (k + 1) * each))])
    lengths = ops.cast(arguments.require_rank(values.tensor(sizes), "SplitToSequence's split", 1, 1), I64)
    arguments.require(fn.all(lengths >= 0) & (lengths.sum() == whole), "the pieces do not cover the axis", "shape")
    cuts = values.folded(lambda: fn.cumulative_sum(values.tensor(sizes), include_initial=True), [sizes])

    def piece(k: Any) -> Tracer:
        bounds = cuts if isinstance(k, int) else values.tensor(cuts)
        return x[(*before, slice(bounds[k], bounds[k + 1]))]

    return _collected(lengths.shape[0], x.dtype, piece)


def _collected(count: Any, dtype: DType, element: Callable[[Any], Tracer]) -> List:
    """The sequence of `element(k)` for each k below `count`. It is unrolled if the count is static and small."""
    if isinstance(count, int) and count <= _MAX_UNROLLED:
        return Items(tuple(map(element, range(count))), dtype)
    return flow.fori_loop(0, count, lambda k, lists: [lists[0].insert(element(k))], [Ragged.empty(dtype)])[0]


@rule("SequenceMap", values=ALL)
def map_(node: Node, first: Any, *others: Any) -> list[List]:
    """Apply the body at each position of the sequences. An operand that is no sequence is passed whole each time."""
    body = node.graph("body")
    count = as_list(first).length
    operands = [first, *others]
    for other in (x for x in others if isinstance(x, Items | Ragged)):
        arguments.require(other.length == count, "the sequences differ in length", "shape")

    def results(k: Any) -> list[Value]:
        return body(*(_element(x, k) if isinstance(x, Items | Ragged) else x for x in operands), iteration=k)

    if isinstance(count, int) and count:
        return [Items(column, column[0].dtype) for column in zip(*map(results, range(count)), strict=True)]
    empties = [Ragged.empty(dtype_of(declared.code, "an output of the body")) for declared in body.outputs]

    def iteration(k: Any, lists: list[Ragged]) -> list[Ragged]:
        return [items.insert(as_tensor(x, "an output of the body")) for items, x in zip(lists, results(k), strict=True)]

    return list(empties if isinstance(count, int) else flow.fori_loop(0, count, iteration, empties))


def _stand_in(declared: Declared) -> Any:
    """A placeholder of this type for an empty optional to hold, or None if too little of the type is known."""
    if declared.containers == ("sequence",):
        return Items((), dtype_of(declared.code, "the optional"))
    if declared.containers or declared.shape is None:
        return None
    return np.zeros([0] * len(declared.shape), dtype_of(declared.code, "the optional"))


@rule("Optional", values=ALL, folds=False)
def optional(node: Node, x: Any = None) -> Maybe:
    node.ignore("type")  # an operand has its own
    return Maybe(np.array(x is not None), _stand_in(node.declared("type")) if x is None else x)


def as_optional(x: Any) -> Maybe:
    return x if isinstance(x, Maybe) else Maybe(np.array(x is not None), x)


@rule("OptionalHasElement", values=ALL, folds=False)
def has_element(node: Node, x: Any = None) -> Value:
    return as_optional(x).is_present


@rule("OptionalGetElement", values=ALL, folds=False)
def get_element(node: Node, x: Any) -> Any:
    maybe = as_optional(x)
    if maybe.value is None:
        raise DomainError("the optional is empty")
    flag = maybe.is_present
    arguments.require(bool(flag) if values.is_known(flag) else values.tensor(flag), "the optional is empty")
    return maybe.value


def packed(held: list[Any]) -> list[Any]:
    """Values as `flow` takes them: for each, whether it is present if it is an optional, then a tensor or a list."""
    flat: list[Any] = []
    for x in held:
        flag, x = (x.is_present, x.value) if isinstance(x, Maybe) else (None, x)
        if x is None:
            raise UnsupportedError("an empty optional that meets control flow needs a type with a rank")
        flat += [flag, ragged(x) if isinstance(x, Items | Ragged) else as_tensor(x, "a value of a loop or a branch")]
    return flat


def unpacked(flat: list[Any]) -> list[Any]:
    """The values that `packed` turned into this list."""
    return [x if flag is None else Maybe(flag, x) for flag, x in zip(flat[::2], flat[1::2], strict=True)]
