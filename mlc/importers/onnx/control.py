"""If, Loop and Scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, MAX_SIZE, Expr
from mlc.base.dtypes import BOOL, F32, I64, DType
from mlc.base.errors import ArgumentError, DomainError, ShapeError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control import loops
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.provenance import inputs_behind
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import flow, values
from mlc.importers.lists import Stack
from mlc.importers.onnx.containers import Maybe, as_optional, packed, unpacked
from mlc.importers.onnx.node import ALL, Declared, Node, Subgraph, as_tensor, rule, scalar_integer
from mlc.importers.values import Symbolic, Value

_FIRST_CAPACITY = 16  # rows of a scan output whose length is not known beforehand


def _truth(flag: Any) -> Tracer:
    """A condition as a traced bool scalar."""
    if (x := as_tensor(flag, "the condition")).dtype != BOOL:
        raise ArgumentError(f"the condition must be a bool, not {x.dtype}")
    return ops.reshape(x, ())


def _is_true(flag: Any) -> bool:
    """Whether a condition is known at import time to be true."""
    return values.is_known(flag) and flag.dtype == BOOL and flag.size == 1 and bool(flag)


class _RanksDifferError(Exception):
    """The branches of an If give results of different ranks."""


@rule("If", values=ALL, folds=False)
def branch(node: Node, flag: Value) -> list[Any]:
    """Trace both branches, or only one if the condition is known.

    If their results differ in rank, it guesses the condition, traces that branch, and checks the guess at run time.
    """
    arms = {True: node.graph("then_branch"), False: node.graph("else_branch")}
    if values.is_known(flag) and flag.size == 1:
        return arms[bool(flag)]()
    ranks: set[tuple[int | None, ...]] = set()

    def traced(taken: bool) -> list[Any]:
        results = packed(arms[taken]())
        ranks.add(tuple(getattr(x, "ndim", None) for x in results))
        if len(ranks) > 1:
            raise _RanksDifferError
        return results

    try:
        return unpacked(flow.cond(_truth(flag), lambda: traced(True), lambda: traced(False)))
    except _RanksDifferError:
        taken = node.guess(0, _for_large_sizes(flag))
        message = (
            "the rank of If's result depends on a dynamic size, and the model is compiled only for "
            f"its {'then_branch' if taken else 'else_branch'}"
        )
        arguments.require(_truth(flag) == taken, message, "shape")
        return arms[taken]()


def _for_large_sizes(flag: Value) -> bool:
    """The value that a condition has when the dynamic sizes are large. It must depend on sizes alone."""
    if isinstance(flag, Symbolic):
        condition: Expr = flag.exprs.item()
        return bool(condition.substitute(lambda var: algebra.expr(MAX_SIZE)).value)
    if not inputs_behind(_truth(flag)):  # it is computed from sizes as a tensor. Exporters test that a size is 1
        return False
    return bool(values.known(flag, "the condition of an If whose branches differ in rank").item())


class _MisjudgedError(Exception):
    """Tracing a loop's body showed an assumption to be wrong. The argument is a better `_Loop`."""


@dataclass(frozen=True)
class _Loop:
    """A Loop, with what is assumed of its body. The state is the packed carries, then a stack for each scan output."""

    body: Subgraph
    carries: list[Any]
    dtypes: list[DType]  # of the scan outputs
    is_counted: bool  # there is a trip count, and the body never ends the loop early

    def counted(self, trip_count: Any) -> list[Any]:
        """The results of the loop, traced as a for loop of this many iterations."""

        def iteration(counter: Any, state: list[Any]) -> list[Any]:
            return self._iterate(counter, state)[1:]

        return self._results(flow.fori_loop(0, trip_count, iteration, self._start(trip_count)), None)

    def conditional(self, limit: Any, flag: Tracer) -> list[Any]:
        """The results of the loop, traced as a while loop that starts if `flag` and stops at `limit` at the latest."""

        def iteration(state: list[Any]) -> list[Any]:
            counter, _, *rest = state
            rest = [_with_room(x, counter) if isinstance(x, Stack) else x for x in rest]
            proceeds, *rest = self._iterate(counter, rest)
            return [counter + 1, _truth(proceeds), *rest]

        def test(state: list[Any]) -> Tracer:
            return state[1] if isinstance(limit, int) and limit == INT_MAX else state[1] & (state[0] < limit)

        trip_count, _, *state = flow.while_loop(test, iteration, [np.zeros((), I64), flag, *self._start(0)])
        return self._results(state, trip_count)

    def _start(self, capacity: Any) -> list[Any]:
        return [*packed(self.carries), *(Stack.reserve(capacity, dtype) for dtype in self.dtypes)]

    def _iterate(self, counter: Any, state: list[Any]) -> list[Any]:
        """Trace one iteration, and return the condition for another, followed by the next state.

        It raises `_MisjudgedError` if the body contradicts what is assumed of it.
        """
        count = len(self.carries)
        declared = [*self.body.inputs, Declared(), Declared()]
        number = values.symbolic([counter] if declared[0].shape else counter)
        condition = np.ones([1] if declared[1].shape else [], BOOL)
        proceeds, *results = self.body(number, condition, *unpacked(state[: 2 * count]), iteration=counter)
        rows = [as_tensor(y, "a scan output") for y in results[count:]]
        found = replace(self, dtypes=[y.dtype for y in rows], is_counted=self.is_counted and _is_true(proceeds))
        if (found.dtypes, found.is_counted) != (self.dtypes, self.is_counted):
            raise _MisjudgedError(found)
        carries = [
            as_optional(x) if isinstance(old, Maybe) else x for old, x in zip(self.carries, results, strict=False)
        ]
        stacks = [_with_row(stack, counter, y) for stack, y in zip(state[2 * count :], rows, strict=True)]
        return [proceeds, *packed(carries), *stacks]

    def _results(self, state: list[Any], trip_count: Tracer | None) -> list[Any]:
        split = 2 * len(self.carries)
        return [*unpacked(state[:split]), *(stack.stacked()[:trip_count] for stack in state[split:])]


