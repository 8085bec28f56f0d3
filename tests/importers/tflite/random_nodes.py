"""Random uses of TFLite's operators. Each is a `Drawn`, in which an operand that is an array is an input."""

from typing import NamedTuple

import numpy as np

from tests.importers.tflite.building import constant, fed, result

NODES = {}


class Drawn(NamedTuple):
    operands: list
    table: str = ""  # of the options
    options: dict = {}  # noqa: RUF012
    outputs: tuple = ("float32",)  # dtypes or tensors
    steps: int = 0  # by which a quantized result may differ, because LiteRT rounds on the way
    is_disputed: bool = False  # whether LiteRT's own kernels and XNNPACK's differ on NaN, infinity or zero


def draws(names):
    def register(function):
        NODES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _table(op):
    return op.title().replace("_", "")


def _activation(s):
    return {"fusedActivationFunction": s.pick(0, 0, 1, 2, 3)}


@draws("""ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT
    SIGN SIN SQRT SQUARE TANH ZEROS_LIKE LOG_SOFTMAX L2_NORMALIZATION""")
def unary(s, op):
    return Drawn(
        [s.floats(*s.shape(most=9))],
        "L2Norm" if op == "L2_NORMALIZATION" else "",
        is_disputed=op in ("EXP", "LOG", "RSQRT"),
    )


@draws("LEAKY_RELU GELU SOFTMAX")
def unary_with_option(s, op):
    options = {"LEAKY_RELU": {"alpha": s.pick(0.0, 0.2, 3.0)}, "GELU": {"approximate": s.flag()}}
    return Drawn([s.floats(*s.shape(most=9))], _table(op), options.get(op, {"beta": s.pick(1.0, 0.5, 2.0)}))


@draws("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE")
def binary(s, op):
    shape, dtype = s.shape(), s.pick("float32", "float32", "int32")
    operands = [s.numbers(*shape, dtype=dtype), s.numbers(*s.broadcastable(shape), dtype=dtype)]
    if op in ("ADD", "SUB", "MUL", "DIV"):
        return Drawn(operands, _table(op), _activation(s), (dtype,))
    return Drawn(operands, outputs=(dtype,))


