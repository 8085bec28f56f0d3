"""Random nodes of ONNX's operators: sizes, attributes, dtypes and opsets, with NaN and infinity among the inputs.

A generator takes a `Draw` and returns a `Case`. It may draw a node that ONNX Runtime refuses, which is then left out.
"""

import zlib

import numpy as np
from onnx import defs, helper

from tests.importers.onnx.one_node import Case, Fixed

NEWEST_OPSET = 26
FLOATS = ("float32", "float32", "float64")
NUMBERS = (*FLOATS, "float32", "int32", "int64", "uint8", "int8")
NON_FINITE = (np.nan, np.inf, -np.inf)
INFINITE = (np.inf, -np.inf)
GENERATORS = {}

# The operators that get only some of the non-finite numbers, because ONNX Runtime has no one answer for the others.
SPECIALS = {
    # Its vector and scalar kernels disagree, so what a NaN does depends on where in a window it lies.
    "GlobalMaxPool": INFINITE, "MaxRoiPool": INFINITE,
    "MaxPool": (np.inf,),  # besides, only some of its kernels raise -inf to the lowest finite number
    "ReduceLogSumExp": INFINITE,  # NaN beside inf gives NaN along some axes, and inf along others
    "Unique": INFINITE,  # a NaN compares equal to every key of its search tree
    "ml.SVMClassifier": (),  # mlc multiplies by zeros where it skips the other classes' vectors
    "LRN": (),  # its running sum carries a NaN into channels whose windows do not hold it
}  # fmt: skip
SCALAR_ROW = 3  # the most elements that ONNX Runtime is sure to reduce in order, and not in the lanes of a vector


def generates(*operators):
    def register(generator):
        GENERATORS.update(dict.fromkeys(operators, generator))
        return generator

    return register


def ints(values):
    return Fixed(np.array(values, "int64"))


def is_current(operator, opset):
    return defs.has(operator, opset) and not defs.get_schema(operator, opset).deprecated


class Draw:
    """The random choices for one node. They depend only on the operator and the seed."""

    def __init__(self, operator, seed):
        self.operator = operator
        self.rng = np.random.default_rng([zlib.crc32(operator.encode()), seed])
        self.opset = NEWEST_OPSET
        self._attributes = None
        if not operator.startswith("ml."):
            self.opset = self.pick(*[opset for opset in range(7, NEWEST_OPSET + 1) if is_current(operator, opset)])
            self._attributes = defs.get_schema(operator, self.opset).attributes
        self.specials = SPECIALS.get(operator, NON_FINITE) if self.flip() else ()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick(0, 1)

    def between(self, low, high, count=None):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def shape(self, least_rank=1, most_rank=3, longest=6):
        return self.between(1, longest, self.between(least_rank, most_rank))

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.between(0, len(shape)) :]]

    def axis(self, rank):
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.between(1, rank)].tolist()
        return [axis - rank * self.flip() * (self.opset >= 11) for axis in chosen]

    def finite(self, shape, dtype="float32"):
        """Some of the floats are multiples of a half, so that there are zeros and ties."""
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if np.dtype(dtype).kind != "f":
            return np.asarray(self.rng.integers(0 if dtype[0] == "u" else -9, 10, shape), dtype)
        x = 2 * self.rng.normal(size=shape)
        return np.where(self.rng.random(shape) < 0.3, np.round(2 * x) / 2, x).astype(dtype)

    def data(self, shape, dtype="float32", specials=NON_FINITE):
        """Like `finite`, but in every other node about one float in eight is one of the `specials`."""
        x = self.finite(shape, dtype)
        specials = [value for value in specials if value in self.specials]
        if x.dtype.kind != "f" or not specials:
            return x
        return np.where(self.rng.random(shape) < 0.125, self.rng.choice(specials, shape), x).astype(dtype)

    def whole(self, shape, dtype):
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))

    def either(self, values, dtype="int64"):
        """An operand that is an initializer or an input."""
        array = np.array(values, dtype)
        return Fixed(array) if self.flip() else array

    def some(self, **attributes):
        """Each of these attributes, or its default."""
        return {name: value for name, value in attributes.items() if self.rng.random() < 0.7}

    def node(self, *operands, outputs=1, open_axes=5, **attributes):
        """The case, without the attributes that this opset lacks. The first operand's first axes may be dynamic."""
        known = {
            name: value for name, value in attributes.items() if self._attributes is None or name in self._attributes
        }
        operands = list(operands)
        while operands[-1] is None:
            operands.pop()
        dynamic = [axis for axis in range(open_axes) if self.rng.random() < 0.3]
        return Case(self.operator, *operands, outputs=outputs, opset=self.opset, dynamic=dynamic, **known)

    def with_axes(self, x, axes, **attributes):
        """A node whose axes are an attribute in older opsets, and an operand in newer ones."""
        if axes is None:
            return self.node(x, **attributes)
        if "axes" in self._attributes:
            return self.node(x, axes=axes, **attributes)
        return self.node(x, ints(axes), **attributes)


