"""A fixed set of damaged files, and the faults that the fuzzer must notice."""

import os
import signal
import sys
from collections import Counter

import numpy as np
import pytest

import mlc
from tests.limits import fuzz
from tests.limits.capped import FAULTS, each_capped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")

QUICK = [kind for kind in fuzz.FORMATS if kind != "onnx-nodes"]  # whose seeds take long to build


def check(kind, numbers, compiled_share):
    outcomes = dict(fuzz.outcomes(kind, numbers, compiled_share))
    assert {number: outcome.detail for number, outcome in outcomes.items() if outcome.kind in FAULTS} == {}
    return Counter(outcome.kind for outcome in outcomes.values())


@pytest.mark.parametrize("kind", QUICK)
def test_damaged_files_load_or_are_refused(kind):
    counts = check(kind, range(50), 0)
    assert counts["refused"] and counts["loaded"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", QUICK)
def test_damaged_files_that_load_compile(kind):
    assert check(kind, range(50, 250), 0.3)["compiled"]


@pytest.mark.parametrize("kind", QUICK)
def test_a_number_stands_for_one_file(kind):
    assert fuzz.damaged(kind, 3) == fuzz.damaged(kind, 3) != fuzz.damaged(kind, 4)


def test_each_kind_of_fault_is_noticed():
    def spin():
        while True:
            pass

    def hide_a_failed_allocation():
        try:
            np.ones(2**30)
        except MemoryError:
            raise mlc.AllocationError("too large") from None

    jobs = {
        "fine": lambda: "fine",
        "exception": lambda: [][0],
        "crash": lambda: os.kill(os.getpid(), signal.SIGABRT),
        "refused": lambda: mlc.parse("?"),
        "hang": spin,
        "memory": hide_a_failed_allocation,
    }
    outcomes = each_capped(lambda kind: jobs[kind](), list(jobs), seconds=0.3, mebibytes=64)
    assert [outcome.kind for outcome in outcomes] == list(jobs)
