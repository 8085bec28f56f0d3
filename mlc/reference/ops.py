"""One rule for each tensor op, from its operands' arrays to its result's."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.dtypes import (
    BOOL,
    C128,
    F32,
    F64,
    Array,
    DType,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
    is_signed,
    widened,
)
from mlc.base.errors import RUNTIME_ERRORS, DomainError, fill_message
from mlc.base.functions import NEGATIVE_POWER, Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types

Numbers: TypeAlias = Sequence[tuple[int, ...]]  # the values of an op's index expressions

_COMBINERS: dict[Combiner, np.ufunc] = {
    Combiner.ADD: np.add,
    Combiner.MUL: np.multiply,
    Combiner.MIN: np.minimum,
    Combiner.MAX: np.maximum,
    Combiner.OR: np.bitwise_or,
    Combiner.AND: np.bitwise_and,
}


def enforce(required: ctl.Requirement) -> None:
    """Raise the error of a requirement on constants, if it is broken."""
    if required.is_broken:
        values = [str(e) for e in (required.value, *required.details)]
        raise RUNTIME_ERRORS[required.error](fill_message(required.message, values))


def enforce_requirements(op: ten.TensorOp | ten.ExtractOp, arrays: Sequence[Array], numbers: Numbers) -> None:
    shapes = [tuple(map(algebra.expr, array.shape)) for array in arrays]
    for required in op.requirements(shapes, tuple(tuple(map(algebra.expr, group)) for group in numbers)):
        enforce(required)


def compute(op: ten.TensorOp, arrays: Sequence[Array], numbers: Numbers = ()) -> Array:
    """The op's result, which may be a view of an operand. Raises what compiled code would."""
    enforce_requirements(op, arrays, numbers)
    with np.errstate(all="ignore"):
        return np.asarray(rule(op, arrays, numbers), op.dtype)


def cast(array: Array, dtype: DType) -> Array:
    """NumPy's astype, except that a float saturates as an integer, and NaN gives 0."""
    with np.errstate(all="ignore"):
        if is_complex(array.dtype) and not is_complex(dtype) and dtype != BOOL:
            array = np.real(array)
        if not is_float(array.dtype) or not is_integer(dtype):
            return array.astype(dtype)
        low, high = dtypes.limits(dtype)
        wide = array.astype(F64)
        inside = np.where((wide > low) & (wide < float(high + 1)), wide, 0).astype(dtype)
        return np.where(wide >= float(high + 1), dtype.type(high), np.where(wide <= low, dtype.type(low), inside))


def _widened(array: Array) -> Array:
    """The array as float32 if it is bfloat16, and otherwise as it is.

    NumPy's loops for bfloat16 are few, and do not all treat a NaN as those for its own floats do.
    """
    return array.astype(F32) if dtypes.is_bfloat16(array.dtype) else array


@functools.singledispatch
def rule(op: ten.TensorOp, arrays: Sequence[Array], numbers: Numbers) -> Any:
    raise NotImplementedError(op.name)


def _register(op_class: type[ten.TensorOp], function: Callable[[Any, Sequence[Array], Numbers], Any]) -> None:
    rule.register(op_class, function)


_register(ten.ConstantOp, lambda op, arrays, numbers: op.value.data.array)
_register(ten.EmptyOp, lambda op, arrays, numbers: np.zeros(numbers[0], op.dtype))
_register(ten.CastOp, lambda op, arrays, numbers: cast(arrays[0], op.dtype))
_register(ten.BitcastOp, lambda op, arrays, numbers: arrays[0].view(op.dtype))
_register(ten.WhereOp, lambda op, arrays, numbers: np.where(arrays[0], arrays[1], arrays[2]))
_register(ten.BroadcastOp, lambda op, arrays, numbers: np.broadcast_to(arrays[0], numbers[0]))
_register(ten.ReshapeOp, lambda op, arrays, numbers: arrays[0].reshape(numbers[0]))
_register(ten.AsShapeOp, lambda op, arrays, numbers: arrays[0])
_register(ten.KeepOp, lambda op, arrays, numbers: arrays[0])
_register(ten.KeepRowOp, lambda op, arrays, numbers: arrays[0])
_register(ten.TransposeOp, lambda op, arrays, numbers: arrays[0].transpose(op.axes.data))
_register(ten.ConcatOp, lambda op, arrays, numbers: np.concatenate(arrays, op.axis.data))
_register(ten.RealOp, lambda op, arrays, numbers: np.real(arrays[0]))
_register(ten.ImagOp, lambda op, arrays, numbers: np.imag(arrays[0]))
_register(ten.DftOp, lambda op, arrays, numbers: np.fft.fft(arrays[0], axis=op.axis.data))
_register(ten.DotOp, lambda op, arrays, numbers: arrays[0] @ arrays[1])
_register(ten.IntegerDotOp, lambda op, arrays, numbers: np.matmul(arrays[0], arrays[1], dtype=op.dtype))


