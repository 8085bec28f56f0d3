"""Tracing a block of upstream ops, each by the rule for its name. An op of mlc's own without regions is copied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerType, ModuleOp, Signedness, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from mlc.base.algebra import Expr
from mlc.base.dtypes import I64, DType
from mlc.base.errors import IRError, UnsupportedError
from mlc.base.limits import FRAMES_PER_LEVEL, MAX_NESTING, deeper_stack
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.places import current_place
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.registry import Registry, at_place

Rule: TypeAlias = Callable[..., Any]
"""Takes the interpreter, the op and a tracer for each operand, and gives a tracer or a list of them."""

OPERATORS = Registry[Rule]("MLIR")
rule = OPERATORS.register


def dtype_of(given: Attribute) -> DType:
    """The dtype of a tensor type or a scalar type. An index is an int64."""
    element = cast(TensorType, given).element_type if isinstance(given, TensorType) else given
    if isinstance(element, IndexType):
        return I64
    if isa(element, IntegerType) and element.signedness.data == Signedness.SIGNED:
        element = IntegerType(element.bitwidth)
    try:
        return types.dtype_of(cast(Attribute, element))
    except VerifyException:
        raise UnsupportedError(f"the type {given} is not supported") from None


def static_shape(given: Attribute) -> types.StaticShape:
    return types.static_shape(given) if type(given) is TensorType else ()


def as_tensor_type(given: Attribute) -> Attribute:
    return types.tensor_type(static_shape(given), dtype_of(given))


def size(x: Tracer) -> Expr:
    """An integer scalar as an index expression."""
    return current().expr(x)


class Interpreter:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self.values: dict[SSAValue, Tracer] = {}
        self.positions: list[Sequence[Tracer]] = []  # for each `linalg.generic` around the current op, its indices
        self._open_blocks: list[Block] = []

    def run(self, block: Block, arguments: Sequence[Tracer]) -> list[Tracer]:
        """The operands of the block's terminator."""
        if block in self._open_blocks:
            raise IRError("this function calls itself, and recursion is not supported", place_of(block.parent_op()))
        if len(self._open_blocks) > MAX_NESTING:
            raise UnsupportedError(f"regions and calls are nested too deeply: the limit is {MAX_NESTING}")
        self._open_blocks.append(block)
        self._bind(block.args, arguments)
        *steps, end = block.ops
        try:
            with deeper_stack(FRAMES_PER_LEVEL):
                for op in steps:
                    self.step(op)
        finally:
            self._open_blocks.pop()
        return self.operands(end)

    def step(self, op: Operation) -> None:
        with at_place(place_of(op) or current_place(), op.name):
            results = self._rule(op)(self, op, *self.operands(op))
            self._bind(op.results, [results] if isinstance(results, Tracer) else results)

    def operands(self, op: Operation) -> list[Tracer]:
        if not all(operand in self.values for operand in op.operands):
            raise IRError(f"{op.name}: a value is used before its definition", place_of(op))
        return [self.values[operand] for operand in op.operands]

    def _bind(self, values: Sequence[SSAValue], tracers: Sequence[Tracer]) -> None:
        """Let each tracer stand for its value, with the static sizes that the value's type states."""
        for value, x in zip(values, tracers, strict=True):
            if stated := static_shape(value.type):
                x = ops.with_static_sizes(x, stated)
            self.values[value] = x

    @staticmethod
    def _rule(op: Operation) -> Rule:
        if op.name in OPERATORS:
            return OPERATORS[op.name]
        is_public = op.dialect_name() in (ten.Tensor.name, ctl.Control.name) and not isinstance(op, ten.INTERNAL_OPS)
        if is_public and not op.regions:
            return _copy
        raise UnsupportedError(f"{op.name} is not supported", hint="docs/operators.md lists the ops that convert.")


def _copy(interpreter: Interpreter, op: Operation, *operands: Tracer) -> list[Tracer]:
    trace = current()
    originals = dict(zip(op.operands, operands, strict=True))
    copy = trace.add(op.clone({value: _as_typed(x, value.type) for value, x in originals.items()}))
    return [_as_tracer(result) for result in copy.results]


def _as_typed(x: Tracer, wanted: Attribute) -> SSAValue:
    """A tracer as a value of the type that an op of mlc's own expects."""
    trace = current()
    if isinstance(wanted, IndexType):
        return trace.index(size(x))
    value = trace.value(x)
    if not isa(wanted, TensorType):
        return trace.add(ten.ExtractOp(value)).result
    return value if value.type == wanted else trace.add(ten.AsShapeOp(value, x.sizes, static_shape(wanted))).result


def _as_tracer(value: SSAValue) -> Tracer:
    trace = current()
    if types.is_index(value):
        return ops.from_expr(trace.sizes(value))
    if not types.is_tensor(value):
        value = trace.add(ten.FromElementsOp([value], (), types.dtype_of(value))).result
    return trace.tensor(value)
