"""The inputs and constants of programs, each made from a short description."""

import numpy as np

from tests.helpers import awkward

WHOLE_LIMIT = 4
LAYOUTS = {
    "contiguous": lambda x: x,
    "column-major": lambda x: x.T.copy().T,
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "every other": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


def data(dtype, shape, kind, seed):
    """Of the kind "whole" (small), "same" (one of those throughout), "ordinary" (finite) or "awkward" (anything)."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(() if kind == "same" else shape) < np.full(shape, random.random()))
    if kind in ("whole", "same"):
        limit = WHOLE_LIMIT if kind == "whole" else 2
        numbers = random.integers(0 if dtype.kind == "u" else -limit, limit + 1, shape if kind == "whole" else ())
        return np.full(shape, numbers, dtype)
    if dtype.kind == "f":
        numbers = random.standard_normal(shape) * (random.choice([1, 1, 30, 1e3]) if kind == "awkward" else 1)
    elif kind == "ordinary":
        numbers = random.integers(0 if dtype.kind == "u" else -100, 101, shape)
    else:
        numbers = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    is_special = random.random(shape) < (random.choice([0.02, 0.3, 0.9]) if kind == "awkward" else 0)
    return np.where(is_special, random.choice(awkward(dtype), shape), np.asarray(numbers).astype(dtype))


def inputs(dtype, shapes, kind, seed, layout="contiguous"):
    """One input's array for each call."""
    arrays = [data(dtype, shape, kind, [seed, call]) for call, shape in enumerate(shapes)]
    return [LAYOUTS[layout](x) if x.ndim else x for x in arrays]
