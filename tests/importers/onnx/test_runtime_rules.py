"""Where a file means what ONNX Runtime makes of it, and the specification says less or something else."""

import numpy as np
import onnxruntime
import pytest

import mlc
from mlc.importers.onnx import OPERATORS
from mlc.importers.onnx.node import Rule
from tests.importers.onnx import one_node
from tests.importers.onnx.graphs import assert_as_onnx_runtime, compiler, evaluator, floats, model
from tests.importers.onnx.one_node import Case, evaluated, fixed, whole

BOTH_WAYS = pytest.mark.parametrize("prepare", [evaluator, pytest.param(compiler, marks=pytest.mark.slow)])


def runtime_results(case):
    return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, case.feeds)


@pytest.mark.parametrize("transformation", ["asymmetric", "half_pixel", "align_corners", "half_pixel_symmetric"])
@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor", "round_prefer_ceil", "ceil"])
def test_mlc_resize_picks_the_same_pixels(transformation, rounding):
    options = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
    for old, new in ((26, 22), (224, 96), (30, 10), (20, 6), (14, 46)):
        x = np.arange(old, dtype="float32")
        (wanted,) = runtime_results(Case("Resize", x, None, None, fixed([new], "int64"), **options))
        np.testing.assert_array_equal(mlc.resize(x, new, **options), wanted)


@BOTH_WAYS
@pytest.mark.parametrize(("rounding", "transformation"), [("floor", "asymmetric"), ("round_prefer_ceil", "half_pixel")])
def test_nearest_resize_by_run_time_scales(rounding, transformation, prepare):
    text = f"""g (float[n] x, float[1] scales) => (float[m] y) {{
        y = Resize <nearest_mode = "{rounding}", coordinate_transformation_mode = "{transformation}"> (x, "", scales)
    }}"""
    runs = [(np.arange(size), [scale]) for size in (20, 30, 97) for scale in (1 / 3, 0.1, 0.2, 0.3, 0.8, 1.2, 2.3)]
    assert_as_onnx_runtime(model(text), runs, prepare)


def test_a_nan_stays_in_its_own_image():
    x = floats(2, 1, 3, 3)
    x[1] = np.nan
    case = Case("Resize", x, None, None, np.array([2, 1, 5, 5]), mode="linear")
    one_node.assert_as_onnx_runtime(case.model, case.feeds, evaluated)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiased_integers_are_within_one_step(mode):
    """ONNX Runtime rounds its weights to fixed point."""
    case = Case("Resize", whole("uint8", 1, 2, 9, 12), None, fixed([1, 1, 0.6, 0.4]), mode=mode, antialias=1)
    (found,), (wanted,) = evaluated(mlc.load(case.model), case.feeds), runtime_results(case)
    np.testing.assert_allclose(found.astype(int), wanted.astype(int), rtol=0, atol=1, strict=True)


@BOTH_WAYS
@pytest.mark.parametrize("opset", [12, 19])
@pytest.mark.parametrize("pool", ["MaxPool <", "LpPool <", "AveragePool <", "AveragePool <count_include_pad = 1,"])
def test_a_kernel_may_overhang_a_small_input(pool, opset, prepare):
    text = f"g (float[1, 1, h, w] x) => (y) {{ y = {pool} kernel_shape = [5, 2], strides = [3, 2]> (x) }}"
    assert_as_onnx_runtime(model(text, opset), [(floats(1, 1, height, 4),) for height in range(1, 10)], prepare)


def test_a_kernel_cannot_overhang_by_two_strides():
    text = "g (float[1, 1, n] x) => (y) { y = MaxPool <kernel_shape = [7], strides = [2]> (x) }"
    with pytest.raises(mlc.ShapeError, match="spans 7 elements does not fit axis 2, which has 3"):
        evaluator(mlc.load(model(text)))({"x": floats(1, 1, 3)})


@BOTH_WAYS
@pytest.mark.parametrize("operator", ["Conv (x, w)", "LpPool (x)"])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_with_a_stride_beyond_the_kernel(operator, mode, prepare):
    node = operator.replace(" ", f' <kernel_shape = [1], strides = [7], auto_pad = "{mode}"> ', 1)
    text = f"g (float[1, 1, n] x) => (y) <float[1, 1, 1] w = {{2}}> {{ y = {node} }}"
    assert_as_onnx_runtime(model(text), [(floats(1, 1, size),) for size in range(5, 16)], prepare)


@BOTH_WAYS
def test_top_k_and_clip_with_nan(prepare):
    text = """g (float[n] x, float low, float high) => (largest, indices, clipped) <int64[1] k = {5}> {
        largest, indices = TopK (x, k)
        clipped = Clip (x, low, high)
    }"""
    x = [1, np.nan, -0.0, np.inf, 0, -np.nan, -np.inf, -2]
    assert_as_onnx_runtime(model(text), [(x, np.nan, 0.5), (x, 0.5, np.nan), (x, 2, 1)], prepare)


