"""What the models share: rows of features going in, and scores and class labels coming out."""

import math
from collections.abc import Sequence

import numpy as np

from mlc.base.dtypes import F32, I64, is_float
from mlc.base.errors import DomainError
from mlc.frontend import functions as fn
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.labels import Labelled
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node
from mlc.importers.onnx.reductions import extreme_position

DOMAIN = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
SOFTMAXES = ("SOFTMAX", "SOFTMAX_ZERO")

_NEGLIGIBLE = 1e-7  # a score that SOFTMAX_ZERO takes for zero
_WINITZKI = 0.147


def rows_of(node: Node, x: Tracer) -> Tracer:
    """The input as floats of the shape [rows, features]. A vector is one row."""
    x = fn.atleast_2d(arguments.require_rank(x, node.operator, 1, 2))
    return x if is_float(x.dtype) else x.astype(F32)


def post_transform(node: Node) -> str:
    return node.choice("post_transform", *TRANSFORMS)


def transformed(scores: Tracer, transform: str) -> Tracer:
    match transform:
        case "SOFTMAX":
            return fn.softmax(scores)
        case "LOGISTIC":
            return fn.sigmoid(scores)
        case "SOFTMAX_ZERO":
            weights = fn.where(abs(scores) > _NEGLIGIBLE, fn.exp(scores - scores.max(-1, keepdims=True)), 0)
            return weights / weights.sum(-1, keepdims=True)
        case "PROBIT":
            return _probit(scores)
        case _:
            return scores


def _probit(p: Tracer) -> Tracer:
    """The probit, by Winitzki's approximation of the inverse error function, on which ONNX's implementations agree."""
    x = 2 * p - 1
    log = fn.log((1 - x) * (1 + x))
    v = 2 / (math.pi * _WINITZKI) + log / 2
    return fn.copysign(fn.sqrt(2 * (fn.sqrt(v * v - log / _WINITZKI) - v)), x)


def class_labels(node: Node) -> Sequence[int] | Sequence[str]:
    integers = node.integers("classlabels_int64s", node.integers("classlabels_ints", []))
    if not (labels := node.texts("classlabels_strings", []) or integers):
        raise DomainError(f"{node.operator} has no class labels")
    return labels


def labelled(labels: Sequence[int] | Sequence[str], indices: Tracer) -> Tracer | Labelled:
    """The class labels at these indices. Strings stay indices into a table."""
    if isinstance(labels[0], str):
        return Labelled(indices, tuple(map(str, labels)))
    return indices if list(labels) == list(range(len(labels))) else fn.take(np.array(labels, I64), indices)


def best_class(node: Node, scores: Tracer) -> Tracer | Labelled:
    """The label of each row's highest score."""
    labels = class_labels(node)
    if scores.shape[1] != len(labels):
        raise DomainError(f"there are {len(labels)} class labels for {scores.shape[1]} scores")
    return labelled(labels, extreme_position(scores, 1, largest=True))


def two_columns(score: Tracer, transform: str, *, is_probability: bool) -> Tracer:
    """The transformed scores of two classes, from a column with the second one's: its probability, or a margin.

    ONNX Runtime takes no softmax of a single column.
    """
    both = fn.concatenate([1 - score if is_probability else -score, score], 1)
    return (both if transform in SOFTMAXES else transformed(both, transform)).astype(F32)


def classified(node: Node, scores: Tracer) -> tuple[Tracer | Labelled, Tracer]:
    """The label of each row's best class, and the transformed scores. Two classes may share one column."""
    labels = class_labels(node)
    transform = post_transform(node)
    if scores.shape[1] == 1 and len(labels) == 2:
        shown = two_columns(scores, transform, is_probability=transform in ("NONE", *SOFTMAXES))
        return labelled(labels, (scores[:, 0] > 0).astype(I64)), shown
    return best_class(node, scores), transformed(scores, transform).astype(F32)


def regressed(scores: Tracer, transform: str) -> Tracer:
    """The transformed scores of a regressor. ONNX Runtime applies only PROBIT to a single target."""
    return scores if scores.shape[1] == 1 and transform != "PROBIT" else transformed(scores, transform)
