"""What the compiled program looks like: the properties that speed rests on, tested without a clock."""

import ctypes

import numpy as np
import pytest

import mlc
from mlc.base.abi import SlotField
from mlc.base.functions import SCALAR_FUNCTIONS
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.dialects import tensor as ten
from mlc.lowering.analysis.access import is_root
from mlc.lowering.complex.functions import FUNCTIONS
from mlc.lowering.cpu import pipelines
from mlc.lowering.kernels import scalar
from mlc.lowering.kernels.elements import Elements
from mlc.runtime import program

MATRIX = mlc.Spec((256, 512), "float32")
ANY_MATRIX = mlc.Spec(("rows", "columns"), "float32")


def lowered(function, *specs, until="collapse-loops"):
    ir = mlc.jit(function).trace(*specs).ir.clone()
    names = [step.name for step in pipelines.TO_LLVM]
    pipelines.run(ir, [step() for step in pipelines.TO_LLVM[: names.index(until) + 1]])
    return ir


def count(root, kind):
    return sum(isinstance(op, kind) for op in root.walk())


def main_loop(ir):
    return next(op for op in ir.body.block.first_op.walk() if isinstance(op, ctl.LoopOp))


def test_a_counter_loop_has_no_buffer():
    def collatz(n):
        def step(state):
            return mlc.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return mlc.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    body = main_loop(lowered(collatz, mlc.Spec((), "int64")))
    assert {op.name.partition(".")[0] for op in body.walk()} == {"arith", "ctl"}


def test_a_loop_over_a_tiny_vector_has_no_buffer():
    def turn(v, m):
        return mlc.fori_loop(0, 100, lambda i, v: m @ v / np.sqrt(np.sum(v * v)), v)

    body = main_loop(lowered(turn, mlc.Spec((3,), "float32"), mlc.Spec((3, 3), "float32")))
    assert count(body, loop.CallOp | loop.StoreOp | loop.ReserveOp) == 0


def neighbours(x):
    return np.roll(x, 1, axis=0) + np.roll(x, -1, axis=1) + np.pad(x, 1)[2:, 1:-1]


def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("spec", [MATRIX, ANY_MATRIX], ids=["static", "dynamic"])
@pytest.mark.parametrize("function", [mlc.softmax, layer_norm, neighbours, lambda x: np.tanh(x.T * 2)[1:] + 1])
def test_it_is_one_kernel_with_no_temporary(function, spec):
    ir = lowered(lambda x: function(x), spec)
    assert (count(ir, loop.CallOp), count(ir, loop.ReserveOp)) == (1, 1)


def test_softmax_takes_each_exponential_once():
    assert [op.name for op in lowered(lambda x: mlc.softmax(x), MATRIX).walk()].count("math.exp") == 1


@pytest.mark.parametrize("spec", [MATRIX, ANY_MATRIX], ids=["static", "dynamic"])
def test_carries_are_updated_in_place(spec):
    def f(x):
        def body(i, state):
            scaled, table = state
            return scaled * 0.5 + x, table.at[i].set(table[i - 1] + table[i])

        return mlc.fori_loop(1, 100, body, (x, x))

    ir = lowered(f, spec, until="bufferize")
    assert count(main_loop(ir), loop.CopyOp | loop.SwapOp) == 0
    assert sum(isinstance(op, ten.WriteOp) and op.in_place is not None for op in ir.walk()) == 1


