"""Strings that a model only picks and moves, such as a classifier's labels. They are indices into a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlc.base.dtypes import Array
from mlc.frontend.tracing.labels import Labelled
from mlc.importers.onnx.node import TYPE_NAMES, Node
from mlc.importers.values import is_known, tensor

# The operators whose results are elements of their first operand.
_MOVES = frozenset([
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Squeeze", "Tile",
    "Transpose", "Unsqueeze", "ai.onnx.ml.ArrayFeatureExtractor",
])  # fmt: skip


def is_text(value: Any) -> bool:
    return isinstance(value, Labelled) or (is_known(value) and value.dtype == object and value.size > 0)


def labelled(value: Any) -> Labelled:
    """A value that `is_text`, as indices into a table of its strings."""
    if isinstance(value, Labelled):
        return value
    table: Array = value
    return Labelled(tensor(np.arange(table.size).reshape(table.shape)), tuple(table.flat))


def applied(node: Node, operands: Sequence[Any], invoke: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
    """The results of a node. One that moves strings is invoked on their indices."""
    if operands and is_text(operands[0]):
        if node.operator == "Cast" and node.integer("to") == TYPE_NAMES.index("string"):
            return operands
        if node.operator in _MOVES:
            text = labelled(operands[0])
            return [Labelled(tensor(result), text.labels) for result in invoke([text.indices, *operands[1:]])]
    return invoke(list(operands))
