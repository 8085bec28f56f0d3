"""Linear algebra, special functions and random numbers beside NumPy and SciPy: python benchmarks/numerics.py [NAME...]

A time is the median of three rounds, in which the two sides take turns. The first call has no cache.
"""

import os
import statistics
import sys
import time
import timeit

import numpy as np
from scipy import special

import mlc

rng = np.random.default_rng(0)
normal = rng.standard_normal


def definite(n):
    root = normal((n, n))
    return root @ root.T + np.eye(n)


PROGRAMS = {
    "10,000 solves of 4 x 4": (lambda a, b: np.linalg.solve(a, b), normal((10_000, 4, 4)), normal((10_000, 4, 1))),
    "solve, 1,000": (lambda a, b: np.linalg.solve(a, b), normal((1000, 1000)), normal(1000)),
    "cholesky, 1,000": (lambda a: np.linalg.cholesky(a), definite(1000)),
    "qr, 500": (lambda a: np.linalg.qr(a), normal((500, 500))),
    "eigh, 500": (lambda a: np.linalg.eigh(a), definite(500)),
    "svd, 500": (lambda a: np.linalg.svd(a), normal((500, 500))),
    "ndtr, a million": (lambda x: special.ndtr(x), normal(10**6)),
    "gammaln, a million": (lambda x: special.gammaln(x), rng.uniform(0, 30, 10**6)),
    "random, a million": (lambda rng: rng.random(10**6), rng),
    "normal, a million": (lambda rng: rng.standard_normal(10**6), rng),
}


def milliseconds(function, arguments):
    time.sleep(0.2)  # for the other side's threads to stop spinning
    calls, seconds = timeit.Timer(lambda: function(*arguments)).autorange()
    return 1000 * seconds / calls


def main(wanted):
    os.environ["MLC_CACHE"] = "0"
    mlc.jit(np.negative)(np.ones(10**6))  # which builds the runtime
    print("| Work | NumPy or SciPy | mlc | Theirs / mlc | First call, s |\n|---|---|---|---|---|")
    for name, (function, *arguments) in PROGRAMS.items():
        if not wanted or any(word in name for word in wanted):
            compiled = mlc.jit(function)
            first = timeit.timeit(lambda: compiled(*arguments), number=1)  # noqa: B023
            rounds = [(milliseconds(function, arguments), milliseconds(compiled, arguments)) for _ in range(3)]
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {name} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.2f} | {first:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
