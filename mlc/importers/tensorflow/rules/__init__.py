"""The meaning of each operator. `mlc.importers.tensorflow.operators` says how a rule is written."""

from mlc.importers.tensorflow.rules import (
    arithmetic,
    calls,
    images,
    indexing,
    lists,
    networks,
    reductions,
    shapes,
    signals,
    sources,
)

__all__ = [
    "arithmetic",
    "calls",
    "images",
    "indexing",
    "lists",
    "networks",
    "reductions",
    "shapes",
    "signals",
    "sources",
]
