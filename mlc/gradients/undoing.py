"""Arrays that reverse mode takes back through their writes, in place of recording what is read from them.

A loop that writes one element and reads a whole row, as forward substitution does, would record a row for each
iteration. It records the element that it overwrites instead. The reverse loop starts from the final array, and puts
those back.
"""

from collections.abc import Container, Iterable, Sequence
from typing import cast

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from mlc.base.functions import Combiner
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects import types
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer
from mlc.gradients.cotangents import Box
from mlc.gradients.editing import all_ops, block_of, inserting
from mlc.gradients.forward import as_tracer
from mlc.gradients.tape import Tape, element_count, is_cheap
from mlc.lowering.analysis.access import Update
from mlc.lowering.rewriting import blocks

_MIN_GAIN = 4  # times as many elements as a write has, which a read must have
_FEW = 16  # elements, which may as well be recorded


def earlier_version(op: Operation, position: int, versions: set[SSAValue]) -> SSAValue | None:
    """The tensor that an op's result is made from by writes alone, if there is one. Collects the versions between."""
    if isinstance(op, Update | ten.AsShapeOp | ten.ReshapeOp):
        return op.input
    if isinstance(op, ctl.LoopOp):
        versions.add(op.carries[position])
        first = _first_version(ctl.yielded(op.body.block)[position], op, versions)
        return op.inits[position] if first is op.carries[position] else None
    if isinstance(op, ctl.BranchOp) and ctl.CHECKPOINT not in op.attributes:
        first, *others = (_first_version(ctl.yielded(block)[position], op, versions) for block in blocks(op))
        is_shared = first is not None and all(other is first for other in others) and not op.is_ancestor(first.owner)
        return first if is_shared else None
    return None


def _first_version(value: SSAValue | None, around: Operation, versions: set[SSAValue]) -> SSAValue | None:
    """Follow a value back through the writes in one region, and give what they start from, if anything."""
    while isinstance(value, OpResult) and block_of(value).parent_op() is around:
        versions.add(value)
        value = earlier_version(value.op, value.index, versions)
    return value


def _read_by_derivative(forward_ops: Iterable[Operation], linear: Container[SSAValue]) -> set[SSAValue]:
    """The coefficients of the linear ops, and what they would be recomputed from, short of taking it apart."""
    users = (op for op in all_ops(forward_ops) if not op.regions and any(result in linear for result in op.results))
    pending = [operand for op in users for operand in op.operands if operand not in linear]
    found: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if is_cheap(op := value.owner) and not isinstance(op, ten.SliceOp | ten.GatherOp | ten.ExtractOp):
                pending += cast(Operation, op).operands
    return found


def versions_to_undo(forward_ops: Sequence[Operation], linear: Container[SSAValue]) -> set[SSAValue]:
    """All versions of each carry of which the derivative reads far more at a time than the loop writes."""
    loops = [op for op in all_ops(forward_ops) if isinstance(op, ctl.LoopOp)]
    reads: dict[SSAValue, int] = {}
    for value in _read_by_derivative(loops, linear):
        source = op.input if isinstance(op := value.owner, ten.SliceOp | ten.GatherOp) else value
        reads[source] = max(reads.get(source, 0), element_count(value))
    chosen: set[SSAValue] = set()
    for loop in loops:
        for result in loop.results:
            versions: set[SSAValue] = {result}
            is_candidate = types.is_tensor(result) and result not in linear and result not in chosen
            if is_candidate and earlier_version(loop, result.index, versions) is not None:
                writes = [element_count(op.update) for each in versions if isinstance(op := each.owner, Update)]
                most_read = max(reads.get(each, 0) for each in versions - {result})
                if most_read > _FEW + _MIN_GAIN * max(writes, default=0):
                    chosen |= versions
    return chosen


def undone(op: ten.TensorOp, tape: Tape) -> Tracer:
    """The operand of a write or a reshape, from its result."""
    trace = current()
    written = tape.tensor(op.result)
    if not isinstance(op, Update):
        return ops.reshape(written, tape.shape(op.operands[0])) if isinstance(op, ten.ReshapeOp) else written
    with inserting(InsertPoint.before(op), op):
        if isinstance(op, ten.ScatterOp):
            old = trace.value(ops.gather(as_tracer(op.input), list(map(as_tracer, op.indices)), op.axes.data))
        else:
            starts = trace.sizes.read(op)[0]
            sizes = trace.sizes.shape(op.update)
            old = trace.add(ten.SliceOp(op.input, starts, sizes, op.steps.data)).result
    elements = trace.tensor(tape.recorded(old))
    if isinstance(op, ten.ScatterOp):
        return ops.scatter(written, list(map(tape.tensor, op.indices)), op.axes.data, elements, Combiner.SET)
    return Box(tape.exprs(op)[0], elements.sizes, op.steps.data).write(written, elements)
