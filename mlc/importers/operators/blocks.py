"""Moving blocks of an image between its spatial axes and its batch or channels. Channels come last."""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.arguments import IntLike
from mlc.frontend.tracing.tracer import Tracer


def _divided(size: Expr, block: int) -> Expr:
    if block < 1:
        raise DomainError(f"the size of a block must be positive, not {block}")
    arguments.require_equal(size, size // block * block, f"size {{0}} is not a multiple of {block}")
    return size // block


def space_to_batch(x: Tracer, block: Sequence[int], paddings: Sequence[Sequence[IntLike]]) -> Tracer:
    """Pad the axes after the batch, then make a batch entry of each offset within a block."""
    count = len(block)
    arguments.require_rank(x, "space_to_batch", count + 1)
    x = fn.pad(x, [(0, 0), *paddings, *[(0, 0)] * (x.ndim - count - 1)])
    batch = x.sizes[0]
    rest = x.sizes[count + 1 :]
    outer = [_divided(size, n) for size, n in zip(x.sizes[1:], block, strict=False)]
    split = ops.reshape(x, [batch, *(n for pair in zip(outer, block, strict=True) for n in pair), *rest])
    moved = ops.move_axes(split, range(2, 2 * count + 1, 2), range(count))
    return ops.reshape(moved, [algebra.product([batch, *block]), *outer, *rest])


def batch_to_space(x: Tracer, block: Sequence[int], crops: Sequence[Sequence[IntLike]]) -> Tracer:
    """The inverse of `space_to_batch`."""
    count = len(block)
    arguments.require_rank(x, "batch_to_space", count + 1)
    batch = x.sizes[0]
    outer = x.sizes[1 : count + 1]
    rest = x.sizes[count + 1 :]
    for n in block:
        batch = _divided(batch, n)
    moved = ops.move_axes(ops.reshape(x, [*block, batch, *outer, *rest]), range(count), range(2, 2 * count + 1, 2))
    x = ops.reshape(moved, [batch, *(size * n for size, n in zip(outer, block, strict=True)), *rest])
    for axis, pair in enumerate(crops, 1):
        before, after = (arguments.count(n, "a crop") for n in pair)
        x = ops.narrow(x, axis, before, x.sizes[axis] - before - after)
    return x


def space_to_depth(x: Tracer, block: int) -> Tracer:
    batch, height, width, channels = arguments.require_rank(x, "space_to_depth", 4, 4).sizes
    rows = _divided(height, block)
    columns = _divided(width, block)
    split = ops.reshape(x, [batch, rows, block, columns, block, channels])
    return ops.reshape(ops.transpose(split, [0, 1, 3, 2, 4, 5]), [batch, rows, columns, channels * block * block])


def depth_to_space(x: Tracer, block: int) -> Tracer:
    batch, height, width, channels = arguments.require_rank(x, "depth_to_space", 4, 4).sizes
    depth = _divided(_divided(channels, block), block)
    split = ops.reshape(x, [batch, height, width, block, block, depth])
    return ops.reshape(ops.transpose(split, [0, 1, 3, 2, 4, 5]), [batch, height * block, width * block, depth])
