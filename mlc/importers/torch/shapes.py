"""The operators that make tensors, or move their elements. A tensor here is a value, so a view is like a copy."""

import operator
from collections.abc import Sequence
from typing import Any

from mlc.base import algebra, dtypes
from mlc.base.dtypes import F64, I64
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.arrays.reinterpreting import reinterpret
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import array
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.padding import padded
from mlc.importers.operators.slicing import split_by_sizes
from mlc.importers.torch import symbols, tensors
from mlc.importers.torch.interpreter import Call, converted, rule, shape, with_axis


@rule("alias", "clone", "_to_copy", "lift_fresh_copy", "lift_fresh", "prims.convert_element_type", "prims.view_of")
def _same(call: Call, x: Tracer, *layout: Any, **options: Any) -> Tracer:
    """The result's dtype says all that matters."""
    return x


@rule("detach")
def _detach(call: Call, x: Tracer) -> Tracer:
    return ops.stop_gradient(x)


@rule("copy")
def _copy(call: Call, x: Tracer, source: Any, non_blocking: bool = False) -> Tracer:
    return ops.broadcast(converted(source, call.dtype), x.sizes)


@rule("full")
def _full(call: Call, size: Sequence[Any], value: Any, **options: Any) -> Tracer:
    return ops.broadcast(converted(value, call.dtype), shape(size))


@rule("empty", "empty_strided", "empty_permuted")
def _empty(call: Call, size: Sequence[Any], *layout: Any, **options: Any) -> Tracer:
    return _full(call, size, 0)


@rule("full_like", "fill")
def _full_like(call: Call, x: Tracer, value: Any, **options: Any) -> Tracer:
    return ops.broadcast(converted(value, call.dtype), x.sizes)


@rule("empty_like")
def _empty_like(call: Call, x: Tracer, **options: Any) -> Tracer:
    return _full_like(call, x, 0)


@rule("scalar_tensor")
def _scalar(call: Call, value: Any, **options: Any) -> Tracer:
    return converted(value, call.dtype)


