"""Merge sort, a vector at a time.

A run is a whole number of vectors of sorted records, followed by a vector of last records. A merge can therefore
always load a vector from each side. One against the other reversed, the lesser of each pair are the next vector of
the result, and the number that came from the left says how far to advance. No branch depends on the data, so every
input takes the same time.
"""

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

from mlc.base import algebra
from mlc.base.algebra import ZERO, Expr, ceildiv, minimum
from mlc.base.dtypes import I64
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.kernels.ordering import networks
from mlc.lowering.kernels.ordering.records import Order, Records, choose, first_where, precedes


class Level(NamedTuple):
    """One pass of merges, from one half of the memory to the other."""

    total: Expr  # records
    length: Expr  # of each run but the last
    source: Expr
    target: Expr


class Runs:
    """Two halves of scratch memory, each of `size` records, for each of some rows."""

    def __init__(self, k: KernelBuilder, order: Order, lanes: int, size: Expr, rows: Expr | int = 1) -> None:
        self.k = k
        self.lanes = lanes
        self.size = size
        self.records = Records(k.scratch(2 * size * rows, word) for word in order.words)
        self.end = tuple(word.spread(lanes) for word in order.last_record(k))
        self.front = ZERO  # where the half begins that the last level wrote

    def sort(self, count: Expr, at_most: Expr) -> Expr:
        """Sort the first `count` records of the second half, and return their new offset.

        A half must hold twice as many.
        """
        k = self.k
        lanes = self.lanes
        vectors = self.k.let(ceildiv(count, self.lanes))
        self.records[self.size + count] = self.end
        with k.range(0, vectors) as i:
            self.records[2 * lanes * i] = networks.sort_lanes(self.records.load(self.size + lanes * i, lanes))
            self.records[2 * lanes * i + lanes] = self.end
        if algebra.proves_le(at_most, lanes):
            return ZERO
        total = vectors * lanes
        with self.levels(algebra.expr(lanes), total) as level, k.range(0, ceildiv(total, 2 * level.length)) as pair:
            self.merge(level, ZERO, pair, ZERO, 2 * level.length)
        return self.front

    @contextmanager
    def levels(self, length: Expr, total: Expr) -> Generator[Level]:
        """Repeat the body, from runs of that length in the first half, until there is one run."""
        k = self.k
        lengths = k.var(Val.of_index(k, length))
        front = k.var(k.const(0, I64))
        with k.while_(lambda: lengths.value < Val.of_index(k, total)):
            source = front.value.as_index()
            yield Level(total, lengths.value.as_index(), source, self.size - source)
            lengths.value *= 2
            front.value = Val.of_index(k, self.size - source)
        self.front = front.value.as_index()

    def merge(self, level: Level, base: Expr, pair: Expr, skipped: Expr, wanted: Expr) -> None:
        """Write up to `wanted` records of the merge of two runs, after the first `skipped`. `base` is the row's."""
        k = self.k
        lanes = self.lanes
        records = self.records
        both = k.let(minimum(2 * level.length, level.total - 2 * level.length * pair))
        on_left = k.let(minimum(level.length, both))
        left = k.let(base + level.source + 2 * pair * (level.length + lanes))
        right = k.let(left + on_left + lanes * algebra.less(on_left, both))  # if there is none, the left's end
        out = k.let(base + level.target + pair * (2 * level.length + lanes) + skipped)

        def is_past_split(i: Expr) -> Val:
            return precedes(records[right + skipped - 1 - i], records[left + i])

        split = ZERO
        if skipped != 0:  # how many of the skipped records are from the left
            split = first_where(
                k, algebra.maximum(skipped - both + on_left, 0), minimum(skipped, on_left), is_past_split
            )
        i = k.var(Val.of_index(k, left + split))
        j = k.var(Val.of_index(k, right + skipped - split))
        with k.range(0, minimum(wanted, both - skipped), lanes) as written:
            ours = records.load(i.value.as_index(), lanes)
            theirs = tuple(word.reversed() for word in records.load(j.value.as_index(), lanes))
            takes_theirs = precedes(theirs, ours)
            records[out + written] = networks.sort_bitonic_lanes(choose(takes_theirs, theirs, ours))
            taken = takes_theirs.count()
            i.value = (i.value + lanes - taken).min(Val.of_index(k, left + on_left))  # a record may equal the last one
            j.value += taken
        with k.provided(algebra.less(both - 1, skipped + wanted)):
            records[out + both - skipped] = self.end
