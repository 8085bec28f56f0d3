"""Constants, sizes, and operators that move elements. On a shape tensor they are done at import time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.base.dtypes import F32, F64, I64, U64, Array, is_signed
from mlc.base.errors import DomainError, ShapeError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.onnx.node import ALL, Node, as_tensor, axes_of, dtype_of, rule, scalar_integer
from mlc.importers.operators import blocks
from mlc.importers.values import Symbolic, Value

_MAX_JOINED_SIZES = 8


@rule("Constant", folds=False)
def constant(node: Node) -> Array:
    if len(node.attributes) != 1:
        raise DomainError(f"Constant needs exactly one attribute, not {len(node.attributes)}")
    (name,) = node.attributes
    value = node.value(name)
    return np.asarray(value, {"value_float": F32, "value_int": I64, "value_string": object}.get(name.removesuffix("s")))


@rule("Identity", values=ALL, folds=False)
def identity(node: Node, x: Any) -> Any:
    return x


@rule("Shape", values=ALL, folds=False)
def shape(node: Node, x: Value) -> Value:
    return values.symbolic(sizes_of(x)[node.integer("start", 0) : node.integer("end", x.ndim)])


@rule("Size", values=ALL, folds=False)
def size(node: Node, x: Value) -> Value:
    return values.symbolic(algebra.product(sizes_of(x)))


def sizes_of(x: Value) -> Shape:
    return x.sizes if isinstance(x, Tracer) else tuple(map(algebra.expr, x.shape))


def listed(sizes: Value) -> list[Expr]:
    """The elements of a list of sizes or bounds."""
    if sizes.ndim > 1:
        raise ShapeError(f"a list of sizes must have rank 1, not {sizes.ndim}")
    return list(values.expressions(sizes).flat)


@rule("ConstantOfShape", values=ALL)
def constant_of_shape(node: Node, sizes: Value) -> Tracer:
    value = node.array("value", np.zeros(1, F32)).reshape(())
    return fn.full(values.integers(sizes), as_tensor(value, "the value"))


@rule("EyeLike")
def eye_like(node: Node, x: Tracer) -> Tracer:
    dtype = dtype_of(node.integer("dtype"), "the result") if "dtype" in node else x.dtype
    return fn.eye(*arguments.require_rank(x, "EyeLike", 2, 2).shape, k=node.integer("k", 0), dtype=dtype)


@rule("Range", values=ALL)
def range_(node: Node, *bounds: Value) -> Tracer:
    node.ignore("stash_type")  # the elements are computed in float64, which is at least as exact
    dtype = bounds[0].dtype
    if is_signed(dtype):
        return fn.arange(*map(scalar_integer, bounds), dtype=dtype)
    start, limit, delta = (ops.reshape(as_tensor(x, "a bound"), ()) for x in bounds)
    span = limit - start if dtype.itemsize >= 4 else ops.cast(limit, F32) - start
    steps = fn.ceil(ops.cast(span, F64) / delta)
    arguments.require(fn.isfinite(steps), "Range's length is not finite: its step is zero, or a bound is not finite")
    return ops.cast(start + fn.arange(ops.cast(steps, I64), dtype=F64) * delta, dtype)


def computed_size(number: Tracer) -> Expr:
    """A traced scalar that is not negative, as a single variable of the algebra.

    This hides the expression that computed it, about which proofs could be slow.
    """
    return current().expr(ops.cast(number, U64))


def rearranged(x: Value, function: Callable[[Tracer], Tracer], *others: Any) -> Value:
    """Apply to x a function that only moves elements, as the `others` decide.

    A symbolic x stays symbolic if the others are known and the result is small.
    """
    if isinstance(x, Symbolic) and all(other is None or values.is_known(other) for other in others):
        positions = np.arange(x.size).reshape(x.shape)
        moved = values.folded(lambda: function(values.tensor(positions)), [positions])
        if values.is_known(moved) and moved.size <= values.MAX_SYMBOLIC:
            return values.symbolic(x.exprs.reshape(-1)[moved], x.dtype)
    return function(as_tensor(x, "the input"))


@rule("Reshape", values=ALL)
def reshape(node: Node, x: Value, sizes: Value) -> Value:
    return rearranged(x, lambda x: _reshaped(x, listed(sizes), copies=not node.integer("allowzero", 0)), sizes)


def _reshaped(x: Tracer, stated: Sequence[Expr], *, copies: bool) -> Tracer:
    """x in the stated sizes, of which a -1 is inferred, and with `copies` a 0 stands for the input's size.

    Where a dynamic size may be negative, the sizes are resolved at run time.
    """
    if copies and any(n == 0 for n in stated[x.ndim :]):
        raise ShapeError(f"a size of 0 copies that of the input, which has only {x.ndim} axes")
    if any(n.value is not None and n.value < -1 for n in stated):
        raise ShapeError(f"a size cannot be below -1, as in {list(stated)}")
    sizes = [_with_zero_copied(x, stated, axis) if copies else n for axis, n in enumerate(stated)]
    if unclear := [axis for axis, n in enumerate(sizes) if n.value is None and not algebra.proves_le(0, n)]:
        given = values.tensor(values.symbolic(sizes))
        if copies:
            own = [x.sizes[axis] if axis < x.ndim else 0 for axis in range(len(sizes))]
            given = fn.where(given == 0, values.tensor(values.symbolic(own)), given)
        arguments.require(fn.count_nonzero(given == -1) <= 1, "at most one size can be -1", "shape")
        others = fn.where(given == -1, 1, given)
        held = values.tensor(values.symbolic([ONE, *x.sizes]))
        without_zeros = fn.maximum(held, 1).prod() // fn.maximum(others, 1).prod()
        resolved = fn.where(given == -1, fn.where(others.prod() == 0, without_zeros, x.size // others.prod()), given)
        arguments.require(resolved >= 0, "a size cannot be below -1", "shape")
        for axis, n in enumerate(sizes):
            sizes[axis] = computed_size(resolved[axis]) if axis in unclear or n == -1 else n
        return ops.reshape(x, sizes)
    return _with_inferred(x, sizes) if -1 in sizes else ops.reshape(x, sizes)


def _with_zero_copied(x: Tracer, stated: Sequence[Expr], axis: int) -> Expr:
    """The size of one axis of the result. Where the stated size is 0, constant or computed, it is the input's."""
    size = stated[axis]
    if not algebra.proves_le(0, size) or algebra.proves_le(1, size):
        return size
    own = x.sizes[axis] if axis < x.ndim else ZERO
    if size == 0:
        return own
    if axis < x.ndim and _is_factor(size, own):  # then both are 0 together
        return size
    if axis >= x.ndim or _must_stay_simple(x, stated, axis):
        least = algebra.minimum(own, 1) if axis < x.ndim else ONE
        message = f"Reshape's size for axis {axis} is 0, which copies the input's size, and that does not fit"
        arguments.require_at_least(size, least, message)
        return size
    return size + algebra.less(size, 1) * own


