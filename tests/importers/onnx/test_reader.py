"""Files and graphs: cuts, functions, external data, and what is refused."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import mlc
from tests.importers.onnx.graphs import assert_as_onnx_runtime, evaluator, floats, model

CHAIN = """g (float[n, 2] x, float[2] unused) => (float[n, 2] y) <float[2] w = {2, 3}> {
    scaled = Mul (x, w)
    positive = Relu (scaled)
    y = Add (positive, x)
}"""


def ports(found):
    return [(port.name, port.shape) for port in found]


def test_the_declared_ports():
    module = mlc.load(model(CHAIN).SerializeToString())
    assert ports(module.inputs) == [("x", ("n", 2)), ("unused", (2,))]
    assert ports(module.outputs) == [("y", (None, 2))]


def test_cuts():
    module = mlc.load(model(CHAIN), inputs=["scaled"], outputs=["positive"])
    assert ports(module.inputs) == [("scaled", ("n", 2))]
    np.testing.assert_array_equal(mlc.compile(module)(floats(3, 2)), np.maximum(floats(3, 2), 0))


def test_inputs_that_a_cut_still_needs_follow_those_that_it_names():
    module = mlc.load(model(CHAIN), inputs={"w": mlc.Spec((), "float32")})
    assert ports(module.inputs) == [("w", ()), ("x", ("n", 2))]


def test_a_cut_leaves_unsupported_operators_out():
    proto = model("g (float[2] x) => (float[2] y) { a = Neg (x)  y = local.Strange (a) }")
    assert ports(mlc.load(proto, outputs=["a"]).outputs) == [("a", (2,))]


def test_sizes_without_a_real_name_are_not_equal():
    proto = model("g (float[a, b, c] x) => (float y) { y = Neg (x) }")
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[1].dim_param, dims[2].dim_value = "?", "?", -1
    assert mlc.load(proto).inputs[0].shape == (None, None, None)


def test_nodes_may_come_in_any_order_and_form_a_long_chain():
    proto = model("g (float v0) => (float v1500) { v1 = Neg (v0) }")
    proto.graph.node.extend(helper.make_node("Identity", [f"v{k - 1}"], [f"v{k}"]) for k in range(1500, 1, -1))
    assert evaluator(mlc.load(proto))({"v0": np.float32(2)}) == [-2]


def test_sparse_initializers():
    proto = model("g (float[2, 2] x) => (float[2, 2] y) { y = Add (x, w) }")
    values, indices = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64([1, 2]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    assert evaluator(mlc.load(proto))({"x": np.ones((2, 2), "float32")})[0].tolist() == [[1, 6], [8, 1]]


FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def test_functions_with_attributes_defaults_and_subgraphs():
    text = f"""g (bool c, float[n] x) => (float[n] y, float[n] z) {{
        y = local.Outer <slope = 0.25> (c, x)
        z = local.Leak (x)
    }}
    {FUNCTION} Leak <a: float = 0.5> (x) => (y) {{ y = LeakyRelu <alpha: float = @a> (x) }}
    {FUNCTION} Outer <slope> (c, x) => (y) {{
        y = If (c) <then_branch = t () => (float[?] p) {{ p = local.Leak <a: float = @slope> (x) }},
                    else_branch = e () => (float[?] q) {{ q = Neg (x) }}>
    }}"""
    assert_as_onnx_runtime(model(text), [(True, floats(6)), (False, floats(2))])


def test_every_unsupported_operator_is_listed():
    text = f"""g (bool c, float[2] x) => (float[2] y) {{
        a = local.First (x)
        b = local.Wrapper (a)
        y = If (c) <then_branch = t () => (float[2] p) {{ p = StringNormalizer (b) }},
                    else_branch = e () => (float[2] q) {{ q = local.First (b) }}>
    }}
    {FUNCTION} Wrapper (x) => (y) {{ y = local.Second (x) }}"""
    listed = r"StringNormalizer \(node 'p'\), local.First \(node 'a' and 1 more\), local.Second \(node 'y'\)"
    with pytest.raises(mlc.UnsupportedError, match=listed):
        mlc.load(model(text))


DOUBLING = "".join(
    f"{FUNCTION} F{k} (x) => (y) {{ h = local.F{k + 1} (x)  y = local.F{k + 1} (h) }}" for k in range(30)
)
HEAD = "g (float[2] x, int64[1] k) => (float[2] y)"


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("{ a = Add (x, y)  y = Neg (a) }", 21, "cycle: node 'a' needs 'y' needs 'a'"),
        ("{ y = Neg (y) }", 21, "cycle: node 'y' needs 'y'"),
        ("{ y = Neg (x)  y = Abs (x) }", 21, "defines 'y' twice"),
        ("{ y = Neg (ghost) }", 21, r"(?s)'ghost', which nothing defines.*node 'y' \(Neg\)"),
        ("{ z = Neg (x) }", 21, "'y', which nothing defines"),
        ("{ y = Add (x) }", 21, "number of inputs of Add of opset 21 is 2, not 1"),
        ("{ y = Add (x, k) }", 21, "differ in dtype: float32 and int64"),
        ("{ y = Sqrt (k) }", 21, "cannot be a tensor of int64"),
        ("{ y = Softmax <axes = 0> (x) }", 21, "no attribute 'axes'"),
        ("{ y = Softmax <axis = 0.5> (x) }", 21, "must have the type INT"),
        ("{ y = Softmax <axis = 3> (x) }", 21, r"(?s)axis 3 is out of bounds.*node 'y' \(Softmax\)"),
        ("{ y = Concat (x, x) }", 21, "needs the attribute 'axis'"),
        ("{ y = Cast <to = 17> (x) }", 21, "element type float8e4m3fn"),
        ("{ y = ReduceSum (x, k) }", 21, "the axes must be a constant"),
        ("{ y = SequenceConstruct (x) }", 21, "output 'y' is not a tensor"),
        ("{ y = Add (x, x) }", 6, "Add as opset 6 defines it"),
        ("{ y = Neg (x) }", 999, "opset 999 of ai.onnx is too new"),
        (f"{{ y = local.F (x) }} {FUNCTION} F (x) => (y) {{ y = local.F (x) }}", 21, "'local.F' calls itself"),
        (f"{{ y = local.F0 (x) }} {DOUBLING}", 21, "more than 1,000,000 nodes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_malformed_graphs(body, opset, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.load(model(f"{HEAD} {body}", opset))


def test_wrong_names_show_the_right_ones():
    with pytest.raises(mlc.DomainError, match="no input named 'z': its inputs are x, unused"):
        mlc.load(model(CHAIN), inputs=["z"])
    with pytest.raises(mlc.DomainError, match="no output named 'z': its outputs are y"):
        mlc.load(model(CHAIN), outputs=["z"])


def test_every_truncated_or_damaged_file_loads_or_is_refused():
    data = model(CHAIN).SerializeToString()
    damaged = [data[:k] + bytes([data[k] ^ bit]) + data[k + 1 :] for k in range(len(data)) for bit in (1, 128)]
    refused = 0
    for variant in [*(data[:k] for k in range(len(data))), *damaged]:
        try:
            mlc.load(variant, format="onnx")
        except mlc.Error:
            refused += 1
    assert refused > len(data)


@pytest.fixture
def external(tmp_path):
    """Writes a model whose weights are said to lie somewhere. They do lie both in its folder and above it."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (folder, tmp_path):
        (place / "weights").write_bytes(np.float32([9, 2, 3]).tobytes())

    def write(location, **entries):
        proto = model("g (float[2] x) => (float[2] y) { y = Mul (x, w) }")
        weights = proto.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
        for key, value in {"location": location, "offset": 4, **entries}.items():
            weights.external_data.add(key=key, value=str(value))
        (folder / "model.onnx").write_bytes(proto.SerializeToString())
        return folder / "model.onnx"

    return write


