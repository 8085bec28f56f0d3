"""Random nodes of the operators that are the layers of a network. `random_nodes` has the others."""

import numpy as np

from tests.importers.onnx.one_node import Fixed
from tests.importers.onnx.random_nodes import INFINITE, NON_FINITE, generates, ints

SCALES = (1 / 3, 0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 1, 1.1, 1.2, 1.5, 5 / 3, 2, 2.3, 3)
TRANSFORMATIONS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def window_options(draw, kernel):
    rank = len(kernel)
    options = draw.some(
        strides=draw.between(1, draw.pick(2, 3, 6), rank), dilations=draw.between(1, draw.between(1, 2), rank)
    )
    if draw.flip():
        return options | {"pads": [draw.between(0, size - 1) for size in kernel * 2]}
    return options | draw.some(auto_pad=draw.pick("VALID", "SAME_UPPER", "SAME_LOWER"))


@generates("MaxPool", "AveragePool", "LpPool")
def pool(draw):
    kernel = draw.shape(1, 3, 4)
    x = draw.data([2, 2, *draw.between(1, 8, len(kernel))])
    options = draw.some(ceil_mode=draw.flip(), count_include_pad=draw.flip(), storage_order=1, p=draw.between(1, 3))
    options |= window_options(draw, kernel)
    if max(options.get("dilations", [1])) > 1:  # leave out the kinds of dilated pool that mlc refuses
        is_average = draw.operator == "AveragePool"
        options.pop("ceil_mode" if is_average else "pads", None)
        if is_average or np.greater(options.get("strides", 1), kernel).any():
            options.pop("auto_pad", None)
    outputs = draw.between(1, 2) if draw.operator == "MaxPool" and draw.opset >= 8 else 1
    return draw.node(x, outputs=outputs, kernel_shape=kernel, **options)