@generates(
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "HardSwish",
    "IsNaN", "Log", "Mish", "Reciprocal", "Round", "Sigmoid", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan",
    "Tanh", "Celu", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Selu", "Shrink", "Swish", "ThresholdedRelu", "IsInf",
)  # fmt: skip
def float_function(draw):
    options = draw.some(
        alpha=draw.pick(0.5, 2.0, -0.5), beta=0.25, gamma=1.5, approximate="tanh", bias=0.5, lambd=1.5,
        detect_negative=draw.flip(), detect_positive=draw.flip(),
    )  # fmt: skip
    return draw.node(draw.data(draw.shape(0), draw.pick(*FLOATS)), **options)


@generates("Abs", "Neg", "Relu", "Sign", "Identity", "NonZero", "Size", "Shape")
def number_function(draw):
    x = draw.data(draw.shape(0), draw.pick(*NUMBERS))
    return draw.node(x, **draw.some(start=draw.between(-4, 4), end=draw.between(-4, 4)))


@generates("Add", "Sub", "Mul", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "PRelu")
def binary(draw):
    shape, dtype = draw.shape(0), draw.pick(*NUMBERS)
    return draw.node(draw.data(shape, dtype), draw.data(draw.broadcastable(shape), dtype))


@generates("Div", "Mod")
def division(draw):
    shape, dtype = draw.shape(0), draw.pick(*NUMBERS)
    divisor = draw.data(draw.broadcastable(shape), dtype)
    if divisor.dtype.kind != "f":
        divisor[divisor == 0] = 3
    return draw.node(draw.data(shape, dtype), divisor, fmod=int(divisor.dtype.kind == "f" or draw.flip()))


@generates("Pow")
def power(draw):
    shape, dtype = draw.shape(), draw.pick(*FLOATS, "int32", "int64")
    if dtype not in FLOATS:
        return draw.node(draw.data(shape, dtype), abs(draw.finite(shape, draw.pick("int32", "int64"))))
    single = draw.either(draw.pick(0, 0.5, -0.5, 1, 2, 3, -1, 1.5), dtype)
    return draw.node(draw.data(shape, dtype), draw.pick(single, draw.data(shape, draw.pick(dtype, "int64"))))


@generates("Max", "Min", "Sum", "Mean")
def variadic(draw):
    shape, dtype = draw.shape(), draw.pick(*FLOATS, "int32")
    return draw.node(*[draw.data(draw.broadcastable(shape), dtype) for _ in range(draw.between(1, 3))])


@generates("And", "Or", "Xor", "Not", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def logic(draw):
    shape, dtype = draw.shape(), draw.pick("int32", "uint8") if "Bitwise" in draw.operator else "bool"
    other = None if draw.operator.endswith("Not") else draw.data(draw.broadcastable(shape), dtype)
    return draw.node(draw.data(shape, dtype), other)


@generates("BitShift")
def shift(draw):
    shape, dtype = draw.shape(), draw.pick("uint8", "uint32", "uint64")
    return draw.node(draw.whole(shape, dtype), draw.finite(shape, dtype) * 9, direction=draw.pick("LEFT", "RIGHT"))


@generates("Where")
def where(draw):
    shape, dtype = draw.shape(), draw.pick(*NUMBERS)
    return draw.node(draw.data(shape, "bool"), *[draw.data(draw.broadcastable(shape), dtype) for _ in range(2)])


@generates("Clip")
def clip(draw):
    dtype = draw.pick(*NUMBERS) if draw.opset >= 12 else "float32"
    x, choices = draw.data(draw.shape(), dtype), (0.0, 1.0, 3.0, *(NON_FINITE if dtype in FLOATS else ()))
    if draw.opset < 11:
        return draw.node(x, **draw.some(min=draw.pick(*choices), max=draw.pick(*choices)))
    return draw.node(x, *[draw.pick(None, draw.either(draw.pick(*choices), dtype)) for _ in range(2)])


@generates("Cast", "CastLike")
def cast(draw):
    """C++ leaves undefined the integer for a float that is out of its range."""
    source, target = (draw.pick(*NUMBERS, "bool", "float16") for _ in range(2))
    x = draw.data(draw.shape(), source)
    if np.dtype(target).kind in "iu" and x.dtype.kind == "f":
        x = draw.finite(x.shape, source)
        x = abs(x) if target == "uint8" else x
    if draw.operator == "CastLike":
        return draw.node(x, draw.finite([1], target), saturate=draw.flip())
    return draw.node(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target)), saturate=draw.flip())


