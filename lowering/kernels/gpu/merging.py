"""A stable merge sort of rows of records, of which only the first few may be wanted.

Each thread sorts ITEMS records in registers, and a block merges those into a tile in shared memory. Short rows share a
block, and are then done. Longer ones take a launch for each level of merges, and no run keeps more than are wanted.

Every merge is divided by its result: a binary search tells a thread, or a block, how many of the records before its own
come from each side. So all have the same work, whatever the data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlc.base.algebra import ONE, ZERO, Expr, ceildiv, floordiv, less, maximum, minimum
from mlc.base.dtypes import I32, I64, DType
from mlc.dialects.gpx import WARP
from mlc.lowering.dsl import KernelBuilder, Val
from mlc.lowering.dsl.threads import BLOCK, Threads, launch
from mlc.lowering.kernels.ordering.networks import sort_scalars
from mlc.lowering.kernels.ordering.records import Record, Records, choose, first_where

ITEMS = 9  # odd, so that the threads of a warp start in different banks of shared memory
TILE = BLOCK * ITEMS


class Keys(NamedTuple):
    """The records that are sorted: the dtype of each word, and their order."""

    words: Sequence[DType]
    precedes: Callable[[Record, Record], Val]
    last: Record  # one that no other comes after


class _Pair(NamedTuple):
    """Two sorted runs, each with its offset and its length."""

    left: Expr
    on_left: Expr
    right: Expr
    on_right: Expr

    def split(self, records: Records, keys: Keys, count: Expr) -> tuple[Expr, Expr, Callable[[Expr], Val]]:
        """Set up the search for how many of the first `count` merged records come from the left run.

        Gives the bounds of that number, and a test that holds from it on.
        """

        def is_enough(i: Expr) -> Val:
            return keys.precedes(records[self.right + count - 1 - i], records[self.left + i])

        return maximum(count - self.on_right, 0), minimum(count, self.on_left), is_enough


class _SharedRecords:
    """A block's records in shared memory. Each thread owns ITEMS neighbours."""

    def __init__(self, t: Threads, keys: Keys) -> None:
        self.t = t
        self.keys = keys
        # A thread with nothing left to merge still reads on.
        self.records = Records(t.shared(t.count.bounds[1] * ITEMS + ITEMS + 1, word) for word in keys.words)

    def store_own(self, items: Sequence[Record]) -> None:
        for i, item in enumerate(items):
            self.records[self.t.thread * ITEMS + i] = item

    def sort(self, width: Expr) -> None:
        """Sort the records of each group of `width` threads: each thread's own by a network, and then by merging."""
        t = self.t
        k = self.t.k
        member = self.t.k.let(self.t.thread % width)
        t.barrier()
        self.store_own(sort_scalars(self.keys.precedes, [self.records[t.thread * ITEMS + i] for i in range(ITEMS)]))
        t.barrier()
        owners = k.var(k.const(1, I32))  # of a run
        with k.while_(lambda: owners.value < Val.of_index(k, width, I32)):
            before = (Val.of_index(k, member, I32) & 2 * owners.value - 1).as_index()  # threads of the same pair
            left = k.let((t.thread - before) * ITEMS)
            remaining = (width - member + before) * ITEMS
            on_left = k.let(minimum(owners.value.as_index() * ITEMS, remaining))
            on_right = k.let(minimum(on_left, remaining - on_left))
            self.merge(_Pair(left, on_left, left + on_left, on_right), before * ITEMS)
            owners.value *= 2

    def merge(self, pair: _Pair, skipped: Expr) -> None:
        """Each thread replaces its own records by those of a merge that come after the first `skipped`."""
        k = self.t.k
        records = self.records
        split = first_where(k, *pair.split(records, self.keys, skipped), I32)
        i, j = (Val.of_index(k, e, I32) for e in (pair.left + split, pair.right + skipped - split))
        left_end, right_end = (Val.of_index(k, e, I32) for e in (pair.left + pair.on_left, pair.right + pair.on_right))
        a = records[i.as_index()]
        b = records[j.as_index()]
        merged = list[Record]()
        for number in range(ITEMS):
            takes_right = (j < right_end) & ((i >= left_end) | self.keys.precedes(b, a))
            merged.append(choose(takes_right, b, a))
            if number < ITEMS - 1:
                following = takes_right.select(j, i) + 1
                record = records[following.as_index()]
                i, j = takes_right.select(i, following), takes_right.select(following, j)
                a, b = choose(takes_right, a, record), choose(takes_right, record, b)
        self.t.barrier()
        self.store_own(merged)
        self.t.barrier()


