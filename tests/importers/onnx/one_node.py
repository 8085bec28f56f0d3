"""Models of a single node, and their comparison with ONNX Runtime."""

from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import mlc
from mlc.dialects import signature
from mlc.reference import evaluate

_rng = np.random.default_rng(0)


class Fixed(NamedTuple):
    """An operand that is an initializer."""

    array: np.ndarray


def normal(*shape):
    return _rng.normal(size=shape).astype("float32")


def fixed(values, dtype="float32"):
    return Fixed(np.array(values, dtype))


def weights(*shape):
    return Fixed(normal(*shape))


def whole(dtype, *shape):
    return _rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Case:
    """The `dynamic` axes of the first operand are left open in the model."""

    def __init__(self, operator, *operands, outputs=1, opset=21, dynamic=(0,), **attributes):
        if operator == "ms.QLinearSoftmax":  # which has an attribute of this name
            attributes["opset"] = opset
        self.operator, names = operator, ["" if x is None else f"x{k}" for k, x in enumerate(operands)]
        given = list(zip(names, operands, strict=True))
        self.feeds = {name: x for name, x in given if isinstance(x, np.ndarray)}
        domain, _, kind = operator.replace("ml.", "ai.onnx.ml.").replace("ms.", "com.microsoft.").rpartition(".")
        results = [f"y{k}" for k in range(outputs)]

        def declared(name, x):
            shape = [f"n{axis}" if name == "x0" and axis in dynamic else n for axis, n in enumerate(x.shape)]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        graph = helper.make_graph(
            [helper.make_node(kind, names, results, domain=domain, **attributes)],
            "graph",
            [declared(name, x) for name, x in self.feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(x.array, name) for name, x in given if isinstance(x, Fixed)],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 5 if kind == "TreeEnsemble" else 4)]
        opsets.append(helper.make_opsetid("com.microsoft", 1))
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)


def evaluated(module, feeds):
    block, tables = signature.entry_function(module.ir).body.block, module.label_tables
    results = zip(module.outputs, evaluate(block, list(feeds.values())), strict=True)
    return [tables[port.name][x] if port.name in tables else x for port, x in results]


def compiled(module, feeds):
    return list(mlc.compile(module).run(feeds).values())


def assert_as_onnx_runtime(model, feeds, run):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    for found, wanted in zip(run(mlc.load(model), feeds), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, wanted.astype(str) if wanted.dtype == object else wanted)
            assert found.shape == wanted.shape
            assert wanted.dtype in (found.dtype, object)


def each(cases):
    """Runs a test on every case through the evaluator, and in the slow run through the compiler."""
    ids = [f"{case.operator}-{number}" for number, case in enumerate(cases)]
    runs = pytest.mark.parametrize("run", [evaluated, pytest.param(compiled, marks=pytest.mark.slow)])
    return lambda test: runs(pytest.mark.parametrize("case", cases, ids=ids)(test))