def _with_row(stack: Stack, position: Tracer, row: Tracer) -> Stack:
    """The stack with a row written at this position. The first row, even an empty one, decides the sizes of all."""
    for held, given in zip(stack.rows.sizes[1:] if stack.is_shaped else (), row.sizes, strict=False):
        if held != given:
            fits = (position == 0) | (ops.from_expr(held) == ops.from_expr(given))
            arguments.require(fits, "the rows of a scan output differ in size", "shape")
    return stack.set(position, row)


def _with_room(stack: Stack, position: Tracer) -> Stack:
    """The stack, grown if it has no row at this position. Its capacity doubles, so few rows are copied."""
    return flow.cond(position < stack.length, lambda: [stack], lambda: [stack.grown(2 * position + _FIRST_CAPACITY)])[0]


@rule("Loop", values=ALL, folds=False)
def loop(node: Node, limit: Value | None = None, flag: Value | None = None, *carries: Any) -> list[Any]:
    body = node.graph("body")
    if (scanned := len(body.outputs) - 1 - len(carries)) < 0:
        raise DomainError(f"Loop's body has {len(body.outputs)} outputs for a condition and {len(carries)} carries")
    trip_count = INT_MAX if limit is None else scalar_integer(limit)
    starts = np.array(True) if flag is None else flag
    may_be_counted = not isinstance(trip_count, int) or trip_count <= MAX_SIZE
    plan = _Loop(body, list(carries), [F32] * scanned, is_counted=may_be_counted)
    if scanned:
        # A trace that is thrown away settles the assumptions first. Otherwise a wrong one would leave behind a stack
        # that was reserved for a limit and not for a count.
        trace = current()
        rehearsal = Scope(trace)
        try:
            with trace.inside(rehearsal):
                plan = _traced(plan, trip_count, starts)[0]
        finally:
            rehearsal.block.drop_all_references()
    return _traced(plan, trip_count, starts)[1]


def _traced(plan: _Loop, trip_count: Any, starts: Value) -> tuple[_Loop, list[Any]]:
    """Trace the loop, again each time an assumption proves wrong. Return the assumptions that hold, and the results."""
    while True:
        try:
            if plan.is_counted:
                return plan, plan.counted(_trip_count(trip_count, starts))
            return plan, plan.conditional(trip_count, _truth(starts))
        except _MisjudgedError as misjudged:
            plan = misjudged.args[0]


def _trip_count(limit: Any, starts: Value) -> Any:
    """The iterations of a counted loop: the limit, or 0 if that is negative or the first condition is false."""
    count = arguments.integer(limit if _is_true(starts) else fn.where(_truth(starts), limit, 0), "the trip count")
    return scalar_integer(values.symbolic(algebra.maximum(count, 0)))


@rule("Scan", folds=False)
def scan(node: Node, *operands: Tracer) -> list[Tracer]:
    if node.opset < 9:
        raise UnsupportedError("Scan as opset 8 defines it is not supported")
    body = node.graph("body")
    scanned = node.integer("num_scan_inputs")
    count = len(operands) - scanned  # the number of carries
    if not 0 <= count <= min(len(operands) - 1, len(body.outputs)):
        raise DomainError(f"num_scan_inputs={scanned} does not fit Scan's inputs and its body's outputs")

    def iteration(state: list[Tracer], rows: list[Tracer]) -> tuple[list[Tracer], list[Tracer]]:
        counter = rows[scanned] if body.is_random else None
        results = [as_tensor(y, "an output of the body") for y in body(*state, *rows[:scanned], iteration=counter)]
        return results[:count], results[count:]

    xs = [fn.moveaxis(x, axis, 0)[::step] for x, axis, step in _layouts(node, "input", operands[count:])]
    if body.is_random:
        xs.append(ops.iota(xs[0].sizes[:1]))
    state, ys = loops.scan(iteration, list(operands[:count]), xs)
    return [*state, *(fn.moveaxis(y[::step], 0, axis) for y, axis, step in _layouts(node, "output", ys))]


def _layouts(node: Node, side: str, tensors: Sequence[Tracer]) -> list[tuple[Tracer, int, int]]:
    """Each tensor with the axis that is scanned, and the step along it."""
    axes, directions = (node.integers(f"scan_{side}_{what}", [0] * len(tensors)) for what in ("axes", "directions"))
    if not len(axes) == len(directions) == len(tensors):
        raise ShapeError(f"Scan has {len(axes)} axes and {len(directions)} directions for {len(tensors)} {side}s")
    return [(x, axis, -1 if back else 1) for x, axis, back in zip(tensors, axes, directions, strict=True)]
