"""Tree ensembles, in the form that numbers nodes within each tree and in the newer one that lists leaves apart."""

from typing import Any

import numpy as np

from mlc.base.dtypes import F32, I64, Array
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.ml.scores import (
    DOMAIN,
    TRANSFORMS,
    best_class,
    class_labels,
    labelled,
    post_transform,
    regressed,
    rows_of,
    transformed,
    two_columns,
)
from mlc.importers.onnx.ml.splits import MEMBER, MODES, with_modes
from mlc.importers.onnx.node import Node, rule
from mlc.importers.trees.forest import Forest, require_within
from mlc.importers.trees.votes import AGGREGATES, Votes
from mlc.importers.trees.votes import scores as forest_scores

_HIT_RATES = ("nodes_hitrates", "nodes_hitrates_as_tensor")  # hints for speed


def _integers(node: Node, name: str) -> Array:
    return np.array(node.integers(name), I64)


def _reals(node: Node, name: str) -> Array:
    """An attribute that is given as a list of float32, or as a tensor, which may be of float64."""
    return np.ravel(node.array(f"{name}_as_tensor", np.array(node.reals(name, []), F32)))


def _takes_missing(node: Node, count: int) -> Array:
    return np.array(node.integers("nodes_missing_value_tracks_true", []) or [0] * count, bool)


def _numbered_forest(node: Node, prefix: str) -> tuple[Forest, Votes]:
    """The trees, and the votes of their leaves, whose attributes have this prefix. A tree starts with its root."""
    node.ignore(*_HIT_RATES)
    trees = node.integers("nodes_treeids")
    names = node.texts("nodes_modes")
    if unknown := set(names) - {"LEAF", *MODES[:MEMBER]}:
        raise DomainError(f"{min(unknown)!r} is not a mode of a node")
    is_leaf = np.array([name == "LEAF" for name in names], bool)
    splits = np.flatnonzero(~is_leaf)
    order = np.argsort(is_leaf, kind="stable")
    keys = list(zip(trees, node.integers("nodes_nodeids"), strict=True))
    numbers = {keys[int(position)]: number for number, position in enumerate(order)}
    if not len(numbers) == len(keys) == len(names):
        raise DomainError("two nodes of a tree have the same id, or the attributes of the nodes differ in length")

    def find(tree_ids: Array, node_ids: Array) -> Array:
        try:
            return np.array([numbers[key] for key in zip(tree_ids.tolist(), node_ids.tolist(), strict=True)], I64)
        except KeyError as error:
            raise DomainError("tree {} has no node {}".format(*error.args[0])) from None

    sides = [
        find(np.array(trees)[splits], _integers(node, f"nodes_{side}nodeids")[splits]) for side in ("false", "true")
    ]
    forest = Forest(
        features=_integers(node, "nodes_featureids")[splits],
        thresholds=_reals(node, "nodes_values")[splits],
        takes_missing=_takes_missing(node, len(names))[splits],
        children=np.stack(sides, 1),
        sets={},
        roots=np.argsort(order)[np.unique(trees, return_index=True)[1]],
        leaf_count=len(names) - len(splits),
    )
    leaves = find(_integers(node, f"{prefix}_treeids"), _integers(node, f"{prefix}_nodeids")) - len(splits)
    kept = leaves >= 0  # a weight on a split means nothing
    votes = Votes(leaves[kept], _integers(node, f"{prefix}_ids")[kept], _reals(node, f"{prefix}_weights")[kept])
    modes = np.array([MODES.index(name) for name in names if name != "LEAF"], I64)
    return with_modes(forest, modes, votes), votes


def _with_base(scores: Tracer, base: Array) -> Tracer:
    if len(base) not in (0, 1, scores.shape[1]):
        raise DomainError(f"there are {len(base)} base values for {scores.shape[1]} scores")
    return scores + base if len(base) else scores


@rule(f"{DOMAIN}.TreeEnsembleRegressor")
def tree_ensemble_regressor(node: Node, x: Tracer) -> Tracer:
    forest, votes = _numbered_forest(node, "target")
    aggregate = node.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")
    scores = forest_scores(forest, rows_of(node, x), votes, node.integer("n_targets", 1), aggregate)
    return regressed(_with_base(scores, _reals(node, "base_values")), post_transform(node)).astype(F32)


