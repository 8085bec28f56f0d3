"""The transpose of each linear op: what the cotangent of its result adds to those of its operands.

As in JAX, a transpose conjugates nothing. So the gradient of a real function of x + iy is df/dx - i df/dy.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import singledispatchmethod
from typing import cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, I64
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend import functions as fn
from mlc.frontend.control.branches import cond
from mlc.frontend.control.loops import fori_loop
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.cotangents import Box, Cotangent, Holed
from mlc.gradients.tape import Tape
from mlc.lowering.analysis.updates import underlying


class Transposer:
    """Keeps the cotangents, and transposes the ops without regions. In each rule, `ct` is the result's cotangent."""

    def __init__(self, linear: set[SSAValue]) -> None:
        """`linear` are the values that depend on a tangent. All others are known, and the tape has them."""
        self.linear = linear
        self.tape = Tape()
        self.cotangents: dict[SSAValue, Cotangent] = defaultdict(Cotangent)
        self.may_be_unused = False  # of the op that is being transposed

    def add(self, value: SSAValue, term: Tracer, *, may_be_unused: bool = False) -> None:
        """Add a term that covers the whole value to its cotangent, if the value is linear."""
        if value in self.linear:
            self.cotangents[value].add(term, may_be_unused=may_be_unused or self.may_be_unused)

    def take(self, value: SSAValue) -> Tracer:
        """Sum up a value's cotangent and forget its terms. All of its uses must have been transposed."""
        cotangent = self.cotangents.pop(value, None) or Cotangent()
        return cotangent.total(lambda: self.tape.shape(_with_sizes(value)), types.dtype_of(value))

    def step(self, op: ten.TensorOp) -> None:
        """Transpose one op. A change of shape passes its terms on as they are, so that they stay sparse."""
        cotangent = self.cotangents[op.result]
        if isinstance(op, ten.AsShapeOp):
            self.cotangents[op.input].absorb(self.cotangents.pop(op.result))
        elif isinstance(op, ten.ReshapeOp) and cotangent.is_sparse:
            self.pass_updates(op)
        else:
            self.may_be_unused = cotangent.may_be_unused
            self.transpose(op, ops.as_shape(self.take(op.result), self.tape.shape(op.result)))
            self.may_be_unused = False

    def pass_updates(self, op: ten.ReshapeOp) -> None:
        """Pass sparse terms through a reshape, as one update of the operand's cotangent."""
        cotangent = self.cotangents.pop(op.result)
        shape = self.tape.shape(op.result)

        def update(base: Tracer) -> Tracer:
            cotangent.dense = ops.reshape(base, shape)
            return ops.reshape(cotangent.total(lambda: shape, op.dtype), base.sizes)

        self.cotangents[op.input].updates.append(update)

    @singledispatchmethod
    def transpose(self, op: ten.TensorOp, ct: Tracer) -> None:
        raise AssertionError(f"{op.name} is not linear")

    # Elementwise ops

    @transpose.register
    def function(self, op: ten.FunctionOp, ct: Tracer) -> None:
        """Transpose a sum, a difference, a negation, or a product or a quotient with a known factor."""
        name = op.FUNCTION.name
        first = op.inputs[0]
        last = op.inputs[-1]
        if name in ("add", "sub"):
            self.add(first, ct)
        if name in ("add", "sub", "neg"):
            self.add(last, ct if name == "add" or last not in self.linear else -ct)
            return
        assert name in ("mul", "div"), f"{op.name} is not linear"
        operand, factor = (first, last) if first in self.linear else (last, first)
        product = ops.apply(name, ct, ops.as_shape(self.tape.tensor(factor), ct.sizes))
        if self.may_be_unused and not _is_ordinary(factor, may_be_zero=name == "mul"):
            product = fn.where((ct == 0) & (product != product), 0, product)
        self.add(operand, product)

    @transpose.register
    def convert(self, op: ten.CastOp, ct: Tracer) -> None:
        self.add(op.input, ops.cast(ct, types.dtype_of(op.input)))

    @transpose.register
    def where(self, op: ten.WhereOp, ct: Tracer) -> None:
        condition = ops.broadcast(self.tape.tensor(op.condition), ct.sizes)
        zero = ops.scalar(0, ct.dtype)
        for operand, choices in ((op.if_true, (ct, zero)), (op.if_false, (zero, ct))):
            if operand in self.linear:
                term = _summed_to(ops.where(condition, *choices), self.tape.shape(operand))
                self.add(operand, term, may_be_unused=True)

    @transpose.register
    def joined(self, op: ten.ComplexOp, ct: Tracer) -> None:
        self.add(op.real, ct.real)
        self.add(op.imaginary, -ct.imag)

    @transpose.register
    def part(self, op: ten.PartOp, ct: Tracer) -> None:
        zero = ops.scalar(0, ct.dtype)
        self.add(op.input, ops.complex_(ct, zero) if isinstance(op, ten.RealOp) else ops.complex_(zero, -ct))

    # Movement

    @transpose.register
    def broadcast(self, op: ten.BroadcastOp, ct: Tracer) -> None:
        self.add(op.input, _summed_to(ct, self.tape.shape(op.input)))

    @transpose.register
    def reshape(self, op: ten.ReshapeOp, ct: Tracer) -> None:
        self.add(op.input, ops.reshape(ct, self.tape.shape(op.input)))

    @transpose.register
    def permute(self, op: ten.TransposeOp, ct: Tracer) -> None:
        self.add(op.input, ops.transpose(ct, np.argsort(op.axes.data).tolist()))

    @transpose.register
    def slice_(self, op: ten.SliceOp, ct: Tracer) -> None:
        box = Box(self.tape.exprs(op)[0], ct.sizes, op.steps.data)
        if isinstance(windows := op.input.owner, ten.WindowOp):  # which can be far larger than their operand
            self.cotangents[windows.input].updates.append(lambda base: _overlapped(base, ct, windows, box))
        else:
            self.cotangents[op.input].add_box(box, ct)

    @transpose.register
    def window(self, op: ten.WindowOp, ct: Tracer) -> None:
        box = Box((ZERO,) * ct.ndim, ct.sizes, (1,) * ct.ndim)
        self.cotangents[op.input].updates.append(lambda base: _overlapped(base, ct, op, box))

    @transpose.register
    def update_slice(self, op: ten.UpdateSliceOp, ct: Tracer) -> None:
        box = Box(self.tape.exprs(op)[0], self.tape.shape(op.update), op.steps.data)
        self.overwritten(op.input, op.update, ct, box, box.sizes)

    def overwritten(self, base: SSAValue, update: SSAValue, ct: Tracer, box: Box, update_shape: Shape) -> None:
        """Split the cotangent of an update: the new elements get the box, and the old tensor all the rest."""
        inside = box.read(ct)
        self.add(update, ops.reshape(inside, update_shape))
        if base in self.linear:
            self.cotangents[base].holed.append(Holed(ct, box, inside))

    @transpose.register
    def concat(self, op: ten.ConcatOp, ct: Tracer) -> None:
        axis = op.axis.data
        start = ZERO
        for piece in op.inputs:
            length = self.tape.size(current().sizes.shape(piece)[axis])
            if piece in self.linear:
                self.add(piece, ops.narrow(ct, axis, start, length))
            start += length

    # Indices that are data

    def single_box(self, op: ten.GatherScatterOp) -> Box | None:
        """The box that the op selects, if its indices have rank 0."""
        if types.rank(op.index_tensors[0]):
            return None
        shape = self.tape.shape(op.operands[0])
        positions = (current().expr(self.tape.tensor(index)) for index in op.index_tensors)
        starts = {axis: ctl.wrapped(at, shape[axis]) for axis, at in zip(op.axes.data, positions, strict=True)}
        sizes = tuple(ONE if axis in starts else size for axis, size in enumerate(shape))
        return Box(tuple(starts.get(axis, ZERO) for axis in range(len(shape))), sizes, (1,) * len(shape))

    def indices(self, op: ten.GatherScatterOp, shape: Shape) -> list[Tracer]:
        """The op's indices, from the tape. `shape` is that of the elements which they select."""
        return [ops.as_shape(self.tape.tensor(index), shape[: types.rank(index)]) for index in op.index_tensors]

    @transpose.register
    def gather(self, op: ten.GatherOp, ct: Tracer) -> None:
        if (box := self.single_box(op)) is not None:
            self.cotangents[op.input].add_box(box, ops.reshape(ct, box.sizes))
            return
        indices = self.indices(op, ct.sizes)
        self.cotangents[op.input].updates.append(
            lambda base: ops.scatter(base, indices, op.axes.data, ct, Combiner.ADD)
        )

    @transpose.register
    def scatter(self, op: ten.ScatterOp, ct: Tracer) -> None:
        """Each update gets the cotangent of its position. Under `set`, only the last update to a position does."""
        shape = self.tape.shape(op.update)
        axes = op.axes.data
        if op.kind == Combiner.SET and (box := self.single_box(op)) is not None:
            self.overwritten(op.input, op.update, ct, box, shape)
            return
        indices = self.indices(op, shape)
        if op.update in self.linear:
            picked = ops.as_shape(ops.gather(ct, indices, axes), shape)
            if op.kind == Combiner.SET and not any(map(_is_increasing, op.indices)):
                is_kept = _is_last(indices, [ct.sizes[axis] for axis in axes])
                picked = fn.where(ops.expand(is_kept, range(is_kept.ndim, len(shape))), picked, 0)
            self.add(op.update, picked)
        if op.input in self.linear and op.kind == Combiner.SET:
            self.add(
                op.input, ops.scatter(ct, indices, axes, ops.full(shape, 0, ct.dtype), op.kind), may_be_unused=True
            )
        else:
            self.add(op.input, ct)

    @transpose.register
    def compress(self, op: ten.CompressOp, ct: Tracer) -> None:
        """Each kept element gets the cotangent of the position that it has moved to, and any other gets zero."""
        keep = self.tape.tensor(op.keep)
        size = ops.from_expr(ct.sizes[-1])
        positions = fn.where(keep, fn.minimum(keep.cumsum(-1) - 1, size), size)
        padded = ops.concat([ct, ops.full((*ct.sizes[:-1], ONE), 0, ct.dtype)], ct.ndim - 1)
        self.add(op.input, fn.take_along_axis(padded, positions, -1), may_be_unused=True)

    # Sums and products

    @transpose.register
    def reduce(self, op: ten.ReduceOp, ct: Tracer) -> None:
        self.add(op.input, ops.broadcast(ops.expand(ct, op.axes.data), self.tape.shape(op.input)))

    @transpose.register
    def scan(self, op: ten.ScanOp, ct: Tracer) -> None:
        axis = op.axis.data
        self.add(op.input, fn.flip(ops.scan(fn.flip(ct, axis), axis, Combiner.ADD), axis))

    @transpose.register
    def dft(self, op: ten.DftOp, ct: Tracer) -> None:
        self.add(op.input, ops.dft(ct, op.axis.data))

    @transpose.register
    def dot(self, op: ten.DotOp, ct: Tracer) -> None:
        """Multiply by the transposed factor.

        An unused row or column of that may hold NaN, which must not reach the sums.
        """
        is_left = op.lhs in self.linear
        operand, factor = (op.lhs, op.rhs) if is_left else (op.rhs, op.lhs)
        other = self.tape.tensor(factor)
        if self.may_be_unused and not _is_ordinary(factor, may_be_zero=True):
            is_unused = (ct == 0).all(-2 if is_left else -1, keepdims=True)
            other = ops.as_shape(fn.where(is_unused & ~fn.isfinite(other), 0, other), other.sizes)
        self.add(operand, ops.dot(ct, other.mT) if is_left else ops.dot(other.mT, ct))


