"""A call of a `Module` or an `Executable`, whose ops become part of the program that calls it."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.base.errors import ArgumentError, ShapeError, UnsupportedError
from mlc.base.spec import Port, in_order
from mlc.dialects import control as ctl
from mlc.dialects import signature, text
from mlc.dialects import tensor as ten
from mlc.frontend.arrays.array import TracedArray, frozen
from mlc.frontend.arrays.layouts import Layout
from mlc.frontend.tracing import ops, promotion
from mlc.frontend.tracing.inlining import inlined
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.trace import current, library_code
from mlc.frontend.tracing.tracer import Tracer, format_shape
from mlc.modules.compiled import Compiled, module_of
from mlc.modules.module import Module

_TENSOR_LEVEL = ("ten", "ctl", "arith", "math")  # the dialects of a module that has not been lowered


def call(model: Module | Compiled, /, *positional: Any, **named: Any) -> Any:
    """Call a model inside `jit`. As from an executable, one result is an array, and several are a tuple."""
    results = _results(model, positional, named)
    return results[0] if len(results) == 1 else tuple(results)


def run(model: Module | Compiled, inputs: Any) -> dict[str, Any]:
    """`Executable.run` inside `jit`: the inputs and the results are dicts by name."""
    if not isinstance(inputs, Mapping):
        raise ArgumentError(f"run takes a dict of inputs by name, not a {type(inputs).__name__}")
    names = [port.name for port in module_of(model).outputs]
    return dict(zip(names, _results(model, (), cast(Mapping[str, Any], inputs)), strict=True))


def _results(model: Module | Compiled, positional: tuple[Any, ...], named: Mapping[str, Any]) -> list[TracedArray]:
    """Inline a model's ops on these inputs, and give each result as a new array."""
    module = module_of(model)
    with placing(), library_code():
        body = _body(module, hides_state=isinstance(model, Compiled))
        given = frozen(in_order(module.inputs, positional, named))
        named_sizes: dict[str, Expr] = {}
        arguments = [_argument(port, x, named_sizes) for port, x in zip(module.inputs, given, strict=True)]
        current().is_trusted &= module.is_trusted
        return [TracedArray.holding(x, Layout.dense(x.sizes)) for x in inlined(body, arguments, keeps_places=True)]


def _body(module: Module, *, hides_state: bool) -> Block:
    """The block of a module's entry function. A module that cannot be inlined is refused."""
    if hides_state and module.state:
        hint = "Call its Module, which takes the state as inputs and gives the next state as results."
        raise UnsupportedError("an Executable that keeps state cannot be called inside jit", hint=hint)
    if module.label_tables:
        hint = "Leave that result out with mlc.load(..., outputs=)."
        raise UnsupportedError(f"result {min(module.label_tables)!r} is strings, which jit cannot hold", hint=hint)
    text.require_data(module.ir)
    function = signature.entry_function(module.ir)
    inner = [op for op in function.walk() if not isinstance(op, func.FuncOp | func.ReturnOp)]
    if any(op.dialect_name() not in _TENSOR_LEVEL or type(op) in ten.INTERNAL_OPS for op in inner):
        raise UnsupportedError("a module that has been lowered cannot be called inside jit")
    return function.regions[0].block


def _argument(port: Port, value: Any, named_sizes: dict[str, Expr]) -> Tracer:
    """A value as the tensor for an input, checked against the port's dtype and shape.

    An array must have the port's dtype. A list or a Python number is converted to it, if that is a "same_kind" cast.
    `named_sizes` collects the size that each name is first seen with.
    """
    x = promotion.array(value)
    is_literal = isinstance(value, list | tuple) or promotion.is_weak(promotion.operand(value))
    if is_literal and (np.can_cast(x.dtype, port.dtype, "same_kind") or x.size == 0):
        x = promotion.array(value, port.dtype)
    if x.dtype != port.dtype:
        raise ArgumentError(f"input {port.name!r} must be an array of {port.dtype}, but has dtype {x.dtype}")
    if x.ndim != len(port.shape):
        raise ShapeError(f"input {port.name!r} must have shape {port.shape}, not {format_shape(x.sizes)}")
    wanted: list[Expr] = []
    for axis, (declared, size) in enumerate(zip(port.shape, x.sizes, strict=True)):
        if isinstance(declared, str):
            wanted.append(named_sizes.setdefault(declared, size))
        else:
            wanted.append(size if declared is None else algebra.expr(declared))
        message = f"an input of the model must have size {{1}} on axis {axis}, not {{0}}"
        current().check(ctl.Requirement(size, wanted[-1], wanted[-1], "shape", message, (wanted[-1],)))
    return ops.as_shape(x, tuple(wanted))
