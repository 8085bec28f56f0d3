"""Operators that move elements without looking at them. On lists of sizes they leave no op behind."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import I32, I64
from mlc.base.errors import ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import blocks, lookups, slicing
from mlc.importers.tensorflow.operators import Site, operator
from mlc.importers.values import Symbolic, Value, expressions, integers, is_known, is_symbolic, known, symbolic, tensor

_MAX_RANK = 8


def _rearranged(name: str, x: Value, *options: Any) -> Value:
    """Apply the function of this name to x: NumPy's on a list of sizes, and otherwise the front end's."""
    if isinstance(x, Symbolic):
        return symbolic(getattr(np, name)(x.exprs, *options), x.dtype)
    return getattr(fn, name)(tensor(x), *options)


def _joined(name: str, pieces: Sequence[Value], axis: int) -> Value:
    if is_symbolic(pieces := _as_sizes(pieces)):
        return symbolic(getattr(np, name)([expressions(x) for x in pieces], axis), pieces[0].dtype)
    return getattr(fn, name)([tensor(x) for x in pieces], axis)


def pairs(value: Value) -> list[list[Any]]:
    """The rows of an integer matrix of two columns."""
    flat = integers(value)
    return [[before, after] for before, after in zip(flat[::2], flat[1::2], strict=True)]


def _axis(value: Value) -> int:
    return known(value, "the axis").item()


def _as_sizes(pieces: Sequence[Value]) -> Sequence[Value]:
    """The pieces to join, with the traced ones as index expressions if together they look like a shape.

    They do if they are a few integers of which only some are traced. The others then stay known in the result.
    """
    is_small = all(x.dtype in (I32, I64) and isinstance(x.size, int) for x in pieces)
    if not is_small or sum(x.size for x in pieces) > _MAX_RANK or all(isinstance(x, Tracer) for x in pieces):
        return pieces
    return [symbolic(expressions(x), x.dtype) if isinstance(x, Tracer) else x for x in pieces]


@operator("Reshape")
def reshape(x: Value, shape: Value) -> Value:
    if isinstance(x, Symbolic) and is_known(shape):
        return _rearranged("reshape", x, integers(shape))
    sizes = list(expressions(shape).flat)
    if -1 in sizes or all(algebra.proves_le(0, size) for size in sizes):
        return fn.reshape(tensor(x), integers(shape))
    # Which size is -1, if any, shows only at run time.
    is_free = [algebra.less(size, 0) for size in sizes]
    others = algebra.product(size + 2 * free for size, free in zip(sizes, is_free, strict=True))
    inferred = algebra.product(tensor(x).sizes) // algebra.maximum(others, 1)
    return ops.reshape(tensor(x), [size + free * (inferred + 1) for size, free in zip(sizes, is_free, strict=True)])


@operator("ExpandDims")
def expand_dims(x: Value, axis: Value) -> Value:
    return _rearranged("expand_dims", x, _axis(axis))


@operator("Squeeze")
def squeeze(x: Value, *, squeeze_dims: Sequence[int] = ()) -> Value:
    return _rearranged("squeeze", x, tuple(squeeze_dims) or None)


@operator("Transpose")
def transpose(x: Value, order: Value) -> Value:
    return _rearranged("transpose", x, known(order, "the permutation").tolist())


@operator("ConjugateTranspose")
def conjugate_transpose(x: Tracer, order: Value) -> Value:
    return transpose(x.conj(), order)


@operator("ReverseV2")
def reverse(x: Value, axes: Value) -> Value:
    return _rearranged("flip", x, known(axes, "the axes").ravel().tolist())


@operator("Pack")
def pack(*pieces: Value, axis: int = 0) -> Value:
    return _joined("stack", pieces, axis)


@operator("ConcatV2")
def concat_v2(*operands: Value) -> Value:
    *pieces, axis = operands
    return _joined("concatenate", pieces, _axis(axis))


@operator("Concat")
def concat(axis: Value, *pieces: Value) -> Value:
    return concat_v2(*pieces, axis)


@operator("Unpack")
def unpack(x: Value, *, num: int, axis: int = 0, site: Site) -> dict[int, Value]:
    size = arguments.integer(x.shape[axis], "a size")
    arguments.require_equal(size, algebra.expr(num), "cannot unpack {0} rows into {1}")
    return {k: _rearranged("take", x, k, axis) for k in site.wanted if k < num}


@operator("Split")
def split(axis: Value, x: Value, *, num_split: int, site: Site) -> dict[int, Value]:
    along = arguments.axis(_axis(axis), x.ndim)
    size = arguments.integer(x.shape[along], "a size")
    each = size // num_split
    arguments.require_equal(size, each * num_split, f"cannot split size {{0}} into {num_split} equal pieces")
    if isinstance(x, Symbolic) and x.size:
        return {k: symbolic(piece, x.dtype) for k, piece in enumerate(np.split(x.exprs, num_split, along))}
    return {k: ops.narrow(tensor(x), along, each * k, each) for k in site.wanted if k < num_split}


@operator("SplitV")
def split_v(x: Tracer, sizes: Value, axis: Value) -> list[Tracer]:
    return slicing.split_by_sizes(x, integers(sizes), _axis(axis))


@operator("Tile")
def tile(x: Tracer, multiples: Value) -> Tracer:
    if multiples.size != x.ndim:
        raise ShapeError(f"{multiples.size} multiples do not fit an array of rank {x.ndim}")
    return fn.tile(x, integers(multiples))


@operator("BroadcastTo")
def broadcast_to(x: Tracer, shape: Value) -> Tracer:
    return fn.broadcast_to(x, integers(shape))


@operator("Pad", "PadV2")
def pad(x: Tracer, widths: Value, fill: Value | int = 0) -> Tracer:
    return fn.pad(x, pairs(widths), constant_values=tensor(fill)) if x.ndim else x


@operator("MirrorPad")
def mirror_pad(x: Tracer, widths: Value, *, mode: str) -> Tracer:
    """Pad with a mirror image. It mirrors once at most, where NumPy would go on."""
    skips_edge = arguments.choice(mode, "mode", ("REFLECT", "SYMMETRIC")) == "REFLECT"
    skipped = 1 if skips_edge else 0
    for size, sides in zip(x.sizes, expressions(widths), strict=True):
        is_too_wide = algebra.less(algebra.maximum(size - skipped, 0), algebra.maximum(*sides))
        arguments.require_equal(is_too_wide, algebra.ZERO, "the padding is wider than what there is to mirror")
    return fn.pad(x, pairs(widths), mode.lower())


@operator("Roll")
def roll(x: Tracer, shifts: Value, axes: Value) -> Tracer:
    return fn.roll(x, integers(shifts), known(axes, "the axes").ravel().tolist())


@operator("ReverseSequence")
def reverse_sequence(x: Tracer, lengths: Tracer, *, seq_dim: int, batch_dim: int = 0) -> Tracer:
    return lookups.reverse_sequence(x, lengths, seq_dim, batch_dim)


@operator("SpaceToBatchND")
def space_to_batch_nd(x: Tracer, block: Value, paddings: Value) -> Tracer:
    return blocks.space_to_batch(x, known(block, "the block").tolist(), pairs(paddings))


@operator("BatchToSpaceND")
def batch_to_space_nd(x: Tracer, block: Value, crops: Value) -> Tracer:
    return blocks.batch_to_space(x, known(block, "the block").tolist(), pairs(crops))


@operator("SpaceToBatch")
def space_to_batch(x: Tracer, paddings: Value, *, block_size: int) -> Tracer:
    return blocks.space_to_batch(x, [block_size] * 2, pairs(paddings))


@operator("BatchToSpace")
def batch_to_space(x: Tracer, crops: Value, *, block_size: int) -> Tracer:
    return blocks.batch_to_space(x, [block_size] * 2, pairs(crops))


def _depth_move(move: Callable[[Tracer, int], Tracer]) -> Callable[..., Tracer]:
    def rule(x: Tracer, *, block_size: int, data_format: str = "NHWC") -> Tracer:
        channels = arguments.choice(data_format, "data_format", ("NHWC", "NCHW")).index("C")
        return fn.moveaxis(move(fn.moveaxis(x, channels, 3), block_size), 3, channels)

    return rule


operator("SpaceToDepth")(_depth_move(blocks.space_to_depth))
operator("DepthToSpace")(_depth_move(blocks.depth_to_space))