def _with_sizes(value: SSAValue) -> SSAValue:
    """The `ten.as_shape` that states the sizes of a tangent which comes from a region, or else the tangent itself."""
    user = value.get_user_of_unique_use()
    is_from_region = not isinstance(value.owner, ten.TensorOp)
    return user.result if is_from_region and isinstance(user, ten.AsShapeOp) else value


def _is_ordinary(factor: SSAValue, *, may_be_zero: bool) -> bool:
    """Whether it is a constant by which zero stays zero."""
    op = underlying(factor).owner
    if not isinstance(op, ten.ConstantOp) or (stored := op.value.data.stored) is None:
        return False
    return bool(np.isfinite(stored).all() and (may_be_zero or stored.all()))


def _summed_to(ct: Tracer, shape: Shape) -> Tracer:
    """The transpose of a broadcast. Whether a dynamic size was stretched may be known only at run time."""
    added = ct.ndim - len(shape)
    stretched = [added + axis for axis, size in enumerate(shape) if size == 1 and ct.sizes[added + axis] != 1]
    summed = ops.reduce(ct, [*range(added), *stretched], Combiner.ADD)
    found = ops.expand(summed, [axis - added for axis in stretched])
    for axis, size in enumerate(shape):
        found = _summed_if_stretched(found, axis, size)
    return found


