"""The arrays that programs are called with. Floats are small multiples of a quarter, so that comparisons often tie."""

import numpy as np


def array(dtype, shape, seed, layout="C"):
    """Random elements. In a strided array the gaps hold elements too, so a stray write to its base shows."""
    if layout == "strided":
        base = _elements(dtype, tuple(2 * size + 1 for size in shape), seed)
        return base[(slice(1, None, 2),) * len(shape)]
    elements = _elements(dtype, shape, seed)
    if layout == "F":
        return np.asfortranarray(elements)
    if layout == "reversed":
        return elements[::-1]
    elements.flags.writeable = layout != "read-only"
    return elements


def indices(size, seed):
    """As many positions as an axis of this size has. Some repeat, and some count from the end."""
    return np.random.default_rng(seed).integers(-size, size, size)


def _elements(dtype, shape, seed):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return (random.integers(-12, 17, shape) / 4).astype(dtype)
    small = random.integers(-5, 10, shape)
    if np.dtype(dtype).itemsize == 8:
        return small
    is_near_wrapping = random.random(shape) < 0.15
    return np.where(is_near_wrapping, np.iinfo(dtype).max - abs(small), small).astype(dtype)
