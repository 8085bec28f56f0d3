"""Matrix products and convolutions with all that is fused around them. The numbers are small, so sums are exact."""

import dataclasses

import numpy as np
import pytest

import mlc
from mlc.base import target
from mlc.lowering.cpu import pipelines
from tests.helpers import assert_same, check_function, dynamic_spec, sample


def lowered(function, *arguments, until="fuse"):
    ir = mlc.jit(function).trace(*arguments).ir.clone()
    names = [step.name for step in pipelines.TO_LOOPS]
    pipelines.run(ir, [step() for step in pipelines.TO_LOOPS[: names.index(until) + 1]])
    return ir


def kernels(function, *arguments):
    """The names of each kernel's ops."""
    fusions = [op for op in lowered(function, *arguments).walk() if op.name == "ten.fusion"]
    return [[inner.name.removeprefix("ten.") for inner in op.body.block.ops] for op in fusions]


def conv(x, w, stride=1, padding=0, dilation=1, groups=1):
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    spans = [(n - 1) * dilation + 1 for n in w.shape[2:]]
    patches = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[
        :, :, ::stride, ::stride, ::dilation, ::dilation
    ]
    patches = patches.reshape(len(x), groups, -1, *patches.shape[2:])
    y = np.einsum("ngchwij,gocij->ngohw", patches, w.reshape(groups, -1, *w.shape[1:]))
    return y.reshape(len(x), -1, *y.shape[3:])


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (7, 37, 5, "float32"),
        (301, 530, 141, "float32"),
        (50, 300, 19, "float64"),
        pytest.param(13, 270, 33, "float16", marks=pytest.mark.slow),
        pytest.param(29, 61, 40, "int32", marks=pytest.mark.slow),
        pytest.param(3, 700, 300, "int8", marks=pytest.mark.slow),
    ],
)
def test_each_way_of_reading_the_operands(m, k, n, dtype):
    a, b = sample(dtype, m, k), sample(dtype, k, n)
    want = (a.astype("float32") @ b.astype("float32")).astype(dtype) if dtype == "float16" else a @ b

    def products(a, b, a_t, b_t, weights=b):
        return a @ b, a_t.T @ b_t.T, -a @ -b, a @ weights

    for got in mlc.jit(products)(a, b, a.T.copy(), b.T.copy()):
        assert_same(got, want, signed_zeros=False)


def test_one_compilation_serves_every_size():
    weights = sample("float32", 300, 21)
    specs = [mlc.Spec(("m", "k"), "float32"), mlc.Spec(("n", "k"), "float32"), mlc.Spec(("m", 300), "float32")]
    products = mlc.jit(lambda a, b, x: (np.maximum(a @ b.T, 1), x @ weights), specs=specs)
    for m, k, n in [(0, 3, 4), (2, 0, 3), (1, 1, 1), (5, 9, 17), (295, 261, 131)]:
        a, b, x = sample("float32", m, k), sample("float32", n, k, seed=1), sample("float32", m, 300)
        assert_same(products(a, b, x), (np.maximum(a @ b.T, 1), x @ weights), signed_zeros=False)


def test_an_epilogue_shares_the_product_s_kernel():
    def layer(xp, x, w, bias, residual):
        y = (x @ w + bias).reshape(5, 9, 23) + residual
        return xp.pad(xp.where(y > 0, y, y / 4).astype("int32"), [(1, 2), (0, 1), (3, 0)], constant_values=7)

    shapes = [(45, 300), (300, 23), (23,), (5, 9, 23)]
    arguments = [sample("float32", *shape) for shape in shapes]
    assert len(kernels(lambda *values: layer(mlc, *values), *arguments)) == 1
    check_function(layer, *arguments)


def test_a_product_that_is_also_used_elsewhere_is_stored():
    def program(xp, x, w):
        y = x @ w
        z = y * 2 + x
        return z @ w + z, y.T, z - z.max(1, keepdims=True)

    check_function(program, sample("int64", 40, 40), sample("int64", 40, 40, seed=1))


