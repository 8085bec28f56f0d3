"""Quantized weights stay as small as they came, and give LiteRT's answers."""

import numpy as np
import pytest

import mlc
from mlc.importers.operators.packed import packed
from tests.importers.tflite.building import Graph, Operator, circle, constant, fed, make, pack, result
from tests.importers.tflite.litert import stream

rng = np.random.default_rng(0)
ROWS, DEPTH, BLOCK = 256, 512, 32
STEPS = rng.integers(-8, 8, (ROWS, DEPTH)).astype("int8")
SCALES = rng.uniform(0.01, 0.1, (ROWS, DEPTH // BLOCK)).astype("float16")
X = rng.normal(size=(3, DEPTH)).astype("float32")


def with_blocks(name, x, shape, identifier=b"TFL3", block=BLOCK):
    """A model of one operator on x and int4 weights. The scales are tensor 2, as the input of a spare operator."""
    details = make("BlockwiseQuantization", scales=2, zeroPoints=-1, blockSize=block)
    scheme = make("QuantizationParameters", detailsType=2 if identifier == b"TFL3" else 3, details=details)
    int4 = circle.TensorType.TensorType.INT4
    weights = constant(packed(STEPS, 1, 4), type=int4, shape=[ROWS, DEPTH], quantization=scheme)
    given, y = fed(x), result()
    y.array = np.zeros(shape, "float32")
    operands, options = ([given, weights, None], ("FullyConnected", {})) if x.ndim == 2 else ([given, weights], None)
    operators = [Operator("DEQUANTIZE", [constant(SCALES)], [result()]), Operator(name, operands, [y], options)]
    return pack(Graph(operators, [given], [y]), identifier=identifier)


def litert(file, x):
    pytest.importorskip("ai_edge_litert")
    return stream(file, [[x]])[0][0]


def saved_size(module, folder):
    module.save(folder / "model.mlc")
    return (folder / "model.mlc").stat().st_size


def test_a_dense_layer_with_blocks(tmp_path):
    file = with_blocks("FULLY_CONNECTED", X, (3, ROWS))
    module = mlc.load(file)
    assert saved_size(module, tmp_path) < 1.2 * len(file)
    np.testing.assert_allclose(mlc.compile(module)(X), litert(file, X), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
def test_an_embedding_with_blocks(identifier):
    ids = np.array([5, 0, 255], "int32")
    found = mlc.compile(mlc.load(with_blocks("EMBEDDING_LOOKUP", ids, (3, DEPTH), identifier)))(ids)
    np.testing.assert_array_equal(found, litert(with_blocks("EMBEDDING_LOOKUP", ids, (3, DEPTH)), ids))


def test_scales_that_do_not_fit_the_blocks_are_refused():
    with pytest.raises(mlc.FileError, match="the blocks and the scales of tensor 't4' do not fit it"):
        mlc.load(with_blocks("FULLY_CONNECTED", X, (3, ROWS), block=64))


@pytest.mark.parametrize("is_input_quantized", [False, True])
def test_int8_weights_are_multiplied_as_bytes(is_input_quantized, tmp_path, monkeypatch):
    x = fed((X * 30).astype("int8"), 0.1, 3) if is_input_quantized else fed(X)
    y = result("int8", 0.5, -2) if is_input_quantized else result()
    y.array = np.zeros((3, ROWS), y.dtype)
    weights = constant(STEPS * 15, np.linspace(0.001, 0.002, ROWS))
    file = pack(Graph([Operator("FULLY_CONNECTED", [x, weights, None], [y], ("FullyConnected", {}))], [x], [y]))
    module = mlc.load(file)
    assert saved_size(module, tmp_path) < 1.2 * len(file)
    monkeypatch.setenv("MLC_DUMP_IR", str(tmp_path))
    found = mlc.compile(module)(x.array)
    assert "ten.integer_dot" in next(tmp_path.rglob("*narrow-products*")).read_text(encoding="utf-8")
    np.testing.assert_allclose(found, litert(file, x.array), rtol=1e-5, atol=1e-5)
