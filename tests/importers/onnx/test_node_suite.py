"""The cases of ONNX's own node suite, compiled through mlc.onnx_backend.

A case either passes at the suite's tolerance, or is refused with an mlc.Error. Of those whose inputs and outputs are
all tensors of supported dtypes, refusals.txt lists the ones that are refused.
"""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import mlc
from mlc import onnx_backend
from mlc.base.dtypes import is_bfloat16, is_supported

pytestmark = pytest.mark.slow

SHARDS = 16
REFUSALS = {
    line for line in Path(__file__).with_name("refusals.txt").read_text().splitlines() if line and line[0] != "#"
}


def exact_inverse_dft(x):
    signal = np.fft.ifft(x.astype("float64") @ [1, 1j], axis=1)
    return [np.stack([signal.real, signal.imag], -1).astype(x.dtype)]


# The answers recorded for these come from a float32 transform, and are 1.9e-7 where the exact result is 0. That is more
# than the tolerance, so the same tolerance is applied to the answers of a float64 transform.
RECOMPUTED = {"test_dft_inverse": exact_inverse_dft, "test_dft_inverse_opset19": exact_inverse_dft}

# These answers come from NumPy's stream, which ONNX does not ask for. test_randomness.py tests the distributions.
DRAWN = re.compile(r"test_(bernoulli|training_dropout(?!_zero))")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):  # from NumPy, as the suite computes its answers
        return load_model_tests(kind="node")


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def is_plain(case):
    graph = case.model.graph
    codes = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    return all(code and is_supported(onnx.helper.tensor_dtype_to_np_dtype(code)) for code in codes)


def verdict(case):
    try:
        prepared = onnx_backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            expected = RECOMPUTED[case.name](inputs[0]) if case.name in RECOMPUTED else arrays(outputs)
            for found, wanted in zip(prepared.run(arrays(inputs)), expected, strict=True):
                if is_bfloat16(found.dtype):  # the suite's own runner allows it this much
                    assert wanted.dtype == found.dtype
                    np.testing.assert_allclose(found.astype("f4"), wanted.astype("f4"), 2**-6, case.atol, strict=True)
                elif found.dtype.kind == "f":
                    np.testing.assert_allclose(found, wanted, case.rtol, case.atol, strict=True)
                elif found.dtype.kind in "OU":
                    assert found.tolist() == wanted.tolist()
                else:
                    np.testing.assert_array_equal(found, wanted, strict=True)
    except mlc.Error as error:
        return f"refused: {error}"
    except AssertionError as error:
        return f"wrong: {error}"
    return "passed"


def is_expected(case, outcome):
    if DRAWN.match(case.name):
        return not outcome.startswith("refused")
    if not is_plain(case):
        return not outcome.startswith("wrong")
    return outcome.startswith("refused" if case.name in REFUSALS else "passed")


@pytest.mark.parametrize("shard", range(SHARDS))
def test_cases(cases, shard):
    outcomes = [(case, verdict(case)) for case in cases[shard::SHARDS]]
    assert outcomes
    assert {case.name: outcome for case, outcome in outcomes if not is_expected(case, outcome)} == {}


def test_every_listed_refusal_is_a_case(cases):
    assert REFUSALS - {case.name for case in cases if is_plain(case)} == set()
