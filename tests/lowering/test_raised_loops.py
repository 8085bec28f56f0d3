"""Plain loops whose iterations are independent run in any order, and all others in Python's."""

import itertools
import math
import re

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import opt
from mlc.dialects import control as ctl
from mlc.dialects import loop
from mlc.lowering.gpu.pipelines import TO_GPU
from tests.frontend.plain.oracle import check
from tests.helpers import assert_same, dynamic_spec, lines, sample
from tests.lowering.test_write_cost import lowered

PROGRAM = """
import math
import numpy as np

def f(a, b, k):
    out = np.ones(a.shape)
    n, m = a.shape
    for i in range(1, n - 1):
        first = out[i, 1]
        for j in range(1, m - 1):
            {}
    return out
"""
BOTH, OUTER, INNER, NEITHER = {"i", "j"}, {"i"}, {"j"}, set()
STATEMENTS = {
    "out[i, j] = a[i - 1, j] + a[i, j + 1] + first": BOTH,
    "out[i, j] += b[j, i] / 3; out[i, j] *= out[i, j] - first": BOTH,
    "a[i, j] = a[i, j] * 2 if b[j, i] > 0 else -a[i, j]": BOTH,
    "a[i, j] += b[j + k, i]": BOTH,
    "b[j, i] += a[i, j]; b[j, i] *= b[j, i]": BOTH,
    "out[i, m - 1 - j] = math.sqrt(abs(a[i, j]))": BOTH,
    "out[i, j] = (a[i, :3] * b[j, :3]).max()": BOTH,
    "out[i, j] = out[i, j - 1] + a[i, j]": OUTER,
    "out[i, j // 2] += a[i, j]": OUTER,
    "out[i, 0] += a[i, j]": OUTER,
    "out[i] += a[i, j]": OUTER,
    "a[i, j] = a[i - 1, j] + 1": INNER,
    "out[2, j] += a[i, j]": INNER,
    "out[i, j] = out[i - 1, j - 1] + a[i, j]": INNER,
    "out[i, j] += out[0, j] * out[i, 0]": BOTH,
    "out[i, j] = out[i - 1, j] + out[i, j - 1]": NEITHER,
    "out[i, j] = out[:, 1].max() + 1": NEITHER,
    "out[i, j] = 1; a[0, 0] += 1": NEITHER,
    "a[i, j] = math.sqrt(b[j, i] + 100)": NEITHER,
    "out[i, j] = a[i, int(b[j, i])] + math.sqrt(b[j, i] + 100)": BOTH,
    "out[i, j] += a[i, int(b[j, i])] + math.sqrt(b[j, i] + 100)": NEITHER,
}


def program(statement, folder):
    (path := folder / "nest.py").write_text(text := PROGRAM.format(statement))
    exec(compile(text, str(path), "exec"), names := {"__name__": "nest"})
    return names["f"]


def arguments(n, m, k=0):
    return sample("float64", n, m), sample("float64", m + 2, n + 1), k


def parallel_counters(ir):
    names = {8: "i", 10: "j"}
    return {names[op.location.line.data] for op in ir.walk() if isinstance(op, loop.ParallelOp) and is_a_for(op)}


def is_a_for(op):
    return op.location.line.data in (8, 10)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_which_loops_are_raised(statement, is_dynamic, tmp_path):
    a, b, k = arguments(70, 90)
    specs = (dynamic_spec(a, "a"), mlc.Spec(("p", "q"), "float64")) if is_dynamic else (a, b)
    raised = parallel_counters(lowered(program(statement, tmp_path), *specs, k))
    if is_dynamic:  # an index that is not tested beforehand is one more thing that may raise
        assert raised <= STATEMENTS[statement]
    else:
        assert raised == STATEMENTS[statement]


@pytest.mark.any_target
@pytest.mark.parametrize("statement", STATEMENTS)
def test_the_bits_are_those_of_the_serial_order(statement, tmp_path):
    check(program(statement, tmp_path), arguments(37, 45))


@pytest.mark.slow
@pytest.mark.parametrize("statement", STATEMENTS)
def test_with_threads_and_sizes_that_change(statement, tmp_path):
    sizes = [(5, 30_000), (300, 500), (0, 9), (2, 2), (40, 1), (330, 301)]
    check(program(statement, tmp_path), *(arguments(n, m) for n, m in sizes if "out[i] +=" not in statement or m < 999))


SHIFTS = lines("x[i + k]; x[k - i]; x[2 * i + k]; x[k]; x[i - k] + x[i + k]; x[np.int64(k) + i]; x[i * len(out) - k]")


@pytest.mark.parametrize("read", SHIFTS)
def test_an_index_that_wraps_or_fails_partway_does_so_in_its_own_iteration(read, tmp_path):
    (path := tmp_path / "shift.py").write_text(
        text := f"def f(out, x, k, n):\n    for i in range(n):\n        out[i] = {read}\n"
    )
    exec(compile(text, str(path), "exec"), names := {"__name__": "shift", "np": np})
    compiled, x = mlc.jit(names["f"]), np.arange(100.0)
    for k in (0, 3, -3, 50, 70, 99, 100, -100, -101, 2**62, 2**63 - 9, -(2**63) + 50):
        for n in (0, -5, 2, 30, 41):
            outcomes = []
            for function in (names["f"], compiled):
                out = np.full(40, -1.0)
                try:
                    with np.errstate(over="ignore"):
                        function(out, x, k, n)
                    outcomes.append(("returned", out.tolist()))
                except (IndexError, OverflowError):
                    outcomes.append(("raised", out.tolist()))
            assert outcomes[0] == outcomes[1], (k, n)


