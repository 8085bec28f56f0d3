"""Fetch the next row during the longest pass over this one.

A kernel such as softmax waits for memory in its first and last passes over a row, and computes in between. A CPU's own
prefetcher follows only the loads that are running, so without a hint the waiting and the computing never overlap.

    for i:                                      for i:
        for j: m = max(m, x[i, j])      =>          for j: m = max(m, x[i, j])
        for j: t[j] = exp(x[i, j] - m)              for j: t[j] = exp(x[i, j] - m); prefetch x[i + 1, j]
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import SSAValue

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, Var
from mlc.base.target import LINE_BYTES
from mlc.dialects import control as ctl
from mlc.dialects import loop, types
from mlc.dialects.index import Symbols
from mlc.dialects.walking import walk
from mlc.lowering.analysis.cost import op_cost
from mlc.lowering.rewriting import FunctionPass

ROW_BYTES = (512, 32 * 1024)  # a shorter row is fetched soon enough anyway, and a longer one would not stay


class _Row(NamedTuple):
    buffer: SSAValue
    start: Expr
    stride: Expr  # to the next row


def _vector_accesses(op: ctl.ForOp) -> Iterator[tuple[loop.LoadOp | loop.StoreOp, int]]:
    for inner in op.body.block.ops:
        if isinstance(inner, loop.LoadOp | loop.StoreOp):
            lanes = types.lanes_of(inner.results[0] if inner.results else inner.operands[1])
            if lanes > 1:
                yield inner, lanes


def _rows(outer: ctl.CountedOp, inner: ctl.ForOp, symbols: Symbols) -> Iterator[tuple[_Row, bool]]:
    """The rows of the kernel's buffers that a pass walks along, and whether it writes each."""
    down, along = (symbols(op.counter).atom for op in (outer, inner))
    if not isinstance(down, Var) or not isinstance(along, Var):
        return
    for access, lanes in _vector_accesses(inner):
        buffer = access.operands[0]
        offset = symbols.read(access)[0][0]
        start = offset.substitute({along: ZERO}.get)
        stride = offset.stride(down)
        is_local = any(outer.is_ancestor(value.owner) for value in (buffer, *(v.payload for v in start.vars - {down})))
        if offset.stride(along) == lanes and stride is not None and not is_local:
            yield _Row(buffer, start, stride), isinstance(access, loop.StoreOp)


def _prefetch(outer: ctl.CountedOp, symbols: Symbols) -> None:
    passes = [op for op in outer.body.block.ops if isinstance(op, ctl.ForOp) and any(_vector_accesses(op))]
    if len(passes) < 2:
        return

    def lanes(op: ctl.ForOp) -> int:
        return max(count for _, count in _vector_accesses(op))

    longest = max(passes, key=lambda op: sum(map(op_cost, walk(op.body))) / lanes(op))
    rows: dict[_Row, bool] = {}  # and whether it is the next row that is wanted
    for position, each in enumerate(passes):
        for row, is_written in _rows(outer, each, symbols):
            if each is not longest:
                rows.setdefault(row, position < passes.index(longest) and not is_written)
    for (buffer, start, stride), is_next in rows.items():
        itemsize = loop.stored_dtype(buffer).itemsize
        fits = algebra.less(stride * itemsize, ROW_BYTES[1] + 1)
        if fits != 0 and (stride * itemsize).bounds[1] >= ROW_BYTES[0]:
            row_ahead = stride if is_next else ZERO
            first = start + fits * (row_ahead + symbols(longest.counter) * lanes(longest))
            for column in range(0, lanes(longest), LINE_BYTES // itemsize):
                hint = loop.PrefetchOp(buffer, first + column)
                hint.location = longest.location
                longest.body.block.insert_op_before(hint, ctl.terminator(longest.body.block))


@dataclass(frozen=True)
class PrefetchRows(FunctionPass):
    """In a kernel that makes several passes over each row, fetch what the other passes need during the longest."""

    name = "prefetch-rows"

    def run(self, function: func.FuncOp) -> None:
        symbols = Symbols()
        for op in list(walk(function)):
            if isinstance(op, loop.ParallelOp) and not any(isinstance(inner, loop.PrefetchOp) for inner in walk(op)):
                _prefetch(op, symbols)
