"""Forward mode: behind each active op go the ops that give its tangent.

    %y = ten.sin %x        =>       %y = ten.sin %x
                                    %slope = ten.cos %x
                                    %dy = ten.mul %dx, %slope

A loop carries the tangents beside their values, and a branch or a map gives them as further results. A tangent has the
type of its value, and says at once that it has that value's sizes. So no size ever depends on a tangent, and reverse
mode can erase them all.
"""

from collections.abc import Mapping, Sequence
from functools import singledispatchmethod

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from mlc.base.dtypes import I64
from mlc.base.errors import UnsupportedError
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.places import placing
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import editing, linalg, primitives, special
from mlc.gradients.activity import is_continuous
from mlc.gradients.editing import after, before_end, inserting
from mlc.gradients.sites import LinearCall, Rule, Site
from mlc.lowering.rewriting import blocks

NAMED_RULES: dict[str, Rule] = linalg.RULES | special.RULES
"""By the name in a `ten.with_rule`."""


def as_tracer(value: SSAValue) -> Tracer:
    """A scalar or an index becomes a tensor of rank 0."""
    trace = current()
    if types.is_tensor(value):
        return trace.tensor(value)
    return trace.emit(ten.FromElementsOp([value], (), I64 if types.is_index(value) else types.dtype_of(value)))


