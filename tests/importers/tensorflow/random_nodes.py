"""Random uses of TensorFlow's operators. Each is the operands in order, and the attributes.

An operand that is an array is fed when the graph runs, and any other is a constant in it.
"""

import numpy as np

NODES = {}


def draws(names):
    def register(function):
        NODES.update(dict.fromkeys(names.split(), function))
        return function

    return register


@draws("""Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Log
    Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Tan Tanh
    Softmax LogSoftmax L2Loss ZerosLike Where""")
def unary(s, op):
    return [s.floats(*s.shape(most=9), dtype=s.pick("float32", "float32", "float64"))], {}


@draws("Erf")
def erf(s, op):
    """In float64, TensorFlow gives NaN for an infinity, whose erf is 1 or -1."""
    return [s.pick(s.floats(20), s.finite(20, dtype="float64"))], {}


@draws("LeakyRelu")
def leaky(s, op):
    return [s.floats(*s.shape())], {"alpha": s.pick(0.0, 0.2, -1.0, 3.0)}


@draws("""AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateDiv TruncateMod Maximum Minimum Pow SquaredDifference
    Less LessEqual Greater GreaterEqual""")
def binary(s, op):
    shape, dtype = s.shape(), s.pick("float32", "float32", "float64", "int32", "int64")
    return [s.numbers(*shape, dtype=dtype), s.numbers(*s.broadcastable(shape), dtype=dtype)], {}


@draws("Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py NextAfter")
def binary_of_floats(s, op):
    return [s.floats(*(shape := s.shape(most=9))), s.floats(*s.broadcastable(shape))], {}


@draws("LeftShift RightShift BitwiseAnd BitwiseOr BitwiseXor")
def bitwise(s, op):
    dtype = s.pick("int8", "uint8", "int32", "int64")
    return [s.integers(9, dtype=dtype), s.integers(9, low=-3, high=70, dtype=dtype)], {}


@draws("Equal NotEqual")
def equality(s, op):
    return [s.floats(*s.shape(most=3)), s.floats(*s.shape(most=3))], {"incompatible_shape_error": s.flag()}


@draws("ClipByValue")
def clip(s, op):
    bounds = s.pick([], [20])
    return [s.floats(20), s.floats(*bounds), s.floats(*bounds)], {}


@draws("Cast")
def cast(s, op):
    source, target = s.pick("float64", "float32", "float16"), s.pick("float64", "float32", "float16", "bool")
    if s.int(0, 3) == 0:
        return [s.finite(30, dtype=source) * 9], {"DstT": s.pick("int32", "int64", "int8"), "Truncate": s.flag()}
    return [s.floats(30, dtype=source)], {"DstT": target, "Truncate": s.flag()}


@draws("Bucketize")
def bucketize(s, op):
    return [s.floats(30)], {"boundaries": sorted(s.ordered(4).tolist())}


@draws("Sum Prod Mean Max Min EuclideanNorm")
def reduction(s, op):
    shape = s.ints(s.int(1, 3), s.pick(0, 1, 1), 5)
    axes = sorted({s.int(0, len(shape) - 1) for _ in range(s.int(0, 2))})
    return [s.numbers(*shape, dtype=s.pick("float32", "float32", "int32")), axes], {"keep_dims": s.flag()}


@draws("ArgMax ArgMin")
def position(s, op):
    return [s.floats(*(shape := s.shape(most=20))), s.axis(shape)], {}


@draws("Cumsum Cumprod")
def running(s, op):
    return [s.floats(*(shape := s.shape())), s.axis(shape)], {"exclusive": s.flag(), "reverse": s.flag()}


@draws("SegmentSum SegmentProd SegmentMean SegmentMin SegmentMax")
def segments(s, op):
    return [s.floats(7, *s.shape(0, 1)), np.sort(s.indices(7, size=5))], {}


@draws("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax")
def unsorted_segments(s, op):
    return [s.floats(7, *s.shape(0, 1)), s.indices(7, size=5), 5], {}


@draws("SparseSegmentSum SparseSegmentMean")
def sparse_segments(s, op):
    return [s.floats(5, 2), s.indices(6, size=5), np.sort(s.indices(6, size=4))], {}


@draws("TopKV2")
def top_k(s, op):
    return [s.ordered(*(shape := s.shape(most=12))), s.int(0, shape[-1] + 1)], {}


@draws("InTopKV2")
def in_top_k(s, op):
    return [s.floats(6, 4), s.indices(6, size=4), s.int(0, 4)], {}


@draws("Unique UniqueWithCounts")
def unique(s, op):
    return [s.floats(25)], {}


@draws("ListDiff")
def list_diff(s, op):
    return [s.floats(25), s.floats(25)], {}


@draws("LowerBound UpperBound")
def bound(s, op):
    return [np.sort(s.ordered(2, 9)), s.floats(2, 12)], {}


@draws("InvertPermutation")
def permutation(s, op):
    return [s.pick(s.random.permutation(4).astype("int32"), s.indices(4, size=4))], {}