@generates("BitCast")
def bit_cast(draw):
    return draw.node(
        draw.data(draw.shape()), to=helper.np_dtype_to_tensor_dtype(np.dtype(draw.pick("int32", "uint32")))
    )


@generates("Dropout")
def dropout(draw):
    ratio = draw.either(0.25, "float32") if draw.opset >= 12 else None
    return draw.node(draw.data(draw.shape()), ratio, outputs=draw.between(1, 2), ratio=0.25, seed=3)


@generates(
    "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd",
    "ReduceSum", "ReduceSumSquare",
)  # fmt: skip
def reduction(draw):
    shape = draw.shape(1, 3, 3 if draw.operator == "ReduceProd" else 9)
    dtype = draw.pick(*FLOATS, *(() if "Log" in draw.operator else ("int32", "int64")))
    axes = draw.pick(None, draw.axes(len(shape)), draw.axes(len(shape)))
    is_lane_dependent = (
        draw.operator in ("ReduceMax", "ReduceMin") and np.take(shape, axes or range(len(shape))).prod() > SCALAR_ROW
    )
    x = draw.data(shape, dtype, INFINITE if is_lane_dependent else NON_FINITE)
    x = x // 4 if draw.operator == "ReduceProd" and dtype not in FLOATS else x
    return draw.with_axes(x, axes, **draw.some(keepdims=draw.flip(), noop_with_empty_axes=draw.flip()))


@generates("ArgMax", "ArgMin", "Softmax", "LpNormalization", "Flatten")
def along_an_axis(draw):
    x = draw.data(draw.shape(2, 3, 9), draw.pick(*FLOATS))
    options = draw.some(axis=draw.axis(x.ndim), keepdims=draw.flip(), select_last_index=draw.flip(), p=1)
    return draw.node(x, **options)


@generates("Hardmax")
def hardmax(draw):
    x = (
        draw.data([4, draw.between(1, SCALAR_ROW)])
        if draw.flip()
        else draw.data(draw.shape(2, 3, 9), specials=INFINITE)
    )
    return draw.node(x, axis=1)


@generates("LogSoftmax")
def log_softmax(draw):
    """ONNX Runtime's kernel for float64 gives positive logarithms in a row that holds a NaN."""
    shape = draw.shape(2, 3, 9)
    x = draw.pick(draw.data(shape), draw.finite(shape, "float64"))
    return draw.node(x, **draw.some(axis=draw.axis(x.ndim)))


@generates("CumSum", "CumProd")
def running(draw):
    x = draw.data(draw.shape(), draw.pick(*NUMBERS))
    return draw.node(x, ints(draw.axis(x.ndim)), exclusive=draw.flip(), reverse=draw.flip())


@generates("TopK")
def top_k(draw):
    x = draw.data(draw.shape(1, 2, draw.pick(5, 40)), draw.pick(*FLOATS, "int64"))
    axis = draw.axis(x.ndim)
    k = draw.pick(1, draw.between(1, x.shape[axis]))
    count = draw.either([k]) if draw.opset >= 10 else None
    return draw.node(x, count, outputs=2, k=k, axis=axis, largest=draw.flip())


@generates("Unique")
def unique(draw):
    x = np.round(draw.data(draw.shape(1, 2), draw.pick("float32", "int64")) / 3).astype("float32")
    return draw.node(x, outputs=4, sorted=draw.flip(), **draw.some(axis=draw.axis(x.ndim)))


@generates("Reshape")
def reshape(draw):
    x = draw.data(draw.between(0, 4, draw.between(1, 3)))
    sizes = [draw.pick(size, size, 0) for size in draw.rng.permutation(x.shape)] + [1] * draw.flip()
    if draw.flip():
        sizes[draw.between(0, len(sizes) - 1)] = -1
    return draw.node(x, draw.either(sizes), **draw.some(allowzero=draw.flip()))


@generates("Squeeze", "Unsqueeze")
def squeeze(draw):
    shape = draw.shape(1, 4)
    axes = draw.axes(len(shape))
    x = draw.data([1 if axis in np.mod(axes, len(shape)) else size for axis, size in enumerate(shape)])
    return draw.with_axes(x, axes)


