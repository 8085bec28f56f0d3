"""The `ten` ops on tracers. Dtypes must already agree and axes be in range; an op that would do nothing is left out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, ZERO, Expr, Shape
from mlc.base.dtypes import BOOL, I64, DType, is_complex, is_inexact, part_dtype
from mlc.base.errors import ArgumentError, ShapeError
from mlc.base.functions import SCALAR_FUNCTIONS, Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, format_shape


def scalar(value: Any, dtype: DType) -> Tracer:
    """A constant that fits the dtype, or is a float that may round to it."""
    trace = current()
    if (key := (repr(value), dtype)) not in trace.scope.memo:
        with np.errstate(over="ignore"):
            trace.scope.memo[key] = trace.constant(np.array(value, dtype))
    return trace.scope.memo[key]


def full(sizes: Shape, value: Any, dtype: DType) -> Tracer:
    return broadcast(scalar(value, dtype), sizes)


def from_expr(e: Expr, dtype: DType = I64) -> Tracer:
    """An index expression as a scalar tracer."""
    if e.value is not None:
        return scalar(e.value, dtype)
    return cast(Tracer(current().scope, None, (), I64, expr=e), dtype)


def empty(sizes: Shape, dtype: DType) -> Tracer:
    return current().emit(ten.EmptyOp(sizes, dtype))


def iota(sizes: Shape, axis: int = 0, dtype: DType = I64) -> Tracer:
    return cast(current().emit(ten.IotaOp(sizes, axis, part_dtype(dtype))), dtype)


def cast(x: Tracer, dtype: DType) -> Tracer:
    if x.dtype == dtype:
        return x.with_weak(False)
    trace = current()
    return trace.tensor(trace.add(ten.CastOp(trace.value(x), dtype)).result, x.sizes)


def bitcast(x: Tracer, dtype: DType) -> Tracer:
    trace = current()
    return x if x.dtype == dtype else trace.emit(ten.BitcastOp(trace.value(x), dtype))


def apply(function: str, *operands: Tracer) -> Tracer:
    """A scalar function of operands that broadcast."""
    trace = current()
    sizes = common_shape([x.sizes for x in operands])
    if is_complex(operands[0].dtype) and "c" not in SCALAR_FUNCTIONS[function].kinds:
        raise ArgumentError(f"{SCALAR_FUNCTIONS[function].numpy} is not defined for {operands[0].dtype}")
    op = ten.FUNCTION_OPS[function](*[trace.value(broadcast(x, sizes)) for x in operands])
    return trace.tensor(trace.add(op).result, sizes)


def complex_(real: Tracer, imaginary: Tracer) -> Tracer:
    """Complex numbers from their parts, which broadcast."""
    trace = current()
    return trace.emit(ten.ComplexOp(*map(trace.value, broadcast_all([real, imaginary]))))


def real(z: Tracer) -> Tracer:
    trace = current()
    return trace.emit(ten.RealOp(trace.value(z))) if is_complex(z.dtype) else z


def imag(z: Tracer) -> Tracer:
    trace = current()
    return trace.emit(ten.ImagOp(trace.value(z))) if is_complex(z.dtype) else full(z.sizes, 0, z.dtype)


def conj(z: Tracer) -> Tracer:
    return complex_(real(z), apply("neg", imag(z))) if is_complex(z.dtype) else z


def dft(z: Tracer, axis: int) -> Tracer:
    """The Fourier transform along an axis of a few elements."""
    trace = current()
    return trace.emit(ten.DftOp(trace.value(z), axis))


def where(condition: Tracer, if_true: Tracer, if_false: Tracer) -> Tracer:
    trace = current()
    operands = (condition, if_true, if_false)
    common_shape([x.sizes for x in operands])
    return trace.emit(ten.WhereOp(*map(trace.value, operands)))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that these broadcast to."""
    longest = max(shapes, key=len)
    if all(not shape or shape == longest for shape in shapes):
        return longest
    common = ten.broadcast_shape(shapes)
    if not all(_may_stretch(shape, common) for shape in shapes):
        raise ShapeError(f"operands could not be broadcast together with shapes {' '.join(map(format_shape, shapes))}")
    return tuple(map(current().shortened, common))


