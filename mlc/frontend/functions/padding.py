"""pad, which adds a border to each axis: a constant, a ramp, a statistic, or an image of the array itself."""

from typing import Any, cast

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, ZERO, Expr
from mlc.base.dtypes import is_integer
from mlc.base.errors import DomainError, ShapeError, UnsupportedError
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.frontend.arrays import scalars
from mlc.frontend.arrays.dispatch import array_function
from mlc.frontend.control.loops import while_loop
from mlc.frontend.functions.creation import linspace
from mlc.frontend.functions.quantiles import median
from mlc.frontend.functions.reductions import identity, reduce
from mlc.frontend.functions.shaping import flip, squeeze
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.promotion import ArrayLike
from mlc.frontend.tracing.promotion import array as as_array
from mlc.frontend.tracing.trace import check
from mlc.frontend.tracing.tracer import Tracer

__all__ = ["pad"]


_STATISTICS = ("maximum", "minimum", "mean", "median")
_MIRRORS = ("reflect", "symmetric")
_MODES = ("constant", "empty", "edge", "wrap", "linear_ramp", *_MIRRORS, *_STATISTICS)
_MODES_OF_OPTION = {"end_values": ("linear_ramp",), "stat_length": _STATISTICS, "reflect_type": _MIRRORS}


@array_function
def pad(
    array: ArrayLike,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    end_values: Any = None,
    stat_length: Any = None,
    reflect_type: str | None = None,
) -> Tracer:
    """The mode is one of NumPy's strings. Axes are padded in order, so a corner is made from earlier borders."""
    x = as_array(array)
    _require_valid(mode, end_values=end_values, stat_length=stat_length, reflect_type=reflect_type)
    widths = _widths(pad_width, x.ndim)
    if mode in ("constant", "empty"):
        return _with_constants(x, widths, constant_values)
    ends = _ramp_ends(end_values, x.ndim) if mode == "linear_ramp" else []
    lengths = _pairs(stat_length, x.ndim, "stat_length")
    for axis, (before, after) in enumerate(widths):
        if before == 0 and after == 0:
            continue
        message = f"cannot pad the empty axis {axis} in mode {mode}"
        check(ctl.Requirement(x.sizes[axis], algebra.minimum(before + after, 1), INT_MAX, "shape", message))
        if mode == "linear_ramp":
            x = _with_ramps(x, axis, before, after, ends[axis])
        elif mode in _STATISTICS:
            x = _with_statistics(x, axis, before, after, mode, lengths[axis])
        elif reflect_type == "odd":
            x = _with_odd_mirrors(x, axis, before, after, mode)
        else:
            x = _extended(x, axis, before, after, mode)
    return x


def _require_valid(mode: Any, **options: Any) -> None:
    if callable(mode):
        raise UnsupportedError("pad with a function as its mode is not supported")
    if mode not in _MODES:
        raise DomainError(f"pad has no mode {mode!r}", hint=f"Choose from {', '.join(_MODES)}.")
    for option, value in options.items():
        if value is not None and mode not in _MODES_OF_OPTION[option]:
            raise DomainError(f"pad's mode {mode!r} takes no {option}")
    if options["reflect_type"] is not None:
        arguments.choice(options["reflect_type"], "reflect_type", ("even", "odd"))


def _widths(pad_width: Any, rank: int) -> list[list[Expr]]:
    if isinstance(pad_width, dict):
        by_axis = {arguments.axis(axis, rank): width for axis, width in cast(dict[Any, Any], pad_width).items()}
        pad_width = [_pairs(by_axis.get(axis, 0), 1, "pad_width")[0] for axis in range(rank)]
    return [[arguments.count(n, "a width of pad") for n in pair] for pair in _pairs(pad_width, rank, "pad_width")]


