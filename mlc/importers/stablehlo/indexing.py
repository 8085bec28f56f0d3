"""`gather` and `scatter`, which both address one window of an array for each vector of start indices.

A gather moves a window that sticks out back inside. A scatter drops such a window whole, as XLA does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mlc.base import algebra, dtypes
from mlc.base.algebra import ONE, Shape
from mlc.base.dtypes import BOOL, I32, I64
from mlc.base.functions import Combiner
from mlc.frontend import functions as fn
from mlc.frontend.arrays import masks
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.functions import reductions
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.stablehlo.interpreter import OPERATORS, Body, Call, clamped_starts, computes, sizes
from mlc.importers.values import Value, tensor

_COMBINERS = {
    "add": Combiner.ADD,
    "multiply": Combiner.MUL,
    "minimum": Combiner.MIN,
    "maximum": Combiner.MAX,
    "or": Combiner.OR,
    "and": Combiner.AND,
}


def combiner_of(body: Body) -> Combiner | None:
    """The combiner that a body of two scalars is, if it is one."""
    if len(body.region.parameters) != 2:
        return None
    (formula,) = body.region.formulas("ab")
    return next((kind for name, kind in _COMBINERS.items() if formula in (f"{name}(a, b)", f"{name}(b, a)")), None)


@dataclass
class _Windows:
    """Windows of one shape in an array, one for each position in a batch."""

    x: Tracer
    shape: Shape
    batch: Shape
    starts: dict[int, Tracer]  # by axis, each with the shape of the batch. On other axes a window starts at 0

    @staticmethod
    def at(x: Tracer, shape: Shape, indices: Tracer, vector_axis: int, axes: Sequence[int]) -> "_Windows":
        """The vectors along one axis of the indices hold the starts on these axes of the array."""
        if vector_axis == indices.ndim:
            indices = ops.expand(indices, [vector_axis])
        vectors = ops.move_axes(_signed(indices, x), [vector_axis], [0])
        return _Windows(x, shape, vectors.sizes[1:], {axis: vectors[k] for k, axis in enumerate(axes)})

    def pair_axes(self, axes: Sequence[int], index_axes: Sequence[int], vector_axis: int) -> None:
        """On each of these axes, a window starts at its own position along an axis of the indices."""
        for axis, index_axis in zip(axes, index_axes, strict=True):
            self.starts[axis] = ops.iota(self.batch, index_axis - 1 if index_axis > vector_axis else index_axis)

    def _last_start(self, axis: int) -> Tracer:
        return ops.from_expr(self.x.sizes[axis] - self.shape[axis], self.starts[axis].dtype)

    def are_inside(self) -> Tracer:
        inside = ops.full(self.batch, True, BOOL)
        for axis, start in self.starts.items():
            inside = inside & (start >= 0) & (start <= self._last_start(axis))
        return inside

    def clamped_start(self, axis: int) -> Tracer:
        return ops.apply("max", ops.apply("min", self.starts[axis], self._last_start(axis)), self._zero(axis))

    def _zero(self, axis: int) -> Tracer:
        return ops.scalar(0, self.starts[axis].dtype)

    @property
    def is_single(self) -> bool:
        return all(size == 1 for size in self.batch)

    def corner(self) -> list[algebra.Expr]:
        """Where a single window starts, once it is clamped."""
        corner = [algebra.ZERO] * self.x.ndim
        for axis, start in self.starts.items():
            corner[axis] = current().expr(ops.reshape(start, ()))
        return clamped_starts(self.x, corner, self.shape)

    @property
    def indexed_axes(self) -> list[int]:
        """The axes that need indices. Along the others every window is the whole array."""
        return [axis for axis, size in enumerate(self.shape) if size != self.x.sizes[axis]]

    @property
    def order(self) -> list[int]:
        """The windows' axes, in the order in which `ten.gather` and `ten.scatter` have them after the batch."""
        return [*self.indexed_axes, *(axis for axis in range(self.x.ndim) if axis not in self.indexed_axes)]

    @property
    def extents(self) -> Shape:
        """The sizes along the indexed axes, without those of 1."""
        return tuple(self.shape[axis] for axis in self.indexed_axes if self.shape[axis] != 1)

    def spread(self, per_window: Tracer) -> Tracer:
        """An array of the batch's shape, with that of the indices."""
        return ops.broadcast(ops.reshape(per_window, (*self.batch, *[ONE] * len(self.extents))), self.index_shape)

    @property
    def index_shape(self) -> Shape:
        return (*self.batch, *self.extents)

    def indices(self) -> list[Tracer]:
        """For each indexed axis, the index of every element of every clamped window."""
        offset_axes = iter(range(len(self.batch), len(self.index_shape)))
        found: list[Tracer] = []
        for axis in self.indexed_axes:
            start = self.spread(self.clamped_start(axis) if axis in self.starts else ops.full(self.batch, 0, I64))
            is_one_element = self.shape[axis] == 1
            found.append(start if is_one_element else start + ops.iota(start.sizes, next(offset_axes), start.dtype))
        return found


