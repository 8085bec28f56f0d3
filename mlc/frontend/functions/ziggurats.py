"""The tables of NumPy's ziggurat method, as the installed NumPy has them.

A draw picks a layer and a position in it. The sample is the position times the layer's width, and is taken at once
if the position is below the layer's limit. So both can be read off NumPy's answers to chosen bits.
"""

import bisect
import functools
from typing import Any, NamedTuple

import numpy as np

from mlc.base.dtypes import F32, F64, U64, Array, DType

LAYERS = 256


class Ziggurat(NamedTuple):
    widths: Array
    limits: Array
    heights: Array  # of the density at each layer's outer edge
    tail: Array  # where the base layer ends


# For each distribution and dtype, the first bits of the layer and of the position in a draw, and the position's bits.
FIELDS = {
    ("normal", F64): (0, 9, 52),
    ("normal", F32): (0, 9, 23),
    ("exponential", F64): (3, 11, 53),
    ("exponential", F32): (1, 9, 23),
}


@functools.cache
def ziggurat(distribution: str, dtype: DType) -> Ziggurat:
    layer_shift, position_shift, bits = FIELDS[distribution, dtype]
    source = np.random.SFC64(0)
    method = getattr(np.random.Generator(source), f"standard_{distribution}")

    def answer(layer: int, position: int) -> tuple[float, bool]:
        """The sample, and whether it took more draws. The next word of this source is the sum of its state."""
        word = position << position_shift | layer << layer_shift
        state: Any = {"state": np.array([word, 0, 0, 0], U64)}
        source.state = {"bit_generator": "SFC64", "state": state, "has_uint32": dtype == F32, "uinteger": word % 2**32}
        sample = method(dtype=dtype)
        return sample, source.state["state"]["state"][3] > (dtype == F64)

    def limit(layer: int) -> int:
        return bisect.bisect(range(2**bits), False, key=lambda position: answer(layer, position)[1])

    widths = np.array([answer(layer, 1)[0] for layer in range(LAYERS)], dtype)
    edges = widths.astype(F64) * 2.0**bits
    heights = np.exp(-edges * edges / 2 if distribution == "normal" else -edges).astype(dtype)
    heights[0] = 1
    return Ziggurat(widths, np.array(list(map(limit, range(LAYERS))), U64), heights, np.array(edges[-1], dtype))
