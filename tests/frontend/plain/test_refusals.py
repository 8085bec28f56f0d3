"""What jit refuses, and how errors look. A refusal names the line, and comes before anything has changed."""

import random
import time
import traceback

import numpy as np
import pytest

import mlc
from tests.helpers import sample

X = sample("float64", 6)
RNG = np.random.default_rng(0)
SEEN = set()


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def caught(x, n):
    try:
        return x[n]
    except IndexError:
        return 0.0


def swallowed(x, n):
    try:
        return np.poly(x)
    except Exception:
        return x


def generated(x):
    for value in x:
        if value > 0:
            yield value


REFUSED = [
    (lambda x, n: np.random.rand(), "outside the function", 0),
    (lambda x, n: random.random(), "outlives the jitted function|outside the function", 0),
    (lambda x, n: RNG.zipf(2), "Generator.zipf is not supported", 0),
    (lambda x, n: np.random.default_rng().normal(), "outside the function", 0),
    (lambda x, n: time.time(), "time.time reads or changes", 0),
    (lambda x, n: open(__file__).read(), "outside the function", 0),  # noqa: SIM115
    (lambda x, n: SEEN.add(1), "type set that outlives", 0),
    (lambda x, n: {x[0]: 1}, "cannot be used as a key", 0),
    (lambda x, n: fibonacci(n), "(?s)nested too deeply.*Write it as a loop", fibonacci),
    (caught, "cannot catch the IndexError", caught),
    (swallowed, "numpy.poly is not supported", swallowed),
    (lambda x, n: list(generated(x)), "is a generator", generated),
]


@pytest.mark.parametrize("function, message, blamed", REFUSED, ids=[message for _, message, _ in REFUSED])
def test_a_refusal_names_its_line_and_changes_nothing(function, message, blamed):
    def after_a_write(x, n):
        x += 1
        return function(x, n)

    x, states = X.copy(), (RNG.bit_generator.state, random.getstate())
    with pytest.raises(mlc.UnsupportedError, match=message) as refusal:
        mlc.jit(after_a_write)(x, 3)
    assert refusal.value.place[:2] in [(__file__, line) for *_, line in (blamed or function).__code__.co_lines()]
    assert refusal.value.hint
    assert x.tolist() == X.tolist() and not SEEN
    assert (RNG.bit_generator.state, random.getstate()) == states


def test_a_seeded_generator_of_the_functions_own_is_a_constant():
    def noisy(x):
        return x + np.random.default_rng(5).normal(size=6)

    assert mlc.jit(noisy)(X).tolist() == noisy(X).tolist()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("wrap, hint", [(np.asmatrix, "np.asarray"), (np.ma.masked_invalid, "its data and its mask")])
def test_an_array_with_a_meaning_of_its_own(wrap, hint):
    special = wrap(X)
    with pytest.raises(mlc.UnsupportedError, match=f"(?s)argument a: .*{hint}"):
        mlc.jit(lambda a: a * 2)(special)
    with pytest.raises(mlc.UnsupportedError, match=hint):
        mlc.jit(lambda x: x * special)(X)


def checked(x, i):
    if x[i] > 99:
        raise ValueError(f"{x[i]} is too large")
    return x[0].missing if i == 4 else x


@pytest.mark.parametrize("i", [0, 4])
def test_a_traceback_shows_the_users_calls(i):
    def outer(x, i):
        return checked(x, i)

    def frames(function):
        with pytest.raises((ValueError, AttributeError)) as error:
            function(X + 100 * (i == 0), i)
        own = [frame for frame in traceback.extract_tb(error.tb) if frame.filename == __file__]
        others = [frame for frame in traceback.extract_tb(error.tb) if frame.filename != __file__]
        assert all(frame.line for frame in others), "generated code has no source"
        return [(frame.name, frame.lineno) for frame in own]

    assert frames(mlc.jit(outer)) == frames(outer)


def test_the_message_of_a_raise_has_its_run_time_values():
    with pytest.raises(ValueError, match=r"^250\.0 is too large$"):
        mlc.jit(checked)(np.full(6, 250.0), 0)


def test_a_module_raises_without_python():
    module = mlc.jit(checked, static_argnames="i").trace(X, 0)
    assert "ctl.send" not in str(module)
    with pytest.raises(ValueError, match="is too large"):
        mlc.compile(module)(X + 200)


def test_recursion_that_never_ends_raises_as_in_python():
    def forever(x):
        return forever(x) + 1

    with pytest.raises(RecursionError):
        mlc.jit(forever)(X)
