"""Complex numbers against NumPy, and Python's own against Python."""

import cmath
import math

import numpy as np
import pytest

import mlc
from tests.frontend import cases
from tests.frontend.plain.oracle import agrees, check
from tests.helpers import COMPLEXES, assert_same, check_expressions, evaluate, lines, sample

pytestmark = pytest.mark.any_target

Z = sample("complex128", 3, 4)
BOTH = ["complex128", pytest.param("complex64", marks=pytest.mark.slow)]
FUNCTIONS = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
    arctanh abs rint reciprocal angle isnan isinf isfinite""".split()


def plane(dtype):
    """Every pair of awkward parts: zeros, the ends of the range, the branch points, and where exp overflows."""
    info = np.finfo(dtype)
    sizes = [0, 3 * info.smallest_subnormal, info.tiny, 1e-9, 0.3, 0.9, 1, 1.5, 3, 25, np.log(info.max) + 0.2, 1e12]
    sizes += [0.9 * info.max, np.inf]
    parts = np.array([*sizes, *(-float(size) for size in sizes), np.nan], info.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype)[..., 0]


@pytest.mark.parametrize("dtype", BOTH)
def test_functions_over_the_whole_plane(dtype):
    z = plane(dtype)
    results = mlc.jit(lambda z: [getattr(np, name)(z) for name in FUNCTIONS])(z)
    for name, got in zip(FUNCTIONS, results, strict=True):
        want = evaluate(f"np.{name}(z)", np, {"z": z})
        assert_same(got, want, ulps=16, what=name)
        is_finite = np.isfinite(z) & np.isfinite(want)
        for part in (np.real, np.imag):  # the sign of a zero says on which side of a cut the next function is
            is_zero = is_finite & (part(want) == 0)
            assert_same(np.signbit(part(got)[is_zero]), np.signbit(part(want)[is_zero]), what=name)


@pytest.mark.parametrize("dtype", BOTH)
def test_division_and_order_over_the_whole_plane(dtype):
    inputs = {"z": plane(dtype)[..., None], "w": np.array([0, 2, -3, 1j, 1.5 - 0.3j, np.nan], dtype)}
    check_expressions(lines("z / w; w / z"), inputs, ulps=4)
    check_expressions(
        lines("z < w; z >= w; z == w; z != w; np.maximum(z, w); np.fmin(z, w)"), inputs, signed_zeros=False
    )


@pytest.mark.parametrize("dtype", BOTH)
def test_powers(dtype):
    z = np.append(sample(dtype, 9), 0).astype(dtype)
    inputs = {"z": z[:, None], "w": z, "n": np.arange(-3, 6, dtype="int8")}
    check_expressions(lines("z ** n * (n >= 0); z ** 0; z ** 3; 1j ** n; np.sign(z) ** 0"), inputs, signed_zeros=False)
    check_expressions(
        lines("z ** w; z ** n; z ** -2; z ** -1; z ** 0.5; z ** 1.5; 2 ** w; np.sign(z)"), inputs, ulps=64
    )


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_every_function_gives_numpys_result_or_refuses(dtype):
    inputs = cases.arrays(dtype) | {"x": sample(dtype, 4, 5), "y": sample(dtype, 5), "n": sample("int8", 5)}
    for expression in cases.ALL:
        try:
            want = evaluate(expression, np, inputs)
        except (TypeError, ValueError, IndexError, AttributeError):
            want = None
        is_refused = any(word in expression for word in ("histogram", "real_if_close", "period=4", "['int32']"))
        try:
            got = evaluate(expression, mlc, inputs)
        except (mlc.Error, TypeError, ValueError):
            assert want is None or is_refused, expression
        else:
            assert want is not None or not hasattr(np, "matvec"), expression
            if want is not None:
                assert_same(got, want, ulps=64, scale=1, what=expression)


@pytest.mark.slow
@pytest.mark.parametrize("dtype, dynamic", [("complex64", False), ("complex128", True)])
@pytest.mark.parametrize("group", [*cases.STRUCTURAL, "ordering", "sets", "filtering", "masks"])
def test_compiled_like_floats(group, dtype, dynamic):
    inputs = cases.arrays(dtype)

    def has_result(expression):
        try:
            evaluate(expression, np, inputs)
        except (TypeError, ValueError, AttributeError):
            return False
        return True

    expressions = list(filter(has_result, (cases.STRUCTURAL | cases.SELECTION)[group]))
    check_expressions(expressions, inputs, dynamic=dynamic, xp=mlc, ulps=16, scale=1)


def test_order_with_nan():
    z = np.array([complex(a, b) for a in (1, np.nan, -2, 1) for b in (np.nan, 3, 0)])
    expressions = (
        "np.sort(z); np.argsort(z, stable=True); z.argmax(); z[1:3].argmin(); z.max(); np.searchsorted(np.sort(z), z)"
    )
    check_expressions(lines(expressions), {"z": z})


@pytest.mark.parametrize(
    "other", [np.float32(2), np.ones(1), np.ones(1, "int8"), np.ones(1, "int64"), 2, 2.0, 2j, True]
)
def test_result_dtypes(other):
    for x in (np.ones(1, "complex64"), np.ones(1, "float32"), 1j):
        assert mlc.jit(lambda a, b: a * b).trace(x, other).outputs[0].dtype == np.asarray(x * other).dtype


@agrees((Z,), (Z.T[::-1].astype("complex64"),))
def test_parts_are_views(z):
    real = z.real
    z.imag[0] = real[1]
    real[:, 1:][::2] *= 3
    np.imag(z)[z.real > 1] = 7
    z[2] += 1j
    z.imag = z.imag + 1
    return real.sum(), z.real.flags.c_contiguous


@agrees((Z,), (Z.astype("complex64"),))
def test_views_in_another_dtype(z):
    floats = z.view(z.real.dtype)
    floats[0, 1] = 9
    return floats.copy(), z.view(np.uint8).sum(), floats[:, 2:].copy().view(z.dtype)


@agrees((Z,), (Z.real.copy(),))
def test_only_a_complex_array_has_imaginary_parts_to_write(x):
    x.imag[0] = 1


@agrees((Z[0], 0.25 + 0.5j), (Z[1, :3], 0.5j), ulps=4)
def test_loops_branches_and_lists(z, c):
    total, seen = 0, []
    for i in range(len(z)):
        w = z[i]
        while abs(w) > 1:
            w = w * c
        total += w if w.real > 0 else w.conjugate()
        z[i] = total
        seen.append(w)
    print(total.round(3), z.round(2))
    return total, np.array(seen)


def test_maps():
    def f(row):
        return mlc.while_loop(lambda w: abs(w).sum() > 1, lambda w: w * 0.5j, row), np.fft.fft(row) * row.conj()

    got = mlc.jit(lambda z: (mlc.vmap(f)(z), mlc.vmap(lambda row: f(row)[1])(z)))(Z)
    shrunk, spectra = map(np.stack, zip(*map(f, Z), strict=True))
    assert_same(got, ((shrunk, spectra), spectra), signed_zeros=False)


POINTS = [0j, 1 + 0j, -4 + 0j, complex(-4, -0.0), 1j, 0.3 - 2.5j, 800 + 1j, 1.5e308 + 1.5e308j, complex(math.inf, 1)]


@pytest.mark.parametrize(
    "text",
    lines("""
        (z + x, n - z, z * z if abs(z.real) < 1e9 else -z, z == n, z != x, z.real, z.imag, z.conjugate(), bool(z))
        n / z; z / x; abs(z); z ** 2; z ** -n; x ** (z / 900); z < x; z // n; float(z); int(z); math.sqrt(z); round(z)
        (complex(x, n), complex(z), complex(z, 1j), complex(imag=x), type(z) is complex, np.float32(2) * (z == 0) * 1j)
    """),
)
def test_pythons_own_arithmetic(text, tmp_path):
    check(written(f"lambda z, x, n: {text}", tmp_path), *[(z, 2.5, 3) for z in POINTS[:-2]], ulps=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase polar isnan isinf".split(),
)
def test_cmath(name, tmp_path):
    check(written(f"lambda z: cmath.{name}(z)", tmp_path), *[(z,) for z in (*POINTS, -1.0, 2)], ulps=16)


@agrees((2.0, 1.0), (0.0, math.inf), (1.0, math.inf), (math.inf, 0.0), ulps=4)
def test_cmath_of_two_arguments(r, phi):
    z = cmath.rect(r, phi)
    return z, cmath.isclose(z, z + 1e-12j), cmath.log(3j, 2 + 1j * min(r, 5))


def written(text, folder):
    """A function whose source can be read."""
    (path := folder / "program.py").write_text(f"function = {text}\n")
    names = {"cmath": cmath, "math": math, "np": np, "__name__": "program", "__file__": str(path)}
    exec(compile(path.read_text(), str(path), "exec"), names)
    return names["function"]


@agrees((np.zeros(2), 1j), (np.zeros(2), np.complex128(3 + 1j)), (np.zeros(2, "complex64"), 1j))
def test_only_numpys_complex_gives_up_its_imaginary_part(x, z):
    x[0] = z


def test_a_captured_zero_keeps_its_sign():
    point = complex(-4, 0.0)
    root = mlc.jit(lambda x: x + np.sqrt(point))
    assert root(0) == 2j
    point = complex(-4, -0.0)
    assert root(0) == -2j


def test_modules_take_and_store_complex_numbers(tmp_path):
    table = sample("complex64", 100)
    module = mlc.jit(lambda z, c: z * table[:4] + c + table.sum() * table[z.real.astype(int)]).trace(
        mlc.Spec(("n", 4), "complex64"), np.complex64(0)
    )
    z, c = Z.astype("complex64"), np.complex64(2j)
    for suffix in ("mlc", "mlir"):
        module.save(tmp_path / f"m.{suffix}")
        loaded = mlc.load(tmp_path / f"m.{suffix}")
        assert mlc.structural_equal(loaded, module)
    assert_same(mlc.compile(loaded)(z.tolist(), 2j), z * table[:4] + c + table.sum() * table[z.real.astype(int)])