def _summed_if_stretched(ct: Tracer, axis: int, size: Expr) -> Tracer:
    """Sum an axis down to one element, if its dynamic size in the operand turns out to have been 1."""
    wanted = ops.resized(ct.sizes, axis, size)
    if ct.sizes[axis] == size or size.value is not None:
        return ops.as_shape(ct, wanted)
    is_same = ops.from_expr(size) == ops.from_expr(ct.sizes[axis])
    return cond(is_same, lambda: ops.as_shape(ct, wanted), lambda: ops.as_shape(ct.sum(axis, keepdims=True), wanted))


def _overlapped(base: Tracer, ct: Tracer, op: ten.WindowOp, box: Box) -> Tracer:
    """Add the cotangent of a box of sliding windows, one position in the window at a time."""
    rank = base.ndim
    counts = box.sizes[:rank]
    extents = box.sizes[rank:]

    def add_position(i: Tracer, total: Tracer) -> Tracer:
        position = algebra.delinearize(current().expr(i), extents)
        starts = list(box.starts[:rank])
        steps = list(box.steps[:rank])
        for k, (axis, step, dilation) in enumerate(op.slides, rank):
            starts[axis] = starts[axis] * step + (box.starts[k] + position[k - rank] * box.steps[k]) * dilation
            steps[axis] *= step
        term = ops.window(ct, [*[ZERO] * rank, *position], (*counts, *[ONE] * len(extents)), [1] * ct.ndim)
        return Box(tuple(starts), counts, tuple(steps)).add(total, ops.reshape(term, counts))

    positions = algebra.product(extents) * algebra.minimum(1, *counts)
    return fori_loop(0, ops.from_expr(positions), add_position, base)


