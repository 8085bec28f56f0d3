"""Differentiation of a whole program, as passes for `mlc-opt`. No pipeline has them.

The derivative is by every input of floats or complex numbers. Its inputs and results follow the program's own, and the
name of each is that of its value with `.tangent` or `.cotangent`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from mlc.base.dtypes import is_inexact
from mlc.base.spec import Port
from mlc.dialects import signature
from mlc.frontend.arrays.array import frozen
from mlc.frontend.builder import Builder, building
from mlc.frontend.python import models
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.modes import Linearization, Stretch
from mlc.modules.module import Module

Named = dict[str, Tracer]


def _continuous(values: Named) -> Named:
    return {name: x for name, x in values.items() if is_inexact(x.dtype)}


def _renamed(values: Named, suffix: str, changes: Sequence[Tracer]) -> Named:
    return {f"{name}.{suffix}": change for name, change in zip(values, changes, strict=True)}


def _changes(builder: Builder, ports: Sequence[Port], values: Named, suffix: str) -> list[Tracer]:
    """A new input for each of the values, which is checked to have its shape."""
    given = (builder.input(f"{port.name}.{suffix}", port.shape, port.dtype) for port in ports if port.name in values)
    return [
        arguments.with_shape(d, x.sizes, f"a {suffix} and its value")
        for d, x in zip(given, values.values(), strict=True)
    ]


def _traced(module: Module, inputs: Named) -> tuple[Stretch, Named]:
    varied = _continuous(inputs)
    stretch = Stretch(list(varied.values()))
    with stretch.being_traced():
        results = models.run(module, inputs | dict(zip(varied, stretch.inputs, strict=True)))
    return stretch, frozen(results)


@dataclass(frozen=True)
class _Derivative(ModulePass):
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        module = Module(op)
        with building() as builder:
            inputs = {port.name: builder.input(*port) for port in module.inputs}
            derivative = signature.entry_function(builder.finish(**self.results(builder, module, inputs)).ir)
        derivative.detach()
        Rewriter.replace_op(signature.entry_function(op), derivative)

    def results(self, builder: Builder, module: Module, inputs: Named) -> Named:
        raise NotImplementedError


@dataclass(frozen=True)
class ForwardDerivative(_Derivative):
    """Make the program also take a tangent for each input, and give one for each result."""

    name = "forward-derivative"

    def results(self, builder: Builder, module: Module, inputs: Named) -> Named:
        tangents = _changes(builder, module.inputs, _continuous(inputs), "tangent")
        stretch, results = _traced(module, inputs)
        varied = _continuous(results)
        return results | _renamed(varied, "tangent", stretch.tangents(tangents, list(varied.values())))


@dataclass(frozen=True)
class ReverseDerivative(_Derivative):
    """Make the program also take a cotangent for each result, and give one for each input."""

    name = "reverse-derivative"

    def results(self, builder: Builder, module: Module, inputs: Named) -> Named:
        stretch, results = _traced(module, inputs)
        varied = _continuous(results)
        linearization = Linearization(stretch, list(varied.values()))
        cotangents = linearization.transposed(_changes(builder, module.outputs, varied, "cotangent"))
        linearization.erase()
        return results | _renamed(_continuous(inputs), "cotangent", cotangents)


PASSES: dict[str, type[ModulePass]] = {step.name: step for step in (ForwardDerivative, ReverseDerivative)}
