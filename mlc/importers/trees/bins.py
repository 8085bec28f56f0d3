"""Cuts the values of a feature into bins: ranges within which each of its splits has one outcome."""

import numpy as np

from mlc.base.dtypes import I32, Array
from mlc.frontend import functions as fn
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.trees.forest import Forest, just_below


class Bins:
    """The bins of the features that some splits test. They are numbered through, one feature after another.

    A bin is known by its top, the greatest value in it. The last two of each feature have the tops infinity and NaN.
    """

    def __init__(self, forest: Forest, splits: Array) -> None:
        self._forest = forest
        ordered = splits[np.argsort(forest.features[splits], kind="stable")]
        self.features, firsts = np.unique(forest.features[ordered], return_index=True)
        self.splits = np.split(ordered, firsts[1:])
        """For each feature, the splits that test it."""
        self.tops = [self._tops(group) for group in self.splits]
        counts = np.array([len(tops) for tops in self.tops])
        self.ends = np.cumsum(counts)
        self.starts = self.ends - counts

    @property
    def count(self) -> int:
        return int(self.ends[-1])

    def _tops(self, splits: Array) -> Array:
        """The tops of one feature's bins in ascending order, from the splits that test it."""
        forest = self._forest
        has_set = forest.has_set[splits]
        cuts = [forest.thresholds[splits[~has_set]]]
        if has_set.any():
            members = np.concatenate([forest.sets[split] for split in splits[has_set].tolist()])
            cuts += [just_below(members), members]  # so that a member has a bin to itself
        return np.unique(np.concatenate([*cuts, np.array([np.inf, np.nan], forest.thresholds.dtype)]))

    def outcomes(self, split: int, tops: Array) -> Array:
        """For each bin of its feature, whether a split that has a set sends it to the true side."""
        outcomes = np.zeros(len(tops), bool)
        outcomes[np.searchsorted(tops, self._forest.sets[split])] = True
        outcomes[-1] = self._forest.takes_missing[split]
        return outcomes

    def of(self, x: Tracer) -> Tracer:
        """The bin of each row's value, as [rows, features], by a binary search without branches."""
        values = fn.take(x, self.features, 1)
        tops = np.concatenate(self.tops)
        infinities = (self.ends - 2).astype(I32)
        found = fn.broadcast_to(self.starts.astype(I32), values.shape)
        for power in reversed(range(int((infinities - self.starts).max()).bit_length())):
            probe = fn.minimum(found + (2**power - 1), infinities)
            is_above = values > fn.take(tops, fn.clip(probe, 0, self.count - 1))
            found = fn.where(is_above, found + 2**power, found)
        return fn.where(fn.isnan(values), infinities + 1, found)