def _pairs(value: Any, rank: int, what: str) -> list[list[Any]]:
    """A value broadcast to a (before, after) for each axis."""
    rows = arguments.items(value)
    rows = [arguments.items(row) for row in rows] if any(map(arguments.is_sequence, rows)) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ShapeError(f"{what} must be one value, a pair, or a pair for each of the {rank} axes")
    return [[row[0], row[-1]] for row in (rows * rank)[:rank]]


def _between(x: Tracer, axis: int, before: Expr, after: Expr, left: Tracer, right: Tracer) -> Tracer:
    """x between two borders on an axis: `left` broadcast to the width `before`, and `right` to the width `after`."""
    left, right = (ops.broadcast(side, ops.resized(x.sizes, axis, n)) for side, n in ((left, before), (right, after)))
    return ops.concat([left, x, right], axis)


def _with_constants(x: Tracer, widths: list[list[Expr]], values: Any) -> Tracer:
    if not arguments.is_sequence(values):
        sizes = tuple(before + n + after for n, (before, after) in zip(x.sizes, widths, strict=True))
        background = ops.broadcast(as_array(values, x.dtype), sizes)
        return ops.update_window(background, x, [before for before, _ in widths], [1] * x.ndim)
    for axis, pair in enumerate(_pairs(values, x.ndim, "constant_values")):
        before, after = widths[axis]
        left, right = (as_array(value, x.dtype) for value in pair)
        x = _between(x, axis, before, after, left, right)
    return x


def _edges(x: Tracer, axis: int) -> tuple[Tracer, Tracer]:
    """The first and the last element along an axis, or zeros if it is empty."""
    n = algebra.maximum(x.sizes[axis], 1)
    filled = ops.update_window(ops.full(ops.resized(x.sizes, axis, n), 0, x.dtype), x, [0] * x.ndim, [1] * x.ndim)
    return ops.narrow(filled, axis, 0, 1), ops.narrow(filled, axis, n - 1, 1)


def _ramp_ends(end_values: Any, rank: int) -> list[list[Tracer]]:
    """The outermost values of the ramps on each axis.

    NumPy takes one value or one pair as NumPy scalars, and more as Python scalars, whose dtype yields to the array's.
    """
    given = as_array(0 if end_values is None else end_values)
    pairs = _pairs(given, rank, "end_values")
    is_shared = given.size == 1 or (given.size == 2 and given.shape != (2, 1))
    return pairs if is_shared else [[scalars.to_python(end) for end in pair] for pair in pairs]


def _with_ramps(x: Tracer, axis: int, before: Expr, after: Expr, ends: list[Tracer]) -> Tracer:
    def ramp(end: Tracer, edge: Tracer, width: Expr) -> Tracer:
        """`width` evenly spaced values that start at `end`, and stop one step short of `edge`."""
        return linspace(end, squeeze(edge, axis), ops.from_expr(width), endpoint=False, dtype=x.dtype, axis=axis)

    first, last = _edges(x, axis)
    return ops.concat([ramp(ends[0], first, before), x, flip(ramp(ends[1], last, after), axis)], axis)


def _with_statistics(x: Tracer, axis: int, before: Expr, after: Expr, mode: str, lengths: list[Any]) -> Tracer:
    """Pad an axis with a statistic of the elements next to each border: as many as its length says, or else all."""
    n = x.sizes[axis]
    head, tail = (_stat_length(length, n, mode) for length in lengths)
    left = _statistic(ops.narrow(x, axis, 0, head), axis, mode)
    right = left if head == n and tail == n else _statistic(ops.narrow(x, axis, n - tail, tail), axis, mode)
    return _between(x, axis, before, after, left, right)


def _stat_length(given: Any, n: Expr, mode: str) -> Expr:
    if given is None:
        return n
    length = arguments.count(round(given) if isinstance(given, float) else given, "stat_length")
    if mode in ("maximum", "minimum"):
        check(ctl.Requirement(length, 1, INT_MAX, "domain", f"a stat_length of 0 has no {mode}"))
    return algebra.minimum(length, n)


