"""Which tensors are overwritten, and which reads stand in the way of doing that in place.

An update costs only what it writes if it is the last use of its input. But fusion moves reads later, to the kernel that
needs their values. A read that is moved past the update, or into it, would make the update copy the whole tensor:

    %column = ten.slice %a ...                  %column is small, and is stored.
    %b = ten.update_slice %a, ...       =>      %a is then dead after the update,
    %c = ten.mul %column, ...                   which can write over it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from mlc.base import algebra
from mlc.base.algebra import Expr
from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from mlc.dialects.walking import walk
from mlc.lowering.analysis.access import Demand, Reshaping, Update, has_elements, is_free, reads, window_index
from mlc.lowering.analysis.borders import MAX_BORDER
from mlc.lowering.analysis.cost import element_count

_MAX_VISITS = 2000  # the reads that are examined for one update, before a conflict is assumed


def unreshaped(value: SSAValue) -> SSAValue:
    """The tensor behind any reshapes of this one, whose memory it shares."""
    while isinstance(op := value.owner, Reshaping):
        value = op.input
    return value


def underlying(value: SSAValue) -> SSAValue:
    """The tensor behind any free ops, such as views and reads of one row, whose elements this one shows."""
    while isinstance(op := value.owner, ten.TensorOp) and op.tensors and is_free(op):
        value = op.operands[0]
    return value


def overwriters(root: Operation) -> dict[SSAValue, list[Operation]]:
    """For each tensor, the ops that would write over it: its updates, and the loops that update it as a carry."""
    found: dict[SSAValue, list[Operation]] = defaultdict(list)
    for op in root.walk(region_first=True):
        if isinstance(op, Update | ten.InsertOp):
            found[unreshaped(op.input)].append(op)
        elif isinstance(op, ctl.LoopOp):
            for init, carry in zip(op.inits, op.carries, strict=True):
                if carry in found:
                    found[unreshaped(init)].append(op)
    return dict(found)


def outliving_views(root: Operation) -> set[Operation]:
    """The views that are used after what they show has been overwritten. They must be read where they stand."""
    if not (writers := overwriters(root)):
        return set()
    positions = {op: position for position, op in enumerate(walk(root))}

    def outlives(view: ten.TensorOp) -> bool:
        last_use = max((positions.get(use.operation, 0) for use in view.result.uses), default=0)
        return any(
            positions[view] < positions[writer] < last_use for writer in writers.get(underlying(view.result), ())
        )

    views = (op for op in positions if isinstance(op, ten.TensorOp) and op.tensors and is_free(op))
    return {view for view in views if unreshaped(view.result) is not underlying(view.result) and outlives(view)}


def is_nearly_all(part: SSAValue, whole: SSAValue, sizes: ten.Sizes) -> bool:
    """Whether a part is sure to be so large that copying the whole costs little more."""
    own, total = sizes.shape(part), sizes.shape(whole)
    if algebra.proves_le(algebra.product(total), 2 * algebra.product(own)):
        return True
    if len(own) != len(total):
        return False
    return all(
        a == b or (b.value is None and algebra.proves_le(b - MAX_BORDER, a)) for a, b in zip(own, total, strict=True)
    )


class Conflict(NamedTuple):
    """A read of an update's input, by its own kernel, that might see an element which has been written already."""

    elements: int  # the fewest that would have to be stored to avoid it


def conflicts(
    update: Update,
    sizes: ten.Sizes,
    is_fused: Callable[[ten.TensorOp], bool],
    start: SSAValue | None = None,
    wanted: set[Demand | None] | None = None,
    domain: Demand | None = None,
) -> Iterator[Conflict]:
    """The reads in an update's kernel that may see an element which it has overwritten.

    The search goes from the update's new elements back through the ops that are `is_fused`. It can instead start at the
    value `start`, with the demands `wanted`. `domain` is the index that runs over the new elements.
    """
    target = unreshaped(update.input)
    if isinstance(update, ten.UpdateSliceOp):
        domain = domain or Demand.whole(sizes.shape(update.update))
    if start is None:
        roots = [(operand, domain) for operand in update.tensors[1:]]
    else:
        roots = [(start, each) for each in wanted or ()]
    pending = [(value, demand, element_count(value, sizes)) for value, demand in roots]
    seen: set[tuple[SSAValue, Demand | None]] = set()
    while pending:
        value, demand, fewest = pending.pop()
        if (value, demand) in seen:
            continue
        seen.add((value, demand))
        op = value.owner
        if len(seen) > _MAX_VISITS:
            yield Conflict(fewest)
            return
        if unreshaped(value) is target:
            if not _is_safe(update, value, demand, domain, sizes):
                yield Conflict(fewest)
        elif isinstance(op, ten.TensorOp) and is_fused(op) and has_elements(op, sizes):
            passed = reads(op, demand, sizes) if demand else ((operand, None) for operand in op.tensors)
            pending += [(operand, each, min(fewest, element_count(value, sizes))) for operand, each in passed]


def _is_safe(update: Update, value: SSAValue, demand: Demand | None, domain: Demand | None, sizes: ten.Sizes) -> bool:
    """Whether the read is of the very element that is about to be written, or of one that is never written."""
    if demand is None or domain is None or not isinstance(update, ten.UpdateSliceOp):
        return False
    shape = sizes.shape(update.input)
    written = window_index(update, domain.index, sizes)
    if algebra.linearize(demand.index, sizes.shape(value)) == algebra.linearize(written, shape):
        return True
    if sizes.shape(value) != shape:
        return False
    firsts = window_index(update, (algebra.ZERO,) * len(shape), sizes)
    lasts = window_index(update, tuple(extent - 1 for extent in sizes.shape(update.update)), sizes)
    ranges = zip(demand.index, firsts, lasts, update.steps.data, strict=True)
    return any(_lies_outside(i, *((first, last) if step > 0 else (last, first))) for i, first, last, step in ranges)


def _lies_outside(position: Expr, low: Expr, high: Expr) -> bool:
    return algebra.proves_le(position + 1, low) or algebra.proves_le(high + 1, position)
