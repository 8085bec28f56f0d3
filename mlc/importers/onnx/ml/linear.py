"""Linear models, and support vector machines, which are linear in their kernel's values."""

import itertools
import math
from typing import Any

import numpy as np

from mlc.base.dtypes import F32, Array
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import fori_loop, while_loop
from mlc.frontend.control.mapping import vmap
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers import budget
from mlc.importers.onnx.ml.scores import (
    DOMAIN,
    SOFTMAXES,
    class_labels,
    classified,
    labelled,
    post_transform,
    regressed,
    rows_of,
    transformed,
    two_columns,
)
from mlc.importers.onnx.node import Node, rule

_LEAST_PROBABILITY = 1e-7
_KERNEL_ATTRIBUTES = ("kernel_type", "kernel_params", "support_vectors")  # without support vectors, a machine is linear


def _matrix(node: Node, name: str, rows: int) -> Array:
    values = np.array(node.reals(name), F32)
    if rows < 1 or values.size % rows:
        raise DomainError(f"{name} has {values.size} items, which do not make {rows} rows")
    return values.reshape(rows, -1)


def _affine(node: Node, x: Tracer, outputs: int) -> Tracer:
    intercepts = np.array(node.reals("intercepts", []) or [0] * outputs, F32)
    return rows_of(node, x) @ _matrix(node, "coefficients", outputs).T + intercepts


@rule(f"{DOMAIN}.LinearRegressor")
def linear_regressor(node: Node, x: Tracer) -> Tracer:
    return regressed(_affine(node, x, node.integer("targets", 1)), post_transform(node)).astype(F32)


@rule(f"{DOMAIN}.LinearClassifier", folds=False)
def linear_classifier(node: Node, x: Tracer) -> tuple[Any, Tracer]:
    node.ignore("multi_class")  # it tells how the model was trained, and post_transform tells how to score
    scores = _affine(node, x, len(node.reals("intercepts", [])) or len(class_labels(node)))
    return classified(node, scores)


def _kernel(node: Node, x: Tracer, vectors: Array) -> Tracer:
    """The kernel function of each row and each support vector, as [rows, vectors]."""
    gamma, offset, degree = node.reals("kernel_params", []) or (0.0, 0.0, 0.0)
    match node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"):
        case "RBF":
            return fn.exp(-gamma * fn.square(x[:, None] - vectors).sum(-1))
        case "POLY":
            return (gamma * (x @ vectors.T) + offset) ** degree
        case "SIGMOID":
            return fn.tanh(gamma * (x @ vectors.T) + offset)
        case _:
            return x @ vectors.T


@rule(f"{DOMAIN}.SVMRegressor")
def svm_regressor(node: Node, x: Tracer) -> Tracer:
    x = rows_of(node, x)
    count = node.integer("n_supports", 0)
    if not count:
        node.ignore(*_KERNEL_ATTRIBUTES)
    terms = _kernel(node, x, _matrix(node, "support_vectors", count)) if count else x
    scores = terms @ _matrix(node, "coefficients", 1).T + node.reals("rho")[0]
    if node.integer("one_class", 0):
        scores = fn.where(scores > 0, 1, -1)
    return regressed(scores.astype(F32), post_transform(node))


@rule(f"{DOMAIN}.SVMClassifier", folds=False)
def svm_classifier(node: Node, x: Tracer) -> tuple[Any, Tracer]:
    """The label and the scores of each row, from a one-against-one vote.

    Each pair of classes has a machine, which votes for the first of them if its decision is positive.
    """
    x = rows_of(node, x)
    labels = class_labels(node)
    counts = node.integers("vectors_per_class", [])
    if not sum(counts):
        node.ignore(*_KERNEL_ATTRIBUTES, "prob_a", "prob_b")
        return classified(node, x @ _matrix(node, "coefficients", len(labels)).T + node.reals("rho")[0])
    if len(counts) != len(labels) or len(labels) < 2:
        raise DomainError(f"there are {len(labels)} class labels, and support vectors for {len(counts)} classes")
    budget.require_table(sum(map(abs, counts)) + 2, math.comb(len(labels), 2))
    first, second = np.array(list(itertools.combinations(range(len(labels)), 2))).T
    owners = np.repeat(range(len(labels)), counts)[:, None]
    coefficients = _matrix(node, "coefficients", len(labels) - 1)
    weights = (owners == first) * coefficients[second - 1].T + (owners == second) * coefficients[first].T
    terms = _kernel(node, x, _matrix(node, "support_vectors", sum(counts)))
    scores = terms @ weights + np.array(node.reals("rho"), F32)
    votes = fn.count_nonzero(fn.where(scores > 0, first, second)[..., None] == np.arange(len(labels)), 1)
    if slopes := node.reals("prob_a", []):
        wins = fn.sigmoid(-(scores * np.array(slopes, F32) + np.array(node.reals("prob_b"), F32)))
        wins = wins.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        blank = fn.zeros((x.shape[0], len(labels), len(labels)), wins.dtype)
        scores = vmap(_coupled)(blank.at[:, first, second].set(wins).at[:, second, first].set(1 - wins))
    elif len(labels) == 2:
        transform = post_transform(node)
        shown = two_columns(scores, transform, is_probability=transform in SOFTMAXES)
        return labelled(labels, fn.argmax(votes, 1)), shown
    return labelled(labels, fn.argmax(votes, 1)), transformed(scores, post_transform(node)).astype(F32)


def _coupled(wins: Tracer) -> Tracer:
    """The probabilities of the classes, from the chance that each beats each other.

    This is the second method of Wu, Lin and Weng (2004), which stops where LIBSVM stops it.
    """
    classes = len(wins)
    q = fn.diag(fn.square(wins).sum(0)) - wins * wins.T

    def is_unsettled(state: tuple[Any, Tracer]) -> Tracer:
        sweeps, p = state
        return (sweeps < max(100, classes)) & (abs(q @ p - p @ q @ p).max() >= 0.005 / classes)

    def adjusted(k: Any, p: Tracer) -> Tracer:
        change = (p @ q @ p - q[k] @ p) / q[k, k]
        return p.at[k].add(change) / (1 + change)

    start = 0, fn.full(classes, 1 / classes, wins.dtype)
    return while_loop(is_unsettled, lambda state: (state[0] + 1, fori_loop(0, classes, adjusted, state[1])), start)[1]
