"""Linear algebra, FFTs, special functions and random numbers beside NumPy: python benchmarks/numerics.py [NAME...]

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


def signal(shape):
    return normal(shape) + 1j * normal(shape)


PROGRAMS = {
    "10,000 solves of 4 x 4": (lambda a, b: np.linalg.solve(a, b), normal((10_000, 4, 4)), normal((10_000, 4, 1))),
    "solve, 1,000": (lambda a, b: np.linalg.solve(a, b), normal((1000, 1000)), normal(1000)),
    "cholesky, 1,000": (lambda a: np.linalg.cholesky(a), definite(1000)),
    "qr, 500": (lambda a: np.linalg.qr(a), normal((500, 500))),
    "eigh, 500": (lambda a: np.linalg.eigh(a), definite(500)),
    "svd, 500": (lambda a: np.linalg.svd(a), normal((500, 500))),
    "eig, 200": (lambda a: np.linalg.eig(a), normal((200, 200))),
    "fft, 1,024": (lambda z: np.fft.fft(z), signal(1024)),
    "fft, 1,000": (lambda z: np.fft.fft(z), signal(1000)),
    "fft, 1,009 (a prime)": (lambda z: np.fft.fft(z), signal(1009)),
    "fft, 2^20": (lambda z: np.fft.fft(z), signal(2**20)),
    "fft2, 512 x 512": (lambda z: np.fft.fft2(z), signal((512, 512))),
    "rfft, 2^16 float32": (lambda x: np.fft.rfft(x), normal(2**16, np.float32)),
    "complex a * b + a, 10,000": (lambda a, b: a * b + a, signal(10_000), signal(10_000)),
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