def _signed(indices: Tracer, x: Tracer) -> Tracer:
    """The indices in a signed dtype that holds every position in the array."""
    if indices.dtype == dtypes.U64:
        indices = fn.minimum(indices, algebra.INT_MAX)
    is_wide_enough = indices.dtype == I32 and all(size.bounds[1] <= dtypes.limits(I32)[1] for size in x.sizes)
    return indices if is_wide_enough else ops.cast(indices, I64)


@OPERATORS.register("gather", "dynamic_gather")
def _gather(call: Call, operand: Value, indices: Value, slice_sizes: Value | None = None) -> Tracer:
    x = tensor(operand)
    shape = tuple(map(algebra.expr, call["slice_sizes"])) if slice_sizes is None else sizes(slice_sizes)
    windows = _Windows.at(x, shape, tensor(indices), call["index_vector_dim"], call["start_index_map"])
    windows.pair_axes(call["operand_batching_dims"], call["start_indices_batching_dims"], call["index_vector_dim"])
    rank = len(windows.batch)
    if windows.is_single:
        found = ops.window(x, windows.corner(), shape, [1] * x.ndim)
    elif not windows.indexed_axes:
        found = ops.broadcast(x, (*windows.batch, *shape))
    else:
        found = ops.gather(x, windows.indices(), windows.indexed_axes)
        found = ops.reshape(found, (*windows.batch, *(shape[axis] for axis in windows.order)))
        found = ops.move_axes(found, range(rank, found.ndim), [rank + axis for axis in windows.order])
    dropped = [*call["collapsed_slice_dims"], *call["operand_batching_dims"]]
    found = ops.reshape(found, (*windows.batch, *(size for axis, size in enumerate(shape) if axis not in dropped)))
    return ops.move_axes(found, range(rank, found.ndim), call["offset_dims"])