def _may_stretch(shape: Shape, target: Shape) -> bool:
    """Whether the shape can broadcast to the target, as far as their static sizes show."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(a.value in (None, 1) or b.value in (None, a.value) for a, b in pairs)


def broadcast(x: Tracer, sizes: Shape) -> Tracer:
    if x.sizes == sizes:
        return x
    trace = current()
    if (key := (value := trace.value(x), sizes)) not in trace.scope.memo:
        if not _may_stretch(x.sizes, sizes):
            raise ShapeError(f"cannot broadcast shape {format_shape(x.sizes)} to {format_shape(sizes)}")
        trace.scope.memo[key] = trace.emit(ten.BroadcastOp(value, sizes))
    return trace.scope.memo[key]


def broadcast_all(operands: Sequence[Tracer]) -> list[Tracer]:
    sizes = common_shape([x.sizes for x in operands])
    return [broadcast(x, sizes) for x in operands]


def reshape(x: Tracer, sizes: Iterable[Expr | int]) -> Tracer:
    trace = current()
    sizes = tuple(map(algebra.expr, sizes))
    return x if x.sizes == sizes else trace.emit(ten.ReshapeOp(trace.value(x), sizes))


def as_shape(x: Tracer, sizes: Shape) -> Tracer:
    """The same array, checked to have these sizes."""
    trace = current()
    return x if x.sizes == sizes else trace.emit(ten.AsShapeOp(trace.value(x), sizes))


def with_static_sizes(x: Tracer, stated: Iterable[object]) -> Tracer:
    """The same array, checked to have each size that is stated as an int. Any other size stays as it is."""
    pairs = zip(x.sizes, stated, strict=True)
    return as_shape(x, tuple(algebra.expr(n) if isinstance(n, int) else own for own, n in pairs))


def flatten(x: Tracer) -> Tracer:
    return reshape(x, [algebra.product(x.sizes)])


def expand(x: Tracer, axes: Sequence[int]) -> Tracer:
    """Insert axes of size 1, which are at these positions in the result."""
    sizes = iter(x.sizes)
    return reshape(x, [ONE if axis in axes else next(sizes) for axis in range(x.ndim + len(axes))])


def transpose(x: Tracer, axes: Iterable[int]) -> Tracer:
    trace = current()
    axes = list(axes)
    return x if axes == sorted(axes) else trace.emit(ten.TransposeOp(trace.value(x), axes))


def move_axes(x: Tracer, sources: Sequence[int], destinations: Sequence[int]) -> Tracer:
    moved = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def as_rows(x: Tracer, axes: Sequence[int]) -> Tracer:
    """The array with these axes merged into one, which comes first."""
    moved = move_axes(x, sorted(axes), range(len(axes)))
    return reshape(moved, [algebra.product(moved.sizes[: len(axes)]), *moved.sizes[len(axes) :]])


def _is_whole(x: Tracer, starts: Sequence[Expr | int], sizes: Shape, steps: Sequence[int]) -> bool:
    return sizes == x.sizes and all(start == 0 for start in starts) and all(step == 1 for step in steps)


def window(x: Tracer, starts: Sequence[Expr | int], sizes: Shape, steps: Sequence[int]) -> Tracer:
    """The strided slice with a start, a size and a step for each axis, which is one `ten.slice`."""
    trace = current()
    return x if _is_whole(x, starts, sizes, steps) else trace.emit(ten.SliceOp(trace.value(x), starts, sizes, steps))


def update_window(x: Tracer, update: Tracer, starts: Sequence[Expr | int], steps: Sequence[int]) -> Tracer:
    """A copy of x in which `update` replaces the strided slice that has these starts and steps."""
    if _is_whole(x, starts, update.sizes, steps):
        return update
    trace = current()
    return trace.emit(ten.UpdateSliceOp(trace.value(x), trace.value(update), starts, steps))


def narrow(x: Tracer, axis: int, start: Expr | int, size: Expr | int, step: int = 1) -> Tracer:
    """The slice of one axis, with all of the other axes."""
    starts = [start if other == axis else ZERO for other in range(x.ndim)]
    steps = [step if other == axis else 1 for other in range(x.ndim)]
    return window(x, starts, resized(x.sizes, axis, size), steps)


def slide(x: Tracer, axes: Sequence[int], sizes: Shape, steps: Sequence[int], dilations: Sequence[int]) -> Tracer:
    """Sliding windows along increasing axes, which then count the windows. The windows' own axes come last."""
    trace = current()
    return trace.emit(ten.WindowOp(trace.value(x), axes, sizes, steps, dilations))


