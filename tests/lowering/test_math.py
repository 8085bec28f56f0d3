"""The vector math library, compiled, against NumPy in a wider dtype. With -s the sweeps print their largest errors."""

import sys

import numpy as np
import pytest
from xdsl.dialects import llvm, math
from xdsl.ir import Block

import mlc
from mlc.base import target as targets
from mlc.base.functions import SCALAR_FUNCTIONS
from mlc.dialects import types
from mlc.lowering.dsl import KernelBuilder
from mlc.lowering.kernels import scalar
from mlc.lowering.kernels.math import EXPANSIONS
from tests.helpers import assert_same
from tests.lowering import math_samples as samples
from tests.lowering.math_samples import compiled, exact, ulps

pytestmark = pytest.mark.any_target

UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt", "erf"),
]
BINARY = ["atan2", "pow", "fmod"]
BOUNDS = dict.fromkeys(UNARY + BINARY, 4) | {"pow": 16, "fmod": 0}
BATCH = 1 << 16

has_oracle = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than float64")
each_dtype = pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=has_oracle)])


def check_bound(name, dtype, batches):
    worst = 0
    for arguments in batches:
        got = compiled(name, dtype)(*arguments)
        errors = ulps(got, exact(name, *arguments))
        at = errors.argmax()
        assert errors[at] <= BOUNDS[name], f"{name}{tuple(x[at] for x in arguments)} gives {got[at]!r}"
        worst = max(worst, errors[at])
    print(f"\n{name} {dtype}: {worst:.2f} ulp")


def bit_patterns(stride):
    for start in range(0, 1 << 32, stride * BATCH):
        yield (samples.from_bits(np.arange(start, min(start + stride * BATCH, 1 << 32), stride), "float32"),)


def random_batches(name, dtype, count, rounds=1):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        if name in BINARY:
            yield from samples.pairs(name, dtype, count, rng)
        else:
            yield (samples.any_floats(dtype, count, rng),)
            yield (samples.moderate_floats(dtype, count, rng),)
            yield (rng.uniform(-2, 2, count).astype(dtype),)


def batch_size(name, dtype):
    """Fewer where the exact values are slow to come by."""
    return BATCH // 32 if (name, dtype) == ("erf", "float64") or name == "fmod" else BATCH


def special_arguments(name, dtype):
    values = samples.special_values(dtype)
    return [x.ravel() for x in np.meshgrid(*[values] * SCALAR_FUNCTIONS[name].arity)]


def test_ulps_measures_what_it_should():
    got = np.array([1 + 2**-22, 1, 2**-149, np.inf, np.inf, 0.0, np.nan, 1, np.nan], "float32")
    want = np.array([1, 1 - 2**-25, 2**-147, 1e300, 2.0**128 - 2.0**107, -0.0, 1, np.nan, np.nan])
    assert ulps(got, want).tolist() == [2, 0.5, 3, 0, 8, np.inf, np.inf, np.inf, 0]


@pytest.mark.parametrize("name", UNARY)
def test_float32_sweep(name):
    check_bound(name, "float32", bit_patterns(4099))


@pytest.mark.slow
@pytest.mark.parametrize("name", UNARY)
def test_dense_float32_sweep(name):
    check_bound(name, "float32", bit_patterns(37))


