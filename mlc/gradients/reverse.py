"""Reverse mode: the linear ops that forward mode has added are transposed, from the last to the first.

The reverse of a loop is a counted loop. It carries the cotangents of the carries, and those of the values that the body
uses from outside, which grow by a term in each iteration. The reverse of a branch takes the arm that the branch took.
A checkpoint and a map record nothing: their reverse runs the forward ops again first. A checkpoint is a switch of
one case with a mark.

A transpose gets the forward values that it needs from the tape. The versions of a large array that a loop updates are
not recorded: `undoing.py` rebuilds each from the next, as the sweep passes its update.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from mlc.base.algebra import ZERO, Expr
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.dialects.attributes import place_of
from mlc.dialects.walking import walk
from mlc.frontend.control.joins import TensorForm
from mlc.frontend.tracing import arguments, ops
from mlc.frontend.tracing.places import location, placing
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients import editing, undoing
from mlc.gradients.cotangents import Cotangent
from mlc.gradients.sites import LinearCall
from mlc.gradients.tape import element_count
from mlc.gradients.transposes import Transposer
from mlc.lowering.rewriting import blocks, erase

_MAX_SHARED = 256  # elements of a value that all rows of a map use, up to which each row has a cotangent of its own
_LEAVING_OUT = (ten.WhereOp, ctl.BranchOp, ten.UpdateSliceOp, ten.ScatterOp)
"""The ops that leave some elements unused. Those must add exactly 0 to a gradient, even where their slope is NaN."""


class Reverse(Transposer):
    """Transposes ops with regions too, and calls of custom rules."""

    def __init__(self, linear: set[SSAValue], calls: Mapping[str, tuple[LinearCall, int]]) -> None:
        super().__init__(linear)
        self.calls = calls
        """For each custom rule by name, its call and the number of its arguments that are tangents."""
        self.undone: set[SSAValue] = set()
        """The tensors whose updates the sweep undoes, to get the versions before them. None of them is linear."""

    def run(self, forward_ops: Sequence[Operation]) -> None:
        """Transpose ops whose own values are at hand."""
        self.undone |= undoing.versions_to_undo(forward_ops, self.linear)
        self.sweep(forward_ops)

    def sweep(self, forward_ops: Sequence[Operation]) -> None:
        """Transpose, from the last to the first, each op whose result has a cotangent or is to be undone."""
        for op in reversed(forward_ops):
            if any(result in self.cotangents or result in self.undone for result in op.results):
                with location(place_of(op)), placing():
                    self.visit(op)

    def visit(self, op: Operation) -> None:
        match op:
            case ctl.ForOp() | ctl.WhileOp():
                self.loop(op)
            case ctl.BranchOp() if ctl.CHECKPOINT in op.attributes:
                self.checkpoint(op)
            case ctl.BranchOp():
                self.branch(op)
            case ten.MapOp():
                self.map(op)
            case ten.WithRuleOp():
                self.call(op)
            case ten.EmptyOp():  # the tangent of an input
                pass
            case ten.TensorOp() if op.result in self.undone:
                self.tape.provide(op.operands[0], undoing.undone(op, self.tape))
            case _:
                self.step(cast(ten.TensorOp, op))

    def call(self, op: ten.WithRuleOp) -> None:
        """Transpose the mark of a linear call, by the call's own transpose."""
        call, count = self.calls[op.rule.data]
        cotangents = [ops.as_shape(self.take(result), self.tape.shape(result)) for result in op.results]
        terms = call.transpose(cotangents, [self.tape.tensor(x) for x in op.arguments[count:]])
        for operand, term in zip(op.arguments[:count], terms, strict=True):
            if term is not None and operand in self.linear:
                checked = arguments.with_shape(term, self.tape.shape(operand), "a cotangent and its argument")
                self.add(operand, ops.cast(checked, types.dtype_of(operand)))

    @contextmanager
    def region(self, scope: Scope) -> Generator[None]:
        """Trace into a block that starts with no cotangents."""
        outer = self.cotangents
        self.cotangents = defaultdict(Cotangent)
        with current().discarding_on_error(scope), current().inside(scope):
            yield
        self.cotangents = outer

    def take_results(self, op: Operation) -> dict[int, tuple[bool, Tracer]]:
        """For each result that has a cotangent, by its position: whether elements may be unused, and the cotangent."""
        results = (result for result in op.results if result in self.cotangents)
        return {y.index: (self.cotangents[y].may_be_unused, self.take(y)) for y in results}

    def linear_from_outside(self, op: Operation) -> list[SSAValue]:
        """The linear values that are defined outside the op, and used inside it."""
        return [value for value in editing.used_inside(op) if value in self.linear]

    def form(self, value: SSAValue) -> TensorForm:
        return TensorForm(self.tape.shape(value), types.dtype_of(value), False)

    # Loops

    def counted(
        self,
        trip_count: Expr,
        outside: Sequence[SSAValue],
        carries: Sequence[tuple[TensorForm, Tracer]],
        body: Callable[[Expr, Sequence[Tracer]], Sequence[Tracer]],
    ) -> list[Tracer]:
        """A loop from the last iteration to the first. It also carries the cotangents of values from outside."""
        trace = current()
        count = len(carries)
        pairs = [*carries, *((self.form(value), self.take(value)) for value in outside)]
        forms = [form for form, _ in pairs]
        inits = [form.put(x) for form, x in pairs]
        scope = Scope(trace, [types.index, *(form.type for form in forms)])
        with self.region(scope):
            taken = list(map(TensorForm.take, forms, scope.block.args[1:]))
            for value, so_far in zip(outside, taken[count:], strict=True):
                self.add(value, so_far)
            following = [
                *body(trip_count - 1 - scope.counter(ZERO, trip_count), taken[:count]),
                *map(self.take, outside),
            ]
            trace.add(ctl.YieldOp(list(map(TensorForm.put, forms, following))))
        results = list(map(TensorForm.take, forms, trace.add(ctl.ForOp(0, trip_count, inits, scope.block)).results))
        for value, found in zip(outside, results[count:], strict=True):
            self.add(value, found, may_be_unused=True)
        return results[:count]

    def loop(self, op: ctl.LoopOp) -> None:
        """Transpose a loop. Its reverse carries the cotangents of the linear carries, and the arrays that it undoes."""
        block = op.body.block
        tape = self.tape
        forward_ops = list(block.ops)
        yielded = ctl.yielded(block)
        linear = [result.index for result in op.results if result in self.linear]
        undone = [result.index for result in op.results if result in self.undone]
        may_be_unused = self.leaves_out(op)

        def form(position: int) -> TensorForm:
            sizes = tuple(None if size is None else tape.size(size) for size in editing.steady_sizes(op, position))
            return TensorForm(sizes, types.dtype_of(op.results[position]), False)

        def body(iteration: Expr, carries: Sequence[Tracer]) -> list[Tracer]:
            with tape.reversing(block, iteration):
                for position, x in zip(linear, carries, strict=False):
                    self.add(yielded[position], x, may_be_unused=may_be_unused)
                for position, x in zip(undone, carries[len(linear) :], strict=True):
                    tape.provide(yielded[position], x)
                self.sweep(forward_ops)
                return [*(self.take(op.carries[k]) for k in linear), *(tape.restored(op.carries[k]) for k in undone)]

        starts = [*(self.take(op.results[k]) for k in linear), *(tape.restored(op.results[k]) for k in undone)]
        carries = list(zip(map(form, [*linear, *undone]), starts, strict=True))
        firsts = self.counted(tape.trip_count(op), self.linear_from_outside(op), carries, body)
        for position, x in zip(linear, firsts, strict=False):
            self.add(op.inits[position], x, may_be_unused=may_be_unused)
        for position, x in zip(undone, firsts[len(linear) :], strict=True):
            tape.provide(op.inits[position], x)

    def leaves_out(self, loop: ctl.LoopOp) -> bool:
        """Whether some elements of a carry may go unused, in a later iteration or after the loop."""
        is_after = any(self.cotangents[result].may_be_unused for result in loop.results if result in self.cotangents)
        choices = (op for op in walk(loop) if isinstance(op, _LEAVING_OUT))
        return is_after or any(result in self.linear for op in choices for result in op.results)

    # Branches

    def branch(self, op: ctl.BranchOp) -> None:
        """Transpose a branch, into one with the same selector that gives the cotangents of the values from outside.

        Such a cotangent that already has a dense term goes through the arms, so that they can update it in place.
        """
        trace = current()
        tape = self.tape
        outside = self.linear_from_outside(op)
        given = self.take_results(op)
        so_far = {x: self.take(x) for x in outside if x in self.cotangents and not self.cotangents[x].is_sparse}
        written = {result.index: tape.restored(result) for result in op.results if result in self.undone}
        originals = [cast(SSAValue, undoing.earlier_version(op, position, set())) for position in written]
        forms = [*map(self.form, outside), *(TensorForm(x.sizes, x.dtype, False) for x in written.values())]
        selector = tape.value(op.operands[0])
        arms = list[Block]()
        for block in blocks(op):
            with self.region(scope := Scope(trace)), tape.reversing(block):
                for value, x in so_far.items():
                    self.add(value, x, may_be_unused=True)
                for position, (may_be_unused, x) in given.items():
                    self.add(ctl.yielded(block)[position], x, may_be_unused=may_be_unused)
                for position, x in written.items():
                    tape.provide(ctl.yielded(block)[position], x)
                self.sweep(list(block.ops))
                found = [*map(self.take, outside), *map(tape.restored, originals)]
                pairs = zip(forms, found, strict=True)
                yielded = [form.put(ops.as_shape(x, cast(tuple[Expr, ...], form.sizes))) for form, x in pairs]
                trace.add(ctl.YieldOp(yielded))
            arms.append(scope.block)
        results = list(map(TensorForm.take, forms, trace.add(type(op)(selector, arms)).results))
        for value, x in zip(outside, results, strict=False):
            self.add(value, x, may_be_unused=True)
        for value, x in zip(originals, results[len(outside) :], strict=True):
            tape.provide(value, x)

    # Regions that run again

    def repeated(self, op: Operation, index: Expr | None = None) -> tuple[list[Operation], dict[SSAValue, SSAValue]]:
        """A copy of the ops of a region, without what they print, and the copy of each value."""
        trace = current()
        block = op.regions[0].block
        copies = {value: self.tape.value(value) for value in editing.used_inside(op) if value not in self.linear}
        if index is not None:
            copies[block.args[0]] = trace.index(index)
        forward_ops = [inner.clone(copies) for inner in list(block.ops)[:-1]]
        trace.scope.block.add_ops(forward_ops)
        for send in [inner for inner in editing.all_ops(forward_ops) if isinstance(inner, ctl.SendOp)]:
            erase(send)
        self.linear.update([copy for value, copy in copies.items() if value in self.linear])
        return forward_ops, copies

    def checkpoint(self, op: ctl.BranchOp) -> None:
        """Run the ops again, and transpose that copy. The first run stays in its switch, out of reach of `cse`."""
        forward_ops, copies = self.repeated(op)
        for result, yielded in zip(op.results, ctl.yielded(op.regions[0].block), strict=True):
            if result in self.cotangents:
                self.cotangents[copies.get(yielded, yielded)].absorb(self.cotangents.pop(result))
        self.run(forward_ops)

    def map(self, op: ten.MapOp) -> None:
        """The reverse is a map too, unless its rows would each need a large cotangent for a value that they share."""
        _, count = self.tape.exprs(op)[0]
        outside = self.linear_from_outside(op)
        given = self.take_results(op)
        own_rows = {value: reads for value in outside if (reads := _own_rows(value, op))}
        shared = [value for value in outside if value not in own_rows]

        def transpose_row(index: Expr, skipped: Sequence[Operation]) -> dict[SSAValue, SSAValue]:
            forward_ops, copies = self.repeated(op, index)
            for position, (may_be_unused, x) in given.items():
                yielded = ctl.yielded(op.body.block)[position]
                row = ops.gather(x, [ops.from_expr(index)], [0])
                self.add(copies.get(yielded, yielded), row, may_be_unused=may_be_unused)
            left_out = {copies[each.results[0]].owner for each in skipped}
            self.run([inner for inner in forward_ops if inner not in left_out])
            return copies

        def in_turn(index: Expr, carries: Sequence[Tracer]) -> list[Tracer]:
            transpose_row(index, [])
            return []

        if any(element_count(value) > _MAX_SHARED for value in shared):
            self.counted(count, outside, [], in_turn)
            return
        trace = current()
        reads = [read for each in own_rows.values() for read in each]
        shapes = [self.tape.shape(value) for value in (*shared, *(read.result for read in reads))]
        scope = Scope(trace, [types.index])
        scope.in_map = True
        with self.region(scope):
            copies = transpose_row(scope.counter(ZERO, count), reads)
            rows = [*map(self.take, shared), *(self.take(copies[read.result]) for read in reads)]
            trace.add(ctl.YieldOp([trace.value(row) for row in rows]))
        results = list(map(trace.tensor, trace.add(ten.MapOp(count, shapes, scope.block)).results))
        for value, stacked in zip(shared, results, strict=False):
            self.add(value, ops.reduce(stacked, [0], Combiner.ADD), may_be_unused=True)
        for read, stacked in zip(reads, results[len(shared) :], strict=True):
            self.add(read.input, ops.move_axes(stacked, [0], read.axes.data), may_be_unused=True)


def _own_rows(value: SSAValue, op: ten.MapOp) -> list[ten.GatherOp]:
    """The uses of a value inside a map, if each takes the row at the map's own index, and those are all the rows."""
    sizes = current().sizes

    def is_own_row(user: Operation) -> bool:
        if not isinstance(user, ten.GatherOp) or user.parent is not op.body.block or len(user.indices) != 1:
            return False
        index = user.indices[0].owner
        is_counter = isinstance(index, ten.FromElementsOp) and list(index.elements) == [op.counter]
        has_all_rows = sizes.shape(value)[user.axes.data[0]] == sizes.read(op)[0][1]
        return is_counter and has_all_rows and not types.rank(user.indices[0])

    users = [use.operation for use in value.uses if op.is_ancestor(use.operation)]
    return cast(list[ten.GatherOp], users) if all(map(is_own_row, users)) else []
