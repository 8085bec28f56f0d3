"""Test data, and comparison of compiled code with NumPy."""

import warnings
import zlib

import numpy as np
import pytest

import mlc

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def dtypes_with_slow(*fast):
    """Every dtype as a parameter. All but these are marked slow."""
    return [name if name in fast else pytest.param(name, marks=pytest.mark.slow) for name in DTYPES]


def sample(dtype, *shape, seed=0):
    """Small numbers whose sums and products are exact in any order."""
    kind = np.dtype(dtype).kind
    if kind == "c":
        return np.asarray(sample("f8", *shape, seed=seed) + 1j * sample("f8", *shape, seed=seed + 1000), dtype)
    numbers = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())]).integers(-8, 9, shape)
    return np.asarray({"b": numbers > 0, "u": abs(numbers), "i": numbers, "f": numbers / 2}[kind]).astype(dtype)


def awkward(dtype):
    """The values of a dtype that are most likely to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.3, 0.5, 1, 1.5, 2.5, 3, 10.7, info.max, np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    values = {0, 1, 2, 3, 7, 12, 64, 100, -1, -2, -7, -12, info.min, info.min + 1, info.max - 1, info.max}
    return np.array(sorted(value for value in values if info.min <= value <= info.max), dtype)


def assert_same(got, want, *, ulps=0, scale=0.0, signed_zeros=True, what=""):
    """The same structure, shapes, dtypes and values.

    Floats may be off by `ulps` times the dtype's epsilon, relative to the value plus `scale`.
    """
    options = {"ulps": ulps, "scale": scale, "signed_zeros": signed_zeros}
    if want is None or isinstance(want, tuple | list | dict):
        assert type(got) is type(want), what
        assert len(got or ()) == len(want or ()), what
        for key in want if isinstance(want, dict) else range(len(want or ())):
            assert_same(got[key], want[key], **options, what=f"{what}[{key!r}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), what
    if want.dtype.kind == "c":
        _assert_same_complex(got, want, what, **options)
        return
    if want.dtype.kind == "f" and ulps:
        info = np.finfo(want.dtype)
        rtol = ulps * float(info.eps)
        atol = rtol * scale + ulps * float(info.smallest_subnormal)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(got.astype("float64"), want.astype("float64"), rtol, atol, err_msg=what)
        return
    np.testing.assert_array_equal(got, want, what)
    if want.dtype.kind == "f" and signed_zeros:
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), f"{what}: sign of zero")


def _assert_same_complex(got, want, what, ulps, scale, signed_zeros):
    """The error of each part counts against the magnitude of the whole number."""
    info = np.finfo(want.dtype)
    with np.errstate(all="ignore"):
        size = np.fmax(*(np.where(np.isfinite(part), abs(part), 0) for part in (want.real, want.imag))) + scale
        for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
            is_near = (abs(ours - theirs) <= ulps * (info.eps * size + info.smallest_subnormal)) & (ours != theirs)
            assert_same(np.where(is_near, theirs, ours), theirs, signed_zeros=signed_zeros and not ulps, what=what)


def dynamic_spec(array, name):
    """The array's type with every size dynamic."""
    return mlc.Spec([f"{name}{axis}" for axis in range(array.ndim)], array.dtype)


def lines(text):
    """Expressions, separated by new lines or semicolons."""
    return [piece.strip() for piece in text.replace("\n", ";").split(";") if piece.strip()]


def evaluate(expression, xp, values):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return eval(expression, {"xp": xp, "np": np, "mlc": mlc, **values})


def check_expressions(expressions, inputs, *, dynamic=False, refusals=False, xp=np, **tolerance):
    """Compile expressions in `xp` and the inputs as one program, and compare each with what NumPy gives.

    With `dynamic` no size is known to the compiler. With `refusals`, NumPy may refuse an expression, and then mlc must.
    """
    specs = {name: dynamic_spec(x, name) for name, x in inputs.items() if dynamic and isinstance(x, np.ndarray)}

    def run(chosen):
        return mlc.jit(lambda **values: [evaluate(e, xp, values) for e in chosen], specs=specs)(**inputs)

    wanted = {}
    for expression in expressions:
        try:
            wanted[expression] = evaluate(expression, np, inputs)
        except (TypeError, ValueError, IndexError, OverflowError):
            if not refusals:
                raise
            with pytest.raises(mlc.Error):
                run([expression])
                pytest.fail(f"NumPy refuses {expression}")
    for (expression, want), got in zip(wanted.items(), run(list(wanted)), strict=True):
        assert_same(got, want, **tolerance, what=expression)


def check_function(function, *arguments, **tolerance):
    """Compare `function(xp, *arguments)`, compiled with xp = mlc, with the same on NumPy and Python's control flow."""
    got = mlc.jit(lambda *values: function(mlc, *values))(*arguments)
    assert_same(got, function(PLAIN, *arguments), **tolerance)


def compilations(jitted):
    """How many compilations a jitted function keeps."""
    return len(jitted._variants)


def op_names(module):
    return [op.name for op in module.ir.walk()]


class _Plain:
    """NumPy, with mlc's control flow written in plain Python."""

    def __getattr__(self, name):
        return getattr(np, name)

    def while_loop(self, test, body, carry):
        while test(carry):
            carry = body(carry)
        return carry

    def fori_loop(self, lower, upper, body, carry):
        counter = type(np.asarray(lower + upper)[()]) if hasattr(lower + upper, "dtype") else int
        for i in range(lower, upper):
            carry = body(counter(i), carry)
        return carry

    def scan(self, body, carry, xs, *, reverse=False):
        ys = [None] * len(xs)
        for i in reversed(range(len(xs))) if reverse else range(len(xs)):
            carry, ys[i] = body(carry, xs[i])
        return carry, np.stack(ys)

    def cond(self, flag, if_true, if_false, *operands):
        return if_true(*operands) if flag else if_false(*operands)

    def switch(self, index, branches, *operands):
        return branches[index](*operands)


PLAIN = _Plain()
