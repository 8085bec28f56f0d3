"""`np.fft` against NumPy's own."""

import numpy as np
import pytest

import mlc
from tests.frontend.plain.oracle import check
from tests.helpers import assert_same, check_expressions, lines, op_names

pytestmark = pytest.mark.any_target
slow = pytest.mark.slow


def noise(dtype, *shape):
    rng = np.random.default_rng(len(shape))
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "c" else 3 * values.real).astype(dtype)


def assert_close(got, want, ulps=8):
    """The error of a transform is in proportion to the size of a typical element."""
    assert_same(got, want, ulps=ulps, scale=np.linalg.norm(want) / want.size**0.5)


@pytest.mark.parametrize(
    "n", [1, 2, 12, 97, *(pytest.param(n, marks=slow) for n in (3, 7, 26, 143, 360, 1000, 1024, 4099))]
)
def test_static_lengths(n):
    def f(z):
        return np.fft.fft(z), np.fft.ifft(z), np.fft.rfft(z.real), np.fft.irfft(z, n)

    z = noise("complex128", n)
    for got, want in zip(mlc.jit(f)(z), f(z.astype(np.clongdouble)), strict=True):
        assert_close(got, want.astype(got.dtype))


@slow
@pytest.mark.parametrize("n", [2**17, 3 * 5**6, 65537])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_long_signals_stay_accurate(n, dtype):
    z = noise(dtype, n)
    assert_close(mlc.jit(lambda z: np.fft.fft(z))(z), np.fft.fft(z.astype("complex128")).astype(dtype), 16)


@slow
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_one_program_takes_every_length(name):
    dtype, function = "float64" if name == "rfft" else "complex128", getattr(np.fft, name)
    compiled = mlc.compile(mlc.jit(lambda x: function(x)).trace(mlc.Spec((2, "n"), dtype)))
    for n in [*range(1 + (name == "irfft"), 34), 60, 97, 250, 512, 1024, 1031]:
        assert_close(compiled(x := noise(dtype, 2, n)), function(x))
    with pytest.raises(ValueError, match="at least one point"):
        compiled(np.zeros((2, 0), dtype))


@slow
@pytest.mark.parametrize("dtype", ["float32", "complex64", "int16"])
def test_axes_lengths_and_norms(dtype):
    expressions = lines("""
        np.fft.fft(x, 5, 0, 'ortho'); np.fft.ifft(x, n=2, norm='forward'); np.fft.fft2(x); np.fft.ifftn(x, norm='ortho')
        np.fft.fftn(x, (2, -1), (2, 0)); np.fft.ifft2(x, (3, 2)); np.fft.fftn(x, axes=()); np.fft.fft(x[:0])
        np.fft.irfft(x, axis=1); np.fft.irfft(x, 9, 0, 'ortho'); np.fft.hfft(x, 4); np.fft.irfftn(x)
        np.fft.irfft2(x, (2, 3)); np.fft.rfftn(x.real, (2, 3), (2, 1))
        np.fft.rfft(x.real, 8, 0, 'forward'); np.fft.ihfft(x.real); np.fft.rfft2(x.real)
        np.fft.fftshift(x); np.fft.ifftshift(x, axes=(0, -1)); np.fft.fftshift(x, 1)
    """)
    check_expressions(expressions, {"x": noise(dtype, 3, 4, 6)}, ulps=8, scale=30)


def test_frequencies_of_a_run_time_length():
    check(
        lambda n, d: (np.fft.fftfreq(n, d), np.fft.rfftfreq(n, d=d)), (8, 0.1), (5, 2.0), (1, 1.0), (0, 1.0), (-1, 1.0)
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.fft.fft(x, 0),
        lambda x: np.fft.fft(x, norm="unit"),
        lambda x: np.fft.rfft(x * 1j),
        lambda x: np.fft.irfft(x[:1]),
    ],
)
def test_errors_are_numpys(call):
    check(call, (np.ones(4),))


def test_a_module_holds_no_long_table_of_twiddle_factors(tmp_path):
    module = mlc.jit(lambda z: np.fft.fft(z)).trace(mlc.Spec((2**24,), "complex64"))
    assert op_names(module).count("ten.dft") == 9
    module.save(tmp_path / "m.mlc")
    assert (tmp_path / "m.mlc").stat().st_size < 2**21
