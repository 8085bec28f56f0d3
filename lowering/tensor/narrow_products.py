"""Multiply bytes as bytes. A quantised layer is written on int32, with a zero point taken from each side:

    %c = ten.dot (cast(%a) - %a_zero), (cast(%b) - %b_zero)
    =>
    %c = (ten.integer_dot %a, %b) - %b_zero * rowsum(%a) - %a_zero * colsum(%b - %b_zero)

The corrections join the product's epilogue, and are constants or absent where the weights are constant and symmetric.
Adding 128 to a side and to its zero point gives it the sign that the CPU's instruction wants. A CPU that has no exact
instruction for bytes gets its left side as int16, with the zero point taken off already.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from mlc.base import algebra, dtypes, target
from mlc.base.algebra import ONE, Shape
from mlc.base.constants import Constant
from mlc.base.dtypes import I8, I16, I32, U8, Array, DType
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Movement
from mlc.lowering.analysis.epilogues import is_pad
from mlc.lowering.analysis.layout import Layout, viewed, views
from mlc.lowering.analysis.weights import Derivation
from mlc.lowering.cleanup import remove_dead_code
from mlc.lowering.rewriting import TensorPass, rewrite
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.simplify import SizedPattern
from mlc.lowering.tensor.split_reductions import is_too_small_for_tiles

SMALL = 64  # the largest weight of which two products with unsigned bytes are sure to fit int16
_SIGN = 128  # of a byte


class _Centred(NamedTuple):
    """An operand of the form `steps(cast(stored) - zero)`."""

    stored: SSAValue  # of bytes
    zero: SSAValue | None  # of int32 that fit those bytes, in their shape
    value: SSAValue  # the difference
    steps: list[Movement | ten.UpdateSliceOp]  # views, and pads with 0, in order

    @staticmethod
    def of(operand: SSAValue) -> "_Centred | None":
        steps: list[Movement | ten.UpdateSliceOp] = []
        while isinstance(op := operand.owner, Movement | ten.UpdateSliceOp):
            if isinstance(op, ten.UpdateSliceOp) and not (is_pad(op, op.update) and _constant(op.input) == 0):
                return None
            steps.insert(0, op)
            operand = op.update if isinstance(op, ten.UpdateSliceOp) else op.input
        wide, zero = op.inputs if isinstance(op, ten.FUNCTION_OPS["sub"]) else (operand, None)
        stored = _bytes_behind(wide)
        if stored is None or (zero is not None and not _fits(viewed(zero), types.dtype_of(stored))):
            return None
        return _Centred(stored, zero, operand, steps)


def _bytes_behind(value: SSAValue) -> SSAValue | None:
    return op.input if isinstance(op := value.owner, ten.CastOp) and types.dtype_of(op.input) in (I8, U8) else None


def _elements(value: SSAValue) -> Array | None:
    """The elements of a tensor, if they follow from constants."""
    derivation = Derivation.of(value)
    return derivation.evaluated() if derivation is not None and derivation.is_computable(ten.Sizes()) else None


def _constant(value: SSAValue) -> int | None:
    """The one value of all the elements, if that is known."""
    op = viewed(value).owner
    return int(op.value.data.array.flat[0]) if isinstance(op, ten.ConstantOp) and op.value.data.is_splat else None


def _fits(zero: SSAValue, dtype: DType) -> bool:
    """Whether every element of a zero point is known to be in the range of this dtype."""
    if (stored := _bytes_behind(zero)) is not None:
        return types.dtype_of(stored) == dtype
    low, high = dtypes.limits(dtype)
    return (array := _elements(zero)) is not None and bool(((low <= array) & (array <= high)).all())


class _Side(NamedTuple):
    """An operand as `narrow - zero`. The zero point has size 1 on the axis that is summed, or has rank 0."""

    narrow: SSAValue
    zero: SSAValue | None


class _Builder:
    def __init__(self, sizes: ten.Sizes, rewriter: PatternRewriter) -> None:
        self.sizes = sizes
        self.rewriter = rewriter

    def add(self, op: ten.TensorOp) -> SSAValue:
        return self.rewriter.insert(op).result

    def constant(self, array: Array | int, dtype: DType = I32) -> SSAValue:
        return self.add(ten.ConstantOp(Constant.of(np.asarray(array).astype(dtype, copy=False))))

    def apply(self, function: str, value: SSAValue, other: SSAValue) -> SSAValue:
        """A binary function of a value and of another, which broadcasts to it."""
        spread = self.add(ten.BroadcastOp(other, self.sizes.shape(value), types.static_shape(value)))
        return self.add(ten.FUNCTION_OPS[function](value, spread))

    def step(self, op: Movement | ten.UpdateSliceOp, value: SSAValue, fill: SSAValue | None = None) -> SSAValue:
        """Repeat a view or a pad on another tensor. `fill` is the value of a pad's border."""
        like = types.tensor_type(types.static_shape(op.result), types.dtype_of(value))
        tensors = [value]
        if fill is not None:
            tensors.insert(0, self.add(ten.BroadcastOp(fill, self.sizes.shape(op.result), types.static_shape(like))))
        operands = [*tensors, *op.operands[len(tensors) :]]
        return self.add(type(op).create(operands=operands, result_types=[like], properties=op.properties))

    def along(self, zero: SSAValue, axes: list[int]) -> SSAValue | None:
        """A zero point with size 1 on these axes, if it is the same all along them."""
        if not types.rank(zero):
            return zero
        shape = self.sizes.shape(zero)
        strides = Layout.of(zero, self.sizes).strides
        if not all(strides[axis] == 0 and algebra.proves_le(1, shape[axis]) for axis in axes):
            return None
        first: Shape = tuple(ONE if axis in axes else size for axis, size in enumerate(shape))
        return self.add(ten.SliceOp(zero, [0] * len(shape), first, [1] * len(shape)))

    def as_shorts(self, centred: _Centred) -> _Side:
        value = self.add(ten.CastOp(centred.value, I16))
        for op in centred.steps:
            value = self.step(op, value, self.constant(0, I16) if isinstance(op, ten.UpdateSliceOp) else None)
        return _Side(value, None)

    def as_bytes(self, centred: _Centred, dtype: DType, summed: int) -> _Side | None:
        """The operand as bytes of this dtype, and their zero point.

        It is None if the zero point changes along the axis that is summed, or along one that is padded.
        """
        value = centred.stored
        shift = dtypes.limits(dtype)[0] - dtypes.limits(types.dtype_of(centred.stored))[0]
        if shift:
            value = self.apply("xor", self.add(ten.BitcastOp(value, dtype)), self.constant(_SIGN, dtype))
        zero = self.shifted(centred.zero, shift)
        for op in centred.steps:
            fill = None
            if isinstance(op, ten.UpdateSliceOp):
                whole, inner = self.sizes.shape(op.result), self.sizes.shape(op.update)
                if (border := self.along(zero, [k for k, size in enumerate(whole) if size != inner[k]])) is None:
                    return None
                number = _constant(border)
                fill = self.add(ten.CastOp(border, dtype)) if number is None else self.constant(number, dtype)
                zero = self.add(ten.BroadcastOp(border, whole)) if types.rank(zero) else zero
            elif types.rank(zero):
                zero = self.step(op, zero)
            value = self.step(op, value, fill)
        if _constant(zero) == 0:
            return _Side(value, None)
        zero = self.along(zero, [types.rank(value) + summed])
        return None if zero is None else _Side(value, zero)

    def shifted(self, zero: SSAValue | None, shift: int) -> SSAValue:
        """The zero point plus a number. It has rank 0 if it is one number."""
        if (number := 0 if zero is None else _constant(zero)) is not None:
            return self.constant(number + shift)
        assert zero is not None
        source = viewed(zero)
        is_single = all(size == 1 for size in self.sizes.shape(source))
        if is_single:
            source = self.add(ten.ReshapeOp(source, ()))
        if shift:
            source = self.apply("add", source, self.constant(shift))
        for op in () if is_single else reversed(list(views(zero))):
            source = self.step(op, source)
        return source