@draws("DenseBincount")
def bincount(s, op):
    shape, is_binary = s.shape(1, 2), s.flag()
    weights = s.floats(*shape) if s.flag() and not is_binary else s.floats(0)
    return [s.indices(*shape, size=5), s.int(0, 6), weights], {"binary_output": is_binary}


@draws("GatherV2")
def gather(s, op):
    shape = s.shape(2)
    axis = s.int(0, len(shape) - 1)
    batch = s.int(0, axis)
    return [s.floats(*shape), s.indices(*shape[:batch], *s.shape(0, 1), size=shape[axis]), axis], {"batch_dims": batch}


@draws("GatherNd ScatterNd TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax")
def by_coordinates(s, op):
    shape = s.shape()
    depth = s.int(1, len(shape))
    x, indices, updates = s.floats(*shape), s.coordinates(4, shape[:depth]), s.floats(4, *shape[depth:])
    operands = {"GatherNd": [x, indices], "ScatterNd": [indices, updates, shape]}.get(op, [x, indices, updates])
    return operands, {"bad_indices_policy": s.pick("", "DEFAULT", "ERROR", "IGNORE", "IGNORE", "IGNORE")}


@draws("SparseToDense")
def sparse_to_dense(s, op):
    return [s.coordinates(2, [3, 4]), [3, 4], s.floats(2), s.floats()], {"validate_indices": s.flag()}


@draws("OneHot")
def one_hot(s, op):
    return [s.indices(*s.shape(1, 2), size=4), s.int(0, 5), s.floats(), s.floats()], {"axis": s.int(-1, 1)}


@draws("StridedSlice")
def strided_slice(s, op):
    shape = s.shape()
    count = s.int(1, len(shape))
    masks = {f"{name}_mask": s.pick(0, s.int(0, 2**count - 1)) for name in ("begin", "end", "new_axis", "shrink_axis")}
    strides = [s.pick(1, 1, 2, -1, -3) for _ in range(count)]
    bounds = [s.integers(count, low=-7, high=7) for _ in range(2)]
    return [s.floats(*shape), *bounds, strides], masks | {"ellipsis_mask": s.pick(0, 1 << s.int(0, count - 1))}


@draws("Slice")
def slice_(s, op):
    return [s.floats(5, 6), s.integers(2, low=-1, high=4), s.integers(2, low=-2, high=3)], {}


@draws("MirrorPad Pad")
def pad(s, op):
    widths = [s.ints(2, 0, 3) for _ in range(2)]
    return [s.floats(*s.ints(2, 2, 6)), widths], {"mode": s.pick("REFLECT", "SYMMETRIC")} if op == "MirrorPad" else {}


@draws("Roll")
def roll(s, op):
    return [s.floats(*(shape := s.shape())), s.integers(2), [s.axis(shape), s.axis(shape)]], {}


@draws("Range")
def range_(s, op):
    if s.flag():
        return [s.integers(), s.integers(), s.integers(low=-3, high=3)], {}
    return [np.array(value, "float32") for value in (s.int(-9, 9) / 10, s.int(-5, 40) / 10, s.pick(0.1, 0.3, -0.2))], {}


@draws("LinSpace")
def lin_space(s, op):
    return [s.floats(), s.floats(), s.int(0, 9)], {}


@draws("MatrixBandPart")
def band(s, op):
    return [s.floats(*s.shape(2)), s.int(-1, 3), s.int(-1, 3)], {}


@draws("MatrixDiagPartV3")
def diagonal(s, op):
    return [s.floats(*s.shape(2)), s.int(-3, 3), 0.0], {"align": s.pick("LEFT_RIGHT", "RIGHT_LEFT")}


@draws("BatchMatMulV2")
def product(s, op):
    size, attributes = s.int(1, 9), {"adj_x": s.flag(), "adj_y": s.flag()}
    return [s.floats(*s.pick([], [2]), size, size), s.floats(*s.pick([], [1], [2]), size, size)], attributes


@draws("SoftmaxCrossEntropyWithLogits")
def cross_entropy(s, op):
    return [s.floats(4, 3), abs(s.finite(4, 3))], {}


