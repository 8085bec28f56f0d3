"""Random operands for the sweeps that compare TensorFlow's and TFLite's operators with their runtimes."""

import numpy as np

SPECIAL = [np.nan, np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, 90.0, -110.0]


class Sampler:
    def __init__(self, *seed):
        self.random = np.random.default_rng([ord(c) for part in seed for c in f"{part},"])

    def int(self, low, high):
        """Both ends can come up."""
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, least_rank=1, most_rank=3, most=6):
        return self.ints(self.int(least_rank, most_rank), 1, most)

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.int(0, len(shape)) :]]

    def finite(self, *shape, dtype="float32"):
        return np.asarray(2 * self.random.standard_normal(shape), dtype)

    def floats(self, *shape, dtype="float32", special=SPECIAL):
        """Some of them are NaN, infinite, zero or halfway between integers."""
        is_special = self.random.random(shape) < self.pick(0.03, 0.3)
        return np.where(is_special, self.random.choice(special, shape), self.finite(*shape)).astype(dtype)

    def ordered(self, *shape, dtype="float32"):
        """Like `floats`, without NaN."""
        return self.floats(*shape, dtype=dtype, special=SPECIAL[3:])

    def integers(self, *shape, low=-9, high=9, dtype="int32"):
        return np.asarray(self.random.integers(low, high + 1, shape), dtype)

    def numbers(self, *shape, dtype):
        return self.floats(*shape, dtype=dtype) if np.dtype(dtype).kind == "f" else self.integers(*shape, dtype=dtype)

    def indices(self, *shape, size):
        """Now and then, some are out of range on either side."""
        margin = self.pick(0, 0, 0, 1)
        return self.integers(*shape, low=-margin, high=size - 1 + self.pick(0, margin))

    def coordinates(self, count, shape):
        return np.stack([self.indices(count, size=size) for size in shape], -1)


def assert_agree(ours, theirs, steps=0):
    """Floats agree but for rounding, and quantized integers to so many steps."""
    for found, expected in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            tolerance = 2e-3 if expected.dtype == "float16" else 2e-5
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        elif steps:
            np.testing.assert_allclose(found.astype(int), expected.astype(int), rtol=0, atol=steps)
        else:
            np.testing.assert_array_equal(found, expected)
