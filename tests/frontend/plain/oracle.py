"""Python is the oracle: a jitted function returns, changes, prints and raises what the plain one does."""

import contextlib
import copy
import io
import warnings

import pytest

import mlc
from tests.helpers import assert_same


def outcome(function, arguments):
    """What a call gives or the built-in class of what it raises, and what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="ignore"):
        try:
            return function(*arguments), printed.getvalue()
        except mlc.UnsupportedError:
            raise
        except Exception as error:
            kinds = [kind for kind in type(error).__mro__ if not kind.__module__.startswith(("mlc.", "numpy"))]
            return kinds[0], printed.getvalue()


def check(function, *calls, **tolerance):
    """Each call is a tuple of arguments, or a function that makes one. One jitted function serves them all."""
    compiled = mlc.jit(function)
    for call in calls:
        ours, theirs = (call() if callable(call) else copy.deepcopy(call) for _ in range(2))
        want, wanted_text = outcome(function, theirs)
        got, text = outcome(compiled, ours)
        assert text == wanted_text
        if isinstance(want, type):
            assert got is want, f"for {call}"
        else:
            assert not isinstance(got, type), compiled(*ours)
            assert_same((got, ours), (want, theirs), **tolerance, what=f"for {call}")
    return compiled


def agrees(*calls, **tolerance):
    """Make a test of a plain function."""

    def decorate(function):
        @pytest.mark.any_target
        def test():
            check(function, *calls, **tolerance)

        return test

    return decorate
