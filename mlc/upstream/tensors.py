"""The `tensor` dialect. A position that is out of range, which MLIR leaves undefined, raises."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ONE, Expr, Shape
from mlc.base.errors import UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.operators.padding import padded
from mlc.upstream.interpreter import Interpreter, dtype_of, rule, size, static_shape


def _mixed(interpreter: Interpreter, static: Sequence[int | None], dynamic: Sequence[SSAValue]) -> Shape:
    """A list of sizes, in which each dynamic one is the next of some operands."""
    operands = (size(interpreter.values[value]) for value in dynamic)
    return tuple(next(operands) if n in (None, DYNAMIC_INDEX) else algebra.expr(n or 0) for n in static)


def _constants(exprs: Sequence[Expr], what: str) -> list[int]:
    if any(e.value is None for e in exprs):
        raise UnsupportedError(f"{what} must be a constant")
    return [e.value or 0 for e in exprs]


@rule("tensor.empty")
def _empty(interpreter: Interpreter, op: Any, *sizes: Tracer) -> Tracer:
    (result,) = op.results
    return ops.empty(_mixed(interpreter, static_shape(result.type), op.operands), dtype_of(result.type))


@rule("tensor.splat")
def _splat(interpreter: Interpreter, op: Any, x: Tracer, *sizes: Tracer) -> Tracer:
    return ops.broadcast(x, _mixed(interpreter, static_shape(op.results[0].type), op.dynamicSizes))


@rule("tensor.from_elements")
def _from_elements(interpreter: Interpreter, op: Any, *elements: Tracer) -> Tracer:
    return fn.reshape(fn.stack(elements), static_shape(op.results[0].type))


@rule("tensor.cast")
def _cast(interpreter: Interpreter, op: Any, x: Tracer) -> Tracer:
    return x


@rule("tensor.dim")
def _dim(interpreter: Interpreter, op: Any, x: Tracer, axis: Tracer) -> Tracer:
    position = size(axis).value
    found = x.sizes[position] if position is not None else size(fn.stack(list(map(ops.from_expr, x.sizes)))[axis])
    return Tracer(axis.scope, None, (), axis.dtype, expr=found) if found.value is not None else ops.from_expr(found)


@rule("tensor.extract")
def _extract(interpreter: Interpreter, op: Any, x: Tracer, *indices: Tracer) -> Tracer:
    """Read one element. In the body of a `linalg.generic` the indices are arrays, which makes it a gather."""
    if any(index.ndim for index in indices):
        return ops.gather(x, indices, range(x.ndim))
    return ops.reshape(ops.window(x, list(map(size, indices)), (ONE,) * x.ndim, [1] * x.ndim), ())


@rule("tensor.insert")
def _insert(interpreter: Interpreter, op: Any, element: Tracer, x: Tracer, *indices: Tracer) -> Tracer:
    return ops.update_window(x, ops.reshape(element, (ONE,) * x.ndim), list(map(size, indices)), [1] * x.ndim)


def _window(interpreter: Interpreter, op: Any) -> tuple[Shape, Shape, list[int]]:
    """The starts, the sizes and the steps of a slice."""
    starts = _mixed(interpreter, op.static_offsets.get_values(), op.offsets)
    shape = _mixed(interpreter, op.static_sizes.get_values(), op.sizes)
    return starts, shape, _constants(_mixed(interpreter, op.static_strides.get_values(), op.strides), "a stride")


@rule("tensor.extract_slice")
def _extract_slice(interpreter: Interpreter, op: Any, x: Tracer, *bounds: Tracer) -> Tracer:
    """The result's type may leave out axes of size 1."""
    found = ops.window(x, *_window(interpreter, op))
    long_sizes = (n for n, stated in zip(found.sizes, op.static_sizes.get_values(), strict=True) if stated != 1)
    return ops.reshape(found, [ONE if n == 1 else next(long_sizes) for n in static_shape(op.results[0].type)])


@rule("tensor.insert_slice")
def _insert_slice(interpreter: Interpreter, op: Any, update: Tracer, x: Tracer, *bounds: Tracer) -> Tracer:
    starts, shape, steps = _window(interpreter, op)
    return ops.update_window(x, ops.reshape(update, shape), starts, steps)


@rule("tensor.collapse_shape")
def _collapse_shape(interpreter: Interpreter, op: Any, x: Tracer) -> Tracer:
    return ops.reshape(
        x, [algebra.product(x.sizes[int(axis.value.data)] for axis in group) for group in op.reassociation]
    )


@rule("tensor.expand_shape")
def _expand_shape(interpreter: Interpreter, op: Any, x: Tracer, *sizes: Tracer) -> Tracer:
    return ops.reshape(x, _mixed(interpreter, op.static_output_shape.get_values(), op.dynamic_output_shape))


@rule("tensor.reshape")
def _reshape(interpreter: Interpreter, op: Any, x: Tracer, shape: Tracer) -> Tracer:
    stated = static_shape(op.results[0].type)
    return ops.reshape(x, [size(shape[axis]) if n is None else n for axis, n in enumerate(stated)])


@rule("tensor.concat")
def _concat(interpreter: Interpreter, op: Any, *pieces: Tracer) -> Tracer:
    return ops.concat(pieces, op.dim.value.data)


@rule("tensor.pad")
def _pad(interpreter: Interpreter, op: Any, x: Tracer, *widths: Tracer) -> Tracer:
    """The body gives the element at each position of the border."""
    lows = _mixed(interpreter, op.static_low.get_values(), op.low)
    highs = _mixed(interpreter, op.static_high.get_values(), op.high)
    body = op.regions[0].block
    if not any(position.uses for position in body.args):
        return padded(x, interpreter.run(body, [ops.from_expr(algebra.ZERO)] * x.ndim)[0], lows, highs)
    shape = tuple(low + n + high for low, n, high in zip(lows, x.sizes, highs, strict=True))
    positions = [ops.flatten(ops.iota(shape, axis)) for axis in range(x.ndim)]
    border = vmap(lambda *position: interpreter.run(body, position)[0])(*positions)
    return ops.update_window(ops.reshape(border, shape), x, lows, [1] * x.ndim)