@dataclass
class MergeSort:
    """Sorts rows of records, and writes the first `wanted` of each.

    `read` is only asked for records that exist, and a row is read in full before any of it is written.
    """

    k: KernelBuilder
    keys: Keys
    rows: Expr
    length: Expr
    wanted: Expr  # at most `length`, and at least 1 if there are any rows
    read: Callable[[Expr, Expr], Record]  # from a row and a position
    write: Callable[[Expr, Expr, Record], None]
    rows_are_adjacent: bool  # in memory, rather than a row's elements

    def run(self) -> None:
        """Sort each tile. Rows of several tiles are then merged back and forth between two halves of scratch memory."""
        k = self.k
        is_long = self.k.let(less(TILE, self.length))
        if is_long == 0:
            self.sort_tiles(ONE, lambda row, tile, i, record: self.write(row, i, record))
            return
        tiles = k.let(ceildiv(self.length, TILE))
        kept = k.let(minimum(self.wanted, TILE))
        pitch = k.let(minimum(self.length, tiles * kept))  # of a row, in each half of the scratch memory
        half = k.let(is_long * self.rows * pitch)
        runs = Records(k.scratch(2 * half, word) for word in self.keys.words)

        def write_tile(row: Expr, tile: Expr, i: Expr, record: Record) -> None:
            self.write_if_last(1 - is_long, row, i, record, runs, row * pitch + tile * kept + i)

        self.sort_tiles(tiles, write_tile)
        span = k.var(k.const(TILE, I64))
        source = k.var(k.const(0, I64))
        with k.while_(lambda: span.value < Val.of_index(k, self.length)):
            start = source.value.as_index()
            self.merge_runs(k.let(maximum(span.value.as_index(), TILE)), runs, start, half - start, pitch)
            span.value = span.value * 2
            source.value = Val.of_index(k, half - start)

    def write_if_last(self, is_last: Expr, row: Expr, i: Expr, record: Record, runs: Records, offset: Expr) -> None:
        """Write a record to the result if this is the last level of merges, and otherwise to the scratch memory."""
        if is_last != 0:
            with self.k.provided(is_last):
                self.write(row, i, record)
        if is_last != 1:
            with self.k.provided(1 - is_last):
                runs[offset] = record

    def sort_tiles(self, tiles: Expr, write: Callable[[Expr, Expr, Expr, Record], None]) -> None:
        """Launch the blocks that sort a tile of a long row, or several short rows, in shared memory."""
        k = self.k
        count = self.k.let(self.rows * tiles)
        width = k.let(minimum(maximum(ceildiv(self.length, ITEMS), 1), BLOCK))  # the threads of one piece
        pieces = k.let(floordiv(BLOCK, width))  # in a block: short rows, or tiles of long ones
        size = width * ITEMS
        with launch(k, ceildiv(count, pieces), minimum(pieces * width, BLOCK)) as t:
            tile = _SharedRecords(t, self.keys)

            def locate(turn: Expr) -> tuple[Expr, Expr, Expr, Expr, Expr]:
                """This thread's record in one turn: its offset in shared memory, its row, tile and position, and
                whether it exists.

                Neighbouring threads take neighbours in memory. Past the last piece, they take that one again.
                """
                cell = k.let(turn * t.count + t.thread)
                split_cell = (cell % pieces, cell // pieces) if self.rows_are_adjacent else (cell // size, cell % size)
                piece, i = map(k.let, split_cell)
                number = k.let(minimum(t.block * pieces + piece, count - 1))
                exists = less(t.block * pieces + piece, count) * less(number % tiles * TILE + i, self.length)
                return piece * size + i, k.let(number // tiles), k.let(number % tiles), i, exists

            with k.range(0, ITEMS) as turn:
                cell, row, part, i, exists = locate(turn)
                record = self.read(row, k.let(minimum(part * TILE + i, self.length - 1)))
                tile.records[cell] = choose(Val.of_index(k, exists).ne(0), record, self.keys.last)
            tile.sort(width)
            with k.range(0, ITEMS) as turn:
                cell, row, part, i, exists = locate(turn)
                with k.provided(exists * less(i, self.wanted)):
                    write(row, part, i, tile.records[cell])

    def merge_runs(self, span: Expr, runs: Records, source: Expr, target: Expr, pitch: Expr) -> None:
        """Merge each pair of neighbouring runs into one. A block writes one tile of a merged run.

        Each run holds the best of `span` elements. `source` and `target` are the offsets of the two halves of `runs`.
        """
        k = self.k
        wanted = self.wanted
        kept = k.let(minimum(span, wanted))
        keeps = k.let(minimum(2 * span, wanted))  # what a run keeps after this merge
        pairs = k.let(ceildiv(self.length, 2 * span))
        tiles = k.let(ceildiv(keeps, TILE))
        is_last = k.let(less(pairs, 2))
        with launch(k, self.rows * pairs * tiles) as t:
            row = k.let(t.block // tiles // pairs)
            number = k.let(t.block // tiles % pairs)
            left = k.let(source + row * pitch + 2 * number * kept)
            remaining = k.let(self.length - 2 * number * span)
            pair = _Pair(
                left, k.let(minimum(kept, remaining)), left + kept, k.let(maximum(minimum(kept, remaining - span), 0))
            )
            first = k.let(t.block % tiles * TILE)
            count = k.let(minimum(minimum(pair.on_left + pair.on_right, keeps) - first, TILE))
            with k.provided(less(0, count)):
                tile = _SharedRecords(t, self.keys)
                splits = t.shared(2, I64)
                with k.provided(less(t.warp, 2)):
                    split = _first_where_in_warp(t, *pair.split(runs, self.keys, k.let(first + t.warp * count)))
                    with k.provided(less(t.lane, 1)):
                        splits[t.warp] = split
                t.barrier()
                skipped = splits[0].as_index()
                on_left = (splits[1] - splits[0]).astype(I32).as_index()
                jump = k.let(pair.right + first - 2 * skipped - on_left - pair.left)  # from the one piece to the other
                with k.range(0, ITEMS) as turn:
                    i = k.let(minimum(turn * BLOCK + t.thread, count - 1))
                    tile.records[turn * BLOCK + t.thread] = runs[left + skipped + i + jump * less(on_left - 1, i)]
                t.barrier()
                tile.merge(_Pair(ZERO, on_left, on_left, count - on_left), k.let(minimum(t.thread * ITEMS, count)))
                with k.range(0, ITEMS) as turn, k.provided(less(i := turn * BLOCK + t.thread, count)):
                    offset = target + row * pitch + number * keeps + first + i
                    self.write_if_last(is_last, row, first + i, tile.records[i], runs, offset)


def _first_where_in_warp(t: Threads, low: Expr, high: Expr, holds: Callable[[Expr], Val]) -> Val:
    """Like `first_where`, but each lane tests a position, so that a long range takes only a few reads of memory."""
    k = t.k
    start = k.var(Val.of_index(k, low))
    stop = k.var(Val.of_index(k, high))
    with k.while_(lambda: start.value < stop.value):
        step = (stop.value - start.value + (WARP - 1)).floor_divide(k.const(WARP, I64))
        probe = start.value + (Val.of_index(k, t.lane) + 1) * step - 1  # the last of this lane's part of the range
        fails = (probe < stop.value) & ~holds(probe.min(stop.value - 1).as_index())
        start.value += t.ballot(fails).intrinsic("ctpop").astype(I64) * step
        stop.value = stop.value.min(start.value + step - 1)
    return start.value
