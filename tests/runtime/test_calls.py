"""Arguments in, results out, and errors on the way."""

import gc
import pickle
import sys

import numpy as np
import pytest

import mlc
from mlc.runtime import engine
from tests.helpers import assert_same, check_function, sample


@pytest.fixture(scope="module")
def scale():
    with mlc.Builder() as b:
        x, w, k = b.input("x", ("n", 2), "float32"), b.input("w", ("n",), "float32"), b.input("k", (), "uint8")
        return mlc.compile(b.finish(scaled=x * w[:, None], next=k + 1))


X, W, K = np.array([[1, 2], [3, 4]], "float32"), np.array([10, 100], "float32"), np.array(255, "uint8")
RESULTS = (np.array([[10, 20], [300, 400]], "float32"), np.array(0, "uint8"))


def test_inputs_go_by_position_or_by_name(scale):
    assert_same(scale(X, W, K), RESULTS)
    assert_same(scale(X, k=K, w=W), RESULTS)
    assert_same(scale.run({"k": K, "x": X, "w": W}), dict(zip(["scaled", "next"], RESULTS, strict=True)))


@pytest.mark.parametrize(
    "x",
    [X.tolist(), X.astype(">f4"), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], pickle.loads(pickle.dumps(X))],
    ids=["list", "big-endian", "column-major", "strided", "unpickled"],
)
def test_any_layout_and_python_values_convert(scale, x):
    assert_same(scale(x, (10, 100), 255), RESULTS)
    assert_same(scale(x, W, np.uint8(255)), RESULTS)


@pytest.mark.parametrize(
    "arguments, kind, message",
    [
        ((X, W), TypeError, "missing input 'k'"),
        ((X, W, K, K), TypeError, "expected 3 inputs, got 4"),
        ((X.astype("float64"), W, K), TypeError, "input 'x' must be an array of float32, but has dtype float64"),
        ((X, W.view("int32"), K), TypeError, "input 'w' must be an array of float32, but has dtype int32"),
        ((X[0], W, K), ValueError, r"input 'x' must have shape \('n', 2\), not \(2,\)"),
        ((X[:, :1].copy(), W, K), ValueError, "input 'x' must have shape"),
        ((X, W[:1], K), ValueError, "size 'n' is 1 in input 'w', but 2 in input 'x'"),
        ((X, W, 256), OverflowError, "input 'k' holds a number that does not fit uint8"),
        ((X, W, -1), OverflowError, "does not fit uint8"),
        ((X, W, 1.5), TypeError, "input 'k' must hold uint8, which 1.5 is not"),
        ((X, W, None), TypeError, "input 'k' must be an array of uint8, but is a NoneType"),
        ((X, ["a", "b"], K), TypeError, "input 'w' must hold float32"),
        (([[1], [2, 3]], W, K), TypeError, "input 'x' is not an array"),
        ((np.ma.array(X), W, K), TypeError, "input 'x' is a masked array"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(scale, arguments, kind, message):
    with pytest.raises(kind, match=message) as caught:
        scale(*arguments)
    assert isinstance(caught.value, mlc.Error)
    assert_same(scale(X, W, K), RESULTS)


def test_a_wrong_name_is_refused_with_the_right_ones(scale):
    with pytest.raises(mlc.Error, match=r"there is no input 'y'\nThe inputs are x, w, k\."):
        scale(X, W, y=K)
    with pytest.raises(mlc.Error, match="input 'x' is given twice"):
        scale(X, W, K, x=X)


def test_an_executable_pickles(scale):
    assert_same(pickle.loads(pickle.dumps(scale))(X, W, K), RESULTS)


def test_a_program_may_have_no_inputs_or_no_results():
    with mlc.Builder() as b:
        assert_same(mlc.compile(b.finish(mlc.arange(20)))(), np.arange(20))
    assert mlc.compile(mlc.parse("func.func @main(%x: tensor<2xf32>) { func.return }"))(W) == ()


def test_any_byte_that_is_not_zero_is_true():
    mask = np.tile(np.array([0, 1, 2, 128], "uint8"), 20).view(bool)
    assert_same(mlc.jit(lambda m: (m.sum(), ~m))(mask), (np.int64(60), np.arange(80) % 4 == 0))


@pytest.mark.parametrize("size", [100, 300_000])
def test_a_result_outlives_later_calls_and_its_executable(size):
    f = mlc.jit(lambda x: x + 1)
    results = [f(np.full(size, i)) for i in range(8)]
    del f, results[::2]
    gc.collect()
    mlc.jit(lambda x: x - 1)(np.zeros(size, "int64"))
    for result, value in zip(results, [2, 4, 6, 8], strict=True):
        assert result.flags.writeable and result.flags.c_contiguous and result.flags.aligned
        assert_same(result, np.full(size, value))


def test_calls_leak_no_references(scale):
    def counts():
        return [sys.getrefcount(value) for value in (X, X.dtype, K.dtype, np.ndarray)]

    before = counts()
    for _ in range(1000):
        scale(X, W, K)
        scale(X, W, 3)
    gc.collect()
    assert all(abs(now - then) < 50 for now, then in zip(counts(), before, strict=True))


@pytest.mark.parametrize("size", [3, 40, 300_000], ids=["scalars", "vectors", "threads"])
def test_an_index_out_of_range_names_the_index_and_the_line(size):
    def look_up(table, at):
        return table[at] + 1

    f, table, at = mlc.jit(look_up), sample("float32", 50), np.zeros(size, "int32")
    at[-2] = -51
    with pytest.raises(
        IndexError, match=r"index -51 is out of range for axis 0 of size 50\n.*table\[at\] \+ 1"
    ) as caught:
        f(table, at)
    assert isinstance(caught.value, mlc.Error)
    assert_same(f(table, at * 0), np.full(size, table[0] + 1))


@pytest.mark.any_target
def test_equal_kernels_each_name_their_own_line():
    @mlc.jit
    def two_lookups(table, first, second):
        one = np.cumsum(table[first])
        return one, np.cumsum(table[second])

    table, good, bad = sample("float32", 50), np.zeros(40, "int64"), np.full(40, 99)
    for indices, line in (((bad, good), r"table\[first\]"), ((good, bad), r"table\[second\]")):
        with pytest.raises(mlc.BoundsError, match=line):
            two_lookups(table, *indices)


@pytest.mark.parametrize(
    "rows, columns, kind, message",
    [
        (-1, 2, ValueError, "cannot be negative: -1"),
        (2**24, 2**24, MemoryError, "cannot allocate 2251799813685248 bytes"),
        (2**32, 2**32, MemoryError, "too large"),
        (2**63 - 1, 2, MemoryError, "too large"),
        (2**63 - 1, 2**63 - 1, MemoryError, "too large"),
    ],
)
def test_an_impossible_size_is_an_error_with_its_line(rows, columns, kind, message):
    f = mlc.jit(lambda n, m: mlc.ones((n, m)))
    with pytest.raises(kind, match=f"{message}.*\n.*mlc.ones") as caught:
        f(rows, columns)
    assert isinstance(caught.value, mlc.Error)
    assert_same(f(2, 3), np.ones((2, 3)))


def test_hand_written_ir_is_checked_at_run_time():
    add = mlc.compile(
        mlc.parse("""func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
          %sum = ten.add %a, %b : tensor<?xi32>
          func.return %sum : tensor<?xi32>
        }""")
    )
    with pytest.raises(mlc.Error, match=r"differ in size on axis 0: 2 and 3\n  at <string>:2:11"):
        add([1, 2], [1, 2, 3])
    assert_same(add([1, 2], [3, 4]), np.array([4, 6], "int32"))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m: mlc.compile(m, target="tpu"), "unknown target 'tpu'"),
        (lambda m: mlc.compile(str(m)), "expected a Module, not a str"),
        (lambda m: mlc.emit(m, "wasm"), "unknown format 'wasm'"),
        (lambda m: mlc.emit(m, "llvm", arch="sm_90"), "names a GPU"),
        (lambda m: mlc.compile(mlc.parse(str(m))), "elides large constants"),
    ],
)
def test_a_wrong_request_is_refused(call, message):
    module = mlc.jit(lambda x: x + np.arange(1000)).trace(mlc.Spec((1000,), "int64"))
    with pytest.raises(mlc.Error, match=message):
        call(module)


