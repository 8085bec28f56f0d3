"""Decision trees as tables, in one form for every library."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlc.base.dtypes import I32, I64, Array, DType
from mlc.base.errors import DomainError
from mlc.base.lazy import cached_property


@dataclass(frozen=True, eq=False)
class Forest:
    """Decision trees whose nodes are numbered together: the splits from 0, and then the leaves.

    The first four arrays have a row per split. A value goes to the true side of a split if it is at most the threshold
    or, where the split has a set, is in it.
    """

    features: Array
    thresholds: Array
    takes_missing: Array  # whether a NaN goes to the true side
    children: Array  # the false side, then the true side
    sets: Mapping[int, Array]  # by split
    roots: Array
    leaf_count: int

    def __post_init__(self) -> None:
        if any(len(column) != self.split_count for column in (self.thresholds, self.takes_missing, self.children)):
            raise DomainError("the attributes that describe the nodes differ in length")
        require_within(self.features, np.iinfo(I32).max, "a feature")
        require_within(np.append(self.children, self.roots), self.split_count + self.leaf_count, "a node")

    @property
    def split_count(self) -> int:
        return len(self.features)

    @cached_property
    def has_set(self) -> Array:
        return np.isin(np.arange(self.split_count), list(self.sets))

    @cached_property
    def levels(self) -> list[Array]:
        """The splits at each depth, in all the trees together."""
        levels: list[Array] = []
        nodes = self.roots
        while (level := np.unique(nodes[nodes < self.split_count])).size:
            if len(levels) == self.split_count:
                raise DomainError("a tree has a cycle")
            levels.append(level)
            nodes = self.children[level]
        return levels

    @cached_property
    def shares_nodes(self) -> bool:
        """Whether some node can be reached in two ways, which ONNX allows."""
        reached = np.concatenate([self.roots, *(self.children[level].ravel() for level in self.levels)])
        return len(np.unique(reached)) < len(reached)

    @cached_property
    def owners(self) -> Array:
        """The tree of each node, or -1 for one that no tree reaches. Of trees that share a node, it is any."""
        owners = np.full(self.split_count + self.leaf_count, -1)
        owners[self.roots] = np.arange(len(self.roots))
        for level in self.levels:
            owners[self.children[level]] = owners[level, None]
        return owners

    def pruned(self) -> "Forest":
        """The forest without the splits that no tree reaches. The leaves keep their order and their count."""
        kept = np.flatnonzero(self.owners[: self.split_count] >= 0)
        numbers = np.full(self.split_count + self.leaf_count, -1, I64)
        numbers[kept] = np.arange(len(kept))
        numbers[self.split_count :] = len(kept) + np.arange(self.leaf_count)
        return Forest(
            features=self.features[kept],
            thresholds=self.thresholds[kept],
            takes_missing=self.takes_missing[kept],
            children=numbers[self.children[kept]],
            sets={int(numbers[split]): members for split, members in self.sets.items() if numbers[split] >= 0},
            roots=numbers[self.roots],
            leaf_count=self.leaf_count,
        )

    def for_values_of(self, dtype: DType) -> "Forest":
        """The forest that decides in the same way on values of this dtype, and has thresholds and sets of it."""
        with np.errstate(over="ignore"):
            nearest = self.thresholds.astype(dtype)
            thresholds = np.where(nearest > self.thresholds, just_below(nearest), nearest)
            sets = {split: held[held.astype(dtype) == held].astype(dtype) for split, held in self.sets.items()}
        return dataclasses.replace(self, thresholds=thresholds, sets=sets)


def just_below(thresholds: Array) -> Array:
    """The thresholds that make `x < t` into `x <= t`. Nothing is below minus infinity, and nothing is at most NaN."""
    with np.errstate(over="ignore", under="ignore"):
        return np.where(thresholds == -np.inf, np.nan, np.nextafter(thresholds, -np.inf))


def require_within(numbers: Array, limit: int, what: str) -> None:
    if (outside := numbers[(numbers < 0) | (numbers >= limit)]).size:
        raise DomainError(f"{what} has the number {outside[0]}, which is not from 0 to {limit - 1}")