def _weights_as_bytes(weights: Array) -> tuple[Array, Array | None] | None:
    """Int8 and a zero point for each column, if no column spans more than a byte does."""
    low, high = weights.min(-2, keepdims=True), weights.max(-2, keepdims=True)
    if low.min() >= -_SIGN and high.max() < _SIGN:
        return weights.astype(I8), None
    if (high.astype(np.int64) - low).max() >= 2 * _SIGN:
        return None
    zero = -_SIGN - low
    return (weights + zero).astype(I8), zero


def _left_dtype(is_small: bool) -> DType:
    machine = target.current()
    if machine.has_vnni or (machine.is_x86 and is_small):
        return U8
    return I8 if machine.has_signed_dot else I16


class MultiplyBytes(SizedPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.DotOp, rewriter: PatternRewriter) -> None:
        if op.dtype != I32 or is_too_small_for_tiles(op, self.sizes) or (centred := _Centred.of(op.lhs)) is None:
            return
        build = _Builder(self.sizes, rewriter)
        weights = _elements(op.rhs)
        right, is_small = self.right_side(op, weights, build)
        if right is None:
            return
        dtype = _left_dtype(is_small)
        as_bytes = None if dtype == I16 else build.as_bytes(centred, dtype, summed=-1)
        left = as_bytes or build.as_shorts(centred)
        result = build.add(ten.IntegerDotOp(left.narrow, right.narrow, is_small=is_small))
        if right.zero is not None:
            ones = build.add(ten.BroadcastOp(build.constant(1, I8), (*self.sizes.shape(op.rhs)[:-1], 1)))
            row_sums = build.add(ten.IntegerDotOp(left.narrow, ones, is_small=True))
            result = self.corrected(result, row_sums, right.zero, build)
        if left.zero is not None:
            result = self.without_left_zero(result, left.zero, op, weights, build)
        self.replace(op, result, rewriter)

    def without_left_zero(
        self, result: SSAValue, zero: SSAValue, op: ten.DotOp, weights: Array | None, build: _Builder
    ) -> SSAValue:
        """Subtract the left zero point times the right side's column sums. What is constant of that is folded."""
        if weights is None:
            *batch, _, columns = self.sizes.shape(op.rhs)
            sums = build.add(ten.ReduceOp(op.rhs, [len(batch)], Combiner.ADD))
            return self.corrected(result, build.add(ten.ReshapeOp(sums, (*batch, 1, columns))), zero, build)
        column_sums = weights.sum(-2, I32, keepdims=True)
        if (number := _constant(zero)) is not None:
            return build.apply("sub", result, build.constant(column_sums * number))
        return self.corrected(result, build.constant(column_sums), zero, build)

    def right_side(self, op: ten.DotOp, weights: Array | None, build: _Builder) -> tuple[_Side | None, bool]:
        """The right side as int8, if it can be that, and whether its elements are within `SMALL`."""
        if weights is None:
            centred = _Centred.of(op.rhs)
            return None if centred is None else build.as_bytes(centred, I8, summed=-2), False
        if not weights.size or (found := _weights_as_bytes(weights)) is None:
            return None, False
        stored, zero = found
        side = _Side(build.constant(stored, I8), None if zero is None else build.constant(zero))
        return side, bool(stored.min() >= -SMALL and stored.max() <= SMALL)

    def corrected(self, result: SSAValue, sums: SSAValue, zero: SSAValue, build: _Builder) -> SSAValue:
        """The result minus sums * zero."""
        spread = build.add(ten.BroadcastOp(sums, self.sizes.shape(result), types.static_shape(result)))
        return build.add(ten.FUNCTION_OPS["sub"](result, build.apply("mul", spread, zero)))


