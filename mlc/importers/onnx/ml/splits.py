"""ONNX's seven kinds of split, as the two that a `Forest` has: a threshold or a set."""

import dataclasses
from collections.abc import Hashable, Mapping

import numpy as np

from mlc.base.dtypes import F64, Array
from mlc.base.errors import DomainError
from mlc.importers.trees.forest import Forest, just_below, require_within
from mlc.importers.trees.votes import Votes

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, MEMBER = range(len(MODES))


def with_modes(forest: Forest, modes: Array, votes: Votes) -> Forest:
    """The forest whose splits compare as the modes say. `>`, `>=` and `!=` are their opposites with sides swapped."""
    if len(modes) != forest.split_count:
        raise DomainError("the attributes that describe the nodes differ in length")
    require_within(modes, len(MODES), "a node's mode")
    values = forest.thresholds.astype(F64)
    is_swapped = np.isin(modes, (_GTE, _GT, _NEQ))
    thresholds = np.where(np.isin(modes, (_LT, _GTE)), just_below(values), values)
    thresholds[is_swapped & np.isnan(values)] = np.inf  # no value is greater than NaN
    singletons: Mapping[int, Array] = {
        split: values[split : split + 1] for split in np.flatnonzero(np.isin(modes, (_EQ, _NEQ))).tolist()
    }
    plain = dataclasses.replace(
        forest,
        thresholds=thresholds,
        takes_missing=(forest.takes_missing | (modes == _NEQ)) ^ is_swapped,
        children=np.where(is_swapped[:, None], forest.children[:, ::-1], forest.children),
        sets={**forest.sets, **singletons},
    )
    return _with_chains_joined(plain, votes) if singletons else plain


def _with_chains_joined(forest: Forest, votes: Votes) -> Forest:
    """The forest with each chain of equality tests on one feature joined into one split with a set.

    Converters write `x in {a, b}` as `x == a`, else `x == b`, each with a copy of the true side.
    """
    classes = _classes_of_equal_nodes(forest, votes)
    features, children, takes_missing = (a.tolist() for a in (forest.features, forest.children, forest.takes_missing))
    sets = dict(forest.sets)
    for level in reversed(forest.levels):
        for split in level[forest.has_set[level]].tolist():
            following, true = children[split]
            is_chain = following in sets and features[following] == features[split]
            if is_chain and classes[children[following][1]] == classes[true]:
                sets[split] = np.concatenate([sets[split], sets[following]])
                takes_missing[split] |= takes_missing[following]
                children[split][0] = children[following][0]
    joined = dataclasses.replace(forest, children=np.array(children), takes_missing=np.array(takes_missing), sets=sets)
    return joined.pruned()


def _classes_of_equal_nodes(forest: Forest, votes: Votes) -> list[int]:
    """A number for each node, which is the same for nodes that give every row the same votes in the same way."""
    numbers: dict[Hashable, int] = {}
    of_leaf: dict[int, list[tuple[int, float]]] = {leaf: [] for leaf in range(forest.leaf_count)}
    for leaf, target, weight in zip(*(column.tolist() for column in votes), strict=True):
        of_leaf[leaf].append((target, weight))
    classes = [-1] * forest.split_count + [numbers.setdefault(tuple(each), len(numbers)) for each in of_leaf.values()]
    tests = list(zip(forest.features.tolist(), forest.takes_missing.tolist(), forest.thresholds.tolist(), strict=True))
    children: list[list[int]] = forest.children.tolist()
    for level in reversed(forest.levels):
        for split in map(int, level):
            false, true = children[split]
            members = forest.sets[split].tobytes() if split in forest.sets else None
            classes[split] = numbers.setdefault((tests[split], members, classes[false], classes[true]), len(numbers))
    return classes
