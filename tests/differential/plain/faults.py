"""Faults to plant in mlc, which show that the programs would notice their like."""

import ast
import contextlib

import pytest

from mlc.frontend.arrays.array import TracedArray
from mlc.frontend.arrays.views import Window
from mlc.frontend.python import captures, statements
from mlc.frontend.python.guards import Test
from mlc.frontend.python.status import Exit
from mlc.lowering.analysis import updates


def view_is_a_copy(monkeypatch):
    """A slice has elements of its own, so a write to one of the two does not reach the other."""
    viewed = TracedArray.viewed

    def copying(self, step):
        view = viewed(self, step)
        return view.copied(view.read(), is_sure=True) if isinstance(step, Window) else view

    monkeypatch.setattr(TracedArray, "viewed", copying)


def captured_number_is_not_guarded(monkeypatch):
    """A captured number is compiled in, and later calls do not check that it is still the same."""
    guard = captures.guard

    def forgetful(source, test, expected=None):
        if not (test == Test.EQUALS and type(expected) in (int, float)):
            guard(source, test, expected)

    monkeypatch.setattr(captures, "guard", forgetful)


def break_is_continue(monkeypatch):
    monkeypatch.setitem(statements._JUMPS, ast.Break, Exit.CONTINUE)


def overlapping_read_is_ignored(monkeypatch):
    """An update is made in place even if it reads elements that it has already written."""
    monkeypatch.setattr(updates, "_is_safe", lambda *arguments: True)


FAULTS = {
    fault.__name__: fault
    for fault in (view_is_a_copy, captured_number_is_not_guarded, break_is_continue, overlapping_read_is_ignored)
}


@contextlib.contextmanager
def planted(name):
    """The fault of this name is in mlc meanwhile. With None, none is."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if name is not None:
            FAULTS[name](monkeypatch)
        yield
