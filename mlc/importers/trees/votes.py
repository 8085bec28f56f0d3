"""The scores that the leaves of a forest give to rows."""

from typing import NamedTuple

import numpy as np

from mlc.base.dtypes import Array
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.trees import walk
from mlc.importers.trees.forest import Forest, require_within
from mlc.importers.trees.masks import Masks

AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")

_MAX_MASK_BYTES = 24 << 20  # what a last-level cache holds
_WORDS_PER_STEP = 16  # of masks, which take as long to read as a walk takes to go down one level


class Votes(NamedTuple):
    """Each vote is a weight that a leaf gives to a target, such as a class."""

    leaves: Array
    targets: Array
    weights: Array


class Reached(NamedTuple):
    """The leaves that rows reach.

    A column is a tree or a part of one. For each row it gives a slot, which stands for a leaf or for none.
    """

    slots: Tracer  # [rows, columns]
    leaves: Array  # of each slot, or the count of leaves for none
    trees: Array  # of each column

    def look_up(self, table: Array, neutral: float = 0) -> Tracer:
        """The table's line for each leaf that is reached, or `neutral` for none, as [rows, columns, ...]."""
        padded = np.concatenate([table, np.full((1, *table.shape[1:]), neutral, table.dtype)])
        return fn.take(padded[self.leaves], self.slots, 0)


def reach(forest: Forest, x: Tracer) -> Reached:
    """The leaf that each row reaches in each tree.

    Masks find them for small trees over few features, and else a walk.
    """
    x = at_least_float32(x)
    forest = forest.pruned().for_values_of(x.dtype)
    if forest.split_count and not forest.shares_nodes:
        masks = Masks(forest)
        steps = len(forest.roots) * len(forest.levels)
        if masks.table_bytes <= _MAX_MASK_BYTES and masks.words_per_row <= _WORDS_PER_STEP * steps:
            return Reached(masks.slots(x), masks.leaves(), masks.trees)
    return Reached(walk.leaves(forest, x), np.arange(forest.leaf_count), np.arange(len(forest.roots)))


def scores(forest: Forest, x: Tracer, votes: Votes, targets: int, aggregate: str = "SUM") -> Tracer:
    """The aggregate of the votes of the leaves that each row reaches, as [rows, targets]. No vote gives 0."""
    if not len(votes.leaves) == len(votes.targets) == len(votes.weights):
        raise DomainError("the attributes that describe the leaves differ in length")
    require_within(votes.targets, targets, "a target or a class")
    reached = reach(forest, x)
    dtype = np.result_type(x.dtype, votes.weights.dtype)
    if aggregate in ("MIN", "MAX"):
        budget.require_table(len(reached.leaves), targets)
        table = np.full((forest.leaf_count, targets), np.nan, dtype)
        (np.fmin if aggregate == "MIN" else np.fmax).at(table, (votes.leaves, votes.targets), votes.weights)
        best = (fn.nanmin if aggregate == "MIN" else fn.nanmax)(reached.look_up(table, np.nan), 1)
        return fn.where(fn.isnan(best), 0, best)
    if targets > 1 and (serves := _served_targets(forest, votes, targets)) is not None:
        weights = np.bincount(votes.leaves, votes.weights, forest.leaf_count).astype(dtype)
        total = reached.look_up(weights) @ serves[reached.trees].astype(dtype)
    else:
        budget.require_table(len(reached.leaves), targets)
        table = np.bincount(votes.leaves * targets + votes.targets, votes.weights, forest.leaf_count * targets)
        total = reached.look_up(table.astype(dtype).reshape(forest.leaf_count, targets)).sum(1)
    return total / len(forest.roots) if aggregate == "AVERAGE" else total


def _served_targets(forest: Forest, votes: Votes, targets: int) -> Array | None:
    """A mask [trees, targets], if each tree votes for a single target, as in boosting, and shares no node."""
    if forest.shares_nodes:
        return None
    budget.require_table(len(forest.roots), targets)
    serves = np.zeros((len(forest.roots) + 1, targets), bool)  # the last line is for leaves that no tree reaches
    serves[forest.owners[forest.split_count + votes.leaves], votes.targets] = True
    return serves[:-1] if (serves[:-1].sum(1) <= 1).all() else None