def test_weights_never_enter_llvm():
    module = mlc.jit(lambda x: x + np.arange(1_000_000)).trace(mlc.Spec((), "int64"))
    assert "define i32 @mlc_main" in (llvm := mlc.emit(module, "llvm")) and len(llvm) < 20_000
    assert "mlc_main:" in mlc.emit(module, "asm")


def test_a_hand_written_division_does_not_trap():
    divide = mlc.compile(
        mlc.parse("""func.func @main(%x: tensor<2xi32>) -> tensor<i32> {
          %a = ten.extract %x[0] : tensor<2xi32> -> i32
          %b = ten.extract %x[1] : tensor<2xi32> -> i32
          %quotient = arith.divsi %a, %b : i32
          %r = ten.from_elements %quotient : (i32) -> tensor<i32>
          func.return %r : tensor<i32>
        }""")
    )
    assert [divide(pair) for pair in ([7, -2], [7, 0], [-(2**31), -1])] == [-3, 7, -(2**31)]


def test_a_switch_checks_its_index_even_if_all_cases_agree():
    with pytest.raises(IndexError, match="index 2 is out of range for a switch of size 2"):
        mlc.jit(lambda i, x: mlc.switch(i, [lambda: x, lambda: x]))(2, W)


def test_a_loop_bound_beyond_int64_is_refused():
    count = mlc.jit(lambda a, b: mlc.fori_loop(a, b, lambda i, trips: trips + 1, 0))
    with pytest.raises(OverflowError, match="a bound of fori_loop must fit in int64"):
        count(np.uint64(2**63), np.uint64(2**63 + 2))
    assert count(np.uint64(2**62), np.uint64(2**62 + 2)) == count(2**63 - 3, 2**63 - 1) == 2


def test_a_program_too_long_for_all_of_llvms_passes_runs_the_same():
    def walk(xp, table, s):
        for i in range(engine.MAX_BLOCKS // 3):
            s = xp.cond(s > i, lambda s: s // 3 + table[s % 50], lambda s, i=i: s * 5 + table[i % 50], s)
        return s, (table * s)[::-1], xp.exp(table * 0.0 * s)

    check_function(walk, np.arange(50), np.array(3))
