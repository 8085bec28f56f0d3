"""Plain Python beside Numba: python benchmarks/plain.py [programs] [calls] [nests] [--only NAME,...]

programs: the same source under both, at one size and with ten times the data. mlc's result is checked against Numba's.
calls:    what a call costs with and without captured state, and how often changing sizes compile.
nests:    the time to compile a nest of loops, by its depth and by its trip count.

A time is the median of three runs. Each run of a program has a new process, with no cache.
"""

import argparse
import copy
import math
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
import timeit
import types
from pathlib import Path
from runpy import run_path

import numpy as np

import mlc
from workloads import plain

RUNS = 3
SECONDS = 0.3  # for which a function is called again and again


def timed_call(function, arguments):
    """The seconds of one call on a copy of the arguments, and all that it has computed."""
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return seconds, [*results, *arguments]


def steady_seconds(function, arguments):
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        times.append(timed_call(function, arguments)[0])
    return statistics.median(times)


def with_numba(name):
    """Numba needs a decorator on every helper too."""
    import numba

    names = run_path(plain.__file__)[name].__globals__
    names.update({key: numba.njit(value) for key, value in names.items() if isinstance(value, types.FunctionType)})
    return names[name]


def tenfold_size(program):
    """The size at which the inputs, or else the size itself, are ten times as large."""

    def count(size):
        return sum(np.size(x) for x in program.inputs(np.random.default_rng(1), size))

    exponent = max(round(math.log2(count(2 * program.size) / count(program.size))), 1)
    return round(program.size * 10 ** (1 / exponent))


def measure(name):
    """For mlc and for Numba: the first call, a later one, and one with ten times the data."""
    import numba

    for warm_up in (mlc.jit, numba.njit):  # each builds its runtime once in a process
        warm_up(lambda x: x.sum())(np.ones(1 << 20))
    program = plain.PROGRAMS[name]
    usual, large = (program.inputs(np.random.default_rng(1), size) for size in (program.size, tenfold_size(program)))
    times, results = [], []
    for function in (mlc.jit(getattr(plain, name)), with_numba(name)):
        first, computed = timed_call(function, usual)
        times += [first, steady_seconds(function, usual), steady_seconds(function, large)]
        results.append(computed)
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, program.tolerance, program.tolerance, err_msg=name)
    return times


def programs(names):
    print("| Program | Numba, ms | mlc, ms | Numba / mlc | Growth at 10x: Numba | mlc | First call, ms: Numba | mlc |")
    print("|---|---|---|---|---|---|---|---|")
    ratios, firsts = {}, []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in names:
            runs = [pool.apply(measure, [name]) for _ in range(RUNS)]
            first, usual, large, their_first, their_usual, their_large = np.median(runs, axis=0) * 1000
            ratios.setdefault(plain.PROGRAMS[name].group, []).append(their_usual / usual)
            firsts.append(first / their_first)
            cells = [their_usual, usual, their_usual / usual, their_large / their_usual, large / usual]
            print(f"| {name} |", *(f"{x:.3g} |" for x in cells), f"{their_first:.0f} | {first:.0f} |", flush=True)
    for group, found in ratios.items():
        print(f"{group}: Numba / mlc is {statistics.geometric_mean(found):.2f}, and at worst {min(found):.2f}")
    print(f"The median first call takes {statistics.median(firsts):.2f} of Numba's")


A, B, C, D, E, F, G, H, J, K = map(float, range(10))


def calls():
    x = np.ones(4)
    cases = {"nothing captured": lambda x: x + x, "ten globals": lambda x: x + (A + B + C + D + E + F + G + H + J + K)}
    for name, function in cases.items():
        compiled = mlc.jit(function)
        compiled(x)
        times = timeit.repeat("f(x)", number=200_000, repeat=RUNS, globals={"f": compiled, "x": x})
        print(f"A call with {name}: {statistics.median(times) / 0.2:.2f} µs")
    sort = mlc.jit(plain.shell_sort)
    for size in range(1, 1001):
        sort(np.random.default_rng(size).random(size))
        if size in (10, 100, 1000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"After {size} sizes: {len(sort._variants)} compilations, a peak of {peak:.0f} MB")


def nest_seconds(depth, trips):
    lines = ["def f(x):", "    total = 0", "    if x[0] > 0: return total"]
    for level in range(1, depth + 1):
        lines += [
            "    " * level + f"for i{level} in range({trips}):",
            "    " * (level + 1) + f"total += x[i{level} % 8]",
        ]
    lines += ["    " * (depth + 1) + "x[1] = total", "    return total"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "nest.py")).write_text("\n".join(lines))
        function = run_path(str(path))["f"]
        return statistics.median(timed_call(mlc.jit(function), [np.ones(8)])[0] for _ in range(RUNS))


def nests():
    for depth, trips in [(2, 100), (2, 10**9), (4, 100), (8, 100), (16, 100)]:
        print(f"A nest of depth {depth} with {trips:,} trips in each loop: {nest_seconds(depth, trips) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["programs", "calls", "nests"])
    parser.add_argument("--only", default=",".join(plain.PROGRAMS))
    options = parser.parse_args()
    os.environ["MLC_CACHE"] = "0"
    parts = {"programs": lambda: programs(options.only.split(",")), "calls": calls, "nests": nests}
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
