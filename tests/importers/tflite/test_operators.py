"""Every operator, and whole models from the converter, against LiteRT."""

import numpy as np
import pytest

import mlc
from mlc import reference
from mlc.dialects import signature
from mlc.importers.tflite import OPERATORS
from mlc.importers.tflite.model import parse
from tests.importers.tflite import litert
from tests.importers.tflite.building import Graph, Operator, fed, pack, result
from tests.importers.tflite.cases import CASES, CONVERTED, normal

ANSWERS = litert.recorded()
QUICK = ("mobile_net_int8", "collatz")  # compiled in every run


def assert_agree(found, expected, case, name):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        tolerance = {"rtol": 1e-5, "atol": 1e-5} if ours.dtype.kind == "f" else {"rtol": 0, "atol": case.steps}
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), err_msg=name, **tolerance)


def evaluate(module, arrays):
    """The results of a first call, which finds the state at zeros."""
    held = [np.zeros(port.shape, port.dtype) for port in module.inputs[len(arrays) :]]
    results = reference.evaluate(signature.entry_function(module.ir).body.block, [*map(np.asarray, arrays), *held])
    return results[: len(results) - len(held)]


@pytest.mark.parametrize("name", CASES)
def test_meaning(name):
    module = mlc.load(CASES[name].file())
    for arrays, expected in zip(CASES[name].runs, ANSWERS[name], strict=True):
        assert_agree(evaluate(module, arrays), expected, CASES[name], name)


def check_compiled(name):
    executable = mlc.compile(mlc.load(CASES[name].file()))
    for arrays, expected in zip(CASES[name].runs, ANSWERS[name], strict=True):
        found = executable(*arrays)
        assert_agree(found if isinstance(found, tuple) else [found], expected, CASES[name], name)


@pytest.mark.any_target
@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CONVERTED])
def test_compiled_models(name):
    check_compiled(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name not in CONVERTED])
def test_compiled_operators(name):
    check_compiled(name)


@pytest.mark.slow
def test_the_record_is_what_litert_gives():
    pytest.importorskip("ai_edge_litert")
    for name, case in CASES.items():
        for found, expected in zip(litert.answers(case), ANSWERS[name], strict=True):
            assert_agree(found, expected, case, name)


def test_circles_own_operators():
    """LiteRT lacks them."""
    x, gamma, beta = normal(2, 3, 4, 5), normal(5), normal(5)
    given, first, second = fed(x), result(), result()
    operators = [
        Operator("INSTANCE_NORM", [given, gamma, beta], [first], ("InstanceNorm", {"epsilon": 0.25})),
        Operator("RMS_NORM", [given, gamma], [second], ("RmsNorm", {"epsilon": 0.25})),
    ]
    found = mlc.compile(mlc.load(pack(Graph(operators, [given], [first, second]), identifier=b"CIR0")))(x)
    centred = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.25)
    expected = centred * gamma + beta, x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * gamma
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_every_operator_has_a_case():
    graphs = [graph for name, case in CASES.items() for graph in parse(case.file(), name)]
    tested_apart = {"INSTANCE_NORM", "RMS_NORM", "RFFT2D", "COMPLEX_ABS", "REAL", "IMAG"}
    assert set(OPERATORS) - {op.type for graph in graphs for op in graph.operators} == tested_apart
