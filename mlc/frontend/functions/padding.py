"""pad."""

from typing import Any, cast

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO, Expr
from mlc.base.errors import ShapeError
from mlc.dialects import control as ctl
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike
from mlc.frontend.tracing.promotion import array as as_array
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["pad"]


@array_function
def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tracer:
    """The modes are constant, empty, edge, wrap, reflect and symmetric."""
    x = as_array(array)
    arguments.choice(mode, "pad's mode", ("constant", "empty", "edge", "wrap", "reflect", "symmetric"))
    if isinstance(pad_width, dict):
        by_axis = {arguments.axis(axis, x.ndim): width for axis, width in cast(dict[Any, Any], pad_width).items()}
        pad_width = [_pairs(by_axis.get(axis, 0), 1, "pad_width")[0] for axis in range(x.ndim)]
    widths = [[arguments.count(n, "a width of pad") for n in pair] for pair in _pairs(pad_width, x.ndim, "pad_width")]
    is_constant = mode in ("constant", "empty")
    if is_constant and not arguments.is_sequence(constant_values):
        sizes = tuple(before + n + after for n, (before, after) in zip(x.sizes, widths, strict=True))
        background = ops.broadcast(as_array(constant_values, x.dtype), sizes)
        return ops.update_window(background, x, [before for before, _ in widths], [1] * x.ndim)
    for axis, ((before, after), values) in enumerate(
        zip(widths, _pairs(constant_values, x.ndim, "constant_values"), strict=True)
    ):
        if is_constant:
            x = _between(x, axis, before, after, *(as_array(value, x.dtype) for value in values))
        elif before != 0 or after != 0:
            x = _extended(x, axis, before, after, mode)
    return x


def _pairs(value: Any, rank: int, what: str) -> list[list[Any]]:
    """A value broadcast to a (before, after) for each axis."""
    rows = arguments.items(value)
    rows = [arguments.items(row) for row in rows] if any(map(arguments.is_sequence, rows)) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ShapeError(f"{what} must be one value, a pair, or a pair for each of the {rank} axes")
    return [[row[0], row[-1]] for row in (rows * rank)[:rank]]


def _between(x: Tracer, axis: int, before: Expr, after: Expr, left: Tracer, right: Tracer) -> Tracer:
    left, right = (ops.broadcast(side, ops.resized(x.sizes, axis, n)) for side, n in ((left, before), (right, after)))
    return ops.concat([left, x, right], axis)


def _extended(x: Tracer, axis: int, before: Expr, after: Expr, mode: str) -> Tracer:
    """Borders that x certainly covers are slices of it. Wider or dynamic ones are looked up."""
    n, skip = x.sizes[axis], int(mode == "reflect")
    if mode == "edge" and algebra.proves_le(1, n):
        return _between(x, axis, before, after, ops.narrow(x, axis, ZERO, 1), ops.narrow(x, axis, n - 1, 1))
    if mode != "edge" and algebra.proves_le(algebra.maximum(before, after) + skip, n):
        starts, step = ((n - before, ZERO), 1) if mode == "wrap" else ((before - 1 + skip, n - 1 - skip), -1)
        left, right = (
            ops.narrow(x, axis, start, size, step) for start, size in zip(starts, (before, after), strict=True)
        )
        return ops.concat([left, x, right], axis)
    message = f"cannot pad the empty axis {axis} in mode {mode}"
    check(ctl.Requirement(n, algebra.minimum(before + after, 1), INT_MAX, "shape", message))
    positions = ops.iota((before + n + after,)) - ops.from_expr(before)
    if mode == "edge":
        positions = positions.clip(0, ops.from_expr(n - 1))
    elif mode == "wrap":
        positions = positions % ops.from_expr(n)
    else:
        phase = positions % ops.from_expr(2 * (n - skip))
        positions = ops.apply("min", phase, ops.from_expr(2 * n - 1 - skip) - phase)
    return ops.move_axes(ops.gather(x, [positions], [axis]), [0], [axis])