def test_an_epilogue_does_not_write_over_an_operand_of_its_product():
    def program(xp, x, w):
        return xp.fori_loop(0, 3, lambda _, h: (h @ w + h) % 7, x)

    check_function(program, sample("int32", 30, 200), sample("int32", 200, 200))


def test_weights_are_packed_before_a_loop():
    def program(h, w):
        return mlc.fori_loop(0, 9, lambda _, h: np.tanh(h @ w.T), h)

    ir = lowered(program, sample("float32", 8, 70), sample("float32", 70, 70))
    (keep,) = (op for op in ir.walk() if op.name == "ten.keep")
    assert keep.parent_op().parent_op().name == "func.func"


def test_what_may_raise_stays_in_its_loop():
    def program(x, y, trips):
        return mlc.fori_loop(0, trips, lambda _, v: v + np.exp(y).max(), x)

    x, y = sample("float32", 40), np.zeros(0, "float32")
    compiled = mlc.jit(program, specs={"y": dynamic_spec(y, "n")})
    assert_same(compiled(x, y, 0), x)
    with pytest.raises(mlc.Error, match="no elements"):
        compiled(x, y, 1)


def network(convolve, x):
    first, second, depthwise = sample("int32", 24, 3, 3, 3), sample("int32", 24, 24, 3, 3), sample("int32", 24, 1, 3, 3)
    y = np.maximum(convolve(x, first, stride=2, padding=1) + sample("int32", 24, 1, 1), 0) % 5
    y = (y + convolve(y, second, padding=2, dilation=2)) % 5
    y = convolve(y, depthwise, padding=1, groups=24) % 5
    y = np.concatenate([y, y[:, 3:11] * y.max((2, 3), keepdims=True)[:, :8]], 1)
    y = convolve(y, sample("int32", 20, 16, 2, 1), groups=2) % 5
    return convolve(y, sample("int32", 9, 20, 1, 1))


@pytest.mark.parametrize("is_dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_network(is_dynamic):
    x = sample("int32", 2, 3, 21, 18)
    specs = [mlc.Spec(("n", 3, "h", "w") if is_dynamic else x.shape, x.dtype)]
    assert_same(mlc.jit(lambda x: network(mlc.conv, x), specs=specs)(x), network(conv, x))


def test_layers_keep_their_channels_last():
    def layers(x):
        for seed in range(3):
            x = np.maximum(mlc.conv(x, sample("float32", 32, 32, 3, 3, seed=seed), padding=1), 0)
            x = mlc.conv(x, sample("float32", 32, 1, 3, 3, seed=seed), padding=1, groups=32)
        return mlc.max_pool(x, 2)

    *inner, last = (op for op in lowered(layers, sample("float32", 1, 32, 12, 12)).walk() if op.name == "ten.fusion")
    assert {op.results[0].type.get_shape()[-1] for op in inner} == {32}
    assert last.results[0].type.get_shape() == (1, 32, 6, 6)


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize(("m", "k", "n", "dtype"), [(49, 700, 200, "float32"), (17, 530, 131, "float64")])
def test_panels_of_weights_are_prefetched_among_the_multiplications(m, k, n, dtype, vector_bytes):
    x, weights = sample(dtype, m, k), sample(dtype, k, n)
    module = mlc.jit(lambda x: x @ weights).trace(x)
    with target.lowering_for(dataclasses.replace(target.host(), vector_bytes=vector_bytes)):
        ir = module.ir.clone()
        pipelines.run(ir, [step() for step in pipelines.TO_LOOPS])
        assert_same(mlc.compile(module)(x), x @ weights, signed_zeros=False)
    hints = [op for op in ir.walk() if op.name == "loop.prefetch"]
    assert {any(op.name == "math.fma" for op in hint.parent.ops) for hint in hints} == {True}