def test_the_fast_copy_of_a_nest_has_no_check():
    def f(x, k):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                total += x[i, j + k]
        return total

    ir = lowered(f, mlc.Spec(("n", "m"), "float64"), 1)
    fast, rare = (op for op in ir.body.block.first_op.body.block.ops if isinstance(op, ctl.ForOp))
    assert [any(isinstance(op, ctl.CheckOp) for op in copy.walk()) for copy in (fast, rare)] == [False, True]


def test_an_inner_while_and_an_error_in_one_lane():
    def f(x):
        steps = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            value = math.sqrt(x[i])
            while value > 1:
                value /= 2
                steps[i] += 1
        return steps

    x = np.arange(1000.0)
    check(f, (x,), (np.where(x == 777, -1, x),))


def scaled_rows(table, rows):
    for i in mlc.prange(len(rows)):
        for j in range(table.shape[1]):
            table[rows[i], j] *= i


def test_prange_needs_no_proof_and_survives_a_file(tmp_path):
    table, rows = sample("float64", 700, 500), np.random.default_rng(0).permutation(700)
    compiled = check(scaled_rows, (table, rows))
    assert "threads" in compiled.explain(table, rows).splitlines()[0]
    compiled.trace(table, rows).save(path := tmp_path / "scaled.mlir")
    assert "threads" in compiler.explain(mlc.load(path)).splitlines()[0]
    with pytest.raises(IndexError):
        compiled(table, rows + 1)


def looked_up(x, table):
    out = np.empty(x.shape)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i, j] = table[int(x[i, j])]
    return out


def test_the_first_error_in_the_serial_order_is_raised():
    x, table = np.ones((400, 500)), np.arange(9.0)
    assert "threads" in mlc.jit(looked_up).explain(x, table)
    calls = [(x, table)]
    for first, second in itertools.permutations([np.nan, np.inf, 9], 2):
        for later in (1, 150_000):  # in the same vector, and on another thread
            calls.append((faulty := x.copy(), table))
            faulty.flat[[40_000, 40_000 + later]] = first, second
    check(looked_up, *calls)


def test_a_conversion_to_int_at_the_limits():
    def f(x):
        out = np.empty(len(x), np.int64)
        for i in range(len(x)):
            out[i] = int(x[i])
        return out

    edges = [2.0**31, -(2.0**31) - 1, 2.0**63 - 1024, -(2.0**63), 2.0**63, -(2.0**63) - 2048, -0.9, np.inf, np.nan]
    check(f, *((np.where(np.arange(100) == 42, edge, 7.5),) for edge in edges))


@pytest.mark.any_target
def test_a_check_between_two_loops_is_made_if_the_inner_one_is_empty():
    def f(x, k, width):
        out = np.zeros((len(x), width))
        for i in range(len(x)):
            first = x[i, k]
            for j in range(width):
                out[i, j] = first + j
        return out

    x = sample("float64", 20, 3)
    check(f, (x, 2, 50), (x, 3, 0), (x, 3, 50), (x, 2, 0))


@pytest.mark.any_target
def test_a_transposed_read_waits_for_its_check_and_its_bounds():
    def f(x, k):
        out = np.zeros((70, 70))
        for i in mlc.prange(70):
            for j in mlc.prange(70):
                out[i, j] = x[k, j, i] + math.sqrt(k)
        return out

    def g(x, widths):
        out = np.zeros((70, 70))
        for i in mlc.prange(70):
            for j in mlc.prange(min(widths[i], 70)):
                out[i, j] = x[0, j, i]
        return out

    x = sample("float64", 2, 70, 70)
    check(f, (x, 1), (x, 2**40))
    check(g, (x, np.arange(70)))


