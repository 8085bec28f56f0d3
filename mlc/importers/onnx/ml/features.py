"""The steps that prepare features, and those that present a classifier's results."""

from typing import Any

import numpy as np

from mlc.base.dtypes import F32, I64, Array, is_float
from mlc.base.errors import ArgumentError, DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.functions.linalg import vector_norm
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.labels import Labelled
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx import strings
from mlc.importers.onnx.ml.scores import DOMAIN, class_labels, rows_of
from mlc.importers.onnx.node import Node, rule
from mlc.importers.values import tensor


def _per_feature(values: Array, x: Tracer, what: str) -> Tracer:
    """A node's parameter, which has one value for all features or one for each."""
    if len(values) == 1:
        return fn.asarray(values[0])
    return arguments.with_shape(fn.asarray(values), x.sizes[-1:], f"{what} and the features")


@rule(f"{DOMAIN}.Scaler")
def scaler(node: Node, x: Tracer) -> Tracer:
    offset, scale = (
        _per_feature(np.array(node.reals(name, []) or [default], F32), x, name)
        for name, default in (("offset", 0), ("scale", 1))
    )
    return (((x if is_float(x.dtype) else x.astype(F32)) - offset) * scale).astype(F32)


@rule(f"{DOMAIN}.Imputer")
def imputer(node: Node, x: Tracer) -> Tracer:
    node.ignore("replaced_value_float", "replaced_value_int64")  # the one for the other kind of input has no effect
    if is_float(x.dtype):
        values = node.reals("imputed_value_floats")
        replaced = node.real("replaced_value_float", 0.0)
    else:
        values = node.integers("imputed_value_int64s")
        replaced = node.integer("replaced_value_int64", 0)
    is_missing = fn.isnan(x) if np.isnan(replaced) else x == replaced
    return fn.where(is_missing, _per_feature(np.array(values, x.dtype), x, "the imputed values"), x)


@rule(f"{DOMAIN}.Normalizer")
def normalizer(node: Node, x: Tracer) -> Tracer:
    rows = rows_of(node, x).astype(F32)
    if (kind := node.choice("norm", "MAX", "L1", "L2")) == "MAX":
        norm = fn.where(fn.isnan(rows), -np.inf, rows).max(1, keepdims=True, initial=np.finfo(F32).min)
    else:
        norm = vector_norm(rows, axis=1, keepdims=True, ord=int(kind[1]))
    return fn.where(norm == 0, rows, rows / norm).reshape(x.shape)


@rule(f"{DOMAIN}.Binarizer")
def binarizer(node: Node, x: Tracer) -> Tracer:
    return (x > node.real("threshold", 0.0)).astype(x.dtype)


@rule(f"{DOMAIN}.ArrayFeatureExtractor")
def array_feature_extractor(node: Node, x: Tracer, indices: Tracer) -> Tracer:
    return fn.take(fn.atleast_2d(x), indices.ravel(), -1)


@rule(f"{DOMAIN}.FeatureVectorizer")
def feature_vectorizer(node: Node, *inputs: Tracer) -> Tracer:
    """The inputs side by side, each cut or filled up with zeros to its stated number of columns."""
    pairs = zip(inputs, node.integers("inputdimensions"), strict=True)
    blocks = [(fn.atleast_2d(x).reshape(x.shape[0] if x.ndim > 1 else 1, -1), width) for x, width in pairs]
    return fn.concatenate([fn.pad(x.astype(F32), [(0, 0), (0, width)])[:, :width] for x, width in blocks], 1)


@rule(f"{DOMAIN}.OneHotEncoder")
def one_hot_encoder(node: Node, x: Tracer) -> Tracer:
    if "cats_int64s" not in node:
        raise UnsupportedError("OneHotEncoder is supported for numbers, not for strings")
    matches = x.astype(I64)[..., None] == np.array(node.integers("cats_int64s"), I64)
    matches = matches & ~fn.isnan(x)[..., None]
    if not node.integer("zeros", 1):
        arguments.require(matches.any(-1), "a value is in none of the categories")
    return matches.astype(F32)


@rule(f"{DOMAIN}.ZipMap")
def zip_map(node: Node, scores: Tracer) -> Tracer:
    """The scores as an array [rows, classes], in place of a dict for each row."""
    rows = rows_of(node, scores)
    return arguments.with_shape(rows, arguments.shape([rows.shape[0], len(class_labels(node))]), "scores and labels")


def _column(node: Node, prefix: str) -> Array:
    """The keys or the values of an encoder, from whichever attribute has this prefix. Strings are objects."""
    for suffix, dtype in (("tensor", None), ("int64s", I64), ("floats", F32), ("strings", object)):
        if f"{prefix}_{suffix}" in node:
            return np.array(node.value(f"{prefix}_{suffix}"), dtype).ravel()
    raise DomainError(f"{node.operator} has no {prefix}")


def _default(node: Node, values: Array) -> Any:
    """What an encoder gives for an unknown key, from the attribute of the values' own type.

    Converters also write the attributes of the other types, which have no effect.
    """
    node.ignore("default_string", "default_float", "default_int64")
    if "default_tensor" in node:
        return node.array("default_tensor").item()
    if values.dtype == object:
        return node.text("default_string", "_Unused")
    return node.real("default_float", -0.0) if is_float(values.dtype) else node.integer("default_int64", -1)


def _positions(keys: Array, x: Tracer | Labelled) -> Tracer:
    """Where each element last occurs among the keys, or their count if it does not. NaN equals NaN."""
    if isinstance(x, Labelled) != (keys.dtype == object):
        raise ArgumentError("the input and the keys must both be strings, or both be numbers")
    if isinstance(x, Labelled):
        found = {key: position for position, key in enumerate(keys.tolist())}
        return fn.take(np.array([found.get(label, len(keys)) for label in x.labels]), x.indices)
    order = np.argsort(keys, kind="stable")
    place = fn.maximum(fn.searchsorted(keys[order], x, "right") - 1, 0)
    nearest = fn.take(keys[order], place)
    return fn.where((nearest == x) | ((nearest != nearest) & (x != x)), fn.take(order, place), len(keys))


@rule(f"{DOMAIN}.LabelEncoder", f"{DOMAIN}.CategoryMapper", values=[0], folds=False)
def label_encoder(node: Node, given: Any) -> Tracer | Labelled:
    x = strings.labelled(given) if strings.is_text(given) else tensor(given)
    if "classes_strings" in node or "cats_strings" in node:  # which map either way
        names = np.array(node.texts("cats_strings" if "cats_strings" in node else "classes_strings"), object)
        numbers = np.array(node.integers("cats_int64s", range(len(names))), I64)
        keys, values = (names, numbers) if isinstance(x, Labelled) else (numbers, names)
    else:
        keys = _column(node, "keys")
        values = _column(node, "values")
    if len(keys) != len(values) or not len(keys):
        raise DomainError(f"there are {len(keys)} keys and {len(values)} values")
    table = np.append(values, np.array([_default(node, values)], values.dtype))
    positions = _positions(keys, x)
    return Labelled(positions, tuple(table)) if table.dtype == object else fn.take(table, positions)
