"""Reductions over axes and over windows, with any body.

A body that is a sum, an extreme or JAX's `argmax` becomes mlc's own reduction. Any other runs through the elements in
row-major order. As in XLA on a CPU, the initial value counts once, and padding is left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.base.dtypes import BOOL
from mlc.base.functions import FINDS, Combiner
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop, scan
from mlc.frontend.control.mapping import vmap
from mlc.frontend.functions import complexes, reductions
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators.padding import padded
from mlc.importers.stablehlo.indexing import combiner_of, scatter_elements
from mlc.importers.stablehlo.interpreter import OPERATORS, Body, Call, sizes
from mlc.importers.values import Value, tensor


@OPERATORS.register("reduce")
def _reduce(call: Call, *operands: Value) -> list[Tracer]:
    body = call.bodies[0]
    inputs, inits = _inputs_and_inits(body, operands)
    axes = sorted(call["dimensions"])
    if (kind := combiner_of(body)) is not None:
        return [_combined(inputs[0], axes, kind, inits[0])]
    if (kind := _extreme_with_position(call, inputs[0], inits)) is not None:
        positions = ops.reduce(inputs[0], axes, FINDS[kind])
        return [ops.reduce(inputs[0], axes, kind), ops.cast(positions, inputs[1].dtype)]
    return _in_order(body, inputs, inits, axes)


def _inputs_and_inits(body: Body, operands: Sequence[Value]) -> tuple[list[Tracer], Sequence[Value]]:
    """The inputs get one shape, and the dtypes of the body, which may be wider."""
    count = len(operands) // 2
    shape = tensor(operands[0]).sizes
    wanted = [parameter.type.dtype for parameter in body.region.parameters]
    inputs = [ops.cast(ops.as_shape(tensor(x), shape), wanted[k]) for k, x in enumerate(operands[:count])]
    inits = [x if x.dtype == wanted[k] else ops.cast(tensor(x), wanted[k]) for k, x in enumerate(operands[count:])]
    return inputs, inits


def _is_identity(init: Value, kind: Combiner) -> bool:
    if not values.is_known(init) or dtypes.is_complex(init.dtype):
        return False
    return bool(np.asarray(init) == reductions.identity_value(kind, init.dtype))


def _with_init(result: Tracer, kind: Combiner, init: Value) -> Tracer:
    return result if _is_identity(init, kind) else ops.apply(kind.value, tensor(init), result)


def _combined(x: Tracer, axes: Sequence[int], kind: Combiner, init: Value) -> Tracer:
    may_be_empty = any(x.sizes[axis].bounds[0] < 1 for axis in axes)
    return _with_init(complexes.reduce(x, axes, kind, or_identity=may_be_empty and kind in FINDS), kind, init)


def _extreme_with_position(call: Call, x: Tracer, inits: Sequence[Value]) -> Combiner | None:
    """MAX or MIN, if the op finds that extreme along one axis and its first position, as JAX's `argmax` does."""
    axes = call["dimensions"]
    if len(inits) != 2 or len(axes) != 1 or x.sizes[axes[0]] == 0:
        return None
    positions = call.node.operands[1].producer
    counts_along_axis = (
        positions and positions.name.endswith("iota") and [positions.attributes["iota_dimension"]] == axes
    )
    if not counts_along_axis or not _is_identity(inits[1], Combiner.ADD):
        return None
    for kind, better in ((Combiner.MAX, "GT"), (Combiner.MIN, "LT")):
        keeps_value = f"or({better}(a, b), NE(a, a))"
        expected = [f"select({keeps_value}, a, b)", f"select(or({keeps_value}, and(EQ(a, b), LT(i, j))), i, j)"]
        if call.node.regions[0].formulas("aibj") == expected and _is_identity(inits[0], kind):
            return kind
    return None


def _as_table(x: Tracer, axes: Sequence[int]) -> Tracer:
    """A column for each result, which holds the elements along the axes."""
    rows = ops.as_rows(x, axes)
    return ops.reshape(rows, (rows.sizes[0], algebra.product(rows.sizes[1:])))


def _in_order(
    body: Body, inputs: Sequence[Tracer], inits: Sequence[Value], axes: Sequence[int], is_real: Tracer | None = None
) -> list[Tracer]:
    """Fold the body over some axes. Where `is_real` is false, an element is padding and is left out."""

    def fold(columns: list[Tracer], mask: Tracer | None) -> list[Tracer]:
        def take(i: Tracer, totals: list[Tracer]) -> list[Tracer]:
            following = body.on_tracers(*totals, *(column[i] for column in columns))
            return (
                following
                if mask is None
                else [ops.where(mask[i], *pair) for pair in zip(following, totals, strict=True)]
            )

        return fori_loop(0, columns[0].shape[0], take, [tensor(init) for init in inits])

    tables = [_as_table(x, axes) for x in inputs]
    results = vmap(fold, 1)(tables, None if is_real is None else _as_table(is_real, axes))
    shape = [size for axis, size in enumerate(inputs[0].sizes) if axis not in axes]
    return [ops.reshape(result, shape) for result in results]