@draws("ATAN2 PRELU EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def binary_of_floats(s, op):
    shape = s.shape()
    return Drawn([s.floats(*shape), s.floats(*shape)], outputs=("float32" if op in ("ATAN2", "PRELU") else "bool",))


@draws("RIGHT_SHIFT BITWISE_XOR")
def bitwise(s, op):
    dtype = s.pick("int8", "uint8", "int16", "int32")
    return Drawn([s.integers(9, dtype=dtype), s.integers(9, low=-3, high=40, dtype=dtype)], outputs=(dtype,))


@draws("CAST")
def cast(s, op):
    target = s.pick("int32", "int64", "int16", "bool", "float16")
    return Drawn([s.floats(30) if target in ("bool", "float16") else 9 * s.finite(30)], outputs=(target,))


@draws("BUCKETIZE")
def bucketize(s, op):
    return Drawn([s.floats(30)], "Bucketize", {"boundaries": sorted(s.ordered(4).tolist())}, ("int32",))


@draws("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN")
def reduction(s, op):
    shape, dtype = s.shape(most=5), s.pick("float32", "float32", "int32")
    axes = [s.axis(shape) for _ in range(s.int(1, 2))]
    x = s.numbers(*shape, dtype=dtype)
    if op in ("REDUCE_MAX", "REDUCE_MIN") and dtype == "float32":  # there, NaN's effect depends on where it lies
        x = s.ordered(*shape)
    return Drawn([x, axes], "Reducer", {"keepDims": s.flag()}, (dtype,))


@draws("ARG_MAX ARG_MIN")
def position(s, op):
    """Along a last axis that fills a vector, NaN's effect depends on its lane."""
    shape = s.shape(most=20)
    axis = s.int(0, len(shape) - 1)
    sample = s.ordered if axis == len(shape) - 1 and shape[-1] >= 4 else s.floats
    return Drawn([sample(*shape), axis], _table(op), {"outputType": 2}, ("int32",))


@draws("CUMSUM")
def cumsum(s, op):
    return Drawn(
        [s.floats(*(shape := s.shape())), s.axis(shape)], "Cumsum", {"exclusive": s.flag(), "reverse": s.flag()}
    )


@draws("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_MAX")
def unsorted_segments(s, op):
    return Drawn([s.floats(7, 2), s.indices(7, size=5), 5])


@draws("TOPK_V2")
def top_k(s, op):
    return Drawn([s.ordered(*(shape := s.shape(most=12))), s.int(1, shape[-1] + 1)], outputs=("float32", "int32"))


@draws("UNIQUE")
def unique(s, op):
    return Drawn([s.ordered(25)], "Unique", {"idxOutType": 2}, ("float32", "int32"))


@draws("WHERE")
def where(s, op):
    return Drawn([s.floats(*s.shape())], outputs=("int64",))


@draws("GATHER")
def gather(s, op):
    shape = s.shape(2)
    axis = s.int(0, len(shape) - 1)
    batch = s.int(0, axis)
    indices = s.indices(*shape[:batch], 3, size=shape[axis])
    return Drawn([s.floats(*shape), np.minimum(indices, shape[axis] - 1)], "Gather", {"axis": axis, "batchDims": batch})


@draws("GATHER_ND SCATTER_ND")
def by_coordinates(s, op):
    shape = s.shape()
    indices, updates = s.coordinates(4, shape[:1]), s.floats(4, *shape[1:])
    return Drawn([s.floats(*shape), indices] if op == "GATHER_ND" else [indices, updates, shape])


@draws("EMBEDDING_LOOKUP")
def embedding(s, op):
    return Drawn([s.indices(3, size=5), s.floats(5, 2)])


@draws("ONE_HOT")
def one_hot(s, op):
    return Drawn(
        [s.indices(*s.shape(1, 2), size=4), s.int(1, 5), s.floats(), s.floats()], "OneHot", {"axis": s.int(-1, 1)}
    )


@draws("STRIDED_SLICE")
def strided_slice(s, op):
    shape = s.shape()
    masks = {f"{name}Mask": s.pick(0, s.int(0, 2 ** len(shape) - 1)) for name in ("begin", "end")}
    bounds = [s.ints(len(shape), -7, 7) for _ in range(2)]
    return Drawn([s.floats(*shape), *bounds, [s.pick(1, 1, 2, -1, -3) for _ in shape]], "StridedSlice", masks)


@draws("MIRROR_PAD")
def mirror_pad(s, op):
    return Drawn([s.floats(*s.ints(2, 4, 6)), [s.ints(2, 0, 3) for _ in range(2)]], "MirrorPad", {"mode": s.int(0, 1)})


@draws("RANGE")
def range_(s, op):
    if s.flag():
        return Drawn([s.integers(), s.integers(), s.integers(low=-3, high=3)], outputs=("int32",))
    return Drawn([np.array(x, "float32") for x in (s.int(-9, 9) / 10, s.int(-5, 40) / 10, s.pick(0.1, 0.3, -0.2))])


@draws("LOCAL_RESPONSE_NORMALIZATION")
def local_response(s, op):
    options = {"radius": s.int(0, 4), "bias": 1.5, "alpha": 0.3, "beta": s.pick(0.5, 0.75, 1.0)}
    return Drawn([s.finite(1, 2, 2, s.int(1, 9))], _table(op), options)


def _window(s):
    return {"strideH": s.int(1, 3), "strideW": s.int(1, 3), "padding": s.int(0, 1), **_activation(s)}


def _int8(s, *shape):
    return fed(s.integers(*shape, low=-128, high=127, dtype="int8"), s.int(20, 60) / 997, s.int(-30, 30))


def _layer(s, op, shape, filters, channel_axis=0):
    """The input, the weights, the bias and the result. They are floats, or int8 weights between floats, or all int8."""
    form, channels = op.partition("/")[2], filters[channel_axis]
    if not form:
        return s.floats(*shape), constant(s.finite(*filters)), constant(s.finite(channels)), result()
    scales = s.random.uniform(
        0.002, 0.01, s.pick(channels, channels if op == "DEPTHWISE_CONV_2D/hybrid" else 1)
    ).astype("float32")
    weights = constant(s.integers(*filters, low=-127, high=127, dtype="int8"), scales, 0, channel_axis)
    if form == "hybrid":
        return s.finite(*shape), weights, constant(s.finite(channels)), result()
    x = _int8(s, *shape)
    bias = constant(s.integers(channels, low=-999, high=999), np.float32(x.scale) * scales)
    return x, weights, bias, result("int8", s.int(50, 99) / 997, s.int(-30, 30))


@draws("FULLY_CONNECTED FULLY_CONNECTED/hybrid FULLY_CONNECTED/int8")
def dense(s, op):
    *operands, output = _layer(s, op, [*s.shape(1, 2), width := s.int(1, 40)], [s.int(1, 9), width])
    options = {"keepNumDims": s.flag(), "asymmetricQuantizeInputs": s.flag(), **_activation(s)}
    return Drawn(operands, "FullyConnected", options, (output,))


@draws("BATCH_MATMUL BATCH_MATMUL/hybrid")
def product(s, op):
    size = s.int(1, 9)
    options = {"adjointLhs": s.flag(), "adjointRhs": s.flag(), "asymmetricQuantizeInputs": s.flag()}
    if op == "BATCH_MATMUL":
        return Drawn([s.floats(2, size, size), s.floats(*s.pick([], [1], [2]), size, size)], "BatchMatMul", options)
    weights = constant(s.integers(*s.pick([], [2]), size, size, low=-127, high=127, dtype="int8"), 0.01)
    return Drawn([s.finite(2, size, size), weights], "BatchMatMul", options)


@draws("CONV_2D CONV_2D/hybrid CONV_2D/int8 DEPTHWISE_CONV_2D DEPTHWISE_CONV_2D/hybrid DEPTHWISE_CONV_2D/int8")
def convolution(s, op):
    options = _window(s) | {"dilationHFactor": s.int(1, 2), "dilationWFactor": s.int(1, 2)}
    shape, kernel = [2, *s.ints(2, 5, 9), 2], s.ints(2, 1, 3)
    if op.startswith("CONV"):
        *operands, output = _layer(s, op, shape, [3, *kernel, 2])
        return Drawn(operands, "Conv2D", options, (output,))
    *operands, output = _layer(s, op, shape, [1, *kernel, 4], 3)
    return Drawn(operands, "DepthwiseConv2D", options | {"depthMultiplier": 2}, (output,))


@draws("TRANSPOSE_CONV TRANSPOSE_CONV/int8")
def transposed_convolution(s, op):
    options, sizes, kernel = _window(s), s.ints(2, 4, 9), s.ints(2, 1, 4)
    reach = np.array(sizes) - options["padding"] * (np.array(kernel) - 1)
    given = -(-reach // [options["strideH"], options["strideW"]])
    x, weights, bias, output = _layer(s, op, [1, *given, 3], [2, *kernel, 3])
    return Drawn([[1, *sizes, 2], weights, x, bias], "TransposeConv", options, (output,), is_disputed="/" not in op)


@draws("MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D/int8 AVERAGE_POOL_2D/int8")
def pool(s, op):
    options, shape = _window(s) | {"filterHeight": s.int(1, 4), "filterWidth": s.int(1, 4)}, [1, *s.ints(2, 4, 8), 3]
    if "/" not in op:
        return Drawn([s.floats(*shape)], "Pool2D", options, is_disputed=op != "L2_POOL_2D")
    return Drawn([x := _int8(s, *shape)], "Pool2D", options, (result("int8", x.scale, x.zero),))


@draws("RESIZE_NEAREST_NEIGHBOR RESIZE_NEAREST_NEIGHBOR/int8 RESIZE_NEAREST_NEIGHBOR/uint8")
@draws("RESIZE_BILINEAR RESIZE_BILINEAR/int8")
def resize(s, op):
    name, _, dtype = op.partition("/")
    old, new = s.pick((26, 22), (224, 96), s.ints(2, 1, 300), s.ints(2, 1, 300), s.ints(2, 1, 9))
    corners, centres = s.pick((False, False), (True, False), (False, True), ("NEAREST" in op, True))
    shape, sizes = [s.int(1, 5), old], [s.int(1, 7), new]
    if s.flag():
        shape, sizes = shape[::-1], sizes[::-1]
    options = {"alignCorners": corners, "halfPixelCenters": centres}
    if not dtype:
        return Drawn([s.floats(1, *shape, 2), s.pick(sizes, np.int32(sizes))], _table(name), options)
    x = fed(s.integers(1, *shape, 2, low=0, high=255, dtype=dtype), 0.05, 3)
    return Drawn([x, sizes], _table(name), options, (result(dtype, 0.05, 3),), steps=int("BILINEAR" in op))


@draws("QUANTIZE")
def quantize(s, op):
    return Drawn([s.ordered(50)], outputs=(result(s.pick("int8", "uint8"), s.pick(0.05, 1.0, 0.2), s.int(0, 30)),))


@draws("ADD/int8 SUB/int8 MUL/int8 SQUARED_DIFFERENCE/int8")
def quantized_binary(s, op):
    shape, name = s.shape(), op.partition("/")[0]
    table, options = ("", {}) if name == "SQUARED_DIFFERENCE" else (_table(name), _activation(s))
    output = result("int8", s.int(50, 99) / 997, s.int(-30, 30))
    return Drawn([_int8(s, *shape), _int8(s, *s.broadcastable(shape))], table, options, (output,), steps=1)


@draws("ABS/int8 RELU/int8 RELU6/int8 HARD_SWISH/int8 ELU/int8 EXP/int8 QUANTIZE/int8")
def quantized_unary(s, op):
    return Drawn([_int8(s, 60)], outputs=(result("int8", s.int(20, 60) / 997, s.int(-30, 30)),), steps=1)


@draws("MEAN/int8 SUM/int8")
def quantized_reduction(s, op):
    shape, output = s.shape(2, 4), result("int8", s.int(20, 99) / 997, s.int(-30, 30))
    return Drawn([_int8(s, *shape), [s.axis(shape)]], "Reducer", {"keepDims": s.flag()}, (output,), steps=1)


@draws("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def suppression(s, op):
    boxes = s.integers(12, 4, low=0, high=4).astype("float32")
    limits = [s.int(1, 14), s.pick(0.0, 0.25, 0.5, 1.0), s.pick(-np.inf, 0.0, 0.5)]
    if op.endswith("5"):
        return Drawn([boxes, abs(s.finite(12)), *limits, s.pick(0.0, 0.5)], outputs=("int32", "float32", "int32"))
    return Drawn([boxes, s.finite(12), *limits], outputs=("int32", "int32"))


@draws("CONV_3D")
def convolution_of_volumes(s, op):
    options = _window(s) | {"strideD": s.int(1, 3), "dilationDFactor": s.int(1, 2)}
    return Drawn([s.finite(1, *s.ints(3, 5, 7), 2), constant(s.finite(*s.ints(3, 1, 3), 2, 3))], "Conv3D", options)


@draws("SLICE")
def slice_(s, op):
    return Drawn([s.floats(5, 6), s.integers(2, low=0, high=4), s.integers(2, low=-2, high=3)])


@draws("SEGMENT_SUM")
def segment_sum(s, op):
    return Drawn([s.floats(7, 2), np.cumsum([0, *s.ints(6, 0, 1)], dtype="int32")])


@draws("DYNAMIC_UPDATE_SLICE")
def update_slice(s, op):
    return Drawn([s.floats(4, 5), s.floats(*s.ints(2, 1, 4)), s.integers(2, low=-2, high=6)])


@draws("SOFTMAX/int8 LOGISTIC/int8 TANH/int8 L2_NORMALIZATION/int8 LOG_SOFTMAX/int8")
def quantized_with_fixed_scale(s, op):
    name = op.partition("/")[0]
    scale, zero = {"SOFTMAX": (1 / 256, -128), "LOGISTIC": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127)}.get(
        name, (1 / 128, 0)
    )
    table, options = {"SOFTMAX": ("Softmax", {"beta": 1.0}), "L2_NORMALIZATION": ("L2Norm", {})}.get(name, ("", {}))
    return Drawn([_int8(s, 4, s.int(1, 20))], table, options, (result("int8", scale, zero),), steps=1)


@draws("MAXIMUM/int8 MINIMUM/int8 PRELU/int8 GREATER/int8 EQUAL/int8")
def quantized_choice(s, op):
    x = _int8(s, 40)
    other = _int8(s, 40)
    if op.startswith(("MAX", "MIN")):
        other.scale, other.zero = x.scale, x.zero
    output = "bool" if op.startswith(("GREATER", "EQUAL")) else result("int8", x.scale, x.zero)
    return Drawn([x, other], outputs=(output,), steps=int(op.startswith("PRELU")))


@draws("PAD/int8 LEAKY_RELU/int8")
def quantized_keeping_scale(s, op):
    x = _int8(s, 4, 9)
    output = (result("int8", x.scale, x.zero),)
    if op == "PAD/int8":
        return Drawn([x, [s.ints(2, 0, 3) for _ in range(2)]], outputs=output)
    return Drawn([x], "LeakyRelu", {"alpha": s.pick(0.1, 0.3)}, output, steps=1)
