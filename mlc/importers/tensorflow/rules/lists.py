"""TensorList and TensorArray.

A TensorArray is mutable, but each use of it takes a `flow` from the use before, to keep them in order. So the flow can
stand for the list as it is at that point, and the handle only says whether the list may grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mlc.base import algebra
from mlc.base.dtypes import I32, DType
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.lists import Stack
from mlc.importers.operators import lookups
from mlc.importers.tensorflow.operators import Site, operator
from mlc.importers.tensorflow.protos import Pattern
from mlc.importers.tensorflow.slots import Slots
from mlc.importers.values import Value, expressions, integers, symbolic, tensor

_List: TypeAlias = Stack | Slots
_Element: TypeAlias = Sequence[Any] | None  # the sizes of an element, with None for an unknown size or rank

# A file with one of these may well have elements that differ in size, and no list declares whether its own do.
_ON_RAGGED_LISTS = ("TensorListConcat", "TensorListConcatV2", "TensorArrayConcatV3")


@dataclass(frozen=True)
class _Handle:
    """The handle of a TensorArray, which says only whether a write past the end makes it grow."""

    grows: bool


def _element(shape: Value) -> _Element:
    """The sizes in an `element_shape` operand, in which -1 is an unknown size, or by itself an unknown rank."""
    if not shape.ndim or not isinstance(shape.size, int):
        return None
    return [n if algebra.proves_le(0, e) else None for n, e in zip(integers(shape), expressions(shape), strict=True)]


def _new(site: Site, length: Any, dtype: DType, element: _Element, *, is_ragged: bool = False) -> _List:
    """A list of unwritten elements: `Slots` if they may differ in size, and otherwise a `Stack`."""
    is_ragged = is_ragged or any(name in site.functions.operators for name in _ON_RAGGED_LISTS)
    if is_ragged and (element is None or any(size is None for size in element)):
        return Slots.reserve(length, dtype)
    return Stack.reserve(length, dtype, element)


def _shaped(items: _List, element: _Element) -> _List:
    """The list as a reader sees it. One that has no shape for its elements yet has zeros of the shape `element`."""
    is_blank = not items.is_shaped if isinstance(items, Stack) else items.pattern is None
    return Stack.reserve(items.length, items.dtype, element) if is_blank else items


def _position(index: Value) -> Any:
    (position,) = integers(index)
    arguments.require(position >= 0, "the index of a list cannot be negative", "bounds")
    return position


def _shortened(items: _List, length: Any) -> _List:
    if isinstance(items, Stack):
        return replace(items, rows=items.rows[:length])
    return replace(items, table=items.table[:length])


def _gathered(items: _List, indices: Tracer, element: _Element) -> Tracer:
    items = _shaped(items, element)
    indices = lookups.not_negative(indices)
    return items.get(indices) if isinstance(items, Stack) else items.picked(indices).stacked()


def _concatenated(items: _List, element: _Element) -> tuple[Tracer, Tracer]:
    """The elements joined along their first axis, and the size of each along it."""
    if isinstance(items := _shaped(items, element), Slots):
        return items.concatenated(0), items.table[:, 1]
    count, length, *inner = items.stacked().sizes
    return ops.reshape(items.rows, (count * length, *inner)), ops.broadcast(ops.from_expr(length), (count,))


@operator("TensorListReserve", folds=False)
def reserve(shape: Value, length: Value, *, element_dtype: DType, site: Site) -> _List:
    return _new(site, integers(length)[0], element_dtype, _element(shape))


@operator("EmptyTensorList", folds=False)
def empty(shape: Value, limit: Value, *, element_dtype: DType, site: Site) -> _List:
    return _new(site, 0, element_dtype, _element(shape))


@operator("TensorListFromTensor", folds=False)
def from_tensor(x: Tracer, shape: Value) -> _List:
    return Stack(arguments.require_rank(x, "TensorListFromTensor", 1))


@operator("TensorListSplit", folds=False)
def split(x: Tracer, shape: Value, lengths: Tracer) -> _List:
    return Slots.split(x, lengths)


@operator("TensorListLength", folds=False)
def length(items: _List) -> Value:
    return symbolic(items.length, I32)


@operator("TensorListElementShape", folds=False)
def element_shape(items: _List, *, shape_type: DType) -> Value:
    if isinstance(items, Slots):
        return symbolic(-1 if items.pattern is None else [-1 if n is None else n for n in items.pattern], shape_type)
    return symbolic(items.rows.sizes[1:] if items.is_shaped else -1, shape_type)


@operator("TensorListGetItem", folds=False)
def get_item(items: _List, index: Value, shape: Value) -> Tracer:
    return _shaped(items, _element(shape)).get(_position(index))


@operator("TensorListSetItem", folds=False)
def set_item(items: _List, index: Value, item: Tracer, *, resize_if_index_out_of_bounds: bool = False) -> _List:
    position = _position(index)
    return (items.grown(position + 1) if resize_if_index_out_of_bounds else items).set(position, item)


@operator("TensorListPushBack", folds=False)
def push_back(items: _List, item: Tracer) -> _List:
    return items.append(item)


@operator("TensorListPopBack", results="output_handle tensor", folds=False)
def pop_back(items: _List, shape: Value) -> tuple[_List, Tracer]:
    return _shortened(items, -1), _shaped(items, _element(shape)).get(-1)


@operator("TensorListResize", folds=False)
def resize(items: _List, size: Value) -> _List:
    wanted = _position(size)
    return _shortened(items.grown(wanted), wanted)


@operator("TensorListStack", folds=False)
def stack(items: _List, shape: Value, *, num_elements: int = -1) -> Tracer:
    rows = _shaped(items, _element(shape)).stacked()
    if num_elements < 0:
        return rows
    return arguments.with_shape(rows, ops.resized(rows.sizes, 0, num_elements), "the list and its num_elements")


@operator("TensorListGather", folds=False)
def gather(items: _List, indices: Tracer, shape: Value) -> Tracer:
    return _gathered(items, indices, _element(shape))


@operator("TensorListScatterIntoExistingList", folds=False)
def scatter_into(items: _List, rows: Tracer, indices: Tracer) -> _List:
    return items.grown(fn.max(indices, initial=-1) + 1).set(lookups.not_negative(indices), rows)


@operator("TensorListScatter", "TensorListScatterV2", folds=False)
def scatter(rows: Tracer, indices: Tracer, shape: Value, length: Value | None = None) -> _List:
    least = 0 if length is None else fn.maximum(tensor(length), 0)
    return scatter_into(Stack.reserve(least, rows.dtype, rows.shape[1:]), rows, indices)


@operator("TensorListConcat", results="tensor lengths", folds=False)
def concat(items: _List, *, element_shape: Pattern = None) -> tuple[Tracer, Tracer]:
    return _concatenated(items, element_shape)


@operator("TensorListConcatV2", results="tensor lengths", folds=False)
def concat_v2(items: _List, shape: Value, leading_sizes: Value) -> tuple[Tracer, Tracer]:
    return _concatenated(items, _element(shape))


@operator("TensorArrayV3", results="handle flow", folds=False)
def array(
    size: Value,
    *,
    dtype: DType,
    element_shape: Pattern = None,
    dynamic_size: bool = False,
    identical_element_shapes: bool = False,
    site: Site,
) -> tuple[_Handle, _List]:
    if identical_element_shapes:
        return _Handle(dynamic_size), Stack.reserve(integers(size)[0], dtype, element_shape)
    return _Handle(dynamic_size), _new(site, integers(size)[0], dtype, element_shape, is_ragged=True)


@operator("TensorArraySizeV3", folds=False)
def array_size(handle: _Handle, flow: _List) -> Value:
    return length(flow)


@operator("TensorArrayReadV3", folds=False)
def array_read(handle: _Handle, index: Value, flow: _List) -> Tracer:
    return flow.get(_position(index))


@operator("TensorArrayWriteV3", folds=False)
def array_write(handle: _Handle, index: Value, item: Tracer, flow: _List) -> _List:
    return set_item(flow, index, item, resize_if_index_out_of_bounds=handle.grows)


@operator("TensorArrayGatherV3", folds=False)
def array_gather(handle: _Handle, indices: Tracer, flow: _List, *, element_shape: Pattern = None) -> Tracer:
    return _gathered(flow, indices, element_shape)


@operator("TensorArrayScatterV3", folds=False)
def array_scatter(handle: _Handle, indices: Tracer, rows: Tracer, flow: _List) -> _List:
    return scatter_into(flow, rows, indices) if handle.grows else flow.set(lookups.not_negative(indices), rows)


@operator("TensorArrayConcatV3", results="value lengths", folds=False)
def array_concat(handle: _Handle, flow: _List, *, element_shape_except0: Pattern = None) -> tuple[Tracer, Tracer]:
    return _concatenated(flow, None if element_shape_except0 is None else (None, *element_shape_except0))


@operator("TensorArraySplitV3", folds=False)
def array_split(handle: _Handle, x: Tracer, lengths: Tracer, flow: _List) -> _List:
    return Slots.split(x, lengths)


@operator("TensorArrayCloseV3", folds=False)
def array_close(handle: _Handle) -> tuple[()]:
    return ()