@rule("arange")
def _arange(call: Call, *bounds: Any, **options: Any) -> Tracer:
    """Each element is start + i * step, in 64 bits."""
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(count := call.fake.shape[0], int):
        length = algebra.expr(count)
    else:
        is_whole = not any(dtypes.is_float(array(x).dtype) for x in bounds)
        exact = -((start - stop) // step) if is_whole else converted(fn.ceil((stop - start) / step), I64)
        length = arguments.count(exact, "the length of arange")
    wide = F64 if dtypes.is_float(call.dtype) else I64
    return converted(start, wide) + ops.iota((length,), 0, wide) * converted(step, wide)


@rule("prims.iota")
def _iota(call: Call, length: Any, *, start: Any, step: Any, **options: Any) -> Tracer:
    return start + ops.iota(shape([length])) * step


@rule("view.default", "_unsafe_view", "reshape", "_reshape_alias")
def _view(call: Call, x: Tracer, size: Sequence[Any], *stride: Any) -> Tracer:
    return fn.reshape(x, tuple(size))


@rule("view.dtype")
def _view_as_dtype(call: Call, x: Tracer, dtype: Any) -> Tracer:
    return reinterpret(x, x.dtype, call.dtype)


@rule("permute", "prims.transpose")
def _permute(call: Call, x: Tracer, dims: Sequence[int]) -> Tracer:
    return fn.transpose(x, tuple(dims))


@rule("expand")
def _expand(call: Call, x: Tracer, size: Sequence[Any], implicit: bool = False) -> Tracer:
    """A size of -1 stays as it is."""
    new_axes = len(size) - x.ndim
    sizes = [x.shape[axis] if isinstance(n, int) and n == -1 else n for axis, n in enumerate(size, -new_axes)]
    return ops.broadcast(x, shape(sizes))


@rule("prims.broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Tracer, size: Sequence[Any], dims: Sequence[int]) -> Tracer:
    return ops.broadcast(ops.expand(x, [axis for axis in range(len(size)) if axis not in dims]), shape(size))


@rule("unsqueeze")
def _unsqueeze(call: Call, x: Tracer, dim: int) -> Tracer:
    return fn.expand_dims(x, dim)


@rule("squeeze", "prims.squeeze")
def _squeeze(call: Call, x: Tracer, dims: int | Sequence[int] | None = None) -> Tracer:
    """An axis whose size is not 1 stays."""
    axes = arguments.axes(dims, x.ndim) if x.ndim else []
    return ops.reshape(x, [size for axis, size in enumerate(x.sizes) if axis not in axes or size != 1])


def _on_axis(x: Tracer, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * arguments.axis(dim, x.ndim), index)


def _between(x: Tracer, dim: int, start: Any, end: Any, step: Any) -> tuple[Any, ...]:
    is_open = isinstance(end, int) and end == algebra.INT_MAX
    return _on_axis(x, dim, slice(start, None if is_open else end, step))


@rule("slice")
def _slice(call: Call, x: Tracer, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Tracer:
    return x[_between(x, dim, start, end, step)]


@rule("slice_scatter")
def _slice_scatter(
    call: Call, x: Tracer, source: Tracer, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tracer:
    return x.at[_between(x, dim, start, end, step)].set(converted(source, x.dtype))


@rule("select")
def _select(call: Call, x: Tracer, dim: int, index: Any) -> Tracer:
    return x[_on_axis(x, dim, index)]


@rule("select_scatter")
def _select_scatter(call: Call, x: Tracer, source: Tracer, dim: int, index: Any) -> Tracer:
    return x.at[_on_axis(x, dim, index)].set(converted(source, x.dtype))


@rule("split_with_sizes")
def _split(call: Call, x: Tracer, sizes: Sequence[Any], dim: int = 0) -> list[Tracer]:
    return split_by_sizes(x, sizes, dim)


@rule("cat")
def _cat(call: Call, pieces: Sequence[Tracer], dim: int = 0) -> Tracer:
    """An empty vector may stand beside tensors of any rank."""
    fitting = [converted(x, call.dtype) for x in pieces if x.ndim == call.fake.ndim]
    return fn.concatenate(fitting, dim if call.fake.ndim > 1 else 0)


@rule("flip", "prims.rev")
def _flip(call: Call, x: Tracer, dims: Sequence[int]) -> Tracer:
    return fn.flip(x, tuple(dims)) if x.ndim else x


@rule("repeat")
def _repeat(call: Call, x: Tracer, repeats: Sequence[Any]) -> Tracer:
    return fn.tile(x, tuple(repeats))


@rule("diagonal")
def _diagonal(call: Call, x: Tracer, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tracer:
    return fn.diagonal(x, offset, dim1, dim2)


@rule("diagonal_scatter")
def _diagonal_scatter(call: Call, x: Tracer, source: Tracer, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tracer:
    steps = ops.iota(source.sizes[-1:])
    index = (..., steps + max(-offset, 0), steps + max(offset, 0))
    updated = fn.moveaxis(x, (dim1, dim2), (-2, -1)).at[index].set(converted(source, x.dtype))
    return fn.moveaxis(updated, (-2, -1), (dim1, dim2))


@rule("unfold")
def _unfold(call: Call, given: Tracer, dim: int, size: Any, step: int) -> Tracer:
    x, axis = with_axis(given, dim)
    return ops.slide(x, [axis], shape([size]), [step], [1])


@rule("constant_pad_nd")
def _pad(call: Call, x: Tracer, pad: Sequence[Any], value: Any = 0) -> Tracer:
    """The widths come in pairs, from the last axis to the first."""
    widths = [arguments.integer(n, "a width") for n in (*pad, *[0] * (2 * x.ndim - len(pad)))]
    return padded(x, converted(value, x.dtype), widths[-2::-2], widths[::-2])


class _Memory:
    """The memory that a node's first operand has in PyTorch: that of the tensor which it is a view of."""

    def __init__(self, call: Call, owner: Any) -> None:
        fake = owner.meta["val"]
        order = tensors.memory_order(fake)
        if order is None or fake.dtype != call.fake.dtype:
            raise UnsupportedError(
                "as_strided is not supported on a tensor that has gaps, or is viewed as another dtype"
            )
        self._call = call
        self._order = order
        self._start = symbols.evaluated(call, fake.storage_offset())
        self._ordered = ops.transpose(call.values[owner], order)
        self.elements = ops.flatten(self._ordered)

    def positions(self, size: Sequence[Any], stride: Sequence[Any], offset: Any) -> Tracer:
        if offset is None:
            offset = symbols.evaluated(self._call, self._call.node.args[0].meta["val"].storage_offset())
        sizes = shape(size)
        arguments.require(offset >= self._start, "as_strided cannot reach outside its tensor", "bounds")
        positions = ops.broadcast(converted(offset - self._start, I64), sizes)
        for axis, step in enumerate(stride):
            positions = positions + ops.iota(sizes, axis) * step
        return positions

    def holding(self, elements: Tracer) -> Tracer:
        """The tensor, if its memory had these elements."""
        return ops.move_axes(ops.reshape(elements, self._ordered.sizes), range(len(self._order)), self._order)


@rule("as_strided")
def _as_strided(call: Call, x: Tracer, size: Sequence[Any], stride: Sequence[Any], offset: Any = None) -> Tracer:
    memory = _Memory(call, viewed(call.node.args[0]))
    return memory.elements[memory.positions(size, stride, offset)]


@rule("as_strided_scatter")
def _as_strided_scatter(
    call: Call, x: Tracer, source: Tracer, size: Sequence[Any], stride: Sequence[Any], offset: Any = None
) -> Tracer:
    memory = _Memory(call, call.node.args[0])
    return memory.holding(memory.elements.at[memory.positions(size, stride, offset)].set(source))


def is_view(node: Any) -> bool:
    """Whether a node's result shares the memory of its first operand."""
    if node.op != "call_function":
        return False
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or str(node.target) == "aten._unsafe_view.default"


def viewed(node: Any) -> Any:
    """The node that owns a node's memory."""
    while is_view(node):
        node = node.args[0]
    return node
