"""New arrays, and conversions between dtypes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ONE, Expr
from mlc.base.dtypes import F64, I64, DType, as_dtype, is_complex, is_float, is_inexact, is_integer
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function, defines, definition
from mlc.frontend.tracing import arguments, ops, promotion
from mlc.frontend.tracing.arguments import IntLike, ShapeLike
from mlc.frontend.tracing.promotion import ArrayLike, Operand, convert, dtype_of, operand, optional_dtype
from mlc.frontend.tracing.trace import check, current
from mlc.frontend.tracing.tracer import Tracer

__all__ = [
    "arange", "array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "astype",
    "copy", "empty", "empty_like", "eye", "full", "full_like", "geomspace", "identity", "indices", "linspace",
    "logspace", "meshgrid", "ones", "ones_like", "tri", "zeros", "zeros_like",
]  # fmt: skip


def _or(dtype: Any, default: DType) -> DType:
    return default if dtype is None else as_dtype(dtype)


@defines("asarray", "asanyarray")
def asarray(a: ArrayLike, dtype: Any = None) -> Tracer:
    """A traced array from an array, a Python scalar, or nested lists that may hold traced arrays."""
    return promotion.array(a, optional_dtype(dtype))


asanyarray = asarray


@array_function
def array(object: ArrayLike, dtype: Any = None, *, ndmin: int = 0) -> Tracer:
    x = asarray(object, dtype)
    return ops.expand(x, range(arguments.static_int(ndmin, "ndmin") - x.ndim))


@array_function
def ascontiguousarray(a: ArrayLike, dtype: Any = None) -> Tracer:
    return array(a, dtype, ndmin=1)


@array_function
def asfortranarray(a: ArrayLike, dtype: Any = None) -> Tracer:
    return array(a, dtype, ndmin=1)


@array_function
def asarray_chkfinite(a: ArrayLike, dtype: Any = None) -> Tracer:
    x = asarray(a, dtype)
    if is_inexact(x.dtype):
        arguments.require(definition("isfinite")(x), "the array must not hold an infinity or NaN")
    return x


@array_function
def copy(a: ArrayLike) -> Tracer:
    return asarray(a)


@array_function
def astype(x: ArrayLike, /, dtype: Any, *, casting: str = "unsafe") -> Tracer:
    """A cast. To bool it means "not zero"; from a float to an integer it saturates, and NaN gives 0."""
    source = promotion.array(x)
    target = as_dtype(dtype)
    rule: Any = arguments.choice(casting, "casting", ("no", "equiv", "safe", "same_kind", "unsafe"))
    if not np.can_cast(source.dtype, target, rule):
        raise ArgumentError(f"cannot cast {source.dtype} to {target} under the rule {casting!r}")
    return ops.cast(source, target)


@array_function
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: Any = None) -> Tracer:
    return ops.broadcast(asarray(fill_value, dtype), arguments.shape(shape))


@array_function
def full_like(a: ArrayLike, fill_value: ArrayLike, dtype: Any = None, *, shape: ShapeLike = None) -> Tracer:
    model = promotion.described(a)
    return full(model.shape if shape is None else shape, fill_value, model.dtype if dtype is None else dtype)


def _filled(name: str, value: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Define the function `name`, which fills a new array with a value, and its `_like` variant."""

    def plain(shape: ShapeLike, dtype: Any = None) -> Tracer:
        return full(shape, value, _or(dtype, F64))

    def like(a: ArrayLike, dtype: Any = None, *, shape: ShapeLike = None) -> Tracer:
        return full_like(a, value, dtype, shape=shape)

    return defines(name)(plain), defines(f"{name}_like")(like)


zeros, zeros_like = _filled("zeros", 0)
ones, ones_like = _filled("ones", 1)
empty, empty_like = _filled("empty", 0)


@array_function
def arange(start: ArrayLike = None, stop: ArrayLike = None, step: ArrayLike = None, dtype: Any = None) -> Tracer:
    if stop is None:
        start, stop = None, start
    given = [0 if start is None else start, stop, 1 if step is None else step]
    bounds = [operand(value.item() if isinstance(value, np.integer) else value) for value in given]
    if any(isinstance(x, Tracer) and x.ndim for x in bounds):
        raise ArgumentError("arange's start, stop and step must be scalars")
    if any(is_complex(dtype_of(x)) for x in bounds):
        raise UnsupportedError("arange with complex bounds is not supported", hint="Use linspace.")
    if any(is_float(dtype_of(x)) for x in bounds):
        return _float_range(given, bounds, _or(dtype, F64))
    first, last, stride = (arguments.integer(x, "a bound of arange") for x in bounds)
    values = ops.iota((_range_length(first, last, stride),))
    values = values if stride == 1 else values * ops.from_expr(stride)
    return ops.cast(values if first == 0 else values + ops.from_expr(first), _or(dtype, I64))


def _range_length(first: Expr, last: Expr, stride: Expr) -> Expr:
    """The length of `range(first, last, stride)`, after checking that the stride is not zero."""
    if stride == 0:
        raise DomainError("arange's step cannot be zero")
    backwards = algebra.less(stride, 0)
    check(ctl.Requirement(backwards + algebra.less(0, stride), 1, 1, "domain", "arange's step cannot be zero"))
    sign = 1 - 2 * backwards
    return algebra.ceildiv(algebra.maximum((last - first) * sign, 0), algebra.maximum(stride * sign, 1))