@each_dtype
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_random_arguments(name, dtype):
    check_bound(name, dtype, random_batches(name, dtype, batch_size(name, dtype) // 2))


@pytest.mark.slow
@each_dtype
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_dense_random_arguments(name, dtype):
    check_bound(name, dtype, random_batches(name, dtype, batch_size(name, dtype), rounds=20))


@each_dtype
@pytest.mark.parametrize("name", UNARY)
def test_awkward_points(name, dtype):
    check_bound(name, dtype, [(samples.around(samples.awkward_points(dtype), dtype, batch_size(name, dtype) // 128),)])


@each_dtype
def test_arguments_closest_to_multiples_of_half_pi(dtype):
    x = samples.near_multiples_of_half_pi(dtype)
    assert abs(exact("cos", x)).min() < {"float32": 2e-9, "float64": 5e-19}[dtype]
    multiples = (np.arange(1, 700_000, 1 if dtype == "float32" else 23) * (np.pi / 2)).astype(dtype)
    for name in ("sin", "cos", "tan"):
        check_bound(name, dtype, [(x,), (-x,), (multiples,)])


@each_dtype
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_special_values(name, dtype):
    arguments = special_arguments(name, dtype)
    if name == "pow":  # C leaves open what pow(1, y) and pow(x, 0) make of a signalling NaN
        with np.errstate(invalid="ignore"):
            arguments = [x * x.dtype.type(1) for x in arguments]
    check_bound(name, dtype, [arguments])
    got, want = compiled(name, dtype)(*arguments), exact(name, *arguments)
    with np.errstate(invalid="ignore"):
        settled = np.isin(abs(want), [0, np.inf]) | (abs(want) == 1) & np.isin(abs(arguments[0]), [0, 1, np.inf])
    assert_same(got[settled], want[settled].astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fmod_has_numpys_bits(dtype):
    for x, y in [special_arguments("fmod", dtype), *random_batches("fmod", dtype, 4096)]:
        with np.errstate(invalid="ignore"):
            assert_same(compiled("fmod", dtype)(x, y), np.fmod(x, y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_results_are_exact(dtype):
    info = np.finfo(dtype)
    n, small = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-255, 256).astype(dtype)
    twos, tens = np.ldexp(np.ones((), dtype), n), np.arange(-37, 39)
    assert_same(compiled("exp2", dtype)(n.astype(dtype)), twos)
    assert_same(compiled("pow", dtype)(np.full(len(n), 2, dtype), n.astype(dtype)), twos)
    assert_same(compiled("log2", dtype)(twos), n.astype(dtype))
    assert_same(compiled("log10", dtype)(np.array([f"1e{n}" for n in tens]).astype(dtype)), tens.astype(dtype))
    assert_same(compiled("pow", dtype)(small, np.full_like(small, 3)), small * small * small)
    assert_same(compiled("cbrt", dtype)(small * small * small), small)


@each_dtype
@pytest.mark.parametrize("name", ["asin", "acos", "atan", "atan2"])
def test_multiples_of_a_quarter_pi_are_correctly_rounded(name, dtype):
    values = np.array([0, -0.0, 1, -1, np.inf, -np.inf], dtype)
    arguments = [x.ravel() for x in np.meshgrid(*[values] * SCALAR_FUNCTIONS[name].arity)]
    assert_same(compiled(name, dtype)(*arguments), exact(name, *arguments).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_stay_within_one(name, dtype):
    x = np.concatenate([np.linspace(-40, 40, 1 << 20, dtype=dtype), samples.around([np.pi / 2, np.pi], dtype, 9999)])
    assert abs(compiled(name, dtype)(x)).max() == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_scalars_and_vectors_give_the_same_bits(name, dtype):
    """The lanes are shuffled, so that rare cases sit beside ordinary ones. A carry keeps the scan scalar."""
    columns = zip(special_arguments(name, dtype), *random_batches(name, dtype, 500), strict=True)
    arguments = tuple(np.random.default_rng(0).permutation(np.concatenate(column)) for column in columns)
    if name == "pow":  # to NumPy a scalar exponent of 0.5 is a square root, which is another function
        arguments = tuple(column[arguments[1] != 0.5] for column in arguments)
    function = getattr(mlc, SCALAR_FUNCTIONS[name].numpy)
    one_by_one = mlc.jit(lambda xs: mlc.scan(lambda carry, row: (-carry, function(*row)), 1, xs))
    assert f"_1x{dtype}" in mlc.emit(one_by_one.trace(arguments), "llvm")
    assert_same(one_by_one(arguments)[1], compiled(name, dtype)(*arguments))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["exp", "exp2"])
def test_both_ways_to_scale_give_the_same_bits(name, dtype, monkeypatch):
    edge = -np.log2(np.finfo(dtype).smallest_subnormal) + 2  # through the subnormals, and past overflow
    x = np.concatenate([np.linspace(-edge, edge, 100_001, dtype=dtype), samples.special_values(dtype)])
    results = []
    for has_ldexp in (False, True):
        monkeypatch.setattr(targets.Target, "has_ldexp", has_ldexp)
        function = mlc.jit(lambda x: getattr(np, name)(x), target="cpu")
        assert ("llvm.ldexp" in mlc.emit(function.trace(x), "llvm")) == has_ldexp
        results.append(function(x))
    assert_same(*results)


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_exp_calls_no_library_at_any_width(cpu, tmp_path):
    arrays = [np.ones(size, dtype) for size in (1, 2, 3, 8, 100) for dtype in ("float32", "float64")]
    mlc.export(mlc.jit(lambda xs: [np.exp(x) for x in xs]).trace(arrays), tmp_path / "model.o", cpu=cpu)
    assert b"ldexp" not in (tmp_path / "model.o").read_bytes()


def test_a_gpu_does_not_scale_as_its_host_does(monkeypatch):
    module, texts = mlc.jit(lambda x: np.exp(x)).trace(np.ones(100_000, "float32")), set()
    for cpu in ("x86-64-v3", "x86-64-v4"):
        monkeypatch.setattr(targets, "host", lambda cpu=cpu: targets.cpu(cpu))
        texts.add(mlc.emit(module, "ptx"))
    assert len(texts) == 1


def test_expansions_cover_what_the_scalar_functions_emit():
    """Whatever else is left must be one instruction on every target."""
    emitted = set()
    for name, row in SCALAR_FUNCTIONS.items():
        if "f" in row.kinds:
            block = Block(arg_types=[types.scalar_type(np.dtype("float32"))] * row.arity)
            k = KernelBuilder(block)
            scalar.apply(k, name, *map(k.wrap, block.args))
            emitted |= {type(op) for op in block.walk() if op.name.startswith(("math.", llvm.FRemOp.name))}
    rounding = {math.FloorOp, math.CeilOp, math.TruncOp, math.RoundEvenOp}
    assert emitted - {math.AbsFOp, math.CopySignOp, math.SqrtOp, math.FmaOp, *rounding} == set(EXPANSIONS)
    assert len(EXPANSIONS) == len(BOUNDS)


if __name__ == "__main__":  # every float32, for the functions named
    for argument in sys.argv[1:]:
        check_bound(argument, "float32", bit_patterns(1))
