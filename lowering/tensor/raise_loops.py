"""Mark the loops whose iterations are independent, so that they get the lanes and threads that a map gets.

    ctl.for %i = 0 to %n carry(%a) { a[i] = f(i) }      =>      ctl.for ... { a[i] = f(i) } {mlc.independent}

`bufferize` turns a marked `ctl.for` into a `loop.parallel`, which writes into its carries where they lie. A loop that
also reduces into scalars becomes a `loop.reduce` if it is innermost, and otherwise first gets partial results for them.

Out of order, a later iteration may be the one that raises, and others may have written by then. So a loop that may
raise must not write what the caller can see. If its errors are of several kinds, it runs again in order after a failure
to find the first, so it must not read what it writes. The user's promise that the loop is independent settles both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from mlc.base.abi import PARALLEL_WORK
from mlc.base.algebra import Var
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import WordAttr
from mlc.dialects.walking import walk
from mlc.lowering.analysis import dependence
from mlc.lowering.analysis.cost import estimate, trip_count, work
from mlc.lowering.analysis.reductions import reduction_kind
from mlc.lowering.rewriting import TensorPass, ancestors, blocks
from mlc.lowering.tensor.check_sizes import check_sizes
from mlc.lowering.tensor.partial_results import Regrouper

MIN_ITERATIONS = 16  # fewer are not worth the code for vectors and threads


@dataclass(frozen=True)
class Verdict:
    """Whether a loop may run in any order, and what that takes."""

    obstacle: str | None = None  # why the loop runs in order, or None if it need not
    reductions: dict[int, Combiner] = field(default_factory=dict[int, Combiner])  # by the position of the carry
    is_replayed: bool = False  # whether a failure makes it run again, in order
    is_one_reduction: bool = False  # whether it can be a `loop.reduce`, and so needs no partial results


def written_arguments(function: func.FuncOp) -> set[SSAValue]:
    """The inputs that the caller sees written, with all their versions."""
    written = signature.writes(function).values()
    arguments = [function.args[k] for k, port in enumerate(signature.inputs(function)) if port.name in written]
    return {value for argument in arguments for value, _, _ in dependence.versions(argument, function)}


def _is_long(loop: ctl.ForOp, sizes: ten.Sizes) -> bool:
    """Whether many iterations can be expected. A count that is read from an array, as for a sparse row, is no sign."""

    def is_an_element(var: Var) -> bool:
        owner = var.payload.owner
        return isinstance(owner, ten.ExtractOp) and types.rank(owner.input) > 0

    count = trip_count(loop, sizes)
    return estimate(count) >= MIN_ITERATIONS and not any(map(is_an_element, count.vars))


def _is_scalar_code(loop: ctl.ForOp) -> bool:
    """Whether the body has no loop, and no op on more than one element."""
    on_elements = ten.InsertOp | ten.AsShapeOp
    others = (op for op in walk(loop.body) if not isinstance(op, on_elements))
    return not any(isinstance(op, ctl.LoopOp | ten.TensorOp | ten.MapOp) for op in others)


def _repays_partial_results(loop: ctl.ForOp, sizes: ten.Sizes) -> bool:
    """Whether the loop has enough work to pay for partial results. Inside another loop, that must be certain."""
    around = [outer for outer in ancestors(loop) if isinstance(outer, ctl.LoopOp)]
    if any(ctl.INDEPENDENT in outer.attributes for outer in around):
        return False
    least, most = work(loop, sizes).bounds
    if ctl.PROMISED in loop.attributes or not around:
        return most >= PARALLEL_WORK or not _is_scalar_code(loop)
    return least >= PARALLEL_WORK


@dataclass(frozen=True)
class Judge:
    """Says of each loop of a function whether it may run in any order."""

    sizes: ten.Sizes
    visible: set[SSAValue]  # the tensors whose writes the caller sees, even after an error
    is_on_cpu: bool

    def verdict(self, op: ctl.LoopOp) -> Verdict:
        if not isinstance(op, ctl.ForOp):
            return Verdict("it may end early, or its end is not known when it starts")
        if op.step.data != 1:
            return Verdict("its step is not 1")
        if not op.results:
            return Verdict("it writes nothing that is read afterwards")
        scalars = [position for position, carry in enumerate(op.carries) if not types.is_tensor(carry)]
        reductions = {position: kind for position in scalars if (kind := reduction_kind(op, position))}
        if len(reductions) < len(scalars):
            return Verdict("a value is carried from one iteration to the next")
        if any(isinstance(inner, ctl.SendOp) for inner in walk(op)):
            return Verdict("it prints or raises through Python")
        verdict = Verdict(None, reductions) if ctl.PROMISED in op.attributes else self._proved(op, reductions)
        has_one_kind = len(set(verdict.reductions.values())) == 1
        if has_one_kind and self.is_on_cpu and not verdict.is_replayed and _is_scalar_code(op):
            return replace(verdict, is_one_reduction=True)
        if verdict.reductions and not _repays_partial_results(op, self.sizes):
            return Verdict("partial results of its sum or extreme would cost more than they save")
        return verdict

    def _proved(self, op: ctl.ForOp, reductions: dict[int, Combiner]) -> Verdict:
        accesses = dependence.tensor_accesses(op, self.sizes)
        if not all(found is not None and dependence.are_independent(found, op, self.sizes) for found in accesses):
            return Verdict("an iteration may touch an element that another one writes")
        kinds = dependence.error_kinds(op)
        if kinds and not self.visible.isdisjoint(op.inits):
            return Verdict("it writes to an argument, and may raise")
        only_writes = all(access.writes for found in accesses for access in found or ())
        if len(kinds) > 1 and not (only_writes and self.is_on_cpu):
            return Verdict("it may raise different kinds of error")
        if not _is_long(op, self.sizes):
            return Verdict("it is expected to be short")
        return Verdict(None, reductions, is_replayed=len(kinds) > 1)


def plain_loops(block: Block) -> Iterator[ctl.LoopOp]:
    """The loops of the block that no map encloses, outer before inner. Code marked as rarely run is skipped."""
    for op in block.ops:
        if isinstance(op, ctl.LoopOp | ctl.BranchOp) and ctl.RARE not in op.attributes:
            if isinstance(op, ctl.LoopOp):
                yield op
            for inner in blocks(op):
                yield from plain_loops(inner)


@dataclass(frozen=True)
class RaiseLoops(TensorPass):
    """Mark each counted loop whose iterations are proved or promised to be independent."""

    name = "raise-loops"
    ON_CPU: ClassVar[bool] = True
    MOST_BLOCKS: ClassVar[int] = 128  # of partial results: enough to balance the threads of a large machine

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        for op, verdict in self.verdicts(function):
            if isinstance(op, ctl.ForOp) and verdict.obstacle is None:
                self._raise(op, verdict)

    def _raise(self, loop: ctl.ForOp, verdict: Verdict) -> None:
        if verdict.is_one_reduction:
            loop.attributes[ctl.REDUCES] = WordAttr(next(iter(verdict.reductions.values())).value)
        elif verdict.reductions:
            loop = Regrouper(loop, verdict.reductions, self.MOST_BLOCKS).run()
        loop.attributes[ctl.INDEPENDENT] = ctl.MARK
        if verdict.is_replayed:
            loop.attributes[ctl.REPLAYED] = ctl.MARK

    def verdicts(self, function: func.FuncOp) -> Iterator[tuple[ctl.LoopOp, Verdict]]:
        """Each loop is judged only when it is asked for, so the loops around it may have been changed."""
        loops = list(plain_loops(function.body.block))
        visible = written_arguments(function) if loops and self.ON_CPU else set[SSAValue]()
        for op in loops:
            yield op, Judge(ten.Sizes(), visible, self.ON_CPU).verdict(op)
