"""Random nodes of every operator, against ONNX Runtime."""

import itertools
import re

import numpy as np
import onnxruntime
import pytest
from onnx import printer
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

import mlc
from mlc.importers.onnx import OPERATORS
from tests.importers.onnx import random_layers, random_ml  # noqa: F401
from tests.importers.onnx.one_node import compiled, evaluated
from tests.importers.onnx.random_nodes import GENERATORS, Draw

REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
MOST_DRAWS = 40  # for each case that is wanted: ONNX Runtime lacks many dtypes, and refuses some attributes
# These have so many combinations of attributes that they get more cases.
INTRICATE = ("Resize", "Upsample", "MaxPool", "AveragePool", "LpPool", "ConvTranspose", "Reshape", "TopK", "Clip")


def runnable_cases(operator, count, first_seed):
    """So many cases that ONNX Runtime runs, each with its seed and its results."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    def cases():
        for seed in range(first_seed, first_seed + count * MOST_DRAWS):
            case = GENERATORS[operator](Draw(operator, seed))
            try:
                results = onnxruntime.InferenceSession(case.model.SerializeToString(), options).run(None, case.feeds)
            except REFUSALS:
                continue
            yield seed, case, results

    found = list(itertools.islice(cases(), count))
    assert len(found) == count
    return found


def sweep(operator, run, count, first_seed=0):
    for seed, case, expected in runnable_cases(operator, count, first_seed):
        message = f"seed {seed}\n{printer.to_text(case.model)}"
        for found, wanted in zip(run(mlc.load(case.model), case.feeds), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True, err_msg=message)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True, err_msg=message)


@pytest.mark.parametrize("operator", GENERATORS)
def test_evaluated(operator):
    sweep(operator, evaluated, 40 if operator in INTRICATE else 6)


@pytest.mark.slow
@pytest.mark.parametrize("operator", GENERATORS)
def test_more_evaluated(operator):
    sweep(operator, evaluated, 150 if operator in INTRICATE else 20, first_seed=10_000)


@pytest.mark.slow
@pytest.mark.parametrize("operator", GENERATORS)
def test_compiled(operator):
    sweep(operator, compiled, 6 if operator in INTRICATE else 1, first_seed=20_000)


def test_every_operator_of_onnx_runtime_is_swept():
    """Those that take graphs, sequences, optionals, maps or strings have their cases in the other test files.

    So have ONNX Runtime's own operators, and those that draw random numbers.
    """
    kernels = {f"{kernel.domain}.{kernel.op_name}".lstrip(".") for kernel in runtime.get_all_opkernel_def()}
    shared = {name.removeprefix("ai.onnx.") for name in kernels & OPERATORS.keys()}
    unswept = {name for name in shared - GENERATORS.keys() if "Sequence" not in name and "Optional" not in name}
    unswept = {name for name in unswept if not re.search("com.microsoft|Random|Multinomial|Simplified", name)}
    assert unswept == {"If", "Loop", "Scan", "ml.CategoryMapper", "ml.TreeEnsemble", "ml.ZipMap"}