def _float_range(given: list[Any], bounds: list[Operand], dtype: DType) -> Tracer:
    """`arange` with a float among its bounds. Its length is static unless one of the given bounds is traced."""
    message = "arange's length is not finite: its step is zero, or a bound is infinite or NaN"
    first, last, stride = (convert(x, F64) for x in bounds)
    if any(isinstance(value, Tracer) for value in given):
        steps = ops.apply("ceil", (last - first) / stride)
        check(ctl.Requirement(current().expr(ops.cast(abs(steps) < np.inf, I64)), 1, INT_MAX, "domain", message))
        length = current().expr(ops.cast(steps, I64))
    else:
        with np.errstate(all="ignore"):
            if not np.isfinite(count := np.ceil((np.float64(given[1]) - given[0]) / given[2])):
                raise DomainError(message)
        length = arguments.integer(int(count), "arange's length", saturate=True)
    start = ops.cast(first, dtype)
    second = ops.cast(first + stride, dtype)  # NumPy steps by their difference
    return start + ops.iota((algebra.maximum(length, 0),), 0, dtype) * (second - start)


@array_function
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: IntLike = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    count = arguments.count(num, "the number of samples")
    first, last = ops.broadcast_all(promotion.promote([start, stop, 0.0])[:2])
    intervals = ops.from_expr(algebra.maximum(count - 1, 0) if endpoint else count, first.dtype)
    sizes = (count, *[ONE] * first.ndim)
    divisor = ops.apply("max", intervals, ops.scalar(1, first.dtype))
    step = (last - first) / divisor
    counter = ops.iota(sizes, 0, first.dtype)
    offsets = counter * step
    if first.ndim:  # NumPy rounds all of the lines in another way if one of them is flat
        offsets = ops.where((step == 0).any(), counter / divisor * (last - first), offsets)
    values = offsets + first
    if endpoint:
        values = ops.where(ops.iota(sizes) == ops.from_expr(algebra.maximum(count - 1, 1)), last, values)
    values = ops.move_axes(values, [0], [arguments.axis(axis, values.ndim)])
    target = _or(dtype, values.dtype)
    values = ops.cast(ops.apply("floor", values) if is_integer(target) else values, target)
    return (values, ops.where(intervals > 0, step, ops.scalar(np.nan, step.dtype))) if retstep else values


@array_function
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: IntLike = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tracer:
    if isinstance(radix := operand(base), Tracer) and radix.ndim:
        raise UnsupportedError("logspace with an array of bases is not supported")
    return asarray(radix ** linspace(start, stop, num, endpoint, axis=axis), dtype)


@array_function
def geomspace(
    start: ArrayLike, stop: ArrayLike, num: IntLike = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tracer:
    """Numbers in a constant ratio. The two ends are exact."""
    ends = [promotion.array(start), promotion.array(stop)]
    working = promotion.promote_keys([*(x.dtype for x in ends), float, _or(dtype, F64)])
    first, last = ops.broadcast_all([ops.cast(x, working) for x in ends])
    for x in ends:
        arguments.require(x != 0, "geomspace cannot start or stop at zero")
    sign = definition("sign")(first)
    first, last = first / sign, last / sign
    values = logspace(ops.apply("log10", first), ops.apply("log10", last), num, endpoint)
    position = ops.iota((values.sizes[0], *[ONE] * first.ndim))
    if endpoint:
        values = ops.where(position == ops.from_expr(values.sizes[0] - 1), last, values)
    values = ops.where(position == 0, first, values) * sign
    return ops.cast(ops.move_axes(values, [0], [arguments.axis(axis, values.ndim)]), _or(dtype, working))


def diagonal_offsets(rows: Expr, columns: Expr) -> Tracer:
    """For each element of a matrix, the number of the diagonal that it is on."""
    return ops.iota((rows, columns), 1) - ops.iota((rows, columns), 0)


@array_function
def eye(N: IntLike, M: IntLike = None, k: IntLike = 0, dtype: Any = None) -> Tracer:
    offsets = diagonal_offsets(*arguments.shape([N, N if M is None else M]))
    return ops.cast(offsets == ops.from_expr(arguments.integer(k, "k")), _or(dtype, F64))


@array_function
def identity(n: IntLike, dtype: Any = None) -> Tracer:
    return eye(n, dtype=dtype)


@array_function
def tri(N: IntLike, M: IntLike = None, k: IntLike = 0, dtype: Any = None) -> Tracer:
    offsets = diagonal_offsets(*arguments.shape([N, N if M is None else M]))
    return ops.cast(offsets <= ops.from_expr(arguments.integer(k, "k")), _or(dtype, F64))


@array_function
def indices(dimensions: ShapeLike, dtype: Any = None, sparse: bool = False) -> Any:
    sizes = arguments.shape(dimensions)
    element = _or(dtype, I64)
    if sparse:
        return meshgrid(*(ops.iota((size,), 0, element) for size in sizes), sparse=True, indexing="ij")
    grids = [ops.iota((ONE, *sizes), axis + 1, element) for axis in range(len(sizes))]
    return ops.concat(grids, 0) if grids else zeros(0, element)


@array_function
def meshgrid(*xi: ArrayLike, sparse: bool = False, indexing: str = "xy") -> tuple[Tracer, ...]:
    axes = list(range(len(xi)))
    if arguments.choice(indexing, "indexing", ("xy", "ij")) == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [ops.flatten(promotion.array(x)) for x in xi]
    lines = [ops.expand(x, [other for other in axes if other != axis]) for x, axis in zip(lines, axes, strict=True)]
    return tuple(lines if sparse or not lines else ops.broadcast_all(lines))
