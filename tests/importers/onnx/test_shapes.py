"""Sizes and bounds that are known only at run time. Each model is imported once and compared with ONNX Runtime."""

import numpy as np
import pytest

import mlc
from tests.importers.onnx.graphs import assert_as_onnx_runtime, compiler, evaluator, floats, ints, model

BIG = 2**63 - 1
HEADS = """g (float[b, t, 12] x) => (float[?, ?, ?] y)
<int64 i = {0}, int64 j = {1}, int64[1] k = {0}, int64[2] rest = {3, -1}> {
    shape = Shape (x)
    batch = Gather (shape, i)
    time = Gather (shape, j)
    rows = Mul (batch, time)
    listed = Unsqueeze (rows, k)
    target = Concat <axis = 0> (listed, rest)
    y = Reshape (x, target)
}"""
PROGRAMS = {
    "a chain of shape operators": (HEADS, 21, [(floats(2, 3, 12),), (floats(1, 1, 12),)]),
    "reshape to sizes that are data": (
        "g (float[a, b, c] x, int64[3] s) => (float[?, ?, ?] y) { y = Reshape (x, s) }",
        21,
        [(floats(2, 3, 4), s) for s in ([4, 3, 2], [0, -1, 2], [-1, 0, 0], [1, 1, -1])],
    ),
    "slice by data": (
        """g (float[n, 2] x, int64[1] a, int64[1] b, int64[1] c) => (float[?, 2] y) <int64[1] k = {0}> {
            y = Slice (x, a, b, k, c)
        }""",
        21,
        [
            (floats(n, 2), [a], [b], [c])
            for n in (1, 5)
            for a in (-9, -2, 0, 3, BIG)
            for b in (-BIG - 1, -1, 2, 9)
            for c in (-2, -1, 1, 3, BIG)
        ],
    ),
    "slice backwards from before the start": (
        """g (float[n] x) => (float[?] y) <int64[1] a = {-4}, int64[1] b = {-99}, int64[1] k = {0}, int64[1] c = {-1}> {
            y = Slice (x, a, b, k, c)
        }""",
        21,
        [(floats(n),) for n in (1, 3, 4, 7)],
    ),
    "halves of a size that may be negative": (
        """g (float[n] x) => (int64[1] q, int64[1] r, float[?] y) <int64[1] five = {5}, int64[1] two = {2}> {
            n = Shape (x)
            d = Sub (n, five)
            q = Div (d, two)
            r = Mod (d, two)
            y = Slice (x, q, n)
        }""",
        21,
        [(floats(n),) for n in (0, 2, 4, 8)],
    ),
    "pad and crop by data": (
        """g (float[a, b] x, int64[4] p) => (float[?, ?] y, float[?, ?] z) <float v = {7}> {
            y = Pad (x, p, v)
            z = Pad <mode = "reflect"> (x, p)
        }""",
        21,
        [(floats(4, 5), p) for p in ([1, 0, 2, 3], [-1, 2, 1, -2], [0, 0, 0, 0])],
    ),
    "expand as PyTorch writes it": (
        """g (float[1, m] x, float[n] z) => (float[?, ?] y) <int64[1] keep = {-1}, int64[2] ones = {1, 1}> {
            n = Shape (z)
            stated = Concat <axis = 0> (n, keep)
            kept = Equal (stated, keep)
            target = Where (kept, ones, stated)
            y = Expand (x, target)
        }""",
        21,
        [(floats(1, 3), floats(2)), (floats(1, 1), floats(4))],
    ),
    "uneven pieces": (
        "g (float[n] x) => (float[?] a, float[?] b, float[?] c) { a, b, c = Split <num_outputs = 3> (x) }",
        21,
        [(floats(n),) for n in (3, 5, 7)],
    ),
    "reductions of nothing": (
        """g (float[n, 2] x) => (float[2] a, float[2] b, float[2] c) <int64[1] k = {0}> {
            a = ReduceMax <keepdims = 0> (x, k)
            b = ReduceProd <keepdims = 0> (x, k)
            c = ReduceLogSumExp <keepdims = 0> (x, k)
        }""",
        21,
        [(floats(n, 2),) for n in (0, 1, 9)],
    ),
    "sizes that depend on the data": (
        """g (float[n] x) => (int64[1, ?] at, float[?] best, float[?] distinct, int64[?] inverse) {
            positive = Relu (x)
            at = NonZero (positive)
            k = Shape <start = 1> (at)
            best, _ = TopK (x, k)
            whole = Round (x)
            distinct, firsts, inverse = Unique <sorted = 0> (whole)
        }""",
        21,
        [(floats(n),) for n in (4, 9)],
    ),
    "ranges and tiles": (
        """g (float a, float b, float c, int64[1] r) => (float[?] y) { line = Range (a, b, c)  y = Tile (line, r) }""",
        21,
        [(0, 1, 0.3, [2]), (5, 1, -1.5, [1]), (1, 0, 1, [3])],
    ),
    "the attributes of opset 9": (
        """g (float[n, 3, 2] x) => (float[?, ?, ?] y, float[?] s, float[?, ?, ?] p, float[?, ?, ?] q) {
            cut = Slice <starts = [1], ends = [99], axes = [0]> (x)
            wide = Pad <pads = [1, 0, 0, 0, 1, 0], value = 0.5> (cut)
            clipped = Clip <min = -0.5> (wide)
            y = Softmax (clipped)
            s = ReduceSum <axes = [1, 2], keepdims = 0> (x)
            p, q = Split <axis = 1, split = [1, 2]> (x)
        }""",
        9,
        [(floats(n, 3, 2),) for n in (2, 4)],
    ),
    "determinants": (
        "g (float[2, n, n] x) => (float[2] y) { y = Det (x) }",
        21,
        [(floats(2, 4, 4),), (floats(2, 1, 1),), (np.ones((2, 3, 3)),), ([[[0, 1], [1, 0]]] * 2,)],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("prepare", [evaluator, pytest.param(compiler, marks=pytest.mark.slow)])
def test_program(name, prepare):
    text, opset, runs = PROGRAMS[name]
    assert_as_onnx_runtime(model(text, opset), runs, prepare)


def test_shape_operators_leave_nothing_behind():
    """The one check is that b * t is not a 0 that would copy b."""
    module = mlc.load(model(HEADS))
    assert module.outputs[0].shape[1:] == (3, 4)
    words = [word for word in str(module).split() if word.startswith(("ten.", "ctl.")) and word != "ten.dim"]
    assert words == ["ctl.check", "ten.reshape"]


@pytest.mark.parametrize(("pads", "wanted"), [([-4, 2], [9]), ([2, -4], [9]), ([-1, 1], [2, 3, 9]), ([-2, -1], [])])
def test_pad_may_cut_more_than_there_is(pads, wanted):
    stated = f"<int64[2] p = {{{pads[0]}, {pads[1]}}}, int64 v = {{9}}>"
    constant = mlc.load(model(f"g (int64[n] x) => (int64[?] y) {stated} {{ y = Pad (x, p, v) }}"))
    fed = mlc.load(model("g (int64[n] x, int64[2] p) => (int64[?] y) <int64 v = {9}> { y = Pad (x, p, v) }"))
    assert evaluator(constant)({"x": ints([1, 2, 3])})[0].tolist() == wanted
    assert evaluator(fed)({"x": ints([1, 2, 3]), "p": ints(pads)})[0].tolist() == wanted


@pytest.mark.parametrize("sizes", [[5, 1, 1], [-1, -1, 24], [-2, -3, 4], [5, -1, 1]])
def test_sizes_that_do_not_fit_raise(sizes):
    run = evaluator(mlc.load(model(PROGRAMS["reshape to sizes that are data"][0])))
    with pytest.raises(mlc.ShapeError, match=r"node 'y' \(Reshape\)"):
        run({"x": floats(2, 3, 4), "s": ints(sizes)})


@pytest.mark.parametrize("length", [7, 67, 400, "n"])
def test_fourier_transforms(length):
    """A long static length is split into factors, unless it is prime."""
    text = f"""g (float[1, {length}, 2] x) => (float y, float z) {{ y = DFT (x)  z = DFT <inverse = 1> (x) }}"""
    x = floats(1, 12 if length == "n" else length, 2)
    signal = x.astype("float64") @ [1, 1j]
    for found, wanted in zip(
        evaluator(mlc.load(model(text)))({"x": x}), (np.fft.fft(signal), np.fft.ifft(signal)), strict=True
    ):
        np.testing.assert_allclose(found @ [1, 1j], wanted, rtol=1e-6)


def test_the_log_of_a_sum_of_exponentials_is_accurate_and_overflows():
    text = """g (float[n, 2] x) => (float[n] y) <int64[1] k = {1}> {
        e = Exp (x)
        s = ReduceSum <keepdims = 0> (e, k)
        y = Log (s)
    }"""
    x = np.array([[0, -20], [80, 80], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [-3, 1]], "float32")
    with np.errstate(invalid="ignore"):
        wanted = np.logaddexp(*x.astype("float64").T)
    np.testing.assert_allclose(evaluator(mlc.load(model(text)))({"x": x})[0], wanted, rtol=1e-6)
    assert_as_onnx_runtime(model(text), [([[200, 200], [88.5, 88.5], [-200, -200]],)], evaluator)
