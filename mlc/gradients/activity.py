"""Which values have a derivative that matters. A value is active if it depends on an input, and a result on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from mlc.base.dtypes import is_inexact
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.gradients.editing import all_ops
from mlc.gradients.functions import PARTIALS
from mlc.lowering.rewriting import blocks


def is_continuous(value: SSAValue) -> bool:
    """Whether it holds floats or complex numbers, which alone have derivatives."""
    return not isinstance(value.type, builtin.IndexType) and is_inexact(types.dtype_of(value))


def _flows(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that an op passes a change on from, with the value that it passes it to."""
    match op:
        case ctl.ForOp() | ctl.WhileOp():
            ways = zip(op.inits, ctl.yielded(op.body.block), op.carries, op.results, strict=True)
            for init, yielded, carry, result in ways:
                yield from ((source, target) for source in (init, yielded) for target in (carry, result))
        case ctl.BranchOp() | ten.MapOp():
            for block in blocks(op):
                yield from zip(ctl.yielded(block), op.results, strict=True)
        case ten.WithRuleOp():
            yield from ((source, target) for source in op.arguments for target in op.results)
        case ten.FunctionOp():
            partials = PARTIALS[op.FUNCTION.name]
            yield from ((x, op.result) for x, partial in zip(op.inputs, partials, strict=False) if partial)
        case ten.BitcastOp():
            pass
        case _:
            yield from ((source, target) for source in op.operands for target in op.results)


class Flow:
    """How changes spread through some ops."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._targets: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in all_ops(ops):
            for source, target in _flows(op):
                if is_continuous(source) and is_continuous(target):
                    self._targets[source].append(target)
                    self._sources[target].append(source)

    def varied_by(self, inputs: Iterable[SSAValue]) -> set[SSAValue]:
        """The values that depend on any of these inputs."""
        return _reached(inputs, self._targets)

    def between(self, inputs: Iterable[SSAValue], results: Iterable[SSAValue]) -> set[SSAValue]:
        """The active values: those that depend on an input, and that a result depends on."""
        return self.varied_by(inputs) & _reached(results, self._sources)


def _reached(starts: Iterable[SSAValue], edges: Mapping[SSAValue, list[SSAValue]]) -> set[SSAValue]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        for value in edges.get(pending.pop(), ()):
            if value not in reached:
                reached.add(value)
                pending.append(value)
    return reached
