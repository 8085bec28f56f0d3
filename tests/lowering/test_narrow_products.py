"""Products of bytes and of weights that are widened in registers, against NumPy, for each kind of CPU."""

import dataclasses

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import mlc
from mlc.base import target
from mlc.importers.operators import packed
from mlc.lowering.tensor import narrow_products
from tests.helpers import assert_same, sample

rng = np.random.default_rng(0)
slow = pytest.mark.slow


def integers(dtype, *shape, most=255):
    """Half of them are at the ends of the range, where a sum of pairs in 16 bits would saturate."""
    low, high = max(np.iinfo(dtype).min, -most), min(np.iinfo(dtype).max, most)
    ends = rng.choice([low, high], shape)
    return np.where(rng.random(shape) < 0.5, ends, rng.integers(low, high, shape)).astype(dtype)


def centred(x, zero):
    return x.astype("int32") - (zero.astype("int32") if hasattr(zero, "astype") else zero)


def rows_of(x):
    return mlc.Spec(("rows", *x.shape[1:]), x.dtype)


@pytest.fixture(params=["uint8", "int8", "int16"])
def left_dtype(request, monkeypatch):
    """Each form of the kernel runs on any CPU, with its instruction spelled out where the CPU lacks it."""
    monkeypatch.setattr(narrow_products, "_left_dtype", lambda is_small: np.dtype(request.param))


@pytest.mark.parametrize(
    "a_dtype, w_dtype, most, depth, n",
    [
        ("uint8", "int8", 64, 1100, 37),
        ("int8", "uint8", 255, 70, 16),
        pytest.param("uint8", "int8", 255, 2051, 150, marks=slow),
        pytest.param("uint8", "uint8", 255, 5, 3, marks=slow),
        pytest.param("int8", "int8", 65, 64, 300, marks=slow),
    ],
)
def test_constant_weights(left_dtype, a_dtype, w_dtype, most, depth, n):
    a, w = integers(a_dtype, 160, depth), integers(w_dtype, depth, n, most=most)
    a_zero, w_zero = integers(a_dtype), integers(w_dtype, n) * (w_dtype == "uint8")

    def layer(a, a_zero):
        return centred(a, a_zero) @ centred(mlc.constant(w), mlc.constant(w_zero))

    compiled = mlc.jit(layer, specs={"a": rows_of(a)})
    for rows in (0, 1, 2, 7, 160):
        assert_same(compiled(a[:rows], a_zero), centred(a[:rows], a_zero) @ centred(w, w_zero))


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=slow)])
def test_weights_that_are_arguments(left_dtype, dynamic):
    def product(a, a_zeros, w, w_zeros):
        return centred(a, a_zeros) @ centred(w, w_zeros)

    operands = (
        integers("uint8", 2, 9, 75),
        integers("uint8", 2, 9, 1),
        integers("int8", 2, 75, 21),
        integers("int8", 21),
    )
    specs = {"a": mlc.Spec((2, 9, "k"), "uint8"), "w": mlc.Spec((2, "k", 21), "int8")} if dynamic else {}
    assert_same(mlc.jit(product, specs=specs)(*operands), product(*operands))


def test_a_zero_point_for_each_term(left_dtype):
    a, zeros, w = integers("uint8", 9, 40), integers("uint8", 40), integers("int8", 40, 20)
    assert_same(mlc.jit(lambda a, zeros: centred(a, zeros) @ mlc.constant(w))(a, zeros), centred(a, zeros) @ w)


