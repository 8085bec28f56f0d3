"""The fixed random programs whose derivatives CI checks."""

import pytest

from mlc.gradients.functions import PARTIALS
from tests.differential.gradients import counts

GROUP = 25
FIRSTS = [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(GROUP, 200, GROUP))]


@pytest.mark.parametrize("first", FIRSTS)
def test_first_derivatives(first):
    assert sum(counts(seed) for seed in range(first, first + GROUP)) > GROUP / 5


@pytest.mark.slow
def test_second_derivatives():
    assert sum(counts(seed, order=2) for seed in range(GROUP)) > GROUP / 5


def test_a_planted_fault_is_caught(monkeypatch):
    monkeypatch.setitem(PARTIALS, "sin", PARTIALS["cos"])
    with pytest.raises(AssertionError, match="reverse mode"):
        sum(counts(seed) for seed in range(GROUP))