@BOTH_WAYS
def test_the_mean_of_an_empty_axis(prepare):
    text = "g (float[2, n] x) => (y) <int64[1] axes = {1}> { y = ReduceMean (x, axes) }"
    assert_as_onnx_runtime(model(text), [(floats(2, size),) for size in (0, 3)], prepare)


RESHAPE = """g (float[{shape}] x, float[n] z) => (y) <int64[1] rest = {{-1}}> {{
    size = Shape (z)
    sizes = Concat <axis = 0> (size, rest)
    y = Reshape (x, sizes)
}}"""


@BOTH_WAYS
@pytest.mark.parametrize("shape", ["2, 6", "a, b"])
def test_a_computed_zero_copies_the_size(shape, prepare):
    runs = [(floats(2, 6), floats(size)) for size in (0, 1, 3)]
    assert_as_onnx_runtime(model(RESHAPE.format(shape=shape)), runs, prepare)


@BOTH_WAYS
def test_a_zero_that_is_one_of_the_inputs_own_sizes(prepare):
    runs = [(floats(2, size), floats(size)) for size in (0, 3)]
    assert_as_onnx_runtime(model(RESHAPE.format(shape="m, n")), runs, prepare)


def test_a_zero_that_would_change_a_static_size_raises():
    module = mlc.load(model(RESHAPE.format(shape="2, n")))
    assert module.outputs[0].shape[1] == 2
    with pytest.raises(mlc.ShapeError, match="size for axis 0 is 0, which copies"):
        evaluator(module)({"x": floats(2, 0), "z": floats(0)})


def exported_squeezes(shape, axes, result, last="Neg (v{})"):
    """What PyTorch's exporter writes for a chain of x.squeeze(axis) on dynamic axes."""
    nodes = [
        f"""axis{k} = Constant <value_ints = [{axis}]> ()
        shape{k} = Shape (v{k})
        size{k} = Gather (shape{k}, axis{k})
        is_one{k} = Equal (size{k}, one)
        v{k + 1} = If (is_one{k}) <then_branch = t () => (a{k}) {{ a{k} = Squeeze (v{k}, axis{k}) }},
                                   else_branch = e () => (b{k}) {{ b{k} = Identity (v{k}) }}>
        """
        for k, axis in enumerate(axes)
    ]
    header = f"g (float[{shape}] v0) => ({result} y) <int64[1] one = {{1}}, float[2] row = {{1, 2}}>"
    return model(f"{header} {{ {''.join(nodes)} y = {last.format(len(axes))} }}")


@BOTH_WAYS
@pytest.mark.parametrize(
    ("proto", "shape"),
    [
        (exported_squeezes("n, 3", [0], "float[3]"), (1, 3)),
        (exported_squeezes("n, 3", [0], "float[n, 3]"), (2, 3)),
        (exported_squeezes("n, 3", [0], "", "Concat <axis = 0> (v{}, row)"), (1, 3)),
        (exported_squeezes("3, a, b, c", [3, 2, 1], "float[3]"), (3, 1, 1, 1)),
        (exported_squeezes("a, 3, b", [2, 0], "float[a, 3]"), (2, 3, 1)),
        (exported_squeezes("a, 3, b", [2, 0], "float[3, b]"), (1, 3, 2)),
        (model("g (float[n, 3] x) => (float[3] y) { y = Squeeze (x) }"), (1, 3)),
    ],
    ids=["output", "not squeezed", "next node", "three axes", "first of two", "second of two", "without axes"],
)
def test_a_squeeze_of_a_dynamic_axis_takes_the_branch_that_fits(proto, shape, prepare):
    assert_as_onnx_runtime(proto, [(floats(*shape),)], prepare)


def test_the_branch_that_was_left_out_raises():
    with pytest.raises(mlc.ShapeError, match="compiled only for its then_branch"):
        evaluator(mlc.load(exported_squeezes("n, 3", [0], "float[3]")))({"v0": floats(2, 3)})


def test_an_error_that_no_branch_mends_is_reported():
    with pytest.raises(mlc.AxisError, match="Softmax"):
        mlc.load(exported_squeezes("n, 3", [0], "", "Softmax <axis = 5> (v{})"))


def test_an_attribute_that_no_rule_reads_is_refused_unless_it_is_the_default(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Elu", Rule(lambda node, x: x))
    assert mlc.load(Case("Elu", floats(3), alpha=1.0, _note=7).model).outputs[0].dtype == "float32"
    with pytest.raises(mlc.UnsupportedError, match=r"(?s)attribute alpha=0.5 is not supported.*node 'y0' \(Elu\)"):
        mlc.load(Case("Elu", floats(3), alpha=0.5).model)


def test_kernel_shape_must_be_that_of_the_weights():
    with pytest.raises(mlc.ShapeError, match="the weights and kernel_shape differ"):
        mlc.load(Case("Conv", floats(1, 1, 5), floats(1, 1, 2), kernel_shape=[3]).model)
