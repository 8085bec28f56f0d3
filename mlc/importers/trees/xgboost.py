"""XGBoost's `.json` and `.ubj` files. The module computes what `Booster.predict` does, in float32."""

import dataclasses
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlc.base.dtypes import F32, F64, I64, Array
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.ports import Inputs, Outputs
from mlc.importers.trees import boosters, ubjson
from mlc.importers.trees.forest import Forest, just_below, require_within
from mlc.importers.trees.votes import Votes, scores
from mlc.modules.module import Module

_Function = Callable[[Tracer], Tracer]


class _Objective(NamedTuple):
    """How an objective turns the base score into a margin, and margins into predictions."""

    to_margin: Callable[[Array], Array] = lambda base_score: base_score
    to_prediction: _Function = lambda margin: margin


def _logit(p: Array) -> Array:
    return -np.log(1 / p - 1)


def _is_positive(margin: Tracer) -> Tracer:
    return (margin > 0).astype(F32)


def _best_class(margin: Tracer) -> Tracer:
    return margin.argmax(1)[:, None].astype(F32)


_IDENTITY = _Objective()
_LOGISTIC = _Objective(_logit, fn.sigmoid)
_LOG = _Objective(np.log, fn.exp)
_OBJECTIVES = {
    "reg:squarederror": _IDENTITY,
    "reg:linear": _IDENTITY,
    "reg:squaredlogerror": _IDENTITY,
    "reg:pseudohubererror": _IDENTITY,
    "reg:absoluteerror": _IDENTITY,
    "reg:quantileerror": _IDENTITY,
    "reg:logistic": _LOGISTIC,
    "reg:gamma": _LOG,
    "reg:tweedie": _LOG,
    "count:poisson": _LOG,
    "survival:cox": _LOG,
    "survival:aft": _LOG,
    "binary:logistic": _LOGISTIC,
    "binary:logitraw": _IDENTITY,
    "binary:hinge": _Objective(to_prediction=_is_positive),
    "multi:softmax": _Objective(to_prediction=_best_class),
    "multi:softprob": _Objective(to_prediction=fn.softmax),
    "rank:pairwise": _IDENTITY,
    "rank:ndcg": _IDENTITY,
    "rank:map": _IDENTITY,
}
_CATEGORICAL = 1  # a split's type
_NO_CHILD = -1


def read(source: bytes, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    with budget.reading(source, name):
        with boosters.malformed(name, "the XGBoost model"):
            learner = (ubjson.decode(source) if source.startswith(b"{L") else json.loads(source))["learner"]
            parameters = learner["learner_model_param"]
            features = int(parameters["num_feature"])
            targets = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)), 1)
            budget.require_table(1, targets)
            objective = _objective(learner["objective"]["name"], name)
            base_score = np.array(parameters["base_score"].strip("[]").split(","), F32)
            if learner["gradient_booster"]["name"] == "gblinear":
                base_score = base_score[:1]  # which it gives to every target
            base = np.broadcast_to(objective.to_margin(base_score), targets)
            boost = _booster(learner, name, features, targets)

        def predict(x: Tracer) -> tuple[Tracer, Tracer]:
            margin = boost(x.astype(F32)) + base
            return objective.to_prediction(margin), margin

        return boosters.module_of(name, (features, F32), predict, inputs, outputs)


def _objective(name: str, file: str) -> _Objective:
    if name not in _OBJECTIVES:
        raise UnsupportedError(f"{file} has the objective {name!r}, which mlc does not know")
    return _OBJECTIVES[name]