@generates("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(draw):
    return draw.node(draw.data(draw.shape(3, 5, 4)), **draw.some(p=draw.between(1, 3)))


@generates("MaxUnpool")
def max_unpool(draw):
    x = draw.data([1, 2, 2, 3])
    indices = draw.rng.permutation(48)[: x.size].reshape(x.shape)
    shape = draw.pick(None, ints([1, 2, 5, 7]))
    return draw.node(x, indices, shape, kernel_shape=[2, 2], strides=[2, 2])


@generates("Conv", "ConvTranspose")
def convolution(draw):
    kernel, groups = draw.shape(1, 2, 3), draw.between(1, 2)
    x = draw.data([2, 2 * groups, *draw.between(3, 7, len(kernel))])
    options = window_options(draw, kernel) | draw.some(kernel_shape=kernel)
    if draw.operator == "Conv":
        w = draw.finite([3 * groups, 2, *kernel])
    else:
        w, strides = draw.finite([2 * groups, 3, *kernel]), options.get("strides", [1] * len(kernel))
        options |= draw.some(output_padding=[draw.between(0, stride - 1) for stride in strides])
        if draw.between(0, 3) == 0:
            options["output_shape"] = (np.multiply(x.shape[2:], strides) - draw.flip()).tolist()
    bias = draw.pick(None, draw.finite([3 * groups]))
    return draw.node(x, draw.either(w, "float32"), bias, group=groups, **options)


@generates("Col2Im")
def col2im(draw):
    image, block, stride, pad = draw.between(3, 6, 2), draw.between(1, 3, 2), draw.between(1, 2), draw.flip()
    count = np.prod([(size + 2 * pad - k) // stride + 1 for size, k in zip(image, block, strict=True)])
    x = draw.data([2, 2 * np.prod(block), count])
    return draw.node(x, ints(image), ints(block), strides=[stride] * 2, pads=[pad] * 4)


@generates("DeformConv")
def deform_conv(draw):
    offsets, mask = draw.finite([1, 8, 3, 4]), draw.pick(None, draw.finite([1, 4, 3, 4]))
    operands = draw.data([1, 2, 4, 5], specials=()), draw.finite([3, 2, 2, 2]), offsets, draw.finite([3]), mask
    return draw.node(*operands, **draw.some(kernel_shape=[2, 2]))


@generates("Resize", "Upsample")
def resize(draw):
    mode = draw.pick("nearest", "nearest", "linear", "cubic" if draw.opset >= 11 else "nearest")
    dtype = draw.pick("float32", "float32", "float32", "uint8", "int32")
    antialias = int(mode != "nearest" and dtype == "float32") * draw.flip()
    shape = [draw.between(1, 2), 2, *draw.between(1, 40 if mode == "nearest" else 9, 2)]
    scales = [1, 1, *[draw.pick(*SCALES[8 if draw.operator == "Upsample" else 0 :]) for _ in range(2)]]
    sizes = draw.between(1, 40, 2)
    # ONNX Runtime then multiplies some pixels by a weight of 0 that mlc does not read, or the other way round.
    has_idle_taps = mode != "nearest" and (antialias or 1 in scales[2:] or np.equal(sizes, shape[2:]).any())
    x = draw.data(shape, specials=() if has_idle_taps else NON_FINITE)
    x = x if dtype == "float32" else draw.whole(shape, "uint8").astype(dtype)
    if draw.opset < 9:
        return draw.node(x, mode=mode, scales=[float(scale) for scale in scales])
    if draw.opset < 11:
        return draw.node(x, draw.either(scales, "float32"), mode=mode)
    extra = "half_pixel_symmetric" if draw.opset >= 19 else "tf_half_pixel_for_nn" if draw.opset < 13 else "asymmetric"
    options = {"mode": mode, "coordinate_transformation_mode": draw.pick(*TRANSFORMATIONS, extra)}
    options |= draw.some(nearest_mode=draw.pick(*ROUNDINGS), cubic_coeff_a=-0.5, extrapolation_value=7.0)
    if mode != "nearest":
        options |= {"antialias": antialias, "exclude_outside": draw.flip() * (mode == "cubic")}
    roi = draw.either([0, 0, draw.pick(0, 0.1, -0.2), 0.3, 1, 1, draw.pick(1, 0.7), draw.pick(0.9, 1.2)], "float32")
    if draw.flip():
        return draw.node(x, roi, draw.either(scales, "float32"), **options)
    no_scales = Fixed(np.zeros(0, "float32")) if draw.opset < 13 else None
    if draw.opset < 18 or options["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return draw.node(x, roi, no_scales, draw.either([*shape[:2], *sizes]), **options)
    policy = draw.pick("stretch", "not_larger", "not_smaller")
    return draw.node(x, None, None, draw.either(sizes), axes=[2, 3], keep_aspect_ratio_policy=policy, **options)


@generates("GridSample")
def grid_sample(draw):
    x = draw.data([2, 2, *draw.between(1, 6, 2)], specials=())
    prefix = "bi" if draw.opset < 20 else ""
    mode, padding = (
        draw.pick("nearest", prefix + "linear", prefix + "cubic"),
        draw.pick("zeros", "border", "reflection"),
    )
    return draw.node(x, draw.finite([2, 3, 4, 2]) / 2, mode=mode, padding_mode=padding, align_corners=draw.flip())


@generates("AffineGrid")
def affine_grid(draw):
    rank = draw.between(2, 3)
    size = ints([2, 1, *draw.between(1, 4, rank)])
    return draw.node(draw.data([2, rank, rank + 1], specials=()), size, align_corners=draw.flip())


def boxes(draw, count):
    corners = abs(draw.finite([count, 2]))
    return np.concatenate([corners, corners + abs(draw.finite([count, 2]))], 1)


@generates("RoiAlign")
def roi_align(draw):
    options = draw.some(
        mode=draw.pick("avg", "max"), output_height=2, output_width=3, sampling_ratio=draw.between(0, 2),
        spatial_scale=draw.pick(0.5, 2.0), coordinate_transformation_mode="output_half_pixel",
    )  # fmt: skip
    return draw.node(draw.finite([2, 2, 5, 6]), boxes(draw, 3), np.array(draw.between(0, 1, 3)), **options)


@generates("MaxRoiPool")
def max_roi_pool(draw):
    regions = np.insert(boxes(draw, 3), 0, draw.between(0, 1, 3), 1)
    x = draw.data([2, 2, 5, 6])
    return draw.node(x, regions, pooled_shape=draw.between(1, 3, 2), spatial_scale=draw.pick(0.5, 1.0))


@generates("NonMaxSuppression")
def suppression(draw):
    images, classes = draw.between(1, 2, 2)
    limits = draw.either([draw.between(0, 9)]), draw.either([draw.pick(0, 0.1, 0.5)], "float32")
    least = draw.pick(None, draw.either([0], "float32"))
    scores = draw.data([images, classes, 8], specials=INFINITE)
    return draw.node(boxes(draw, images * 8).reshape(-1, 8, 4), scores, *limits, least, center_point_box=draw.flip())


@generates("BatchNormalization", "InstanceNormalization", "GroupNormalization")
def channel_normalization(draw):
    x = draw.data([2, 4, *draw.between(3, 5, draw.between(1, 2))])
    count = 2 if draw.operator == "GroupNormalization" and draw.opset < 21 else 4
    parameters = [draw.finite([count]) for _ in range(2)]
    if draw.operator == "BatchNormalization":
        parameters += [draw.finite([4]), abs(draw.finite([4])) + 0.5]
    return draw.node(x, *parameters, num_groups=2, **draw.some(epsilon=0.01, momentum=0.5))


@generates("LayerNormalization", "RMSNormalization")
def layer_normalization(draw):
    """The mean of a row with an infinity is left out: ONNX Runtime's running mean makes it NaN unless it comes last."""
    x = draw.data(draw.between(3, 6, draw.between(1, 3)))
    axis = draw.axis(x.ndim)
    if draw.operator == "RMSNormalization":
        return draw.node(x, draw.finite(x.shape[axis:]), axis=axis, **draw.some(epsilon=0.01))
    scale, bias = draw.finite(x.shape[axis:]), draw.pick(None, draw.finite(x.shape[axis:]))
    return draw.node(x, scale, bias, outputs=1 if np.isinf(x).any() else 3, axis=axis, **draw.some(epsilon=0.01))


@generates("LRN", "MeanVarianceNormalization")
def other_normalization(draw):
    options = draw.some(alpha=0.1, beta=0.5, bias=2.0, axes=draw.pick([2, 3], [0, 1, 2, 3]))
    return draw.node(draw.data(draw.between(2, 5, 4)), size=draw.pick(1, 3, 5), **options)


@generates("RNN", "GRU", "LSTM")
def recurrent(draw):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[draw.operator]
    direction = draw.pick("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, width, hidden = draw.shape(4, 4, 3)
    shapes = [ways, gates * hidden, width], [ways, gates * hidden, hidden], [ways, 2 * gates * hidden]
    operands = [draw.finite([steps, batch, width]), *[draw.finite(shape) / 4 for shape in shapes]]
    operands.append(draw.pick(None, np.array(draw.between(0, steps, batch), "int32")))
    optional = [[ways, batch, hidden]] + [[ways, batch, hidden], [ways, 3 * hidden]] * (draw.operator == "LSTM")
    operands += [draw.pick(None, draw.finite(shape) / 4) for shape in optional]
    options = draw.some(clip=0.75, linear_before_reset=draw.flip(), input_forget=draw.flip())
    if draw.flip():
        names = "Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSigmoid", "LeakyRelu", "Elu", "ScaledTanh"
        count = ways * functions
        options["activations"] = [draw.pick(*names) for _ in range(count)]
        options |= {f"activation_{name}": (draw.rng.random(count) + 0.1).tolist() for name in ("alpha", "beta")}
    outputs = 3 if draw.operator == "LSTM" else 2
    return draw.node(*operands, outputs=outputs, direction=direction, hidden_size=hidden, **options)


@generates("Attention")
def attention(draw):
    queries, keys, shared = draw.between(1, 4), draw.between(1, 4), draw.between(1, 2)
    operands = [draw.finite([2, heads, length, 4]) for heads, length in ((2, queries), (shared, keys), (shared, keys))]
    options = draw.some(is_causal=draw.flip(), scale=0.3, softcap=2.0)
    if draw.flip():
        operands = [x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for x in operands]
        options |= {"q_num_heads": 2, "kv_num_heads": shared}
    mask = draw.data([queries, keys], draw.pick("bool", "float32"), specials=(-np.inf,))
    return draw.node(*operands, draw.pick(None, mask), **options)


@generates("RotaryEmbedding")
def rotary(draw):
    rotated = draw.pick(4, 8)
    tables = [draw.finite([6, rotated // 2]) for _ in range(2)]
    positions = draw.rng.integers(0, 6, (2, 3))
    return draw.node(draw.data([2, 2, 3, 8]), *tables, positions, interleaved=draw.flip(), rotary_embedding_dim=rotated)


@generates("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(draw):
    x, weights = draw.finite([3, 4, 2]), draw.pick(None, abs(draw.finite([4])) + 1)
    options = draw.some(reduction=draw.pick("none", "sum"), ignore_index=1)
    return draw.node(x, draw.rng.integers(0, 4, (3, 2)), weights, **options)


@generates("QuantizeLinear", "DequantizeLinear")
def quantization(draw):
    shape, dtype = draw.shape(2, 3), draw.pick("uint8", "int8", "int16" if draw.opset >= 21 else "uint8")
    axis = draw.axis(len(shape))
    each = [shape[axis]] if draw.opset >= 13 and draw.flip() else []
    scale = np.asarray(draw.rng.choice([0.01, 0.1, 0.5, 1], each), "float32")
    x = draw.data(shape) if draw.operator == "QuantizeLinear" else draw.whole(shape, dtype)
    return draw.node(x, scale, draw.finite(each, dtype), axis=axis, saturate=draw.flip())


@generates("DynamicQuantizeLinear")
def dynamic_quantization(draw):
    return draw.node(draw.finite(draw.shape()) * draw.pick(0, 1, 1, 100), outputs=3)


@generates("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv")
def integer_product(draw):
    is_convolution = "Conv" in draw.operator
    shapes = ([1, 2, 5, 6], [3, 2, 2, 3]) if is_convolution else ([draw.between(1, 5), 6], [6, 3])
    options = window_options(draw, [2, 3]) | draw.some(kernel_shape=[2, 3])
    a, b = (draw.whole(shape, "uint8") for shape in shapes)
    a_zero, b_zero, y_zero = (draw.whole([], "uint8") for _ in range(3))
    if draw.operator.endswith("Integer"):
        return draw.node(a, b, a_zero, b_zero, **options)
    a_scale, b_scale, y_scale = (np.array(scale, "float32") for scale in (0.03, 0.07, draw.pick(0.3, 1.1)))
    return draw.node(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero, **options)
