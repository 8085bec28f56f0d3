"""Choosing, reading and writing elements by conditions and indices."""

from mlc.base.dtypes import I64
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike, ShapeLike
from mlc.frontend.tracing.tracer import Tracer

NEGATIVE_INDEX = "an index cannot be negative"


def not_negative(indices: Tracer) -> Tracer:
    """The indices, checked not to be negative: neither TensorFlow nor LiteRT counts an index from the end."""
    arguments.require(indices >= 0, NEGATIVE_INDEX, "bounds")
    return indices


def select(condition: Tracer, if_true: Tracer, if_false: Tracer) -> Tracer:
    """TensorFlow's old Select, which does not broadcast: a condition of rank 1 picks whole rows."""
    if_false = arguments.with_shape(if_false, if_true.sizes, "the two choices")
    if condition.ndim:
        covered = if_true.sizes[:1] if condition.ndim == 1 else if_true.sizes
        condition = arguments.with_shape(condition, covered, "the condition and the choices")
        condition = ops.expand(condition, range(condition.ndim, if_true.ndim))
    return fn.where(condition, if_true, if_false)


def _batch_grids(x: Tracer, indices: Tracer, batch_dims: int, rank: int) -> list[Tracer]:
    """Indices for the leading axes that an array shares with its indices, each of this rank."""
    if not 0 <= batch_dims <= min(x.ndim, rank):
        raise ShapeError(f"batch_dims={batch_dims} does not fit ranks {x.ndim} and {indices.ndim}")
    for own, other in zip(x.sizes[:batch_dims], indices.sizes, strict=False):
        arguments.require_equal(own, other, "the array and its indices differ in batch size: {0} and {1}")
    return [ops.iota(indices.sizes[:rank], axis) for axis in range(batch_dims)]


def gather(x: Tracer, indices: Tracer, axis: int = 0, batch_dims: int = 0) -> Tracer:
    """`take` along an axis, done separately for each position on the first `batch_dims` axes."""
    axis = arguments.axis(axis, x.ndim)
    if batch_dims < 0:
        batch_dims += indices.ndim
    if not batch_dims:
        return fn.take(x, indices, axis)
    if batch_dims > axis:
        raise ShapeError(f"batch_dims={batch_dims} cannot exceed axis={axis}")
    found = fn.moveaxis(x, axis, batch_dims)[(*_batch_grids(x, indices, batch_dims, indices.ndim), indices)]
    skipped = range(indices.ndim, indices.ndim + axis - batch_dims)
    return ops.move_axes(found, skipped, range(batch_dims, axis))


def _coordinates(indices: Tracer) -> tuple[Tracer, ...]:
    return fn.unstack(arguments.require_rank(indices, "a lookup by coordinates", 1), axis=-1)


def gather_nd(x: Tracer, indices: Tracer, batch_dims: int = 0) -> Tracer:
    """The slices of x at the coordinates in the last axis of the indices, which are for the axes after the batch."""
    index = (*_batch_grids(x, indices, batch_dims, indices.ndim - 1), *_coordinates(indices))
    return x[index] if index else ops.broadcast(x, (*indices.sizes[:-1], *x.sizes))


def scatter_nd(x: Tracer, indices: Tracer, updates: Tracer, combine: str = "set") -> Tracer:
    """x with updates at the coordinates in the last axis of the indices. `combine` is a method of `x.at[...]`."""
    index = _coordinates(indices)
    updates = arguments.with_shape(
        updates, (*indices.sizes[:-1], *x.sizes[len(index) :]), "the updates and their places"
    )
    return getattr(x.at[index], combine)(updates)


def one_hot(indices: Tracer, depth: IntLike, on: Tracer, off: Tracer, axis: int = -1) -> Tracer:
    """An array with a new axis of size `depth`, which is `on` at each index and `off` elsewhere.

    An index outside [0, depth) gives a row that is all off.
    """
    axis = arguments.axis(axis, indices.ndim + 1)
    placed = ops.expand(ops.cast(indices, I64), [axis])
    classes = ops.iota(ops.resized(placed.sizes, axis, arguments.count(depth, "the depth")), axis)
    return fn.where(placed == classes, on, off)


def sparse_to_dense(indices: Tracer, shape: ShapeLike, values: Tracer, default: Tracer) -> Tracer:
    """An array with the values at these coordinates, and the default elsewhere.

    Indices of rank 0 or 1 are positions in a vector. A single value serves for all the indices.
    """
    indices = not_negative(indices)
    rows = indices if indices.ndim == 2 else fn.reshape(indices, (-1, 1))
    return scatter_nd(fn.full(shape, default), rows, ops.broadcast(values, rows.sizes[:1]))


def reverse_sequence(x: Tracer, lengths: Tracer, sequence_axis: int, batch_axis: int) -> Tracer:
    """Reverse the first `lengths[b]` elements of each sequence b, and leave the rest."""
    along, batch = arguments.axes([sequence_axis, batch_axis], x.ndim)
    lengths = arguments.with_shape(ops.cast(lengths, I64), x.sizes[batch : batch + 1], "the lengths and the batch")
    arguments.require((lengths >= 0) & (lengths <= x.shape[along]), "a length does not fit its sequence")
    limits = ops.expand(lengths, [axis for axis in range(x.ndim) if axis != batch])
    steps = ops.iota(x.sizes, along)
    return fn.take_along_axis(x, fn.where(steps < limits, limits - 1 - steps, steps), along)