def _joined(real: Array, imaginary: Array) -> Array:
    """Complex numbers from their parts. Unlike `real + 1j * imaginary`, it keeps infinities and the signs of zeros."""
    return np.stack([real, imaginary], -1).view(dtypes.complex_dtype(real.dtype))[..., 0]


_register(ten.ComplexOp, lambda op, arrays, numbers: _joined(*arrays))


@rule.register
def butterflies(op: ten.ButterfliesOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    spectrum = np.fft.fft(_joined(*arrays), axis=op.axis.data)
    return np.stack([spectrum.real, spectrum.imag])


@rule.register
def iota(op: ten.IotaOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    shape = numbers[0]
    axis = op.axis.data
    return np.broadcast_to(np.arange(shape[axis]).astype(op.dtype).reshape(-1, *[1] * (len(shape) - axis - 1)), shape)


@rule.register
def function(op: ten.FunctionOp, arrays: Sequence[Array], numbers: Numbers) -> Any:
    name = op.FUNCTION.numpy
    if name == "erf":
        return np.vectorize(math.erf, otypes=[F64])(arrays[0])
    if name == "power" and is_signed(op.dtype) and (arrays[1] < 0).any():
        raise DomainError(fill_message(NEGATIVE_POWER, [int(arrays[1][arrays[1] < 0][0])]))
    if name == "power" and is_float(op.dtype):  # NumPy takes a square root for a scalar 0.5, which pow does not
        return np.power(*(np.array(array, F64).reshape(-1) for array in arrays)).reshape(arrays[0].shape)
    return getattr(np, name)(*map(_widened, arrays))


def _window(starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Any:
    return np.ix_(*(start + step * np.arange(size) for start, size, step in zip(starts, sizes, steps, strict=True)))


@rule.register
def slice_(op: ten.SliceOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    return arrays[0][_window(numbers[0], numbers[1], op.steps.data)]


@rule.register
def update_slice(op: ten.UpdateSliceOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    result = arrays[0].copy()
    result[_window(numbers[0], arrays[1].shape, op.steps.data)] = arrays[1]
    return result


@rule.register
def window(op: ten.WindowOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    x = arrays[0]
    sizes = tuple(map(algebra.expr, numbers[0]))
    shape = [size.value or 0 for size in op.shape([tuple(map(algebra.expr, x.shape))], (sizes,))]
    strides = [*x.strides, *(x.strides[axis] * dilation for axis, _, dilation in op.slides)]
    for axis, step, _ in op.slides:
        strides[axis] *= step
    strides = [stride if size > 1 else 0 for stride, size in zip(strides, shape, strict=True)]
    return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)


def _lookup(op: ten.GatherScatterOp, table: Array, indices: Sequence[Array]) -> tuple[Array, tuple[Array, ...]]:
    """A view of the table with the indexed axes first, and the checked indices."""
    for axis, index in zip(op.axes.data, indices, strict=True):
        for position in (index.min(), index.max()) if index.size else ():
            enforce(ctl.index_in_range(algebra.expr(int(position)), table.shape[axis], f"axis {axis}"))
    return np.moveaxis(table, op.axes.data, range(len(indices))), tuple(index.astype(np.int64) for index in indices)


@rule.register
def gather(op: ten.GatherOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    table, indices = _lookup(op, arrays[0], arrays[1:])
    return table[indices]


@rule.register
def scatter(op: ten.ScatterOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    result = arrays[0].copy()
    table, indices = _lookup(op, result, arrays[2:])
    if op.kind == Combiner.SET:
        for position in np.ndindex(indices[0].shape):  # NumPy does not promise that the last one wins
            table[tuple(index[position] for index in indices)] = arrays[1][position]
    else:
        _COMBINERS[op.kind].at(table, indices, arrays[1])
    return result


def _accumulator(op: ten.CombiningOp) -> DType:
    """The dtype in which the op combines elements. Sums of floats and complex numbers use double precision."""
    if op.kind == Combiner.ADD and is_inexact(op.dtype):
        return C128 if is_complex(op.dtype) else F64
    return widened(op.dtype)


@rule.register
def reduce(op: ten.ReduceOp, arrays: Sequence[Array], numbers: Numbers) -> Any:
    array = _widened(arrays[0])
    axes = op.axes.data
    if op.kind.finds_position:
        moved = np.moveaxis(array, axes, range(len(axes)))
        flat = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
        return flat.argmin(0) if op.kind == Combiner.ARGMIN else flat.argmax(0)
    if types.dtype_of(op.input) == BOOL and op.kind == Combiner.AND:
        return array.all(axes)
    if op.kind in (Combiner.MIN, Combiner.MAX):
        low, high = (-np.inf, np.inf) if is_float(op.dtype) else dtypes.limits(op.dtype)
        return _COMBINERS[op.kind].reduce(array, axes, initial=high if op.kind == Combiner.MIN else low)
    return _COMBINERS[op.kind].reduce(array, axes, _accumulator(op))


@rule.register
def scan(op: ten.ScanOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    return _COMBINERS[op.kind].accumulate(arrays[0], op.axis.data, _accumulator(op))


@rule.register
def partial_reduce(op: ten.PartialReduceOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    starts = list(range(0, arrays[0].shape[op.axis.data], op.block.data))
    return _COMBINERS[op.kind].reduceat(arrays[0], starts, op.axis.data, _accumulator(op))


@rule.register
def partial_dot(op: ten.PartialDotOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    lhs, rhs = arrays
    block = op.block.data
    parts = [lhs[..., k : k + block] @ rhs[..., k : k + block, :] for k in range(0, lhs.shape[-1], block)]
    return np.array(parts, op.dtype).reshape(len(parts), *lhs.shape[:-1], rhs.shape[-1])


def _ranking(op: ten.OrderingOp, array: Array) -> Array:
    """The indices that sort the array stably along the op's axis, in the op's direction."""
    keys = array if not op.is_descending else -array if is_float(array.dtype) else ~array
    return np.argsort(_widened(keys), op.axis.data, kind="stable")


@rule.register
def sort(op: ten.SortOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    return np.take_along_axis(arrays[0], _ranking(op, arrays[0]), op.axis.data)


@rule.register
def argsort(op: ten.ArgsortOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    return np.take(_ranking(op, arrays[0]), np.arange(numbers[0][0]), op.axis.data)


@rule.register
def compress(op: ten.CompressOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    array, keep = arrays
    (size,) = numbers[0]
    result = np.zeros((*array.shape[:-1], size), op.dtype)
    for row in np.ndindex(array.shape[:-1]):
        kept = array[row][keep[row]][:size]
        result[row][: len(kept)] = kept
    return result


@rule.register
def nms(op: ten.NmsOp, arrays: Sequence[Array], numbers: Numbers) -> Array:
    boxes, threshold = arrays
    (limit,) = numbers[0]
    lows = np.minimum(boxes[..., :2], boxes[..., 2:])
    highs = np.maximum(boxes[..., :2], boxes[..., 2:])
    areas = (highs - lows).prod(-1)
    keep = np.zeros(boxes.shape[:-1], BOOL)
    for box in np.ndindex(keep.shape):
        kept = (*box[:-1], keep[box[:-1]])
        shared = np.maximum(np.minimum(highs[kept], highs[box]) - np.maximum(lows[kept], lows[box]), 0).prod(-1)
        union = areas[kept] + areas[box] - shared
        keep[box] = len(shared) < limit and not (shared / union > threshold).any()
    return keep
