"""Fit the rates of a predator-prey model to noisy counts, with the gradient of an adaptive Runge-Kutta solver.

How many steps the solver takes depends on the rates, and so does which of them it rejects.
"""

import numpy as np
from scipy.optimize import minimize

import mlc


def slope(y, rates):
    prey, predators = y
    return np.array([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])


def solve(rates, start, times, tolerance=1e-8):
    """The Bogacki-Shampine method, whose second-order solution estimates the error of its third-order one."""
    path = np.zeros((len(times), 2))
    y, t, step = start.copy(), 0.0, 0.01
    for i, stop in enumerate(times):
        while t < stop:
            h = min(step, stop - t)
            k1 = slope(y, rates)
            k2 = slope(y + h / 2 * k1, rates)
            k3 = slope(y + 3 * h / 4 * k2, rates)
            trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            error = np.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(trial, rates)) / 72).max()
            if error <= tolerance:
                y, t = trial, t + h
            step = mlc.stop_gradient(h * min(5.0, 0.9 * (tolerance / (error + 1e-30)) ** (1 / 3)))
        path[i] = y
    return path


def misfit(log_rates, start, times, counts):
    return np.mean((solve(np.exp(log_rates), start, times) - counts) ** 2)


true_rates, start, times = np.array([1.1, 0.4, 0.1, 0.4]), np.array([5.0, 2.0]), np.linspace(0.25, 10, 40)
counts = mlc.jit(solve)(true_rates, start, times) + np.random.default_rng(0).normal(0, 0.05, (40, 2))

guess = np.log([1.0, 0.5, 0.15, 0.5])
fit = minimize(mlc.value_and_grad(misfit), guess, (start, times, counts), jac=True, method="BFGS")

print(f"rates {np.exp(fit.x).round(3)} after {fit.nfev} gradients")
assert np.allclose(np.exp(fit.x), true_rates, rtol=0.03)
