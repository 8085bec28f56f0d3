"""Finds the leaves that a row reaches without walking down the trees.

Each leaf is a bit. A table holds, for each bin of each feature, the leaves whose paths admit that bin. The AND of one
line per feature leaves one bit per tree. That takes whole vectors from memory, where a walk gathers single elements,
and costs the same however deep a tree is. The idea of leaves as bits is QuickScorer's (Lucchese et al., 2015).
"""

import numpy as np

from mlc.base.dtypes import F32, I32, I64, U32, Array
from mlc.frontend import functions as fn
from mlc.frontend.functions.ufunc_methods import ufunc_reduce
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.trees.bins import Bins
from mlc.importers.trees.forest import Forest

WORD = 32  # leaves

_ALL = np.uint32(2**WORD - 1)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


class Masks:
    """The leaves of a forest that shares no nodes, as bits. A tree takes whole words, and a subtree adjacent bits."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._bins = Bins(forest, np.arange(forest.split_count))
        self._sizes = np.ones(forest.split_count + forest.leaf_count, I64)  # the leaves under each node
        for level in reversed(forest.levels):
            self._sizes[level] = self._sizes[forest.children[level]].sum(1)
        words = -(-self._sizes[forest.roots] // WORD)
        self.trees = np.repeat(np.arange(len(words)), words)
        """The tree of each word."""
        self._first_bits = np.zeros_like(self._sizes)
        self._first_bits[forest.roots] = WORD * (np.cumsum(words) - words)
        for level in forest.levels:
            false, true = forest.children[level].T
            self._first_bits[false] = self._first_bits[level]
            self._first_bits[true] = self._first_bits[level] + self._sizes[false]

    @property
    def table_bytes(self) -> int:
        return self._bins.count * len(self.trees) * U32.itemsize

    @property
    def words_per_row(self) -> int:
        return len(self._bins.features) * len(self.trees)

    def leaves(self) -> Array:
        """The leaf of each slot that `slots` gives, or `leaf_count` for none."""
        forest = self._forest
        reached = np.flatnonzero(forest.owners[forest.split_count :] >= 0)
        word, bit = np.divmod(self._first_bits[forest.split_count + reached], WORD)
        leaves = np.full((len(self.trees), WORD + 1), forest.leaf_count)
        leaves[word, bit + 1] = reached
        return leaves.ravel()

    def slots(self, x: Tracer) -> Tracer:
        """The slot that each row reaches in each word, as [rows, words].

        Each word has a slot for being empty, and then one for each of its bits.
        """
        bins = self._bins
        table = np.concatenate([self._lines(splits, tops) for splits, tops in zip(bins.splits, bins.tops, strict=True)])
        lines = fn.take(table & self._used_bits(), fn.clip(bins.of(x), 0, bins.count - 1), 0)
        words = ufunc_reduce(np.bitwise_and, lines, 1)
        # A word is 0 or a power of two, whose logarithm is its exponent as a float.
        exponents = (words.view(I32).astype(F32).view(I32) >> _MANTISSA_BITS) & 0xFF
        firsts = np.arange(len(self.trees), dtype=I32) * (WORD + 1)
        return fn.clip(fn.maximum(exponents - (_EXPONENT_BIAS - 1), 0) + firsts, 0, firsts[-1] + WORD)

    def _used_bits(self) -> Array:
        _, _, bits = self._bits_under(self._forest.roots)
        return bits

    def _bits_under(self, nodes: Array) -> tuple[Array, Array, Array]:
        """For each word that holds leaves of one of the nodes: that node's position, the word, and those bits."""
        starts = self._first_bits[nodes]
        stops = starts + self._sizes[nodes]
        counts = (stops - 1) // WORD - starts // WORD + 1
        positions = np.repeat(np.arange(len(nodes)), counts)
        words: Array = np.arange(int(counts.sum())) + (starts // WORD - (np.cumsum(counts) - counts))[positions]
        low: Array = np.clip(starts[positions] - words * WORD, 0, WORD)
        high: Array = np.clip(stops[positions] - words * WORD, 0, WORD)
        return positions, words, ((1 << high) - (1 << low)).astype(U32)

    def _lines(self, splits: Array, tops: Array) -> Array:
        """The part of the table for one feature, as [bins, words]."""
        has_set = self._forest.has_set[splits]
        lines = self._admitted_by_thresholds(splits[~has_set], tops)
        for split in splits[has_set].tolist():
            outcomes = self._bins.outcomes(split, tops)
            for side, word, bits in zip(*self._bits_under(self._forest.children[split]), strict=True):
                lines[outcomes != side, word] &= ~bits
        return lines

    def _admitted_by_thresholds(self, splits: Array, tops: Array) -> Array:
        """The leaves that these splits of one feature admit in each of its bins, as [bins, words].

        A split rules out its false side in the bins up to its threshold, and its true side in those above it.
        """
        forest = self._forest
        thresholds = forest.thresholds[splits]
        true_bins = np.where(np.isnan(thresholds), 0, np.searchsorted(tops, thresholds) + 1)  # how many there are
        sides = np.full((2, len(tops), len(self.trees)), _ALL)  # by the outcome that is ruled out, and by `true_bins`
        missing = np.full(len(self.trees), _ALL)
        for side in (0, 1):
            positions, words, bits = self._bits_under(forest.children[splits, side])
            np.bitwise_and.at(sides[side], (true_bins[positions], words), ~bits)
            is_other = forest.takes_missing[splits[positions]] != side
            np.bitwise_and.at(missing, words[is_other], ~bits[is_other])
        from_above = np.bitwise_and.accumulate(sides[0, :0:-1])[::-1]
        from_below = np.bitwise_and.accumulate(sides[1, :-1])
        return np.vstack([from_above & from_below, missing])
