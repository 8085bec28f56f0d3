"""Takes every row down every tree, a level at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mlc.base.dtypes import F32, I32, I64, U32, Array
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop, while_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.trees.bins import Bins
from mlc.importers.trees.forest import Forest

_MAX_UNROLLED = 12  # levels, which fuse into one kernel
_MAX_CACHED = 32768  # splits, whose tables stay in the cache however they are walked

_Place = tuple[Tracer, Tracer]  # where a walk is: the link to a node, and that node's threshold


def leaves(forest: Forest, x: Tracer) -> Tracer:
    """The number of the leaf that each row reaches in each tree, as [rows, trees]."""
    if not forest.sets:
        return _Walk(forest, forest.features, forest.thresholds).leaves(x)
    # A split with a set reads its feature's bin, which is put after the row's own columns. That bin is the number of a
    # bit among the split's outcomes, and where those start stands in for the threshold.
    bins = Bins(forest, np.flatnonzero(forest.has_set))
    budget.require_table(len(forest.sets), max(map(len, bins.tops)) // 8)
    integer = I32 if x.dtype == F32 else I64
    width = int(forest.features.max()) + 1
    columns = forest.features.copy()
    thresholds = forest.thresholds.copy()
    outcomes: list[Array] = []
    count = 0
    for position, (splits, tops) in enumerate(zip(bins.splits, bins.tops, strict=True)):
        columns[splits] = width + position
        thresholds.view(integer)[splits] = count + len(tops) * np.arange(len(splits))
        outcomes += [bins.outcomes(split, tops) for split in splits.tolist()]
        count += len(tops) * len(splits)
    words = np.packbits(np.pad(np.concatenate(outcomes), (0, -count % 32)), bitorder="little").view(I32)
    found = (bins.of(x) - bins.starts.astype(I32)).astype(integer).view(x.dtype)
    return _Walk(forest, columns, thresholds, (width, words)).leaves(fn.concatenate([x[:, :width], found], 1))


class _Walk:
    """The tables for walking down a forest, and the walk itself.

    A walk holds a link, whose bits from the highest down are a node's number, its column, and whether it takes NaN.
    `bit_tests` gives the first column that holds bins, and the outcomes of the splits that read those.
    """

    def __init__(
        self, forest: Forest, columns: Array, thresholds: Array, bit_tests: tuple[int, Array] | None = None
    ) -> None:
        self._forest = forest
        self._bit_tests = bit_tests
        self._last_column = int(columns.max(initial=0))
        self._flag_bits = int(forest.takes_missing.any())
        self._low_bits = self._last_column.bit_length() + self._flag_bits
        nodes = np.arange(forest.split_count + forest.leaf_count)
        low = np.pad(columns << self._flag_bits | forest.takes_missing, (0, forest.leaf_count))
        fits = len(nodes) << max(self._low_bits, 1) < 2**31
        self._links = (nodes << self._low_bits | low).astype(I32 if fits else I64)
        self._thresholds = np.pad(thresholds, (0, forest.leaf_count))
        self._child_tables = self._places_of_children()

    def _places_of_children(self) -> tuple[Array, ...]:
        """The tables of each child's link and threshold, in one word if they fit. A leaf is its own child."""
        forest = self._forest
        children = np.append(forest.children, np.repeat(forest.split_count + np.arange(forest.leaf_count), 2))
        links, thresholds = self._links[children], self._thresholds[children]
        if links.dtype == I32 and thresholds.dtype == F32:
            return (thresholds.view(I32).astype(I64) << 32 | links.view(U32),)
        return links, thresholds

    def leaves(self, x: Tracer) -> Tracer:
        """The number of the leaf that each row reaches in each tree, as [rows, trees].

        A small forest takes a row down all its trees side by side, for as many levels as the deepest has.

        A large one takes all the rows down one tree while that is in the cache. It stops each at its leaf, but starts
        to ask only past the level with the most splits, since few walks end sooner.
        """
        forest = self._forest
        roots = self._links[forest.roots], self._thresholds[forest.roots]
        if len(forest.levels) <= _MAX_UNROLLED and forest.split_count <= _MAX_CACHED:
            link, threshold = (fn.broadcast_to(part, (x.shape[0], len(forest.roots))) for part in roots)
            for _ in forest.levels:
                link, threshold = self._descend(lambda column: fn.take_along_axis(x, column, 1), (link, threshold))
        else:
            widest = int(np.argmax([0, *map(len, forest.levels)]))
            first_leaf = forest.split_count << self._low_bits

            def walk(link: Tracer, threshold: Tracer, row: Tracer) -> Tracer:
                place = fori_loop(0, widest, lambda _, at: self._descend(row.take, at), (link, threshold))
                return while_loop(lambda at: at[0] < first_leaf, partial(self._descend, row.take), place)[0]

            link = vmap(vmap(walk, (None, None, 0)), (0, 0, None))(*roots, x).T
        return (link >> self._low_bits) - forest.split_count

    def _descend(self, read: Callable[[Tracer], Tracer], place: _Place) -> _Place:
        """Go one level down. The clips change nothing, but tell the compiler that the gathers need no checks."""
        link, threshold = place
        nodes = fn.clip(link >> self._low_bits, 0, len(self._links) - 1)
        column = fn.clip((link & (1 << self._low_bits) - 1) >> self._flag_bits, 0, self._last_column)
        value = read(column)
        is_true = value <= threshold
        if self._flag_bits:
            is_true = is_true | (fn.isnan(value) & ((link & 1) != 0))
        if self._bit_tests is not None:
            first_column, words = self._bit_tests
            is_true = fn.where(column >= first_column, _is_set(words, threshold, value), is_true)
        word, *rest = (fn.take(table, 2 * nodes + is_true) for table in self._child_tables)
        return (word, rest[0]) if rest else (word.astype(I32), (word >> 32).astype(I32).view(F32))


def _is_set(words: Array, first: Tracer, offset: Tracer) -> Tracer:
    """Whether the bit at `first + offset` is set in the words. Both are integers held in the bits of floats."""
    integer = I32 if first.dtype == F32 else I64
    position = first.view(integer) + offset.view(integer)
    word = fn.take(words, fn.clip(position >> 5, 0, len(words) - 1))
    return (word >> (position & 31)) & 1 != 0
