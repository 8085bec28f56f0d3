"""Plain loops whose iterations are independent run in any order, and all others in Python's."""

import math
import re

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import opt
from mlc.dialects import control as ctl
from mlc.dialects import loop
from tests.frontend.plain.oracle import check
from tests.helpers import dynamic_spec, lines, sample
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
    "out[i, j] = out[i - 1, j - 1] + a[i, j]": NEITHER,
    "out[i, j] = out[:, 1].max() + 1": NEITHER,
    "out[i, j] = 1; a[0, 0] += 1": NEITHER,
    "a[i, j] = math.sqrt(b[j, i] + 100)": NEITHER,
    "out[i, j] = a[i, int(b[j, i])] + math.sqrt(b[j, i] + 100)": NEITHER,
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


def test_a_sum_over_prange_keeps_its_order():
    def f(x):
        total = 0.0
        for i in mlc.prange(len(x)):
            total += x[i] / 3
        return total

    check(f, (sample("float64", 300_000),))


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