class Forward:
    """Adds the ops for the tangent of each active value, starting from the `seeds`, which are the inputs' tangents."""

    def __init__(self, active: set[SSAValue], seeds: Mapping[SSAValue, SSAValue], *, defers_calls: bool) -> None:
        """With `defers_calls`, a linear call is not made, but marked for reverse mode to make its transpose."""
        self.active = active
        self.tangents = dict(seeds)
        self.defers_calls = defers_calls
        self.deferred: dict[str, tuple[LinearCall, int]] = {}  # by its mark's name, with its number of tangents
        self.added: list[Operation] = []

    def run(self, forward_ops: Sequence[Operation]) -> None:
        for op in forward_ops:
            is_active = any(value in self.active for value in _defined_by(op))
            if is_active and not any(result in self.tangents for result in op.results):
                self.visit(op)

    def tangent(self, value: SSAValue) -> SSAValue:
        """The tangent of a value, or zeros if it has none."""
        if value in self.tangents:
            return self.tangents[value]
        shape = current().sizes.shape(value) if types.is_tensor(value) else ()
        return _typed(ops.full(shape, 0, types.dtype_of(value)), value)

    def site(self, op: Operation, operands: Sequence[SSAValue]) -> Site:
        tangents = [as_tracer(self.tangents[x]) if x in self.tangents else None for x in operands]
        is_wanted = [result in self.active for result in op.results]
        return Site([*map(as_tracer, operands)], tangents, [*map(as_tracer, op.results)], is_wanted, self.call)

    def call(
        self, call: LinearCall, tangents: Sequence[Tracer], coefficients: Sequence[Tracer], like: Sequence[Tracer]
    ) -> Sequence[Tracer]:
        """Apply a linear call to tangents, or leave a mark that stands for it. `like` has the types of its results."""
        if not self.defers_calls:
            return call.function(tangents, coefficients)
        name = f"linear call {len(self.deferred)}"
        self.deferred[name] = call, len(tangents)
        return ops.with_rule(name, [ops.empty(x.sizes, x.dtype) for x in like], [*tangents, *coefficients])

    def define(self, site: Site, op: Operation, tangents: Sequence[Tracer | None]) -> None:
        """Take what a rule has given as the tangents of the op's results, in those results' shapes and dtypes."""
        for result, y, tangent in zip(op.results, site.results, tangents, strict=True):
            if tangent is not None and result in self.active:
                sized = ops.as_shape(tangent, y.sizes) if tangent.ndim == y.ndim else ops.broadcast(tangent, y.sizes)
                self.tangents[result] = _typed(ops.cast(sized, y.dtype), result)

    @singledispatchmethod
    def visit(self, op: Operation) -> None:
        """Add the ops for the tangents of an op's results, behind it."""
        with inserting(after(op.results[0]), op) as block, placing():
            if primitives.is_linear(op):
                self.repeat(op)
            else:
                site = self.site(op, op.plain_operands if isinstance(op, ctl.IndexedOp) else op.operands)
                self.define(site, op, [primitives.tangent_of(op, site)])
            self.added += block.ops

    def repeat(self, op: Operation) -> None:
        """Apply a linear op once more, to the tangents of its operands."""
        trace = current()
        copy = op.clone_without_regions({x: self.tangent(x) for x in op.operands if is_continuous(x)})
        self.tangents[op.results[0]] = trace.add(copy).results[0]
        trace.sizes.shapes[copy.results[0]] = trace.sizes.shape(op.results[0])

    @visit.register
    def by_name(self, op: ten.WithRuleOp) -> None:
        name = op.rule.data
        with inserting(after(op.results[0]), op) as block, placing():
            if (rule := current().rules.get(name) or NAMED_RULES.get(name)) is None:
                raise UnsupportedError(f"{name} has no derivative rule here")
            site = self.site(op, op.arguments)
            self.define(site, op, rule(site))
            self.added += block.ops

    @visit.register
    def loop(self, op: ctl.LoopOp) -> None:
        """Let a loop carry the tangent of each active carry."""
        body = op.body.block
        forward_ops = list(body.ops)
        positions = [
            k for k, pair in enumerate(zip(op.carries, op.results, strict=True)) if self.active.intersection(pair)
        ]
        for position in positions:
            with inserting(InsertPoint.before(op), op):
                carry, result = editing.add_carry(op, self.tangent(op.inits[position]))
            self.receive(op, position, op.carries[position], carry)
            self.receive(op, position, op.results[position], result)
        self.finish(op, body, forward_ops, positions)

    @visit.register
    def branch(self, op: ctl.BranchOp | ten.MapOp) -> None:
        """Let a branch or a map give the tangent of each active result."""
        positions = [result.index for result in op.results if result in self.active]
        for block in blocks(op):
            self.finish(op, block, list(block.ops), positions)
        if isinstance(op, ten.MapOp):
            count, *rows = current().sizes.read(op)
            op.rebind([count, *rows, *(rows[position] for position in positions)])
        for position in positions:
            result = editing.add_result(op, op.results[position])
            if isinstance(op, ten.MapOp):
                self.tangents[op.results[position]] = result
            else:
                self.receive(op, position, op.results[position], result)

    def finish(self, op: Operation, block: Block, forward_ops: Sequence[Operation], positions: Sequence[int]) -> None:
        """Differentiate a region, and let it yield the tangents of the values at these positions."""
        self.run(forward_ops)
        with inserting(before_end(block), op):
            for position in positions:
                editing.yield_too(block, self.tangent(ctl.yielded(block)[position]))

    def receive(self, op: Operation, position: int, value: SSAValue, tangent: SSAValue) -> None:
        """Take a new carry or result as the tangent of the one at a position."""
        trace = current()
        if types.is_tensor(value) and None in types.static_shape(value):
            steady = editing.steady_sizes(op, position)
            shape = [trace.sizes.shape(value)[axis] if size is None else size for axis, size in enumerate(steady)]
            with inserting(after(value), op):
                tangent = trace.add(ten.AsShapeOp(tangent, shape, types.static_shape(value))).result
        self.tangents[value] = tangent


def _defined_by(op: Operation) -> Sequence[SSAValue]:
    return [*op.results, *op.carries] if isinstance(op, ctl.LoopOp) else op.results


def _typed(tangent: Tracer, value: SSAValue) -> SSAValue:
    return editing.typed_like(tangent, value) if types.is_tensor(value) else current().value(tangent)
