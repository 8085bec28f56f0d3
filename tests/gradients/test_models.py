"""Gradients of loaded models, and what can be done with the module of a gradient."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import mlc
from tests.gradients.checking import normal


def network():
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["features"], pads=[1] * 4),
        helper.make_node("Softplus", ["features"], ["active"]),
        helper.make_node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("MatMul", ["flat", "dense"], ["scores"]),
        helper.make_node("LogSoftmax", ["scores"], ["y"]),
    ]
    weights = {"filters": normal(3, 2, 3, 3) / 3, "dense": normal(12, 5) / 3}
    ports = [
        helper.make_tensor_value_info(*port)
        for port in [("x", TensorProto.FLOAT, ["n", 2, 4, 4]), ("y", TensorProto.FLOAT, ["n", 5])]
    ]
    stored = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "network", ports[:1], ports[1:], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()


def test_an_onnx_network_by_its_input(tmp_path):
    (path := tmp_path / "network.onnx").write_bytes(network())
    model, session = mlc.load(path), onnxruntime.InferenceSession(path)
    x = normal(2, 2, 4, 4).astype(np.float32)
    gradient = mlc.grad(lambda x: model(x)[:, 3].sum())(x)
    steps = np.eye(x.size, dtype=np.float32).reshape(-1, *x.shape) / 512
    scores = np.array(
        [[session.run(None, {"x": x + sign * step})[0][:, 3].sum() for step in steps] for sign in (1, -1)]
    )
    np.testing.assert_allclose(gradient.ravel(), (scores[0] - scores[1]) * 256, atol=1e-3)
