"""Checks of the indices of a gather whose result is used only in part.

NumPy checks every index of `x[indices]`, but compiled code checks only those whose elements it computes. So a separate
check of all the indices is prepared beside each such gather. It joins the program only if some of the gathered elements
turn out to be unused.
"""

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.algebra import INT_MAX, INT_MIN, ONE, Expr
from mlc.base.dtypes import I64
from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.scopes import Scope
from mlc.frontend.tracing.trace import Trace, current
from mlc.frontend.tracing.tracer import Tracer


def prepare(gathered: Tracer) -> None:
    """Keep a check of a gather's indices ready, in case the program does not use all of its result."""
    trace = current()
    gather = trace.value(gathered).owner
    while isinstance(gather, ten.ReshapeOp | ten.TransposeOp | ten.AsShapeOp):
        gather = gather.input.owner
    if not isinstance(gather, ten.GatherOp) or trace.scope.in_map:
        return
    scope = Scope(trace)
    with trace.inside(scope):
        for indices, axis in zip(gather.indices, gather.axes.data, strict=True):
            _check(trace.tensor(indices), trace.sizes.shape(gather.input)[axis], axis)
    trace.index_checks.append((gather, scope.block))


def _check(indices: Tracer, size: Expr, axis: int) -> None:
    """Check that the least and the greatest of the indices are in range for an axis of this size."""
    trace = current()
    flat = ops.flatten(ops.cast(indices, I64))
    message = f"index {{0}} is out of range for axis {axis} of size {{1}}"

    def extreme(kind: Combiner, if_empty: int) -> Expr:
        return trace.expr(ops.reduce(ops.concat([flat, ops.full((ONE,), if_empty, I64)], 0), [0], kind))

    trace.check(ctl.Requirement(extreme(Combiner.MIN, INT_MAX), -size, INT_MAX, "bounds", message, (size,)))
    trace.check(ctl.Requirement(extreme(Combiner.MAX, INT_MIN), INT_MIN, size - 1, "bounds", message, (size,)))


def settle(trace: Trace) -> None:
    """Add the checks that are needed, and drop the others."""
    whole = _used_in_full(trace.root.block) if trace.index_checks else set[SSAValue]()
    for gather, checks in trace.index_checks:
        if gather.results[0] in whole or not trace.root.block.is_ancestor(gather):
            checks.drop_all_references()
        else:
            Rewriter.inline_block(checks, InsertPoint.before(gather))


def _used_in_full(root: Block) -> set[SSAValue]:
    """The tensors of which every element is computed."""
    whole: set[SSAValue] = set()
    for op in [*root.walk()][::-1]:
        if not isinstance(op, ten.TensorOp) or op.result in whole:
            whole.update(_read_in_full(op))
    return whole


def _read_in_full(op: Operation) -> list[SSAValue]:
    """The operands of which the op reads every element, given that all of its own result is computed."""
    reads_a_part = isinstance(op, ten.SliceOp | ten.GatherOp | ten.DimOp | ten.ExtractOp)
    return [
        operand for operand in op.operands if not (reads_a_part and operand is op.operands[0] and types.rank(operand))
    ]