def _is_factor(factor: Expr, whole: Expr) -> bool:
    """Whether the whole is provably a multiple of the factor, leaving aside the factor's constant coefficient."""
    unit = factor // math.gcd(*factor.terms.values())
    return (whole // unit) * unit == whole


def _must_stay_simple(x: Tracer, stated: Sequence[Expr], axis: int) -> bool:
    """Whether a size that is 0 only for an empty input is checked not to be 0, instead of being chosen at run time.

    Without a -1, a copied size gives the wrong number of elements, unless a second size is 0 as well. With one, the
    choice would make dynamic an inferred size that is static, such as the channels of every layer that follows.
    """
    elements = algebra.product(x.sizes)
    if not _is_factor(stated[axis], elements):
        return False
    if -1 not in stated:
        return True
    others = [x.sizes[k] if n == 0 else n for k, n in enumerate(stated) if n != -1]
    return (elements // algebra.product(others)).value is not None


def _with_inferred(x: Tracer, sizes: list[Expr]) -> Tracer:
    """x in these sizes, with the -1 among them inferred.

    Sizes on both sides cancel first, so that an empty batch leaves the inferred size defined.
    """
    remaining = list(x.sizes)
    divisors = [n for n in sizes if n != -1]
    for n in [n for n in divisors if n.value is None or n == 0]:
        if n in remaining:
            remaining.remove(n)
            divisors.remove(n)
    total, divisor = algebra.product(remaining), algebra.product(divisors)
    if sizes.count(-ONE) == 1 and divisor != 0 and (total // divisor) * divisor == total:
        return ops.reshape(x, [total // divisor if n == -1 else n for n in sizes])
    return fn.reshape(x, values.integers(values.symbolic(sizes)))


@rule("Flatten", values=ALL)
def flatten(node: Node, x: Value) -> Value:
    sizes = sizes_of(x)
    axis = node.integer("axis", 1)
    axis = axis if axis == x.ndim else arguments.axis(axis, x.ndim)
    return rearranged(x, lambda x: ops.reshape(x, [algebra.product(sizes[:axis]), algebra.product(sizes[axis:])]))


@rule("Squeeze", values=ALL)
def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    """Drop axes of size 1. Without `axes` all such go, so for each dynamic size it guesses whether that is 1."""
    chosen = axes_of(node, axes)
    if chosen:
        return rearranged(x, lambda x: fn.squeeze(x, chosen))
    sizes = enumerate(sizes_of(x))
    ones = [axis for axis, size in sizes if size == 1 or (size.value is None and node.guess(axis, False))]
    return rearranged(x, lambda x: fn.squeeze(fn.squeeze(x, ones)))


@rule("Unsqueeze", values=ALL)
def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = node.integers("axes") if axes is None else axes_of(node, axes)
    return rearranged(x, lambda x: fn.expand_dims(x, chosen))


@rule("Transpose", values=ALL)
def transpose(node: Node, x: Value) -> Value:
    return rearranged(x, lambda x: fn.transpose(x, node.integers("perm") if "perm" in node else None))


@rule("Expand", values=ALL)
def expand(node: Node, x: Value, sizes: Value) -> Value:
    return rearranged(x, lambda x: fn.broadcast_to(x, fn.broadcast_shapes(x.shape, values.integers(sizes))), sizes)


@rule("Tile", values=ALL)
def tile(node: Node, x: Value, repeats: Value) -> Value:
    if len(counts := values.integers(repeats)) != x.ndim:
        raise ShapeError(f"Tile has {len(counts)} repeats for an input of rank {x.ndim}")
    return rearranged(x, lambda x: fn.tile(x, counts), repeats)


@rule("Concat", values=ALL)
def concat(node: Node, *pieces: Value) -> Value:
    axis = arguments.axis(node.integer("axis"), pieces[0].ndim)
    if (values.is_symbolic(pieces) or _is_list_of_sizes(pieces)) and all(x.ndim == 1 for x in pieces):
        return values.symbolic([e for x in pieces for e in values.expressions(x)], pieces[0].dtype)
    return fn.concatenate([as_tensor(x, "an input") for x in pieces], axis)


def _is_list_of_sizes(pieces: Sequence[Value]) -> bool:
    """Whether the pieces are a few integers, of which only some are computed at run time.

    Such pieces are joined as expressions, so that the others stay static.
    """
    traced = [x for x in pieces if isinstance(x, Tracer)]
    if not 0 < len(traced) < len(pieces) or any(x.dtype != I64 or x.sizes != (ONE,) for x in traced):
        return False
    return sum(x.size for x in pieces) <= _MAX_JOINED_SIZES


def _channels_by_block(x: Tracer, *leading: Expr | int) -> Tracer:
    """x with its channels, which come last, read as a matrix of these rows and columns, and transposed."""
    return ops.reshape(fn.matrix_transpose(ops.reshape(x, [*x.sizes[:3], *leading])), x.sizes)


@rule("DepthToSpace", "SpaceToDepth")
def move_blocks(node: Node, x: Tracer) -> Tracer:
    block = node.integer("blocksize")
    is_channel_major = node.choice("mode", "DCR", "CRD") == "CRD"
    x = fn.moveaxis(arguments.require_rank(x, node.operator, 4, 4), 1, 3)
    area = block * block
    if node.operator == "DepthToSpace":
        x = blocks.depth_to_space(_channels_by_block(x, x.sizes[3] // area, area) if is_channel_major else x, block)
    else:
        moved = blocks.space_to_depth(x, block)
        x = _channels_by_block(moved, area, x.sizes[3]) if is_channel_major else moved
    return fn.moveaxis(x, 3, 1)