class SumBytes(SizedPattern):
    """A depthwise convolution is a sum of elementwise products with constants. Its input stays bytes until it is read.

    A CPU with a dot product of 16-bit pairs uses that to multiply an unsigned byte by an int16.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ten.ReduceOp, rewriter: PatternRewriter) -> None:
        if not _is_sum_of_products(op):
            return
        activations, spread = cast(Operation, op.input.owner).operands
        centred = _Centred.of(activations)
        if centred is None or not centred.steps or not isinstance(spread.owner, ten.BroadcastOp):
            return
        source = spread.owner.input
        shape = self.sizes.shape(spread)
        weights = _elements(source.owner.input if isinstance(source.owner, ten.KeepOp) else source)
        if weights is None or (weights.astype(I16) != weights).any():
            return
        weights = np.array(weights, ndmin=len(shape))
        is_one_number = centred.zero is None or all(size == 1 for size in self.sizes.shape(viewed(centred.zero)))
        if not is_one_number or any(shape[axis] != weights.shape[axis] for axis in op.axes.data):
            return
        build = _Builder(self.sizes, rewriter)
        side = build.as_bytes(centred, U8, summed=-1)
        assert side is not None
        shorts = build.add(ten.BroadcastOp(build.constant(weights, I16), shape, types.static_shape(spread)))
        factors = (build.add(ten.CastOp(narrow, I32)) for narrow in (side.narrow, shorts))
        result = build.add(op.applied_to(build.add(ten.FUNCTION_OPS["mul"](*factors)), op.axes.data))
        if side.zero is not None:
            sums = build.constant(weights.sum(op.axes.data, I32))
            result = build.apply("sub", result, build.apply("mul", sums, side.zero))
        self.replace(op, result, rewriter)


def _is_sum_of_products(op: Operation) -> bool:
    is_sum = isinstance(op, ten.ReduceOp) and op.kind == Combiner.ADD and op.dtype == I32
    return is_sum and isinstance(op.operands[0].owner, ten.FUNCTION_OPS["mul"])


@dataclass(frozen=True)
class NarrowProducts(TensorPass):
    """Turn products of bytes that were widened to i32 into products of the bytes themselves."""

    name = "narrow-products"
    portable: bool = False  # for any CPU, in place of the current one

    def run(self, function: func.FuncOp) -> None:
        if any(_is_sum_of_products(op) or (isinstance(op, ten.DotOp) and op.dtype == I32) for op in walk(function)):
            check_sizes(function)
            sizes = ten.Sizes()
            with target.lowering_for(target.portable() if self.portable else target.current()):
                rewrite(function, MultiplyBytes(sizes), SumBytes(sizes))
            remove_dead_code(function)
