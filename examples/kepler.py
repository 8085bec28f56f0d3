"""A solver for each element: Newton's method on Kepler's equation, with as many steps as each orbit needs."""

import numpy as np

import mlc


def eccentric_anomaly(mean_anomaly, eccentricity):
    """The E for which E - e sin E = M, written for one orbit."""
    anomaly = mean_anomaly if eccentricity < 0.8 else np.pi
    steps = 0
    while steps < 50:
        error = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        if abs(error) <= 1e-12:
            break
        anomaly -= error / (1 - eccentricity * np.cos(anomaly))
        steps += 1
    return anomaly, steps


solve = mlc.jit(mlc.vmap(eccentric_anomaly))

rng = np.random.default_rng(0)
mean_anomalies, eccentricities = rng.uniform(0, 2 * np.pi, 100_000), rng.uniform(0, 0.99, 100_000)
anomalies, steps = solve(mean_anomalies, eccentricities)

print(f"{len(steps)} orbits, in {steps.min()} to {steps.max()} steps each")
assert np.abs(anomalies - eccentricities * np.sin(anomalies) - mean_anomalies).max() < 2e-12