def _booster(learner: Any, file: str, features: int, targets: int) -> _Function:
    """The function from rows to their margins less the base score. Dart has trees, each with a weight."""
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        weights = np.array(booster["model"]["weights"], F32).reshape(features + 1, targets)
        return lambda x: fn.where(fn.isnan(x), 0, x) @ weights[:-1] + weights[-1]
    model = booster.get("gbtree", booster)["model"]
    trees: list[Forest] = []
    votes: list[Votes] = []
    first_leaf = 0
    for number, described in enumerate(model["trees"][: _used_trees(learner, model, targets)]):
        with boosters.malformed(file, f"tree {number}"):
            tree, weights = _tree(described)
            require_within(tree.features, features, "a feature")
            weights *= np.float32(booster["weight_drop"][number] if "weight_drop" in booster else 1)
            leaves, columns = np.indices(weights.shape).reshape(2, -1)
            votes.append(Votes(first_leaf + leaves, int(model["tree_info"][number]) + columns, weights.ravel()))
        trees.append(tree)
        first_leaf += tree.leaf_count
    if not trees:
        return lambda x: fn.broadcast_to(np.float32(0), (x.shape[0], targets))
    return partial(_margins, boosters.joined(trees), Votes(*map(np.concatenate, zip(*votes, strict=True))), targets)


def _used_trees(learner: Any, model: Any, targets: int) -> int | None:
    """How many trees predict, or None for all of them.

    A scikit-learn estimator that stopped early predicts with its best iteration. A `Booster` uses every tree.
    """
    attributes = learner.get("attributes", {})
    if "scikit_learn" not in attributes or "best_iteration" not in attributes:
        return None
    iterations = int(attributes["best_iteration"]) + 1
    if "iteration_indptr" in model:
        return int(model["iteration_indptr"][iterations])
    return iterations * targets * int(model["gbtree_model_param"].get("num_parallel_tree", 1))


def _tree(tree: Any) -> tuple[Forest, Array]:
    """The tree, and the weights of its leaves as [leaves, targets].

    A value goes left if it is less than the threshold, and a category goes right if it is in the set.
    """
    left = np.array(tree["left_children"], I64)
    right = np.array(tree["right_children"], I64)
    conditions = np.array(tree["split_conditions"], F32)
    is_leaf = left == _NO_CHILD
    splits = np.flatnonzero(~is_leaf)
    numbers = np.argsort(np.argsort(is_leaf, kind="stable"))
    children = np.stack([right, left], 1)[splits]
    require_within(children, len(left), "a node")
    has_set = np.array(tree.get("split_type", np.zeros_like(left)), I64)[splits] == _CATEGORICAL
    categories = np.array(tree.get("categories", []), F64)
    ranges = (tree.get(f"categories_{column}", []) for column in ("nodes", "segments", "sizes"))
    sets = {int(numbers[node]): categories[start : start + size] for node, start, size in zip(*ranges, strict=True)}
    if sorted(sets) != np.flatnonzero(has_set).tolist():
        raise DomainError("the splits that have categories are not the categorical ones")
    forest = Forest(
        features=np.array(tree["split_indices"], I64)[splits],
        thresholds=just_below(conditions[splits]),
        takes_missing=np.array(tree["default_left"], bool)[splits] ^ has_set,
        children=numbers[np.where(has_set[:, None], children[:, ::-1], children)],
        sets=sets,
        roots=numbers[:1],
        leaf_count=len(left) - len(splits),
    )
    if (width := int(tree["tree_param"]["size_leaf_vector"])) <= 1:
        return forest, conditions[is_leaf, None]
    if "leaf_weights" in tree:  # a leaf's right child is then its line in that table
        return forest, np.array(tree["leaf_weights"], F32).reshape(-1, width)[right[is_leaf]]
    return forest, np.array(tree["base_weights"], F32).reshape(-1, width)[is_leaf]


def _margins(forest: Forest, votes: Votes, targets: int, x: Tracer) -> Tracer:
    """The sum of the trees' votes, as [rows, targets]. A category is a value's whole part, and is never negative."""
    x, columns = boosters.with_derived_columns(x, forest.features, forest.has_set, fn.floor)
    return scores(dataclasses.replace(forest, features=columns), x, votes, targets)