@generates("Transpose")
def transpose(draw):
    x = draw.data(draw.shape(1, 4))
    return draw.node(x, **draw.some(perm=draw.rng.permutation(x.ndim).tolist()))


@generates("Expand")
def expand(draw):
    shape = draw.shape()
    return draw.node(draw.data(draw.broadcastable(shape)), draw.either(draw.broadcastable(shape)))


@generates("Tile")
def tile(draw):
    x = draw.data(draw.shape())
    return draw.node(x, draw.either(draw.between(0, 3, x.ndim)))


@generates("Concat")
def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    pieces = [draw.data(shape).take(range(draw.between(0, shape[axis])), axis) for _ in range(draw.between(1, 3))]
    return draw.node(*pieces, axis=axis)


@generates("Split")
def split(draw):
    shape, sizes = draw.shape(), draw.between(0, 4, draw.between(1, 3))
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    if draw.flip():
        return draw.node(draw.data(shape), outputs=len(sizes), axis=axis, num_outputs=len(sizes))
    stated = draw.either(sizes) if draw.opset >= 13 else None
    return draw.node(draw.data(shape), stated, outputs=len(sizes), axis=axis, split=sizes)


@generates("Slice")
def slice_(draw):
    x = draw.data(draw.shape())
    axes = draw.axes(x.ndim)
    starts, ends = ([draw.pick(*draw.between(-8, 8, 6), 2**63 - 1, -(2**63), 2**31 - 1) for _ in axes] for _ in "se")
    if draw.opset < 10:
        return draw.node(x, starts=starts, ends=ends, axes=axes)
    steps = [draw.pick(1, 2, -1, -3) for _ in axes]
    return draw.node(x, draw.either(starts), draw.either(ends), ints(axes), draw.either(steps))


@generates("Pad")
def pad(draw):
    x = draw.data(draw.shape())
    mode = draw.pick("constant", "reflect", "edge", "wrap" if draw.opset >= 19 else "constant")
    axes = draw.axes(x.ndim) if draw.opset >= 18 and draw.flip() else None
    pads, fill = draw.between(-draw.flip(), 3, 2 * len(axes or x.shape)), draw.pick(1.5, np.nan)
    if draw.opset < 11:
        return draw.node(x, mode=mode, pads=pads, value=fill)
    return draw.node(
        x, draw.either(pads), draw.pick(None, draw.either(fill, "float32")), axes and ints(axes), mode=mode
    )


@generates("CenterCropPad")
def center_crop(draw):
    x = draw.data(draw.shape())
    axes = draw.axes(x.ndim)
    return draw.node(x, ints(draw.between(1, 7, len(axes))), axes=axes)


@generates("DepthToSpace", "SpaceToDepth")
def blocks(draw):
    block = draw.between(1, 3)
    factors = [1, block**2, 1, 1] if draw.operator == "DepthToSpace" else [1, 1, block, block]
    return draw.node(
        draw.data(np.multiply(draw.shape(4, 4, 3), factors)), blocksize=block, mode=draw.pick("DCR", "CRD")
    )


@generates("EyeLike", "Trilu")
def diagonals(draw):
    x, k = draw.data(draw.shape(2, 2)), draw.between(-7, 7)
    return draw.node(x, draw.either(k) if draw.operator == "Trilu" else None, k=k, upper=draw.flip())


@generates("ConstantOfShape")
def constant_of_shape(draw):
    value = helper.make_tensor("value", 1, [1], [draw.pick(2.5, *NON_FINITE)])
    return draw.node(draw.either(draw.between(0, 3, 2)), open_axes=0, **draw.some(value=value))


@generates("Range")
def range_(draw):
    dtype = draw.pick(*FLOATS, "int32", "int64")
    step = draw.pick(0.1, 0.3, -0.7, 1 / 3) if dtype in FLOATS else draw.pick(1, 3, -2)
    return draw.node(*[draw.either(bound, dtype) for bound in (*draw.finite([2], dtype), step)])


@generates("Gather", "GatherElements", "Scatter", "ScatterElements")
def by_index(draw):
    x = draw.data(draw.shape())
    axis = draw.axis(x.ndim)
    size = x.shape[axis]
    indices = draw.rng.integers(-size, size, draw.shape(0, 2) if draw.operator == "Gather" else x.shape)
    if draw.operator.startswith("Gather"):
        return draw.node(x, draw.either(indices), axis=axis)
    reduction = draw.pick("none", "add", "mul", "min", "max")
    return draw.node(x, indices, draw.data(x.shape, specials=INFINITE), axis=axis, reduction=reduction)


