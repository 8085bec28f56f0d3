"""ONNX Runtime's own operators, each against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import mlc
from tests.importers.onnx.one_node import Case, Fixed, assert_as_onnx_runtime, each, fixed, normal, weights, whole

rng = np.random.default_rng(1)


def i32(values):
    return np.array(values, "int32")


def bytes_(*shape):
    return Fixed(whole("uint8", *shape))


def small(*shape):
    """Weights of seven bits. On AVX2, ONNX Runtime's sums of larger ones saturate."""
    return Fixed(rng.integers(-64, 64, shape, "int8"))


def scales(*shape):
    return Fixed(rng.uniform(0.002, 0.01, shape).astype("float32"))


def quantized(scale, zero, dtype="uint8"):
    return fixed(scale), fixed(zero, dtype)


def attention(*rest, width=24, **attributes):
    return Case("ms.Attention", normal(2, 5, 8), weights(8, width), weights(width), *rest, num_heads=2, **attributes)


def multi_head(*operands, **attributes):
    return Case("ms.MultiHeadAttention", *operands, **{"num_heads": 2, **attributes})


def grouped(new, cached, lengths, total, *rest, packed=False, **attributes):
    batch = len(lengths)
    projected = [normal(batch, new, 128), None, None] if packed else [normal(batch, new, n) for n in (64, 32, 32)]
    past = [None if cached is None else normal(batch, 2, cached, 16) for _ in range(2)]
    operands = *projected, *past, i32(lengths) - 1, i32(total), *rest
    return Case("ms.GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, dynamic=(1,), **attributes)


def n_bits(depth, bits=4, size=16, zero=None, rest=(), rows=(2, 3)):
    blocks = -(-depth // size)
    zeros = {None: None, "packed": bytes_(7 * -(-blocks * bits // 8)), "float": weights(7 * blocks)}[zero]
    operands = normal(*rows, depth), bytes_(7, blocks, size * bits // 8), scales(7 * blocks), zeros, *rest
    return Case("ms.MatMulNBits", *operands, K=depth, N=7, bits=bits, block_size=size)


def nibbles(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return Fixed(rng.integers(info.min, info.max + 1, shape).astype(dtype))


def quantized_lstm(directions, *channels, lengths=None, **attributes):
    parameters = [scales(directions, *channels), Fixed(np.zeros((directions, *channels), "int8"))] * 2
    operands = normal(4, 1, 6), small(directions, 6, 20), small(directions, 5, 20), weights(directions, 40), lengths
    states = normal(directions, 1, 5), normal(directions, 1, 5), None
    return Case("ms.DynamicQuantizeLSTM", *operands, *states, *parameters, outputs=3, hidden_size=5, **attributes)


IDS, SEGMENTS = i32([[3, 1, 4], [1, 5, 0]]), i32([[0, 1, 1], [0, 0, 1]])
MASK = i32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
TABLES, GAMMA, BETA = [weights(6, 8), weights(4, 8), weights(2, 8)], weights(8), weights(8)
ANGLES = weights(12, 8), weights(12, 8)
QKV = normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 12)
IMAGE, FILTERS = normal(2, 3, 6, 5), weights(4, 3, 3, 3)
PIXELS, IN, OUT = whole("uint8", 2, 4, 5, 6), quantized(0.031416, 120), quantized(0.047191, 99)
INDICES = np.array([[4, 0], [-1, 2]])

CASES = [
    attention(),
    attention(MASK, scale=0.3),
    attention(i32([3, 5]), mask_filter_value=-2.0),
    attention(i32([3, 5, 1, 2]), dynamic=()),
    attention(i32([3, 0]), mask_filter_value=-3.0),
    attention(i32(rng.random((2, 5, 5)) > 0.3), None, normal(1, 2, 5, 5)),
    attention(width=28, qkv_hidden_sizes=[8, 8, 12]),
    attention(MASK, unidirectional=1, mask_filter_value=-5.0),
    attention(None, normal(2, 2, 2, 3, 4), outputs=2, unidirectional=1),
    multi_head(*QKV),
    multi_head(*QKV, weights(28), MASK, normal(2, 1, 3, 5), scale=0.2),
    multi_head(*QKV, None, i32([2, 4])),
    multi_head(QKV[0], normal(2, 2, 5, 4), normal(2, 2, 5, 4), weights(24)),
    multi_head(*[normal(2, 3, 8) for _ in range(3)], unidirectional=1),
    multi_head(*[normal(2, 3, 8) for _ in range(3)], weights(24), MASK, None, *normal(2, 2, 2, 2, 4), outputs=3),
    multi_head(*normal(3, 2, 3, 8), None, None, None, *normal(2, 2, 2, 2, 4), outputs=3, unidirectional=1),
    grouped(4, None, [4, 4], 4),
    grouped(4, 0, [4], 4, *ANGLES, do_rotary=1, packed=True),
    grouped(4, 0, [4, 2], 4),
    grouped(1, 5, [6, 6], 6, *ANGLES, do_rotary=1, rotary_interleaved=1, scale=0.1),
    grouped(1, 5, [6, 3], 6, *ANGLES, do_rotary=1),
    grouped(1, 9, [4, 6], 6, softcap=0.7),
    grouped(3, 4, [7], 7, *ANGLES, do_rotary=1, local_window_size=2),
    grouped(3, 4, [7], 7, *ANGLES, np.array([[5, 1, 9]]), normal(1, 4, 3, 7), do_rotary=1),
    grouped(3, 0, [3], 3, *ANGLES, np.array([[5, 1, 9]]), do_rotary=1),
    grouped(1, 4, [5], 5, None, None, None, None, weights(4)),
    grouped(2, 0, [2], 2, smooth_softmax=1),
    Case("ms.RotaryEmbedding", normal(2, 3, 32), np.array([[0, 5, 2], [7, 7, 1]]), *ANGLES),
    Case("ms.RotaryEmbedding", normal(2, 2, 3, 16), np.array([4]), *ANGLES, interleaved=1),
    Case("ms.RotaryEmbedding", normal(1, 3, 48), np.array([[0, 1, 2]]), *ANGLES, num_heads=2, rotary_embedding_dim=16),
    Case("ms.SkipLayerNormalization", *normal(2, 2, 3, 8), GAMMA),
    Case("ms.SkipLayerNormalization", normal(2, 3, 8), normal(3, 8), GAMMA, BETA, weights(8), outputs=4, epsilon=0.1),
    Case("ms.SkipSimplifiedLayerNormalization", *normal(2, 2, 3, 8), GAMMA, weights(8), outputs=4),
    Case("SimplifiedLayerNormalization", normal(2, 3, 8), GAMMA, outputs=2, epsilon=0.01, axis=-1, stash_type=1),
    Case("ms.EmbedLayerNormalization", IDS, SEGMENTS, *TABLES, GAMMA, BETA, MASK[:, 1:4], outputs=3),
    Case("ms.EmbedLayerNormalization", IDS, None, *TABLES[:2], None, GAMMA, BETA, None, i32([[3, 0, 2]]), outputs=2),
    Case(
        "ms.QEmbedLayerNormalization",
        *(IDS, SEGMENTS, bytes_(6, 8), bytes_(4, 8), bytes_(2, 8), bytes_(8), bytes_(8), MASK[:, :3]),
        *(scales() for _ in range(5)),
        *(bytes_() for _ in range(5)),
        outputs=2,
    ),
    Case("ms.Gelu", 3 * normal(4, 8)),
    Case("ms.BiasGelu", normal(4, 8), BETA),
    Case("ms.FastGelu", 3 * normal(4, 8)),
    Case("ms.FastGelu", normal(4, 8), BETA),
    Case("ms.QuickGelu", normal(4, 8)),
    Case("ms.QuickGelu", normal(4, 8), alpha=1.0),
    Case("ms.FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), transA=1, transB=1, alpha=0.25),
    Case("ms.FusedMatMul", normal(3, 2, 4), normal(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    Case("ms.TransposeMatMul", normal(3, 4), weights(5, 4), transB=1),
    Case("ms.FusedGemm", normal(3, 4), weights(8, 4), BETA, transB=1, activation="Relu"),
    Case("ms.FusedGemm", normal(3, 4), weights(4, 8), alpha=2.0, activation="LeakyRelu", activation_alpha=0.3),
    Case("ms.FusedConv", IMAGE, FILTERS, weights(4), activation="Clip", activation_params=[-1.0, 2.0], pads=[1] * 4),
    Case("ms.FusedConv", IMAGE, FILTERS, None, normal(2, 4, 4, 3), activation="Tanh"),
    Case("ms.FusedConv", IMAGE, FILTERS, activation="HardSigmoid", activation_params=[0.3, 0.4], strides=[2, 1]),
    n_bits(64, size=32),
    n_bits(40, zero="packed", rest=(None, weights(7))),
    n_bits(48, zero="float", rows=(1,)),
    n_bits(48, zero="float", rest=(Fixed(i32(rng.permutation(48) // 16)),)),
    n_bits(48, bits=8),
    n_bits(32, bits=8, zero="packed"),
    n_bits(96, bits=2, size=32, zero="packed"),
    Case("ms.GatherBlockQuantized", nibbles(ml_dtypes.int4, 5, 40), INDICES, scales(5, 3), block_size=16),
    Case(
        "ms.GatherBlockQuantized",
        *(nibbles(ml_dtypes.uint4, 33, 5), INDICES, scales(3, 5), nibbles(ml_dtypes.uint4, 3, 5)),
        block_size=16,
        gather_axis=1,
        quantize_axis=0,
    ),
    Case("ms.GatherBlockQuantized", bytes_(5, 24), INDICES, scales(5, 3), block_size=16),
    Case("ms.GatherBlockQuantized", bytes_(5, 24), INDICES, scales(5, 3), bytes_(5, 2), block_size=16),
    Case("ms.GatherBlockQuantized", bytes_(5, 32), INDICES, scales(5, 2), bytes_(5, 2), block_size=16, bits=8),
    Case("ms.MatMulIntegerToFloat", PIXELS, small(6, 8), IN[0], scales(8), IN[1], small(8), BETA),
    Case("ms.MatMulIntegerToFloat", whole("int8", 3, 6), small(6, 8), scales(), scales()),
    Case("ms.DynamicQuantizeMatMul", normal(2, 3, 6), small(6, 8), scales(8), None, BETA),
    Case("ms.DynamicQuantizeMatMul", normal(3, 6), bytes_(6, 8), scales(), bytes_()),
    quantized_lstm(1),
    quantized_lstm(2, 20, direction="bidirectional"),
    quantized_lstm(1, lengths=i32([4]), direction="reverse"),
    Case("ms.QAttention", whole("uint8", 2, 5, 8), small(8, 24), weights(24), IN[0], scales(), num_heads=2),
    Case(
        "ms.QAttention",
        *(whole("uint8", 2, 3, 8), small(8, 24), weights(24), IN[0], scales(24), MASK, IN[1], small(24)),
        normal(2, 2, 2, 2, 4),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    Case("ms.QGemm", PIXELS[0, 0], *IN, small(8, 6), scales(8), small(8), Fixed(i32(range(8))), *OUT, transB=1),
    Case("ms.QGemm", PIXELS[0, 0], *IN, small(5, 8), scales(), small(), transA=1, alpha=0.5, dynamic=()),
    Case("ms.QLinearConv", PIXELS, *IN, small(3, 6, 2, 2), scales(3), fixed(0, "int8"), *OUT, channels_last=1),
    Case("ms.QLinearAdd", PIXELS, *IN, whole("uint8", 5, 1), *quantized(0.0173, 3), *OUT),
    Case(
        "ms.QLinearAdd",
        whole("int8", 3, 9),
        *quantized(0.02, -3, "int8"),
        whole("int8", 3, 9),
        *quantized(0.03, 0, "int8"),
        *quantized(0.05, 3, "int8"),
    ),
    Case("ms.QLinearMul", PIXELS, *IN, whole("uint8", 4, 1, 1), *quantized(0.0173, 130), *OUT),
    Case("ms.QLinearSigmoid", PIXELS, *IN, *quantized(1 / 256, 0)),
    Case("ms.QLinearLeakyRelu", PIXELS, *IN, *OUT, alpha=0.2),
    Case("ms.QLinearSoftmax", PIXELS, *IN, *quantized(1 / 256, 0), opset=13, axis=1),
    Case("ms.QLinearAveragePool", PIXELS, *IN, *OUT, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    Case("ms.QLinearAveragePool", PIXELS, *IN, *OUT, kernel_shape=[3, 1], channels_last=1),
    Case("ms.QLinearGlobalAveragePool", PIXELS, *IN, *quantized(0.0047, 99)),
    Case("ms.QLinearGlobalAveragePool", PIXELS, *IN, *quantized(0.0047, 99), channels_last=1),
    Case("ms.QLinearConcat", *OUT, PIXELS, *IN, PIXELS[:, :1], *OUT, axis=1),
    Case("ms.QLinearWhere", normal(5, 6) > 0, PIXELS, *IN, PIXELS[0], *quantized(0.02, 7), *OUT),
    Case("ms.QuantizeLinear", normal(3, 8), *quantized(1e-4, -9, "int16")),
    Case("ms.DequantizeLinear", whole("uint16", 3, 8), scales(8), Fixed(whole("uint16", 8)), axis=1),
]


@each(CASES)
def test_operator(case, run):
    assert_as_onnx_runtime(case.model, case.feeds, run)


def test_every_operator_has_a_case():
    from mlc.importers.onnx import OPERATORS

    tested = {case.operator.replace("ms.", "com.microsoft.") for case in CASES}
    assert {name for name in OPERATORS if name.startswith("com.microsoft.")} <= tested


def test_float16_is_computed_in_float32():
    a, scale = normal(3, 64).astype("float16"), scales(7, 2).array.astype("float16")
    case = Case("ms.MatMulNBits", a, bytes_(7, 2, 16), Fixed(scale), K=64, N=7, block_size=32)
    (wanted,) = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, case.feeds)
    np.testing.assert_allclose(mlc.compile(mlc.load(case.model))(a), wanted, rtol=2**-10, strict=True)


@pytest.mark.parametrize(
    "case, message",
    [
        (attention(do_rotary=1), "do_rotary=1 is not supported"),
        (attention(colour=3), "colour=3 is not supported"),
        (grouped(1, 5, [6], 6, k_quant_type="PER_TENSOR"), "k_quant_type='PER_TENSOR' is not supported"),
        (grouped(1, 5, [9], 6), "seqlens_k does not fit"),
        (n_bits(16, zero="packed", rest=(i32([0] * 16),)), "g_idx cannot go with packed zero points"),
        (n_bits(16, bits=3), "bits=3 is not supported"),
        (Case("ms.FusedConv", IMAGE, FILTERS, activation="Cos"), "the activation 'Cos' is not supported"),
        (Case("ms.EmbedLayerNormalization", -IDS, SEGMENTS, *TABLES, GAMMA, BETA), "index into an embedding is neg"),
        (Case("ms.Gelu", IMAGE, IMAGE, IMAGE), "do not fit com.microsoft.Gelu"),
    ],
)
def test_refusals_name_the_cause_and_the_node(case, message):
    with pytest.raises(mlc.Error, match=rf"(?s){message}.*node 'y0'"):
        mlc.compile(mlc.load(case.model)).run(case.feeds)
