"""Walking a program's ops, and writing each by the rule for its class.

Every op is written, whether or not the format can hold it. A rule may look back and write a whole pattern anew, such as
a convolution at its last op. What the pattern has replaced is then dead, and is dropped with any refusal in it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import Shape, Var
from mlc.base.dtypes import I64, DType
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.writers.tflite import views
from mlc.writers.tflite.builder import Builder
from mlc.writers.tflite.model import Operator, Tensor
from mlc.writers.tflite.signs import Signs, checked_indices
from mlc.writers.tflite.views import Order, View

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

_RULES: dict[type[Operation], Callable[..., Any]] = {}


def writes(*classes: type[Operation]) -> Callable[[_Rule], _Rule]:
    """Register a rule. It takes the translator and the op, and gives a view or a tensor for each result."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


class Translator:
    def __init__(self, format: str, function: Operation) -> None:
        self.builder = Builder(format)
        self.sizes = ten.Sizes()
        self.signs = Signs(self.sizes)
        self.views: dict[SSAValue, View] = {}  # a scalar or an index is one of rank 0
        for op in list(function.walk()):
            self._analyse(op)

    def _analyse(self, op: Operation) -> None:
        """Learn signs and shapes beforehand. Asking for a shape may insert the op that measures it."""
        if isinstance(op, ctl.CheckOp) and (indices := checked_indices(op)) is not None:
            self.signs.checked.add(indices)
        if isinstance(op, ten.ExtractOp) and types.is_index(op.result) and self.signs.is_natural(op.input):
            self.sizes.known[op.result] = Var(op.result, 0, self.sizes(op.result).bounds[1]).expr
        arguments = (argument for region in op.regions for argument in region.block.args)
        for value in (*op.results, *arguments):
            self.shape(value)

    def shape(self, value: SSAValue) -> Shape:
        return self.sizes.shape(value) if types.is_tensor(value) else ()

    def type_of(self, value: SSAValue) -> tuple[Shape, DType]:
        return self.shape(value), I64 if types.is_index(value) else types.dtype_of(value)

    def tensor(self, value: SSAValue, order: Order | None = None) -> Tensor:
        """All the elements of a value, with its axes in an order that is by default their own."""
        if types.is_index(value):
            return self.builder.index(self.sizes(value), I64)
        return views.whole(self.builder, self.views[value], order)

    def bind(self, values: Sequence[SSAValue], results: Sequence[View | Tensor]) -> None:
        for value, result in zip(values, results, strict=True):
            view = result if isinstance(result, View) else View.of(result)
            self.views[value] = View(view.tensor, view.axes, self.shape(value))
            if types.is_index(value) and isinstance(var := self.sizes(value).atom, Var) and var.payload is value:
                self.builder.variables[var] = self.builder.narrowed(self.builder.reshape(view.tensor, ()))

    def run(self, block: Block, arguments: Sequence[Tensor]) -> Sequence[SSAValue]:
        """Write the ops of a block, and give the operands of its terminator."""
        self.bind(block.args, arguments)
        end = ctl.terminator(block)
        for op in block.ops:
            self.builder.subject = op.name, place_of(op)
            if op is not end:
                rule = next((_RULES[kind] for kind in type(op).__mro__ if kind in _RULES), _refuse)
                results = rule(self, op)
                self.bind(op.results, [results] if isinstance(results, View | Tensor) else results)
        return end.operands


def _refuse(translator: Translator, op: Operation) -> list[Tensor]:
    builder = translator.builder
    operator = Operator("", [], refusal=builder.refusal("it has no such operator"), has_effect=not op.results)
    return builder.add(operator, map(translator.type_of, op.results))
