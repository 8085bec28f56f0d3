"""Inputs and outputs, and files that must be refused."""

import contextlib
import sys

import numpy as np
import pytest

import mlc
from tests.importers.tflite.building import Graph, Operator, constant, fed, make, pack, result
from tests.importers.tflite.cases import CASES, calling, normal, unary, x


def chain(*names):
    """t0 is the input, t1 the output, and the rest lie between."""
    tensors = [x(3), *(result() for _ in names)]
    operators = [Operator(name, [a], [b]) for name, a, b in zip(names, tensors, tensors[1:], strict=False)]
    return pack(Graph(operators, tensors[:1], tensors[-1:]))


def single(name, *operands, options=None, results=1):
    given, found = x(1, 3, 3, 2), [result() for _ in range(results)]
    return pack(Graph([Operator(name, [given, *operands], found, options)], [given], found))


def test_a_signature_gives_dynamic_sizes_and_shape_arithmetic_leaves_no_op():
    given, sizes, rows, wanted = fed(normal(1, 2, 3), shapeSignature=[-1, -1, 3]), *(result("int32") for _ in range(3))
    count, flat = result("int32"), result()
    operators = [
        Operator("SHAPE", [given], [sizes]),
        Operator("SLICE", [sizes, [0], [2]], [rows]),
        Operator("REDUCE_PROD", [rows, [0]], [count]),
        Operator("PACK", [count, -1], [wanted]),
        Operator("RESHAPE", [given, wanted], [flat]),
    ]
    module = mlc.load(pack(Graph(operators, [given], [flat])))
    assert [port.shape for port in (*module.inputs, *module.outputs)] == [(None, None, 3), (None, 3)]
    assert "i32" not in str(module)
    assert mlc.compile(module)(normal(4, 5, 3)).shape == (20, 3)


def test_cutting_a_model():
    model = chain("EXP", "LSH_PROJECTION", "NEG", "ABS")
    module = mlc.load(model, inputs={"t3": mlc.Spec(("n",), "float32")}, outputs=["t4"])
    assert mlc.compile(module).run({"t3": np.float32([1, -2])})["t4"].tolist() == [-1, 2]
    with pytest.raises(mlc.Error, match="no input named 'x': its inputs are t0"):
        mlc.load(model, inputs=["x"])
    with pytest.raises(mlc.Error, match="no output named 'y': its outputs are t1"):
        mlc.load(model, outputs=["y"])


def test_an_unread_result_of_a_loop_has_its_type_inferred():
    graphs = CASES["WHILE-1"].source
    unread = graphs[0].operators[0].outputs[-1]
    assert unread.array is None and unread not in graphs[0].outputs
    loop = next(op for op in mlc.load(pack(*graphs)).ir.walk() if op.name == "ctl.while")
    assert list(map(str, loop.result_types)) == ["tensor<2x3xf32>", "tensor<2xi32>"]


def test_all_unsupported_operators_are_in_one_error():
    main = calling("IF", fed(np.array(True)), x(3), thenSubgraphIndex=1, elseSubgraphIndex=2)
    with pytest.raises(mlc.UnsupportedError, match=r"operators: FlexErf \(node 't1'\), LSH_PROJECTION \(node 't1'\)"):
        mlc.load(pack(main, unary("LSH_PROJECTION"), unary("FlexErf")))


def cyclic():
    a, b = result(), result()
    return pack(Graph([Operator("NEG", [a], [b]), Operator("NEG", [b], [a])], [], [a]))


def branching(*others, **options):
    return pack(calling("IF", fed(np.array(True)), x(3), **options), *others)


REFUSED = {
    "is read before it is written": cyclic,
    "subgraph 0 calls itself": lambda: branching(thenSubgraphIndex=0, elseSubgraphIndex=0),
    "refers to subgraph 7, of 2": lambda: branching(unary("NEG"), thenSubgraphIndex=1, elseSubgraphIndex=7),
    "has no subgraph": pack,
    "refers to buffer 9": lambda: single("ADD", constant(1.0, buffer=9)),
    "has 8 of its 16 bytes": lambda: single("ADD", constant([1.0, 2.0], shape=[2, 2])),
    r"has the shape \[-2\]": lambda: single("ADD", constant([1.0, 2.0], shape=[-2])),
    "'t2' is of type STRING": lambda: single("ADD", constant(1.0, type=5)),
    "sparse tensor 't2' does not fit": lambda: single("ADD", constant(1.0, sparsity=make("SparsityParameters"))),
    "scales and zero points of tensor 't2'": lambda: single("ADD", constant(np.int8([1, 2]), [0.1, 0.2, 0.3])),
    r"could not be broadcast(.|\n)*node 't1' \(ADD\)": lambda: single("ADD", normal(5)),
    "too many for a list of sizes": lambda: single("TILE", np.ones(999, "int32")),
    "operand 1 is missing": lambda: single("ADD", None),
    "has 1 results, but the file lists 2": lambda: single("SHAPE", results=2),
    "stride must be from 1": lambda: single("CONV_2D", normal(1, 1, 1, 2), normal(1)),
    "fused activation function 5": lambda: single("ADD", 1.0, options=("Add", {"fusedActivationFunction": 5})),
    r"option fusedActivationFunction is not supported, unless it is 0(.|\n)*\(SHAPE\)": lambda: single(
        "SHAPE", options=("Add", {"fusedActivationFunction": 1})
    ),
    "lacks the identifier": lambda: pack(unary("NEG"), identifier=b"ABCD"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(mlc.Error, match=message):
        mlc.load(REFUSED[message](), format="tflite")


def test_a_truncated_file_is_named(tmp_path):
    whole, path = CASES["collatz"].file(), tmp_path / "cut.tflite"
    for length in range(1, len(whole) - 8, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(mlc.FileError, match=r"cut\.tflite"):
            mlc.load(path)


@pytest.mark.parametrize("name", ["WHILE-1", "CONV_2D-3"])
def test_a_damaged_file_loads_or_is_refused(name):
    whole, rng = CASES[name].file(), np.random.default_rng(0)
    loaded, tries = 0, 60
    for _ in range(tries):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        with contextlib.suppress(mlc.Error):
            mlc.load(damaged, format="tflite")
            loaded += 1
    assert 0 < loaded < tries


def test_a_missing_parser_is_named(monkeypatch):
    model = chain("NEG")
    monkeypatch.setitem(sys.modules, "circle_schema.v0_10.circle", None)
    with pytest.raises(mlc.UnsupportedError, match=r'pip install ".\[tflite\]"'):
        mlc.load(model)
