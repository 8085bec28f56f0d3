"""The generated loops at awkward sizes. Inputs end at a page that cannot be read, or begin after one."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same, dynamic_spec, evaluate, lines, sample

pytestmark = pytest.mark.any_target


def fenced(array, at_end):
    page = mmap.PAGESIZE
    pages = -(-array.nbytes // page)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), "uint8")
    for fence in (0, pages + 1):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence * page), page, 0) == 0
    start = (pages + 1) * page - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check(expressions, cases, *, dynamic):
    """`cases` are dicts of inputs. With `dynamic`, one compilation serves them all."""
    specs = {name: dynamic_spec(array, name) for name, array in cases[0].items()} if dynamic else None
    compiled = mlc.jit(lambda **inputs: [evaluate(e, np, inputs) for e in expressions], specs=specs)
    for inputs, at_end in itertools.product(cases, [True, False]):
        results = compiled(**{name: fenced(array, at_end) for name, array in inputs.items()})
        for expression, got in zip(expressions, results, strict=True):
            what = f"{expression} on {[array.shape for array in inputs.values()]}"
            assert_same(got, evaluate(expression, np, inputs), signed_zeros=False, what=what)


ROWS = lines("""
    x * 2 + 1; x[::-1] + x; x[::2] + 1; x[2::3] * 2; x[::7] + 1; x > 1; x.astype('float64')
    x.sum(); x.max(); x.argmin(); (x > 3).any(); x[np.cumsum(x > 0) // 2]; np.concatenate([x, x[::-1]])
""")


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_every_tail_of_a_dynamic_loop(any_vectors, dtype):
    sizes = [*range(1, 70), 127, 128, 129, 255, 257, 2049, 4097, 300_001]
    check(ROWS, [{"x": sample(dtype, n)} for n in sizes], dynamic=True)


@pytest.mark.parametrize("size", [10, 17, 33, 63, 200_003])
def test_tails_of_static_loops(size):
    check(ROWS, [{"x": sample("int16" if size % 2 else "float64", size)}], dynamic=False)


GRIDS = lines("""
    x.sum(0); x.sum(1); x.max(0); x.argmax(0); x.argmax(1); x.T * 2; x - x.min(1, keepdims=True)
    x + x[0]; np.cumsum(x, 0); x[:, ::-1].T.sum(1); (x // 3) * (x // 3).sum(1, keepdims=True)
""")
BORDERS = lines("""
    np.roll(x, 1, 1) - np.roll(x, -2, 0); np.roll(x, (1, -1), (0, 1)) * x; np.pad(x, 2)[::2, ::3] + 1
    np.pad(x, ((0, 1), (3, 0)), constant_values=9).sum(1); np.pad(x, 1, 'edge')[::-1, ::-1] + 1
    np.pad(x, 1, constant_values=99).argmax(); np.diff(x, axis=1, prepend=0); np.pad(x, 1).T * 2; np.pad(x, 1).max(0)
""")
GRID_SHAPES = [(1, 1), (3, 70), (70, 3), (19, 23), (65, 257), (2, 90_001), (40_001, 5), (700, 300)]


def test_dynamic_grids(any_vectors):
    check(GRIDS, [{"x": sample("float32", *shape)} for shape in GRID_SHAPES], dynamic=True)


@pytest.mark.parametrize("shape", GRID_SHAPES[1:], ids=str)
def test_static_grids(shape):
    check(GRIDS, [{"x": sample("int32", *shape)}], dynamic=False)


def test_dynamic_borders():
    check(BORDERS, [{"x": sample("int32", *shape)} for shape in GRID_SHAPES], dynamic=True)


@pytest.mark.parametrize("shape", [(65, 257), (700, 300)], ids=str)
def test_static_borders(shape):
    check(BORDERS, [{"x": sample("int16", *shape)}], dynamic=False)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
def test_tiled_transposes_of_three_axes(dtype):
    expressions = [f"x.transpose({order}).copy()" for order in [(2, 1, 0), (0, 2, 1), (2, 0, 1)]]
    check(expressions, [{"x": sample(dtype, 35, 18, 67)}], dynamic=False)


PRODUCTS = [
    (2, 5, 70),
    (7, 300, 17),
    (97, 33, 258),
    (200, 513, 9),
    (1, 130, 67),
    (67, 130, 1),
    (9, 5000, 11),
    (5, 0, 7),
]


def factors(dtype, m, k, n):
    return {"a": sample(dtype, m, k), "b": sample(dtype, k, n, seed=1)}


@pytest.mark.parametrize("sizes", PRODUCTS, ids=str)
def test_static_products(sizes):
    check(["a @ b", "(b.T + 1) @ a.T"], [factors("float32", *sizes)], dynamic=False)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
def test_dynamic_products(any_vectors, dtype):
    check(["a @ b"], [factors(dtype, *sizes) for sizes in PRODUCTS], dynamic=True)


def test_batched_products():
    inputs = {"a": sample("float32", 3, 20, 30), "b": sample("float32", 3, 30, 10), "c": sample("float32", 500, 3, 3)}
    check(["a @ b", "a @ b[0]", "c @ c", "np.einsum('bij,bj->bi', a, b[..., 0])"], [inputs], dynamic=False)


def test_a_size_of_one_broadcasts_at_run_time(any_vectors):
    shapes = [((37, 45), (37, 45)), ((37, 1), (1, 45)), ((1, 1), (37, 45)), ((1, 45), (1, 1)), ((0, 1), (1, 45))]
    cases = [{"x": sample("float32", *a), "y": sample("float32", *b, seed=1)} for a, b in shapes]
    check(["x - y", "np.where(x > 0, y, x)", "(x * y).sum(1)"], cases, dynamic=True)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_long_sums_stay_accurate_in_every_direction(axis):
    x = np.full((3, 2_000_003) if axis else (2_000_003, 3), 0.1, "float32")
    total = mlc.jit(lambda x: x.sum(axis))(x)
    np.testing.assert_allclose(total, x.sum(axis, dtype="float64"), rtol=2e-5)


def test_a_long_cumulative_sum_stays_accurate():
    x = np.full(3_000_000, 0.1, "float32")
    np.testing.assert_allclose(mlc.jit(lambda x: np.cumsum(x))(x), np.cumsum(x, dtype="float64"), rtol=1e-6)


def test_the_first_of_equal_maxima_wins_across_lanes_and_threads():
    argmax = mlc.jit(lambda x: x.argmax(), specs=[mlc.Spec(("n",), "float32")])
    for first in [0, 1, 31, 32, 33, 499_999, 999_998]:
        for peak in [7, np.nan]:
            x = np.zeros(1_000_000, "float32")
            x[first:] = peak
            assert argmax(x) == first
    assert argmax(np.full(1_000_000, -np.inf, "float32")) == 0


def test_any_and_all_look_far_enough():
    f = mlc.jit(lambda x: (x.any(), (~x).all(), x[None, :3000].any(1)), specs=[mlc.Spec(("n",), "bool")])
    for size, position in [
        (1, 0),
        (5000, 0),
        (5000, 1023),
        (5000, 2999),
        (5000, 4999),
        (999_999, 999_000),
        (5000, 5000),
    ]:
        x = np.arange(size) == position
        assert_same(f(x), (x.any(), (~x).all(), x[None, :3000].any(1)))


def test_float64_rounds_to_float16_once():
    halves = np.arange(0x7C00, dtype="uint16").view("float16").astype("float64")
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300, -1e-300, 65520, np.nan]])
    with np.errstate(over="ignore"):
        assert_same(mlc.jit(lambda x: x.astype("float16"))(x), x.astype("float16"))


@pytest.mark.parametrize("size", [1, 3, 16, 100])
def test_a_sum_of_negative_zeros_is_zero_as_in_numpy(size):
    def f(x):
        return x.sum(), x[:, None].sum(1), x @ np.ones(size), np.cumsum(x)

    x = np.full(size, -0.0)
    assert_same(mlc.jit(f)(x), f(x))


@pytest.mark.parametrize(("stored", "computed"), [("float64", "float32"), ("int64", "float32"), ("int32", "float64")])
def test_a_tail_that_is_converted_reads_nothing_past_its_end(stored, computed):
    expressions = [f"x.astype('{computed}').{name}(1)" for name in ("argmax", "argmin", "max", "sum")]
    check(expressions, [{"x": sample(stored, 2, n)} for n in (1, 2, 9, 19)], dynamic=True)
