"""The product of one row, as in decoding one token. Each weight is used once, so it is as fast as memory allows.

Weights in panels are read in the order in which they lie, well ahead of their use, and are widened in registers.
"""

from collections.abc import Callable, Sequence

from mlc.base.algebra import ZERO, Expr, ceildiv
from mlc.base.dtypes import is_float, widened
from mlc.base.functions import Combiner
from mlc.base.target import LINE_BYTES
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.kernels.matmul.arithmetic import multiply_add
from mlc.lowering.kernels.matmul.blocking import MAX_STEP_TERMS, Steps
from mlc.lowering.kernels.matmul.factors import Left, Right

CHAINS = 4  # of sums for each vector, which hide one another's latency
AHEAD_BYTES = 2048  # about what memory delivers to one core while a request is under way


def suits(op: ten.ProductOp, left: Left, right: Right) -> bool:
    """Whether the product is worth a second kernel, for the calls in which it has one row."""
    if isinstance(op, ten.PartialDotOp) or left.is_patches:
        return False
    return right.is_in_panels or is_float(op.dtype)


def multiply(op: ten.ProductOp, left: Left, right: Right, batch: Index, first: Expr, count: Expr, sums: Buffer) -> None:
    """Store the sums for `count` columns from the `first` on."""
    k = left.k
    tile = left.tile
    row = left.single_row(batch)
    if not right.is_in_panels:  # the vectoriser finds the direction in which its elements are neighbours
        with k.parallel(0, count) as c:

            def term(t: Expr) -> list[Val]:
                return [row(t) * right.element((*batch, t, first + c))]

            sums[c] = k.reduce(Combiner.ADD, 0, left.shape[-1], term)[0]
        return
    with k.range(0, ceildiv(count, tile.columns)) as panel:
        totals = _panel_sums(op, row, right, batch, first // tile.columns + panel)
        for c, total in zip(tile.starts, totals, strict=True):
            sums[panel * tile.columns + c] = total


def _panel_sums(op: ten.ProductOp, row: Callable[[Expr], Val], right: Right, batch: Index, panel: Expr) -> list[Val]:
    k = right.k
    tile = right.tile
    depth = right.shape[-2]
    chains = next((count for count in (CHAINS, 2) if depth % (count * tile.group) == 0), 1)
    unit = chains * tile.group
    zero = k.const(0, widened(op.dtype)).spread(tile.lanes)
    steps = Steps(ZERO, depth, unit=unit, most=MAX_STEP_TERMS * unit)
    totals = [k.var(zero) for _ in tile.starts]
    with k.range(0, steps.count) as number:
        step = steps.at(number)
        partial = [[k.var(zero) for _ in tile.starts] for _ in range(chains)]
        with k.range(0, ceildiv(step.terms, unit), rolled=True) as i, right.noting_loads() as loads:
            for chain, variables in enumerate(partial):
                t = step.first + i * unit + chain * tile.group
                a = row(t).spread(tile.lanes)
                for c, variable in zip(tile.starts, variables, strict=True):
                    variable.value = multiply_add(op, a, right.vector(batch, t, panel, c), variable.value)
            _prefetch([(buffer, offset) for buffer, offset in loads if not offset.vars.isdisjoint(i.vars)])
        for variables in partial:
            for total, variable in zip(totals, variables, strict=True):
                total.value += variable.value
    return [total.value for total in totals]


def _prefetch(loads: Sequence[tuple[Buffer, Expr]]) -> None:
    """Ask for what comes `AHEAD_BYTES` after these loads, once for each cache line.

    Loads whose distance is not known are those of one block's scales.
    """
    asked: list[tuple[Buffer, Expr]] = []
    for buffer, offset in loads:
        line = LINE_BYTES // buffer.dtype.itemsize
        distances = ((offset - earlier).value for other, earlier in asked if other.ssa is buffer.ssa)
        if not any(distance is None or 0 <= distance < line for distance in distances):
            asked.append((buffer, offset))
            buffer.prefetch(offset + AHEAD_BYTES // buffer.dtype.itemsize)
