"""The fixed programs that CI runs, and what the generator must be able to write."""

import itertools

import pytest

from mlc.dialects import control as ctl
from mlc.dialects import tensor as ten
from tests.differential.comparison import traced
from tests.differential.search import Series
from tests.differential.workers import Workers
from tests.helpers import DTYPES, op_names

SEED, GROUP, QUICK, SLOW = 0, 20, 160, 200
SHRINK_SECONDS = 20
FIRSTS = [n if n < QUICK else pytest.param(n, marks=pytest.mark.slow) for n in range(0, QUICK + SLOW, GROUP)]


@pytest.fixture(scope="module")
def workers():
    with Workers() as started:
        yield started


@pytest.mark.any_target(simulated=False)  # each program chooses, unless --target does
@pytest.mark.parametrize("first", FIRSTS)
def test_random_programs_give_numpys_answers(workers, first, pytestconfig):
    series = Series(SEED, pytestconfig.getoption("target"))
    for number in range(first, first + GROUP):
        program = series[number]
        outcome = workers.run(program.source, program.configuration.threads)
        if outcome.kind != "passed":
            pytest.fail(series.report(workers, number, outcome, SHRINK_SECONDS), pytrace=False)


def test_the_quick_programs_have_every_configuration():
    series = Series(SEED)
    found = [series[number].configuration for number in range(QUICK)]
    pairs = set(itertools.product(["cpu", "cuda-sim"], ["full", "minimal"]))
    assert {(c.target, c.pipeline) for c in found} >= pairs
    assert {c.threads > 1 for c in found} == {c.text == "each" for c in found} == {False, True}
    assert {c.guard for c in found} == {"start", "end", None}


@pytest.mark.slow
def test_programs_have_every_op_and_dtype():
    """All but the ops that only passes make, and those of the prints and writes that test_plain.py generates."""
    tensor_ops = [op for op in ten.Tensor.operations if op.__module__ != ten.FusionOp.__module__]
    missing = {op.name for op in (*tensor_ops, *ctl.Control.operations) if not op.__name__.startswith("Partial")}
    missing -= {ctl.SendOp.name, ten.InsertOp.name, ten.IntegerDotOp.name}
    missing |= set(DTYPES)
    series = Series(SEED)
    for number in range(3000):
        names = series[number].definitions()
        module = traced(names["program"], names["specs"])
        missing -= {*op_names(module), *(port.dtype.name for port in module.outputs)}
        if not missing:
            break
    assert not missing
