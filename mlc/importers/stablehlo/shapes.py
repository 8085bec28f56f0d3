"""The ops that make, move and measure elements. A dynamic op has operands where a static one has attributes."""

from collections.abc import Sequence

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr, Shape
from mlc.base.dtypes import I64, Array
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import values
from mlc.importers.operators.padding import padded
from mlc.importers.stablehlo.interpreter import OPERATORS, Call, clamped_starts, computes, sizes
from mlc.importers.values import Value, tensor

_MAX_MESSAGE_VALUES = 5


@OPERATORS.register("constant")
def _constant(call: Call) -> Array:
    return call["value"]


@OPERATORS.register("optimization_barrier", "sdy.sharding_constraint", "@Sharding", "@LayoutConstraint")
def _identity(call: Call, *operands: Value) -> list[Value]:
    return list(operands)


@OPERATORS.register("get_dimension_size")
def _get_dimension_size(call: Call, x: Value) -> Value:
    axis: int = call["dimension"]
    size = sizes(values.shape_of(x))[axis]
    return call.interpreter.arithmetic.size(size, call.dtype)


@OPERATORS.register("@shape_assertion")
def _shape_assertion(call: Call, holds: Value, *shown: Value) -> list[Value]:
    """JAX's message numbers its values from 0, and a check's from 1."""
    message = call["error_message"]
    for position in reversed(range(len(shown))):
        is_kept = position < _MAX_MESSAGE_VALUES
        message = message.replace(f"{{{position}}}", f"{{{position + 1}}}" if is_kept else "?")
    (truth,) = sizes(holds if isinstance(holds, values.Symbolic) else ops.cast(tensor(holds), I64))
    details = [sizes(value)[0] for value in shown[:_MAX_MESSAGE_VALUES]]
    arguments.require_at_least(truth, ONE, message, *details)
    return []


@OPERATORS.register("iota", "dynamic_iota")
def _iota(call: Call, shape: Value | None = None) -> Tracer:
    return ops.iota(_result_shape(call, shape), call["iota_dimension"], call.dtype)


@OPERATORS.register("reshape", "dynamic_reshape")
def _reshape(call: Call, x: Value, shape: Value | None = None) -> Tracer:
    return ops.reshape(tensor(x), _result_shape(call, shape))


@OPERATORS.register("broadcast_in_dim", "dynamic_broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Value, shape: Value | None = None) -> Tracer:
    """Axis i of the operand becomes axis `broadcast_dimensions[i]` of the result."""
    target = _result_shape(call, shape)
    axes = call["broadcast_dimensions"]
    ordered = ops.transpose(tensor(x), sorted(range(len(axes)), key=axes.__getitem__))
    new_axes = [axis for axis in range(min(axes, default=len(target)), len(target)) if axis not in axes]
    leading = len(target) - len(axes) - len(new_axes)
    return ops.broadcast(ops.expand(ordered, [axis - leading for axis in new_axes]), target)


@computes("broadcast")
def _broadcast(call: Call, x: Tracer) -> Tracer:
    return ops.broadcast(x, (*map(algebra.expr, call["broadcast_sizes"]), *x.sizes))


def _result_shape(call: Call, shape: Value | None) -> Shape:
    return call.shape if shape is None else sizes(shape)


@computes("transpose")
def _transpose(call: Call, x: Tracer) -> Tracer:
    return ops.transpose(x, call["permutation"])


@computes("reverse")
def _reverse(call: Call, x: Tracer) -> Tracer:
    return fn.flip(x, tuple(call["dimensions"]))


@computes("concatenate")
def _concatenate(call: Call, *pieces: Tracer) -> Tracer:
    return ops.concat(pieces, call["dimension"])


@computes("slice")
def _slice(call: Call, x: Tracer) -> Tracer:
    return _between(x, call["start_indices"], call["limit_indices"], call["strides"])


@OPERATORS.register("real_dynamic_slice")
def _real_dynamic_slice(call: Call, x: Value, starts: Value, limits: Value, strides: Value) -> Tracer:
    steps = values.known(strides, "the stride of a slice").tolist()
    extents = [limit - start for start, limit in zip(sizes(starts), sizes(limits), strict=True)]
    clamped = clamped_starts(tensor(x), sizes(starts), extents)
    return _between(tensor(x), clamped, [start + n for start, n in zip(clamped, extents, strict=True)], steps)


def _between(x: Tracer, starts: Sequence[Expr], limits: Sequence[Expr], steps: Sequence[int]) -> Tracer:
    counts = (algebra.ceildiv(limit - start, step) for start, limit, step in zip(starts, limits, steps, strict=True))
    return ops.window(x, starts, tuple(counts), steps)


@OPERATORS.register("dynamic_slice")
def _dynamic_slice(call: Call, x: Value, *starts: Value) -> Tracer:
    shape = tuple(map(algebra.expr, call["slice_sizes"]))
    clamped = clamped_starts(tensor(x), [sizes(start)[0] for start in starts], shape)
    return ops.window(tensor(x), clamped, shape, [1] * len(shape))


@OPERATORS.register("dynamic_update_slice")
def _dynamic_update_slice(call: Call, x: Value, update: Value, *starts: Value) -> Tracer:
    clamped = clamped_starts(tensor(x), [sizes(start)[0] for start in starts], tensor(update).sizes)
    return ops.update_window(tensor(x), tensor(update), clamped, [1] * len(starts))


@computes("pad")
def _pad(call: Call, x: Tracer, fill: Tracer) -> Tracer:
    steps = [gap + 1 for gap in call["interior_padding"]]
    return padded(x, fill, call["edge_padding_low"], call["edge_padding_high"], steps)


@OPERATORS.register("dynamic_pad")
def _dynamic_pad(call: Call, x: Value, fill: Value, lows: Value, highs: Value, gaps: Value) -> Tracer:
    steps = (values.known(gaps, "the padding between elements") + 1).tolist()
    return padded(tensor(x), tensor(fill), sizes(lows), sizes(highs), steps)