@generates("GatherND", "ScatterND")
def by_coordinates(draw):
    x = draw.data(draw.shape(2, 4))
    batch = draw.flip() if draw.operator == "GatherND" and draw.opset >= 12 else 0
    sizes = np.array(x.shape[batch : draw.between(batch + 1, x.ndim)])
    indices = draw.rng.integers(-sizes, sizes, (*x.shape[:batch], 4, len(sizes)))
    if draw.operator == "GatherND":
        return draw.node(x, indices, batch_dims=batch)
    updates = draw.data((4, *x.shape[len(sizes) :]), specials=INFINITE)
    return draw.node(x, indices, updates, reduction=draw.pick("none", "add", "mul", "min", "max"))


@generates("OneHot")
def one_hot(draw):
    indices = draw.finite(draw.shape(1, 2), draw.pick("int64", "float32"))
    depth = draw.either(draw.between(1, 6), indices.dtype)
    return draw.node(indices, depth, draw.data([2]), axis=draw.between(-1, indices.ndim))


@generates("Compress")
def compress(draw):
    x = draw.data(draw.shape())
    return draw.node(x, draw.data([draw.between(1, 7)], "bool"), **draw.some(axis=draw.axis(x.ndim)))


@generates("ReverseSequence")
def reverse_sequence(draw):
    x, batch = draw.data(draw.shape(2, 3)), draw.flip()
    lengths = draw.either(draw.between(0, x.shape[1 - batch], x.shape[batch]))
    return draw.node(x, lengths, batch_axis=batch, time_axis=1 - batch)


@generates("TensorScatter")
def tensor_scatter(draw):
    mode = draw.pick("linear", "circular")
    starts = draw.either(draw.between(0, 3 if mode == "linear" else 9, 2))
    return draw.node(draw.data([2, 2, 5, 3]), draw.data([2, 2, 2, 3]), starts, mode=mode)


@generates("MatMul")
def matmul(draw):
    shape, dtype = draw.shape(1, 4), draw.pick(*FLOATS, "int32")
    other = draw.pick([shape[-1]], [*draw.broadcastable(shape[:-2]), shape[-1], draw.between(1, 5)])
    return draw.node(draw.data(shape, dtype), draw.data(other, dtype))


@generates("Gemm")
def gemm(draw):
    m, k, n = draw.shape(3, 3)
    flips_a, flips_b = draw.flip(), draw.flip()
    a, b = draw.data([k, m] if flips_a else [m, k]), draw.data([n, k] if flips_b else [k, n])
    factors = draw.some(alpha=draw.pick(0.5, -2.0), beta=draw.pick(0.0, 0.5))
    c = draw.pick(None, draw.data(draw.broadcastable([m, n])))
    return draw.node(a, b, c, transA=flips_a, transB=flips_b, **factors)


@generates("Einsum")
def einsum(draw):
    equation = draw.pick("ij,jk->ik", "ij,jk", "bij, bjk -> bki", "ii->i", "ij->", "i,j->ij", "ji", "ij,ij->i")
    sizes = dict(zip("bijk", draw.shape(4, 4), strict=True))
    terms = equation.replace(" ", "").split("->")[0].split(",")
    return draw.node(*[draw.data([sizes[letter] for letter in term]) for term in terms], equation=equation)


@generates("Det")
def determinant(draw):
    size = draw.between(1, 4)
    return draw.node(draw.data([*draw.shape(0, 1), size, size], specials=()))


@generates("BlackmanWindow", "HammingWindow", "HannWindow")
def taper(draw):
    return draw.node(draw.either(draw.between(2, 20)), periodic=draw.flip())


@generates("DFT")
def fourier(draw):
    """Which bins an infinity makes NaN depends on how the transform is factored."""
    x, axis = draw.finite([2, *draw.shape(2, 2, 9), draw.between(1, 2)], "float64"), draw.between(1, 2)
    length = draw.pick(None, ints(draw.between(2, 10)))
    kind = draw.pick({}, {"inverse": 1}, {"onesided": 1})
    return draw.node(x, length, ints(axis) if draw.opset >= 20 else None, open_axes=3, axis=axis, **kind)


@generates("STFT")
def short_time(draw):
    length = draw.between(2, 9)
    window = draw.pick(None, draw.finite([length], "float64"))
    step = ints(draw.between(1, 5))
    return draw.node(draw.finite([2, 20, 1], "float64"), step, window, ints(length), open_axes=2, onesided=draw.flip())