def test_external_data(external, tmp_path):
    (tmp_path / "model/link").symlink_to("weights")
    for path in (external(location) for location in ("weights", "link")):
        assert evaluator(mlc.load(path))({"x": np.ones(2, "float32")})[0].tolist() == [2, 3]


def test_external_data_stays_inside_the_folder(external, tmp_path):
    (tmp_path / "model/file").symlink_to(tmp_path / "weights")
    (tmp_path / "model/up").symlink_to(tmp_path)
    for location in ("../weights", tmp_path / "weights", "file", "up/weights"):
        with pytest.raises(mlc.FileError, match="outside the model's folder"):
            mlc.load(external(location))


def test_external_data_that_is_linked_like_the_model(external, tmp_path):
    """Hugging Face's cache keeps every file in one folder, and a snapshot is a folder of links into it."""
    snapshot, blobs = tmp_path / "snapshot", tmp_path / "model"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blobs / "model.onnx")
    (snapshot / "data").symlink_to(blobs / "weights")
    (snapshot / "elsewhere").symlink_to(tmp_path / "weights")
    external("data")
    assert evaluator(mlc.load(snapshot / "model.onnx"))({"x": np.ones(2, "float32")})[0].tolist() == [2, 3]
    for location in ("elsewhere", "../model/weights", "../weights", blobs / "weights"):
        external(location)
        with pytest.raises(mlc.FileError, match="outside the model's folder"):
            mlc.load(snapshot / "model.onnx")


def test_external_data_that_cannot_be_read(external, tmp_path):
    os.mkfifo(tmp_path / "model/pipe")
    for location, entries, message in [
        ("absent", {}, "is missing"),
        ("pipe", {}, "not a regular file"),
        ("weights", {"offset": 8}, "is truncated"),
        ("weights", {"offset": -4}, "is truncated"),
        ("weights", {"length": 4}, "'w' is malformed"),
        ("weights", {"length": "many"}, "'w' is malformed"),
    ]:
        with pytest.raises(mlc.Error, match=message):
            mlc.load(external(location, **entries))
    with pytest.raises(mlc.FileError, match="has no folder"):
        mlc.load(external("weights").read_bytes())
