"""The harness must notice what it is there to notice."""

import json

import numpy as np
import pytest

from tests.differential import oracle
from tests.differential.__main__ import main
from tests.differential.arrays import data
from tests.differential.comparison import compare
from tests.differential.search import Series
from tests.differential.workers import Outcome, Workers

# A kernel whose loop runs from `first` to `last`, in place of 0 to 1000.
STRAY = """
import numpy as np, mlc
from mlc import compiler
from mlc.lowering.cpu import pipelines
from tests.differential.guards import Guards

x = np.ones(1000, "int32")
module = mlc.jit(lambda x: {result}).trace(x)
text = str(mlc.Module(compiler.lower(module, [step() for step in pipelines.TO_LOOPS])))
assert "0 to 1000" in text
guards = Guards({side!r})
with guards.installed():
    mlc.compile(mlc.parse(text.replace("0 to 1000", "{first} to {last}")))(guards.read_only(x))
"""


@pytest.fixture(scope="module")
def workers():
    with Workers() as started:
        yield started


@pytest.mark.slow
@pytest.mark.parametrize(
    ("result", "side", "first", "last", "kind", "details"),
    [
        ("x + 1", "end", 0, 1000, "passed", ""),
        ("mlc.arange(1000, dtype='int32')", "end", 0, 1001, "AssertionError", "a write outside a buffer of 4000 bytes"),
        ("mlc.arange(1000, dtype='int32')", "end", 0, 1009, "crash", "SIGSEGV"),
        ("x.max()", "end", 0, 1001, "crash", "SIGSEGV"),
        ("x.max()", "start", -1, 1000, "crash", "SIGSEGV"),
    ],
)
def test_a_stray_access_is_caught(workers, result, side, first, last, kind, details):
    outcome = workers.run(STRAY.format(result=result, side=side, first=first, last=last))
    assert outcome.kind == kind and details in outcome.details


@pytest.mark.slow
def test_a_hang_is_reported_and_the_next_program_runs():
    with Workers(cpu_limit=2) as workers:
        outcome = workers.run("sum(range(10**15))")
        assert outcome.kind == "hang" and "program.py" in outcome.details
        assert workers.run("pass").kind == "passed"


@pytest.mark.parametrize(("got", "want"), [(0.0, -0.0), (1.0, np.nextafter(1, 2)), (np.nan, np.inf), (1.0, np.nan)])
def test_exact_results_must_have_the_same_bits(got, want):
    compare(np.array([want]), np.array([want]), "x")
    with pytest.raises(AssertionError, match="1 wrong"):
        compare(np.array([got]), np.array([want]), "x")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bound_allows_rounding_but_not_a_missing_term(dtype):
    a, b = data(dtype, (20, 300), "ordinary", 0) / 30, data(dtype, (300, 20), "ordinary", 1)
    want = oracle.tanh(oracle.matmul(a, b) + 1)
    compare(np.tanh(a[:, ::-1] @ b[::-1] + 1), want, "x")
    with np.errstate(all="ignore"):
        assert want.excludes(np.tanh(a[:, 1:] @ b[1:] + 1)).mean() > 0.8


def test_an_inexact_float_cannot_decide_anything():
    x = oracle.exp(np.ones(3))
    for decide in (lambda: x > 0, lambda: np.argmax(x), lambda: np.floor(x), lambda: oracle.astype(x, "int32")):
        with pytest.raises((TypeError, ValueError)):
            decide()


def test_a_program_depends_on_its_seed_and_number_alone():
    series = Series(5)
    sources = [series[number].source for number in range(10)]
    assert len({*sources, Series(6)[0].source}) == 11
    assert Series(5)[7].source == sources[7]


@pytest.mark.slow
def test_a_failure_shrinks():
    def fails(program):
        return "xp.cumsum" in program.source

    series = Series(0)
    number = next(n for n in range(1000) if fails(program := series[n]) and program.source.count("\n    ") > 20)
    smallest = series.shrunk(number, fails, seconds=600)
    assert fails(smallest) and smallest.source.count("\n    ") < 10


def test_runs_add_up_and_failures_are_tried_again(tmp_path, monkeypatch, capsys):
    broken, ran = {Series(1)[1].source}, []

    def run(self, source, threads):
        ran.append(source)
        return Outcome("crash", "SIGSEGV") if source in broken else Outcome("passed")

    monkeypatch.setattr(Workers, "run", run)
    assert main(["3", "--folder", str(tmp_path), "--shrink", "0"]) == 1
    report = (tmp_path / "seed1_program1.py").read_text()
    assert report == f"# Program 1 of seed 1: crash\n# SIGSEGV\n{broken.pop()}"
    assert main(["4", "--folder", str(tmp_path)]) == 0
    assert [json.loads(line)["number"] for line in (tmp_path / "log.jsonl").open()] == [0, 1, 2, 1, 3]
    assert len(ran) == 5 and "outcome: 4 passed" in capsys.readouterr().out
