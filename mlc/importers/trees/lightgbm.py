"""LightGBM's text files. The module computes what `Booster.predict` does, in float64."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlc.base.dtypes import F64, I64, U8, U32, Array, DType
from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.ports import Inputs, Outputs
from mlc.importers.trees import boosters
from mlc.importers.trees.forest import Forest, require_within
from mlc.importers.trees.votes import Votes, reach, scores
from mlc.modules.module import Module

_Function = Callable[[Tracer], Tracer]
_Fields = dict[str, str]

_ZERO = float(np.float32(1e-35))  # a value that is no larger counts as 0
# The bits of a split's decision_type. The two above these say what stands for a missing value.
_CATEGORICAL = 1
_DEFAULT_LEFT = 2
_MISSING_IS_NOTHING = 0
_MISSING_IS_ZERO = 1

_REGRESSIONS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_RAW = ("lambdarank", "rank_xendcg", "custom")


class _Tree(NamedTuple):
    forest: Forest
    zero_is_missing: Array  # by split
    values: Array  # by leaf


class _Linear(NamedTuple):
    """The leaves of linear trees. The terms are [leaves, most terms], and a leaf with fewer has the feature -1."""

    constants: Array
    features: Array
    coefficients: Array


def read(source: bytes, name: str, *, inputs: Inputs, outputs: Outputs, folder: Path | None) -> Module:
    with budget.reading(source, name):
        with boosters.malformed(name, "the LightGBM model"):
            header, *sections = _sections(source.decode("utf-8-sig"))
            features = int(header["max_feature_idx"]) + 1
            targets = int(header["num_tree_per_iteration"])
            if targets < 1 or not sections or len(sections) % targets:
                raise DomainError(f"it has {len(sections)} trees, and {targets} for each iteration")
            to_prediction = _objective(header.get("objective", "custom"), name)
            is_linear = any(fields.get("is_linear") == "1" for fields in sections)
            linear = _linear_leaves(sections, features) if is_linear else None
        trees: list[_Tree] = []
        for number, fields in enumerate(sections):
            with boosters.malformed(name, f"tree {number}"):
                trees.append(_tree(fields, features))

        def predict(x: Tracer) -> tuple[Tracer, Tracer]:
            margin = _margins(trees, linear, targets, x)
            averaged = margin / (len(trees) // targets) if "average_output" in header else margin
            return to_prediction(averaged), margin

        return boosters.module_of(name, (features, F64), predict, inputs, outputs)


def _sections(text: str) -> list[_Fields]:
    """The `key=value` lines of the header, and then of each tree."""
    body, ending, _ = "\n".join(text.splitlines()).partition("\nend of trees")
    if not ending:
        raise DomainError("it is cut short before 'end of trees'")
    sections = re.split(r"^Tree=\d+", body, flags=re.MULTILINE)
    return [_pairs(section.split("\n"), "=") for section in sections]


def _pairs(items: list[str], separator: str) -> _Fields:
    """The items as keys and values. An item without the separator is a flag, whose value is empty."""
    return {key: value for key, _, value in (item.strip().partition(separator) for item in items)}


def _objective(description: str, file: str) -> _Function:
    """The function from margins to predictions, for the header's `objective` line."""
    name, *words = description.split()
    options = _pairs(words, ":")
    if name in _REGRESSIONS and "sqrt" in options:
        return lambda margin: margin * abs(margin)
    if name in (*_REGRESSIONS, *_RAW):
        return lambda margin: margin
    if name in ("binary", "multiclassova", "cross_entropy"):
        steepness = float(options.get("sigmoid", 1))
        return lambda margin: fn.sigmoid(steepness * margin)
    if name in ("poisson", "gamma", "tweedie"):
        return fn.exp
    if name == "multiclass":
        return fn.softmax
    if name == "cross_entropy_lambda":
        return lambda margin: fn.log1p(fn.exp(margin))
    raise UnsupportedError(f"{file} has the objective {name!r}, which mlc does not know")


def _column(fields: _Fields, key: str, dtype: DType, count: int | None = None) -> Array:
    column = np.array(fields[key].split(), dtype)
    if count is not None and len(column) != count:
        raise DomainError(f"{key} has {len(column)} numbers, not {count}")
    return column


