"""What a mask selects. Its count is found first, so the size of a selection is an expression like any other."""

import numpy as np

from mlc.base import algebra
from mlc.base.algebra import INT_MAX, Expr
from mlc.base.dtypes import BOOL, I64, U64, Array
from mlc.base.functions import Combiner
from mlc.dialects import tensor as ten
from mlc.frontend.tracing import ops
from mlc.frontend.tracing.trace import current
from mlc.frontend.tracing.tracer import Tracer


def _known(mask: Tracer) -> Array | None:
    """The elements, if they are a constant."""
    owner = current().value(mask).owner
    return owner.value.data.array if isinstance(owner, ten.ConstantOp) else None


def count(mask: Tracer) -> Expr:
    """How many elements are not zero. They are counted in the mask's own block, so that all uses share one size."""
    if (known := _known(mask)) is not None:
        return algebra.expr(int(np.count_nonzero(known)))
    trace = current()
    counts = mask.scope.counts
    with trace.inside(mask.scope):
        if (value := trace.value(mask)) not in counts:
            total = ops.reduce(ops.cast(ops.cast(mask, BOOL), U64), range(mask.ndim), Combiner.ADD)
            counts[value] = as_size(total, algebra.product(mask.sizes))
    return counts[value]


def as_size(number: Tracer, limit: Expr) -> Expr:
    """A scalar that is known to be from 0 to a limit, as an index expression whose bounds show that.

    Proofs about nested minima and maxima are slow. So the lower bound comes from an unsigned dtype, and a limit that is
    not a plain polynomial is replaced by its constant upper bound.
    """
    is_plain = next(limit.calls(), None) is None
    return algebra.minimum(current().expr(ops.cast(number, U64)), limit if is_plain else min(limit.bounds[1], INT_MAX))


def select(x: Tracer, mask: Tracer) -> Tracer:
    """The elements of x where a mask with as many elements is not zero, in row-major order."""
    if _known(mask) is not None:
        return ops.gather(ops.flatten(x), [positions(mask)], [0])
    elements = ops.flatten(x)
    return ops.compress(elements, ops.reshape(ops.cast(mask, BOOL), elements.sizes), count(mask))


def positions(mask: Tracer) -> Tracer:
    """The row-major offsets of the elements that are not zero."""
    trace = current()
    if (known := _known(mask)) is not None:
        return trace.constant(np.flatnonzero(known).astype(I64))
    if (key := ("positions", trace.value(mask))) not in trace.scope.memo:
        trace.scope.memo[key] = select(ops.iota((algebra.product(mask.sizes),)), mask)
    return trace.scope.memo[key]


def coordinates(mask: Tracer) -> tuple[Tracer, ...]:
    """For each axis, the indices of the elements that are not zero."""
    offsets = positions(mask)
    trailing: list[Tracer] = []
    for size in map(ops.from_expr, reversed(mask.sizes[1:])):
        outer = offsets // size
        trailing.append(offsets - outer * size)
        offsets = outer
    return (offsets, *reversed(trailing))