def smoothed(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            v[i] = (u[i - 1] + u[i + 1]) / 2
        u, v = v, u
    return u


def test_names_that_trade_arrays_leave_the_loop_independent():
    x = sample("float64", 1000)
    assert "lanes" in check(smoothed, (x, 4), (x, 5)).explain(x, 4).splitlines()[1]


SCRATCH = """
import numpy as np

def f(a):
    n, m = a.shape
    out, work = np.zeros((n, 3)), np.ones(m)
    for i in range(n):
        for c in range(3):
            {}
            out[i, c] = work[(i + c) % m] + work.max()
    return out{}
"""
FILLS = {
    "work[:] = a[i] + c": True,
    "for j in range(m): work[j] = a[i, j] + c": True,
    "work[0] = c\n            for j in range(1, m): work[j] = a[i, j] - work[j - 1]": True,
    "for j in range(m): work[j] += a[i, j]": False,
    "for j in range(1, m): work[j] = a[i, j]\n            work[0] += 1": False,
    "for j in range(m - i % 2): work[j] = a[i, j] + i": False,
    "for j in range(m): work[j] = a[i, j] - work[j - 1]": False,
    "for j in range(m):\n                if a[i, j] > 0: work[j] = i": False,
}


@pytest.mark.parametrize(("fill", "after"), [*((fill, "") for fill in FILLS), ("work[:] = a[i]", ", work")])
def test_scratch_that_each_iteration_fills_is_its_own(fill, after, tmp_path):
    (path := tmp_path / "scratch.py").write_text(text := SCRATCH.format(fill, after))
    exec(compile(text, str(path), "exec"), names := {"__name__": "scratch"})
    x = sample("float64", 300, 40)
    compiled = check(names["f"], (x,), (x[:50, :35],), (x[:70, :37],))
    for report in (mlc.jit(names["f"]).explain(x), compiled.explain(x[:99, :33])):
        assert ("in order" not in report.splitlines()[0]) == (FILLS.get(fill, False) and not after)


def test_a_nest_that_walks_down_columns_is_interchanged():
    def f(a):
        for j in range(1, a.shape[1]):
            for i in range(len(a)):
                a[i, j] += a[i, j - 1] / 3

    x = sample("float64", 300, 400)
    check(f, (x,))
    (parallel,) = [op for op in lowered(f, x).walk() if isinstance(op, loop.ParallelOp)]
    assert any(isinstance(op, ctl.ForOp) for op in parallel.walk())


def test_a_tiny_array_that_is_indexed_at_run_time():
    def f(x):
        counts = np.zeros(7, np.int64)
        for value in x:
            counts[value] += counts[value - 1] % 5 + 1
        return counts

    x = np.random.default_rng(0).integers(-6, 7, 200)
    check(f, (x,), (x + 1,))
    assert sum(op.name == "arith.select" for op in lowered(f, x).walk()) < 7


def hand_written(x, weights):
    out = np.zeros(len(x), x.dtype)
    for i in mlc.prange(len(x)):
        for k in range(min(i + 1, len(weights))):
            out[i] += weights[k] * x[i - k]
    return out


@pytest.mark.any_target
def test_a_kernel_inside_a_builder():
    x, weights = sample("float32", 300), sample("float32", 40)
    b = mlc.Builder()
    module = b.finish(mlc.jit(hand_written)(b.input("x", ("n",), "float32") * 2, b.input("w", (40,), "float32")) + 1)
    assert_same(mlc.compile(module)(x, weights), hand_written(x * 2, weights) + 1)
    assert mlc.emit(module, "ptx").count(".entry") <= 4


def launches_in_host_loops(function, *arguments):
    ir = compiler.lower(mlc.jit(function).trace(*arguments), [step() for step in TO_GPU])
    host_loops = [op for op in ir.body.block.first_op.walk() if isinstance(op, ctl.LoopOp)]
    return sum(op.name in ("loop.call", "gpu.launch_func", "gpx.read") for each in host_loops for op in each.walk())


def test_an_independent_nest_is_one_launch_on_a_gpu(tmp_path):
    assert launches_in_host_loops(program("out[i, j] = a[i - 1, j] + first", tmp_path), *arguments(70, 90)) == 0
    assert launches_in_host_loops(program("out[i, j] = out[i - 1, j] + 1", tmp_path), *arguments(70, 90)) > 0
    assert launches_in_host_loops(hand_written, np.ones(300), np.ones(40)) == 0


def several_loops(x, n):
    out = np.zeros(x.shape)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] * j
    for i in range(1, len(x)):
        out[i, 0] += out[i - 1, 0]
    total = 0.0
    for i in range(len(x)):
        total += out[i, 0]
    while total > n:
        total /= 2
    for i in range(len(x)):
        x[i, 0] = math.log(out[i, 1])
    return total


EXPLAINED = {
    2: "threads",
    3: r"\d+ lanes",
    5: "in order, because an iteration may touch an element that another one writes",
    8: "in order, because a value is carried from one iteration to the next",
    10: "in order, because it may end early, or its end is not known when it starts",
    12: "in order, because it writes to an argument, and may raise",
}


def test_explain_names_each_loop_and_runs_nothing():
    x = np.ones((900, 900))
    report = mlc.jit(several_loops).explain(x, 3).splitlines()
    first = several_loops.__code__.co_firstlineno
    for line, (offset, verdict) in zip(report, EXPLAINED.items(), strict=True):
        assert re.fullmatch(f"{re.escape(__file__)}:{first + offset}: {verdict}", line)
    assert (x == 1).all()
    assert mlc.jit(lambda x: x + 1).explain(x) == "There is no loop."


def test_the_command_explains_a_file(tmp_path, capsys):
    mlc.jit(several_loops).trace(np.ones((900, 900)), 3).save(path := tmp_path / "loops.mlc")
    assert opt.main([str(path), "--explain"]) == 0
    assert capsys.readouterr().out.count("in order") == 4
    assert opt.main([str(path), "--explain", "-t", "asm"]) == 1