def test_a_steady_loop_does_not_allocate(monkeypatch):
    """Watches every request for a buffer, and counts those that its slot cannot meet."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
    support, allocations = program._support(), []

    @prototype
    def watching(slot, size):
        allocations.append(size > (ctypes.c_int64 * SlotField.SIZE).from_address(slot)[SlotField.CAPACITY])
        return prototype(support["mlc_reserve"])(slot, size)

    monkeypatch.setattr(
        program, "_support", lambda: support | {"mlc_reserve": ctypes.cast(watching, ctypes.c_void_p).value}
    )

    def allocated_by(body, steps):
        allocations.clear()
        mlc.jit(lambda v, n: mlc.fori_loop(0, n, body, v))(np.arange(100), steps)
        assert len(allocations) >= steps
        return sum(allocations)

    def steady(i, v):
        return (np.cumsum(v)[::-1] + np.roll(v, 1)) % 7

    assert allocated_by(steady, 1000) == allocated_by(steady, 5) > 0
    assert allocated_by(lambda i, v: np.concatenate([v, v[:1]]), 1000) < 16  # it doubles


@pytest.mark.parametrize(
    "grow",
    [
        lambda i, v: np.concatenate([np.full(1, i), v]) if i % 2 else np.concatenate([v, np.full(1, -i)]),
        lambda i, v: np.concatenate([v, np.full(i % 3, i)]),
        lambda i, v: np.concatenate([v, np.zeros(i % 5, v.dtype)]) if i % 2 else v,
    ],
    ids=["at both ends", "by a run of one value", "sometimes by zeros"],
)
def test_an_array_that_grows_is_seldom_copied(grow):
    def grown(v, steps):
        for i in range(steps):
            v = grow(i, v)
        return v

    start = np.arange(3)
    executable = mlc.compile(mlc.jit(grown).trace(start, 1))
    np.testing.assert_array_equal(executable(start, 2000), grown(start, 2000))
    kernels = executable.profile(start, 2000).kernels
    assert not any("concat" in kernel.ops for kernel in kernels)
    assert sum(kernel.calls for kernel in kernels) < 2000 + 50  # a write in each step, and a few moves


def diamonds(x, depth):
    for _ in range(depth):
        x = np.sin(x) * x + x
    return x


def stencils(x, depth):
    for _ in range(depth):
        x = x[1:] + x[:-1]
    return x


def gathers(x, depth):
    x = x.astype("int64")
    for _ in range(depth):
        x = x[x] + x[::-1]
    return x


def wraps(x, depth):
    for _ in range(depth):
        x = x + np.concatenate([x[1:], x[:1]])
    return x


@pytest.mark.parametrize("size", [1000, "n"])
@pytest.mark.parametrize("chain", [diamonds, stencils, gathers, wraps])
def test_the_code_grows_linearly(chain, size):
    def length(depth):
        return len(str(lowered(lambda x: chain(x, depth), mlc.Spec((size,), "float32"))))

    assert length(100) < 5 * length(25)


def test_equal_kernels_are_compiled_once():
    def f(x):
        for _ in range(10):
            x = np.cumsum(x, axis=0)
        return x

    ir = lowered(f, MATRIX)
    assert (count(ir, loop.CallOp), len(ir.ops)) == (10, 2)


def test_large_kernels_use_threads_and_small_ones_do_not():
    def launches(*shape):
        return count(lowered(lambda x: x * x + 1, mlc.Spec(shape, "float32"), until="parallelize"), loop.LaunchOp)

    assert (launches(100), launches(1 << 20), launches(2, 1 << 20), launches("n")) == (0, 1, 1, 1)


def test_every_function_and_op_has_a_rule():
    assert scalar.RULES.keys() == SCALAR_FUNCTIONS.keys()
    assert FUNCTIONS.keys() == {name for name, function in SCALAR_FUNCTIONS.items() if "c" in function.kinds}
    dispatch = vars(Elements)["rule"].dispatcher.dispatch
    for kind in ten.Tensor.operations:
        is_split = issubclass(kind, ten.ComplexOp | ten.PartOp | ten.DftOp)
        if issubclass(kind, ten.TensorOp) and kind not in (ten.EmptyOp, ten.InsertOp) and not is_split:
            assert is_root(kind.__new__(kind)) or dispatch(kind) is not dispatch(object), kind.name


def test_sizes_that_must_be_equal_need_no_check():
    def f(x):
        return x + np.concatenate([x[1:], x[:1]]), x[2:] - 2 * x[1:-1] + x[:-2]

    ir = lowered(f, mlc.Spec(("n",), "float32"))
    assert count(ir, ctl.CheckOp) == 0 and "broadcast" not in str(ir)