def _tree(fields: _Fields, feature_count: int) -> _Tree:
    """The tree that a section of the file describes.

    A value goes left if it is at most the threshold, or a category in the set. Child `~n` is leaf `n`.
    """
    leaves = int(fields["num_leaves"])
    splits = leaves - 1
    decisions = _column(fields, "decision_type", I64, splits)
    thresholds = _column(fields, "threshold", F64, splits)
    features = _column(fields, "split_feature", I64, splits)
    require_within(features, feature_count, "a feature")
    children = np.stack([_column(fields, f"{side}_child", I64, splits) for side in ("right", "left")], 1)
    has_set = decisions & _CATEGORICAL != 0
    missing = decisions >> 2 & 3
    missing_goes_left = np.where(missing == _MISSING_IS_NOTHING, thresholds >= 0, decisions & _DEFAULT_LEFT != 0)
    forest = Forest(
        features=features,
        thresholds=_around_zero(thresholds),
        takes_missing=missing_goes_left & ~has_set,
        children=np.where(children < 0, splits + ~children, children),
        sets=_sets(fields, np.flatnonzero(has_set), thresholds[has_set].astype(I64)),
        roots=np.zeros(1, I64),
        leaf_count=leaves,
    )
    return _Tree(forest, (missing == _MISSING_IS_ZERO) & ~has_set, _column(fields, "leaf_value", F64, leaves))


def _around_zero(thresholds: Array) -> Array:
    """The thresholds, moved so that all the values that count as 0 go to the same side as 0."""
    moved = np.where(thresholds < 0, np.nextafter(-_ZERO, -np.inf), _ZERO)
    return np.where(abs(thresholds) <= _ZERO, moved, thresholds)


def _sets(fields: _Fields, splits: Array, numbers: Array) -> dict[int, Array]:
    """The sets of the splits, which have these numbers among the tree's bit sets."""
    if not len(splits):
        return {}
    bounds = _column(fields, "cat_boundaries", I64)
    words = _column(fields, "cat_threshold", U32)
    require_within(numbers, len(bounds) - 1, "a set of categories")
    bit_sets = (words[bounds[number] : bounds[number + 1]].view(U8) for number in numbers)
    members = (np.flatnonzero(np.unpackbits(bits, bitorder="little")).astype(F64) for bits in bit_sets)
    return dict(zip(splits.tolist(), members, strict=True))


def _linear_leaves(sections: list[_Fields], feature_count: int) -> _Linear:
    """The linear models of the leaves of all the trees. A tree that is not linear has leaves without terms."""
    constants: list[Array] = []
    counts: list[Array] = []
    for fields in sections:
        leaves = int(fields["num_leaves"])
        is_linear = fields["is_linear"] == "1"
        constants.append(_column(fields, "leaf_const" if is_linear else "leaf_value", F64, leaves))
        counts.append(_column(fields, "num_features", I64, leaves) if is_linear else np.zeros(leaves, I64))
    terms = np.concatenate(counts)
    budget.require_table(len(terms), int(terms.max()))
    is_term: Array = np.arange(max(int(terms.max()), 1)) < terms[:, None]
    features = np.full(is_term.shape, -1)
    coefficients = np.zeros(is_term.shape)
    for table, key in ((features, "leaf_features"), (coefficients, "leaf_coeff")):
        table[is_term] = np.concatenate([np.array(fields.get(key, "").split(), table.dtype) for fields in sections])
    require_within(features[is_term], feature_count, "a feature")
    return _Linear(np.concatenate(constants), features, coefficients)


def _margins(trees: list[_Tree], linear: _Linear | None, targets: int, x: Tracer) -> Tracer:
    """The margins as [rows, targets]. The trees take the targets in turn, and a category is a value's whole part."""
    forest = boosters.joined([tree.forest for tree in trees])
    zero_is_missing = np.concatenate([tree.zero_is_missing for tree in trees])
    values = np.concatenate([tree.values for tree in trees])
    tested, columns = boosters.with_derived_columns(x, forest.features, forest.has_set, fn.trunc)
    tested, columns = boosters.with_derived_columns(tested, columns, zero_is_missing, _without_zeros)
    forest = dataclasses.replace(forest, features=columns)
    if linear is None:
        owners = np.repeat(np.arange(len(trees)), [tree.forest.leaf_count for tree in trees])
        return scores(forest, tested, Votes(np.arange(len(values)), owners % targets, values), targets)
    reached = reach(forest, tested)
    features = reached.look_up(linear.features, -1)
    factors = fn.take_along_axis(x[:, None, :], fn.maximum(features, 0), 2)
    factors = fn.where(features < 0, 0, factors)
    fitted = reached.look_up(linear.constants) + (reached.look_up(linear.coefficients) * factors).sum(2)
    outputs = fn.where(fn.isnan(factors).any(2), reached.look_up(values), fitted)
    serves = reached.trees[:, None] % targets == np.arange(targets)
    return fn.where(serves, outputs[:, :, None], 0).sum(1)


def _without_zeros(x: Tracer) -> Tracer:
    return fn.where(abs(x) <= _ZERO, np.nan, x)
