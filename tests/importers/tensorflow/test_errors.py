"""Bad files and bad requests."""

import sys

import numpy as np
import pytest

import mlc
from tests.importers.tensorflow.cases import recorded
from tests.importers.tensorflow.text import FLAG, LOOP, X, constant, floats, function, library, load, node, placeholder


def changed_loop(name, replacement):
    return [replacement if f'name: "{name}"' in text else text for text in LOOP]


def call(name, callee, operand):
    return node(name, "PartitionedCall", operand, f=f'func {{ name: "{callee}" }}')


def test_all_unsupported_operators_are_in_one_error():
    inner = library(function("inner", node("s", "Svd", "a"), result="s:u:0"))
    graph = [X, node("a", "PyFunc", "x"), node("b", "PyFunc", "a"), node("c", "Eig", "b"), call("y", "inner", "c")]
    listed = r"Eig \(node 'c'\), PyFunc \(node 'a' and 1 more\), Svd \(node 's'\)\n"
    with pytest.raises(mlc.UnsupportedError, match=listed):
        load(*graph, node("unneeded", "Qr", "x"), inner, outputs=["y"])


BAD_GRAPHS = {
    "a cycle that is not a loop": [X, node("a", "Add", "x", "b"), node("b", "Neg", "a"), node("y", "Neg", "b")],
    "a cycle that is not a loop, through 'a'": [node("a", "Neg", "a")],
    "reads 'gone', which is not in the graph": [node("y", "Neg", "gone")],
    "two nodes are named 'x'": [X, X],
    "'x' has no output 2": [X, node("y", "Neg", "x:2")],
    "'s' has no output 2": [X, FLAG, node("s", "Switch", "x", "flag"), node("y", "Neg", "s:2")],
    "Switch takes 2 operands": [X, node("s", "Switch", "x"), node("y", "Neg", "s")],
    "do not fit Add.*'y'": [X, node("y", "Add", "x")],
    "do not fit Cast.*DstT": [X, node("y", "Cast", "x")],
    "differ in dtype: float32 and bool": [X, FLAG, node("y", "Add", "x", "flag")],
    "the permutation must be a constant": [X, placeholder("p", "INT32", 1), node("y", "Transpose", "x", "p")],
    "dtype 11 is not supported": [placeholder("x", "QINT8"), node("y", "Neg", "x")],
    "strings are not supported": [constant("s", "STRING", 'string_val: "a"'), node("y", "Equal", "s", "s")],
    "rank of input 'x' is unknown": [node("x", "Placeholder", dtype="type: DT_FLOAT"), node("y", "Neg", "x")],
    "cannot have 3 bytes": [constant("c", "FLOAT", 'tensor_content: "abc"', 1)],
    "cannot have 2 values": [constant("c", "FLOAT", "float_val: 1 float_val: 2", 1)],
    "cannot have the shape": [constant("c", "FLOAT", "", -2)],
    "function 'f' is not in the library": [X, call("y", "f", "x")],
    "function 'f' calls itself": [
        X,
        call("y", "f", "x"),
        library(function("f", call("c", "f", "a"), result="c:output:0")),
    ],
    "returns 'gone'": [X, call("y", "f", "x"), library(function("f", result="gone:y:0"))],
    "Exit is not inside a loop": [X, node("y", "Exit", "x")],
    "has 0 LoopCond nodes": changed_loop("test", node("test", "Identity", "less")),
    "operands are in different loops": changed_loop("double", node("double", "Add", "switch:1", "x")),
    "must join an Enter and a NextIteration": changed_loop("merge", node("merge", "Merge", "enter", "enter", "next")),
    "an Exit must follow output 0": changed_loop("exit", node("exit", "Exit", "switch:1")),
    "changes the rank": changed_loop("double", node("double", "Pack", "switch:1")),
    "<bytes>:2:8": [X, "node { nome: 1 }"],
    "truncated": [X[:40]],
}


@pytest.mark.parametrize("message", BAD_GRAPHS)
def test_bad_graph(message):
    with pytest.raises(mlc.Error, match=f"(?s){message}"):
        load(*BAD_GRAPHS[message])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["z"]}, "no input named 'z': its inputs are x"),
        ({"outputs": ["z:0"]}, "no output named 'z:0': its outputs are exit"),
        ({"outputs": ["^exit"]}, "no output named"),
        ({"outputs": ["exit:1"]}, "'exit' has no output 1"),
        ({"outputs": ["double"]}, "'double' is inside a loop"),
        ({"inputs": {"double": mlc.Spec(2, "float32")}}, "a value inside a loop is fed"),
        ({"inputs": ["x", "x:0"]}, "name one value twice"),
        ({"inputs": {"x": mlc.Spec(2, "int32")}}, "'x' is float32 in the graph, not int32"),
        ({"inputs": {"x": mlc.Spec((2, 2), "float32")}}, "does not fit"),
    ],
)
def test_bad_request(options, message):
    with pytest.raises(mlc.Error, match=message):
        load(*LOOP, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\n", "has no nodes"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a TensorFlow GraphDef"),
        (b"<html>Not found</html>", "not a TensorFlow GraphDef"),
        (b"\x08\x01\x12\x02\x12\x00", "SavedModel"),
    ],
)
def test_wrong_file(tmp_path, data, message):
    (tmp_path / "model.pb").write_bytes(data)
    with pytest.raises(mlc.FileError, match=message):
        mlc.load(tmp_path / "model.pb")


@pytest.mark.parametrize("form", ["dataflow", "functional"])
def test_truncated_file(form):
    case = recorded(f"control/collatz/{form}")
    for length in range(1, len(case.graph) - 20, 13):  # the last few bytes hold only a version
        with pytest.raises(mlc.Error):
            mlc.load(case.graph[:length], outputs=list(case.outputs), format="pb")


def test_calls_nested_too_deeply():
    chain = [function(f"f{k}", call("c", f"f{k + 1}", "a"), result="c:output:0") for k in range(400)]
    with pytest.raises(mlc.UnsupportedError, match="nested too deeply"):
        load(X, call("y", "f0", "x"), library(*chain, function("f400", result="a")))


def test_a_run_time_error_names_its_node():
    executable = mlc.compile(load(X, placeholder("i", "INT32"), node("lookup", "Gather", "x", "i")))
    with pytest.raises(mlc.BoundsError, match=r"node 'lookup' \(Gather\)"):
        executable(floats(1, 2), np.int32(2))


def test_the_missing_parser_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.graph_pb2", None)
    with pytest.raises(mlc.UnsupportedError, match=r'pip install "\.\[tensorflow\]"'):
        load(X)
