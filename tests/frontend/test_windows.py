"""Convolutions, pools and resize, against plain loops and ONNX's reference."""

import itertools

import numpy as np
import pytest

import mlc
from mlc.lowering.cpu import pipelines

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype("float32")


def each(value, rank):
    return list(value) if isinstance(value, tuple | list) else [value] * rank


def pairs(padding, lengths, spans, strides):
    if padding == "same":
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(lengths, spans, strides, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    return [each(item, 2) for item in each(0 if padding == "valid" else padding, len(lengths))]


def looped_conv(x, w, stride=1, padding=0, dilation=1, groups=1):
    stride, dilation = np.array(each(stride, x.ndim - 2)), np.array(each(dilation, x.ndim - 2))
    spans = (np.array(w.shape[2:]) - 1) * dilation + 1
    x = np.pad(x.astype("float64"), [(0, 0), (0, 0), *pairs(padding, x.shape[2:], spans, stride)])
    out = np.zeros((len(x), len(w), *((x.shape[2:] - spans) // stride + 1)))
    for at, tap in itertools.product(np.ndindex(out.shape[2:]), np.ndindex(w.shape[2:])):
        pixels = x[:, :, *(at * stride + tap * dilation)].reshape(len(x), groups, -1)
        weights = w[:, :, *tap].reshape(groups, -1, w.shape[1])
        out[:, :, *at] += np.einsum("ngi,goi->ngo", pixels, weights).reshape(len(x), -1)
    return out


def looped_conv_transpose(x, w, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    stride, dilation = np.array(each(stride, x.ndim - 2)), np.array(each(dilation, x.ndim - 2))
    lengths, spans = np.array(x.shape[2:]), (np.array(w.shape[2:]) - 1) * dilation + 1
    low, high = np.array(pairs(padding, lengths * stride, spans, stride)).T
    sizes = lengths * stride if padding == "same" else (lengths - 1) * stride + spans - low - high + output_padding
    out = np.zeros((len(x), w.shape[1] * groups, *sizes))
    for at, tap in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(w.shape[2:])):
        if ((target := at * stride + tap * dilation - low) >= 0).all() and (target < sizes).all():
            pixels, weights = x[:, :, *at].reshape(len(x), groups, -1), w[:, :, *tap].reshape(groups, -1, w.shape[1])
            out[:, :, *target] += np.einsum("ngi,gio->ngo", pixels, weights).reshape(len(x), -1)
    return out


def looped_pool(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, count_include_pad=None):
    """The maximum, or the mean if count_include_pad is given."""
    kernel, lengths = np.array(each(kernel_size, x.ndim - 2)), np.array(x.shape[2:])
    stride, dilation = np.array(each(stride or kernel_size, len(kernel))), np.array(each(dilation, len(kernel)))
    spans = (kernel - 1) * dilation + 1
    low, high = np.array(pairs(padding, lengths, spans, stride)).T
    counts = (lengths + low + high - spans + ceil_mode * (stride - 1)) // stride + 1
    counts -= ceil_mode * ((counts - 1) * stride >= lengths + low)
    out = np.zeros((*x.shape[:2], *counts))
    for at in np.ndindex(*counts):
        places = [at * stride + tap * dilation - low for tap in np.ndindex(*kernel)]
        values = [x[:, :, *place] for place in places if (place >= 0).all() and (place < lengths).all()]
        count = sum((place < lengths + high).all() for place in places) if count_include_pad else len(values)
        out[:, :, *at] = np.max(values, 0) if count_include_pad is None else np.sum(values, 0) / count
    return out


CONVS = [
    ((1, 3, 9, 20), (8, 3, 3, 3), {"padding": 1}),
    ((2, 4, 19, 23), (6, 2, 3, 2), {"stride": (2, 1), "padding": ((1, 0), (2, 3)), "dilation": (1, 2), "groups": 2}),
    ((2, 3, 10, 17), (6, 1, 3, 3), {"stride": 2, "padding": "same", "groups": 3}),
    ((3, 5, 6, 6), (7, 5, 1, 1), {"stride": 2, "padding": "valid"}),
    ((2, 3, 300), (9, 3, 5), {"padding": "same", "dilation": 2}),
    ((1, 2, 4, 5, 6), (5, 2, 2, 3, 2), {"stride": (1, 2, 1), "padding": (0, 1, 1)}),
    ((1, 40, 17, 19), (5, 40, 3, 3), {"padding": 1}),
]
TRANSPOSED = [
    ((2, 4, 5, 6), (4, 3, 4, 3), {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}),
    ((1, 3, 4, 5), (3, 5, 2, 2), {"stride": 2}),
    ((1, 3, 4, 5), (3, 1, 3, 1), {"stride": 2, "padding": "same", "groups": 3}),
    ((2, 2, 7), (2, 3, 3), {"stride": 3, "dilation": 2, "padding": [(2, 0)], "output_padding": 2}),
    ((1, 2, 2, 3, 2), (2, 2, 2, 3, 1), {"stride": (2, 1, 2)}),
]
POOLS = [
    ((2, 3, 9, 20), {"kernel_size": 3, "stride": 2, "padding": 1}),
    ((1, 2, 7, 8), {"kernel_size": (2, 3), "padding": (1, 1), "ceil_mode": True}),
    ((1, 2, 18, 19), {"kernel_size": 3, "stride": 1, "padding": "same"}),
    ((2, 2, 11), {"kernel_size": 2, "stride": 3, "dilation": 2, "ceil_mode": True}),
    ((1, 1, 4, 5, 6), {"kernel_size": 2, "padding": "same"}),
]
CASES = [
    *((mlc.conv, looped_conv, [x, w], options) for x, w, options in CONVS),
    *((mlc.conv_transpose, looped_conv_transpose, [x, w], options) for x, w, options in TRANSPOSED),
    *((mlc.max_pool, looped_pool, [x], options) for x, options in POOLS),
    *((mlc.avg_pool, looped_pool, [x], {**o, "count_include_pad": c}) for x, o in POOLS for c in (False, True)),
]
NAMES = [f"{case[0].__name__}-{position}" for position, case in enumerate(CASES)]
QUICK = {0, 2, 7, 12}  # compiled in every run
COMPILED = [pytest.param(*c, marks=() if i in QUICK else pytest.mark.slow, id=NAMES[i]) for i, c in enumerate(CASES)]


def assert_close(found, expected):
    assert found.dtype == np.float32 and found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=5e-5)


@pytest.mark.parametrize(("function", "looped", "shapes", "options"), CASES, ids=NAMES)
def test_at_once(function, looped, shapes, options):
    arrays = [normal(*shape) for shape in shapes]
    assert_close(function(*arrays, **options), looped(*arrays, **options))


@pytest.mark.any_target
@pytest.mark.parametrize(("function", "looped", "shapes", "options"), COMPILED[:17] + COMPILED[18::3])
def test_compiled(function, looped, shapes, options):
    arrays = [normal(*shape) for shape in shapes]
    assert_close(mlc.jit(lambda *a: function(*a, **options))(*arrays), looped(*arrays, **options))


@pytest.mark.any_target
@pytest.mark.parametrize(("function", "looped", "shapes", "options"), COMPILED[:14:2] + COMPILED[7:21:6])
def test_one_compilation_serves_all_sizes(function, looped, shapes, options):
    (_, channels, *lengths), weights = shapes[0], [normal(*shape) for shape in shapes[1:]]
    spec = mlc.Spec((None, channels, *[None] * len(lengths)), "float32")
    compiled = mlc.jit(lambda x: function(x, *weights, **options), specs=[spec])
    for more in (0, 1):
        x = normal(1 + more, channels, *[length + more for length in lengths])
        assert_close(compiled(x), looped(x, *weights, **options))


def test_patches_are_never_stored():
    specs = mlc.Spec((1, 16, 20, 20), "float32"), mlc.Spec((32, 16, 3, 3), "float32")
    ir = mlc.jit(lambda x, w: mlc.conv(x, w, padding=1)).trace(*specs).ir.clone()
    pipelines.run(ir, [step() for step in pipelines.TO_LOOPS])
    reserved = [op.exprs.data[0][0].value for op in ir.walk() if op.name == "loop.reserve"]
    assert set(reserved) == {32 * 16 * 3 * 3, 16 * 22 * 22, 32 * 20 * 20}  # the weights, the image and the result


def test_other_dtypes_and_vmap():
    x, w = rng.integers(-99, 0, (3, 2, 2, 9), "int32"), rng.integers(-99, 99, (4, 2, 3), "int32")
    layer = mlc.vmap(lambda x: (mlc.conv(x, w, stride=2), mlc.max_pool(x.astype("int8"), 2, padding=1)))
    products, maxima = mlc.jit(layer)(x)
    assert (products.dtype, maxima.dtype) == (np.int32, np.int8)
    assert np.array_equal(products, [looped_conv(item, w, stride=2) for item in x])
    assert np.array_equal(maxima, [looped_pool(item, 2, padding=1) for item in x])


TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
KERNELS = [
    *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    *({"mode": mode, "antialias": antialias} for mode in ("linear", "cubic") for antialias in (0, 1)),
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
]


def onnx_resize(x, options, **inputs):
    onnx = pytest.importorskip("onnx", "1.24")  # older references place corners differently
    from onnx.reference import ReferenceEvaluator

    node = onnx.helper.make_node(
        "Resize", ["x", *(n * (n in inputs) for n in ("roi", "scales", "sizes"))], ["y"], **options
    )
    return ReferenceEvaluator(node).run(None, {"x": x, "": None} | {k: np.array(v) for k, v in inputs.items()})[0]


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_resize(transformation):
    x = normal(4, 8)
    for kernel in KERNELS:
        options = {"coordinate_transformation_mode": transformation, **kernel}
        assert_close(mlc.resize(x, (9, 3), **options), onnx_resize(x, options, sizes=[9, 3]))
        assert_close(mlc.resize(x, (6, 3), scales=[1.7, 0.45], **options), onnx_resize(x, options, scales=[1.7, 0.45]))


def test_resize_crops():
    x = normal(4, 8)
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    expected = onnx_resize(x, options, sizes=[3, 5], roi=[0.4, -0.3, 1.2, 0.8])
    assert_close(mlc.jit(lambda x: mlc.resize(x, (3, 5), roi=[(0.4, 1.2), (-0.3, 0.8)], **options))(x), expected)


@pytest.mark.parametrize("options", [{}, pytest.param({"mode": "cubic", "antialias": 1}, marks=pytest.mark.slow)])
def test_resize_to_traced_sizes(options):
    specs = [mlc.Spec((None, None), "float32"), mlc.Spec((), "int64")]
    compiled = mlc.jit(lambda x, n: mlc.resize(x, (n, 2 * x.shape[1]), **options), specs=specs)
    for x, n in ((normal(9, 3), 2), (normal(2, 5), 7)):
        assert_close(compiled(x, n), onnx_resize(x, options, sizes=[n, 2 * x.shape[1]]))


def test_resized_integers_round_and_saturate():
    x = np.uint8([0, 0, 255, 255])
    expected = onnx_resize(x.astype("float32"), {"mode": "cubic"}, sizes=[9]).round().clip(0, 255)
    assert (found := mlc.resize(x, 9, mode="cubic")).dtype == np.uint8 and np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mlc.conv(x, np.ones((2, 3, 1, 1))), "input has 4 channels, but its weights in 1 group.* for 3"),
        (lambda x: mlc.conv(x, np.ones((3, 2, 1, 1)), groups=2), "of size 3, into 2 groups"),
        (lambda x: mlc.conv(x, np.ones((2, 4, 1))), "has rank 4, but its weights have rank 3"),
        (lambda x: mlc.conv(x, np.ones((2, 4, 3, 3)), dilation=3), "spans 7 elements does not fit axis 2, which has 5"),
        (lambda x: mlc.conv(x, np.ones((2, 4, 0, 1))), "a kernel's size must be at least 1"),
        (lambda x: mlc.conv_transpose(x, np.ones((4, 1, 1, 1)), padding=3), "leaves an axis of size -1"),
        (lambda x: mlc.max_pool(x, 2, stride=0), "stride must be from 1"),
        (lambda x: mlc.max_pool(x, (2, 2, 2)), "kernel_size has 3 items, but there are 2 spatial axes"),
        (lambda x: mlc.avg_pool(x, 2, padding=-1), "padding cannot be negative"),
        (lambda x: mlc.avg_pool(x, 2, padding="full"), "padding='full' is not supported"),
        (lambda x: mlc.resize(x[:, :, :0], (2, 2)), "cannot resize the empty axis 2"),
        (lambda x: mlc.resize(x, (2, 2), scales=[1]), "2 sizes, but scales has 1"),
        (lambda x: mlc.resize(x, 2, scales=[0]), "a scale must be positive"),
    ],
)
def test_errors(call, message):
    with pytest.raises(mlc.Error, match=message):
        mlc.jit(call)(normal(1, 4, 5, 5))