def resized(sizes: Shape, axis: int, size: Expr | int) -> Shape:
    return (*sizes[:axis], algebra.expr(size), *sizes[axis + 1 :])


def concat(pieces: Sequence[Tracer], axis: int) -> Tracer:
    trace = current()
    return pieces[0] if len(pieces) == 1 else trace.emit(ten.ConcatOp([trace.value(x) for x in pieces], axis))


def gather(x: Tracer, indices: Sequence[Tracer], axes: Sequence[int]) -> Tracer:
    """The elements that arrays of indices select on some axes.

    The indices broadcast together. The result has their shape, then the other axes.
    """
    trace = current()
    return trace.emit(ten.GatherOp(trace.value(x), [trace.value(i) for i in broadcast_all(indices)], axes))


def scatter(x: Tracer, indices: Sequence[Tracer], axes: Sequence[int], update: Tracer, kind: Combiner) -> Tracer:
    trace = current()
    positions = [trace.value(i) for i in broadcast_all(indices)]
    return trace.emit(ten.ScatterOp(trace.value(x), positions, axes, trace.value(update), kind))


def reduce(x: Tracer, axes: Iterable[int], kind: Combiner, *, or_identity: bool = False) -> Tracer:
    """Combine the elements along some axes. With `or_identity`, a minimum or a maximum of none is no error."""
    trace = current()
    axes = sorted(axes)
    needs_elements = kind.finds_position or (kind in (Combiner.MIN, Combiner.MAX) and not or_identity)
    if needs_elements and trace.is_nested and any(x.sizes[axis] == 0 for axis in axes):
        # The op would not verify, yet this is an error only if it is reached.
        trace.check(ctl.Requirement(ZERO, 1, INT_MAX, "shape", f"cannot take the {kind.value} of no elements"))
        x = full(tuple(ONE if axis in axes else size for axis, size in enumerate(x.sizes)), 0, x.dtype)
    if not axes:
        return full(x.sizes, 0, I64) if kind.finds_position else x
    return trace.emit(ten.ReduceOp(trace.value(x), axes, kind, or_identity=or_identity))


def scan(x: Tracer, axis: int, kind: Combiner) -> Tracer:
    trace = current()
    return trace.emit(ten.ScanOp(trace.value(x), axis, kind))


def sort(x: Tracer, axis: int, descending: bool) -> Tracer:
    trace = current()
    return trace.emit(ten.SortOp(trace.value(x), axis, descending))


def argsort(x: Tracer, axis: int, descending: bool, count: Expr) -> Tracer:
    """Where the first `count` elements of each sorted row come from."""
    trace = current()
    return trace.emit(ten.ArgsortOp(trace.value(x), axis, descending, count))


def compress(x: Tracer, keep: Tracer, size: Expr) -> Tracer:
    """What a mask keeps of each last-axis row, cut off at a size or filled up with zeros."""
    trace = current()
    return trace.emit(ten.CompressOp(trace.value(x), trace.value(keep), size))


def nms(boxes: Tracer, threshold: Tracer, limit: Expr) -> Tracer:
    """Which of the boxes, which come best first, non-maximum suppression keeps."""
    trace = current()
    return trace.emit(ten.NmsOp(trace.value(boxes), trace.value(threshold), limit))


def with_rule(rule: str, values: Sequence[Tracer], arguments: Sequence[Tracer]) -> list[Tracer]:
    """The same values, with their derivative with respect to `arguments` given by a named rule in `gradients/`."""
    if not values:
        return []
    trace = current()
    op = trace.add(ten.WithRuleOp(rule, list(map(trace.value, values)), list(map(trace.value, arguments))))
    return [trace.tensor(result, x.sizes) for result, x in zip(op.results, values, strict=True)]


def stop_gradient(x: Tracer) -> Tracer:
    return with_rule("stop_gradient", [x], [])[0].with_weak(x.weak) if is_inexact(x.dtype) else x


def dot(lhs: Tracer, rhs: Tracer) -> Tracer:
    """[batch..., m, k] times [batch..., k, n]."""
    if lhs.dtype == BOOL:
        rhs = as_shape(rhs, resized(rhs.sizes, rhs.ndim - 2, lhs.sizes[-1]))
        return reduce(apply("and", expand(lhs, [lhs.ndim]), expand(rhs, [rhs.ndim - 2])), [lhs.ndim - 1], Combiner.OR)
    trace = current()
    return trace.emit(ten.DotOp(trace.value(lhs), trace.value(rhs)))
