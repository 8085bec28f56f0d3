"""Small edits to loop nests. They move bodies and redefine counters, so cost nothing for each op inside."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from mlc.base import dtypes
from mlc.base.algebra import Expr, proves_le
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.dsl import Accumulator, KernelBuilder, Val
from mlc.lowering.dsl.values import index_value


def inline_body(
    k: KernelBuilder, op: ctl.CountedOp, counter: Expr, until: Operation | None = None
) -> Sequence[SSAValue]:
    """Move a loop's body, or its ops before `until`, to where `k` builds. Return what the body yields."""
    block = op.body.block
    location = k.location
    op.counter.replace_all_uses_with(index_value(k, counter))
    end = ctl.terminator(block)
    while (inner := block.first_op) is not None and inner is not end and inner is not until:
        inner.detach()
        k.location = inner.location
        k.insert(inner)
    k.location = location
    return end.operands[:]


def partial_results(k: KernelBuilder, op: loop.ReduceOp, values: Sequence[SSAValue]) -> list[Val]:
    """Values of a reduction, with the sign that it compares them by."""
    results = [k.wrap(value) for value in values]
    if op.is_unsigned:
        signed = results[:1] if op.kind.finds_position else results
        results[: len(signed)] = [Val(k, dtypes.unsigned(value.dtype), value.ssa) for value in signed]
    return results


def accumulator(k: KernelBuilder, op: loop.ReduceOp, lanes: int = 1) -> Accumulator:
    return Accumulator(k, op.kind, [value.dtype for value in partial_results(k, op, op.results)], lanes)


def sole_inner_loop(op: ctl.CountedOp) -> ctl.CountedOp | None:
    """The inner loop that a body consists of, apart from simple ops before it.

    Callers move those ops into the inner loop. So they may only compute, and load what that loop does not store. They
    may include a check only if that loop is sure to run.
    """
    inner = ctl.terminator(op.body.block).prev_op
    if not isinstance(inner, ctl.CountedOp) or type(inner) is not type(op):
        return None
    for other in op.body.block.ops:
        if other is inner:
            return inner
        is_memory = isinstance(other, loop.ScratchOp | loop.SlotOp)
        if other.regions or is_memory or not (other.results or isinstance(other, ctl.CheckOp)):
            return None
        if isinstance(other, ctl.CheckOp) and not _surely_runs(inner):
            return None
        if isinstance(other, loop.LoadOp) and other.buffer in stored_buffers(inner):
            return None
    return None


def _surely_runs(op: ctl.CountedOp) -> bool:
    """Whether the loop has an iteration, and so has each loop that it ends with."""
    start, stop = Symbols().read(op)[0]
    inner = ctl.terminator(op.body.block).prev_op
    return proves_le(start + 1, stop) and (type(inner) is not type(op) or _surely_runs(cast(ctl.CountedOp, inner)))


def stored_buffers(op: Operation) -> set[SSAValue]:
    stores = (inner for inner in walk(op) if isinstance(inner, loop.StoreOp | loop.CopyOp))
    return {store.buffer if isinstance(store, loop.StoreOp) else store.target for store in stores}
