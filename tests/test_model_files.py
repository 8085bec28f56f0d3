"""mlc.load and the commands, on a model of each format."""

import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

import mlc
from mlc.cli import opt, run

ONNX = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 21]>
graph (float[n] x) => (float[n] y) { square = Mul(x, x)  y = Neg(square) }""")
PBTXT = """\
# A comment may come first.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } } } } }
node { name: "square" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "Neg" input: "square" attr { key: "T" value { type: DT_FLOAT } } }
"""
GRAPH = text_format.Parse(PBTXT, GraphDef())
FILES = {
    "onnx": ONNX.SerializeToString(),
    "pb": GRAPH.SerializeToString(),
    "pbtxt": PBTXT.encode(),
    "tflite": (Path(__file__).parent / "importers" / "tflite" / "data" / "u_net.tflite").read_bytes(),
}
every_format = pytest.mark.parametrize("format", FILES)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds m.onnx and the like. It gives the status and all that was printed."""
    monkeypatch.chdir(tmp_path)
    for suffix, data in FILES.items():
        Path(f"m.{suffix}").write_bytes(data)

    def call(line):
        name, *arguments = line.split()
        return {"mlc-opt": opt, "mlc-run": run}[name].main(arguments), "".join(capsys.readouterr())

    return call


@every_format
def test_content_decides_the_format(tmp_path, format):
    module = mlc.load(FILES[format], format=format)
    for name in ("model", "model.onnx" if format != "onnx" else "model.pb"):
        (tmp_path / name).write_bytes(FILES[format])
        assert mlc.structural_equal(mlc.load(tmp_path / name), module)


def test_a_proto_loads_as_its_bytes_do():
    for proto, format in ((ONNX, "onnx"), (GRAPH, "pb")):
        assert mlc.structural_equal(mlc.load(proto), mlc.load(FILES[format]))
    with pytest.raises(mlc.Error, match="a GraphDef cannot be read as format 'onnx'"):
        mlc.load(GRAPH, format="onnx")


@every_format
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], ""),
        (lambda data: b"<!DOCTYPE html><title>Not found</title>", ""),
        (lambda data: b"\x89PNG\r\n\x1a\n" + bytes(64), ""),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "is a Git LFS pointer"),
    ],
    ids=["empty", "truncated", "html", "png", "lfs"],
)
def test_a_bad_file_is_named(command, format, damage, message):
    Path(f"bad.{format}").write_bytes(damage(FILES[format]))
    for name in ("mlc-run", "mlc-opt"):
        status, printed = command(f"{name} bad.{format}")
        assert status == 1
        assert f"bad.{format}" in printed
        assert message in printed


@pytest.mark.parametrize(
    ("format", "module", "extra"),
    [
        ("onnx", "onnx", "onnx"),
        ("pb", "tensorboard.compat.proto.graph_pb2", "tensorflow"),
        ("tflite", "circle_schema.v0_10.circle", "tflite"),
    ],
)
def test_a_missing_parser_is_named(monkeypatch, format, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(mlc.UnsupportedError, match=rf'pip install "\.\[{extra}\]"'):
        mlc.load(FILES[format])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": (3,)}}, "must be an mlc.Spec"),
        ({"inputs": ["x", "x"]}, "input 'x' is asked for twice"),
        ({"inputs": ["z"]}, "no input named 'z': its inputs are x"),
        ({"outputs": []}, "at least one"),
    ],
)
def test_wrong_names(options, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.load(ONNX, **options)


def test_describe(command):
    assert command("mlc-run m.onnx --describe") == (0, "inputs:\n  x: float32[n]\noutputs:\n  y: float32[?]\n")
    assert command("mlc-run m.pb --describe --output square")[1].endswith("outputs:\n  square: float32[?]\n")


@pytest.mark.parametrize("format", ["onnx", "pbtxt"])
def test_the_commands_run_and_cut_a_model(command, format):
    assert command(f"mlc-opt m.{format} -p lower-to-loops -o m.mlc") == (0, "")
    assert command("mlc-run m.mlc --trusted --input x=[1,3]") == (0, "y: float32[2] = [-1.0, -9.0]\n")
    assert command(f"mlc-run m.{format} --input x=[3] --output square") == (0, "square: float32[1] = [9.0]\n")
    np.save("inner.npy", np.ones((1, 1), "float32"))
    assert command(f"mlc-run m.{format} --input square=inner.npy") == (0, "y: float32[1, 1] = [[-1.0]]\n")
    assert command(f"mlc-run m.{format} --input z=3") == (
        1,
        "mlc-run: error: there is no input named 'z': the inputs are x\n",
    )


def test_the_commands_find_external_data(command):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g () => (float[2] y) { y = Neg(w) }')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "float32"), "w"))
    Path("sub").mkdir()
    onnx.save(model, "sub/m.onnx", save_as_external_data=True, size_threshold=0, location="m.data")
    assert command("mlc-run sub/m.onnx") == (0, "y: float32[2] = [-1.0, -1.0]\n")
    assert "-1.0" in command("mlc-opt sub/m.onnx")[1]
