"""bfloat16 against `ml_dtypes`, whose type it is."""

import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import mlc
from mlc.cli import run
from tests.frontend import cases
from tests.helpers import DTYPES, awkward, evaluate, lines, sample

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
EVERY_VALUE = np.arange(1 << 16, dtype=np.uint16).view(BFLOAT16)
with np.errstate(all="ignore"):
    AWKWARD = np.append(awkward("float32").astype(BFLOAT16), np.uint16([1, 0x7F7F, 0x8001]).view(BFLOAT16))


def assert_equal(got, want, *, steps=0, what=""):
    """Of the same dtype, and at most so many of bfloat16's steps apart."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    with np.errstate(all="ignore"):
        if want.dtype == BFLOAT16:
            got, want = got.astype(float), want.astype(float)
        if steps:
            np.testing.assert_allclose(got, want, rtol=steps * 2.0**-7, atol=steps * 2.0**-133, err_msg=what)
        else:
            np.testing.assert_array_equal(got, want, what)


def check(expressions, steps=0, **inputs):
    """Each expression that NumPy takes."""
    wanted = {}
    for expression in expressions:
        try:
            wanted[expression] = evaluate(expression, np, inputs)
        except TypeError:
            continue
    assert len(wanted) > len(expressions) // 2
    results = mlc.jit(lambda **values: [evaluate(e, np, values) for e in wanted])(**inputs)
    for (expression, want), got in zip(wanted.items(), results, strict=True):
        assert_equal(got, want, steps=steps, what=expression)


@pytest.mark.any_target
def test_every_value_widens_and_rounds_back():
    check(["x.astype('float32')", "x.astype('float64')", "x.astype('float16')", "x.astype(bool)"], x=EVERY_VALUE)
    halfway = EVERY_VALUE.view(np.uint16).astype(np.uint32)[:, None] << 16 | np.uint32([0, 0x7FFF, 0x8000, 0x8001])
    check(["x.astype('bfloat16')"], x=halfway.view(np.float32))


@pytest.mark.any_target
def test_wider_numbers_round_once():
    tie = 1 + 2.0**-8
    doubles = np.array([tie, tie + 2.0**-40, tie - 2.0**-40, 2.0**-134, 2.0**-134 + 2.0**-170, -1e300, 1e-300, np.nan])
    words = np.array([2**30 + 2**22, 2**30 + 2**22 + 1, -(2**30) - 2**22 - 1, 257, 259], np.int32)
    longs = np.array([2**62 + 2**54, 2**62 + 2**54 + 1, -(2**62) - 2**54 - 1, -(2**62) - 2**54 + 1, -257])
    check([f"{name}.astype('bfloat16')" for name in "xyzw"], x=doubles, y=words, z=longs, w=abs(longs).astype("u8"))


@pytest.mark.any_target
def test_elementwise_functions():
    exact = lines("x + y; x - y; x * y; x / y; x < y; x == y; -x; abs(x); np.floor(x); np.sqrt(x); np.isnan(x)")
    exact += lines("np.maximum(x, y); np.where(x > 0, x, 0.5); x * 2.0; x + 1; np.nextafter(x, y); np.signbit(x)")
    check(exact, x=AWKWARD[:, None], y=AWKWARD)
    check(cases.CLOSE_UNARY, steps=1, x=AWKWARD)


def test_promotion():
    for dtype in DTYPES:
        check(["x + y", "x > y"], x=sample("float32", 3).astype(BFLOAT16), y=sample(dtype, 3))


@pytest.mark.any_target
def test_reductions_products_and_orders():
    x, y = sample("float32", 20, 7).astype(BFLOAT16), sample("float32", 7, 40).astype(BFLOAT16)
    expressions = "x.sum(1); x.max(0); x.argmin(); np.cumsum(x, 1); np.sort(y); np.argsort(y, kind='stable'); x[x > 0]"
    check([*lines(expressions), "x @ y", "np.dot(x / 4, np.sign(y))", "np.concatenate([x.T, y], 1)"], x=x, y=y)


@pytest.mark.any_target
def test_a_loop_carries_it():
    def halved(x):
        total = x[0]
        while total > 1:
            total = total / 2 + x[1]
        return total

    x = np.array([1000, 0.25], BFLOAT16)
    assert_equal(mlc.jit(halved)(x), halved(x))


@pytest.mark.parametrize("suffix", ["mlc", "mlir"])
def test_constants_are_stored(tmp_path, suffix):
    builder = mlc.Builder()
    x = builder.input("x", (), mlc.bfloat16)
    module = builder.finish(small=x * builder.constant(AWKWARD), large=x * builder.constant(EVERY_VALUE))
    module.save(tmp_path / f"m.{suffix}")
    loaded = pickle.loads(pickle.dumps(mlc.load(tmp_path / f"m.{suffix}")))
    assert mlc.structural_equal(loaded, module)
    for got, want in zip(mlc.compile(loaded)(mlc.bfloat16(1)), [AWKWARD, EVERY_VALUE], strict=True):
        assert_equal(got, want)


def test_only_a_program_that_uses_it_imports_its_package():
    code = "import sys, mlc; mlc.jit(lambda x: x + 1)(1.0); assert 'ml_dtypes' not in sys.modules; print(mlc.bfloat16)"
    assert "bfloat16" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


def test_mlc_run_reads_what_numpy_saved(tmp_path, capsys):
    mlc.jit(lambda x: x + x).trace(AWKWARD).save(tmp_path / "m.mlir")
    np.save(tmp_path / "x.npy", np.full_like(AWKWARD, 0.75))
    assert run.main([str(tmp_path / "m.mlir"), "--input", f"x={tmp_path / 'x.npy'}"]) == 0
    assert "[1.5, 1.5," in capsys.readouterr().out
