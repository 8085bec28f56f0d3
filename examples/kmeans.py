"""k-means, with its loops, its stopping test and its matrix products compiled as one native function."""

import numpy as np

import mlc


@mlc.jit
def kmeans(points, centres):
    """Moves the centres in place, and gives the number of steps."""
    for step in range(1, 101):
        distances = (centres * centres).sum(axis=1) - 2 * points @ centres.T
        nearest = distances.argmin(axis=1)
        before = centres.copy()
        for k in range(len(centres)):
            members = points[nearest == k]
            if len(members) > 0:
                centres[k] = members.mean(axis=0)
        if np.abs(centres - before).max() < 1e-4:
            return step
    raise RuntimeError("the centres did not settle")


rng = np.random.default_rng(0)
truth = np.float32([[-4, 0], [0, 4], [4, 0]])
points = truth[rng.integers(0, 3, 100_000)] + rng.standard_normal((100_000, 2), dtype=np.float32)

centres = np.float32([[-1, 0], [0, 1], [1, 0]])
steps = kmeans(points, centres)
print(f"{steps} steps:\n{centres.round(1) + 0.0}")
assert np.abs(centres - truth).max() < 0.05