def _statistic(x: Tracer, axis: int, mode: str) -> Tracer:
    if mode in ("maximum", "minimum"):
        kind = Combiner.MAX if mode == "maximum" else Combiner.MIN
        return reduce(x, kind, axis, keepdims=True, initial=identity(kind, x.dtype))
    centre = x.mean(axis, keepdims=True) if mode == "mean" else median(x, axis, keepdims=True)
    return ops.cast(ops.apply("rint", centre) if is_integer(x.dtype) else centre, x.dtype)


def _with_odd_mirrors(x: Tracer, axis: int, before: Expr, after: Expr, mode: str) -> Tracer:
    """Mirror the array in each edge and in the value there. For a wide border, mirror the result again."""
    n = x.sizes[axis]
    skip = algebra.less(1, n) if mode == "reflect" else ZERO  # whether the edge itself is left out of its image

    def mirrored(y: Tracer, left: Expr, right: Expr) -> Tracer:
        first, last = _edges(y, axis)
        head = flip(ops.narrow(y, axis, skip, left), axis)
        tail = flip(ops.narrow(y, axis, y.sizes[axis] - skip - right, right), axis)
        is_lone = ops.from_expr(n) == 1  # one element is repeated as it is, even if twice it would overflow
        head = ops.where(is_lone, head, ops.cast(2 * first - head, x.dtype))
        tail = ops.where(is_lone, tail, ops.cast(2 * last - tail, x.dtype))
        return ops.concat([head, y, tail], axis)

    if algebra.proves_le(algebra.maximum(before, after) + skip, n):
        return mirrored(x, before, after)

    def widen(state: tuple[Tracer, Tracer, Tracer]) -> tuple[Tracer, Tracer, Tracer]:
        y, *missing = state
        period = algebra.maximum(n - skip, 1)
        reach = (y.sizes[axis] - skip) // period * period  # only whole images of x are mirrored
        left, right = (algebra.maximum(algebra.minimum(arguments.integer(m, "a width"), reach), 0) for m in missing)
        return mirrored(y, left, right), missing[0] - ops.from_expr(left), missing[1] - ops.from_expr(right)

    def is_narrow(state: tuple[Tracer, Tracer, Tracer]) -> Tracer:
        return (state[1] > 0) | (state[2] > 0)

    padded, _, _ = while_loop(is_narrow, widen, (x, ops.from_expr(before), ops.from_expr(after)))
    return ops.as_shape(padded, ops.resized(x.sizes, axis, before + n + after))


def _extended(x: Tracer, axis: int, before: Expr, after: Expr, mode: str) -> Tracer:
    """Pad an axis with x's own elements, in the mode "edge", "wrap", "reflect" or "symmetric".

    Borders that x certainly covers are slices of it. Any others are gathered.
    """
    n = x.sizes[axis]
    skip = 1 if mode == "reflect" else 0  # "reflect" leaves the edge itself out of the mirror image.
    if mode == "edge" and algebra.proves_le(1, n):
        return _between(x, axis, before, after, ops.narrow(x, axis, ZERO, 1), ops.narrow(x, axis, n - 1, 1))
    if mode != "edge" and algebra.proves_le(algebra.maximum(before, after) + skip, n):
        starts, step = ((n - before, ZERO), 1) if mode == "wrap" else ((before - 1 + skip, n - 1 - skip), -1)
        left, right = (
            ops.narrow(x, axis, start, size, step) for start, size in zip(starts, (before, after), strict=True)
        )
        return ops.concat([left, x, right], axis)
    positions = ops.iota((before + n + after,)) - ops.from_expr(before)
    if mode == "edge":
        positions = positions.clip(0, ops.from_expr(n - 1))
    elif mode == "wrap":
        positions = positions % ops.from_expr(n)
    else:
        phase = positions % ops.from_expr(2 * (n - skip))
        positions = ops.apply("min", phase, ops.from_expr(2 * n - 1 - skip) - phase)
    return ops.move_axes(ops.gather(x, [positions], [axis]), [0], [axis])
