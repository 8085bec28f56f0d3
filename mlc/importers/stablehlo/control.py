"""Loops and branches.

StableHLO has only `while`, and JAX passes even what a loop never changes as a carry. So a loop is taken apart first:
what it only hands on is no carry, and if it counts up to a fixed limit it becomes a counted loop. Its counters are then
expressions, which shows that the rows they pick exist, and lets later passes treat it as any other `for`.
"""

from collections.abc import Sequence

import numpy as np

from mlc.base import algebra, dtypes
from mlc.base.algebra import Expr
from mlc.frontend import functions as fn
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer, number
from mlc.importers import flow, values
from mlc.importers.stablehlo.graph import Edge, Region
from mlc.importers.stablehlo.interpreter import OPERATORS, Body, Call, sizes
from mlc.importers.values import Value, tensor

_MAX_UNROLLED_TRIPS = 5  # which takes in the rounds of JAX's random generator, so that they fuse into one kernel
_MAX_UNROLLED_NODES = 100  # in the body


@OPERATORS.register("if")
def _if(call: Call, flag: Value) -> list[Value]:
    if_true, if_false = call.bodies
    return flow.cond(flag, if_true, if_false)


@OPERATORS.register("case")
def _case(call: Call, index: Value) -> list[Value]:
    """An index out of range chooses the last branch."""
    branches = call.bodies
    if values.is_known(index):
        position = int(np.asarray(index))
        return branches[position if 0 <= position < len(branches) else -1]()
    if len(branches) == 2:
        return flow.cond(tensor(index) == 0, *branches)
    unsigned = ops.bitcast(tensor(index), dtypes.U32)
    return flow.switch(fn.minimum(unsigned, len(branches) - 1), branches)


@OPERATORS.register("while")
def _while(call: Call, *inits: Value) -> list[Value]:
    loop = _Loop(call, inits)
    trip_count = loop.trip_count()
    if trip_count is None:
        return loop.while_true()
    return (
        loop.unrolled(trip_count.value)
        if trip_count.value is not None and loop.is_short(trip_count.value)
        else loop.counted(trip_count)
    )


class _Loop:
    def __init__(self, call: Call, inits: Sequence[Value]) -> None:
        self.test: Body = call.bodies[0]
        self.body: Body = call.bodies[1]
        self.inits = list(inits)
        region = self.body.region
        self.changing = [k for k, parameter in enumerate(region.parameters) if region.returned[k] is not parameter]
        self.steps = {k: step for k in self.changing if (step := _step(region, k)) is not None}

    def trip_count(self) -> Expr | None:
        """The trip count of a loop that runs while `counter < limit` and adds 1 to that counter, or else None."""
        test = self.test.region
        compared = test.returned[0].operands_of("compare", comparison_direction="LT")
        if not compared or compared[0] not in test.parameters:
            return None
        position = test.parameters.index(compared[0])
        limit = self._invariant(compared[1])
        if self.steps.get(position) != 1 or limit is None:
            return None
        return algebra.maximum(sizes(limit)[0] - sizes(self.inits[position])[0], 0)

    def _invariant(self, edge: Edge) -> Value | None:
        """The value of an edge in the test, if that is the same in every iteration."""
        parameters = self.test.region.parameters
        if edge in parameters:
            position = parameters.index(edge)
            return None if position in self.changing else self.inits[position]
        is_outside = edge.producer not in self.test.region.nodes
        return self.test.interpreter.values[edge] if is_outside else edge.constant

    def is_short(self, trip_count: int) -> bool:
        nodes = self.body.region.nodes
        is_straight = not any(node.regions for node in nodes)
        return trip_count <= _MAX_UNROLLED_TRIPS and len(nodes) <= _MAX_UNROLLED_NODES and is_straight

    def unrolled(self, trip_count: int) -> list[Value]:
        state = self.inits
        for _ in range(trip_count):
            state = self.body(*state)
        return state

    def while_true(self) -> list[Value]:
        def state(carries: Sequence[Value]) -> list[Value]:
            return self._replaced(dict(zip(self.changing, carries, strict=True)))

        def step(carries: Sequence[Value]) -> list[Value]:
            following = self.body(*state(carries))
            return [following[k] for k in self.changing]

        starts = [self.inits[k] for k in self.changing]
        return state(flow.while_loop(lambda carries: self.test(*state(carries))[0], step, starts))

    def counted(self, trip_count: Expr) -> list[Value]:
        carried = [k for k in self.changing if k not in self.steps]

        def state(done: Expr, carries: Sequence[Value]) -> list[Value]:
            counters = {k: self._counter(k, done) for k in self.steps}
            return self._replaced(counters | dict(zip(carried, carries, strict=True)))

        def step(done: Tracer, carries: Sequence[Value]) -> list[Value]:
            following = self.body(*state(current().expr(done), carries))
            return [following[k] for k in carried]

        starts = [self.inits[k] for k in carried]
        return state(trip_count, flow.fori_loop(0, number(current().scope, trip_count), step, starts))

    def _counter(self, position: int, done: Expr) -> Value:
        """A counter after so many iterations."""
        init = self.inits[position]
        value = sizes(init)[0] + done * self.steps[position]
        if self.body.interpreter.arithmetic.holds(value, init.dtype):
            return values.symbolic(value, init.dtype)
        return tensor(init) + ops.cast(ops.from_expr(done), init.dtype) * self.steps[position]

    def _replaced(self, changed: dict[int, Value]) -> list[Value]:
        return [changed.get(position, init) for position, init in enumerate(self.inits)]


def _step(body: Region, position: int) -> int | None:
    """The constant that each iteration adds to a carry, if that is a signed integer scalar."""
    parameter = body.parameters[position]
    terms = body.returned[position].operands_of("add")
    is_integer_scalar = not parameter.type.shape and dtypes.is_signed(parameter.type.dtype)
    if not is_integer_scalar or not terms or terms[0] is not parameter or terms[1].constant is None:
        return None
    return int(terms[1].constant)
