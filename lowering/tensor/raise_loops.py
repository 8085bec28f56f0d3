"""Mark the loops whose iterations are independent, so that they get the lanes and threads that a map gets.

`bufferize` turns a marked `ctl.for` into a `loop.parallel`, which writes into its carries where they lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from mlc.base.algebra import Var
from mlc.dialects import control as ctl
from mlc.dialects import signature, types
from mlc.dialects import tensor as ten
from mlc.lowering.analysis import dependence
from mlc.lowering.analysis.cost import estimate, trip_count
from mlc.lowering.rewriting import TensorPass, blocks
from mlc.lowering.tensor.check_sizes import check_sizes

MIN_ITERATIONS = 16  # fewer are not worth the code for vectors and threads


def _written_arguments(function: func.FuncOp) -> set[SSAValue]:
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


def _obstacle(op: ctl.LoopOp, sizes: ten.Sizes, visible: set[SSAValue]) -> str | None:
    if not isinstance(op, ctl.ForOp):
        return "it may end early, or its end is not known when it starts"
    if op.step.data != 1:
        return "its step is not 1"
    if not op.results:
        return "it writes nothing that is read afterwards"
    if (found := dependence.obstacle(op, sizes, writes_arguments=not visible.isdisjoint(op.inits))) is not None:
        return found
    return None if ctl.PROMISED in op.attributes or _is_long(op, sizes) else "it is expected to be short"


def _loops(block: Block) -> Iterator[ctl.LoopOp]:
    """Those outside maps, apart from the rare copies."""
    for op in block.ops:
        if isinstance(op, ctl.LoopOp | ctl.BranchOp) and ctl.RARE not in op.attributes:
            if isinstance(op, ctl.LoopOp):
                yield op
            for inner in blocks(op):
                yield from _loops(inner)


def verdicts(function: func.FuncOp) -> list[tuple[ctl.LoopOp, str | None]]:
    """Each loop, with the reason why it runs in order, or None if it need not."""
    loops = list(_loops(function.body.block))
    sizes = ten.Sizes()
    visible = _written_arguments(function) if loops else set[SSAValue]()
    return [(op, _obstacle(op, sizes, visible)) for op in loops]


@dataclass(frozen=True)
class RaiseLoops(TensorPass):
    """Mark each counted loop whose iterations are proved or promised to be independent."""

    name = "raise-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        for op, obstacle in verdicts(function):
            if obstacle is None:
                op.attributes[ctl.INDEPENDENT] = ctl.MARK
