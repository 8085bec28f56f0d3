"""k-means, with its loop, its stopping test and its matrix products compiled as one native function."""

import numpy as np

import mlc


@mlc.jit
def kmeans(points, centres):
    def step(state):
        steps, centres, _ = state
        distances = (centres * centres).sum(axis=1) - 2 * points @ centres.T
        members = (np.arange(len(centres))[:, None] == distances.argmin(axis=1)).astype(points.dtype)
        moved = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
        return steps + 1, moved, np.abs(moved - centres).max()

    steps, centres, _ = mlc.while_loop(lambda state: (state[2] > 1e-4) & (state[0] < 100), step, (0, centres, np.inf))
    return centres, steps


rng = np.random.default_rng(0)
truth = np.float32([[-4, 0], [0, 4], [4, 0]])
points = truth[rng.integers(0, 3, 100_000)] + rng.standard_normal((100_000, 2), dtype=np.float32)

centres, steps = kmeans(points, np.float32([[-1, 0], [0, 1], [1, 0]]))
print(f"{steps} steps:\n{centres.round(1) + 0.0}")
assert np.abs(centres - truth).max() < 0.05