@rule(f"{DOMAIN}.TreeEnsembleClassifier", folds=False)
def tree_ensemble_classifier(node: Node, x: Tracer) -> tuple[Any, Tracer]:
    forest, votes = _numbered_forest(node, "class")
    _, classes, weights = votes
    labels = class_labels(node)
    base = _reals(node, "base_values")
    rows = rows_of(node, x)
    transform = post_transform(node)
    is_binary = len(labels) == 2 and len(np.unique(classes)) == 1  # the leaves score one class of two
    is_probability = is_binary and bool((weights >= 0).all())
    threshold = 0.5 if is_probability else 0
    if is_binary and len(base) < 2:  # that class is then the second, whichever the leaves name
        score = _with_base(forest_scores(forest, rows, votes._replace(targets=np.zeros_like(classes)), 1), base)
        shown = two_columns(score, transform, is_probability=is_probability and transform != "LOGISTIC")
        return labelled(labels, (score[:, 0] > threshold).astype(I64)), shown
    sums = forest_scores(forest, rows, votes, len(labels))
    if len(labels) != 2:
        scores = _with_base(sums, base)
        return best_class(node, scores), transformed(scores, transform).astype(F32)
    scores, deciding = _pair_of_scores(sums, base, scores_second=1 in classes)
    is_second = (deciding > threshold).astype(I64)
    keeps_labels = is_binary or isinstance(labels[0], str)  # else ONNX Runtime answers 0 or 1, whatever the labels are
    return labelled(labels, is_second) if keeps_labels else is_second, transformed(scores, transform).astype(F32)


def _pair_of_scores(sums: Tracer, base: Array, *, scores_second: bool) -> tuple[Tracer, Tracer]:
    """The scores of two classes as ONNX Runtime makes them, and the column that decides the label.

    It does not compare the two. With two base values and votes for the second class, it takes the first class's sum
    for the second one's margin. Otherwise only the first class has a base value.
    """
    if len(base) == 2 and scores_second:
        margin = sums[:, :1] + base[1]
        scores = fn.concatenate([-margin, margin], 1)
    else:
        scores = _with_base(sums, np.append(base[:1], np.zeros_like(base[:1])))
    return scores, scores[:, 1 if scores_second else 0]


def _sets(node: Node, modes: Array) -> dict[int, Array]:
    """The set of each BRANCH_MEMBER split. The attribute lists the sets one after another, with a NaN after each."""
    values = np.ravel(node.array("membership_values", np.zeros(0, F32)))
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    users = np.flatnonzero(modes == MEMBER)
    set_count = len(sets) if sets[-1].size else len(sets) - 1
    if set_count != len(users):
        raise DomainError(f"membership_values does not have a set for each of the {len(users)} nodes that need one")
    return {user: members[~np.isnan(members)] for user, members in zip(users.tolist(), sets, strict=False)}


@rule(f"{DOMAIN}.TreeEnsemble")
def tree_ensemble(node: Node, x: Tracer) -> Tracer:
    node.ignore(*_HIT_RATES)
    modes = np.ravel(node.array("nodes_modes"))
    weights = np.ravel(node.array("leaf_weights"))

    def side(name: str) -> Array:
        numbers = _integers(node, f"nodes_{name}nodeids")
        is_leaf = _integers(node, f"nodes_{name}leafs") != 0
        require_within(numbers[is_leaf], len(weights), "a leaf")
        require_within(numbers[~is_leaf], len(modes), "a node")
        return np.where(is_leaf, numbers + len(modes), numbers)

    def named(attribute: str, default: int, names: tuple[str, ...]) -> str:
        number = node.integer(attribute, default)
        require_within(np.array([number]), len(names), attribute)
        return names[number]

    forest = Forest(
        features=_integers(node, "nodes_featureids"),
        thresholds=np.ravel(node.array("nodes_splits")),
        takes_missing=_takes_missing(node, len(modes)),
        children=np.stack([side("false"), side("true")], 1),
        sets=_sets(node, modes),
        roots=_integers(node, "tree_roots"),
        leaf_count=len(weights),
    )
    votes = Votes(np.arange(len(weights)), _integers(node, "leaf_targetids"), weights)
    rows = at_least_float32(rows_of(node, x))
    aggregate = named("aggregate_function", 1, AGGREGATES)
    scores = forest_scores(with_modes(forest, modes, votes), rows, votes, node.integer("n_targets", 1), aggregate)
    return regressed(scores, named("post_transform", 0, TRANSFORMS)).astype(x.dtype)
