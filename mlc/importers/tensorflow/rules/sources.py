"""Operators that make a tensor, or pass one on."""

from typing import Any, NoReturn

import numpy as np

from mlc.base import algebra
from mlc.base.dtypes import F64, I32, I64, Array, DType, is_float
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators import ranges
from mlc.importers.tensorflow.operators import operator
from mlc.importers.tensorflow.protos import Pattern, Text
from mlc.importers.values import MAX_SYMBOLIC, Value, folded, integers, shape_of, symbolic, tensor

_MAX_REPEATED = 1024  # elements of a constant that are stored though all are the same


@operator("Const", "HostConst", folds=False)
def constant(*, value: Array | Text) -> Value | Text:
    """A constant's value. A large one that repeats a single element is traced as a fill, and is not stored."""
    if isinstance(value, Text) or any(value.strides):
        return value
    return np.array(value) if value.size <= _MAX_REPEATED else fn.full(value.shape, value.flat[0])


@operator("Placeholder", "PlaceholderV2", folds=False)
def placeholder() -> NoReturn:
    """Refuse a placeholder that is not an input of the graph. Those that are inputs never reach a rule."""
    raise DomainError("a placeholder inside a function cannot be fed")


@operator("Identity", "PlaceholderWithDefault", "Snapshot", "DeepCopy", folds=False)
def identity(x: Any) -> Any:
    return x


@operator("StopGradient", folds=False)
def stop_gradient(x: Any) -> Any:
    return ops.stop_gradient(x) if isinstance(x, Tracer) else x


@operator("PreventGradient", folds=False)
def prevent_gradient(x: Any) -> Any:
    """Pass x on under a name that has no rule for derivatives, so that a derivative through it raises."""
    return ops.with_rule("PreventGradient", [x], [x])[0] if isinstance(x, Tracer) else x


@operator("IdentityN", folds=False)
def identities(*xs: Any) -> tuple[Any, ...]:
    return xs


@operator("CheckNumerics")
def check_numerics(x: Tracer, *, message: str = "") -> Tracer:
    arguments.require(fn.isfinite(x), f"a tensor has NaN or infinite values: {message!r}")
    return x


@operator("EnsureShape")
def ensure_shape(x: Tracer, *, shape: Pattern = None) -> Tracer:
    if shape is None:
        return x
    sizes = tuple(own if n is None else algebra.expr(n) for own, n in zip(x.sizes, shape, strict=True))
    return arguments.with_shape(x, sizes, "the tensor and the shape that it must have")


@operator("Shape", folds=False)
def shape(x: Value, *, out_type: DType = I32) -> Value:
    return shape_of(x, out_type)


@operator("ShapeN", folds=False)
def shapes(*xs: Value, out_type: DType = I32) -> list[Value]:
    return [shape_of(x, out_type) for x in xs]


@operator("Size", folds=False)
def size(x: Value, *, out_type: DType = I32) -> Value:
    return symbolic(x.size, out_type)


@operator("Rank", folds=False)
def rank(x: Value) -> Value:
    return np.array(x.ndim, I32)


@operator("BroadcastArgs")
def broadcast_args(a: Value, b: Value) -> Value:
    return symbolic(fn.broadcast_shapes(integers(a), integers(b)), a.dtype)


@operator("Fill")
def fill(dims: Value, value: Tracer) -> Tracer:
    return fn.full(integers(dims), ops.reshape(value, ()))


@operator("Empty")
def empty(shape: Value, *, dtype: DType) -> Tracer:
    return fn.zeros(integers(shape), dtype)


def _filled_like(x: Value, value: int) -> Value:
    """A tensor of one value in the shape of `x`. It is known at loading if that shape is static and small."""
    if all(isinstance(n, int) for n in x.shape) and x.size <= MAX_SYMBOLIC:
        return np.full(x.shape, value, x.dtype)
    return fn.full(x.shape, value, x.dtype)


@operator("ZerosLike", folds=False)
def zeros_like(x: Value) -> Value:
    return _filled_like(x, 0)


@operator("OnesLike", folds=False)
def ones_like(x: Value) -> Value:
    return _filled_like(x, 1)


@operator("Range")
def range_(start: Value, limit: Value, delta: Value) -> Tracer:
    ranges.require_direction(start, limit, delta)
    if not is_float(start.dtype):
        return fn.arange(*(integers(bound)[0] for bound in (start, limit, delta)), dtype=start.dtype)
    bounds = [start, limit, delta]
    count = folded(lambda: _float_count(*map(tensor, bounds)), bounds)
    return tensor(start) + fn.arange(*integers(count), dtype=start.dtype) * tensor(delta)


def _float_count(start: Tracer, limit: Tracer, delta: Tracer) -> Tracer:
    """The length of a range of floats.

    The division is in the dtype of the bounds, which decides whether a last element is included.
    """
    count = fn.ceil((limit - start) / delta)
    arguments.require(fn.isfinite(count), "the length of a range is not finite")
    return ops.cast(count, I64)


@operator("LinSpace")
def lin_space(start: Tracer, stop: Tracer, num: Value) -> Tracer:
    (count,) = integers(num)
    arguments.require(count > 0, "LinSpace needs at least one element")
    spaced = fn.linspace(ops.cast(start, F64), ops.cast(stop, F64), count, dtype=start.dtype)
    return fn.where(ops.iota(spaced.sizes) == 0, start, spaced)