@pytest.mark.parametrize("channels", [3, pytest.param(8, marks=slow), pytest.param(127, marks=slow)])
@pytest.mark.parametrize("zero_shape", [(), pytest.param((2, 1, 1, 1), marks=slow)])
def test_a_convolution_is_padded_with_its_zero_point(left_dtype, channels, zero_shape):
    x, zero, w = (
        integers("uint8", 2, channels, 9, 8),
        integers("uint8", *zero_shape),
        integers("int8", 20, channels, 3, 3),
    )
    found = mlc.jit(lambda x, zero: mlc.conv(centred(x, zero), centred(mlc.constant(w), 0), padding=1))(x, zero)
    patches = sliding_window_view(np.pad(centred(x, zero), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    assert_same(found, np.einsum("nchwij,ocij->nohw", patches, w.astype("int32")))


def with_features(cpu, *features):
    machine = target.cpu(cpu)
    return dataclasses.replace(machine, features=",".join([machine.features, *features]))


@pytest.mark.parametrize(
    "machine, most, instruction",
    [
        (with_features("x86-64-v3"), 64, "vpmaddubsw"),
        (with_features("x86-64-v3"), 65, "vpmaddwd"),
        (with_features("x86-64-v3", "+avxvnni"), 128, "vpdpbusd"),
        (with_features("x86-64-v4", "+avx512vnni"), 128, "vpdpbusd"),
        (with_features("aarch64", "+dotprod"), 128, "sdot"),
        pytest.param(with_features("x86-64-v2"), 64, "pmaddubsw", marks=slow),
        pytest.param(with_features("x86-64-v4"), 64, "vpmaddubsw", marks=slow),
    ],
)
def test_each_cpu_gets_its_own_instruction(machine, most, instruction):
    w = integers("int8", 64, 64, most=most)
    module = mlc.jit(lambda a: centred(a, 3) @ mlc.constant(w)).trace(integers("uint8", 12, 64))
    with target.lowering_for(machine):
        assembly = mlc.emit(module, "asm")
    assert instruction in assembly
    assert most <= 64 or "pmaddubsw" not in assembly


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_depthwise_convolution_reads_bytes(dtype):
    x, zero, w = integers(dtype, 2, 24, 7, 9), integers(dtype), centred(integers("uint8", 24, 1, 3, 3), 255)

    def layer(x, zero):
        return mlc.conv(centred(x, zero), mlc.constant(w), padding=1, groups=24)

    windows = sliding_window_view(np.pad(centred(x, zero), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    module = mlc.jit(layer).trace(rows_of(x), zero)
    assert_same(mlc.compile(module)(x, zero), (windows * w[:, :, None]).sum((-1, -2), "int32"))
    with target.lowering_for(with_features("x86-64-v3")):
        assert "pmaddwd" in mlc.emit(module, "asm")


def nibbles(depth, n):
    stored, scales = packed.packed(rng.integers(0, 16, (n, depth)), 1, 4), 2.0 ** rng.integers(-2, 2, (n, depth // 32))
    fields = np.stack([stored & 15, stored >> 4], -1).reshape(n, depth)

    def decode(builder):
        wide = builder.constant(stored).astype("int32")[..., None]
        steps = (wide >> mlc.arange(2, dtype="int32") * 4 & 15).reshape(n, -1, 32) - 8
        return (steps.astype("float32") * builder.constant(scales, "float32")[..., None]).reshape(n, depth).T

    return decode, ((fields - 8.0) * np.repeat(scales, 32, 1)).T, stored.nbytes + 4 * scales.size


def scaled_bytes(depth, n):
    stored, scales = integers("int8", depth, n), np.float32(2.0 ** rng.integers(-2, 2, n))
    return lambda builder: builder.constant(stored) * builder.constant(scales), stored * scales, stored.nbytes


def halves(dtype):
    def weights(depth, n):
        stored = sample("float32", depth, n).astype(dtype)
        return lambda builder: builder.constant(stored).astype("float32"), stored.astype(float), stored.nbytes

    return weights


@pytest.mark.parametrize("weights", [nibbles, scaled_bytes, halves("float16"), halves(mlc.bfloat16)])
@pytest.mark.parametrize("depth, n", [(1120, 75), pytest.param(320, 256, marks=slow)])
def test_weights_stay_as_small_as_they_came(weights, depth, n):
    (decode, whole, size), x = weights(depth, n), sample("float32", 300, depth)
    with mlc.Builder() as builder:
        module = builder.finish(builder.input("x", ("rows", depth), "float32") @ decode(builder))
    executable = mlc.compile(module)
    for rows in (1, 2, 13, 300):
        assert_same(executable(x[:rows]), (x[:rows] @ whole).astype("float32"), signed_zeros=False)
    assert sum(array.nbytes for array in executable._program._constants) < 1.1 * size


@pytest.mark.any_target
def test_weights_are_not_widened_ahead_of_a_loop(target):
    decode, whole, _ = nibbles(256, 256)
    with mlc.Builder() as builder:
        w, x = decode(builder), builder.input("x", (1, 256), "float32")
        module = builder.finish(mlc.fori_loop(0, 3, lambda _, h: mlc.sign(h @ w), x), w[builder.input("i", (), int)])
    expected = x = sample("float32", 1, 256)
    for _ in range(3):
        expected = np.sign(expected @ whole).astype("float32")
    assert_same(mlc.compile(module)(x, 5), (expected, whole[5].astype("float32")), signed_zeros=False)
    assert f"i64 {4 * 256 * 256})" not in mlc.emit(module, "llvm")  # as the size of a buffer


@pytest.mark.parametrize("transposed", [False, True])
def test_one_row_of_a_dynamic_number(transposed):
    a, b = sample("float32", 2, 3, 70), sample("float32", 2, 70, 70)
    product = mlc.jit(lambda a, b: a @ (b.mT if transposed else b), specs={"a": mlc.Spec((2, "m", 70), "float32")})
    for rows in (1, 3):
        assert_same(product(a[:, :rows], b), a[:, :rows] @ (b.mT if transposed else b), signed_zeros=False)
