"""Quantise-dequantise pairs become integer kernels, and narrow weights stay narrow."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import mlc
from tests.importers.onnx.graphs import assert_as_onnx_runtime, floats, model

rng = np.random.default_rng(0)


def with_constants(proto, **arrays):
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(a), name) for name, a in arrays.items())
    return proto


@pytest.mark.parametrize(
    ("layer", "x_shape", "w_shape", "axis"),
    [
        ("MatMul (a, b)", (20, 64), (64, 32), 1),
        ("Conv <pads=[1, 1, 1, 1]> (a, b)", (1, 8, 9, 9), (32, 8, 3, 3), 0),
        ("Conv <pads=[1, 1, 1, 1], group=32, strides=[2, 2]> (a, b)", (2, 32, 9, 9), (32, 1, 3, 3), 0),
    ],
)
def test_a_layer_between_pairs_multiplies_integers(layer, x_shape, w_shape, axis):
    """The scales are powers of two, so ONNX Runtime's sum of floats is exact too."""
    proto = model(f"""g (float{list(x_shape)} x) => (float[{", ".join("?" * len(x_shape))}] y) {{
        q = QuantizeLinear (x, scale, zero)
        a = DequantizeLinear (q, scale, zero)
        b = DequantizeLinear <axis={axis}> (w, scales)
        product = {layer}
        r = QuantizeLinear (product, coarse, zero)
        y = DequantizeLinear (r, coarse, zero)
    }}""")
    with_constants(
        proto,
        scale=np.float32(2**-5),
        coarse=np.float32(2**-3),
        zero=np.uint8(101),
        w=rng.integers(-128, 128, w_shape, "int8"),
        scales=np.float32(2.0 ** rng.integers(-9, -6, 32)),
    )
    products = [op for op in mlc.load(proto).ir.walk() if op.name in ("ten.dot", "ten.reduce")]
    assert [str(op.result.type.element_type) for op in products] == ["i32"]
    assert_as_onnx_runtime(proto, [(floats(*x_shape),)])


@pytest.mark.parametrize("node", ["MatMul (x, x)", "Gemm <alpha=0.5> (x, x, x)", "Softmax (x)", "LeakyRelu (x)"])
def test_bfloat16_gives_bfloat16(node):
    proto = model(f"g (bfloat16[2, 2] x) => (bfloat16[2, 2] y) {{ y = {node} }}", 22)
    assert mlc.load(proto).outputs[0].dtype == mlc.bfloat16


def test_int4_in_blocks_stays_two_to_a_byte(tmp_path):
    proto = model("""g (float[n, 512] x) => (float[n, 256] y) {
        b = DequantizeLinear <axis=0, block_size=32> (w, scales)
        y = MatMul (x, b)
    }""")
    with_constants(proto, scales=np.float32(2.0 ** rng.integers(-3, 0, (16, 256))))
    proto.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, (512, 256), rng.bytes(65536), raw=True))
    onnx.checker.check_model(proto)
    mlc.load(proto).save(path := tmp_path / "model.mlc")
    assert path.stat().st_size < 1.1 * proto.ByteSize()
    assert_as_onnx_runtime(proto, [(rng.integers(-4, 4, (rows, 512)),) for rows in (1, 30)])
