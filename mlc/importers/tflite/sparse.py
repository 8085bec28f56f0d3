"""Sparse constants. Each level of the stored tree walks an axis, or an axis of a block, and is dense or compressed."""

import math
from typing import Any

import numpy as np

from mlc.base.dtypes import I64, Array


def positions(sparsity: Any, shape: tuple[int, ...], stored: int) -> Array:
    """The row-major offset of each stored element. Raises one of Python's errors if the tree does not fit the shape."""
    levels = dict(zip(sparsity.traversalOrder, sparsity.dimMetadata, strict=True))
    blocked: Any = () if sparsity.blockMap is None else sparsity.blockMap
    # Each node is a stored element, or has a segment in the next compressed level.
    most = max(stored, *(len(level.arraySegments.values) if level.format else 0 for level in levels.values()))
    coordinates: dict[int, Array] = {}  # of every node of the current level
    count = 1
    for axis, level in levels.items():
        if level.format:
            widths = np.diff(level.arraySegments.values.astype(I64))
            own = level.arrayIndices.values.astype(I64)
        elif count * level.denseSize <= min(math.prod(shape), most):
            widths = np.full(count, level.denseSize)
            own = np.tile(np.arange(int(level.denseSize)), count)
        else:
            raise ValueError("more nodes than elements")
        if len(widths) != count or widths.sum() != len(own):
            raise ValueError("the segments do not cover the indices")
        coordinates = {other: np.repeat(found, widths) for other, found in coordinates.items()} | {axis: own}
        count = len(own)
    for inner, axis in enumerate(blocked, len(shape)):
        coordinates[axis] = coordinates[axis] * levels[inner].denseSize + coordinates[inner]
    return np.asarray(np.ravel_multi_index([coordinates[axis] for axis in range(len(shape))], shape))
