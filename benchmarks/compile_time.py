"""How compile time grows with a program's length: python benchmarks/compile_time.py [--length 10] [names...]

Each program is traced and compiled at one length and at ten times that. No two steps are the same, so sharing equal
kernels hides nothing. A figure is the median of three runs.
"""

import argparse
import os
import statistics
import time

import numpy as np

import mlc


def unrolled(steps):
    """jit unrolls a loop over one of Python's iterators."""
    return iter(range(steps))


def elementwise(x, steps):
    for i in unrolled(5 * steps):
        x = np.maximum(x * (1 + i / 1000), i) - 0.5
    return x


def row_reductions(x, steps):
    for i in unrolled(steps):
        x = (x - x.mean(axis=1, keepdims=True) * (1 + i / 1000)).T
    return x


def stencils(x, steps):
    for i in unrolled(steps):
        x = (x + (i + 2) * np.roll(x, 1, axis=0)) / 3
    return x


def scalars(x, steps):
    def body(_, s):
        for i in unrolled(5 * steps):
            s = mlc.where(s > i, s * 0.5, s + i)
        return s

    return mlc.fori_loop(0, 10, body, x[0, 0])


def loops_and_branches(x, steps):
    for i in unrolled(steps):
        x = mlc.while_loop(lambda v, i=i: v[0, 0] > i, lambda v, i=i: v / (i + 2), x)
        x = mlc.cond(x[1, 1] > i, lambda v, i=i: v + i, lambda v: v, x)
    return x


def scalar_branches(x, steps):
    table = x[0].astype("int64")
    s = table[0]
    for i in unrolled(4 * steps):
        s = mlc.cond(s > i, lambda s: s // 3 + table[s % 50], lambda s, i=i: s * 5 + table[i % 50], s)
    return s


def lookups(x, steps):
    rows = x[:, 0].astype("int64")
    for i in unrolled(steps):
        rows = (rows[rows] + i) % x.shape[0]
    return rows


PROGRAMS = [elementwise, row_reductions, stencils, scalars, loops_and_branches, scalar_branches, lookups]
SPECS = {"static": mlc.Spec((64, 64), "float32"), "dynamic": mlc.Spec(("n", "m"), "float32")}


def seconds(program, spec, steps, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        mlc.compile(mlc.jit(lambda x: program(x, steps)).trace(spec))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(program.__name__ for program in PROGRAMS)}")
    parser.add_argument("--length", type=int, default=10)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ["MLC_CACHE"] = "0"
    seconds(row_reductions, SPECS["dynamic"], 1, 1)  # builds the runtime, once for each process
    print(f"{'program':20} {'sizes':8} {'short, s':>9} {'10x, s':>9} {'ratio':>6}")
    for program in (program for program in PROGRAMS if program.__name__ in (options.names or [program.__name__])):
        for sizes, spec in SPECS.items():
            short, long = (seconds(program, spec, options.length * factor, options.runs) for factor in (1, 10))
            print(f"{program.__name__:20} {sizes:8} {short:9.2f} {long:9.2f} {long / short:6.1f}", flush=True)


if __name__ == "__main__":
    main()
