"""The same programs give NumPy's answers on every CPU that mlc exports for."""

import dataclasses

import numpy as np
import pytest

import mlc
from mlc.base import target
from tests.exporter import toolchains
from tests.exporter.toolchains import Piped
from tests.helpers import PLAIN, assert_same, awkward, dynamic_spec, evaluate, lines, sample

RANDOM = np.random.default_rng(0)


def collatz(xp, n):
    return xp.while_loop(lambda s: s[0] != 1, lambda s: (np.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1), (n, n))


def each(function, x):
    if isinstance(x, np.ndarray):
        return np.array([function(PLAIN, element)[1] for element in x])
    return mlc.vmap(lambda element: function(mlc, element)[1])(x)


def floats(dtype):
    return np.concatenate([awkward(dtype), (RANDOM.standard_normal(102) * 9).astype(dtype)])


VALUES = {
    **{"h": floats("float16"), "f": floats("float32"), "d": floats("float64"), "w": awkward("int64")},
    **{"a": sample("float32", 67, 130), "b": sample("float32", 130, 45), "keys": RANDOM.permutation(5000) // 3},
    **{"i": sample("int32", 131), "n": np.arange(1, 78, dtype="int32"), "each": each, "collatz": collatz},
}
MATH = "exp log sin tanh arctan cbrt expm1"
GROUPS = {  # with the error allowed, in ulps
    "math": (4, [f"np.{name}({x})" for name in MATH.split() for x in "fd"] + lines("np.exp(h); abs(f) ** 1.5")),
    "exact": (
        0,
        lines("""
            h * h[::-1] + h; d.astype('float16'); h.astype('float64'); np.sqrt(f) / f[::-1]; np.rint(f); np.floor(d)
            np.fmod(f, f[::-1]); w // w[::-1]; w * w; w.astype('float32'); w.astype('uint64').astype('float64')
            (f > d) & (h < 1); np.isnan(f).sum(); f.argmax(); d[:9].max(); i.astype('int8') >> 1
            i.astype('uint8').max()
        """),
    ),
    "linear": (0, lines("a @ b; a @ b[:, 0]; a.astype('float64') @ b; a.T + 1; a.sum(0); a.sum(1); a.cumsum(1)")),
    "order": (0, lines("np.sort(keys); np.argsort(keys, stable=True); np.sort(a); np.argsort(f, stable=True)")),
    "indexed": (0, lines("f[i]; d[i]; a[:, i]; keys[keys % 3 == 0]; np.bincount(abs(i)); each(collatz, n)")),
}


def check(group, build):
    """Some sizes are static and some dynamic, and none is a multiple of a vector."""
    ulps, expressions = GROUPS[group]
    arrays = {name: x for name, x in VALUES.items() if isinstance(x, np.ndarray)}
    specs = {
        name: dynamic_spec(x, name) if name in "fdhin" else mlc.Spec(x.shape, x.dtype) for name, x in arrays.items()
    }
    specs["h"], specs["d"] = (mlc.Spec(specs["f"].shape, arrays[name].dtype) for name in "hd")
    with mlc.Builder() as b:
        traced = {name: b.input(name, spec.shape, spec.dtype) for name, spec in specs.items()}
        module = b.finish(*(evaluate(expression, np, VALUES | traced) for expression in expressions))
    for expression, got in zip(expressions, build(module)(*arrays.values()), strict=True):
        assert_same(got, evaluate(expression, np, VALUES), ulps=ulps, signed_zeros=group != "linear", what=expression)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize("group", GROUPS)
def test_right_answers(group, cpu, tmp_path):
    check(group, lambda module: Piped(module, cpu, tmp_path))


def test_right_answers_on_aarch64_in_brief(tmp_path):
    x = floats("float32")
    module = mlc.jit(lambda x: (np.tanh(x), x[x > 0])).trace(dynamic_spec(x, "x"))
    assert_same(Piped(module, "aarch64", tmp_path)(x), [np.tanh(x), x[x > 0]], ulps=4)


@pytest.mark.parametrize(
    ("cpu", "older", "lacking"),
    [("x86-64-v2", "core2duo", "sse4.1"), ("x86-64-v3", "Nehalem", "avx"), ("x86-64-v4", "Haswell", "avx512f")],
)
def test_an_older_cpu_gets_a_status_and_a_message(cpu, older, lacking, tmp_path, monkeypatch):
    toolchains.require("qemu-x86_64")
    monkeypatch.setattr(toolchains, "emulator", lambda cpu: ["qemu-x86_64", "-cpu", older])
    x = floats("float32")
    status, message = Piped(mlc.jit(lambda x: np.exp(x)).trace(dynamic_spec(x, "x")), cpu, tmp_path)(x)
    assert status == 8 and message.startswith(f"this CPU lacks {lacking}, and the model was exported for {cpu}")


@pytest.mark.skipif(not target.host().is_x86, reason="only an x86 is tested")
def test_the_host_has_every_feature_that_llvm_finds_there(tmp_path):
    x = floats("float32")
    assert_same(Piped(mlc.jit(lambda x: -x).trace(x), "host", tmp_path)(x), [-x])


@pytest.mark.slow
@pytest.mark.parametrize("group", ["exact", "indexed"])
def test_x86_64_v4_as_far_as_any_x86_can(group, tmp_path, monkeypatch):
    """It links, and the loops that are planned for its vectors are right when LLVM fits them to this CPU."""
    gcc, wide = toolchains.compiler("x86-64-v4"), target.cpu("x86-64-v4")

    def build(module):
        mlc.export(module, tmp_path / "wide.so", cpu="x86-64-v4")
        assert b"%zmm" in toolchains.succeed([gcc.replace("gcc", "objdump"), "-d", "wide.so"], tmp_path)
        planned = dataclasses.replace(target.host(), vector_bytes=wide.vector_bytes, masked_bytes=wide.masked_bytes)
        monkeypatch.setattr(target, "host", lambda: planned)
        return Piped(module, "host", tmp_path)

    check(group, build)


def test_complex_numbers_keep_numpys_layout(tmp_path):
    def f(flag, c, z):
        return flag, (z * c).sum(), np.fft.fft(z * c)

    given = np.True_, np.complex64(1 - 2j), sample("complex128", 3, 4)
    program = Piped(mlc.jit(f).trace(*given), "host", tmp_path)
    assert_same(program(*given), list(f(*given)), signed_zeros=False)