class _Windows(NamedTuple):
    """How windows lie on an array. Each list has an item for every axis."""

    sizes: Sequence[Expr]
    strides: Sequence[int]
    spreads: Sequence[int]  # the distance between the array's elements
    dilations: Sequence[int]  # the distance between a window's elements
    lows: Sequence[Expr]
    highs: Sequence[Expr]

    @staticmethod
    def from_attributes(call: Call) -> "_Windows":
        shape = [algebra.expr(size) for size in call["window_dimensions"]]
        ones = [1] * len(shape)
        padding = call.get("padding", [(0, 0)] * len(shape))
        return _Windows(
            shape,
            call.get("window_strides", ones),
            call.get("base_dilations", ones),
            call.get("window_dilations", ones),
            [algebra.expr(low) for low, _ in padding],
            [algebra.expr(high) for _, high in padding],
        )

    @property
    def axes(self) -> list[int]:
        """The axes along which the windows do more than take each element alone."""
        return [axis for axis, described in enumerate(zip(*self, strict=True)) if described != (1, 1, 1, 1, 0, 0)]

    def over(self, x: Tracer, fill: Tracer) -> Tracer:
        """The windows, whose own axes come after those of the array."""
        whole = padded(x, fill, self.lows, self.highs, self.spreads)
        if not (axes := self.axes):
            return whole
        shape = tuple(self.sizes[axis] for axis in axes)
        return ops.slide(whole, axes, shape, [self.strides[k] for k in axes], [self.dilations[k] for k in axes])

    def not_padding(self, x: Tracer) -> Tracer:
        return self.over(ops.full(x.sizes, True, BOOL), ops.scalar(False, BOOL))

    def running_direction(self, x: Tracer) -> int | None:
        """1 or -1 if the windows are all the prefixes or all the suffixes of one axis, as in JAX's `cumsum`."""
        if len(self.axes) != 1:
            return None
        (axis,) = self.axes
        n = x.sizes[axis]
        described = tuple(items[axis] for items in self)
        if described == (n, 1, 1, 1, n - 1, algebra.ZERO):
            return 1
        return -1 if described == (n, 1, 1, 1, algebra.ZERO, n - 1) else None


@OPERATORS.register("reduce_window")
def _reduce_window(call: Call, *operands: Value) -> list[Tracer]:
    return _over_windows(call.bodies[0], operands, _Windows.from_attributes(call))


@OPERATORS.register("@stablehlo.dynamic_reduce_window")
def _dynamic_reduce_window(call: Call, *operands: Value) -> list[Tracer]:
    *reduced, shape = operands[:-4]
    *steps, padding = operands[-4:]
    stride, spread, dilation = (values.known(x, "a window's stride or dilation").tolist() for x in steps)
    widths = sizes(padding)
    return _over_windows(
        call.bodies[0], reduced, _Windows(sizes(shape), stride, spread, dilation, widths[::2], widths[1::2])
    )


def _over_windows(body: Body, operands: Sequence[Value], windows: _Windows) -> list[Tracer]:
    inputs, inits = _inputs_and_inits(body, operands)
    first = inputs[0]
    if (direction := windows.running_direction(first)) is not None:
        (axis,) = windows.axes
        if direction > 0:
            return _running(body, inputs, inits, axis)
        return [fn.flip(y, axis) for y in _running(body, [fn.flip(x, axis) for x in inputs], inits, axis)]
    own_axes = range(first.ndim, first.ndim + len(windows.axes))
    if (kind := combiner_of(body)) is not None:
        return [_combined(windows.over(first, reductions.identity(kind, first.dtype)), own_axes, kind, inits[0])]
    slid = [windows.over(x, tensor(init)) for x, init in zip(inputs, inits, strict=True)]
    return _in_order(body, slid, inits, own_axes, windows.not_padding(first))


def _running(body: Body, inputs: Sequence[Tracer], inits: Sequence[Value], axis: int) -> list[Tracer]:
    """The reduction of every prefix of an axis."""
    if (kind := combiner_of(body)) is not None:
        return [_with_init(complexes.scan(inputs[0], axis, kind), kind, inits[0])]

    def take(totals: list[Tracer], rows: list[Tracer]) -> tuple[list[Tracer], list[Tracer]]:
        following = body.on_arrays(*totals, *rows)
        return following, following

    stacks = [ops.move_axes(x, [axis], [0]) for x in inputs]
    starts = [ops.broadcast(tensor(init), stacks[0].sizes[1:]) for init in inits]
    return [ops.move_axes(y, [0], [axis]) for y in scan(take, starts, stacks)[1]]


@OPERATORS.register("select_and_scatter")
def _select_and_scatter(call: Call, operand: Value, source: Value, init: Value) -> list[Tracer]:
    """Each window chooses one of its elements, and its element of `source` is combined into that position."""
    keeps_first, combine = call.bodies
    x = tensor(operand)
    windows = _Windows.from_attributes(call)
    count = algebra.product(x.sizes)
    nowhere = ops.scalar(-1, dtypes.I64)
    own_axes = range(x.ndim, x.ndim + len(windows.axes))
    elements = _as_table(windows.over(x, ops.scalar(0, x.dtype)), own_axes)
    positions = _as_table(windows.over(ops.reshape(ops.iota((count,)), x.sizes), nowhere), own_axes)

    def choose(window: Tracer, places: Tracer) -> Tracer:
        def consider(i: Tracer, chosen: tuple[Tracer, Tracer]) -> tuple[Tracer, Tracer]:
            best, place = chosen
            stays = (places[i] < 0) | ((place >= 0) & keeps_first.on_tracers(best, window[i])[0])
            return ops.where(stays, best, window[i]), ops.where(stays, place, places[i])

        return fori_loop(1, window.shape[0], consider, (window[0], places[0]))[1]

    chosen = vmap(choose, 1)(elements, positions)
    blank = ops.broadcast(ops.cast(tensor(init), call.dtype), (count,))
    updates = ops.reshape(ops.cast(tensor(source), call.dtype), chosen.sizes)
    (result,) = scatter_elements(combine, [blank], [fn.maximum(chosen, 0)], [0], [updates], chosen >= 0)
    return [ops.reshape(result, x.sizes)]
