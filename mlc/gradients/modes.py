"""The two modes of differentiation, on a stretch of ops that ends where the current scope does."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from mlc.dialects import tensor as ten
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import editing
from mlc.gradients.activity import Flow
from mlc.gradients.forward import Forward
from mlc.gradients.reverse import Reverse
from mlc.lowering.rewriting import erase
from mlc.lowering.tensor.batch_maps import batch_maps


class Stretch:
    """The ops to differentiate: all that are traced into the current block from the moment that this is made."""

    def __init__(self, given: Sequence[Tracer]) -> None:
        """Start a stretch of ops. Its inputs are copies of these tensors, so that no other use of them counts."""
        trace = current()
        self._start = trace.add(ten.SizeOp(0))
        self.inputs = list(map(editing.copy_of, given))
        self._inputs = [trace.value(x) for x in self.inputs]

    @contextmanager
    def being_traced(self) -> Generator[None]:
        """Meanwhile, nothing that depends on an input counts as known, even if the input is a constant."""
        trace = current()
        trace.differentiated.update(self._inputs)
        trace.derivative_order += 1
        try:
            yield
        finally:
            trace.derivative_order -= 1
            trace.differentiated.difference_update(self._inputs)

    @property
    def traced_ops(self) -> list[Operation]:
        return editing.ops_from(self._start)

    def differentiate(
        self, tangents: Sequence[Tracer], results: Sequence[Tracer], *, defers_calls: bool
    ) -> tuple[Forward, list[SSAValue]]:
        """Add the ops for the tangents, and give the pass that has done so with the tangents of the results."""
        trace = current()
        values = [trace.value(y) for y in results]
        batch_maps(self.traced_ops, trace.sizes)
        seeds = dict(zip(self._inputs, map(trace.value, tangents), strict=True))
        forward = Forward(Flow(self.traced_ops).between(seeds, values), seeds, defers_calls=defers_calls)
        forward.run(self.traced_ops)
        return forward, list(map(forward.tangent, values))

    def tangents(self, given: Sequence[Tracer], results: Sequence[Tracer]) -> list[Tracer]:
        """Forward mode. The tangents of the inputs must have been traced before the stretch."""
        return [current().tensor(value) for value in self.differentiate(given, results, defers_calls=False)[1]]


class Linearization:
    """The derivative of a stretch as linear ops, which are there only to be transposed."""

    def __init__(self, stretch: Stretch, results: Sequence[Tracer]) -> None:
        trace = current()
        self._stretch = stretch
        with editing.inserting(editing.after(stretch.traced_ops[0].results[0]), stretch.traced_ops[0]):
            seeds = [ops.empty(x.sizes, x.dtype) for x in stretch.inputs]
            self._seeds = [trace.value(seed) for seed in seeds]
        seeds = [trace.tensor(seed) for seed in self._seeds]
        self._forward, self._tangents = stretch.differentiate(seeds, results, defers_calls=True)
        self._ops = stretch.traced_ops
        self._linear = Flow(self._ops).varied_by(self._seeds)

    def transposed(self, cotangents: Sequence[Tracer | None]) -> list[Tracer]:
        """Reverse mode: the cotangents of the inputs, from those of the results. Any later scope can ask for it."""
        reverse = Reverse(self._linear, self._forward.deferred)
        for tangent, cotangent in zip(self._tangents, cotangents, strict=True):
            if cotangent is not None:
                reverse.add(tangent, cotangent)
        reverse.run(self._ops)
        return [
            ops.as_shape(reverse.take(seed), x.sizes) for seed, x in zip(self._seeds, self._stretch.inputs, strict=True)
        ]

    def erase(self, *elsewhere: Operation) -> None:
        """Erase the linear ops, with their copies in the stretch and `elsewhere`, and the slopes that none has read."""
        editing.erase_values([*self._stretch.traced_ops, *elsewhere], self._linear)
        for op in reversed(self._forward.added):
            if isinstance(op, ten.TensorOp) and op.parent is not None and op.result.first_use is None:
                erase(op)