@computes("scatter")
def _scatter(call: Call, *operands: Tracer) -> list[Tracer]:
    body = call.bodies[0]
    count = len(operands) // 2
    result_dtypes = [result.type.dtype for result in call.node.results]
    arrays = list(map(ops.cast, operands[:count], result_dtypes))
    updates = list(map(ops.cast, operands[count + 1 :], result_dtypes))
    x = arrays[0]
    window_axes: list[int] = call["update_window_dims"]
    dropped = [*call["inserted_window_dims"], *call["input_batching_dims"]]
    window_sizes = iter(updates[0].sizes[axis] for axis in window_axes)
    shape = tuple(ONE if axis in dropped else next(window_sizes) for axis in range(x.ndim))
    if any(size == 0 for size in updates[0].sizes):
        return arrays
    windows = _Windows.at(x, shape, operands[count], call["index_vector_dim"], call["scattered_dims_to_operand_dims"])
    windows.pair_axes(call["input_batching_dims"], call["scatter_indices_batching_dims"], call["index_vector_dim"])
    rank = len(windows.batch)
    updates = [ops.move_axes(update, window_axes, range(rank, update.ndim)) for update in updates]
    if windows.is_single:
        return _update_window(body, arrays, windows, [ops.reshape(update, shape) for update in updates])
    if not windows.indexed_axes:  # every window is the whole array, which becomes the one row of a stack
        rows = [ops.reshape(update, (*windows.batch, *shape)) for update in updates]
        stacks = [ops.expand(array, [0]) for array in arrays]
        first_row = ops.full(windows.batch, 0, I64)
        return [stack[0] for stack in scatter_elements(body, stacks, [first_row], [0], rows, windows.are_inside())]

    def arranged(update: Tracer) -> Tracer:
        whole = ops.reshape(update, (*windows.batch, *shape))
        ordered = ops.transpose(whole, [*range(rank), *(rank + axis for axis in windows.order)])
        return ops.reshape(ordered, (*windows.index_shape, *ordered.sizes[rank + len(windows.indexed_axes) :]))

    is_kept = windows.spread(windows.are_inside())
    return scatter_elements(
        body, arrays, windows.indices(), windows.indexed_axes, list(map(arranged, updates)), is_kept
    )


def _replaces(body: Body) -> bool:
    """Whether the body just takes the updates."""
    region = body.region
    return region.returned == region.parameters[len(region.returned) :]


def _update_window(body: Body, arrays: Sequence[Tracer], windows: _Windows, updates: Sequence[Tracer]) -> list[Tracer]:
    corner = windows.corner()
    steps = [1] * len(corner)
    olds = [ops.window(array, corner, windows.shape, steps) for array in arrays]
    news = updates if _replaces(body) else body.on_arrays(*olds, *updates)
    is_inside = ops.reshape(windows.are_inside(), ())
    chosen = [ops.where(is_inside, new, old) for new, old in zip(news, olds, strict=True)]
    return [ops.update_window(array, window, corner, steps) for array, window in zip(arrays, chosen, strict=True)]


def scatter_elements(
    body: Body,
    arrays: Sequence[Tracer],
    indices: Sequence[Tracer],
    axes: Sequence[int],
    updates: Sequence[Tracer],
    is_kept: Tracer,
) -> list[Tracer]:
    """Combine updates into arrays, as `ten.scatter` does, but by any body and only where `is_kept` holds.

    That has the shape of the indices, which are all in range.
    """
    kind = combiner_of(body)
    if kind is not None and not dtypes.is_complex(arrays[0].dtype):
        update = updates[0]
        is_kept = ops.expand(is_kept, range(is_kept.ndim, update.ndim))
        # Adding 0 would turn -0 into 0, so only -0 changes nothing.
        neutral = ops.scalar(-0.0, update.dtype) if kind == Combiner.ADD else reductions.identity(kind, update.dtype)
        return [ops.scatter(arrays[0], indices, axes, ops.where(is_kept, update, neutral), kind)]
    kept = masks.positions(is_kept)
    indices = [ops.flatten(index)[kept] for index in indices]
    updates = [ops.as_rows(update, range(is_kept.ndim))[kept] for update in updates]
    if _replaces(body):
        return [ops.scatter(x, indices, axes, update, Combiner.SET) for x, update in zip(arrays, updates, strict=True)]

    def combine_one(i: Tracer, current_arrays: list[Tracer]) -> list[Tracer]:
        position = [index[i] for index in indices]
        olds = [ops.gather(x, position, axes) for x in current_arrays]
        news = body.on_arrays(*olds, *(update[i] for update in updates))
        return [ops.scatter(x, position, axes, new, Combiner.SET) for x, new in zip(current_arrays, news, strict=True)]

    return fori_loop(0, kept.shape[0], combine_one, list(arrays))
