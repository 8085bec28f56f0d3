"""Mark the loops whose iterations are independent, so that they get the lanes and threads that a map gets.

`bufferize` turns a marked `ctl.for` into a `loop.parallel`, which writes into its carries where they lie.
"""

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


def _mark(block: Block, sizes: ten.Sizes, visible: set[SSAValue]) -> None:
    for op in block.ops:
        if not isinstance(op, ctl.LoopOp | ctl.BranchOp) or ctl.RARE in op.attributes:
            continue
        if isinstance(op, ctl.ForOp) and op.step.data == 1 and op.results and _is_long(op, sizes):
            writes_arguments = not visible.isdisjoint(op.inits)
            if dependence.obstacle(op, sizes, writes_arguments=writes_arguments) is None:
                op.attributes[ctl.INDEPENDENT] = ctl.MARK
        for inner in blocks(op):
            _mark(inner, sizes, visible)


@dataclass(frozen=True)
class RaiseLoops(TensorPass):
    """Mark each counted loop whose iterations can be proved independent."""

    name = "raise-loops"

    def run(self, function: func.FuncOp) -> None:
        check_sizes(function)
        if any(isinstance(op, ctl.ForOp) for op in function.walk()):
            _mark(function.body.block, ten.Sizes(), _written_arguments(function))