def _is_increasing(index: SSAValue) -> bool:
    """Whether a vector of indices is sure to repeat none, as a range and the positions in a mask are."""
    op: Operation | None = cast(Operation, index.owner)
    while isinstance(op, ten.CompressOp | ten.ReshapeOp | ten.AsShapeOp):
        op = cast(Operation, op.input.owner)
    return isinstance(op, ten.IotaOp) and types.rank(op.result) == 1 and op.dtype == I64


def _is_last(indices: Sequence[Tracer], sizes: Sequence[Expr]) -> Tracer:
    """Which of the indices no later one repeats. A stable sort puts such an index at the end of a run of equal ones."""
    offsets = ops.scalar(0, I64)
    for index, size in zip(indices, sizes, strict=True):
        position = ops.flatten(ops.cast(index, I64))
        offsets = offsets * ops.from_expr(size) + fn.where(position < 0, position + ops.from_expr(size), position)
    order = fn.argsort(offsets)
    padded = ops.concat([offsets[order], ops.full((ONE,), -1, I64)], 0)
    ends_run = ops.narrow(padded, 0, 0, order.sizes[0]) != ops.narrow(padded, 0, 1, order.sizes[0])
    return ops.reshape(
        ops.scatter(ops.empty(order.sizes, BOOL), [order], [0], ends_run, Combiner.SET), indices[0].sizes
    )
