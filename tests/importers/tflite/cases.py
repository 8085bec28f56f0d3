"""A small model for each operator, and the converter's models in data/, each with inputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers

from tests.importers.tflite import streaming
from tests.importers.tflite.building import Graph, Operator, Tensor, constant, fed, pack, result, state

DATA = Path(__file__).with_name("data")
random = np.random.RandomState(0)  # whose stream never changes


@dataclass
class Case:
    source: Path | list  # a file, or subgraphs
    runs: list  # of lists of arrays
    steps: int = 0  # by which an integer may differ from LiteRT's

    def file(self):
        return self.source.read_bytes() if isinstance(self.source, Path) else pack(*self.source)


def normal(*shape):
    return random.standard_normal(shape).astype("float32")


def integers(*shape, dtype="int32", low=-9, high=10):
    return random.randint(low, high, shape, "int64").astype(dtype)


def x(*shape):
    return fed(normal(*shape))


def q(*shape, scale=0.047, zero=-7, dtype="int8"):
    return fed(integers(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max + 1), scale, zero)


def flags(*shape):
    return fed(normal(*shape) > 0)


CASES = {}


def add(name, graphs, steps=0):
    name = next(n for k in range(1, 99) if (n := f"{name}-{k}") not in CASES)
    CASES[name] = Case(graphs, [[tensor.array for tensor in graphs[0].inputs]], steps)


def one(name, *inputs, out="float32", kind=None, steps=0, **options):
    """`out` is a dtype or a tensor, or a list of them. `kind` names the table of the options."""
    outputs = [result(o) if isinstance(o, str) else o for o in (out if isinstance(out, list) else [out])]
    table = (kind or name.title().replace("_", ""), options) if options else None
    ports = [tensor for tensor in inputs if isinstance(tensor, Tensor) and tensor.role == "input"]
    add(name, [Graph([Operator(name, inputs, outputs, options.get("custom", table))], ports, outputs)], steps)


def each(names):
    return names.split()


RELU, RELU6, TANH = ({"fusedActivationFunction": code} for code in (1, 3, 4))
VALID, STEP1, STEP2 = {"padding": 1}, {"strideH": 1, "strideW": 1}, {"strideH": 2, "strideW": 2}

# Arithmetic

for name in each("""ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN
        SIN SQUARE TANH ZEROS_LIKE LOG_SOFTMAX"""):  # fmt: skip
    one(name, fed(np.float32([[-7, -2.5, -0.3, 0], [0.5, 1.5, 2.2, 8]])))
for name in each("LOG SQRT RSQRT"):
    one(name, fed(abs(normal(5))))
for name in each("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE"):
    one(name, x(2, 3), x(3))
    one(name, fed(integers(4, 3)), fed(np.int32([-4, 3, 2])), out="int32")
for name in each("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"):
    one(name, fed(np.int32([1, 2, 3])), 2, out="bool")
for name in each("LOGICAL_AND LOGICAL_OR"):
    one(name, flags(2, 4), flags(4), out="bool")
for name in each("BITWISE_XOR RIGHT_SHIFT"):
    one(name, fed(integers(4)), fed(np.int32([0, 1, 2, 3])), out="int32")
one("LOGICAL_NOT", flags(4), out="bool")
one("SUB", x(2, 3), x(3), **RELU)
one("ADD_N", x(3), x(3), x(3))
one("ATAN2", x(4), x(4))
one("POW", fed(abs(normal(4))), x(4))
one("PRELU", x(1, 2, 2, 3), normal(1, 1, 3))
one("LEAKY_RELU", x(6), alpha=0.3)
one("GELU", x(6), approximate=False)
one("GELU", x(6), approximate=True)
one("SELECT", fed(np.array([True, False])), x(2, 2), x(2, 2))
one("SELECT_V2", fed(np.array([True, False])), x(2, 2), x(1))
one("BUCKETIZE", fed(np.float32([-1, 0, 0.5, 3])), out="int32", boundaries=[0.0, 1.0, 2.0])
one("CAST", fed(np.float32([-1.7, 0, 2.9])), out="int32")
one("BITCAST", x(3), out="int32")
one("BITCAST", x(3), out="uint8")
one("BITCAST", fed(integers(3, 2, dtype="int16")), out="uint32")
for name in each("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN"):
    one(name, x(2, 3, 4), [0, -1, 2], kind="Reducer", keepDims=name != "SUM")
one("MEAN", fed(integers(4, 3)), [1], out="int32", kind="Reducer", keepDims=False)
for name in each("REDUCE_ANY REDUCE_ALL"):
    one(name, flags(6, 2), 1, out="bool", kind="Reducer", keepDims=False)
one("ARG_MAX", x(3, 4), [1], out="int32", outputType=2)
one("ARG_MIN", x(3, 4), 0, out="int64", outputType=4)
one("CUMSUM", x(3, 4), 1, exclusive=False)
one("CUMSUM", x(3, 4), -2, exclusive=True, reverse=True)
one("SEGMENT_SUM", x(4, 2), fed(np.int32([0, 0, 1, 2])))
for name in each("SUM PROD MIN MAX"):
    one(f"UNSORTED_SEGMENT_{name}", x(4, 2), fed(np.int32([2, 0, -1, 2])), 3)

# Arrays

one("SHAPE", x(2, 3), out="int64", outType=4)
one("RANK", x(2, 3), out="int32")
one("BROADCAST_ARGS", fed(np.int32([2, 1, 3])), [4, 1], out="int32")
one("FILL", fed(np.int32([2, 3])), x())
one("RANGE", 7, fed(np.int32(-3)), -3, out="int32")
one("RANGE", 0.5, fed(np.float32(2.1)), 0.25)
one("RANGE", 0.5, 2.1, 0.25)
one("ONE_HOT", fed(np.int32([0, 2, 5, -1])), 3, 2.0, -1.0, axis=0)
one("RESHAPE", x(2, 6), [3, -1])
one("RESHAPE", x(2, 6), fed(np.int32([-1, 2, 2])))
one("RESHAPE", x(2, 6), newShape=[4, 3])
one("SQUEEZE", x(1, 2, 1), squeezeDims=[-1])
one("SQUEEZE", x(1, 2, 1), squeezeDims=[])
one("EXPAND_DIMS", x(2, 3), -1)
one("TRANSPOSE", x(2, 3, 4), [2, 0, 1])
one("REVERSE_V2", x(2, 3), [1])
one("REVERSE_SEQUENCE", x(2, 4), fed(np.int32([3, 1])), seqDim=1, batchDim=0)
one("BROADCAST_TO", x(3), [2, 3])
one("TILE", x(2, 2), fed(np.int32([2, 3])))
one("CONCATENATION", x(2, 1), x(2, 3), axis=-1)
one("PACK", x(2), x(2), valuesCount=2, axis=1)
one("UNPACK", x(3, 2), out=["float32"] * 2, num=2, axis=-1)
one("SPLIT", 1, x(2, 4), out=["float32"] * 2, numSplits=2)
one("SPLIT_V", x(2, 5), [-1, 2], 1, out=["float32"] * 2, numSplits=2)
one("SLICE", x(3, 4), fed(np.int32([1, 1])), [-1, 2])
one("STRIDED_SLICE", x(3, 4, 5), [1, 0, -1], [2, 3, 0], [1, 2, -2], shrinkAxisMask=1, endMask=4)
one("STRIDED_SLICE", x(3, 4, 5), [0, 0, 1], [0, 0, 3], [1, 1, 1], newAxisMask=1, ellipsisMask=2)
one("STRIDED_SLICE", x(6), fed(np.int32([2])), [3], [1], offset=True)
one("DYNAMIC_UPDATE_SLICE", x(3, 4), x(2, 2), fed(np.int32([-1, 3])))
one("PAD", x(2, 3), [[1, 0], [0, 2]])
one("PADV2", x(2, 3), fed(np.int32([[1, 0], [0, 2]])), 4.0)
for mode in (0, 1):
    one("MIRROR_PAD", x(3, 3), [[1, 0], [2, 2]], mode=mode)
one("GATHER", x(2, 4, 3), fed(np.int32([[3, 0], [1, 1]])), axis=1, batchDims=0)
one("GATHER", x(2, 4, 3), fed(np.int32([[3, 0], [1, 1]])), axis=1, batchDims=1)
one("EMBEDDING_LOOKUP", fed(np.int32([3, 0])), normal(4, 3))
one("GATHER_ND", x(2, 4, 3), fed(np.int32([[1, 3], [0, 0]])))
one("SCATTER_ND", fed(np.int32([[1], [3], [1]])), x(3, 2), [4, 2])
one("SPARSE_TO_DENSE", fed(np.int32([[0, 1], [1, 2]])), [2, 3], x(2), 7.0, validateIndices=False)
one("WHERE", flags(3, 3), out="int64")
one("UNIQUE", fed(np.int32([5, 2, 5, 9, 2, 1])), out=["int32", "int32"], idxOutType=2)
one("MATRIX_DIAG", x(2, 3))
one("MATRIX_SET_DIAG", x(2, 3, 4), x(2, 3))
one("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), [2, 2], [[1, 0], [0, 0]])
one("BATCH_TO_SPACE_ND", x(8, 2, 2, 1), [2, 2], [[1, 0], [0, 1]])
one("SPACE_TO_DEPTH", x(1, 2, 4, 2), blockSize=2)
one("DEPTH_TO_SPACE", x(1, 2, 1, 8), blockSize=2)

# Networks

one("FULLY_CONNECTED", x(2, 3, 4), normal(5, 6), normal(5), **RELU)
one("FULLY_CONNECTED", x(2, 3, 4), x(5, 4), None, keepNumDims=True)
one("BATCH_MATMUL", x(2, 1, 4, 3), x(2, 5, 4), kind="BatchMatMul", adjointLhs=True, adjointRhs=True)
one("CONV_2D", x(2, 6, 5, 3), normal(4, 3, 2, 3), normal(4), kind="Conv2D", strideH=2, strideW=1, **RELU6)
one("CONV_2D", x(1, 6, 5, 4), normal(6, 2, 2, 2), normal(6), kind="Conv2D", **STEP1, **VALID, dilationHFactor=2)
one(
    "DEPTHWISE_CONV_2D",
    x(1, 5, 6, 2),
    normal(1, 3, 3, 4),
    normal(4),
    kind="DepthwiseConv2D",
    **STEP2,
    depthMultiplier=2,
)
one("CONV_3D", x(1, 3, 4, 3, 2), normal(2, 3, 2, 2, 3), normal(3), kind="Conv3D", strideD=2, **STEP1)
one("TRANSPOSE_CONV", [1, 6, 7, 2], normal(2, 3, 4, 3), x(1, 3, 4, 3), normal(2), **STEP2, **RELU)
one("TRANSPOSE_CONV", [1, 8, 8, 2], normal(2, 3, 2, 3), x(1, 3, 4, 3), **STEP2, **VALID)
one("CONV_3D_TRANSPOSE", [1, 4, 2, 3, 2], normal(3, 2, 2, 2, 3), x(1, 2, 2, 3, 3), kind="Conv3D", strideD=2, **STEP1)
for name in each("MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D"):
    one(name, x(1, 5, 6, 2), kind="Pool2D", filterHeight=3, filterWidth=2, **STEP2)
for name in each("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"):
    for corners, centres in ((False, False), (True, False), (False, True)):
        one(name, x(1, 3, 6, 1), [5, 4], alignCorners=corners, halfPixelCenters=centres)
one("SOFTMAX", x(2, 5), beta=0.5)
one("L2_NORMALIZATION", x(2, 5), kind="L2Norm", fusedActivationFunction=0)
one("LOCAL_RESPONSE_NORMALIZATION", x(1, 1, 2, 6), radius=2, bias=1.5, alpha=0.3, beta=0.75)
one(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    x(2, 4, 3),
    normal(5, 3),
    normal(5, 5),
    normal(5),
    state(2, 5),
    kind="SequenceRNN",
    **TANH,
)


def weights(count, *shape):
    return [normal(*shape) for _ in range(count)]


def lstm(*operands, **options):
    one("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, kind="UnidirectionalSequenceLSTM", **TANH, **options)


lstm(
    x(2, 4, 3), *weights(4, 5, 3), *weights(4, 5, 5), *[None] * 3, *weights(4, 5), None, None, state(2, 5), state(2, 5)
)
lstm(
    *(x(4, 2, 3), None, *weights(3, 5, 3), None, *weights(3, 5, 2), None, *weights(2, 5), None, *weights(3, 5)),
    *(normal(2, 5), normal(2), state(2, 2), state(2, 5), None, *weights(3, 5)),
    timeMajor=True,
    cellClip=0.8,
    projClip=1.0,
)

# Detection

BOXES = np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [0, 0.2, 2, 2], [3, 3, 4, 4], [3, 3, 4, 5], [9, 9, 8, 8]])
SCORES = np.float32([0.9, 0.8, 0.7, 0.6, 0.65, 0.1])
one("TOPK_V2", fed(integers(2, 9, low=0, high=4)), 3, out=["int32", "int32"])
for overlap in (0.5, 0.6, 0.0):
    one("NON_MAX_SUPPRESSION_V4", fed(BOXES), fed(SCORES), 5, overlap, 0.1, out=["int32", "int32"])
for sigma in (0.0, 0.5, fed(np.float32(0.3))):
    one("NON_MAX_SUPPRESSION_V5", fed(BOXES), fed(SCORES), 6, 0.8, 0.1, sigma, out=["int32", "float32", "int32"])
for regular in (False, True):
    settings = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": regular}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, "detections_per_class": 3}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    operands = x(1, 20, 4), x(1, 20, 3), random.uniform(0.2, 0.8, (20, 4)).astype("float32")
    one("TFLite_Detection_PostProcess", *operands, out=["float32"] * 4, custom=bytes(flexbuffers.Dumps(settings)))

# Quantized


def int8(scale=0.047, zero=-7):
    return result("int8", scale, zero)


def per_channel(*shape, axis=0):
    return constant(
        integers(*shape, dtype="int8", low=-127, high=128), random.uniform(0.002, 0.01, shape[axis]), 0, axis
    )


def with_bias(w, scale=0.047, dtype="int32"):
    count = w.array.shape[w.axis]
    return w, constant(integers(count, dtype=dtype, low=-999, high=999), np.float32(scale) * np.float32(w.scale))


one("QUANTIZE", fed(4 * normal(200)), out=int8())
one("QUANTIZE", q(200), out=result("uint8", 0.047, 121))
one("QUANTIZE", q(200), out=int8(0.0613, 3), steps=1)
one("DEQUANTIZE", q(9))
one("DEQUANTIZE", fed(normal(5).astype("float16")))
one("FULLY_CONNECTED", q(9, 40), *with_bias(per_channel(30, 40)), out=int8(0.11, -100), **RELU)
one("CONV_2D", q(2, 7, 7, 5), *with_bias(per_channel(8, 3, 3, 5)), out=int8(0.11), kind="Conv2D", **STEP2, **RELU6)
filters = with_bias(per_channel(1, 3, 3, 6, axis=3))
one("DEPTHWISE_CONV_2D", q(1, 6, 6, 6), *filters, out=int8(), kind="DepthwiseConv2D", **STEP1, depthMultiplier=1)
filters = with_bias(per_channel(4, 3, 3, 5))
one("TRANSPOSE_CONV", [1, 6, 6, 4], filters[0], q(1, 3, 3, 5), filters[1], out=int8(), **STEP2)
filters = with_bias(constant(integers(4, 3, 3, 5, dtype="uint8", low=0, high=256), 0.004, 131))
image = q(1, 6, 6, 5, dtype="uint8", zero=120)
one("CONV_2D", image, *filters, out=result("uint8", 0.09, 99), kind="Conv2D", **STEP1)
filters, image = with_bias(per_channel(4, 3, 3, 5), 0.0001, "int64"), q(1, 4, 4, 5, dtype="int16", scale=0.0001, zero=0)
one("CONV_2D", image, *filters, out=result("int16", 0.005), kind="Conv2D", **STEP1, steps=1)
one("BATCH_MATMUL", q(2, 5, 6), q(2, 6, 7, zero=4), out=int8(0.71), kind="BatchMatMul", adjointLhs=False)
for name in each("ADD SUB MUL"):
    one(name, q(20, 10), q(10, scale=0.0313, zero=9), out=int8(0.0871), **RELU)
for name in each("MAX_POOL_2D AVERAGE_POOL_2D"):
    one(name, q(1, 7, 7, 6), out=int8(), kind="Pool2D", filterHeight=2, filterWidth=2, **STEP2)
one("MEAN", q(2, 3, 3, 30), [1, 2], out=int8(0.0213), kind="Reducer", keepDims=True)
one("SOFTMAX", q(20, 5), out=int8(1 / 256, -128), beta=1.0)
one("LOGISTIC", q(200), out=int8(1 / 256, -128))
one("TANH", q(200), out=int8(1 / 128, 0))
one("HARD_SWISH", q(200), out=int8(0.03, -110), steps=1)
one("PAD", q(2, 3), [[1, 0], [0, 2]], out=int8())
one("RESIZE_BILINEAR", q(1, 3, 4, 3), [7, 9], out=int8(), halfPixelCenters=True, steps=1)
pieces = q(2, 9, dtype="uint8", zero=3), q(2, 9, dtype="uint8", scale=0.0313, zero=100)
one("CONCATENATION", *pieces, out=result("uint8", 0.0613, 50), axis=1)
one("FULLY_CONNECTED", x(3, 40), per_channel(6, 40), normal(6), asymmetricQuantizeInputs=True)
one("CONV_2D", x(2, 4, 4, 5), per_channel(3, 3, 3, 5), normal(3), kind="Conv2D", **STEP1)
filters = per_channel(1, 3, 3, 5, axis=3), normal(5)
one("DEPTHWISE_CONV_2D", x(2, 4, 4, 5), *filters, kind="DepthwiseConv2D", **STEP1, depthMultiplier=1)
one("EMBEDDING_LOOKUP", fed(np.int32([3, 0])), per_channel(4, 3))
nibbles = constant(integers(12, dtype="int8", low=-128, high=128), 0.1, type=17, shape=[3, 8])
one("FULLY_CONNECTED", q(2, 8), nibbles, None, out=int8(0.11), keepNumDims=False, steps=1)

# Subgraphs


def doubling():
    """A loop whose axis and limit are passed through it, and whose last result has no type in the file."""

    def ports():
        return [fed(normal(2, 3)), fed(np.int32([1])), fed(np.float32(50)), fed(np.int32([0, 0]))]

    main, test, body = ports(), ports(), ports()
    results, total, more = [result(), result("int32"), result(), result("int32")], result(), result("bool")
    loop = Operator(
        "WHILE", [main[0], [1], main[2], [0, 0]], results, ("While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2})
    )
    sums, squares, counts, reducer = result(), result(), result("int32"), ("Reducer", {"keepDims": True})
    main[0].array = abs(main[0].array)
    tests = [Operator("SUM", [test[0], [0, 1]], [total], ("Reducer", {})), Operator("LESS", [total, test[2]], [more])]
    steps = [Operator("SUM", body[:2], [sums], reducer), Operator("ADD", [body[0], sums], [squares])]
    steps.append(Operator("ADD", [body[3], 1], [counts]))
    return [
        Graph([loop], [main[0], main[2]], results[:1]),
        Graph(tests, test, [more]),
        Graph(steps, body, [squares, body[1], body[2], counts]),
    ]


def unary(name):
    given, found = x(3), result()
    return Graph([Operator(name, [given], [found])], [given], [found])


def calling(name, /, *operands, **options):
    found, table = result(), "If" if name == "IF" else "StableHLOComposite"
    return Graph(
        [Operator(name, operands, [found], (table, options))], [x for x in operands if x.role == "input"], [found]
    )


add("WHILE", doubling())
for flag in (fed(np.array([True])), fed(np.array(False)), constant(np.array(False))):
    add("IF", [calling("IF", flag, x(3), thenSubgraphIndex=1, elseSubgraphIndex=2), unary("EXP"), unary("NEG")])
settings = {"name": "own", "compositeAttributes": list(flexbuffers.Dumps({})), "decompositionSubgraphIndex": 1}
add("STABLEHLO_COMPOSITE", [calling("STABLEHLO_COMPOSITE", x(3), **settings), unary("EXP")])

# The converter's models, which convert.py makes

IMAGES = [[normal(1, 12, 12, 3)], [normal(3, 12, 12, 3)]]
CONVERTED = {
    **{f"mobile_net{form}": IMAGES for form in ("", "_float16", "_dynamic_range", "_int8")},
    "u_net": [[normal(1, 4, 6, 2)], [normal(2, 8, 2, 2)]],
    "transformer": [[integers(1, 3, low=0, high=20)], [integers(2, 6, low=0, high=20)]],
    "recurrent": [[normal(2, 5, 3)]],
    "pruned": [[normal(1, 2, 2, 16)]],
    "collatz": [[np.int32(1)], [np.int32(27)]],
}
CASES |= {name: Case(DATA / f"{name}.tflite", runs) for name, runs in CONVERTED.items()}

# Models with state. These are their first calls, and test_state.py has the later ones.

for name, make in {"RNN": streaming.rnn, "LSTM": streaming.lstm, "SVDF": streaming.svdf}.items():
    add(name, make(random, operator=name))
add("LSTM", streaming.lstm(random, "integer", operator="LSTM", norm=True, projection=True))
add("VAR_HANDLE", streaming.running_total())
