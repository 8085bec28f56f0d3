"""Sort, argsort and top-k on a GPU.

All are one merge sort. When only k of a row's n elements are wanted, the row is first dealt out into groups of g. The
best k elements lie in the k groups with the best winners, whatever the data. So one pass over the row and two sorts,
of n / g winners and then of k * g elements, find them.
"""

import math

from mlc.base import algebra, dtypes
from mlc.base.algebra import ZERO, Expr, ceildiv, less, maximum, minimum
from mlc.base.dtypes import is_float
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import Index
from mlc.lowering.dsl import Buffer, Val
from mlc.lowering.dsl.threads import each
from mlc.lowering.kernels.elements import Elements
from mlc.lowering.kernels.gpu.merging import Keys, MergeSort
from mlc.lowering.kernels.ordering.records import Record, Records, choose, in_order, precedes
from mlc.lowering.kernels.ordering.sort import Rows

GROUPS = (4, 8, 16, 32)  # sizes; the two sorts are shortest when g * g is n / k
MIN_GROUPED = 128  # elements in a row, for the groups to be worth two more launches


def sort(elements: Elements, op: ten.OrderingOp, out: Buffer) -> None:
    if 0 not in elements.sizes.shape(op.result) and 0 not in elements.sizes.shape(op.operands[0]):
        _Sort(elements, op, out).run()


class _Sort(Rows):
    """The launches of one sort, argsort or top-k."""

    def __init__(self, elements: Elements, op: ten.OrderingOp, out: Buffer) -> None:
        super().__init__(elements, op, out)
        k = self.k
        order = self.order
        self.count = k.let(algebra.product(self.others) * less(0, self.wanted) * less(0, self.length))
        self.rows_are_adjacent = algebra.product(self.others[op.axis.data :]) != 1
        if order.has_positions:
            self.keys = Keys(order.words, precedes, order.last_record(k))
        else:  # the elements themselves: the merges are stable, so -0 and 0 keep their order
            last = math.nan if is_float(order.dtype) else dtypes.limits(order.dtype)[0 if order.descending else 1]
            self.keys = Keys([order.dtype], order.leads, (k.const(last, order.dtype),))

    def index(self, row: Expr) -> Index:
        return algebra.delinearize(row, self.others)

    def record(self, row: Expr, i: Expr) -> Record:
        element = self.read(self.index(row), i)
        return self.order.record(element, Val.of_index(self.k, i)) if self.order.has_positions else (element,)

    def record_or_last(self, row: Expr, i: Expr) -> Record:
        """The record at a position of a row, or past its end one that sorts last."""
        record = self.record(row, self.k.let(minimum(i, self.length - 1)))
        return choose(Val.of_index(self.k, less(i, self.length)).ne(0), record, self.keys.last)

    def write_record(self, row: Expr, i: Expr, record: Record) -> None:
        self.write(self.index(row), i, self.order.position(record) if self.order.has_positions else record[0])

    def run(self) -> None:
        k = self.k
        length = self.length
        wanted = self.wanted
        is_grouped = ZERO if wanted == length else k.let(less(maximum(GROUPS[0] ** 2 * wanted, MIN_GROUPED), length))
        if is_grouped == 0:
            MergeSort(
                k, self.keys, self.count, length, wanted, self.record, self.write_record, self.rows_are_adjacent
            ).run()
        else:
            self.select(is_grouped)

    def select(self, is_grouped: Expr) -> None:
        """Find the best few of each row: sort the winners of the groups, and then the members of the best groups.

        A loop runs both sorts, so that they share their code. If `is_grouped` is 0, only the second is made, on the
        whole row.
        """
        k = self.k
        length = self.length
        wanted = self.wanted
        words = self.keys.words
        size = k.let(maximum(1, *(is_grouped * g * less(g * g * wanted, length) for g in GROUPS)))
        groups = k.let(ceildiv(length, size))
        grouped = k.let(is_grouped * self.count)
        winners, best = (Records(k.scratch(grouped * n, word) for word in words) for n in (groups, wanted))
        self.find_winners(winners, is_grouped, groups, size)

        def candidate(row: Expr, i: Expr) -> Record:
            def among_best() -> list[Val]:
                winner = self.order.position(best[row * wanted + i // size]).as_index()
                return [Val.of_index(k, winner % groups + i % size * groups)]

            (position,) = k.branch(Val.of_index(k, is_grouped).ne(0), among_best, lambda: [Val.of_index(k, i)])
            return self.record_or_last(row, maximum(position.as_index(), 0))

        with k.range(1 - is_grouped, 2) as is_final:

            def read(row: Expr, i: Expr) -> Record:
                choices = (lambda: candidate(row, i)), (lambda: winners[row * groups + i])
                return tuple(k.branch(Val.of_index(k, is_final).ne(0), *choices))

            def write(row: Expr, i: Expr, record: Record) -> None:
                with k.provided(is_final):
                    self.write_record(row, i, record)
                with k.provided(1 - is_final):
                    best[row * wanted + i] = record

            count = k.let(groups - is_final * is_grouped * (groups - wanted * size))
            MergeSort(k, self.keys, self.count, count, wanted, read, write, False).run()

    def find_winners(self, winners: Records, is_grouped: Expr, groups: Expr, size: Expr) -> None:
        """Store the best record of each group.

        Element i is in group i mod `groups`, so that a warp's loads are neighbours.
        """
        k = self.k
        axis = self.op.axis.data
        shape = (*self.others[:axis], groups, *self.others[axis:])
        with each(k, is_grouped * self.count * groups) as (_, item):
            index = tuple(map(k.let, algebra.delinearize(item, shape)))
            row = k.let(algebra.linearize((*index[:axis], *index[axis + 1 :]), self.others))
            group = index[axis]
            winner = [k.var(word) for word in self.keys.last]
            with k.range(0, size) as i:
                better, _ = in_order(tuple(word.value for word in winner), self.record_or_last(row, group + i * groups))
                for word, value in zip(winner, better, strict=True):
                    word.value = value
            winners[row * groups + group] = tuple(word.value for word in winner)