@draws("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(s, op):
    return [s.floats(4, 3), s.indices(4, size=3)], {}


@draws("LRN")
def local_response(s, op):
    return [s.finite(1, 2, 2, s.int(1, 9))], {"depth_radius": s.int(0, 4), "alpha": 0.3, "beta": s.pick(0.5, 0.75, 1.0)}


@draws("FakeQuantWithMinMaxArgs")
def fake_quant(s, op):
    low = s.int(-30, 5) / 10
    attributes = {"min": low, "max": low + s.int(1, 60) / 10, "num_bits": s.int(2, 16), "narrow_range": s.flag()}
    return [s.floats(40)], attributes


def _window(s, rank=2):
    return {"strides": [1, *s.ints(rank, 1, 3), 1], "padding": s.pick("SAME", "VALID")}


@draws("Conv2D DepthwiseConv2dNative")
def convolution(s, op):
    attributes = _window(s)
    if op == "Conv2D":
        attributes["dilations"] = [1, *s.ints(2, 1, 2), 1]
    else:
        attributes["strides"][2] = attributes["strides"][1]
    return [s.floats(2, *s.ints(2, 5, 9), 2), s.finite(*s.ints(2, 1, 3), 2, 3)], attributes


@draws("Conv2DBackpropInput")
def transposed_convolution(s, op):
    attributes, sizes, kernel = _window(s), s.ints(2, 4, 9), s.ints(2, 1, 4)
    reach = np.array(sizes) - (0 if attributes["padding"] == "SAME" else np.array(kernel) - 1)
    given = -(-reach // attributes["strides"][1:3])
    return [[1, *sizes, 2], s.finite(*kernel, 2, 3), s.floats(1, *given, 3)], attributes


@draws("MaxPool AvgPool MaxPool3D AvgPool3D ExtractImagePatches")
def pool(s, op):
    rank = 3 if op.endswith("3D") else 2
    kernel = [1, *s.ints(rank, 1, 4), 1]
    sizes = {"ksizes": kernel, "rates": [1, *s.ints(2, 1, 2), 1]} if op == "ExtractImagePatches" else {"ksize": kernel}
    sample = s.floats if rank == 2 else s.ordered  # in three dimensions, NaN's effect depends on its vector lane
    return [sample(1, *s.ints(rank, 7 if op == "ExtractImagePatches" else 4, 9), s.pick(1, 2, 9))], _window(
        s, rank
    ) | sizes


@draws("ResizeNearestNeighbor ResizeBilinear ResizeBicubic")
def resize(s, op):
    old, new = s.pick((26, 22), (224, 96), s.ints(2, 1, 300), s.ints(2, 1, 300), s.ints(2, 1, 9))
    corners, centres = s.pick((False, False), (True, False), (False, True))
    x, sizes = s.floats(1, s.int(1, 5), old, s.pick(1, 3)), [s.int(1, 7), new]
    if s.flag():
        x, sizes = x.swapaxes(1, 2), sizes[::-1]
    return [x, s.pick(sizes, np.int32(sizes))], {"align_corners": corners, "half_pixel_centers": centres}


@draws("CropAndResize")
def crop(s, op):
    boxes = s.integers(4, 4, low=-2, high=12).astype("float32") / 10
    operands = [s.floats(2, *s.ints(2, 1, 30), 1), boxes, s.indices(4, size=2), s.ints(2, 1, 12)]
    return operands, {"method": s.pick("bilinear", "nearest"), "extrapolation_value": 7.0}


@draws("NonMaxSuppressionV3 NonMaxSuppressionV5")
def suppression(s, op):
    operands = [
        s.integers(12, 4, low=0, high=4).astype("float32"),
        s.floats(12),
        s.int(0, 14),
        s.pick(0.0, 0.25, 0.5, 1.0),
    ]
    return [*operands, s.pick(-np.inf, 0.0, 0.5), *([s.pick(0.0, 0.5)] if op.endswith("5") else [])], {}


@draws("Conv3D Conv3DBackpropInputV2")
def convolution_of_volumes(s, op):
    attributes, sizes, kernel = _window(s, 3), s.ints(3, 3, 7), s.ints(3, 1, 3)
    if op == "Conv3D":
        return [s.finite(1, *sizes, 2), s.finite(*kernel, 2, 3)], attributes
    reach = np.array(sizes) - (0 if attributes["padding"] == "SAME" else np.array(kernel) - 1)
    return [
        [1, *sizes, 2],
        s.finite(*kernel, 2, 3),
        s.finite(1, *-(-reach // attributes["strides"][1:4]), 3),
    ], attributes


@draws("FusedBatchNorm")
def batch_norm(s, op):
    attributes = {"is_training": s.flag(), "epsilon": s.pick(1e-3, 1e-7), "exponential_avg_factor": s.pick(1.0, 0.25)}
    return [s.finite(2, 3, 2, 3), s.floats(3), s.floats(3), s.finite(3), 1e-4 * abs(s.finite(3))], attributes


@draws("SpaceToBatchND BatchToSpaceND")
def blocks(s, op):
    block = s.ints(2, 1, 2)
    return [s.floats(4, *s.ints(2, 2, 6), 1), block, [s.ints(2, 0, 1) for _ in block]], {}


@draws("ReverseSequence")
def reverse_sequence(s, op):
    return [s.floats(3, 4), s.indices(3, size=5)], {"seq_dim": 1}


@draws("UnravelIndex")
def unravel(s, op):
    return [s.integers(4, low=0, high=12), [3, 4]], {}


@draws("DynamicPartition")
def partition(s, op):
    return [s.floats(6, 2), s.indices(6, size=3)], {"num_partitions": 3}


@draws("FakeQuantWithMinMaxVars")
def fake_quant_vars(s, op):
    low = np.array(s.int(-30, 5) / 10, "float32")
    return [s.floats(40), low, np.array(low + s.int(0, 60) / 10, "float32")], {"num_bits": s.int(2, 16)}
