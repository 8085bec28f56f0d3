"""The fixed plain programs that CI runs, and that their harness notices what it is there to notice."""

import re

import numpy as np
import pytest

import mlc
from tests.differential.plain import comparison, programs
from tests.differential.plain.__main__ import main
from tests.differential.plain.faults import FAULTS
from tests.differential.plain.search import Runner, shrunk

GROUP = 20
QUICK = range(60)
SLOW = range(60, 400)
SIMULATED = range(400, 440)
SHRINK_SECONDS = 20

# Only a program with this in its source can meet the fault, so no other is tried.
NEEDED_BY_FAULT = {
    "view_is_a_copy": r"\[.*:.*\]",
    "captured_number_is_not_guarded": r"COUNT|SCALE|STATE\.steps|STATE\.rate|'limit'",
    "break_is_continue": r"(?s)^(?!.*while True).*break",  # `while True` would only hang
    "overlapping_read_is_ignored": r"(\w+)\[.*:.*\] .?= .*\1\[",
}

FEATURES = [
    *r"while break continue elif nonlocal global assert raise print out= where=".split(),
    *r"\.append\( \.pop\( \.T\b \.ravel\( \.reshape\( \[idx np\.add\.at enumerate zip reversed := def\shelper".split(),
    *r"'strided' 'F' 'read-only' float32 int8 uint8 STATE\.buffer CONFIG TABLE LOG".split(),
    r"(?m)^( +)for .*\n(\1 .*\n)+\1else:",
    r"(?m)^( +)for .*\n\1 {4}if .*\n\1 {8}return",
    r"(\w+), (\w+) = \(\2, \1\)",
    r"\[.* for .* if .*\]",
    r"(?s)(yield.*){5}",
]

SMALL = """import numpy as np

def program(x):
    x[0] = 5
    print(x[1])
    assert x[2] > 0
    return x * 2

def calls():
    yield [np.array([1.0, 0.0, {last}])]
"""


@pytest.fixture(scope="module")
def runner():
    with Runner() as started:
        yield started


def require_agreement(runner, seeds):
    verdicts = []
    for seed in seeds:
        source = programs.source(seed)
        verdicts.append(runner.run(source))
        if verdicts[-1].is_failure:
            pytest.fail(f"# seed {seed}\n{runner.report(source, verdicts[-1], SHRINK_SECONDS)}", pytrace=False)
    to_the_end = [each for each in verdicts if each.kind == comparison.AGREES and not each.raising_calls]
    assert len(to_the_end) > len(seeds) / 2


@pytest.mark.parametrize("first", [*QUICK[::GROUP], *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW[::GROUP])])
def test_random_programs_do_what_python_does(runner, first):
    require_agreement(runner, range(first, first + GROUP))


@pytest.mark.slow
def test_random_programs_do_what_python_does_on_the_simulator():
    with Runner("cuda-sim") as simulated:
        require_agreement(simulated, SIMULATED)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_quick_programs_catch_a_planted_fault(runner, fault):
    def catches(source):
        return runner.run(source, fault).kind == comparison.DIFFERS and not runner.run(source).is_failure

    sources = sorted(map(programs.source, QUICK), key=len)
    assert any(catches(source) for source in sources if re.search(NEEDED_BY_FAULT[fault], source))


def test_programs_have_every_feature():
    sources = [programs.source(seed) for seed in range(SLOW.stop)]
    assert [feature for feature in FEATURES if not any(re.search(feature, source) for source in sources)] == []


def refuse(x):
    raise mlc.UnsupportedError("the name 'y' may have no value here")


def refuse_late(x):
    x[0] = 5
    refuse(x)


def refuse_an_overlap(x):
    raise mlc.UnsupportedError("argument x is written, and overlaps argument y")


def fail_with(x, first, error):
    x[0] = first
    print(x[1])
    raise error


@pytest.mark.parametrize(
    ("last", "jitted", "kind", "reason"),
    [
        (1, lambda f, x: f(x), comparison.AGREES, ""),
        (1, lambda f, x: f(x).astype("float32"), comparison.DIFFERS, "result"),
        (1, lambda f, x: f(x) * [1, -1, 1], comparison.DIFFERS, "result"),  # the sign of a zero
        (1, lambda f, x: np.nextafter(f(x), [11, 0, 2]), comparison.DIFFERS, "result"),
        (1, lambda f, x: f(x.copy()), comparison.DIFFERS, "state"),
        (1, lambda f, x: print() or f(x), comparison.DIFFERS, "printed text"),
        (1, lambda f, x: refuse(x), comparison.ALLOWED, "a name that may be unbound"),
        (1, lambda f, x: refuse_late(x), comparison.DIFFERS, "changed before a refusal"),
        (1, lambda f, x: refuse_an_overlap(x), comparison.REFUSED, "argument x is written, and overlaps argument y"),
        (0, lambda f, x: fail_with(x, 1, AssertionError), comparison.AGREES, ""),
        (0, lambda f, x: fail_with(x, 5, AssertionError), comparison.AGREES, ""),
        (0, lambda f, x: fail_with(x, 7, AssertionError), comparison.DIFFERS, "state after an error"),
        (0, lambda f, x: fail_with(x, 5, IndexError), comparison.DIFFERS, "IndexError, not AssertionError"),
        (0, lambda f, x: x, comparison.DIFFERS, "no error, not AssertionError"),
    ],
)
def test_each_way_to_differ_gets_its_verdict(tmp_path, monkeypatch, last, jitted, kind, reason):
    monkeypatch.setattr(mlc, "jit", lambda function, target: lambda x: jitted(function, x))
    (path := tmp_path / "small.py").write_text(SMALL.format(last=last))
    verdict = comparison.compare(path)
    assert (verdict.kind, verdict.reason) == (kind, reason)


def test_shrinking_keeps_only_what_the_failure_needs():
    source = "def program(x):\n    y = 1\n    for i in x:\n        if i:\n            print(i)\n        break\n"
    assert shrunk(source, lambda candidate: "print" in candidate, seconds=10) == "def program(x):\n    print(i)\n"


@pytest.mark.slow
def test_a_crash_and_a_hang_are_survived():
    with Runner(cpu_limit=3) as limited:
        sources = ["import os\nos.abort()", "while True: pass", SMALL.format(last=1)]
        assert [limited.run(source).kind for source in sources] == ["crash", "hang", comparison.AGREES]


@pytest.mark.slow
def test_the_command_prints_the_tally(tmp_path, capsys):
    assert main(["--seeds", "0:5", "--folder", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("5 programs")
    assert main(["--seeds", "0:10", "--plant", "view_is_a_copy"]) == 1
    assert "%  differs" in capsys.readouterr().out
