"""What a gradient costs, beside the function itself and JAX: python benchmarks/gradients.py [NAME...]

A time is the median of three rounds, in which the sides take turns. Compiling is a first call with no cache.
"""

import os
import statistics
import sys
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np

import mlc

rng = np.random.default_rng(0)


def autoencoder(weights, x, xp=np):
    hidden = xp.maximum(x @ weights[0], 0)
    return xp.mean((hidden @ weights[1] - x) ** 2)


def embeddings(table, pairs, scores, xp=np):
    return xp.mean(((table[pairs[:, 0]] * table[pairs[:, 1]]).sum(1) - scores) ** 2)


def smoothing(rates, series):
    level, trend, total = 0.0, 0.0, 0.0
    for value in series:
        miss = value - level - trend
        level, trend, total = level + trend + rates[0] * miss, trend + rates[1] * miss, total + miss * miss
    return total


def smoothing_in_jax(rates, series):
    def step(state, value):
        miss = value - state[0] - state[1]
        return (state[0] + state[1] + rates[0] * miss, state[1] + rates[1] * miss), miss * miss

    return jax.lax.scan(step, (0.0, 0.0), series)[1].sum()


def wave(speeds, u):
    u, v = u.copy(), np.zeros_like(u)
    for _ in range(500):
        v[1:-1] += speeds * (u[2:] - 2 * u[1:-1] + u[:-2])
        u += v
    return u @ u


def wave_in_jax(speeds, u):
    def step(_, state):
        u, v = state
        v = v.at[1:-1].add(speeds * (u[2:] - 2 * u[1:-1] + u[:-2]))
        return u + v, v

    u, _ = jax.lax.fori_loop(0, 500, step, (u, jnp.zeros_like(u)))
    return u @ u


def mixture(means, x, xp=np):
    return xp.log(xp.exp(-((x[:, None] - means) ** 2).sum(-1) / 2).sum(1)).sum()


def gaussian(root, x, xp=np):
    lower = xp.linalg.cholesky(root @ root.T + xp.eye(len(root)))
    return (xp.linalg.solve(lower, x) ** 2).sum() / 2 + xp.log(xp.diag(lower)).sum()


def roots(coefficients, targets):
    total = 0.0
    for target in targets:
        x = 1.0
        while abs(miss := coefficients[0] * x**3 + coefficients[1] * x - target) > 1e-12:
            x -= miss / (3 * coefficients[0] * x**2 + coefficients[1])
        total += x
    return total


def on_jax(function):
    return lambda *arguments: function(*arguments, xp=jnp)


normal = rng.standard_normal
PROGRAMS = {
    autoencoder: (on_jax(autoencoder), [normal((256, 64)), normal((64, 256))], normal((1024, 256))),
    embeddings: (on_jax(embeddings), normal((2000, 32)), rng.integers(0, 2000, (50_000, 2)), normal(50_000)),
    smoothing: (smoothing_in_jax, np.array([0.3, 0.05]), normal(200_000)),
    wave: (wave_in_jax, rng.uniform(0.1, 0.5, 1998), normal(2000)),
    mixture: (on_jax(mixture), normal((16, 4)), normal((20_000, 4))),
    gaussian: (on_jax(gaussian), normal((200, 200)), normal((200, 20))),
    roots: (None, np.array([1.0, 2.0]), rng.uniform(0, 50, 20_000)),
}


def milliseconds(call):
    time.sleep(0.1)  # for the other side's threads to stop spinning
    calls, seconds = timeit.Timer(call).autorange()
    return 1000 * seconds / calls


def one_round(function, arguments, of_jax):
    mlc.clear_caches()
    sides = mlc.jit(function), mlc.value_and_grad(function)
    firsts = [timeit.timeit(lambda: side(*arguments), number=1) for side in sides]  # noqa: B023
    times = [milliseconds(lambda: side(*arguments)) for side in sides]  # noqa: B023
    if of_jax is None:
        return *firsts, *times, np.nan
    placed = jax.device_put(arguments)
    for ours, theirs in zip(*map(jax.tree.leaves, (sides[1](*arguments), of_jax(*placed))), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)
    return *firsts, *times, milliseconds(lambda: jax.block_until_ready(of_jax(*placed)))


def main(wanted):
    os.environ["MLC_CACHE"] = "0"
    jax.config.update("jax_enable_x64", True)
    mlc.jit(np.negative)(np.ones(10**6))  # which builds the runtime
    print("| Objective | Function, ms | With its gradient | Ratio | JAX / mlc | Compiling, s | With its gradient |")
    print("|---|---|---|---|---|---|---|")
    for function, (in_jax, *arguments) in PROGRAMS.items():
        if not wanted or function.__name__ in wanted:
            of_jax = in_jax and jax.jit(jax.value_and_grad(in_jax))
            rounds = [one_round(function, arguments, of_jax) for _ in range(3)]
            first, first_of_both, plain, both, theirs = map(statistics.median, zip(*rounds, strict=True))
            gain = f"{theirs / both:.2f}" if in_jax else "cannot"
            times = f"{plain:.3g} | {both:.3g} | {both / plain:.2f} | {gain}"
            print(f"| {function.__name__} | {times} | {first:.2f} | {first_of_both:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
