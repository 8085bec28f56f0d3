"""The derivatives of random programs: forward against reverse, and both against finite differences in float64.

Even seeds are programs in plain Python, and odd ones modules of tensor ops. A program counts only if it is smooth where
it is called, and its derivative there is not zero.
"""

import argparse
import contextlib
import copy
import dataclasses
import io
import itertools
import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mlc
from tests.differential import comparison
from tests.differential.plain import oracle, programs
from tests.differential.plain.comparison import ALLOWED_REFUSALS, imported
from tests.differential.search import Series

STEP = 1e-6
REFUSALS = [*ALLOWED_REFUSALS.values(), "which array or list this is depends on the path"]  # of the function itself
TENSOR_PROGRAMS = Series(seed=0, target="cpu")


@dataclasses.dataclass
class Case:
    """A function of a tuple of floats that gives one number."""

    function: Callable
    plain: Callable  # the same, without the code that is under test
    point: tuple
    reset: Callable = lambda: None  # of what the function captures


def in_float64(source):
    return re.sub(r"float(32|16)", "float64", source)


def weighted_sum(nest):
    """Every element counts, each in its own way."""
    if isinstance(nest, tuple):
        return sum([weighted_sum(item) for item in nest], np.float64(0))
    elements = np.asarray(nest).astype(np.float64).ravel()
    return np.sum(np.sin(elements / 8) * np.cos(np.arange(len(elements))))


def merged(floats, arguments, positions):
    """The arguments with these floats in place of their own, as copies that can be written."""
    return [copy.copy(floats[positions.index(k)] if k in positions else x) for k, x in enumerate(arguments)]


def moved_off_ties(arguments, rng):
    positions = [k for k, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]
    noises = [rng.uniform(-0.1, 0.1, np.shape(arguments[k])) for k in positions]
    finite = [np.clip(np.nan_to_num(arguments[k]), -4, 4) for k in positions]
    return positions, tuple(x + noise for x, noise in zip(finite, noises, strict=True))


def plain_case(source, rng, folder):
    (path := Path(tempfile.mkstemp(".py", dir=folder)[1])).write_text(source)
    module = imported(path)
    arguments = next(module.calls())
    state = copy.deepcopy(oracle.captured(module))
    positions, point = moved_off_ties(arguments, rng)

    def function(floats):
        given = merged(floats, arguments, positions)
        return weighted_sum((module.program(*given), tuple(given)))

    return Case(function, function, point, lambda: vars(module).update(copy.deepcopy(state)))


def tensor_case(source, rng):
    exec(source, names := {"__name__": "program"})
    module = comparison.traced(names["program"], names["specs"])
    arguments = [np.array(names[port.name][0], port.dtype) for port in module.inputs]
    positions, point = moved_off_ties(arguments, rng)
    compiled = mlc.compile(module)
    return Case(
        lambda floats: weighted_sum(module(*merged(floats, arguments, positions))),
        lambda floats: weighted_sum(compiled(*merged(floats, arguments, positions))),
        point,
    )


def source_of(seed):
    return in_float64(TENSOR_PROGRAMS[seed // 2].source if seed % 2 else programs.source(seed // 2))


def slope(function, point, direction):
    """The derivative along a direction with a bound on its error, or None if the function is not smooth there."""
    values = [function(tuple(x + k * STEP * d for x, d in zip(point, direction, strict=True))) for k in range(-2, 3)]
    slopes = np.diff(values) / STEP
    central, spread = (slopes[1] + slopes[2]) / 2, np.ptp(slopes)
    if not np.isfinite(values).all() or abs(central) < 1e-5 or spread > 1e-3 * abs(central):
        return None
    return central, 1e-6 * abs(central) + 2 * abs(np.diff(slopes, 2)).max() + 1e-8


def along(gradient, direction):
    return sum([np.sum(g * d) for g, d in zip(gradient, direction, strict=True)], np.float64(0))


def check(case, rng, order):
    """Whether the program counts. Raises if a derivative is wrong."""
    direction, across = (tuple(rng.standard_normal(np.shape(x)) for x in case.point) for _ in range(2))

    def afresh(function):
        return lambda point: (case.reset(), function(point))[1]

    try:
        expected = slope(afresh(case.plain), case.point, direction)
    except (ArithmeticError, LookupError, ValueError, RuntimeError, AssertionError, TypeError):
        return False  # the program raises at this point
    function = case.function
    if expected is not None and order == 2:

        def function(point):
            return along(mlc.grad(case.function)(point), across)

        expected = slope(afresh(mlc.jit(function)), case.point, direction)
    if expected is None:
        return False
    forward = afresh(mlc.jit(lambda point: mlc.jvp(function, (point,), (direction,))[1]))(case.point)
    gradient = afresh(mlc.jit(mlc.grad(function)))(case.point)
    magnitude = along([abs(g) for g in gradient], [abs(d) for d in direction])
    np.testing.assert_allclose(along(gradient, direction), expected[0], 0, expected[1], err_msg="reverse mode")
    np.testing.assert_allclose(forward, along(gradient, direction), 0, 1e-9 * magnitude, err_msg="forward mode")
    return True


def counts(seed, order=1):
    rng, source = np.random.default_rng(seed), source_of(seed)
    if "float" not in source or ".view(" in source:  # which may have needed the width of float32
        return False
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        try:
            return check(tensor_case(source, rng) if seed % 2 else plain_case(source, rng, folder), rng, order)
        except mlc.UnsupportedError as error:
            if not any(re.search(pattern, error.message) for pattern in REFUSALS):
                raise
            return False


def main(argv=None):
    parser = argparse.ArgumentParser("python -m tests.differential.gradients", description=__doc__)
    parser.add_argument("count", type=int, help="how many programs must count; 0 prints the first")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--order", type=int, choices=[1, 2], default=1, help="of the derivatives")
    options = parser.parse_args(argv)
    if not options.count:
        print(source_of(options.first))
    passed, failed = 0, 0
    for seed in itertools.count(options.first):
        if passed + failed == options.count:
            print(f"{passed} passed and {failed} failed, of the seeds before {seed}")
            return int(failed > 0)
        try:
            passed += counts(seed, options.order)
        except Exception:
            failed += 1
            print(f"seed {seed}: {traceback.format_exc(-4)}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
