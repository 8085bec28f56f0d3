"""Very long and very deep programs, taken through all that mlc can do with one.

python -m tests.limits.programs --ops 100000 [CHAIN ...]
"""

import argparse
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

import mlc
from tests.helpers import assert_same

X = np.arange(12) * 7 % 12 - 3


def repeated(step, ops_each):
    def chain(xp, x, ops):
        y = x
        for k in iter(range(-(-ops // ops_each))):  # a loop over an iterator is unrolled
            y = step(xp, x, y, k)
        return y

    return chain


def scalars(xp, x, ops):
    return repeated(lambda xp, t, s, k: abs(s) - t, 2)(xp, x[1], ops)


def lookups(xp, x, ops):
    return repeated(lambda xp, first, i, k: x[i % 12], 2)(xp, x[0], ops)


# Each with the size of its input.
CHAINS = {
    "elementwise": (repeated(lambda xp, x, y, k: abs(y) - x, 2), 12),
    "scalars": (scalars, 12),
    "lookups": (lookups, 12),
    "views": (repeated(lambda xp, x, y, k: y[::-1].reshape(2, -1).T.reshape(-1), 4), 12),
    "dynamic-views": (repeated(lambda xp, x, y, k: y[::-1].reshape(2, -1).T.reshape(-1), 4), "n"),
    "dynamic-reductions": (repeated(lambda xp, x, y, k: y.max() - y, 3), "n"),
    "growing-sizes": (repeated(lambda xp, x, y, k: xp.concat([y, x])[::2], 2), "n"),
}


def _choose(inner, x, trips):
    return mlc.cond(trips > 0, inner, lambda v: v, x)


def _count(inner, x, trips):
    return mlc.while_loop(lambda c: c[0] < trips, lambda c: (c[0] + 1, inner(c[1])), (0, x))[1]


NESTS = {
    "cond": _choose,
    "fori_loop": lambda inner, x, trips: mlc.fori_loop(0, trips, lambda i, v: inner(v), x),
    "while_loop": _count,
    "vmap": lambda inner, x, trips: mlc.vmap(inner)(x[None])[0],
}


def nested(kinds, depth):
    """The module that adds 1 to x inside so many constructs, which each run once when `trips` is 1."""

    def level(number, x, trips):
        if number == depth:
            return x + 1
        return NESTS[kinds[number % len(kinds)]](lambda v: level(number + 1, v, trips), x, trips)

    return mlc.jit(lambda x, trips: level(0, x, trips)).trace(X, np.int64(1))


def exercise(module, inputs, expected, done=lambda stage: None):
    """`done` is told of each stage."""
    text = str(module)
    done("print")
    with tempfile.TemporaryDirectory() as folder:
        module.save(path := Path(folder, "module.mlc"))
        pickled = pickle.dumps(module)
        assert path.read_bytes() in pickled  # so loading one is loading the other
    done("save, pickle")
    loaded = pickle.loads(pickled)
    done("load")
    assert mlc.structural_equal(loaded, module) and str(loaded) == text
    done("compare")
    assert_same(mlc.compile(loaded)(*inputs), expected)
    done("compile")


def exercise_chain(name, ops, done=lambda stage: None):
    chain, size = CHAINS[name]
    module = mlc.jit(lambda x: chain(mlc, x, ops)).trace(mlc.Spec(size, X.dtype))
    assert sum(1 for _ in module.ir.walk()) >= ops
    done("trace")
    exercise(module, [X], np.asarray(chain(np, X, ops)), done)


def main():
    parser = argparse.ArgumentParser(description="Trace, save, load, compile and run long chains, and time each stage.")
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("chains", nargs="*", default=["elementwise"], help=", ".join(CHAINS))
    options, times = parser.parse_args(), [time.process_time()]

    def done(stage):
        times.append(time.process_time())
        print(f"  {stage:14}{times[-1] - times[-2]:8.1f} s of CPU", flush=True)

    for name in options.chains:
        print(f"{name}, {options.ops} ops")
        exercise_chain(name, options.ops, done)


if __name__ == "__main__":
    main()
